//===- Loops.h - Affine loops over pieces of a loop space -------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_EMIT_LOOPS_H
#define TOPOS_LIB_CODEGEN_EMIT_LOOPS_H

#include "Codegen/IR/Schedules.h"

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
  /// Only the iterations in [from, to) run, if these are given. They have to be
  /// taken one by one.
  mlir::Value from = nullptr, to = nullptr;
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

/// Narrows `spans` to piece `number` of `grid`, along the loops that it cuts.
void selectPiece(mlir::ImplicitLocOpBuilder &builder, const Grid &grid,
                 const Index &number, llvm::MutableArrayRef<Span> spans);

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_EMIT_LOOPS_H
