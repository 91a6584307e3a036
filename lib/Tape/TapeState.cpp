//===- TapeState.cpp - What the handles of one tape share -----------------===//

#include "Tape/TapeState.h"

#include "Support/Diagnostics.h"
#include "Tensor/BuiltinTypes.h"
#include "topos/Derivatives/Rules.h"

#include "llvm/ADT/APSInt.h"
#include "llvm/Support/FormatVariadic.h"

#include <atomic>

using namespace mlir;
using namespace topos;
using namespace topos::detail;

char TapeError::ID;

static uint64_t takeIdentity() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

TapeState::TapeState(MLIRContext *context)
    : recorder("tape", context), identity(takeIdentity()) {}

Expected<Value> TapeState::unwrap(const TapeValue &value) const {
  if (Error error = value.check())
    return error;
  if (of(value) != this)
    return llvm::make_error<TapeError>(TapeError::Kind::UnknownNode,
                                       "the value belongs to another tape");
  return value.getIR();
}

Expected<SmallVector<Value>>
TapeState::unwrap(ArrayRef<TapeValue> values) const {
  SmallVector<Value> unwrapped;
  for (const TapeValue &value : values)
    if (Error error = unwrap(value).moveInto(unwrapped.emplace_back()))
      return error;
  return unwrapped;
}

TapeValue TapeState::record(CallSite site,
                            function_ref<Expected<Value>(Location)> steps) {
  Location location = FileLineColLoc::get(recorder.getContext(), site.file,
                                          site.line, /*column=*/0);
  Value result;
  Error error = recorder.recordAtomically(
      [&] { return steps(location).moveInto(result); });
  if (!error)
    return wrap(result);
  if (error.isA<TapeError>())
    return TapeValue(std::move(error));
  return TapeValue(invalidArgument(Twine(site.file) + ":" + Twine(site.line) +
                                   ": " + toString(std::move(error))));
}

Expected<Value> TapeState::recordSplat(Type type, double number,
                                       Location location) {
  auto tensor = dyn_cast_if_present<RankedTensorType>(type);
  if (!tensor)
    return llvm::createStringError("a number needs a tensor to take its type");

  Type element = tensor.getElementType();
  Attribute entry;
  if (isa<FloatType>(element)) {
    entry = FloatAttr::get(element, number);
  } else {
    unsigned width = element.isIndex() ? 64 : element.getIntOrFloatBitWidth();
    APSInt integer(width, element.isUnsignedInteger() || width == 1);
    bool isExact = false;
    if (APFloat(number).convertToInteger(integer, APFloat::rmTowardZero,
                                         &isExact) != APFloat::opOK)
      return llvm::createStringError(
          llvm::formatv("{0} is not a value of {1}", number, element));
    entry = IntegerAttr::get(element, integer);
  }
  return recorder.record(LeafOp::getOperationName(), {},
                         {{"value", DenseElementsAttr::get(tensor, entry)}},
                         location);
}

Error TapeState::checkParameterName(StringRef name) const {
  if (name.empty())
    return invalidArgument("a parameter needs a name");
  if (takenNames.contains(name))
    return invalidArgument("the tape already has a parameter '" + name + "'");
  return Error::success();
}

std::string TapeState::describe(Value source) const {
  if (StringRef name = parameterNames.lookup(source); !name.empty())
    return ("the parameter '" + name + "'").str();
  std::string text = "the " + getHostSpec(source.getType()).str() + " input";
  if (auto site = dyn_cast<FileLineColLoc>(source.getLoc()))
    text += llvm::formatv(" from {0}:{1}", site.getFilename().getValue(),
                          site.getLine());
  return text;
}

Symbol TapeState::getSymbol(Value value) {
  auto [entry, isNew] = symbolIndices.try_emplace(value, symbols.size());
  if (isNew)
    symbols.push_back(value);
  return {identity, entry->second};
}

TapeValue TapeState::resolve(Symbol symbol) {
  if (symbol.tape == identity)
    return wrap(symbols[symbol.node]);
  return TapeValue(llvm::make_error<TapeError>(
      TapeError::Kind::UnknownNode, "the symbol names no value of this tape"));
}

TensorSpec topos::detail::getHostSpec(Type type) {
  if (auto selection = dyn_cast<SelectionType>(type))
    return {ElementType::I64, selection.getCount()};
  return toTensorSpec(type).value_or(TensorSpec());
}

Error topos::detail::checkTensor(const Tensor &tensor, Type type,
                                 const Twine &role) {
  TensorSpec spec = getHostSpec(type);
  if (tensor && tensor.getSpec() == spec)
    return Error::success();
  return invalidArgument(role + " must be " + spec.str() + ", not " +
                         (tensor ? tensor.getSpec().str() : "a null tensor"));
}

Error topos::detail::checkScalarOutput(Value output) {
  auto type = dyn_cast<RankedTensorType>(output.getType());
  if (type && isa<FloatType>(type.getElementType()) &&
      type.getNumElements() == 1)
    return Error::success();
  return invalidArgument(llvm::formatv(
      "a gradient starts at one floating element, not at {0}; sum it first",
      output.getType()));
}

Error topos::detail::checkOperands(Operation *op) {
  for (OpOperand &use : op->getOpOperands()) {
    Value operand = use.get();
    Operation *definition = operand ? operand.getDefiningOp() : nullptr;
    StringRef fault;
    if (!operand || operand.getParentBlock() != op->getBlock())
      fault = "is missing";
    else if (definition && !definition->isBeforeInBlock(op))
      fault = "comes later";
    else
      continue;
    return llvm::make_error<TapeError>(TapeError::Kind::DanglingOperand,
                                       llvm::formatv("operand {0} of '{1}' {2}",
                                                     use.getOperandNumber(),
                                                     op->getName(), fault));
  }
  return Error::success();
}

Expected<SmallVector<Value>> topos::detail::differentiate(
    MLIRContext *context,
    function_ref<Differentiator::Derivatives(Differentiator &)> sweep) {
  DialectRegistry registry;
  Differentiator::getDependentDialects(registry);
  context->appendDialectRegistry(registry);
  for (StringRef name : registry.getDialectNames())
    context->getOrLoadDialect(name);

  Differentiator differentiator(chooseArithmetic);
  Differentiator::Derivatives derivatives;
  if (Error error = captureErrors(context, [&]() -> LogicalResult {
        return derivatives = sweep(differentiator);
      }))
    return error;
  return std::move(*derivatives);
}
