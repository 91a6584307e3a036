//===- Source.cpp - Reading MLIR that users wrote -------------------------===//

#include "topos/Execution/Source.h"
#include "Source/Screening.h"
#include "Support/Diagnostics.h"
#include "Tensor/Storage.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"

#include <string>
#include <utility>

using namespace mlir;
using namespace topos;
using llvm::Error;
using llvm::Expected;
using llvm::MemoryBuffer;

/// Returns a copy that is safe to parse.
static Expected<std::unique_ptr<MemoryBuffer>>
screen(llvm::MemoryBufferRef source, MLIRContext &context) {
  if (isBytecode(source))
    return screenBytecode(source, context);

  StringRef text = source.getBuffer();
  StringRef name = source.getBufferIdentifier();
  // This is what redirection writes in Windows PowerShell.
  std::string converted;
  ArrayRef<char> bytes(text.data(), text.size());
  if (llvm::hasUTF16ByteOrderMark(bytes)) {
    if (!llvm::convertUTF16ToUTF8String(bytes, converted))
      return llvm::createStringError("'" + name + "' is not valid UTF-16");
    text = converted;
  }
  text.consume_front("\xEF\xBB\xBF");
  // MLIR takes a null for a space, and would misread what is not text at all.
  if (text.contains('\0'))
    return llvm::createStringError("'" + name +
                                   "' is neither MLIR text nor MLIR bytecode");
  if (std::optional<Excess> refusal = checkTextLimits(text))
    return llvm::createStringError(
        llvm::formatv("{0}:{1}:{2}: error: {3}", name, refusal->line,
                      refusal->column, refusal->reason));
  return MemoryBuffer::getMemBufferCopy(text, name);
}

static Expected<std::unique_ptr<MemoryBuffer>>
screenFile(StringRef path, MLIRContext &context) {
  Expected<std::unique_ptr<MemoryBuffer>> file = openBinaryFile(path);
  if (!file)
    return file.takeError();
  // A diagnostic opens its file again, which would block on a pipe.
  std::string name = (*file)->getBufferIdentifier().str();
  if (path != "-" && !llvm::sys::fs::is_regular_file(path))
    name = "<" + name + ">";
  return screen({(*file)->getBuffer(), name}, context);
}

Expected<std::unique_ptr<MemoryBuffer>>
topos::readSource(StringRef path, const DialectRegistry &registry) {
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  context.allowUnregisteredDialects();
  return screenFile(path, context);
}

static Expected<OwningOpRef<ModuleOp>>
parse(Expected<std::unique_ptr<MemoryBuffer>> source, MLIRContext &context) {
  if (!source)
    return source.takeError();
  // Shared, since resources in bytecode go on pointing into the buffer.
  auto sources = std::make_shared<llvm::SourceMgr>();
  sources->AddNewSourceBuffer(std::move(*source), SMLoc());
  OwningOpRef<ModuleOp> module;
  auto read = [&] {
    module = parseSourceFile<ModuleOp>(sources, &context);
    return success(static_cast<bool>(module));
  };
  if (Error error = captureErrors(&context, read, sources.get()))
    return error;
  return module;
}

Expected<OwningOpRef<ModuleOp>> topos::parseModule(llvm::MemoryBufferRef source,
                                                   MLIRContext &context) {
  return parse(screen(source, context), context);
}

Expected<OwningOpRef<ModuleOp>> topos::readModule(StringRef path,
                                                  MLIRContext &context) {
  return parse(screenFile(path, context), context);
}
