//===- Convolutions.cpp - Gathers what a window would scatter -------------===//
//
// A window reads entry s·o + d·k for each position o and each tap k, so its
// cotangent is added up through an overlapping map. Few compilers lower that
// well, and some lower it wrongly. Here each entry collects its own terms.
//
// Write the entry as s·q + p, a row and a phase. With g = gcd(s, d), the taps
// t, t + s/g, t + 2s/g and so on all reach the phase d·t mod s, each from d/g
// positions further back. So a phase is a convolution of stride 1: of those
// taps in reverse, over what the positions index, padded with zeros.
//
// A window that is wide beside its positions would mostly multiply padding. Its
// taps are taken one by one instead, and each adds to a slice of the result.
//
//===----------------------------------------------------------------------===//

#include "Autodiff/Loops/Indices.h"
#include "Autodiff/Rules/Linalg/LinalgBody.h"
#include "Autodiff/Rules/Linalg/Windows.h"

#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

#include <optional>

using namespace mlir;
using namespace topos;

namespace {
using Index = OpFoldResult;
using Role = WindowedSum::Role;

/// The first taps of some phases that have as many taps each, and the same row.
struct Phases {
  int64_t firstTap, count;
  Index numTaps;
  /// How many rows past its position the last tap reaches.
  Index reach = {};
  Index numRows = {};
};

/// A window with its taps sorted by phase. If it is unrolled, each tap is a
/// phase of its own, which may overlap the others.
struct PhasedWindow : Window {
  explicit PhasedWindow(const Window &window) : Window(window) {}

  int64_t getRow(const Phases &of) const {
    return hasPhaseAxis ? dilation * of.firstTap / stride : 0;
  }
  int64_t getPhase(const Phases &of) const {
    return dilation * of.firstTap - getRow(of) * stride;
  }

  SmallVector<Phases, 2> phases;
  /// Whether the phases lie along an axis of their own until the end. If not,
  /// each goes straight to a strided slice that starts at its first entry.
  bool hasPhaseAxis = true;
  /// The farthest of any phase.
  Index reach;
};

/// One choice of `Phases` for each window.
using Piece = ArrayRef<const Phases *>;

class Gatherer {
public:
  Gatherer(OpBuilder &builder, const WindowedSum &sum)
      : builder(builder), loc(sum.op.getLoc()), index(builder, loc), sum(sum),
        op(sum.op), space(op.getOperands(), op.getIndexingMapsArray()),
        zeros(op.getOutputs().front()),
        windows(sum.windows.begin(), sum.windows.end()) {}

  Value build();

private:
  void findPhases(PhasedWindow &window);
  void countRows(PhasedWindow &window);
  Value pad(OpOperand &input);
  Value slice(Value padded, AffineMap map, Piece piece);
  Value arrangeTaps(Value tensor, AffineMap map, Piece piece,
                    SmallVectorImpl<AffineExpr> &indices);
  Value convolve(ArrayRef<Value> padded, Piece piece);
  Value place(Value part, Value phased, Piece piece);
  Value joinRows(Value phased);

  /// The loops of a piece have the numbers of those that they replace: a row
  /// that of the position, and a tap that of the tap. Those over phases follow.
  /// Each of these is 0 if there is no such loop.
  AffineExpr getTapLoop(size_t window, Piece piece) const {
    return isOneInteger(piece[window]->numTaps)
               ? builder.getAffineConstantExpr(0)
               : windows[window].tap;
  }
  AffineExpr getPhaseLoop(size_t window) const {
    return windows[window].hasPhaseAxis
               ? builder.getAffineDimExpr(sum.extents.size() + window)
               : builder.getAffineConstantExpr(0);
  }
  Index getLoopExtent(AffineExpr loop, Piece piece);
  SmallVector<AffineExpr> getOutputLoops() const;

  Index constant(int64_t value) const { return builder.getIndexAttr(value); }
  Value subtractOrZero(Index a, Index b) const {
    return index.max(index.sub(a, b), constant(0), /*isUnsigned=*/false);
  }
  Index getOriginalExtent(AffineExpr loop) {
    return space.createExtent(builder, loc, WindowedSum::getNumber(loop));
  }
  Index getOutputExtent(const PhasedWindow &window) {
    return IterationSpace(zeros).createExtent(builder, loc, window.axis);
  }

  OpBuilder &builder;
  Location loc;
  Indices index;
  const WindowedSum &sum;
  linalg::GenericOp op;
  IterationSpace space;
  Value zeros;
  SmallVector<PhasedWindow, 2> windows;
};
} // namespace

//===----------------------------------------------------------------------===//
// Operands
//===----------------------------------------------------------------------===//

void Gatherer::findPhases(PhasedWindow &window) {
  if (window.isUnrolled) {
    for (int64_t tap :
         llvm::seq(sum.extents[WindowedSum::getNumber(window.tap)]))
      window.phases.push_back({tap, 1, constant(1)});
    window.reach = constant(0);
    window.hasPhaseAxis = false;
    return;
  }
  Index all = window.tap ? getOriginalExtent(window.tap) : constant(1);
  std::optional<int64_t> known = getConstantIntValue(all);
  int64_t period = window.getPeriod();
  for (int64_t tap : llvm::seq(std::min(period, known.value_or(period)))) {
    Index numTaps = getAsOpFoldResult(index.div(
        index.add(all, constant(period - 1 - tap)), constant(period)));
    Phases phases{tap, 1, numTaps};
    if (tap != 0 && known && window.phases.back().numTaps == numTaps &&
        window.getRow(window.phases.back()) == window.getRow(phases))
      ++window.phases.back().count;
    else
      window.phases.push_back(phases);
  }
  // A dynamic phase may turn out to have no taps. Once its extents are known,
  // the verifier still wants a row to be left after a step back.
  bool mayBeEmpty = !known && period > 1;
  window.reach = constant(mayBeEmpty ? window.getStep() : 0);
  window.hasPhaseAxis =
      mayBeEmpty ||
      llvm::any_of(window.phases, [](Phases &own) { return own.count > 1; });
}

void Gatherer::countRows(PhasedWindow &window) {
  for (Phases &phases : window.phases) {
    Value steps = subtractOrZero(phases.numTaps, constant(1));
    phases.reach = getAsOpFoldResult(
        index.add(index.mul(steps, constant(window.getStep())),
                  constant(window.getRow(phases))));
    window.reach = getAsOpFoldResult(
        index.max(window.reach, phases.reach, /*isUnsigned=*/true));
  }
  Index positions = getOriginalExtent(window.position);
  for (Phases &phases : window.phases) {
    Value rows =
        index.add(positions, window.hasPhaseAxis ? window.reach : phases.reach);
    // Nothing says that the windows fit if there are none.
    if (!window.hasPhaseAxis) {
      Value room =
          subtractOrZero(getOutputExtent(window),
                         constant(window.offset + window.getPhase(phases)));
      rows = index.min(rows, index.ceilDiv(room, constant(window.stride)),
                       /*isUnsigned=*/true);
    }
    phases.numRows = getAsOpFoldResult(rows);
  }
}

/// Pads `input` once for all pieces.
Value Gatherer::pad(OpOperand &input) {
  Value tensor = input.get();
  AffineMap map = op.getMatchingIndexingMap(&input);
  SmallVector<Index> low(map.getNumResults(), constant(0)), high = low;
  for (auto [axis, expr] : llvm::enumerate(map.getResults())) {
    auto [number, role] = sum.classify(expr);
    const PhasedWindow &window = windows[number];
    if (role == Role::Position) {
      low[axis] = high[axis] = window.reach;
    } else if (role == Role::Entry && window.hasPhaseAxis) {
      Value end = index.add(
          index.mul(window.phases.front().numRows, constant(window.stride)),
          constant(window.offset));
      Index extent = IterationSpace(tensor).createExtent(builder, loc, axis);
      high[axis] = getAsOpFoldResult(subtractOrZero(end, extent));
    }
  }
  if (llvm::all_of(high, isZeroInteger))
    return tensor;
  Value zero = Arithmetic().createSplat(builder, loc,
                                        getElementTypeOrSelf(tensor), {}, 0);
  return tensor::PadOp::create(builder, loc, Type(), tensor, low, high, zero);
}

/// Cuts `padded` to what `piece` reads, since upstream's tiling mistakes a map
/// that adds a constant.
Value Gatherer::slice(Value padded, AffineMap map, Piece piece) {
  SmallVector<Index> whole = createExtents(builder, loc, padded), sizes = whole;
  SmallVector<Index> offsets(sizes.size(), constant(0));
  for (auto [expr, offset, size] :
       llvm::zip_equal(map.getResults(), offsets, sizes)) {
    auto [number, role] = sum.classify(expr);
    const PhasedWindow &window = windows[number];
    const Phases &phases = *piece[number];
    if (role == Role::Position) {
      offset = getAsOpFoldResult(index.sub(window.reach, phases.reach));
      size = getAsOpFoldResult(
          index.add(phases.numRows,
                    index.sub(phases.reach, constant(window.getRow(phases)))));
    } else if (role == Role::Entry) {
      offset = constant(window.offset + window.getPhase(phases));
      Value end = index.mul(phases.numRows, constant(window.stride));
      int64_t unread = window.stride - 1 - window.dilation * (phases.count - 1);
      size = getAsOpFoldResult(subtractOrZero(end, constant(unread)));
    }
  }
  if (sizes == whole)
    return padded;
  return tensor::ExtractSliceOp::create(
      builder, loc, padded, offsets, sizes,
      SmallVector<Index>(sizes.size(), constant(1)));
}

Index Gatherer::getLoopExtent(AffineExpr loop, Piece piece) {
  for (auto [number, window, phases] : llvm::enumerate(windows, piece)) {
    if (loop == window.position)
      return phases->numRows;
    if (loop == window.tap)
      return phases->numTaps;
    if (loop == getPhaseLoop(number))
      return constant(phases->count);
  }
  return getOriginalExtent(loop);
}

/// Returns `tensor` with the taps of `piece` in the order of its loops, and the
/// `indices` by which the piece reads that.
Value Gatherer::arrangeTaps(Value tensor, AffineMap map, Piece piece,
                            SmallVectorImpl<AffineExpr> &indices) {
  SmallVector<Index> given = createExtents(builder, loc, tensor), shape;
  SmallVector<AffineExpr> source;
  auto addAxis = [&](AffineExpr expr, Index extent) {
    indices.push_back(expr);
    shape.push_back(extent);
    return builder.getAffineDimExpr(shape.size() - 1);
  };
  auto addLoop = [&](AffineExpr loop) {
    return loop == 0 ? loop : addAxis(loop, getLoopExtent(loop, piece));
  };
  // The last tap of a phase may be dynamic, and is then a symbol.
  SmallVector<Value> lastTaps;
  for (auto [expr, extent] : llvm::zip_equal(map.getResults(), given)) {
    auto [number, role] = sum.classify(expr);
    const PhasedWindow &window = windows[number];
    const Phases &phases = *piece[number];
    AffineExpr j = getTapLoop(number, piece), t = getPhaseLoop(number);
    if (role != Role::Tap) {
      AffineExpr row = window.position;
      source.push_back(addAxis(
          role == Role::Position ? row + j * window.getStep()
          : role == Role::Entry  ? row * window.stride + t * window.dilation
                                 : expr,
          extent));
      continue;
    }
    if (sum.extents[WindowedSum::getNumber(window.tap)] == 1) {
      source.push_back(addAxis(expr.replace(window.tap, j), extent));
      continue;
    }
    AffineExpr last;
    if (std::optional<int64_t> numTaps = getConstantIntValue(phases.numTaps)) {
      last = builder.getAffineConstantExpr(*numTaps - 1);
    } else {
      last = builder.getAffineSymbolExpr(lastTaps.size());
      lastTaps.push_back(index.sub(phases.numTaps, constant(1)));
    }
    AffineExpr tap = (last - addLoop(j)) * window.getPeriod();
    tap = tap + addLoop(t) + phases.firstTap;
    source.push_back(expr.replace(
        window.tap, window.reversedFrom ? window.reversedFrom - tap : tap));
  }
  auto from = AffineMap::get(shape.size(), lastTaps.size(), source,
                             builder.getContext());
  if (from.isIdentity() && shape == given)
    return tensor;

  // A lookup, since other compilers cannot tile a map that runs backward.
  Value empty = tensor::EmptyOp::create(builder, loc, shape,
                                        getElementTypeOrSelf(tensor));
  Iteration each(builder, loc, IterationSpace(empty));
  SmallVector<Value> point =
      each.getIndices(builder.getMultiDimIdentityMap(shape.size()));
  SmallVector<Value> at = llvm::map_to_vector(source, [&](AffineExpr expr) {
    return affine::expandAffineExpr(builder, loc, expr, point, lastTaps);
  });
  return each.finishWriting(tensor::ExtractOp::create(builder, loc, tensor, at),
                            empty);
}

//===----------------------------------------------------------------------===//
// Pieces
//===----------------------------------------------------------------------===//

/// The indices of the output, with each window as a row and perhaps a phase.
SmallVector<AffineExpr> Gatherer::getOutputLoops() const {
  SmallVector<AffineExpr> loops;
  for (AffineExpr expr : sum.outputMap.getResults()) {
    auto [number, role] = sum.classify(expr);
    loops.push_back(role == Role::None ? expr : windows[number].position);
    if (role != Role::None && getPhaseLoop(number) != 0)
      loops.push_back(getPhaseLoop(number));
  }
  return loops;
}

Value Gatherer::convolve(ArrayRef<Value> padded, Piece piece) {
  SmallVector<Value> tensors;
  SmallVector<SmallVector<AffineExpr>> indices(sum.inputs.size());
  for (auto [input, tensor, own] :
       llvm::zip_equal(sum.inputs, padded, indices)) {
    AffineMap map = op.getMatchingIndexingMap(input);
    tensors.push_back(arrangeTaps(slice(tensor, map, piece), map, piece, own));
  }

  // The sums run in the order of the cotangent's axes, which is the last input.
  SetVector<AffineExpr> loops;
  auto addLoops = [&](ArrayRef<AffineExpr> exprs) {
    for (AffineExpr expr : exprs)
      expr.walk([&](AffineExpr part) {
        if (isa<AffineDimExpr>(part))
          loops.insert(part);
      });
  };
  SmallVector<AffineExpr> output = getOutputLoops();
  addLoops(output);
  llvm::for_each(llvm::reverse(indices), addLoops);
  for (unsigned loop : llvm::seq(space.getRank())) {
    auto [number, role] = sum.classify(builder.getAffineDimExpr(loop));
    addLoops(role == Role::Tap ? getTapLoop(number, piece)
                               : builder.getAffineDimExpr(loop));
  }
  DenseMap<AffineExpr, AffineExpr> numbers;
  SmallVector<Index> lengths;
  for (AffineExpr loop : loops) {
    numbers[loop] = builder.getAffineDimExpr(lengths.size());
    lengths.push_back(getLoopExtent(loop, piece));
  }
  auto getMap = [&](ArrayRef<AffineExpr> exprs) {
    return AffineMap::get(
        loops.size(), 0,
        llvm::map_to_vector(
            exprs, [&](AffineExpr expr) { return expr.replace(numbers); }),
        builder.getContext());
  };

  Type element = getElementTypeOrSelf(zeros);
  SmallVector<Index> shape = llvm::map_to_vector(output, [&](AffineExpr loop) {
    return loop == 0 ? constant(1)
                     : lengths[WindowedSum::getNumber(numbers[loop])];
  });
  Value sums = createZeros(builder, loc, shape, element);
  SmallVector<Index> ends =
      llvm::map_to_vector(windows, [&](PhasedWindow &window) {
        return getOriginalExtent(window.position);
      });
  Value points = tensor::EmptyOp::create(builder, loc, lengths, element);
  Iteration each(builder, loc, IterationSpace(points));
  IRMapping mapping;
  for (auto [input, tensor, own] :
       llvm::zip_equal(sum.inputs, tensors, indices))
    mapping.map(op.getMatchingBlockArgument(input),
                each.load(tensor, getMap(own)));
  Operation *addition = op.getBody()->back().getPrevNode();
  for (Operation &scalar : llvm::drop_end(*op.getBody(), 2))
    builder.clone(scalar, mapping);
  Value term = mapping.lookupOrDefault(addition->getOperand(1));

  for (auto [number, window, end] : llvm::enumerate(windows, ends)) {
    if (piece[number]->numRows == end ||
        sum.vanishes(addition->getOperand(1), window))
      continue;
    Value shifted = each.getIndices(getMap(
        window.position + getTapLoop(number, piece) * window.getStep()))[0];
    // A position before the first wraps around to one beyond the last.
    Value position = index.sub(shifted, piece[number]->reach);
    Value exists = arith::CmpIOp::create(
        builder, loc, arith::CmpIPredicate::ult, position, index.get(end));
    term = arith::SelectOp::create(
        builder, loc, exists, term,
        Arithmetic().createSplat(builder, loc, element, {}, 0));
  }
  return each.finishAdding(term, sums, getMap(output));
}

/// Inserts the result of `piece` into `phased`, which is null for the first.
Value Gatherer::place(Value part, Value phased, Piece piece) {
  SmallVector<Index> sizes = createExtents(builder, loc, part), shape = sizes;
  SmallVector<Index> offsets(sizes.size(), constant(0));
  SmallVector<Index> strides(sizes.size(), constant(1));
  bool coversAll = true, overlaps = false;
  size_t numPhaseAxes = 0;
  for (auto [window, own] : llvm::zip_equal(windows, piece)) {
    numPhaseAxes += window.hasPhaseAxis;
    size_t axis = window.axis + numPhaseAxes;
    int64_t phase = window.getPhase(*own), covered = 0;
    if (window.hasPhaseAxis) {
      shape[axis] = constant(window.stride);
      offsets[axis] = constant(phase);
      strides[axis] = constant(window.dilation);
    } else {
      shape[axis] = getOutputExtent(window);
      offsets[axis] = constant(window.offset + phase);
      strides[axis] = constant(window.stride);
    }
    for (const Phases &phases : window.phases)
      covered += window.hasPhaseAxis
                     ? phases.count
                     : getConstantIntValue(phases.numRows).value_or(0);
    coversAll &= isConstantIntValue(shape[axis], covered);
    overlaps |= window.isUnrolled;
  }
  if (sizes == shape)
    return part;
  Type element = getElementTypeOrSelf(part);
  if (!phased)
    phased = coversAll && !overlaps
                 ? tensor::EmptyOp::create(builder, loc, shape, element)
                 : createZeros(builder, loc, shape, element);
  if (overlaps) {
    Value held = tensor::ExtractSliceOp::create(builder, loc, phased, offsets,
                                                sizes, strides);
    Iteration each(builder, loc, IterationSpace(part));
    part = each.finishAdding(each.load(part), held, {});
  }
  return tensor::InsertSliceOp::create(builder, loc, part, phased, offsets,
                                       sizes, strides);
}

/// Merges each row with its phases, and fits the result to the output.
Value Gatherer::joinRows(Value phased) {
  SmallVector<ReassociationIndices> groups;
  int64_t next = 0;
  for (AffineExpr expr : sum.outputMap.getResults()) {
    auto [number, role] = sum.classify(expr);
    groups.push_back({next++});
    if (role != Role::None && getPhaseLoop(number) != 0)
      groups.back().push_back(next++);
  }
  if (next == sum.outputMap.getNumResults())
    return phased;
  Value rows = tensor::CollapseShapeOp::create(builder, loc, phased, groups);

  SmallVector<Index> given = createExtents(builder, loc, rows), sizes = given;
  SmallVector<Index> wanted = createExtents(builder, loc, zeros);
  SmallVector<Index> origin(sizes.size(), constant(0)), offsets = origin;
  SmallVector<Index> ones(sizes.size(), constant(1));
  bool isWhole = true;
  for (auto [expr, offset, size, extent] :
       llvm::zip_equal(sum.outputMap.getResults(), offsets, sizes, wanted)) {
    auto [number, role] = sum.classify(expr);
    if (role == Role::None || !windows[number].hasPhaseAxis)
      continue;
    offset = constant(windows[number].offset);
    Value room = subtractOrZero(extent, offset);
    size = getAsOpFoldResult(index.min(size, room, /*isUnsigned=*/false));
    isWhole &= size == extent;
  }
  if (sizes != given)
    rows =
        tensor::ExtractSliceOp::create(builder, loc, rows, origin, sizes, ones);
  if (isWhole)
    return rows;
  return tensor::InsertSliceOp::create(builder, loc, rows, zeros, offsets,
                                       sizes, ones);
}

Value Gatherer::build() {
  SmallVector<int64_t> choices;
  for (PhasedWindow &window : windows) {
    findPhases(window);
    countRows(window);
    choices.push_back(static_cast<int64_t>(window.phases.size()));
  }
  SmallVector<Value> padded = llvm::map_to_vector(
      sum.inputs, [&](OpOperand *input) { return pad(*input); });

  Value phased;
  for (int64_t count : llvm::seq(computeProduct(choices))) {
    SmallVector<const Phases *> piece;
    for (auto [window, choice] :
         llvm::zip_equal(windows, delinearize(count, computeStrides(choices))))
      piece.push_back(&window.phases[choice]);
    phased = place(convolve(padded, piece), phased, piece);
  }
  return joinRows(phased);
}

Value topos::gatherOverWindows(OpBuilder &builder, Value scattered) {
  auto op = scattered.getDefiningOp<linalg::GenericOp>();
  std::optional<WindowedSum> sum = WindowedSum::match(op);
  if (!sum)
    return scattered;
  Value gathered = Gatherer(builder, *sum).build();

  // Nothing else knows the zeros, nor the extents that proved needless.
  auto fill = op.getOutputs().front().getDefiningOp<linalg::GenericOp>();
  SmallVector<Operation *> built = llvm::to_vector(llvm::make_pointer_range(
      llvm::make_range(fill.getOutputs().front().getDefiningOp()->getIterator(),
                       builder.getInsertionPoint())));
  for (Operation *unused : llvm::reverse(built))
    if (unused->use_empty() && unused != gathered.getDefiningOp())
      unused->erase();
  return gathered;
}
