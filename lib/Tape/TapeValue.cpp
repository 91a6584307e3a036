//===- TapeValue.cpp - A value on a tape, and its ops ---------------------===//

#include "topos/Tape/TapeValue.h"

#include "Tape/TapeState.h"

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
  if (node)
    return Error::success();
  if (error)
    return llvm::make_error<TapeError>(*error);
  return llvm::make_error<TapeError>(TapeError::Kind::UnknownNode,
                                     "the value belongs to no tape");
}

TensorSpec TapeValue::getSpec() const {
  return node ? node->spec : TensorSpec();
}

ArrayRef<int64_t> TapeValue::getShape() const {
  return node ? ArrayRef<int64_t>(node->spec.shape) : ArrayRef<int64_t>();
}

Symbol TapeValue::getSymbol() const {
  TapeState *state = TapeState::of(*this);
  return state ? state->getSymbol(*this) : Symbol();
}

Value TapeValue::getIR() const {
  TapeState *state = TapeState::of(*this);
  return state ? state->pin(*this) : Value();
}

Expected<Tape> TapeValue::getTape() const {
  if (!node)
    return check();
  assert(TapeState::of(*this) && "a layer that Python uses needs no tape");
  return TapeState::of(*this)->getTape();
}

//===----------------------------------------------------------------------===//
// Recording an op
//===----------------------------------------------------------------------===//

TapeValue topos::apply(StringRef op, ArrayRef<TapeOperand> operands,
                       ArrayRef<TapeAttribute> attributes, CallSite site) {
  for (const TapeOperand &operand : operands) {
    if (Graph *graph = Graph::of(operand.value))
      return graph->apply(op, operands, attributes, site);
    if (!operand.number)
      return operand.value;
  }
  return TapeValue();
}

TapeValue TapeValue::getResult(unsigned position, CallSite site) const {
  return node ? node->graph->getResult(*this, position, site) : *this;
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

/// Fails unless both values are valid, and of one tape.
static Error checkTogether(const TapeValue &value, const TapeValue &other) {
  TapeState *state = TapeState::of(value);
  return state ? state->unwrap(other).takeError() : value.check();
}

TapeValue TapeValue::broadcastLike(const TapeValue &like, CallSite site) const {
  if (Error error = checkTogether(*this, like))
    return TapeValue(std::move(error));
  return broadcast(like.getShape(), site);
}

TapeValue TapeValue::broadcastAlongLike(int64_t axis, const TapeValue &like,
                                        CallSite site) const {
  if (Error error = checkTogether(*this, like))
    return TapeValue(std::move(error));
  int64_t rank = like.getRank();
  if (axis < -rank || axis >= rank)
    return node->graph->refuse(
        like.getSpec().str() + " has no axis " + Twine(axis), site);
  return broadcastAlong(axis, like.getShape()[(axis + rank) % rank], site);
}

TapeValue TapeValue::broadcastTo(ArrayRef<int64_t> shape, CallSite site) const {
  if (!node || getShape() == shape)
    return *this;
  if (node->graph->getSymbols() &&
      (llvm::any_of(getShape(), isSymbol) || llvm::any_of(shape, isSymbol)))
    return unary("numpy.broadcast_to", {{"shape", shape}}, site);
  auto fits = [](auto extents) {
    auto [from, to] = extents;
    return from == 1 || from == to;
  };
  if (getShape().size() > shape.size() ||
      !llvm::all_of(llvm::zip(getShape(), shape.take_back(getRank())), fits))
    return node->graph->refuse("cannot broadcast " + formatShape(getShape()) +
                                   " to " + formatShape(shape),
                               site);
  if (llvm::product_of(getShape()) == 1)
    return broadcast(shape, site);

  SmallVector<int64_t> padded(shape.size() - getRank(), 1), kept;
  llvm::append_range(padded, getShape());
  for (auto [from, to] : llvm::zip_equal(padded, shape))
    if (from == to)
      kept.push_back(to);
  TapeValue result = getShape() == ArrayRef(kept) ? *this : reshape(kept, site);
  for (auto [axis, from, to] : llvm::enumerate(padded, shape))
    if (from != to)
      result = result.broadcastAlong(axis, to, site);
  return result;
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
