//===- Evaluator.h - Emits a nest's scalar code on vectors ------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_EMIT_EVALUATOR_H
#define TOPOS_LIB_CODEGEN_EMIT_EVALUATOR_H

#include "Codegen/Emit/Vectors.h"
#include "Codegen/IR/Nest.h"

namespace topos::kernel {
struct SharedLoop;
struct SharedSizes;

/// The function that a kernel's nests are emitted into.
struct KernelFrame {
  /// Returns a flat buffer in the running thread's scratch, at `offset` bytes
  /// or behind all others.
  mlir::Value viewScratch(mlir::Type element, int64_t count, int64_t offset);
  mlir::Value allocateScratch(mlir::Type element, int64_t count);

  /// These have the kernel's own values for their symbols.
  Size translate(const Size &size) const;
  Access getAccess(AccessOpInterface op) const;
  llvm::SmallVector<Span, 0> getSpans(NestOp nest) const;

  /// Emits `body` for each of `count` tasks: as the running task if there is
  /// one, and else in a loop.
  void forEachTask(const Size &count,
                   llvm::function_ref<void(const Index &)> body);
  /// Does so for the `tasks` of `nest`, and gives the spans of each.
  void distribute(NestOp nest,
                  llvm::function_ref<void(llvm::MutableArrayRef<Span>)> body);

  mlir::ImplicitLocOpBuilder &builder;
  /// The running task's number. Null in one step of a block, whose nest runs
  /// whole.
  mlir::Value task;
  mlir::Value scratch;
  /// The flat buffer behind each tensor, and the value of each captured scalar.
  mlir::IRMapping values = {};

  int64_t scratchBytes = 0;
};

/// Computes values of a nest's body at one point, on demand and once each. A
/// value is a vector along `loop` if it varies with it, and else a scalar.
class Evaluator {
public:
  Evaluator(KernelFrame &frame, NestOp nest, const Variance &variance,
            Point point, unsigned loop = 0, Lanes lanes = {});

  /// Supplies a carry or a reduction's result, or anything known already.
  void bind(mlir::Value value, mlir::Value emitted) { known[value] = emitted; }
  /// Takes each guard to give its product.
  void skipGuards() { skipsGuards = true; }
  mlir::Value evaluate(mlir::Value value);
  /// Returns `value` in all lanes, whether or not it varies.
  mlir::Value evaluateLanes(mlir::Value value);
  /// Emits the stores that are inside the ordered loops, or those outside. All
  /// loads come first, since an output may be an input's buffer. Transposed
  /// stores are left out.
  void emitStores(bool inner);
  /// Emits `store`, with `vector` for its value.
  void write(StoreOp store, mlir::Value vector);

  /// Asks the cache for the first lane of a load or a store.
  void prefetch(MemoryOpInterface op);

  Lanes getLanes() const { return lanes; }

private:
  bool varies(mlir::Value value) const;
  Size getStride(const Access &access) const;
  llvm::SmallVector<mlir::Value> getInputs(mlir::Operation *op);
  Address locate(MemoryOpInterface op);
  mlir::Value read(mlir::Value result, const Address &address);
  void emit(mlir::Operation *op);

  KernelFrame &frame;
  NestOp nest;
  const Variance &variance;
  Point point;
  unsigned loop;
  Lanes lanes;
  bool skipsGuards = false;
  llvm::SmallDenseMap<mlir::Value, mlir::Value, 8> known;
};

/// Evaluates `value` with vectors along `point[along]`, for `acrossCount` steps
/// of the loop `across`, and returns one vector along `across` per used lane.
/// This is how to read what is contiguous along another loop than the wanted
/// one. Lanes past a run-time limit give vectors too.
Values evaluateTransposed(KernelFrame &frame, NestOp nest,
                          const Variance &variance, mlir::Value value,
                          const Point &point, unsigned along, Lanes lanes,
                          unsigned across, Count acrossCount);

/// `step`, or the last of `count` steps if that comes before it.
Index clampStep(mlir::ImplicitLocOpBuilder &builder, int64_t step, Count count);

/// Vectors of one type in the thread's scratch, by number.
class VectorArray {
public:
  VectorArray() = default;
  VectorArray(KernelFrame &frame, mlir::Type element, int64_t width,
              int64_t count);

  mlir::Value load(const Index &number) const;
  void store(mlir::Value vector, const Index &number) const;
  Address locate(const Index &number, int64_t stride = 1) const;

private:
  mlir::ImplicitLocOpBuilder *builder = nullptr;
  mlir::Type element;
  mlir::Value buffer;
  int64_t width = 0;
};

/// Each follows the schedule of `nest`, which has a column loop for the first,
/// other `products` for the second, `owners` for the third, and rows but no
/// ordered loop for the fourth.
void emitInnerProducts(KernelFrame &frame, NestOp nest);
void emitContraction(KernelFrame &frame, NestOp nest);
void emitScatter(KernelFrame &frame, NestOp nest);
void emitTransposingMap(KernelFrame &frame, NestOp nest);
void emitMap(KernelFrame &frame, NestOp nest);
/// The frame has the operands of `shared`, with each buffer flat.
void emitSharedLoop(KernelFrame &frame, const SharedLoop &shared,
                    const SharedSizes &sizes);

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_EMIT_EVALUATOR_H
