//===- JoinScatters.cpp - Scatters into several tables at once ------------===//
//
// Where a formula looks up several tables, its gradient has a scatter for each,
// and their terms have most of their work in common. In one nest, that work is
// done once and stays in registers. Each table gets its terms in the same
// order.
//
//===----------------------------------------------------------------------===//

#include "Codegen/Fusion/JoinScatters.h"

#include "Codegen/CostModel.h"
#include "Codegen/IR/Inline.h"
#include "Codegen/IR/Nest.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

/// Whether both nests read the same rows of some tensor, at the same points.
static bool shareRows(NestOp earlier, NestOp later) {
  return llvm::any_of(earlier.getOps<LoadOp>(), [&](LoadOp first) {
    LoopSet loops = first.getAccess().getLoops();
    bool readsRows = (loops & getParallelLoops(earlier)) &&
                     (loops & getOrderedLoops(earlier));
    return (readsRows || readsAllOnce(first)) &&
           llvm::any_of(later.getOps<LoadOp>(), [&](LoadOp second) {
             return first.getTensor() == second.getTensor() &&
                    first.getAccess() == second.getAccess();
           });
  });
}

/// Whether `other` neither reads nor writes a table of `nest`.
static bool leavesTablesAlone(NestOp other, NestOp nest) {
  SetVector<Value> used = getUsedValues(other);
  return llvm::none_of(nest.getStores(), [&](StoreOp store) {
    return used.contains(store.getTensor()) ||
           used.contains(getStoredResult(store));
  });
}

static bool canJoin(NestOp earlier, NestOp later) {
  return earlier->getBlock() == later->getBlock() &&
         earlier.getExtents() == later.getExtents() &&
         earlier.getOrdered() == later.getOrdered() &&
         getBodySize(earlier) + getBodySize(later) <= cost::kMaxBodySize &&
         shareRows(earlier, later) && leavesTablesAlone(earlier, later) &&
         leavesTablesAlone(later, earlier) && canRunAt(earlier, later) &&
         llvm::none_of(earlier->getUsers(), [&](Operation *user) {
           return isBetween(user, earlier, later);
         });
}

static NestOp join(NestOp earlier, NestOp later) {
  OpBuilder builder(later);
  NestOp joined = startNest(builder, later.getLoc(), later.getExtents(),
                            later.getOrdered());
  SmallVector<Value> stores, replaced;
  for (NestOp nest : {earlier, later}) {
    IRMapping mapping;
    cloneBody(builder, nest, LoopMap::identity(nest.getExtents()), mapping);
    for (ReloadOp reload : nest.getOps<ReloadOp>())
      cast<ReloadOp>(mapping.lookup(reload.getOperation()))
          .setIndex(reload.getIndex() + stores.size());
    for (StoreOp store : nest.getStores())
      stores.push_back(mapping.lookup(store.getResult()));
    llvm::append_range(replaced, nest.getResults());
  }
  joined = finishNest(joined, stores);
  for (auto [old, result] : llvm::zip_equal(replaced, joined.getResults()))
    old.replaceAllUsesWith(result);
  eraseNest(later);
  eraseNest(earlier);
  return joined;
}

unsigned kernel::joinScatters(Operation *root) {
  unsigned saved = 0;
  SmallVector<NestOp> scatters;
  for (NestOp nest : collectNests(root)) {
    if (!cost::scattersIntoSmallTables(nest))
      continue;
    for (size_t position = scatters.size(), left = cost::kNearbyNests;
         position-- != 0 && left-- != 0;) {
      if (!canJoin(scatters[position], nest))
        continue;
      nest = join(scatters[position], nest);
      scatters.erase(scatters.begin() + position);
      ++saved;
    }
    scatters.push_back(nest);
  }
  return saved;
}
