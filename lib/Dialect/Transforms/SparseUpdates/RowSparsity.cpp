//===- RowSparsity.cpp - Tensors that are uniform but for few rows --------===//

#include "Dialect/Transforms/SparseUpdates/RowSparsity.h"

#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace topos;
using namespace topos::sparse;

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

static int64_t estimateWrittenRows(Operation *source) {
  auto scatter = dyn_cast<ScatterOp>(source);
  return scatter ? estimateCount(scatter.getSelection().getType()) : 1;
}

//===----------------------------------------------------------------------===//
// RowSparsity
//===----------------------------------------------------------------------===//

static const llvm::fltSemantics *getSemantics(Operation *op) {
  auto type = dyn_cast<FloatType>(getElementTypeOrSelf(op->getResult(0)));
  return type ? &type.getFloatSemantics() : nullptr;
}

/// The background of `op`, where it plainly is a zero.
static std::optional<APFloat> evaluateZero(Operation *op,
                                           ArrayRef<Sparsity> operands) {
  SmallVector<APFloat> x;
  for (const Sparsity &operand : operands) {
    if (!operand.background)
      return std::nullopt;
    x.push_back(*operand.background);
  }
  std::optional<APFloat> y = TypeSwitch<Operation *, std::optional<APFloat>>(op)
                                 .Case([&](AddOp) { return x[0] + x[1]; })
                                 .Case([&](SubOp) { return x[0] - x[1]; })
                                 .Case([&](MulOp) { return x[0] * x[1]; })
                                 .Case([&](DivOp) { return x[0] / x[1]; })
                                 .Case([&](NegOp) { return -x[0]; })
                                 .Case([&](ConvertOp) { return x[0]; })
                                 .Default(std::nullopt);
  if (!y || !y->isZero() || !getSemantics(op))
    return std::nullopt;
  return APFloat::getZero(*getSemantics(op), y->isNegative());
}

std::optional<Sparsity> RowSparsity::inferElementwise(Operation *op) const {
  Sparsity result;
  SmallVector<Sparsity> operands;
  for (Value value : op->getOperands()) {
    std::optional<Sparsity> operand = lookup(value, op);
    if (!operand)
      return std::nullopt;
    result.sources.set_union(operand->sources);
    operands.push_back(std::move(*operand));
  }
  result.background = evaluateZero(op, operands);
  auto vanishes = std::mem_fn(&Sparsity::vanishes);
  if (isa<MulOp>(op))
    result.vanishes = llvm::any_of(operands, vanishes);
  else if (isa<DivOp>(op))
    result.vanishes = operands.front().vanishes;
  else if (isa<AddOp, SubOp, NegOp, ConvertOp>(op))
    result.vanishes = llvm::all_of(operands, vanishes);
  return result;
}

std::optional<Sparsity> RowSparsity::infer(Operation *op) const {
  if (op->hasTrait<trait::Elementwise>())
    return inferElementwise(op);

  std::optional<Sparsity> result;
  auto pad = dyn_cast<PadOp>(op);
  if (isa<ScatterOp>(op) ||
      (pad && pad.getAxis() == 0 && countRows(pad.getInput()) == 1)) {
    result.emplace().vanishes = true;
    if (const llvm::fltSemantics *semantics = getSemantics(op))
      result->background = APFloat::getZero(*semantics);
  } else if (auto write = dyn_cast<UpdateAtOp>(op);
             write && updatesOneRow(write)) {
    result = lookup(write.getInput(), op);
  }
  if (result)
    result->sources.insert(op);
  return result;
}

bool RowSparsity::visit(Operation *op) {
  if (!isa_and_present<ToposDialect>(op->getDialect()) ||
      op->getNumResults() != 1 || !hasStaticTable(op))
    return false;
  Value result = op->getResult(0);
  auto type = dyn_cast<RankedTensorType>(result.getType());
  if (!type || type.getRank() == 0)
    return false;
  std::optional<Sparsity> sparsity = infer(op);
  if (!sparsity || !areFew(llvm::sum_of(llvm::map_range(sparsity->sources,
                                                        estimateWrittenRows)),
                           result))
    return false;
  known[result] = std::move(*sparsity);
  return true;
}

std::optional<Sparsity> RowSparsity::lookup(Value value,
                                            Operation *user) const {
  if (auto found = known.find(value); found != known.end()) {
    // In a loop, the compact form would be made again on each trip.
    const Sparsity &sparsity = found->second;
    if (!sparsity.sources.empty() &&
        sparsity.sources.front()->getBlock() != user->getBlock())
      return std::nullopt;
    return sparsity;
  }
  Value source = findUniformSource(value);
  if (!source)
    return std::nullopt;
  Sparsity uniform;
  if (APFloat number(0.0); matchPattern(source, m_ConstantFloat(&number))) {
    uniform.background = number;
    uniform.vanishes = number.isZero();
  }
  return uniform;
}

//===----------------------------------------------------------------------===//
// CompactTable
//===----------------------------------------------------------------------===//

CompactTable::CompactTable(ImplicitLocOpBuilder &b,
                           ArrayRef<Operation *> sources)
    : b(b) {
  SmallVector<Value> pieces;
  Length count = 0;
  for (Operation *source : sources) {
    pieces.push_back(createIndices(b, source));
    Length length(b, pieces.back(), 0);
    parts[source] = {count, length};
    count = count + length;
  }
  Expr written(b, b.getLoc(), createJoin(b, pieces));
  int64_t vocab = countRows(sources.front()->getResult(0));
  indices = written;
  numRows = count;
  // A branch would need each source twice, and keep it from fusing.
  if (!count.isStatic()) {
    // The minimum shows later passes that the loops over these rows are short.
    Value all = written.index(count.atMost(vocab / kMinSparsity));
    isSparse = arith::CmpIOp::create(b, arith::CmpIPredicate::eq, all,
                                     written.index(count));
    auto allOr = [&](int64_t other) {
      return Length(
          b, arith::SelectOp::create(b, isSparse, all, written.index(other))
                 .getResult());
    };
    indices = written.narrow(0, 0, allOr(0));
    numRows = allOr(vocab);
  }
  leaders = targets = createLeaders(b, indices, vocab);
  if (isSparse)
    targets = choose(written.with(leaders).pad(0, 0, count), written);
}

Value CompactTable::choose(Value sparse, Value dense) {
  if (!isSparse)
    return sparse;
  Expr mask(b, b.getLoc(),
            tensor::FromElementsOp::create(
                b, RankedTensorType::get({}, isSparse.getType()), isSparse));
  return mask.apply<BroadcastOp>(getLengths(b, dense))
      .apply<WhereOp>(sparse, dense);
}

/// The elementwise `op` on what `translate` makes of its operands.
static Value cloneOn(OpBuilder &b, Operation *op,
                     function_ref<Value(Value)> translate) {
  SmallVector<Value> operands =
      llvm::map_to_vector(op->getOperands(), translate);
  Operation *copy = b.clone(*op);
  copy->setOperands(operands);
  Value result = copy->getResult(0);
  result.setType(
      getTensorType(operands.front()).clone(getElementTypeOrSelf(result)));
  return result;
}

Value CompactTable::createBackground(Value dense) {
  auto type = RankedTensorType::get({}, getElementTypeOrSelf(dense));
  if (Value source = findUniformSource(dense)) {
    if (SplatElementsAttr splat; matchPattern(source, m_Constant(&splat)))
      return LeafOp::create(b, splat.resizeSplat(type));
    return ReshapeOp::create(b, source, type.getShape());
  }
  Operation *op = dense.getDefiningOp();
  if (isa<ScatterOp, PadOp>(op))
    return createZeros(b, type);
  if (auto write = dyn_cast<UpdateAtOp>(op))
    return getBackground(write.getInput());
  return cloneOn(b, op, [&](Value operand) { return getBackground(operand); });
}

Value CompactTable::getBackground(Value dense) {
  if (Value found = backgrounds.lookup(dense))
    return found;
  Value background = createBackground(dense);
  return backgrounds[dense] = background;
}

/// A compact form that holds only the background of `dense`.
Value CompactTable::createUniform(Value dense) {
  Lengths shape = getLengths(b, dense);
  shape.front() = numRows;
  return Expr(b, b.getLoc(), getBackground(dense)).apply<BroadcastOp>(shape);
}

/// The compact form of a `pad` or an `update_at`.
Value CompactTable::writeRow(Operation *source) {
  auto write = dyn_cast<UpdateAtOp>(source);
  Value table = write ? getCompact(write.getInput())
                      : createUniform(source->getResult(0));
  Value offset = parts.at(source).front().materialize(b, b.getLoc());
  Value leader = arith::IndexCastOp::create(
      b, b.getIndexType(), tensor::ExtractOp::create(b, targets, offset));
  SmallVector<Range> place = getRow(b, table, leader);
  Value row = write ? write.getUpdate() : source->getOperand(0);
  if (std::optional<RowAddition> addition = RowAddition::match(source))
    row = AddOp::create(b, tensor::ExtractSliceOp::create(b, table, place),
                        addition->add.getRhs());
  return tensor::InsertSliceOp::create(b, row, table, place);
}

Value CompactTable::createCompact(Value dense) {
  if (findUniformSource(dense))
    return createUniform(dense);
  Operation *op = dense.getDefiningOp();
  if (isa<PadOp, UpdateAtOp>(op))
    return writeRow(op);
  auto scatter = dyn_cast<ScatterOp>(op);
  if (!scatter)
    return cloneOn(b, op, [&](Value operand) { return getCompact(operand); });

  Expr own(b, b.getLoc(), targets);
  if (parts.size() > 1)
    own = own.narrow(0, parts.at(op).front(), parts.at(op).back());
  return ScatterOp::create(b, scatter.getRows(),
                           createSelection(b, own, numRows));
}

Value CompactTable::getCompact(Value dense) {
  if (Value found = compacts.lookup(dense))
    return found;
  Value compact = createCompact(dense);
  return compacts[dense] = compact;
}

Value CompactTable::getRows(Value dense) {
  return createLookup(b, getCompact(dense), leaders);
}

Value CompactTable::createDense(Value dense, IRMapping &built) {
  if (Value found = built.lookupOrNull(dense))
    return found;
  Operation *op = dense.getDefiningOp();
  Value result;
  if (findUniformSource(dense))
    result = BroadcastOp::create(b, backgrounds.at(dense),
                                 getTensorType(dense).getShape());
  else if (parts.contains(op))
    result = tensor::CastOp::create(b, dense.getType(), compacts.at(dense));
  else
    result = cloneOn(b, op, [&](Value x) { return createDense(x, built); });
  built.map(dense, result);
  return result;
}
