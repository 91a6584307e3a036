//===- Requests.cpp - Expands requests for transforms ---------------------===//

#include "Transforms/Requests.h"

#include "Autodiff/Rules/Upstream/Helpers.h"
#include "Batching/Functions.h"
#include "Transforms/Silencer.h"
#include "topos/Autodiff/Models.h"
#include "topos/Dialect/Ops.h"

#include "llvm/ADT/SCCIterator.h"
#include "llvm/ADT/Statistic.h"
#include "llvm/Support/DebugLog.h"

#include <deque>
#include <tuple>
#include <utility>

using namespace mlir;
using namespace topos;

#define DEBUG_TYPE "topos-autodiff"
ALWAYS_ENABLED_STATISTIC(numRequests, "Requests expanded");

namespace {
struct Request {
  Operation *op;
  FunctionOpInterface callee;
  /// Of a request for a derivative.
  DerivativeMode mode = {};
  DenseI64ArrayAttr wrt = {};
};

/// A function, with the functions that it calls or asks to transform.
struct FunctionNode {
  FunctionOpInterface function;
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
  FunctionNode *getNode(FunctionOpInterface function);
  FunctionOpInterface lookup(Operation *user, SymbolRefAttr name) {
    return differentiator.getSymbolTables()
        .lookupNearestSymbolFrom<FunctionOpInterface>(user, name);
  }
  bool hasLinearRule(func::FuncOp function);
  LogicalResult refuseRecursion();
  LogicalResult expand(const Request &request);

  Differentiator &differentiator;
  BatchedFunctions batches;
  /// The root stands for the code outside any function, and calls them all.
  FunctionNode root;
  std::deque<FunctionNode> storage;
  DenseMap<Operation *, FunctionNode *> nodes;
  DenseMap<std::tuple<Operation *, DerivativeMode, Attribute>, func::FuncOp>
      derivatives;
};
} // namespace

FunctionNode *RequestExpander::getNode(FunctionOpInterface function) {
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
    : differentiator(differentiator),
      batches(differentiator.getSymbolTables(), [this](func::FuncOp function) {
        return hasLinearRule(function);
      }) {
  auto addEdge = [&](Operation *user, SymbolRefAttr name) {
    FunctionOpInterface callee = lookup(user, name);
    FunctionNode *caller =
        getNode(user->getParentOfType<FunctionOpInterface>());
    if (callee)
      caller->callees.push_back(getNode(callee));
    return std::pair(caller, callee);
  };
  auto addRequest = [&](auto op, DerivativeMode mode) {
    auto [caller, callee] = addEdge(op, op.getCalleeAttr());
    caller->requests.push_back({op, callee, mode, op.getWrtAttr()});
  };
  module.walk([&](Operation *op) {
    if (auto call = dyn_cast<CallOpInterface>(op)) {
      if (auto name = dyn_cast<SymbolRefAttr>(call.getCallableForCallee()))
        addEdge(op, name);
    } else if (auto grad = dyn_cast<GradOp>(op)) {
      addRequest(grad, DerivativeMode::Grad);
    } else if (auto vjp = dyn_cast<VjpOp>(op)) {
      addRequest(vjp, DerivativeMode::Vjp);
    } else if (auto jvp = dyn_cast<JvpOp>(op)) {
      addRequest(jvp, DerivativeMode::Jvp);
    } else if (auto vmap = dyn_cast<VmapOp>(op)) {
      auto [caller, callee] = addEdge(op, vmap.getCalleeAttr());
      caller->requests.push_back({op, callee});
    } else if (auto function = dyn_cast<FunctionOpInterface>(op)) {
      getNode(function);
    }
  });
}

bool RequestExpander::hasLinearRule(func::FuncOp function) {
  func::FuncOp rule = batches.lookup(
      function, function->getAttrOfType<SymbolRefAttr>(attr::kCustomVjp));
  if (!rule)
    return false;
  Silencer silencer(function.getContext());
  return succeeded(
      checkLinear(rule, function.getNumArguments() + function.getNumResults(),
                  llvm::to_vector(llvm::seq(rule.getNumResults())),
                  differentiator.getSymbolTables()));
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
                 << " needs its own "
                 << (isa<VmapOp>(request.op) ? "batch" : "derivative");
  }
  return success();
}

LogicalResult RequestExpander::expand(const Request &request) {
  if (auto vmap = dyn_cast<VmapOp>(request.op))
    return batches.expand(vmap);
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
    FunctionOpInterface function = storage[i].function;
    if (auto name =
            function->getAttrOfType<FlatSymbolRefAttr>(attr::kCustomVjp))
      if (FunctionOpInterface rule = lookup(function, name))
        storage[i].callees.push_back(getNode(rule));
  }
  for (auto group = llvm::scc_begin(&root); !group.isAtEnd(); ++group)
    for (FunctionNode *node : *group)
      for (const Request &request : node->requests)
        if (failed(expand(request)))
          return failure();
  return success();
}

LogicalResult topos::expandRequests(ModuleOp module,
                                    Differentiator &differentiator) {
  return RequestExpander(module, differentiator).run();
}
