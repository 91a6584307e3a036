//===- Loops.h - Affine loops over pieces of a loop space -------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_EMIT_LOOPS_H
#define TOPOS_LIB_CODEGEN_EMIT_LOOPS_H

#include "Codegen/Kernel/Access.h"

#include "mlir/IR/Builders.h"
#include "llvm/Support/MathExtras.h"

namespace topos::kernel {

using Values = llvm::SmallVector<mlir::Value>;

/// A constant plus multiples of affine values.
class Index {
public:
  Index(int64_t constant = 0) : constant(constant) {}
  Index(mlir::Value value) : terms({{value, 1}}) {}

  Index operator+(const Index &other) const;
  Index operator*(int64_t factor) const;
  Index operator-(const Index &other) const { return *this + other * -1; }

  Index floorDiv(mlir::ImplicitLocOpBuilder &builder, int64_t divisor) const;

  /// Returns this as an expression of `operands`, to which it adds its values.
  mlir::AffineExpr getExpr(mlir::MLIRContext *context, Values &operands) const;
  mlir::Value materialize(mlir::ImplicitLocOpBuilder &builder) const;

private:
  llvm::SmallVector<std::pair<mlir::Value, int64_t>, 4> terms;
  int64_t constant = 0;
};

/// A value for each loop of a nest.
using Point = llvm::SmallVector<Index>;

Index evaluate(const Access &access, const Point &point);

/// A piece of a loop: `size` iterations from `begin`. If `size` does not divide
/// `extent`, `begin` is a multiple of it, and the piece ends at `extent` at the
/// latest.
struct Span {
  static Span whole(int64_t extent) { return {0, extent, extent}; }

  Index begin;
  int64_t size;
  int64_t extent;
};

/// Numbers `point` within the spans of `loops`, in row-major order.
Index flatten(llvm::ArrayRef<unsigned> loops, llvm::ArrayRef<Span> spans,
              const Point &point);

/// Builds a loop's body, and returns the next values of what the loop carries.
using TileBuilder = llvm::function_ref<Values(const Index &begin, int64_t count,
                                              mlir::ValueRange carried)>;
using PointBuilder = llvm::function_ref<Values(mlir::ValueRange carried)>;

/// Walks `span` in tiles, whose size must divide the span's unless that is the
/// whole loop. A last, shorter tile is peeled, so `count` is always a constant.
Values forEachTile(mlir::ImplicitLocOpBuilder &builder, const Span &span,
                   int64_t tile, mlir::ValueRange carried, TileBuilder body);
void forEachTile(mlir::ImplicitLocOpBuilder &builder, const Span &span,
                 int64_t tile,
                 llvm::function_ref<void(const Index &, int64_t)> body);

/// Walks `span` in parts of `size`, which must divide the span's unless that is
/// the whole loop. The parts are to be walked in steps of `tile`.
void forEachSpan(mlir::ImplicitLocOpBuilder &builder, const Span &span,
                 int64_t size, int64_t tile,
                 llvm::function_ref<void(const Span &)> body);

/// Loops over the vectors of `count` elements, giving each one's number and
/// lanes.
void forEachVector(mlir::ImplicitLocOpBuilder &builder, int64_t count,
                   int64_t width,
                   llvm::function_ref<void(const Index &, int64_t)> body);

/// Walks the spans of `loops`, outermost first, keeping `point` up to date.
Values forEachPoint(mlir::ImplicitLocOpBuilder &builder,
                    llvm::ArrayRef<unsigned> loops, llvm::ArrayRef<Span> spans,
                    Point &point, mlir::ValueRange carried, PointBuilder body);
void forEachPoint(mlir::ImplicitLocOpBuilder &builder,
                  llvm::ArrayRef<unsigned> loops, llvm::ArrayRef<Span> spans,
                  Point &point, llvm::function_ref<void()> body);

/// Cuts a loop space into numbered pieces: the tasks of a kernel, or the chunks
/// of a contraction's depth.
class Grid {
public:
  explicit Grid(llvm::ArrayRef<int64_t> extents)
      : extents(extents), sizes(extents) {}

  /// Cuts the pieces of `loop` into about `wanted` each, at multiples of
  /// `granule`. Loops that are cut first vary slowest with a piece's number.
  void cut(unsigned loop, int64_t wanted, int64_t granule = 1);
  /// Cuts `loop` as far as needed for `wanted` pieces in all.
  void cutTowards(unsigned loop, int64_t wanted, int64_t granule = 1) {
    cut(loop, llvm::divideCeilSigned(wanted, getNumPieces()), granule);
  }
  /// Cuts `loops`, outermost first, until a piece has at most `limit` of their
  /// points, or the least that `granule` allows on the last. A loop is cut only
  /// once those outside it are down to single steps, so the pieces keep their
  /// order.
  void limit(llvm::ArrayRef<unsigned> loops, int64_t limit,
             int64_t granule = 1);

  int64_t getSize(unsigned loop) const { return sizes[loop]; }
  int64_t getNumPoints(llvm::ArrayRef<unsigned> loops) const;
  int64_t getNumPieces() const;

  /// Narrows `spans` to piece `number`, along the loops that were cut.
  void select(mlir::ImplicitLocOpBuilder &builder, const Index &number,
              llvm::MutableArrayRef<Span> spans) const;

private:
  int64_t getNumPieces(unsigned loop) const {
    return llvm::divideCeilSigned(extents[loop], sizes[loop]);
  }

  llvm::SmallVector<int64_t> extents;
  llvm::SmallVector<int64_t> sizes;
  llvm::SmallVector<unsigned> order;
};

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_EMIT_LOOPS_H
