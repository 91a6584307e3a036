//===- BuildViews.cpp - From slices, reshapes and splats to nests ---------===//

#include "Codegen/Normalize/NestBuilder.h"

#include "topos/Support/AttributeNames.h"

#include "mlir/Analysis/SliceWalk.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace topos::kernel;

static bool isStatic(Value value) {
  return isAddressable(value) && hasStaticShape(value);
}

/// What a loop or a branch may hand to `value`. Upstream's
/// `getControlFlowPredecessors` gives invalid values for some loops.
static SmallVector<Value> getHandedValues(Value value) {
  auto result = dyn_cast<OpResult>(value);
  Operation *op =
      result ? result.getOwner() : value.getParentBlock()->getParentOp();
  auto branch = dyn_cast<RegionBranchOpInterface>(op);
  if (!branch)
    return {};
  RegionBranchInverseSuccessorMapping sources;
  branch.getSuccessorInputOperandMapping(sources);
  return llvm::map_to_vector(sources.lookup(value),
                             [](OpOperand *source) { return source->get(); });
}

/// Whether `tensor` may lie in a slice of a dynamic size. A nest would get a
/// copy of all of that, however little of it the nest touches.
static bool mayBeDynamicView(Value tensor) {
  auto step = [](Value value) {
    if (isStatic(value))
      return WalkContinuation::skip();
    Operation *op = value.getDefiningOp();
    if (isa_and_present<tensor::ExtractSliceOp>(op))
      return WalkContinuation::interrupt();
    if (isa_and_present<tensor::CastOp, tensor::CollapseShapeOp,
                        tensor::ExpandShapeOp>(op))
      return WalkContinuation::advanceTo(op->getOperand(0));
    if (auto update = dyn_cast_if_present<DestinationStyleOpInterface>(op))
      return WalkContinuation::advanceTo(
          update.getTiedOpOperand(cast<OpResult>(value))->get());
    return WalkContinuation::advanceTo(getHandedValues(value));
  };
  return walkSlice(tensor, step).wasInterrupted();
}

/// Makes `op` slice the tensor of which its source is only the first rows.
static void skipTrimming(tensor::ExtractSliceOp op) {
  auto rows = op.getSource().getDefiningOp<tensor::ExtractSliceOp>();
  if (rows && rows.getSourceType() == rows.getType() && rows.hasUnitStride() &&
      llvm::all_of(rows.getMixedOffsets(), isZeroInteger))
    op.getSourceMutable().assign(rows.getSource());
}

/// Whether nests will be all that read `view`. Any other op would need a copy,
/// where it now has a view of the buffer, and might ask for one on every trip.
static bool feedsOnlyNests(Value view) {
  return llvm::all_of(view.getUses(), [](OpOperand &use) {
    Operation *user = use.getOwner();
    if (auto generic = dyn_cast<linalg::GenericOp>(user))
      return findObstacle(generic).empty();
    if (isa<tensor::InsertSliceOp>(user))
      return use.getOperandNumber() == 0;
    // Each trip then makes a new tensor, and a copy lets those share a buffer.
    if (auto loop = dyn_cast<scf::ForOp>(user))
      return feedsOnlyNests(loop.getTiedLoopRegionIterArg(&use));
    return isa<tensor::CastOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp,
               tensor::ExtractSliceOp>(user) &&
           !isStatic(user->getResult(0)) && feedsOnlyNests(user->getResult(0));
  });
}

/// The loops of a nest that copies `slice` of `whole`, if one can.
static std::optional<Sizes> findSliceLoops(OffsetSizeAndStrideOpInterface slice,
                                           Value whole,
                                           const Symbols &symbols) {
  auto extents =
      llvm::map_to_vector<6>(slice.getMixedSizes(), [&](OpFoldResult size) {
        return symbols.getSize(size, slice->getBlock());
      });
  // A stride that wraps around would mislead what is proved about symbols.
  auto isModest = [](OpFoldResult step) {
    return llvm::isInt<32>(getConstantIntValue(step).value_or(1));
  };
  if (!isAddressable(whole) || !isLoopSpace(extents) ||
      mayBeDynamicView(whole) ||
      (!areStatic(extents) && !llvm::all_of(slice.getMixedStrides(), isModest)))
    return std::nullopt;
  return extents;
}

static void buildFromExtractSlice(tensor::ExtractSliceOp op, Symbols &symbols) {
  skipTrimming(op);
  std::optional<Sizes> extents = findSliceLoops(op, op.getSource(), symbols);
  if (!extents || !(isStatic(op.getResult()) || feedsOnlyNests(op)))
    return;
  NestBuilder builder(op, symbols, *extents);
  builder.storeAll(
      builder.load(op.getSource(), builder.locate(op.getSource(), op)));
  builder.finish();
}

static void buildFromInsertSlice(tensor::InsertSliceOp op, Symbols &symbols) {
  std::optional<Sizes> extents = findSliceLoops(op, op.getDest(), symbols);
  if (!extents || mayBeDynamicView(op.getSource()))
    return;
  NestBuilder builder(op, symbols, *extents);
  builder.store(builder.load(op.getSource(), builder.getRowMajor()),
                op.getDest(), builder.locate(op.getDest(), op));
  builder.finish();
}

static bool regroups(Operation *op) {
  return isa_and_present<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(op);
}

/// Whether `reshape` is better left a view of its source's buffer. As a nest it
/// would be a copy, since there is no nest to fuse it with.
static bool staysView(Operation *reshape) {
  Operation *source = reshape;
  while (regroups(source))
    source = source->getOperand(0).getDefiningOp();
  auto wantsView = [&](OpOperand &use) {
    Operation *user = use.getOwner();
    if (auto exit = dyn_cast<func::ReturnOp>(user))
      return isa_and_present<scf::ForOp, scf::ForallOp>(source) &&
             !exit.getParentOp().getResultAttr(use.getOperandNumber(),
                                               topos::attr::kInPlace);
    auto loop = user->getParentOfType<scf::ForallOp>();
    return (loop && loop->hasAttr(topos::attr::kTripCycles)) || staysView(user);
  };
  return regroups(reshape) && llvm::all_of(reshape->getUses(), wantsView);
}

/// Handles the ops that keep every element's bits and row-major position.
static void buildFromReshape(Operation *op, Symbols &symbols) {
  if (staysView(op))
    return;
  Value source = op->getOperand(0), result = op->getResult(0);
  if (!isAddressable(source) || !isAddressable(result))
    return;
  // The extents of a `tensor.reshape` are known only from its result.
  if ((!isStatic(source) || !isStatic(result)) &&
      (isa<tensor::ReshapeOp>(op) || mayBeDynamicView(source) ||
       !(source.getDefiningOp<NestOp>() || feedsOnlyNests(result))))
    return;
  Size size = multiply(symbols.getShape(result, op->getBlock()));
  if (!isLoopSpace(size))
    return;
  auto type = cast<ShapedType>(result.getType());
  NestBuilder builder(op, symbols, size);
  Value element = builder.load(source, builder.getRowMajor());
  if (element.getType() != type.getElementType())
    element = arith::BitcastOp::create(builder, type.getElementType(), element);
  builder.storeAll(element);
  builder.finish();
}

static void buildFromConstant(arith::ConstantOp op, Symbols &symbols) {
  auto splat = dyn_cast<SplatElementsAttr>(op.getValue());
  if (!splat || !isStatic(op))
    return;
  NestBuilder builder(op, symbols, Size(splat.getNumElements()));
  builder.storeAll(
      arith::ConstantOp::create(builder, splat.getSplatValue<TypedAttr>()));
  builder.finish();
}

static void buildFromElements(tensor::FromElementsOp op, Symbols &symbols) {
  if (!isStatic(op) || !llvm::all_equal(op.getElements()))
    return;
  NestBuilder builder(op, symbols, Size(op.getType().getNumElements()));
  builder.storeAll(op.getElements().front());
  builder.finish();
}

void topos::kernel::buildFromTensorOp(Operation *op, Symbols &symbols) {
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](tensor::ExtractSliceOp op) {
        buildFromExtractSlice(op, symbols);
      })
      .Case(
          [&](tensor::InsertSliceOp op) { buildFromInsertSlice(op, symbols); })
      .Case([&](arith::ConstantOp op) { buildFromConstant(op, symbols); })
      .Case([&](tensor::FromElementsOp op) { buildFromElements(op, symbols); })
      .Case<tensor::BitcastOp, tensor::CastOp, tensor::CollapseShapeOp,
            tensor::ExpandShapeOp, tensor::ReshapeOp>(
          [&](Operation *op) { buildFromReshape(op, symbols); });
}
