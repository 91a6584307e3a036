"""Runs a graph of Dynamo while it is captured, and keeps whole the calls that must stay so."""

import functools
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
import torch.utils.checkpoint
from torch import fx
from torch._subclasses.functional_tensor import FunctionalTensor

from topos._src.torch.effects import draw_mask
from topos._src.torch.flow import Flow
from topos._src.torch.rules.attention import attend_with_dropout
from topos._src.torch.tensors import DTYPES


def _is_foreign(target: Any) -> bool:
    """Whether `target` may have a gradient of its own, which shows in no ATen op."""
    if isinstance(target, torch._ops.OpOverloadPacket):
        return any(_is_foreign(getattr(target, name)) for name in target.overloads())
    if isinstance(target, torch._ops.OpOverload):
        return (
            target.namespace not in ("aten", "prims", "profiler") and not target._schema.is_mutable
        )
    return isinstance(target, torch._ops.HigherOrderOperator)


def _name_operands(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: Any = 0.0,
    is_causal: bool = False,
    scale: Any = None,
    enable_gqa: bool = False,
) -> tuple[Any, ...]:
    return query, key, value, attn_mask, dropout_p, is_causal, scale, enable_gqa


def _allow_higher_orders(backward: fx.GraphModule) -> None:
    """Dynamo puts the gradient of a custom function under `no_grad`, which drops a second one."""
    switches = backward.graph.find_nodes(op="call_function", target=torch._C._set_grad_enabled)
    if [node.args for node in switches] in ([(False,)], [(False,), (True,)]):
        for node in switches:
            backward.graph.erase_node(node)
        backward.recompile()


class Replay(fx.Interpreter):
    """`compile_region` makes the function that runs a checkpointed part of the graph."""

    def __init__(
        self, module: fx.GraphModule, flow: Flow, compile_region: Callable[[fx.GraphModule], Any]
    ) -> None:
        super().__init__(module)
        self.extra_traceback = False
        self._flow, self._compile_region = flow, compile_region

    def call_function(self, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        run = functools.partial(target, *args, **kwargs)
        if target is F.scaled_dot_product_attention:
            return self._attend(run, *_name_operands(*args, **kwargs))
        if target is torch.ops.higher_order.tag_activation_checkpoint:
            return self._checkpoint(*args, **kwargs)
        if target is torch.ops.higher_order.autograd_function_apply:
            _allow_higher_orders(args[1])
        if _is_foreign(target) and not torch._C._are_functorch_transforms_active():
            name = (
                target.name() if isinstance(target, torch._ops.HigherOrderOperator) else str(target)
            )
            return self._keep_whole(name, target, (args, kwargs), run)[0]
        return run()

    def call_module(self, target: Any, args: Any, kwargs: Any) -> Any:
        raise NotImplementedError("it calls a module that Dynamo has not looked into")

    def _keep_whole(
        self, name: str, target: Callable[..., Any], arguments: Any, model: Callable[[], Any]
    ) -> tuple[Any, fx.Node]:
        leaves, structure = torch.utils._pytree.tree_flatten(arguments)
        is_traced = [isinstance(x, torch.Tensor | torch.SymInt | torch.SymFloat) for x in leaves]
        constants = [None if traced else x for x, traced in zip(leaves, is_traced, strict=True)]
        is_enabled = torch.is_grad_enabled()
        autocast = (torch.get_autocast_dtype("cpu"), torch.is_autocast_enabled("cpu"))

        def call(*operands: Any) -> Any:
            rest = iter(operands)
            given = [
                next(rest) if traced else x for x, traced in zip(constants, is_traced, strict=True)
            ]
            args, kwargs = structure.unflatten(given)
            with torch.set_grad_enabled(is_enabled), torch.autocast("cpu", *autocast):
                return target(*args, **kwargs)

        operands = [x for x, traced in zip(leaves, is_traced, strict=True) if traced]
        results, node = self._flow.record_whole(call, operands, model)
        node.meta["opaque"] = name
        return results, node

    def _checkpoint(self, region: fx.GraphModule, *args: Any, **options: Any) -> Any:
        """The region is compiled by itself, and PyTorch runs it again for the gradient.

        One that updates a buffer becomes part of the graph instead, and so updates it once.
        """
        if self._flow.changes_operands(region, args):
            return Replay(region, self._flow, self._compile_region).run(*args)
        options = {name: options[name] for name in ("preserve_rng_state",) if name in options}
        checkpointed = functools.partial(
            torch.utils.checkpoint.checkpoint, self._compile_region(region), use_reentrant=False
        )
        model = functools.partial(region, *args)
        results, node = self._keep_whole("checkpoint", checkpointed, (args, options), model)
        node.meta["eager"] = True
        return results

    def _attend(self, run: Callable[[], Any], *operands: Any) -> Any:
        """With dropout, PyTorch would spell attention out before any op reaches the capture."""
        q, k, v, mask, rate, is_causal, scale, is_grouped = operands
        is_plain = all(
            isinstance(x, FunctionalTensor)
            and (x.dtype in DTYPES and x.device.type == "cpu" and x.shape[:-3] == q.shape[:-3])
            and all(type(extent) is int and extent for extent in x.shape)
            for x in (q, k, v)
        )
        if not (is_plain and isinstance(rate, float) and 0 < rate < 1 and q.dim() == 4):
            return run()
        shape = (len(q), q.shape[1] if is_grouped else max(q.shape[1], k.shape[1]))
        draw = ((*shape, q.shape[2], k.shape[2]), None, 1 - rate)
        kept, node = self._flow.record_whole(draw_mask, draw, lambda: draw_mask(*draw))
        node.meta.update(eager=True, opaque="bernoulli")
        if torch.is_autocast_enabled("cpu") and q.dtype != torch.float64:
            dtype = torch.get_autocast_dtype("cpu")
            q, k, v = (x.to(dtype) for x in (q, k, v))
            mask = mask.to(dtype) if mask is not None and mask.is_floating_point() else mask
        arguments = (q, k, v, mask, kept, rate, is_causal, scale, is_grouped)
        return self._flow.record_whole(attend_with_dropout, arguments, run)[0]
