//===- DenseLayers.cpp - Partials that a dense layer keeps finite ---------===//
//
// The gradient of a matmul has no guard, so a NaN among its operands reaches a
// gradient whatever the ops after it do. Their guards would only cost time, and
// at higher orders memory too.
//
//===----------------------------------------------------------------------===//

#include "Autodiff/Rules/Topos/ToposTerm.h"

#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace topos;

/// Looking further back from each op would take quadratic time.
constexpr unsigned kMaxVisited = 256;
/// A few products of numbers up to this stay far from any overflow.
constexpr double kModest = 16;

static bool isView(Operation *op) {
  return isa_and_present<BroadcastAlongOp, BroadcastOp, DetachOp, ExpectOp,
                         NarrowOp, PadOp, PermuteOp, ReshapeOp>(op);
}

static bool isBoundedMap(Operation *op) {
  auto map = dyn_cast<MapOp>(op);
  return map && llvm::is_contained(
                    {MapKind::Cos, MapKind::Erf, MapKind::Sin, MapKind::Tanh},
                    map.getKind());
}

static bool isViewOfArgument(Value value) {
  while (isView(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  auto argument = dyn_cast<BlockArgument>(value);
  return argument && argument.getOwner()->isEntryBlock() &&
         isa_and_present<FunctionOpInterface>(
             argument.getOwner()->getParentOp());
}

static bool isBias(Value bias, Value product) {
  while (isView(product.getDefiningOp()))
    product = product.getDefiningOp()->getOperand(0);
  return bias.getDefiningOp<BroadcastAlongOp>() && isViewOfArgument(bias) &&
         product.getDefiningOp<MatmulOp>();
}

namespace {
enum class Size : uint8_t { Modest, Finite, Unknown };

class SizeFinder {
public:
  Size find(Value value) {
    Operation *op = value.getDefiningOp();
    // A sum of ordinary numbers overflows f16.
    if (!op || getElementTypeOrSelf(value).isF16())
      return Size::Unknown;
    if (auto found = known.find(op); found != known.end())
      return found->second;
    if (++numVisited > kMaxVisited)
      return Size::Unknown;
    Size size = findResult(op);
    return known[op] = size;
  }

private:
  Size findLarger(Value a, Value b) {
    Size first = find(a);
    return first == Size::Unknown ? first : std::max(first, find(b));
  }

  Size findResult(Operation *op) {
    if (APFloat constant(0.0); matchPattern(op, m_ConstantFloat(&constant)))
      return std::abs(constant.convertToDouble()) <= kModest ? Size::Modest
                                                             : Size::Unknown;
    if (isView(op) || isa<NegOp>(op))
      return find(op->getOperand(0));
    if (isBoundedMap(op))
      return find(op->getOperand(0)) == Size::Unknown ? Size::Unknown
                                                      : Size::Modest;
    return TypeSwitch<Operation *, Size>(op)
        .Case([&](MatmulOp) {
          return llvm::all_of(op->getOperands(),
                              [&](Value operand) {
                                return isViewOfArgument(operand) ||
                                       find(operand) != Size::Unknown;
                              })
                     ? Size::Finite
                     : Size::Unknown;
        })
        .Case<AddOp, SubOp>([&](auto sum) {
          return isBias(sum.getRhs(), sum.getLhs())
                     ? find(sum.getLhs())
                     : findLarger(sum.getLhs(), sum.getRhs());
        })
        .Case([&](MulOp product) {
          Size larger = findLarger(product.getLhs(), product.getRhs());
          bool mayOverflow = larger == Size::Finite &&
                             find(product.getLhs()) == find(product.getRhs());
          return mayOverflow ? Size::Unknown : larger;
        })
        .Case([&](WhereOp choice) {
          return findLarger(choice.getOnTrue(), choice.getOnFalse());
        })
        .Default(Size::Unknown);
  }

  DenseMap<Operation *, Size> known;
  unsigned numVisited = 0;
};
} // namespace

bool ToposFamily::hasFinitePartial(Operation *op, unsigned operand) {
  if (isa<MulOp>(op))
    return SizeFinder().find(op->getOperand(1 - operand)) != Size::Unknown;
  return isBoundedMap(op) &&
         SizeFinder().find(op->getOperand(0)) != Size::Unknown;
}
