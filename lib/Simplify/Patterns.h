//===- Patterns.h - The simplifier's patterns, by subject -------*- C++ -*-===//

#ifndef TOPOS_LIB_SIMPLIFY_PATTERNS_H
#define TOPOS_LIB_SIMPLIFY_PATTERNS_H

#include "mlir/IR/PatternMatch.h"

namespace topos::simplify {

/// A pattern that is a function, and that the debug log calls by its name.
template <auto Rewrite, typename Op = typename llvm::function_traits<
                            decltype(Rewrite)>::template arg_t<0>>
struct Apply : mlir::OpRewritePattern<Op> {
  using mlir::OpRewritePattern<Op>::OpRewritePattern;
  mlir::LogicalResult
  matchAndRewrite(Op op, mlir::PatternRewriter &rewriter) const override {
    return Rewrite(op, rewriter);
  }
};

template <auto... Rewrites>
void add(mlir::RewritePatternSet &patterns, mlir::PatternBenefit benefit = 1) {
  patterns.add<Apply<Rewrites>...>(patterns.getContext(), benefit);
}

void populateFoldingPatterns(mlir::RewritePatternSet &patterns,
                             llvm::ArrayRef<std::string> dialects);
void populateCastPatterns(mlir::RewritePatternSet &patterns);
void populateShapedPatterns(mlir::RewritePatternSet &patterns);
void populateControlFlowPatterns(mlir::RewritePatternSet &patterns);
void populateCheckPatterns(mlir::RewritePatternSet &patterns);

} // namespace topos::simplify

#endif // TOPOS_LIB_SIMPLIFY_PATTERNS_H
