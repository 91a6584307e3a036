//===- Interpreter.cpp - Runs blocks, calls and control flow --------------===//

#include "topos/Interpreter/Interpreter.h"

#include "Elements.h"
#include "Kernels.h"
#include "topos/Dialect/Ops.h"
#include "topos/Tensor/BuiltinTypes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Support/DebugStringHelper.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

#include <cstring>
#include <optional>
#include <string>
#include <utility>

using namespace mlir;
using namespace topos;
using namespace topos::interpreter;
using llvm::Error;
using llvm::Expected;

using Tensors = std::vector<Tensor>;

/// Blocks run by recursion, on the stack.
static constexpr int kMaxNesting = 1024;

Error interpreter::failAt(Operation *op, const Twine &message) {
  std::string position;
  if (auto source = op->getLoc()->findInstanceOf<FileLineColLoc>())
    position =
        (source.getFilename().getValue() + ":" + Twine(source.getLine()) + ":" +
         Twine(source.getColumn()) + ": ")
            .str();
  return llvm::createStringError(position + "'" + op->getName().getStringRef() +
                                 "' op " + message);
}

static std::optional<TensorSpec> getSpec(Type type) {
  if (auto selection = dyn_cast<SelectionType>(type))
    return TensorSpec(ElementType::I64, selection.getCount());
  return toTensorSpec(type);
}

/// Checks that `values` are one tensor of each of `types`.
static Error checkValues(Operation *op, StringRef noun, TypeRange types,
                         ArrayRef<Tensor> values) {
  if (types.size() != values.size())
    return failAt(op, "takes " + Twine(types.size()) + " " + noun +
                          "s, but got " + Twine(values.size()));
  for (auto [index, type, value] : llvm::enumerate(types, values)) {
    std::optional<TensorSpec> spec = getSpec(type);
    if (!value || !spec || !spec->accepts(value.getSpec()))
      return failAt(op, noun + " " + Twine(index) + " is " + debugString(type) +
                            ", but got " +
                            (value ? value.getSpec().str() : "none"));
  }
  return Error::success();
}

static Expected<Tensor> runKernel(Operation *op,
                                  MutableArrayRef<Tensor> operands) {
  if (isa<GradOp, VjpOp, JvpOp>(op))
    return failAt(op, "must be expanded by --topos-autodiff first");
  std::optional<TensorSpec> spec;
  if (op->getNumResults() == 1)
    spec = getSpec(op->getResult(0).getType());
  if (isa_and_present<ToposDialect>(op->getDialect())) {
    if (!spec || !spec->isStatic() ||
        !llvm::all_of(op->getOperandTypes(), isStaticType))
      return failAt(op, "needs static shapes to be run");
    return runToposOp(op, *spec, operands);
  }
  if (spec &&
      isa_and_present<arith::ArithDialect, math::MathDialect>(op->getDialect()))
    return runArithOrMathOp(op, *spec, operands);
  if (spec && isa_and_present<tensor::TensorDialect>(op->getDialect()))
    return runTensorOp(op, *spec, operands);
  return refuse(op);
}

namespace {
/// Recursion is refused, so each value has one instance at a time, and one
/// table serves all calls.
class Interpreter {
public:
  Expected<Tensors> run(Operation *op, Tensors operands);
  Expected<Tensors> call(func::FuncOp function, Tensors arguments);

private:
  /// Returns the terminator's operands.
  Expected<Tensors> run(Block &block, Tensors arguments);
  Expected<Tensors> runFor(scf::ForOp op, Tensors operands);
  Expected<Tensors> runWhile(scf::WhileOp op, Tensors carries);
  std::string describeFailure(cf::AssertOp check) const;
  void findLastUses(Block &block);
  void releaseAfter(Operation *op);

  DenseMap<Value, Tensor> values;
  /// The values of its block that each op is the last to need.
  DenseMap<Operation *, SmallVector<Value, 2>> lastUses;
  /// The left operand of each comparison of scalars that a check tests.
  DenseMap<Value, int64_t> compared;
  DenseSet<Block *> analyzed;
  DenseSet<Operation *> activeFunctions;
  SymbolTableCollection symbols;
  int nesting = 0;
};
} // namespace

void Interpreter::findLastUses(Block &block) {
  auto record = [&](Value value, Operation *last) {
    for (Operation *user : value.getUsers()) {
      user = block.findAncestorOpInBlock(*user);
      if (user && last->isBeforeInBlock(user))
        last = user;
    }
    lastUses[last].push_back(value);
  };
  for (Value argument : block.getArguments())
    record(argument, &block.front());
  for (Operation &op : block)
    for (Value result : op.getResults())
      record(result, &op);
}

void Interpreter::releaseAfter(Operation *op) {
  auto found = lastUses.find(op);
  if (found != lastUses.end())
    for (Value value : found->second)
      values.erase(value);
}

Expected<Tensors> Interpreter::run(Block &block, Tensors arguments) {
  llvm::SaveAndRestore deeper(nesting, nesting + 1);
  if (nesting > kMaxNesting)
    return failAt(block.getParentOp(), "is nested in more than " +
                                           Twine(kMaxNesting) +
                                           " calls and regions");
  if (analyzed.insert(&block).second)
    findLastUses(block);
  for (auto [argument, value] : llvm::zip(block.getArguments(), arguments))
    values[argument] = std::move(value);

  for (Operation &op : block) {
    Tensors operands;
    for (Value operand : op.getOperands()) {
      operands.push_back(values.lookup(operand));
      if (!operands.back())
        return failAt(&op, "uses a value that was not given");
    }
    // Letting go first allows the op to write over an operand.
    if (op.getNumRegions() == 0)
      releaseAfter(&op);
    if (isa<func::ReturnOp, scf::YieldOp, scf::ConditionOp>(op))
      return operands;

    Expected<Tensors> results = run(&op, std::move(operands));
    if (!results)
      return results;
    if (Error error = checkValues(&op, "result", op.getResultTypes(), *results))
      return error;
    for (auto [result, value] : llvm::zip(op.getResults(), *results))
      values[result] = std::move(value);
    releaseAfter(&op);
  }
  return refuse(block.getParentOp());
}

Expected<Tensors> Interpreter::call(func::FuncOp function, Tensors arguments) {
  if (function.isExternal())
    return failAt(function, "@" + function.getName() + " has no body");
  if (!activeFunctions.insert(function).second)
    return failAt(function, "@" + function.getName() +
                                " calls itself, and recursion is refused");
  Expected<Tensors> results = run(function.front(), std::move(arguments));
  activeFunctions.erase(function);
  return results;
}

Expected<Tensors> Interpreter::runFor(scf::ForOp op, Tensors operands) {
  // Two more bits hold a sign, and any sum of two bounds.
  auto getBound = [&](int position) {
    APInt bits = readBits(operands[position], 0);
    return op.getUnsignedCmp() ? bits.zext(66) : bits.sext(66);
  };
  APInt lower = getBound(0), upper = getBound(1), step = getBound(2);
  if (!step.isStrictlyPositive())
    return failAt(op, "has a step that is not positive");
  TensorSpec counterSpec = operands[0].getSpec();
  Tensors carries = std::move(operands);
  carries.erase(carries.begin(), carries.begin() + 3);

  for (APInt i = lower; i.slt(upper); i += step) {
    Expected<Tensor> counter = Tensor::allocate(counterSpec);
    if (!counter)
      return counter.takeError();
    writeBits(*counter, 0, i.trunc(64).getZExtValue());
    carries.insert(carries.begin(), std::move(*counter));
    Expected<Tensors> next = run(*op.getBody(), std::move(carries));
    if (!next)
      return next;
    carries = std::move(*next);
  }
  return carries;
}

Expected<Tensors> Interpreter::runWhile(scf::WhileOp op, Tensors carries) {
  while (true) {
    Expected<Tensors> passed = run(*op.getBeforeBody(), std::move(carries));
    if (!passed)
      return passed;
    bool goesOn = readInteger(passed->front());
    passed->erase(passed->begin());
    if (!goesOn)
      return passed;
    Expected<Tensors> next = run(*op.getAfterBody(), std::move(*passed));
    if (!next)
      return next;
    carries = std::move(*next);
  }
}

/// As in compiled code, "{}" stands for the left side of the comparison.
std::string Interpreter::describeFailure(cf::AssertOp check) const {
  std::string message = check.getMsg().str();
  if (size_t blank = message.find("{}"); blank != std::string::npos)
    message.replace(blank, 2, std::to_string(compared.lookup(check.getArg())));
  return message;
}

Expected<Tensors> Interpreter::run(Operation *op, Tensors operands) {
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return runFor(loop, std::move(operands));
  if (auto loop = dyn_cast<scf::WhileOp>(op))
    return runWhile(loop, std::move(operands));
  if (isa<scf::IfOp>(op)) {
    Region &taken = op->getRegion(readInteger(operands[0]) ? 0 : 1);
    return taken.empty() ? Tensors() : run(taken.front(), {});
  }
  if (isa<scf::ExecuteRegionOp>(op))
    return run(op->getRegion(0).front(), {});
  if (auto check = dyn_cast<cf::AssertOp>(op)) {
    if (!readInteger(operands[0]))
      return llvm::createStringError(describeFailure(check));
    return Tensors();
  }
  if (auto site = dyn_cast<func::CallOp>(op)) {
    auto callee =
        symbols.lookupNearestSymbolFrom<func::FuncOp>(op, site.getCalleeAttr());
    return callee ? call(callee, std::move(operands)) : refuse(op);
  }
  if (isa<arith::CmpIOp>(op) &&
      llvm::any_of(op->getUsers(), llvm::IsaPred<cf::AssertOp>))
    compared[op->getResult(0)] = readBits(operands[0], 0).getSExtValue();
  Expected<Tensor> result = runKernel(op, operands);
  if (!result)
    return result.takeError();
  return Tensors{std::move(*result)};
}

Expected<Tensors> topos::evaluate(Operation *op, ArrayRef<Tensor> operands) {
  if (Error error = checkValues(op, "operand", op->getOperandTypes(), operands))
    return error;
  return Interpreter().run(op, operands);
}

Expected<Tensors> topos::interpret(func::FuncOp function,
                                   ArrayRef<Tensor> arguments) {
  if (Error error = checkValues(function, "argument",
                                function.getArgumentTypes(), arguments))
    return error;
  Expected<Tensors> results = Interpreter().call(function, arguments);
  if (!results)
    return results;

  // No argument is overwritten until every result has storage of its own.
  SmallVector<std::pair<Tensor *, const Tensor *>> overwrites;
  for (auto [index, result] : llvm::enumerate(*results)) {
    if (Error error = makeWritable(std::move(result)).moveInto(result))
      return error;
    auto position =
        function.getResultAttrOfType<IntegerAttr>(index, attr::kInPlace);
    if (!position)
      continue;
    const Tensor &argument = arguments[position.getInt()];
    if (argument.getSpec() != result.getSpec())
      return failAt(function, "cannot write " + result.getSpec().str() +
                                  " over " + argument.getSpec().str());
    overwrites.emplace_back(&result, &argument);
  }
  for (auto [result, argument] : overwrites) {
    std::memcpy(argument->getData(), result->getData(), result->getByteSize());
    *result = *argument;
  }
  return results;
}
