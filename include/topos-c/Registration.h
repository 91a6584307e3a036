/*===- Registration.h - The dialect and passes from C -------------*- C -*-===*/

#ifndef TOPOS_C_REGISTRATION_H
#define TOPOS_C_REGISTRATION_H

#include "mlir-c/IR.h"

#ifdef __cplusplus
extern "C" {
#endif

/// Declares `mlirGetDialectHandle__topos__`. The dialect alone is enough to
/// parse, build and print its ops.
MLIR_DECLARE_CAPI_DIALECT_REGISTRATION(Topos, topos);

/// Adds all that differentiation and compilation need: the topos dialect, the
/// upstream dialects and the derivative rules.
MLIR_CAPI_EXPORTED void toposRegisterDialects(MlirDialectRegistry registry);

/// Makes every Topos pass and pipeline known to `mlirParsePassPipeline`.
MLIR_CAPI_EXPORTED void toposRegisterPasses(void);

#ifdef __cplusplus
}
#endif

#endif /* TOPOS_C_REGISTRATION_H */
