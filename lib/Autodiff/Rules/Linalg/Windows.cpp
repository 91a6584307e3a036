//===- Windows.cpp - Gathers what a window would scatter ------------------===//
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

#include "mlir/Analysis/FlatLinearValueConstraints.h"
#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include <numeric>
#include <optional>

using namespace mlir;
using namespace topos;

/// The most convolutions that one gradient becomes. Only a window of dynamic
/// extent or a dilated one needs more than two per axis.
constexpr int64_t kMaxPieces = 256;
/// Windows are unrolled while padding multiplies the work by more than this.
constexpr double kMaxPadding = 1.5;
/// That takes more pieces. So the op must have this many points, and each piece
/// must sum this many terms, to repay its pass over the result.
constexpr double kMinUnrolledPoints = 1 << 20, kMinUnrolledTerms = 16;
constexpr int64_t kMaxUnrolledPieces = 64;

namespace {
using Index = OpFoldResult;

/// The first taps of some phases that have as many taps each, and the same row.
struct Phases {
  int64_t firstTap, count;
  Index numTaps;
  /// How many rows past its position the last tap reaches.
  Index reach = {};
  Index numRows = {};
};

/// An axis of the output whose index is stride·position + dilation·tap +
/// offset.
struct Window {
  int64_t getPeriod() const { return stride / std::gcd(stride, dilation); }
  int64_t getStep() const { return dilation / std::gcd(stride, dilation); }
  int64_t getRow(const Phases &of) const {
    return hasPhaseAxis ? dilation * of.firstTap / stride : 0;
  }
  int64_t getPhase(const Phases &of) const {
    return dilation * of.firstTap - getRow(of) * stride;
  }

  unsigned axis = 0;
  AffineExpr index, position;
  /// Null if the axis is only strided or shifted.
  AffineExpr tap;
  int64_t stride = 1, dilation = 1, offset = 0;
  /// If the taps run backward, the last of them, from which they are counted.
  int64_t reversedFrom = 0;

  /// Whether each tap is a phase of its own, which may overlap the others.
  bool isUnrolled = false;
  SmallVector<Phases, 2> phases;
  /// Whether the phases lie along an axis of their own until the end. If not,
  /// each goes straight to a strided slice that starts at its first entry.
  bool hasPhaseAxis = true;
  /// The farthest of any phase.
  Index reach;
};

/// What an axis of an input has to do with a window.
enum class Role : std::uint8_t { None, Position, Tap, Entry, Other };

/// One choice of `Phases` for each window.
using Piece = ArrayRef<const Phases *>;

class Gatherer {
public:
  Gatherer(OpBuilder &builder, linalg::GenericOp op)
      : builder(builder), loc(op.getLoc()), index(builder, loc), op(op),
        space(op.getOperands(), op.getIndexingMapsArray()),
        extents(op.getStaticLoopRanges()), zeros(op.getOutputs().front()),
        outputMap(op.getIndexingMapsArray().back()) {}

  /// Builds nothing.
  bool match();
  Value build();

private:
  bool matchWindow(unsigned axis, int64_t extent);
  /// The number of the window whose loops `expr` uses, and how it does.
  std::pair<size_t, Role> classify(AffineExpr expr) const;
  bool haveAllAxesRoles();
  bool vanishes(Value term, const Window &window);

  int64_t countPieces(const Window &window) const;
  void unrollWindows();
  void findPhases(Window &window);
  void countRows(Window &window);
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
               ? builder.getAffineDimExpr(extents.size() + window)
               : builder.getAffineConstantExpr(0);
  }
  Index getLoopExtent(AffineExpr loop, Piece piece);
  SmallVector<AffineExpr> getOutputLoops() const;

  Index constant(int64_t value) const { return builder.getIndexAttr(value); }
  Value subtractOrZero(Index a, Index b) const {
    return index.max(index.sub(a, b), constant(0), /*isUnsigned=*/false);
  }
  Index getOriginalExtent(AffineExpr loop) {
    return space.createExtent(builder, loc, getNumber(loop));
  }
  Index getOutputExtent(const Window &window) {
    return IterationSpace(zeros).createExtent(builder, loc, window.axis);
  }
  static unsigned getNumber(AffineExpr loop) {
    return cast<AffineDimExpr>(loop).getPosition();
  }

  OpBuilder &builder;
  Location loc;
  Indices index;
  linalg::GenericOp op;
  IterationSpace space;
  SmallVector<int64_t> extents;
  Value zeros;
  AffineMap outputMap;
  SmallVector<OpOperand *> inputs;
  SmallVector<Window, 2> windows;
};
} // namespace

//===----------------------------------------------------------------------===//
// Matching
//===----------------------------------------------------------------------===//

bool Gatherer::matchWindow(unsigned axis, int64_t extent) {
  AffineExpr expr = outputMap.getResult(axis);
  SmallVector<int64_t> factors;
  if (failed(getFlattenedAffineExpr(expr, extents.size(), 0, &factors)) ||
      factors.size() != extents.size() + 1)
    return false;
  Window window;
  window.axis = axis;
  window.index = expr;
  window.offset = factors.pop_back_val();
  SmallVector<unsigned> loops =
      llvm::filter_to_vector(llvm::seq<unsigned>(factors.size()),
                             [&](unsigned loop) { return factors[loop] != 0; });
  if (loops.empty() || loops.size() > 2)
    return false;
  for (unsigned loop : loops)
    if (extents[loop] == 1)
      factors[loop] = 1;

  // Each row meets each tap, so the two loops take the roles that make this
  // cheaper. Where that is not known, the outer or the dynamic one is longer.
  auto getCost = [&](unsigned position, unsigned tap) {
    return (extents[position] +
            (extents[tap] - 1) * std::abs(factors[tap]) / factors[position]) *
           extents[tap];
  };
  auto isDynamic = [&](unsigned loop) {
    return ShapedType::isDynamic(extents[loop]);
  };
  unsigned position = loops.front(), tap = loops.back();
  if (factors[tap] > 0 &&
      (factors[position] < 0 ||
       (!isDynamic(position) &&
        (isDynamic(tap) || getCost(tap, position) < getCost(position, tap)))))
    std::swap(position, tap);
  window.position = builder.getAffineDimExpr(position);
  window.stride = factors[position];
  if (tap != position) {
    window.tap = builder.getAffineDimExpr(tap);
    window.dilation = std::abs(factors[tap]);
  }
  if (window.stride < 0 || (factors[tap] < 0 && isDynamic(tap)))
    return false;
  if (factors[tap] < 0) {
    window.reversedFrom = extents[tap] - 1;
    window.offset -= window.dilation * window.reversedFrom;
  }
  windows.push_back(window);
  // The last row is computed whole, however little of it there is.
  return window.offset >= 0 &&
         (ShapedType::isStatic(extent) || window.stride <= kMaxPieces);
}

std::pair<size_t, Role> Gatherer::classify(AffineExpr expr) const {
  for (auto [number, window] : llvm::enumerate(windows)) {
    if (expr == window.position)
      return {number, Role::Position};
    if (expr == window.index)
      return {number, Role::Entry};
    if (window.tap && expr.isFunctionOfDim(getNumber(window.tap))) {
      AffineExpr rest =
          expr.replace(window.tap, builder.getAffineConstantExpr(0));
      return {number, rest.isSymbolicOrConstant() ? Role::Tap : Role::Other};
    }
    if (expr.isFunctionOfDim(getNumber(window.position)))
      return {number, Role::Other};
  }
  return {0, Role::None};
}

bool Gatherer::haveAllAxesRoles() {
  for (OpOperand *input : inputs)
    for (AffineExpr expr : op.getMatchingIndexingMap(input).getResults())
      if (classify(expr).second == Role::Other)
        return false;
  return true;
}

/// Whether `op` may also run on padding, and at other points than its own.
static bool isHarmless(Operation &op) {
  return op.hasTrait<OpTrait::ConstantLike>() ||
         ((op.hasTrait<OpTrait::Elementwise>() ||
           isa_and_present<complex::ComplexDialect>(op.getDialect())) &&
          isPure(&op) &&
          !isa<arith::RemSIOp, arith::RemUIOp, arith::FloorDivSIOp,
               math::IPowIOp>(op));
}

/// The most choices of `Phases` that `window` has.
int64_t Gatherer::countPieces(const Window &window) const {
  int64_t numTaps = window.tap ? extents[getNumber(window.tap)] : 1;
  if (ShapedType::isDynamic(numTaps))
    return window.getPeriod();
  return std::min({numTaps, window.getPeriod(), window.getStep() + 1});
}

bool Gatherer::match() {
  if (llvm::is_contained(extents, 0) ||
      !llvm::all_of(op.getBody()->without_terminator(), isHarmless))
    return false;
  for (auto [axis, expr, extent] :
       llvm::enumerate(outputMap.getResults(),
                       cast<ShapedType>(zeros.getType()).getShape()))
    if (!isa<AffineDimExpr>(expr) && (expr != 0 || extent != 1) &&
        !matchWindow(axis, extent))
      return false;
  for (unsigned loop : llvm::seq(outputMap.getNumDims()))
    if (llvm::count_if(outputMap.getResults(), [&](AffineExpr expr) {
          return expr.isFunctionOfDim(loop);
        }) > 1)
      return false;

  int64_t numPieces = 1;
  for (const Window &window : windows) {
    numPieces *= countPieces(window);
    if (numPieces > kMaxPieces)
      return false;
  }

  for (OpOperand *input : op.getDpsInputOperands())
    if (op.payloadUsesValueFromOperand(input))
      inputs.push_back(input);
  return !windows.empty() && haveAllAxesRoles();
}

/// Whether `term` is 0 where the position of `window` is in the padding, given
/// finite inputs. It then needs no mask, and a contraction stays one.
bool Gatherer::vanishes(Value term, const Window &window) {
  if (matchPattern(term, m_AnyZeroFloat()))
    return true;
  if (auto choice = term.getDefiningOp<arith::SelectOp>();
      choice && choice->getParentOp() == op)
    return vanishes(choice.getTrueValue(), window) &&
           vanishes(choice.getFalseValue(), window);

  bool isPadded = false;
  SetVector<Value> factors;
  factors.insert(term);
  for (size_t next = 0; next < factors.size(); ++next) {
    Value factor = factors[next];
    if (factor.getParentBlock() != op.getBody())
      continue;
    if (auto entry = dyn_cast<BlockArgument>(factor))
      isPadded |= llvm::is_contained(
          op.getMatchingIndexingMap(op.getMatchingOpOperand(entry))
              .getResults(),
          window.position);
    else if (isa<arith::ConstantOp, arith::MulFOp, arith::NegFOp,
                 CastOpInterface, complex::ConjOp, complex::MulOp>(
                 factor.getDefiningOp()))
      factors.insert_range(factor.getDefiningOp()->getOperands());
    else
      return false;
  }
  return isPadded;
}

//===----------------------------------------------------------------------===//
// Operands
//===----------------------------------------------------------------------===//

void Gatherer::unrollWindows() {
  // A dynamic extent counts as 1.
  auto getExtent = [&](AffineExpr loop) {
    return loop ? std::max<int64_t>(extents[getNumber(loop)], 1) : 1;
  };
  auto countTaps = [&](const Window &window) {
    return static_cast<double>(
        llvm::divideCeilSigned(getExtent(window.tap), window.getPeriod()));
  };
  auto getPadding = [&](const Window &window) {
    int64_t positions = extents[getNumber(window.position)];
    if (ShapedType::isDynamic(positions))
      return 1.0;
    return 1 +
           ((countTaps(window) - 1) * static_cast<double>(window.getStep()) /
            static_cast<double>(positions));
  };
  double points = 1, terms = 1, padding = 1;
  for (unsigned loop : llvm::seq(space.getRank())) {
    auto extent =
        static_cast<double>(getExtent(builder.getAffineDimExpr(loop)));
    points *= extent;
    terms *= outputMap.isFunctionOfDim(loop) ? 1 : extent;
  }
  int64_t numPieces = 1;
  for (const Window &window : windows) {
    terms *= countTaps(window);
    padding *= getPadding(window);
    numPieces *= countPieces(window);
  }

  for (Window &window : windows) {
    if (points < kMinUnrolledPoints || padding <= kMaxPadding ||
        getPadding(window) == 1 ||
        terms / countTaps(window) < kMinUnrolledTerms)
      continue;
    // With no padding to save, the shorter loop makes the better taps.
    Window before = window;
    if (getExtent(window.tap) > getExtent(window.position) &&
        !window.reversedFrom) {
      std::swap(window.tap, window.position);
      std::swap(window.stride, window.dilation);
    }
    int64_t others = numPieces / countPieces(before);
    if (getExtent(window.tap) > kMaxUnrolledPieces / others ||
        !haveAllAxesRoles()) {
      window = before;
      continue;
    }
    window.isUnrolled = true;
    terms /= countTaps(before);
    padding /= getPadding(before);
    numPieces = others * getExtent(window.tap);
  }
}

void Gatherer::findPhases(Window &window) {
  if (window.isUnrolled) {
    for (int64_t tap : llvm::seq(extents[getNumber(window.tap)]))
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

void Gatherer::countRows(Window &window) {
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
    auto [number, role] = classify(expr);
    const Window &window = windows[number];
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
    auto [number, role] = classify(expr);
    const Window &window = windows[number];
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
    auto [number, role] = classify(expr);
    const Window &window = windows[number];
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
    if (extents[getNumber(window.tap)] == 1) {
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
  for (AffineExpr expr : outputMap.getResults()) {
    auto [number, role] = classify(expr);
    loops.push_back(role == Role::None ? expr : windows[number].position);
    if (role != Role::None && getPhaseLoop(number) != 0)
      loops.push_back(getPhaseLoop(number));
  }
  return loops;
}

Value Gatherer::convolve(ArrayRef<Value> padded, Piece piece) {
  SmallVector<Value> tensors;
  SmallVector<SmallVector<AffineExpr>> indices(inputs.size());
  for (auto [input, tensor, own] : llvm::zip_equal(inputs, padded, indices)) {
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
    auto [number, role] = classify(builder.getAffineDimExpr(loop));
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
    return loop == 0 ? constant(1) : lengths[getNumber(numbers[loop])];
  });
  Value sums = createZeros(builder, loc, shape, element);
  SmallVector<Index> ends = llvm::map_to_vector(windows, [&](Window &window) {
    return getOriginalExtent(window.position);
  });
  Value points = tensor::EmptyOp::create(builder, loc, lengths, element);
  Iteration each(builder, loc, IterationSpace(points));
  IRMapping mapping;
  for (auto [input, tensor, own] : llvm::zip_equal(inputs, tensors, indices))
    mapping.map(op.getMatchingBlockArgument(input),
                each.load(tensor, getMap(own)));
  Operation *addition = op.getBody()->back().getPrevNode();
  for (Operation &scalar : llvm::drop_end(*op.getBody(), 2))
    builder.clone(scalar, mapping);
  Value term = mapping.lookupOrDefault(addition->getOperand(1));

  for (auto [number, window, end] : llvm::enumerate(windows, ends)) {
    if (piece[number]->numRows == end ||
        vanishes(addition->getOperand(1), window))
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
  for (AffineExpr expr : outputMap.getResults()) {
    auto [number, role] = classify(expr);
    groups.push_back({next++});
    if (role != Role::None && getPhaseLoop(number) != 0)
      groups.back().push_back(next++);
  }
  if (next == outputMap.getNumResults())
    return phased;
  Value rows = tensor::CollapseShapeOp::create(builder, loc, phased, groups);

  SmallVector<Index> given = createExtents(builder, loc, rows), sizes = given;
  SmallVector<Index> wanted = createExtents(builder, loc, zeros);
  SmallVector<Index> origin(sizes.size(), constant(0)), offsets = origin;
  SmallVector<Index> ones(sizes.size(), constant(1));
  bool isWhole = true;
  for (auto [expr, offset, size, extent] :
       llvm::zip_equal(outputMap.getResults(), offsets, sizes, wanted)) {
    auto [number, role] = classify(expr);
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
  unrollWindows();
  SmallVector<int64_t> choices;
  for (Window &window : windows) {
    findPhases(window);
    countRows(window);
    choices.push_back(static_cast<int64_t>(window.phases.size()));
  }
  SmallVector<Value> padded = llvm::map_to_vector(
      inputs, [&](OpOperand *input) { return pad(*input); });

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
  Gatherer gatherer(builder, op);
  if (!gatherer.match())
    return scattered;
  Value gathered = gatherer.build();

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
