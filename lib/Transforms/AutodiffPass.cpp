//===- AutodiffPass.cpp - Expands derivative requests ---------------------===//

#include "topos/Autodiff/Differentiator.h"
#include "topos/Autodiff/Interfaces.h"
#include "topos/Autodiff/Models.h"
#include "topos/Derivatives/Passes.h"
#include "topos/Derivatives/Rules.h"
#include "topos/Dialect/Ops.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/SCCIterator.h"
#include "llvm/ADT/Statistic.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/DebugLog.h"

#include <deque>
#include <optional>
#include <string>
#include <tuple>
#include <utility>

namespace topos {
#define GEN_PASS_DEF_AUTODIFFPASS
#include "topos/Derivatives/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos;

#define DEBUG_TYPE "topos-autodiff"
ALWAYS_ENABLED_STATISTIC(numRequests, "Requests expanded");

namespace {
struct Request {
  Operation *op;
  func::FuncOp callee;
  DerivativeMode mode;
  DenseI64ArrayAttr wrt;
};

/// A function, with the functions that it calls or asks to differentiate.
struct FunctionNode {
  func::FuncOp function;
  SmallVector<Request> requests;
  SmallVector<FunctionNode *> callees;
};
} // namespace

template <>
struct llvm::GraphTraits<FunctionNode *> {
  using NodeRef = FunctionNode *;
  using ChildIteratorType = FunctionNode **;

  // NOLINTBEGIN(*-naming): GraphTraits fixes the names.
  static NodeRef getEntryNode(NodeRef node) { return node; }
  static ChildIteratorType child_begin(NodeRef n) { return n->callees.begin(); }
  static ChildIteratorType child_end(NodeRef n) { return n->callees.end(); }
  // NOLINTEND(*-naming)
};

namespace {
/// Expands the requests of a module, those of a callee before its callers'.
class RequestExpander {
public:
  RequestExpander(ModuleOp module, Differentiator &differentiator);
  LogicalResult run();

private:
  FunctionNode *getNode(func::FuncOp function);
  func::FuncOp lookup(Operation *user, FlatSymbolRefAttr name) {
    return differentiator.getSymbolTables()
        .lookupNearestSymbolFrom<func::FuncOp>(user, name);
  }
  LogicalResult refuseRecursion();
  LogicalResult expand(const Request &request);

  Differentiator &differentiator;
  /// The root stands for the code outside any function, and calls them all.
  FunctionNode root;
  std::deque<FunctionNode> storage;
  DenseMap<Operation *, FunctionNode *> nodes;
  DenseMap<std::tuple<Operation *, DerivativeMode, Attribute>, func::FuncOp>
      derivatives;
};
} // namespace

FunctionNode *RequestExpander::getNode(func::FuncOp function) {
  if (!function)
    return &root;
  FunctionNode *&node = nodes[function];
  if (!node) {
    node = &storage.emplace_back(FunctionNode{function, {}, {}});
    root.callees.push_back(node);
  }
  return node;
}

RequestExpander::RequestExpander(ModuleOp module,
                                 Differentiator &differentiator)
    : differentiator(differentiator) {
  auto addEdge = [&](Operation *user, FlatSymbolRefAttr name) {
    func::FuncOp callee = lookup(user, name);
    FunctionNode *caller = getNode(user->getParentOfType<func::FuncOp>());
    if (callee)
      caller->callees.push_back(getNode(callee));
    return std::pair(caller, callee);
  };
  auto addRequest = [&](auto op, DerivativeMode mode) {
    auto [caller, callee] = addEdge(op, op.getCalleeAttr());
    caller->requests.push_back({op, callee, mode, op.getWrtAttr()});
  };
  module.walk([&](Operation *op) {
    if (auto call = dyn_cast<func::CallOp>(op))
      addEdge(op, call.getCalleeAttr());
    else if (auto grad = dyn_cast<GradOp>(op))
      addRequest(grad, DerivativeMode::Grad);
    else if (auto vjp = dyn_cast<VjpOp>(op))
      addRequest(vjp, DerivativeMode::Vjp);
    else if (auto jvp = dyn_cast<JvpOp>(op))
      addRequest(jvp, DerivativeMode::Jvp);
    else if (auto function = dyn_cast<func::FuncOp>(op))
      getNode(function);
  });
}

LogicalResult RequestExpander::refuseRecursion() {
  for (auto cycle = llvm::scc_begin(&root); !cycle.isAtEnd(); ++cycle) {
    if (!cycle.hasCycle())
      continue;
    DenseSet<FunctionNode *> members(cycle->begin(), cycle->end());
    for (FunctionNode *node : *cycle)
      for (Request &request : node->requests)
        if (members.contains(getNode(request.callee)))
          return emitError(request.op->getLoc())
                 << "recursion is not supported: @" << request.callee.getName()
                 << " needs its own derivative";
  }
  return success();
}

LogicalResult RequestExpander::expand(const Request &request) {
  func::FuncOp &derivative =
      derivatives[{request.callee, request.mode, request.wrt}];
  if (!derivative) {
    auto added =
        differentiator.addDerivative(request.callee, request.mode, request.wrt);
    if (failed(added))
      return failure();
    derivative = added->front();
    derivative.setPrivate();
  }

  Operation *op = request.op;
  Location loc = op->getLoc();
  if (!canCast(op->getOperandTypes(), derivative.getArgumentTypes()) ||
      !canCast(derivative.getResultTypes(), op->getResultTypes()))
    return emitError(loc) << "the request does not fit the derivative's type "
                          << derivative.getFunctionType();

  LDBG() << loc << ": '" << op->getName() << "' calls @"
         << derivative.getName();
  ++numRequests;
  OpBuilder builder(op);
  auto call = func::CallOp::create(
      builder, loc, derivative,
      castAll(builder, loc, op->getOperands(), derivative.getArgumentTypes()));
  if (op->hasAttr(attr::kDetached))
    call->setAttr(attr::kDetached, builder.getUnitAttr());
  op->replaceAllUsesWith(
      castAll(builder, loc, call.getResults(), op->getResultTypes()));
  op->erase();
  return success();
}

LogicalResult RequestExpander::run() {
  if (failed(refuseRecursion()))
    return failure();
  // A custom rule may call its function, which is no recursion. But it must be
  // free of requests by the time that a derivative uses it.
  for (size_t i = 0; i < storage.size(); ++i) {
    func::FuncOp function = storage[i].function;
    if (auto name =
            function->getAttrOfType<FlatSymbolRefAttr>(attr::kCustomVjp))
      if (func::FuncOp rule = lookup(function, name))
        storage[i].callees.push_back(getNode(rule));
  }
  for (auto group = llvm::scc_begin(&root); !group.isAtEnd(); ++group)
    for (FunctionNode *node : *group)
      for (const Request &request : node->requests)
        if (failed(expand(request)))
          return failure();
  return success();
}

/// Returns the floating parameters or, if none is marked, all that is floating.
static SmallVector<int64_t> getDefaultWrt(func::FuncOp function) {
  SmallVector<int64_t> floating, parameters;
  bool hasParameters = false;
  for (auto [position, type] : llvm::enumerate(function.getArgumentTypes())) {
    bool isParameter = !!function.getArgAttr(position, attr::kParameter);
    hasParameters |= isParameter;
    // An unranked tensor is listed so that it is refused, not passed over.
    auto tensor = dyn_cast<TensorType>(type);
    if (!getCotangentType(tensor ? tensor.getElementType() : type))
      continue;
    floating.push_back(position);
    if (isParameter)
      parameters.push_back(position);
  }
  return hasParameters ? parameters : floating;
}

namespace {
struct AutodiffPass : topos::impl::AutodiffPassBase<AutodiffPass> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    Differentiator::getDependentDialects(registry);
  }

  void runOnOperation() override {
    if (failed(functionName.empty() ? expandOnly() : expandAndAdd()))
      signalPassFailure();
  }

  InFlightDiagnostic refuse() { return emitError(getOperation().getLoc()); }
  LogicalResult expandOnly();
  LogicalResult expandAndAdd();
};
} // namespace

LogicalResult AutodiffPass::expandOnly() {
  if (!wrt.empty() || output != 0 || mode != "grad")
    return refuse() << "the options wrt, output and mode need func=NAME";
  Differentiator differentiator(chooseArithmetic);
  return RequestExpander(getOperation(), differentiator).run();
}

LogicalResult AutodiffPass::expandAndAdd() {
  auto kind = llvm::StringSwitch<std::optional<DerivativeMode>>(mode)
                  .Case("grad", DerivativeMode::Grad)
                  .Case("vjp", DerivativeMode::Vjp)
                  .Case("jvp", DerivativeMode::Jvp)
                  .Case("split", DerivativeMode::Split)
                  .Default(std::nullopt);
  if (!kind)
    return refuse() << "unknown mode '" << mode
                    << "'; expected grad, vjp, jvp or split";
  if (output != 0 && kind != DerivativeMode::Grad)
    return refuse() << "output applies only to mode=grad; mode=" << mode
                    << " covers every floating result";

  Differentiator differentiator(chooseArithmetic);
  SymbolTable &symbols =
      differentiator.getSymbolTables().getSymbolTable(getOperation());
  auto function = symbols.lookup<func::FuncOp>(functionName);
  if (!function)
    return refuse() << "there is no function named '" << functionName << "'";
  SmallVector<int64_t> positions =
      wrt.empty() ? getDefaultWrt(function) : llvm::to_vector(wrt);
  if (positions.empty())
    return emitError(function.getLoc())
           << "@" << functionName
           << " has no floating argument to differentiate with respect to";

  // Hold the promised names, so that no expanded request takes them.
  SmallVector<StringRef, 2> suffixes = {mode};
  if (kind == DerivativeMode::Split)
    suffixes = {"forward", "backward"};
  SmallVector<func::FuncOp, 2> placeholders;
  for (StringRef suffix : suffixes) {
    std::string name = (function.getName() + "_" + suffix).str();
    if (Operation *existing = symbols.lookup(name))
      return emitError(existing->getLoc())
             << "cannot add @" << name << ": the name is taken";
    placeholders.push_back(func::FuncOp::create(
        function.getLoc(), name, FunctionType::get(&getContext(), {}, {})));
    symbols.insert(placeholders.back());
  }
  LogicalResult expanded =
      RequestExpander(getOperation(), differentiator).run();
  for (func::FuncOp placeholder : placeholders)
    symbols.erase(placeholder);
  if (failed(expanded))
    return failure();
  return differentiator.addDerivative(function, *kind, positions, output);
}
