//===- Machine.cpp - Holds values, and runs blocks ------------------------===//

#include "Interpreter/Machine.h"

#include "Dialect/Transforms/Slices.h"
#include "Interpreter/NaNs.h"
#include "Support/Extents.h"
#include "topos/Support/Interrupts.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Index/IR/IndexOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace topos;
using namespace topos::interpreter;

/// Blocks run by recursion, on the stack.
static constexpr int kMaxNesting = 1024;

//===----------------------------------------------------------------------===//
// The ops of no handler's dialect
//===----------------------------------------------------------------------===//

/// As in compiled code, "{}" stands for the left side of the comparison, unless
/// it is in the location, as part of a file's name.
static Results runAssert(Machine &machine, cf::AssertOp op, Bits holds) {
  if (holds.isOne())
    return Data();
  std::string message = op.getMsg().str();
  auto comparison = op.getArg().getDefiningOp<arith::CmpIOp>();
  if (StringRef head = op.getMsg(); comparison && head.consume_back(kRightSide))
    message =
        head.str() + llvm::itostr(machine[comparison.getRhs()].getInteger());
  size_t text = message.rfind("' op ");
  size_t blank = message.find("{}", text == std::string::npos ? 0 : text);
  if (blank != std::string::npos)
    message.replace(blank, 2,
                    llvm::itostr(comparison
                                     ? machine[comparison.getLhs()].getInteger()
                                     : 0));
  return llvm::createStringError(message);
}

static Results makePoison(Operation *op, Type type) {
  if (!isArrayType(type))
    return give(APInt::getAllOnes(getBitWidth(type)));
  // Branches that are lifted to scf pass such values along, and never use them.
  auto shaped = cast<ShapedType>(type);
  Index shape(shaped.hasRank() ? shaped.getShape() : ArrayRef<int64_t>());
  llvm::replace(shape, ShapedType::kDynamic, int64_t{0});
  return give(Array::allocate(op, shaped.getElementType(), shape));
}

static bool holdsIndicesOf(Type tensor, Type type) {
  auto selection = dyn_cast<SelectionType>(type);
  return selection && tensor == getIndicesType(selection);
}

/// Runs a cast that keeps every bit, or every index of a selection.
static Results reinterpret(Operation *op, Operands x) {
  if (x.size() != 1 || op->getNumResults() != 1)
    return refuse(op);
  Type type = op->getResult(0).getType();
  if (!x[0].isArray() && x[0].bits.getBitWidth() == getBitWidth(type))
    return give(x[0]);
  Type element = getElementTypeOrSelf(type), from = op->getOperand(0).getType();
  if (holdsIndicesOf(type, from) || holdsIndicesOf(from, type)) {
    const Array &indices = x[0].getArray();
    Expected<Array> copy = Array::allocate(
        op, isArrayType(type) ? element : IndexType::get(op->getContext()),
        indices.shape);
    for (int64_t i = 0; copy && i < indices.getNumElements(); ++i)
      copy->store(i, indices.load(i).sextOrTrunc(copy->elementBits));
    return give(std::move(copy));
  }
  if (!x[0].isArray() || !isArrayType(type) ||
      x[0].getArray().elementBits != getBitWidth(element) ||
      isa<TensorType>(type) != isa<TensorType>(from))
    return refuse(op);
  Array view = x[0].getArray();
  view.elementType = element;
  return isa<TensorType>(type) ? give(view.clone(op)) : give(view);
}

static Results runOtherOp(Machine &machine, Operation *op, Operands x) {
  return TypeSwitch<Operation *, Results>(op)
      .Case<arith::ConstantOp, complex::ConstantOp, index::BoolConstantOp,
            index::ConstantOp>([](auto op) {
        return readConstant(op, op.getValueAttr(), op.getType());
      })
      .Case([](index::SizeOfOp) { return give(makeIndex(64)); })
      .Case([&](cf::AssertOp op) { return runAssert(machine, op, x[0].bits); })
      .Case<LLVM::PoisonOp, LLVM::UndefOp, ub::PoisonOp>(
          [](auto op) { return makePoison(op, op.getType()); })
      .Case<arith::BitcastOp, UnrealizedConversionCastOp>(
          [&](auto) { return reinterpret(op, x); })
      .Default([](Operation *op) { return refuse(op); });
}

//===----------------------------------------------------------------------===//
// Preparing
//===----------------------------------------------------------------------===//

static bool isSupportedType(Type type) {
  return isa<SelectionType>(type) ||
         getBitWidth(isArrayType(type) ? getElementTypeOrSelf(type) : type);
}

static Handler getHandler(Operation *op) {
  return llvm::StringSwitch<Handler>(op->getName().getDialectNamespace())
      .Case("affine", runAffineOp)
      .Case("bufferization", runBufferizationOp)
      .Case("func", runFuncOp)
      .Case("topos_kernel", runKernelOp)
      .Case("linalg", runLinalgOp)
      .Case("memref", runMemRefOp)
      .Case("scf", runSCFOp)
      .Case("tensor", runTensorOp)
      .Case("topos", runToposOp)
      .Case("vector", runVectorOp)
      .Default(runOtherOp);
}

/// Makes the formula of an `arith.addf` set `isRounded` if it may have rounded.
/// A sum less its larger term is exact, so that gives the other term just if
/// the sum is exact too.
static void watchRounding(Formula &add, FloatType type, bool &isRounded) {
  isRounded |= type.getWidth() > 64;
  add = [add, &isRounded, codec = FloatCodec<double>(type)](Bits a, Bits b,
                                                            Bits) {
    APInt bits = add(a, b, b);
    if (!isRounded) {
      double x = codec.read(a), y = codec.read(b), sum = codec.read(bits);
      isRounded = std::isfinite(x) && std::isfinite(y) &&
                  (sum - x != y || sum - y != x);
    }
    return bits;
  };
}

Datum &Machine::operator[](Value value) {
  Datum *&place = places[value];
  if (!place)
    place = &storage.emplace_back();
  return *place;
}

Step Machine::prepare(Operation *op) {
  Step step;
  step.op = op;
  for (Value operand : op->getOperands())
    step.operands.push_back(&(*this)[operand]);
  for (Value result : op->getResults())
    step.results.push_back(&(*this)[result]);
  if (!op->isRegistered() ||
      !llvm::all_of(op->getResultTypes(), isSupportedType)) {
    step.handler = [](Machine &, Operation *op, Operands) -> Results {
      return refuse(op);
    };
    return step;
  }
  // A scalar constant is read once. A formula needs an operand, so it is one.
  if (isa<arith::ConstantOp>(op) &&
      op->getResult(0).getType().isIntOrIndexOrFloat()) {
    APInt bits = cantFail(runOtherOp(*this, op, {})).front().bits;
    step.scalar.formulas.push_back([bits](Bits, Bits, Bits) { return bits; });
    step.operands.push_back(step.results.front());
    return step;
  }
  step.scalar = getScalarOp(op);
  if (observations && step.scalar && isa<arith::AddFOp>(op))
    watchRounding(step.scalar.formulas.front(),
                  cast<FloatType>(getElementTypeOrSelf(op->getResult(0))),
                  observations->hasRoundedSum);
  if (!step.scalar || llvm::any_of(op->getOperandTypes(), [](Type type) {
        return isa<ShapedType, SelectionType>(type);
      }))
    step.handler = getHandler(op);
  return step;
}

void Machine::planReleases(Block &block, Routine &routine) {
  DenseMap<Operation *, Step *> steps = {{&block.back(), &routine.terminator}};
  for (Step &step : routine.steps)
    steps[step.op] = &step;

  auto plan = [&](Value value, Operation *last) {
    if (!isArrayType(value.getType()))
      return;
    for (Operation *user : value.getUsers()) {
      user = block.findAncestorOpInBlock(*user);
      // Another block may need it any number of times.
      if (!user)
        return;
      if (last->isBeforeInBlock(user))
        last = user;
    }
    bool isNeededThroughout =
        value.use_empty() ||
        llvm::any_of(value.getUsers(), [&](Operation *user) {
          return last->isProperAncestor(user);
        });
    if (Step *step = steps.lookup(last))
      (isNeededThroughout ? step->releasedAfter : step->releasedBefore)
          .push_back(&(*this)[value]);
  };
  for (Value argument : block.getArguments())
    plan(argument, &block.front());
  for (Operation &op : block)
    for (Value result : op.getResults())
      plan(result, &op);
}

const Routine &Machine::prepare(Block &block) {
  std::unique_ptr<Routine> &routine = routines[&block];
  if (routine)
    return *routine;
  routine = std::make_unique<Routine>();
  for (Value argument : block.getArguments())
    routine->arguments.push_back(&(*this)[argument]);
  for (Operation &op : llvm::drop_end(block))
    // An index is set by the op whose loop it counts.
    if (!isa<linalg::IndexOp>(op))
      routine->steps.push_back(prepare(&op));
  routine->terminator = prepare(&block.back());
  planReleases(block, *routine);
  return *routine;
}

//===----------------------------------------------------------------------===//
// Running
//===----------------------------------------------------------------------===//

Data Machine::takeOperands(const Step &step) {
  Data operands(llvm::make_pointee_range(step.operands));
  for (Datum *dead : step.releasedBefore)
    dead->release();
  return operands;
}

Error Machine::runHandler(const Step &step) {
  llvm::SaveAndRestore deeper(nesting, nesting + 1);
  if (nesting > kMaxNesting)
    return failAt(step.op, "is nested in more than " + Twine(kMaxNesting) +
                               " calls and regions");
  Data operands = takeOperands(step);
  // The copy also keeps the handler from writing over an operand.
  bool tracesNaNs = observations && observations->tracesNaNs;
  Data given = tracesNaNs ? operands : Data();
  Results results = step.scalar ? runElementwise(step.op, step.scalar, operands)
                                : step.handler(*this, step.op, operands);
  // A long op that is interrupted leaves its results unfinished.
  if (Error interrupt = checkInterrupt()) {
    consumeError(results.takeError());
    return interrupt;
  }
  if (!results)
    return results.takeError();
  if (tracesNaNs)
    traceNaNs(step.op, given, *results);
  for (auto [type, place, result] :
       llvm::zip_equal(step.op->getResultTypes(), step.results, *results)) {
    // This is all that a cast does, and other ops may promise extents too.
    if (isa<RankedTensorType, MemRefType>(type))
      if (Error error = checkShape(step.op, result.getShape(),
                                   cast<ShapedType>(type).getShape()))
        return error;
    *place = std::move(result);
  }
  for (Datum *dead : step.releasedAfter)
    dead->release();
  return Error::success();
}

Error Machine::run(const Routine &routine) {
  for (const Step &step : routine.steps)
    if (Error error = run(step))
      return error;
  return checkInterrupt();
}

/// The number of the successor that `branch` takes.
static Expected<unsigned> chooseSuccessor(Operation *branch,
                                          ArrayRef<Datum> operands) {
  if (isa<cf::BranchOp>(branch))
    return 0;
  if (isa<cf::CondBranchOp>(branch))
    return operands[0].bits.isOne() ? 0 : 1;
  auto choice = dyn_cast<cf::SwitchOp>(branch);
  if (!choice)
    return refuse(branch);
  if (DenseIntElementsAttr cases = choice.getCaseValuesAttr())
    for (auto [position, value] : llvm::enumerate(cases))
      if (value == operands[0].bits)
        return position + 1;
  return 0;
}

Results Machine::run(Region &region, Data arguments) {
  for (Block *block = &region.front();;) {
    const Routine &routine = prepare(*block);
    for (auto [place, argument] : llvm::zip_equal(routine.arguments, arguments))
      *place = std::move(argument);
    if (Error error = run(routine))
      return error;
    Operation *terminator = routine.terminator.op;
    if (isa<ub::UnreachableOp>(terminator))
      return failAt(terminator, "was reached");
    arguments = takeOperands(routine.terminator);
    if (!terminator->hasSuccessors()) {
      if (terminator->getDialect() == region.getParentOp()->getDialect())
        return arguments;
      return refuse(terminator);
    }

    Expected<unsigned> successor = chooseSuccessor(terminator, arguments);
    if (!successor)
      return successor.takeError();
    OperandRange passed = cast<BranchOpInterface>(terminator)
                              .getSuccessorOperands(*successor)
                              .getForwardedOperands();
    size_t first = passed.empty() ? 0 : passed.getBeginOperandIndex();
    arguments = takeAll(Operands(arguments).slice(first, passed.size()));
    block = terminator->getSuccessor(*successor);
  }
}
