//===- Registration.cpp - The dialect and passes from C -------------------===//

#include "topos-c/Registration.h"
#include "topos/Dialect/Dialect.h"
#include "topos/Pipelines/Registration.h"

#include "mlir/CAPI/Registration.h"

MLIR_DEFINE_CAPI_DIALECT_REGISTRATION(Topos, topos, topos::ToposDialect)

void toposRegisterDialects(MlirDialectRegistry registry) {
  topos::registerDialects(*unwrap(registry));
}

void toposRegisterPasses() { topos::registerPasses(); }
