//===- Topos.cpp - Rules of the topos ops that are not elementwise --------===//

#include "Autodiff/Core/Guards.h"
#include "Autodiff/Rules/Topos/ToposTerm.h"
#include "topos/Autodiff/Models.h"
#include "topos/Derivatives/Rules.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"

#include <utility>

using namespace mlir;
using namespace topos;

using Term = ToposTerm;

static ArrayRef<int64_t> getShape(Value value) {
  return cast<ShapedType>(value.getType()).getShape();
}

/// The extent of the axis of its input that `op` works along.
template <typename Op>
static int64_t getAxisExtent(Op op) {
  return getShape(op.getInput())[op.getAxis()];
}

template <typename Op>
static Term sumAlong(Op op, Term x) {
  return x.apply<SumAlongOp>(op.getAxis());
}

template <typename Op>
static Term spreadAlong(Op op, Term x) {
  return x.apply<BroadcastAlongOp>(op.getAxis(), getAxisExtent(op));
}

//===----------------------------------------------------------------------===//
// Linear ops of one operand, each given by its transpose
//===----------------------------------------------------------------------===//

static Term transpose(SumOp op, Term g) {
  return g.apply<BroadcastOp>(getShape(op.getInput()));
}

static Term transpose(BroadcastOp op, Term g) {
  Term total = g.apply<SumOp>();
  ArrayRef<int64_t> shape = getShape(op.getInput());
  return shape.empty() ? total : total.apply<ReshapeOp>(shape);
}

static Term transpose(SumAlongOp op, Term g) { return spreadAlong(op, g); }

static Term transpose(BroadcastAlongOp op, Term g) { return sumAlong(op, g); }

static Term transpose(ReshapeOp op, Term g) {
  return g.apply<ReshapeOp>(getShape(op.getInput()));
}

static Term transpose(PermuteOp op, Term g) {
  return g.apply<PermuteOp>(invertPermutationVector(op.getOrder()));
}

static Term transpose(NarrowOp op, Term g) {
  return g.apply<PadOp>(op.getAxis(), op.getStart(), getAxisExtent(op));
}

static Term transpose(PadOp op, Term g) {
  return g.apply<NarrowOp>(op.getAxis(), op.getStart(), getAxisExtent(op));
}

static Term transpose(UnfoldOp op, Term g) {
  return g.apply<FoldOp>(op.getAxis(), op.getSize(), op.getStep(),
                         op.getDilation(), getAxisExtent(op));
}

static Term transpose(FoldOp op, Term g) {
  return g.apply<UnfoldOp>(op.getAxis(), op.getSize(), op.getStep(),
                           op.getDilation());
}

static Term transpose(ConvertOp op, Term g) {
  return g.apply<ConvertOp>(getElementTypeOrSelf(op.getInput()));
}

//===----------------------------------------------------------------------===//
// Ops along an axis
//===----------------------------------------------------------------------===//

/// Returns 1 where `x` is its maximum `y`, which a NaN is, and 0 elsewhere.
static Term findTies(MaxAlongOp op, Term x, Term y) {
  Term isNaN = x.create<CompareOp>(Predicate::Ne, Value(x), Value(x));
  Term isLargest = x.apply<StepOp>(Value(spreadAlong(op, y)));
  return where(isNaN, x.constant(1), isLargest);
}

/// Divides `total` by the number of `ties`, which 16 bits may not hold.
static Term divideAmongTies(MaxAlongOp op, Term total, Term ties) {
  Term count = sumAlong(op, widen(ties));
  return convert(widen(total) / count, getElementTypeOrSelf(ties));
}

static Term getSoftmax(LogsumexpOp op, Term x) {
  return map(MapKind::Exp, x.apply<LogSoftmaxOp>(op.getAxis()));
}

namespace {
template <typename Base>
struct Static : Base {
  StringRef getObstacle(Operation *op) const {
    return ToposFamily::getObstacle(op);
  }
};

template <typename Op>
struct TransposeRule : Static<LinearRule<TransposeRule<Op>, Op>> {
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
struct RowRule : Static<LinearRule<RowRule<Op, Transpose>, Op>> {
  LogicalResult reverse(Operation *op, ReverseSweep &sweep) const {
    Term g(sweep, getSeed(op, sweep));
    Value selection = sweep.read(cast<Op>(op).getSelection());
    sweep.contribute(op->getOperand(0), g.apply<Transpose>(selection));
    return success();
  }
};

struct ConcatRule : Static<LinearRule<ConcatRule, ConcatOp>> {
  LogicalResult reverse(Operation *op, ReverseSweep &sweep) const {
    Term g(sweep, getSeed(op, sweep));
    int64_t axis = cast<ConcatOp>(op).getAxis(), start = 0;
    for (Value part : op->getOperands()) {
      int64_t length = getShape(part)[axis];
      if (sweep.isActive(part))
        sweep.contribute(part, g.apply<NarrowOp>(axis, start, length));
      start += length;
    }
    return success();
  }
};

struct NarrowAtRule : Static<LinearRule<NarrowAtRule, NarrowAtOp>> {
  bool isView(Operation *) const { return true; }

  LogicalResult reverse(Operation *raw, ReverseSweep &sweep) const {
    auto op = cast<NarrowAtOp>(raw);
    Value start = sweep.read(op.getStart());
    Term window(sweep, getSeed(op, sweep));
    if (Value held = sweep.getCotangent(op.getInput()))
      window =
          window.create<NarrowAtOp>(held, start, op.getAxis(), op.getLen()) +
          window;
    Term total(sweep, sweep.getCotangentOrZero(op.getInput()));
    sweep.setCotangent(op.getInput(), total.apply<UpdateAtOp>(
                                          Value(window), start, op.getAxis()));
    return success();
  }
};

struct UpdateAtRule : Static<LinearRule<UpdateAtRule, UpdateAtOp>> {
  LogicalResult reverse(Operation *raw, ReverseSweep &sweep) const {
    auto op = cast<UpdateAtOp>(raw);
    Value start = sweep.read(op.getStart()), update = op.getUpdate(), window;
    Term g(sweep, getSeed(op, sweep));
    // Take the window out first, so that it can be cleared in place.
    if (sweep.isActive(update))
      window = g.apply<NarrowAtOp>(start, op.getAxis(),
                                   getShape(update)[op.getAxis()]);
    if (sweep.isActive(op.getInput()))
      sweep.contribute(
          op.getInput(),
          g.apply<UpdateAtOp>(sweep.createZero(update), start, op.getAxis()));
    sweep.contribute(update, window);
    return success();
  }
};

struct MatmulRule : Static<Rule<MatmulRule, MatmulOp>> {
  static Term swapLastAxes(Term x) {
    auto order = llvm::to_vector(llvm::seq<int64_t>(getShape(x).size()));
    std::swap(order.end()[-2], order.end()[-1]);
    return x.apply<PermuteOp>(order);
  }

  void getReads(Operation *op, const Activity &activity,
                SmallVectorImpl<Value> &reads) const {
    for (unsigned side : {0, 1})
      if (activity.isActive(op->getOperand(side)))
        reads.push_back(op->getOperand(1 - side));
  }

  LogicalResult reverse(Operation *op, ReverseSweep &sweep) const {
    Value a = op->getOperand(0), b = op->getOperand(1);
    Term g(sweep, getSeed(op, sweep));
    if (sweep.isActive(a))
      sweep.contribute(
          a, g.apply<MatmulOp>(Value(swapLastAxes({sweep, sweep.read(b)}))));
    if (sweep.isActive(b))
      sweep.contribute(
          b, swapLastAxes({sweep, sweep.read(a)}).apply<MatmulOp>(Value(g)));
    return success();
  }

  LogicalResult forward(Operation *op, ForwardSweep &sweep) const {
    auto multiply = [&](Value a, Value b) -> Value {
      return a && b ? Value(Term(sweep, a).apply<MatmulOp>(b)) : Value();
    };
    Value a = op->getOperand(0), b = op->getOperand(1), y = op->getResult(0);
    Value left = multiply(sweep.getTangent(a), b);
    Value right = multiply(a, sweep.getTangent(b));
    sweep.setTangent(y, sweep.createAdd(y, left, right));
    return success();
  }
};

struct LogSoftmaxRule : Static<Rule<LogSoftmaxRule, LogSoftmaxOp>> {
  void getReads(Operation *op, const Activity &,
                SmallVectorImpl<Value> &reads) const {
    reads.push_back(op->getResult(0));
  }
  LogicalResult reverse(Operation *raw, ReverseSweep &sweep) const {
    auto op = cast<LogSoftmaxOp>(raw);
    Term g(sweep, getSeed(op, sweep));
    Term p = map(MapKind::Exp, {sweep, sweep.read(op)});
    Term total = spreadAlong(op, sumAlong(op, g));
    sweep.contribute(op.getInput(), g - guardCotangent(p * total, total));
    return success();
  }
  LogicalResult forward(Operation *raw, ForwardSweep &sweep) const {
    auto op = cast<LogSoftmaxOp>(raw);
    Term t(sweep, sweep.getTangentOrZero(op.getInput()));
    Term p = map(MapKind::Exp, {sweep, op});
    Term mean = sumAlong(op, guardTangent(t * p, t, p));
    sweep.setTangent(op, t - spreadAlong(op, mean));
    return success();
  }
};

struct LogsumexpRule : Static<Rule<LogsumexpRule, LogsumexpOp>> {
  void getReads(Operation *op, const Activity &,
                SmallVectorImpl<Value> &reads) const {
    reads.push_back(op->getOperand(0));
  }
  LogicalResult reverse(Operation *raw, ReverseSweep &sweep) const {
    auto op = cast<LogsumexpOp>(raw);
    Term g(sweep, getSeed(op, sweep));
    Term p = getSoftmax(op, {sweep, sweep.read(op.getInput())});
    Term spread = spreadAlong(op, g);
    sweep.contribute(op.getInput(), guardCotangent(spread * p, spread));
    return success();
  }
  LogicalResult forward(Operation *raw, ForwardSweep &sweep) const {
    auto op = cast<LogsumexpOp>(raw);
    Term t(sweep, sweep.getTangentOrZero(op.getInput()));
    Term p = getSoftmax(op, {sweep, op.getInput()});
    sweep.setTangent(op, sumAlong(op, guardTangent(t * p, t, p)));
    return success();
  }
};

struct MaxAlongRule : Static<Rule<MaxAlongRule, MaxAlongOp>> {
  void getReads(Operation *op, const Activity &,
                SmallVectorImpl<Value> &reads) const {
    reads.append({op->getOperand(0), op->getResult(0)});
  }
  LogicalResult reverse(Operation *raw, ReverseSweep &sweep) const {
    auto op = cast<MaxAlongOp>(raw);
    Term g(sweep, getSeed(op, sweep));
    Term ties = findTies(op, {sweep, sweep.read(op.getInput())},
                         {sweep, sweep.read(op)});
    Term share = spreadAlong(op, divideAmongTies(op, g, ties));
    sweep.contribute(op.getInput(), where(ties, share, ties.constant(0)));
    return success();
  }
  LogicalResult forward(Operation *raw, ForwardSweep &sweep) const {
    auto op = cast<MaxAlongOp>(raw);
    Term t(sweep, sweep.getTangentOrZero(op.getInput()));
    Term ties = findTies(op, {sweep, op.getInput()}, {sweep, op});
    Term total = sumAlong(op, widen(where(ties, t, t.constant(0))));
    sweep.setTangent(op, divideAmongTies(op, total, ties));
    return success();
  }
};

/// Keeps the derivative of a topos function in topos ops.
class ToposArithmetic : public Arithmetic {
  static bool fitsTopos(Type type) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    return tensor && tensor.getRank() <= kMaxRank &&
           llvm::all_of(tensor.getShape(), [](int64_t n) { return n > 0; }) &&
           isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(
               tensor.getElementType());
  }

public:
  Value createSplat(OpBuilder &builder, Location loc, Type type,
                    ValueRange extents, double value) const override {
    if (!fitsTopos(type))
      return Arithmetic::createSplat(builder, loc, type, extents, value);
    return ToposFamily::createSplat(builder, loc, cast<ShapedType>(type),
                                    value);
  }

  Value createAdd(OpBuilder &builder, Location loc, Value lhs,
                  Value rhs) const override {
    if (!fitsTopos(lhs.getType()))
      return Arithmetic::createAdd(builder, loc, lhs, rhs);
    return AddOp::create(builder, loc, lhs, rhs);
  }

  Value createConvert(OpBuilder &builder, Location loc, Value value,
                      Type element) const override {
    if (!fitsTopos(value.getType()) ||
        !fitsTopos(cast<ShapedType>(value.getType()).clone(element)))
      return Arithmetic::createConvert(builder, loc, value, element);
    return ConvertOp::create(builder, loc, value, element);
  }

  bool readsPart(Operation *op) const override {
    return isa<NarrowAtOp>(op) || Arithmetic::readsPart(op);
  }
};
} // namespace

const Arithmetic &topos::chooseArithmetic(Block &block) {
  static const ToposArithmetic withTopos;
  WalkResult search = block.walk([](Operation *op) {
    return isa_and_present<ToposDialect>(op->getDialect())
               ? WalkResult::interrupt()
               : WalkResult::advance();
  });
  return search.wasInterrupted() ? withTopos : chooseUpstreamArithmetic(block);
}

void topos::registerToposDerivatives(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, ToposDialect *) {
    attachToposElementwiseRules(*context);
    attachToEach<TransposeRule, SumOp, BroadcastOp, SumAlongOp,
                 BroadcastAlongOp, ReshapeOp, PermuteOp, NarrowOp, PadOp,
                 UnfoldOp, FoldOp, ConvertOp>(*context);
    attachToEach<ZeroRule, LeafOp, StepOp, CompareOp, ArgmaxAlongOp, DetachOp,
                 SelectionOp, OneHotOp, RandomOp>(*context);
    attachRules<RowRule<GatherOp, ScatterOp>, RowRule<ScatterOp, GatherOp>,
                ConcatRule, NarrowAtRule, UpdateAtRule, MatmulRule,
                LogSoftmaxRule, LogsumexpRule, MaxAlongRule>(*context);
  });
}
