//===- Linalg.cpp - Rules of the linalg dialect ---------------------------===//

#include "Autodiff/Core/Rewrites.h"
#include "Autodiff/Rules/Linalg/LinalgBody.h"
#include "topos/Autodiff/Formulas.h"
#include "topos/Derivatives/Rules.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace topos;

static bool hasPositiveDivisors(AffineMap map) {
  bool arePositive = true;
  map.walkExprs([&](AffineExpr index) {
    auto binary = dyn_cast<AffineBinaryOpExpr>(index);
    if (!binary || index.getKind() == AffineExprKind::Add ||
        index.getKind() == AffineExprKind::Mul)
      return;
    auto divisor = dyn_cast<AffineConstantExpr>(binary.getRHS());
    arePositive &= divisor && divisor.getValue() > 0;
  });
  return arePositive;
}

namespace {
/// The rule of `linalg.generic` and, through their bodies, of the named ops.
struct StructuredRule : Rule<StructuredRule, linalg::LinalgOp> {
  StringRef getObstacle(Operation *op) const {
    if (usesMemory(op))
      return "derivatives cannot pass through a memref";
    SmallVector<AffineMap> maps =
        cast<linalg::LinalgOp>(op).getIndexingMapsArray();
    // The sum of two stacks of vectors is a generic that has them one for one.
    for (auto [type, map] : llvm::zip_equal(op->getOperandTypes(), maps))
      if (isa<VectorType>(type) ||
          (isa<VectorType>(getElementTypeOrSelf(type)) && !map.isPermutation()))
        return "it has an operand of vectors";
    if (!llvm::all_of(maps, hasPositiveDivisors))
      return "an indexing map has a divisor that is not a positive constant";
    // Upstream builds this op's body with signed casts, whatever `cast` says.
    if (auto product = dyn_cast<linalg::BatchReduceMatmulOp>(op);
        product && product.getCast() == linalg::TypeFn::cast_unsigned &&
        !product.getBlock()->getOps<arith::SIToFPOp>().empty())
      return "its unsigned cast is not implemented; convert the integers with "
             "arith.uitofp first";
    return {};
  }

  bool isView(Operation *op) const {
    auto structured = cast<linalg::LinalgOp>(op);
    return op->getNumResults() == 1 && structured.isAllParallelLoops() &&
           llvm::all_of(structured.getBlock()->without_terminator(),
                        [](Operation &nested) {
                          return isa<CastOpInterface>(nested) ||
                                 nested.hasTrait<OpTrait::ConstantLike>();
                        });
  }

  void describeFlow(Self op, Flow &flow) const {
    if (usesMemory(op))
      return flow.assumeWorst();
    Block &block = *op.getBlock();
    flow.connect(op->getOperands().take_front(block.getNumArguments()),
                 block.getArguments());
    flow.connect(block.getTerminator()->getOperands(), op->getResults());

    LinalgBody body(op);
    for (auto [output, yielded] :
         llvm::zip_equal(body.outputs, block.getTerminator()->getOperands())) {
      Value init = output.init->get();
      if (!body.space.isBijective(output.map, init.getType()))
        flow.connect(init, output.result);
      if (Value argument = body.getArgument(*output.init);
          argument && !body.space.isInjective(output.map))
        flow.connect(yielded, argument);
    }
  }

  bool needsDecomposition(Self op, const Activity &activity) const {
    return llvm::any_of(LinalgBody(op).outputs, [&](const Output &output) {
      return output.update == Update::Sequential &&
             activity.isActive(output.result);
    });
  }

  /// Scalar loops are slow, but right for any body and to any order. For a
  /// product they also avoid dividing by a factor that may be zero.
  void decompose(Self op, RewriterBase &rewriter) const {
    LinalgBody body(op);
    Location loc = op->getLoc();
    Iteration iteration(rewriter, loc, body.space);
    SmallVector<Value> entries;
    for (OpOperand *input : op.getDpsInputOperands())
      entries.push_back(
          iteration.load(input->get(), op.getMatchingIndexingMap(input)));

    SmallVector<Value> tensors;
    SmallVector<SmallVector<Value>> indices;
    for (const Output &output : body.outputs) {
      tensors.push_back(iteration.carry(output.init->get()));
      indices.push_back(iteration.getIndices(output.map));
      if (body.getArgument(*output.init))
        entries.push_back(tensor::ExtractOp::create(
            rewriter, loc, tensors.back(), indices.back()));
    }
    for (auto [tensor, at, yielded] : llvm::zip_equal(
             tensors, indices, copyBlock(rewriter, *op.getBlock(), entries)))
      tensor = tensor::InsertOp::create(rewriter, loc, yielded, tensor, at);
    rewriter.replaceOp(op, iteration.finishAsLoops(tensors));
  }

  void getReads(Self op, const Activity &activity,
                SmallVectorImpl<Value> &reads) const {
    LinalgBody body(op);
    DenseSet<Value> needed = body.findReads(activity);
    for (OpOperand &operand : op->getOpOperands())
      if (Value argument = body.getArgument(operand);
          argument && needed.contains(argument))
        reads.push_back(operand.get());

    DenseSet<Value> reused;
    for (const Output &output : body.outputs) {
      Operation *producer = output.term.getDefiningOp();
      if (output.update == Update::Write && producer &&
          producer->getParentOp() == op && needed.contains(output.term) &&
          reused.insert(output.term).second)
        reads.push_back(output.result);
      if (output.update != Update::Extremum ||
          !activity.isActive(output.result))
        continue;
      reads.push_back(output.result);
      if (!output.startsAtIdentity)
        reads.push_back(output.init->get());
    }
  }

  LogicalResult reverse(Self op, ReverseSweep &sweep) const {
    return pullBackThrough(LinalgBody(op), sweep);
  }
  LogicalResult forward(Self op, ForwardSweep &sweep) const {
    return pushForwardThrough(LinalgBody(op), sweep);
  }
};

struct SoftmaxFormulas : Formulas<> {
  /// Returns y * (g - sum(g * y)). The Jacobian is symmetric, so this serves
  /// both modes. `multiply` takes a derivative and an entry of y.
  static Term applyJacobian(linalg::SoftmaxOp op, Term y, Term g,
                            Term (*multiply)(Term, Term)) {
    Sweep &sweep = g.getSweep();
    OpBuilder &builder = sweep.getBuilder();
    Location loc = sweep.getLoc();
    IterationSpace space(g);
    AffineMap row = builder.getMultiDimIdentityMap(space.getRank())
                        .dropResult(static_cast<int64_t>(op.getDimension()));
    SmallVector<OpFoldResult> extents;
    for (unsigned axis : llvm::seq(row.getNumResults()))
      extents.push_back(
          space.createExtent(builder, loc, row.getDimPosition(axis)));
    Value sums = createZeros(builder, loc, extents, getSumType(g.getType()));
    Value empty = createEmptyLike(builder, loc, g);

    Iteration dot(builder, loc, space);
    Term factor = widen(Term(sweep, dot.load(g)));
    sums = dot.finishAdding(multiply(factor, widen(Term(sweep, dot.load(y)))),
                            sums, row);

    Iteration scale(builder, loc, space);
    Term p = widen(Term(sweep, scale.load(y))),
         own = widen(Term(sweep, scale.load(g)));
    Term mean(sweep, scale.load(sums, row));
    Term entry = convert(multiply(own - mean, p), getElementTypeOrSelf(g));
    return {sweep, scale.finishWriting(entry, empty)};
  }

  static Partials partials(linalg::SoftmaxOp op) {
    auto reverse = [op](Term g, Y y) {
      return applyJacobian(
          op, y, g, [](Term g, Term p) { return guardCotangent(g * p, g); });
    };
    auto forward = [op](Term t, Y y) {
      return applyJacobian(
          op, y, t, [](Term t, Term p) { return guardTangent(t * p, t, p); });
    };
    return {byMode(reverse, forward), {}};
  }
};

struct SoftmaxRule
    : FormulaRule<SoftmaxRule, linalg::SoftmaxOp, SoftmaxFormulas> {
  StringRef getObstacle(Operation *op) const {
    return usesMemory(op) ? "derivatives cannot pass through a memref" : "";
  }
  void describeFlow(Operation *op, Flow &flow) const {
    if (usesMemory(op))
      return flow.assumeWorst();
    flow.connectToResults(op->getOperand(0));
  }
};
} // namespace

void topos::registerLinalgDerivatives(DialectRegistry &registry) {
  registry.addExtension(
      +[](MLIRContext *context, linalg::LinalgDialect *dialect) {
        SoftmaxRule::attach(*context);
        attachPackingRules(*context);
        for (RegisteredOperationName name : context->getRegisteredOperations())
          if (&name.getDialect() == dialect &&
              name.hasInterface<linalg::LinalgOp>())
            name.attachInterface<StructuredRule>();
      });
}
