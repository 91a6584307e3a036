//===- InlineCallsPass.cpp - Inlines calls after differentiation ----------===//

#include "Autodiff/Core/Preparation.h"
#include "Autodiff/Core/Rewrites.h"
#include "topos/Derivatives/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/SetVector.h"

namespace topos {
#define GEN_PASS_DEF_INLINECALLSPASS
#include "topos/Derivatives/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos;

/// Gives `function` a single block, whose control flow is structured.
static LogicalResult liftBody(func::FuncOp function) {
  Region &body = function.getBody();
  if (canCopyBody(function) && !body.hasOneBlock()) {
    Region lifted;
    OpBuilder builder(function.getContext());
    Block *entry = builder.createBlock(
        &lifted, {}, body.getArgumentTypes(),
        llvm::map_to_vector(body.getArguments(), std::mem_fn(&Value::getLoc)));
    func::ReturnOp::create(builder, function.getLoc(),
                           copyBody(builder, function, entry->getArguments()));
    body.takeBody(lifted);
  }
  return body.empty() ? success() : liftBranches(body.front());
}

namespace {
struct InlineCallsPass : topos::impl::InlineCallsPassBase<InlineCallsPass> {
  using Base::Base;
  void runOnOperation() override;
};
} // namespace

void InlineCallsPass::runOnOperation() {
  InliningOptions options;
  options.keepCustomRules = false;
  options.keepCheckpoints = keepCheckpoints;
  options.refuseRecursion = true;
  options.keepBranches = true;

  // A rule would keep its function alive, and hold both to their signatures.
  for (auto function : getOperation().getOps<func::FuncOp>()) {
    function->removeAttr(attr::kCustomVjp);
    if (liftsBranches && failed(liftBody(function)))
      return signalPassFailure();
  }

  // Filling in the private functions too would be quadratic in the call depth.
  SetVector<func::FuncOp> functions;
  for (auto function : getOperation().getOps<func::FuncOp>())
    if (!function.isPrivate())
      functions.insert(function);

  SymbolTableCollection symbols;
  for (size_t done = 0; done < functions.size(); ++done) {
    func::FuncOp function = functions[done];
    for (Block &block : function.getBody())
      if (failed(inlineCalls(block, symbols, options)))
        return signalPassFailure();
    function.walk([&](Operation *op) {
      if (auto call = dyn_cast<func::CallOp>(op))
        functions.insert(symbols.lookupNearestSymbolFrom<func::FuncOp>(
            call, call.getCalleeAttr()));
      else if (!keepCheckpoints && isa<scf::ExecuteRegionOp>(op) &&
               op->hasAttr(attr::kCheckpoint) && op->getRegion(0).hasOneBlock())
        inlineRegionOp(op);
    });
  }
}
