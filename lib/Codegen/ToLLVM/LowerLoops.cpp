//===- LowerLoops.cpp - Addresses and loops, without folding --------------===//
//
// Upstream's passes of the same patterns also run the folder of every op that
// they come across.
//
//===----------------------------------------------------------------------===//

#include "Codegen/PassDetail.h"

#include "Codegen/Checks/Ranges.h"
#include "Codegen/IR/KernelOps.h"

#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Dialect/Affine/Transforms/Transforms.h"
#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/Transforms/Transforms.h"
#include "mlir/Transforms/DialectConversion.h"

#define DEBUG_TYPE "topos-lower-loops"

ALWAYS_ENABLED_STATISTIC(numCounted, "Loops whose counter could wrap around");

namespace topos {
#define GEN_PASS_DEF_LOWERADDRESSESPASS
#define GEN_PASS_DEF_LOWERLOOPSPASS
#include "Codegen/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

/// Whether the step past the last trip may wrap around, to below the bound.
static bool mayWrap(scf::ForOp loop) {
  if (isOneInteger(loop.getStep()))
    return false;
  unsigned width = getIntegerWidth(loop.getStep().getType());
  Ranges ranges;
  Bounds upper = ranges.get(loop.getUpperBound());
  Bounds step = ranges.get(loop.getStep());
  return loop.getUnsignedCmp() || width > 64 || step.min < 1 ||
         upper.max > llvm::maxIntN(width) - step.max;
}

/// Makes such a loop count its trips instead, which fit as an unsigned number.
static LogicalResult countTrips(scf::ForOp loop, PatternRewriter &rewriter) {
  if (!mayWrap(loop))
    return rewriter.notifyMatchFailure(loop, "its counter cannot wrap around");
  ++numCounted;
  ImplicitLocOpBuilder b(loop.getLoc(), rewriter);
  Value lower = loop.getLowerBound(), upper = loop.getUpperBound(),
        step = loop.getStep();
  Value zero = arith::ConstantOp::create(b, b.getZeroAttr(step.getType()));
  Value one = arith::ConstantOp::create(b, b.getOneAttr(step.getType()));
  Value runs =
      arith::CmpIOp::create(b,
                            loop.getUnsignedCmp() ? arith::CmpIPredicate::ult
                                                  : arith::CmpIPredicate::slt,
                            lower, upper);
  Value span = arith::SubIOp::create(b, upper, lower);
  Value trips = arith::SelectOp::create(
      b, runs, arith::CeilDivUIOp::create(b, span, step), zero);

  auto counted = scf::ForOp::create(
      b, zero, trips, one, loop.getInitArgs(),
      [](OpBuilder &, Location, Value, ValueRange) {},
      /*unsignedCmp=*/true);
  b.setInsertionPointToStart(counted.getBody());
  SmallVector<Value> arguments(counted.getBody()->getArguments());
  arguments[0] = arith::AddIOp::create(
      b, lower, arith::MulIOp::create(b, counted.getInductionVar(), step));
  rewriter.mergeBlocks(loop.getBody(), counted.getBody(), arguments);
  rewriter.replaceOp(loop, counted);
  return success();
}

/// Upstream switches on the low 32 bits of the key, so each case gets a small
/// number.
static void numberCases(scf::IndexSwitchOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value number = arith::ConstantIndexOp::create(b, op.getNumCases());
  for (auto [position, key] : llvm::enumerate(op.getCases())) {
    Value matches =
        arith::CmpIOp::create(b, arith::CmpIPredicate::eq, op.getArg(),
                              arith::ConstantIndexOp::create(b, key));
    number = arith::SelectOp::create(
        b, matches,
        arith::ConstantIndexOp::create(b, static_cast<int64_t>(position)),
        number);
  }
  op.getArgMutable().assign(number);
  op.setCases(llvm::to_vector(llvm::seq<int64_t>(op.getNumCases())));
}

/// An emitter divides only counts, which spares the corrections for a sign.
static LogicalResult divideCount(affine::AffineApplyOp apply,
                                 PatternRewriter &rewriter) {
  auto quotient = dyn_cast<AffineBinaryOpExpr>(apply.getMap().getResult(0));
  if (!quotient || quotient.getKind() != AffineExprKind::FloorDiv)
    return rewriter.notifyMatchFailure(apply, "it is no quotient");
  auto expand = [&](AffineExpr expr) {
    return affine::expandAffineExpr(rewriter, apply.getLoc(), expr,
                                    apply.getDimOperands(),
                                    apply.getSymbolOperands());
  };
  Value count = expand(quotient.getLHS());
  rewriter.replaceOpWithNewOp<arith::DivUIOp>(apply, count,
                                              expand(quotient.getRHS()));
  return success();
}

/// The product of the constants in the stride of `buffer` along `axis`.
static uint64_t getConstantStride(Value buffer, unsigned axis) {
  auto view = buffer.getDefiningOp<memref::SubViewOp>();
  SmallVector<int64_t> strides;
  int64_t offset = 0;
  if (succeeded(cast<MemRefType>(buffer.getType())
                    .getStridesAndOffset(strides, offset)) &&
      ShapedType::isStatic(strides[axis]))
    return llvm::AbsoluteValue(strides[axis]);
  if (!view)
    return 1;
  llvm::SmallBitVector kept = ~view.getDroppedDims();
  unsigned own = *std::next(kept.set_bits_begin(), axis);
  return llvm::SaturatingMultiply(
      getConstantStride(view.getSource(), own),
      llvm::AbsoluteValue(
          getConstantIntValue(view.getMixedStrides()[own]).value_or(1)));
}

/// Upstream multiplies constant strides, and takes a product of -2^63 for a
/// dynamic one. A stride that no buffer has room for is never stepped by.
static void dropHugeStrides(memref::SubViewOp view) {
  constexpr unsigned kAddressBits = 48;
  SmallVector<OpFoldResult> steps = view.getMixedStrides();
  OpBuilder builder(view);
  for (auto [axis, step] : llvm::enumerate(steps)) {
    uint64_t stride = llvm::SaturatingMultiply(
        getConstantStride(view.getSource(), axis),
        llvm::AbsoluteValue(getConstantIntValue(step).value_or(1)));
    if (isa<Value>(step) && !llvm::isUIntN(kAddressBits, stride))
      view->setOperand(
          view.getIndexOfDynamicStride(axis),
          arith::ConstantIndexOp::create(builder, view.getLoc(), 1));
  }
}

/// Upstream finds an extent of an expansion by division, so it crashes on two
/// dynamic ones that share an axis. The op says what they are.
static void spellOutStrides(memref::ExpandShapeOp view) {
  if (view.getOutputShape().size() < 2)
    return;
  ImplicitLocOpBuilder b(view.getLoc(), view);
  auto source = memref::ExtractStridedMetadataOp::create(b, view.getSrc());
  SmallVector<OpFoldResult> sizes = view.getMixedOutputShape(),
                            strides(sizes.size());
  auto [knownStrides, knownOffset] = view.getType().getStridesAndOffset();
  auto asInType = [&](OpFoldResult number, int64_t known) -> OpFoldResult {
    if (ShapedType::isStatic(known))
      return b.getIndexAttr(known);
    return getValueOrCreateConstantIndexOp(b, b.getLoc(), number);
  };
  for (auto [axes, innermost] :
       llvm::zip_equal(view.getReassociationIndices(), source.getStrides())) {
    Value stride = innermost;
    for (int64_t axis : llvm::reverse(axes)) {
      strides[axis] = asInType(stride, knownStrides[axis]);
      stride = arith::MulIOp::create(
          b, stride,
          getValueOrCreateConstantIndexOp(b, b.getLoc(), sizes[axis]));
    }
  }
  IRRewriter(b).replaceOpWithNewOp<memref::ReinterpretCastOp>(
      view, view.getType(), source.getBaseBuffer(),
      asInType(source.getOffset(), knownOffset), sizes, strides);
}

/// Converts the ops that `mustGo`, and leaves all others.
static LogicalResult convert(Operation *root,
                             const FrozenRewritePatternSet &patterns,
                             bool (*mustGo)(Operation *),
                             const char *debugType) {
  ConversionTarget target(*root->getContext());
  target.markUnknownOpDynamicallyLegal(
      [&](Operation *op) { return !mustGo(op); });
  return convertOnly(root, target, patterns, debugType);
}

static bool isAffine(Operation *op) {
  return isa_and_present<affine::AffineDialect>(op->getDialect());
}

/// A terminator goes with the op that holds it.
static bool isStructured(Operation *op) {
  return isa_and_present<scf::SCFDialect>(op->getDialect()) &&
         !op->hasTrait<OpTrait::IsTerminator>();
}

namespace {
struct LowerAddressesPass
    : topos::impl::LowerAddressesPassBase<LowerAddressesPass> {
  LogicalResult initialize(MLIRContext *context) override {
    RewritePatternSet set(context);
    memref::populateExpandOpsPatterns(set);
    memref::populateExpandStridedMetadataPatterns(set);
    populateSimplifyPatterns(set);
    views = std::move(set);
    return success();
  }

  void runOnOperation() override {
    getOperation().walk(dropHugeStrides);
    getOperation().walk(spellOutStrides);
    applyOnly(getOperation(), views, getArgumentName().data());
    RewritePatternSet patterns(&getContext());
    populateAffineToStdConversionPatterns(patterns);
    populateAffineToVectorConversionPatterns(patterns);
    affine::populateAffineExpandIndexOpsPatterns(patterns);
    if (getOperation()->hasAttr(kScratchBytesAttr))
      patterns.add(divideCount, /*benefit=*/10);
    if (failed(convert(getOperation(), std::move(patterns), isAffine,
                       getArgumentName().data())))
      signalPassFailure();
  }

  FrozenRewritePatternSet views;
};

struct LowerLoopsPass : topos::impl::LowerLoopsPassBase<LowerLoopsPass> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    function.walk(numberCases);
    RewritePatternSet patterns(&getContext());
    populateSCFToControlFlowConversionPatterns(patterns);
    // The loops of a kernel stay within the extents of tensors.
    if (!function->hasAttr(kScratchBytesAttr))
      patterns.add(countTrips, /*benefit=*/10);
    FrozenRewritePatternSet frozen(std::move(patterns));
    // The last comes first, since each moves all that follows it to a new
    // block.
    SmallVector<Operation *> roots;
    for (Operation &op : function.getOps())
      if (op.getNumRegions() != 0)
        roots.push_back(&op);
    for (Operation *root : llvm::reverse(roots))
      if (failed(convert(root, frozen, isStructured, DEBUG_TYPE)))
        return signalPassFailure();
  }
};
} // namespace
