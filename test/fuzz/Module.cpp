//===- Module.cpp - Fuzzes the dialect's syntax, verifiers and bytecode ---===//
//
// The input is text. MLIR's reader trusts bytecode to be undamaged, so the
// dialect's part in it is reached by writing each module that parses.
//
//===----------------------------------------------------------------------===//

#include "Fuzzer.h"
#include "topos/Dialect/Dialect.h"
#include "topos/Execution/Source.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Support/DebugStringHelper.h"

using namespace mlir;

void topos::fuzz(StringRef input) {
  if (isBytecode({input, "input"}))
    return;
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<func::FuncDialect, ToposDialect>();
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
