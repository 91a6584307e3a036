//===- Overlap.cpp - Checks that outer buffers are disjoint ---------------===//
//
// A promoted buffer is read on entry and written on exit, so a function cannot
// see a write through one argument by way of another. Only its caller knows
// whether it would.
//
//===----------------------------------------------------------------------===//

#include "Autodiff/Buffers/Steps.h"
#include "Autodiff/Loops/Indices.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Interfaces/DataLayoutInterfaces.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

#include <string>

using namespace mlir;
using namespace topos;

namespace {
/// The bytes between the first and the last entry of a buffer.
struct Span {
  Value begin, end;
};
} // namespace

static Span getSpan(ImplicitLocOpBuilder &b, Value buffer) {
  Indices index(b, b.getLoc());
  auto layout = memref::ExtractStridedMetadataOp::create(b, buffer);
  OpFoldResult zero = b.getIndexAttr(0), one = b.getIndexAttr(1);
  Value first = index.get(layout.getConstifiedMixedOffset()), last = first;
  Value hasEntries = index.get(one);
  for (auto [size, stride] :
       llvm::zip_equal(layout.getConstifiedMixedSizes(),
                       layout.getConstifiedMixedStrides())) {
    Value reach = index.mul(index.sub(size, one), stride);
    first = index.add(first, index.min(reach, zero, /*isUnsigned=*/false));
    last = index.add(last, index.max(reach, zero, /*isUnsigned=*/false));
    hasEntries = index.min(hasEntries, size, /*isUnsigned=*/true);
  }

  OpFoldResult bytes = b.getIndexAttr(static_cast<int64_t>(
      DataLayout::closest(layout).getTypeSize(getElementTypeOrSelf(buffer))));
  Value base = memref::ExtractAlignedPointerAsIndexOp::create(b, buffer);
  // An empty buffer ends at 0, and so before every other begins.
  return {index.add(base, index.mul(first, bytes)),
          index.mul(index.add(base, index.mul(index.add(last, one), bytes)),
                    hasEntries)};
}

static std::string describe(Value buffer) {
  if (auto get = buffer.getDefiningOp<memref::GetGlobalOp>())
    return ("@" + get.getName()).str();
  return "argument " +
         std::to_string(cast<BlockArgument>(buffer).getArgNumber());
}

static bool mayOverlap(const OuterBuffer &a, const OuterBuffer &b) {
  auto hasPlace = [](Value buffer) {
    auto type = dyn_cast<MemRefType>(buffer.getType());
    return type && type.isStrided() && getContentsType(type);
  };
  auto isRestricted = [](Value buffer) {
    auto argument = dyn_cast<BlockArgument>(buffer);
    return argument &&
           cast<FunctionOpInterface>(argument.getOwner()->getParentOp())
               .getArgAttr(argument.getArgNumber(), "llvm.noalias");
  };
  return (a.isWritten || b.isWritten) && (a.initial || b.initial) &&
         (isa<BlockArgument>(a.buffer) || isa<BlockArgument>(b.buffer)) &&
         hasPlace(a.buffer) && hasPlace(b.buffer) && !isRestricted(a.buffer) &&
         !isRestricted(b.buffer);
}

void topos::checkDisjoint(ImplicitLocOpBuilder &b,
                          ArrayRef<OuterBuffer> buffers) {
  DenseMap<Value, Span> spans;
  auto lookupSpan = [&](Value buffer) {
    auto [entry, isNew] = spans.try_emplace(buffer);
    if (isNew)
      entry->second = getSpan(b, buffer);
    return entry->second;
  };
  auto precedes = [&](Span x, Span y) -> Value {
    return arith::CmpIOp::create(b, arith::CmpIPredicate::ule, x.end, y.begin);
  };
  for (auto [position, second] : llvm::enumerate(buffers)) {
    for (const OuterBuffer &first : buffers.take_front(position)) {
      if (!mayOverlap(first, second))
        continue;
      Span x = lookupSpan(first.buffer), y = lookupSpan(second.buffer);
      Value isBefore = precedes(x, y);
      cf::AssertOp::create(b, arith::OrIOp::create(b, isBefore, precedes(y, x)),
                           describe(first.buffer) + " and " +
                               describe(second.buffer) +
                               " overlap, and one of them is written");
    }
  }
}
