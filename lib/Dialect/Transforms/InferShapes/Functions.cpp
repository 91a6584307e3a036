//===- Functions.cpp - Specializes callees, and the pass ------------------===//

#include "Dialect/IR/Cotangents.h"
#include "Dialect/Transforms/InferShapes/Refinement.h"
#include "topos/Dialect/Ops.h"
#include "topos/Dialect/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Verifier.h"
#include "llvm/ADT/TypeSwitch.h"

namespace topos {
#define GEN_PASS_DEF_INFERSHAPESPASS
#include "topos/Dialect/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos;
using namespace topos::refinement;
using topos::detail::getCotangentTypes;

ALWAYS_ENABLED_STATISTIC(numCopies, "Functions copied for a call's shapes");

/// Generic callees are visited by recursion, on the stack.
static constexpr size_t kMaxGenericCallDepth = 256;

static bool areStatic(TypeRange types) {
  return llvm::all_of(types, isStaticType);
}

static bool hasStaticSignature(func::FuncOp function) {
  return areStatic(function.getArgumentTypes()) &&
         areStatic(function.getResultTypes());
}

static bool hasNothingToRefine(func::FuncOp function) {
  auto check = [](Operation *op) {
    bool isDone = areStatic(op->getResultTypes()) &&
                  getSizeOperands(op).empty() &&
                  !op->hasTrait<trait::Request>();
    return isDone ? WalkResult::advance() : WalkResult::interrupt();
  };
  return function.isExternal() || (hasStaticSignature(function) &&
                                   !function.walk(check).wasInterrupted());
}

static void refineArguments(func::FuncOp function, TypeRange types) {
  for (auto [argument, type] : llvm::zip_equal(function.getArguments(), types))
    refine(argument, type);
  function.setFunctionType(
      function.getFunctionType().clone(types, function.getResultTypes()));
}

Refiner::Refiner(Operation *module) : module(module), symbols(module) {
  module->walk([&](func::ConstantOp constant) {
    frozen.insert(symbols.lookup(constant.getValue()));
  });
}

LogicalResult Refiner::visitFunction(func::FuncOp function) {
  if (!visited.insert(function).second || hasNothingToRefine(function))
    return success();
  if (failed(visit(function.getBody())))
    return failure();
  auto exit = dyn_cast<func::ReturnOp>(function.front().getTerminator());
  if (exit && function.getBody().hasOneBlock() && !frozen.contains(function)) {
    absorbCasts(exit->getOpOperands());
    for (OpOperand &result : exit->getOpOperands()) {
      auto target = function.getResultAttrOfType<IntegerAttr>(
          result.getOperandNumber(), attr::kInPlace);
      if (target && failed(castOperand(
                        result, function.getArgumentTypes()[target.getInt()])))
        return failure();
    }
    function.setFunctionType(function.getFunctionType().clone(
        function.getArgumentTypes(), exit.getOperandTypes()));
  }
  eraseUnusedCasts(function);
  return success();
}

/// Gives the custom rule of a specialized function the same shapes.
LogicalResult Refiner::specializeCustomRule(func::FuncOp function) {
  auto name = function->getAttrOfType<FlatSymbolRefAttr>(attr::kCustomVjp);
  auto rule = name ? symbols.lookup<func::FuncOp>(name.getAttr()) : nullptr;
  auto seeds = getCotangentTypes(function.getResultTypes());
  if (!rule || !seeds)
    return success();
  SmallVector<Type> inputs(function.getArgumentTypes());
  llvm::append_range(inputs, function.getResultTypes());
  llvm::append_range(inputs, *seeds);
  FailureOr<func::FuncOp> version = specialize(function, rule, inputs);
  if (failed(version))
    return failure();
  function->setAttr(attr::kCustomVjp, FlatSymbolRefAttr::get(*version));
  return success();
}

/// The refined version of `function` for what `user` passes to it.
FailureOr<func::FuncOp> Refiner::specialize(Operation *user,
                                            func::FuncOp function,
                                            TypeRange arguments) {
  if (function.isExternal() || hasStaticSignature(function))
    return function;
  SmallVector<Type> inputs;
  for (auto [given, declared] :
       llvm::zip(arguments, function.getArgumentTypes())) {
    inputs.push_back(meetTypes(given, declared));
    if (!inputs.back())
      return user->emitError("cannot pass ")
             << given << " to @" << function.getName() << " as " << declared;
  }
  if (active.contains(function)) {
    LDBG() << "@" << function.getName() << " stays generic: it is recursive";
    frozen.insert(function);
    return function;
  }
  auto key = FunctionType::get(module->getContext(), inputs, {});
  if (func::FuncOp known = versions.lookup({function, key}))
    return known;
  if (path.size() == kMaxGenericCallDepth) {
    isFatal = true;
    return user->emitError("generic functions call each other more than ")
           << kMaxGenericCallDepth << " deep";
  }

  func::FuncOp version = function;
  if (!llvm::equal(inputs, function.getArgumentTypes())) {
    LDBG() << "@" << function.getName() << " is copied for " << key;
    ++numCopies;
    version = function.clone();
    version.setPrivate();
    symbols.insert(version, std::next(function->getIterator()));
    refineArguments(version, inputs);
    erasable.insert(version);
    if (function.isPrivate())
      erasable.insert(function);
  }
  versions[{function, key}] = version;

  active.insert(function);
  path.emplace_back(user->getLoc(), key);
  LogicalResult result = visitFunction(version);
  path.pop_back();
  active.erase(function);
  if (succeeded(result) && succeeded(specializeCustomRule(version)))
    return version;
  // A copy that does not fit goes with its call. The original cannot.
  versions.erase({function, key});
  isFatal |= version == function;
  return failure();
}

/// Points a call or request at the callee's version for its `operands`, which
/// it returns. That is null if the callee is another dialect's function.
template <typename Op>
FailureOr<func::FuncOp> Refiner::retarget(Op call,
                                          MutableOperandRange operands) {
  auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
  if (!callee)
    return callee;
  // A request may pass gradient buffers too.
  operands = operands.slice(0, callee.getNumArguments());
  absorbCasts(operands);
  FailureOr<func::FuncOp> version =
      specialize(call, callee, OperandRange(operands).getTypes());
  if (failed(version))
    return failure();
  call.setCallee(version->getName());
  for (auto [operand, type] : llvm::zip(operands, version->getArgumentTypes()))
    if (failed(castOperand(operand, type)))
      return failure();
  for (auto [result, type] :
       llvm::zip(call.getResults(), version->getResultTypes()))
    if (failed(refineBy(result, type)))
      return failure();
  return version;
}

LogicalResult Refiner::visitCall(func::CallOp call) {
  return retarget(call, call.getOperandsMutable());
}

LogicalResult Refiner::visitRequest(Operation *request) {
  FailureOr<func::FuncOp> callee = failure();
  ArrayRef<int64_t> wrt;
  TypeSwitch<Operation *>(request).Case<GradOp, VjpOp, JvpOp>([&](auto op) {
    callee = retarget(op, op.getArgumentsMutable());
    wrt = op.getWrt();
  });
  if (failed(callee) || !*callee)
    return callee;

  // Derivatives of the results go in and those of the arguments come out, or
  // the other way round.
  auto given = getCotangentTypes(callee->getResultTypes());
  auto wanted =
      getCotangentTypes(llvm::map_to_vector(wrt, [&](int64_t position) {
        return callee->getArgumentTypes()[position];
      }));
  if (!given || !wanted)
    return success();
  if (isa<JvpOp>(request))
    std::swap(given, wanted);
  for (auto [operand, type] :
       llvm::zip(request->getOpOperands().drop_front(callee->getNumArguments()),
                 *given))
    if (failed(castOperand(operand, type)))
      return failure();
  for (auto [result, type] : llvm::zip(
           request->getResults().drop_front(callee->getNumResults()), *wanted))
    if (failed(refineBy(result, type)))
      return failure();
  return success();
}

LogicalResult Refiner::visitVmap(VmapOp request) {
  auto callee = symbols.lookup<func::FuncOp>(request.getCallee());
  if (!callee)
    return success();
  absorbCasts(request.getArgumentsMutable());
  FailureOr<func::FuncOp> version = specialize(
      request, callee, request.getEntryTypes(callee.getArgumentTypes()));
  if (failed(version))
    return failure();
  request.setCallee(version->getName());
  for (auto [result, type] :
       llvm::zip(request.getResults(), version->getResultTypes()))
    if (failed(refineBy(result,
                        VmapOp::getBatchType(type, request.getBatchSize()))))
      return failure();
  return success();
}

void Refiner::eraseUnusedFunctions() {
  if (erasable.empty())
    return;
  SmallVector<Operation *> live;
  for (Operation &op : module->getRegion(0).front())
    if (!erasable.contains(&op))
      live.push_back(&op);
  while (!live.empty()) {
    live.pop_back_val()->walk([&](Operation *op) {
      op->getAttrDictionary().walk([&](FlatSymbolRefAttr name) {
        Operation *used = symbols.lookup(name.getAttr());
        if (erasable.erase(used))
          live.push_back(used);
      });
    });
  }
  for (Operation *function : erasable)
    symbols.erase(function);
}

LogicalResult Refiner::run() {
  ScopedDiagnosticHandler addPath(module->getContext(), [&](Diagnostic &error) {
    for (auto [location, signature] : llvm::reverse(path))
      error.attachNote(location) << "called with " << signature.getInputs();
    return failure();
  });
  auto functions = llvm::to_vector(module->getRegion(0).getOps<func::FuncOp>());
  for (func::FuncOp function : functions) {
    active.insert(function);
    LogicalResult result = visitFunction(function);
    active.erase(function);
    if (failed(result) || failed(specializeCustomRule(function)))
      return failure();
  }
  eraseUnusedFunctions();
  return success();
}

LogicalResult topos::specializeFunction(func::FuncOp function,
                                        TypeRange argumentTypes) {
  if (argumentTypes.size() != function.getNumArguments())
    return function.emitError("@")
           << function.getName() << " takes " << function.getNumArguments()
           << " arguments, but got " << argumentTypes.size();
  if (function.isExternal())
    return function.emitError("@") << function.getName() << " has no body";
  SmallVector<Type> inputs;
  for (auto [index, given, declared] :
       llvm::enumerate(argumentTypes, function.getArgumentTypes())) {
    inputs.push_back(meetTypes(given, declared));
    if (!inputs.back())
      return function.emitError("argument ")
             << index << " of @" << function.getName() << " is " << declared
             << ", but got " << given;
  }

  Operation *module = function->getParentOp();
  function.getContext()
      ->loadDialect<arith::ArithDialect, cf::ControlFlowDialect,
                    tensor::TensorDialect>();
  if (!llvm::equal(inputs, function.getArgumentTypes()) &&
      !function.symbolKnownUseEmpty(module)) {
    func::FuncOp generic = function.clone();
    generic.setPrivate();
    if (failed(function.replaceAllSymbolUses(
            SymbolTable(module).insert(generic), module)))
      return function.emitError("cannot find all uses of @")
             << function.getName();
  }
  refineArguments(function, inputs);
  if (failed(Refiner(module).run()))
    return failure();
  return verify(module);
}

namespace {
struct InferShapesPass : topos::impl::InferShapesPassBase<InferShapesPass> {
  using Base::Base;

  void runOnOperation() override {
    Refiner refiner(getOperation());
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (keepSignatures && function.isPublic())
        refiner.freeze(function);
    if (failed(refiner.run()))
      signalPassFailure();
  }
};
} // namespace
