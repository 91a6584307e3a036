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
  /// A block whose size is being added up.
  struct Visit {
    explicit Visit(Block &block) : block(&block) {
      block.walk([&](Operation *op) {
        ++size;
        if (auto call = dyn_cast<func::CallOp>(op))
          calls.push_back(call);
      });
    }

    Block *block;
    SmallVector<func::CallOp> calls;
    int64_t size = 0;
  };

  std::pair<Block *, StringRef> getBody(func::CallOp call);
  FailureOr<int64_t> measure(const Visit &root);
  void inlineCall(func::CallOp call, Block &body);
  void notifyOperationInserted(Operation *op, OpBuilder::InsertPoint) override {
    if (auto call = dyn_cast<func::CallOp>(op))
      worklist.push_back(call);
  }

  SymbolTableCollection &symbolTables;
  InliningOptions options;
  /// At least one body on each cycle of calls.
  DenseSet<Block *> recursive;
  SmallVector<func::CallOp> worklist;
};
} // namespace

/// Returns the block to put in place of `call`, or null and why the call stays.
std::pair<Block *, StringRef> Inliner::getBody(func::CallOp call) {
  auto callee = symbolTables.lookupNearestSymbolFrom<func::FuncOp>(
      call, call.getCalleeAttr());
  if (!callee || !callee.getBody().hasOneBlock() ||
      !isa<func::ReturnOp>(callee.front().back()))
    return {nullptr, "its callee is not a single block that returns"};
  if (options.keepCustomRules &&
      (callee->hasAttr(attr::kCustomVjp) || call->hasAttr(attr::kDetached)))
    return {nullptr, "it has a custom rule, or is detached"};
  if (recursive.contains(&callee.front()))
    return {nullptr, "it is recursive"};
  return {&callee.front(), {}};
}

/// Finds the recursion, and returns the op count after inlining. That can be
/// exponential in the size of the module, so it stops just past the limit.
FailureOr<int64_t> Inliner::measure(const Visit &root) {
  constexpr int64_t kInProgress = -1;
  DenseMap<Block *, int64_t> sizes = {{root.block, kInProgress}};
  SmallVector<Visit> stack = {root};
  while (!stack.empty()) {
    Visit &visit = stack.back();
    if (visit.calls.empty()) {
      sizes[visit.block] = visit.size;
      stack.pop_back();
      continue;
    }
    func::CallOp call = visit.calls.back();
    if (Block *body = getBody(call).first) {
      auto [entry, isNew] = sizes.try_emplace(body, kInProgress);
      if (isNew) {
        stack.emplace_back(*body);
        continue;
      }
      if (entry->second != kInProgress)
        visit.size = std::min(visit.size + entry->second, kMaxOpCount + 1);
      else if (options.refuseRecursion)
        return emitError(call.getLoc())
               << "recursion is not supported: " << call.getCalleeAttr()
               << " is called while it runs";
      else
        recursive.insert(body);
    }
    visit.calls.pop_back();
  }
  return sizes[root.block];
}

void Inliner::inlineCall(func::CallOp call, Block &body) {
  OpBuilder builder(call, /*listener=*/this);
  scf::ExecuteRegionOp checkpoint;
  if (options.keepCheckpoints && call->hasAttr(attr::kCheckpoint)) {
    checkpoint = scf::ExecuteRegionOp::create(
        builder, call.getLoc(), call.getResultTypes(), /*no_inline=*/true);
    checkpoint->setAttr(attr::kCheckpoint, builder.getUnitAttr());
    builder.createBlock(&checkpoint.getRegion());
  }

  SmallVector<Value> results = copyBlock(builder, body, call.getOperands());
  if (checkpoint) {
    scf::YieldOp::create(builder, call.getLoc(), results);
    results = checkpoint.getResults();
  }
  call.replaceAllUsesWith(results);
  call.erase();
  ++numInlined;
}

LogicalResult Inliner::run(Block &block) {
  Visit root(block);
  FailureOr<int64_t> size = measure(root);
  if (failed(size))
    return failure();
  if (*size > kMaxOpCount)
    return emitError(block.getParentOp()->getLoc())
           << "inlining its calls would take this function past the limit of "
           << kMaxOpCount << " ops";

  for (worklist = root.calls; !worklist.empty();) {
    func::CallOp call = worklist.pop_back_val();
    auto [body, obstacle] = getBody(call);
    LDBG() << call.getLoc() << ": the call of " << call.getCalleeAttr()
           << (body ? " is inlined" : " stays: ") << obstacle;
    if (body)
      inlineCall(call, *body);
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

void topos::inlineRegionOp(Operation *op, ValueRange arguments) {
  Block &body = op->getRegion(0).front();
  Operation *terminator = body.getTerminator();
  IRRewriter rewriter(op);
  rewriter.inlineBlockBefore(&body, op, arguments);
  rewriter.replaceOp(op, terminator->getOperands());
  rewriter.eraseOp(terminator);
}
