//===- Linalg.cpp - The checks of linalg's operands -----------------------===//

#include "Codegen/Checks/CheckBuilder.h"
#include "Support/Extents.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

/// The verifier leaves out dynamic extents, and looks only at the first and the
/// last iteration.
static void checkStructured(CheckBuilder &b, linalg::LinalgOp op) {
  SmallVector<Number> extents = getLoopExtents(b, op);
  for (auto [operand, map] :
       llvm::zip(op->getOperands(), op.getIndexingMapsArray())) {
    for (int64_t axis : llvm::seq<int64_t>(map.getNumResults())) {
      if (auto loop = dyn_cast<AffineDimExpr>(map.getResult(axis))) {
        b.requireExtent(b.getExtent(operand, axis), extents[loop.getPosition()],
                        axis);
        continue;
      }
      AffineMap index = map.getSubMap(axis);
      b.forEachPoint(extents, ~getUnusedDimsBitVector(index),
                     [&, operand = operand](ValueRange point) {
                       auto at = affine::AffineApplyOp::create(b, index, point);
                       b.requireIndex(at.getResult(), operand, axis);
                     });
    }
  }
}

/// Checks that `packed` has just the tiles that cover `plain`.
template <typename Op>
static void checkTiles(CheckBuilder &b, Op op, Value plain, Value packed,
                       bool allowsPartialTile) {
  SmallVector<Number> outer = b.getExtents(plain);
  auto rank = static_cast<int64_t>(outer.size());
  for (auto [number, axis, tile] :
       llvm::enumerate(op.getInnerDimsPos(), op.getMixedTiles())) {
    b.require(Predicate::sgt, tile, b.number(0), "tile {} is not positive");
    int64_t inner = rank + static_cast<int64_t>(number);
    b.requireExtent(b.getExtent(packed, inner), tile, inner);
    Number extent = outer[axis];
    Value tiles = arith::CeilDivSIOp::create(b, b.materialize(extent),
                                             b.materialize(tile));
    if (!allowsPartialTile)
      b.require(Predicate::eq, extent, b.multiply(tiles, tile),
                "extent {} is no multiple of its tile");
    outer[axis] = tiles;
  }
  if (!op.getOuterDimsPerm().empty())
    applyPermutationToVector(outer, op.getOuterDimsPerm());
  for (int64_t axis : llvm::seq(rank))
    b.requireExtent(b.getExtent(packed, axis), outer[axis], axis);
}

void kernel::checkLinalg(CheckBuilder &b, Operation *op) {
  TypeSwitch<Operation *>(op)
      .Case([&](linalg::LinalgOp op) { checkStructured(b, op); })
      .Case([&](linalg::SoftmaxOp op) {
        b.requireSameShape(op.getOutput(), op.getInput());
      })
      .Case([&](linalg::PackOp op) {
        checkTiles(b, op, op.getSource(), op.getDest(),
                   /*allowsPartialTile=*/bool(op.getPaddingValue()));
      })
      .Case([&](linalg::UnPackOp op) {
        checkTiles(b, op, op.getDest(), op.getSource(),
                   /*allowsPartialTile=*/true);
      });
}
