//===- Registration.cpp - The dialect and passes from C -------------------===//

#include "topos-c/Registration.h"
#include "topos/Dialect/Dialect.h"
#include "topos/Pipelines/Registration.h"

#include "mlir/CAPI/Registration.h"

#include <mutex>

MLIR_DEFINE_CAPI_DIALECT_REGISTRATION(Topos, topos, topos::ToposDialect)

void toposRegisterDialects(MlirDialectRegistry registry) {
  topos::registerDialects(*unwrap(registry));
}

void toposRegisterPasses() {
  // MLIR refuses a pipeline that is registered twice.
  static std::once_flag once;
  std::call_once(once, topos::registerPasses);
}
