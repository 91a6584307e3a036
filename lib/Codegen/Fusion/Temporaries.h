//===- Temporaries.h - Tensors that only nests see --------------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_FUSION_TEMPORARIES_H
#define TOPOS_LIB_CODEGEN_FUSION_TEMPORARIES_H

#include "Codegen/IR/Nest.h"

namespace topos::kernel {

/// A tensor through all its versions, from the empty one to the last. Its
/// elements may lie anywhere, as long as all accesses agree.
struct Temporary {
  /// The temporary whose last version `last` stores, if only nests use it.
  static std::optional<Temporary> find(StoreOp last);

  /// The stores, and then the loads.
  llvm::SmallVector<AccessOpInterface> getAccesses() const;
  /// Whether its shape is, and all the nests that use it are.
  bool isStatic() const;

  Sizes shape;
  Size size;
  /// The last comes first.
  llvm::SmallVector<StoreOp, 2> stores;
  llvm::SmallVector<LoadOp> loads;
};

/// Axes that a tensor's positions may be seen as.
struct Axes {
  static Axes rowMajor(llvm::ArrayRef<Size> extents);

  std::optional<Composition> compose(AccessOpInterface op) const;
  /// Splits the loops around `ops` until none crosses from one axis into
  /// another. Fails, and changes nothing, if an access cannot follow.
  mlir::LogicalResult splitLoops(llvm::ArrayRef<AccessOpInterface> ops) const;
  /// The index along each axis that each of `ops` reaches, if no loop crosses.
  std::optional<llvm::SmallVector<LoopMap, 0>>
  locate(llvm::ArrayRef<AccessOpInterface> ops) const;

  Sizes extents;
  Access layout;
};

/// Cuts `temporary` down to the box that is read, so that nothing else is
/// computed. Returns whether it has. A nest that only sliced it is erased.
bool crop(const Temporary &temporary);

/// Moves the rows that `store` writes into a fill closer together, so that the
/// border behind one is that before the next. Returns how many positions are in
/// use then.
std::optional<int64_t> overlapBorders(StoreOp store);

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_FUSION_TEMPORARIES_H
