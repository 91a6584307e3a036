//===- Signatures.h - What a function must be to have a derivative -*- C++ -*-//

#ifndef TOPOS_AUTODIFF_CORE_SIGNATURES_H
#define TOPOS_AUTODIFF_CORE_SIGNATURES_H

#include "mlir/Interfaces/FunctionInterfaces.h"

#include <cstdint>

namespace topos {

/// Reports an entry of `wrt` that is no argument with a derivative.
mlir::LogicalResult checkWrt(mlir::FunctionOpInterface function,
                             llvm::ArrayRef<int64_t> wrt);

/// Reports an `output` that is no result which holds one float.
mlir::LogicalResult checkGradOutput(mlir::FunctionOpInterface function,
                                    int64_t output);

/// Returns the positions of the results that have derivatives. Reports a result
/// that might hold floats but has none, which must not pass for a constant.
mlir::FailureOr<llvm::SmallVector<unsigned>>
getFloatingResults(mlir::FunctionOpInterface function);

/// The type of the seed or the tangent of a result. That of a buffer is a
/// buffer with no layout.
mlir::Type getResultDerivativeType(mlir::Type result);

} // namespace topos

#endif // TOPOS_AUTODIFF_CORE_SIGNATURES_H
