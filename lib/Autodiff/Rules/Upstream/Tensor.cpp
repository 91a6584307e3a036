//===- Tensor.cpp - Rules of the tensor dialect ---------------------------===//

#include "Autodiff/Loops/Indices.h"
#include "Autodiff/Loops/Iteration.h"
#include "Autodiff/Rules/Upstream/Helpers.h"
#include "topos/Autodiff/Models.h"
#include "topos/Autodiff/Term.h"
#include "topos/Derivatives/Rules.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::tensor;
using namespace topos;

static SmallVector<OpFoldResult> getExtents(Sweep &sweep, Value tensor) {
  return createExtents(sweep.getBuilder(), sweep.getLoc(), tensor);
}

static RankedTensorType getTensorCotangentType(Value tensor) {
  return cast<RankedTensorType>(getCotangentType(tensor.getType()));
}

/// Returns the slice of `whole` that has the extents of `part`.
static Value extractLike(Sweep &sweep, Value whole, Value part,
                         ArrayRef<OpFoldResult> offsets) {
  SmallVector<OpFoldResult> strides(offsets.size(),
                                    sweep.getBuilder().getIndexAttr(1));
  return sweep.create<ExtractSliceOp>(
      whole,
      getSliceOffsets(sweep.getBuilder(), sweep.getLoc(), whole, offsets),
      getExtents(sweep, part), strides);
}

namespace {
/// The part of a tensor that an op reads or replaces: one entry or a slice.
class Part {
public:
  /// `part` is the result or the operand of `op` that holds it.
  Part(ReverseSweep &sweep, Operation *op, Value part)
      : sweep(sweep), part(part),
        slice(dyn_cast<OffsetSizeAndStrideOpInterface>(op)) {
    for (Value operand : op->getOperands())
      if (operand.getType().isIndex())
        indices.push_back(sweep.read(operand));
  }

  Value extract(Value whole) {
    if (!slice)
      return sweep.create<ExtractOp>(whole, indices);
    return sweep.create<ExtractSliceOp>(
        getTensorCotangentType(part), whole, slice.getMixedOffsets(),
        slice.getMixedSizes(), slice.getMixedStrides());
  }

  Value insert(Value source, Value whole) {
    if (!slice)
      return sweep.create<InsertOp>(source, whole, indices);
    return sweep.create<InsertSliceOp>(source, whole, slice.getMixedOffsets(),
                                       slice.getMixedSizes(),
                                       slice.getMixedStrides());
  }

private:
  ReverseSweep &sweep;
  Value part;
  OffsetSizeAndStrideOpInterface slice;
  SmallVector<Value> indices;
};
} // namespace

//===----------------------------------------------------------------------===//
// Linear ops of one floating operand, each given by its transpose
//===----------------------------------------------------------------------===//

static Value transpose(CastOp, Value g, Sweep &) { return g; }

static Value transpose(ExpandShapeOp op, Value g, Sweep &sweep) {
  return sweep.create<CollapseShapeOp>(g, op.getReassociationIndices());
}

static Value reshapeLike(Value source, Value g, Sweep &sweep) {
  SmallVector<Value> extents = getValueOrCreateConstantIndexOp(
      sweep.getBuilder(), sweep.getLoc(), getExtents(sweep, source));
  auto shapeType = RankedTensorType::get(static_cast<int64_t>(extents.size()),
                                         sweep.getBuilder().getIndexType());
  return sweep.create<ReshapeOp>(
      getTensorCotangentType(source), g,
      sweep.create<FromElementsOp>(shapeType, extents));
}

static Value transpose(ReshapeOp op, Value g, Sweep &sweep) {
  return reshapeLike(op.getSource(), g, sweep);
}

static Value transpose(CollapseShapeOp op, Value g, Sweep &sweep) {
  // Upstream's lowering crashes on an axis that expands into two dynamic ones.
  SmallVector<ReassociationIndices> groups = op.getReassociationIndices();
  auto isDynamic = [&](int64_t axis) {
    return op.getSrcType().isDynamicDim(axis);
  };
  for (const ReassociationIndices &group : groups)
    if (llvm::count_if(group, isDynamic) > 1)
      return reshapeLike(op.getSrc(), g, sweep);
  return sweep.create<ExpandShapeOp>(getTensorCotangentType(op.getSrc()), g,
                                     groups, getExtents(sweep, op.getSrc()));
}

static Value transpose(SplatOp op, Value g, Sweep &sweep) {
  OpBuilder &builder = sweep.getBuilder();
  Type element = op.getInput().getType();
  Value zero = createZeros(builder, sweep.getLoc(), {}, getSumType(element));
  Iteration iteration(builder, sweep.getLoc(), IterationSpace(g));
  Value total = iteration.finishAdding(
      widen(ArithTerm(sweep, iteration.load(g))), zero,
      AffineMap::get(op.getType().getRank(), 0, op.getContext()));
  return convert(ArithTerm(sweep, sweep.create<ExtractOp>(total, ValueRange())),
                 element);
}

static Value getYielded(Operation *op) {
  return op->getRegion(0).front().getTerminator()->getOperand(0);
}

/// Whether `op` is a slice whose stride may be 0 on an axis that may have more
/// than one entry.
static bool mayRepeatEntries(Operation *op) {
  auto slice = dyn_cast<OffsetSizeAndStrideOpInterface>(op);
  if (!slice)
    return false;
  for (auto [size, stride] :
       llvm::zip_equal(slice.getStaticSizes(), slice.getMixedStrides()))
    if (size != 0 && size != 1 && getConstantIntValue(stride).value_or(0) == 0)
      return true;
  return false;
}

namespace {
template <typename Op>
struct TransposeRule : LinearRule<TransposeRule<Op>, Op> {
  bool isView(Operation *) const { return true; }
  /// The other operands give only the result's extents.
  void getReads(Operation *, const Activity &, SmallVectorImpl<Value> &) const {
  }

  LogicalResult reverse(Operation *op, ReverseSweep &sweep) const {
    sweep.contribute(op->getOperand(0),
                     transpose(cast<Op>(op), getSeed(op, sweep), sweep));
    return success();
  }
};

template <typename Op>
struct ExtractRule : LinearRule<ExtractRule<Op>, Op> {
  bool isView(Operation *) const { return true; }

  /// A stride of 0 reads one entry many times, which no insertion can undo.
  bool needsDecomposition(Operation *op, const Activity &) const {
    return mayRepeatEntries(op);
  }
  void decompose(Operation *op, RewriterBase &rewriter) const {
    tabulateSlice(cast<ExtractSliceOp>(op), rewriter);
  }

  LogicalResult reverse(Operation *op, ReverseSweep &sweep) const {
    Part part(sweep, op, op->getResult(0));
    Value whole = op->getOperand(0), sum = getSeed(op, sweep);
    if (Value held = sweep.getCotangent(whole))
      sum = sweep.createAdd(op->getResult(0), part.extract(held), sum);
    sweep.setCotangent(whole,
                       part.insert(sum, sweep.getCotangentOrZero(whole)));
    return success();
  }
};

template <typename Op>
struct InsertRule : LinearRule<InsertRule<Op>, Op> {
  StringRef getObstacle(Operation *op) const {
    if (auto slice = dyn_cast<InsertSliceOp>(op))
      for (auto [size, stride] :
           llvm::zip_equal(slice.getMixedSizes(), slice.getMixedStrides()))
        if (isZeroInteger(stride) && getConstantIntValue(size) > 1)
          return "it has a stride of 0";
    return {};
  }

  LogicalResult reverse(Operation *op, ReverseSweep &sweep) const {
    return pullBackInsertion<Part>(op, sweep);
  }
};

struct FromElementsRule : LinearRule<FromElementsRule, FromElementsOp> {
  bool isView(Operation *) const { return true; }

  LogicalResult reverse(Operation *op, ReverseSweep &sweep) const {
    SmallVector<int64_t> strides =
        computeStrides(cast<FromElementsOp>(op).getType().getShape());
    for (auto [position, element] : llvm::enumerate(op->getOperands())) {
      if (!sweep.isActive(element))
        continue;
      SmallVector<Value> indices = llvm::map_to_vector(
          delinearize(static_cast<int64_t>(position), strides),
          [&](int64_t i) -> Value {
            return sweep.create<arith::ConstantIndexOp>(i);
          });
      sweep.contribute(element,
                       sweep.create<ExtractOp>(getSeed(op, sweep), indices));
    }
    return success();
  }
};

struct ConcatRule : LinearRule<ConcatRule, ConcatOp> {
  LogicalResult reverse(Self op, ReverseSweep &sweep) const {
    OpBuilder &builder = sweep.getBuilder();
    Indices index(builder, sweep.getLoc());
    SmallVector<OpFoldResult> offsets(op.getRank(), builder.getIndexAttr(0));
    OpFoldResult &start = offsets[op.getDim()];
    Value previous;
    for (Value part : op.getInputs()) {
      if (previous)
        start = getAsOpFoldResult(
            index.add(start, IterationSpace(previous).createExtent(
                                 builder, sweep.getLoc(), op.getDim())));
      previous = part;
      if (sweep.isActive(part))
        sweep.contribute(part,
                         extractLike(sweep, getSeed(op, sweep), part, offsets));
    }
    return success();
  }
};

struct GenerateRule : Rule<GenerateRule, GenerateOp> {
  void describeFlow(Operation *op, Flow &flow) const {
    flow.connectToResults(getYielded(op));
  }
  bool needsDecomposition(Operation *, const Activity &) const { return true; }
  void decompose(Operation *op, RewriterBase &rewriter) const {
    tabulateGenerate(cast<GenerateOp>(op), rewriter);
  }
};

struct PadRule : Rule<PadRule, PadOp> {
  StringRef getObstacle(Self op) const {
    auto isNegative = [](int64_t n) {
      return n < 0 && ShapedType::isStatic(n);
    };
    if (llvm::any_of(op.getStaticLow(), isNegative) ||
        llvm::any_of(op.getStaticHigh(), isNegative))
      return "it pads by a negative amount";
    return {};
  }

  void describeFlow(Operation *op, Flow &flow) const {
    flow.connectToResults({op->getOperand(0), getYielded(op)});
  }

  bool needsDecomposition(Operation *op, const Activity &activity) const {
    return activity.isActive(getYielded(op));
  }

  void decompose(Operation *op, RewriterBase &rewriter) const {
    tabulatePad(cast<PadOp>(op), rewriter);
  }

  void getReads(Self op, const Activity &,
                SmallVectorImpl<Value> &reads) const {
    llvm::append_range(reads, op.getLow());
  }

  LogicalResult reverse(Self op, ReverseSweep &sweep) const {
    sweep.contribute(
        op.getSource(),
        extractLike(sweep, getSeed(op, sweep), op.getSource(), getLowPad(op)));
    return success();
  }

  LogicalResult forward(Self op, ForwardSweep &sweep) const {
    Value tangent = sweep.getTangentOrZero(op.getSource());
    Value zero = sweep.createZero(op.getType().getElementType());
    sweep.setTangent(op,
                     sweep.create<PadOp>(getTensorCotangentType(op), tangent,
                                         getLowPad(op), getHighPad(op), zero));
    return success();
  }
};
} // namespace

void topos::registerTensorDerivatives(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, TensorDialect *) {
    attachToEach<TransposeRule, CastOp, ExpandShapeOp, CollapseShapeOp,
                 ReshapeOp, SplatOp>(*context);
    attachToEach<ExtractRule, ExtractOp, ExtractSliceOp>(*context);
    attachToEach<InsertRule, InsertOp, InsertSliceOp>(*context);
    attachToEach<ZeroRule, EmptyOp, DimOp, RankOp>(*context);
    attachRules<FromElementsRule, ConcatRule, GenerateRule, PadRule,
                CompositeRule<GatherOp, tabulateGather>,
                BitcastRule<BitcastOp>>(*context);
  });
}
