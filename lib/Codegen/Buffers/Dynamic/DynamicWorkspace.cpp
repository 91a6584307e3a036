//===- DynamicWorkspace.cpp - Temporaries of run-time sizes ---------------===//

#include "Codegen/Buffers/Dynamic/DynamicWorkspace.h"

#include "Codegen/Buffers/Dynamic/Factors.h"
#include "Codegen/Checks/Ranges.h"
#include "Codegen/IR/KernelOps.h"
#include "Codegen/IR/Slice.h"

#include "mlir/Analysis/TopologicalSortUtils.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

/// Sums of such sizes do not overflow, and no machine has this much.
constexpr int64_t kMaxFactor = int64_t{1} << 32;
constexpr double kMaxBytes = 0x1p56;

/// Offsets must be whole cache lines. From this factor on, it is rounded up for
/// that, and below it the number of units is.
constexpr int64_t kMinRoundedFactor = 16 * kBufferAlignment;

/// Adds the ops that give `symbol` to `slice`, if they could run on entry.
static bool isKnownOnEntry(Value symbol, SetVector<Operation *> &slice) {
  bool isKnown = true;
  auto follow = [&](Value value) -> Operation * {
    Operation *op = value.getDefiningOp();
    isKnown &= op ? isPure(op) && op->getNumRegions() == 0
                  : isa<func::FuncOp>(value.getParentBlock()->getParentOp());
    return isKnown ? op : nullptr;
  };
  if (Operation *root = follow(symbol))
    slice.insert_range(
        getSlice(root, [&](OpOperand &use) { return follow(use.get()); }));
  return isKnown;
}

/// Whether `index` is not negative, unless it is so large that it overflows.
static bool isCount(Value index, int depth = 6) {
  if (Ranges().get(index).min >= 0)
    return true;
  Operation *op = index.getDefiningOp();
  return depth != 0 &&
         isa_and_present<arith::AddIOp, arith::MulIOp, arith::DivUIOp>(op) &&
         isCount(op->getOperand(0), depth - 1) &&
         isCount(op->getOperand(1), depth - 1);
}

/// Whether `symbol` is a valid extent on entry too. The condition of a branch
/// may be what bounds it, and a loop checks it only if it has a trip.
static bool isValidOnEntry(Value symbol, memref::AllocOp alloc) {
  Operation *parent = alloc->getParentOp();
  if (!isa<func::FuncOp>(parent) && isCount(symbol))
    while (isa<scf::ForOp, scf::WhileOp>(parent))
      parent = parent->getParentOp();
  return isa<func::FuncOp>(parent);
}

/// Whether the product of `symbols` is one of constants and of different axes
/// of one argument. No condition is needed to bound what grows only as fast.
static bool growsLikeArgument(ArrayRef<Value> symbols) {
  Value argument;
  llvm::SmallDenseSet<int64_t> axes;
  auto isBounded = [&](const Extent &factor) {
    if (factor.size)
      return getConstantIntValue(factor.size).value_or(-1) >= 0;
    argument = argument ? argument : factor.shaped;
    return factor.shaped == argument && axes.insert(factor.axis).second;
  };
  return llvm::all_of(symbols, [&](Value symbol) {
    return llvm::all_of(findFactors(Extent::of(symbol)), isBounded);
  });
}

bool DynamicWorkspace::add(memref::AllocOp alloc, int64_t first, int64_t last) {
  Size unit = 1;
  uint64_t factor = getStorageBytes(alloc.getType().getElementType());
  for (OpFoldResult size : alloc.getMixedSizes()) {
    Size extent = Size::of(size);
    int64_t constant = extent.isStatic() ? extent.getStatic()
                                         : extent.getSymbolicTerms()[0].factor;
    if (constant < 1)
      return false;
    factor = llvm::SaturatingMultiply<uint64_t>(factor, constant);
    unit *= extent.getQuotient(constant);
  }
  SetVector<Operation *> slice;

  if (factor > kMaxFactor ||
      !llvm::all_of(unit.getSymbolicTerms(), [&](const Size::Term &term) {
        bool isBounded = growsLikeArgument(term.symbols);
        return llvm::all_of(term.symbols, [&](Value symbol) {
          return (isBounded || isValidOnEntry(symbol, alloc)) &&
                 isKnownOnEntry(symbol, slice);
        });
      }))
    return false;
  definitions.insert_range(slice);
  Operation *user = function.front().findAncestorOpInBlock(*alloc);
  if (!firstUser || user->isBeforeInBlock(firstUser))
    firstUser = user;

  bool isFine = factor % kBufferAlignment != 0 && factor < kMinRoundedFactor;
  int64_t granule = isFine ? kBufferAlignment : 1;
  Group *group = llvm::find_if(groups, [&](const Group &known) {
    return known.unit == unit && known.granule == granule;
  });
  if (group == groups.end())
    group = &groups.emplace_back(Group{unit, granule});
  auto bytes =
      static_cast<int64_t>(llvm::alignTo(factor * granule, kBufferAlignment));
  group->allocs.push_back(alloc);
  group->places.push_back(
      {bytes, first, last, group->arena.allocate(bytes, first, last)});
  return true;
}

void DynamicWorkspace::place() {
  if (groups.empty())
    return;
  ImplicitLocOpBuilder b(firstUser->getLoc(), firstUser);
  IRMapping copies;
  for (Operation *op : topologicalSort(definitions))
    b.clone(*op, copies);
  auto index = [&](int64_t value) -> Value {
    return arith::ConstantIndexOp::create(b, value);
  };
  auto real = [&](double value) -> Value {
    return arith::ConstantOp::create(b, b.getF64FloatAttr(value));
  };

  // The same sum in floats tells whether that in integers has wrapped around.
  Value total = index(0), roughly = real(0);
  SmallVector<std::pair<memref::AllocOp, Value>> offsets;
  for (Group &group : groups) {
    int64_t bytes = tighten(group.places, group.arena.getSize());
    Value units = index(1), product = real(static_cast<double>(bytes));
    for (const Size::Term &term : group.unit.getSymbolicTerms()) {
      for (Value symbol : term.symbols) {
        symbol = copies.lookupOrDefault(symbol);
        units = arith::MulIOp::create(b, units, symbol);
        Value integer = arith::IndexCastOp::create(b, b.getI64Type(), symbol);
        product = arith::MulFOp::create(
            b, product, arith::UIToFPOp::create(b, b.getF64Type(), integer));
      }
    }
    units = arith::AddIOp::create(b, units, index(group.granule - 1));
    Value scale = arith::DivUIOp::create(b, units, index(group.granule));
    auto advance = [&](int64_t distance) -> Value {
      return arith::AddIOp::create(
          b, total, arith::MulIOp::create(b, scale, index(distance)));
    };
    for (auto [alloc, place] : llvm::zip_equal(group.allocs, group.places))
      offsets.emplace_back(alloc, advance(place.offset));
    total = advance(bytes);
    roughly = arith::AddFOp::create(b, roughly, product);
  }
  Value fits = arith::CmpFOp::create(b, arith::CmpFPredicate::OLT, roughly,
                                     real(kMaxBytes));
  Value memory =
      ReserveOp::create(b, MemRefType::get(ShapedType::kDynamic, b.getI8Type()),
                        arith::SelectOp::create(b, fits, total, index(-1)));

  for (auto [alloc, offset] : offsets) {
    b.setInsertionPoint(alloc);
    alloc->replaceAllUsesWith(
        memref::ViewOp::create(b, alloc.getLoc(), alloc.getType(), memory,
                               offset, alloc.getDynamicSizes()));
    alloc.erase();
  }
}
