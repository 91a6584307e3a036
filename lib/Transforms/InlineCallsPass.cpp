//===- InlineCallsPass.cpp - Inlines calls after differentiation ----------===//

#include "Autodiff/Core/Rewrites.h"
#include "topos/Derivatives/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/SetVector.h"

namespace topos {
#define GEN_PASS_DEF_INLINECALLSPASS
#include "topos/Derivatives/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos;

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

  // A rule would keep its function alive, and hold both to their signatures.
  for (auto function : getOperation().getOps<func::FuncOp>())
    function->removeAttr(attr::kCustomVjp);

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
