"""Exports a PyTorch function to the torch dialect, with derivatives that lowering would drop."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch_mlir import fx, ir
from torch_mlir.dialects import func, torch as torch_dialect
from torch_mlir.extras.fx_importer import FxImporter

Function = Callable[..., Any]

# The function and the arguments of each call that the current export has traced.
calls: list[tuple[Function, Sequence[Any]]] = []

# An op of our own is the only thing that torch.export does not look into.
torch.library.define("topos::call", "(int number, Tensor[] arguments) -> Tensor")
torch.library.register_fake(
    "topos::call", lambda number, arguments: torch.empty_like(calls[number][0](*arguments))
)


def keep(f: Function) -> Function:
    """`f` for use under `export`, where it keeps PyTorch's own derivative as a custom rule.

    It takes tensors, which must include all that it depends on, and returns one of floats.
    """

    def kept(*arguments: Any) -> Any:
        calls.append((f, arguments))
        return torch.ops.topos.call(len(calls) - 1, arguments)

    return kept


def export(f: Function, *arguments: Any, dynamic_shapes: Any = None) -> str:
    """The module whose `@main` is `f`, on arguments like these.

    `dynamic_shapes` has an entry per argument, as for `torch.export.export`.
    """
    model = torch.nn.Module()
    model.forward = lambda *inputs: f(*inputs)
    context = ir.Context()
    torch_dialect.register_dialect(context)
    importer = FxImporter(context=context)
    calls.clear()
    shapes = dynamic_shapes and (tuple(dynamic_shapes),)
    module = fx.export_and_import(model, *arguments, fx_importer=importer, dynamic_shapes=shapes)
    for op in list(module.body.operations[0].entry_block):
        if op.operation.name == "torch.operator" and op.name.value == "torch.topos.call":
            replace_by_call(importer, op)
    return str(module)


def define(importer: Any, name: str, f: Function, arguments: Sequence[Any]) -> Any:
    """Adds `f` to the module as a private function."""
    # An argument that is passed twice must be traced as two.
    inputs = [torch.empty_like(argument) for argument in arguments]
    decompositions = torch.export.default_decompositions()
    traced = make_fx(f, decompositions, tracing_mode="fake")(*inputs)
    # Some of PyTorch's derivatives update tensors in place, which the importer cannot take.
    traced = make_fx(torch.func.functionalize(traced), tracing_mode="fake")(*inputs)
    return importer.import_stateless_graph(traced.graph, func_name=name, func_visibility="private")


def replace_by_call(importer: Any, op: Any) -> None:
    number = op.operands[0].owner.attributes["value"].value
    f, arguments = calls[number]

    def rule(*values: Any) -> list[Any]:
        *inputs, _, seed = values
        inputs = [x.detach().requires_grad_(x.is_floating_point()) for x in inputs]
        floats = [x for x in inputs if x.requires_grad]
        result = f(*inputs)
        if not result.requires_grad:
            return [torch.zeros_like(x) for x in floats]
        return list(torch.autograd.grad(result, floats, seed, materialize_grads=True))

    result = f(*arguments)
    kept = define(importer, f"kept{number}", lambda *inputs: [f(*inputs)], arguments)
    define(importer, f"rule{number}", rule, [*arguments, result, result])
    with op.context, op.location, ir.InsertionPoint(op):
        kept.attributes["topos.custom_vjp"] = ir.FlatSymbolRefAttr.get(f"rule{number}")
        kept.attributes["no_inline"] = ir.UnitAttr.get()
        call = func.CallOp(kept.opview, list(op.operands[1].owner.operands))
    op.result.replace_all_uses_with(call.result)
    op.erase()
