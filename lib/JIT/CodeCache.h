//===- CodeCache.h - Machine code kept on disk ------------------*- C++ -*-===//

#ifndef TOPOS_LIB_JIT_CODECACHE_H
#define TOPOS_LIB_JIT_CODECACHE_H

#include "topos/Codegen/Options.h"
#include "topos/Codegen/Target.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/Error.h"

#include <optional>
#include <string>
#include <vector>

namespace topos {

using Objects = std::vector<std::string>;

/// The contents of an entry, after its digest.
std::string packObjects(const Objects &objects);
std::optional<Objects> unpackObjects(llvm::StringRef bytes);

/// Calls `load` with `objects` set to what some process made earlier of this
/// very module. If there is none or it does not load, `compile` sets them, and
/// they are kept once they have loaded. A cache that is damaged or cannot be
/// written is no error; only a wrong TOPOS_CACHE_SIZE is.
llvm::Error loadThroughCache(mlir::ModuleOp module,
                             const CodegenOptions &options,
                             const Target &target, Objects &objects,
                             llvm::function_ref<llvm::Error()> compile,
                             llvm::function_ref<llvm::Error()> load);

} // namespace topos

#endif // TOPOS_LIB_JIT_CODECACHE_H
