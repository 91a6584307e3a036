//===- Measure.cpp - What a call needs, given its extents -----------------===//
//
// The measure is a copy of all that a function computes and checks from the
// extents of its arguments alone, so the two cannot disagree.
//
//===----------------------------------------------------------------------===//

#include "Codegen/ToLLVM/Measure.h"

#include "Codegen/Buffers/Dynamic/Factors.h"
#include "Codegen/Checks/Ranges.h"
#include "Codegen/IR/KernelOps.h"
#include "Codegen/IR/Slice.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace topos::kernel;

/// A deeper formula would tell a reader nothing.
constexpr int kMaxFormulaDepth = 6;

/// `extent` in the arguments of its function, or null.
static AffineExpr findFormula(Value extent, int depth = kMaxFormulaDepth) {
  MLIRContext *context = extent.getContext();
  if (auto argument = dyn_cast<BlockArgument>(extent))
    return getAffineSymbolExpr(argument.getArgNumber(), context);
  if (std::optional<int64_t> constant = getConstantIntValue(extent))
    return getAffineConstantExpr(*constant, context);
  Operation *op = extent.getDefiningOp();
  if (depth == 0 || op->getNumOperands() != 2)
    return nullptr;
  AffineExpr lhs = findFormula(op->getOperand(0), depth - 1);
  AffineExpr rhs = findFormula(op->getOperand(1), depth - 1);
  if (!lhs || !rhs)
    return nullptr;
  return TypeSwitch<Operation *, AffineExpr>(op)
      .Case([&](arith::AddIOp) { return lhs + rhs; })
      .Case([&](arith::SubIOp) { return lhs - rhs; })
      .Case([&](arith::MulIOp) { return lhs * rhs; })
      .Case<arith::DivSIOp, arith::DivUIOp>(
          [&](auto) { return lhs.floorDiv(rhs); })
      .Default(AffineExpr());
}

static ArrayAttr findFormulas(Builder &builder, ValueRange extents,
                              unsigned numSymbols) {
  return builder.getArrayAttr(
      llvm::map_to_vector(extents, [&](Value extent) -> Attribute {
        if (AffineExpr formula = findFormula(extent))
          return AffineMapAttr::get(AffineMap::get(0, numSymbols, formula));
        return builder.getUnitAttr();
      }));
}

/// The blocks that every call runs before it gets to `exit`, in their order.
static SmallVector<Block *> findPathTo(Block *exit) {
  if (exit->isEntryBlock())
    return {exit};
  SmallVector<Block *> path;
  DominanceInfo dominance;
  for (auto *node = dominance.getNode(exit); node; node = node->getIDom())
    path.push_back(node->getBlock());
  return llvm::to_vector(llvm::reverse(path));
}

/// An op that can fail may be copied too, since its check comes before it.
static bool isArithmeticOrCheck(Operation &op) {
  auto isNumber = [](Type type) { return type.isIntOrIndexOrFloat(); };
  return isa<cf::AssertOp>(op) ||
         (op.getNumResults() != 0 && op.getNumRegions() == 0 &&
          isMemoryEffectFree(&op) &&
          llvm::all_of(op.getResultTypes(), isNumber));
}

/// Builds the test that no product that goes into `sizes` wraps around. The
/// tensor whose size would show that may have been fused away.
static Value areExact(ImplicitLocOpBuilder &b, ArrayRef<Value> sizes) {
  SmallVector<Operation *> roots;
  for (Value size : sizes)
    if (Operation *op = size.getDefiningOp())
      roots.push_back(op);
  Value fits = arith::ConstantOp::create(b, b.getBoolAttr(true));
  for (Operation *op : getSlice(
           roots, [](OpOperand &use) { return use.get().getDefiningOp(); })) {
    auto product = dyn_cast<arith::MulIOp>(op);
    if (!product || !product.getType().isIndex())
      continue;
    product.setOverflowFlags(arith::IntegerOverflowFlags::none);
    fits = arith::AndIOp::create(
        b, fits, isExactProduct(b, product.getLhs(), product.getRhs()));
  }
  return fits;
}

/// A copy of `index`, if arithmetic that cannot fail makes it from `known`.
static Value copyIfKnown(OpBuilder &b, Value index, IRMapping &known) {
  if (Value copy = known.lookupOrNull(index))
    return copy;
  Operation *op = index.getDefiningOp();
  auto isCopied = [&](Value operand) { return copyIfKnown(b, operand, known); };
  if (!op || !isArithmeticOrCheck(*op) || !mayRunEarly(op) ||
      !llvm::all_of(op->getOperands(), isCopied))
    return nullptr;
  b.clone(*op, known);
  return known.lookup(index);
}

/// The most scratch that one task of `entry` asks for, and that all tasks of a
/// kernel do. Both are unsigned.
static std::array<Value, 2>
measureScratch(ImplicitLocOpBuilder &b, func::FuncOp entry, IRMapping &known) {
  auto index = [&](int64_t value) -> Value {
    return arith::ConstantIndexOp::create(b, value);
  };
  Value ofOne = index(0), ofAll = ofOne;
  entry.walk([&](CallOp call) {
    Value bytes =
        call.getScratch() ? copyIfKnown(b, call.getScratch(), known) : nullptr;
    if (!bytes)
      return;
    Value factor =
        call.getFactor() ? copyIfKnown(b, call.getFactor(), known) : index(1);
    Value all = index(-1);
    if (factor) {
      Value count = arith::MulIOp::create(
          b, factor, index(static_cast<int64_t>(call.getTasks())));
      all =
          arith::SelectOp::create(b, isExactProduct(b, bytes, count),
                                  arith::MulIOp::create(b, bytes, count), all);
    }
    ofOne = arith::MaxUIOp::create(b, ofOne, bytes);
    ofAll = arith::MaxUIOp::create(b, ofAll, all);
  });
  return {ofOne, ofAll};
}

FailureOr<Measure> Measure::build(func::FuncOp entry) {
  ImplicitLocOpBuilder b(entry.getLoc(), entry.getContext());
  OwningOpRef<func::FuncOp> measure = func::FuncOp::create(
      b, (entry.getName() + ".measure").str(), b.getFunctionType({}, {}));
  Block *body = measure->addEntryBlock();
  b.setInsertionPointToStart(body);

  DenseMap<std::pair<Value, int64_t>, Value> given;
  for (BlockArgument argument : entry.getArguments())
    if (auto type = dyn_cast<MemRefType>(argument.getType()))
      for (int64_t axis : llvm::seq(type.getRank()))
        if (type.isDynamicDim(axis))
          given[{argument, axis}] =
              body->addArgument(b.getIndexType(), argument.getLoc());

  func::ReturnOp exit = *entry.getOps<func::ReturnOp>().begin();
  IRMapping known;
  auto isKnown = [&](Value value) { return known.contains(value); };
  // Temporaries whose size depends on a scalar argument are left to the call.
  SmallVector<Value> sizes = {arith::ConstantIndexOp::create(b, 0)};
  for (Block *block : findPathTo(exit->getBlock())) {
    for (Operation &op : *block) {
      if (auto dim = dyn_cast<memref::DimOp>(op)) {
        if (Value extent = given.lookup(
                {dim.getSource(), dim.getConstantIndex().value_or(-1)}))
          known.map(dim.getResult(), extent);
      } else if (llvm::all_of(op.getOperands(), isKnown)) {
        if (auto reserve = dyn_cast<ReserveOp>(op))
          sizes.front() = known.lookup(reserve.getBytes());
        else if (isArithmeticOrCheck(op))
          b.clone(op, known);
      }
    }
  }

  auto positions = entry->getAttrOfType<DenseI64ArrayAttr>(kReturnedAttr);
  for (auto [index, result] : llvm::enumerate(exit.getOperands())) {
    auto alloc = result.getDefiningOp<memref::AllocOp>();
    if (!alloc || !llvm::all_of(alloc.getDynamicSizes(), isKnown))
      return emitError(result.getLoc(), "the shape of result ")
             << positions[index] << " of @" << entry.getName()
             << " depends on data, but the caller of an exported function must "
                "know it from the arguments' extents; pad it to such a shape, "
                "and return its length too";
    for (Value extent : alloc.getDynamicSizes())
      sizes.push_back(known.lookup(extent));
  }

  Value fits = areExact(b, sizes);
  sizes.front() = arith::SelectOp::create(
      b, fits, sizes.front(), arith::ConstantIndexOp::create(b, -1));
  ArrayAttr formulas =
      findFormulas(b, ArrayRef(sizes).drop_front(), given.size());
  std::array<Value, 2> scratch = measureScratch(b, entry, known);
  sizes.insert(std::next(sizes.begin()), scratch.begin(), scratch.end());
  Value out = body->addArgument(
      MemRefType::get(static_cast<int64_t>(sizes.size()), b.getIndexType()),
      b.getLoc());
  for (auto [index, size] : llvm::enumerate(sizes)) {
    Value at = arith::ConstantIndexOp::create(b, static_cast<int64_t>(index));
    memref::StoreOp::create(b, size, out, at);
  }
  func::ReturnOp::create(b);
  measure->setFunctionType(b.getFunctionType(body->getArgumentTypes(), {}));
  measure->setArgAttr(given.size(), kResultAttr, b.getI64IntegerAttr(0));
  return Measure{measure.release(), formulas};
}
