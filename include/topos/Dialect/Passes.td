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

    It stops at any other op, and at the arguments of a function or a region. The
    start and the length of a slice must be static. One of a dynamic axis stays
    in its block, and the extents that the ops no longer see are still checked.
    Values keep their bits. So do
    [gradients](../guide/differentiation.md#parts-that-are-never-read), but for
    the sign of a zero, and for a NaN that came from the part left out.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::cf::ControlFlowDialect",
    "::mlir::tensor::TensorDialect"
  ];
}

def SparseUpdatesPass : Pass<"topos-sparse-updates"> {
  let summary = "Steps only the selected rows of a table";
  let description = [{
    Makes the gradient of an embedding, and a step along it, cost only the rows
    that are selected, if they are at most a quarter of the table.

    A sum of scatters becomes one scatter, and a loop that adds some on each
    trip stacks their rows instead. A scatter is *row-sparse*: all other rows
    hold one number, the *background*. So is the result of any elementwise op on
    row-sparse and uniform tensors, as in scaling, clipping or a conversion.
    These ops then compute only the selected rows and the background of such a
    term:

    | Op | Condition |
    |---|---|
    | `table - term`, `table + term` | The other rows are stepped only if the background would change their bits, which may be tested at run time |
    | The maximum of all elements | `keep-derivatives` is off |
    | The sum of all elements | `keep-derivatives` is off, and for floats `reorder-sums` is on |

    The table must have a static shape. A dynamic number of rows counts as 256,
    and a run that selects more than a quarter of the table takes a dense step.

    Without `reorder-sums`, the bits are the same. The pass leaves casts between
    selections and their indices, which `--convert-topos-to-linalg` removes.
  }];
  let options = [
    Option<"keepDerivatives", "keep-derivatives", "bool", "true",
           "The result may yet be differentiated, so take only linear terms">,
    Option<"reorderSums", "reorder-sums", "bool", "false",
           "Sums of floats may be reordered or added in a wider type">,
  ];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::scf::SCFDialect",
    "::mlir::tensor::TensorDialect"
  ];
}

#endif // TOPOS_DIALECT_PASSES_TD
