//===- ToposOps.cpp - Batching rules of the topos ops ---------------------===//

#include "Batching/Rules.h"

using namespace mlir;
using namespace topos;
using namespace topos::batching;

static Expr getBatch(Batcher &batcher, Value original) {
  return wrap(batcher, batcher.getBatch(original));
}
static Expr getAsItIs(Batcher &batcher, Value original) {
  return wrap(batcher, batcher.lookup(original).value);
}

/// Sets the one result of `op` to `entries`, which are in the right order.
static LogicalResult give(Batcher &batcher, Operation *op, Expr entries) {
  Value result = op->getResult(0);
  batcher.setBatch(result, entries.reshape(getBatchShape(batcher, result)));
  return success();
}

//===----------------------------------------------------------------------===//
// Axes
//===----------------------------------------------------------------------===//

/// For an op that treats leading axes alike.
static LogicalResult takeBatches(Operation *op, Batcher &batcher) {
  if (llvm::any_of(getSizeOperands(op),
                   [&](Value size) { return batcher.varies(size); }))
    return failure();
  Operation *copy = batcher.cloneOnBatches(op);
  if (auto axis = copy->getAttrOfType<IntegerAttr>("axis"))
    copy->setAttr("axis", IntegerAttr::get(axis.getType(), axis.getInt() + 1));
  return success();
}

static LogicalResult batchReshape(ReshapeOp op, Batcher &batcher) {
  return give(batcher, op, getBatch(batcher, op.getInput()));
}

static LogicalResult batchExpect(ExpectOp op, Batcher &batcher) {
  batcher.setBatch(op, getBatch(batcher, op.getInput())
                           .apply<ExpectOp>(getBatchShape(batcher, op)));
  return success();
}

static LogicalResult batchPermute(PermuteOp op, Batcher &batcher) {
  SmallVector<int64_t> order = {0};
  for (int64_t axis : op.getOrder())
    order.push_back(axis + 1);
  return give(
      batcher, op,
      getBatch(batcher, op.getInput()).apply<PermuteOp>(ArrayRef(order)));
}

static LogicalResult batchBroadcast(BroadcastOp op, Batcher &batcher) {
  Expr batch = getBatch(batcher, op.getInput()).reshape({getSize(batcher)});
  for (int64_t axis : llvm::seq(op.getType().getRank()))
    batch = batch.spread(-1, getExtent(batcher, op, axis));
  return give(batcher, op, batch);
}

static LogicalResult batchSum(SumOp op, Batcher &batcher) {
  Expr batch = getBatch(batcher, op.getInput());
  Lengths shape = batch.getShape();
  return give(batcher, op,
              batch.reshape({shape[0], getVolume(ArrayRef(shape).drop_front())})
                  .sum(1));
}

//===----------------------------------------------------------------------===//
// Matrices
//===----------------------------------------------------------------------===//

/// Lays the matrices of a batch side by side along `axis`, their rows or their
/// columns, for one `compute`, and takes the result apart again.
static Expr computeSideBySide(Expr batch, int64_t axis,
                              function_ref<Expr(Expr)> compute) {
  Expr apart = batch.moveAxis(0, axis - 1);
  Lengths shape = batch.getShape();
  shape.erase(shape.begin());
  shape.end()[axis] = batch.getExtent(0) * shape.end()[axis];
  Expr result = compute(apart.reshape(shape));
  shape = result.getShape();
  shape.end()[axis] = batch.getExtent(axis);
  shape.insert(shape.end() + axis, batch.getExtent(0));
  return result.reshape(shape).moveAxis(axis - 1, 0);
}

/// A shared factor stays one matrix, and so does its gradient.
static LogicalResult batchMatmul(MatmulOp op, Batcher &batcher) {
  Expr lhs = getAsItIs(batcher, op.getLhs()),
       rhs = getAsItIs(batcher, op.getRhs());
  auto multiply = [](Expr batch, Expr shared) {
    return computeSideBySide(batch, /*axis=*/-2,
                             [&](Expr rows) { return rows.matmul(shared); });
  };
  if (!batcher.varies(op.getRhs()))
    return give(batcher, op, multiply(lhs, rhs));
  if (!batcher.varies(op.getLhs()))
    return give(batcher, op,
                multiply(rhs.transpose(), lhs.transpose()).transpose());
  return takeBatches(op, batcher);
}

/// A shared matrix is factorized once.
static LogicalResult batchSolver(Operation *op, Batcher &batcher) {
  if (batcher.varies(op->getOperand(0)))
    return takeBatches(op, batcher);
  return give(
      batcher, op,
      computeSideBySide(
          getBatch(batcher, op->getOperand(1)), /*axis=*/-1, [&](Expr rhs) {
            Operation *copy = batcher.getBuilder().insert(op->clone());
            copy->setOperands({getAsItIs(batcher, op->getOperand(0)), rhs});
            copy->getResult(0).setType(rhs.getType());
            return rhs.with(copy->getResult(0));
          }));
}

//===----------------------------------------------------------------------===//
// Rows
//===----------------------------------------------------------------------===//

/// All `indices` as one selection, which checks them.
static Value select(Expr indices, const Length &vocab) {
  return indices.mergeFirst(indices.getRank()).apply<SelectionOp>(vocab);
}

static LogicalResult batchSelection(SelectionOp op, Batcher &batcher) {
  Expr indices = getBatch(batcher, op.getIndices());
  select(indices, getExtent(batcher, op, /*axis=*/1));
  return give(
      batcher, op,
      indices.convert(batcher.getBatchType(op.getType()).getElementType()));
}

static LogicalResult batchOneHot(OneHotOp op, Batcher &batcher) {
  Expr indices = getBatch(batcher, op.getSelection());
  Value all =
      select(indices, getExtent(batcher, op.getSelection(), /*axis=*/1));
  return give(batcher, op,
              indices.with(all).apply<OneHotOp>(op.getElementType()));
}

/// The rows of `table` along `axis` at a batch of `indices`, as
/// [batch, count, the other axes...].
static Expr takeRows(Batcher &batcher, Value table, int64_t axis,
                     Expr indices) {
  if (batcher.varies(table))
    return getBatch(batcher, table).moveAxis(axis + 1, 1).takeRows(indices);
  Expr rows = getAsItIs(batcher, table).moveAxis(axis, 0);
  Lengths shape = indices.getShape(), row = rows.getShape();
  llvm::append_range(shape, llvm::drop_begin(row));
  return rows.apply<GatherOp>(select(indices, rows.getExtent(0)))
      .reshape(shape);
}

static LogicalResult batchGather(GatherOp op, Batcher &batcher) {
  return give(batcher, op,
              takeRows(batcher, op.getTable(), /*axis=*/0,
                       getBatch(batcher, op.getSelection())));
}

static LogicalResult batchScatter(ScatterOp op, Batcher &batcher) {
  Expr indices = getBatch(batcher, op.getSelection());
  return give(batcher, op,
              getBatch(batcher, op.getRows())
                  .scatterRows(indices, getExtent(batcher, op, /*axis=*/0)));
}

template <typename Op>
static Expr updateRows(Expr table, Expr rows, Expr indices) {
  Value selection = indices.selectRows(table.getExtent(1));
  Expr merged = table.mergeFirst(2);
  return merged.apply<Op>(rows.mergeFirst(2), selection)
      .reshape(table.getShape());
}

template <typename Op>
static LogicalResult batchRowUpdate(Op op, Batcher &batcher) {
  auto x = llvm::map_to_vector<3>(op->getOperands(), [&](Value operand) {
    return getBatch(batcher, operand);
  });
  return give(batcher, op, updateRows<Op>(x[0], x[1], x[2]));
}

//===----------------------------------------------------------------------===//
// Windows at a run-time start
//===----------------------------------------------------------------------===//

/// The checked positions of each entry's window of `length`.
template <typename Op>
static Expr listWindow(Op op, Batcher &batcher, const Length &length) {
  Expr starts = getBatch(batcher, op.getStart());
  select(starts, getExtent(batcher, op.getInput(), op.getAxis()) - length + 1);
  starts = starts.convert(batcher.getBuilder().getI64Type()).spread(1, length);
  return starts + starts.positions(1, starts.getType().getElementType());
}

static LogicalResult batchNarrowAt(NarrowAtOp op, Batcher &batcher) {
  int64_t axis = op.getAxis();
  Length length = getExtent(batcher, op, axis);
  if (batcher.varies(op.getStart()))
    return give(
        batcher, op,
        takeRows(batcher, op.getInput(), axis, listWindow(op, batcher, length))
            .moveAxis(1, axis + 1));
  return give(batcher, op,
              getBatch(batcher, op.getInput())
                  .apply<NarrowAtOp>(batcher.lookup(op.getStart()).value,
                                     axis + 1, length));
}

static LogicalResult batchUpdateAt(UpdateAtOp op, Batcher &batcher) {
  int64_t axis = op.getAxis() + 1;
  Expr input = getBatch(batcher, op.getInput()),
       update = getBatch(batcher, op.getUpdate());
  if (!batcher.varies(op.getStart()))
    return give(batcher, op,
                input.apply<UpdateAtOp>(
                    update, batcher.lookup(op.getStart()).value, axis));
  Expr window = listWindow(op, batcher, update.getExtent(axis)),
       table = input.moveAxis(axis, 1);
  return give(batcher, op,
              updateRows<PutOp>(table, update.moveAxis(axis, 1), window)
                  .moveAxis(1, axis));
}

void batching::attachToposRules(MLIRContext &context) {
  attach<takeBatches, AddOp, SubOp, MulOp, DivOp, PowfOp, MaximumOp, StepOp,
         NegOp, MapOp, CompareOp, WhereOp, ConvertOp, DetachOp, SumAlongOp,
         MaxAlongOp, ArgmaxAlongOp, LogSoftmaxOp, LogsumexpOp, BroadcastAlongOp,
         ReverseOp, ConcatOp, NarrowOp, PadOp, UnfoldOp, FoldOp, ArgsortOp,
         CumsumOp, RecurrenceOp, CholeskyOp, LuOp, QrOp, EighOp>(context);
  attach<batchReshape, ReshapeOp>(context);
  attach<batchExpect, ExpectOp>(context);
  attach<batchPermute, PermuteOp>(context);
  attach<batchBroadcast, BroadcastOp>(context);
  attach<batchSum, SumOp>(context);
  attach<batchMatmul, MatmulOp>(context);
  attach<batchSolver, SolveLowerOp, SolveOp>(context);
  attach<batchSelection, SelectionOp>(context);
  attach<batchOneHot, OneHotOp>(context);
  attach<batchGather, GatherOp>(context);
  attach<batchScatter, ScatterOp>(context);
  attach<batchRowUpdate<PutOp>, PutOp>(context);
  attach<batchRowUpdate<ScatterMaxOp>, ScatterMaxOp>(context);
  attach<batchNarrowAt, NarrowAtOp>(context);
  attach<batchUpdateAt, UpdateAtOp>(context);
}
