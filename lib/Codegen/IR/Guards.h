//===- Guards.h - Selects that only mend a NaN ------------------*- C++ -*-===//
//
// A derivative guards its products, so that a zero factor gives 0 even against
// an infinite one. That takes more instructions than the product, and hardly
// ever changes it.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_LIB_CODEGEN_IR_GUARDS_H
#define TOPOS_LIB_CODEGEN_IR_GUARDS_H

#include "Codegen/IR/Nest.h"

namespace topos::kernel {

/// If `op` is a guard, the product that it gives wherever that is no NaN.
mlir::Value getGuardedProduct(mlir::Operation *op);

/// If `op` is a guard, a value that is not finite wherever it acts. In a higher
/// derivative, that need not be the value that it guards.
mlir::Value getTestedValue(mlir::Operation *op);

/// Whether `nest` has guards in its sums, and a sum is NaN without them
/// wherever one would have acted. It may then run without them, and again if
/// need be.
bool maySumUnguarded(NestOp nest, const Variance &variance);

/// The ops that the results need if each guard gives its product.
llvm::SetVector<mlir::Operation *> findUnguarded(NestOp nest);

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_IR_GUARDS_H
