//===- CheckPasses.cpp - What --check-passes does -------------------------===//

#include "Interpreter/PassChecker.h"
#include "NativeFunctions.h"
#include "Pipelines/Pipelines.h"
#include "Reports.h"
#include "Support/Diagnostics.h"
#include "Support/Printable.h"
#include "topos/Dialect/Passes.h"

#include "mlir/Pass/Pass.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace topos;
using llvm::Error;
using llvm::Expected;

namespace {
/// Gives the entry its arguments' shapes, as a pass so that it is checked too.
struct SpecializePass : PassWrapper<SpecializePass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(SpecializePass)

  SpecializePass(func::FuncOp entry, ArrayRef<Tensor> arguments)
      : entry(entry), arguments(arguments) {}

  StringRef getArgument() const override { return "specialize"; }

  void runOnOperation() override {
    SmallVector<Type> types(entry.getArgumentTypes());
    for (auto [type, argument] : llvm::zip_equal(types, arguments))
      if (auto tensor = dyn_cast<TensorType>(type))
        type = tensor.clone(argument.getShape());
    if (!llvm::equal(types, entry.getArgumentTypes()) &&
        failed(specializeFunction(entry, types)))
      signalPassFailure();
  }

  func::FuncOp entry;
  ArrayRef<Tensor> arguments;
};
} // namespace

Expected<std::string> topos::checkPipeline(func::FuncOp entry,
                                           ArrayRef<Tensor> arguments,
                                           const CompileOptions &options) {
  OwningOpRef<ModuleOp> module = entry->getParentOfType<ModuleOp>().clone();
  for (auto symbol : module->getOps<SymbolOpInterface>())
    symbol.setPrivate();
  entry = module->lookupSymbol<func::FuncOp>(entry.getSymNameAttr());
  entry.setPublic();

  PassManager passes(entry.getContext());
  passes.addPass(createSymbolDCEPass());
  if (options.argumentSpecs.size() == arguments.size())
    passes.addPass(std::make_unique<SpecializePass>(entry, arguments));
  buildPreparationPipeline(passes);
  buildCompilationPipeline(passes, options, Stage::Affine);
  FailureOr<PassReport> report;
  if (Error error = captureErrors(entry.getContext(), [&] {
        report = checkPasses(passes, entry, arguments,
                             makeNativeCaller(options.sharedLibs));
        return LogicalResult(report);
      }))
    return error;

  if (report->fault)
    return llvm::createStringError("the result differs after the pass " +
                                   report->fault->pass + ": " +
                                   report->fault->description);
  if (report->checked.empty())
    return llvm::createStringError("no pass can be checked: " +
                                   report->refusal);
  std::string text;
  for (const PassDifference &change : report->reordered)
    text += llvm::formatv("reordered_sums: {0} ({1})\n", change.pass,
                          change.description);
  text += llvm::formatv("checked_passes: {0} (from {1} to {2})\n",
                        report->checked.size(), report->checked.front(),
                        report->checked.back());
  if (!report->refusal.empty())
    text += "stopped_at: " + toPrintable(report->refusal) + "\n";
  return text;
}
