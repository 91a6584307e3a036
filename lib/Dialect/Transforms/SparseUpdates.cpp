//===- SparseUpdates.cpp - Steps only the selected rows of a table --------===//
//
// Gradient descent on an embedding is `table - rate * scatter(rows,
// selection)`. Lowered op by op, it costs the whole table however few rows are
// selected. But each other row only has `rate * 0` taken from it, which as a
// rule keeps its bits.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Transforms/Slices.h"
#include "Simplify/Simplify.h"
#include "topos/Dialect/Ops.h"
#include "topos/Dialect/Passes.h"

#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/Statistic.h"
#include "llvm/Support/DebugLog.h"

namespace topos {
#define GEN_PASS_DEF_SPARSEUPDATESPASS
#include "topos/Dialect/Passes.h.inc"
} // namespace topos

#define DEBUG_TYPE "topos-sparse-updates"

using namespace mlir;
using namespace topos;

ALWAYS_ENABLED_STATISTIC(numUpdates, "Steps limited to the selected rows");

/// With fewer table rows per selected row, one dense pass is as cheap.
static constexpr int64_t kMinSparsity = 4;

static Operation *getOnlyUser(Operation *op) {
  Operation *user = op->hasOneUse() ? *op->user_begin() : nullptr;
  bool isUsable =
      user && user->getBlock() == op->getBlock() && hasStaticTypes(user);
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

static Value createCast(ImplicitLocOpBuilder &b, Type type, Value value) {
  return UnrealizedConversionCastOp::create(b, type, value).getResult(0);
}

namespace {
class SparseUpdate {
public:
  explicit SparseUpdate(ScatterOp scatter)
      : b(scatter.getLoc(), scatter), scatter(scatter) {}

  /// Returns why the scatter is not part of a sparse update, or nothing.
  StringRef match();
  void rewrite();

private:
  Value sumRepeats(Value indices);
  Value applyStep(Value held, Value sums);
  Value stepByZero();

  ImplicitLocOpBuilder b;
  ScatterOp scatter;
  /// The add or sub.
  Operation *step = nullptr;
  /// Null for a rate of 1.
  MulOp product;
  /// A tensor that holds one number, and then that number.
  Value rate, table;
};
} // namespace

StringRef SparseUpdate::match() {
  SelectionType selection = scatter.getSelection().getType();
  if (!llvm::all_of(scatter->getOperandTypes(), isStaticType) ||
      !getElementTypeOrSelf(scatter).isFloat())
    return "its rows are not floats of static shape";
  if (selection.getVocab() / kMinSparsity < selection.getCount())
    return "it selects too many of the rows";

  Operation *term = scatter;
  if ((product = dyn_cast_if_present<MulOp>(getOnlyUser(scatter)))) {
    rate = findUniformSource(getOtherOperand(product, scatter));
    if (!rate)
      return "its rate may differ between elements";
    term = product;
  }
  // Adding +0 changes a -0, so an add needs a rate, which may be negative.
  step = getOnlyUser(term);
  if (isa_and_present<SubOp>(step) ? step->getOperand(1) != term->getResult(0)
                                   : !isa_and_present<AddOp>(step) || !product)
    return "it is used for more than a step of a table";
  table = getOtherOperand(step, term);
  return {};
}

/// For each selected row, the sum of all the rows that share its index.
Value SparseUpdate::sumRepeats(Value indices) {
  // The last row with an index stands for all of them. Only the entries that
  // are written are read, so the table of those rows needs no initial value.
  int64_t count = getTensorType(indices).getDimSize(0);
  auto type = SelectionType::get(b.getContext(), count, count);
  Type integer = getIndicesType(type).getElementType();
  Value lastRows = tensor::EmptyOp::create(
      b, ArrayRef(getTensorType(table).getDimSize(0)), integer);
  auto record = [&](Value row, Value index, ValueRange held) -> Value {
    Value number = arith::IndexCastOp::create(b, integer, row);
    return tensor::InsertOp::create(b, number, held[0], index);
  };
  lastRows = forEachRow(b, indices, lastRows, record)[0];
  // Unlike `topos.selection`, a cast brings no check.
  Value leaders = createCast(
      b, type, GatherOp::create(b, lastRows, scatter.getSelection()));
  return GatherOp::create(b, ScatterOp::create(b, scatter.getRows(), leaders),
                          leaders);
}

Value SparseUpdate::applyStep(Value held, Value sums) {
  if (rate)
    sums = MulOp::create(b, tensor::SplatOp::create(b, rate, sums.getType()),
                         sums);
  if (isa<SubOp>(step))
    return SubOp::create(b, held, sums);
  return AddOp::create(b, held, sums);
}

/// Steps every row of the table by `rate * 0`, unless that changes no bits.
Value SparseUpdate::stepByZero() {
  Type element = rate.getType();
  auto getBits = [&](Value value) -> Value {
    return arith::BitcastOp::create(
        b, b.getIntegerType(element.getIntOrFloatBitWidth()), value);
  };
  Value zero = arith::ConstantOp::create(b, b.getZeroAttr(element));
  Value bits = getBits(arith::MulFOp::create(b, rate, zero));
  Value neutral = isa<SubOp>(step) ? zero : arith::NegFOp::create(b, zero);
  Value isNeutral = arith::CmpIOp::create(b, arith::CmpIPredicate::eq, bits,
                                          getBits(neutral));

  Value first = arith::ConstantIndexOp::create(b, 0);
  Value one = arith::ConstantIndexOp::create(b, 1);
  Value count = arith::SelectOp::create(
      b, isNeutral, first,
      arith::ConstantIndexOp::create(b, getTensorType(table).getDimSize(0)));
  auto stepRow = [&](OpBuilder &, Location, Value row, ValueRange held) {
    SmallVector<Range> place = getWindow(table, /*axis=*/0, row);
    Value old = tensor::ExtractSliceOp::create(b, held[0], place);
    Value next =
        applyStep(old, tensor::SplatOp::create(b, zero, old.getType()));
    next = tensor::InsertSliceOp::create(b, next, held[0], place);
    scf::YieldOp::create(b, next);
  };
  return scf::ForOp::create(b, first, count, one, table, stepRow).getResult(0);
}

void SparseUpdate::rewrite() {
  b = ImplicitLocOpBuilder(step->getLoc(), step);
  TypedValue<SelectionType> selection = scatter.getSelection();
  Value indices = createCast(b, getIndicesType(selection.getType()), selection);
  Value sums = sumRepeats(indices);

  SplatElementsAttr splat;
  if (rate && matchPattern(rate, m_Constant(&splat)))
    rate = arith::ConstantOp::create(b, splat.getSplatValue<TypedAttr>());
  else if (rate)
    rate = tensor::ExtractOp::create(
        b, ReshapeOp::create(b, rate, ArrayRef<int64_t>()), ValueRange());
  Value stepped = applyStep(GatherOp::create(b, table, selection), sums);
  auto store = [&](Value row, Value index, ValueRange held) -> Value {
    Value values = tensor::ExtractSliceOp::create(
        b, stepped, getWindow(stepped, /*axis=*/0, row));
    return tensor::InsertSliceOp::create(b, values, held[0],
                                         getWindow(table, /*axis=*/0, index));
  };
  step->replaceAllUsesWith(
      forEachRow(b, indices, rate ? stepByZero() : table, store));

  step->erase();
  if (product)
    product.erase();
  scatter.erase();
}

namespace {
struct SparseUpdatesPass
    : topos::impl::SparseUpdatesPassBase<SparseUpdatesPass> {
  void runOnOperation() override {
    SmallVector<ScatterOp> scatters;
    getOperation()->walk([&](ScatterOp op) { scatters.push_back(op); });
    for (ScatterOp scatter : scatters) {
      SparseUpdate update(scatter);
      StringRef reason = update.match();
      LDBG() << describeLocation(scatter.getLoc()) << "'topos.scatter' "
             << (reason.empty() ? "becomes sparse" : "stays dense: ") << reason;
      if (reason.empty()) {
        update.rewrite();
        ++numUpdates;
      }
    }
  }
};
} // namespace
