//===- Volume.cpp - Products of extents -----------------------------------===//

#include "Support/Volume.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace topos;

/// Squares of squares would otherwise have exponentially many factors.
static constexpr unsigned kMostProducts = 16;

Volume::Volume(const Extent &extent) {
  SmallVector<Extent> pending = {extent};
  for (unsigned numProducts = 0; !pending.empty();) {
    Extent next = pending.pop_back_val();
    auto index = dyn_cast_if_present<Value>(next.size);
    auto product = index ? index.getDefiningOp<arith::MulIOp>() : nullptr;
    if (product && ++numProducts <= kMostProducts)
      pending.append(
          {Extent::of(product.getRhs()), Extent::of(product.getLhs())});
    else if (next.size && !index)
      *this = *this * *getConstantIntValue(next.size);
    else
      factors.push_back(next);
  }
}

Volume::Volume(ArrayRef<Length> lengths) {
  for (const Length &length : lengths)
    *this = *this * (length.isStatic() ? Volume(length.getEntry())
                                       : Volume(length.getExtent()));
}

Volume::Volume(Value tensor, int64_t axis) : Volume(Extent::of(tensor, axis)) {}

Length Volume::build(OpBuilder &builder, Location loc) const {
  Length product = 1;
  for (const Extent &factor : factors)
    product = product * Length(builder, factor, loc);
  return product * constant;
}

bool Volume::operator==(const Volume &other) const {
  return constant == other.constant &&
         std::is_permutation(factors.begin(), factors.end(),
                             other.factors.begin(), other.factors.end());
}

Volume Volume::operator*(const Volume &other) const {
  // It wraps around, as indices do.
  Volume product = *this;
  llvm::MulOverflow(constant, other.constant, product.constant);
  product.factors.append(other.factors);
  if (product.constant == 0)
    product.factors.clear();
  return product;
}

std::optional<Volume> Volume::divide(const Volume &divisor) const {
  if (divisor.constant <= 0 || constant % divisor.constant != 0)
    return std::nullopt;
  Volume quotient = *this;
  if (constant == 0)
    return quotient;
  quotient.constant /= divisor.constant;
  for (const Extent &factor : divisor.factors) {
    auto *found = llvm::find(quotient.factors, factor);
    if (found == quotient.factors.end())
      return std::nullopt;
    quotient.factors.erase(found);
  }
  return quotient;
}
