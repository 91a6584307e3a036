"""Traces PyTorch code to a graph of ATen ops that change no tensor."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch._dynamo.utils import _disable_saved_tensors_hooks_during_tracing
from torch._subclasses.fake_tensor import FakeTensorMode
from torch._subclasses.functional_tensor import FunctionalTensor, FunctionalTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._pytree import tree_map_only


def make_fake_mode() -> FakeTensorMode:
    """In it, tensors have no data, and what `item` or `nonzero` finds is a symbol."""
    return FakeTensorMode(shape_env=ShapeEnv(), static_shapes=True, allow_non_fake_inputs=True)


def unwrap(tensor: Tensor) -> Tensor:
    """The traced value that a tensor holds, after all changes to it and to its aliases."""
    if not isinstance(tensor, FunctionalTensor):
        return tensor
    torch._sync(tensor)
    return torch._from_functional_tensor(tensor.elem)


def trace(function: Callable[[list[Tensor]], Any], fakes: Sequence[Tensor]) -> fx.GraphModule:
    """The graph of `function`, whose result is a tree of tensors, on a list like `fakes`."""

    def run(*inputs: Tensor) -> Any:
        functionalize = torch._C.DispatchKeySet(torch._C.DispatchKey.Functionalize)
        with torch._C._ExcludeDispatchKeyGuard(functionalize), FunctionalTensorMode():
            result = function([FunctionalTensor.to_functional(tensor) for tensor in inputs])
            return tree_map_only(Tensor, unwrap, result)

    # The hooks of a checkpoint around the caller must not see these tensors.
    with _disable_saved_tensors_hooks_during_tracing():
        return make_fx(run, tracing_mode="fake", _allow_non_fake_inputs=True)(*fakes)


def prune(graph: fx.Graph) -> None:
    """Drops what nothing uses, but for checks and for draws, which move the generator on."""

    def must_stay(node: fx.Node) -> bool:
        if node.op in ("placeholder", "output"):
            return True
        if not isinstance(node.target, torch._ops.OpOverload):
            return isinstance(node.target, torch._ops.HigherOrderOperator) or "opaque" in node.meta
        is_check = not node.target._schema.returns and node.target.namespace != "profiler"
        return is_check or is_draw(node)

    for node in reversed(graph.nodes):
        if not node.users and not must_stay(node):
            graph.erase_node(node)


def merge_reshapes(graph: fx.Graph) -> None:
    """A changed result of `matmul` gets its shape anew for each alias, by an op that is no view."""
    known: dict[Any, fx.Node] = {}
    for node in graph.find_nodes(op="call_function", target=torch.ops.aten._unsafe_view.default):
        if (first := known.setdefault((node.args[0], str(node.args[1])), node)) is not node:
            node.replace_all_uses_with(first)
            graph.erase_node(node)


def is_draw(node: fx.Node) -> bool:
    """Whether `node` takes numbers from PyTorch's generator."""
    is_seeded = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
    return is_seeded and "attention" not in node.target.name()
