//===- Functions.cpp - The batched versions of functions ------------------===//

#include "Batching/Functions.h"

#include "Batching/Rules.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace topos;
using namespace topos::batching;

void BatchedFunctions::getDependentDialects(DialectRegistry &registry) {
  registry.insert<arith::ArithDialect, func::FuncDialect, linalg::LinalgDialect,
                  scf::SCFDialect, tensor::TensorDialect>();
  registerBatchingRules(registry);
}

static bool hasBatches(const Batcher &batcher, TypeRange types) {
  return llvm::all_of(types,
                      [&](Type type) { return batcher.getBatchType(type); });
}

bool BatchedFunctions::reaches(Operation *root,
                               function_ref<bool(Operation *)> predicate) {
  SetVector<Operation *> reached;
  reached.insert(root);
  auto visit = [&](Operation *op) -> WalkResult {
    if (auto call = dyn_cast<func::CallOp>(op))
      reached.insert(lookup(call, call.getCalleeAttr()));
    return failure(predicate(op));
  };
  for (size_t next = 0; next < reached.size(); ++next)
    if (reached[next]->walk(visit).wasInterrupted())
      return true;
  return false;
}

bool BatchedFunctions::reachesNonlinearRule(Operation *root) {
  return reaches(root, [&](Operation *op) {
    auto function = dyn_cast<func::FuncOp>(op);
    return function && function->hasAttr(attr::kCustomVjp) &&
           !hasLinearRule(function);
  });
}

static bool canBatchOps(const Batcher &batcher, func::FuncOp function) {
  auto check = [&](Operation *op) -> WalkResult {
    return success(hasBatches(batcher, op->getResultTypes()));
  };
  // A global outlives its call, so the order of the entries may matter.
  return function.getBody().hasOneBlock() &&
         !function.walk(check).wasInterrupted() &&
         !batcher.getFunctions().reaches(function,
                                         llvm::IsaPred<memref::GetGlobalOp>);
}

/// Calls `function` once for each entry.
static SmallVector<Batched> callInLoop(Batcher &batcher, func::FuncOp function,
                                       ArrayRef<Batched> arguments,
                                       bool measures) {
  Location loc = batcher.getBuilder().getLoc();
  Block stub;
  stub.addArguments(function.getArgumentTypes(),
                    SmallVector<Location>(arguments.size(), loc));
  OpBuilder within(loc.getContext());
  within.setInsertionPointToStart(&stub);
  auto call = func::CallOp::create(within, loc, function, stub.getArguments());
  batcher.setAll(stub.getArguments(), arguments);
  batcher.runInLoop(call, measures);
  return batcher.lookupAll(call.getResults());
}

BatchedFunctions::Version BatchedFunctions::build(func::FuncOp original,
                                                  int64_t size,
                                                  const Pattern &arguments,
                                                  bool isWhole, bool loops) {
  ImplicitLocOpBuilder b(original.getLoc(), original.getContext());
  Batcher batcher(b, size, *this);
  if (!hasBatches(batcher, original.getArgumentTypes()) ||
      !hasBatches(batcher, original.getResultTypes()) ||
      (!loops && !canBatchOps(batcher, original)))
    return {};

  SmallVector<Type> types(original.getArgumentTypes());
  for (auto [type, varies] : llvm::zip_equal(types, arguments))
    type = varies ? batcher.getBatchType(type) : type;
  Version version{func::FuncOp::create(b.getLoc(),
                                       (original.getName() + "_batched").str(),
                                       b.getFunctionType(types, {})),
                  {}};
  version.function.setPrivate();
  SymbolTable &table = symbols.getSymbolTable(original->getParentOp());
  table.insert(version.function, original->getIterator());
  b.setInsertionPointToStart(version.function.addEntryBlock());
  SmallVector<Batched> given;
  for (auto [argument, varies] :
       llvm::zip_equal(version.function.getArguments(), arguments))
    given.push_back({argument, varies});

  SmallVector<Value> returned;
  for (Batched result :
       loops ? callInLoop(batcher, original, given, /*measures=*/false)
             : batcher.run(original.front(), given)) {
    version.results.push_back(isWhole || result.varies);
    returned.push_back(isWhole ? batcher.toBatch(result) : result.value);
  }
  if (batcher.isSpoiled()) {
    table.erase(version.function);
    return {};
  }
  func::ReturnOp::create(b, returned);
  version.function.setFunctionType(
      b.getFunctionType(types, ValueRange(returned)));
  return version;
}

BatchedFunctions::Version BatchedFunctions::get(func::FuncOp original,
                                                int64_t size,
                                                const Pattern &arguments,
                                                bool isWhole) {
  // A recursive call finds the null version, and runs in a loop.
  auto [entry, isNew] =
      versions.try_emplace({original, size, arguments, isWhole});
  Version &version = entry->second;
  if (!isNew)
    return version;
  version = build(original, size, arguments, isWhole, /*loops=*/false);
  if (!version.function)
    version = build(original, size, arguments, isWhole, /*loops=*/true);

  auto name = original->getAttrOfType<FlatSymbolRefAttr>(attr::kCustomVjp);
  if (!name || !version.function)
    return version;
  // The rule also takes the results and their seeds.
  func::FuncOp rule = lookup(original, name);
  Pattern ofRule = arguments;
  ofRule.resize(rule ? rule.getNumArguments() : 0, true);
  func::FuncOp batchedRule =
      rule ? get(rule, size, ofRule, /*isWhole=*/true).function : nullptr;
  // Without one, the original is there to say what is wrong with its own.
  version.function->setAttr(
      attr::kCustomVjp, batchedRule ? SymbolRefAttr::get(batchedRule) : name);
  return version;
}

/// Calls the version of `callee` for `arguments`. The call gets the marks of
/// `site`.
static FailureOr<SmallVector<Batched>>
callBatched(Batcher &batcher, Operation *site, func::FuncOp callee,
            SmallVector<Batched> arguments) {
  // A custom rule gives each entry a cotangent of its own.
  bool isCustom = callee->hasAttr(attr::kCustomVjp);
  auto pattern = llvm::map_to_vector(arguments, [&](Batched argument) {
    return argument.varies ||
           (isCustom && getElementTypeOrSelf(argument.value).isFloat());
  });
  auto version = batcher.getFunctions().get(callee, batcher.getSize(), pattern,
                                            /*isWhole=*/isCustom);
  if (!version.function)
    return failure();
  SmallVector<Value> operands;
  for (auto [argument, varies] : llvm::zip_equal(arguments, pattern))
    operands.push_back(varies ? batcher.toBatch(argument) : argument.value);
  auto call =
      func::CallOp::create(batcher.getBuilder(), version.function, operands);
  call->setDiscardableAttrs(site->getDiscardableAttrDictionary());
  SmallVector<Batched> results;
  for (auto [result, varies] :
       llvm::zip_equal(call.getResults(), version.results))
    results.push_back({result, varies});
  return results;
}

static LogicalResult batchCall(func::CallOp call, Batcher &batcher) {
  func::FuncOp callee =
      batcher.getFunctions().lookup(call, call.getCalleeAttr());
  auto results =
      callBatched(batcher, call, callee, batcher.lookupAll(call.getOperands()));
  if (failed(results))
    return failure();
  batcher.setAll(call.getResults(), *results);
  return success();
}

void batching::attachFuncRules(MLIRContext &context) {
  attach<batchCall, func::CallOp>(context);
}

/// A request has tensors of index where a batch has i64, and may know less.
static Value adapt(ImplicitLocOpBuilder &b, Value value, Type type) {
  if (value.getType() == type)
    return value;
  if (Type element = getElementTypeOrSelf(type);
      element != getElementTypeOrSelf(value))
    value = arith::IndexCastOp::create(
        b, cast<TensorType>(value.getType()).clone(element), value);
  return value.getType() == type ? value
                                 : tensor::CastOp::create(b, type, value);
}

LogicalResult BatchedFunctions::expand(VmapOp request) {
  func::FuncOp callee = lookup(request, request.getCalleeAttr());
  if (!callee)
    return request.emitOpError("can batch only a func.func");
  ImplicitLocOpBuilder b(request.getLoc(), request);
  Batcher batcher(b, request.getBatchSize(), *this);
  if (!hasBatches(batcher, callee.getArgumentTypes()) ||
      !hasBatches(batcher, callee.getResultTypes()))
    return request.emitOpError(
        "needs a function of scalars and tensors of known ranks; fix the "
        "arguments' ranks and run --topos-infer-shapes first");

  SmallVector<Batched> arguments;
  for (auto [position, operand, type] :
       llvm::enumerate(request.getOperands(), callee.getArgumentTypes())) {
    bool varies = llvm::is_contained(request.getOver(), position);
    Value argument =
        adapt(b, operand, varies ? batcher.getBatchType(type) : type);
    if (varies && batcher.getFirstBatch() && !getSize(batcher).isStatic()) {
      Lengths shape = getLengths(b, argument);
      shape.front() = getSize(batcher);
      argument = wrap(batcher, argument).apply<ExpectOp>(shape);
    }
    if (varies)
      batcher.noteBatch(argument);
    arguments.push_back({argument, varies});
  }
  auto results = callBatched(batcher, request, callee, arguments);
  // The entries must agree in the end, whatever they do on the way.
  if (failed(results))
    results = callInLoop(batcher, callee, arguments, /*measures=*/true);
  if (batcher.isSpoiled())
    return request.emitOpError(
        "cannot pass a selection whose vocab is dynamic");
  for (auto [result, value] : llvm::zip_equal(request.getResults(), *results))
    result.replaceAllUsesWith(
        adapt(b, batcher.toBatch(value), result.getType()));
  request.erase();
  return success();
}
