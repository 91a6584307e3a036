//===- topos-lsp-server.cpp - A language server that knows Topos ----------===//

#include "MessageFilter.h"
#include "Tool.h"

#include "mlir/Tools/mlir-lsp-server/MlirLspServerMain.h"
#include "llvm/Support/LogicalResult.h"
#include "llvm/Support/SaveAndRestore.h"

#include <cstdio>

using namespace llvm;

static Error serve(int argc, char **argv, mlir::DialectRegistry &registry) {
  cl::HideUnrelatedOptions(ArrayRef<const cl::OptionCategory *>());
  // MLIR's server has no hook before it parses, and reads only `stdin`.
  topos::MessageFilter filter(stdin, outs(), registry);
  SaveAndRestore filtered(stdin, filter.getStream());
  if (failed(mlir::MlirLspServerMain(argc, argv, registry)))
    return createStringError("");
  return Error::success();
}

int main(int argc, char **argv) {
  return topos::runTool(argc, argv, "topos-lsp-server", [&](auto &registry) {
    return serve(argc, argv, registry);
  });
}
