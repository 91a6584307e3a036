//===- GrowingArena.h - Places for buffers of run-time sizes ----*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_BUFFERS_DYNAMIC_GROWINGARENA_H
#define TOPOS_LIB_CODEGEN_BUFFERS_DYNAMIC_GROWINGARENA_H

#include "Codegen/Buffers/Arena.h"
#include "Codegen/Sizes/Size.h"

#include "mlir/IR/Builders.h"

namespace topos::kernel {

/// The size of a buffer: `bytes` for each of `units`, a product of symbols.
struct Growth {
  /// There is none for a buffer that is always empty, or far too large.
  static std::optional<Growth> of(mlir::Type element,
                                  llvm::ArrayRef<mlir::OpFoldResult> shape);

  int64_t bytes;
  Size units;
};

/// Buffers that grow with the same units share an `Arena`, whose offsets are
/// multiples of those. So one plan suits all extents.
class GrowingArena {
public:
  /// For a buffer that is in use from time `first` to time `last`. They must
  /// come in the order of `first`.
  void add(const Growth &size, int64_t first, int64_t last);
  bool empty() const { return groups.empty(); }

  struct Layout {
    /// In the order of `add`.
    llvm::SmallVector<mlir::Value> offsets;
    /// Where the last buffer ends, or -1 if that overflows.
    mlir::Value end;
  };

  /// Puts the buffers behind `start` bytes. `translate` gives each symbol's
  /// value where `builder` is.
  Layout lay(mlir::ImplicitLocOpBuilder &builder, int64_t start,
             llvm::function_ref<mlir::Value(mlir::Value)> translate) const;

private:
  struct Group {
    Size unit;
    /// The units that the arena holds.
    int64_t granule;
    Arena arena = {};
    llvm::SmallVector<unsigned> numbers = {};
    llvm::SmallVector<Placement, 0> places = {};
  };

  llvm::SmallVector<Group, 0> groups;
  unsigned numBuffers = 0;
};

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_BUFFERS_DYNAMIC_GROWINGARENA_H
