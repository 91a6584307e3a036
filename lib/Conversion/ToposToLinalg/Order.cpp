//===- Order.cpp - Lowers sorting and scans -------------------------------===//

#include "Conversion/ToposToLinalg/Loops.h"
#include "Conversion/ToposToLinalg/Lowerings.h"

using namespace mlir;
using namespace topos;
using namespace topos::lowering;
using arith::CmpIPredicate;

/// `x` as [outer, extent, inner] around `axis`, in the compute type.
static Value viewAround(LinalgBuilder &b, Value x, int64_t axis) {
  Lengths lengths = b.getShape(x);
  ArrayRef<Length> shape = lengths;
  return b.reshape(b.round(x, getComputeType(getElementTypeOrSelf(x))),
                   {getVolume(shape.take_front(axis)), shape[axis],
                    getVolume(shape.drop_front(axis + 1))});
}

//===----------------------------------------------------------------------===//
// Scans
//===----------------------------------------------------------------------===//

/// The operands are the factors, if there are any, and the terms.
template <typename Op>
static Value scan(LinalgBuilder &b, Op op, ValueRange x) {
  Values operands = llvm::map_to_vector(
      x, [&](Value operand) { return viewAround(b, operand, op.getAxis()); });
  Length extent = b.getResultShape()[op.getAxis()];
  unsigned terms = x.size() - 1;
  bool isFloat = b.getResultElement().isFloat();

  Value zero = b.index(0), one = b.index(1), end = b.index(extent);
  Value last = b.index(extent - 1), firstEnd = b.index(extent.atMost(1));

  auto scanStrip = [&](Value, StripReader read, Value strip) {
    auto begin = [&](Value, ValueRange held) -> Values {
      Value start = op.getReverse() ? last : zero, first = read(terms, start);
      return {writeRow(b, first, held[0], {zero, start, zero}), first};
    };
    RankedTensorType type = getTensorType(strip);
    Value unset = arith::ConstantOp::create(
        b, b.getZeroAttr(
               VectorType::get(type.getDimSize(2), type.getElementType())));
    Values begun = extent.isStatic()
                       ? begin(zero, strip)
                       : repeat(b, zero, firstEnd, {strip, unset}, begin);
    auto step = [&](Value i, ValueRange held) -> Values {
      Value row = op.getReverse() ? arith::SubIOp::create(b, last, i) : i;
      Value y = held[1];
      if (terms != 0)
        y = isFloat ? Value(arith::MulFOp::create(b, read(0, row), y))
                    : arith::MulIOp::create(b, read(0, row), y);
      y = b.add(y, read(terms, row));
      return {writeRow(b, y, held[0], {zero, row, zero}), y};
    };
    return repeat(b, one, end, begun, step)[0];
  };
  Value sums = buildInStrips(
      b, operands, /*cycles=*/4 * extent.getStaticOr(kUsualLine), scanStrip);
  return b.round(b.reshape(sums, b.getResultShape()), b.getResultElement());
}

//===----------------------------------------------------------------------===//
// Sorting
//===----------------------------------------------------------------------===//

/// An unsigned integer whose order is the one that `op` asks for.
static Value getKey(LinalgBuilder &b, ArgsortOp op, Value x) {
  unsigned width = x.getType().getIntOrFloatBitWidth();
  Type type = b.getIntegerType(width);
  auto constant = [&](const APInt &bits) {
    return b.integer(type, bits.getSExtValue());
  };
  Value greatest = constant(APInt::getSignedMaxValue(width));
  if (auto real = dyn_cast<FloatType>(x.getType())) {
    Value bits = arith::BitcastOp::create(b, type, x),
          zero = b.integer(type, 0);
    Value size = arith::AndIOp::create(b, bits, greatest);
    Value isNegative = arith::CmpIOp::create(b, CmpIPredicate::slt, bits, zero);
    x = arith::SelectOp::create(b, isNegative,
                                arith::SubIOp::create(b, zero, size), size);
    Value isNaN = arith::CmpIOp::create(
        b, CmpIPredicate::sgt, size,
        constant(APFloat::getInf(real.getFloatSemantics()).bitcastToAPInt()));
    x = arith::SelectOp::create(b, isNaN, greatest, x);
  }
  return arith::XOrIOp::create(
      b, x,
      op.getDescending() ? greatest : constant(APInt::getSignMask(width)));
}

namespace {
/// Sorts one line. Each algorithm gives a tensor of positions, in order.
struct LineSorter {
  /// Keeps the least `count` so far in order, which most entries are too large
  /// to enter.
  Value insert(int64_t count) const;
  /// Sorts by each digit of the keys in turn, from the lowest.
  Value distribute() const;

  Value get(Value tensor, Value at) const {
    return tensor::ExtractOp::create(b, tensor, at);
  }
  Value set(Value tensor, Value at, Value x) const {
    return tensor::InsertOp::create(b, x, tensor, at);
  }
  Value toI32(Value position) const {
    return arith::IndexCastOp::create(b, b.getI32Type(), position);
  }
  Values allocateEntries(const Length &count) const {
    return {allocate(b, count, keyType), allocate(b, count, b.getI32Type())};
  }

  LinalgBuilder &b;
  Length extent;
  Type keyType;
  function_ref<Value(Value)> readKey;
};
} // namespace

Value LineSorter::insert(int64_t count) const {
  Value zero = b.index(0), one = b.index(1), last = b.index(count - 1);
  // Puts an entry at `place`, or as much earlier as it belongs.
  auto sink = [&](ValueRange entries, Value place, Value key,
                  Value position) -> Values {
    Values starts = {entries[0], entries[1], place};
    auto test = [&](OpBuilder &, Location, ValueRange held) {
      Value before = arith::MaxSIOp::create(
          b, arith::SubIOp::create(b, held[2], one), zero);
      Value isLess = arith::CmpIOp::create(b, CmpIPredicate::ult, key,
                                           get(held[0], before));
      Value hasRoom =
          arith::CmpIOp::create(b, CmpIPredicate::ne, held[2], zero);
      scf::ConditionOp::create(b, arith::AndIOp::create(b, hasRoom, isLess),
                               held);
    };
    auto shift = [&](OpBuilder &, Location, ValueRange held) {
      Value before = arith::SubIOp::create(b, held[2], one);
      scf::YieldOp::create(
          b, Values{set(held[0], held[2], get(held[0], before)),
                    set(held[1], held[2], get(held[1], before)), before});
    };
    ValueRange held = scf::WhileOp::create(b, ValueRange(starts).getTypes(),
                                           starts, test, shift)
                          .getResults();
    return {set(held[0], held[2], key), set(held[1], held[2], toI32(position))};
  };

  Values entries = allocateEntries(count);
  entries[0] = set(entries[0], zero, readKey(zero));
  entries = repeat(b, count, entries, [&](Value i, ValueRange held) {
    return sink(held, i, readKey(i), i);
  });

  // What is greater than all of the last `count` cannot stay. Otherwise each
  // entry of a line that is in reverse order would enter.
  Value tail = b.index(extent - count), end = b.index(extent);
  Value limit =
      repeat(b, tail, end, b.integer(keyType, 0),
             [&](Value i, ValueRange held) -> Values {
               return {arith::MaxUIOp::create(b, held[0], readKey(i))};
             })[0];
  auto offer = [&](Value i, ValueRange held) -> Values {
    Value key = readKey(i);
    Value isLess =
        arith::CmpIOp::create(b, CmpIPredicate::ult, key, get(held[0], last));
    Value mayStay = arith::CmpIOp::create(b, CmpIPredicate::ule, key, limit);
    auto enter = [&](OpBuilder &, Location) {
      scf::YieldOp::create(b, sink(held, last, key, i));
    };
    auto pass = [&](OpBuilder &, Location) { scf::YieldOp::create(b, held); };
    Value enters = arith::AndIOp::create(b, isLess, mayStay);
    return scf::IfOp::create(b, enters, enter, pass).getResults();
  };
  return repeat(b, b.index(count), end, entries, offer)[1];
}

Value LineSorter::distribute() const {
  // A pass visits each bucket too, so there should be fewer of those than keys.
  int64_t digitBits = extent.getStaticOr(kUsualLine) >= 4096 ? 11 : 8,
          buckets = int64_t{1} << digitBits;
  Value zero = b.integer(b.getI32Type(), 0), one = b.integer(b.getI32Type(), 1);
  Values from =
      repeat(b, extent, allocateEntries(extent),
             [&](Value i, ValueRange held) -> Values {
               return {set(held[0], i, readKey(i)), set(held[1], i, toI32(i))};
             });
  Values to = allocateEntries(extent);
  Value places = allocate(b, Length(buckets), b.getI32Type());

  for (int64_t bit = 0; bit < keyType.getIntOrFloatBitWidth();
       bit += digitBits) {
    // Returns the place of a key's bucket, and moves that on.
    auto claim = [&](Value &counts, Value key) {
      Value high = arith::ShRUIOp::create(b, key, b.integer(keyType, bit));
      Value digit = b.toIndex(
          arith::AndIOp::create(b, high, b.integer(keyType, buckets - 1)));
      Value place = get(counts, digit);
      counts = set(counts, digit, b.add(place, one));
      return place;
    };
    places =
        repeat(b, buckets, places, [&](Value i, ValueRange held) -> Values {
          return {set(held[0], i, zero)};
        })[0];
    places = repeat(b, extent, places, [&](Value i, Values held) {
      claim(held[0], get(from[0], i));
      return held;
    })[0];
    places = repeat(b, buckets, {places, zero},
                    [&](Value i, ValueRange held) -> Values {
                      Value end = b.add(held[1], get(held[0], i));
                      return {set(held[0], i, held[1]), end};
                    })[0];
    to = repeat(
        b, extent, {to[0], to[1], places}, [&](Value i, Values held) -> Values {
          Value key = get(from[0], i), place = b.toIndex(claim(held[2], key));
          return {set(held[0], place, key),
                  set(held[1], place, get(from[1], i)), held[2]};
        });
    places = to.pop_back_val();
    std::swap(from, to);
  }
  return from[1];
}

/// Up to this count, insertion is the quicker for entries in no special order.
constexpr int64_t kMostInserted = 64;

static Value argsort(LinalgBuilder &b, ArgsortOp op, ValueRange x) {
  Value lines = viewAround(b, x[0], op.getAxis());
  Lengths shape = b.getShape(lines);
  Length count = b.getResultShape()[op.getAxis()];
  Length extent = std::exchange(shape[1], count);
  bool inserts = count.isStatic() && count.getEntry() <= kMostInserted;

  auto sortLine = [&](Value outer, Value inner, ValueRange part) {
    auto readKey = [&](Value i) {
      return getKey(
          b, op,
          tensor::ExtractOp::create(b, lines, ValueRange{outer, i, inner}));
    };
    LineSorter sorter{
        b, extent,
        b.getIntegerType(getTensorType(lines).getElementTypeBitWidth()),
        readKey};
    Value order =
              inserts ? sorter.insert(count.getEntry()) : sorter.distribute(),
          zero = b.index(0);
    return repeat(b, count, part, [&](Value i, ValueRange held) -> Values {
      return {tensor::InsertOp::create(b, sorter.get(order, i), held[0],
                                       ValueRange{zero, i, zero})};
    });
  };
  int64_t line = extent.getStaticOr(kUsualLine);
  int64_t cycles =
      inserts ? 3 * line + count.getEntry() * count.getEntry() : 24 * line;
  Value order = buildInParts(b, b.empty(shape, b.getI32Type()), /*width=*/1,
                             cycles, sortLine)[0];
  return b.reshape(order, b.getResultShape());
}

void lowering::addOrder(const Lowerings &lowerings) {
  lowerings.add(argsort);
  lowerings.add(scan<CumsumOp>);
  lowerings.add(scan<RecurrenceOp>);
}
