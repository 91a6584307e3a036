//===- Interface.cpp - An exported function as C sees it ------------------===//

#include "Export/Interface.h"
#include "Mismatch.h"
#include "topos/Execution/Signature.h"
#include "topos/Runtime/Context.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/TargetParser/Triple.h"

using namespace llvm;
using namespace topos;

/// The keywords of C and C++, and the lower-case macros of their libraries.
static constexpr StringLiteral kReservedWords =
    " alignas alignof and and_eq asm assert auto bitand bitor bool break case "
    "catch char class co_await co_return co_yield compl complex concept const "
    "const_cast consteval constexpr constinit continue decltype default delete "
    "do double dynamic_cast else enum errno explicit export extern false float "
    "for friend goto if imaginary inline int linux long mutable namespace new "
    "noexcept noreturn not not_eq nullptr offsetof operator or or_eq private "
    "protected public register reinterpret_cast requires restrict return short "
    "signed sizeof static static_assert static_cast stderr stdin stdout struct "
    "switch template this thread_local throw true try typedef typeid typename "
    "typeof typeof_unqual union unix unsigned using virtual void volatile "
    "while xor xor_eq EOF I INFINITY NAN NULL ";

static bool isReserved(StringRef identifier) {
  return kReservedWords.contains((" " + identifier + " ").str()) ||
         identifier.starts_with("TOPOS_") ||
         is_contained({"topos_context", "topos_buffer_info", "size_t"},
                      identifier) ||
         (identifier.ends_with("_t") && identifier.contains("int"));
}

static bool isLibraryFunction(StringRef name) {
  LibFunc function = NotLibFunc;
  return name == "main" || TargetLibraryInfoImpl(Triple("x86_64-linux-gnu"))
                               .getLibFunc(name, function);
}

/// Keeps the runs of letters and digits, with one underscore between them.
static std::string toIdentifier(StringRef name) {
  std::string identifier;
  for (char c : name.drop_until(isAlnum))
    if (isAlnum(c) || identifier.back() != '_')
      identifier += isAlnum(c) ? c : '_';
  return identifier;
}

static Expected<std::string> getSymbol(StringRef function, StringRef prefix) {
  auto isWordCharacter = [](char c) { return isAlnum(c) || c == '_'; };
  if (!prefix.empty() &&
      !(isAlpha(prefix.front()) && all_of(prefix, isWordCharacter)))
    return createStringError("the prefix '" + prefix +
                             "' must be a letter and then letters, digits or "
                             "underscores");
  std::string symbol = prefix.str() + toIdentifier(function);
  if (symbol.empty() || isDigit(symbol.front()) || isReserved(symbol) ||
      isLibraryFunction(symbol))
    return createStringError("@" + function + " cannot be called '" + symbol +
                             "' in C; give the symbols a prefix, as with "
                             "--prefix=model_");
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
                           ", but an exported function's shapes are static; "
                           "fix its arguments, as with --input=8x784xf32");
}

Expected<CInterface> CInterface::get(mlir::func::FuncOp function,
                                     StringRef prefix) {
  Expected<Signature> signature = Signature::get(function);
  if (!signature)
    return signature.takeError();
  CInterface interface;
  if (Error error =
          getSymbol(signature->name, prefix).moveInto(interface.symbol))
    return error;

  auto addBuffer = [&](std::string name, const TensorSpec &spec,
                       int direction) {
    Buffer &buffer = interface.buffers.emplace_back();
    buffer.name = std::move(name);
    buffer.spec = spec;
    buffer.direction = direction;
    buffer.slot = interface.slotCount;
  };
  for (auto [position, argument] : enumerate(signature->arguments)) {
    if (!argument.spec.isStatic())
      return notStatic(
          describeArgument(signature->name, position, argument.parameter),
          argument.spec);
    auto named =
        dyn_cast<mlir::NameLoc>(function.getArgument(position).getLoc());
    addBuffer(
        argument.parameter.value_or(named ? named.getName().str()
                                          : "arg" + std::to_string(position)),
        argument.spec, TOPOS_IN);
    interface.buffers.back().isParameter = argument.parameter.has_value();
    ++interface.slotCount;
  }
  for (auto [position, result] : enumerate(signature->results)) {
    if (!result.spec.isStatic())
      return notStatic("result " + Twine(position) + " of @" + signature->name,
                       result.spec);
    if (result.inPlace)
      interface.buffers[*result.inPlace].direction = TOPOS_IN_OUT;
    else
      addBuffer("result" + std::to_string(position), result.spec, TOPOS_OUT);
    ++interface.slotCount;
  }
  chooseIdentifiers(interface.buffers);
  return interface;
}

bool CInterface::hasInitialValues() const {
  return any_of(buffers, [](const Buffer &buffer) {
    return static_cast<bool>(buffer.initialValue);
  });
}
