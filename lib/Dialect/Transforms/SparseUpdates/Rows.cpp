//===- Rows.cpp - Rows that are added to a table --------------------------===//

#include "Dialect/Transforms/SparseUpdates/Rows.h"

#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace topos;
using namespace topos::sparse;

bool sparse::hasStaticTable(Operation *op) {
  if (!isa<GatherOp, ScatterOp>(op))
    return hasStaticTypes(op);
  Value table = op->getOperand(0), rows = op->getResult(0);
  if (isa<ScatterOp>(op))
    std::swap(table, rows);
  auto type = dyn_cast<RankedTensorType>(rows.getType());
  return type && isStaticType(table.getType()) &&
         type.getShape().drop_front() ==
             getTensorType(table).getShape().drop_front() &&
         cast<SelectionType>(op->getOperand(1).getType()).getVocab() ==
             countRows(table);
}

bool sparse::updatesOneRow(UpdateAtOp op) {
  return hasStaticTypes(op) && op.getAxis() == 0 &&
         countRows(op.getUpdate()) == 1;
}

std::optional<RowAddition> RowAddition::match(Operation *op) {
  auto write = dyn_cast_if_present<UpdateAtOp>(op);
  if (!write || !updatesOneRow(write))
    return std::nullopt;
  auto add = write.getUpdate().getDefiningOp<AddOp>();
  auto read = add ? add.getLhs().getDefiningOp<NarrowAtOp>() : nullptr;
  if (!read || !hasStaticTypes(add) || read.getAxis() != 0 ||
      read.getInput() != write.getInput() ||
      read.getStart() != write.getStart())
    return std::nullopt;
  return RowAddition{read, add, write};
}

Value sparse::getUnwidened(Value value) {
  auto convert = value.getDefiningOp<ConvertOp>();
  if (!convert || !hasStaticTypes(convert))
    return nullptr;
  auto from = dyn_cast<FloatType>(getElementTypeOrSelf(convert.getInput()));
  auto to = dyn_cast<FloatType>(getElementTypeOrSelf(value));
  bool widens = from && to && from.getWidth() < to.getWidth();
  return widens ? convert.getInput() : Value();
}

/// A sum is -0 only if all of its terms are, and a scatter starts from +0.
bool sparse::hasNoNegativeZero(Value total) {
  SetVector<Value> origins;
  origins.insert(total);
  auto followCarry = [&](scf::ForOp loop, unsigned position) {
    origins.insert(loop.getInitArgs()[position]);
    origins.insert(loop.getYieldedValues()[position]);
  };
  for (size_t next = 0; next < origins.size(); ++next) {
    Value value = origins[next];
    if (auto argument = dyn_cast<BlockArgument>(value)) {
      auto loop = dyn_cast<scf::ForOp>(argument.getOwner()->getParentOp());
      if (!loop)
        return false;
      followCarry(loop, argument.getArgNumber() - loop.getNumInductionVars());
      continue;
    }
    Operation *op = value.getDefiningOp();
    unsigned position = cast<OpResult>(value).getResultNumber();
    if (auto add = dyn_cast<AddOp>(op)) {
      if (!add.getRhs().getDefiningOp<ScatterOp>() &&
          !matchPattern(add.getRhs(), m_PosZeroFloat()))
        origins.insert(add.getLhs());
    } else if (auto loop = dyn_cast<scf::ForOp>(op)) {
      followCarry(loop, position);
    } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
      origins.insert(branch.thenYield().getOperand(position));
      origins.insert(branch.elseYield().getOperand(position));
    } else if (RowAddition::match(op) || getUnwidened(value)) {
      origins.insert(op->getOperand(0));
    } else if (!isa<ScatterOp>(op) && !matchPattern(value, m_PosZeroFloat())) {
      return false;
    }
  }
  return true;
}

static Value createCast(ImplicitLocOpBuilder &b, Type type, Value value) {
  return UnrealizedConversionCastOp::create(b, type, value).getResult(0);
}

static Value convertIndices(ImplicitLocOpBuilder &b, Value indices,
                            RankedTensorType type) {
  if (indices.getType() == type)
    return indices;
  return ConvertOp::create(b, indices, type.getElementType());
}

Value sparse::createIndices(ImplicitLocOpBuilder &b, Operation *op) {
  if (auto scatter = dyn_cast<ScatterOp>(op))
    return createCast(b, getIndicesType(scatter.getSelection().getType()),
                      scatter.getSelection());

  RankedTensorType type = getIndicesType(SelectionType::get(
      b.getContext(), /*count=*/1, countRows(op->getResult(0))));
  Type integer = type.getElementType();
  if (auto pad = dyn_cast<PadOp>(op))
    return LeafOp::create(
        b, DenseElementsAttr::get(type,
                                  b.getIntegerAttr(integer, pad.getStart())));
  Value start = cast<UpdateAtOp>(op).getStart();
  if (start.getType().isIndex())
    return tensor::FromElementsOp::create(
        b, type, ValueRange{arith::IndexCastOp::create(b, integer, start)});
  return convertIndices(b, ReshapeOp::create(b, start, type.getShape()), type);
}

Value sparse::createSelection(ImplicitLocOpBuilder &b, Value indices,
                              const Length &vocab) {
  if (!vocab.isStatic())
    return Expr(b, b.getLoc(), indices).apply<SelectionOp>(vocab);
  auto type =
      SelectionType::get(b.getContext(), countRows(indices), vocab.getEntry());
  return createCast(b, type, convertIndices(b, indices, getIndicesType(type)));
}

Value sparse::createLeaders(ImplicitLocOpBuilder &b, Value indices,
                            int64_t vocab) {
  // Only the entries that are written are read, so they need no initial value.
  Type integer = getElementTypeOrSelf(indices);
  Value lastRows = tensor::EmptyOp::create(b, ArrayRef(vocab), integer);
  auto record = [&](Value row, Value index, ValueRange held) -> Value {
    Value number = arith::IndexCastOp::create(b, integer, row);
    return tensor::InsertOp::create(b, number, held[0], index);
  };
  return createLookup(b, forEachRow(b, indices, lastRows, record)[0], indices);
}

Value sparse::createLookup(ImplicitLocOpBuilder &b, Value table,
                           Value indices) {
  return GatherOp::create(b, table,
                          createSelection(b, indices, Length(b, table, 0)));
}

Value sparse::createJoin(ImplicitLocOpBuilder &b, ValueRange parts) {
  if (parts.size() == 1)
    return parts.front();
  return ConcatOp::create(b, parts, /*axis=*/int64_t{0});
}

Value sparse::createZeros(ImplicitLocOpBuilder &b, Type type) {
  return LeafOp::create(b, cast<ElementsAttr>(b.getZeroAttr(type)));
}
