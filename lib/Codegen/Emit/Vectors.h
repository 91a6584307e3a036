//===- Vectors.h - Moves vectors to, from and among registers ---*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_EMIT_VECTORS_H
#define TOPOS_LIB_CODEGEN_EMIT_VECTORS_H

#include "Codegen/Emit/Loops.h"

namespace topos::kernel {

/// A vector of `width` lanes, of which the first `count` are in use. Width 1
/// stands for a scalar.
struct Lanes {
  /// Those of the vector that begins `skip` into a step of `count`.
  static Lanes of(int64_t width, Count count, int64_t skip = 0) {
    return {width, std::min(width, count.most - skip), count.rest};
  }

  bool isFull() const { return count == width && !limit; }
  mlir::Type getType(mlir::Type element) const;

  int64_t width = 1;
  int64_t count = 1;
  /// If this is given, no more lanes than it says are in use.
  mlir::Value limit = nullptr;
};

/// The type that holds `type` in a buffer. A vector of i1 would be packed.
mlir::Type getStorageType(mlir::Type type);

/// Returns `value` in every lane, unless it is a vector already.
mlir::Value broadcast(mlir::ImplicitLocOpBuilder &builder, mlir::Value value,
                      int64_t width);

/// The vector of `type` whose lane i is `i · stride`.
mlir::Value createRamp(mlir::ImplicitLocOpBuilder &builder, mlir::Type type,
                       int64_t width, const Size &stride);

/// `sum + a · b`, where integers are pairs of bf16.
mlir::Value multiplyAdd(mlir::ImplicitLocOpBuilder &builder, mlir::Value a,
                        mlir::Value b, mlir::Value sum, bool usesFma);

/// True in the lanes that are in use.
mlir::Value createMask(mlir::ImplicitLocOpBuilder &builder, Lanes lanes);

/// Where a vector's lanes are in a flat buffer: lane i is at
/// `base + i · stride + offsets[i]`. `offsets` may be null.
struct Address {
  mlir::Value buffer;
  mlir::Value base;
  Size stride = 1;
  mlir::Value offsets = nullptr;
  /// Whether a store is to read what lies between its lanes, and write it back.
  bool blends = false;
};

/// These touch no memory beyond the first and the last lane that is in use.
mlir::Value loadLanes(mlir::ImplicitLocOpBuilder &builder,
                      const Address &address, Lanes lanes);
void storeLanes(mlir::ImplicitLocOpBuilder &builder, mlir::Value value,
                const Address &address, Lanes lanes);

/// Swaps the odd runs of `size` lanes in `a` with the even runs in `b`.
std::pair<mlir::Value, mlir::Value>
swapRuns(mlir::ImplicitLocOpBuilder &builder, mlir::Value a, mlir::Value b,
         int64_t size);

/// Gives the first lane of each of `rows`, then the second of each, and so on,
/// in as many vectors.
Values interleave(mlir::ImplicitLocOpBuilder &builder, mlir::ValueRange rows);
/// Undoes that.
Values deinterleave(mlir::ImplicitLocOpBuilder &builder, mlir::ValueRange runs);

/// Transposes as many vectors as each has lanes.
Values transpose(mlir::ImplicitLocOpBuilder &builder, Values rows);

using Combine = llvm::function_ref<mlir::Value(mlir::Value, mlir::Value)>;

/// Combines the lanes of `vector` into a scalar.
mlir::Value reduceLanes(mlir::ImplicitLocOpBuilder &builder, mlir::Value vector,
                        Combine combine);

/// Does so for a power of two of vectors, up to as many as each has lanes: lane
/// i of the result comes from `rows[i]`. That takes three instructions a row.
mlir::Value reduceRows(mlir::ImplicitLocOpBuilder &builder, Values rows,
                       Combine combine);

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_EMIT_VECTORS_H
