//===- CutHalves.cpp - Cuts a fused derivative where its seeds come in ----===//
//
// A host such as PyTorch wants the outputs before it has the seeds. Residuals
// that are chosen while differentiating would be whatever each rule reads: the
// windows of a convolution, or the scores of attention. After fusion, they are
// only the tensors that the whole function would have stored in any case.
//
//===----------------------------------------------------------------------===//

#include "Codegen/PassDetail.h"

#include "Codegen/IR/Nest.h"

#define DEBUG_TYPE "topos-cut-halves"

ALWAYS_ENABLED_STATISTIC(numResiduals, "Values that pass between the halves");

namespace topos {
#define GEN_PASS_DEF_CUTHALVESPASS
#include "Codegen/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

/// Whether to repeat `op` is no dearer than to keep its results.
static bool isFree(Operation *op) {
  auto nest = dyn_cast<NestOp>(op);
  return op->hasTrait<OpTrait::ConstantLike>() ||
         isa<tensor::EmptyOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp>(
             op) ||
         (nest && isView(nest) && nest.getOps<LoadOp>().empty());
}

/// Allocating is no effect that a caller could see.
static bool isRoot(Operation *op) { return !wouldOpBeTriviallyDead(op); }

namespace {
class Cutter {
public:
  Cutter(func::FuncOp whole, unsigned numSeeds, unsigned numOutputs)
      : whole(whole), body(whole.front()),
        primals(body.getArguments().drop_back(numSeeds)),
        seeds(body.getArguments().take_back(numSeeds)),
        outputs(body.getTerminator()->getOperands().take_front(numOutputs)),
        gradients(body.getTerminator()->getOperands().drop_front(numOutputs)) {}

  LogicalResult run();

private:
  using Ops = llvm::SetVector<Operation *>;

  DenseSet<Value> findSeeded() const;
  /// `roots` and what gives `results`, back to the ops that `isTaken` refuses.
  Ops collect(SmallVector<Operation *> roots, ValueRange results,
              function_ref<bool(Operation *)> isTaken) const;
  func::FuncOp addHalf(StringRef suffix, ValueRange arguments, const Ops &ops,
                       ValueRange results);

  func::FuncOp whole;
  Block &body;
  ValueRange primals, seeds, outputs, gradients;
};
} // namespace

DenseSet<Value> Cutter::findSeeded() const {
  DenseSet<Value> seeded(seeds.begin(), seeds.end());
  for (Operation &op : body)
    if (llvm::any_of(getUsedValues(&op),
                     [&](Value used) { return seeded.contains(used); }))
      seeded.insert_range(op.getResults());
  return seeded;
}

Cutter::Ops Cutter::collect(SmallVector<Operation *> roots, ValueRange results,
                            function_ref<bool(Operation *)> isTaken) const {
  auto follow = [&](Value value) {
    Operation *op = findDefinition(value, &body);
    return op && isTaken(op) ? op : nullptr;
  };
  for (Value result : results)
    if (Operation *op = follow(result))
      roots.push_back(op);
  return getSlice(roots, [&](OpOperand &use) { return follow(use.get()); });
}

func::FuncOp Cutter::addHalf(StringRef suffix, ValueRange arguments,
                             const Ops &ops, ValueRange results) {
  OpBuilder builder(whole);
  auto half = func::FuncOp::create(
      builder, whole.getLoc(), (whole.getName() + suffix).str(),
      builder.getFunctionType(arguments.getTypes(), results.getTypes()));
  builder.setInsertionPointToStart(half.addEntryBlock());
  IRMapping mapping;
  mapping.map(arguments, half.getArguments());
  for (Operation &op : body)
    if (ops.contains(&op))
      builder.clone(op, mapping);
  func::ReturnOp::create(builder, body.getTerminator()->getLoc(),
                         llvm::map_to_vector(results, [&](Value result) {
                           return mapping.lookup(result);
                         }));
  return half;
}

LogicalResult Cutter::run() {
  DenseSet<Value> seeded = findSeeded();
  auto isSeeded = [&](Value value) { return seeded.contains(value); };
  if (llvm::any_of(outputs, isSeeded))
    return whole.emitError("an output depends on a seed");
  SmallVector<Operation *> early, late;
  for (Operation &op : body.without_terminator()) {
    if (llvm::any_of(op.getResultTypes(), llvm::IsaPred<BaseMemRefType>))
      return op.emitError("a function with buffers cannot be cut in halves");
    if (isRoot(&op))
      (llvm::any_of(getUsedValues(&op), isSeeded) ? late : early)
          .push_back(&op);
  }
  Ops forward = collect(early, outputs, [](Operation *) { return true; });
  Ops backward = collect(late, gradients, [&](Operation *op) {
    return !forward.contains(op) || isFree(op);
  });

  DenseSet<Value> used(gradients.begin(), gradients.end());
  for (Operation *op : backward)
    used.insert_range(getUsedValues(op));
  SmallVector<int64_t> positions;
  SmallVector<Value> arguments, results(outputs);
  for (auto [position, primal] : llvm::enumerate(primals)) {
    if (used.contains(primal)) {
      positions.push_back(static_cast<int64_t>(position));
      arguments.push_back(primal);
    }
  }
  llvm::append_range(arguments, seeds);
  for (Operation &op : body) {
    for (Value result : op.getResults()) {
      if (backward.contains(&op) || !used.contains(result))
        continue;
      LOG_AT(&op) << result.getType() << " is a residual";
      ++numResiduals;
      results.push_back(result);
      arguments.push_back(result);
    }
  }

  addHalf(kForwardSuffix, primals, forward, results);
  addHalf(kBackwardSuffix, arguments, backward, gradients)
      ->setAttr(kPrimalsAttr,
                DenseI64ArrayAttr::get(whole.getContext(), positions));
  whole.erase();
  return success();
}

namespace {
struct CutHalvesPass : topos::impl::CutHalvesPassBase<CutHalvesPass> {
  using CutHalvesPassBase::CutHalvesPassBase;

  LogicalResult cut(func::FuncOp whole) {
    if (!whole.getBody().hasOneBlock() || seeds > whole.getNumArguments() ||
        outputs > whole.getNumResults())
      return whole.emitError("expected a function of one block, with at least ")
             << seeds.getValue() << " arguments and " << outputs.getValue()
             << " results";
    return Cutter(whole, seeds, outputs).run();
  }

  void runOnOperation() override {
    for (auto whole : llvm::to_vector(getOperation().getOps<func::FuncOp>()))
      if (whole.isPublic() && failed(cut(whole)))
        return signalPassFailure();
  }
};
} // namespace
