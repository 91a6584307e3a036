//===- Express.cpp - The two readings of an op ----------------------------===//

#include "topos/Tape/Express.h"

#include "Tape/Slice.h"
#include "Tape/TapeState.h"

#include "mlir/AsmParser/AsmParser.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace topos;
using namespace topos::detail;

/// The same attribute in `context`. Only its text can go between contexts.
static Attribute transfer(Attribute attribute, MLIRContext *context) {
  if (attribute.getContext() == context)
    return attribute;
  return parseAttribute(llvm::formatv("{0}", attribute).str(), context);
}

static Error checkOperandCount(Operation *op, size_t count) {
  if (count == op->getNumOperands())
    return Error::success();
  return llvm::make_error<TapeError>(
      count < op->getNumOperands() ? TapeError::Kind::DanglingOperand
                                   : TapeError::Kind::InvalidArgument,
      llvm::formatv("'{0}' takes {1} operands, not {2}", op->getName(),
                    op->getNumOperands(), count));
}

TapeValue topos::express(Operation *op, Tape tape,
                         ArrayRef<TapeValue> operands) {
  TapeState &state = TapeState::of(tape);
  SmallVector<Value> values;
  if (Error error = checkOperandCount(op, operands.size()))
    return TapeValue(std::move(error));
  if (Error error = state.unwrap(operands).moveInto(values))
    return TapeValue(std::move(error));

  MLIRContext *context = state.recorder.getContext();
  NamedAttrList given(op->getAttrDictionary());
  if (auto leaf = dyn_cast<LeafOp>(op))
    given.set(leaf.getValueAttrName(), detachFromTape(leaf.getValue()));
  auto attributes = dyn_cast_if_present<DictionaryAttr>(
      transfer(given.getDictionary(op->getContext()), context));
  auto location =
      dyn_cast_if_present<LocationAttr>(transfer(op->getLoc(), context));
  if (!attributes || !location)
    return TapeValue(invalidArgument(llvm::formatv(
        "the attributes of '{0}' cannot leave its context", op->getName())));
  // The rules of arith and math ops make constants of their own.
  StringRef name = op->hasTrait<OpTrait::ConstantLike>()
                       ? LeafOp::getOperationName()
                       : op->getName().getStringRef();
  Value result;
  Error error = state.recordAtomically([&] {
    return state.recorder.record(name, values, attributes.getValue(), location)
        .moveInto(result);
  });
  return error ? TapeValue(std::move(error)) : state.wrap(result);
}

/// Records `op` on `tape` with an input for each of `operands`.
static TapeValue expressOnInputs(Operation *op, Tape tape,
                                 ArrayRef<Tensor> operands) {
  if (Error error = checkOperandCount(op, operands.size()))
    return TapeValue(std::move(error));
  if (llvm::is_contained(op->getOperands(), Value()))
    return TapeValue(checkOperands(op));

  SmallVector<TapeValue> inputs;
  for (auto [tensor, type] : llvm::zip_equal(operands, op->getOperandTypes())) {
    TapeValue input = tape.input(tensor);
    auto selection = dyn_cast<SelectionType>(type);
    inputs.push_back(selection ? input.selection(selection.getVocab()) : input);
  }
  return express(op, tape, inputs);
}

Expected<Tensor> topos::express(Operation *op, ArrayRef<Tensor> operands) {
  Tape scratch(op->getContext());
  return scratch.value(expressOnInputs(op, scratch, operands));
}

Expected<std::vector<std::optional<Tensor>>>
topos::vjp(Operation *op, ArrayRef<Tensor> operands, const Tensor &seed) {
  Tape scratch(op->getContext());
  auto recorded =
      vjp(expressOnInputs(op, scratch, operands), scratch.input(seed));
  if (!recorded)
    return recorded.takeError();

  std::vector<std::optional<Tensor>> cotangents(recorded->size());
  for (auto [value, tensor] : llvm::zip_equal(*recorded, cotangents))
    if (value)
      if (Error error = scratch.value(*value).moveInto(tensor))
        return error;
  return cotangents;
}

Expected<std::vector<std::optional<TapeValue>>>
topos::vjp(const TapeValue &result, const TapeValue &seed) {
  TapeState *state = TapeState::of(result);
  if (!state)
    return result.check();
  Value cotangent;
  if (Error error = state->unwrap(seed).moveInto(cotangent))
    return error;
  Operation *op = cantFail(state->unwrap(result)).getDefiningOp();
  if (!op || !Recorder::isPlain(op->getName()))
    return invalidArgument("the value is not the result of a plain op");
  if (Error error = checkOperands(op))
    return error;
  if (seed.getSpec() != result.getSpec())
    return invalidArgument("the seed must be " + result.getSpec().str() +
                           ", not " + seed.getSpec().str());

  std::vector<std::optional<TapeValue>> cotangents(op->getNumOperands());
  if (!isFloat(result.getSpec().elementType))
    return cotangents;
  Error error = state->recordAtomically([&]() -> Error {
    OpBuilder builder = state->recorder.getBuilder();
    Expected<SmallVector<Value>> values =
        differentiate(op->getContext(), [&](Differentiator &sweeps) {
          return sweeps.pullBackOp(builder, op, cotangent);
        });
    if (!values)
      return values.takeError();
    for (auto [value, wrapped] : llvm::zip_equal(*values, cotangents))
      if (value)
        wrapped = state->wrap(value);
    return Error::success();
  });
  if (error)
    return error;
  return cotangents;
}
