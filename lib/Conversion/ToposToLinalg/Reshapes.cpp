//===- Reshapes.cpp - A reshape as a collapse and an expansion ------------===//
//
// Both shapes are cut into the shortest runs of equal volume. Each run
// collapses to one axis and expands again, so that other axes stay as they are.
//
//===----------------------------------------------------------------------===//

#include "Conversion/ToposToLinalg/LinalgBuilder.h"
#include "Support/Volume.h"

using namespace mlir;
using namespace topos;
using namespace topos::lowering;
using arith::CmpIPredicate;

namespace {
/// The axes of each run, in the source and in the result.
struct Runs {
  void add(int64_t from, int64_t sourceEnd, int64_t to, int64_t end) {
    collapsed.push_back(llvm::to_vector<2>(llvm::seq(from, sourceEnd)));
    expanded.push_back(llvm::to_vector<2>(llvm::seq(to, end)));
  }

  SmallVector<ReassociationIndices> collapsed, expanded;
};
} // namespace

/// The fewest leading axes of each that plainly have one volume.
static std::optional<std::pair<int64_t, int64_t>>
findRun(ArrayRef<Length> source, ArrayRef<Length> shape) {
  for (int64_t taken : llvm::seq_inclusive<int64_t>(1, source.size()))
    for (int64_t given : llvm::seq_inclusive<int64_t>(1, shape.size()))
      if (Volume(source.take_front(taken)) == Volume(shape.take_front(given)))
        return std::pair(taken, given);
  return std::nullopt;
}

/// There are none unless the two volumes are plainly equal.
static std::optional<Runs> findRuns(ArrayRef<Length> source,
                                    ArrayRef<Length> shape) {
  Runs runs;
  auto sourceRank = static_cast<int64_t>(source.size());
  auto rank = static_cast<int64_t>(shape.size());
  int64_t from = 0, to = 0;
  while (from < sourceRank && to < rank) {
    auto run = findRun(source.drop_front(from), shape.drop_front(to));
    if (!run)
      return std::nullopt;
    runs.add(from, from + run->first, to, to + run->second);
    from += run->first;
    to += run->second;
  }
  auto isUnit = [](const Length &length) { return length == 1; };
  if (!llvm::all_of(source.drop_front(from), isUnit) ||
      !llvm::all_of(shape.drop_front(to), isUnit))
    return std::nullopt;
  if (!runs.collapsed.empty()) {
    llvm::append_range(runs.collapsed.back(), llvm::seq(from, sourceRank));
    llvm::append_range(runs.expanded.back(), llvm::seq(to, rank));
  }
  return runs;
}

static bool areStatic(ArrayRef<Length> lengths) {
  return llvm::all_of(lengths, std::mem_fn(&Length::isStatic));
}

/// Whether more than one extent counts in a dynamic volume.
static bool isProduct(ArrayRef<Length> run) {
  auto isUnit = [](const Length &length) { return length == 1; };
  return !areStatic(run) && run.size() - llvm::count_if(run, isUnit) > 1;
}

/// Equal products of indices are equal volumes only if they do not wrap around.
static void checkNoOverflow(LinalgBuilder &b, ArrayRef<Length> run) {
  if (!isProduct(run))
    return;
  double constant = 1;
  for (const Length &length : run)
    constant *= static_cast<double>(length.getStaticOr(1));
  Type real = b.getF64Type();
  Value product = b.constant(real, constant);
  for (Value size : getDynamicSizes(run))
    product = arith::MulFOp::create(b, product,
                                    b.cast(b.cast(size, b.getI64Type()), real));
  b.check(arith::CmpFOp::create(b, arith::CmpFPredicate::OLT, product,
                                b.constant(real, 0x1p62)),
          "has a volume that overflows");
}

/// Says that `whole` is the extent of `axis` of `collapsed`. The code generator
/// takes what is checked to be equal for one size, and so learns its factors.
static void equate(LinalgBuilder &b, const Length &whole, Value collapsed,
                   int64_t axis) {
  Value size = b.index(whole);
  b.check(CmpIPredicate::eq, size, tensor::DimOp::create(b, collapsed, axis),
          "has a size of {} that is not the product of its factors");
}

Value LinalgBuilder::reshape(Value tensor, ArrayRef<Length> shape) {
  Lengths source = getShape(tensor);
  std::optional<Runs> runs = findRuns(source, shape);
  if (!runs && source.empty())
    return reshape(reshape(tensor, Length(1)), shape);
  if (!runs && shape.empty())
    return reshape(reshape(tensor, Length(1)), {});
  bool isProven = runs.has_value();
  if (!isProven)
    runs.emplace().add(0, static_cast<int64_t>(source.size()), 0,
                       static_cast<int64_t>(shape.size()));

  auto getRun = [](ArrayRef<Length> lengths, ArrayRef<int64_t> axes) {
    return lengths.slice(axes.front(), axes.size());
  };
  for (auto [from, to] : llvm::zip_equal(runs->collapsed, runs->expanded)) {
    checkNoOverflow(*this, getRun(source, from));
    checkNoOverflow(*this, getRun(shape, to));
  }
  if (!isProven) {
    Value given = index(getVolume(source)), wanted = index(getVolume(shape));
    check(CmpIPredicate::eq, given, wanted,
          "cannot reshape {} elements to " + kRightSide);
  }

  if (runs->collapsed.size() != source.size())
    tensor = tensor::CollapseShapeOp::create(*this, tensor, runs->collapsed);
  Value collapsed = tensor;
  RankedTensorType type = getTensorType(tensor).clone(getEntries(shape));
  tensor = recast(
      tensor, tensor::CollapseShapeOp::inferCollapsedType(type, runs->expanded)
                  .getShape());
  if (runs->expanded.size() != shape.size())
    tensor = tensor::ExpandShapeOp::create(
        *this, type, tensor, runs->expanded,
        llvm::map_to_vector(shape, [&](const Length &length) {
          return length.getMixed(getContext());
        }));

  for (auto [axis, from, to] :
       llvm::enumerate(runs->collapsed, runs->expanded)) {
    ArrayRef<Length> taken = getRun(source, from), given = getRun(shape, to);
    if (isProduct(taken) && !isProduct(given))
      equate(*this, getVolume(given), collapsed, static_cast<int64_t>(axis));
    else if (isProduct(given) && !isProduct(taken))
      equate(*this, getVolume(taken),
             tensor::CollapseShapeOp::create(*this, tensor, runs->expanded),
             static_cast<int64_t>(axis));
  }
  return tensor;
}
