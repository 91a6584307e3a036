//===- Difference.cpp - Compares two sets of results ----------------------===//

#include "Interpreter/Difference.h"

#include "topos/Tensor/IO.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>
#include <cstring>

using namespace llvm;
using namespace topos;

static char *getAddress(const Tensor &tensor, int64_t position) {
  return static_cast<char *>(tensor.getData()) +
         position * getByteWidth(tensor.getElementType());
}

static std::string printElement(const Tensor &tensor, int64_t position) {
  std::string text =
      formatv("{0}", Tensor::borrow({tensor.getElementType(), {}},
                                    getAddress(tensor, position)));
  return StringRef(text).split('=').second.str();
}

std::optional<Difference> topos::findLargestDifference(NamedResults a,
                                                       NamedResults b) {
  std::optional<Difference> largest;
  auto isLarger = [&](double size) { return !largest || size > largest->size; };
  for (auto [result, left, right] : enumerate(a.results, b.results)) {
    if (left.getSpec() != right.getSpec()) {
      if (isLarger(INFINITY))
        largest = {INFINITY, formatv("result {0}: {1} {2}, {3} {4}", result,
                                     a.name, left.getSpec().str(), b.name,
                                     right.getSpec().str())};
      continue;
    }
    size_t width = getByteWidth(left.getElementType());
    for (int64_t i = 0; i < left.getNumElements(); ++i) {
      if (!std::memcmp(getAddress(left, i), getAddress(right, i), width))
        continue;
      double x = left.getAsDouble(i), y = right.getAsDouble(i);
      double size = std::isnan(x - y) ? INFINITY : std::abs(x - y);
      if (!(std::isnan(x) && std::isnan(y)) && isLarger(size))
        largest = {size, formatv("result {0}, element {1}: {2} {3}, {4} {5}",
                                 result, i, a.name, printElement(left, i),
                                 b.name, printElement(right, i))};
    }
  }
  return largest;
}
