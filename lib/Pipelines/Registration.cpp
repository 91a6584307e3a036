//===- Registration.cpp - Everything a tool registers ---------------------===//

#include "topos/Pipelines/Registration.h"

#include "Pipelines/Pipelines.h"
#include "topos/Batching/Batcher.h"
#include "topos/Conversion/Passes.h"
#include "topos/Derivatives/Passes.h"
#include "topos/Derivatives/Rules.h"
#include "topos/Dialect/Dialect.h"
#include "topos/Dialect/Passes.h"
#include "topos/Simplify/Passes.h"

#include "mlir/IR/DialectRegistry.h"
#include "mlir/Pass/PassOptions.h"
#include "mlir/Pass/PassRegistry.h"

#include <mutex>

using namespace mlir;
using namespace topos;

void topos::registerDialects(DialectRegistry &registry) {
  registry.insert<ToposDialect>();
  registerAllDerivatives(registry);
  registerBatchingRules(registry);
  registerCodegenDialects(registry);
}

namespace {
struct PipelineOptions : PassPipelineOptions<PipelineOptions> {
  Option<Numerics> numerics{*this, "numerics", llvm::cl::desc("fast or exact"),
                            llvm::cl::init(Numerics::Fast),
                            getNumericsValues()};
  Option<std::string> cpu{
      *this, "cpu", llvm::cl::desc("An LLVM CPU name (default: the host)")};
  Option<std::string> triple{
      *this, "target",
      llvm::cl::desc("An LLVM target triple (default: the host)")};
  Option<unsigned> cores{*this, "cores",
                         llvm::cl::desc("The cores to cut the work for")};
};
} // namespace

static void registerPipeline(StringRef name, StringRef result, Stage last) {
  PassPipelineRegistration<PipelineOptions>(
      name, ("Differentiate, and compile to " + result).str(),
      [last](OpPassManager &pm, const PipelineOptions &given) {
        CodegenOptions options{given.numerics, given.cpu, given.triple};
        options.cores = given.cores;
        buildPreparationPipeline(pm);
        buildCompilationPipeline(pm, options, last);
      });
}

void topos::registerPasses() {
  // MLIR refuses a pipeline that is registered twice.
  static std::once_flag once;
  std::call_once(once, [] {
    registerSimplifyPasses();
    registerDialectPasses();
    registerConversionPasses();
    registerDerivativesPasses();
    registerCodegenPasses();
    registerPipeline("topos-to-schedule", "scheduled kernels", Stage::Schedule);
    registerPipeline("topos-to-affine", "loops over vectors", Stage::Affine);
    registerPipeline("topos-to-llvm", "the LLVM dialect", Stage::LLVM);
    PassPipelineRegistration<>("convert-topos-to-stablehlo",
                               "Differentiate, and convert to StableHLO",
                               [](OpPassManager &pm) {
                                 buildPreparationPipeline(pm);
                                 buildStableHLOPipeline(pm);
                               });
  });
}
