//===- Passes.td - Passes on the topos dialect -------------*- tablegen -*-===//

#ifndef TOPOS_DIALECT_PASSES_TD
#define TOPOS_DIALECT_PASSES_TD

include "mlir/Pass/PassBase.td"

def InferShapesPass : Pass<"topos-infer-shapes", "::mlir::ModuleOp"> {
  let summary = "Refines `?` extents and unranked tensors from the arguments";
  let description = [{
    Carries what is known about each public function's arguments forward, through
    topos ops, `tensor` and `linalg` ops, `scf` regions, calls and derivative
    requests, to the function's results. An op that cannot take a refined operand
    gets it through a `tensor.cast`.

    A callee with a generic signature is copied once for each distinct list of
    argument types. A loop carry is refined only as far as every iteration
    agrees. Shapes that turn out not to fit are an error at the op, with a note
    for each call that led there. In a branch or a loop that may not run, they
    become a check that fails if it is reached.

    No arithmetic on tensors is folded or merged, so gradients keep their bits.
  }];
  let options = [
    Option<"keepSignatures", "keep-signatures", "bool", "false",
           "Leave the result types of public functions as they are">,
  ];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::cf::ControlFlowDialect",
    "::mlir::tensor::TensorDialect"
  ];
}

def HoistSlicesPass : Pass<"topos-hoist-slices", "::mlir::ModuleOp"> {
  let summary = "Computes only the part of a tensor that later slices read";
  let description = [{
    Moves each `topos.narrow` up through the ops that produce its operand, which
    then compute less. Run before `--topos-autodiff`, it shrinks their
    derivatives too. An op shrinks along an axis if its users together leave out
    at least a quarter of that axis, so no op is ever computed twice.

    | A slice passes through | Along |
    |---|---|
    | Elementwise ops of `topos`, `arith` and `math`, except integer divisions | Any axis |
    | `matmul`, `permute`, `narrow` and broadcasts | Any axis |
    | `reshape` | Any axis, if the part is a range of one of the operand's axes, or such a range that repeats |
    | Reductions, `log_softmax`, `concat`, `pad`, `reverse`, `unfold` and `fold` | The axes that the op leaves alone |
    | The result of a call | Any axis, into a private function that has no other use and no custom rule |

    It stops at any other op, at shapes that are not static, and at the
    arguments of a function or a region. Values keep their bits. So do
    [gradients](../guide/differentiation.md#parts-that-are-never-read), but for
    the sign of a zero, and for a NaN that came from the part left out.
  }];
}

def SparseUpdatesPass : Pass<"topos-sparse-updates"> {
  let summary = "Steps only the selected rows of a table";
  let description = [{
    A step along a scatter, `table - rate * scatter(rows, selection)` with one
    rate for all elements, touches only the selected rows if they are at most a
    quarter of the table. The bits are the same. The pass leaves casts between
    selections and their indices, which `--convert-topos-to-linalg` removes.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::scf::SCFDialect",
    "::mlir::tensor::TensorDialect"
  ];
}

#endif // TOPOS_DIALECT_PASSES_TD
