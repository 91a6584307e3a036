//===- Attributes.cpp - Measuring attributes that have been read ----------===//

#include "Limits/Scanners.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/Operation.h"
#include "llvm/ADT/DenseMap.h"

#include <algorithm>

using namespace mlir;
using namespace topos;
using llvm::Error;

namespace {
/// The size of an attribute or a type if it were written with no aliases.
struct Extent {
  void include(Extent part) {
    height = std::max(height, part.height + 1);
    parts = std::min(parts + 1 + part.parts, kLargestExpansion + 1);
  }

  int height = 0;
  int64_t parts = 0;
};

/// Keeps the greatest height and the most parts of all that it is shown.
class Gauge {
public:
  void add(Operation *op) {
    add(LocationAttr(op->getLoc()));
    for (NamedAttribute attribute : op->getAttrDictionary())
      add(attribute.getValue());
    for (Type type : op->getResultTypes())
      add(type);
    for (Region &region : op->getRegions()) {
      for (Block &block : region) {
        for (BlockArgument argument : block.getArguments()) {
          add(LocationAttr(argument.getLoc()));
          add(argument.getType());
        }
      }
    }
  }

  Extent greatest;

private:
  template <typename Element>
  void add(Element element) {
    Extent extent = measure(element, 0);
    greatest.height = std::max(greatest.height, extent.height);
    greatest.parts = std::max(greatest.parts, extent.parts);
  }

  template <typename Element>
  Extent measure(Element element, int depth) {
    if (!element || depth > kDeepestNesting)
      return {};
    // Entering it at once ends the descent into a type that holds itself.
    auto [entry, isNew] = known.try_emplace(element.getAsOpaquePointer());
    if (!isNew)
      return entry->second;
    Extent extent;
    auto include = [&](auto part) { extent.include(measure(part, depth + 1)); };
    element.walkImmediateSubElements(include, include);
    return known[element.getAsOpaquePointer()] = extent;
  }

  DenseMap<const void *, Extent> known;
};
} // namespace

Error topos::readWithinLimits(
    llvm::MemoryBufferRef source, MLIRContext &context,
    function_ref<Operation *(const ParserConfig &)> read) {
  // The reader tries an entry again for each few levels below it, which takes
  // quadratic time. Within the limit it needs fewer tries than this.
  auto tries =
      static_cast<int64_t>(source.getBufferSize()) * kDeepestNesting / 2;
  ParserConfig config(&context, /*verifyAfterParse=*/false);
  config.getBytecodeReaderConfig().attachAttributeCallback(
      [&](DialectBytecodeReader &, StringRef, Attribute &) {
        return success(--tries >= 0);
      });
  config.getBytecodeReaderConfig().attachTypeCallback(
      [&](DialectBytecodeReader &, StringRef, Type &) {
        return success(--tries >= 0);
      });

  Gauge gauge;
  if (Operation *root = read(config); root && isBytecode(source))
    root->walk([&](Operation *op) { gauge.add(op); });
  StringRef file = source.getBufferIdentifier();
  if (tries < 0 || gauge.greatest.height > kDeepestNesting)
    return llvm::make_error<LimitError>(
        file, nestsTooDeeply("attributes, types or locations"));
  if (gauge.greatest.parts > kLargestExpansion)
    return llvm::make_error<LimitError>(
        file, "an attribute, type or location expands to more than " +
                  Twine(kLargestExpansion) + " others");
  return Error::success();
}

Error topos::checkAttributeLimits(llvm::MemoryBufferRef source,
                                  const DialectRegistry &registry) {
  if (!isBytecode(source))
    return Error::success();
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  context.allowUnregisteredDialects();
  ScopedDiagnosticHandler silence(&context, [](Diagnostic &) {});
  Block block;
  return readWithinLimits(source, context, [&](const ParserConfig &config) {
    (void)readBytecodeFile(source, &block, config);
    return block.empty() ? nullptr : &block.front();
  });
}
