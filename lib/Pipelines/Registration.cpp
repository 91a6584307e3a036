//===- Registration.cpp - Everything a tool registers ---------------------===//

#include "topos/Pipelines/Registration.h"

#include "topos/Conversion/Passes.h"
#include "topos/Derivatives/Passes.h"
#include "topos/Derivatives/Rules.h"
#include "topos/Dialect/Dialect.h"
#include "topos/Dialect/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/DialectRegistry.h"

using namespace mlir;

void topos::registerDialects(DialectRegistry &registry) {
  registry.insert<ToposDialect>();
  registerAllDerivatives(registry);
  registry.insert<func::FuncDialect>();
}

void topos::registerPasses() {
  registerDialectPasses();
  registerConversionPasses();
  registerDerivativesPasses();
}
