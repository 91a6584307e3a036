//===- SparseUpdates.cpp - Steps only the selected rows of a table --------===//
//
// Gradient descent on an embedding is `table - rate * scatter(rows,
// selection)`. Lowered op by op, it costs the whole table however few rows are
// selected. But each other row only has `rate * 0` taken from it, which as a
// rule keeps its bits.
//
//===----------------------------------------------------------------------===//

#include "Conversion/Lowering.h"
#include "topos/Dialect/Ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

#include <optional>

using namespace mlir;
using namespace topos;
using namespace topos::lowering;

/// With fewer table rows than this per selected row, one dense pass is as
/// cheap.
static constexpr int64_t kMinSparsity = 4;

namespace {
struct SparseUpdate {
  ScatterOp scatter;
  /// Null for a rate of 1.
  MulOp product;
  /// A tensor of one element, or a splat constant.
  Value rate;
  /// The add or sub.
  Operation *step;
  Value table;
};
} // namespace

static Operation *getOnlyUser(Operation *op) {
  Operation *user = op->hasOneUse() ? *op->user_begin() : nullptr;
  bool isUsable = user && user->getBlock() == op->getBlock() &&
                  llvm::all_of(user->getOperandTypes(), isStaticType) &&
                  llvm::all_of(user->getResultTypes(), isStaticType);
  return isUsable ? user : nullptr;
}

static Value getOtherOperand(Operation *binary, Operation *operand) {
  return binary->getOperand(binary->getOperand(0) == operand->getResult(0));
}

/// What `value` repeats throughout, if that is one number.
static Value findUniformSource(Value value) {
  while (isa_and_present<BroadcastOp, BroadcastAlongOp, ReshapeOp>(
      value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  SplatElementsAttr splat;
  bool isUniform = isStaticType(value.getType()) &&
                   (getTensorType(value).getNumElements() == 1 ||
                    matchPattern(value, m_Constant(&splat)));
  return isUniform ? value : Value();
}

static std::optional<SparseUpdate> match(ScatterOp scatter) {
  SelectionType selection = scatter.getSelection().getType();
  if (!llvm::all_of(scatter->getOperandTypes(), isStaticType) ||
      !getElementTypeOrSelf(scatter).isFloat() ||
      selection.getVocab() / kMinSparsity < selection.getCount())
    return std::nullopt;

  SparseUpdate update{scatter, {}, {}, getOnlyUser(scatter), {}};
  Operation *term = scatter;
  if (auto product = dyn_cast_if_present<MulOp>(update.step)) {
    update.product = product;
    update.rate = findUniformSource(getOtherOperand(product, scatter));
    update.step = update.rate ? getOnlyUser(product) : nullptr;
    term = product;
  }
  // Adding +0 changes a -0, so an add needs a rate, which may be negative.
  bool isStep = isa_and_present<SubOp>(update.step)
                    ? update.step->getOperand(1) == term->getResult(0)
                    : isa_and_present<AddOp>(update.step) && update.product;
  if (!isStep)
    return std::nullopt;
  update.table = getOtherOperand(update.step, term);
  return update;
}

/// For each selected row, the sum of all the rows that share its index.
static Value sumRepeats(LinalgBuilder &b, Value rows, Value indices,
                        int64_t vocab) {
  // The last row with an index stands for all of them. Only the entries that
  // are written are read, so the table of those rows needs no initial value.
  RankedTensorType indexType = getTensorType(indices);
  Type integer = indexType.getElementType();
  Value empty = tensor::EmptyOp::create(b, ArrayRef(vocab), integer);
  auto record = [&](Value row, Value index, ValueRange held) {
    Value number = arith::IndexCastOp::create(b, integer, row);
    return SmallVector<Value>{
        tensor::InsertOp::create(b, number, held[0], index)};
  };
  Value lastRows = forEachRow(b, indices, empty, record)[0];
  Value leaders = gather(b, lastRows, indices, indexType);
  RankedTensorType type = getTensorType(rows);
  return gather(b, scatter(b, rows, leaders, type), leaders, type);
}

static Value readRate(LinalgBuilder &b, Value rate) {
  SplatElementsAttr splat;
  if (matchPattern(rate, m_Constant(&splat)))
    return arith::ConstantOp::create(b, splat.getSplatValue<TypedAttr>());
  return tensor::ExtractOp::create(b, b.reshape(rate, {}), ValueRange());
}

static Value applyStep(LinalgBuilder &b, const SparseUpdate &update, Value held,
                       Value term) {
  if (isa<SubOp>(update.step))
    return arith::SubFOp::create(b, held, term);
  return arith::AddFOp::create(b, held, term);
}

/// Steps every row of the table by `rate * 0`, unless that changes no bits.
static Value stepByZero(LinalgBuilder &b, const SparseUpdate &update,
                        Value rate) {
  Value term = arith::MulFOp::create(b, rate, b.constant(rate.getType(), 0));
  Value wide = b.widen(term);
  Type bitsType = b.getIntegerType(wide.getType().getIntOrFloatBitWidth());
  auto getBits = [&](Value value) -> Value {
    return arith::BitcastOp::create(b, bitsType, value);
  };
  Value bits = getBits(wide);
  Value neutral =
      getBits(b.constant(wide.getType(), isa<SubOp>(update.step) ? 0.0 : -0.0));
  Value isNeutral =
      arith::CmpIOp::create(b, arith::CmpIPredicate::eq, bits, neutral);

  Value zero = b.index(0);
  Value one = b.index(1);
  Value count = arith::SelectOp::create(
      b, isNeutral, zero, b.index(getTensorType(update.table).getDimSize(0)));
  auto stepRow = [&](OpBuilder &, Location, Value row, ValueRange table) {
    Value held = b.extractWindow(table[0], /*axis=*/0, row, /*length=*/1);
    Value stepped = b.update({}, held, {}, [&](ValueRange x) {
      return applyStep(b, update, x[0], term);
    });
    scf::YieldOp::create(b, b.insertWindow(stepped, table[0], /*axis=*/0, row));
  };
  return scf::ForOp::create(b, zero, count, one, update.table, stepRow)
      .getResult(0);
}

static void lower(SparseUpdate update, bool widensLongScatters) {
  LinalgBuilder b(update.step, widensLongScatters);
  TypedValue<SelectionType> selection = update.scatter.getSelection();
  Value indices = castTo(b, lowerType(selection.getType()), selection);
  Value sums = sumRepeats(b, update.scatter.getRows(), indices,
                          selection.getType().getVocab());

  RankedTensorType type = getTensorType(sums);
  Value rate = update.product ? readRate(b, update.rate) : Value();
  Value stepped = b.map(
      type, {gather(b, update.table, indices, type), sums}, [&](ValueRange x) {
        Value term = rate ? arith::MulFOp::create(b, rate, x[1]) : x[1];
        return applyStep(b, update, x[0], term);
      });
  auto store = [&](Value row, Value index, ValueRange table) {
    Value values = b.extractWindow(stepped, /*axis=*/0, row, /*length=*/1);
    return SmallVector<Value>{
        b.insertWindow(values, table[0], /*axis=*/0, index)};
  };
  Value table = rate ? stepByZero(b, update, rate) : update.table;
  update.step->replaceAllUsesWith(forEachRow(b, indices, table, store));

  update.step->erase();
  if (update.product)
    update.product.erase();
  update.scatter.erase();
}

void lowering::lowerSparseUpdates(Operation *root, bool widensLongScatters) {
  SmallVector<ScatterOp> scatters;
  root->walk([&](ScatterOp scatter) { scatters.push_back(scatter); });
  for (ScatterOp scatter : scatters)
    if (std::optional<SparseUpdate> update = match(scatter))
      lower(*update, widensLongScatters);
}
