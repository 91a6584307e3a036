//===- topos-lsp-server.cpp - A language server that knows Topos ----------===//

#include "Tool.h"

#include "mlir/Tools/mlir-lsp-server/MlirLspServerMain.h"
#include "llvm/Support/LogicalResult.h"
#include "llvm/Support/thread.h"

#include <optional>

using namespace llvm;

/// Documents reach MLIR's parser without passing our check of their nesting, so
/// give it room to recurse. Only the pages that it touches cost memory.
static constexpr std::optional<unsigned> kStackBytes = 512 << 20;

int main(int argc, char **argv) {
  return topos::runTool(argc, argv, "topos-lsp-server", [&](auto &registry) {
    cl::HideUnrelatedOptions(ArrayRef<const cl::OptionCategory *>());
    bool passed = false;
    thread(kStackBytes, [&] {
      passed = succeeded(mlir::MlirLspServerMain(argc, argv, registry));
    }).join();
    return passed ? Error::success() : createStringError("");
  });
}
