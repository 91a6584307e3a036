//===- Passes.td - The simplifier's passes -----------------*- tablegen -*-===//

#ifndef TOPOS_SIMPLIFY_PASSES_TD
#define TOPOS_SIMPLIFY_PASSES_TD

include "mlir/Pass/PassBase.td"

def SimplifyPass : Pass<"topos-simplify"> {
  let summary = "Apply the rewrites that Topos has listed and tested";
  let description = [{
    Takes the place of `--canonicalize`, and keeps every bit of every value. It
    folds constants and neutral operands, resolves branches and loops whose
    course is known, answers queries of extents and elements, and erases what
    is dead or follows a check that must fail. It also drops what an op only
    promises, such as fast-math and overflow flags or an alignment, so that no
    later step can turn a value into poison.

    It runs no folder and no canonicalization pattern that is not on its list,
    except for the folders of the ops in `dialects`.
  }];
  let options = [
    ListOption<"dialects", "dialects", "std::string",
               "Dialects whose folders are trusted as a whole">,
  ];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::tensor::TensorDialect",
    "::mlir::ub::UBDialect",
  ];
}

def MergeEqualOpsPass : Pass<"topos-merge-equal-ops"> {
  let summary = "Eliminate common subexpressions";
  let description = [{
    Runs `--cse`, but keeps the `linalg.index` of a nested linalg op apart from
    that of the op around it.
  }];
}

#endif // TOPOS_SIMPLIFY_PASSES_TD
