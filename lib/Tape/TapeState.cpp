//===- TapeState.cpp - What the handles of one tape share -----------------===//

#include "Tape/TapeState.h"

#include "Support/Diagnostics.h"
#include "Tensor/BuiltinTypes.h"
#include "topos/Derivatives/Rules.h"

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

namespace {
struct TapeNode : Node {
  Value value;
};
} // namespace

TapeValue TapeState::wrap(Value value) {
  std::weak_ptr<const Node> &known = nodes[value];
  std::shared_ptr<const Node> node = known.lock();
  if (!node)
    known = node = std::make_shared<TapeNode>(
        TapeNode{{shared_from_this(), getHostSpec(value.getType())}, value});
  return toValue(std::move(node));
}

Expected<Value> TapeState::unwrap(const TapeValue &value) const {
  if (Error error = value.check())
    return error;
  if (of(value) != this)
    return llvm::make_error<TapeError>(TapeError::Kind::UnknownNode,
                                       "the value belongs to another tape");
  return static_cast<const TapeNode *>(getNode(value))->value;
}

Expected<SmallVector<Value>>
TapeState::unwrap(ArrayRef<TapeValue> values) const {
  SmallVector<Value> unwrapped;
  for (const TapeValue &value : values)
    if (Error error = unwrap(value).moveInto(unwrapped.emplace_back()))
      return error;
  return unwrapped;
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

Symbol TapeState::getSymbol(const TapeValue &value) {
  unsigned next = symbols.size();
  if (!value) {
    symbols.emplace_back(value);
    return {identity, next};
  }
  auto [entry, isNew] = symbolIndices.try_emplace(pin(value), next);
  if (isNew)
    symbols.emplace_back(entry->first);
  return {identity, entry->second};
}

TapeValue TapeState::resolve(Symbol symbol) {
  if (symbol.tape == identity) {
    auto &named = symbols[symbol.node];
    auto *value = std::get_if<Value>(&named);
    return value ? wrap(*value) : std::get<TapeValue>(named);
  }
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
