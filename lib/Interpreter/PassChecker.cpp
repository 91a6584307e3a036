//===- PassChecker.cpp - Finds the pass that changes a result -------------===//

#include "Interpreter/PassChecker.h"

#include "Tensor/BuiltinTypes.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassInstrumentation.h"

#include <memory>
#include <utility>

using namespace mlir;
using namespace topos;
using llvm::Error;
using llvm::Expected;

namespace {
/// What one run of the function gave.
struct Outcome {
  std::vector<Tensor> results;
  std::optional<std::string> failure;
  Observations observations;
};

class Checker {
public:
  Checker(func::FuncOp entry, ArrayRef<Tensor> arguments, NativeCaller native)
      : module(entry->getParentOfType<ModuleOp>()),
        name(entry.getSymNameAttr()), resultTypes(entry.getResultTypes()),
        arguments(arguments), native(std::move(native)), fingerprint(module),
        outcome(run()) {}

  void checkAfter(Pass &pass);

  PassReport report;
  bool isOver = false;

private:
  std::optional<Outcome> run();
  Expected<std::vector<Tensor>> runOnCopies(func::FuncOp function,
                                            Observations &observations) const;
  void compare(Pass &pass, const Outcome &before, const Outcome &after);

  ModuleOp module;
  StringAttr name;
  ArrayRef<Type> resultTypes;
  ArrayRef<Tensor> arguments;
  NativeCaller native;
  /// The IR that was last seen, and its outcome if it could be run.
  OperationFingerPrint fingerprint;
  std::optional<Outcome> outcome;
  /// A pass on functions runs once for each, and is listed once.
  DenseSet<Pass *> listed;
};

/// Calls a checker after each pass of a pipeline, but not after the adaptors
/// that nest them, nor after the passes that a pass runs itself.
class Watcher : public PassInstrumentation {
public:
  explicit Watcher(std::weak_ptr<Checker> checker)
      : checker(std::move(checker)) {}

  void runBeforePass(Pass *pass, Operation *) override {
    if (!running && !pass->getName().ends_with("OpToOpPassAdaptor"))
      running = pass;
  }
  void runAfterPass(Pass *pass, Operation *) override {
    if (pass != running)
      return;
    running = nullptr;
    if (std::shared_ptr<Checker> live = checker.lock(); live && !live->isOver)
      live->checkAfter(*pass);
  }

private:
  /// The pass manager keeps this watcher after the check is done.
  std::weak_ptr<Checker> checker;
  Pass *running = nullptr;
};
} // namespace

static std::string getName(Pass &pass) {
  return (pass.getArgument().empty() ? pass.getName() : pass.getArgument())
      .str();
}

static bool mayReorderSums(Pass &pass) {
  std::string spelling;
  llvm::raw_string_ostream stream(spelling);
  pass.printAsTextualPipeline(stream);
  return StringRef(spelling).contains("numerics=fast");
}

/// A copy of `tensor` with the signedness of `type`. Lowering may take that
/// from a signature, and keep the bits.
static Expected<Tensor> copyAs(Type type, const Tensor &tensor) {
  TensorSpec spec = tensor.getSpec();
  Type element = getElementTypeOrSelf(type);
  if (element.isInteger(8 * getByteWidth(spec.elementType)) &&
      !isFloat(spec.elementType))
    spec.elementType = *toElementType(element);
  return Tensor::copyOf(spec, tensor.getData(), tensor.getByteSize());
}

static Expected<std::vector<Tensor>> copyAs(TypeRange types,
                                            ArrayRef<Tensor> tensors) {
  std::vector<Tensor> copies;
  for (auto [type, tensor] : llvm::zip_equal(types, tensors))
    if (Error error = copyAs(type, tensor).moveInto(copies.emplace_back()))
      return error;
  return copies;
}

Expected<std::vector<Tensor>>
Checker::runOnCopies(func::FuncOp function, Observations &observations) const {
  Expected<std::vector<Tensor>> copies =
      copyAs(function.getArgumentTypes(), arguments);
  if (!copies)
    return copies;
  Expected<std::vector<Tensor>> results =
      interpret(function, *copies, &observations, native);
  if (!results)
    return results;
  return copyAs(resultTypes, *results);
}

std::optional<Outcome> Checker::run() {
  report.refusal.clear();
  // Buffers change the signature, since results become arguments.
  auto function = module.lookupSymbol<func::FuncOp>(name);
  if (!function || function.getNumResults() != resultTypes.size() ||
      function.getNumArguments() != arguments.size() ||
      llvm::any_of(llvm::concat<const Type>(function.getArgumentTypes(),
                                            function.getResultTypes()),
                   llvm::IsaPred<BaseMemRefType>))
    return std::nullopt;

  Outcome next;
  Error error = runOnCopies(function, next.observations).moveInto(next.results);
  if (error.isA<Refusal>()) {
    report.refusal = toString(std::move(error));
    return std::nullopt;
  }
  if (error)
    next.failure = toString(std::move(error));
  return next;
}

void Checker::compare(Pass &pass, const Outcome &before, const Outcome &after) {
  // Checks may be hoisted, which changes the first of several to fail.
  if (before.failure && after.failure)
    return;
  std::string description;
  if (before.failure)
    description = "the function no longer fails with " + *before.failure;
  else if (after.failure)
    description = "the function now fails with " + *after.failure;
  else if (std::optional<Difference> difference = findLargestDifference(
               {"before", before.results}, {"after", after.results}))
    description = difference->place;
  else
    return;

  if (mayReorderSums(pass) &&
      (before.observations.hasRoundedSum || after.observations.hasRoundedSum))
    report.reordered.push_back({getName(pass), description});
  else
    report.fault = {getName(pass), description};
}

void Checker::checkAfter(Pass &pass) {
  bool hasStarted = outcome.has_value();
  if (OperationFingerPrint now(module); now != fingerprint) {
    fingerprint = now;
    std::optional<Outcome> before = std::exchange(outcome, run());
    if (before && outcome)
      compare(pass, *before, *outcome);
  }
  isOver = hasStarted && (!outcome || report.fault);
  if (!hasStarted)
    return;
  if (!isOver && listed.insert(&pass).second)
    report.checked.push_back(getName(pass));
}

FailureOr<PassReport> topos::checkPasses(PassManager &passes,
                                         func::FuncOp entry,
                                         ArrayRef<Tensor> arguments,
                                         const NativeCaller &native) {
  auto module = entry->getParentOfType<ModuleOp>();
  auto checker = std::make_shared<Checker>(entry, arguments, native);
  passes.addInstrumentation(std::make_unique<Watcher>(checker));
  // No pass may change one function while the interpreter reads another.
  MLIRContext *context = module.getContext();
  bool hadThreads = context->isMultithreadingEnabled();
  context->disableMultithreading();
  LogicalResult ran = passes.run(module);
  context->enableMultithreading(hadThreads);
  if (failed(ran) && !checker->report.fault)
    return failure();
  return std::move(checker->report);
}
