//===- DeferGuards.cpp - Tests many guards at once ------------------------===//
//
// A guard takes several instructions for each product of a derivative, and acts
// only on a value that is not finite. Arithmetic hands such a value on. So a
// stretch of code can run without its guards, test the few values that it ends
// in, and run again with them if one of those is not finite.
//
//===----------------------------------------------------------------------===//

#include "Codegen/PassDetail.h"

#include "Codegen/CostModel.h"
#include "Codegen/IR/Guards.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/RegionGraphTraits.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/SCCIterator.h"

#define DEBUG_TYPE "topos-defer-guards"

ALWAYS_ENABLED_STATISTIC(numGuards, "Guards that only a second run takes");
ALWAYS_ENABLED_STATISTIC(numTests, "Values that are tested in their place");

namespace topos {
#define GEN_PASS_DEF_DEFERGUARDSPASS
#include "Codegen/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

//===----------------------------------------------------------------------===//
// Stretches
//===----------------------------------------------------------------------===//

/// Whether `op` is safe on what a guard would have mended. A NaN that became an
/// integer could be an index or a divisor.
static bool takesAnyValue(Operation *op) {
  auto isFloatOrBool = [](Type type) {
    Type element = getElementTypeOrSelf(type);
    auto vector = dyn_cast<VectorType>(type);
    return (isa<FloatType>(element) || element.isInteger(1)) &&
           (!vector || vector.getRank() == 1);
  };
  return isa_and_present<arith::ArithDialect, math::MathDialect>(
             op->getDialect()) &&
         isPure(op) && op->getNumResults() == 1 &&
         isFloatOrBool(op->getResult(0).getType());
}

namespace {
/// Ops of one block that can run again ahead of `end`. That is the first other
/// op to need what follows from a guard among them.
struct Stretch {
  bool isAffected(Operation *op) const {
    return llvm::any_of(op->getOperands(), [&](Value operand) {
      return affected.contains(operand.getDefiningOp());
    });
  }

  /// The ops that `values` are computed by, with or without the guards.
  SetVector<Operation *> findNeeded(ArrayRef<Value> values,
                                    bool isGuarded) const {
    auto find = [&](Value value) {
      Operation *op = value.getDefiningOp();
      return ops.contains(op) ? op : nullptr;
    };
    return getSlice(llvm::map_to_vector(values, find), [&](OpOperand &use) {
      Operation *user = use.getOwner();
      return find(isGuarded || !guards.contains(user)
                      ? use.get()
                      : cast<arith::SelectOp>(user).getFalseValue());
    });
  }

  SetVector<Operation *> ops;
  /// Each guard, with its tested value.
  llvm::MapVector<Operation *, Value> guards;
  /// The guards, and the ops that follow from them.
  SetVector<Operation *> affected;
  Operation *end = nullptr;
};
} // namespace

static std::vector<Stretch> findStretches(Block &block) {
  std::vector<Stretch> stretches;
  Stretch open;
  auto isLoad = [](Operation *op) {
    return hasSingleEffect<MemoryEffects::Read>(op);
  };
  for (Operation &op : block) {
    Value tested = takesAnyValue(&op) ? getTestedValue(&op) : Value();
    bool isAffected = tested || open.isAffected(&op);
    if (&op == &block.back() || (isAffected && !takesAnyValue(&op))) {
      open.end = &op;
      stretches.push_back(std::exchange(open, {}));
    } else if (op.getNumRegions() == 0 &&
               (isMemoryEffectFree(&op) || isLoad(&op))) {
      open.ops.insert(&op);
      if (tested)
        open.guards.insert({&op, tested});
      if (isAffected)
        open.affected.insert(&op);
    } else if (open.guards.empty()) {
      open.ops.clear();
    } else {
      open.ops.remove_if(isLoad);
    }
  }
  return stretches;
}

//===----------------------------------------------------------------------===//
// The test
//===----------------------------------------------------------------------===//

/// The operands that make the result of `op` infinite or NaN, if they are.
static ValueRange getInfectingOperands(Operation *op, const Stretch &stretch) {
  if (stretch.guards.contains(op))
    return op->getOperands().take_back();
  if (isa<arith::AddFOp, arith::ExtFOp, arith::MulFOp, arith::NegFOp,
          arith::SubFOp>(op))
    return op->getOperands();
  if (isa<arith::DivFOp>(op))
    return op->getOperands().take_front();
  return {};
}

/// Values of which one is not finite, in a run without guards, if any guard
/// would have acted. The first that would sees the same in both runs.
static SmallVector<Value> findWitnesses(const Stretch &stretch,
                                        ArrayRef<Value> results) {
  SetVector<Value> exposed;
  exposed.insert_range(llvm::make_second_range(stretch.guards));
  DenseSet<Value> handedOn;
  SetVector<Operation *> needed =
      stretch.findNeeded(results, /*isGuarded=*/false);
  for (Operation *op : stretch.ops) {
    if (!needed.contains(op))
      continue;
    for (Value operand : getInfectingOperands(op, stretch)) {
      if (exposed.contains(operand)) {
        handedOn.insert(operand);
        exposed.insert(op->getResult(0));
      }
    }
  }
  return llvm::filter_to_vector(
      exposed, [&](Value value) { return !handedOn.contains(value); });
}

/// Adds in pairs, since the CPU has to look past the whole test to the next
/// trip.
static Value addUp(ImplicitLocOpBuilder &builder, ArrayRef<Value> terms) {
  if (terms.size() == 1)
    return terms.front();
  Value first = addUp(builder, terms.take_front(terms.size() / 2));
  return arith::AddFOp::create(
      builder, first, addUp(builder, terms.drop_front(terms.size() / 2)));
}

/// Those of one type are added up, which hands on what is not finite too.
static Value isAnyNotFinite(ImplicitLocOpBuilder &builder,
                            ArrayRef<Value> values) {
  llvm::MapVector<Type, SmallVector<Value>> byType;
  for (Value value : values)
    byType[value.getType()].push_back(value);
  Value any;
  for (ArrayRef<Value> terms : llvm::make_second_range(byType)) {
    Value sum = addUp(builder, terms);
    Value zero = arith::SubFOp::create(builder, sum, sum);
    Value test =
        arith::CmpFOp::create(builder, arith::CmpFPredicate::UNO, zero, zero);
    if (isa<VectorType>(test.getType()))
      test =
          vector::ReductionOp::create(builder, vector::CombiningKind::OR, test);
    any = any ? arith::OrIOp::create(builder, any, test) : test;
  }
  return any;
}

//===----------------------------------------------------------------------===//
// The second run
//===----------------------------------------------------------------------===//

/// Builds `results` again. Without the fences, LLVM would reuse the values of
/// the first run, which would have to spill them all for that.
static SmallVector<Value> repeat(ImplicitLocOpBuilder &builder,
                                 const Stretch &stretch,
                                 ArrayRef<Value> results) {
  // Only a loop that stores nothing has loads that LLVM could have hoisted.
  if (hasEffect<MemoryEffects::Write>(stretch.end))
    LLVM::FenceOp::create(builder, LLVM::AtomicOrdering::seq_cst,
                          "singlethread");
  IRMapping copies;
  auto fence = [&](Value value) {
    auto vector = dyn_cast<VectorType>(value.getType());
    Type element = vector && vector.getRank() == 1 ? vector.getElementType()
                                                   : value.getType();
    if (!isa<Float32Type, Float64Type>(element) ||
        matchPattern(value, m_Constant()))
      return value;
    return LLVM::CallIntrinsicOp::create(
               builder, value.getType(),
               builder.getStringAttr("llvm.arithmetic.fence"), value)
        .getResults();
  };
  SetVector<Operation *> needed =
      stretch.findNeeded(results, /*isGuarded=*/true);
  for (Operation *op : stretch.ops) {
    if (!needed.contains(op))
      continue;
    for (Value input : op->getOperands())
      if (!copies.contains(input))
        copies.map(input, fence(input));
    builder.clone(*op, copies);
  }
  return llvm::map_to_vector(
      results, [&](Value result) { return copies.lookup(result); });
}

static void deferGuards(const Stretch &stretch) {
  Block *first = stretch.end->getBlock();
  Block *rest = first->splitBlock(stretch.end);
  auto isLater = [&](OpOperand &use) {
    return use.getOwner()->getBlock() != first;
  };
  SmallVector<Value> results;
  for (Operation *op : stretch.affected) {
    if (Value result = op->getResult(0); llvm::any_of(op->getUses(), isLater)) {
      results.push_back(result);
      result.replaceUsesWithIf(
          rest->addArgument(result.getType(), result.getLoc()), isLater);
    }
  }

  ImplicitLocOpBuilder builder(stretch.guards.front().first->getLoc(),
                               stretch.end->getContext());
  Block *second = builder.createBlock(rest);
  cf::BranchOp::create(builder, rest, repeat(builder, stretch, results));

  builder.setInsertionPointToEnd(first);
  SmallVector<Value> witnesses = findWitnesses(stretch, results);
  cf::CondBranchOp::create(builder, isAnyNotFinite(builder, witnesses), second,
                           ValueRange(), rest, results,
                           {1, cost::kNearlyAlways});
  for (Operation *guard : llvm::make_first_range(stretch.guards)) {
    guard->replaceAllUsesWith(guard->getOperands().take_back());
    guard->erase();
  }
  numGuards += stretch.guards.size();
  numTests += witnesses.size();
}

namespace {
struct DeferGuardsPass : topos::impl::DeferGuardsPassBase<DeferGuardsPass> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (function.isExternal())
      return;
    SmallVector<Block *> repeated;
    for (auto blocks = llvm::scc_begin(&function.getBody()); !blocks.isAtEnd();
         ++blocks)
      if (blocks.hasCycle())
        llvm::append_range(repeated, *blocks);

    size_t fewest =
        function->hasAttr(kScratchBytesAttr) ? cost::kMinDeferredGuards : 1;
    for (Block *block : repeated) {
      // The last comes first, since it may test a guard of an earlier one.
      std::vector<Stretch> stretches = findStretches(*block);
      for (const Stretch &stretch : llvm::reverse(stretches))
        if (stretch.guards.size() >= fewest)
          deferGuards(stretch);
    }
  }
};
} // namespace
