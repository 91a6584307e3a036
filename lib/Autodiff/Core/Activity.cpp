//===- Activity.cpp - Which values a derivative passes through ------------===//
//
// The ops describe a graph of where derivatives flow. What is reachable both
// from `wrt` and, against the edges, from the outputs is active. Loops are just
// cycles in that graph, so there is no iteration to a fixed point.
//
//===----------------------------------------------------------------------===//

#include "topos/Autodiff/Activity.h"

#include "Autodiff/Buffers/Buffers.h"
#include "Autodiff/Core/Preparation.h"
#include "Autodiff/Core/Rewrites.h"
#include "topos/Autodiff/Interfaces.h"
#include "topos/Autodiff/Models.h"
#include "topos/Support/AttributeNames.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/CallInterfaces.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "mlir/Interfaces/ViewLikeInterface.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/Support/DebugLog.h"
#include "llvm/Support/FormatVariadic.h"

#include <cstdint>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

using namespace mlir;
using namespace topos;

#define DEBUG_TYPE "topos-autodiff"

static bool isIntegral(Value value) {
  return getElementTypeOrSelf(value).isIntOrIndex();
}

/// Whether `value` may refer to memory, as far as its type tells.
static bool mayBeBuffer(Value value) {
  Type type = value.getType();
  return isa<BaseMemRefType, OpaqueType>(type) ||
         (!isa<BuiltinDialect>(type.getDialect()) &&
          !isa<DifferentiableTypeInterface>(type));
}

/// Visits the uses, below `op`, of values from outside it. Upstream's function
/// for this misses a forward value that a backward block uses before it is
/// saved.
static void forEachCapture(Operation *op,
                           function_ref<void(OpOperand &)> visit) {
  for (Region &region : op->getRegions())
    region.walk<WalkOrder::PreOrder>([&](Operation *nested) {
      for (OpOperand &use : nested->getOpOperands())
        if (!region.isAncestor(use.get().getParentRegion()))
          visit(use);
    });
}

static bool mayWrite(Operation *op, Value buffer) {
  auto effects = getEffectsRecursively(op);
  return !effects || llvm::any_of(*effects, [&](const auto &effect) {
    // A nested op may write through a view that the region made.
    return isa<MemoryEffects::Write>(effect.getEffect()) &&
           (!effect.getValue() || effect.getValue() == buffer ||
            op->getNumRegions() != 0);
  });
}

namespace {
/// A node is a value, or an op that mixes all of its inputs.
using Node = uint32_t;
using EdgeId = uint32_t;

struct Edge {
  Node from;
  Node to;
  Operation *owner;
};

/// What a search reached, and by which edge it first got there.
class Reach {
public:
  Reach(size_t nodeCount, ArrayRef<Edge> edges, ArrayRef<Node> roots,
        Node Edge::*tail, Node Edge::*head);

  bool contains(Node node) const { return arrivals[node] != kUnreached; }
  bool isRoot(Node node) const { return arrivals[node] == kRoot; }
  EdgeId getArrival(Node node) const { return arrivals[node]; }

private:
  static constexpr EdgeId kUnreached = std::numeric_limits<EdgeId>::max();
  static constexpr EdgeId kRoot = kUnreached - 1;
  std::vector<EdgeId> arrivals;
};

class FlowGraph final : public Flow {
public:
  explicit FlowGraph(Block &block);

  void connect(ValueRange from, ValueRange to) override;
  void connectToResults(ValueRange from) override;
  void assumeWorst() override;

  Node getNode(Value value);
  SmallVector<Node> getNodes(ValueRange range) {
    return llvm::map_to_vector(range, [&](Value v) { return getNode(v); });
  }

  /// In program order of their owners, but for those through memory.
  std::vector<Edge> edges;
  /// The value of each node, or null for an op.
  std::vector<Value> values;
  /// The ops that have asked for the worst to be assumed.
  DenseSet<Operation *> opaqueOps;

private:
  struct Access {
    Value buffer;
    Node node;
    Operation *op;
    /// Orders accesses, except within one op of the block: that may be a loop.
    size_t position;
  };

  Node mix(ValueRange inputs);
  void addEdge(Node from, Node to) { edges.push_back({from, to, current}); }
  void connectThroughMemory();
  ArrayRef<Value> findGlobals(CallOpInterface call);

  SymbolTableCollection symbols;
  DenseMap<Operation *, SmallVector<Value>> globalsOf;
  DenseMap<Value, Node> nodes;
  SmallVector<Access> reads, writes;
  Operation *current = nullptr;
  size_t position = 0;
};
} // namespace

Reach::Reach(size_t nodeCount, ArrayRef<Edge> edges, ArrayRef<Node> roots,
             Node Edge::*tail, Node Edge::*head)
    : arrivals(nodeCount, kUnreached) {
  // One linked list of outgoing edges per node.
  std::vector<EdgeId> first(nodeCount, kUnreached), next(edges.size());
  for (auto [id, edge] : llvm::enumerate(edges))
    next[id] = std::exchange(first[edge.*tail], id);

  std::vector<Node> queue(roots.begin(), roots.end());
  for (Node root : roots)
    arrivals[root] = kRoot;
  for (size_t done = 0; done < queue.size(); ++done) {
    for (EdgeId id = first[queue[done]]; id != kUnreached; id = next[id]) {
      Node node = edges[id].*head;
      if (contains(node))
        continue;
      arrivals[node] = id;
      queue.push_back(node);
    }
  }
}

FlowGraph::FlowGraph(Block &block) {
  block.walk<WalkOrder::PreOrder>([&](Operation *op) {
    current = op;
    position += op->getBlock() == &block;
    if (op->hasAttr(attr::kDetached))
      return WalkResult::skip();
    if (auto rules = dyn_cast<DifferentiableOpInterface>(op))
      rules.describeFlow(*this);
    else if (!op->hasTrait<OpTrait::IsTerminator>())
      assumeWorst();
    return opaqueOps.contains(op) ? WalkResult::skip() : WalkResult::advance();
  });
  connectThroughMemory();
}

Node FlowGraph::getNode(Value value) {
  auto [entry, isNew] = nodes.try_emplace(value, values.size());
  if (isNew)
    values.push_back(value);
  return entry->second;
}

void FlowGraph::connect(ValueRange from, ValueRange to) {
  for (auto [source, target] : llvm::zip_equal(from, to))
    addEdge(getNode(source), getNode(target));
}

/// Goes through a node of the op's own, to keep the edge count linear.
Node FlowGraph::mix(ValueRange inputs) {
  Node mixer = values.size();
  values.emplace_back();
  for (Value input : inputs)
    addEdge(getNode(input), mixer);
  for (Value result : current->getResults()) {
    if (!isIntegral(result)) {
      addEdge(mixer, getNode(result));
      continue;
    }
    // An integer matters only if it holds the bits of an active float. Follow
    // it, so that casting it back is an error instead of a zero.
    for (Value input : llvm::make_filter_range(inputs, isIntegral))
      if (!getElementTypeOrSelf(result).isInteger(1))
        addEdge(getNode(input), getNode(result));
  }
  return mixer;
}

void FlowGraph::connectToResults(ValueRange from) { mix(from); }

/// The global variables of floats that the callee or its callees name.
ArrayRef<Value> FlowGraph::findGlobals(CallOpInterface call) {
  Operation *callee = call.resolveCallableInTable(&symbols);
  if (!callee)
    return {};
  auto [entry, isNew] = globalsOf.try_emplace(callee);
  SmallVector<Value> &globals = entry->second;
  SetVector<Operation *> callees;
  if (isNew)
    callees.insert(callee);
  for (size_t done = 0; done < callees.size(); ++done) {
    callees[done]->walk([&](Operation *op) {
      if (auto inner = dyn_cast<CallOpInterface>(op))
        if (Operation *next = inner.resolveCallableInTable(&symbols))
          callees.insert(next);
      auto get = dyn_cast<memref::GetGlobalOp>(op);
      if (get && isFloatingBuffer(get.getType()) &&
          !symbols
               .lookupNearestSymbolFrom<memref::GlobalOp>(op, get.getNameAttr())
               .getConstant())
        globals.push_back(get);
    });
  }
  return globals;
}

void FlowGraph::assumeWorst() {
  opaqueOps.insert(current);
  SetVector<Value> inputs(current->operand_begin(), current->operand_end());
  forEachCapture(current, [&](OpOperand &use) { inputs.insert(use.get()); });
  Node mixer = mix(inputs.getArrayRef());
  if (auto call = dyn_cast<CallOpInterface>(current))
    inputs.insert_range(findGlobals(call));
  for (Value buffer : llvm::make_filter_range(inputs, mayBeBuffer)) {
    reads.push_back({buffer, mixer, current, position});
    if (mayWrite(current, buffer))
      writes.push_back(reads.back());
  }
}

/// Returns what `buffer` may share memory with: its allocation, the module for
/// an argument or a global, or null for anything.
static Operation *findOwner(Value buffer) {
  while (auto view = buffer.getDefiningOp<ViewLikeOpInterface>())
    buffer = view.getViewSource();
  Operation *op = buffer.getDefiningOp();
  if (op && op->getNumResults() == 1 && op->getNumRegions() == 0 &&
      hasEffect<MemoryEffects::Allocate>(op, buffer))
    return op;
  Block *block = buffer.getParentBlock();
  bool isOuter = op ? isa<memref::GetGlobalOp>(op)
                    : block->isEntryBlock() &&
                          isa<FunctionOpInterface>(block->getParentOp());
  return isOuter ? block->getParentOp()->getParentOfType<ModuleOp>() : nullptr;
}

/// Each write makes a node for the memory as it is afterwards, which keeps the
/// edge count linear.
void FlowGraph::connectThroughMemory() {
  struct Memory {
    Node node = 0;
    Operation *writer = nullptr;
  };
  Memory all;
  DenseMap<Operation *, Memory> byOwner;
  auto flowFrom = [&](Memory memory, Node to) {
    if (memory.writer)
      edges.push_back({memory.node, to, memory.writer});
  };
  auto update = [&](Memory &memory, const Access &write) {
    Node next = values.size();
    values.emplace_back();
    flowFrom(memory, next);
    edges.push_back({write.node, next, write.op});
    memory = {next, write.op};
  };

  const Access *write = writes.begin();
  for (const Access &read : reads) {
    for (; write != writes.end() && write->position <= read.position; ++write) {
      update(all, *write);
      update(byOwner[findOwner(write->buffer)], *write);
    }
    Operation *owner = findOwner(read.buffer);
    flowFrom(owner ? byOwner.lookup(owner) : all, read.node);
    if (owner)
      flowFrom(byOwner.lookup(nullptr), read.node);
  }
}

namespace {
/// The graph and both searches, from which an error can trace a path.
struct Paths {
  Paths(Block &block, ValueRange wrt, ValueRange outputs)
      : block(block), graph(block), sources(graph.getNodes(wrt)),
        sinks(graph.getNodes(outputs)), varied(graph.values.size(), graph.edges,
                                               sources, &Edge::from, &Edge::to),
        useful(graph.values.size(), graph.edges, sinks, &Edge::to,
               &Edge::from) {}

  bool isActive(const Edge &edge) const {
    return varied.contains(edge.from) && useful.contains(edge.to);
  }
  LogicalResult check(const Edge &edge) const;
  InFlightDiagnostic blame(Operation *op, const Twine &reason) const;
  LogicalResult refuse(const Edge &edge, const Twine &reason) const;

  Block &block;
  FlowGraph graph;
  SmallVector<Node> sources, sinks;
  Reach varied, useful;
};
} // namespace

/// Begins an error at `op`, or at another if that is why `op` is in the way.
InFlightDiagnostic Paths::blame(Operation *op, const Twine &reason) const {
  if (std::optional<InFlightDiagnostic> error = explainUnpromoted(block, op))
    return std::move(*error);
  if (isa<scf::ExecuteRegionOp>(op) && !op->getRegion(0).hasOneBlock())
    if (Operation *exit = findForeignExit(op->getRegion(0)))
      return emitError(exit->getLoc())
             << "cannot differentiate '" << exit->getName()
             << "': only the branches of the cf dialect, with keys of up to 64 "
                "bits, can be lifted to scf";
  return emitError(op->getLoc())
         << "cannot differentiate '" << op->getName() << "': " << reason;
}

LogicalResult Paths::refuse(const Edge &edge, const Twine &reason) const {
  InFlightDiagnostic error = blame(edge.owner, reason);

  SetVector<Operation *> steps;
  Node source = edge.from;
  while (!varied.isRoot(source)) {
    const Edge &arrival = graph.edges[varied.getArrival(source)];
    if (arrival.owner != edge.owner)
      steps.insert(arrival.owner);
    source = arrival.from;
  }
  Value origin = graph.values[source];
  Diagnostic &note = error.attachNote(origin.getLoc());
  note << "it is active because it lies on a path to the output from ";
  if (auto argument = dyn_cast<BlockArgument>(origin))
    note << "argument " << argument.getArgNumber();
  else
    note << "this value";

  constexpr size_t kStepsShown = 4;
  for (Operation *op :
       llvm::reverse(steps.getArrayRef().take_front(kStepsShown)))
    error.attachNote(op->getLoc())
        << "the path runs through '" << op->getName() << "'";
  return error;
}

LogicalResult Paths::check(const Edge &edge) const {
  auto rules = dyn_cast<DifferentiableOpInterface>(edge.owner);
  if (!rules && llvm::any_of(edge.owner->getOperandTypes(),
                             llvm::IsaPred<BaseMemRefType>))
    return refuse(edge, "derivatives cannot pass through this memref, which "
                        "comes from outside; list it in wrt");
  if (!rules)
    return refuse(edge, "it has no derivative rule; " +
                            adviseOnMissingRule(edge.owner));
  for (Node node : {edge.from, edge.to}) {
    Value value = graph.values[node];
    if (value && !getCotangentType(value.getType()))
      return refuse(edge, llvm::formatv("type '{0}' cannot carry a derivative",
                                        value.getType()));
  }
  return success();
}

bool topos::passesThroughMemory(Block &block, ValueRange wrt,
                                ValueRange outputs) {
  if (llvm::none_of(llvm::make_pointer_range(block), usesMemory))
    return false;
  Paths paths(block, wrt, outputs);
  DenseSet<Operation *> active;
  return llvm::any_of(paths.graph.edges, [&](const Edge &edge) {
    if (!paths.isActive(edge) || !active.insert(edge.owner).second)
      return false;
    auto rules = dyn_cast<DifferentiableOpInterface>(edge.owner);
    return (!rules || !rules.getObstacle().empty()) && usesMemory(edge.owner);
  });
}

FailureOr<Activity> Activity::analyze(Block &block, ValueRange wrt,
                                      ValueRange outputs) {
  Paths paths(block, wrt, outputs);
  Activity activity;
  for (const Edge &edge : paths.graph.edges) {
    if (!paths.isActive(edge))
      continue;
    auto rules = dyn_cast<DifferentiableOpInterface>(edge.owner);
    if (activity.ops.insert(edge.owner).second && rules)
      if (StringRef obstacle = rules.getObstacle(); !obstacle.empty())
        return paths.refuse(edge, obstacle);
    if (failed(paths.check(edge)))
      return failure();
  }
  for (auto [node, value] : llvm::enumerate(paths.graph.values)) {
    if (!value)
      continue;
    bool isVaried = paths.varied.contains(node);
    if (isVaried && paths.useful.contains(node))
      activity.values.insert(value);
    LDBG() << value.getLoc() << ": " << value.getType() << " is "
           << (activity.isActive(value)
                   ? "active: it lies between wrt and an output"
               : isVaried ? "not active: it flows to no output"
                          : "not active: no wrt value flows to it");
  }
  return activity;
}

SmallVector<Value> Activity::getActiveCaptures(Operation *op) const {
  SetVector<Value> captures;
  forEachCapture(op, [&](OpOperand &use) {
    Operation *user = use.getOwner();
    if (isActive(use.get()) &&
        (isActive(user) || user->hasTrait<OpTrait::IsTerminator>()))
      captures.insert(use.get());
  });
  return captures.takeVector();
}
