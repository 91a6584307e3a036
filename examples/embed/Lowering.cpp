//===- Lowering.cpp - From points to pairs of floats ----------------------===//

#include "Geo.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Func/Transforms/FuncConversions.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Transforms/DialectConversion.h"

using namespace geo;
using namespace mlir;

namespace {

struct LowerGeoOp : ConversionPattern {
  LowerGeoOp(const TypeConverter &types, MLIRContext *context)
      : ConversionPattern(types, MatchAnyOpTypeTag(), /*benefit=*/1, context) {}

  /// Each operand that was a point arrives as two floats.
  LogicalResult
  matchAndRewrite(Operation *op, ArrayRef<ValueRange> operands,
                  ConversionPatternRewriter &rewriter) const override {
    auto add = [&](Value a, Value b) -> Value {
      return arith::AddFOp::create(rewriter, op->getLoc(), a, b);
    };
    auto square = [&](Value a) -> Value {
      return arith::MulFOp::create(rewriter, op->getLoc(), a, a);
    };
    SmallVector<SmallVector<Value>> results;
    if (isa<PointOp>(op)) {
      results = {{operands[0][0], operands[1][0]}};
    } else if (isa<CoordinatesOp>(op)) {
      results = {{operands[0][0]}, {operands[0][1]}};
    } else if (isa<AddOp>(op)) {
      results = {{add(operands[0][0], operands[1][0]),
                  add(operands[0][1], operands[1][1])}};
    } else if (isa<LengthOp>(op)) {
      Value sum = add(square(operands[0][0]), square(operands[0][1]));
      results = {{math::SqrtOp::create(rewriter, op->getLoc(), sum)}};
    } else {
      return failure();
    }
    rewriter.replaceOpWithMultiple(op, std::move(results));
    return success();
  }
};

struct LoweringPass : PassWrapper<LoweringPass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(LoweringPass)

  StringRef getArgument() const override { return "geo-to-arith"; }
  StringRef getDescription() const override {
    return "Turn each point into two floats";
  }
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<arith::ArithDialect, math::MathDialect>();
  }

  void runOnOperation() override {
    TypeConverter types;
    types.addConversion([](Type type) { return type; });
    types.addConversion([](PointType point, SmallVectorImpl<Type> &floats) {
      floats.append(2, Float32Type::get(point.getContext()));
      return success();
    });

    ConversionTarget target(getContext());
    target.markUnknownOpDynamicallyLegal([&](Operation *op) {
      auto function = dyn_cast<func::FuncOp>(op);
      return function ? types.isSignatureLegal(function.getFunctionType())
                      : types.isLegal(op);
    });

    RewritePatternSet patterns(&getContext());
    patterns.add<LowerGeoOp>(types, &getContext());
    populateAnyFunctionOpInterfaceTypeConversionPattern(patterns, types);
    populateCallOpTypeConversionPattern(patterns, types);
    populateReturnOpTypeConversionPattern(patterns, types);
    if (failed(
            applyFullConversion(getOperation(), target, std::move(patterns))))
      signalPassFailure();
  }
};

} // namespace

std::unique_ptr<Pass> geo::createLoweringPass() {
  return std::make_unique<LoweringPass>();
}
