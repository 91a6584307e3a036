//===- Registration.cpp - The rules of upstream's ops ---------------------===//

#include "topos/Derivatives/Rules.h"

void topos::registerUpstreamDerivatives(mlir::DialectRegistry &registry) {
  registerArithDerivatives(registry);
  registerBufferizationDerivatives(registry);
  registerComplexDerivatives(registry);
  registerFuncDerivatives(registry);
  registerLinalgDerivatives(registry);
  registerLLVMDerivatives(registry);
  registerMathDerivatives(registry);
  registerSCFDerivatives(registry);
  registerTensorDerivatives(registry);
  registerVectorDerivatives(registry);
}
