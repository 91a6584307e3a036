//===- Bytecode.cpp - Measuring bytecode before it is read ----------------===//
//
// MLIR's reader recurses over the regions that it has read, and over the
// attributes and types that are stored as text, such as affine maps. This scan
// steps over all else. See https://mlir.llvm.org/docs/BytecodeFormat.
//
//===----------------------------------------------------------------------===//

#include "Limits/Scanners.h"

#include "mlir/Bytecode/Encoding.h"
#include "llvm/ADT/bit.h"
#include "llvm/Support/MathExtras.h"

#include <array>
#include <utility>

using namespace llvm;
using namespace mlir::bytecode;
using namespace topos;

namespace {
/// Reads the format's primitives. Past the end, every number is 0.
class Cursor {
public:
  Cursor(StringRef bytes, const char *fileStart)
      : rest(bytes), fileStart(fileStart) {}

  bool atEnd() const { return rest.empty(); }

  StringRef readBytes(uint64_t count) {
    StringRef bytes = rest.take_front(count);
    rest = rest.substr(count);
    return bytes;
  }

  uint8_t readByte() { return atEnd() ? 0 : readBytes(1).front(); }

  /// The zeros at the low end of the first byte count the bytes that follow.
  uint64_t readNumber() {
    uint8_t first = readByte();
    int following = countr_zero(first);
    uint64_t high = 0;
    for (int i = 0; i < following; ++i)
      high |= uint64_t{readByte()} << 8 * i;
    return first == 0 ? high
                      : high << (7 - following) | first >> (following + 1);
  }

  std::pair<uint64_t, bool> readNumberAndFlag() {
    uint64_t both = readNumber();
    return {both >> 1, both & 1};
  }

  void skipNumbers(uint64_t count) {
    for (; count != 0 && !atEnd(); --count)
      readNumber();
  }

  void skipString() { rest = rest.split('\0').second; }

  /// Returns a section's identifier and length, and stops at its contents.
  std::pair<uint8_t, uint64_t> enterSection() {
    constexpr uint8_t kIsAligned = 0x80;
    uint8_t id = readByte();
    uint64_t length = readNumber();
    if (uint64_t alignment = id & kIsAligned ? readNumber() : 0)
      readBytes((fileStart - rest.data()) & (alignment - 1));
    return {id & ~kIsAligned, length};
  }

private:
  StringRef rest;
  const char *fileStart;
};

/// Steps through the section of ops. Each function returns whether the regions
/// that it passed are within the limit.
class RegionScanner {
public:
  RegionScanner(Cursor cursor, uint64_t version)
      : cursor(cursor), version(version) {}

  bool scanBlock(int depth) {
    auto [ops, hasArguments] = cursor.readNumberAndFlag();
    if (hasArguments)
      skipArguments();
    return repeat(ops, [&] { return scanOp(depth); });
  }

private:
  bool scanOp(int depth) {
    cursor.skipNumbers(1); // Its name.
    uint8_t mask = cursor.readByte();
    auto has = [&](uint8_t part) { return (mask & part) != 0; };
    cursor.skipNumbers(/*location*/ 1 + has(OpEncodingMask::kHasAttrs) +
                       has(OpEncodingMask::kHasProperties));
    auto skipList = [&](uint8_t part) {
      uint64_t length = has(part) ? cursor.readNumber() : 0;
      cursor.skipNumbers(length);
      return length;
    };
    uint64_t results = skipList(OpEncodingMask::kHasResults);
    skipList(OpEncodingMask::kHasOperands);
    skipList(OpEncodingMask::kHasSuccessors);
    if (version >= kUseListOrdering && has(OpEncodingMask::kHasUseListOrders))
      skipUseListOrders(results);
    if (!has(OpEncodingMask::kHasInlineRegions))
      return true;

    auto [regions, isIsolated] = cursor.readNumberAndFlag();
    if (version >= kLazyLoading && isIsolated && regions != 0)
      cursor.enterSection();
    return repeat(regions, [&] { return scanRegion(depth + 1); });
  }

  bool scanRegion(int depth) {
    if (depth > kDeepestNesting)
      return false;
    uint64_t blocks = cursor.readNumber();
    cursor.skipNumbers(blocks != 0); // The count of its values.
    return repeat(blocks, [&] { return scanBlock(depth); });
  }

  void skipArguments() {
    uint64_t arguments = cursor.readNumber();
    for (uint64_t i = 0; i < arguments && !cursor.atEnd(); ++i) {
      auto [type, hasLocation] = cursor.readNumberAndFlag();
      cursor.skipNumbers(hasLocation ||
                         version < kElideUnknownBlockArgLocation);
    }
    if (version >= kUseListOrdering && cursor.readByte() != 0)
      skipUseListOrders(arguments);
  }

  /// The orders of several values are counted, and each names its value.
  void skipUseListOrders(uint64_t values) {
    uint64_t orders = values > 1 ? cursor.readNumber() : 1;
    for (; orders != 0 && !cursor.atEnd(); --orders) {
      cursor.skipNumbers(values > 1);
      cursor.skipNumbers(cursor.readNumberAndFlag().first);
    }
  }

  bool repeat(uint64_t count, function_ref<bool()> scan) {
    for (; count != 0 && !cursor.atEnd(); --count)
      if (!scan())
        return false;
    return true;
  }

  Cursor cursor;
  uint64_t version;
};
} // namespace

/// Whether the attributes and types that are stored as text are within the
/// limit. `sizes` lists all `entries`, in groups by dialect.
static bool scanTextEntries(Cursor sizes, Cursor entries) {
  sizes.skipNumbers(2); // The counts of attributes and of types.
  while (!sizes.atEnd()) {
    sizes.skipNumbers(1); // The dialect.
    for (uint64_t left = sizes.readNumber(); left != 0 && !sizes.atEnd();
         --left) {
      auto [size, isBinary] = sizes.readNumberAndFlag();
      StringRef entry = entries.readBytes(size);
      if (!isBinary && errorToBool(scanText({entry, ""})))
        return false;
    }
  }
  return true;
}

Error topos::scanBytecode(MemoryBufferRef source) {
  Cursor file(source.getBuffer(), source.getBufferStart());
  file.readBytes(4); // The magic number.
  uint64_t version = file.readNumber();
  if (version > kVersion)
    return Error::success();
  file.skipString(); // The producer.

  std::array<StringRef, Section::kNumSections> sections;
  while (!file.atEnd()) {
    auto [id, length] = file.enterSection();
    if (id >= sections.size())
      return Error::success();
    sections[id] = file.readBytes(length);
  }

  auto open = [&](Section::ID id) {
    return Cursor(sections[id], source.getBufferStart());
  };
  auto refuse = [&](StringRef what) {
    return make_error<LimitError>(source.getBufferIdentifier(),
                                  nestsTooDeeply(what));
  };
  if (!RegionScanner(open(Section::kIR), version).scanBlock(0))
    return refuse("regions");
  if (!scanTextEntries(open(Section::kAttrTypeOffset),
                       open(Section::kAttrType)))
    return refuse("brackets or affine expressions");
  return Error::success();
}
