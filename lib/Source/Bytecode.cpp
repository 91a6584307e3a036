//===- Bytecode.cpp - Measuring what has been read from bytecode ----------===//

#include "Source/Scanners.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/IR/IntegerSet.h"
#include "mlir/IR/Operation.h"
#include "llvm/ADT/DenseMap.h"

#include <algorithm>

using namespace mlir;
using namespace topos;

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
    forEachPart(element, include);
    return known[element.getAsOpaquePointer()] = extent;
  }

  template <typename Visit>
  static void forEachPart(Type type, Visit visit) {
    type.walkImmediateSubElements(visit, visit);
  }

  template <typename Visit>
  static void forEachPart(Attribute attribute, Visit visit) {
    if (auto map = dyn_cast<AffineMapAttr>(attribute))
      llvm::for_each(map.getValue().getResults(), visit);
    else if (auto set = dyn_cast<IntegerSetAttr>(attribute))
      llvm::for_each(set.getValue().getConstraints(), visit);
    else
      attribute.walkImmediateSubElements(visit, visit);
  }

  template <typename Visit>
  static void forEachPart(AffineExpr expression, Visit visit) {
    if (auto binary = dyn_cast<AffineBinaryOpExpr>(expression)) {
      visit(binary.getLHS());
      visit(binary.getRHS());
    }
  }

  DenseMap<const void *, Extent> known;
};
} // namespace

static bool hasRegionsDeeperThan(Operation &op, int depth) {
  return llvm::any_of(op.getRegions(), [&](Region &region) {
    return depth == 0 || llvm::any_of(region.getOps(), [&](Operation &nested) {
             return hasRegionsDeeperThan(nested, depth - 1);
           });
  });
}

/// The reader tries an entry again for each few levels below it, which takes
/// quadratic time, and for ever if damage has made the entry hold itself.
/// Within the limit it needs fewer tries than this: few of a large file's bytes
/// are entries, and few of those are deep.
static int64_t getMostTries(int64_t size) {
  return std::min(size * kDeepestNesting / 2, size + (1 << 25));
}

BytecodeLimits::BytecodeLimits(llvm::MemoryBufferRef source,
                               ParserConfig &config)
    : triesLeft(getMostTries(static_cast<int64_t>(source.getBufferSize()))) {
  auto countTry = [this] {
    if (--triesLeft >= 0)
      return success();
    refusal = "the bytecode is damaged, or its " +
              nestsTooDeeply("attributes, types or locations");
    return failure();
  };
  BytecodeReaderConfig &reader = config.getBytecodeReaderConfig();
  reader.attachAttributeCallback([=](DialectBytecodeReader &, StringRef,
                                     Attribute &) { return countTry(); });
  reader.attachTypeCallback(
      [=](DialectBytecodeReader &, StringRef, Type &) { return countTry(); });
}

LogicalResult BytecodeLimits::check(Operation *root) {
  if (hasRegionsDeeperThan(*root, kDeepestNesting)) {
    refusal = nestsTooDeeply("regions");
    return failure();
  }
  Gauge gauge;
  root->walk([&](Operation *op) { gauge.add(op); });
  if (gauge.greatest.height > kDeepestNesting)
    refusal = nestsTooDeeply("attributes, types or locations");
  else if (gauge.greatest.parts > kLargestExpansion)
    refusal = "an attribute, type or location expands to more than " +
              std::to_string(kLargestExpansion) + " others";
  return success(refusal.empty());
}
