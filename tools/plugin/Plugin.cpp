//===- Plugin.cpp - Topos inside a stock mlir-opt -------------------------===//

#include "topos/Pipelines/Registration.h"

#include "mlir/IR/DialectRegistry.h"
#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"

#include <mutex>

/// The library may be loaded as a dialect plugin, a pass plugin or both, and
/// MLIR refuses a pipeline that is registered twice.
static void registerPassesOnce() {
  static std::once_flag once;
  std::call_once(once, topos::registerPasses);
}

extern "C" mlir::DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "Topos", TOPOS_VERSION,
          [](mlir::DialectRegistry *registry) {
            topos::registerDialects(*registry);
            registerPassesOnce();
          }};
}

extern "C" mlir::PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "Topos", TOPOS_VERSION, registerPassesOnce};
}
