//===- Inlining.cpp - Inlining that changes no op -------------------------===//

#include "Autodiff/Core/Rewrites.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/Statistic.h"
#include "llvm/Support/DebugLog.h"

#include <algorithm>
#include <utility>

using namespace mlir;
using namespace topos;

#define DEBUG_TYPE "topos-inline-calls"
ALWAYS_ENABLED_STATISTIC(numInlined, "Calls inlined");

namespace {
class Inliner : OpBuilder::Listener {
public:
  Inliner(SymbolTableCollection &symbolTables, InliningOptions options)
      : symbolTables(symbolTables), options(options) {}

  LogicalResult run(Block &block);

private:
  /// A function whose size is being added up.
  struct Visit {
    template <typename Body>
    Visit(Operation *function, Body &body) : function(function) {
      body.walk([&](Operation *op) {
        ++size;
        if (auto call = dyn_cast<CallOpInterface>(op))
          calls.push_back(call);
      });
    }

    Operation *function;
    SmallVector<CallOpInterface> calls;
    int64_t size = 0;
  };

  std::pair<FunctionOpInterface, StringRef> getCallee(CallOpInterface call);
  FailureOr<int64_t> measure(const Visit &root);
  void inlineCall(CallOpInterface call, FunctionOpInterface callee);
  void notifyOperationInserted(Operation *op, OpBuilder::InsertPoint) override {
    if (auto call = dyn_cast<CallOpInterface>(op))
      worklist.push_back(call);
  }

  SymbolTableCollection &symbolTables;
  InliningOptions options;
  /// At least one function on each cycle of calls.
  DenseSet<Operation *> recursive;
  SmallVector<CallOpInterface> worklist;
};
} // namespace

/// Returns the function to put in place of `call`, or null and why it stays.
std::pair<FunctionOpInterface, StringRef>
Inliner::getCallee(CallOpInterface call) {
  auto callee = dyn_cast_if_present<FunctionOpInterface>(
      call.resolveCallableInTable(&symbolTables));
  if (!callee || !canCopyBody(callee))
    return {nullptr, "its callee has no body that returns"};
  if (options.keepBranches && !callee.getFunctionBody().hasOneBlock())
    return {nullptr, "its callee is not a single block"};
  // The names in the body must mean the same to the caller.
  if (call->hasTrait<OpTrait::IsTerminator>() ||
      callee->getParentOp() != SymbolTable::getNearestSymbolTable(call) ||
      call.getArgOperands().getTypes() != callee.getArgumentTypes() ||
      call->getResultTypes() != callee.getResultTypes())
    return {nullptr, "it does more than pass values"};
  if (options.keepCustomRules &&
      (callee->hasAttr(attr::kCustomVjp) || call->hasAttr(attr::kDetached)))
    return {nullptr, "it has a custom rule, or is detached"};
  if (recursive.contains(callee))
    return {nullptr, "it is recursive"};
  return {callee, {}};
}

/// Finds the recursion, and returns the op count after inlining. That can be
/// exponential in the size of the module, so it stops just past the limit.
FailureOr<int64_t> Inliner::measure(const Visit &root) {
  constexpr int64_t kInProgress = -1;
  DenseMap<Operation *, int64_t> sizes = {{root.function, kInProgress}};
  SmallVector<Visit> stack = {root};
  while (!stack.empty()) {
    Visit &visit = stack.back();
    if (visit.calls.empty()) {
      sizes[visit.function] = visit.size;
      stack.pop_back();
      continue;
    }
    CallOpInterface call = visit.calls.back();
    if (FunctionOpInterface callee = getCallee(call).first) {
      auto [entry, isNew] = sizes.try_emplace(callee, kInProgress);
      if (isNew) {
        stack.emplace_back(callee, callee.getFunctionBody());
        continue;
      }
      if (entry->second != kInProgress)
        visit.size = std::min(visit.size + entry->second, kMaxOpCount + 1);
      else if (options.refuseRecursion)
        return emitError(call.getLoc())
               << "recursion is not supported: " << SymbolRefAttr::get(callee)
               << " is called while it runs";
      else
        recursive.insert(callee);
    }
    visit.calls.pop_back();
  }
  return sizes[root.function];
}

void Inliner::inlineCall(CallOpInterface call, FunctionOpInterface callee) {
  OpBuilder builder(call, /*listener=*/this);
  scf::ExecuteRegionOp checkpoint;
  if (options.keepCheckpoints && call->hasAttr(attr::kCheckpoint)) {
    checkpoint = scf::ExecuteRegionOp::create(
        builder, call.getLoc(), call->getResultTypes(), /*no_inline=*/true);
    checkpoint->setAttr(attr::kCheckpoint, builder.getUnitAttr());
    builder.createBlock(&checkpoint.getRegion());
  }

  SmallVector<Value> results = copyBody(builder, callee, call.getArgOperands());
  if (checkpoint) {
    scf::YieldOp::create(builder, call.getLoc(), results);
    results = checkpoint.getResults();
  }
  call->replaceAllUsesWith(results);
  call.erase();
  ++numInlined;
}

LogicalResult Inliner::run(Block &block) {
  Visit root(block.getParentOp(), block);
  FailureOr<int64_t> size = measure(root);
  if (failed(size))
    return failure();
  if (*size > kMaxOpCount)
    return emitError(block.getParentOp()->getLoc())
           << "inlining its calls would take this function past the limit of "
           << kMaxOpCount << " ops";

  for (worklist = root.calls; !worklist.empty();) {
    CallOpInterface call = worklist.pop_back_val();
    auto [callee, obstacle] = getCallee(call);
    LDBG() << call.getLoc() << ": the call of "
           << dyn_cast<SymbolRefAttr>(call.getCallableForCallee())
           << (callee ? " is inlined" : " stays: ") << obstacle;
    if (callee)
      inlineCall(call, callee);
  }
  return success();
}

LogicalResult topos::inlineCalls(Block &block,
                                 SymbolTableCollection &symbolTables,
                                 InliningOptions options) {
  return Inliner(symbolTables, options).run(block);
}

SmallVector<Value> topos::copyBlock(OpBuilder &builder, Block &block,
                                    ValueRange arguments) {
  IRMapping mapping;
  mapping.map(block.getArguments(), arguments);
  for (Operation &op : block.without_terminator())
    builder.clone(op, mapping);
  return llvm::map_to_vector(
      block.getTerminator()->getOperands(),
      [&](Value value) { return mapping.lookupOrDefault(value); });
}

static bool returns(Block &block) {
  return !block.empty() && block.back().hasTrait<OpTrait::ReturnLike>();
}

bool topos::canCopyBody(FunctionOpInterface function) {
  Region &body = function.getFunctionBody();
  // The callee of such an argument works on a copy of the memory.
  auto isCopied = [&](unsigned position) {
    return !!function.getArgAttr(position, "llvm.byval");
  };
  return !body.empty() && (!body.hasOneBlock() || returns(body.front())) &&
         body.getArgumentTypes() == function.getArgumentTypes() &&
         (isa<func::FuncOp>(*function) ||
          llvm::none_of(llvm::seq(body.getNumArguments()), isCopied)) &&
         llvm::all_of(body, [&](Block &block) {
           return !returns(block) ||
                  block.back().getOperandTypes() == function.getResultTypes();
         });
}

SmallVector<Value> topos::copyBody(OpBuilder &builder,
                                   FunctionOpInterface function,
                                   ValueRange arguments) {
  Region &body = function.getFunctionBody();
  if (body.hasOneBlock())
    return copyBlock(builder, body.front(), arguments);

  auto scope = scf::ExecuteRegionOp::create(builder, function.getLoc(),
                                            function.getResultTypes());
  IRMapping mapping;
  mapping.map(body.getArguments(), arguments);
  builder.cloneRegionBefore(body, scope.getRegion(), scope.getRegion().end(),
                            mapping);
  IRRewriter rewriter(builder.getContext());
  for (Block &block : llvm::make_filter_range(scope.getRegion(), returns)) {
    rewriter.setInsertionPoint(&block.back());
    rewriter.replaceOpWithNewOp<scf::YieldOp>(&block.back(),
                                              block.back().getOperands());
  }
  return scope.getResults();
}

void topos::inlineRegionOp(Operation *op, ValueRange arguments) {
  Block &body = op->getRegion(0).front();
  Operation *terminator = body.getTerminator();
  IRRewriter rewriter(op);
  rewriter.inlineBlockBefore(&body, op, arguments);
  rewriter.replaceOp(op, terminator->getOperands());
  rewriter.eraseOp(terminator);
}
