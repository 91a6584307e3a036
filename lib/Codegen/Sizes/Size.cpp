//===- Size.cpp - Extents and strides that hold run-time values -----------===//

#include "Codegen/Sizes/Size.h"

#include "Codegen/CostModel.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

#include <numeric>

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

/// A product with both flags has no negative factor, and so splits into
/// extents.
static constexpr auto kNoWrap =
    arith::IntegerOverflowFlags::nsw | arith::IntegerOverflowFlags::nuw;

static int64_t wrappingAdd(uint64_t a, uint64_t b) {
  return static_cast<int64_t>(a + b);
}

static int64_t wrappingMultiply(uint64_t a, uint64_t b) {
  return static_cast<int64_t>(a * b);
}

static Size trace(OpFoldResult index, unsigned depth) {
  if (std::optional<int64_t> constant = getConstantIntValue(index))
    return *constant;
  auto value = cast<Value>(index);
  auto product = value.getDefiningOp<arith::MulIOp>();
  if (!product || product.getOverflowFlags() != kNoWrap || depth == 0)
    return Size({1, {value}});
  return trace(product.getLhs(), depth - 1) *
         trace(product.getRhs(), depth / 4);
}

Size Size::of(OpFoldResult index) { return trace(index, /*depth=*/16); }

int64_t Size::getStatic() const {
  if (!isStatic())
    llvm::reportFatalInternalError("a run-time size was taken for a constant");
  return constant;
}

int64_t Size::estimateTerms() const {
  constexpr double kLargest = int64_t{1} << 60;
  auto sum = static_cast<double>(constant);
  for (const Term &term : terms)
    sum += static_cast<double>(term.factor) *
           std::pow(cost::kUsualExtent, term.symbols.size());
  return static_cast<int64_t>(std::clamp(sum, -kLargest, kLargest));
}

Value Size::getAsSymbol() const {
  bool isSymbol = constant == 0 && terms.size() == 1 && terms[0].factor == 1 &&
                  terms[0].symbols.size() == 1;
  return isSymbol ? terms[0].symbols[0] : nullptr;
}

void Size::add(Term term) {
  if (term.symbols.empty()) {
    constant = wrappingAdd(constant, term.factor);
    return;
  }
  Term *like = llvm::find_if(terms, [&](const Term &known) {
    return std::is_permutation(known.symbols.begin(), known.symbols.end(),
                               term.symbols.begin(), term.symbols.end());
  });
  if (like == terms.end())
    like = &terms.emplace_back(std::move(term));
  else
    like->factor = wrappingAdd(like->factor, term.factor);
  if (like->factor == 0)
    terms.erase(like);
}

Size &Size::operator+=(const Size &other) {
  if (this == &other)
    return *this *= 2;
  constant = wrappingAdd(constant, other.constant);
  for (const Term &term : other.terms)
    add(term);
  return *this;
}

Size &Size::operator*=(const Size &other) {
  if (isStatic() && other.isStatic()) {
    constant = wrappingMultiply(constant, other.constant);
    return *this;
  }
  const Term constants[] = {{constant, {}}, {other.constant, {}}};
  Size product;
  for (const Term &a : llvm::concat<const Term>(ArrayRef(constants[0]), terms))
    for (Term b :
         llvm::concat<const Term>(ArrayRef(constants[1]), other.terms)) {
      b.factor = wrappingMultiply(a.factor, b.factor);
      b.symbols.insert(b.symbols.begin(), a.symbols.begin(), a.symbols.end());
      product.add(std::move(b));
    }
  return *this = std::move(product);
}

Size Size::getPositivePart() const {
  Size part = std::max<int64_t>(constant, 0);
  for (const Term &term : terms)
    if (term.factor > 0)
      part.terms.push_back(term);
  return part;
}

Size Size::getQuotient(const Size &divisor) const {
  if (isStatic() && divisor.isStatic())
    return constant / divisor.constant;
  assert(divisor.terms.size() + (divisor.constant != 0) == 1 &&
         "the divisor is no single term");
  Term by = divisor.isStatic() ? Term{divisor.constant, {}} : divisor.terms[0];
  Size quotient = divisor.isStatic() ? constant / by.factor : 0;
  for (Term term : terms) {
    auto cancel = [&](Value symbol) {
      Value *found = llvm::find(term.symbols, symbol);
      if (found == term.symbols.end())
        return false;
      term.symbols.erase(found);
      return true;
    };
    term.factor /= by.factor;
    if (llvm::all_of(by.symbols, cancel))
      quotient.add(std::move(term));
  }
  return quotient;
}

std::optional<Size> Size::divide(const Size &divisor) const {
  if (divisor.terms.size() + (divisor.constant != 0) != 1)
    return std::nullopt;
  Size quotient = getQuotient(divisor);
  return quotient * divisor == *this ? std::optional(quotient) : std::nullopt;
}

Size Size::substitute(function_ref<Size(Value)> replace) const {
  Size sum = constant;
  for (const Term &term : terms) {
    Size product = term.factor;
    for (Value symbol : term.symbols)
      product *= replace(symbol);
    sum += product;
  }
  return sum;
}

Value Size::materialize(OpBuilder &builder, Location loc) const {
  auto number = [&](int64_t value) -> Value {
    return arith::ConstantIndexOp::create(builder, loc, value);
  };
  Value sum = constant != 0 || isStatic() ? number(constant) : nullptr;
  for (const Term &term : terms) {
    Value product = term.symbols.front();
    for (Value symbol : llvm::drop_begin(term.symbols))
      product = arith::MulIOp::create(builder, loc, product, symbol, kNoWrap);
    if (term.factor != 1)
      product = arith::MulIOp::create(
          builder, loc, product, number(term.factor),
          term.factor > 0 ? kNoWrap : arith::IntegerOverflowFlags::none);
    sum = sum ? arith::AddIOp::create(builder, loc, sum, product) : product;
  }
  return sum;
}

bool kernel::isLess(const Size &a, const Size &b) {
  if (a.isStatic() && b.isStatic())
    return a.getStatic() < b.getStatic();
  // With the symbols counted from 1, no term may take anything away.
  Size gap = (b - a - 1).substitute(
      [](Value symbol) { return Size({1, {symbol}}) + 1; });
  return gap == gap.getPositivePart();
}

Size kernel::gcd(const Size &a, const Size &b) {
  std::optional<Size::Term> common;
  auto meet = [&](Size::Term term) {
    if (term.factor == 0)
      return;
    if (!common)
      common = term;
    common->factor = std::gcd(common->factor, term.factor);
    llvm::erase_if(common->symbols, [&](Value symbol) {
      auto *found = llvm::find(term.symbols, symbol);
      bool isMissing = found == term.symbols.end();
      if (!isMissing)
        term.symbols.erase(found);
      return isMissing;
    });
  };
  for (const Size *size : {&a, &b}) {
    meet({size->getConstantTerm(), {}});
    llvm::for_each(size->getSymbolicTerms(), meet);
  }
  return common ? Size(*common) : 0;
}

bool kernel::areStatic(ArrayRef<Size> sizes) {
  return llvm::all_of(sizes, std::mem_fn(&Size::isStatic));
}

SmallVector<int64_t> kernel::getStatic(ArrayRef<Size> sizes) {
  return llvm::map_to_vector(sizes, std::mem_fn(&Size::getStatic));
}

SmallVector<int64_t> kernel::estimate(ArrayRef<Size> sizes) {
  return llvm::map_to_vector(sizes, std::mem_fn(&Size::estimate));
}

raw_ostream &kernel::operator<<(raw_ostream &os, const Size &size) {
  return size.isStatic() ? os << size.getStatic() : os << '?';
}
