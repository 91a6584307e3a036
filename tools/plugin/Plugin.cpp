//===- Plugin.cpp - Topos inside a stock mlir-opt -------------------------===//

#include "topos/Pipelines/Registration.h"

#include "mlir/IR/DialectRegistry.h"
#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"

extern "C" mlir::DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "Topos", TOPOS_VERSION,
          [](mlir::DialectRegistry *registry) {
            topos::registerDialects(*registry);
            topos::registerPasses();
          }};
}

extern "C" mlir::PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "Topos", TOPOS_VERSION,
          topos::registerPasses};
}
