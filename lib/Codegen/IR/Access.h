//===- Access.h - Linear functions of a nest's loops ------------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_IR_ACCESS_H
#define TOPOS_LIB_CODEGEN_IR_ACCESS_H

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
  llvm::SmallVector<int64_t, 6> strides;
  int64_t start = 0;

  static Access zero(unsigned numLoops);
  static Access loop(unsigned loop, unsigned numLoops);
  static Access rowMajor(llvm::ArrayRef<int64_t> extents);

  /// Adds `scale · other`.
  void add(const Access &other, int64_t scale = 1);
  /// The loops with a stride.
  LoopSet getLoops() const;
  /// Those loops, from the smallest stride to the largest.
  llvm::SmallVector<unsigned> getLoopsByStride() const;
  /// The least and the greatest value over `extents`.
  std::pair<int64_t, int64_t> getBounds(llvm::ArrayRef<int64_t> extents) const;
  /// How many positions this reaches, if they are 0, 1, 2 and so on with none
  /// reached along two loops.
  std::optional<int64_t> getDenseSize(llvm::ArrayRef<int64_t> extents) const;

  /// Whether no two points reach the same position. May miss some that do not.
  bool isInjective(llvm::ArrayRef<int64_t> extents) const;

  /// Whether points that differ in `loop` always reach different positions.
  /// It may say no where they do.
  bool separates(unsigned loop, llvm::ArrayRef<int64_t> extents) const;

  bool operator==(const Access &other) const {
    return start == other.start && strides == other.strides;
  }
  bool operator!=(const Access &other) const { return !(*this == other); }
};

/// A change of variables: each old loop as a function of the new ones.
struct LoopMap {
  /// Maps `numOld` loops to zero, in a space of `extents`.
  LoopMap(unsigned numOld, llvm::ArrayRef<int64_t> extents);
  static LoopMap identity(llvm::ArrayRef<int64_t> extents);
  /// New loop i is old loop `order[i]`. Loops that are left out stay at zero.
  static LoopMap select(llvm::ArrayRef<int64_t> extents,
                        llvm::ArrayRef<unsigned> order);

  Access apply(const Access &access) const;
  /// Splits new loop `loop` in two, with the inner one at `loop + 1`.
  void split(unsigned loop, int64_t innerExtent);

  llvm::SmallVector<Access> oldLoops;
  llvm::SmallVector<int64_t> extents;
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
                                   llvm::ArrayRef<int64_t> readerExtents,
                                   const Access &write,
                                   llvm::ArrayRef<int64_t> writerExtents);

/// The number of points in the given loops.
int64_t countPoints(llvm::ArrayRef<int64_t> extents,
                    LoopSet loops = ~LoopSet{});

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_IR_ACCESS_H
