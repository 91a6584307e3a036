//===- Lowering.h - One function per family of ops --------------*- C++ -*-===//

#ifndef TOPOS_LIB_CONVERSION_LOWERING_H
#define TOPOS_LIB_CONVERSION_LOWERING_H

#include "Conversion/LinalgBuilder.h"

namespace topos::lowering {

/// The upstream type that stands for a static `type`.
mlir::Type lowerType(mlir::Type type);

inline mlir::RankedTensorType getLoweredResultType(mlir::Operation *op) {
  return mlir::cast<mlir::RankedTensorType>(
      lowerType(op->getResult(0).getType()));
}

/// Each builds the value of `op` from operands of the lowered types, or returns
/// null if the op is not of its family.
mlir::Value lowerElementwise(LinalgBuilder &b, mlir::Operation *op,
                             mlir::ValueRange operands);
mlir::Value lowerReduction(LinalgBuilder &b, mlir::Operation *op,
                           mlir::ValueRange operands);
mlir::Value lowerRows(LinalgBuilder &b, mlir::Operation *op,
                      mlir::ValueRange operands);
mlir::Value lowerSource(LinalgBuilder &b, mlir::Operation *op,
                        mlir::ValueRange operands);
mlir::Value lowerView(LinalgBuilder &b, mlir::Operation *op,
                      mlir::ValueRange operands);

/// Replaces a step of a table along a scatter, such as `table - rate *
/// scatter`, by a step of the selected rows alone, where that has the same
/// bits.
void lowerSparseUpdates(mlir::Operation *root, bool widensLongScatters);

/// `value` as `type`, of which one is the lowered type of the other.
mlir::Value castTo(LinalgBuilder &b, mlir::Type type, mlir::Value value);

/// Builds a loop whose body gets each row's number, its index, and the carries.
mlir::ValueRange forEachRow(LinalgBuilder &b, mlir::Value indices,
                            mlir::ValueRange carries,
                            llvm::function_ref<llvm::SmallVector<mlir::Value>(
                                mlir::Value, mlir::Value, mlir::ValueRange)>
                                body);
mlir::Value gather(LinalgBuilder &b, mlir::Value table, mlir::Value indices,
                   mlir::RankedTensorType type);
mlir::Value scatter(LinalgBuilder &b, mlir::Value rows, mlir::Value indices,
                    mlir::RankedTensorType type);

/// Converts a scalar as `topos.convert` does. The types are those before
/// lowering, which still say whether an integer is unsigned.
mlir::Value convertScalar(LinalgBuilder &b, mlir::Value value, mlir::Type from,
                          mlir::Type to);

/// `value` with elements of the lowered type.
mlir::ElementsAttr lowerElements(mlir::ElementsAttr value);

} // namespace topos::lowering

#endif // TOPOS_LIB_CONVERSION_LOWERING_H
