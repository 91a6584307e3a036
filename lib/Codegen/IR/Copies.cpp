//===- Copies.cpp - Gives an operand another order ------------------------===//

#include "Codegen/IR/Copies.h"

#include "Codegen/IR/Nest.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

int64_t kernel::countReads(LoadOp load) {
  return countPoints(getNest(load).getExtents(), ~load.getAccess().getLoops());
}

int64_t kernel::countReadBytes(LoadOp load) {
  return countPoints(getNest(load).getExtents(), load.getAccess().getLoops()) *
         getStorageBytes(load.getType());
}

bool kernel::isCopyable(LoadOp load) {
  if (!load || load.getOffset() ||
      countReadBytes(load) > countBytes(load.getTensor()))
    return false;
  // No check bounds a load whose nest is empty, and the copy may not be empty.
  Sizes extents = getNest(load).getExtents();
  if (!(getDynamicLoops(extents) & ~load.getAccess().getLoops()))
    return true;
  auto [least, greatest] = load.getAccess().getBounds(extents);
  std::optional<Size> size = countElements(load.getTensor());
  return size && isAtMost(0, least) && isLess(greatest, *size);
}

SmallVector<unsigned> kernel::orderWithLast(const Access &access,
                                            LoopSet last) {
  auto order = llvm::to_vector(llvm::reverse(access.getLoopsByStride()));
  std::stable_partition(order.begin(), order.end(),
                        [&](unsigned loop) { return !(last & loopBit(loop)); });
  return order;
}

/// The access of `nest` to a tensor that is row-major in the loops of `order`.
static Access getDenseAccess(NestOp nest, ArrayRef<unsigned> order) {
  Access access = Access::zero(nest.getNumLoops());
  Size stride = 1;
  for (unsigned loop : llvm::reverse(order))
    access.strides[loop] =
        std::exchange(stride, stride * nest.getExtents()[loop]);
  return access;
}

/// Copies `source` to a new tensor of `type` and `shape`. `from` and `to` are
/// accesses of `user`, whose `loops` the copy has.
static Value createCopy(OpBuilder &builder, NestOp user, const LoopMap &loops,
                        Value source, const Access &from, const Access &to,
                        Type type, ArrayRef<Size> shape) {
  OpBuilder::InsertionGuard guard(builder);
  Location loc = user.getLoc();
  Value empty = createEmpty(builder, loc, type, shape);
  NestOp nest = startNest(builder, loc, loops.extents, 0);
  Value element = createLoad(builder, loc, source, loops.apply(from));
  return finishNest(nest,
                    createStore(builder, loc, element, empty, loops.apply(to)))
      .getResult(0);
}

Value kernel::readFromCopy(OpBuilder &builder, LoadOp load, Value source,
                           ArrayRef<unsigned> order) {
  NestOp reader = getNest(load);
  LoopMap loops = LoopMap::select(reader.getExtents(), order);
  Access dense = getDenseAccess(reader, order);
  Value copy =
      createCopy(builder, reader, loops, source, load.getAccess(), dense,
                 getTensorType(loops.extents, load.getType()), loops.extents);
  load.getTensorMutable().assign(copy);
  load.setAccess(dense);
  return copy;
}

void kernel::writeThroughCopy(StoreOp store, ArrayRef<unsigned> order) {
  NestOp writer = getNest(store);
  Value result = getStoredResult(store);
  auto uses = llvm::to_vector(llvm::make_pointer_range(result.getUses()));
  Access dense = getDenseAccess(writer, order);
  OpBuilder builder(writer->getNextNode());
  Value copy = createCopy(
      builder, writer, LoopMap::select(writer.getExtents(), order), result,
      dense, store.getAccess(), store.getType(), findShape(store).value());
  store.setAccess(dense);
  for (OpOperand *use : uses)
    use->set(copy);
}

std::optional<Repetition> Repetition::find(Value value) {
  auto load = value.getDefiningOp<LoadOp>();
  if (!load || load.getOffset())
    return std::nullopt;
  Value tensor = load.getTensor();
  Operation *repeater = nullptr, *parent = getNest(load)->getParentOp();
  if (auto launch = dyn_cast<LaunchOp>(parent)) {
    auto argument = dyn_cast<BlockArgument>(tensor);
    // A copy outside could not name the symbols of the launch's body.
    Access access = load.getAccess();
    if (!argument || !areStatic(access.strides) || !access.start.isStatic() ||
        (getDynamicLoops(getNest(load).getExtents()) & access.getLoops()))
      return std::nullopt;
    tensor = launch->getOperand(argument.getArgNumber() - 1);
    repeater = launch;
    parent = launch->getParentOp();
  }
  auto repeats = [&](scf::ForOp loop) {
    auto isOutside = [&](Value x) { return loop.isDefinedOutsideOfLoop(x); };
    return loop && isOutside(tensor) &&
           llvm::all_of(getNest(load).getSymbols(), isOutside);
  };
  for (; repeats(dyn_cast<scf::ForOp>(parent)); parent = parent->getParentOp())
    repeater = parent;
  if (!repeater)
    return std::nullopt;
  return Repetition{load, repeater, tensor};
}
