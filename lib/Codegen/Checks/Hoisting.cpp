//===- Hoisting.cpp - Takes checks out of structured ops ------------------===//
//
// A gather of rows then checks one index per row, and its kernel none.
//
//===----------------------------------------------------------------------===//

#include "Codegen/Checks/CheckBuilder.h"
#include "Codegen/IR/Slice.h"
#include "Support/Extents.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

/// Whether checking is the only effect of `op`, if it has one.
static bool onlyChecks(Operation *op) {
  return isa<cf::AssertOp>(op) || isMemoryEffectFree(op) ||
         (op->hasTrait<OpTrait::HasRecursiveMemoryEffects>() &&
          !isa<MemoryEffectOpInterface>(op) &&
          llvm::all_of(op->getRegions(), [](Region &region) {
            return llvm::all_of(region.getOps(),
                                [](Operation &op) { return onlyChecks(&op); });
          }));
}

namespace {
class CheckHoister {
public:
  explicit CheckHoister(Operation *op)
      : op(op), structured(dyn_cast<linalg::LinalgOp>(op)),
        body(op->getRegion(0).front()) {}

  void run() {
    if (!findChecks() || !findNeeded())
      return;
    CheckBuilder builder(op);
    builder.forEachPoint(getExtents(builder), varying,
                         [&](ValueRange point) { buildAt(builder, point); });
    for (Operation *check : checks)
      check->erase();
  }

private:
  SmallVector<OpFoldResult> getExtents(CheckBuilder &builder) {
    if (structured)
      return getLoopExtents(builder, structured);
    auto generate = cast<tensor::GenerateOp>(op);
    return getMixedValues(generate.getType().getShape(),
                          generate.getDynamicExtents(), builder.getContext());
  }

  /// Fails if a check cannot leave, as within a branch that gives a value.
  bool findChecks() {
    for (Operation &scalar : body.without_terminator()) {
      if (isMemoryEffectFree(&scalar))
        continue;
      if (scalar.getNumResults() != 0 || !onlyChecks(&scalar))
        return false;
      checks.push_back(&scalar);
    }
    return !checks.empty() &&
           (!structured || structured.hasPureTensorSemantics());
  }

  /// Fails if a check depends on what earlier iterations wrote.
  bool findNeeded() {
    varying.resize(structured ? structured.getNumLoops()
                              : body.getNumArguments());
    bool isKnown = true;
    needed = getSlice(checks, [&](OpOperand &use) {
      auto argument = dyn_cast<BlockArgument>(use.get());
      if (argument && argument.getOwner() == &body)
        isKnown &= noteArgument(argument);
      return findDefinition(use.get(), &body);
    });
    for (auto index : body.getOps<linalg::IndexOp>())
      if (needed.contains(index))
        varying.set(index.getDim());
    return isKnown;
  }

  bool noteArgument(BlockArgument argument) {
    arguments.insert(argument);
    if (!structured) {
      varying.set(argument.getArgNumber());
      return true;
    }
    OpOperand *operand = structured.getMatchingOpOperand(argument);
    AffineMap map = structured.getMatchingIndexingMap(operand);
    varying |= ~getUnusedDimsBitVector(map);
    return structured.isDpsInput(operand) || map.isPermutation();
  }

  Value readArgument(CheckBuilder &builder, BlockArgument argument,
                     ValueRange point) {
    if (!structured)
      return point[argument.getArgNumber()];
    OpOperand *operand = structured.getMatchingOpOperand(argument);
    if (structured.isScalar(operand))
      return operand->get();
    AffineMap map = structured.getMatchingIndexingMap(operand);
    SmallVector<Value> indices;
    for (unsigned axis : llvm::seq(map.getNumResults()))
      indices.push_back(
          affine::AffineApplyOp::create(builder, map.getSubMap(axis), point));
    return tensor::ExtractOp::create(builder, operand->get(), indices);
  }

  void buildAt(CheckBuilder &builder, ValueRange point) {
    IRMapping mapping;
    for (BlockArgument argument : arguments)
      mapping.map(argument, readArgument(builder, argument, point));
    for (Operation &scalar : body) {
      if (auto index = dyn_cast<linalg::IndexOp>(scalar))
        mapping.map(index.getResult(), point[index.getDim()]);
      else if (needed.contains(&scalar))
        builder.clone(scalar, mapping);
    }
  }

  Operation *op;
  /// Null for a `tensor.generate`.
  linalg::LinalgOp structured;
  Block &body;
  SmallVector<Operation *> checks;
  /// The checks, and the ops, arguments and loops that they depend on.
  SetVector<Operation *> needed;
  SetVector<BlockArgument> arguments;
  llvm::SmallBitVector varying;
};
} // namespace

void kernel::hoistBodyChecks(Operation *op) { CheckHoister(op).run(); }
