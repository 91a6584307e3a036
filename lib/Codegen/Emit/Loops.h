//===- Loops.h - Affine loops over pieces of a loop space -------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_EMIT_LOOPS_H
#define TOPOS_LIB_CODEGEN_EMIT_LOOPS_H

#include "Codegen/IR/Schedules.h"

namespace topos::kernel {

using Values = llvm::SmallVector<mlir::Value>;

/// The operands of an affine map.
struct MapOperands {
  mlir::AffineMap getMap(mlir::MLIRContext *context,
                         llvm::ArrayRef<mlir::AffineExpr> results) const {
    return mlir::AffineMap::get(dims.size(), symbols.size(), results, context);
  }
  Values getAll() const {
    return llvm::to_vector(llvm::concat<const mlir::Value>(dims, symbols));
  }

  Values dims, symbols;
};

/// A size plus multiples of affine values. Its symbols are arguments of the
/// kernel, or affine functions of those.
class Index {
public:
  Index(int64_t constant = 0) : constant(constant) {}
  Index(Size constant) : constant(std::move(constant)) {}
  Index(mlir::Value value) : terms({{value, 1}}) {}

  Index operator+(const Index &other) const;
  Index operator*(const Size &factor) const;
  Index operator-(const Index &other) const { return *this + other * -1; }

  Index floorDiv(mlir::ImplicitLocOpBuilder &builder,
                 const Size &divisor) const;

  /// Returns this as an expression of `operands`, to which it adds its values.
  mlir::AffineExpr getExpr(mlir::MLIRContext *context,
                           MapOperands &operands) const;
  mlir::Value materialize(mlir::ImplicitLocOpBuilder &builder) const;

private:
  llvm::SmallVector<std::pair<mlir::Value, Size>, 2> terms;
  Size constant = 0;
};

/// A value for each loop of a nest.
using Point = llvm::SmallVector<Index, 4>;

Index evaluate(const Access &access, const Point &point);

/// A piece of a loop: `size` iterations from `begin`. If `size` does not divide
/// `extent`, `begin` is a multiple of it, and the piece ends at `extent` at the
/// latest.
struct Span {
  static Span whole(const Size &extent) { return {0, extent, extent}; }

  Index begin;
  Size size;
  Size extent;
  /// Only the iterations in [from, to) run, if these are given. They have to be
  /// taken one by one.
  mlir::Value from = nullptr, to = nullptr;
};

/// The iterations that one step takes.
struct Count {
  Count(int64_t most, mlir::Value rest = nullptr) : most(most), rest(rest) {}

  int64_t most;
  /// What is left of a dynamic loop, where that may be less. The step is then
  /// a single vector.
  mlir::Value rest;
};

/// Numbers `point` within the spans of `loops`, in row-major order.
Index flatten(llvm::ArrayRef<unsigned> loops, llvm::ArrayRef<Span> spans,
              const Point &point);

/// Builds a loop's body, and returns the next values of what the loop carries.
using TileBuilder = llvm::function_ref<Values(const Index &begin, int64_t count,
                                              mlir::ValueRange carried)>;
using RunBuilder = llvm::function_ref<Values(const Index &begin, Count count,
                                             mlir::ValueRange carried)>;
using PointBuilder = llvm::function_ref<Values(mlir::ValueRange carried)>;

/// Walks `span` in tiles, whose size must divide the span's unless that is the
/// whole loop. A last, shorter tile is peeled, so `count` is always a constant.
/// For that, a dynamic loop may end with a tile of each smaller power of two.
Values forEachTile(mlir::ImplicitLocOpBuilder &builder, const Span &span,
                   int64_t tile, mlir::ValueRange carried, TileBuilder body);
void forEachTile(mlir::ImplicitLocOpBuilder &builder, const Span &span,
                 int64_t tile,
                 llvm::function_ref<void(const Index &, int64_t)> body);

/// The same for tiles of vectors, but a dynamic loop ends with single vectors.
Values forEachRun(mlir::ImplicitLocOpBuilder &builder, const Span &span,
                  int64_t tile, int64_t width, mlir::ValueRange carried,
                  RunBuilder body);
void forEachRun(mlir::ImplicitLocOpBuilder &builder, const Span &span,
                int64_t tile, int64_t width,
                llvm::function_ref<void(const Index &, Count)> body);

/// Walks `span` in parts of `size`, which must divide the span's unless that is
/// the whole loop. The parts are to be walked in steps of `tile`.
void forEachSpan(mlir::ImplicitLocOpBuilder &builder, const Span &span,
                 int64_t size, int64_t tile,
                 llvm::function_ref<void(const Span &)> body);

/// Loops over the vectors of `count` elements, giving each one's number and
/// lanes.
void forEachVector(mlir::ImplicitLocOpBuilder &builder, Count count,
                   int64_t width,
                   llvm::function_ref<void(const Index &, Count)> body);

/// Walks the spans of `loops`, outermost first, keeping `point` up to date.
Values forEachPoint(mlir::ImplicitLocOpBuilder &builder,
                    llvm::ArrayRef<unsigned> loops, llvm::ArrayRef<Span> spans,
                    Point &point, mlir::ValueRange carried, PointBuilder body);
void forEachPoint(mlir::ImplicitLocOpBuilder &builder,
                  llvm::ArrayRef<unsigned> loops, llvm::ArrayRef<Span> spans,
                  Point &point, llvm::function_ref<void()> body);

/// The pieces into which `grid` cuts loops of these `spans`.
Size countPieces(mlir::ImplicitLocOpBuilder &builder, const Grid &grid,
                 llvm::ArrayRef<Span> spans);

/// Narrows `spans` to piece `number` of `grid`, along the loops that it cuts.
void selectPiece(mlir::ImplicitLocOpBuilder &builder, const Grid &grid,
                 const Index &number, llvm::MutableArrayRef<Span> spans);

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_EMIT_LOOPS_H
