//===- Bytecode.cpp - Bytecode that is safe to read -----------------------===//
//
// MLIR's reader trusts the counts and indices in its input. On a damaged file
// it may crash, loop, exhaust memory, or write out of bounds and go on. So it
// is not enough that a trial survives: only a child process ever reads the
// user's bytes, and the host reads what MLIR's writer made of them.
//
//===----------------------------------------------------------------------===//

#include "Source/Screening.h"
#include "Support/ChildProcess.h"
#include "Support/Diagnostics.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Support/DebugStringHelper.h"

#include <algorithm>

using namespace mlir;
using namespace topos;
using llvm::createStringError;
using llvm::Error;
using llvm::Expected;
using llvm::MemoryBuffer;

namespace {
/// The size of an attribute or a type if it were written with no aliases.
struct Extent {
  int height = 0;
  int64_t parts = 0;
};
} // namespace

/// Applies `walker` to the location, attributes and types of `op`.
static void walkElements(Operation *op, AttrTypeWalker &walker) {
  walker.walk(LocationAttr(op->getLoc()));
  for (NamedAttribute attribute : op->getAttrDictionary())
    walker.walk(attribute.getValue());
  for (Type type : op->getResultTypes())
    walker.walk(type);
  for (Region &region : op->getRegions()) {
    for (Block &block : region) {
      for (BlockArgument argument : block.getArguments()) {
        walker.walk(LocationAttr(argument.getLoc()));
        walker.walk(argument.getType());
      }
    }
  }
}

static bool hasRegionsDeeperThan(Operation &op, int depth) {
  return llvm::any_of(op.getRegions(), [&](Region &region) {
    return depth == 0 || llvm::any_of(region.getOps(), [&](Operation &nested) {
             return hasRegionsDeeperThan(nested, depth - 1);
           });
  });
}

/// The reader takes the data of a dense attribute to be as long as its type.
static bool hasFittingData(Attribute attribute) {
  bool isSplat = false;
  if (auto dense = dyn_cast<DenseIntOrFPElementsAttr>(attribute))
    return DenseElementsAttr::isValidRawBuffer(dense.getType(),
                                               dense.getRawData(), isSplat);
  auto array = dyn_cast<DenseArrayAttr>(attribute);
  return !array ||
         succeeded(DenseArrayAttr::verify([] { return InFlightDiagnostic(); },
                                          array.getElementType(),
                                          array.getSize(), array.getRawData()));
}

/// Says why `root` is not safe to print or to walk, or is empty.
static std::string findFault(Operation *root) {
  if (hasRegionsDeeperThan(*root, kDeepestNesting))
    return tooDeep("regions");

  std::string fault;
  DenseMap<const void *, Extent> extents;
  auto measure = [&](auto element) {
    Extent whole;
    auto include = [&](auto subElement) {
      Extent part = extents.lookup(subElement.getAsOpaquePointer());
      whole.height = std::max(whole.height, part.height + 1);
      whole.parts += part.parts + 1;
    };
    element.walkImmediateSubElements(include, include);
    if (whole.height > kDeepestNesting)
      fault = tooDeep("attributes, types or locations");
    else if (whole.parts > kLargestExpansion)
      fault = "an attribute, type or location expands to more than " +
              std::to_string(kLargestExpansion) + " others";
    else
      extents[element.getAsOpaquePointer()] = whole;
  };
  // It visits each element once, after its parts.
  AttrTypeWalker walker;
  walker.addWalk([&](Type type) { measure(type); });
  walker.addWalk([&](Attribute attribute) {
    measure(attribute);
    if (!hasFittingData(attribute))
      fault = "the bytecode is damaged: it has an attribute whose data does "
              "not fit it";
    // Bytecode holds these as text.
    if (isa<AffineMapAttr, IntegerSetAttr>(attribute))
      if (auto refusal = checkTextLimits(debugString(attribute)))
        fault = refusal->reason;
  });
  root->walk([&](Operation *op) { walkElements(op, walker); });
  return fault;
}

/// The reader tries an entry again for each few levels below it, which takes
/// quadratic time, and for ever if damage has made the entry hold itself.
/// Within the limit it needs fewer tries than this: few of a large file's bytes
/// are entries, and few of those are deep.
static int64_t getMostTries(int64_t size) {
  return std::min(size * kDeepestNesting / 2, size + (1 << 25));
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

/// The reader wants bytecode to be aligned like the resources in it.
static Expected<std::unique_ptr<MemoryBuffer>> copyAligned(StringRef bytes,
                                                           StringRef name) {
  auto copy = llvm::WritableMemoryBuffer::getNewUninitMemBuffer(
      bytes.size(), name, llvm::Align(4096));
  if (!copy)
    return createStringError("cannot allocate " + Twine(bytes.size()) +
                             " bytes for '" + name + "'");
  llvm::copy(bytes, copy->getBufferStart());
  return copy;
}

/// The child's work. It frees no op, since what is damaged may not survive its
/// destructor, and the process is about to end.
static Expected<std::string> rewrite(llvm::MemoryBufferRef source,
                                     MLIRContext &context) {
  // The host hears of warnings when it reads the result.
  context.getDiagEngine().registerHandler([](Diagnostic &) {});
  auto copy = copyAligned(source.getBuffer(), source.getBufferIdentifier());
  if (!copy)
    return copy.takeError();
  auto sources = std::make_shared<llvm::SourceMgr>();
  sources->AddNewSourceBuffer(std::move(*copy), SMLoc());
  FallbackAsmResourceMap resources;
  ParserConfig config(&context, /*verifyAfterParse=*/false, &resources);
  int64_t triesLeft = getMostTries(source.getBufferSize());
  auto countTry = [&](auto &&...) { return success(--triesLeft >= 0); };
  config.getBytecodeReaderConfig().attachAttributeCallback(countTry);
  config.getBytecodeReaderConfig().attachTypeCallback(countTry);

  std::string bytes, fault;
  llvm::raw_string_ostream stream(bytes);
  auto readAndWrite = [&]() -> LogicalResult {
    auto holder = ModuleOp::create(UnknownLoc::get(&context));
    Block *ops = holder.getBody();
    if (failed(readBytecodeFile(sources, ops, config)))
      return failure();
    if (!llvm::hasSingleElement(*ops))
      return holder.emitError("expected one op at the top level");
    Operation *root = &ops->front();
    fault = findFault(root);
    if (!fault.empty() || failed(verifyEachOp(holder)) ||
        failed(writeBytecodeToFile(root, stream, {resources})))
      return failure();
    return checkAsText(root);
  };
  Error error = captureErrors(&context, readAndWrite, sources.get());
  if (!error)
    return bytes;
  std::string diagnostics = toString(std::move(error));
  if (triesLeft < 0)
    return createStringError("the bytecode is damaged, or its " +
                             tooDeep("attributes, types or locations"));
  return createStringError(
      fault.empty() ? "the bytecode is damaged or unsupported\n" + diagnostics
                    : fault);
}

/// Many times what a valid file of `size` bytes takes. Ops grow a hundredfold
/// in memory, but a file of gigabytes holds weights, which are only copied.
static ChildBudget getBudget(uint64_t size) {
  constexpr uint64_t kMebibyte = 1 << 20;
  return {256 * kMebibyte + 9 * size + std::min(1024 * size, 8192 * kMebibyte),
          20 + std::min<uint64_t>(size / 10'000, 600)};
}

Expected<std::unique_ptr<MemoryBuffer>>
topos::screenBytecode(llvm::MemoryBufferRef source, MLIRContext &context) {
  StringRef file = source.getBufferIdentifier();
  auto [outcome, text] = runInChild([&] { return rewrite(source, context); },
                                    getBudget(source.getBufferSize()));
  if (outcome == ChildOutcome::Succeeded)
    return copyAligned(text, file);
  if (outcome == ChildOutcome::NotRun)
    return createStringError("cannot read the bytecode of '" + file +
                             "': " + text);
  if (outcome == ChildOutcome::Crashed)
    text = "the bytecode is damaged: reading it crashed, or took far too much "
           "memory or time";
  return createStringError(file + ": error: " + text);
}
