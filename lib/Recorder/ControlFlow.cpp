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

static Error checkScan(const Recorder::Scan &scan) {
  func::FuncOp body = scan.body;
  size_t carryCount = scan.carries.size();
  if (scan.length < 1 || body.getNumResults() < carryCount ||
      body.getNumArguments() < carryCount + scan.sequences.size())
    return llvm::createStringError(
        "a scan needs a positive length, and a body that takes each carry and "
        "sequence and returns each carry");
  for (Type row : body.getResultTypes().drop_front(carryCount))
    if (Error error =
            checkSpec(*toTensorSpec(getSequenceType(scan.length, row))))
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

/// Builds one iteration, and returns the next carries and outputs.
static scf::ValueVector buildScanStep(OpBuilder &builder, Location location,
                                      const Recorder::Scan &scan, Value row,
                                      ValueRange held) {
  auto shapeOf = [](Value value) {
    return cast<RankedTensorType>(value.getType()).getShape();
  };
  size_t carryCount = scan.carries.size();
  SmallVector<Value> arguments(held.take_front(carryCount));
  for (Value sequence : scan.sequences) {
    Value window = NarrowAtOp::create(builder, location, sequence, row,
                                      /*axis=*/0, /*len=*/1);
    arguments.push_back(ReshapeOp::create(builder, location, window,
                                          shapeOf(sequence).drop_front()));
  }
  llvm::append_range(arguments, scan.invariants);

  auto call = func::CallOp::create(builder, location, scan.body, arguments);
  scf::ValueVector next(call.getResults());
  for (size_t i = carryCount; i < next.size(); ++i) {
    Value window =
        ReshapeOp::create(builder, location, next[i],
                          getSequenceType(1, next[i].getType()).getShape());
    next[i] =
        UpdateAtOp::create(builder, location, held[i], window, row, /*axis=*/0);
  }
  return next;
}

Expected<Operation *> Recorder::recordScan(const Scan &scan,
                                           Location location) {
  if (Error error = checkScan(scan))
    return error;

  OpBuilder builder = getBuilder();
  func::FuncOp body = scan.body;
  SmallVector<Value> initial(scan.carries);
  for (Type row : body.getResultTypes().drop_front(initial.size())) {
    TypedAttr zeros = builder.getZeroAttr(getSequenceType(scan.length, row));
    initial.push_back(
        LeafOp::create(builder, location, cast<ElementsAttr>(zeros)));
  }

  auto index = [&](int64_t value) -> Value {
    return arith::ConstantIndexOp::create(builder, location, value);
  };
  Value first = index(0);
  Value end = index(scan.length);
  Value one = index(1);
  Value last = scan.reverse ? index(scan.length - 1) : Value();
  return scf::ForOp::create(
      builder, location, first, end, one, initial,
      [&](OpBuilder &inner, Location, Value row, ValueRange held) {
        if (last)
          row = arith::SubIOp::create(inner, location, last, row);
        scf::YieldOp::create(inner, location,
                             buildScanStep(inner, location, scan, row, held));
      });
}
