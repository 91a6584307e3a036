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

  Contents(mlir::ImplicitLocOpBuilder &builder, Aliases &aliases)
      : b(builder), aliases(aliases) {}

  /// Begins the life of the storage of `buffer`, with `tensor` in it.
  void define(mlir::Value buffer, mlir::Value tensor);
  /// The same, with contents that may be anything.
  void defineEmpty(mlir::Value buffer, mlir::ValueRange dynamicExtents);

  /// Appends the values that stand for `view` in a slot: a tensor and, in a
  /// family with shared storages, the number of the one that it refers to.
  void handOn(mlir::Value view, llvm::SmallVectorImpl<mlir::Value> &values);
  void getHandedTypes(mlir::Value view,
                      llvm::SmallVectorImpl<mlir::Type> &types);
  /// Begins the life of a merged buffer with the first of `values`, and drops
  /// those.
  void receive(mlir::Value buffer, mlir::ValueRange &values);

  /// Holds each storage that `loop` uses through a single rearranging view in
  /// the shape of that view, so that no trip rearranges all of it. Returns the
  /// views, each of which must be given to `release` after the loop.
  llvm::SmallVector<mlir::Value> holdAsViews(mlir::Operation *loop);
  void release(mlir::Value view, bool isWritten);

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
  /// A storage that another is at run time if `condition` holds or is null.
  struct Case {
    mlir::Value condition;
    const Storage *storage;
  };
  using Builder = llvm::function_ref<mlir::Value(const Storage *)>;
  llvm::SmallVector<Case> getCases(const Storage *storage);
  mlir::Value choose(llvm::ArrayRef<Case> cases, Builder build);
  void update(mlir::Value view, Builder buildNext);

  /// The source of `view`, or null if its storage is held in its shape.
  mlir::Value getSource(mlir::Value view) const {
    return heldViews.contains(view) ? nullptr : getViewSource(view);
  }
  void toStorage(mlir::Value view, llvm::SmallVector<mlir::Value> &indices);
  mlir::Value toHeld(mlir::Value tensor, mlir::Value buffer);
  mlir::Value reshape(mlir::Value tensor, mlir::Value like);
  mlir::Value permute(mlir::Value tensor, mlir::AffineMap map,
                      mlir::Value like);
  mlir::Value castLike(mlir::Value tensor, mlir::Value buffer);
  mlir::Value getWhole(mlir::Value view) const {
    return aliases.getStorage(view)->buffer;
  }

  mlir::ImplicitLocOpBuilder &b;
  Aliases &aliases;
  llvm::DenseMap<const Storage *, mlir::Value> held;
  llvm::DenseMap<const Storage *, Extents> extentsOf;
  /// The number of the storage to which each merged one refers, or -1.
  llvm::DenseMap<const Storage *, mlir::Value> referentOf;
  /// What the storage of each view of `holdAsViews` held before.
  llvm::DenseMap<mlir::Value, mlir::Value> heldViews;
};

/// Rewrites an op that makes or accesses a promoted buffer, at which `builder`
/// stands. Views, and the ops that make buffers, stay.
void promoteOp(mlir::Operation *op, mlir::ImplicitLocOpBuilder &builder,
               Aliases &aliases, Contents &contents);

} // namespace topos

#endif // TOPOS_AUTODIFF_BUFFERS_CONTENTS_H
