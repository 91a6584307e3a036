//===- Passes.td - Lowering of the topos dialect -----------*- tablegen -*-===//

#ifndef TOPOS_CONVERSION_PASSES_TD
#define TOPOS_CONVERSION_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertToposToLinalgPass
    : Pass<"convert-topos-to-linalg", "::mlir::ModuleOp"> {
  let summary = "Lowers topos ops to linalg on tensors";
  let description = [{
    Leaves only upstream dialects. Topos ops must have known ranks, and requests
    must have been expanded. No fast-math flag is set: run in the order of their
    loops, the ops give the interpreter's bits.

    Sorting, scans and the smallest blocks of a factorization are no loop nests of
    linalg. Each becomes an `scf.forall`, marked `topos.trip_cycles`, around loops
    on scalars and vectors.

    A run-time check becomes a `cf.assert` on one `arith.cmpi`. Its message names
    the op and its place, and the `{}` there stands for the comparison's left
    operand. A `{right}` at its end stands for the right one.

    Differentiating the result gives the derivatives of the topos ops, at ties
    and kinks too. Those of erf and of the softmax ops may round otherwise, and
    the latter may be numbers instead of NaN in a row that holds NaN or +inf.
    The exceptions are the ties of `topos.scatter_max`, and the vectors of
    `topos.eigh`, which get the derivative of only the rotations that ran.
    Where upstream's op has another rule, it is marked `topos.first_wins` or
    `topos.detached`. Upstream's passes may lose a mark, so differentiate first.

    Two kinds of type change throughout the module, in signatures too. A
    selection becomes a tensor of its indices, in i32 if every index below
    `vocab` fits and in i64 otherwise. Signed and unsigned integers become
    signless, as `arith` requires; their bytes stay the same.
  }];
  let options = [
    Option<"widenLongScatters", "widen-long-scatters", "bool", "false",
           "Add up a scatter of more than 8,192 rows in f64, which is closer "
           "than the interpreter's bits">,
    Option<"sparseUpdates", "sparse-updates", "bool", "true",
           "Run --topos-sparse-updates first">
  ];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::bufferization::BufferizationDialect",
    "::mlir::cf::ControlFlowDialect",
    "::mlir::linalg::LinalgDialect",
    "::mlir::math::MathDialect",
    "::mlir::scf::SCFDialect",
    "::mlir::tensor::TensorDialect",
    "::mlir::vector::VectorDialect"
  ];
}

def EmitStableHLOPass : Pass<"topos-emit-stablehlo", "::mlir::ModuleOp"> {
  let summary = "Rewrites each function in StableHLO";
  let description = [{
    Shapes must be static, and requests must have been expanded.
    `--convert-topos-to-stablehlo` sees to both, and then runs this pass.

    Topos does not link StableHLO, so the pass allows unregistered dialects in its
    context, and the ops print in the generic form. Run-time checks are dropped.
    The only public function is renamed `main`, unless that name is taken.
  }];
}

#endif // TOPOS_CONVERSION_PASSES_TD
