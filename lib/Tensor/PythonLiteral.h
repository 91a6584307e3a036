//===- PythonLiteral.h - The syntax of a .npy header ------------*- C++ -*-===//

#ifndef TOPOS_LIB_TENSOR_PYTHONLITERAL_H
#define TOPOS_LIB_TENSOR_PYTHONLITERAL_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/JSON.h"

namespace topos {

/// Parses strings, integers, booleans, and tuples, lists and dictionaries of
/// them. Tuples and lists both become arrays.
llvm::Expected<llvm::json::Value> parsePythonLiteral(llvm::StringRef text);

} // namespace topos

#endif // TOPOS_LIB_TENSOR_PYTHONLITERAL_H
