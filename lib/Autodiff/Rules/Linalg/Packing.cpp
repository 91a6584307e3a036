//===- Packing.cpp - Rules of linalg.pack and linalg.unpack ---------------===//
//
// With a padding of zeros, each is the transpose of the other.
//
//===----------------------------------------------------------------------===//

#include "Autodiff/Rules/Linalg/LinalgBody.h"
#include "topos/Autodiff/Models.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace topos;
using linalg::PackOp;
using linalg::UnPackOp;

/// Packs `plain` into a tensor with the extents of `like`, by the tiles of
/// `op`.
template <typename Op>
static Value pack(OpBuilder &builder, Op op, Value plain, Value like,
                  double padding) {
  Location loc = op.getLoc();
  Type element = getElementTypeOrSelf(plain);
  Value empty = createEmptyLike(builder, loc, like, element);
  return PackOp::create(
             builder, loc, plain, empty, op.getInnerDimsPos(),
             op.getMixedTiles(),
             Arithmetic().createSplat(builder, loc, element, {}, padding),
             op.getOuterDimsPerm())
      .getResult();
}

template <typename Op>
static Value unpack(OpBuilder &builder, Op op, Value packed, Value like) {
  return UnPackOp::create(builder, op.getLoc(), packed,
                          createEmptyLike(builder, op.getLoc(), like),
                          op.getInnerDimsPos(), op.getMixedTiles(),
                          op.getOuterDimsPerm())
      .getResult();
}

static Value getPadding(Operation *op) {
  auto packing = dyn_cast<PackOp>(op);
  return packing ? packing.getPaddingValue() : Value();
}

namespace {
template <typename Op>
struct PackingRule : Rule<PackingRule<Op>, Op> {
  /// Packs `derivative` if `packs`, and otherwise unpacks it.
  static Value move(Sweep &sweep, Op op, Value derivative, Value like,
                    bool packs) {
    return packs ? pack(sweep.getBuilder(), op, derivative, like, 0)
                 : unpack(sweep.getBuilder(), op, derivative, like);
  }

  StringRef getObstacle(Operation *op) const {
    return usesMemory(op) ? "derivatives cannot pass through a memref" : "";
  }

  void describeFlow(Operation *op, Flow &flow) const {
    if (usesMemory(op))
      return flow.assumeWorst();
    flow.connectToResults(op->getOperand(0));
    if (Value padding = getPadding(op))
      flow.connectToResults(padding);
  }

  bool needsDecomposition(Operation *op, const Activity &activity) const {
    return activity.isActive(getPadding(op));
  }

  /// Leaves an active padding to a select, by flags that are packed alike.
  void decompose(Operation *op, RewriterBase &rewriter) const {
    auto own = cast<Op>(op);
    Location loc = op->getLoc();
    Value flags =
        createZerosLike(rewriter, loc, own.getSource(), rewriter.getI8Type());
    Value inputs[] = {pack(rewriter, own, own.getSource(), own.getDest(), 0),
                      pack(rewriter, own, flags, own.getDest(), 1)};
    Value result = mapEntries(
        rewriter, loc, ArrayRef(inputs), [&](ArrayRef<Value> at) -> Value {
          Value isPadding = arith::TruncIOp::create(
              rewriter, loc, rewriter.getI1Type(), at[1]);
          return arith::SelectOp::create(rewriter, loc, isPadding,
                                         getPadding(op), at[0]);
        });
    rewriter.replaceOp(op,
                       castAll(rewriter, loc, {result}, op->getResultTypes()));
  }

  void getReads(Operation *op, const Activity &,
                SmallVectorImpl<Value> &reads) const {
    llvm::append_range(reads, cast<Op>(op).getInnerTiles());
  }

  LogicalResult reverse(Operation *op, ReverseSweep &sweep) const {
    Value source = op->getOperand(0);
    sweep.contribute(source, move(sweep, cast<Op>(op), getSeed(op, sweep),
                                  source, isa<UnPackOp>(op)));
    return success();
  }

  LogicalResult forward(Operation *op, ForwardSweep &sweep) const {
    Value result = op->getResult(0);
    sweep.setTangent(result, move(sweep, cast<Op>(op),
                                  sweep.getTangentOrZero(op->getOperand(0)),
                                  result, isa<PackOp>(op)));
    return success();
  }
};
} // namespace

void topos::attachPackingRules(MLIRContext &context) {
  attachToEach<PackingRule, PackOp, UnPackOp>(context);
}
