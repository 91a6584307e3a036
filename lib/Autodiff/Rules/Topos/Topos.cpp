//===- Topos.cpp - Rules of the topos dialect -----------------------------===//

#include "Autodiff/Rules/Topos/ToposTerm.h"
#include "Dialect/Transforms/Expr.h"
#include "topos/Autodiff/Elementwise.h"
#include "topos/Derivatives/Rules.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <utility>

using namespace mlir;
using namespace topos;

using Term = ToposTerm;

/// To ask for the extents of a forward value does not read it.
static Lengths getShape(Term anchor, Value value) {
  return getLengths(anchor.getSweep().getBuilder(), value);
}

static Length getExtent(Term anchor, Value value, int64_t axis) {
  return {anchor.getSweep().getBuilder(), value, axis};
}

/// The extent of the axis of its input that `op` works along.
template <typename Op>
static Length getAxisExtent(Op op, Term anchor) {
  return getExtent(anchor, op.getInput(), op.getAxis());
}

/// `Term::apply` for an op that is given lengths.
template <typename Op, typename... Arguments>
static Term applySized(Term x, const Arguments &...arguments) {
  Sweep &sweep = x.getSweep();
  return {sweep,
          Expr(sweep.getBuilder(), sweep.getLoc(), x).apply<Op>(arguments...)};
}

/// Where the window of a `narrow` or a `pad` starts.
template <typename Op>
static Length getStart(Op op, Term anchor) {
  if (ShapedType::isStatic(op.getStart()))
    return op.getStart();
  return {anchor.getSweep().getBuilder(), op.getSizes().front()};
}

template <typename Op>
static Term sumAlong(Op op, Term x) {
  return x.apply<SumAlongOp>(op.getAxis());
}

template <typename Op>
static Term spreadAlong(Op op, Term x) {
  return applySized<BroadcastAlongOp>(x, op.getAxis(), getAxisExtent(op, x));
}

//===----------------------------------------------------------------------===//
// Linear ops of one operand, each given by its transpose
//===----------------------------------------------------------------------===//

static Term transpose(SumOp op, Term g) {
  return applySized<BroadcastOp>(g, getShape(g, op.getInput()));
}

static Term transpose(BroadcastOp op, Term g) {
  Term total = g.apply<SumOp>();
  Lengths shape = getShape(g, op.getInput());
  return shape.empty() ? total : applySized<ReshapeOp>(total, shape);
}

static Term transpose(SumAlongOp op, Term g) { return spreadAlong(op, g); }

static Term transpose(BroadcastAlongOp op, Term g) { return sumAlong(op, g); }

static Term transpose(ReshapeOp op, Term g) {
  return applySized<ReshapeOp>(g, getShape(g, op.getInput()));
}

static Term transpose(ExpectOp, Term g) { return g; }

static Term transpose(PermuteOp op, Term g) {
  return g.apply<PermuteOp>(invertPermutationVector(op.getOrder()));
}

static Term transpose(ReverseOp op, Term g) {
  return g.apply<ReverseOp>(op.getAxis());
}

static Term transpose(NarrowOp op, Term g) {
  return applySized<PadOp>(g, op.getAxis(), getStart(op, g),
                           getAxisExtent(op, g));
}

static Term transpose(PadOp op, Term g) {
  return applySized<NarrowOp>(g, op.getAxis(), getStart(op, g),
                              getAxisExtent(op, g));
}

static Term transpose(UnfoldOp op, Term g) {
  return applySized<FoldOp>(g, op.getAxis(), op.getSize(), op.getStep(),
                            op.getDilation(), getAxisExtent(op, g));
}

static Term transpose(FoldOp op, Term g) {
  return g.apply<UnfoldOp>(op.getAxis(), op.getSize(), op.getStep(),
                           op.getDilation());
}

static Term transpose(ConvertOp op, Term g) {
  return g.apply<ConvertOp>(getElementTypeOrSelf(op.getInput()));
}

//===----------------------------------------------------------------------===//
// Ops given by their partial derivatives
//===----------------------------------------------------------------------===//

/// Returns 1 where `x` is its maximum `y`, which a NaN is, and 0 elsewhere.
static Term findTies(MaxAlongOp op, Term x, Term y) {
  Term isNaN = x.create<CompareOp>(Predicate::Ne, x, x);
  Term isLargest = x.apply<StepOp>(spreadAlong(op, y));
  return where(isNaN, x.constant(1), isLargest);
}

/// Divides `total` by the number of `ties`, which 16 bits may not hold.
static Term divideAmongTies(MaxAlongOp op, Term total, Term ties) {
  Term count = sumAlong(op, widen(ties));
  return convert(widen(total) / count, getElementTypeOrSelf(ties));
}

static Term exp(Term x) { return ToposFamily::map(MapKind::Exp, x); }

static Term getSoftmax(LogsumexpOp op, Term x) {
  return exp(x.apply<LogSoftmaxOp>(op.getAxis()));
}

static Term matmul(Term a, Term b) { return a.apply<MatmulOp>(b); }

static Term swapLastAxes(Term x) {
  auto order =
      llvm::to_vector(llvm::seq(cast<ShapedType>(x.getType()).getRank()));
  std::swap(order.end()[-2], order.end()[-1]);
  return x.apply<PermuteOp>(order);
}

namespace {
struct ToposFormulas : ElementwiseFormulas<ToposFamily> {
  static Partials partials(AddOp) { return ofAdd(); }
  static Partials partials(SubOp) { return ofSub(); }
  static Partials partials(NegOp) { return ofNeg(); }
  static Partials partials(MulOp op) { return ofMul(op); }
  static Partials partials(DivOp op) { return ofDiv(op); }
  static Partials partials(PowfOp) { return ofPow(); }
  static Partials partials(MaximumOp) { return ofMaximumWhereFirstWins(); }
  static Partials partials(WhereOp op) { return ofSelect(op); }
  static Partials partials(CompareOp) { return {{}, {}}; }

  static Partials partials(MapOp op) {
    switch (op.getKind()) {
    case MapKind::Exp:
      return ofExp();
    case MapKind::Ln:
      return ofLog();
    case MapKind::Sqrt:
      return ofSqrt();
    case MapKind::Tanh:
      return ofTanh();
    case MapKind::Sin:
      return ofSin();
    case MapKind::Cos:
      return ofCos();
    case MapKind::Log1p:
      return ofLog1p();
    case MapKind::Expm1:
      return ofExpm1();
    case MapKind::Erf:
      return ofErf();
    case MapKind::ErfDerivative:
      // y vanishes long before x overflows.
      return {{[](Term g, X x, Y y) { return -(g * where(y, x + x, y) * y); }}};
    }
    llvm_unreachable("unknown map");
  }

  static Partials partials(MatmulOp) {
    return {byMode([](Term g, B b) { return matmul(g, swapLastAxes(b)); },
                   [](Term t, B b) { return matmul(t, b); }),
            byMode([](Term g, A a) { return matmul(swapLastAxes(a), g); },
                   [](Term t, A a) { return matmul(a, t); })};
  }

  static Partials partials(LogSoftmaxOp op) {
    auto reverse = [op](Term g, Y y) {
      Term p = exp(y), total = spreadAlong(op, sumAlong(op, g));
      return g - guardCotangent(p * total, total);
    };
    auto forward = [op](Term t, Y y) {
      Term p = exp(y);
      return t - spreadAlong(op, sumAlong(op, guardTangent(t * p, t, p)));
    };
    return {byMode(reverse, forward)};
  }

  static Partials partials(LogsumexpOp op) {
    auto reverse = [op](Term g, X x) {
      Term p = getSoftmax(op, x), spread = spreadAlong(op, g);
      return guardCotangent(spread * p, spread);
    };
    auto forward = [op](Term t, X x) {
      Term p = getSoftmax(op, x);
      return sumAlong(op, guardTangent(t * p, t, p));
    };
    return {byMode(reverse, forward)};
  }

  static Partials partials(MaxAlongOp op) {
    auto reverse = [op](Term g, X x, Y y) {
      Term ties = findTies(op, x, y);
      Term share = spreadAlong(op, divideAmongTies(op, g, ties));
      return where(ties, share, ties.constant(0));
    };
    auto forward = [op](Term t, X x, Y y) {
      Term ties = findTies(op, x, y);
      Term total = sumAlong(op, widen(where(ties, t, t.constant(0))));
      return divideAmongTies(op, total, ties);
    };
    return {byMode(reverse, forward)};
  }
};

//===----------------------------------------------------------------------===//
// Models
//===----------------------------------------------------------------------===//

template <typename Op>
struct PartialsRule : Ranked<FormulaRule<PartialsRule<Op>, Op, ToposFormulas>> {
  bool ignoresMagnitude(Operation *op, OpOperand &use) const {
    if (auto test = dyn_cast<CompareOp>(op))
      return test.getPredicate() == Predicate::Eq ||
             test.getPredicate() == Predicate::Ne;
    return isa<WhereOp>(op) && use.getOperandNumber() == 0 &&
           getElementTypeOrSelf(use.get()).isFloat();
  }
};

template <typename Op>
struct TransposeRule : Ranked<LinearRule<TransposeRule<Op>, Op>> {
  bool isView(Operation *) const {
    return !llvm::is_one_of<Op, SumOp, SumAlongOp, FoldOp>::value;
  }
  void describeFlow(Operation *op, Flow &flow) const {
    if (isa<FloatType>(getElementTypeOrSelf(op->getOperand(0))))
      flow.connectToResults(op->getOperands());
  }
  LogicalResult reverse(Operation *op, ReverseSweep &sweep) const {
    sweep.contribute(op->getOperand(0),
                     transpose(cast<Op>(op), {sweep, getSeed(op, sweep)}));
    return success();
  }
};

/// For `gather` and `scatter`, each of which is the other's transpose.
template <typename Op, typename Transpose>
struct RowRule : Ranked<LinearRule<RowRule<Op, Transpose>, Op>> {
  LogicalResult reverse(Operation *op, ReverseSweep &sweep) const {
    Term g(sweep, getSeed(op, sweep));
    Value selection = sweep.read(cast<Op>(op).getSelection());
    sweep.contribute(op->getOperand(0), g.apply<Transpose>(selection));
    return success();
  }
};

struct ConcatRule : Ranked<LinearRule<ConcatRule, ConcatOp>> {
  LogicalResult reverse(Operation *op, ReverseSweep &sweep) const {
    Term g(sweep, getSeed(op, sweep));
    int64_t axis = cast<ConcatOp>(op).getAxis();
    Length start = 0;
    for (Value part : op->getOperands()) {
      Length length = getExtent(g, part, axis);
      if (sweep.isActive(part))
        sweep.contribute(part, applySized<NarrowOp>(g, axis, start, length));
      start = start + length;
    }
    return success();
  }
};

struct NarrowAtRule : Ranked<LinearRule<NarrowAtRule, NarrowAtOp>> {
  bool isView(Operation *) const { return true; }

  LogicalResult reverse(Self op, ReverseSweep &sweep) const {
    Value start = sweep.read(op.getStart());
    Term window(sweep, getSeed(op, sweep));
    if (Value held = sweep.getCotangent(op.getInput()))
      window = applySized<NarrowAtOp>({sweep, held}, start, op.getAxis(),
                                      getExtent(window, op, op.getAxis())) +
               window;
    Term total(sweep, sweep.getCotangentOrZero(op.getInput()));
    sweep.setCotangent(op.getInput(),
                       total.apply<UpdateAtOp>(window, start, op.getAxis()));
    return success();
  }
};

struct UpdateAtRule : Ranked<LinearRule<UpdateAtRule, UpdateAtOp>> {
  LogicalResult reverse(Self op, ReverseSweep &sweep) const {
    Value start = sweep.read(op.getStart()), update = op.getUpdate(), window;
    Term g(sweep, getSeed(op, sweep));
    // Take the window out first, so that it can be cleared in place.
    if (sweep.isActive(update))
      window = applySized<NarrowAtOp>(g, start, op.getAxis(),
                                      getExtent(g, update, op.getAxis()));
    if (sweep.isActive(op.getInput()))
      sweep.contribute(
          op.getInput(),
          g.apply<UpdateAtOp>(sweep.createZero(update), start, op.getAxis()));
    sweep.contribute(update, window);
    return success();
  }
};
} // namespace

void topos::registerToposDerivatives(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, ToposDialect *) {
    attachToEach<PartialsRule, AddOp, SubOp, NegOp, MulOp, DivOp, PowfOp,
                 MaximumOp, WhereOp, CompareOp, MapOp, MatmulOp, LogSoftmaxOp,
                 LogsumexpOp, MaxAlongOp>(*context);
    attachToEach<TransposeRule, SumOp, BroadcastOp, SumAlongOp,
                 BroadcastAlongOp, ReshapeOp, ExpectOp, PermuteOp, ReverseOp,
                 NarrowOp, PadOp, UnfoldOp, FoldOp, ConvertOp>(*context);
    attachToEach<ZeroRule, LeafOp, IotaOp, StepOp, ArgmaxAlongOp, DetachOp,
                 SelectionOp, OneHotOp, RandomOp, ArgsortOp>(*context);
    attachAlgorithmRules(*context);
    attachRules<RowRule<GatherOp, ScatterOp>, RowRule<ScatterOp, GatherOp>,
                ConcatRule, NarrowAtRule, UpdateAtRule>(*context);
  });
}

void topos::registerAllDerivatives(DialectRegistry &registry) {
  registerUpstreamDerivatives(registry);
  registerToposDerivatives(registry);
}
