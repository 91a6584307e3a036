//===- Module.cpp - Fuzzes the dialect's syntax, verifiers and bytecode ---===//
//
// The input is text. Bytecode is read in a child process, out of the fuzzer's
// sight, so the dialect's part in it is reached by writing each module that
// parses.
//
//===----------------------------------------------------------------------===//

#include "Fuzzer.h"
#include "topos/Dialect/Dialect.h"
#include "topos/Execution/Source.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Support/DebugStringHelper.h"

#include <optional>

using namespace mlir;

/// A context takes far longer to make than an input to parse, but only grows.
static MLIRContext &getContext() {
  static std::optional<MLIRContext> context;
  static unsigned uses = 0;
  if (uses++ % 1000 == 0)
    context.emplace(MLIRContext::Threading::DISABLED)
        .loadDialect<func::FuncDialect, topos::ToposDialect>();
  return *context;
}

void topos::fuzz(StringRef input) {
  // A resource gets a new name each time that one context reads it.
  if (isBytecode({input, "input"}) || input.contains("dense_resource"))
    return;
  MLIRContext &context = getContext();
  auto module =
      llvm::expectedToOptional(parseModule({input, "input"}, context));
  if (!module)
    return;

  std::string text = debugString(**module), bytecode;
  llvm::raw_string_ostream stream(bytecode);
  require(succeeded(writeBytecodeToFile(**module, stream)),
          "a module can be written");
  for (StringRef written : {text, bytecode})
    require(debugString(*reread(parseModule({written, "written"}, context))) ==
                text,
            "a module comes back the same");
}
