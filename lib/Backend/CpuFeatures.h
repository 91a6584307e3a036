//===- CpuFeatures.h - What generated code needs of a CPU -------*- C++ -*-===//

#ifndef TOPOS_LIB_BACKEND_CPUFEATURES_H
#define TOPOS_LIB_BACKEND_CPUFEATURES_H

#include "Codegen/Target.h"
#include "Runtime/Support.h"

#include "llvm/Support/Error.h"

#include <vector>

namespace topos {

/// The target's features that LLVM uses of its own accord. Others, such as
/// those for cryptography, do not keep code from running.
std::vector<ToposCpuFeature> getRequiredFeatures(const Target &target);

/// Fails unless this machine can run code for `target`.
llvm::Error checkRunsOnHost(const Target &target);

} // namespace topos

#endif // TOPOS_LIB_BACKEND_CPUFEATURES_H
