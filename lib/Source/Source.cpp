//===- Source.cpp - Reading MLIR that users wrote -------------------------===//

#include "topos/Execution/Source.h"
#include "Source/Rewrite.h"
#include "Source/SourceLimits.h"
#include "Support/Diagnostics.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/FileSystem.h"

#include <string>
#include <utility>

using namespace mlir;
using namespace topos;
using llvm::Error;
using llvm::Expected;
using llvm::MemoryBuffer;

/// The reader wants bytecode to be aligned like the resources in it.
static Expected<std::unique_ptr<MemoryBuffer>> copyAligned(StringRef bytes,
                                                           StringRef name) {
  auto copy = llvm::WritableMemoryBuffer::getNewUninitMemBuffer(
      bytes.size(), name, llvm::Align(4096));
  if (!copy)
    return llvm::createStringError("cannot allocate " + Twine(bytes.size()) +
                                   " bytes for '" + name + "'");
  llvm::copy(bytes, copy->getBufferStart());
  return copy;
}

/// Returns a copy, which is aligned and null-terminated as the parsers need.
static Expected<std::unique_ptr<MemoryBuffer>>
normalize(llvm::MemoryBufferRef source) {
  StringRef text = source.getBuffer();
  StringRef name = source.getBufferIdentifier();
  if (isBytecode(source))
    return copyAligned(text, name);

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
  if (Error error = checkSourceLimits({text, name}))
    return error;
  return MemoryBuffer::getMemBufferCopy(text, name);
}

Expected<std::unique_ptr<MemoryBuffer>> topos::readSource(StringRef path) {
  auto file = MemoryBuffer::getFileOrSTDIN(path);
  if (!file)
    return llvm::createStringError("cannot read '" + path +
                                   "': " + file.getError().message());
  // A diagnostic opens its file again, which would block on a pipe.
  std::string name = (*file)->getBufferIdentifier().str();
  if (path != "-" && !llvm::sys::fs::is_regular_file(path))
    name = "<" + name + ">";
  return normalize({(*file)->getBuffer(), name});
}

static Error screen(std::unique_ptr<MemoryBuffer> &source,
                    MLIRContext &context) {
  if (!isBytecode(*source))
    return Error::success();
  Expected<std::string> bytes = rewriteBytecode(*source, context);
  if (!bytes)
    return bytes.takeError();
  return copyAligned(*bytes, source->getBufferIdentifier()).moveInto(source);
}

Error topos::screenBytecode(std::unique_ptr<MemoryBuffer> &source,
                            const DialectRegistry &registry) {
  if (!isBytecode(*source))
    return Error::success();
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  context.allowUnregisteredDialects();
  return screen(source, context);
}

Error topos::checkAttributeLimits(llvm::MemoryBufferRef source,
                                  const DialectRegistry &registry) {
  std::unique_ptr<MemoryBuffer> view =
      MemoryBuffer::getMemBuffer(source, /*RequiresNullTerminator=*/false);
  return screenBytecode(view, registry);
}

static Expected<OwningOpRef<ModuleOp>>
parse(Expected<std::unique_ptr<MemoryBuffer>> source, MLIRContext &context) {
  if (!source)
    return source.takeError();
  if (Error error = screen(*source, context))
    return error;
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
  return parse(normalize(source), context);
}

Expected<OwningOpRef<ModuleOp>> topos::readModule(StringRef path,
                                                  MLIRContext &context) {
  return parse(readSource(path), context);
}
