//===- Registration.cpp - All derivative rules at once --------------------===//

#include "topos/Derivatives/Rules.h"

void topos::registerAllDerivatives(mlir::DialectRegistry &registry) {
  registerArithDerivatives(registry);
  registerFuncDerivatives(registry);
  registerLinalgDerivatives(registry);
  registerMathDerivatives(registry);
  registerSCFDerivatives(registry);
  registerTensorDerivatives(registry);
  registerToposDerivatives(registry);
}
