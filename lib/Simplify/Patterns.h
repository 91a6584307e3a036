//===- Patterns.h - The simplifier's patterns, by subject -------*- C++ -*-===//

#ifndef TOPOS_LIB_SIMPLIFY_PATTERNS_H
#define TOPOS_LIB_SIMPLIFY_PATTERNS_H

#include "mlir/IR/PatternMatch.h"

namespace topos::simplify {

/// Constant evaluation, and the upstream folders that are listed.
void populateFoldingPatterns(mlir::RewritePatternSet &patterns);
/// The folders of all ops of `dialects`.
void populateDialectFoldingPatterns(mlir::RewritePatternSet &patterns,
                                    llvm::ArrayRef<std::string> dialects);

void populateCastPatterns(mlir::RewritePatternSet &patterns);
void populateShapedPatterns(mlir::RewritePatternSet &patterns);
void populateControlFlowPatterns(mlir::RewritePatternSet &patterns);
void populateCheckPatterns(mlir::RewritePatternSet &patterns);

} // namespace topos::simplify

#endif // TOPOS_LIB_SIMPLIFY_PATTERNS_H
