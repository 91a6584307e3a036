//===- Constants.h - The leaves of a tape -----------------------*- C++ -*-===//
//
// A context never frees an attribute, so a tape that records a new batch or a
// new rate at each step would grow. Past a budget, the elements of a leaf
// therefore lie in a resource, which a later leaf takes over.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_LIB_TAPE_CONSTANTS_H
#define TOPOS_LIB_TAPE_CONSTANTS_H

#include "topos/Tape/Recorder.h"

#include "mlir/IR/DialectResourceBlobManager.h"

namespace topos::detail {

class Constants {
public:
  Constants() = default;
  Constants(const Constants &) = delete;
  Constants &operator=(const Constants &) = delete;
  ~Constants();

  /// Records a copy of `tensor`.
  llvm::Expected<mlir::Value> record(Recorder &recorder, const Tensor &tensor,
                                     mlir::Location location);
  /// Records a value of `type` whose entries are all `number`.
  llvm::Expected<mlir::Value> recordSplat(Recorder &recorder, mlir::Type type,
                                          double number,
                                          mlir::Location location);

  /// Frees the resources that no leaf of `block` has.
  void releaseUnused(mlir::Block &block);
  size_t getResourceBytes() const { return resourceBytes; }

private:
  bool spend(size_t bytes);

  size_t spentBytes = 0;
  size_t resourceBytes = 0;
  llvm::SmallVector<mlir::DenseResourceElementsHandle> used;
  llvm::SmallVector<mlir::DenseResourceElementsHandle> spare;
};

/// The elements of a leaf, or its one element if it is a splat. The tensor may
/// view them, so it must be neither written nor kept.
llvm::Expected<Tensor> readLeaf(mlir::ElementsAttr value);

/// The same elements in an attribute that needs no tape.
mlir::ElementsAttr detachFromTape(mlir::ElementsAttr value);

} // namespace topos::detail

#endif // TOPOS_LIB_TAPE_CONSTANTS_H
