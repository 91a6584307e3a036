"""Turns PyTorch code, which may change its inputs, into a graph of ATen ops for given tensors."""

import contextlib
import enum
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx
from torch._subclasses.fake_tensor import is_fake
from torch.utils._pytree import TreeSpec, tree_flatten

from topos._src.torch import functional
from topos._src.torch.flow import Flow

# Tracing changes state of PyTorch that all threads share.
tracing_lock = threading.RLock()


class Change(enum.Enum):
    """What autograd knows of the update of an input."""

    # Nothing, as with `.data`, or the statistics of a batch norm.
    HIDDEN = enum.auto()
    # That there is a new version, as under `no_grad`.
    COUNTED = enum.auto()
    RECORDED = enum.auto()


class Captured(NamedTuple):
    """The graph takes the inputs, and returns the result's leaves and then the new inputs."""

    module: fx.GraphModule
    structure: TreeSpec
    changed: dict[int, Change]
    differentiates: bool
    # Whether gradients are enabled once the code has run.
    enables_gradients: bool


def _imitate(tensor: Tensor) -> Tensor:
    fake = torch.empty_strided(
        tensor.shape, tensor.stride(), dtype=tensor.dtype, device=tensor.device
    )
    # The traced tensor then has a history too, and so may be changed in place.
    return fake if tensor.is_leaf else torch.ops.aten.alias(fake.requires_grad_())


def _check_plain(tensor: Tensor) -> None:
    if type(tensor) not in (Tensor, torch.nn.Parameter):
        raise NotImplementedError(f"it takes a {type(tensor).__name__}")
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
        raise NotImplementedError("it takes a sparse, nested or quantized tensor")


def _find_change(tensor: Tensor, original: Tensor, history: Any, version: int) -> Change | None:
    is_moved = (tensor.shape, tensor.stride()) != (original.shape, original.stride())
    if is_moved or torch._functionalize_was_storage_changed(tensor.elem):
        raise NotImplementedError("it changes the shape or the storage of an input")
    if not torch._functionalize_has_data_mutation(tensor.elem):
        return None
    if tensor.grad_fn is not history:
        return Change.RECORDED
    return Change.HIDDEN if tensor._version == version else Change.COUNTED


@contextlib.contextmanager
def _keeping_autocast() -> Iterator[None]:
    """A graph that fails within a region of autocast never leaves it."""
    dtype, is_enabled = torch.get_autocast_dtype("cpu"), torch.is_autocast_enabled("cpu")
    depth = torch.autocast_increment_nesting()
    try:
        yield
    finally:
        while torch.autocast_decrement_nesting() >= depth:
            pass
        torch.set_autocast_dtype("cpu", dtype)
        torch.set_autocast_enabled("cpu", is_enabled)


def capture(
    function: Callable[[list[Tensor], Flow], Any], given: Sequence[Tensor], differentiates: bool
) -> Captured:
    """If it `differentiates`, Topos may take the derivative of the graph as it stands."""
    found: dict[str, Any] = {}
    was_enabled = torch.is_grad_enabled()

    def run(inputs: list[Tensor]) -> list[Any]:
        for tensor, original in zip(inputs, given, strict=True):
            if original.is_leaf and original.requires_grad:
                tensor.requires_grad_()
        before = [(tensor.grad_fn, tensor._version) for tensor in inputs]
        with Flow(x for x in inputs if differentiates and x.requires_grad) as flow:
            leaves, found["structure"] = tree_flatten(function(inputs, flow))
        found["enables_gradients"] = torch.is_grad_enabled()
        changes = [_find_change(x, y, *z) for x, y, z in zip(inputs, given, before, strict=True)]
        found["changed"] = changed = {at: kind for at, kind in enumerate(changes) if kind}
        outputs = [flow.admit(x, True) if isinstance(x, Tensor) else x for x in leaves]
        return outputs + [flow.admit(inputs[at], changed[at] is Change.RECORDED) for at in changed]

    for tensor in given:
        _check_plain(tensor)
    with torch.inference_mode(False), _keeping_autocast():
        with functional.make_fake_mode(), torch.enable_grad():
            fakes = [_imitate(tensor) for tensor in given]
        with torch.set_grad_enabled(was_enabled):
            module = functional.trace(run, fakes)
    functional.prune(module.graph)
    functional.merge_reshapes(module.graph)
    for node in module.graph.find_nodes(op="get_attr"):
        if is_fake(getattr(module, node.target)):
            raise NotImplementedError("it uses a tensor whose origin cannot be seen")
    return Captured(module, differentiates=differentiates, **found)
