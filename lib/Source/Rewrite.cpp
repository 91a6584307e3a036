//===- Rewrite.cpp - Bytecode that is safe to read ------------------------===//
//
// MLIR's reader trusts the counts and indices in its input. On a damaged file
// it may crash, loop, exhaust memory, or write out of bounds and go on. So it
// is not enough that a trial survives: only a child process ever reads the
// user's bytes, and the host reads what MLIR's writer made of them.
//
//===----------------------------------------------------------------------===//

#include "Source/Rewrite.h"
#include "Source/Scanners.h"
#include "Support/ChildProcess.h"
#include "Support/Diagnostics.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"

#include <algorithm>

using namespace mlir;
using namespace topos;
using llvm::Error;
using llvm::Expected;

namespace {
/// The last byte of the child's answer, which tells what the others are.
enum class Answer : char { Bytecode, PastLimit, Diagnostics };
} // namespace

/// The reader takes the data of a dense attribute to be as long as its type.
static LogicalResult checkDenseData(Operation *root) {
  AttrTypeWalker walker;
  walker.addWalk([&](DenseIntOrFPElementsAttr dense) {
    bool isSplat = false;
    return WalkResult(success(DenseElementsAttr::isValidRawBuffer(
        dense.getType(), dense.getRawData(), isSplat)));
  });
  walker.addWalk([&](DenseArrayAttr array) {
    return WalkResult(DenseArrayAttr::verify(
        [&] { return root->emitError(); }, array.getElementType(),
        array.getSize(), array.getRawData()));
  });
  WalkResult result = root->walk([&](Operation *op) -> WalkResult {
    if (walker.walk(op->getAttrDictionary()).wasInterrupted())
      return op->emitOpError("has an attribute whose data does not fit it");
    return success();
  });
  return failure(result.wasInterrupted());
}

/// Unlike the parser, the reader verifies no attribute or type that it makes.
static LogicalResult checkAsText(Operation *root) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  root->print(stream, OpPrintingFlags()
                          .printGenericOpForm()
                          .enableDebugInfo(false)
                          .elideLargeElementsAttrs()
                          .elideLargeResourceString(0));
  Block block;
  return parseSourceString(text, &block,
                           {root->getContext(), /*verifyAfterParse=*/false});
}

/// Verifying all at once would wait for the context's threads, which a child
/// process lacks.
static LogicalResult verifyEachOp(Operation *root) {
  auto verifyOne = [](Operation *op) -> WalkResult {
    return verify(op, /*verifyRecursively=*/false);
  };
  return failure(root->walk(verifyOne).wasInterrupted());
}

/// The child's work. It frees nothing, since what is damaged may not survive
/// its destructor, and the process is about to end.
static std::string answer(llvm::MemoryBufferRef source, MLIRContext &context) {
  // The host hears of warnings when it reads the result.
  context.getDiagEngine().registerHandler([](Diagnostic &) {});
  auto sources = std::make_shared<llvm::SourceMgr>();
  sources->AddNewSourceBuffer(
      llvm::MemoryBuffer::getMemBuffer(source,
                                       /*RequiresNullTerminator=*/false),
      SMLoc());
  FallbackAsmResourceMap resources;
  ParserConfig config(&context, /*verifyAfterParse=*/false, &resources);
  BytecodeLimits limits(source, config);
  auto holder = ModuleOp::create(UnknownLoc::get(&context));

  std::string bytes;
  llvm::raw_string_ostream stream(bytes);
  auto rewrite = [&]() -> LogicalResult {
    Block *ops = holder.getBody();
    if (failed(readBytecodeFile(sources, ops, config)))
      return failure();
    if (!llvm::hasSingleElement(*ops))
      return holder.emitError("expected one op at the top level");
    Operation *root = &ops->front();
    if (failed(limits.check(root)) || failed(checkDenseData(root)) ||
        failed(verifyEachOp(holder)) ||
        failed(writeBytecodeToFile(root, stream, {resources})))
      return failure();
    return checkAsText(root);
  };
  Error error = captureErrors(&context, rewrite, sources.get());
  if (!error) {
    bytes += static_cast<char>(Answer::Bytecode);
    return bytes;
  }
  std::string diagnostics = toString(std::move(error));
  if (!limits.getRefusal().empty())
    return limits.getRefusal() + static_cast<char>(Answer::PastLimit);
  return diagnostics + static_cast<char>(Answer::Diagnostics);
}

/// Many times what a valid file of `size` bytes takes. Ops grow a hundredfold
/// in memory, but a file of gigabytes holds weights, which are only copied.
static ChildBudget getBudget(uint64_t size) {
  constexpr uint64_t kMebibyte = 1 << 20;
  return {256 * kMebibyte + 8 * size + std::min(1024 * size, 8192 * kMebibyte),
          20 + std::min<uint64_t>(size / 10'000, 600)};
}

Expected<std::string> topos::rewriteBytecode(llvm::MemoryBufferRef source,
                                             MLIRContext &context) {
  StringRef file = source.getBufferIdentifier();
  Expected<std::optional<std::string>> answered =
      runInChild([&] { return answer(source, context); },
                 getBudget(source.getBufferSize()));
  if (!answered)
    return llvm::createStringError("cannot read the bytecode of '" + file +
                                   "': " + toString(answered.takeError()));
  if (!*answered)
    return llvm::createStringError(
        file + ": error: the bytecode is damaged: reading it crashed, or took "
               "far too much memory or time");

  std::string bytes = std::move(**answered);
  auto kind = static_cast<Answer>(bytes.back());
  bytes.pop_back();
  if (kind == Answer::Bytecode)
    return bytes;
  if (kind == Answer::PastLimit)
    return llvm::make_error<LimitError>(file, bytes);
  return llvm::createStringError(
      file + ": error: the bytecode is damaged or unsupported\n" + bytes);
}
