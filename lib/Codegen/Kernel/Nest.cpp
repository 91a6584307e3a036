//===- Nest.cpp - Questions about a nest, and edits to it -----------------===//

#include "Codegen/Kernel/Nest.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Iterators.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

//===----------------------------------------------------------------------===//
// Questions
//===----------------------------------------------------------------------===//

SmallVector<NestOp> kernel::collectNests(Operation *root) {
  SmallVector<NestOp> nests;
  root->walk<WalkOrder::PreOrder>([&](NestOp nest) {
    nests.push_back(nest);
    return WalkResult::skip();
  });
  return nests;
}

OpResult kernel::getStoredResult(StoreOp store) {
  return getNest(store)->getResult(
      store.getResult().use_begin()->getOperandNumber());
}

StoreOp kernel::getStore(Value result) {
  return result.getDefiningOp<NestOp>().getStore(
      cast<OpResult>(result).getResultNumber());
}

int64_t kernel::countBytes(Value tensor) {
  auto type = cast<ShapedType>(tensor.getType());
  if (!type.hasStaticShape())
    return 0;
  // Sums and small multiples of such sizes must not overflow either.
  return std::min(countPoints(type.getShape()), int64_t{1} << 48) *
         getStorageBytes(type.getElementType());
}

bool kernel::isComplete(StoreOp store) {
  RankedTensorType type = store.getTensor().getType();
  NestOp nest = getNest(store);
  return !store.getOffset() && type.hasStaticShape() &&
         store.getAccess().getDenseSize(nest.getExtents()) ==
             type.getNumElements() &&
         !isUpdate(nest);
}

bool kernel::isUpdate(NestOp nest) {
  return nest.getOrdered() != 0 && !nest.getOps<ReloadOp>().empty();
}

bool kernel::isView(NestOp nest) {
  if (nest.getNumResults() != 1 || nest.getOrdered() != 0)
    return false;
  // All else is address arithmetic on captured scalars.
  Operation *source = nest.getStore(0).getValue().getDefiningOp();
  return llvm::all_of(nest.getBody()->without_terminator(), [&](Operation &op) {
    if (isa<AccessOpInterface>(op))
      return isa<StoreOp>(op) || (isa<LoadOp>(op) && &op == source);
    return isa<arith::ConstantOp>(op) || op.getResult(0).getType().isIndex();
  });
}

static bool isSameValueWithin(Value a, Value b, unsigned depth) {
  if (a == b)
    return true;
  auto left = dyn_cast_or_null<OpResult>(a);
  auto right = dyn_cast_or_null<OpResult>(b);
  if (depth == 0 || !left || !right ||
      left.getResultNumber() != right.getResultNumber())
    return false;
  Operation *op = left.getOwner();
  // Strides mean something only within one nest.
  if (op->getNumRegions() != 0 || !isMemoryEffectFree(op) ||
      (isa<AccessOpInterface>(op) &&
       op->getBlock() != right.getOwner()->getBlock()))
    return false;
  return OperationEquivalence::isEquivalentTo(
      op, right.getOwner(),
      [&](Value x, Value y) {
        return success(isSameValueWithin(x, y, depth - 1));
      },
      nullptr, OperationEquivalence::IgnoreLocations);
}

bool kernel::isSameValue(Value a, Value b) {
  return isSameValueWithin(a, b, /*depth=*/8);
}

bool kernel::isSamePosition(LoadOp load, StoreOp store) {
  return load.getAccess() == store.getAccess() &&
         isSameValue(load.getOffset(), store.getOffset()) &&
         !isUpdate(getNest(store));
}

int64_t kernel::estimateInstructions(Operation *op) {
  if (isa<arith::ConstantOp, CarryOp, ReduceOp, YieldOp>(op))
    return 0;
  if (isa<arith::DivFOp, math::SqrtOp, math::RsqrtOp>(op))
    return 8;
  if (isa<math::MathDialect>(op->getDialect()) &&
      !isa<math::AbsFOp, math::AbsIOp, math::CopySignOp, math::FmaOp>(op))
    return 24;
  return 1;
}

Variance::Variance(NestOp nest) {
  LoopSet parallel = getParallelLoops(nest), ordered = getOrderedLoops(nest);
  for (Operation &op : *nest.getBody()) {
    LoopSet varying = 0;
    if (auto access = dyn_cast<AccessOpInterface>(op))
      varying = access.getAccess().getLoops();
    for (Value operand : op.getOperands())
      varying |= of(operand);
    if (isa<CarryOp, ReloadOp>(op))
      varying = parallel | ordered;
    else if (isa<ReduceOp>(op))
      varying = parallel;
    for (Value result : op.getResults())
      loops[result] = varying;
  }

  bool update = isUpdate(nest);
  for (Operation &op : llvm::reverse(nest.getBody()->without_terminator())) {
    if (isa<ReduceOp>(op) ||
        (isa<StoreOp>(op) && (update || (of(op.getResult(0)) & ordered))))
      inner.insert(&op);
    if (isInner(&op) && !isa<CarryOp>(op))
      for (Value operand : op.getOperands())
        if (operand.getParentBlock() == nest.getBody())
          inner.insert(operand.getDefiningOp());
  }
}

//===----------------------------------------------------------------------===//
// Edits
//===----------------------------------------------------------------------===//

NestOp kernel::startNest(OpBuilder &builder, Location loc,
                         ArrayRef<int64_t> extents, unsigned numOrdered) {
  auto nest = NestOp::create(builder, loc, TypeRange(), extents, numOrdered);
  builder.createBlock(&nest.getRegion());
  return nest;
}

NestOp kernel::finishNest(NestOp nest, ValueRange stores) {
  Block *body = nest.getBody();
  if (body->mightHaveTerminator())
    body->getTerminator()->erase();
  OpBuilder builder = OpBuilder::atBlockEnd(body);
  YieldOp::create(builder, nest.getLoc(), stores);
  builder.setInsertionPoint(nest);
  auto finished = NestOp::create(builder, nest.getLoc(), stores.getTypes(),
                                 nest.getExtents(), nest.getOrdered());
  finished.getRegion().takeBody(nest.getRegion());
  nest.erase();
  simplify(finished);
  return finished;
}

Value kernel::createLoad(OpBuilder &builder, Location loc, Value tensor,
                         const Access &access, Value offset) {
  return LoadOp::create(builder, loc, tensor, offset, access.strides,
                        access.start);
}

Value kernel::createStore(OpBuilder &builder, Location loc, Value value,
                          Value tensor, const Access &access, Value offset) {
  return StoreOp::create(builder, loc, value, tensor, offset, access.strides,
                         access.start);
}

void kernel::addOffset(AccessOpInterface op, Value offset) {
  OpBuilder builder(op);
  if (auto index = dyn_cast<IndexOp>(*op)) {
    builder.setInsertionPointAfter(op);
    auto sum = arith::AddIOp::create(builder, op.getLoc(), index, offset);
    return index.getResult().replaceAllUsesExcept(sum, sum);
  }
  MutableOperandRange operand = cast<MemoryOpInterface>(*op).getOffsetMutable();
  if (!operand.empty())
    offset =
        arith::AddIOp::create(builder, op.getLoc(), operand[0].get(), offset);
  operand.assign(offset);
}

void kernel::cloneBody(OpBuilder &builder, NestOp nest, const LoopMap &map,
                       IRMapping &mapping) {
  for (Operation &op : nest.getBody()->without_terminator())
    if (auto access = dyn_cast<AccessOpInterface>(builder.clone(op, mapping)))
      access.setAccess(map.apply(access.getAccess()));
}

void kernel::reindex(NestOp nest, const LoopMap &map) {
  LoopSet ordered = 0;
  for (const Access &loop : ArrayRef(map.oldLoops).take_back(nest.getOrdered()))
    ordered |= loop.getLoops();
  for (auto op : nest.getOps<AccessOpInterface>())
    op.setAccess(map.apply(op.getAccess()));
  nest.setExtents(map.extents);
  nest.setOrdered(llvm::popcount(ordered));
}

/// Erases what no result depends on. A carry keeps its reduce alive, because
/// that defines the carry's next value.
static void eraseDeadOps(NestOp nest) {
  Block *body = nest.getBody();
  llvm::SetVector<Operation *> live;
  live.insert(body->getTerminator());
  for (size_t next = 0; next < live.size(); ++next) {
    Operation *op = live[next];
    for (Value operand : op->getOperands())
      if (operand.getParentBlock() == body)
        live.insert(operand.getDefiningOp());
    if (isa<CarryOp>(op))
      for (Operation *user : op->getUsers())
        if (auto reduce = dyn_cast<ReduceOp>(user);
            reduce && reduce.getCarry() == op->getResult(0))
          live.insert(reduce);
  }
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*body)))
    if (!live.contains(&op))
      op.erase();
}

static void eraseRepeatedOps(NestOp nest) {
  llvm::DenseMap<unsigned, SmallVector<Operation *, 1>> known;
  for (Operation &op :
       llvm::make_early_inc_range(nest.getBody()->without_terminator())) {
    if (isa<StoreOp>(op) || !isMemoryEffectFree(&op))
      continue;
    // The top bit is clear in every key, since DenseMap reserves two with it.
    auto &candidates = known[OperationEquivalence::computeHash(
                                 &op, OperationEquivalence::directHashValue,
                                 OperationEquivalence::ignoreHashValue,
                                 OperationEquivalence::IgnoreLocations) &
                             0x7fffffff];
    auto *same = llvm::find_if(candidates, [&](Operation *candidate) {
      return OperationEquivalence::isEquivalentTo(
          candidate, &op, OperationEquivalence::exactValueMatch, nullptr,
          OperationEquivalence::IgnoreLocations);
    });
    if (same == candidates.end()) {
      candidates.push_back(&op);
      continue;
    }
    op.replaceAllUsesWith(*same);
    op.erase();
  }
}

/// With no ordered loop left, a reduction has a single step.
static void eraseTrivialReductions(NestOp nest) {
  if (nest.getOrdered() != 0)
    return;
  for (Operation &op : llvm::make_early_inc_range(*nest.getBody())) {
    if (auto reload = dyn_cast<ReloadOp>(op)) {
      OpBuilder builder(reload);
      StoreOp store = nest.getStore(reload.getIndex());
      reload.replaceAllUsesWith(createLoad(builder, reload.getLoc(),
                                           store.getTensor(), store.getAccess(),
                                           store.getOffset()));
    } else if (isa<CarryOp, ReduceOp>(op)) {
      op.getResult(0).replaceAllUsesWith(op.getOperands().back());
    }
  }
}

/// Drops loops of extent 1, sorts the parallel loops like the first result, and
/// merges neighbours that are one longer loop in every access.
static void coalesceLoops(NestOp nest) {
  SmallVector<Access> accesses;
  for (auto op : nest.getOps<AccessOpInterface>())
    accesses.push_back(op.getAccess());
  SmallVector<int64_t> extents(nest.getExtents());
  unsigned numParallel = nest.getNumParallel();

  auto order = llvm::to_vector(llvm::seq(nest.getNumLoops()));
  ArrayRef<int64_t> strides = nest.getStore(0).getStrides();
  std::stable_sort(
      order.begin(), order.begin() + numParallel,
      [&](unsigned a, unsigned b) { return strides[a] > strides[b]; });

  SmallVector<unsigned> kept;
  for (unsigned inner : order) {
    if (extents[inner] == 1)
      continue;
    auto continues = [&](const Access &access) {
      return access.strides[kept.back()] ==
             access.strides[inner] * extents[inner];
    };
    if (!kept.empty() && (kept.back() < numParallel) == (inner < numParallel) &&
        llvm::all_of(accesses, continues))
      extents[inner] *= extents[kept.pop_back_val()];
    kept.push_back(inner);
  }
  if (kept.size() != extents.size() || !llvm::is_sorted(kept))
    reindex(nest, LoopMap::select(extents, kept));
}

void kernel::simplify(NestOp nest) {
  eraseDeadOps(nest);
  // Windows that do not overlap update nothing twice.
  if (isUpdate(nest) && llvm::all_of(nest.getStores(), [&](StoreOp store) {
        return !store.getOffset() &&
               store.getAccess().isInjective(nest.getExtents());
      }))
    nest.setOrdered(0);
  coalesceLoops(nest);
  eraseTrivialReductions(nest);
  eraseRepeatedOps(nest);
  eraseDeadOps(nest);
}

void kernel::eraseNest(NestOp nest) {
  llvm::SetVector<Operation *> destinations;
  for (StoreOp store : nest.getStores())
    if (auto empty = store.getTensor().getDefiningOp<tensor::EmptyOp>())
      destinations.insert(empty);
  nest.erase();
  for (Operation *empty : destinations)
    if (empty->use_empty())
      empty->erase();
}

void kernel::removeDeadResults(Operation *root) {
  root->walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (isa<NestOp>(op->getParentOp()))
      return;
    if (isOpTriviallyDead(op))
      return op->erase();
    auto nest = dyn_cast<NestOp>(op);
    if (!nest || isUpdate(nest) ||
        llvm::none_of(nest.getResults(),
                      [](Value result) { return result.use_empty(); }))
      return;
    SmallVector<Value> used, stores;
    for (auto [result, store] :
         llvm::zip(nest.getResults(), nest.getStores())) {
      if (result.use_empty())
        continue;
      used.push_back(result);
      stores.push_back(store);
    }
    OpBuilder builder(nest);
    NestOp smaller = NestOp::create(builder, nest.getLoc(), TypeRange(),
                                    nest.getExtents(), nest.getOrdered());
    smaller.getRegion().takeBody(nest.getRegion());
    smaller = finishNest(smaller, stores);
    for (auto [old, result] : llvm::zip_equal(used, smaller.getResults()))
      old.replaceAllUsesWith(result);
    nest.erase();
  });
}
