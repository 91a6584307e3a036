//===- ControlFlow.cpp - Records loops and branches -----------------------===//

#include "Recorder/Checks.h"
#include "Tensor/BuiltinTypes.h"
#include "topos/Dialect/Ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace topos;
using namespace topos::recording;
using llvm::Error;
using llvm::Expected;

static SmallVector<Value> getArguments(ValueRange first,
                                       Recorder::Closure closure) {
  return llvm::to_vector(llvm::concat<Value>(first, closure.arguments));
}

static Error checkCall(ValueRange first, Recorder::Closure closure,
                       TypeRange results) {
  func::FuncOp function = closure.function;
  if (Error error = checkTypes(function, "arguments",
                               ValueRange(getArguments(first, closure)),
                               function.getArgumentTypes()))
    return error;
  return checkTypes(function, "results", function.getResultTypes(), results);
}

static ValueRange call(OpBuilder &builder, Location location, ValueRange first,
                       Recorder::Closure closure) {
  return func::CallOp::create(builder, location, closure.function,
                              getArguments(first, closure))
      .getResults();
}

Expected<Operation *> Recorder::recordBranch(Value condition, Closure onTrue,
                                             Closure onFalse,
                                             Location location) {
  if (Error error = checkCondition(condition.getType()))
    return error;
  for (Closure side : {onTrue, onFalse})
    if (Error error = checkCall({}, side, onTrue.function.getResultTypes()))
      return error;
  OpBuilder builder = getBuilder();
  auto buildSide = [](Closure side) {
    return [side](OpBuilder &b, Location loc) {
      scf::YieldOp::create(b, loc, call(b, loc, {}, side));
    };
  };
  condition =
      tensor::ExtractOp::create(builder, location, condition, ValueRange());
  return scf::IfOp::create(builder, location, condition, buildSide(onTrue),
                           buildSide(onFalse));
}

Expected<Operation *> Recorder::recordWhile(ValueRange carries, Closure test,
                                            Closure body, Location location) {
  if (Error error = checkCall(carries, test, getConditionType(getContext())))
    return error;
  if (Error error = checkCall(carries, body, carries.getTypes()))
    return error;
  OpBuilder builder = getBuilder();
  return scf::WhileOp::create(
      builder, location, carries.getTypes(), carries,
      [&](OpBuilder &b, Location loc, ValueRange held) {
        Value goesOn = tensor::ExtractOp::create(
            b, loc, call(b, loc, held, test).front(), ValueRange());
        scf::ConditionOp::create(b, loc, goesOn, held);
      },
      [&](OpBuilder &b, Location loc, ValueRange held) {
        scf::YieldOp::create(b, loc, call(b, loc, held, body));
      });
}

/// The type of `length` values of type `row`, one after another.
static RankedTensorType getSequenceType(int64_t length, Type row) {
  return RankedTensorType::Builder(cast<RankedTensorType>(row))
      .insertDim(length, 0);
}

/// The types of the rows of a scan's sequences, and then of its outputs.
static SmallVector<RankedTensorType> getRowTypes(const Recorder::Scan &scan) {
  func::FuncOp body = scan.body;
  size_t carryCount = scan.carries.size();
  return llvm::map_to_vector(
      llvm::concat<const Type>(
          body.getArgumentTypes().slice(carryCount, scan.sequences.size()),
          body.getResultTypes().drop_front(carryCount)),
      llvm::CastTo<RankedTensorType>);
}

static Error checkScan(const Recorder::Scan &scan) {
  func::FuncOp body = scan.body;
  size_t carryCount = scan.carries.size();
  bool isDynamic = ShapedType::isDynamic(scan.length);
  if ((scan.length < 1 && !isDynamic) || body.getNumResults() < carryCount ||
      body.getNumArguments() < carryCount + scan.sequences.size())
    return llvm::createStringError(
        "a scan needs a positive length, and a body that takes each carry and "
        "sequence and returns each carry");
  for (Type row : body.getResultTypes().drop_front(carryCount))
    if (Error error =
            checkSpec(*toTensorSpec(getSequenceType(scan.length, row))))
      return error;
  size_t sizeCount = isDynamic;
  for (RankedTensorType row : getRowTypes(scan))
    sizeCount += row.getNumDynamicDims();
  if (Error error = checkIndices(scan.sizes, sizeCount))
    return error;

  SmallVector<Type> given(scan.carries.getTypes());
  llvm::append_range(given, scan.sequences.getTypes());
  llvm::append_range(given, scan.invariants.getTypes());
  SmallVector<Type> wanted(body.getArgumentTypes());
  for (Type &row :
       MutableArrayRef(wanted).slice(carryCount, scan.sequences.size()))
    row = getSequenceType(scan.length, row);
  if (Error error = checkTypes(body, "operands", given, wanted))
    return error;
  return checkTypes(body, "carries",
                    body.getResultTypes().take_front(carryCount),
                    scan.carries.getTypes());
}

namespace {
/// A row of a sequence or of an output.
struct Row {
  RankedTensorType type;
  /// Its dynamic extents.
  ValueRange sizes;
};
} // namespace

static SmallVector<Row> getRows(const Recorder::Scan &scan) {
  SmallVector<Row> rows;
  ValueRange sizes = scan.sizes.drop_front(ShapedType::isDynamic(scan.length));
  for (RankedTensorType type : getRowTypes(scan)) {
    rows.push_back({type, sizes.take_front(type.getNumDynamicDims())});
    sizes = sizes.drop_front(type.getNumDynamicDims());
  }
  return rows;
}

/// Builds one iteration, and returns the next carries and outputs.
static scf::ValueVector buildScanStep(OpBuilder &builder, Location location,
                                      const Recorder::Scan &scan, Value trip,
                                      ValueRange held) {
  size_t carryCount = scan.carries.size();
  SmallVector<Row> rows = getRows(scan);
  SmallVector<Value> arguments(held.take_front(carryCount));
  for (auto [sequence, row] : llvm::zip_first(scan.sequences, rows)) {
    Value window = NarrowAtOp::create(builder, location, sequence, trip,
                                      /*axis=*/0, /*len=*/1);
    arguments.push_back(ReshapeOp::create(builder, location, window,
                                          row.type.getShape(), row.sizes));
  }
  llvm::append_range(arguments, scan.invariants);

  auto call = func::CallOp::create(builder, location, scan.body, arguments);
  scf::ValueVector next(call.getResults());
  for (size_t i = carryCount; i < next.size(); ++i) {
    Row row = rows[scan.sequences.size() + i - carryCount];
    Value window =
        ReshapeOp::create(builder, location, next[i],
                          getSequenceType(1, row.type).getShape(), row.sizes);
    next[i] = UpdateAtOp::create(builder, location, held[i], window, trip,
                                 /*axis=*/0);
  }
  return next;
}

static Value buildZeros(OpBuilder &builder, Location location,
                        RankedTensorType type, ValueRange sizes) {
  Type own = sizes.empty() ? type : type.clone(ArrayRef<int64_t>());
  Value zeros = LeafOp::create(builder, location,
                               cast<ElementsAttr>(builder.getZeroAttr(own)));
  if (sizes.empty())
    return zeros;
  return BroadcastOp::create(builder, location, zeros, type.getShape(), sizes);
}

Expected<Operation *> Recorder::recordScan(const Scan &scan,
                                           Location location) {
  if (Error error = checkScan(scan))
    return error;

  OpBuilder builder = getBuilder();
  bool isDynamic = ShapedType::isDynamic(scan.length);
  SmallVector<Value> initial(scan.carries);
  SmallVector<Row> rows = getRows(scan);
  for (Row row : llvm::drop_begin(rows, scan.sequences.size())) {
    SmallVector<Value> sizes(scan.sizes.take_front(isDynamic));
    llvm::append_range(sizes, row.sizes);
    initial.push_back(buildZeros(
        builder, location, getSequenceType(scan.length, row.type), sizes));
  }

  Value first = recordIndex(0, location);
  Value end =
      isDynamic ? scan.sizes.front() : recordIndex(scan.length, location);
  Value one = recordIndex(1, location);
  Value last;
  if (scan.reverse)
    last = isDynamic ? arith::SubIOp::create(builder, location, end, one)
                     : recordIndex(scan.length - 1, location);
  return scf::ForOp::create(
      builder, location, first, end, one, initial,
      [&](OpBuilder &inner, Location, Value row, ValueRange held) {
        if (last)
          row = arith::SubIOp::create(inner, location, last, row);
        scf::YieldOp::create(inner, location,
                             buildScanStep(inner, location, scan, row, held));
      });
}
