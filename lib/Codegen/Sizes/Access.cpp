//===- Access.cpp - Linear functions of a nest's loops --------------------===//

#include "Codegen/Sizes/Access.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/Support/MathExtras.h"

#include <cstdlib>
#include <limits>
#include <numeric>

using namespace mlir;
using namespace topos::kernel;

Access Access::zero(unsigned numLoops) { return {Sizes(numLoops), 0}; }

Access Access::loop(unsigned loop, unsigned numLoops) {
  Access access = zero(numLoops);
  access.strides[loop] = 1;
  return access;
}

Access Access::rowMajor(ArrayRef<Size> extents) {
  Access access = zero(extents.size());

  for (size_t loop = extents.size(); loop-- > 0;)
    access.strides[loop] = loop + 1 == extents.size()
                               ? 1
                               : access.strides[loop + 1] * extents[loop + 1];
  return access;
}

void Access::add(const Access &other, const Size &scale) {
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
    return std::abs(strides[a].estimate()) < std::abs(strides[b].estimate());
  });
  return loops;
}

std::pair<Size, Size> Access::getBounds(ArrayRef<Size> extents) const {
  Size least = start, greatest = start;
  for (auto [stride, extent] : llvm::zip_equal(strides, extents)) {
    Size up = stride.getPositivePart();
    least += (stride - up) * (extent - 1);
    greatest += up * (extent - 1);
  }
  return {least, greatest};
}

std::optional<Size> Access::getDenseSize(ArrayRef<Size> extents) const {
  if (start != 0)
    return std::nullopt;
  Size size = 1;
  for (unsigned loop : getLoopsByStride()) {
    if (extents[loop] != 1 && strides[loop] != size)
      return std::nullopt;
    size *= extents[loop];
  }
  return size;
}

/// Whether a step of `stride` goes further than `reach`, either way.
static bool clears(const Size &stride, const Size &reach) {
  return isLess(reach, stride) || isLess(reach, -stride);
}

bool Access::isInjective(ArrayRef<Size> extents) const {
  Size reach = 0;
  for (unsigned loop : getLoopsByStride()) {
    if (extents[loop] != 1 && !clears(strides[loop], reach))
      return false;
    reach += strides[loop].getMagnitude() * (extents[loop] - 1);
  }
  return multiply(extents, ~getLoops()) == 1;
}

/// A divisor of both. It is the greatest if they are static, or if one divides
/// the other.
static Size findCommonDivisor(const Size &a, const Size &b) {
  if (a.isStatic() && b.isStatic())
    return std::gcd(a.getStatic(), b.getStatic());
  if (a.divide(b))
    return b.getMagnitude();
  return b.divide(a) ? a.getMagnitude() : 1;
}

bool Access::separates(unsigned loop, ArrayRef<Size> extents) const {
  // The finer loops stay within a step, and the coarser ones jump over all.
  Size step = strides[loop].getMagnitude(), reach = 0, jump = 0;
  for (auto [other, stride] : llvm::enumerate(strides)) {
    if (stride.getMagnitude().estimate() > step.estimate())
      jump = findCommonDivisor(jump, stride);
    else if (other != loop)
      reach += stride.getMagnitude() * (extents[other] - 1);
  }
  return clears(strides[loop], reach) &&
         (jump == 0 || isLess(reach + (step * (extents[loop] - 1)), jump));
}

LoopMap::LoopMap(unsigned numOld, ArrayRef<Size> extents)
    : oldLoops(numOld, Access::zero(extents.size())), extents(extents) {}

LoopMap LoopMap::identity(ArrayRef<Size> extents) {
  return select(extents, llvm::to_vector(llvm::seq<unsigned>(extents.size())));
}

LoopMap LoopMap::select(ArrayRef<Size> extents, ArrayRef<unsigned> order) {
  Sizes selected;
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

void LoopMap::split(unsigned loop, const Size &innerExtent) {
  extents[loop] = extents[loop].getQuotient(innerExtent);
  extents.insert(extents.begin() + loop + 1, innerExtent);
  for (Access &old : oldLoops)
    old.strides.insert(old.strides.begin() + loop,
                       old.strides[loop] * innerExtent);
}

std::optional<Composition>
topos::kernel::compose(const Access &read, ArrayRef<Size> readerExtents,
                       const Access &write, ArrayRef<Size> writerExtents) {
  // A position is a mixed-radix number whose digits are the writer's loops.
  SmallVector<unsigned> digits = write.getLoopsByStride();

  // Split each reading loop where it would carry into the next digit.
  LoopMap reader = LoopMap::identity(readerExtents);
  for (unsigned digit : llvm::drop_begin(digits, digits.empty() ? 0 : 1)) {
    Access split = reader.apply(read);
    for (size_t loop = split.strides.size(); loop-- > 0;) {
      std::optional<Size> inner =
          write.strides[digit].divide(split.strides[loop].getMagnitude());
      if (inner && inner != 1 && inner != reader.extents[loop] &&
          reader.extents[loop].divide(*inner))
        reader.split(loop, *inner);
    }
  }

  Access rest = reader.apply(read);
  LoopMap writer(writerExtents.size(), reader.extents);
  for (unsigned digit : llvm::reverse(digits)) {
    Access &coordinate = writer.oldLoops[digit];
    for (auto [quotient, stride] : llvm::zip(coordinate.strides, rest.strides))
      quotient = stride.getQuotient(write.strides[digit]);
    coordinate.start = rest.start.getQuotient(write.strides[digit]);
    rest.add(coordinate, -write.strides[digit]);
    auto [least, greatest] = coordinate.getBounds(reader.extents);
    // The checks keep a read within its tensor, and so bound the first digit.
    const Size &extent = writerExtents[digit];
    if (digit == digits.back()
            ? isLess(least, 0) || isAtMost(extent, greatest)
            : !isAtMost(0, least) || !isLess(greatest, extent))
      return std::nullopt;
  }
  return Composition{std::move(reader), std::move(writer)};
}

Size topos::kernel::multiply(ArrayRef<Size> extents, LoopSet loops) {
  Size points = 1;
  for (auto [loop, extent] : llvm::enumerate(extents))
    if (loops & loopBit(loop))
      points *= extent;
  return points;
}

LoopSet topos::kernel::getDynamicLoops(ArrayRef<Size> extents) {
  LoopSet loops = 0;
  for (auto [loop, extent] : llvm::enumerate(extents))
    if (!extent.isStatic())
      loops |= loopBit(loop);
  return loops;
}

int64_t topos::kernel::countPoints(ArrayRef<Size> extents, LoopSet loops) {
  int64_t points = 1;
  for (auto [loop, extent] : llvm::enumerate(extents))
    if ((loops & loopBit(loop)) &&
        llvm::MulOverflow(points, extent.estimate(), points))
      return std::numeric_limits<int64_t>::max();
  return points;
}
