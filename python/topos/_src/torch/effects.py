"""Gives a graph back its effects, as nodes that PyTorch runs: updates of inputs, and draws."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, fx

from topos._src.torch.capture import Change
from topos._src.torch.functional import is_draw, prune
from topos._src.torch.partition import is_view
from topos._src.torch.rules.draws import mask_from_key

aten = torch.ops.aten

# The first operand of these gives only a shape, strides and a type.
_LIKE = {"rand_like", "randn_like", "randint_like"}
_FILLS = {
    "uniform",
    "normal_functional",
    "exponential",
    "cauchy",
    "geometric",
    "log_normal",
    "random",
}


def _add_eager(graph: fx.Graph, function: Callable[..., Any], args: Any, value: Any) -> fx.Node:
    node = graph.call_function(function, args)
    node.meta.update(eager=True, val=value)
    return node


def _write(target: Tensor, value: Tensor, change: str) -> Tensor:
    with torch.set_grad_enabled(change == Change.RECORDED.name):
        (target.data if change == Change.HIDDEN.name else target).copy_(value)
    return target


def write_back(graph: fx.Graph, changed: dict[int, Change]) -> None:
    """Copies the last outputs to the inputs at `changed`, and has other outputs alias those."""
    output, inputs = graph.output_node(), graph.find_nodes(op="placeholder")
    written: dict[fx.Node, fx.Node] = {}

    def move(node: fx.Node) -> fx.Node:
        if node in written or not is_view(node):
            return written.get(node, node)
        base = move(node.args[0])
        if base is node.args[0]:
            return node
        return graph.node_copy(node, lambda operand: base if operand is node.args[0] else operand)

    count = len(output.args[0]) - len(changed)
    for (position, change), value in zip(changed.items(), output.args[0][count:], strict=True):
        target, is_recorded = inputs[position], change is Change.RECORDED
        # The caller may ask for the gradient of the changed input, so later ops must read that.
        with graph.inserting_after(value) if is_recorded else graph.inserting_before(output):
            write = _add_eager(graph, _write, (target, value, change.name), target.meta["val"])
        write.meta["writes"] = True
        if is_recorded:
            value.replace_all_uses_with(write, lambda user, own=write: user is not own)
        written[value.args[0] if value.target is aten.detach.default else value] = write
    with graph.inserting_before(output):
        output.args = ([list(fx.map_arg(output.args[0][:count], move)), list(written.values())],)


def overlaps(tensors: Sequence[Tensor], changed: Iterable[int]) -> bool:
    """Whether one of the tensors at `changed` may share an element with another."""
    storages = [tensor.untyped_storage().data_ptr() for tensor in tensors]
    if len(set(storages)) == len(storages):
        return False

    def find_span(x: Tensor) -> tuple[int, int]:
        last = sum((n - 1) * stride for n, stride in zip(x.shape, x.stride(), strict=True))
        return x.data_ptr(), x.data_ptr() + (last + 1) * x.element_size() * (x.numel() > 0)

    spans = [find_span(tensor) for tensor in tensors]
    return any(
        other != at and max(span[0], spans[at][0]) < min(span[1], spans[at][1])
        for at in changed
        for other, span in enumerate(spans)
    )


def protect_inputs(graph: fx.Graph) -> None:
    """Has the graph read copies of the inputs that it changes, for what reads them late."""
    for write in graph.find_nodes(op="call_function", target=_write):
        target = write.args[0]
        if len(target.users) > 1:
            with graph.inserting_after(graph.find_nodes(op="placeholder")[-1]):
                copy = _add_eager(graph, torch.clone, (target,), target.meta["val"])
            target.replace_all_uses_with(copy, lambda user, kept=(copy, write): user not in kept)


def _allocate(shape: Any, strides: Any, dtype: torch.dtype) -> Tensor:
    if strides is None:
        return torch.empty(shape, dtype=dtype, device="cpu")
    return torch.empty_strided(shape, strides, dtype=dtype, device="cpu")


def draw_mask(shape: Any, strides: Any, chance: float, generator: Any = None) -> Tensor:
    """It is true where `bernoulli_` would put a 1, whatever the type."""
    return _allocate(shape, strides, torch.bool).bernoulli_(chance, generator=generator)


def _draw_ahead(graph: fx.Graph, node: fx.Node, like: Tensor) -> None:
    layout = (tuple(like.shape), like.stride())
    if node.target is aten.bernoulli.p:
        arguments = (*layout, node.args[1], node.kwargs.get("generator"))
        mask = _add_eager(graph, draw_mask, arguments, like.to(torch.bool))
        mask.meta["opaque"] = "bernoulli"
        node.target, node.args, node.kwargs = aten._to_copy.default, (mask,), {"dtype": like.dtype}
        del node.meta["eager"]
    elif (name := node.target.overloadpacket.__name__) in _LIKE | _FILLS:
        node.update_arg(0, _add_eager(graph, _allocate, (*layout, like.dtype), like))
        if name in _FILLS:
            # The order of the draws depends on the strides, which only this form keeps.
            in_place = getattr(aten, f"{name.removesuffix('_functional')}_")
            node.target = getattr(in_place, node.target._overloadname)


def leave_draws_to_pytorch(graph: fx.Graph) -> None:
    """A seed then gives the numbers of eager mode. Most draws need no operand, and so run ahead."""
    for node in list(filter(is_draw, graph.nodes)):
        node.meta["eager"] = True
        like: Any = getattr(node.args[0], "meta", {}).get("val") if node.args else None
        is_plain = isinstance(like, Tensor) and like.device.type == "cpu"
        if is_plain and all(type(extent) is int for extent in like.shape):
            with graph.inserting_before(node):
                _draw_ahead(graph, node, like)
    prune(graph)


def _draw_key() -> Tensor:
    return torch.randint(-(2**31), 2**31, (2,), dtype=torch.int32, device="cpu")


def fuse_masks(graph: fx.Graph) -> None:
    """Has PyTorch draw only a key for each mask, from which Topos makes it where it is used."""
    for node in graph.find_nodes(op="call_function", target=draw_mask):
        if node.args[3:] in ((), (None,)):
            with graph.inserting_before(node):
                key = _add_eager(
                    graph, _draw_key, (), node.meta["val"].new_empty(2, dtype=torch.int32)
                )
                mask = graph.call_function(mask_from_key, (key, node.args[2]))
            mask.meta["val"] = node.meta["val"]
            node.replace_all_uses_with(mask)
            graph.erase_node(node)
