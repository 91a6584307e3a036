//===- Access.h - Linear functions of a nest's loops ------------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_SIZES_ACCESS_H
#define TOPOS_LIB_CODEGEN_SIZES_ACCESS_H

#include "Codegen/Sizes/Size.h"

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"

#include <cstdint>
#include <optional>

namespace topos::kernel {

/// A set of loops, one bit each. Loops of extent 1 are dropped, so no space
/// whose size fits 64 bits has more.
using LoopSet = uint64_t;
inline LoopSet loopBit(unsigned loop) { return LoopSet{1} << loop; }
inline LoopSet firstLoops(unsigned count) { return loopBit(count) - 1; }

/// `start + Σ strides[i] · loop i`.
struct Access {
  Sizes strides;
  Size start = 0;

  static Access zero(unsigned numLoops);
  static Access loop(unsigned loop, unsigned numLoops);
  static Access rowMajor(llvm::ArrayRef<Size> extents);

  /// Adds `scale · other`.
  void add(const Access &other, const Size &scale = 1);
  /// The loops with a stride.
  LoopSet getLoops() const;
  /// Those loops, from the smallest stride to the largest.
  llvm::SmallVector<unsigned> getLoopsByStride() const;
  /// The least and the greatest value over `extents`. They may be too wide
  /// where a stride has terms of both signs.
  std::pair<Size, Size> getBounds(llvm::ArrayRef<Size> extents) const;
  /// How many positions this reaches, if they are 0, 1, 2 and so on with none
  /// reached along two loops.
  std::optional<Size> getDenseSize(llvm::ArrayRef<Size> extents) const;

  /// Whether no two points reach the same position. May miss some that do not.
  bool isInjective(llvm::ArrayRef<Size> extents) const;

  /// Whether points that differ in `loop` always reach different positions.
  /// It may say no where they do.
  bool separates(unsigned loop, llvm::ArrayRef<Size> extents) const;

  bool operator==(const Access &other) const {
    return start == other.start && strides == other.strides;
  }
  bool operator!=(const Access &other) const { return !(*this == other); }
};

/// A change of variables: each old loop as a function of the new ones.
struct LoopMap {
  /// Maps `numOld` loops to zero, in a space of `extents`.
  LoopMap(unsigned numOld, llvm::ArrayRef<Size> extents);
  static LoopMap identity(llvm::ArrayRef<Size> extents);
  /// New loop i is old loop `order[i]`. Loops that are left out stay at zero.
  static LoopMap select(llvm::ArrayRef<Size> extents,
                        llvm::ArrayRef<unsigned> order);

  Access apply(const Access &access) const;
  /// Splits new loop `loop` in two, with the inner one at `loop + 1`.
  void split(unsigned loop, const Size &innerExtent);

  llvm::SmallVector<Access, 4> oldLoops;
  Sizes extents;
};

/// Says which iteration of a writer made each element that a reader reads.
struct Composition {
  /// Splits the reader's loops until none crosses a loop of the writer.
  LoopMap reader;
  /// The writer's loops, as functions of those split loops.
  LoopMap writer;
};

/// Composes `read` with the inverse of the dense `write`. Fails where that is
/// not linear, as for a window that straddles two rows.
std::optional<Composition> compose(const Access &read,
                                   llvm::ArrayRef<Size> readerExtents,
                                   const Access &write,
                                   llvm::ArrayRef<Size> writerExtents);

/// The number of points in the given loops.
Size multiply(llvm::ArrayRef<Size> extents, LoopSet loops = ~LoopSet{});

/// An estimate of that, which is exact if it is static and does not overflow.
int64_t countPoints(llvm::ArrayRef<Size> extents, LoopSet loops = ~LoopSet{});

/// The loops whose extents are not static.
LoopSet getDynamicLoops(llvm::ArrayRef<Size> extents);

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_SIZES_ACCESS_H
