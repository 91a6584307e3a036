//===- Folding.cpp - The folders that may run -----------------------------===//
//
// Each op on the two lists below is compared with the interpreter, on the edge
// values of every type, by test/integration/numerics/test_folding.py.
//
//===----------------------------------------------------------------------===//

#include "Simplify/Patterns.h"
#include "Simplify/Simplify.h"
#include "Support/Extents.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/Statistic.h"
#include "llvm/ADT/TypeSwitch.h"

#define DEBUG_TYPE "topos-simplify"

using namespace mlir;
using namespace topos;

ALWAYS_ENABLED_STATISTIC(numFolded, "Ops folded");

/// Whether upstream's folder for `op` is trusted on any operands.
static bool foldsAlways(Operation *op) {
  using namespace arith;
  return isa<AddFOp, AddIOp, AndIOp, DivFOp, MulFOp, MulIOp, NegFOp, OrIOp,
             SelectOp, SubFOp, SubIOp, XOrIOp>(op);
}

/// Whether it is trusted where all operands are constants.
static bool foldsConstants(Operation *op) {
  using namespace arith;
  return foldsAlways(op) ||
         isa<BitcastOp, CeilDivSIOp, CeilDivUIOp, CmpFOp, CmpIOp, DivSIOp,
             DivUIOp, ExtFOp, ExtSIOp, ExtUIOp, FloorDivSIOp, FPToSIOp,
             IndexCastOp, IndexCastUIOp, MaximumFOp, MaxSIOp, MaxUIOp,
             MinimumFOp, MinSIOp, MinUIOp, RemSIOp, RemUIOp, ShLIOp, ShRSIOp,
             ShRUIOp, SIToFPOp, TruncFOp, TruncIOp, UIToFPOp,
             affine::AffineApplyOp, affine::AffineMaxOp, affine::AffineMinOp>(
             op);
}

//===----------------------------------------------------------------------===//
// Constants
//===----------------------------------------------------------------------===//

/// The value of each operand that is a constant, and null for the others.
static SmallVector<Attribute> getConstantOperands(Operation *op) {
  SmallVector<Attribute> constants(op->getNumOperands());
  for (auto [operand, constant] : llvm::zip(op->getOperands(), constants))
    matchPattern(operand, m_Constant(&constant));
  return constants;
}

static Attribute evaluateArithmetic(Operation *op) {
  SmallVector<Attribute> constants = getConstantOperands(op);
  if (!llvm::all_of(
          constants,
          llvm::IsaAndPresentPred<IntegerAttr, FloatAttr, SplatElementsAttr>))
    return nullptr;
  // Upstream folds the division of the least value by -1, which has to fail.
  if (isa<arith::CeilDivSIOp, arith::DivSIOp, arith::FloorDivSIOp>(op))
    if (APInt divisor; matchPattern(constants[1], m_ConstantInt(&divisor)) &&
                       divisor.isAllOnes())
      return nullptr;

  // A folder may edit its op in place, and then has not evaluated it.
  OwningOpRef<Operation *> copy = op->clone();
  SmallVector<OpFoldResult, 1> folded;
  if (failed(copy->fold(constants, folded)) || folded.empty())
    return nullptr;
  if (auto operand = dyn_cast<Value>(folded.front()))
    return dyn_cast<Attribute>(getAsOpFoldResult(operand));
  return cast<Attribute>(folded.front());
}

static Attribute evaluateExtract(tensor::ExtractOp op) {
  DenseElementsAttr elements;
  if (!matchPattern(op.getTensor(), m_Constant(&elements)))
    return nullptr;
  SmallVector<uint64_t> position;
  for (Value index : op.getIndices())
    position.push_back(getConstantIntValue(index).value_or(-1));
  if (!ElementsAttr::isValidIndex(elements.getType(), position))
    return nullptr;
  return elements.getValues<Attribute>()[position];
}

TypedAttr topos::evaluateConstant(Operation *op) {
  if (op->getNumResults() != 1)
    return nullptr;
  Value result = op->getResult(0);
  auto value = dyn_cast_if_present<TypedAttr>(
      TypeSwitch<Operation *, Attribute>(op)
          .Case<tensor::DimOp, memref::DimOp>([&](auto) {
            return dyn_cast_if_present<Attribute>(Extent::of(result).size);
          })
          .Case<tensor::RankOp, memref::RankOp>([&](auto) -> Attribute {
            auto type = cast<ShapedType>(op->getOperand(0).getType());
            return type.hasRank() ? Builder(op).getIndexAttr(type.getRank())
                                  : nullptr;
          })
          .Case(evaluateExtract)
          .Default([](Operation *op) {
            return foldsConstants(op) ? evaluateArithmetic(op) : nullptr;
          }));
  return value && arith::ConstantOp::isBuildableWith(value, result.getType())
             ? value
             : nullptr;
}

//===----------------------------------------------------------------------===//
// Patterns
//===----------------------------------------------------------------------===//

/// Runs the folder of an op with one result.
static LogicalResult runFolder(Operation *op, PatternRewriter &rewriter) {
  SmallVector<OpFoldResult, 1> folded;
  if (op->getNumResults() != 1 || op->hasTrait<OpTrait::ConstantLike>() ||
      failed(op->fold(getConstantOperands(op), folded)))
    return failure();
  if (folded.empty()) {
    rewriter.modifyOpInPlace(op, [] {});
  } else if (auto value = dyn_cast<Value>(folded.front())) {
    rewriter.replaceOp(op, value);
  } else if (Operation *constant = op->getDialect()->materializeConstant(
                 rewriter, cast<Attribute>(folded.front()),
                 op->getResult(0).getType(), op->getLoc())) {
    rewriter.replaceOp(op, constant);
  } else {
    return rewriter.notifyMatchFailure(op, "no constant can hold its value");
  }
  ++numFolded;
  return success();
}

namespace {
struct Fold : RewritePattern {
  Fold(MLIRContext *context, ArrayRef<std::string> dialects)
      : RewritePattern(MatchAnyOpTypeTag(), /*benefit=*/1, context),
        dialects(dialects) {
    setDebugName("its folder");
  }

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    if (TypedAttr value = evaluateConstant(op)) {
      rewriter.replaceOpWithNewOp<arith::ConstantOp>(op, value);
      ++numFolded;
      return success();
    }
    if (llvm::is_contained(dialects, op->getName().getDialectNamespace()))
      return runFolder(op, rewriter);
    // Most ops end here, so a reason would drown the log.
    if (!foldsAlways(op))
      return failure();
    // Upstream folds `x - x` to a constant, even if that has to be dynamic.
    auto shaped = dyn_cast<ShapedType>(op->getResult(0).getType());
    if (shaped && !shaped.hasStaticShape())
      return rewriter.notifyMatchFailure(op, "its shape is not static");
    return runFolder(op, rewriter);
  }

  SmallVector<std::string> dialects;
};
} // namespace

void simplify::populateFoldingPatterns(RewritePatternSet &patterns,
                                       ArrayRef<std::string> dialects) {
  patterns.add<Fold>(patterns.getContext(), dialects);
}
