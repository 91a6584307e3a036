//===- Interface.cpp - An exported function as C sees it ------------------===//

#include "Export/Interface.h"
#include "Source/Entry.h"
#include "Source/Parameters.h"
#include "topos/Execution/Signature.h"
#include "topos/Runtime/Context.h"
#include "topos/Support/AttributeNames.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

using namespace llvm;
using namespace topos;

/// Keeps the runs of letters and digits, with one underscore between them.
static std::string toIdentifier(StringRef name) {
  std::string identifier;
  for (char c : name.drop_until(isAlnum))
    if (isAlnum(c) || identifier.back() != '_')
      identifier += isAlnum(c) ? c : '_';
  return identifier;
}

static Expected<std::string> getSymbol(StringRef function,
                                       const ExportOptions &options) {
  StringRef prefix = options.prefix;
  auto isWordCharacter = [](char c) { return isAlnum(c) || c == '_'; };
  if (!prefix.empty() &&
      !(isAlpha(prefix.front()) && all_of(prefix, isWordCharacter)))
    return createStringError("the prefix '" + prefix +
                             "' must be a letter and then letters, digits or "
                             "underscores");
  std::string symbol = prefix.str() + toIdentifier(function);
  if (symbol.empty() || isDigit(symbol.front()) ||
      isReservedAtFileScope(symbol))
    return createStringError("@" + function + " cannot be called '" + symbol +
                             "' in C; " + options.renamingAdvice);
  return symbol;
}

static void chooseIdentifiers(MutableArrayRef<CInterface::Buffer> buffers) {
  StringSet<> taken = {"context"};
  for (CInterface::Buffer &buffer : buffers) {
    std::string base = toIdentifier(buffer.name);
    if (base.empty() || isDigit(base.front()) || isReserved(base))
      base = "arg_" + base;
    buffer.identifier = base;
    for (int count = 2; !taken.insert(buffer.identifier).second; ++count)
      buffer.identifier = base + std::to_string(count);
  }
}

static Error notStatic(const Twine &subject, const TensorSpec &spec) {
  return createStringError(subject + " is " + spec.str() +
                           ", but an exported function's shapes are static");
}

static std::string getArgumentName(mlir::func::FuncOp function,
                                   unsigned position) {
  for (StringRef mark : {attr::kParameter, attr::kState})
    if (auto name = function.getArgAttrOfType<mlir::StringAttr>(position, mark))
      return name.str();
  auto named = dyn_cast<mlir::NameLoc>(function.getArgument(position).getLoc());
  return named ? named.getName().str() : "arg" + std::to_string(position);
}

Expected<CInterface> CInterface::get(mlir::func::FuncOp function,
                                     const ExportedFunction &source,
                                     const ExportOptions &options) {
  Expected<Signature> signature = Signature::get(function);
  if (!signature)
    return signature.takeError();
  CInterface interface;
  if (Error error =
          getSymbol(signature->name, options).moveInto(interface.symbol))
    return error;
  interface.numerics = source.numerics;
  interface.parameterPrefix = getParameterPrefix(function);

  auto addBuffer = [&](std::string name, const TensorSpec &spec,
                       int direction) -> Buffer & {
    Buffer &buffer = interface.buffers.emplace_back();
    buffer.name = std::move(name);
    buffer.spec = spec;
    buffer.direction = direction;
    buffer.slot = interface.slots.size();
    return buffer;
  };
  for (auto [position, argument] :
       enumerate(drop_end(signature->arguments, source.boundValues.size()))) {
    if (!argument.spec.isStatic())
      return notStatic(
          describeArgument(signature->name, position, argument.parameter),
          argument.spec);
    Buffer &buffer =
        addBuffer(getArgumentName(function, position), argument.spec, TOPOS_IN);
    buffer.isParameter = argument.parameter.has_value();
    buffer.isState = !!function.getArgAttr(position, attr::kState);
    if (!source.initialValues.empty())
      buffer.initialValue = source.initialValues[position];
    interface.canLoad |= buffer.isWeight();
    interface.slots.emplace_back();
  }
  append_range(interface.slots, source.boundValues);
  for (auto [position, result] : enumerate(signature->results)) {
    if (!result.spec.isStatic())
      return notStatic("result " + Twine(position) + " of @" + signature->name,
                       result.spec);
    if (result.inPlace)
      interface.buffers[*result.inPlace].direction = TOPOS_IN_OUT;
    else
      addBuffer("result" + std::to_string(position), result.spec, TOPOS_OUT);
    interface.slots.emplace_back();
  }
  chooseIdentifiers(interface.buffers);
  return interface;
}

bool CInterface::hasInitialValues() const {
  return any_of(buffers, [](const Buffer &buffer) {
    return static_cast<bool>(buffer.initialValue);
  });
}
