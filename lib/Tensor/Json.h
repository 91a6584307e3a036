//===- Json.h - Headers from files that cannot be trusted -------*- C++ -*-===//

#ifndef TOPOS_LIB_TENSOR_JSON_H
#define TOPOS_LIB_TENSOR_JSON_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/JSON.h"

namespace topos {

/// LLVM's parser recurses without a limit. This is the safetensors library's.
inline bool nestsTooDeeply(llvm::StringRef json) {
  constexpr int kDeepest = 128;
  int depth = 0;
  bool inString = false;
  for (size_t i = 0; i < json.size() && depth <= kDeepest; ++i) {
    char c = json[i];
    if (c == '"')
      inString = !inString;
    else if (inString)
      i += c == '\\';
    else
      depth += (c == '[' || c == '{') - (c == ']' || c == '}');
  }
  return depth > kDeepest;
}

/// The error's text lacks a subject, such as "the header".
inline llvm::Expected<llvm::json::Value> parseJson(llvm::StringRef text) {
  if (nestsTooDeeply(text))
    return llvm::createStringError("nests too deeply");
  llvm::Expected<llvm::json::Value> value = llvm::json::parse(text);
  if (!value)
    return llvm::createStringError("is not JSON: " +
                                   toString(value.takeError()));
  return value;
}

/// Parses a .npy header's syntax: strings, integers, booleans, and tuples,
/// lists and dictionaries of them. Tuples and lists both become arrays.
llvm::Expected<llvm::json::Value> parsePythonLiteral(llvm::StringRef text);

} // namespace topos

#endif // TOPOS_LIB_TENSOR_JSON_H
