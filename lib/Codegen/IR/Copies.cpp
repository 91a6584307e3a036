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
  return load && !load.getOffset() &&
         countReadBytes(load) <= countBytes(load.getTensor());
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
  int64_t stride = 1;
  for (unsigned loop : llvm::reverse(order))
    access.strides[loop] =
        std::exchange(stride, stride * nest.getExtents()[loop]);
  return access;
}

/// Copies `source` to a new tensor of `shape`. `from` and `to` are accesses of
/// `user`, whose `loops` the copy has.
static Value createCopy(OpBuilder &builder, NestOp user, const LoopMap &loops,
                        Value source, const Access &from, const Access &to,
                        ArrayRef<int64_t> shape) {
  OpBuilder::InsertionGuard guard(builder);
  Location loc = user.getLoc();
  Value empty = tensor::EmptyOp::create(builder, loc, shape,
                                        getElementTypeOrSelf(source));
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
  Value copy = createCopy(builder, reader, loops, source, load.getAccess(),
                          dense, loops.extents);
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
  Value copy =
      createCopy(builder, writer, LoopMap::select(writer.getExtents(), order),
                 result, dense, store.getAccess(), store.getType().getShape());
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
    if (!argument)
      return std::nullopt;
    tensor = launch->getOperand(argument.getArgNumber() - 1);
    repeater = launch;
    parent = launch->getParentOp();
  }
  for (; isa<scf::ForOp>(parent) &&
         cast<scf::ForOp>(parent).isDefinedOutsideOfLoop(tensor);
       parent = parent->getParentOp())
    repeater = parent;
  if (!repeater)
    return std::nullopt;
  return Repetition{load, repeater, tensor};
}
