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

/// Adds the ops that give `symbol` to `slice`, if they could run on entry.
static bool isKnownOnEntry(Value symbol, SetVector<Operation *> &slice) {
  bool isKnown = true;
  auto follow = [&](Value value) -> Operation * {
    Operation *op = value.getDefiningOp();
    isKnown &= op ? mayRunEarly(op) && op->getNumRegions() == 0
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

/// Whether `alloc` is sure to have no more elements than a static argument.
static bool fitsArgument(memref::AllocOp alloc) {
  uint64_t most = 1;
  for (OpFoldResult size : alloc.getMixedSizes()) {
    Bounds bounds = Ranges().get(size);
    if (bounds.min < 0)
      return false;
    most = llvm::SaturatingMultiply<uint64_t>(most, bounds.max);
  }
  auto function = alloc->getParentOfType<func::FuncOp>();
  return llvm::any_of(function.getArgumentTypes(), [&](Type type) {
    auto buffer = dyn_cast<MemRefType>(type);
    return buffer && buffer.hasStaticShape() &&
           most <= static_cast<uint64_t>(buffer.getNumElements());
  });
}

bool DynamicWorkspace::add(memref::AllocOp alloc, int64_t first, int64_t last) {
  std::optional<Growth> size =
      Growth::of(alloc.getType().getElementType(), alloc.getMixedSizes());
  SetVector<Operation *> slice;
  if (!size || !llvm::all_of(
                   size->units.getSymbolicTerms(), [&](const Size::Term &term) {
                     bool isBounded =
                         growsLikeArgument(term.symbols) || fitsArgument(alloc);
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
  allocs.push_back(alloc);
  arena.add(*size, first, last);
  return true;
}

void DynamicWorkspace::place() {
  if (arena.empty())
    return;
  ImplicitLocOpBuilder b(firstUser->getLoc(), firstUser);
  IRMapping copies;
  for (Operation *op : topologicalSort(definitions))
    b.clone(*op, copies);
  auto [offsets, bytes] = arena.lay(b, /*start=*/0, [&](Value symbol) {
    return copies.lookupOrDefault(symbol);
  });
  Value memory = ReserveOp::create(
      b, MemRefType::get(ShapedType::kDynamic, b.getI8Type()), bytes);

  for (auto [alloc, offset] : llvm::zip_equal(allocs, offsets)) {
    b.setInsertionPoint(alloc);
    alloc->replaceAllUsesWith(
        memref::ViewOp::create(b, alloc.getLoc(), alloc.getType(), memory,
                               offset, alloc.getDynamicSizes()));
    alloc.erase();
  }
}
