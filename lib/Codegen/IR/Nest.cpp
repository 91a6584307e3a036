//===- Nest.cpp - Questions about a nest, and edits to it -----------------===//

#include "Codegen/IR/Nest.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/CSE.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

SmallVector<NestOp> kernel::collectNests(Operation *root) {
  SmallVector<NestOp> nests;
  root->walk<WalkOrder::PreOrder>([&](NestOp nest) {
    nests.push_back(nest);
    return WalkResult::skip();
  });
  return nests;
}

SetVector<Value> kernel::getUsedValues(Operation *op) {
  SetVector<Value> used(op->operand_begin(), op->operand_end());
  getUsedValuesDefinedAbove(op->getRegions(), used);
  return used;
}

bool kernel::isBetween(Operation *op, Operation *earlier, Operation *later) {
  op = later->getBlock()->findAncestorOpInBlock(*op);
  if (!op)
    return false;
  // After a few insertions, `isBeforeInBlock` renumbers the whole block.
  constexpr unsigned kMaxSteps = 32;
  Operation *next = earlier->getNextNode();
  for (unsigned step = 0; next && step < kMaxSteps; ++step) {
    if (next == later || next == op)
      return next != later;
    next = next->getNextNode();
  }
  return earlier->isBeforeInBlock(op) && op->isBeforeInBlock(later);
}

SmallVector<LoadOp> kernel::findLoads(NestOp nest, Value value) {
  SmallVector<LoadOp> loads;
  if (Operation *root = findDefinition(value, nest.getBody()))
    for (Operation *op : getSlice(root, [&](OpOperand &use) {
           return findDefinition(use.get(), nest.getBody());
         }))
      if (auto load = dyn_cast<LoadOp>(op))
        loads.push_back(load);
  return loads;
}

OpResult kernel::getStoredResult(StoreOp store) {
  return getNest(store)->getResult(
      store.getResult().use_begin()->getOperandNumber());
}

StoreOp kernel::getStore(Value result) {
  return result.getDefiningOp<NestOp>().getStore(
      cast<OpResult>(result).getResultNumber());
}

bool kernel::isStatic(NestOp nest) {
  return nest.getSymbols().empty() &&
         llvm::all_of(nest.getStores(), [](StoreOp store) {
           return hasStaticShape(store) || !isComplete(store);
         });
}

bool kernel::writesEachOnce(StoreOp store, const Size &size) {
  NestOp nest = getNest(store);
  Access access = store.getAccess();
  Sizes extents = nest.getExtents();
  // A parallel loop that it does not move with might be empty.
  LoopSet unused = getParallelLoops(nest) & ~access.getLoops();
  return !store.getOffset() && access.getDenseSize(extents) == size &&
         !(unused & getDynamicLoops(extents)) && !isUpdate(nest) &&
         !(access.getLoops() & getRangedLoops(nest));
}

bool kernel::isComplete(StoreOp store) {
  std::optional<Size> size = countElements(store.getTensor());
  return size && writesEachOnce(store, *size);
}

bool kernel::readsAllOnce(LoadOp load) {
  std::optional<Size> size = countElements(load.getTensor());
  Sizes extents = getNest(load).getExtents();
  return size && !load.getOffset() &&
         load.getAccess().getDenseSize(extents) == size &&
         multiply(extents) == size;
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

FloatAttr kernel::getZeroFill(Value tensor) {
  FloatAttr zero;
  if (!tensor.getDefiningOp<NestOp>() || !isComplete(getStore(tensor)) ||
      !matchPattern(getStore(tensor).getValue(), m_Constant(&zero)))
    return nullptr;
  return zero.getValue().isZero() ? zero : nullptr;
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

void kernel::addLinear(Access &access, Value index, const Size &scale,
                       Block *block,
                       function_ref<void(Value, const Size &)> addTerm,
                       unsigned depth) {
  if (std::optional<int64_t> constant = getConstantIntValue(index)) {
    access.start += scale * *constant;
    return;
  }
  Operation *op = depth == 0 ? nullptr : findDefinition(index, block);
  if (isa_and_present<arith::AddIOp, arith::SubIOp>(op)) {
    addLinear(access, op->getOperand(0), scale, block, addTerm, depth / 2);
    return addLinear(access, op->getOperand(1),
                     isa<arith::SubIOp>(op) ? -scale : scale, block, addTerm,
                     depth / 2);
  }
  if (isa_and_present<arith::MulIOp>(op))
    for (unsigned side : {0, 1})
      if (auto factor = getConstantIntValue(op->getOperand(side)))
        return addLinear(access, op->getOperand(1 - side), scale * *factor,
                         block, addTerm, depth - 1);
  addTerm(index, scale);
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

static NestOp createNest(OpBuilder &builder, Location loc, TypeRange types,
                         SizesAttr space, ValueRange symbols,
                         unsigned numOrdered) {
  return NestOp::create(builder, loc, types, space, symbols, numOrdered,
                        /*tile=*/{},
                        /*tasks=*/{}, /*chunks=*/{}, /*products=*/{},
                        /*owners=*/{});
}

NestOp kernel::startNest(OpBuilder &builder, Location loc,
                         ArrayRef<Size> extents, unsigned numOrdered) {
  SmallVector<Value> symbols;
  SizesAttr space = SizesAttr::encode(builder.getContext(), extents, symbols);
  NestOp nest = createNest(builder, loc, {}, space, symbols, numOrdered);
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
  NestOp finished =
      createNest(builder, nest.getLoc(), stores.getTypes(), nest.getSpace(),
                 nest.getSymbols(), nest.getOrdered());
  finished.getRegion().takeBody(nest.getRegion());
  nest.erase();
  simplify(finished);
  return finished;
}

/// The coefficients of `access`, for the nest that `builder` is in.
static SizesAttr encode(OpBuilder &builder, const Access &access) {
  return writeAccess(builder.getBlock()->getParentOp(), access);
}

Value kernel::createIndex(OpBuilder &builder, Location loc,
                          const Access &access) {
  return IndexOp::create(builder, loc, encode(builder, access));
}

Value kernel::createLoad(OpBuilder &builder, Location loc, Value tensor,
                         const Access &access, Value offset) {
  return LoadOp::create(builder, loc, tensor, offset, encode(builder, access));
}

Value kernel::createStore(OpBuilder &builder, Location loc, Value value,
                          Value tensor, const Access &access, Value offset) {
  return StoreOp::create(builder, loc, value, tensor, offset,
                         encode(builder, access));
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

void Position::add(ImplicitLocOpBuilder &builder, Value index,
                   const Size &scale) {
  auto addTerm = [&](Value term, const Size &factor) {
    if (auto linear = term.getDefiningOp<IndexOp>())
      return access.add(linear.getAccess(), factor);
    term = builder.createOrFold<arith::MulIOp>(
        term, factor.materialize(builder, builder.getLoc()));
    offset = offset ? arith::AddIOp::create(builder, offset, term) : term;
  };
  addLinear(access, index, scale, builder.getBlock(), addTerm);
}

void kernel::cloneBody(OpBuilder &builder, NestOp nest, const LoopMap &map,
                       IRMapping &mapping) {
  for (Operation &op : nest.getBody()->without_terminator())
    if (auto clone = dyn_cast<AccessOpInterface>(builder.clone(op, mapping)))
      clone.setAccess(map.apply(cast<AccessOpInterface>(op).getAccess()));
}

void kernel::reindex(NestOp nest, const LoopMap &map) {
  LoopSet ordered = 0;
  for (const Access &loop : ArrayRef(map.oldLoops).take_back(nest.getOrdered()))
    ordered |= loop.getLoops();
  for (auto op : nest.getOps<AccessOpInterface>())
    op.setAccess(map.apply(op.getAccess()));
  nest.getProperties() = {};
  nest.setExtents(map.extents);
  nest.setOrdered(llvm::popcount(ordered));
}

/// Erases what no result depends on. A carry keeps its reduce alive, because
/// that defines the carry's next value.
static void eraseDeadOps(NestOp nest) {
  Block *body = nest.getBody();
  DenseMap<Value, Operation *> reduces;
  for (ReduceOp reduce : nest.getOps<ReduceOp>())
    if (reduce.getCarry().getDefiningOp<CarryOp>())
      reduces[reduce.getCarry()] = reduce;
  SmallVector<Operation *> roots(nest.getOps<RangeOp>());
  roots.push_back(body->getTerminator());
  SetVector<Operation *> live = getSlice(roots, [&](OpOperand &use) {
    Value value = use.get();
    Operation *reduce = reduces.lookup(value);
    return reduce && reduce != use.getOwner() ? reduce
                                              : findDefinition(value, body);
  });
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*body)))
    if (!live.contains(&op))
      op.erase();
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
  SmallVector<Access, 0> accesses;
  for (auto op : nest.getOps<AccessOpInterface>())
    accesses.push_back(op.getAccess());
  Sizes extents = nest.getExtents();
  unsigned numParallel = nest.getNumParallel();

  auto order = llvm::to_vector(llvm::seq(nest.getNumLoops()));
  SmallVector<int64_t> strides = estimate(nest.getStore(0).getStrides());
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

static void dropUnusedSymbols(NestOp nest) {
  if (nest.getSymbols().empty())
    return;
  auto ops = llvm::to_vector(nest.getOps<AccessOpInterface>());
  auto accesses = llvm::map_to_vector<0>(
      ops, [](AccessOpInterface op) { return op.getAccess(); });
  Sizes extents = nest.getExtents();
  nest.getSymbolsMutable().clear();
  nest.setExtents(extents);
  for (auto [op, access] : llvm::zip_equal(ops, accesses))
    op.setAccess(access);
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
  IRRewriter rewriter(nest);
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, nest);
  eraseDeadOps(nest);
  dropUnusedSymbols(nest);
}

void kernel::dropOverwritten(NestOp nest) {
  OpBuilder builder(nest);
  for (StoreOp store : nest.getStores())
    if (isComplete(store))
      store.getTensorMutable().assign(
          createEmptyLike(builder, nest.getLoc(), store));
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
    if (!nest || isUpdate(nest))
      return;
    BitVector unused;
    for (Value result : nest.getResults())
      unused.push_back(result.use_empty());
    if (unused.none())
      return;
    nest.getBody()->getTerminator()->eraseOperands(unused);
    simplify(cast<NestOp>(IRRewriter(nest).eraseOpResults(nest, unused)));
  });
}
