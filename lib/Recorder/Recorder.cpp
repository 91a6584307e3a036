//===- Recorder.cpp - Builds a function one op at a time ------------------===//

#include "topos/Tape/Recorder.h"

#include "Recorder/Checks.h"
#include "Source/Entry.h"
#include "Tensor/BuiltinTypes.h"
#include "topos/Dialect/Ops.h"
#include "topos/Pipelines/Registration.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace topos;
using namespace topos::recording;
using llvm::Error;
using llvm::Expected;

ElementsAttr topos::toElementsAttr(const Tensor &tensor, MLIRContext *context) {
  RankedTensorType type = toBuiltinType(tensor.getSpec(), context);
  // An attribute packs an i1 into a bit, where a tensor gives it a byte.
  if (tensor.getElementType() == ElementType::I1)
    return DenseElementsAttr::get(type,
                                  ArrayRef<bool>(tensor.getValues<bool>()));
  return DenseElementsAttr::getFromRawBuffer(
      type,
      {static_cast<const char *>(tensor.getData()), tensor.getByteSize()});
}

/// What the recorders of one module share.
struct Recorder::Program {
  explicit Program(MLIRContext *borrowed)
      : ownContext(borrowed ? nullptr
                            : std::make_unique<MLIRContext>(
                                  MLIRContext::Threading::DISABLED)),
        context(borrowed ? borrowed : ownContext.get()),
        module(ModuleOp::create(UnknownLoc::get(context))), symbols(*module) {
    DialectRegistry registry;
    registerDialects(registry);
    context->appendDialectRegistry(registry);
    context
        ->loadDialect<ToposDialect, cf::ControlFlowDialect, func::FuncDialect,
                      math::MathDialect, scf::SCFDialect>();
  }

  std::unique_ptr<MLIRContext> ownContext;
  MLIRContext *context;
  OwningOpRef<ModuleOp> module;
  SymbolTable symbols;
  /// Kept free for the public function, which is the last to be finished.
  std::string entryName;
  std::vector<std::weak_ptr<func::FuncOp>> recorded;
};

Recorder::Recorder(StringRef name, MLIRContext *context)
    : Recorder(std::make_shared<Program>(context), name) {
  program->entryName = name;
}

Recorder::Recorder(std::shared_ptr<Program> shared, StringRef name)
    : program(std::move(shared)) {
  Builder builder(getContext());
  unfinished = func::FuncOp::create(builder.getUnknownLoc(), name,
                                    builder.getFunctionType({}, {}));
  unfinished->addEntryBlock();
  function = std::make_shared<func::FuncOp>(*unfinished);
  program->recorded.push_back(function);
}

Recorder Recorder::nest(StringRef name) const {
  Recorder nested(program, name == program->entryName ? (name + "_0").str()
                                                      : name.str());
  nested.function->setPrivate();
  return nested;
}

MLIRContext *Recorder::getContext() const { return program->context; }

ModuleOp Recorder::getModule() const { return *program->module; }

OpBuilder Recorder::getBuilder() const {
  OpBuilder builder(getContext());
  builder.setInsertionPointToEnd(&getBlock());
  return builder;
}

Expected<Value> Recorder::addArgument(const TensorSpec &spec,
                                      Location location) {
  if (Error error = checkSpec(spec))
    return error;
  // `finish` sets the function's type; doing so here would be quadratic.
  return getBlock().addArgument(toBuiltinType(spec, getContext()), location);
}

Expected<Value> Recorder::recordLeaf(const Tensor &tensor, Location location) {
  if (Error error = checkSpec(tensor.getSpec()))
    return error;
  return record(LeafOp::getOperationName(), {},
                {{"value", toElementsAttr(tensor, getContext())}}, location);
}

bool Recorder::isPlain(OperationName name) {
  if (!name.hasInterface<InferTypeOpInterface>())
    return false;
  if (isa<arith::ArithDialect, math::MathDialect>(name.getDialect()))
    return name.hasTrait<OpTrait::OneResult>() &&
           name.hasTrait<OpTrait::Tensorizable>();
  return isa<ToposDialect>(name.getDialect());
}

/// No operand decides the result's type, so an attribute gives it.
static Expected<Value> createBitcast(OpBuilder builder, ValueRange operands,
                                     ArrayRef<NamedAttribute> attributes,
                                     Location location) {
  auto element =
      builder.getDictionaryAttr(attributes).getAs<TypeAttr>("element_type");
  auto from = operands.size() == 1 ? dyn_cast<TensorType>(operands[0].getType())
                                   : nullptr;
  auto isTaken = [](Type type) { return type.isSignlessIntOrFloat(); };
  if (!element || !from || !isTaken(element.getValue()) ||
      !isTaken(from.getElementType()) ||
      element.getValue().getIntOrFloatBitWidth() !=
          from.getElementTypeBitWidth())
    return llvm::createStringError(
        "'arith.bitcast' takes one tensor and an `element_type` of its width, "
        "and neither may be unsigned");
  return arith::BitcastOp::create(builder, location,
                                  from.clone(element.getValue()), operands[0])
      .getResult();
}

Expected<Value> Recorder::record(StringRef name, ValueRange operands,
                                 ArrayRef<NamedAttribute> attributes,
                                 Location location) {
  if (name == "numpy.floor_divide" || name == "numpy.remainder")
    return recordDivision(operands, name == "numpy.remainder", location);
  if (name == arith::BitcastOp::getOperationName())
    return createBitcast(getBuilder(), operands, attributes, location);
  auto known = RegisteredOperationName::lookup(name, getContext());
  if (!known || !isPlain(*known))
    return llvm::createStringError(
        "'" + name +
        "' is neither a plain topos op, nor an elementwise op of arith or math "
        "whose operands decide its one result");

  OpBuilder builder = getBuilder();
  OperationState state(location, *known, operands, builder.getNoneType(),
                       attributes);
  Expected<Operation *> op = topos::tryCreate(builder, state);
  if (!op)
    return op.takeError();
  return (*op)->getResult(0);
}

Expected<Value> Recorder::recordCheck(Value value, Value condition,
                                      StringRef message, Location location) {
  OpBuilder builder = getBuilder();
  if (Error error = checkCondition(condition.getType()))
    return error;

  // A call ties the check to the value, so a slice that needs one has both.
  Recorder check = nest("check");
  Value passed = check.getBlock().addArgument(value.getType(), location);
  Value holds = check.getBlock().addArgument(condition.getType(), location);
  OpBuilder inner = check.getBuilder();
  holds = tensor::ExtractOp::create(inner, location, holds, ValueRange());
  cf::AssertOp::create(inner, location, holds, message);
  return func::CallOp::create(builder, location, check.finish(passed),
                              ValueRange{value, condition})
      .getResult(0);
}

Expected<Operation *> Recorder::recordCall(func::FuncOp callee,
                                           ValueRange arguments,
                                           Location location) {
  if (Error error = checkTypes(callee, "arguments", arguments.getTypes(),
                               callee.getArgumentTypes()))
    return error;
  OpBuilder builder = getBuilder();
  return func::CallOp::create(builder, location, callee, arguments);
}

static bool isFloating(Type type) {
  return isa<FloatType>(getElementTypeOrSelf(type));
}

Expected<Operation *>
Recorder::recordRequest(DerivativeMode mode, func::FuncOp callee,
                        ValueRange arguments, ArrayRef<int64_t> wrt,
                        ValueRange directions, Location location) {
  if (Error error = checkTypes(callee, "arguments", arguments.getTypes(),
                               callee.getArgumentTypes()))
    return error;
  SmallVector<Type> inputs;
  for (int64_t position : wrt) {
    if (static_cast<uint64_t>(position) >= arguments.size() ||
        !isFloating(arguments[position].getType()))
      return llvm::createStringError("'" + callee.getName() +
                                     "' has no floating argument " +
                                     Twine(position));
    inputs.push_back(arguments[position].getType());
  }
  SmallVector<Type> outputs =
      llvm::filter_to_vector(callee.getResultTypes(), isFloating);

  OpBuilder builder = getBuilder();
  SmallVector<Type> types(callee.getResultTypes());
  llvm::append_range(types, mode == DerivativeMode::Jvp ? outputs : inputs);
  StringRef name = callee.getName();
  switch (mode) {
  case DerivativeMode::Grad:
    return GradOp::create(builder, location, types, name, arguments, wrt);
  case DerivativeMode::Vjp:
    if (Error error =
            checkTypes(callee, "seeds", directions.getTypes(), outputs))
      return error;
    return VjpOp::create(builder, location, types, name, arguments, wrt,
                         directions);
  case DerivativeMode::Jvp:
    if (Error error =
            checkTypes(callee, "tangents", directions.getTypes(), inputs))
      return error;
    return JvpOp::create(builder, location, types, name, arguments, wrt,
                         directions);
  case DerivativeMode::Split:
    break;
  }
  return llvm::createStringError("no op requests a split derivative");
}

Expected<Operation *> Recorder::recordVmap(func::FuncOp callee,
                                           ValueRange arguments,
                                           ArrayRef<int64_t> over,
                                           Location location) {
  if (over.empty() ||
      llvm::adjacent_find(over, std::greater_equal()) != over.end() ||
      over.front() < 0 ||
      over.back() >= std::min<int64_t>(static_cast<int64_t>(arguments.size()),
                                       callee.getNumArguments()))
    return llvm::createStringError(
        "a vmap needs the positions of some arguments, in ascending order");
  auto first = dyn_cast<RankedTensorType>(arguments[over.front()].getType());
  int64_t size = first && first.getRank() != 0 ? first.getDimSize(0) : 1;
  SmallVector<Type> wanted(callee.getArgumentTypes()), results;
  for (int64_t position : over)
    wanted[position] = VmapOp::getBatchType(wanted[position], size);
  if (Error error =
          checkTypes(callee, "arguments", arguments.getTypes(), wanted))
    return error;
  for (Type type : callee.getResultTypes())
    if (Error error = checkSpec(*toTensorSpec(
            results.emplace_back(VmapOp::getBatchType(type, size)))))
      return error;
  OpBuilder builder = getBuilder();
  return VmapOp::create(builder, location, results, callee.getName(), arguments,
                        over);
}

Expected<func::FuncOp> Recorder::include(func::FuncOp entry,
                                         ArrayRef<TensorSpec> argumentSpecs) {
  Expected<PreparedEntry> copy = prepareEntry(entry, argumentSpecs);
  if (!copy)
    return copy.takeError();
  FunctionType type = copy->function.getFunctionType();
  if (!llvm::all_of(
          llvm::concat<const Type>(type.getInputs(), type.getResults()),
          [](Type part) {
            return isa<RankedTensorType>(part) && toTensorSpec(part);
          }))
    return llvm::createStringError(llvm::formatv(
        "only a function of ranked tensors can be recorded, and '{0}' is {1}",
        entry.getName(), type));
  // Recorded values are immutable, so nothing is written in place.
  copy->function.removeResAttrsAttr();
  copy->function.setPrivate();

  // A declaration names native code, so it is shared and never renamed.
  for (auto own :
       llvm::make_early_inc_range(copy->module->getOps<func::FuncOp>())) {
    auto known = program->symbols.lookup<func::FuncOp>(own.getName());
    if (known && own.isDeclaration() && known.isDeclaration() &&
        own.getFunctionType() == known.getFunctionType() &&
        own->getDiscardableAttrs().empty() &&
        known->getDiscardableAttrs().empty())
      own.erase();
  }
  SymbolTable symbols(*copy->module);
  for (auto symbol : copy->module->getOps<SymbolOpInterface>())
    if ((program->symbols.lookup(symbol.getName()) ||
         symbol.getName() == program->entryName) &&
        failed(symbols.renameToUnique(symbol, &program->symbols)))
      return llvm::createStringError("cannot rename '" + symbol.getName() +
                                     "'");
  for (auto symbol :
       llvm::make_early_inc_range(copy->module->getOps<SymbolOpInterface>())) {
    symbol->remove();
    program->symbols.insert(symbol);
  }
  return copy->function;
}

Error Recorder::recordAtomically(function_ref<Error()> steps) {
  Block &block = getBlock();
  Operation *lastKept = block.empty() ? nullptr : &block.back();
  Error error = steps();
  if (error)
    while (!block.empty() && &block.back() != lastKept)
      block.back().erase();
  return error;
}

SetVector<Operation *>
Recorder::findSymbols(ArrayRef<Operation *> users) const {
  SetVector<Operation *> found;
  if (program->module->getBody()->empty())
    return found;
  auto addSymbolsOf = [&](Operation *user) {
    user->walk([&](Operation *op) {
      op->getAttrDictionary().walk([&](SymbolRefAttr name) {
        if (Operation *symbol =
                program->symbols.lookup(name.getRootReference()))
          found.insert(symbol);
      });
    });
  };
  llvm::for_each(users, addSymbolsOf);
  for (size_t next = 0; next < found.size(); ++next)
    addSymbolsOf(found[next]);
  return found;
}

void Recorder::eraseUnusedFunctions() {
  llvm::erase_if(program->recorded, [](auto &each) { return each.expired(); });
  auto living = llvm::map_to_vector(program->recorded, [](auto &each) {
    return each.lock()->getOperation();
  });
  SetVector<Operation *> needed = findSymbols(living);
  needed.insert_range(living);
  for (Operation &symbol : llvm::make_early_inc_range(getModule().getOps()))
    if (!needed.contains(&symbol))
      symbol.erase();
  // A new table counts from 0 again, and so leaves no new name in the context.
  program->symbols = SymbolTable(getModule());
}

func::FuncOp Recorder::finish(ValueRange results) {
  OpBuilder builder = getBuilder();
  func::ReturnOp::create(builder, function->getLoc(), results);
  function->setType(builder.getFunctionType(getBlock().getArgumentTypes(),
                                            results.getTypes()));
  program->symbols.insert(unfinished.release());
  return *function;
}
