//===- Decompose.cpp - Reduces tensor code to generics and slices ---------===//

#include "Codegen/PassDetail.h"

#include "Codegen/Normalize/Rewrites.h"

#include "mlir/Conversion/ComplexToStandard/ComplexToStandard.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Tensor/Transforms/Transforms.h"
#include "mlir/Transforms/DialectConversion.h"

#define DEBUG_TYPE "topos-decompose"

ALWAYS_ENABLED_STATISTIC(numJoined, "Functions in which pads were joined");

namespace topos {
#define GEN_PASS_DEF_DECOMPOSEPASS
#include "Codegen/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos;

template <typename Op>
static LogicalResult useDestinationPassing(Op op, PatternRewriter &rewriter) {
  return linalg::rewriteInDestinationPassingStyle(rewriter, op);
}

/// Upstream's decomposition copies a pad that adds nothing with an op of its
/// own, and crashes on a constant that is not of the arith dialect.
static LogicalResult decomposePad(tensor::PadOp op, PatternRewriter &rewriter) {
  op.setNofold(false);
  Operation *yield = op.getBody()->getTerminator();
  if (auto number = yield->getOperand(0).getDefiningOp<complex::ConstantOp>()) {
    auto getPart = [&](unsigned part) {
      return arith::ConstantOp::create(
          rewriter, op.getLoc(), cast<TypedAttr>(number.getValue()[part]));
    };
    Value real = getPart(0), imaginary = getPart(1);
    yield->setOperand(0, complex::CreateOp::create(rewriter, op.getLoc(),
                                                   number.getType(), real,
                                                   imaginary));
  }
  return useDestinationPassing(op, rewriter);
}

template <typename Cast>
static LogicalResult replaceCast(Operation *op, PatternRewriter &rewriter) {
  rewriter.replaceOpWithNewOp<Cast>(op, op->getResult(0).getType(),
                                    op->getOperand(0));
  return success();
}

/// Upstream builds this op's body with signed casts, whatever `cast` says.
static LogicalResult honourCast(linalg::BatchReduceMatmulOp op,
                                PatternRewriter &rewriter) {
  if (op.getCast() != linalg::TypeFn::cast_unsigned)
    return rewriter.notifyMatchFailure(op, "its casts are signed");
  for (Operation &cast : *op.getBlock()) {
    rewriter.setInsertionPoint(&cast);
    if (auto signedCast = dyn_cast<arith::ExtSIOp>(cast))
      return replaceCast<arith::ExtUIOp>(signedCast, rewriter);
    if (auto signedCast = dyn_cast<arith::SIToFPOp>(cast))
      return replaceCast<arith::UIToFPOp>(signedCast, rewriter);
    if (auto signedCast = dyn_cast<arith::FPToSIOp>(cast))
      return replaceCast<arith::FPToUIOp>(signedCast, rewriter);
  }
  return rewriter.notifyMatchFailure(op, "it has no signed cast left");
}

/// Upstream's decompositions of tiles hold only for these.
static bool isStatic(Operation *op) {
  return llvm::all_of(op->getOperandTypes(), [](Type type) {
    auto shaped = dyn_cast<ShapedType>(type);
    return shaped ? isa<TensorType>(shaped) && shaped.hasStaticShape() &&
                        shaped.getNumElements() != 0
                  : !type.isIndex();
  });
}

static LogicalResult decomposePack(linalg::PackOp op,
                                   PatternRewriter &rewriter) {
  if (!isStatic(op))
    return rewriter.notifyMatchFailure(op, "it has a dynamic or empty extent");
  return linalg::lowerPack(rewriter, op,
                           /*lowerPadLikeWithInsertSlice=*/false);
}

static LogicalResult decomposeUnPack(linalg::UnPackOp op,
                                     PatternRewriter &rewriter) {
  if (!isStatic(op))
    return rewriter.notifyMatchFailure(op, "it has a dynamic or empty extent");
  return linalg::lowerUnPack(rewriter, op,
                             /*lowerUnpadLikeWithExtractSlice=*/false);
}

static LogicalResult decomposeSplat(tensor::SplatOp op,
                                    PatternRewriter &rewriter) {
  Value empty = tensor::EmptyOp::create(rewriter, op.getLoc(), op.getType(),
                                        op.getDynamicSizes());
  rewriter.replaceOpWithNewOp<linalg::FillOp>(op, op.getInput(), empty);
  return success();
}

/// Upstream has no lowering of this op. The real part is the low half.
static LogicalResult decomposeBitcast(complex::BitcastOp op,
                                      PatternRewriter &rewriter) {
  auto joined = dyn_cast<ComplexType>(op.getType());
  auto type =
      joined ? joined : dyn_cast<ComplexType>(op.getOperand().getType());
  if (!type || op.getType() == op.getOperand().getType())
    return rewriter.notifyMatchFailure(op, "it changes no complex type");
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Type part = type.getElementType();
  unsigned width = part.getIntOrFloatBitWidth();
  Type half = b.getIntegerType(width), whole = b.getIntegerType(2 * width);
  Value shift = arith::ConstantIntOp::create(b, whole, width);
  if (joined) {
    Value bits = arith::BitcastOp::create(b, whole, op.getOperand());
    Value parts[] = {bits, arith::ShRUIOp::create(b, bits, shift)};
    for (Value &own : parts)
      own = arith::BitcastOp::create(b, part,
                                     arith::TruncIOp::create(b, half, own));
    rewriter.replaceOpWithNewOp<complex::CreateOp>(op, type, parts[0],
                                                   parts[1]);
    return success();
  }
  Value parts[] = {complex::ReOp::create(b, op.getOperand()),
                   complex::ImOp::create(b, op.getOperand())};
  for (Value &own : parts)
    own = arith::ExtUIOp::create(b, whole,
                                 arith::BitcastOp::create(b, half, own));
  Value high = arith::ShLIOp::create(b, parts[1], shift);
  rewriter.replaceOpWithNewOp<arith::BitcastOp>(
      op, op.getType(), arith::OrIOp::create(b, parts[0], high));
  return success();
}

static LogicalResult decomposeComplex(func::FuncOp function) {
  auto findComplex = [](Operation *op) -> WalkResult {
    return failure(isa_and_present<complex::ComplexDialect>(op->getDialect()));
  };
  if (!function.walk(findComplex).wasInterrupted())
    return success();
  RewritePatternSet patterns(function.getContext());
  populateComplexToStandardConversionPatterns(patterns);
  patterns.add(decomposeBitcast);
  ConversionTarget target(*function.getContext());
  target.addLegalDialect<arith::ArithDialect, math::MathDialect>();
  target.addLegalOp<complex::CreateOp, complex::ImOp, complex::ReOp>();
  return convertOnly(function, target, std::move(patterns), DEBUG_TYPE);
}

namespace {
struct DecomposePass : topos::impl::DecomposePassBase<DecomposePass> {
  LogicalResult initialize(MLIRContext *context) override {
    RewritePatternSet set(context);
    set.add(useDestinationPassing<tensor::GenerateOp>);
    set.add(decomposePad).add(kernel::decomposeSoftmax).add(decomposeSplat);
    set.add(decomposePack, /*benefit=*/2).add(decomposeUnPack, /*benefit=*/2);
    set.add(honourCast, /*benefit=*/2);
    kernel::populateLookupPatterns(set);
    populateSimplifyPatterns(set);
    linalg::populateElementwiseToLinalgConversionPatterns(set);
    linalg::populateLinalgNamedOpsGeneralizationPatterns(set);
    tensor::populateDecomposeTensorConcatPatterns(set);
    patterns = std::move(set);
    return success();
  }

  void runOnOperation() override {
    applyOnly(getOperation(), patterns, DEBUG_TYPE);
    if (kernel::joinPads(getOperation())) {
      ++numJoined;
      applyOnly(getOperation(), patterns, DEBUG_TYPE);
    }
    if (failed(decomposeComplex(getOperation())))
      signalPassFailure();
  }

  FrozenRewritePatternSet patterns;
};
} // namespace
