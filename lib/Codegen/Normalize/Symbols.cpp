//===- Symbols.cpp - Names for the dynamic extents of a function ----------===//

#include "Codegen/Normalize/Symbols.h"

#include "Codegen/IR/Nest.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

static bool isDynamic(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && !tensor.hasStaticShape();
}

Symbols::Symbols(Operation *root) {
  visit(*root);
  // Outer blocks come first, since their names hold in the inner ones.
  root->walk<WalkOrder::PreOrder>([&](Block *block) {
    if (dynamicBlocks.contains(block))
      unify(*block);
  });
  if (!equals.empty())
    root->walk([&](Operation *op) { renameSizes(*op); });
}

//===----------------------------------------------------------------------===//
// Shapes
//===----------------------------------------------------------------------===//

void Symbols::visit(Block &block) {
  // The ops that give extents are not to be visited themselves.
  auto ops = llvm::to_vector(llvm::make_pointer_range(block));
  for (Value argument : block.getArguments())
    addTensor(argument);
  for (Operation *op : ops)
    visit(*op);
}

void Symbols::visit(Operation &op) {
  if (llvm::any_of(op.getOperandTypes(), isDynamic) &&
      !isa<linalg::LinalgOp>(op.getParentOp()))
    dynamicBlocks.insert(op.getBlock());
  if (!isa<LaunchOp, NestOp>(op))
    for (Region &region : op.getRegions())
      for (Block &block : region)
        visit(block);
  for (Value result : op.getResults())
    addTensor(result);

  auto dim = dyn_cast<tensor::DimOp>(op);
  auto shape = dim ? shapes.find(dim.getSource()) : shapes.end();
  if (shape == shapes.end())
    return;
  auto axis = static_cast<size_t>(dim.getConstantIndex().value_or(-1));
  if (axis >= shape->second.size())
    return;
  OpBuilder builder(dim);
  dim.replaceAllUsesWith(shape->second[axis].materialize(builder, op.getLoc()));
  dim.erase();
}

/// The tensor that `loop` starts `carried` from, if no trip changes its shape.
static Value findSteadyInit(scf::ForOp loop, BlockArgument carried) {
  return keepsShape(loop, carried) ? loop.getTiedLoopInit(carried)->get()
                                   : nullptr;
}

std::optional<Sizes> Symbols::inferShape(Value tensor) const {
  auto like = [&](Value other) -> std::optional<Sizes> {
    if (!other || !isa<RankedTensorType>(other.getType()))
      return std::nullopt;
    return getShape(other, /*block=*/nullptr);
  };
  auto from = [](ArrayRef<OpFoldResult> sizes) {
    return llvm::map_to_vector<6>(sizes, Size::of);
  };
  if (auto argument = dyn_cast<BlockArgument>(tensor)) {
    auto loop = dyn_cast<scf::ForOp>(argument.getOwner()->getParentOp());
    return like(loop ? findSteadyInit(loop, argument) : nullptr);
  }
  auto result = cast<OpResult>(tensor);
  return TypeSwitch<Operation *, std::optional<Sizes>>(result.getOwner())
      .Case([&](tensor::EmptyOp op) { return from(op.getMixedSizes()); })
      .Case([&](tensor::ExpandShapeOp op) {
        return from(op.getMixedOutputShape());
      })
      .Case([&](tensor::CollapseShapeOp op) {
        Sizes source = getShape(op.getSrc(), /*block=*/nullptr);
        return llvm::map_to_vector<6>(
            op.getReassociationIndices(), [&](ArrayRef<int64_t> group) {
              return multiply(
                  ArrayRef(source).slice(group.front(), group.size()));
            });
      })
      .Case([&](tensor::ExtractSliceOp op) {
        Sizes all = from(op.getMixedSizes()), kept;
        llvm::SmallBitVector isKept = ~op.getDroppedDims();
        for (unsigned axis : isKept.set_bits())
          kept.push_back(all[axis]);
        return kept;
      })
      .Case<tensor::BitcastOp, tensor::CastOp>(
          [&](auto op) { return like(op.getSource()); })
      .Case([&](scf::ForOp loop) {
        return like(
            findSteadyInit(loop, loop.getTiedLoopRegionIterArg(result)));
      })
      .Case([&](DestinationStyleOpInterface op) {
        return like(op.getTiedOpOperand(result)->get());
      })
      .Default(std::nullopt);
}

void Symbols::addTensor(Value tensor) {
  if (!isDynamic(tensor.getType()))
    return;
  std::optional<Sizes> inferred = inferShape(tensor);
  OpBuilder builder(tensor.getContext());
  builder.setInsertionPointAfterValue(tensor);
  SmallVector<Size, 0> shape;
  for (auto [axis, extent] :
       llvm::enumerate(cast<ShapedType>(tensor.getType()).getShape()))
    if (ShapedType::isStatic(extent))
      shape.push_back(extent);
    else if (inferred)
      shape.push_back((*inferred)[axis]);
    else
      shape.push_back(
          Size::of(tensor::DimOp::create(builder, tensor.getLoc(), tensor,
                                         static_cast<int64_t>(axis))
                       .getResult()));
  shapes[tensor] = std::move(shape);
}

Sizes Symbols::getShape(Value tensor, Block *block) const {
  if (hasStaticShape(tensor))
    return Sizes(cast<ShapedType>(tensor.getType()).getShape());
  return llvm::map_to_vector<6>(shapes.at(tensor), [&](const Size &size) {
    return resolve(size, block);
  });
}

Size Symbols::getSize(OpFoldResult index, Block *block) const {
  return resolve(Size::of(index), block);
}

void Symbols::setShape(Value tensor, ArrayRef<Size> shape) {
  if (!hasStaticShape(tensor))
    shapes[tensor].assign(shape.begin(), shape.end());
}

void Symbols::replace(Operation *old, Operation *replacement) {
  for (auto [from, to] :
       llvm::zip_equal(old->getResults(), replacement->getResults()))
    if (auto known = shapes.find(from); known != shapes.end()) {
      SmallVector<Size, 0> shape = std::move(known->second);
      shapes.erase(known);
      shapes[to] = std::move(shape);
    }
}

//===----------------------------------------------------------------------===//
// Equal extents
//===----------------------------------------------------------------------===//

/// Whether `op` only computes integers, or only checks them.
static bool isCheckOrInteger(Operation &op) {
  if (op.getNumResults() != 0)
    return op.getNumRegions() == 0 && isMemoryEffectFree(&op) &&
           llvm::all_of(op.getResultTypes(),
                        llvm::IsaPred<IndexType, IntegerType>);
  auto isPlain = [](Operation *part) -> WalkResult {
    return success(
        (isa<cf::AssertOp, scf::ForOp, scf::IfOp>(part) ||
         isMemoryEffectFree(part)) &&
        llvm::none_of(part->getResultTypes(), llvm::IsaPred<ShapedType>));
  };
  return holds<cf::AssertOp>(&op) && !op.walk(isPlain).wasInterrupted();
}

/// Moves the checks and the integers that need nothing else of `block` to its
/// start, and returns them.
static SetVector<Operation *> hoistChecks(Block &block) {
  SetVector<Operation *> hoisted;
  auto isReady = [&](Value value) {
    Operation *definition = findDefinition(value, &block);
    return !definition || hoisted.contains(definition);
  };
  for (Operation &op : block)
    if (isCheckOrInteger(op) && llvm::all_of(getUsedValues(&op), isReady))
      hoisted.insert(&op);
  for (Operation *op : llvm::reverse(hoisted))
    op->moveBefore(&block, block.begin());
  return hoisted;
}

void Symbols::unify(Block &block) {
  for (Operation *op : hoistChecks(block)) {
    auto check = dyn_cast<cf::AssertOp>(op);
    auto test = check ? check.getArg().getDefiningOp<arith::CmpIOp>() : nullptr;
    if (test && test.getPredicate() == arith::CmpIPredicate::eq &&
        test.getLhs().getType().isIndex() &&
        equate(getSize(test.getLhs(), &block), getSize(test.getRhs(), &block),
               &block))
      check.erase();
  }
}

bool Symbols::equate(Size a, Size b, Block *block) {
  if (a == b)
    return true;
  // The name that is kept should be known as early as possible.
  auto getLateness = [](const Size &size) {
    Value symbol = size.getAsSymbol();
    if (!symbol)
      return 0;
    int lateness = symbol.getDefiningOp<tensor::DimOp>() ? 1 : 2;
    for (Region *region = symbol.getParentRegion(); region;
         region = region->getParentRegion())
      lateness += 2;
    return lateness;
  };
  if (getLateness(a) < getLateness(b))
    std::swap(a, b);
  if (Value symbol = a.getAsSymbol(); symbol && isAtMost(0, b) && !b.divide(a))
    equals[{block, symbol}] = std::move(b);
  return false;
}

Size Symbols::resolve(const Size &size, Block *block) const {
  return size.substitute([&](Value symbol) {
    for (Block *scope = block; scope; scope = scope->getParentOp()->getBlock())
      if (auto known = equals.find({scope, symbol}); known != equals.end())
        return resolve(known->second, block);
    return Size({1, {symbol}});
  });
}

/// Later steps read shapes from a `tensor.empty`, and trips from a loop.
void Symbols::renameSizes(Operation &op) {
  if (!isa<tensor::EmptyOp, scf::ForOp>(op) || holds<cf::AssertOp>(&op))
    return;
  OpBuilder builder(&op);
  for (OpOperand &operand : op.getOpOperands()) {
    if (!operand.get().getType().isIndex())
      continue;
    if (Size size = getSize(operand.get(), op.getBlock());
        size != Size::of(operand.get()))
      operand.set(size.materialize(builder, op.getLoc()));
  }
}
