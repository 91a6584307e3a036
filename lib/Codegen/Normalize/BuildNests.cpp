//===- BuildNests.cpp - From linalg and tensor ops to nests ---------------===//

#include "Codegen/Normalize/Rewrites.h"

#include "Codegen/CostModel.h"
#include "Codegen/IR/Nest.h"
#include "Codegen/Normalize/Symbols.h"
#include "topos/Support/AttributeNames.h"

#include "mlir/Analysis/SliceWalk.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace topos::kernel;

//===----------------------------------------------------------------------===//
// What a nest can hold
//===----------------------------------------------------------------------===//

static bool isSupportedScalar(Type type) {
  if (auto integer = dyn_cast<IntegerType>(type))
    return integer.isSignless() &&
           llvm::is_contained({1U, 8U, 16U, 32U, 64U}, integer.getWidth());
  return isa<IndexType, BFloat16Type, Float16Type, Float32Type, Float64Type>(
      type);
}

/// Whether a nest can address `value`.
static bool isAddressable(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type && isSupportedScalar(type.getElementType()) &&
         !llvm::is_contained(type.getShape(), 0);
}

static bool isStatic(Value value) {
  return isAddressable(value) && hasStaticShape(value);
}

/// Whether a nest can have these loops.
static bool isLoopSpace(ArrayRef<Size> extents) {
  return llvm::all_of(extents,
                      [](const Size &size) { return isLess(0, size); }) &&
         (areStatic(extents) ||
          countPoints(extents) <= cost::kMaxEstimatedPoints);
}

bool topos::kernel::isSupportedInBody(Operation &op) {
  if (auto extract = dyn_cast<tensor::ExtractOp>(op))
    return isAddressable(extract.getTensor());
  if (!llvm::all_of(op.getOperandTypes(), isSupportedScalar) ||
      !llvm::all_of(op.getResultTypes(), isSupportedScalar))
    return false;
  return isa<arith::ConstantOp, affine::AffineApplyOp, linalg::IndexOp,
             linalg::YieldOp>(op) ||
         (isa_and_nonnull<arith::ArithDialect, math::MathDialect>(
              op.getDialect()) &&
          OpTrait::hasElementwiseMappableTraits(&op));
}

namespace {
/// Builds the nest that replaces one op.
class NestBuilder : public ImplicitLocOpBuilder {
public:
  NestBuilder(Operation *op, Symbols &symbols, ArrayRef<Size> extents,
              unsigned numOrdered = 0)
      : ImplicitLocOpBuilder(op->getLoc(), op), op(op), symbols(symbols),
        nest(startNest(*this, op->getLoc(), extents, numOrdered)) {}

  Value getLoop(unsigned loop) {
    return createIndex(*this, getLoc(), Access::loop(loop, nest.getNumLoops()));
  }

  Position getOrigin() { return {Access::zero(nest.getNumLoops()), {}}; }

  /// The position of `tensor[indices]`.
  Position locate(Value tensor, ValueRange indices) {
    Position position = getOrigin();
    for (auto [index, stride] :
         llvm::zip_equal(indices, Access::rowMajor(getShape(tensor)).strides))
      position.add(*this, index, stride);
    return position;
  }

  /// The positions of a slice of `tensor`, with a loop for each of its axes.
  Position locate(Value tensor, OffsetSizeAndStrideOpInterface slice) {
    SmallVector<Value> indices;
    for (auto [axis, offset, step] :
         llvm::enumerate(slice.getMixedOffsets(), slice.getMixedStrides()))
      indices.push_back(arith::AddIOp::create(
          *this, materialize(offset),
          arith::MulIOp::create(*this, getLoop(axis), materialize(step))));
    return locate(tensor, indices);
  }

  Position getRowMajor() { return {Access::rowMajor(nest.getExtents()), {}}; }

  Value load(Value tensor, const Position &position) {
    return createLoad(*this, getLoc(), tensor, position.access,
                      position.offset);
  }

  /// Adds a result: `destination`, with `value` at `position`.
  void store(Value value, Value destination, const Position &position) {
    stores.push_back(createStore(*this, getLoc(), value, destination,
                                 position.access, position.offset));
  }

  /// Adds a result that has `value` at each point of the nest.
  void storeAll(Value value) {
    store(value, createEmptyLike(op->getResult(0)), getRowMajor());
  }

  void finish() {
    nest = finishNest(nest, stores);
    // What is overwritten whole need not be computed first.
    for (StoreOp store : nest.getStores())
      if (fillsTensor(store))
        store.getTensorMutable().assign(createEmptyLike(store.getTensor()));
    symbols.replace(op, nest);
    op->replaceAllUsesWith(nest);
    op->erase();
  }

private:
  Sizes getShape(Value tensor) {
    return symbols.getShape(tensor, op->getBlock());
  }

  bool fillsTensor(StoreOp store) {
    return !store.getOffset() && !isUpdate(nest) &&
           store.getAccess().getDenseSize(nest.getExtents()) ==
               multiply(getShape(store.getTensor()));
  }

  Value materialize(OpFoldResult index) {
    if (std::optional<int64_t> constant = getConstantIntValue(index))
      return arith::ConstantIndexOp::create(*this, *constant);
    return cast<Value>(index);
  }

  Value createEmptyLike(Value tensor) {
    OpBuilder outside(nest);
    Sizes shape = getShape(tensor);
    Value empty = createEmpty(outside, getLoc(), tensor.getType(), shape);
    symbols.setShape(empty, shape);
    return empty;
  }

  Operation *op;
  Symbols &symbols;
  NestOp nest;
  SmallVector<Value> stores;
};
} // namespace

//===----------------------------------------------------------------------===//
// linalg.generic
//===----------------------------------------------------------------------===//

/// The loops of `op` that alone decide an axis of every output. Iterator types
/// cannot say this: `d0 * 2 + d1` overlaps even where both are called parallel.
static LoopSet getIndependentLoops(linalg::GenericOp op) {
  LoopSet independent = firstLoops(op.getNumLoops());
  for (OpOperand &output : op.getDpsInitsMutable()) {
    LoopSet deciding = 0;
    for (AffineExpr axis : op.getMatchingIndexingMap(&output).getResults()) {
      LoopSet used = 0;
      bool linear = true;
      axis.walk([&](AffineExpr part) {
        if (auto dim = dyn_cast<AffineDimExpr>(part))
          used |= loopBit(dim.getPosition());
        else if (isa<AffineBinaryOpExpr>(part))
          linear &= part.getKind() == AffineExprKind::Add ||
                    part.getKind() == AffineExprKind::Mul;
      });
      if (linear && llvm::has_single_bit(used))
        deciding |= used;
    }
    independent &= deciding;
  }
  return independent;
}

/// Why `op` cannot become a nest. Empty if it can.
static std::string findObstacle(linalg::GenericOp op) {
  if (op.getNumResults() == 0)
    return "it works on memrefs, and not on tensors";
  for (Value operand : op->getOperands())
    if (Type element = getElementTypeOrSelf(operand);
        !isSupportedScalar(element))
      return llvm::formatv("no vector holds elements of {0}", element);
    else if (isa<ShapedType>(operand.getType()) && !isAddressable(operand))
      return llvm::formatv("{0} has an empty extent", operand.getType());
  for (Operation &scalar : *op.getBody())
    if (!isSupportedInBody(scalar))
      return llvm::formatv("its {0} cannot run on vectors", scalar.getName());
  if (op.getNumLoops() >= 48 ||
      llvm::any_of(op.getIndexingMapsArray(),
                   [](AffineMap map) { return map.getNumSymbols() != 0; }))
    return "it has too many loops, or symbols in its maps";
  // A nest tells an update by its reload, so it could not keep these in order.
  if (getIndependentLoops(op) != firstLoops(op.getNumLoops()) &&
      llvm::any_of(op.getRegionOutputArgs(),
                   [](Value output) { return output.use_empty(); }))
    return "it writes an element twice without reading it";
  return "";
}

static void cloneScalarBody(linalg::GenericOp op, ValueRange loops,
                            NestBuilder &builder, IRMapping &mapping) {
  auto remap = [&](ValueRange values) {
    return llvm::map_to_vector(
        values, [&](Value value) { return mapping.lookupOrDefault(value); });
  };
  for (Operation &scalar : op.getBody()->without_terminator()) {
    if (auto index = dyn_cast<linalg::IndexOp>(scalar)) {
      mapping.map(index.getResult(), loops[index.getDim()]);
    } else if (auto extract = dyn_cast<tensor::ExtractOp>(scalar)) {
      Value tensor = extract.getTensor();
      mapping.map(
          extract.getResult(),
          builder.load(tensor,
                       builder.locate(tensor, remap(extract.getIndices()))));
    } else if (auto apply = dyn_cast<affine::AffineApplyOp>(scalar)) {
      mapping.map(apply.getResult(),
                  affine::expandAffineExpr(builder, apply.getLoc(),
                                           apply.getAffineMap().getResult(0),
                                           remap(apply.getDimOperands()),
                                           remap(apply.getSymbolOperands())));
    } else {
      builder.clone(scalar, mapping);
    }
  }
}

/// The extent of each loop, from an axis that it alone indexes.
static Sizes getLoopExtents(linalg::GenericOp op, const Symbols &symbols) {
  Sizes extents(op.getNumLoops());
  LoopSet known = 0;
  // The outputs have the first word, so that they are seen to be filled.
  for (OpOperand &operand : llvm::reverse(op->getOpOperands())) {
    if (op.isScalar(&operand))
      continue;
    for (auto [index, extent] :
         llvm::zip_equal(op.getMatchingIndexingMap(&operand).getResults(),
                         symbols.getShape(operand.get(), op->getBlock())))
      if (auto loop = dyn_cast<AffineDimExpr>(index);
          loop && !(known & loopBit(loop.getPosition()))) {
        known |= loopBit(loop.getPosition());
        extents[loop.getPosition()] = extent;
      }
  }
  return extents;
}

static void buildFromGeneric(linalg::GenericOp op, Symbols &symbols) {
  std::string reason = findObstacle(op);
  Sizes extents = reason.empty() ? getLoopExtents(op, symbols) : Sizes();
  if (!isLoopSpace(extents))
    reason = "it is empty, or has too many dynamic extents";
  if (!reason.empty())
    return op->setAttr(kUnfitAttr, StringAttr::get(op.getContext(), reason));
  LoopSet independent = getIndependentLoops(op);
  auto order = llvm::to_vector(llvm::seq(op.getNumLoops()));
  std::stable_partition(order.begin(), order.end(), [&](unsigned loop) {
    return independent & loopBit(loop);
  });
  unsigned numParallel = llvm::popcount(independent);
  NestBuilder builder(op, symbols, LoopMap::select(extents, order).extents,
                      op.getNumLoops() - numParallel);
  SmallVector<Value> loops(order.size());
  for (auto [position, loop] : llvm::enumerate(order))
    loops[loop] = builder.getLoop(position);

  auto locate = [&](OpOperand &operand) {
    SmallVector<Value> indices;
    for (AffineExpr axis : op.getMatchingIndexingMap(&operand).getResults())
      indices.push_back(
          affine::expandAffineExpr(builder, op.getLoc(), axis, loops, {}));
    return builder.locate(operand.get(), indices);
  };
  IRMapping mapping;
  for (OpOperand *input : op.getDpsInputOperands())
    mapping.map(op.getMatchingBlockArgument(input),
                op.isScalar(input)
                    ? input->get()
                    : builder.load(input->get(), locate(*input)));

  // Outputs that stay put along the ordered loops accumulate in registers.
  SmallVector<Position> outputs =
      llvm::map_to_vector(op.getDpsInitsMutable(), locate);
  bool inRegisters = llvm::all_of(outputs, [&](const Position &position) {
    return !position.offset &&
           !(position.access.getLoops() & ~firstLoops(numParallel));
  });
  SmallVector<Value> previous;
  for (auto [init, position] : llvm::zip_equal(op.getDpsInits(), outputs))
    previous.push_back(
        inRegisters
            ? Value(CarryOp::create(builder, builder.load(init, position)))
            : ReloadOp::create(builder, getElementTypeOrSelf(init),
                               previous.size()));
  mapping.map(op.getRegionOutputArgs(), previous);

  cloneScalarBody(op, loops, builder, mapping);
  for (auto [yielded, carry, init, position] :
       llvm::zip_equal(op.getBody()->getTerminator()->getOperands(), previous,
                       op.getDpsInits(), outputs)) {
    Value value = mapping.lookupOrDefault(yielded);
    builder.store(inRegisters ? ReduceOp::create(builder, carry, value) : value,
                  init, position);
  }
  builder.finish();
}

//===----------------------------------------------------------------------===//
// Tensor ops
//===----------------------------------------------------------------------===//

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
static bool feedsOnlyNests(Operation *view) {
  return llvm::all_of(view->getUses(), [](OpOperand &use) {
    Operation *user = use.getOwner();
    if (auto generic = dyn_cast<linalg::GenericOp>(user))
      return findObstacle(generic).empty();
    if (isa<tensor::InsertSliceOp>(user))
      return use.getOperandNumber() == 0;
    return isa<tensor::CastOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp,
               tensor::ExtractSliceOp>(user) &&
           !isStatic(user->getResult(0)) && feedsOnlyNests(user);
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
       !(source.getDefiningOp<NestOp>() || feedsOnlyNests(op))))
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

void topos::kernel::buildNests(Operation *root) {
  Symbols symbols(root);
  SmallVector<Operation *> ops;
  root->walk<WalkOrder::PreOrder>([&](Operation *op) {
    ops.push_back(op);
    // The body of a marked loop is to be one kernel as it stands.
    bool isClosed =
        isa<linalg::LinalgOp, NestOp, LaunchOp>(op) ||
        (op->hasAttr(attr::kTripCycles) && !holds<linalg::LinalgOp>(op));
    return isClosed ? WalkResult::skip() : WalkResult::advance();
  });
  for (Operation *op : ops)
    llvm::TypeSwitch<Operation *>(op)
        .Case([&](linalg::GenericOp op) { buildFromGeneric(op, symbols); })
        .Case([&](tensor::ExtractSliceOp op) {
          buildFromExtractSlice(op, symbols);
        })
        .Case([&](tensor::InsertSliceOp op) {
          buildFromInsertSlice(op, symbols);
        })
        .Case([&](arith::ConstantOp op) { buildFromConstant(op, symbols); })
        .Case(
            [&](tensor::FromElementsOp op) { buildFromElements(op, symbols); })
        .Case<tensor::BitcastOp, tensor::CastOp, tensor::CollapseShapeOp,
              tensor::ExpandShapeOp, tensor::ReshapeOp>(
            [&](Operation *op) { buildFromReshape(op, symbols); });
}
