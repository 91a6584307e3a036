//===- Vectors.cpp - Moves vectors to, from and among registers -----------===//

#include "Codegen/Emit/Vectors.h"

#include "Codegen/CostModel.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

Type Lanes::getType(Type element) const {
  return width == 1 ? element : VectorType::get(width, element);
}

Type kernel::getStorageType(Type type) {
  return type.isInteger(1) ? IntegerType::get(type.getContext(), 8) : type;
}

Value kernel::broadcast(ImplicitLocOpBuilder &builder, Value value,
                        int64_t width) {
  if (width == 1 || isa<VectorType>(value.getType()))
    return value;
  return builder.createOrFold<vector::BroadcastOp>(
      VectorType::get(width, value.getType()), value);
}

Value kernel::createRamp(ImplicitLocOpBuilder &builder, Type type,
                         int64_t width, const Size &stride) {
  if (!stride.isStatic())
    return arith::MulIOp::create(
        builder, createRamp(builder, type, width, 1),
        broadcast(builder, Index(stride).materialize(builder), width));
  SmallVector<Attribute> values;
  for (int64_t lane : llvm::seq(width))
    values.push_back(builder.getIntegerAttr(type, lane * stride.getStatic()));
  return arith::ConstantOp::create(
      builder, DenseElementsAttr::get(VectorType::get(width, type), values));
}

Value kernel::multiplyAdd(ImplicitLocOpBuilder &builder, Value a, Value b,
                          Value sum, bool usesFma) {
  if (getElementTypeOrSelf(a).isInteger())
    return arith::AddFOp::create(builder, sum, DotOp::create(builder, a, b));
  if (usesFma)
    return math::FmaOp::create(builder, a, b, sum);
  return arith::AddFOp::create(builder, sum,
                               arith::MulFOp::create(builder, a, b));
}

Value kernel::createMask(ImplicitLocOpBuilder &builder, Lanes lanes) {
  if (lanes.limit) {
    // A limit is less than a tile.
    Type narrow = builder.getI32Type();
    Value limit = arith::IndexCastOp::create(builder, narrow, lanes.limit);
    return arith::CmpIOp::create(builder, arith::CmpIPredicate::slt,
                                 createRamp(builder, narrow, lanes.width, 1),
                                 broadcast(builder, limit, lanes.width));
  }
  SmallVector<bool> used(lanes.count, true);
  used.resize(lanes.width, false);
  return arith::ConstantOp::create(builder, builder.getBoolVectorAttr(used));
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

static Value getLaneOffsets(ImplicitLocOpBuilder &builder,
                            const Address &address, int64_t width) {
  // Narrow offsets let one instruction gather a whole register.
  bool isNarrow = !address.offsets && address.stride.isStatic() &&
                  llvm::isInt<32>(address.stride.getStatic() * width);
  Value ramp = createRamp(
      builder, isNarrow ? Type(builder.getI32Type()) : builder.getIndexType(),
      width, address.stride);
  return address.offsets
             ? builder.createOrFold<arith::AddIOp>(address.offsets, ramp)
             : ramp;
}

static Value shift(ImplicitLocOpBuilder &builder, Value base,
                   const Size &distance) {
  return builder.createOrFold<arith::AddIOp>(
      base, Index(distance).materialize(builder));
}

static Value loadContiguous(ImplicitLocOpBuilder &builder, Value buffer,
                            Value base, Lanes lanes) {
  auto type = VectorType::get(lanes.width, getElementTypeOrSelf(buffer));
  if (lanes.isFull())
    return vector::LoadOp::create(builder, type, buffer, base);
  return vector::MaskedLoadOp::create(
      builder, type, buffer, base, createMask(builder, lanes),
      arith::ConstantOp::create(builder, builder.getZeroAttr(type)));
}

/// Where the vectors begin that cover `length` elements. The last one overlaps
/// its neighbour, which spares it a mask.
static SmallVector<int64_t> coverWithVectors(int64_t length, int64_t width) {
  SmallVector<int64_t> begins;
  for (int64_t begin = 0; begin + width < length; begin += width)
    begins.push_back(begin);
  begins.push_back(std::max<int64_t>(length - width, 0));
  return begins;
}

/// Loads all that lies between the first lane and the last, and picks the
/// lanes.
static Value loadAndShuffle(ImplicitLocOpBuilder &builder,
                            const Address &address, Lanes lanes) {
  int64_t stride = address.stride.getStatic(),
          reach = (lanes.count - 1) * stride;
  int64_t lowest = std::min<int64_t>(reach, 0), length = std::abs(reach) + 1;
  Value result;
  for (int64_t begin : coverWithVectors(length, lanes.width)) {
    Value piece = loadContiguous(
        builder, address.buffer, shift(builder, address.base, lowest + begin),
        {lanes.width, std::min(lanes.width, length - begin)});
    auto mask = llvm::to_vector(llvm::seq(lanes.width));
    for (int64_t lane : llvm::seq(lanes.count)) {
      int64_t source = (lane * stride) - lowest - begin;
      if (source >= 0 && source < lanes.width)
        mask[lane] = lanes.width + source;
    }
    result = vector::ShuffleOp::create(builder, result ? result : piece, piece,
                                       mask);
  }
  return result;
}

Value kernel::loadLanes(ImplicitLocOpBuilder &builder, const Address &address,
                        Lanes lanes) {
  if (lanes.width == 1)
    return memref::LoadOp::create(builder, address.buffer, address.base);
  if (!address.offsets && (address.stride == 1 || lanes.count == 1))
    return loadContiguous(builder, address.buffer, address.base, lanes);
  if (!address.offsets && !lanes.limit &&
      isAtMost(address.stride.getMagnitude(), cost::kMaxShuffledStride))
    return loadAndShuffle(builder, address, lanes);
  auto type =
      VectorType::get(lanes.width, getElementTypeOrSelf(address.buffer));
  return vector::GatherOp::create(
      builder, type, address.buffer, address.base,
      getLaneOffsets(builder, address, lanes.width), createMask(builder, lanes),
      arith::ConstantOp::create(builder, builder.getZeroAttr(type)));
}

/// Stores the first `count` lanes in runs whose lengths are powers of two.
static void storeInPieces(ImplicitLocOpBuilder &builder, Value value,
                          const Address &address, int64_t count) {
  for (int64_t done = 0; done < count;) {
    auto size = static_cast<int64_t>(
        llvm::bit_floor(static_cast<uint64_t>(count - done)));
    Value piece = size == 1
                      ? Value(vector::ExtractOp::create(builder, value, done))
                      : vector::ShuffleOp::create(
                            builder, value, value,
                            llvm::to_vector(llvm::seq(done, done + size)));
    storeLanes(builder, piece,
               {address.buffer, shift(builder, address.base, done)},
               {size, size});
    done += size;
  }
}

/// Puts the lanes of `value` into the vectors that cover `length` elements.
static void blendAndStore(ImplicitLocOpBuilder &builder, Value value,
                          const Address &address, int64_t length) {
  auto type = cast<VectorType>(value.getType());
  int64_t width = type.getNumElements(), stride = address.stride.getStatic();
  // All loads come first, since one would wait for a store that it overlaps.
  SmallVector<std::pair<Value, Value>> pieces;
  for (int64_t begin : coverWithVectors(length, width)) {
    Value base = shift(builder, address.base, begin);
    Value held = vector::LoadOp::create(builder, type, address.buffer, base);
    auto mask = llvm::to_vector(llvm::seq(width));
    for (int64_t &lane : mask)
      if ((begin + lane) % stride == 0)
        lane = width + ((begin + lane) / stride);
    pieces.emplace_back(vector::ShuffleOp::create(builder, held, value, mask),
                        base);
  }
  for (auto [piece, base] : pieces)
    vector::StoreOp::create(builder, piece, address.buffer, base);
}

void kernel::storeLanes(ImplicitLocOpBuilder &builder, Value value,
                        const Address &address, Lanes lanes) {
  if (lanes.width == 1) {
    memref::StoreOp::create(builder, value, address.buffer, address.base);
  } else if (address.offsets || (lanes.limit && address.stride != 1)) {
    vector::ScatterOp::create(builder, Type(), address.buffer, address.base,
                              getLaneOffsets(builder, address, lanes.width),
                              createMask(builder, lanes), value);
  } else if (Size length = ((lanes.count - 1) * address.stride) + 1;
             address.blends && length.getStatic() >= lanes.width) {
    blendAndStore(builder, value, address, length.getStatic());
  } else if (address.stride != 1 || lanes.count == 1) {
    // Scatter instructions are no faster than this, where they exist at all.
    // With AVX-512, LLVM 22 stores a single masked lane at the width that it
    // had before a truncation, and so overwrites its neighbours.
    for (int64_t lane : llvm::seq(lanes.count))
      memref::StoreOp::create(
          builder, vector::ExtractOp::create(builder, value, lane),
          address.buffer, shift(builder, address.base, lane * address.stride));
  } else if (lanes.isFull()) {
    vector::StoreOp::create(builder, value, address.buffer, address.base);
  } else if (!lanes.limit && lanes.width <= cost::kMaxUnmaskedLanes) {
    storeInPieces(builder, value, address, lanes.count);
  } else {
    vector::MaskedStoreOp::create(builder, address.buffer, address.base,
                                  createMask(builder, lanes), value);
  }
}

//===----------------------------------------------------------------------===//
// Shuffles
//===----------------------------------------------------------------------===//

std::pair<Value, Value> kernel::swapRuns(ImplicitLocOpBuilder &builder, Value a,
                                         Value b, int64_t size) {
  int64_t width = cast<VectorType>(a.getType()).getNumElements();
  SmallVector<int64_t> even, odd;
  for (int64_t lane : llvm::seq(width)) {
    even.push_back((lane & size) ? width + lane - size : lane);
    odd.push_back(even.back() + size);
  }
  return {vector::ShuffleOp::create(builder, a, b, even),
          vector::ShuffleOp::create(builder, a, b, odd)};
}

/// Lane i of the result is lane `pick(i)` of `a` and `b` together.
static Value shuffle(ImplicitLocOpBuilder &builder, Value a, Value b,
                     function_ref<int64_t(int64_t)> pick) {
  int64_t width = cast<VectorType>(a.getType()).getNumElements();
  return vector::ShuffleOp::create(builder, a, b,
                                   llvm::map_to_vector(llvm::seq(width), pick));
}

/// Lane i of the result is lane i of `vectors[pick(i)]`.
static Value blend(ImplicitLocOpBuilder &builder, ValueRange vectors,
                   function_ref<int64_t(int64_t)> pick) {
  Value result = vectors.front();
  int64_t width = cast<VectorType>(result.getType()).getNumElements();
  for (int64_t next : llvm::seq<int64_t>(1, llvm::range_size(vectors)))
    result = shuffle(builder, result, vectors[next], [&](int64_t lane) {
      return pick(lane) == next ? width + lane : lane;
    });
  return result;
}

/// Where `count` rows alternate, the element of `row` that `lane` of some
/// vector holds. There is just one if `count` is odd, so blends can collect the
/// row.
static int64_t findPosition(int64_t row, int64_t lane, int64_t count,
                            int64_t width) {
  while (lane % count != row)
    lane += width;
  return lane;
}

Values kernel::interleave(ImplicitLocOpBuilder &builder, ValueRange rows) {
  auto count = static_cast<int64_t>(rows.size());
  int64_t width = cast<VectorType>(rows.front().getType()).getNumElements();
  if (count == 1)
    return rows;
  Values runs;
  if (count % 2 == 0) {
    Values halves[2];
    for (auto [number, row] : llvm::enumerate(rows))
      halves[number % 2].push_back(row);
    Values evens = interleave(builder, halves[0]);
    for (auto [even, odd] : llvm::zip(evens, interleave(builder, halves[1])))
      for (int64_t first : {int64_t{0}, width / 2})
        runs.push_back(shuffle(builder, even, odd, [&](int64_t lane) {
          return first + (lane / 2) + (lane % 2 * width);
        }));
    return runs;
  }
  Values placed;
  for (int64_t row : llvm::seq(count))
    placed.push_back(shuffle(builder, rows[row], rows[row], [&](int64_t lane) {
      return findPosition(row, lane, count, width) / count;
    }));
  for (int64_t run : llvm::seq(count))
    runs.push_back(blend(builder, placed, [&](int64_t lane) {
      return ((run * width) + lane) % count;
    }));
  return runs;
}

Values kernel::deinterleave(ImplicitLocOpBuilder &builder, ValueRange runs) {
  auto count = static_cast<int64_t>(runs.size());
  int64_t width = cast<VectorType>(runs.front().getType()).getNumElements();
  if (count == 1)
    return runs;
  Values rows(count);
  if (count % 2 == 0) {
    for (int64_t parity : {0, 1}) {
      Values half;
      for (int64_t run = 0; run < count; run += 2)
        half.push_back(
            shuffle(builder, runs[run], runs[run + 1],
                    [&](int64_t lane) { return (2 * lane) + parity; }));
      for (auto [number, row] : llvm::enumerate(deinterleave(builder, half)))
        rows[(2 * number) + parity] = row;
    }
    return rows;
  }
  for (int64_t row : llvm::seq(count)) {
    Value placed = blend(builder, runs, [&](int64_t lane) {
      return findPosition(row, lane, count, width) / width;
    });
    rows[row] = shuffle(builder, placed, placed, [&](int64_t column) {
      return ((column * count) + row) % width;
    });
  }
  return rows;
}

Values kernel::transpose(ImplicitLocOpBuilder &builder, Values rows) {
  auto width = static_cast<int64_t>(rows.size());
  // Within 128 bits, one instruction alternates the lanes of two vectors.
  Type element = getElementTypeOrSelf(rows.front());
  int64_t run = std::min<int64_t>(width, getStorageBytes(element) == 8 ? 2 : 4);
  for (int64_t size = width / 2; size >= run; size /= 2)
    for (int64_t row : llvm::seq(width))
      if (!(row & size))
        std::tie(rows[row], rows[row + size]) =
            swapRuns(builder, rows[row], rows[row + size], size);
  for (int64_t done = 1; done < run; done *= 2) {
    Values next;
    for (int64_t row : llvm::seq(width)) {
      int64_t first = (row / run * run) + (row % run / 2);
      next.push_back(shuffle(
          builder, rows[first], rows[first + (run / 2)], [&](int64_t lane) {
            int64_t half = (lane / run * run) + (row % 2 * run / 2);
            return half + (lane % run / 2) + (lane % 2 * width);
          }));
    }
    rows = std::move(next);
  }
  return rows;
}

/// Combines the halves of `vector`, until it has only so many `lanes`.
static Value foldHalves(ImplicitLocOpBuilder &builder, Value vector,
                        int64_t lanes, Combine combine) {
  int64_t width = cast<VectorType>(vector.getType()).getNumElements();
  for (int64_t half = width / 2; half >= lanes; half /= 2) {
    auto take = [&](int64_t begin) -> Value {
      return vector::ShuffleOp::create(
          builder, vector, vector,
          llvm::to_vector(llvm::seq(begin, begin + half)));
    };
    Value low = take(0);
    vector = combine(low, take(half));
  }
  return vector;
}

Value kernel::reduceRows(ImplicitLocOpBuilder &builder, Values rows,
                         Combine combine) {
  for (size_t size = rows.size() / 2; size != 0; size /= 2) {
    for (size_t row = 0; row < size; ++row) {
      auto [even, odd] = swapRuns(builder, rows[row], rows[row + size],
                                  static_cast<int64_t>(size));
      rows[row] = combine(even, odd);
    }
  }
  return foldHalves(builder, rows.front(), static_cast<int64_t>(rows.size()),
                    combine);
}

Value kernel::reduceLanes(ImplicitLocOpBuilder &builder, Value vector,
                          Combine combine) {
  return vector::ExtractOp::create(builder,
                                   foldHalves(builder, vector, 1, combine), 0);
}
