//===- Carries.cpp - Buffers that pass through control flow ---------------===//

#include "Codegen/Buffers/Carries.h"

#include "Codegen/Buffers/Destinations.h"
#include "Codegen/Buffers/Dynamic/SteadyShapes.h"
#include "Codegen/IR/KernelOps.h"
#include "Support/ParallelLoops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Transforms/Transforms.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace topos::kernel;
using bufferization::OneShotAnalysisState;

static void copyOperand(OpOperand &tensor) {
  OpBuilder builder(tensor.getOwner());
  tensor.set(bufferization::AllocTensorOp::create(
      builder, tensor.getOwner()->getLoc(),
      cast<RankedTensorType>(tensor.get().getType()), ValueRange(),
      tensor.get()));
}

/// Gives each tensor that `loop` starts from storage of its own.
static void separateInits(LoopLikeOpInterface loop) {
  DenseSet<Value> seen;
  for (OpOperand &init : loop.getInitsMutable()) {
    if (!isa<RankedTensorType>(init.get().getType()))
      continue;
    if (auto empty = init.get().getDefiningOp<tensor::EmptyOp>())
      init.set(OpBuilder(loop).clone(*empty)->getResult(0));
    else if (!seen.insert(init.get()).second)
      copyOperand(init);
  }
}

/// Computes each tensor of `next` in the carry at its position, if it fits.
static void computeInCarries(ValueRange next, ValueRange carries) {
  for (auto [value, carry] : llvm::zip(next, carries))
    if (isa<RankedTensorType>(carry.getType()) && hasOneShape(carry))
      computeInto(value, carry);
}

//===----------------------------------------------------------------------===//
// Branches
//===----------------------------------------------------------------------===//

/// Builds a tree of `scf.if` that runs the block whose entry in `cases` is
/// `key`, or else the last, which has none. Returns what that yields.
static SmallVector<Value> buildBranches(RewriterBase &rewriter, Value key,
                                        ArrayRef<int64_t> cases,
                                        ArrayRef<Block *> blocks) {
  Operation *yield = blocks.front()->getTerminator();
  Location loc = yield->getLoc();
  if (blocks.size() == 1) {
    SmallVector<Value> results(yield->getOperands());
    rewriter.eraseOp(yield);
    rewriter.inlineBlockBefore(blocks.front(), rewriter.getInsertionBlock(),
                               rewriter.getInsertionPoint());
    return results;
  }

  size_t half = blocks.size() / 2;
  Value isEarly;
  for (int64_t value : cases.take_front(half)) {
    Value matches = arith::CmpIOp::create(
        rewriter, loc, arith::CmpIPredicate::eq, key,
        arith::ConstantIndexOp::create(rewriter, loc, value));
    isEarly = isEarly ? arith::OrIOp::create(rewriter, loc, isEarly, matches)
                      : matches;
  }
  auto branch = scf::IfOp::create(rewriter, loc, yield->getOperandTypes(),
                                  isEarly, /*withElseRegion=*/true);
  rewriter.setInsertionPointToStart(branch.thenBlock());
  scf::YieldOp::create(
      rewriter, loc,
      buildBranches(rewriter, key, cases, blocks.take_front(half)));
  rewriter.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(rewriter, loc,
                       buildBranches(rewriter, key, cases.drop_front(half),
                                     blocks.drop_front(half)));
  rewriter.setInsertionPointAfter(branch);
  return branch.getResults();
}

/// Upstream's analysis does not know that a result of a switch is the buffer
/// that a case yields, and so lets an update of one change the other.
static void replaceByBranches(scf::IndexSwitchOp op) {
  if (llvm::none_of(op.getResultTypes(), llvm::IsaPred<TensorType>))
    return;
  SmallVector<Block *> blocks = llvm::map_to_vector(
      op.getCaseRegions(), [](Region &region) { return &region.front(); });
  blocks.push_back(&op.getDefaultBlock());
  IRRewriter rewriter(op);
  rewriter.replaceOp(
      op, buildBranches(rewriter, op.getArg(), op.getCases(), blocks));
}

/// Sees through a branch that gives the same buffer either way.
static void forwardCommonResults(scf::IfOp branch) {
  for (auto [index, result] : llvm::enumerate(branch.getResults()))
    if (Value value = branch.thenYield().getOperand(index);
        value == branch.elseYield().getOperand(index))
      result.replaceAllUsesWith(value);
}

//===----------------------------------------------------------------------===//
// scf.for
//===----------------------------------------------------------------------===//

static void pinCarries(scf::ForOp loop) {
  SmallVector<BufferCopy> copies;
  SmallVector<unsigned> pinned;
  for (auto [index, carried] : llvm::enumerate(loop.getRegionIterArgs())) {
    if (isa<MemRefType>(carried.getType()) && hasOneShape(carried))
      pinned.push_back(index);
  }
  for (unsigned index : pinned) {
    Value init = loop.getInitArgs()[index];
    loop.getRegionIterArg(index).replaceAllUsesWith(init);
    loop.getResult(index).replaceAllUsesWith(init);
  }
  Operation *yield = loop.getBody()->getTerminator();
  for (unsigned index : pinned) {
    copies.push_back({yield->getOperand(index), loop.getInitArgs()[index]});
    yield->setOperand(index, loop.getRegionIterArg(index));
  }
  OpBuilder builder(yield);
  emitSimultaneousCopies(builder, loop.getLoc(), copies);
}

//===----------------------------------------------------------------------===//
// scf.while
//===----------------------------------------------------------------------===//

static SmallVector<Value> pick(ValueRange values,
                               ArrayRef<unsigned> positions) {
  return llvm::map_to_vector(positions,
                             [&](unsigned at) -> Value { return values[at]; });
}

/// Replaces `loop` by one whose two blocks have these of its arguments.
static scf::WhileOp keepCarries(scf::WhileOp loop, ArrayRef<unsigned> taken,
                                ArrayRef<unsigned> passed) {
  scf::ConditionOp condition = loop.getConditionOp();
  condition.getArgsMutable().assign(pick(condition.getArgs(), passed));
  loop.getYieldOp()->setOperands(pick(loop.getYieldedValues(), taken));

  OpBuilder builder(loop);
  auto kept = scf::WhileOp::create(
      builder, loop.getLoc(), condition.getArgs().getTypes(),
      pick(loop.getInits(), taken), /*beforeBuilder=*/nullptr,
      /*afterBuilder=*/nullptr);
  auto replace = [](ValueRange from, ValueRange to) {
    for (auto [old, replacement] : llvm::zip_equal(from, to))
      old.replaceAllUsesWith(replacement);
  };
  auto move = [&](Block &from, ArrayRef<unsigned> positions, Block &to) {
    replace(pick(from.getArguments(), positions), to.getArguments());
    to.getOperations().splice(to.end(), from.getOperations());
  };
  move(*loop.getBeforeBody(), taken, *kept.getBeforeBody());
  move(*loop.getAfterBody(), passed, *kept.getAfterBody());
  replace(pick(loop.getResults(), passed), kept.getResults());
  loop.erase();
  return kept;
}

/// Returns an argument of `block` of which `tensor` may be an updated version.
static BlockArgument findUpdatedArgument(Value tensor, Block &block) {
  SetVector<Value> versions;
  versions.insert(tensor);
  for (size_t next = 0; next < versions.size(); ++next) {
    Value version = versions[next];
    if (!block.getParent()->isAncestor(version.getParentRegion()))
      continue;
    auto result = dyn_cast<OpResult>(version);
    if (!result)
      return cast<BlockArgument>(version);
    Operation *op = result.getOwner();
    unsigned position = result.getResultNumber();
    if (auto update = dyn_cast<DestinationStyleOpInterface>(op)) {
      versions.insert(update.getTiedOpOperand(result)->get());
    } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
      versions.insert(branch.thenYield().getOperand(position));
      versions.insert(branch.elseYield().getOperand(position));
    } else if (auto inner = dyn_cast<LoopLikeOpInterface>(op);
               inner && position < inner.getInits().size()) {
      versions.insert(inner.getInits()[position]);
    }
  }
  return nullptr;
}

/// The first block passes a tensor on without a copy only at the position where
/// it took it. So those that it updates move to the front of both blocks.
static scf::WhileOp alignCarries(scf::WhileOp loop) {
  SetVector<unsigned> taken, passed;
  for (auto [position, value] :
       llvm::enumerate(loop.getConditionOp().getArgs())) {
    if (!isa<TensorType>(value.getType()))
      continue;
    BlockArgument carry = findUpdatedArgument(value, *loop.getBeforeBody());
    if (carry && carry.getType() == value.getType() &&
        taken.insert(carry.getArgNumber()))
      passed.insert(position);
  }
  if (taken == passed)
    return loop;
  taken.insert_range(llvm::seq(loop.getNumOperands()));
  passed.insert_range(llvm::seq(loop.getNumResults()));
  return keepCarries(loop, taken.getArrayRef(), passed.getArrayRef());
}

/// Upstream takes the arguments of each block for storage of their own, or for
/// that of the initial value at their position if that has their type. This
/// finds what the terminators hand on that would make that false, and what the
/// first block hands on in the storage in which it `kept` it.
static void sortTensors(scf::WhileOp loop, const OneShotAnalysisState &analysis,
                        SmallVectorImpl<OpOperand *> &shared,
                        SmallVectorImpl<std::pair<OpOperand *, Value>> &kept) {
  for (auto [passed, carry] : llvm::zip(loop.getConditionOp().getArgsMutable(),
                                        loop.getBeforeArguments())) {
    if (!isa<RankedTensorType>(passed.get().getType()) ||
        !analysis.areEquivalentBufferizedValues(passed.get(), carry))
      continue;
    if (passed.get().getType() == carry.getType())
      kept.emplace_back(&passed, passed.get());
    else
      shared.push_back(&passed);
  }

  DenseSet<Value> claimed;
  for (OpOperand &yielded : loop.getYieldOp()->getOpOperands()) {
    if (!isa<RankedTensorType>(yielded.get().getType()))
      continue;
    auto isOwn = [&](Value alias) {
      auto carry = dyn_cast<BlockArgument>(alias);
      if (carry && carry.getOwner() == loop.getAfterBody())
        return carry.getArgNumber() == yielded.getOperandNumber();
      return loop.getAfter().isAncestor(alias.getParentRegion()) &&
             analysis.isWritable(alias);
    };
    SmallVector<Value> aliases = {yielded.get()};
    analysis.applyOnAliases(yielded.get(),
                            [&](Value alias) { aliases.push_back(alias); });
    if (claimed.contains(yielded.get()) || !llvm::all_of(aliases, isOwn))
      shared.push_back(&yielded);
    else
      claimed.insert_range(aliases);
  }
}

/// A buffer stays where it is if it only goes round. With `mayCopy`, one that
/// keeps its shape is copied to one place.
static void pinCarries(scf::WhileOp loop, bool mayCopy) {
  OpBuilder builder(loop);
  SmallVector<unsigned> taken, passed;
  SmallVector<std::pair<unsigned, Value>> firstHomes, secondHomes;
  for (unsigned at :
       llvm::seq(std::max(loop.getNumOperands(), loop.getNumResults()))) {
    auto getBuffer = [at](ValueRange values) {
      return at < values.size() ? dyn_cast<TypedValue<MemRefType>>(values[at])
                                : nullptr;
    };
    auto isPlain = [](TypedValue<MemRefType> buffer) {
      return !buffer ||
             (hasOneShape(buffer) && buffer.getType().getLayout().isIdentity());
    };
    TypedValue<MemRefType> first = getBuffer(loop.getBeforeArguments()),
                           second = getBuffer(loop.getAfterArguments());
    bool goesRound = first && second &&
                     loop.getConditionOp().getArgs()[at] == first &&
                     loop.getYieldedValues()[at] == second;
    bool isPinned = goesRound || (mayCopy && isPlain(first) && isPlain(second));

    if (first && isPinned)
      firstHomes.emplace_back(at, loop.getInits()[at]);
    else if (at < loop.getNumOperands())
      taken.push_back(at);
    if (second && isPinned)
      secondHomes.emplace_back(
          at, first && first.getType() == second.getType()
                  ? loop.getInits()[at]
                  : memref::AllocOp::create(builder, loop.getLoc(),
                                            second.getType())
                        .getResult());
    else if (at < loop.getNumResults())
      passed.push_back(at);
  }
  if (firstHomes.empty() && secondHomes.empty())
    return;

  for (auto [at, home] : firstHomes)
    loop.getBeforeArguments()[at].replaceAllUsesWith(home);
  for (auto [at, home] : secondHomes) {
    loop.getAfterArguments()[at].replaceAllUsesWith(home);
    loop.getResult(at).replaceAllUsesWith(home);
  }
  auto sendHome = [&](Operation *terminator, ValueRange handed,
                      ArrayRef<std::pair<unsigned, Value>> homes) {
    SmallVector<BufferCopy> copies;
    for (auto [at, home] : homes)
      copies.push_back({handed[at], home});
    builder.setInsertionPoint(terminator);
    emitSimultaneousCopies(builder, loop.getLoc(), copies);
  };
  sendHome(loop.getConditionOp(), loop.getConditionOp().getArgs(), secondHomes);
  sendHome(loop.getYieldOp(), loop.getYieldedValues(), firstHomes);
  keepCarries(loop, taken, passed);
}

//===----------------------------------------------------------------------===//
// Functions
//===----------------------------------------------------------------------===//

Carries::Carries(Operation *function) : function(function) {
  auto hasBuffer = [](TypeRange types) {
    return llvm::any_of(types, llvm::IsaPred<BaseMemRefType>);
  };
  function->walk(replaceByBranches);
  // Upstream has no buffers for a reduction of tensors.
  function->walk([](scf::ParallelOp loop) {
    IRRewriter rewriter(loop);
    if (llvm::any_of(loop.getResultTypes(), llvm::IsaPred<TensorType>))
      convertToFor(loop, rewriter);
  });
  function->walk([&](Operation *op) {
    if (auto loop = dyn_cast<scf::ForOp>(op)) {
      if (hasBuffer(loop.getResultTypes()))
        loop->setAttr(kCarriesBuffersAttr, UnitAttr::get(op->getContext()));
      separateInits(loop);
      computeInCarries(loop.getYieldedValues(), loop.getRegionIterArgs());
    } else if (auto loop = dyn_cast<scf::WhileOp>(op)) {
      whileCarriesBuffers |=
          hasBuffer(op->getOperandTypes()) || hasBuffer(op->getResultTypes());
      loop = alignCarries(loop);
      separateInits(loop);
      computeInCarries(loop.getConditionOp().getArgs(),
                       loop.getBeforeArguments());
      computeInCarries(loop.getYieldedValues(), loop.getAfterArguments());
    }
  });
}

LogicalResult
Carries::insertCopies(const OneShotAnalysisState &analysis,
                      const bufferization::BufferizationState &state) {
  SmallVector<OpOperand *> shared;
  SmallVector<std::pair<OpOperand *, Value>> kept;
  function->walk(
      [&](scf::WhileOp loop) { sortTensors(loop, analysis, shared, kept); });
  if (failed(bufferization::insertTensorCopies(function, analysis, state)))
    return failure();
  for (OpOperand *tensor : shared)
    copyOperand(*tensor);
  // Upstream also copies such a tensor if the second block yields a new one.
  for (auto [passed, tensor] : kept) {
    auto copy = passed->get().getDefiningOp<bufferization::AllocTensorOp>();
    if (copy && copy.getCopy() == tensor) {
      passed->set(tensor);
      copy.erase();
    }
  }
  return success();
}

void Carries::pin() {
  function->walk([&](Operation *op) {
    if (auto branch = dyn_cast<scf::IfOp>(op))
      forwardCommonResults(branch);
    else if (auto loop = dyn_cast<scf::WhileOp>(op))
      pinCarries(loop, !whileCarriesBuffers);
    else if (isa<scf::ForOp>(op) && !op->removeAttr(kCarriesBuffersAttr))
      pinCarries(cast<scf::ForOp>(op));
  });
}
