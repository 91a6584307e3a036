//===- Strips.h - The steps of running nests in strips ----------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_SCHEDULE_STRIPS_STRIPS_H
#define TOPOS_LIB_CODEGEN_SCHEDULE_STRIPS_STRIPS_H

#include "Codegen/IR/Nest.h"
#include "topos/Codegen/Options.h"

namespace topos::kernel {

/// Nests around wide tensors of `rows` by `columns`, in which a row of each
/// needs only the same row of the earlier ones.
struct Band {
  struct Member {
    /// Its loop for each of the band's `digits`.
    llvm::SmallVector<unsigned> getRowLoops() const;
    /// Its loops along the columns, innermost first. There are none unless it
    /// touches a wide tensor.
    llvm::SmallVector<unsigned> getColumnLoops() const;
    /// Whether it sums over rows, so that its results are ready only at the
    /// end.
    bool accumulates() const;

    NestOp nest;
    /// An access to a tensor whose rows have `width` elements. That is a wide
    /// one, if the nest touches any.
    MemoryOpInterface anchor;
    Size width;
    bool touchesWide;
  };

  bool isWide(mlir::Value tensor) const {
    return shared.contains(tensor) && getWidth(tensor) == columns;
  }
  /// The elements of `tensor` for each row, or 0 if that is no whole number.
  Size getWidth(mlir::Value tensor) const;
  bool isStatic() const;
  bool contains(mlir::Operation *nest) const { return findMember(nest); }
  const Member *findMember(mlir::Operation *nest) const;
  /// Whether an op outside the band uses `tensor`.
  bool escapes(mlir::Value tensor) const;

  /// Whether no member has several loops along the columns.
  bool hasPlainColumns() const;
  /// Splits those loops, so that the inner has `size`.
  void splitColumns(int64_t size);

  Size rows, columns;
  Numerics numerics;
  /// In program order.
  llvm::SmallVector<Member> members = {};
  /// The ops among them that need their results, and so must move behind them.
  llvm::SmallVector<mlir::Operation *> deferred = {};
  /// The results that are ready row by row.
  llvm::DenseSet<mlir::Value> shared = {};
  /// A row's number has these digits, least first, such as a query and a head.
  Sizes digits = {};
};

/// Gathers the nests around the result of `seed`, which has `columns`. It may
/// split their loops even if it finds no band.
std::optional<Band> findBand(NestOp seed, const Size &columns,
                             Numerics numerics);

/// A value in a member's body that turns a point of the wide tensors into
/// nothing: a condition that selects a very low score, or a very low addend.
struct Mask {
  /// Whether `emitted`, a copy of the value, lets its point count.
  mlir::Value buildIsLive(mlir::ImplicitLocOpBuilder &builder,
                          mlir::Value emitted) const;

  mlir::Value value;
  /// For a condition, what it is at a masked point.
  bool masksIfTrue = false;
};

/// Says that a float of a member's body, or its magnitude, is within bounds.
struct Assumption {
  bool operator==(const Assumption &other) const {
    return std::tie(value, least, most, isMagnitude) ==
           std::tie(other.value, other.least, other.most, other.isMagnitude);
  }

  NestOp nest;
  mlir::Value value;
  double least, most;
  bool isMagnitude;
};

/// Masked points change no result of a band, if the assumptions hold.
struct Skipping {
  llvm::SmallVector<Mask> masks;
  llvm::SmallVector<Assumption> assumptions;
};

/// Finds the masks of `band` for which that can be shown.
Skipping findSkipping(const Band &band);

/// How the rows of a band are cut: `digit` goes in steps of `size`, and the
/// digits below it, which are static, stay whole.
struct Cut {
  unsigned digit;
  int64_t size;
  /// The digits below this one run in turn, and the others side by side.
  unsigned firstParallel;
};

/// Strips along the cut digit: `count` of `size`, from `first`. Only the last
/// of a dynamic digit may be shorter.
struct Piece {
  int64_t first;
  Size count, size;
};

/// Replaces `band` with loops and launches over its strips. With masks, static
/// columns must have been split into tiles. Of dynamic ones, each is a tile.
void emitStrips(const Band &band, const Cut &cut, const Skipping &skipping);

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_SCHEDULE_STRIPS_STRIPS_H
