//===- Attributes.cpp - Verifies the topos.* attributes -------------------===//

#include "Dialect/IR/Cotangents.h"
#include "topos/Dialect/Dialect.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Interfaces/CallInterfaces.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace topos;

/// Refuses an attribute that is misspelt, or stands where it means nothing.
static LogicalResult refuseMisplaced(Operation *op, StringAttr name) {
  StringRef home =
      llvm::StringSwitch<StringRef>(name)
          .Cases({attr::kParameter, attr::kState, attr::kExtents},
                 "a function argument")
          .Case(attr::kFrozen, "a parameter")
          .Cases({attr::kInPlace, attr::kUnreached}, "a function result")
          .Case(attr::kCheckpoint, "a call, an scf.for or an scf.while")
          .Case(attr::kTripCycles, "an scf.forall")
          .Case(attr::kCustomVjp, "a function")
          .Cases({attr::kDetached, attr::kFirstWins}, "an op")
          .Default("");
  if (home.empty())
    return op->emitError("unknown attribute ") << name;
  return op->emitError() << name << " belongs on " << home;
}

static LogicalResult verifyUnit(Operation *op, NamedAttribute attribute) {
  if (!isa<UnitAttr>(attribute.getValue()))
    return op->emitError() << attribute.getName() << " takes no value";
  return success();
}

static LogicalResult verifyLoopCheckpoint(Operation *loop, Attribute value) {
  if (isa<UnitAttr>(value) ||
      value == StringAttr::get(loop->getContext(), "log"))
    return success();
  return loop->emitError() << attr::kCheckpoint
                           << " on a loop takes no value, or \"log\"";
}

static LogicalResult verifyCustomVjp(FunctionOpInterface function,
                                     Attribute value) {
  auto name = dyn_cast<FlatSymbolRefAttr>(value);
  if (!name)
    return function.emitError() << attr::kCustomVjp << " must name a function";
  auto rule = SymbolTable::lookupNearestSymbolFrom<FunctionOpInterface>(
      function->getParentOp(), name);
  if (!rule)
    return function.emitError() << attr::kCustomVjp << " names " << name
                                << ", which is not a function";

  auto seeds = topos::detail::getCotangentTypes(function.getResultTypes());
  auto cotangents =
      topos::detail::getCotangentTypes(function.getArgumentTypes());
  if (!seeds || !cotangents)
    return success();
  SmallVector<Type> inputs(function.getArgumentTypes());
  llvm::append_range(inputs, function.getResultTypes());
  llvm::append_range(inputs, *seeds);
  auto fits = [](Type lhs, Type rhs) { return bool(meetTypes(lhs, rhs)); };
  if (llvm::equal(rule.getArgumentTypes(), inputs, fits) &&
      llvm::equal(rule.getResultTypes(), *cotangents, fits))
    return success();
  return function.emitError("the rule ")
         << name << " must take the arguments, results and seeds, and return a "
         << "cotangent per floating argument: "
         << FunctionType::get(function.getContext(), inputs, *cotangents);
}

/// A value that two of `dictionaries` have under `name`. Only the first entry
/// that has the name looks for one, which keeps verification linear.
static Attribute findRepeated(ArrayAttr dictionaries, unsigned position,
                              StringAttr name) {
  while (position-- > 0)
    if (cast<DictionaryAttr>(dictionaries[position]).contains(name))
      return {};
  DenseSet<Attribute> seen;
  for (auto dictionary : dictionaries.getAsRange<DictionaryAttr>()) {
    Attribute value = dictionary.get(name);
    if (value && !seen.insert(value).second)
      return value;
  }
  return {};
}

/// `subjects` is what a message calls the arguments that have `attribute`.
static LogicalResult verifyName(FunctionOpInterface function, unsigned argument,
                                NamedAttribute attribute, StringRef subjects) {
  auto name = dyn_cast<StringAttr>(attribute.getValue());
  if (!name || name.empty())
    return function.emitError()
           << attribute.getName().getValue() << " of argument " << argument
           << " must be a non-empty string";
  if (Attribute repeated = findRepeated(function.getAllArgAttrs(), argument,
                                        attribute.getName()))
    return function.emitError("two ") << subjects << " are named " << repeated;
  return success();
}

/// A static axis may have a name, since passes make the types of arguments more
/// precise and keep their attributes.
static LogicalResult verifyExtents(FunctionOpInterface function,
                                   unsigned argument, Attribute value) {
  auto names = dyn_cast<ArrayAttr>(value);
  auto type = dyn_cast<ShapedType>(function.getArgumentTypes()[argument]);
  if (names && llvm::all_of(names, llvm::IsaPred<StringAttr>) && type &&
      (!type.hasRank() || type.getRank() == int64_t(names.size())))
    return success();
  return function.emitError()
         << attr::kExtents << " of argument " << argument
         << " must be a list with a string for each axis of "
         << function.getArgumentTypes()[argument];
}

static LogicalResult verifyInPlace(FunctionOpInterface function,
                                   unsigned result, NamedAttribute attribute) {
  auto position = dyn_cast<IntegerAttr>(attribute.getValue());
  if (!position || !position.getType().isSignlessInteger(64) ||
      position.getValue().uge(function.getNumArguments()))
    return function.emitError() << attr::kInPlace << " of result " << result
                                << " must be the position of one of the "
                                << function.getNumArguments() << " arguments";
  int64_t argument = position.getInt();
  Type resultType = function.getResultTypes()[result];
  Type argumentType = function.getArgumentTypes()[argument];
  if (!meetTypes(resultType, argumentType))
    return function.emitError("result ")
           << result << " cannot be written over argument " << argument << ": "
           << resultType << " and " << argumentType << " differ";
  if (auto repeated = dyn_cast_if_present<IntegerAttr>(findRepeated(
          function.getAllResultAttrs(), result, attribute.getName())))
    return function.emitError("two results are written over argument ")
           << llvm::toString(repeated.getValue(), /*Radix=*/10,
                             /*Signed=*/true);
  return success();
}

LogicalResult ToposDialect::verifyOperationAttribute(Operation *op,
                                                     NamedAttribute attribute) {
  // Upstream's lowerings copy these onto whatever ops they create.
  if (attribute.getName() == attr::kDetached ||
      attribute.getName() == attr::kFirstWins)
    return verifyUnit(op, attribute);
  if (attribute.getName() == attr::kCheckpoint &&
      isa<CallOpInterface, scf::ExecuteRegionOp>(op))
    return verifyUnit(op, attribute);
  if (attribute.getName() == attr::kCheckpoint &&
      isa<affine::AffineForOp, scf::ForOp, scf::WhileOp>(op))
    return verifyLoopCheckpoint(op, attribute.getValue());
  if (attribute.getName() == attr::kTripCycles &&
      isa<LoopLikeOpInterface>(op)) {
    auto cycles = dyn_cast<IntegerAttr>(attribute.getValue());
    if (!cycles || !cycles.getType().isSignlessInteger(64) ||
        cycles.getInt() < 1)
      return op->emitError() << attr::kTripCycles << " must be a positive i64";
    return success();
  }
  auto function = dyn_cast<FunctionOpInterface>(op);
  if (attribute.getName() == attr::kCustomVjp && function && op->getParentOp())
    return verifyCustomVjp(function, attribute.getValue());
  return refuseMisplaced(op, attribute.getName());
}

LogicalResult ToposDialect::verifyRegionArgAttribute(Operation *op, unsigned,
                                                     unsigned argIndex,
                                                     NamedAttribute attribute) {
  auto function = dyn_cast<FunctionOpInterface>(op);
  if (!function)
    return refuseMisplaced(op, attribute.getName());
  if (attribute.getName() == attr::kParameter)
    return verifyName(function, argIndex, attribute, "parameters");
  if (attribute.getName() == attr::kExtents)
    return verifyExtents(function, argIndex, attribute.getValue());
  bool isParameter = !!function.getArgAttr(argIndex, attr::kParameter);
  if (attribute.getName() == attr::kFrozen && isParameter)
    return verifyUnit(op, attribute);
  if (attribute.getName() == attr::kState && isParameter)
    return op->emitError("argument ")
           << argIndex << " cannot be both a parameter and state";
  if (attribute.getName() == attr::kState)
    return verifyName(function, argIndex, attribute, "parts of the state");
  return refuseMisplaced(op, attribute.getName());
}

LogicalResult ToposDialect::verifyRegionResultAttribute(
    Operation *op, unsigned, unsigned resultIndex, NamedAttribute attribute) {
  auto function = dyn_cast<FunctionOpInterface>(op);
  if (attribute.getName() == attr::kInPlace && function)
    return verifyInPlace(function, resultIndex, attribute);
  if (attribute.getName() == attr::kUnreached)
    return verifyUnit(op, attribute);
  return refuseMisplaced(op, attribute.getName());
}
