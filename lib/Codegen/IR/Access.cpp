//===- Access.cpp - Linear functions of a nest's loops --------------------===//

#include "Codegen/IR/Access.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/Support/MathExtras.h"

#include <cstdlib>
#include <limits>
#include <numeric>

using namespace mlir;
using namespace topos::kernel;

Access Access::zero(unsigned numLoops) {
  return {SmallVector<int64_t, 6>(numLoops, 0), 0};
}

Access Access::loop(unsigned loop, unsigned numLoops) {
  Access access = zero(numLoops);
  access.strides[loop] = 1;
  return access;
}

Access Access::rowMajor(ArrayRef<int64_t> extents) {
  Access access = zero(extents.size());
  // The outermost extent is never read, so it may be dynamic.
  for (size_t loop = extents.size(); loop-- > 0;)
    access.strides[loop] = loop + 1 == extents.size()
                               ? 1
                               : access.strides[loop + 1] * extents[loop + 1];
  return access;
}

void Access::add(const Access &other, int64_t scale) {
  for (auto [stride, term] : llvm::zip_equal(strides, other.strides))
    stride += scale * term;
  start += scale * other.start;
}

LoopSet Access::getLoops() const {
  LoopSet loops = 0;
  for (auto [loop, stride] : llvm::enumerate(strides))
    if (stride != 0)
      loops |= loopBit(loop);
  return loops;
}

SmallVector<unsigned> Access::getLoopsByStride() const {
  SmallVector<unsigned> loops;
  for (auto [loop, stride] : llvm::enumerate(strides))
    if (stride != 0)
      loops.push_back(loop);
  llvm::stable_sort(loops, [&](unsigned a, unsigned b) {
    return std::abs(strides[a]) < std::abs(strides[b]);
  });
  return loops;
}

std::pair<int64_t, int64_t> Access::getBounds(ArrayRef<int64_t> extents) const {
  int64_t least = start, greatest = start;
  for (auto [stride, extent] : llvm::zip_equal(strides, extents))
    (stride < 0 ? least : greatest) += stride * (extent - 1);
  return {least, greatest};
}

std::optional<int64_t> Access::getDenseSize(ArrayRef<int64_t> extents) const {
  if (start != 0)
    return std::nullopt;
  int64_t size = 1;
  for (unsigned loop : getLoopsByStride()) {
    if (extents[loop] != 1 && strides[loop] != size)
      return std::nullopt;
    size *= extents[loop];
  }
  return size;
}

bool Access::isInjective(ArrayRef<int64_t> extents) const {
  int64_t reach = 0;
  for (unsigned loop : getLoopsByStride()) {
    if (extents[loop] != 1 && std::abs(strides[loop]) <= reach)
      return false;
    reach += std::abs(strides[loop]) * (extents[loop] - 1);
  }
  return countPoints(extents, ~getLoops()) == 1;
}

bool Access::separates(unsigned loop, ArrayRef<int64_t> extents) const {
  // The finer loops stay within a step, and the coarser ones jump over all.
  int64_t step = std::abs(strides[loop]), reach = 0, jump = 0;
  for (auto [other, stride] : llvm::enumerate(strides)) {
    if (std::abs(stride) > step)
      jump = std::gcd(jump, stride);
    else if (other != loop)
      reach += std::abs(stride) * (extents[other] - 1);
  }
  return reach < step &&
         (jump == 0 || reach + (step * (extents[loop] - 1)) < jump);
}

LoopMap::LoopMap(unsigned numOld, ArrayRef<int64_t> extents)
    : oldLoops(numOld, Access::zero(extents.size())), extents(extents) {}

LoopMap LoopMap::identity(ArrayRef<int64_t> extents) {
  return select(extents, llvm::to_vector(llvm::seq<unsigned>(extents.size())));
}

LoopMap LoopMap::select(ArrayRef<int64_t> extents, ArrayRef<unsigned> order) {
  SmallVector<int64_t> selected;
  for (unsigned loop : order)
    selected.push_back(extents[loop]);
  LoopMap map(extents.size(), selected);
  for (auto [position, loop] : llvm::enumerate(order))
    map.oldLoops[loop].strides[position] = 1;
  return map;
}

Access LoopMap::apply(const Access &access) const {
  Access result = Access::zero(extents.size());
  result.start = access.start;
  for (auto [stride, loop] : llvm::zip_equal(access.strides, oldLoops))
    result.add(loop, stride);
  return result;
}

void LoopMap::split(unsigned loop, int64_t innerExtent) {
  extents[loop] /= innerExtent;
  extents.insert(extents.begin() + loop + 1, innerExtent);
  for (Access &old : oldLoops)
    old.strides.insert(old.strides.begin() + loop,
                       old.strides[loop] * innerExtent);
}

std::optional<Composition>
topos::kernel::compose(const Access &read, ArrayRef<int64_t> readerExtents,
                       const Access &write, ArrayRef<int64_t> writerExtents) {
  // A position is a mixed-radix number whose digits are the writer's loops.
  SmallVector<unsigned> digits = write.getLoopsByStride();

  // Split each reading loop where it would carry into the next digit.
  LoopMap reader = LoopMap::identity(readerExtents);
  for (unsigned digit : llvm::drop_begin(digits, digits.empty() ? 0 : 1)) {
    int64_t boundary = write.strides[digit];
    Access split = reader.apply(read);
    for (size_t loop = split.strides.size(); loop-- > 0;) {
      int64_t stride = std::abs(split.strides[loop]);
      if (stride == 0 || stride >= boundary || boundary % stride != 0)
        continue;
      int64_t inner = boundary / stride, extent = reader.extents[loop];
      if (extent > inner && extent % inner == 0)
        reader.split(loop, inner);
    }
  }

  Access rest = reader.apply(read);
  LoopMap writer(writerExtents.size(), reader.extents);
  for (unsigned digit : llvm::reverse(digits)) {
    Access &coordinate = writer.oldLoops[digit];
    for (auto [quotient, stride] : llvm::zip(coordinate.strides, rest.strides))
      quotient = stride / write.strides[digit];
    coordinate.start = rest.start / write.strides[digit];
    rest.add(coordinate, -write.strides[digit]);
    auto [least, greatest] = coordinate.getBounds(reader.extents);
    if (least < 0 || greatest >= writerExtents[digit])
      return std::nullopt;
  }
  return Composition{std::move(reader), std::move(writer)};
}

int64_t topos::kernel::countPoints(ArrayRef<int64_t> extents, LoopSet loops) {
  int64_t points = 1;
  for (auto [loop, extent] : llvm::enumerate(extents))
    if ((loops & loopBit(loop)) && llvm::MulOverflow(points, extent, points))
      return std::numeric_limits<int64_t>::max();
  return points;
}
