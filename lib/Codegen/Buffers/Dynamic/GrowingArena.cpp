//===- GrowingArena.cpp - Places for buffers of run-time sizes ------------===//

#include "Codegen/Buffers/Dynamic/GrowingArena.h"

#include "Codegen/IR/KernelOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace topos::kernel;

/// Sums of such sizes do not overflow, and no machine has this much.
constexpr int64_t kMaxFactor = int64_t{1} << 32;
constexpr double kMaxBytes = 0x1p56;

/// Offsets must be whole cache lines. From this factor on, it is rounded up for
/// that, and below it the number of units is.
constexpr int64_t kMinRoundedFactor = 16 * kBufferAlignment;

std::optional<Growth> Growth::of(Type element, ArrayRef<OpFoldResult> shape) {
  Size units = 1;
  uint64_t factor = getStorageBytes(element);
  for (OpFoldResult size : shape) {
    Size extent = Size::of(size);
    int64_t constant = extent.isStatic() ? extent.getStatic()
                                         : extent.getSymbolicTerms()[0].factor;
    if (constant < 1)
      return std::nullopt;
    factor = llvm::SaturatingMultiply<uint64_t>(factor, constant);
    units *= extent.getQuotient(constant);
  }
  if (factor > kMaxFactor)
    return std::nullopt;
  return Growth{static_cast<int64_t>(factor), units};
}

void GrowingArena::add(const Growth &size, int64_t first, int64_t last) {
  bool isFine =
      size.bytes % kBufferAlignment != 0 && size.bytes < kMinRoundedFactor;
  int64_t granule = isFine ? kBufferAlignment : 1;
  Group *group = llvm::find_if(groups, [&](const Group &known) {
    return known.unit == size.units && known.granule == granule;
  });
  if (group == groups.end())
    group = &groups.emplace_back(Group{size.units, granule});
  auto bytes = static_cast<int64_t>(
      llvm::alignTo(size.bytes * granule, kBufferAlignment));
  group->numbers.push_back(numBuffers++);
  group->places.push_back(
      {bytes, first, last, group->arena.allocate(bytes, first, last)});
}

GrowingArena::Layout
GrowingArena::lay(ImplicitLocOpBuilder &b, int64_t start,
                  function_ref<Value(Value)> translate) const {
  auto index = [&](int64_t value) -> Value {
    return arith::ConstantIndexOp::create(b, value);
  };
  auto real = [&](double value) -> Value {
    return arith::ConstantOp::create(b, b.getF64FloatAttr(value));
  };

  // The same sum in floats tells whether that in integers has wrapped around.
  Value total = index(start), roughly = real(0);
  SmallVector<Value> offsets(numBuffers);
  for (const Group &group : groups) {
    SmallVector<Placement, 0> places = group.places;
    int64_t bytes = tighten(places, group.arena.getSize());
    Value units = index(1), product = real(static_cast<double>(bytes));
    for (const Size::Term &term : group.unit.getSymbolicTerms()) {
      for (Value symbol : llvm::map_range(term.symbols, translate)) {
        units = arith::MulIOp::create(b, units, symbol);
        Value integer = arith::IndexCastOp::create(b, b.getI64Type(), symbol);
        product = arith::MulFOp::create(
            b, product, arith::UIToFPOp::create(b, b.getF64Type(), integer));
      }
    }
    units = arith::AddIOp::create(b, units, index(group.granule - 1));
    Value scale = arith::DivUIOp::create(b, units, index(group.granule));
    auto advance = [&](int64_t distance) -> Value {
      return arith::AddIOp::create(
          b, total, arith::MulIOp::create(b, scale, index(distance)));
    };
    for (auto [number, place] : llvm::zip_equal(group.numbers, places))
      offsets[number] = advance(place.offset);
    total = advance(bytes);
    roughly = arith::AddFOp::create(b, roughly, product);
  }
  Value fits = arith::CmpFOp::create(b, arith::CmpFPredicate::OLT, roughly,
                                     real(kMaxBytes));
  return {offsets, arith::SelectOp::create(b, fits, total, index(-1))};
}
