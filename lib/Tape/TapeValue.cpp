//===- TapeValue.cpp - A value on a tape, and its ops ---------------------===//

#include "topos/Tape/TapeValue.h"

#include "Tape/TapeState.h"
#include "topos/Tensor/BuiltinTypes.h"

using namespace mlir;
using namespace topos;
using llvm::Error;
using llvm::Expected;
using topos::detail::TapeState;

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
  return state ? detail::getHostSpec(value.getType()) : TensorSpec();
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

/// The attribute that stands for an argument of a method below.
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

namespace {
/// An op on its way to the tape of its first operand that is not a number.
class PendingOp {
public:
  PendingOp(StringRef name, ArrayRef<TapeOperand> operands, CallSite site)
      : name(name), operands(operands), site(site) {
    const TapeOperand *first = llvm::find_if(operands, isValue);
    if (first != operands.end())
      anchor = first->value;
  }

  template <typename T>
  PendingOp &with(StringRef attribute, const T &value) {
    if (anchor) {
      Builder builder(anchor.getIR().getContext());
      attributes.emplace_back(attribute, toAttribute(builder, value));
    }
    return *this;
  }

  operator TapeValue() const;

private:
  static bool isValue(const TapeOperand &operand) { return !operand.number; }

  StringRef name;
  SmallVector<TapeOperand, 3> operands;
  CallSite site;
  TapeValue anchor;
  SmallVector<NamedAttribute> attributes;
};
} // namespace

PendingOp::operator TapeValue() const {
  TapeState *state = TapeState::of(anchor);
  if (!state)
    return anchor;
  return state->record(site, [&](Location location) -> Expected<Value> {
    // A number is like the last value, because the mask of `where` is first.
    SmallVector<Value> values(operands.size());
    Type numberType;
    for (auto [operand, value] : llvm::zip_equal(operands, values)) {
      if (!isValue(operand))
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
    return state->recorder.record(name, values, attributes, location);
  });
}

template <typename Op>
static PendingOp record(ArrayRef<TapeOperand> operands, CallSite site) {
  return {Op::getOperationName(), operands, site};
}

//===----------------------------------------------------------------------===//
// Elementwise ops
//===----------------------------------------------------------------------===//

TapeValue topos::operator+(const TapeOperand &lhs, const TapeOperand &rhs) {
  return record<AddOp>({lhs, rhs}, rhs.site);
}
TapeValue topos::operator-(const TapeOperand &lhs, const TapeOperand &rhs) {
  return record<SubOp>({lhs, rhs}, rhs.site);
}
TapeValue topos::operator*(const TapeOperand &lhs, const TapeOperand &rhs) {
  return record<MulOp>({lhs, rhs}, rhs.site);
}
TapeValue topos::operator/(const TapeOperand &lhs, const TapeOperand &rhs) {
  return record<DivOp>({lhs, rhs}, rhs.site);
}
TapeValue topos::operator-(const TapeOperand &operand) {
  return record<NegOp>({operand}, operand.site);
}

TapeValue TapeValue::add(const TapeOperand &rhs) const { return *this + rhs; }
TapeValue TapeValue::sub(const TapeOperand &rhs) const { return *this - rhs; }
TapeValue TapeValue::mul(const TapeOperand &rhs) const { return *this * rhs; }
TapeValue TapeValue::div(const TapeOperand &rhs) const { return *this / rhs; }

TapeValue TapeValue::neg(CallSite site) const {
  return -TapeOperand(*this, site);
}

TapeValue TapeValue::powf(const TapeOperand &exponent) const {
  return record<PowfOp>({*this, exponent}, exponent.site);
}

TapeValue TapeValue::maximum(const TapeOperand &rhs) const {
  return record<MaximumOp>({*this, rhs}, rhs.site);
}

TapeValue TapeValue::step(const TapeOperand &threshold) const {
  return record<StepOp>({*this, threshold}, threshold.site);
}

TapeValue TapeValue::compare(Predicate predicate,
                             const TapeOperand &rhs) const {
  return record<CompareOp>({*this, rhs}, rhs.site).with("predicate", predicate);
}

TapeValue TapeValue::where(const TapeOperand &onTrue,
                           const TapeOperand &onFalse) const {
  return record<WhereOp>({*this, onTrue, onFalse}, onTrue.site);
}

TapeValue TapeValue::convert(ElementType type, CallSite site) const {
  return record<ConvertOp>({*this}, site).with("element_type", type);
}

TapeValue TapeValue::detach(CallSite site) const {
  return record<DetachOp>({*this}, site);
}

TapeValue TapeValue::map(MapKind kind, CallSite site) const {
  return record<MapOp>({*this}, site).with("kind", kind);
}

//===----------------------------------------------------------------------===//
// Reductions
//===----------------------------------------------------------------------===//

TapeValue TapeValue::matmul(const TapeValue &rhs, CallSite site) const {
  return record<MatmulOp>({*this, rhs}, site);
}

TapeValue TapeValue::sum(CallSite site) const {
  return record<SumOp>({*this}, site);
}

TapeValue TapeValue::sumAlong(int64_t axis, CallSite site) const {
  return record<SumAlongOp>({*this}, site).with("axis", axis);
}

TapeValue TapeValue::maxAlong(int64_t axis, CallSite site) const {
  return record<MaxAlongOp>({*this}, site).with("axis", axis);
}

TapeValue TapeValue::argmaxAlong(int64_t axis, ElementType type,
                                 CallSite site) const {
  return record<ArgmaxAlongOp>({*this}, site)
      .with("axis", axis)
      .with("element_type", type);
}

TapeValue TapeValue::logSoftmax(int64_t axis, CallSite site) const {
  return record<LogSoftmaxOp>({*this}, site).with("axis", axis);
}

TapeValue TapeValue::logsumexp(int64_t axis, CallSite site) const {
  return record<LogsumexpOp>({*this}, site).with("axis", axis);
}

//===----------------------------------------------------------------------===//
// Views
//===----------------------------------------------------------------------===//

TapeValue TapeValue::broadcast(ArrayRef<int64_t> shape, CallSite site) const {
  return record<BroadcastOp>({*this}, site).with("shape", shape);
}

TapeValue TapeValue::broadcastAlong(int64_t axis, int64_t extent,
                                    CallSite site) const {
  return record<BroadcastAlongOp>({*this}, site)
      .with("axis", axis)
      .with("extent", extent);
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

TapeValue TapeValue::reshape(ArrayRef<int64_t> shape, CallSite site) const {
  return record<ReshapeOp>({*this}, site).with("shape", shape);
}

TapeValue TapeValue::permute(ArrayRef<int64_t> order, CallSite site) const {
  return record<PermuteOp>({*this}, site).with("order", order);
}

TapeValue TapeValue::concat(ArrayRef<TapeValue> others, int64_t axis,
                            CallSite site) const {
  SmallVector<TapeOperand, 3> operands = {*this};
  llvm::append_range(operands, others);
  return record<ConcatOp>(operands, site).with("axis", axis);
}

//===----------------------------------------------------------------------===//
// Windows
//===----------------------------------------------------------------------===//

TapeValue TapeValue::narrow(int64_t axis, int64_t start, int64_t len,
                            CallSite site) const {
  return record<NarrowOp>({*this}, site)
      .with("axis", axis)
      .with("start", start)
      .with("len", len);
}

TapeValue TapeValue::pad(int64_t axis, int64_t start, int64_t fullExtent,
                         CallSite site) const {
  return record<PadOp>({*this}, site)
      .with("axis", axis)
      .with("start", start)
      .with("full_extent", fullExtent);
}

TapeValue TapeValue::narrowAt(int64_t axis, const TapeValue &start, int64_t len,
                              CallSite site) const {
  return record<NarrowAtOp>({*this, start}, site)
      .with("axis", axis)
      .with("len", len);
}

TapeValue TapeValue::updateAt(int64_t axis, const TapeValue &start,
                              const TapeValue &update, CallSite site) const {
  return record<UpdateAtOp>({*this, update, start}, site).with("axis", axis);
}

TapeValue TapeValue::unfold(int64_t axis, int64_t size, int64_t step,
                            int64_t dilation, CallSite site) const {
  return record<UnfoldOp>({*this}, site)
      .with("axis", axis)
      .with("size", size)
      .with("step", step)
      .with("dilation", dilation);
}

TapeValue TapeValue::fold(int64_t axis, int64_t size, int64_t step,
                          int64_t dilation, int64_t extent,
                          CallSite site) const {
  return record<FoldOp>({*this}, site)
      .with("axis", axis)
      .with("size", size)
      .with("step", step)
      .with("dilation", dilation)
      .with("extent", extent);
}

//===----------------------------------------------------------------------===//
// Rows and random numbers
//===----------------------------------------------------------------------===//

TapeValue TapeValue::selection(int64_t vocab, CallSite site) const {
  return record<SelectionOp>({*this}, site).with("vocab", vocab);
}

TapeValue TapeValue::oneHot(ElementType type, CallSite site) const {
  return record<OneHotOp>({*this}, site).with("element_type", type);
}

TapeValue TapeValue::gather(const TapeValue &selection, CallSite site) const {
  return record<GatherOp>({*this, selection}, site);
}

TapeValue TapeValue::scatter(const TapeValue &selection, CallSite site) const {
  return record<ScatterOp>({*this, selection}, site);
}

TapeValue TapeValue::random(const TensorSpec &spec, CallSite site) const {
  return record<RandomOp>({*this}, site)
      .with("shape", spec.shape)
      .with("element_type", spec.elementType);
}
