//===- Contents.h - What the promoted buffers hold --------------*- C++ -*-===//

#ifndef TOPOS_AUTODIFF_BUFFERS_CONTENTS_H
#define TOPOS_AUTODIFF_BUFFERS_CONTENTS_H

#include "Autodiff/Buffers/Aliases.h"

#include "mlir/IR/Builders.h"

namespace topos {

/// The value that each promoted storage holds at the builder's position. It
/// builds reads and writes through any chain of views.
class Contents {
public:
  using Extents = llvm::SmallVector<mlir::OpFoldResult>;

  Contents(mlir::ImplicitLocOpBuilder &builder, const Aliases &aliases)
      : b(builder), aliases(aliases) {}

  /// Begins the life of the storage of `buffer`, with `tensor` in it.
  void define(mlir::Value buffer, mlir::Value tensor, Extents extents = {});
  /// The same, with contents that may be anything.
  void defineEmpty(mlir::Value buffer, mlir::ValueRange dynamicExtents);

  /// The whole storage: a tensor, or a scalar for a local variable.
  mlir::Value &operator[](const Storage *storage) { return held[storage]; }

  /// The tensor of the entries of `view`.
  mlir::Value read(mlir::Value view);
  void write(mlir::Value view, mlir::Value tensor);

  /// One entry, at a cost that does not depend on the size of `view`.
  mlir::Value load(mlir::Value view, llvm::SmallVector<mlir::Value> indices);
  void store(mlir::Value view, llvm::SmallVector<mlir::Value> indices,
             mlir::Value entry);

  Extents getExtents(mlir::Value view);

private:
  mlir::Value toStorage(mlir::Value view,
                        llvm::SmallVector<mlir::Value> &indices);
  mlir::Value reshape(mlir::Value tensor, mlir::Value like);
  mlir::Value permute(mlir::Value tensor, mlir::AffineMap map,
                      mlir::Value like);
  mlir::Value castLike(mlir::Value tensor, mlir::Value buffer);
  mlir::Value getWhole(mlir::Value view) const {
    return aliases.getStorage(view)->buffer;
  }

  mlir::ImplicitLocOpBuilder &b;
  const Aliases &aliases;
  llvm::DenseMap<const Storage *, mlir::Value> held;
  llvm::DenseMap<const Storage *, Extents> extentsOf;
};

} // namespace topos

#endif // TOPOS_AUTODIFF_BUFFERS_CONTENTS_H
