//===- Registration.cpp - All derivative rules at once --------------------===//

#include "topos/Derivatives/Rules.h"

void topos::registerAllDerivatives(mlir::DialectRegistry &registry) {
  registerFuncDerivatives(registry);
  registerToposDerivatives(registry);
}
