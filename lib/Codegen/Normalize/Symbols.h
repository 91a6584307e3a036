//===- Symbols.h - Names for the dynamic extents of a function --*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_NORMALIZE_SYMBOLS_H
#define TOPOS_LIB_CODEGEN_NORMALIZE_SYMBOLS_H

#include "Codegen/Sizes/Size.h"

#include "mlir/IR/OpDefinition.h"

namespace topos::kernel {

/// Gives each dynamic extent as a product of symbols, with one name for those
/// that a check finds equal.
///
/// Such a name may be used only behind its check. So the checks that need no
/// tensor of their block move to its start, and keep their order.
class Symbols {
public:
  /// Also replaces each `tensor.dim` under `root`, so that no tensor is needed
  /// for its extents alone.
  explicit Symbols(mlir::Operation *root);

  /// These hold in `block`.
  Sizes getShape(mlir::Value tensor, mlir::Block *block) const;
  Size getSize(mlir::OpFoldResult index, mlir::Block *block) const;

  void setShape(mlir::Value tensor, llvm::ArrayRef<Size> shape);
  /// To be called before `old` is erased.
  void replace(mlir::Operation *old, mlir::Operation *replacement);

private:
  void visit(mlir::Block &block);
  void visit(mlir::Operation &op);
  void addTensor(mlir::Value tensor);
  std::optional<Sizes> inferShape(mlir::Value tensor) const;
  void unify(mlir::Block &block);
  /// Returns whether `a` and `b` had one name already.
  bool equate(Size a, Size b, mlir::Block *block);
  void renameSizes(mlir::Operation &op);
  Size resolve(const Size &size, mlir::Block *block) const;

  /// The tensors that are not static.
  llvm::DenseMap<mlir::Value, llvm::SmallVector<Size, 0>> shapes;
  /// What a symbol equals, within a block.
  llvm::DenseMap<std::pair<mlir::Block *, mlir::Value>, Size> equals;
  llvm::SetVector<mlir::Block *> dynamicBlocks;
};

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_NORMALIZE_SYMBOLS_H
