//===- Difference.h - Compares two sets of results --------------*- C++ -*-===//

#ifndef TOPOS_LIB_INTERPRETER_DIFFERENCE_H
#define TOPOS_LIB_INTERPRETER_DIFFERENCE_H

#include "topos/Tensor/Tensor.h"

#include <optional>
#include <string>

namespace topos {

/// The results of one run, and what a report calls that run.
struct NamedResults {
  llvm::StringRef name;
  llvm::ArrayRef<Tensor> results;
};

struct Difference {
  /// Infinite if the types differ, or if just one element is a NaN.
  double size = 0;
  /// Such as "result 0, element 3: jit 1, interpreter 2".
  std::string place;
};

/// The largest difference between equally many results. There is none if they
/// have the same bits, any NaN being as good as another.
std::optional<Difference> findLargestDifference(NamedResults a, NamedResults b);

} // namespace topos

#endif // TOPOS_LIB_INTERPRETER_DIFFERENCE_H
