//===- LinalgOps.cpp - The linalg ops -------------------------------------===//

#include "Interpreter/Machine.h"
#include "Interpreter/Values/Views.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/MathExtras.h"

#include <cmath>

using namespace mlir;
using namespace topos;
using namespace topos::interpreter;

/// Runs `write`, which writes to the `outs` among `x`. A tensor among those
/// becomes a result, and a memref is written in place.
static Results writeOutputs(DestinationStyleOpInterface op, Operands x,
                            function_ref<Error()> write) {
  SmallVector<Datum *> tensors;
  for (OpOperand &output : op.getDpsInitsMutable())
    if (isa<TensorType>(output.get().getType()))
      tensors.push_back(&x[output.getOperandNumber()]);
  if (tensors.size() != op->getNumResults())
    return refuse(op);
  for (Datum *tensor : tensors)
    if (Error error = tensor->makeWritable(op))
      return error;
  if (Error error = write())
    return error;
  return Data(llvm::make_pointee_range(tensors));
}

//===----------------------------------------------------------------------===//
// Ops with indexing maps and a body
//===----------------------------------------------------------------------===//

/// A loop is as long as each axis that it alone indexes.
static Expected<Index> getLoopExtents(linalg::LinalgOp op,
                                      ArrayRef<AffineMap> maps,
                                      ArrayRef<Datum> x) {
  Index extents(op.getNumLoops(), ShapedType::kDynamic);
  for (auto [map, operand] : llvm::zip_equal(maps, x)) {
    for (auto [axis, result] : llvm::enumerate(map.getResults())) {
      auto loop = dyn_cast<AffineDimExpr>(result);
      if (!loop || !operand.isArray())
        continue;
      int64_t &extent = extents[loop.getPosition()];
      if (ShapedType::isDynamic(extent))
        extent = operand.getShape()[axis];
      if (Error error = checkExtent(op, operand.getShape()[axis], axis, extent))
        return error;
    }
  }
  if (ShapedType::isDynamicShape(extents))
    return refuse(op);
  return extents;
}

static bool isLinear(AffineMap map) {
  return llvm::all_of(map.getResults(), [](AffineExpr result) {
    auto isOther = [](AffineExpr part) {
      bool adds = !isa<AffineBinaryOpExpr>(part) ||
                  part.getKind() == AffineExprKind::Add ||
                  part.getKind() == AffineExprKind::Mul;
      return adds ? WalkResult::advance() : WalkResult::interrupt();
    };
    return result.isPureAffine() && !result.walk(isOther).wasInterrupted();
  });
}

namespace {
/// Finds the element of an operand that belongs to a point of the loops.
class Locator {
public:
  static Expected<Locator> get(Operation *op, const Array &array, AffineMap map,
                               ArrayRef<int64_t> extents) {
    Locator locator(op, array, map);
    if (isLinear(map))
      if (Error error = locator.findStrides(extents))
        return error;
    return locator;
  }

  /// Sets `position`.
  Error moveTo(ArrayRef<int64_t> point) {
    if (strides) {
      position = advance(start, *strides, point);
      return Error::success();
    }
    Expected<Index> index = applyMap(op, map, point);
    if (!index)
      return index.takeError();
    return array->locate(op, *index).moveInto(position);
  }

  const Array *array;
  int64_t position = 0;

private:
  Locator(Operation *op, const Array &array, AffineMap map)
      : array(&array), op(op), map(map) {}

  /// A linear map has its extremes at corners, so it is checked only there.
  Error findStrides(ArrayRef<int64_t> extents) {
    Index point(extents.size());
    Index origin = cantFail(applyMap(op, map, point));
    if (Error error = array->locate(op, origin).moveInto(start))
      return error;
    Index least = origin, greatest = origin, steps;
    for (auto [loop, extent] : llvm::enumerate(extents)) {
      point[loop] = 1;
      Index next = cantFail(applyMap(op, map, point));
      point[loop] = 0;
      steps.push_back(advance(array->locate(next), -1, start));
      for (size_t axis : llvm::seq(next.size())) {
        int64_t reach = advance(next[axis], -1, origin[axis]);
        int64_t &bound = (reach < 0 ? least : greatest)[axis];
        // Checking each point then finds the first that is outside.
        if (llvm::MulOverflow(reach, extent - 1, reach) ||
            llvm::AddOverflow(bound, reach, bound))
          return Error::success();
      }
    }
    strides = steps;
    if (Error error = array->locate(op, least).takeError())
      return error;
    return array->locate(op, greatest).takeError();
  }

  Operation *op;
  AffineMap map;
  int64_t start = 0;
  std::optional<Index> strides;
};

/// An operand, the block argument that gets its elements, and the yielded value
/// that replaces them. Either of the two may be null.
struct Stream {
  Locator locator;
  Datum *argument, *yielded;
};
} // namespace

static Expected<SmallVector<Stream>>
connectOperands(Machine &machine, linalg::LinalgOp op, ArrayRef<AffineMap> maps,
                ArrayRef<int64_t> extents, ArrayRef<Datum> x) {
  SmallVector<Datum *> arguments(x.size()), yielded(x.size());
  for (auto [operand, argument] : llvm::zip(op.getOpOperandsMatchingBBargs(),
                                            op.getBlock()->getArguments()))
    if (!argument.use_empty())
      arguments[operand->getOperandNumber()] = &machine[argument];
  for (auto [output, value] :
       llvm::zip(op.getDpsInitsMutable(), op.getBlock()->back().getOperands()))
    yielded[output.getOperandNumber()] = &machine[value];

  SmallVector<Stream> streams;
  for (auto [operand, map, argument, value] :
       llvm::zip_equal(x, maps, arguments, yielded)) {
    if (!operand.isArray()) {
      if (argument)
        *argument = operand;
      continue;
    }
    Expected<Locator> locator =
        Locator::get(op, operand.getArray(), map, extents);
    if (!locator)
      return locator.takeError();
    streams.push_back({std::move(*locator), argument, value});
  }
  return streams;
}

static Error runLoops(Machine &machine, linalg::LinalgOp op,
                      ArrayRef<Datum> x) {
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  if (llvm::any_of(maps, [](AffineMap map) { return map.getNumSymbols(); }))
    return refuse(op);
  Expected<Index> extents = getLoopExtents(op, maps, x);
  if (!extents || llvm::is_contained(*extents, 0))
    return extents.takeError();
  SmallVector<Stream> streams;
  if (Error error =
          connectOperands(machine, op, maps, *extents, x).moveInto(streams))
    return error;
  SmallVector<std::pair<Datum *, uint64_t>> counters;
  for (linalg::IndexOp index : op.getBlock()->getOps<linalg::IndexOp>())
    counters.emplace_back(&machine[index], index.getDim());

  const Routine &body = machine.prepare(*op.getBlock());
  for (Odometer point(*extents); point; ++point) {
    for (auto [counter, loop] : counters)
      counter->bits = makeIndex((*point)[loop]);
    for (auto &[locator, argument, yielded] : streams) {
      if (Error error = locator.moveTo(*point))
        return error;
      if (argument)
        argument->bits = locator.array->load(locator.position);
    }
    if (Error error = machine.run(body))
      return error;
    for (auto &[locator, argument, yielded] : streams)
      if (yielded)
        locator.array->store(locator.position, yielded->bits);
  }
  return Error::success();
}

//===----------------------------------------------------------------------===//
// Softmax
//===----------------------------------------------------------------------===//

template <typename T>
static void normalizeLines(const Array &input, const Array &output,
                           size_t axis) {
  FloatCodec<T> codec(cast<FloatType>(input.elementType));
  Index starts = input.shape;
  SmallVector<T> line(std::exchange(starts[axis], 1));
  for (Odometer start(starts); start; ++start) {
    T largest = -INFINITY, sum = 0;
    for (auto [i, entry] : llvm::enumerate(line)) {
      entry = codec.read(
          input.load(advance(input.locate(*start), input.strides[axis], i)));
      largest = std::fmax(largest, entry);
    }
    for (T &entry : line)
      sum += entry = std::exp(entry - largest);
    for (auto [i, entry] : llvm::enumerate(line))
      output.store(advance(output.locate(*start), output.strides[axis], i),
                   codec.write(entry / sum));
  }
}

static Error softmax(linalg::SoftmaxOp op, ArrayRef<Datum> x) {
  if (!x[0].isArray() || !x[1].isArray())
    return refuse(op);
  const Array &input = x[0].getArray(), &output = x[1].getArray();
  Type type = input.elementType;
  if (type != output.elementType ||
      !isa<BFloat16Type, Float16Type, Float32Type, Float64Type>(type))
    return refuse(op);
  if (Error error = checkShape(op, output.shape, input.shape))
    return error;
  if (input.getNumElements() != 0)
    (type.isF64() ? normalizeLines<double>
                  : normalizeLines<float>)(input, output, op.getDimension());
  return Error::success();
}

//===----------------------------------------------------------------------===//
// Packing
//===----------------------------------------------------------------------===//

/// Calls `visit` with each position of `packed`, and with the position of
/// `plain` that belongs to it. Padding has none.
template <typename Op>
static Error
matchTiles(Op op, const Array &plain, const Array &packed,
           ArrayRef<Datum> dynamicTiles, bool mayPad,
           function_ref<void(int64_t, std::optional<int64_t>)> visit) {
  Index tiles = resolve(op.getStaticInnerTiles(), dynamicTiles);
  Index tileOfAxis(plain.getRank(), 1);
  for (auto [axis, tile] : llvm::zip_equal(op.getInnerDimsPos(), tiles)) {
    if (Error error = checkPositive(op, "tile", tile))
      return error;
    if (!mayPad && plain.shape[axis] % tile != 0)
      return failAt(op, "extent " + Twine(plain.shape[axis]) +
                            " is no multiple of its tile");
    tileOfAxis[axis] = tile;
  }

  // Each axis of `packed` moves along one of `plain`, by some step.
  Index axes(op.getOuterDimsPerm()), steps, shape;
  if (axes.empty())
    llvm::append_range(axes, llvm::seq(plain.getRank()));
  for (int64_t axis : axes) {
    steps.push_back(tileOfAxis[axis]);
    shape.push_back(llvm::divideCeilSigned(plain.shape[axis], steps.back()));
  }
  llvm::append_range(axes, op.getInnerDimsPos());
  steps.resize(axes.size(), 1);
  shape.append(tiles);
  if (Error error = checkShape(op, packed.shape, shape))
    return error;

  for (Odometer at(shape); at; ++at) {
    Index index(plain.getRank());
    for (auto [axis, step, count] : llvm::zip_equal(axes, steps, *at))
      index[axis] += step * count;
    bool isInside = llvm::equal(index, plain.shape, std::less<>());
    visit(packed.locate(*at),
          isInside ? std::optional(plain.locate(index)) : std::nullopt);
  }
  return Error::success();
}

static Error pack(linalg::PackOp op, ArrayRef<Datum> x) {
  const Array &plain = x[0].getArray(), &packed = x[1].getArray();
  bool pads = op.getPaddingValue() != nullptr;
  return matchTiles(op, plain, packed, x.drop_front(2 + pads), pads,
                    [&](int64_t to, std::optional<int64_t> from) {
                      packed.store(to, from ? plain.load(*from) : x[2].bits);
                    });
}

static Error unpack(linalg::UnPackOp op, ArrayRef<Datum> x) {
  const Array &packed = x[0].getArray(), &plain = x[1].getArray();
  return matchTiles(op, plain, packed, x.drop_front(2), /*mayPad=*/true,
                    [&](int64_t from, std::optional<int64_t> to) {
                      if (to)
                        plain.store(*to, packed.load(from));
                    });
}

Results interpreter::runLinalgOp(Machine &machine, Operation *op, Operands x) {
  if (!isa<linalg::LinalgOp, linalg::SoftmaxOp, linalg::PackOp,
           linalg::UnPackOp>(op))
    return refuse(op);
  return writeOutputs(cast<DestinationStyleOpInterface>(op), x, [&] {
    return TypeSwitch<Operation *, Error>(op)
        .Case([&](linalg::SoftmaxOp op) { return softmax(op, x); })
        .Case([&](linalg::PackOp op) { return pack(op, x); })
        .Case([&](linalg::UnPackOp op) { return unpack(op, x); })
        .Default([&](Operation *op) {
          return runLoops(machine, cast<linalg::LinalgOp>(op), x);
        });
  });
}
