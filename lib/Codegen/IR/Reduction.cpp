//===- Reduction.cpp - Recognizes reductions and contractions -------------===//

#include "Codegen/IR/Reduction.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

/// There is none for the ops that may overflow in one order and not in another:
/// a product of floats, and integer ops that promise not to wrap.
static TypedAttr getIdentity(Operation *op) {
  if (auto flags = dyn_cast<arith::ArithIntegerOverflowFlagsInterface>(op);
      flags && (flags.hasNoSignedWrap() || flags.hasNoUnsignedWrap()))
    return nullptr;
  auto type = dyn_cast<FloatType>(op->getResult(0).getType());
  if (!type)
    return op->getResult(0).getType().isInteger()
               ? arith::getNeutralElement(op).value_or(nullptr)
               : nullptr;
  const llvm::fltSemantics &semantics = type.getFloatSemantics();
  if (isa<arith::AddFOp>(op))
    return FloatAttr::get(type, APFloat::getZero(semantics, /*Negative=*/true));
  if (isa<arith::MaximumFOp, arith::MinimumFOp>(op))
    return FloatAttr::get(
        type, APFloat::getInf(semantics, isa<arith::MaximumFOp>(op)));
  if (isa<arith::MaxNumFOp, arith::MinNumFOp>(op))
    return FloatAttr::get(type, APFloat::getQNaN(semantics));
  return nullptr;
}

std::optional<Combiner> Combiner::match(ReduceOp reduce) {
  Value carry = reduce.getCarry();
  Operation *op = reduce.getNext().getDefiningOp();
  // No other op may see a partial result, since reordering changes those.
  if (!op || op->getNumOperands() != 2 || !op->hasOneUse() ||
      !llvm::hasNItems(carry.getUses(), 2) ||
      !llvm::is_contained(op->getOperands(), carry) ||
      !op->hasTrait<OpTrait::IsCommutative>())
    return std::nullopt;
  TypedAttr identity = getIdentity(op);
  if (!identity)
    return std::nullopt;
  return Combiner{op, op->getOperand(op->getOperand(0) == carry), identity};
}

Value Combiner::combine(OpBuilder &builder, Value a, Value b) const {
  return builder
      .create(op->getLoc(), op->getName().getIdentifier(), {a, b}, a.getType())
      ->getResult(0);
}

bool kernel::mayReorderReductions(NestOp nest, Numerics numerics) {
  auto reduces = nest.getOps<ReduceOp>();
  return !reduces.empty() && llvm::all_of(reduces, [&](ReduceOp reduce) {
    std::optional<Combiner> combiner = Combiner::match(reduce);
    return combiner &&
           (numerics == Numerics::Fast || !isa<arith::AddFOp>(combiner->op));
  });
}

std::optional<Contraction> Contraction::match(NestOp nest,
                                              const Variance &variance) {
  auto reduces = nest.getOps<ReduceOp>();
  if (!llvm::hasSingleElement(reduces) ||
      llvm::any_of(nest.getStores(),
                   [&](StoreOp store) { return variance.isInner(store); }))
    return std::nullopt;
  ReduceOp reduce = *reduces.begin();
  std::optional<Combiner> combiner = Combiner::match(reduce);
  if (!combiner || !isa<arith::AddFOp>(combiner->op) ||
      !isa<Float32Type, Float64Type>(reduce.getType()))
    return std::nullopt;
  auto product = combiner->term.getDefiningOp<arith::MulFOp>();
  if (!product || product->getBlock() != nest.getBody())
    return std::nullopt;

  LoopSet left = variance.of(product.getLhs());
  LoopSet right = variance.of(product.getRhs());
  LoopSet ordered = getOrderedLoops(nest);
  if ((left & right & ordered) != ordered ||
      !((left ^ right) & getParallelLoops(nest)))
    return std::nullopt;
  return Contraction{reduce, {product.getLhs(), product.getRhs()}};
}
