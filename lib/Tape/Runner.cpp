//===- Runner.cpp - Interprets a function, or compiles it -----------------===//

#include "Tape/Runner.h"

#include "Autodiff/Core/Rewrites.h"
#include "Support/Diagnostics.h"
#include "Tape/Constants.h"
#include "Tensor/BuiltinTypes.h"
#include "topos/Dialect/Ops.h"
#include "topos/Interpreter/Interpreter.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace topos;
using namespace topos::detail;
using llvm::Error;
using llvm::Expected;

/// Enough for a step that updates each shape of parameter by itself.
static constexpr size_t kMostKnown = 64;

static double getVolume(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && tensor.hasStaticShape() ? tensor.getNumElements() : 1;
}

double topos::detail::estimateWork(Operation *op) {
  double work = 0;
  for (Type type : op->getResultTypes())
    work += getVolume(type);
  if (auto product = dyn_cast<MatmulOp>(op))
    return work *
           cast<ShapedType>(product.getLhs().getType()).getShape().back();
  if (op->getNumOperands() != 0 && !isa<GatherOp, NarrowAtOp>(op))
    work = std::max(work, getVolume(op->getOperand(0).getType()));

  double trips = 1;
  if (auto loop = dyn_cast<scf::ForOp>(op))
    trips = getConstantIntValue(loop.getUpperBound()).value_or(1);
  for (Region &region : op->getRegions())
    for (Operation &inner : region.getOps())
      work += trips * estimateWork(&inner);
  return work;
}

static void updateType(func::FuncOp function) {
  Block &body = function.front();
  function.setType(FunctionType::get(function.getContext(),
                                     body.getArgumentTypes(),
                                     body.getTerminator()->getOperandTypes()));
}

/// Replaces each leaf of `function` by a further one of its `arguments`.
static Error passLeaves(func::FuncOp function, std::vector<Tensor> &arguments) {
  SmallVector<LeafOp> leaves;
  function.walk([&](LeafOp leaf) { leaves.push_back(leaf); });
  for (LeafOp leaf : leaves) {
    Expected<Tensor> elements = readLeaf(leaf.getValue());
    if (!elements)
      return elements.takeError();
    OpBuilder builder(leaf);
    Value value = function.front().addArgument(
        toBuiltinType(elements->getSpec(), leaf.getContext()), leaf.getLoc());
    if (value.getType() != leaf.getType())
      value = BroadcastOp::create(builder, leaf.getLoc(), value,
                                  cast<ShapedType>(leaf.getType()).getShape());
    arguments.push_back(std::move(*elements));
    leaf.replaceAllUsesWith(value);
    leaf.erase();
  }
  updateType(function);
  return Error::success();
}

Runner::Known &Runner::lookUp(ModuleOp module) {
  // The locations count, because a failed check names one.
  std::string text;
  llvm::raw_string_ostream stream(text);
  module->print(stream, OpPrintingFlags()
                            .printGenericOpForm()
                            .enableDebugInfo()
                            .useLocalScope()
                            .assumeVerified());
  auto found = llvm::find_if(
      known, [&](const Known &each) { return each.text == text; });
  if (found != known.end())
    known.splice(known.begin(), known, found);
  else
    known.emplace_front().text = std::move(text);
  if (known.size() > kMostKnown)
    known.pop_back();
  return known.front();
}

/// Leaves no function but `entry`'s, whose text then needs no name of another.
static Error inlineAll(PreparedEntry &entry) {
  if (llvm::hasSingleElement(entry.module->getOps()))
    return Error::success();
  SymbolTableCollection symbols;
  InliningOptions options;
  options.keepCustomRules = options.keepCheckpoints = false;
  if (Error error = captureErrors(entry.module->getContext(), [&] {
        return inlineCalls(entry.function.front(), symbols, options);
      }))
    return error;
  if (SymbolTable::getSymbolUses(entry.function)->empty())
    for (Operation &op : llvm::make_early_inc_range(entry.module->getOps()))
      if (&op != entry.function)
        op.erase();
  return Error::success();
}

Expected<std::vector<Tensor>> Runner::run(PreparedEntry &entry,
                                          std::vector<Tensor> arguments) {
  func::FuncOp function = entry.function;
  updateType(function);
  if (Error error = inlineAll(entry))
    return error;
  double work = estimateWork(function);
  bool givesTensors =
      llvm::all_of(function.getResultTypes(), llvm::IsaPred<TensorType>);
  if (work < kWorthLookingUp || !givesTensors)
    return interpret(function, arguments);

  if (Error error = passLeaves(function, arguments))
    return error;
  Known &same = lookUp(*entry.module);
  same.work += work;
  if (same.work < kWorthCompiling)
    return interpret(function, arguments);
  if (!same.code) {
    CompileOptions options;
    options.entry = function.getName();
    options.numerics = Numerics::Exact;
    options.interruptible = true;
    if (Error error = CompiledFunction::compile(*entry.module, options)
                          .moveInto(same.code))
      return error;
  }
  return same.code->call(arguments);
}
