"""What `torch.compile(backend="topos")` calls with each graph of Dynamo.

Topos compiles for fixed shapes. So a graph is captured when it is called, once for each signature.
"""

import collections
import contextlib
import logging
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx

from topos._src.core.cache import Cache
from topos._src.torch import effects
from topos._src.torch.capture import Captured, tracing_lock
from topos._src.torch.dynamo import DynamoGraph
from topos._src.torch.partition import find_active, partition
from topos._src.torch.programs import Compiler
from topos._src.torch.translate import describe, find_lacking, is_number
from topos._src.transforms.jit import Engine, Numerics

_log = logging.getLogger("topos")

_MOST_SIGNATURES = 256
# After this many signatures, a further one must show that it comes back before it is compiled.
_PROMPT_SIGNATURES, _CALLS_TO_COMPILE = 8, 4
_MOST_COUNTED = 16_384

_Runner = Callable[[Sequence[Any]], Any]


class _Options(NamedTuple):
    strict: bool = False
    fuse_dropout: bool = False
    numerics: Numerics = "fast"


def _is_transformed() -> bool:
    has_duals = torch.autograd.forward_ad._current_level >= 0
    return bool(has_duals or torch._C._are_functorch_transforms_active())


class _Compiled:
    def __init__(self, module: fx.GraphModule, compiler: Compiler, options: _Options) -> None:
        self._graph = DynamoGraph(module, self._compile_region)
        self._compiler, self._options = compiler, options
        # The floats that are compiled in, and the value that each had first.
        self._known_floats: Collection[int] = self._graph.floats
        self._first_floats: dict[int, float] = {}
        self._needs_floats = False
        self._runners: Cache[Hashable, _Runner] = Cache(_MOST_SIGNATURES)
        self._calls: collections.Counter[Hashable] = collections.Counter()
        self._regions: dict[fx.GraphModule, Callable[..., Any]] = {}
        self._reported: set[str] = set()

    def run(self, *arguments: Any) -> Any:
        inputs = self._graph.list_inputs(arguments)
        if _is_transformed():
            return self._leave("it is under forward mode or a transform of torch.func")(inputs)
        signature = self._graph.find_signature(inputs, self._known_floats)
        return (self._runners.find(signature) or self._add_runner(inputs))(inputs)

    def _add_runner(self, inputs: Sequence[Any]) -> _Runner:
        with tracing_lock:
            self._free_changed_floats(inputs)
            signature = self._graph.find_signature(inputs, self._known_floats)
            if not self._options.strict and not self._is_worth_compiling(signature):
                return self._leave("it has many shapes, and this one is rare; pad to a few")
            return self._runners.get(signature, lambda: self._build(inputs))

    def _is_worth_compiling(self, signature: Hashable) -> bool:
        if len(self._runners) < _PROMPT_SIGNATURES:
            return True
        if len(self._calls) == _MOST_COUNTED:
            self._calls.clear()
        self._calls[signature] += 1
        is_full = len(self._runners) == _MOST_SIGNATURES
        return self._calls[signature] >= _CALLS_TO_COMPILE and not is_full

    def _free_changed_floats(self, inputs: Sequence[Any]) -> None:
        """Makes each float that has changed an input, unless the graph needs to know it."""
        values = {at: inputs[at].item() for at in self._known_floats}
        steady = [at for at, x in values.items() if self._first_floats.setdefault(at, x) == x]
        if len(steady) == len(values) or self._needs_floats:
            return
        self._needs_floats = True
        # PyTorch has no one type for the errors of code that wants a symbol's value.
        with contextlib.suppress(Exception):
            lacking = find_lacking(self._graph.capture(inputs, steady)[0].module.graph)
            if not any(is_number(x) for node in lacking for x in (node, *node.all_input_nodes)):
                self._known_floats, self._needs_floats = steady, False

    def _report(self, what: str, reason: str) -> None:
        reason = reason or "Topos lacks it"
        if self._options.strict:
            raise NotImplementedError(f"`strict` forbids {what} to run in PyTorch, but {reason}")
        if (message := f"{what} runs in PyTorch, since {reason}") not in self._reported:
            self._reported.add(message)
            _log.warning("topos: %s", message)

    def _leave(self, reason: str) -> _Runner:
        self._report("a whole graph", reason)
        return self._graph.run_eagerly

    def _compile_region(self, region: fx.GraphModule) -> Callable[..., Any]:
        if region not in self._regions:
            compiled = _Compiled(region, self._compiler, self._options)
            self._regions[region] = torch.compiler.disable(compiled.run)
        return self._regions[region]

    def _link(self, captured: Captured, tensors: list[Tensor]) -> tuple[fx.GraphModule, bool]:
        """The module that runs the captured graph, and whether a gradient flows through it."""
        graph = captured.module.graph
        effects.leave_draws_to_pytorch(graph)
        if self._options.fuse_dropout:
            effects.fuse_masks(graph)
        effects.write_back(graph, captured.changed)
        inputs = zip(graph.find_nodes(op="placeholder"), tensors, strict=True)
        sources = [node for node, x in inputs if captured.differentiates and x.requires_grad]
        # Autograd saves what it reads, and a number is taken from its tensor where it is used.
        if find_active(graph, sources) or any(map(is_number, graph.nodes)):
            effects.protect_inputs(graph)
        lacking, active = find_lacking(graph), find_active(graph, sources)
        for node, reason in lacking.items():
            if reason is not None:
                self._report(describe(node), reason)
        return partition(captured.module, lacking, active, self._compiler), bool(active)

    def _build(self, inputs: Sequence[Any]) -> _Runner:
        try:
            captured, positions = self._graph.capture(inputs, self._known_floats)
        except Exception as error:
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            return self._leave(f"it cannot be captured: {cause}")
        module, is_active = self._link(captured, [inputs[at] for at in positions])
        has_casts = torch.is_autocast_enabled("cpu")

        def run(given: Sequence[Any]) -> Any:
            tensors = [given[at] for at in positions]
            if captured.changed and effects.overlaps(tensors, captured.changed):
                return self._leave("it changes an input that another one overlaps")(given)
            # The graph spells out the casts of autocast, and where gradients stop.
            plain = torch.autocast("cpu", enabled=False) if has_casts else contextlib.nullcontext()
            with plain, torch.set_grad_enabled(is_active):
                leaves, _ = module.forward(*tensors)
            torch.set_grad_enabled(captured.enables_gradients)
            return captured.structure.unflatten(leaves)

        return run


def compile_graph(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """The back end that `torch.compile` finds as "topos". `mode` is Inductor's, and is ignored."""
    if unknown := set(options or ()) - set(_Options._fields):
        raise ValueError(f"the options of Topos are {_Options._fields}, not {min(unknown)!r}")
    settings = _Options(**(options or {}))
    is_exact = Engine.of(settings.numerics, None, "native").exact
    return _Compiled(module, Compiler(is_exact), settings).run
