//===- Packing.h - Copies a contraction's operands to scratch ---*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_EMIT_PACKING_H
#define TOPOS_LIB_CODEGEN_EMIT_PACKING_H

#include "Codegen/Emit/Evaluator.h"
#include "Codegen/IR/Schedules.h"

namespace topos::kernel {

/// Where the code that is being emitted stands in a contraction.
struct Cursor {
  /// Evaluates `lanes` of columns, `row` and `column` away from the point.
  Evaluator at(const Index &row, const Index &column, Lanes lanes) const;

  /// Numbers the point within the spans of `loops`, in row-major order.
  Index getOffset(llvm::ArrayRef<unsigned> loops) const {
    return flatten(loops, spans, point);
  }

  /// Moves the point over the span of `loop`, and gives each tile's size.
  void forEachTile(unsigned loop, int64_t tile,
                   llvm::function_ref<void(int64_t)> body);
  /// The same for tiles of vectors.
  void forEachRun(unsigned loop, int64_t tile,
                  llvm::function_ref<void(Count)> body);
  void forEachPoint(llvm::ArrayRef<unsigned> loops,
                    llvm::function_ref<void()> body) {
    kernel::forEachPoint(frame.builder, loops, spans, point, body);
  }
  /// Moves the point over the depth, by the steps that one instruction takes.
  Values forEachRunOfSteps(mlir::ValueRange carried, PointBuilder body);
  /// Narrows the span of `loop` to each of its parts of `size`.
  void forEachPart(unsigned loop, int64_t size, int64_t tile,
                   llvm::function_ref<void()> body);

  KernelFrame &frame;
  NestOp nest;
  const Variance &variance;
  const ContractionSchedule &plan;
  llvm::MutableArrayRef<Span> spans;
  Point point;
};

/// The current spans of B, panel after panel. A panel has the vectors of one
/// step in depth after those of another.
class PackedColumns {
public:
  explicit PackedColumns(Cursor &cursor);

  void pack();
  /// One of the vectors of the panel that starts at the cursor.
  mlir::Value load(int64_t vector) const;
  /// Where that vector is, with the stride from one step to the next.
  Address locateSteps(int64_t vector) const;

private:
  void packTransposed(unsigned along, Count columns);
  Index locate() const;

  Cursor &cursor;
  const ContractionSchedule &plan;
  int64_t depth;
  VectorArray panels;
};

/// The current spans of A, dense, with the contiguous loop that A has. For
/// matrices that is always the depth.
class PackedRows {
public:
  explicit PackedRows(Cursor &cursor);

  void pack();
  /// The element that is `row` below the cursor.
  mlir::Value load(int64_t row) const;
  /// Where that element is, with the stride from one row to the next.
  Address locateRows(int64_t row) const;

private:
  void packTransposed();
  Address locate(int64_t row) const;

  Cursor &cursor;
  const ContractionSchedule &plan;
  int64_t rowStride = 1;
  int64_t depthStride = 1;
  mlir::Value buffer;
};

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_EMIT_PACKING_H
