//===- Mismatch.h - Errors for values that do not fit -----------*- C++ -*-===//

#ifndef TOPOS_LIB_SOURCE_MISMATCH_H
#define TOPOS_LIB_SOURCE_MISMATCH_H

#include "topos/Tensor/Tensor.h"

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <optional>
#include <string>

namespace topos {

/// Such as "argument 0 ('weights') of @loss".
std::string describeArgument(llvm::StringRef function, size_t position,
                             std::optional<llvm::StringRef> parameter);

llvm::Error wrongArgumentCount(llvm::StringRef function, size_t wanted,
                               size_t given);

/// Names both types and, where the elements differ, the remedy.
llvm::Error wrongArgumentType(llvm::StringRef argument,
                              const TensorSpec &wanted,
                              const TensorSpec &given);

} // namespace topos

#endif // TOPOS_LIB_SOURCE_MISMATCH_H
