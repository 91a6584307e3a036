//===- Normalize.cpp - Accesses that a tensor can stand in for ------------===//

#include "Autodiff/Buffers/Aliases.h"
#include "Autodiff/Buffers/Steps.h"
#include "Autodiff/Core/Rewrites.h"
#include "Autodiff/Loops/Indices.h"
#include "Support/ParallelLoops.h"
#include "Vectors/Vectors.h"
#include "topos/Autodiff/Models.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/OperationSupport.h"
#include "llvm/Support/DebugLog.h"

using namespace mlir;
using namespace topos;

#define DEBUG_TYPE "topos-autodiff"

/// Whether `root` may change a buffer.
static bool mayWrite(Operation *root) {
  auto effects = getEffectsRecursively(root);
  return usesMemory(root) &&
         (!effects || llvm::any_of(*effects, [](const auto &effect) {
           return isa<MemoryEffects::Write>(effect.getEffect());
         }));
}

/// A detached access may become several ops, or none.
static void moveMarkToRegion(Operation *op, RewriterBase &rewriter) {
  auto scope = scf::ExecuteRegionOp::create(rewriter, op->getLoc(),
                                            op->getResultTypes());
  scope->setAttr(attr::kDetached, op->getAttr(attr::kDetached));
  rewriter.replaceAllOpUsesWith(op, scope);
  rewriter.createBlock(&scope.getRegion());
  op->moveBefore(
      scf::YieldOp::create(rewriter, op->getLoc(), op->getResults()));
  op->removeAttr(attr::kDetached);
}

/// The new shape lies in a buffer, which may change afterwards.
static void readShapeAtOnce(memref::ReshapeOp op, RewriterBase &rewriter) {
  auto type = dyn_cast<MemRefType>(op.getType());
  if (!type)
    return;
  Indices index(rewriter, op.getLoc());
  SmallVector<OpFoldResult> sizes(type.getRank()), strides(type.getRank());
  SmallVector<int64_t> knownStrides = type.getStridesAndOffset().first;
  OpFoldResult stride = rewriter.getIndexAttr(1);
  for (int64_t axis : llvm::reverse(llvm::seq(type.getRank()))) {
    strides[axis] = ShapedType::isDynamic(knownStrides[axis])
                        ? OpFoldResult(index.get(stride))
                        : rewriter.getIndexAttr(knownStrides[axis]);
    sizes[axis] = rewriter.getIndexAttr(type.getDimSize(axis));
    if (type.isDynamicDim(axis))
      sizes[axis] = index.cast(memref::LoadOp::create(rewriter, op.getLoc(),
                                                      op.getShape(),
                                                      index.constant(axis)),
                               /*isUnsigned=*/false);
    stride = index.mul(strides[axis], sizes[axis]);
  }
  rewriter.replaceOpWithNewOp<memref::ReinterpretCastOp>(
      op, type, op.getSource(), rewriter.getIndexAttr(0), sizes, strides);
}

//===----------------------------------------------------------------------===//
// Allocations
//===----------------------------------------------------------------------===//

static void expandClone(bufferization::CloneOp op, RewriterBase &rewriter) {
  auto type = dyn_cast<MemRefType>(op.getType());
  if (!type || !isa<MemRefType>(op.getInput().getType()) ||
      !memref::CastOp::areCastCompatible(
          MemRefType(MemRefType::Builder(type).setLayout({})), type))
    return;
  Value copy =
      copyBuffer(rewriter, op.getLoc(), op.getInput(), type.getMemorySpace());
  if (copy.getType() != type)
    copy = memref::CastOp::create(rewriter, op.getLoc(), type, copy);
  rewriter.replaceOp(op, copy);
}

static void expandRealloc(memref::ReallocOp op, RewriterBase &rewriter) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value old = op.getSource();
  Value next = memref::AllocOp::create(
      b, op.getType(), op->getOperands().drop_front(), op.getAlignmentAttr());
  Value oldSize = memref::DimOp::create(b, old, 0);
  OpFoldResult kept =
      Indices(b, b.getLoc())
          .min(oldSize, Value(memref::DimOp::create(b, next, 0)),
               /*isUnsigned=*/true);
  OpFoldResult zero = b.getIndexAttr(0), one = b.getIndexAttr(1);
  Value from = memref::SubViewOp::create(b, old, zero, kept, one);
  memref::CopyOp::create(b, from,
                         memref::SubViewOp::create(b, next, zero, kept, one));
  memref::DeallocOp::create(b, old);
  rewriter.replaceOp(op, next);
}

/// Upstream's promotion of tiles allocates bytes only to view them as floats.
static void allocateAsView(memref::ViewOp op, RewriterBase &rewriter) {
  Operation *bytes = op.getSource().getDefiningOp();
  if (!isa_and_present<memref::AllocOp, memref::AllocaOp>(bytes) ||
      bytes->getBlock() != op->getBlock() ||
      !llvm::all_of(bytes->getUsers(), [&](Operation *user) {
        return user == op ||
               (isa<memref::DeallocOp>(user) &&
                DominanceInfo().properlyDominates(op.getResult(), user));
      }))
    return;
  auto alignment = bytes->getAttrOfType<IntegerAttr>("alignment");
  Operation *typed = isa<memref::AllocOp>(bytes)
                         ? rewriter
                               .replaceOpWithNewOp<memref::AllocOp>(
                                   op, op.getType(), op.getSizes(), alignment)
                               .getOperation()
                         : rewriter
                               .replaceOpWithNewOp<memref::AllocaOp>(
                                   op, op.getType(), op.getSizes(), alignment)
                               .getOperation();
  rewriter.replaceOp(bytes, typed);
}

/// C front ends keep each pointer in a variable, a buffer of one buffer.
static void forwardIfAssignedOnce(memref::AllocaOp variable) {
  SmallVector<Operation *> loads(variable->getUsers());
  auto *found = llvm::find_if(loads, llvm::IsaPred<memref::StoreOp>);
  if (found == loads.end())
    return;
  auto store = cast<memref::StoreOp>(*found);
  loads.erase(found);
  DominanceInfo dominance;
  if (store.getMemref() != variable ||
      !llvm::all_of(loads, [&](Operation *load) {
        return isa<memref::LoadOp>(load) &&
               dominance.properlyDominates(store, load);
      }))
    return;
  for (Operation *load : loads) {
    load->getResult(0).replaceAllUsesWith(store.getValue());
    load->erase();
  }
  store.erase();
  variable.erase();
}

static void forwardPointers(Block &block) {
  SmallVector<memref::AllocaOp> variables;
  block.walk([&](memref::AllocaOp op) {
    MemRefType type = op.getType();
    if (isa<BaseMemRefType>(type.getElementType()) && type.hasStaticShape() &&
        type.getNumElements() == 1)
      variables.push_back(op);
  });
  llvm::for_each(variables, forwardIfAssignedOnce);
}

//===----------------------------------------------------------------------===//
// Buffers that a loop or a branch only hands on
//===----------------------------------------------------------------------===//

/// Returns the one buffer from outside `op` that `target` always is, if any.
static Value findOnlySource(Operation *op, Value target) {
  Value only;
  SetVector<Value> seen;
  seen.insert(target);
  for (size_t done = 0; done < seen.size(); ++done) {
    Value value = seen[done];
    Operation *owner = getOwner(value);
    if (isa<memref::CastOp>(owner)) {
      seen.insert(owner->getOperand(0));
      continue;
    }
    if (!op->isAncestor(owner)) {
      if (std::exchange(only, value))
        return nullptr;
      continue;
    }
    SmallVector<Slot> slots = getSlots(owner);
    const Slot *slot = llvm::find_if(slots, [&](const Slot &candidate) {
      return llvm::is_contained(candidate.targets, value);
    });
    if (slot == slots.end())
      return nullptr;
    for (OpOperand *source : slot->sources)
      seen.insert(source->get());
  }
  return only;
}

/// Bufferization leaves these wherever a loop updated a tensor in place.
static void bypassUnchangedSlots(Operation *op) {
  OpBuilder builder(op);
  DenseSet<Value> bypassed;
  for (const Slot &slot : getSlots(op)) {
    Type type = slot.targets.front().getType();
    Value source = isa<MemRefType>(type)
                       ? findOnlySource(op, slot.targets.front())
                       : nullptr;
    if (!source || !memref::CastOp::areCastCompatible(source.getType(), type))
      continue;
    if (source.getType() != type)
      source = memref::CastOp::create(builder, op->getLoc(), type, source);
    for (Value target : slot.targets)
      target.replaceAllUsesWith(source);
    bypassed.insert(slot.targets.front());
  }
  eraseSlots(op, [&](const Slot &slot) {
    return bypassed.contains(slot.targets.front());
  });
}

//===----------------------------------------------------------------------===//
// Linalg ops that read what they write
//===----------------------------------------------------------------------===//

static bool isSameView(Value a, Value b) {
  Operation *first = a.getDefiningOp(), *second = b.getDefiningOp();
  return a == b ||
         (isa_and_present<memref::GetGlobalOp, memref::SubViewOp>(first) &&
          second &&
          OperationEquivalence::isEquivalentTo(
              first, second, OperationEquivalence::exactValueMatch, nullptr,
              OperationEquivalence::IgnoreLocations));
}

static bool mayOverlap(Value a, Value b, const Aliases &aliases) {
  if (!aliases.mayShareStorage(a, b))
    return false;
  auto first = a.getDefiningOp<memref::SubViewOp>();
  auto second = b.getDefiningOp<memref::SubViewOp>();
  if (!first || !second || first.getSource() != second.getSource())
    return true;
  auto endsBefore = [](memref::SubViewOp x, memref::SubViewOp y, size_t axis) {
    int64_t size = x.getStaticSizes()[axis];
    return x.getStaticStrides()[axis] == 1 && y.getStaticStrides()[axis] > 0 &&
           ShapedType::isStatic(size) && x.getStaticOffsets()[axis] >= 0 &&
           x.getStaticOffsets()[axis] + size <= y.getStaticOffsets()[axis];
  };
  return llvm::none_of(llvm::seq(first.getStaticSizes().size()),
                       [&](size_t axis) {
                         return endsBefore(first, second, axis) ||
                                endsBefore(second, first, axis);
                       });
}

/// Whether one point of `op` may see what another has written, other than
/// through its own output. On tensors it would not.
static bool dependsOnOrder(linalg::LinalgOp op, const Aliases &aliases) {
  if (llvm::any_of(llvm::make_pointer_range(*op.getBlock()), mayWrite))
    return true;
  for (OpOperand &output : op.getDpsInitsMutable()) {
    auto overlaps = [&](Value value) {
      return isa<MemRefType>(value.getType()) &&
             mayOverlap(value, output.get(), aliases);
    };
    for (Operation &nested : *op.getBlock())
      if (usesAny(&nested, overlaps))
        return true;
    AffineMap map = op.getMatchingIndexingMap(&output);
    for (OpOperand &other : op->getOpOperands())
      if (&other != &output && overlaps(other.get()) &&
          (op.isDpsInit(&other) || !isSameView(other.get(), output.get()) ||
           !map.isPermutation() || op.getMatchingIndexingMap(&other) != map))
        return true;
  }
  return false;
}

void topos::normalizeAccesses(Block &block) {
  forwardPointers(block);
  IRRewriter rewriter(block.getParentOp()->getContext());
  block.walk([&](Operation *op) {
    rewriter.setInsertionPoint(op);
    if (op->hasAttr(attr::kDetached) && !isStructured(op) && usesMemory(op)) {
      moveMarkToRegion(op, rewriter);
      rewriter.setInsertionPoint(op);
    }
    if (isa<memref::AllocaScopeOp>(op))
      inlineRegionOp(op);
    else if (isa<vector::MaskOp>(op) && usesMemory(op) &&
             vectors::hidesAccesses(op))
      vectors::exposeAccesses(op, rewriter);
    else if (auto reshape = dyn_cast<memref::ReshapeOp>(op))
      readShapeAtOnce(reshape, rewriter);
    else if (auto clone = dyn_cast<bufferization::CloneOp>(op))
      expandClone(clone, rewriter);
    else if (auto realloc = dyn_cast<memref::ReallocOp>(op))
      expandRealloc(realloc, rewriter);
    else if (auto view = dyn_cast<memref::ViewOp>(op))
      allocateAsView(view, rewriter);
    else if (auto loop = dyn_cast<scf::ForallOp>(op); loop && mayWrite(op))
      convertToFor(loop, rewriter);
    else if (auto loop = dyn_cast<scf::ParallelOp>(op); loop && mayWrite(op))
      convertToFor(loop, rewriter);
    else if (isStructured(op))
      bypassUnchangedSlots(op);
  });

  Aliases aliases(block);
  SmallVector<linalg::LinalgOp> ordered;
  block.walk([&](linalg::LinalgOp op) {
    if (op.hasPureBufferSemantics() && dependsOnOrder(op, aliases))
      ordered.push_back(op);
  });
  for (linalg::LinalgOp op : ordered) {
    LDBG() << op.getLoc() << ": '" << op->getName()
           << "' may read what it writes, and becomes scalar loops";
    rewriter.setInsertionPoint(op);
    if (succeeded(linalg::linalgOpToLoops(rewriter, op)))
      rewriter.eraseOp(op);
  }
}
