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

Value kernel::getAddedTerm(NestOp nest) {
  if (nest.getNumResults() != 1 || !isUpdate(nest) ||
      !llvm::hasSingleElement(nest.getOps<ReloadOp>()) ||
      !nest.getOps<CarryOp>().empty())
    return nullptr;
  Value held = *nest.getOps<ReloadOp>().begin();
  auto add = nest.getStore(0).getValue().getDefiningOp<arith::AddFOp>();
  if (!add || !held.hasOneUse() || *held.user_begin() != add)
    return nullptr;
  return add.getLhs() == held ? add.getRhs() : add.getLhs();
}

Value kernel::getSummedTerm(NestOp nest, const Variance &variance) {
  auto reduces = nest.getOps<ReduceOp>();
  if (!llvm::hasSingleElement(reduces) ||
      llvm::any_of(nest.getStores(),
                   [&](StoreOp store) { return variance.isInner(store); }))
    return nullptr;
  std::optional<Combiner> combiner = Combiner::match(*reduces.begin());
  return combiner && isa<arith::AddFOp>(combiner->op) ? combiner->term
                                                      : nullptr;
}

std::optional<Contraction> Contraction::match(NestOp nest,
                                              const Variance &variance) {
  bool updates = isUpdate(nest);
  Value term = updates ? getAddedTerm(nest) : getSummedTerm(nest, variance);
  Operation *product = term ? findDefinition(term, nest.getBody()) : nullptr;
  if (!isa_and_present<arith::MulFOp, DotOp>(product) ||
      !isa<Float32Type, Float64Type>(term.getType()))
    return std::nullopt;

  LoopSet depth = getOrderedLoops(nest);
  if (updates) {
    StoreOp store = nest.getStore(0);
    if (variance.of(store.getOffset()))
      return std::nullopt;
    depth &= ~store.getAccess().getLoops();
  }
  LoopSet left = variance.of(product->getOperand(0));
  LoopSet right = variance.of(product->getOperand(1));
  if (!depth || (left & right & depth) != depth || left == right)
    return std::nullopt;
  Value sum = updates ? term : (*nest.getOps<ReduceOp>().begin()).getResult();
  return Contraction{
      sum, product, {product->getOperand(0), product->getOperand(1)}, depth};
}
