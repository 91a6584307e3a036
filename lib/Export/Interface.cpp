//===- Interface.cpp - An exported function as C sees it ------------------===//

#include "Export/Interface.h"
#include "Source/Entry.h"
#include "Source/NamedExtents.h"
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

static std::string chooseIdentifier(StringRef name, StringSet<> &taken) {
  std::string base = toIdentifier(name);
  if (base.empty() || isDigit(base.front()) || isReserved(base))
    base = "arg_" + base;
  std::string identifier = base;
  for (int count = 2; !taken.insert(identifier).second; ++count)
    identifier = base + std::to_string(count);
  return identifier;
}

static void chooseIdentifiers(CInterface &interface) {
  StringSet<> taken = {"context"};
  for (CInterface::Buffer &buffer : interface.buffers)
    buffer.identifier = chooseIdentifier(buffer.name, taken);
  // The extents stand beside the parameters of the other functions too.
  taken.insert_range(
      ArrayRef<StringRef>{"buffers", "threads", "buffer", "shape", "bytes"});
  for (CInterface::Extent &extent : interface.extents)
    extent.identifier = chooseIdentifier(extent.name, taken);
}

/// Axes share an extent only by their name. If they did so wherever the
/// compiler can prove them equal, a better compiler would change the signature.
static void findExtents(mlir::func::FuncOp function, CInterface &interface) {
  StringMap<size_t> named;
  for (const CInterface::Buffer &buffer : interface.buffers) {
    for (auto [axis, size] : enumerate(buffer.spec.shape)) {
      if (size != TensorSpec::kDynamic || buffer.direction == TOPOS_OUT)
        continue;
      std::string name = getExtentName(function, buffer.slot, axis).str();
      size_t source = interface.extents.size();
      if (name.empty())
        name = buffer.name + "_dim" + std::to_string(axis);
      else
        source = named.try_emplace(name, source).first->second;
      if (source == interface.extents.size())
        interface.extents.push_back({name, ""});
      interface.sources.push_back(source);
    }
  }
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
    Buffer &buffer =
        addBuffer(getArgumentName(function, position), argument.spec, TOPOS_IN);
    buffer.isParameter = argument.parameter.has_value();
    buffer.isState = !!function.getArgAttr(position, attr::kState);
    if (buffer.isWeight() && !argument.spec.isStatic())
      return createStringError(
          describeArgument(signature->name, position, buffer.name) + " is " +
          argument.spec.str() +
          ", but a checkpoint fills it, so its shape must be given");
    if (!source.initialValues.empty())
      buffer.initialValue = source.initialValues[position];
    interface.canLoad |= buffer.isWeight();
    interface.slots.emplace_back();
  }
  append_range(interface.slots, source.boundValues);
  for (auto [position, result] : enumerate(signature->results)) {
    if (result.inPlace)
      interface.buffers[*result.inPlace].direction = TOPOS_IN_OUT;
    else
      addBuffer("result" + std::to_string(position), result.spec, TOPOS_OUT);
    interface.slots.emplace_back();
  }
  findExtents(function, interface);
  chooseIdentifiers(interface);
  return interface;
}

size_t CInterface::countOpenAxes() const {
  size_t axes = 0;
  for (const Buffer &buffer : buffers)
    axes += count(buffer.spec.shape, TensorSpec::kDynamic);
  return axes;
}

bool CInterface::hasInitialValues() const {
  return any_of(buffers, [](const Buffer &buffer) {
    return static_cast<bool>(buffer.initialValue);
  });
}
