//===- geo-run.cpp - Differentiates, compiles and calls in one process ----===//

#include "Geo.h"

#include "mlir/Pass/PassManager.h"
#include "topos/Derivatives/Passes.h"
#include "topos/Execution/CompiledFunction.h"
#include "topos/Execution/Source.h"
#include "topos/Pipelines/Registration.h"
#include "topos/Tensor/IO.h"

#include <vector>

int main(int argc, char **argv) {
  llvm::ExitOnError check("geo-run: ");
  if (argc < 2)
    check(llvm::createStringError("usage: geo-run FILE 2xf32=1,2 ..."));

  mlir::DialectRegistry registry;
  registry.insert<geo::GeoDialect>();
  geo::registerDerivatives(registry);
  topos::registerDialects(registry);
  mlir::MLIRContext context(registry);
  auto module = check(topos::readModule(argv[1], context));

  mlir::PassManager passes(&context);
  passes.addPass(topos::createAutodiffPass());
  passes.addPass(geo::createLoweringPass());
  if (mlir::failed(passes.run(*module)))
    return 1;

  auto function = check(topos::CompiledFunction::compile(*module));
  std::vector<topos::Tensor> arguments;
  for (int i = 2; i < argc; ++i)
    arguments.push_back(check(topos::parseTensor(argv[i])));
  for (const topos::Tensor &result : check(function.call(arguments)))
    llvm::outs() << result << '\n';
}
