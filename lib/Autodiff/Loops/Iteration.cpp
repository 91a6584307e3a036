//===- Iteration.cpp - Scalar code over an iteration space ----------------===//

#include "Autodiff/Loops/Iteration.h"

#include "topos/Autodiff/Term.h"

#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "llvm/ADT/BitVector.h"

#include <utility>

using namespace mlir;
using namespace topos;

int64_t IterationSpace::Axis::getExtent() const {
  return cast<ShapedType>(tensor.getType()).getDimSize(position);
}

IterationSpace::IterationSpace(Value tensor) {
  for (int64_t axis : llvm::seq(cast<ShapedType>(tensor.getType()).getRank()))
    loops.push_back({tensor, static_cast<unsigned>(axis)});
}

IterationSpace::IterationSpace(ValueRange operands, ArrayRef<AffineMap> maps)
    : loops(maps.empty() ? 0 : maps.front().getNumDims()) {
  for (auto [operand, map] : llvm::zip_equal(operands, maps)) {
    for (auto [position, index] : llvm::enumerate(map.getResults())) {
      auto dim = dyn_cast<AffineDimExpr>(index);
      if (!dim)
        continue;
      Axis &loop = loops[dim.getPosition()];
      Axis axis{operand, static_cast<unsigned>(position)};
      if (!loop.tensor || (ShapedType::isDynamic(loop.getExtent()) &&
                           ShapedType::isStatic(axis.getExtent())))
        loop = axis;
    }
  }
}

OpFoldResult IterationSpace::createExtent(OpBuilder &builder, Location loc,
                                          unsigned loop) const {
  const Axis &axis = loops[loop];
  if (ShapedType::isStatic(axis.getExtent()))
    return builder.getIndexAttr(axis.getExtent());
  return tensor::DimOp::create(builder, loc, axis.tensor, axis.position)
      .getResult();
}

/// Whether `index` is `loop`, perhaps scaled and shifted by constants.
static bool isLinearIn(AffineExpr index, unsigned loop) {
  while (auto binary = dyn_cast<AffineBinaryOpExpr>(index)) {
    auto constant = dyn_cast<AffineConstantExpr>(binary.getRHS());
    bool scales = index.getKind() == AffineExprKind::Mul;
    if (!constant || (scales ? constant.getValue() == 0
                             : index.getKind() != AffineExprKind::Add))
      return false;
    index = binary.getLHS();
  }
  return index == getAffineDimExpr(loop, index.getContext());
}

bool IterationSpace::separates(AffineMap map, unsigned loop) const {
  return llvm::any_of(map.getResults(), [&](AffineExpr index) {
    return isLinearIn(index, loop);
  });
}

bool IterationSpace::isInjective(AffineMap map) const {
  return llvm::all_of(llvm::seq(getRank()), [&](unsigned loop) {
    return loops[loop].getExtent() == 1 || separates(map, loop);
  });
}

bool IterationSpace::isBijective(AffineMap map, Type type) const {
  auto shaped = dyn_cast<ShapedType>(type);
  if (!shaped || !isInjective(map))
    return false;
  llvm::SmallDenseSet<AffineExpr> seen;
  for (auto [index, extent] :
       llvm::zip_equal(map.getResults(), shaped.getShape()))
    if (isa<AffineDimExpr>(index) ? !seen.insert(index).second
                                  : index != 0 || extent != 1)
      return false;
  return true;
}

Iteration::Iteration(OpBuilder &builder, Location loc, IterationSpace space)
    : builder(builder), loc(loc), space(std::move(space)),
      scratch(scf::ExecuteRegionOp::create(builder, loc, TypeRange())) {
  builder.createBlock(&scratch.getRegion());
  builder.setInsertionPoint(scf::YieldOp::create(builder, loc));
}

void Iteration::cancel() {
  if (!scratch)
    return;
  builder.setInsertionPointAfter(scratch);
  std::exchange(scratch, nullptr).erase();
}

AffineMap Iteration::orIdentity(AffineMap map) {
  return map ? map : builder.getMultiDimIdentityMap(space.getRank());
}

Value Iteration::load(Value tensor, AffineMap map) {
  bindings.push_back({tensor, orIdentity(map)});
  Type type = tensor.getType();
  return getBlock().addArgument(
      isa<TensorType>(type) ? getElementTypeOrSelf(type) : type, loc);
}

Value Iteration::getLoadedTensor(Value entry, AffineMap map) {
  auto argument = dyn_cast<BlockArgument>(entry);
  if (!argument || argument.getOwner() != &getBlock())
    return nullptr;
  const Binding &binding = bindings[argument.getArgNumber()];
  return binding.map == map ? binding.value : nullptr;
}

Value Iteration::carry(Value initial) {
  bindings.push_back({initial, {}});
  return getBlock().addArgument(initial.getType(), loc);
}

static SmallVector<Value> applyMap(OpBuilder &builder, Location loc,
                                   AffineMap map, ValueRange point) {
  return llvm::map_to_vector(map.getResults(), [&](AffineExpr index) {
    return affine::expandAffineExpr(builder, loc, index, point, {});
  });
}

SmallVector<Value> Iteration::getIndices(AffineMap map) {
  SmallVector<Value> point;
  for (unsigned loop : llvm::seq(space.getRank()))
    point.push_back(linalg::IndexOp::create(builder, loc, loop));
  return applyMap(builder, loc, map, point);
}

void Iteration::pin(ValueRange values) {
  getBlock().getTerminator()->setOperands(values);
}

Value Iteration::getPinned(unsigned position) {
  return getBlock().getTerminator()->getOperand(position);
}

void Iteration::prune(ValueRange kept) {
  pin(kept);
  for (Operation &op :
       llvm::make_early_inc_range(llvm::drop_begin(llvm::reverse(getBlock()))))
    if (op.use_empty())
      op.erase();
}

SmallVector<Value> Iteration::getUsedTensors() {
  SmallVector<Value> used;
  for (auto [argument, binding] :
       llvm::zip_equal(getBlock().getArguments(), bindings))
    if (!argument.use_empty())
      used.push_back(binding.value);
  return used;
}

/// Linalg takes the length of a loop from an axis that it indexes alone. For
/// the loops that have none, this adds an input that is never read.
void Iteration::addExtentInput(AffineMap outputMap) {
  SmallVector<AffineExpr> indices;
  SmallVector<OpFoldResult> extents;
  for (unsigned loop : llvm::seq(space.getRank())) {
    AffineExpr dim = builder.getAffineDimExpr(loop);
    auto indexes = [&](AffineMap map) {
      return llvm::is_contained(map.getResults(), dim);
    };
    if (indexes(outputMap) ||
        llvm::any_of(bindings, [&](Binding &b) { return indexes(b.map); }))
      continue;
    indices.push_back(dim);
    extents.push_back(space.createExtent(builder, loc, loop));
  }
  if (!indices.empty())
    load(tensor::EmptyOp::create(builder, loc, extents, builder.getF32Type()),
         AffineMap::get(space.getRank(), 0, indices, builder.getContext()));
}

Value Iteration::finishGeneric(Value entry, Value output, AffineMap map,
                               bool add) {
  map = orIdentity(map);
  pin(entry);
  Block &block = getBlock();
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (isOpTriviallyDead(&op))
      op.erase();
  llvm::BitVector unused(block.getNumArguments());
  SmallVector<Binding> used;
  for (BlockArgument argument : block.getArguments()) {
    if (argument.use_empty())
      unused.set(argument.getArgNumber());
    else
      used.push_back(bindings[argument.getArgNumber()]);
  }
  block.eraseArguments(unused);
  bindings = std::move(used);

  builder.setInsertionPoint(scratch);
  addExtentInput(map);
  Value previous = load(output, map);
  SmallVector<Value> inputs = llvm::map_to_vector(
      llvm::drop_end(bindings), [](const Binding &b) { return b.value; });
  SmallVector<AffineMap> maps =
      llvm::map_to_vector(bindings, [](const Binding &b) { return b.map; });
  SmallVector<utils::IteratorType> iterators;
  for (unsigned loop : llvm::seq(space.getRank()))
    iterators.push_back(!add || space.separates(map, loop)
                            ? utils::IteratorType::parallel
                            : utils::IteratorType::reduction);
  auto generic = linalg::GenericOp::create(builder, loc, output.getType(),
                                           inputs, output, maps, iterators);
  generic.getRegion().takeBody(scratch.getRegion());

  block.getTerminator()->erase();
  builder.setInsertionPointToEnd(&block);
  if (add)
    entry = Arithmetic().createAdd(builder, loc, previous, entry);
  linalg::YieldOp::create(builder, loc, entry);
  cancel();
  return generic.getResult(0);
}

SmallVector<Value> Iteration::finishAsLoops(ValueRange next) {
  pin(next);
  builder.setInsertionPoint(scratch);
  SmallVector<Value> ends, initial;
  for (unsigned loop : llvm::seq(space.getRank()))
    ends.push_back(getValueOrCreateConstantIndexOp(
        builder, loc, space.createExtent(builder, loc, loop)));
  SmallVector<Value> zeros(ends.size(),
                           arith::ConstantIndexOp::create(builder, loc, 0));
  SmallVector<Value> ones(ends.size(),
                          arith::ConstantIndexOp::create(builder, loc, 1));
  for (const Binding &binding : bindings)
    if (!binding.map)
      initial.push_back(binding.value);

  auto buildBody = [&](OpBuilder &inner, Location, ValueRange point,
                       ValueRange carried) {
    Block &block = getBlock();
    auto nextCarried = carried.begin();
    for (auto [argument, binding] :
         llvm::zip_equal(block.getArguments(), bindings)) {
      if (!binding.map)
        argument.replaceAllUsesWith(*nextCarried++);
      else if (!isa<TensorType>(binding.value.getType()))
        argument.replaceAllUsesWith(binding.value);
      else if (!argument.use_empty())
        argument.replaceAllUsesWith(tensor::ExtractOp::create(
            inner, loc, binding.value,
            applyMap(inner, loc, binding.map, point)));
    }
    // An index further down belongs to a nested linalg op.
    for (linalg::IndexOp index :
         llvm::make_early_inc_range(block.getOps<linalg::IndexOp>())) {
      index.replaceAllUsesWith(point[index.getDim()]);
      index.erase();
    }
    inner.getInsertionBlock()->getOperations().splice(
        inner.getInsertionPoint(), block.getOperations(), block.begin(),
        block.getTerminator()->getIterator());
    return scf::ValueVector(block.getTerminator()->getOperands());
  };
  scf::LoopNest nest =
      scf::buildLoopNest(builder, loc, zeros, ends, ones, initial, buildBody);
  cancel();
  return nest.results;
}

//===----------------------------------------------------------------------===//
// Whole tensors
//===----------------------------------------------------------------------===//

SmallVector<OpFoldResult> topos::createExtents(OpBuilder &builder, Location loc,
                                               Value value) {
  if (!isa<TensorType>(value.getType()))
    return {};
  IterationSpace entries(value);
  return llvm::map_to_vector(llvm::seq(entries.getRank()), [&](unsigned axis) {
    return entries.createExtent(builder, loc, axis);
  });
}

Value topos::createEmptyLike(OpBuilder &builder, Location loc, Value like,
                             Type element) {
  return tensor::EmptyOp::create(
      builder, loc, createExtents(builder, loc, like),
      element ? element : getElementTypeOrSelf(like));
}

Value topos::createFilled(OpBuilder &builder, Location loc, Value entry,
                          Value empty) {
  return Iteration(builder, loc, IterationSpace(empty))
      .finishWriting(entry, empty);
}

Value topos::createZeros(OpBuilder &builder, Location loc,
                         ArrayRef<OpFoldResult> extents, Type element) {
  Value empty = tensor::EmptyOp::create(builder, loc, extents, element);
  Value zero = Arithmetic().createSplat(builder, loc, element, {}, 0);
  return createFilled(builder, loc, zero, empty);
}

Value topos::createZerosLike(OpBuilder &builder, Location loc, Value like,
                             Type element) {
  return createZeros(builder, loc, createExtents(builder, loc, like),
                     element ? element : getElementTypeOrSelf(like));
}

Value topos::mapEntries(OpBuilder &builder, Location loc, ValueRange inputs,
                        function_ref<Value(ArrayRef<Value>)> formula) {
  Iteration iteration(builder, loc, IterationSpace(inputs.front()));
  Value entry = formula(
      llvm::map_to_vector(inputs, [&](Value v) { return iteration.load(v); }));
  OpBuilder outside(iteration.getBlock().getParentOp());
  return iteration.finishWriting(
      entry, createEmptyLike(outside, loc, inputs.front(), entry.getType()));
}

Value topos::convertEntries(Sweep &sweep, Value tensor, Type element) {
  if (getElementTypeOrSelf(tensor) == element)
    return tensor;
  return mapEntries(sweep.getBuilder(), sweep.getLoc(), tensor,
                    [&](ArrayRef<Value> at) -> Value {
                      return convert(ArithTerm(sweep, at[0]), element);
                    });
}
