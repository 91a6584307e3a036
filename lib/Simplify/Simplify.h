//===- Simplify.h - The rewrites that we have chosen ------------*- C++ -*-===//
//
// Some of upstream's folders and canonicalization patterns change what valid IR
// computes, and its drivers run them all by default. So Topos applies patterns
// only through the drivers here, which fold nothing by themselves.
//
// Under their `debugType`, both log each pattern that they apply, and each
// reason that a pattern gives to `notifyMatchFailure`.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_LIB_SIMPLIFY_SIMPLIFY_H
#define TOPOS_LIB_SIMPLIFY_SIMPLIFY_H

#include "mlir/IR/PatternMatch.h"
#include "mlir/Rewrite/FrozenRewritePatternSet.h"

namespace mlir {
class ConversionTarget;
} // namespace mlir

namespace topos {

/// Adds the patterns of `--topos-simplify`, which create ops of the arith,
/// tensor and ub dialects. The folders of all ops of `dialects` are trusted.
void populateSimplifyPatterns(mlir::RewritePatternSet &patterns,
                              llvm::ArrayRef<std::string> dialects = {});

/// Applies `patterns` under `root` until none matches, and erases dead ops.
/// Flags that permit poison or other bits are dropped first.
void applyOnly(mlir::Operation *root,
               const mlir::FrozenRewritePatternSet &patterns,
               const char *debugType = "topos-patterns");

/// A partial conversion by `patterns` alone.
mlir::LogicalResult convertOnly(mlir::Operation *root,
                                const mlir::ConversionTarget &target,
                                const mlir::FrozenRewritePatternSet &patterns,
                                const char *debugType = "topos-patterns");

/// The one result of `op`, if it follows from constants and static shapes and
/// `op` cannot fail. Null otherwise.
mlir::TypedAttr evaluateConstant(mlir::Operation *op);

/// Some value of `type`, for code that is never reached.
mlir::Value createPlaceholder(mlir::OpBuilder &builder, mlir::Location loc,
                              mlir::Type type);

/// Erases `first`, which is never reached, and the ops that follow it. The
/// block's terminator, which must have no region, stays and gets placeholders.
void eraseFrom(mlir::RewriterBase &rewriter, mlir::Operation *first);

/// "file:line:column: ", with which a run-time error begins, or nothing.
std::string describeLocation(mlir::Location loc);

} // namespace topos

#endif // TOPOS_LIB_SIMPLIFY_SIMPLIFY_H
