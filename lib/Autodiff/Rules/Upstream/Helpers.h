//===- Helpers.h - What the rules of upstream's ops call --------*- C++ -*-===//

#ifndef TOPOS_AUTODIFF_RULES_UPSTREAM_HELPERS_H
#define TOPOS_AUTODIFF_RULES_UPSTREAM_HELPERS_H

#include "topos/Autodiff/Models.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/IR/SymbolTable.h"

namespace topos {

/// The amounts of a pad as they are written. The op's own accessors turn a
/// constant operand into a literal, which an op that never runs may not allow.
inline llvm::SmallVector<mlir::OpFoldResult> getLowPad(mlir::tensor::PadOp op) {
  return mlir::getMixedValues(op.getStaticLow(), op.getLow(), op.getContext());
}
inline llvm::SmallVector<mlir::OpFoldResult>
getHighPad(mlir::tensor::PadOp op) {
  return mlir::getMixedValues(op.getStaticHigh(), op.getHigh(),
                              op.getContext());
}

/// `offsets` into `whole`. An empty slice may start at the end of an axis, but
/// the verifier refuses that as a literal, so there it becomes an operand.
llvm::SmallVector<mlir::OpFoldResult>
getSliceOffsets(mlir::OpBuilder &builder, mlir::Location loc, mlir::Value whole,
                llvm::ArrayRef<mlir::OpFoldResult> offsets);

/// The reverse rule of an op that puts its first operand into a `Part` of its
/// second.
template <typename Part>
mlir::LogicalResult pullBackInsertion(mlir::Operation *op,
                                      ReverseSweep &sweep) {
  mlir::Value g = getSeed(op, sweep);
  mlir::Value source = op->getOperand(0), destination = op->getOperand(1);
  Part part(sweep, op, source);
  if (sweep.isActive(source))
    sweep.contribute(source, part.extract(g));
  if (sweep.isActive(destination))
    sweep.contribute(destination, part.insert(sweep.createZero(source), g));
  return mlir::success();
}

/// Each replaces an op by a `linalg.generic` whose body computes an entry from
/// its indices, and which has a rule for whatever the body does.
void tabulateGenerate(mlir::tensor::GenerateOp op,
                      mlir::RewriterBase &rewriter);
void tabulatePad(mlir::tensor::PadOp op, mlir::RewriterBase &rewriter);
void tabulateGather(mlir::tensor::GatherOp op, mlir::RewriterBase &rewriter);
void tabulateSlice(mlir::tensor::ExtractSliceOp op,
                   mlir::RewriterBase &rewriter);

/// Reports an error at the op, if any, by which the `results` of `rule` are not
/// linear in its arguments from `firstSeed` on. Tests for zero and for NaN do
/// not count, since the guards of derivatives are made of them.
mlir::LogicalResult checkLinear(mlir::func::FuncOp rule, unsigned firstSeed,
                                llvm::ArrayRef<unsigned> results,
                                mlir::SymbolTableCollection &symbolTables);

} // namespace topos

#endif // TOPOS_AUTODIFF_RULES_UPSTREAM_HELPERS_H
