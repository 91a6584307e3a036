//===- Differentiator.cpp - Derivatives of blocks and of single ops -------===//

#include "topos/Autodiff/Differentiator.h"

#include "Autodiff/Buffers/Buffers.h"
#include "Autodiff/Core/Preparation.h"
#include "Autodiff/Core/Rewrites.h"
#include "topos/Autodiff/Interfaces.h"
#include "topos/Autodiff/Sweeps.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/Statistic.h"
#include "llvm/Support/DebugLog.h"

#include <utility>

using namespace mlir;
using namespace topos;

#define DEBUG_TYPE "topos-autodiff"
ALWAYS_ENABLED_STATISTIC(numDecomposed, "Ops replaced by simpler ones first");

/// A rule may compute a value again and compare it with the first, and a guard
/// tests for NaN. Neither works if a later compiler makes use of these flags.
static void dropFastMath(Block &block) {
  block.walk([](arith::ArithFastMathInterface op) {
    arith::FastMathFlagsAttr flags = op.getFastMathFlagsAttr();
    if (flags && flags.getValue() != arith::FastMathFlags::none)
      op->setAttr(op.getFastMathAttrName(),
                  arith::FastMathFlagsAttr::get(op->getContext(),
                                                arith::FastMathFlags::none));
  });
}

/// Inlines and decomposes until the rules apply to every active op as it is.
static FailureOr<Activity> prepare(Block &block, const TrackedValues &wrt,
                                   const TrackedValues &outputs,
                                   SymbolTableCollection &symbolTables) {
  if (failed(structure(block, symbolTables)))
    return failure();
  if (passesThroughMemory(block, wrt.get(), outputs.get()))
    promoteLocalBuffers(block);
  dropFastMath(block);
  while (true) {
    FailureOr<Activity> activity =
        Activity::analyze(block, wrt.get(), outputs.get());
    if (failed(activity))
      return failure();

    SmallVector<DifferentiableOpInterface> composite;
    block.walk([&](DifferentiableOpInterface op) {
      if (activity->isActive(op.getOperation()) &&
          op.needsDecomposition(*activity))
        composite.push_back(op);
    });
    if (composite.empty())
      return activity;
    for (DifferentiableOpInterface op : composite) {
      LDBG() << op.getLoc() << ": '" << op->getName() << "' is decomposed";
      ++numDecomposed;
      IRRewriter rewriter(op);
      op.decompose(rewriter);
    }
  }
}

/// Checks that each of `primals` is paired with a fitting derivative.
static LogicalResult checkPairs(Location loc, ValueRange primals,
                                ValueRange derivatives, StringRef noun) {
  if (primals.size() != derivatives.size())
    return emitError(loc) << "expected " << primals.size() << " " << noun
                          << "s, but got " << derivatives.size();
  for (auto [primal, derivative] :
       llvm::zip_equal(primals.getTypes(), derivatives.getTypes())) {
    Type type = getCotangentType(primal);
    if (type != derivative && (!type || type != getCotangentType(derivative)))
      return emitError(loc) << "a " << noun << " of type " << derivative
                            << " does not fit a value of type " << primal;
  }
  return success();
}

void Differentiator::getDependentDialects(DialectRegistry &registry) {
  registry
      .insert<affine::AffineDialect, arith::ArithDialect,
              bufferization::BufferizationDialect, cf::ControlFlowDialect,
              complex::ComplexDialect, func::FuncDialect, linalg::LinalgDialect,
              math::MathDialect, memref::MemRefDialect, scf::SCFDialect,
              tensor::TensorDialect, ub::UBDialect, vector::VectorDialect>();
}

Differentiator::Derivatives
Differentiator::pullBack(Block &block, OpBuilder &builder, ValueRange outputs,
                         ValueRange seeds, ValueRange wrt) {
  if (failed(checkPairs(block.getParentOp()->getLoc(), outputs, seeds, "seed")))
    return failure();
  TrackedValues sources(block, wrt), sinks(block, outputs),
      trackedSeeds(block, seeds);
  FailureOr<Activity> activity = prepare(block, sources, sinks, symbolTables);
  const Arithmetic &arithmetic = choose(block);
  if (succeeded(activity) && widenTotals(block, *activity, arithmetic))
    activity = Activity::analyze(block, sources.get(), sinks.get());
  if (failed(activity) || failed(protectFromLaterWrites(block, *activity)))
    return failure();

  ReverseSweep sweep(*this, arithmetic, std::move(*activity), block);
  sweep.getBuilder().restoreInsertionPoint(builder.saveInsertionPoint());
  for (auto [output, seed] : llvm::zip_equal(sinks.get(), trackedSeeds.get()))
    sweep.contribute(output, seed);
  if (failed(sweep.sweep(block)))
    return failure();
  return llvm::map_to_vector(
      sources.get(), [&](Value value) { return sweep.getCotangent(value); });
}

Differentiator::Derivatives
Differentiator::pullBackOp(OpBuilder &builder, Operation *op,
                           ArrayRef<Value> seeds,
                           function_ref<bool(unsigned)> isWanted) {
  Location loc = op->getLoc();
  if (seeds.size() != op->getNumResults())
    return emitError(loc) << "expected " << op->getNumResults()
                          << " seeds, but got " << seeds.size();

  // Use a copy, whose operands are distinct even if those of `op` repeat.
  auto scope = scf::ExecuteRegionOp::create(builder, loc, TypeRange());
  OpBuilder inner(builder.getContext());
  Block *block =
      inner.createBlock(&scope.getRegion(), {}, op->getOperandTypes(),
                        SmallVector<Location>(op->getNumOperands(), loc));
  Operation *copy = inner.clone(*op);
  copy->setOperands(block->getArguments());
  inner.setInsertionPoint(scf::YieldOp::create(inner, loc));

  SmallVector<Value> outputs, givenSeeds;
  for (auto [result, seed] : llvm::zip_equal(copy->getResults(), seeds)) {
    if (!seed)
      continue;
    outputs.push_back(result);
    givenSeeds.push_back(seed);
  }
  SmallVector<BlockArgument> wrt =
      llvm::filter_to_vector(block->getArguments(), [&](BlockArgument operand) {
        return getCotangentType(operand.getType()) &&
               (!isWanted || isWanted(operand.getArgNumber()));
      });
  TrackedValues results(*block, copy->getResults());
  Derivatives cotangents =
      pullBack(inner, outputs, givenSeeds, ValueRange(wrt));
  if (failed(cotangents)) {
    scope->dropAllDefinedValueUses();
    scope.erase();
    return failure();
  }

  SmallVector<Value> byOperand(op->getNumOperands());
  for (auto [operand, cotangent] : llvm::zip_equal(wrt, *cotangents))
    byOperand[operand.getArgNumber()] = cotangent;

  // The copy is redundant, unless the sweep has made it save residuals.
  Operation *first = &block->front();
  if (first->getName() == op->getName() && op->getNumRegions() == 0 &&
      llvm::equal(first->getResults(), results.get()) &&
      llvm::equal(first->getOperands(), block->getArguments()) &&
      first->getAttrDictionary() == op->getAttrDictionary()) {
    first->replaceAllUsesWith(op);
    first->erase();
  }
  inlineRegionOp(scope, op->getOperands());
  return byOperand;
}

Differentiator::Derivatives Differentiator::pushForward(Block &block,
                                                        ValueRange wrt,
                                                        ValueRange tangents,
                                                        ValueRange outputs) {
  if (failed(
          checkPairs(block.getParentOp()->getLoc(), wrt, tangents, "tangent")))
    return failure();
  TrackedValues sources(block, wrt), sinks(block, outputs),
      trackedTangents(block, tangents);
  FailureOr<Activity> activity = prepare(block, sources, sinks, symbolTables);
  if (failed(activity))
    return failure();

  ForwardSweep sweep(*this, choose(block), std::move(*activity), block);
  sweep.getBuilder().setInsertionPointToStart(&block);
  for (auto [source, tangent] :
       llvm::zip_equal(sources.get(), trackedTangents.get()))
    sweep.setTangent(source, tangent);
  if (failed(sweep.sweep(block)))
    return failure();
  return llvm::map_to_vector(
      sinks.get(), [&](Value value) { return sweep.getTangent(value); });
}
