//===- geo-opt.cpp - An opt tool with differentiation in it ---------------===//

#include "Geo.h"

#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "topos/Derivatives/Passes.h"
#include "topos/Derivatives/Rules.h"
#include "topos/Dialect/Dialect.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  mlir::registerAllDialects(registry);
  mlir::registerAllExtensions(registry);
  registry.insert<geo::GeoDialect, topos::ToposDialect>();
  geo::registerDerivatives(registry);
  topos::registerAllDerivatives(registry);

  topos::registerDerivativesPasses();
  mlir::registerPass(geo::createLoweringPass);
  return mlir::asMainReturnCode(
      mlir::MlirOptMain(argc, argv, "The geo optimizer\n", registry));
}
