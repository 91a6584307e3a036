//===- Recording.cpp - A tape as the graph of its values ------------------===//

#include "Tape/TapeState.h"
#include "Tensor/BuiltinTypes.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace topos;
using namespace topos::detail;

Error TapeState::recordAtomically(function_ref<Error()> steps) {
  Block &block = recorder.getBlock();
  Operation *lastKept = block.empty() ? nullptr : &block.back();
  Error error = steps();
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (&op == lastKept)
      break;
    if (!error) {
      own.insert_range(op.getResults());
      continue;
    }
    for (Value result : op.getResults())
      forget(result);
    op.erase();
  }
  return error;
}

Error TapeState::compose(CallSite site, function_ref<Error()> steps) {
  if (enclosingSite)
    return recordAtomically(steps);
  llvm::SaveAndRestore within(enclosingSite, std::optional(site));
  std::string place = (Twine(site.file) + ":" + Twine(site.line) + ": ").str();
  return handleErrors(
      recordAtomically(steps),
      [&](const TapeError &refusal) {
        return llvm::make_error<TapeError>(refusal.getKind(),
                                           place + refusal.message());
      },
      [&](const llvm::ErrorInfoBase &other) {
        return invalidArgument(place + other.message());
      });
}

TapeValue TapeState::recordAt(CallSite site,
                              function_ref<Expected<Value>(Location)> steps) {
  Value result;
  Error error = compose(site, [&] {
    return steps(FileLineColLoc::get(recorder.getContext(), enclosingSite->file,
                                     enclosingSite->line, /*column=*/0))
        .moveInto(result);
  });
  return error ? TapeValue(std::move(error)) : wrap(result);
}

Expected<Value> TapeState::addSource(const TensorSpec &spec,
                                     Location location) {
  Expected<Value> source = recorder.addArgument(spec, location);
  if (source)
    own.insert(*source);
  return source;
}

TapeValue TapeState::recordScalar(ElementType type, double number,
                                  CallSite site) {
  return recordAt(site, [&](Location location) {
    return constants.recordSplat(
        recorder, toBuiltinType({type, {}}, location.getContext()), number,
        location);
  });
}

TapeValue TapeState::recordConstant(const Tensor &tensor, CallSite site) {
  return recordAt(site, [&](Location location) -> Expected<Value> {
    if (!tensor)
      return invalidArgument("the tensor is null");
    return constants.record(recorder, tensor, location);
  });
}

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
static Attribute toAttribute(Builder &builder, Flag flag) {
  return builder.getBoolAttr(flag.isSet);
}

TapeValue TapeState::getResult(const TapeValue &sibling, unsigned position,
                               CallSite site) {
  return recordAt(site, [&](Location) -> Expected<Value> {
    Operation *op = cantFail(unwrap(sibling)).getDefiningOp();
    if (!op || position >= op->getNumResults())
      return invalidArgument("the value's op has no result " + Twine(position));
    return op->getResult(position);
  });
}

TapeValue TapeState::record(StringRef op, ArrayRef<TapeOperand> operands,
                            ArrayRef<TapeAttribute> attributes, CallSite site) {
  return recordAt(site, [&](Location location) -> Expected<Value> {
    // A number is like the last value, because the mask of `where` is first.
    SmallVector<Value> values(operands.size());
    Type numberType;
    for (auto [operand, value] : llvm::zip_equal(operands, values)) {
      if (operand.number)
        continue;
      if (Error error = unwrap(operand.value).moveInto(value))
        return error;
      numberType = value.getType();
    }
    for (auto [operand, value] : llvm::zip_equal(operands, values))
      if (operand.number)
        if (Error error = constants
                              .recordSplat(recorder, numberType,
                                           *operand.number, location)
                              .moveInto(value))
          return error;

    Builder builder(location.getContext());
    auto convert = [&](auto value) { return toAttribute(builder, value); };
    SmallVector<NamedAttribute> named;
    for (const TapeAttribute &attribute : attributes)
      named.emplace_back(attribute.name, std::visit(convert, attribute.value));
    return recorder.record(op, values, named, location);
  });
}

/// Records in `target` the function of `scratch` from `arguments` to `result`.
static Error copyFunction(const Tape &scratch, ArrayRef<TapeValue> arguments,
                          const TapeValue &result, Recorder &target) {
  Expected<OwningOpRef<ModuleOp>> module =
      scratch.toModule("copied", arguments, {result});
  if (!module)
    return module.takeError();
  Block &body = cast<func::FuncOp>((*module)->getBody()->back()).front();
  IRMapping mapping;
  for (Value argument : body.getArguments())
    mapping.map(argument, target.getBlock().addArgument(argument.getType(),
                                                        argument.getLoc()));
  OpBuilder builder = target.getBuilder();
  for (Operation &op : body.without_terminator())
    builder.clone(op, mapping);
  target.finish(mapping.lookup(body.getTerminator()->getOperand(0)));
  return Error::success();
}

Expected<func::FuncOp> TapeState::addCustom(const CustomFunction &function,
                                            const TensorSpec &spec) {
  std::string key = function.name + " " + spec.str();
  if (auto known = customFunctions.find(key); known != customFunctions.end())
    return known->second.getFunction();

  Tape scratch(recorder.getContext());
  of(scratch).enclosingSite = enclosingSite;
  TapeValue input = scratch.input(spec);
  TapeValue result = function.compute(input);
  Recorder primal = recorder.nest(function.name);
  if (Error error = copyFunction(scratch, input, result, primal))
    return error;

  TapeValue kept = scratch.input(result.getSpec());
  TapeValue seed = scratch.input(result.getSpec());
  Recorder rule = recorder.nest(function.name + "_rule");
  if (Error error = copyFunction(scratch, {input, kept, seed},
                                 function.pullBack(input, kept, seed), rule))
    return error;
  primal.getFunction()->setAttr(attr::kCustomVjp,
                                SymbolRefAttr::get(rule.getFunction()));
  return customFunctions.emplace(key, std::move(primal))
      .first->second.getFunction();
}

TapeValue TapeState::recordCustom(const CustomFunction &function,
                                  const TapeValue &input, CallSite site) {
  return recordAt(site, [&](Location location) -> Expected<Value> {
    Expected<Value> operand = unwrap(input);
    if (!operand)
      return operand.takeError();
    Expected<func::FuncOp> callee = addCustom(function, input.getSpec());
    if (!callee)
      return callee.takeError();
    OpBuilder builder = recorder.getBuilder();
    return func::CallOp::create(builder, location, *callee, *operand)
        .getResult(0);
  });
}
