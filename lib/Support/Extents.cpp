//===- Extents.cpp - Where an extent comes from ---------------------------===//

#include "Support/Extents.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace topos;

/// Tracing each op of a long chain to its start would take quadratic time.
constexpr unsigned kMaxSteps = 128;

/// The operand that gives the size of a dynamic `axis`, if one does.
static Value findSizeOperand(OpResult shaped, int64_t axis) {
  unsigned position =
      cast<ShapedType>(shaped.getType()).getDynamicDimIndex(axis);
  auto pick = [&](ValueRange sizes) {
    size_t count = cast<ShapedType>(shaped.getType()).getNumDynamicDims();
    return sizes.size() == count ? sizes[position] : Value();
  };
  return TypeSwitch<Operation *, Value>(shaped.getOwner())
      .Case<tensor::EmptyOp, tensor::SplatOp, memref::AllocOp,
            memref::AllocaOp>(
          [&](auto op) { return pick(op.getDynamicSizes()); })
      .Case([&](tensor::GenerateOp op) { return pick(op.getDynamicExtents()); })
      .Case([&](tensor::ExpandShapeOp op) { return pick(op.getOutputShape()); })
      // Rank reduction drops only axes whose size is the literal 1.
      .Case<tensor::ExtractSliceOp, memref::SubViewOp>(
          [&](auto op) { return pick(op.getSizes()); })
      .Default(Value());
}

/// A ranked operand that has the shape of `shaped`, if there is one.
static Value findSameShape(OpResult shaped) {
  Operation *op = shaped.getOwner();
  Value same;
  if (auto update = dyn_cast<DestinationStyleOpInterface>(op))
    same = update.getTiedOpOperand(shaped)->get();
  else if (isa<tensor::CastOp, memref::CastOp>(op))
    same = op->getOperand(0);
  else if (op->hasTrait<OpTrait::Elementwise>() && op->getNumOperands() != 0)
    same = op->getOperands().back();
  return same && isa<RankedTensorType, MemRefType>(same.getType()) ? same
                                                                   : Value();
}

namespace {
class Tracer {
public:
  Extent trace(Extent extent);

private:
  std::optional<Extent> findOrigin(Value shaped, int64_t axis);
  std::optional<Extent> findSteadyExtent(scf::ForOp loop, BlockArgument carried,
                                         int64_t axis);

  unsigned numSteps = 0;
  /// The axes of carried tensors that are being proved to keep their extents.
  SmallVector<std::pair<Value, int64_t>, 2> assumed;
};
} // namespace

/// The extent with which `carried` starts, if no trip changes it.
std::optional<Extent>
Tracer::findSteadyExtent(scf::ForOp loop, BlockArgument carried, int64_t axis) {
  Extent first = trace({nullptr, loop.getTiedLoopInit(carried)->get(), axis});
  if (llvm::is_contained(assumed, std::pair<Value, int64_t>(carried, axis)))
    return first;
  // A loop that is being built or extended yields nothing for it yet.
  Block *body = loop.getBody();
  if (!body->mightHaveTerminator() ||
      body->back().getNumOperands() != loop.getNumRegionIterArgs())
    return std::nullopt;
  assumed.emplace_back(carried, axis);
  Extent next =
      trace({nullptr, loop.getTiedLoopYieldedValue(carried)->get(), axis});
  assumed.pop_back();
  return next == first ? std::optional(first) : std::nullopt;
}

std::optional<Extent> Tracer::findOrigin(Value shaped, int64_t axis) {
  auto result = dyn_cast<OpResult>(shaped);
  Operation *op =
      result ? result.getOwner() : shaped.getParentBlock()->getParentOp();
  if (auto loop = dyn_cast_if_present<scf::ForOp>(op)) {
    // A conversion takes the body of a loop that it replaces.
    if (loop.getRegion().empty())
      return std::nullopt;
    BlockArgument carried = result ? loop.getTiedLoopRegionIterArg(result)
                                   : cast<BlockArgument>(shaped);
    if (carried.getArgNumber() > loop.getInitArgs().size())
      return std::nullopt;
    return findSteadyExtent(loop, carried, axis);
  }
  if (!result)
    return std::nullopt;
  if (auto *origins =
          dyn_cast_if_present<ExtentDialectInterface>(op->getDialect()))
    return origins->findOrigin(result, axis);
  if (Value size = findSizeOperand(result, axis))
    return Extent{size};
  if (Value same = findSameShape(result))
    return Extent{nullptr, same, axis};
  return std::nullopt;
}

Extent Tracer::trace(Extent extent) {
  while (true) {
    if (extent.size) {
      auto index = dyn_cast<Value>(extent.size);
      if (!index)
        break;
      auto dim = index.getDefiningOp<ShapedDimOpInterface>();
      if (!dim)
        return {getAsOpFoldResult(index)};
      std::optional<int64_t> axis = getConstantIntValue(dim.getDimension());
      auto type = cast<ShapedType>(dim.getShapedValue().getType());
      if (!axis || !type.hasRank() || *axis < 0 || *axis >= type.getRank())
        break;
      extent = {nullptr, dim.getShapedValue(), *axis};
    }
    auto type = cast<ShapedType>(extent.shaped.getType());
    if (!type.isDynamicDim(extent.axis))
      return {getAsIndexOpFoldResult(type.getContext(),
                                     type.getDimSize(extent.axis))};
    std::optional<Extent> origin;
    if (++numSteps > kMaxSteps ||
        !(origin = findOrigin(extent.shaped, extent.axis)))
      break;
    extent = *origin;
  }
  return extent;
}

Extent Extent::of(Value shaped, int64_t axis) {
  return Tracer().trace({nullptr, shaped, axis});
}

Extent Extent::of(OpFoldResult index) { return Tracer().trace({index}); }

Extent Extent::trace() const { return Tracer().trace(*this); }

OpFoldResult Extent::materialize(OpBuilder &builder, Location loc) const {
  if (size)
    return size;
  if (isa<TensorType>(shaped.getType()))
    return tensor::DimOp::create(builder, loc, shaped, axis).getResult();
  return memref::DimOp::create(builder, loc, shaped, axis).getResult();
}

/// Such as "axis 1 of argument 0". Empty unless `extent` is that of one.
static std::string describeOrigin(const Extent &extent) {
  auto argument = dyn_cast_if_present<BlockArgument>(extent.shaped);
  if (!argument ||
      !isa_and_present<FunctionOpInterface>(argument.getOwner()->getParentOp()))
    return "";
  std::string text = llvm::formatv("axis {0} of argument {1}", extent.axis,
                                   argument.getArgNumber());
  // A colon would be taken for a location's, and hide the message's "{}".
  auto named = dyn_cast<NameLoc>(argument.getLoc());
  if (named && !named.getName().strref().contains(':'))
    text += " ('" + named.getName().str() + "')";
  return text;
}

std::string topos::describeMisfit(const Extent &actual,
                                  const Extent &expected) {
  std::string first = describeOrigin(actual), second = describeOrigin(expected);
  if (first.empty() || second.empty())
    return "";
  return ": it is that of " + first + ", and " + second + " has " +
         kRightSide.str();
}

SmallVector<OpFoldResult> topos::getLoopExtents(OpBuilder &builder,
                                                IndexingMapOpInterface op) {
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  SmallVector<OpFoldResult> extents(maps.empty() ? 0 : maps[0].getNumDims());
  for (auto [operand, map] : llvm::zip(op->getOperands(), maps))
    for (auto [axis, index] : llvm::enumerate(map.getResults()))
      if (auto loop = dyn_cast<AffineDimExpr>(index);
          loop && !extents[loop.getPosition()])
        extents[loop.getPosition()] =
            Extent::of(operand, static_cast<int64_t>(axis))
                .materialize(builder, op.getLoc());
  return extents;
}
