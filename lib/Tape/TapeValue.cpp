//===- TapeValue.cpp - A value on a tape, and its ops ---------------------===//

#include "topos/Tape/TapeValue.h"

#include "Tape/TapeState.h"
#include "Tensor/BuiltinTypes.h"

using namespace mlir;
using namespace topos;
using namespace topos::detail;

TapeValue::TapeValue(Error failure) {
  llvm::handleAllErrors(
      std::move(failure),
      [&](std::unique_ptr<TapeError> refusal) { error = std::move(refusal); },
      [&](const llvm::ErrorInfoBase &other) {
        error = std::make_shared<TapeError>(TapeError::Kind::InvalidArgument,
                                            other.message());
      });
}

Error TapeValue::check() const {
  if (state)
    return Error::success();
  if (error)
    return llvm::make_error<TapeError>(*error);
  return llvm::make_error<TapeError>(TapeError::Kind::UnknownNode,
                                     "the value belongs to no tape");
}

TensorSpec TapeValue::getSpec() const {
  return state ? getHostSpec(value.getType()) : TensorSpec();
}

Symbol TapeValue::getSymbol() const {
  return state ? state->getSymbol(value) : Symbol();
}

Expected<Tape> TapeValue::getTape() const {
  if (!state)
    return check();
  return state->getTape();
}

//===----------------------------------------------------------------------===//
// Recording an op
//===----------------------------------------------------------------------===//

static Attribute toAttribute(Builder &builder, int64_t integer) {
  return builder.getI64IntegerAttr(integer);
}
static Attribute toAttribute(Builder &builder, ArrayRef<int64_t> integers) {
  return builder.getDenseI64ArrayAttr(integers);
}
static Attribute toAttribute(Builder &builder, ElementType type) {
  return TypeAttr::get(toBuiltinType(type, builder.getContext()));
}
static Attribute toAttribute(Builder &builder, MapKind kind) {
  return MapKindAttr::get(builder.getContext(), kind);
}
static Attribute toAttribute(Builder &builder, Predicate predicate) {
  return PredicateAttr::get(builder.getContext(), predicate);
}

TapeValue Tape::apply(StringRef op, ArrayRef<TapeOperand> operands,
                      ArrayRef<TapeAttribute> attributes, CallSite site) {
  return state->record(site, [&](Location location) -> Expected<Value> {
    // A number is like the last value, because the mask of `where` is first.
    SmallVector<Value> values(operands.size());
    Type numberType;
    for (auto [operand, value] : llvm::zip_equal(operands, values)) {
      if (operand.number)
        continue;
      if (Error error = state->unwrap(operand.value).moveInto(value))
        return error;
      numberType = value.getType();
    }
    for (auto [operand, value] : llvm::zip_equal(operands, values))
      if (operand.number)
        if (Error error =
                state->recordSplat(numberType, *operand.number, location)
                    .moveInto(value))
          return error;

    Builder builder(location.getContext());
    auto convert = [&](auto value) { return toAttribute(builder, value); };
    SmallVector<NamedAttribute> named;
    for (const TapeAttribute &attribute : attributes)
      named.emplace_back(attribute.name, std::visit(convert, attribute.value));
    return state->recorder.record(op, values, named, location);
  });
}

TapeValue topos::apply(StringRef op, ArrayRef<TapeOperand> operands,
                       ArrayRef<TapeAttribute> attributes, CallSite site) {
  for (const TapeOperand &operand : operands) {
    if (TapeState *state = TapeState::of(operand.value))
      return state->getTape().apply(op, operands, attributes, site);
    if (!operand.number)
      return operand.value;
  }
  return TapeValue();
}

TapeValue TapeValue::unary(StringRef op, ArrayRef<TapeAttribute> attributes,
                           CallSite site) const {
  return apply(op, {*this}, attributes, site);
}

//===----------------------------------------------------------------------===//
// Ops of several operands
//===----------------------------------------------------------------------===//

TapeValue topos::operator+(const TapeOperand &lhs, const TapeOperand &rhs) {
  return apply("topos.add", {lhs, rhs}, {}, rhs.site);
}
TapeValue topos::operator-(const TapeOperand &lhs, const TapeOperand &rhs) {
  return apply("topos.sub", {lhs, rhs}, {}, rhs.site);
}
TapeValue topos::operator*(const TapeOperand &lhs, const TapeOperand &rhs) {
  return apply("topos.mul", {lhs, rhs}, {}, rhs.site);
}
TapeValue topos::operator/(const TapeOperand &lhs, const TapeOperand &rhs) {
  return apply("topos.div", {lhs, rhs}, {}, rhs.site);
}
TapeValue topos::operator-(const TapeOperand &operand) {
  return apply("topos.neg", {operand}, {}, operand.site);
}

TapeValue TapeValue::add(const TapeOperand &rhs) const { return *this + rhs; }
TapeValue TapeValue::sub(const TapeOperand &rhs) const { return *this - rhs; }
TapeValue TapeValue::mul(const TapeOperand &rhs) const { return *this * rhs; }
TapeValue TapeValue::div(const TapeOperand &rhs) const { return *this / rhs; }

TapeValue TapeValue::floorDivide(const TapeOperand &rhs) const {
  return apply("numpy.floor_divide", {*this, rhs}, {}, rhs.site);
}

TapeValue TapeValue::remainder(const TapeOperand &rhs) const {
  return apply("numpy.remainder", {*this, rhs}, {}, rhs.site);
}

TapeValue TapeValue::powf(const TapeOperand &exponent) const {
  return apply("topos.powf", {*this, exponent}, {}, exponent.site);
}

TapeValue TapeValue::maximum(const TapeOperand &rhs) const {
  return apply("topos.maximum", {*this, rhs}, {}, rhs.site);
}

TapeValue TapeValue::step(const TapeOperand &threshold) const {
  return apply("topos.step", {*this, threshold}, {}, threshold.site);
}

TapeValue TapeValue::compare(Predicate predicate,
                             const TapeOperand &rhs) const {
  return apply("topos.compare", {*this, rhs}, {{"predicate", predicate}},
               rhs.site);
}

TapeValue TapeValue::where(const TapeOperand &onTrue,
                           const TapeOperand &onFalse) const {
  return apply("topos.where", {*this, onTrue, onFalse}, {}, onTrue.site);
}

TapeValue TapeValue::matmul(const TapeValue &rhs, CallSite site) const {
  return apply("topos.matmul", {*this, rhs}, {}, site);
}

TapeValue TapeValue::broadcastLike(const TapeValue &like, CallSite site) const {
  if (Error error = state ? state->unwrap(like).takeError() : check())
    return TapeValue(std::move(error));
  return broadcast(like.getSpec().shape, site);
}

TapeValue TapeValue::broadcastAlongLike(int64_t axis, const TapeValue &like,
                                        CallSite site) const {
  if (Error error = state ? state->unwrap(like).takeError() : check())
    return TapeValue(std::move(error));
  TensorSpec spec = like.getSpec();
  if (static_cast<uint64_t>(axis) < spec.shape.size())
    return broadcastAlong(axis, spec.shape[axis], site);
  return state->record(site, [&](Location) -> Expected<Value> {
    return llvm::createStringError(spec.str() + " has no axis " + Twine(axis));
  });
}

TapeValue TapeValue::concat(ArrayRef<TapeValue> others, int64_t axis,
                            CallSite site) const {
  SmallVector<TapeOperand, 3> operands = {*this};
  llvm::append_range(operands, others);
  return apply("topos.concat", operands, {{"axis", axis}}, site);
}

TapeValue TapeValue::narrowAt(int64_t axis, const TapeValue &start, int64_t len,
                              CallSite site) const {
  return apply("topos.narrow_at", {*this, start},
               {{"axis", axis}, {"len", len}}, site);
}

TapeValue TapeValue::updateAt(int64_t axis, const TapeValue &start,
                              const TapeValue &update, CallSite site) const {
  return apply("topos.update_at", {*this, update, start}, {{"axis", axis}},
               site);
}

TapeValue TapeValue::gather(const TapeValue &selection, CallSite site) const {
  return apply("topos.gather", {*this, selection}, {}, site);
}

TapeValue TapeValue::scatter(const TapeValue &selection, CallSite site) const {
  return apply("topos.scatter", {*this, selection}, {}, site);
}
