//===- CodeCache.h - Machine code kept on disk ------------------*- C++ -*-===//

#ifndef TOPOS_LIB_JIT_CODECACHE_H
#define TOPOS_LIB_JIT_CODECACHE_H

#include "Codegen/Target.h"
#include "topos/Codegen/Options.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/Error.h"

#include <string>

namespace topos {

/// Calls `load` with `library` set to what some process made earlier of this
/// very module. If there is none or it does not load, `compile` sets it, and it
/// is kept once it has loaded. A cache that is damaged or cannot be written is
/// no error; only a wrong TOPOS_CACHE_SIZE is.
llvm::Error loadThroughCache(mlir::ModuleOp module,
                             const CodegenOptions &options,
                             const Target &target, std::string &library,
                             llvm::function_ref<llvm::Error()> compile,
                             llvm::function_ref<llvm::Error()> load);

} // namespace topos

#endif // TOPOS_LIB_JIT_CODECACHE_H
