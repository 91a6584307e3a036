//===- Registration.cpp - Everything a tool registers ---------------------===//

#include "topos/Pipelines/Registration.h"

#include "topos/Dialect/Dialect.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/DialectRegistry.h"

using namespace mlir;

void topos::registerDialects(DialectRegistry &registry) {
  registry.insert<ToposDialect>();
  registry.insert<func::FuncDialect>();
}

void topos::registerPasses() {}
