//===- SteadyShapes.cpp - Carries that no trip resizes --------------------===//
//
// Extents that a check finds equal have been given one name. So what a loop
// yields often has its extents from another tensor than its initial value has,
// and only that check tells that they are the same.
//
//===----------------------------------------------------------------------===//

#include "Codegen/Buffers/Dynamic/SteadyShapes.h"

#include "Codegen/Buffers/Dynamic/Factors.h"
#include "Codegen/IR/Shapes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

namespace {
/// The extents that checks have found equal by some point of a function.
class Equalities {
public:
  /// By the time that `block` starts to work on tensors.
  explicit Equalities(Block *block)
      : Equalities(&*llvm::find_if(*block, [](Operation &op) {
          return op.hasTrait<OpTrait::IsTerminator>() ||
                 llvm::any_of(op.getResultTypes(), llvm::IsaPred<TensorType>);
        })) {}

  explicit Equalities(Operation *end) {
    for (; !isa<FunctionOpInterface>(end); end = end->getParentOp())
      for (Operation *op = end; (op = op->getPrevNode());)
        if (auto check = dyn_cast<cf::AssertOp>(op))
          add(check.getArg().getDefiningOp<arith::CmpIOp>());
  }

  /// `extent`, and all that equal it.
  SmallVector<Extent> getClass(const Extent &extent) const {
    SmallVector<Extent> equal = {extent};
    for (size_t next = 0; next < equal.size(); ++next)
      for (const auto &[from, to] : pairs)
        if (areSame(from, equal[next]) && !llvm::is_contained(equal, to))
          equal.push_back(to);
    return equal;
  }

  bool areEqual(const Extent &a, const Extent &b) const {
    auto haveOneClass = [&](const Extent &x, const Extent &y) {
      return llvm::any_of(getClass(x),
                          [&](const Extent &each) { return areSame(each, y); });
    };
    Factors left = findFactors(a), right = findFactors(b);
    return haveOneClass(a, b) ||
           std::is_permutation(left.begin(), left.end(), right.begin(),
                               right.end(), haveOneClass);
  }

private:
  void add(arith::CmpIOp test) {
    if (!test || test.getPredicate() != arith::CmpIPredicate::eq ||
        !test.getLhs().getType().isIndex())
      return;
    Extent lhs = Extent::of(test.getLhs()), rhs = Extent::of(test.getRhs());
    pairs.append({{lhs, rhs}, {rhs, lhs}});
  }

  SmallVector<std::pair<Extent, Extent>> pairs;
};
} // namespace

static auto getAxes(Value shaped) {
  return llvm::seq(cast<ShapedType>(shaped.getType()).getRank());
}

static bool isSteady(scf::ForOp loop, BlockArgument carry) {
  if (keepsShape(loop, carry))
    return true;
  Equalities known(loop.getBody());
  Value init = loop.getTiedLoopInit(carry)->get();
  Value next = loop.getTiedLoopYieldedValue(carry)->get();
  return llvm::all_of(getAxes(carry), [&](int64_t axis) {
    Extent after = Extent::of(next, axis);
    return known.areEqual(after, Extent::of(carry, axis)) ||
           known.areEqual(after, Extent::of(init, axis));
  });
}

/// What an extent within `loop` is on the first trip.
static Extent onFirstTrip(scf::WhileOp loop, Extent extent) {
  auto carry = dyn_cast_if_present<BlockArgument>(extent.shaped);
  if (!carry || carry.getOwner()->getParentOp() != loop)
    return extent;
  ValueRange sources = carry.getOwner() == loop.getBeforeBody()
                           ? loop.getInits()
                           : loop.getConditionOp().getArgs();
  return onFirstTrip(loop,
                     Extent::of(sources[carry.getArgNumber()], extent.axis));
}

/// Whether the carries at `position` in both blocks have the shape that the
/// first starts with. One may take its extents from another, so none of the
/// loop's may change.
static bool isSteady(scf::WhileOp loop, unsigned position) {
  Equalities outside(loop);
  auto isLike = [&](const Equalities &known, Value handed, Value init) {
    auto type = dyn_cast<ShapedType>(init.getType());
    if (handed.getType() != init.getType() || (type && !type.hasRank()))
      return false;
    return !type || llvm::all_of(getAxes(init), [&](int64_t axis) {
      return llvm::any_of(known.getClass(Extent::of(handed, axis)),
                          [&](const Extent &extent) {
                            return outside.areEqual(onFirstTrip(loop, extent),
                                                    Extent::of(init, axis));
                          });
    });
  };
  Equalities first(loop.getBeforeBody()), second(loop.getAfterBody());
  return position < std::min(loop.getNumOperands(), loop.getNumResults()) &&
         isLike(first, loop.getConditionOp().getArgs()[position],
                loop.getInits()[position]) &&
         llvm::equal(
             loop.getYieldedValues(), loop.getInits(),
             [&](Value next, Value init) {
               return isLike(second, next, init);
             });
}

bool kernel::hasOneShape(Value carry) {
  if (hasStaticShape(carry))
    return true;
  auto argument = cast<BlockArgument>(carry);
  Operation *loop = argument.getOwner()->getParentOp();
  if (auto counted = dyn_cast<scf::ForOp>(loop))
    return isSteady(counted, argument);
  return isSteady(cast<scf::WhileOp>(loop), argument.getArgNumber());
}
