//===- Signature.cpp - What a function takes and gives --------------------===//

#include "topos/Execution/Signature.h"
#include "Source/Entry.h"
#include "Tensor/BuiltinTypes.h"
#include "topos/Dialect/Dialect.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallBitVector.h"
#include "llvm/Support/Alignment.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace topos;
using llvm::createStringError;
using llvm::Error;
using llvm::Expected;
using llvm::formatv;

static std::string getNumPyName(ElementType type) {
  if (type == ElementType::I1)
    return "bool";
  if (type == ElementType::BF16)
    return "ml_dtypes.bfloat16";
  StringRef kind = isUnsigned(type) ? "uint" : "int";
  return formatv("numpy.{0}{1}", isFloat(type) ? "float" : kind,
                 8 * getByteWidth(type));
}

std::string topos::describeArgument(StringRef function, size_t position,
                                    std::optional<StringRef> parameter) {
  std::string name = parameter ? (" ('" + *parameter + "')").str() : "";
  return formatv("argument {0}{1} of @{2}", position, name, function);
}

Error topos::wrongArgumentCount(StringRef function, size_t wanted,
                                size_t given) {
  return createStringError(formatv("@{0} takes {1} argument{2}, but got {3}",
                                   function, wanted, wanted == 1 ? "" : "s",
                                   given));
}

Error topos::wrongArgumentType(StringRef argument, const TensorSpec &wanted,
                               const TensorSpec &given) {
  std::string message = formatv("{0} must be {1}, but got {2}", argument,
                                wanted.str(), given.str());
  if (wanted.elementType != given.elementType)
    message += formatv("; convert it from {0} with .astype({1})",
                       getNumPyName(given.elementType),
                       getNumPyName(wanted.elementType));
  return createStringError(message);
}

static Expected<TensorSpec> getSpec(Type type, const Twine &subject) {
  std::optional<TensorSpec> spec = toTensorSpec(type);
  StringRef problem;
  if (isa<UnrankedTensorType>(type))
    problem = "whose rank must be known: give the arguments' shapes";
  else if (!spec)
    problem = "but only floats and integers, and tensors and memrefs of "
              "them, can be passed in or out";
  else if (spec->shape.size() > TensorSpec::kMaxRank)
    problem = "whose rank is above the limit of 16";
  else if (spec->isStatic() && errorToBool(spec->computeByteSize().takeError()))
    problem = "which takes over 2^63 bytes";
  else
    return *spec;
  return createStringError(formatv("{0} is {1}, {2}", subject, type, problem));
}

Expected<Signature> Signature::get(func::FuncOp function) {
  Signature signature;
  signature.name = function.getName();
  for (auto [position, type] : llvm::enumerate(function.getArgumentTypes())) {
    Argument &argument = signature.arguments.emplace_back();
    std::optional<StringRef> parameter = getParameterName(function, position);
    if (parameter)
      argument.parameter = parameter->str();
    if (Error error =
            getSpec(type, describeArgument(signature.name, position, parameter))
                .moveInto(argument.spec))
      return error;
  }

  llvm::SmallBitVector overwritten(signature.arguments.size());
  for (auto [position, type] : llvm::enumerate(function.getResultTypes())) {
    Result &result = signature.results.emplace_back();
    std::string subject =
        formatv("result {0} of @{1}", position, signature.name);
    if (Error error = getSpec(type, subject).moveInto(result.spec))
      return error;
    Attribute inPlace = function.getResultAttr(position, attr::kInPlace);
    if (!inPlace)
      continue;
    auto number = dyn_cast<IntegerAttr>(inPlace);
    uint64_t argument =
        number ? number.getValue().getLimitedValue() : overwritten.size();
    if (argument >= overwritten.size() || overwritten[argument] ||
        signature.arguments[argument].spec != result.spec)
      return createStringError(
          "topos.in_place on " + subject +
          " must name an argument of its type that no other result names");
    overwritten.set(argument);
    result.inPlace = argument;
  }
  return signature;
}

/// `Tensor::borrow` takes its caller's word for these.
static Error checkStorage(const Tensor &value) {
  if (Error error = value.getSpec().computeByteSize().takeError())
    return error;
  llvm::Align alignment(getByteWidth(value.getElementType()));
  if (value.getNumElements() != 0 && !isAddrAligned(alignment, value.getData()))
    return createStringError("its data is not aligned to its element");
  return Error::success();
}

Error Signature::checkArguments(ArrayRef<Tensor> values) const {
  if (values.size() != arguments.size())
    return wrongArgumentCount(name, arguments.size(), values.size());
  for (auto [position, argument, value] : llvm::enumerate(arguments, values)) {
    auto subject = [&, position = position, &parameter = argument.parameter] {
      return describeArgument(name, position, parameter);
    };
    if (!value)
      return createStringError(subject() + " is a null tensor");
    if (!argument.spec.accepts(value.getSpec()))
      return wrongArgumentType(subject(), argument.spec, value.getSpec());
    if (Error error = checkStorage(value))
      return createStringError(subject() + ": " + toString(std::move(error)));
  }
  return Error::success();
}

bool Signature::isStatic() const {
  auto isStatic = [](const auto &value) { return value.spec.isStatic(); };
  return llvm::all_of(arguments, isStatic) && llvm::all_of(results, isStatic);
}
