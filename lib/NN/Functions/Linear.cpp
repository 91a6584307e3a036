//===- Linear.cpp - Products with a weight, and rows of one ---------------===//

#include "NN/Functions/Arrays.h"

using namespace topos;
using namespace topos::nn;

TapeValue nn::linear(const TapeValue &x, const TapeValue &weight,
                     const OptionalValue &bias, CallSite site) {
  return compose({x, weight, bias}, site, [&] {
    if (Error error = checkFloats("linear", {x, weight, bias}))
      return TapeValue(std::move(error));
    if (x.getRank() == 0 || weight.getRank() != 2 ||
        !mayEqual(extent(x, -1), extent(weight, 0)))
      return refuse("linear: cannot multiply {0} by {1}", shapeOf(x),
                    shapeOf(weight));
    if (!bias)
      return multiply(x, weight);
    TapeValue rows = widen(x);
    TapeValue product = multiply(rows, widen(weight));
    return cast(product + fitted(*bias, product), x.getElementType());
  });
}

TapeValue nn::embedding(const TapeValue &table, const TapeValue &indices,
                        CallSite site) {
  return compose({table, indices}, site, [&] {
    if (table.getRank() == 0)
      return refuse("embedding: a table of rank 0 has no rows");
    TapeValue rows = table.gather(
        flattened(toIndices(indices)).selection(table.getShape().front()));
    return reshaped(rows,
                    join(indices.getShape(), table.getShape().drop_front()));
  });
}
