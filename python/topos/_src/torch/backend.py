"""What `torch.compile(backend="topos")` calls with each graph of Dynamo.

Topos compiles for fixed shapes. So a graph is captured when it is called, once for each signature.
"""

from __future__ import annotations

import collections
import contextlib
import logging
import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import torch
from torch import fx

from topos import _core
from topos._src.core.cache import Cache
from topos._src.core.readings import Readings
from topos._src.core.tracing import Trace
from topos._src.torch import effects
from topos._src.torch.capture import Captured, capture, tracing_lock
from topos._src.torch.flow import Flow
from topos._src.torch.partition import find_active, partition
from topos._src.torch.programs import Compiler
from topos._src.torch.replay import Replay
from topos._src.torch.tensors import Tensor
from topos._src.torch.translate import describe, find_lacking, is_number
from topos._src.transforms.jit import Engine

_log = logging.getLogger("topos")

_MOST_SIGNATURES = 256
# After this many signatures, a further one must show that it comes back before it is compiled.
_PROMPT_SIGNATURES, _CALLS_TO_COMPILE = 8, 4

Runner = Callable[[Sequence[Any]], Any]


def _overlaps(tensors: Sequence[Tensor], changed: Sequence[int]) -> bool:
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


def _is_wrapped_number(node: fx.Node) -> bool:
    """Dynamo passes a Python float that has changed as a tensor, of which it takes the `item`."""
    argument = node.meta.get("grapharg")
    is_wrapped = getattr(argument, "pass_arg_as_tensor", False)
    return is_wrapped and all(user.target == "item" for user in node.users)


class _Graph:
    """One graph of Dynamo. Its guards fix all about the inputs but for what `_varying` lists."""

    def __init__(self, module: fx.GraphModule, compiler: Compiler, is_strict: bool) -> None:
        self._module, self._compiler, self._is_strict = module, compiler, is_strict
        inputs = module.graph.find_nodes(op="placeholder")
        # Tensors that the module holds, such as an optimizer's, count as further inputs.
        held = {x: operator.attrgetter(x.target)(module) for x in module.graph.find_nodes(op="get_attr")}
        self._held = {node: value for node, value in held.items() if isinstance(value, Tensor)}
        self._input_count = len(inputs)
        self._varying = [at for at, node in enumerate(inputs) if not self._is_fixed(node)]
        # The floats that are compiled in, with their first values, and those that stay inputs.
        self._floats: dict[int, Any] = {at: None for at, x in enumerate(inputs) if _is_wrapped_number(x)}
        self._traces_floats = True
        self._runners: Cache[Hashable, Runner] = Cache(_MOST_SIGNATURES)
        self._calls: collections.Counter[Hashable] = collections.Counter()
        self._regions: dict[fx.GraphModule, _Graph] = {}
        self._reported: set[str] = set()

    @staticmethod
    def _is_fixed(node: fx.Node) -> bool:
        example = node.meta.get("example_value")
        if not isinstance(example, Tensor) or "grapharg" not in node.meta:
            return False
        return example.layout != torch.strided or all(
            type(number) is int for number in (*example.shape, *example.stride())
        )

    def run(self, *args: Any) -> Any:
        args += tuple(self._held.values())
        if torch.autograd.forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active():
            return self._leave("it is under a transform of torch.func or forward mode")(args)
        key = (
            torch.is_grad_enabled(),
            torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu"),
            *(
                (x.shape, x.stride(), x.requires_grad) if isinstance(x, Tensor) else x
                for x in map(args.__getitem__, self._varying)
            ),
            *(args[at].item().hex() for at in self._floats),
        )
        return (self._runners.find(key) or self._find_runner(key, args))(args)

    def _find_runner(self, key: Hashable, args: Sequence[Any]) -> Runner:
        if len(self._runners) >= _PROMPT_SIGNATURES and not self._is_strict:
            if len(self._calls) > 64 * _MOST_SIGNATURES:
                self._calls.clear()
            self._calls[key] += 1
            if self._calls[key] < _CALLS_TO_COMPILE or len(self._runners) == _MOST_SIGNATURES:
                return self._leave(
                    "it has been compiled for many shapes, and this one is rare; pad to a few"
                )
        with tracing_lock:
            return self._trace_changed_floats(args) or self._runners.get(key, lambda: self._build(args))

    def _trace_changed_floats(self, args: Sequence[Any]) -> Runner | None:
        """Makes each float that has changed an input, unless the graph needs to know it."""
        for at, first in self._floats.items():
            self._floats[at] = args[at].item() if first is None else first
        steady = {at: first for at, first in self._floats.items() if first == args[at].item()}
        if steady == self._floats or not self._traces_floats:
            return None
        try:
            lacking = _try_nodes(self._capture(args, steady).module.graph)
            self._traces_floats = not any(is_number(x) for y in lacking for x in (y, *y.all_input_nodes))
        except Exception:
            self._traces_floats = False
        if not self._traces_floats:
            return None
        self._floats, self._runners = steady, Cache(_MOST_SIGNATURES)
        return lambda given: self.run(*given[: self._input_count])

    def _report(self, what: str, reason: str) -> None:
        message = f"{what} runs in PyTorch, since {reason or 'Topos lacks it'}"
        if self._is_strict:
            raise NotImplementedError(f"{message.replace('runs', 'would run', 1)}; `strict` forbids that")
        if message not in self._reported:
            self._reported.add(message)
            _log.warning("topos: %s", message)

    def _leave(self, reason: str) -> Runner:
        self._report("a whole graph", reason)
        return lambda args: self._module(*args[: self._input_count])

    def _compile_region(self, region: fx.GraphModule) -> Callable[..., Any]:
        if region not in self._regions:
            self._regions[region] = _Graph(region, self._compiler, self._is_strict)
        return torch.compiler.disable(self._regions[region].run)

    def _list_tensors(self, args: Sequence[Any], floats: Mapping[int, Any]) -> list[int]:
        return [at for at, x in enumerate(args) if isinstance(x, Tensor) and at not in floats]

    def _capture(self, args: Sequence[Any], floats: Mapping[int, Any]) -> Captured:
        positions = self._list_tensors(args, floats)
        numbers = {at: _Number(args[at].item()) for at in floats}

        def replay(tensors: list[Tensor], flow: Flow) -> Any:
            given = numbers | dict(zip(positions, tensors, strict=True))
            interpreter = Replay(self._module, flow, self._compile_region)
            values = [given.get(at, x) for at, x in enumerate(args)]
            held = dict(zip(self._held, values[self._input_count :], strict=True))
            with fx.traceback.preserve_node_meta():
                return interpreter.run(*values[: self._input_count], initial_env=held)

        examples = (node.meta.get("example_value") for node in self._module.graph.nodes if node.op != "placeholder")
        differentiates = any(getattr(x, "grad_fn", None) for x in torch.utils._pytree.tree_leaves(list(examples)))
        captured = capture(replay, [args[at] for at in positions], differentiates)
        effects.leave_draws_to_pytorch(captured.module.graph)
        return captured

    def _build(self, args: Sequence[Any]) -> Runner:
        try:
            captured = self._capture(args, self._floats)
        except Exception as error:
            return self._leave(f"it cannot be captured: {str(error).strip().splitlines()[0]}")
        graph, positions = captured.module.graph, self._list_tensors(args, self._floats)
        effects.write_back(graph, captured.changed)
        inputs = zip(graph.find_nodes(op="placeholder"), positions, strict=True)
        sources = [node for node, at in inputs if args[at].requires_grad]
        if is_active := captured.differentiates and bool(find_active(graph, sources)):
            effects.protect_inputs(graph)
        lacking = _try_nodes(graph)
        for node, reason in lacking.items():
            if reason is not None:
                self._report(describe(node), reason)
        active = find_active(graph, sources if is_active else [])
        forward = partition(captured.module, lacking, active, self._compiler).forward
        structure, changed, enables = captured.structure, list(captured.changed), captured.enables_gradients

        def run(given: Sequence[Any]) -> Any:
            tensors = [given[at] for at in positions]
            if changed and _overlaps(tensors, changed):
                return self._leave("it changes an input that another one overlaps")(given)
            # The graph spells out the casts of autocast, and where gradients stop.
            casts = torch.is_autocast_enabled("cpu")
            with torch.autocast("cpu", enabled=False) if casts else contextlib.nullcontext():
                with torch.set_grad_enabled(is_active):
                    leaves, _ = forward(*tensors)
            torch.set_grad_enabled(enables)
            return structure.unflatten(leaves)

        return run


class _Number:
    """Stands for a tensor of which only the `item` is taken."""

    def __init__(self, value: float) -> None:
        self.item = lambda: value


def _try_nodes(graph: fx.Graph) -> dict[fx.Node, str | None]:
    with Trace(_core.Graph("trial"), Readings()).activated():
        return find_lacking(graph)


def compile_graph(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """The back end that `torch.compile` finds under the name "topos".

    With `options={"strict": True}`, an op that would run in PyTorch is an error. The option
    "numerics" is that of `topos.jit`. `mode` is for Inductor, and is ignored.
    """
    settings = {"strict": False, "numerics": "fast"} | dict(options or {})
    if unknown := settings.keys() - {"strict", "numerics"}:
        raise ValueError(f'the options of Topos are "strict" and "numerics", not {min(unknown)!r}')
    engine = Engine.of(settings["numerics"], None, "native")
    return _Graph(module, Compiler(engine.exact), bool(settings["strict"])).run
