//===- AutodiffPass.cpp - Differentiates what is asked for ----------------===//

#include "Autodiff/Buffers/Buffers.h"
#include "Batching/Functions.h"
#include "Transforms/Requests.h"
#include "Transforms/Selection.h"
#include "Transforms/Silencer.h"
#include "topos/Autodiff/Interfaces.h"
#include "topos/Derivatives/Passes.h"
#include "topos/Derivatives/Rules.h"
#include "topos/Support/AttributeNames.h"

#include "llvm/ADT/StringSwitch.h"

#include <optional>
#include <string>

namespace topos {
#define GEN_PASS_DEF_AUTODIFFPASS
#include "topos/Derivatives/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos;

/// Returns the floating parameters or, if none is marked, all that is floating.
/// What is frozen counts as neither.
static SmallVector<int64_t> getDefaultWrt(FunctionOpInterface function) {
  SmallVector<int64_t> floating, parameters;
  bool hasParameters = false;
  for (auto [position, type] : llvm::enumerate(function.getArgumentTypes())) {
    if (function.getArgAttr(position, attr::kFrozen))
      continue;
    bool isParameter = !!function.getArgAttr(position, attr::kParameter);
    hasParameters |= isParameter;
    // An unranked tensor is listed so that it is refused, not passed over.
    auto tensor = dyn_cast<TensorType>(type);
    if (!getCotangentType(tensor ? tensor.getElementType() : type) &&
        !isFloatingBuffer(type))
      continue;
    floating.push_back(position);
    if (isParameter)
      parameters.push_back(position);
  }
  return hasParameters ? parameters : floating;
}

/// Whether the ops' own verifiers accept them. Says nothing if they do not.
static bool areValid(ArrayRef<Operation *> ops) {
  Silencer silencer(ops.front()->getContext());
  return llvm::all_of(ops, [](Operation *op) {
    return succeeded(op->getName().verifyInvariants(op)) &&
           succeeded(op->getName().verifyRegionInvariants(op));
  });
}

/// Makes `derivative` the same kind of op as `primal`, if that kind allows its
/// signature. An `llvm.func`, for one, has a single result.
static void adoptKind(func::FuncOp derivative, FunctionOpInterface primal,
                      SymbolTable &symbols) {
  Region &primalBody = primal.getFunctionBody();
  auto exit = llvm::find_if(primalBody, [](Block &block) {
    return block.back().hasTrait<OpTrait::ReturnLike>();
  });
  if (isa<func::FuncOp>(*primal) || exit == primalBody.end() ||
      !isa<FunctionType>(primal.getFunctionType()))
    return;

  OpBuilder builder(derivative);
  auto twin = cast<FunctionOpInterface>(builder.cloneWithoutRegions(*primal));
  twin.setName(derivative.getNameAttr());
  twin.setFunctionTypeAttr(derivative.getFunctionTypeAttr());
  twin.setArgAttrsAttr(derivative.getArgAttrsAttr());
  twin.setResAttrsAttr(derivative.getResAttrsAttr());
  twin.getFunctionBody().takeBody(derivative.getBody());

  Operation *ret = twin.front().getTerminator();
  builder.setInsertionPointAfter(ret);
  Operation *twinRet = builder.cloneWithoutRegions(exit->back());
  twinRet->setOperands(ret->getOperands());
  ret->remove();
  if (areValid({twin, twinRet})) {
    ret->erase();
    symbols.erase(derivative);
    symbols.insert(twin);
    return;
  }
  twinRet->erase();
  twin.front().push_back(ret);
  derivative.getBody().takeBody(twin.getFunctionBody());
  twin.erase();
}

namespace {
/// The derivative that one entry of `func` asks for.
struct Job {
  FunctionOpInterface function;
  SmallVector<int64_t> wrt;
  /// Empty functions that hold the promised names, so that nothing else that
  /// is added takes them.
  SmallVector<func::FuncOp, 2> placeholders;
};

struct AutodiffPass : topos::impl::AutodiffPassBase<AutodiffPass> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    Differentiator::getDependentDialects(registry);
    BatchedFunctions::getDependentDialects(registry);
  }

  void runOnOperation() override {
    Differentiator differentiator(chooseArithmetic);
    SmallVector<Job> jobs;
    if (failed(functionName.empty() ? expandOnly(differentiator)
                                    : expandAndAdd(differentiator, jobs)))
      signalPassFailure();
    for (Job &job : jobs)
      for (func::FuncOp placeholder : job.placeholders)
        placeholder.erase();
  }

  InFlightDiagnostic refuse() { return emitError(getOperation().getLoc()); }
  LogicalResult expandOnly(Differentiator &differentiator);
  LogicalResult expandAndAdd(Differentiator &differentiator,
                             SmallVectorImpl<Job> &jobs);
  LogicalResult plan(SelectedFunction selected, SymbolTable &symbols, Job &job);
};
} // namespace

LogicalResult AutodiffPass::expandOnly(Differentiator &differentiator) {
  if (!wrt.empty() || output != 0 || mode != "grad")
    return refuse() << "the options wrt, output and mode need func=NAME";
  return expandRequests(getOperation(), differentiator);
}

LogicalResult AutodiffPass::plan(SelectedFunction selected,
                                 SymbolTable &symbols, Job &job) {
  FunctionOpInterface function = job.function = selected.function;
  job.wrt = !selected.wrt.empty() ? selected.wrt
            : !wrt.empty()        ? llvm::to_vector(wrt)
                                  : getDefaultWrt(function);
  if (job.wrt.empty())
    return emitError(function.getLoc())
           << "@" << function.getName()
           << " has no floating argument to differentiate with respect to";

  SmallVector<StringRef, 2> suffixes = {mode};
  if (mode == "split")
    suffixes = {"forward", "backward"};
  for (StringRef suffix : suffixes) {
    std::string name = (function.getName() + "_" + suffix).str();
    for (int64_t position : selected.wrt)
      name += "_" + std::to_string(position);
    if (Operation *existing = symbols.lookup(name))
      return emitError(existing->getLoc())
             << "cannot add @" << name << ": the name is taken";
    job.placeholders.push_back(func::FuncOp::create(
        function.getLoc(), name, FunctionType::get(&getContext(), {}, {})));
    symbols.insert(job.placeholders.back(), function->getIterator());
  }
  return success();
}

LogicalResult AutodiffPass::expandAndAdd(Differentiator &differentiator,
                                         SmallVectorImpl<Job> &jobs) {
  auto kind = llvm::StringSwitch<std::optional<DerivativeMode>>(mode)
                  .Case("grad", DerivativeMode::Grad)
                  .Case("vjp", DerivativeMode::Vjp)
                  .Case("jvp", DerivativeMode::Jvp)
                  .Case("split", DerivativeMode::Split)
                  .Default(std::nullopt);
  if (!kind)
    return refuse() << "unknown mode '" << mode
                    << "'; expected grad, vjp, jvp or split";
  if (output != 0 && kind != DerivativeMode::Grad)
    return refuse() << "output applies only to mode=grad; mode=" << mode
                    << " covers every floating result";

  auto getSymbols = [&](Operation *function) -> SymbolTable & {
    return differentiator.getSymbolTables().getSymbolTable(
        function->getParentOp());
  };
  FailureOr<SmallVector<SelectedFunction>> selection =
      selectFunctions(getOperation(), functionName);
  if (failed(selection))
    return failure();
  for (const SelectedFunction &selected : *selection)
    if (failed(
            plan(selected, getSymbols(selected.function), jobs.emplace_back())))
      return failure();
  if (failed(expandRequests(getOperation(), differentiator)))
    return failure();

  for (Job &job : jobs) {
    auto added =
        differentiator.addDerivative(job.function, *kind, job.wrt, output);
    if (failed(added))
      return failure();
    SymbolTable &symbols = getSymbols(job.function);
    for (auto [derivative, placeholder] :
         llvm::zip_equal(*added, std::exchange(job.placeholders, {}))) {
      StringAttr name = placeholder.getNameAttr();
      symbols.erase(placeholder);
      symbols.remove(derivative);
      derivative.setName(name);
      symbols.insert(derivative);
      adoptKind(derivative, job.function, symbols);
    }
  }
  return success();
}
