"""A PyTorch model or training step as a function of Topos, which can become a library."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._export.utils import _compiling_state_context
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.utils._pytree import keystr, tree_flatten_with_path, tree_leaves

from topos import _core
from topos._src.core.host import to_host
from topos._src.core.readings import Readings
from topos._src.core.tracing import Trace, close, symbol_name
from topos._src.numpy import random
from topos._src.torch.capture import Captured, capture, tracing_lock
from topos._src.torch.functional import is_draw
from topos._src.torch.rules.draws import drawing_from
from topos._src.torch.state import State
from topos._src.torch.tensors import Meta
from topos._src.torch.translate import translate_module
from topos._src.transforms.arguments import signature_of
from topos._src.transforms.jit import Engine, Numerics
from topos._src.transforms.lowered import Lowered
from topos._src.transforms.weights import Weights


def _name_argument(model: Callable[..., Any], path: Sequence[Any]) -> str:
    """`path` leads from `(args, kwargs)` to a tensor."""
    kind, place, *rest = path
    if kind.idx == 1:
        return f"{place.key}{keystr(rest)}"
    signature = signature_of(getattr(model, "forward", model))
    formals = signature.parameters.values() if signature else ()
    named = [formal.name for formal in formals if formal.kind <= formal.POSITIONAL_OR_KEYWORD]
    return f"{named[place.idx] if place.idx < len(named) else f'arg{place.idx}'}{keystr(rest)}"


def _capture(model: Callable[..., Any], state: State, given: Any) -> tuple[Captured, list[str]]:
    """The graph of a call on `(args, kwargs)`, and the names of its inputs."""
    leaves, structure = tree_flatten_with_path(given)
    passed = [(path, x) for path, x in leaves if isinstance(x, Tensor)]

    def call(tensors: list[Tensor], _: object) -> Any:
        rest = iter(tensors[len(state.names) :])
        traced = [next(rest) if isinstance(x, Tensor) else x for _, x in leaves]
        args, kwargs = structure.unflatten(traced)
        with state.replaced(tensors[: len(state.names)]):
            result = model(*args, **kwargs)
        for leaf in tree_leaves(result):
            if not isinstance(leaf, Tensor | int | float | torch.SymFloat | torch.SymInt | None):
                raise TypeError(
                    f"the result holds a {type(leaf).__name__}, which is no tensor. "
                    "For a model of transformers, pass use_cache=False"
                )
        return result

    inputs = [*state.names, *(x for _, x in passed)]
    plain = [x.detach().contiguous().requires_grad_(x.requires_grad) for x in inputs]
    try:
        # Libraries ask whether they are being exported, and then do not look at values.
        # Without oneDNN, an LSTM is made of plain ops.
        with (
            tracing_lock,
            _compiling_state_context(),
            torch.backends.mkldnn.flags(False, allow_tf32=None),
        ):
            captured = capture(call, plain, differentiates=False)
    except GuardOnDataDependentSymNode as error:
        raise TypeError(
            "the function branches on the value of a tensor, which an export cannot record; "
            "choose with torch.where"
        ) from error
    return captured, [*state.names.values(), *(_name_argument(model, path) for path, _ in passed)]


def _find_weights(state: State, count: int) -> Weights:
    weights = Weights({}, {}, {}, [None] * count)
    for position, (tensor, name) in enumerate(state.names.items()):
        kind = weights.parameters if isinstance(tensor, torch.nn.Parameter) else weights.buffers
        (weights.state if tensor in state.moments else kind)[position] = name
        weights.values[position] = np.array(to_host(tensor.detach()), order="C")
    return weights


def export(
    model: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any] | None = None,
    *,
    numerics: Numerics = "fast",
) -> Lowered:
    """Records `model(*args, **kwargs)` for these shapes. An op that Topos lacks is an error.

    `model` is a module, or a function that names modules and optimizers, as a training step does.
    Their tensors are the first arguments, and the tensors of `args` follow. Whatever the call
    changes is updated in place. If it draws random numbers, a key is the last argument.
    """
    if not isinstance(args, tuple | list):
        kind = type(args).__name__
        raise TypeError(f"the arguments go in a tuple, as in export(model, (x,)), not a {kind}")
    is_exact, state = Engine.of(numerics, None, "native").exact, State(model)
    captured, names = _capture(model, state, (tuple(args), kwargs or {}))
    graph, weights = captured.module.graph, _find_weights(state, len(names))
    metas = [Meta.of(node.meta["val"]) for node in graph.find_nodes(op="placeholder")]

    trace = Trace(_core.Graph(symbol_name(model)), Readings())
    pairs = zip(metas, names, strict=True)
    inputs = [trace.argument(meta.dtype, meta.shape, name=name) for meta, name in pairs]
    updated, key = list(captured.changed), None
    if any(map(is_draw, graph.nodes)):
        updated.append(len(inputs))
        weights.values.append(random.key(torch.initial_seed()))
        key = trace.argument_for(weights.values[-1], "random_key")

    def record() -> list[Any]:
        with drawing_from(key) as next_key:
            results = list(translate_module(captured.module, inputs))
            return results if key is None else [*results, next_key()]

    closure = close(trace, record)
    if not all(value.size for value in (*inputs, *closure.results)):
        raise ValueError("a function with an empty argument or result cannot be lowered")
    in_place = dict(enumerate(updated, len(closure.results) - len(updated)))
    program = closure.function.program(weights.parameters, in_place)
    program.mark_untrained(weights.buffers, weights.state)
    return Lowered(symbol_name(model), program, trace.read, weights, is_exact)
