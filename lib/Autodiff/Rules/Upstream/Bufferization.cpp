//===- Bufferization.cpp - Rules of the bufferization ops on tensors ------===//

#include "topos/Autodiff/Models.h"
#include "topos/Derivatives/Rules.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"

using namespace mlir;
using namespace mlir::bufferization;
using namespace topos;

namespace {
/// For an op that gives the tensor that it is given, and only says where.
template <typename Model, typename Op>
struct PlacementRule : Rule<Model, Op> {
  void describeFlow(Operation *op, Flow &flow) const {
    if (usesMemory(op))
      flow.assumeWorst();
    else if (Value source = Model::getSource(cast<Op>(op)))
      flow.connectToResults(source);
  }
  StringRef getObstacle(Operation *op) const {
    return usesMemory(op) ? "derivatives cannot pass through a memref" : "";
  }

  bool needsDecomposition(Operation *, const Activity &) const { return true; }
  void decompose(Operation *op, RewriterBase &rewriter) const {
    rewriter.replaceOp(op, castAll(rewriter, op->getLoc(),
                                   {Model::getSource(cast<Op>(op))},
                                   op->getResultTypes()));
  }
};

struct AllocRule : PlacementRule<AllocRule, AllocTensorOp> {
  static Value getSource(AllocTensorOp op) { return op.getCopy(); }
};

struct MaterializeRule
    : PlacementRule<MaterializeRule, MaterializeInDestinationOp> {
  static Value getSource(MaterializeInDestinationOp op) {
    return op.getSource();
  }
};
} // namespace

void topos::registerBufferizationDerivatives(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, BufferizationDialect *) {
    attachRules<AllocRule, MaterializeRule>(*context);
  });
}
