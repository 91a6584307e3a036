//===- Diagnostics.cpp - MLIR's diagnostics as llvm::Error ----------------===//

#include "Support/Diagnostics.h"

#include "mlir/IR/Diagnostics.h"
#include "llvm/Support/raw_ostream.h"

#include <string>

using namespace mlir;

namespace {
struct ErrorPrinter : SourceMgrDiagnosticHandler {
  ErrorPrinter(llvm::SourceMgr &sources, MLIRContext *context,
               raw_ostream &stream)
      : SourceMgrDiagnosticHandler(sources, context, stream) {
    setHandler([this](Diagnostic &diagnostic) {
      if (diagnostic.getSeverity() != DiagnosticSeverity::Error)
        return failure();
      emitDiagnostic(diagnostic);
      return success();
    });
  }
};
} // namespace

llvm::Error topos::captureErrors(MLIRContext *context,
                                 function_ref<LogicalResult()> action,
                                 llvm::SourceMgr *sources) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  llvm::SourceMgr files;
  ErrorPrinter printer(sources ? *sources : files, context, stream);

  // The op may be a whole function, which would bury the message.
  bool printedOps = context->shouldPrintOpOnDiagnostic();
  context->printOpOnDiagnostic(false);
  LogicalResult result = action();
  context->printOpOnDiagnostic(printedOps);
  if (succeeded(result))
    return llvm::Error::success();
  return llvm::createStringError(text.empty() ? "failed without a diagnostic"
                                              : StringRef(text).rtrim());
}
