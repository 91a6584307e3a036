//===- Sources.cpp - Lowers constants and random numbers ------------------===//

#include "Conversion/ToposToLinalg/Lowerings.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

#include <array>
#include <cmath>
#include <utility>

using namespace mlir;
using namespace topos;
using namespace topos::lowering;

namespace {
/// Builds the scalar code of the Philox4x32-10 generator.
class Philox {
public:
  Philox(LinalgBuilder &b, Value key0, Value key1)
      : b(b), i32(b.getI32Type()), i64(b.getI64Type()), key{key0, key1} {}

  /// Element `position`, an i64, of the stream of words of `width` bits.
  Value getBits(Value position, unsigned width) {
    std::array<Value, 4> block =
        encrypt(shiftRight(position, width == 32 ? 2 : 1));
    Value isOdd = testBit(position, 0);
    if (width == 64) {
      Value low = choose(isOdd, block[2], block[0]);
      return join(low, choose(isOdd, block[3], block[1]));
    }
    Value early = choose(isOdd, block[1], block[0]);
    Value late = choose(isOdd, block[3], block[2]);
    return choose(testBit(position, 1), late, early);
  }

  Value shiftRight(Value value, int64_t amount) {
    return arith::ShRUIOp::create(b, value, b.integer(value.getType(), amount));
  }

private:
  std::array<Value, 4> encrypt(Value counter) {
    auto [low, high] = split(counter);
    Value zero = b.integer(i32, 0);
    std::array<Value, 4> block = {low, high, zero, zero};
    for (int64_t round = 0; round < 10; ++round) {
      auto [low0, high0] = multiply(block[0], 0xD2511F53);
      auto [low2, high2] = multiply(block[2], 0xCD9E8D57);
      block = {mix(high2, block[1], key[0], round * 0x9E3779B9), low2,
               mix(high0, block[3], key[1], round * 0xBB67AE85), low0};
    }
    return block;
  }

  Value mix(Value high, Value word, Value keyWord, int64_t bump) {
    Value roundKey = b.add(keyWord, b.integer(i32, bump));
    return arith::XOrIOp::create(b, arith::XOrIOp::create(b, high, word),
                                 roundKey);
  }

  /// The low and the high word of a product.
  std::pair<Value, Value> multiply(Value word, int64_t factor) {
    Value wide = arith::ExtUIOp::create(b, i64, word);
    return split(arith::MulIOp::create(b, wide, b.integer(i64, factor)));
  }

  std::pair<Value, Value> split(Value wide) {
    return {arith::TruncIOp::create(b, i32, wide),
            arith::TruncIOp::create(b, i32, shiftRight(wide, 32))};
  }

  Value join(Value low, Value high) {
    high = arith::ExtUIOp::create(b, i64, high);
    high = arith::ShLIOp::create(b, high, b.integer(i64, 32));
    return arith::OrIOp::create(b, high, arith::ExtUIOp::create(b, i64, low));
  }

  Value testBit(Value value, int64_t bit) {
    return arith::TruncIOp::create(b, b.getI1Type(), shiftRight(value, bit));
  }

  Value choose(Value condition, Value onTrue, Value onFalse) {
    return arith::SelectOp::create(b, condition, onTrue, onFalse);
  }

  LinalgBuilder &b;
  Type i32, i64;
  std::array<Value, 2> key;
};
} // namespace

/// The row-major position, as an i64, of the element that a generic is at.
static Value getPosition(LinalgBuilder &b, ValueRange shape) {
  Value position = b.index(0);
  for (auto [axis, extent] : llvm::enumerate(shape)) {
    position = arith::MulIOp::create(b, position, extent);
    position = b.add(position, linalg::IndexOp::create(b, axis));
  }
  return arith::IndexCastOp::create(b, b.getI64Type(), position);
}

static Value generateRandom(LinalgBuilder &b, RandomOp, ValueRange key) {
  auto shape =
      llvm::map_to_vector(b.getResultShape(), [&](const Length &extent) {
        return b.index(extent);
      });
  auto getKeyWord = [&](int64_t word) -> LinalgBuilder::Access {
    Value slice = b.extractWindow(key[0], /*axis=*/0, b.getIndexAttr(word));
    return {b.reshape(slice, {}),
            AffineMap::get(shape.size(), /*symbolCount=*/0, b.getContext())};
  };
  Type element = b.getResultElement();
  Type wide = getComputeType(element);
  unsigned width = wide.getIntOrFloatBitWidth();
  return b.map({getKeyWord(0), getKeyWord(1)}, [&](ValueRange words) {
    Philox philox(b, words[0], words[1]);
    Value bits = philox.getBits(getPosition(b, shape), width);
    if (!element.isFloat())
      return bits;
    // Every step is exact, since the type has room for this many bits.
    auto precision =
        static_cast<int>(cast<FloatType>(element).getFPMantissaWidth());
    Value whole = arith::SIToFPOp::create(
        b, wide, philox.shiftRight(bits, width - precision));
    Value unit = b.constant(wide, std::ldexp(1, -precision));
    return b.cast(arith::MulFOp::create(b, whole, unit), element);
  });
}

void lowering::addSources(const Lowerings &lowerings) {
  lowerings.add([](LinalgBuilder &b, LeafOp op, ValueRange) {
    return arith::ConstantOp::create(b, lowerElements(op.getValue()));
  });
  lowerings.add([](LinalgBuilder &b, IotaOp op, ValueRange) {
    return b.map({}, [&](ValueRange) {
      return arith::IndexCastOp::create(b, op.getElementType(),
                                        linalg::IndexOp::create(b, 0));
    });
  });
  lowerings.add(generateRandom);
}
