//===- BuildNests.cpp - From linalg to nests ------------------------------===//

#include "Codegen/Normalize/Rewrites.h"

#include "Codegen/Normalize/NestBuilder.h"
#include "topos/Support/AttributeNames.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace topos::kernel;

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

std::string topos::kernel::findObstacle(linalg::GenericOp op) {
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
    if (auto generic = dyn_cast<linalg::GenericOp>(op))
      buildFromGeneric(generic, symbols);
    else
      buildFromTensorOp(op, symbols);
}
