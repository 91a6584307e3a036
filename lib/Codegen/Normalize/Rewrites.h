//===- Rewrites.h - The steps from upstream's ops to nests ------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_NORMALIZE_REWRITES_H
#define TOPOS_LIB_CODEGEN_NORMALIZE_REWRITES_H

#include "Codegen/IR/KernelOps.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace topos::kernel {

/// Rewrites gathers, packs, unpacks and slices whose stride may be 0 as a
/// `tensor.generate` of `tensor.extract`.
void populateLookupPatterns(mlir::RewritePatternSet &patterns);

/// Computes in f32 at least, and rounds once. Upstream's decomposition adds in
/// the type of the input, where a sum of 16-bit floats soon stops growing.
mlir::LogicalResult decomposeSoftmax(mlir::linalg::SoftmaxOp op,
                                     mlir::PatternRewriter &rewriter);

/// Rewrites each sum of slices that were inserted into zeros as updates of one
/// tensor. The gradient of a split, or of many slices, has that form. Returns
/// whether there was any; the new code has arith ops on tensors.
bool joinPads(mlir::Operation *root);

/// Whether a nest can do what the scalar `op` does, on vectors.
bool isSupportedInBody(mlir::Operation &op);

/// Replaces `loop` with one nest, if each trip only updates a slice of the
/// tensor that it carries, as those of a scatter do. Returns why it cannot.
llvm::StringRef rollIntoNest(mlir::scf::ForOp loop);

/// If `copy` only inserts a tensor that was itself put together from parts,
/// stores those parts straight into the destination. Returns whether it does.
bool buildInPlace(NestOp copy);

/// Replaces with a nest each generic, slice, reshape and splat under `root`
/// that is not empty and has a body that can be vectorized. Each other generic
/// gets a `kUnfitAttr`.
void buildNests(mlir::Operation *root);

/// Upstream's bufferization is wrong for two kinds of generic, and right for
/// the loops that they stand for. It takes a body to run once, and would let it
/// update a tensor that the next iteration needs.
bool computesTensors(mlir::linalg::GenericOp op);

/// It also drops the contents of an output that the body does not read,
/// even where no iteration writes.
bool keepsUnreadOutput(mlir::linalg::GenericOp op);

/// Replaces a generic on tensors with `scf.for` loops over single elements.
void expandToLoops(mlir::linalg::GenericOp op, llvm::StringRef reason);

/// Splits each rank-reducing slice under `root` into a slice of full rank and a
/// reshape. On buffers, upstream guesses the dropped axes from their strides,
/// and crashes where that fails.
void keepSliceRanks(mlir::Operation *root);

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_NORMALIZE_REWRITES_H
