//===- Vector.cpp - Rules of the vector dialect ---------------------------===//

#include "Autodiff/Rules/Linalg/Ties.h"
#include "Autodiff/Rules/Upstream/Helpers.h"
#include "Vectors/Vectors.h"
#include "topos/Autodiff/Elementwise.h"
#include "topos/Derivatives/Rules.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::vector;
using namespace topos;
using namespace topos::vectors;

using Term = ArithTerm;

static VectorBuilder getBuilder(Sweep &sweep) {
  return {sweep.getLoc(), sweep.getBuilder()};
}

/// Converts `x` to the elements of `type`, and gives its lanes that shape.
static Term fit(Term x, Type type) {
  x = convert(x, getElementTypeOrSelf(type));
  return {x.getSweep(), getBuilder(x.getSweep()).reshape(x, type)};
}

static Term spread(Term x, ArrayRef<int64_t> axes, ArrayRef<int64_t> shape) {
  return {x.getSweep(), getBuilder(x.getSweep()).spread(x, axes, shape)};
}

/// The transpose of `spread`. The result has `type`, and is rounded once.
static Term sumTo(Term x, ArrayRef<int64_t> axes, Type type) {
  Sweep &sweep = x.getSweep();
  SmallVector<int64_t> kept, reduced;
  for (auto [axis, extent] : llvm::enumerate(getShape(x.getType()))) {
    if (llvm::is_contained(axes, axis))
      kept.push_back(extent);
    else
      reduced.push_back(static_cast<int64_t>(axis));
  }
  if (!reduced.empty()) {
    x = widen(x);
    Type element = getElementTypeOrSelf(x);
    Value zero = sweep.createZero(
        kept.empty() ? element : VectorType::get(kept, element));
    x = x.create<MultiDimReductionOp>(CombiningKind::ADD, x, zero, reduced);
  }
  return fit({sweep, getBuilder(sweep).unsort(x, axes)}, type);
}

static SmallVector<int64_t> getIntegers(ArrayAttr numbers) {
  return extractFromIntegerArrayAttr<int64_t>(numbers);
}

namespace {
/// What the rules of all vector ops have in common. The op in a `vector.mask`
/// waits until the mask has been decomposed.
template <typename Base>
struct VectorRule : Base {
  StringRef getObstacle(Operation *op) const {
    if (usesMemory(op))
      return "derivatives cannot pass through a memref";
    return isUnsupported(op)
               ? "it has a scalable vector, or a tensor of vectors"
               : "";
  }
  bool needsDecomposition(Operation *op, const Activity &) const {
    return !isa<MaskOp>(op->getParentOp()) &&
           (hidesAccesses(op) || (combinesLanes(op) && !hasFormula(op)));
  }
  void decompose(Operation *op, RewriterBase &rewriter) const {
    if (hidesAccesses(op))
      return exposeAccesses(op, rewriter);
    spellOutCombination(op, rewriter);
  }

private:
  /// A product goes term by term, which avoids dividing by a zero.
  static bool hasFormula(Operation *op) {
    if (auto contraction = dyn_cast<ContractionOp>(op))
      return contraction.getKind() == CombiningKind::ADD;
    return isa<MultiDimReductionOp, ReductionOp>(op) &&
           Reduction(op).kind != CombiningKind::MUL;
  }
};

template <template <typename> typename Model, typename Op>
using LinearVectorRule = VectorRule<LinearRule<Model<Op>, Op>>;
} // namespace

//===----------------------------------------------------------------------===//
// Ops that move lanes, each given by the cotangents of its operands
//===----------------------------------------------------------------------===//

/// A result that nothing has reached gives zeros.
static Term getSeed(ReverseSweep &sweep, Value result) {
  return {sweep, sweep.getCotangentOrZero(result)};
}

static void pullBack(ShapeCastOp op, ReverseSweep &sweep) {
  sweep.contribute(op.getSource(),
                   fit(getSeed(sweep, op), op.getSourceVectorType()));
}

static void pullBack(TransposeOp op, ReverseSweep &sweep) {
  sweep.contribute(op.getVector(), getBuilder(sweep).sort(getSeed(sweep, op),
                                                          op.getPermutation()));
}

static void pullBack(BroadcastOp op, ReverseSweep &sweep) {
  ArrayRef<int64_t> from = getShape(op.getSourceType());
  ArrayRef<int64_t> to = getShape(op.getType());
  Axes kept;
  for (auto [axis, extent] : llvm::enumerate(from))
    if (size_t place = to.size() - from.size() + axis; to[place] == extent)
      kept.push_back(static_cast<int64_t>(place));
  sweep.contribute(op.getSource(),
                   sumTo(getSeed(sweep, op), kept, op.getSourceType()));
}

static void pullBack(FromElementsOp op, ReverseSweep &sweep) {
  SmallVector<int64_t> strides = computeStrides(op.getType().getShape());
  for (auto [lane, element] : llvm::enumerate(op.getElements()))
    if (sweep.isActive(element))
      sweep.contribute(element, getSeed(sweep, op).apply<ExtractOp>(delinearize(
                                    static_cast<int64_t>(lane), strides)));
}

static void pullBack(ToElementsOp op, ReverseSweep &sweep) {
  SmallVector<Value> lanes =
      llvm::map_to_vector(op.getElements(), [&](Value lane) -> Value {
        return getSeed(sweep, lane);
      });
  sweep.contribute(op.getSource(), sweep.create<FromElementsOp>(
                                       op.getSource().getType(), lanes));
}

static void pullBack(InterleaveOp op, ReverseSweep &sweep) {
  auto halves = sweep.create<DeinterleaveOp>(Value(getSeed(sweep, op)));
  for (auto [operand, half] :
       llvm::zip_equal(op.getOperands(), halves.getResults()))
    sweep.contribute(operand, fit({sweep, half}, operand.getType()));
}

static void pullBack(DeinterleaveOp op, ReverseSweep &sweep) {
  Term even = getSeed(sweep, op.getRes1());
  sweep.contribute(op.getSource(),
                   even.apply<InterleaveOp>(getSeed(sweep, op.getRes2())));
}

/// A row may be picked many times. Shuffle n takes back its nth pick, or else a
/// row of zeros.
static void pullBack(ShuffleOp op, ReverseSweep &sweep) {
  Term g = getSeed(sweep, op);
  auto zeros = static_cast<int64_t>(op.getMask().size());
  int64_t first = 0;
  for (Value operand : op.getOperands()) {
    int64_t rows = llvm::product_of(getShape(operand.getType()).take_front());
    SmallVector<SmallVector<int64_t>> masks;
    SmallVector<size_t> numPicks(rows);
    for (auto [pick, picked] : llvm::enumerate(op.getMask())) {
      int64_t row = picked - first;
      if (row < 0 || row >= rows || !sweep.isActive(operand))
        continue;
      if (numPicks[row] == masks.size())
        masks.emplace_back(rows, zeros);
      masks[numPicks[row]++][row] = static_cast<int64_t>(pick);
    }
    first += rows;
    if (masks.empty())
      continue;
    Term wide = masks.size() == 1 ? g : widen(g), zero = wide.constant(0);
    Term total = wide.apply<ShuffleOp>(zero, masks.front());
    for (ArrayRef<int64_t> mask : llvm::drop_begin(masks))
      total = total + wide.apply<ShuffleOp>(zero, mask);
    sweep.contribute(operand, fit(total, operand.getType()));
  }
}

//===----------------------------------------------------------------------===//
// Ops that read or replace a part
//===----------------------------------------------------------------------===//

namespace {
/// The part of a vector or tensor that an op reads or replaces.
class Part {
public:
  /// `part` is the result or the operand of `op` that holds it.
  Part(ReverseSweep &sweep, Operation *op, Value part)
      : sweep(sweep), op(op), type(part.getType()) {
    for (Value operand : op->getOperands())
      if (!getCotangentType(operand.getType()))
        sweep.read(operand);
    if (auto read = dyn_cast<ExtractOp>(op))
      position = read.getMixedPosition();
    else if (auto write = dyn_cast<InsertOp>(op))
      position = write.getMixedPosition();
    else if (auto read = dyn_cast<ExtractStridedSliceOp>(op))
      offsets = getIntegers(read.getOffsets());
    else if (auto write = dyn_cast<InsertStridedSliceOp>(op))
      offsets = getIntegers(write.getOffsets());
  }

  /// A lane that a transfer leaves out is 0.
  Value extract(Value whole) {
    if (auto transfer = dyn_cast<VectorTransferOpInterface>(op))
      return sweep.create<TransferReadOp>(
          type, whole, transfer.getIndices(), transfer.getPermutationMap(),
          sweep.createZero(getElementTypeOrSelf(type)), transfer.getMask(),
          transfer.getInBounds());
    Term from(sweep, whole);
    if (isa<ExtractOp, InsertOp>(op))
      return fit(from.apply<ExtractOp>(position), type);
    Axes ones(completeOffsets(whole), 1), sizes = ones;
    llvm::copy(getShape(type), sizes.end() - getShape(type).size());
    return fit(from.apply<ExtractStridedSliceOp>(offsets, sizes, ones), type);
  }

  Value insert(Value part, Value whole) {
    if (auto transfer = dyn_cast<VectorTransferOpInterface>(op))
      return sweep
          .create<TransferWriteOp>(whole.getType(), part, whole,
                                   transfer.getIndices(),
                                   transfer.getPermutationMap(),
                                   transfer.getMask(), transfer.getInBounds())
          .getResult();
    if (isa<ExtractOp, InsertOp>(op))
      return sweep.create<InsertOp>(part, whole, position);
    completeOffsets(whole);
    return sweep.create<InsertStridedSliceOp>(part, whole, offsets,
                                              Axes(getShape(type).size(), 1));
  }

private:
  /// Gives each axis of `whole` an offset, and returns how many there are.
  size_t completeOffsets(Value whole) {
    offsets.resize(getShape(whole.getType()).size());
    return offsets.size();
  }

  ReverseSweep &sweep;
  Operation *op;
  Type type;
  SmallVector<OpFoldResult> position;
  SmallVector<int64_t> offsets;
};
} // namespace

/// The padding that `op` may give, if it is a read that has any.
static Value getPadding(Operation *op) {
  auto read = dyn_cast<TransferReadOp>(op);
  return read && (read.getMask() || read.hasOutOfBoundsDim() || read.isMasked())
             ? read.getPadding()
             : Value();
}

namespace {
template <typename Op>
struct MoveRule : LinearVectorRule<MoveRule, Op> {
  bool isView(Operation *) const { return true; }
  LogicalResult reverse(Operation *op, ReverseSweep &sweep) const {
    pullBack(cast<Op>(op), sweep);
    return success();
  }
};

template <typename Op>
struct ReadRule : LinearVectorRule<ReadRule, Op> {
  bool isView(Operation *op) const { return !usesMemory(op); }

  void describeFlow(Operation *op, Flow &flow) const {
    if (usesMemory(op))
      return flow.assumeWorst();
    flow.connectToResults(op->getOperand(0));
    if (Value padding = getPadding(op))
      flow.connectToResults(padding);
  }

  void getReads(Operation *op, const Activity &activity,
                SmallVectorImpl<Value> &reads) const {
    auto read = dyn_cast<TransferReadOp>(op);
    if (!read || activity.isActive(read.getBase()))
      return LinearRule<ReadRule, Op>::getReads(op, activity, reads);
    // The cotangent of the padding needs only to know which lanes got it.
    if (read.getMask())
      reads.push_back(read.getMask());
    for (auto [own, index] :
         llvm::enumerate(read.getPermutationMap().getResults()))
      if (auto axis = dyn_cast<AffineDimExpr>(index);
          axis && !read.isDimInBounds(own))
        reads.push_back(read.getIndices()[axis.getPosition()]);
  }

  LogicalResult reverse(Operation *op, ReverseSweep &sweep) const {
    Value whole = op->getOperand(0), result = op->getResult(0);
    Term g = getSeed(sweep, result);
    if (sweep.isActive(whole)) {
      Part part(sweep, op, result);
      Value sum = g;
      if (Value held = sweep.getCotangent(whole))
        sum = sweep.createAdd(result, part.extract(held), g);
      sweep.setCotangent(whole,
                         part.insert(sum, sweep.getCotangentOrZero(whole)));
    }
    if (Value padding = getPadding(op); padding && sweep.isActive(padding)) {
      VectorBuilder builder = getBuilder(sweep);
      Term isRead(sweep, getEnabledLanes(builder, cast<TransferReadOp>(op)));
      sweep.contribute(padding, sumTo(where(isRead, g.constant(0), g), {},
                                      padding.getType()));
    }
    return success();
  }
};

template <typename Op>
struct WriteRule : LinearVectorRule<WriteRule, Op> {
  void describeFlow(Operation *op, Flow &flow) const {
    if (usesMemory(op))
      return flow.assumeWorst();
    flow.connectToResults(op->getOperands());
  }

  LogicalResult reverse(Operation *op, ReverseSweep &sweep) const {
    return pullBackInsertion<Part>(op, sweep);
  }
};

//===----------------------------------------------------------------------===//
// Ops that compute
//===----------------------------------------------------------------------===//

template <typename Op>
struct ReductionRule : VectorRule<Rule<ReductionRule<Op>, Op>> {
  /// Which terms and initial values tie for an extremum, and how many do.
  struct Ties {
    Ties(Operation *op, Sweep &sweep)
        : reduction(op), y(sweep, op->getResult(0)),
          terms(isTie({sweep, reduction.source}, spreadOut(y, reduction))),
          count(sumTo(asNumber(terms), reduction.kept, getWideType(y))) {
      if (countsInitial(reduction)) {
        initial = isTie({sweep, reduction.initial}, y);
        count = count + asNumber(*initial);
      }
      count = count.apply<arith::MaximumFOp>(count.constant(1));
    }

    Term asNumber(Term isSet) const {
      Type element = getSumType(y.getType());
      auto lanes = dyn_cast<VectorType>(isSet.getType());
      return isSet.create<arith::UIToFPOp>(
          lanes ? lanes.clone(element) : element, isSet);
    }

    Reduction reduction;
    Term y, terms, count;
    std::optional<Term> initial;
  };

  static Type getWideType(Value value) {
    Type element = getSumType(value.getType());
    auto lanes = dyn_cast<VectorType>(value.getType());
    return lanes ? lanes.clone(element) : element;
  }

  static Term spreadOut(Term x, const Reduction &reduction) {
    return spread(x, reduction.kept, getShape(reduction.source.getType()));
  }

  static bool countsInitial(const Reduction &reduction) {
    return reduction.initial &&
           !onlyLoses(reduction.initial,
                      reduction.kind == CombiningKind::MAXIMUMF ||
                          reduction.kind == CombiningKind::MAXNUMF);
  }

  void getReads(Operation *op, const Activity &,
                SmallVectorImpl<Value> &reads) const {
    Reduction reduction(op);
    if (reduction.kind == CombiningKind::ADD)
      return;
    reads.append({reduction.source, op->getResult(0)});
    if (countsInitial(reduction))
      reads.push_back(reduction.initial);
  }

  LogicalResult reverse(Operation *op, ReverseSweep &sweep) const {
    Reduction reduction(op);
    Term g = getSeed(sweep, op->getResult(0));
    std::optional<Ties> ties;
    if (reduction.kind != CombiningKind::ADD) {
      ties.emplace(op, sweep);
      g = fit(widen(g) / ties->count, g.getType());
    }
    if (sweep.isActive(reduction.source)) {
      Term each = spreadOut(g, reduction);
      sweep.contribute(reduction.source,
                       ties ? keepWhere(ties->terms, each) : each);
    }
    if (reduction.initial && sweep.isActive(reduction.initial))
      sweep.contribute(reduction.initial, ties && ties->initial
                                              ? keepWhere(*ties->initial, g)
                                              : g);
    return success();
  }

  LogicalResult forward(Operation *op, ForwardSweep &sweep) const {
    Reduction reduction(op);
    Value y = op->getResult(0);
    std::optional<Ties> ties;
    if (reduction.kind != CombiningKind::ADD)
      ties.emplace(op, sweep);
    Term each(sweep, sweep.getTangentOrZero(reduction.source));
    Term total = sumTo(ties ? keepWhere(ties->terms, each) : each,
                       reduction.kept, getWideType(y));
    if (Value tangent = sweep.getTangent(reduction.initial)) {
      Term t = widen(Term(sweep, tangent));
      total =
          total + (ties && ties->initial ? keepWhere(*ties->initial, t) : t);
    }
    sweep.setTangent(y, fit(ties ? total / ties->count : total, y.getType()));
    return success();
  }
};

struct ContractionRule : VectorRule<Rule<ContractionRule, ContractionOp>> {
  StringRef getObstacle(Operation *op) const {
    if (!isUnsupported(op) && !combinesLanes(op))
      return "its factors do not extend to the elements of its result";
    return VectorRule::getObstacle(op);
  }

  /// Stands two values in for two of the operands of `op`, and adds up their
  /// products for the third, in the precision of the result and at least f32.
  static Term contract(ContractionOp op, Term a, unsigned first, Term b,
                       unsigned second) {
    Type wide = getSumType(op.getAccType());
    a = convert(a, wide);
    b = convert(b, wide);
    unsigned third = 3 - first - second;
    SmallVector<AffineMap> given = op.getIndexingMapsArray();
    AffineMap maps[] = {given[first], given[second], given[third]};
    Type type = op.getOperand(third).getType();
    type = isa<VectorType>(type) ? cast<VectorType>(type).clone(wide) : wide;

    // The op wants a loop to add along, and each loop in two of its maps.
    SmallVector<IteratorType> loops;
    bool fits = true;
    for (unsigned loop : llvm::seq(maps[0].getNumDims())) {
      auto has = [&](AffineMap map) { return map.isFunctionOfDim(loop); };
      fits &= llvm::count_if(maps, has) >= 2;
      loops.push_back(has(maps[2]) ? IteratorType::parallel
                                   : IteratorType::reduction);
    }
    if (fits && llvm::is_contained(loops, IteratorType::reduction)) {
      ArrayRef<AffineExpr> indices[] = {
          maps[0].getResults(), maps[1].getResults(), maps[2].getResults()};
      return a.apply<ContractionOp>(b, a.getSweep().createZero(type),
                                    ArrayRef(indices), loops);
    }

    Axes shape(loops.size());
    for (auto [operand, map] : llvm::zip_equal(op.getOperands(), given))
      for (auto [loop, extent] :
           llvm::zip_equal(getAxes(map), getShape(operand.getType())))
        shape[loop] = extent;
    a = spread(a, getAxes(maps[0]), shape);
    return sumTo(a * spread(b, getAxes(maps[1]), shape), getAxes(maps[2]),
                 type);
  }

  void getReads(Operation *op, const Activity &activity,
                SmallVectorImpl<Value> &reads) const {
    for (unsigned own : {0, 1})
      if (activity.isActive(op->getOperand(own)))
        reads.push_back(op->getOperand(1 - own));
  }

  LogicalResult reverse(Self op, ReverseSweep &sweep) const {
    Term g = getSeed(sweep, op.getResult());
    for (unsigned own : {0, 1}) {
      Value factor = op.getOperand(own);
      if (!sweep.isActive(factor))
        continue;
      Term other(sweep, sweep.read(op.getOperand(1 - own)));
      sweep.contribute(
          factor, fit(contract(op, g, 2, other, 1 - own), factor.getType()));
    }
    sweep.contribute(op.getAcc(), g);
    return success();
  }

  LogicalResult forward(Self op, ForwardSweep &sweep) const {
    Term total = widen(Term(sweep, sweep.getTangentOrZero(op.getAcc())));
    for (unsigned own : {0, 1})
      if (Value t = sweep.getTangent(op.getOperand(own)))
        total = total + contract(op, {sweep, t}, own,
                                 {sweep, op.getOperand(1 - own)}, 1 - own);
    sweep.setTangent(op.getResult(), fit(total, op.getAccType()));
    return success();
  }
};

struct FMAFormulas : ElementwiseFormulas<> {
  static Partials partials(FMAOp op) { return ofFma(op); }
};

/// For an op that is always decomposed.
template <typename Op>
struct ExpandedRule : VectorRule<Rule<ExpandedRule<Op>, Op>> {
  void describeFlow(Operation *op, Flow &flow) const {
    if (usesMemory(op))
      return flow.assumeWorst();
    flow.connectToResults(op->getOperands());
    if (auto mask = dyn_cast<MaskOp>(op))
      flow.connect(mask.getMaskBlock()->back().getOperands(), op->getResults());
  }
};

/// A loop makes such a mask again, rather than save it.
struct CreateMaskRule : Rule<CreateMaskRule, CreateMaskOp> {
  void describeFlow(Operation *, Flow &) const {}
  bool isView(Operation *) const { return true; }
};
} // namespace

void topos::registerVectorDerivatives(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, VectorDialect *) {
    attachToEach<MoveRule, BroadcastOp, DeinterleaveOp, FromElementsOp,
                 InterleaveOp, ShapeCastOp, ShuffleOp, ToElementsOp,
                 TransposeOp>(*context);
    attachToEach<ReadRule, ExtractOp, ExtractStridedSliceOp, TransferReadOp>(
        *context);
    attachToEach<WriteRule, InsertOp, InsertStridedSliceOp, TransferWriteOp>(
        *context);
    attachToEach<ReductionRule, MultiDimReductionOp, ReductionOp>(*context);
    attachToEach<ExpandedRule, GatherOp, MaskOp, OuterProductOp, ScanOp,
                 ScatterOp>(*context);
    attachFormulas<FMAFormulas, FMAOp>(*context);
    attachRules<ContractionRule, CreateMaskRule, BitcastRule<BitCastOp>>(
        *context);
  });
}
