//===- Passes.td - The differentiation passes --------------*- tablegen -*-===//

#ifndef TOPOS_DERIVATIVES_PASSES_TD
#define TOPOS_DERIVATIVES_PASSES_TD

include "mlir/Pass/PassBase.td"

def AutodiffPass : Pass<"topos-autodiff", "::mlir::ModuleOp"> {
  let summary = "Expand requests, or differentiate a named function";
  let description = [{
    Replaces each `topos.grad`, `topos.vjp`, `topos.jvp` and `topos.vmap` by a
    call of a new private function. Requests may nest to any order.

    With `func=NAME` the pass also adds a derivative of that function, which is
    itself left as it is:

    | `mode` | Adds | Takes | Returns |
    |---|---|---|---|
    | `grad` | `@NAME_grad` | arguments | results, gradients |
    | `vjp` | `@NAME_vjp` | arguments, seeds | results, gradients |
    | `jvp` | `@NAME_jvp` | arguments, tangents | results, their tangents |
    | `split` | `@NAME_forward` | arguments | results, residuals |
    | | `@NAME_backward` | residuals, seeds | gradients |

    There is one gradient or tangent per `wrt` entry, and one seed per floating
    result. A buffer in `wrt` takes a buffer for its derivative instead. An op
    that lies on a path from `wrt` to the output and has no rule is an error.

    `func=f,inner::g(0),inner::g(1,2)` differentiates several functions, in
    nested modules too. An entry with its own `wrt` in parentheses has those
    positions added to its name, as in `@g_grad_1_2`.
  }];
  let options = [
    Option<"functionName", "func", "std::string", "",
           "The functions to differentiate">,
    ListOption<"wrt", "wrt", "int64_t",
               "Positions of the arguments to differentiate with respect to "
               "(default: the parameters, or else every floating argument)">,
    Option<"output", "output", "int64_t", "0",
           "Position of the result whose gradient `mode=grad` takes">,
    Option<"mode", "mode", "std::string", [{"grad"}],
           "One of grad, vjp, jvp and split">,
  ];
}

def InlineCallsPass : Pass<"topos-inline-calls", "::mlir::ModuleOp"> {
  let summary = "Inline calls without folding or reordering anything";
  let description = [{
    Inlines every call in the public functions whose callee is a single block.
    Unlike `--inline` it does not canonicalize, so it keeps every bit. It refuses
    recursion, and a function that would grow past 5 million ops.

    Run it after `--topos-autodiff`: an inlined call has lost its custom rule.
    `--symbol-dce` removes the functions that are no longer called.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::cf::ControlFlowDialect",
                           "::mlir::scf::SCFDialect", "::mlir::ub::UBDialect"];
  let options = [
    Option<"keepCheckpoints", "keep-checkpoints", "bool", "false",
           "Leave each checkpoint in an scf.execute_region, which keeps CSE "
           "from merging it with its recomputation">,
    Option<"liftsBranches", "lift-branches", "bool", "false",
           "First turn the branches of every function into scf ops, so that "
           "each is a single block">,
  ];
}

#endif // TOPOS_DERIVATIVES_PASSES_TD
