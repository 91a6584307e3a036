"""Records ATen nodes into the current trace, by our rules or by PyTorch's decompositions.

Whatever cannot be recorded raises NotImplementedError, with the reason.
"""

import contextlib
import functools
import operator
import re
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten

from topos import _core
from topos._src.core.cache import Cache
from topos._src.core.host import F64, I64, is_float, to_host
from topos._src.core.readings import Readings
from topos._src.core.tracer import Tracer, with_weakness
from topos._src.core.tracing import Trace, current, lift_fixed, located
from topos._src.numpy.promotion import reshaped
from topos._src.torch import functional
from topos._src.torch.decompositions import find_decomposition
from topos._src.torch.rules import find_rule
from topos._src.torch.rules.registry import Call, to
from topos._src.torch.tensors import Meta

Values = dict[fx.Node, Any]

# These follow from the result's type and strides, or say nothing of values.
_IMPLIED = {"dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking"}
_ARITHMETIC = {
    operator.add,
    operator.sub,
    operator.mul,
    operator.truediv,
    operator.neg,
    operator.pow,
}
# Their decompositions do not round to integers as their kernels do.
_ROUNDED_OTHERWISE = re.compile("linspace|logspace|upsample_.*(linear|cubic)")

_decompositions: Cache[str, fx.GraphModule] = Cache(1024)
_decomposing: ContextVar[tuple[Any, ...]] = ContextVar("topos.decomposing", default=())


def is_number(node: fx.Node) -> bool:
    """Whether `node` is a Python number that is known only when the graph runs."""
    return isinstance(node.meta.get("val"), torch.SymFloat | torch.SymInt)


def describe(node: fx.Node) -> str:
    """Such as "aten.fft_rfft.default"."""
    is_op = isinstance(node.target, torch._ops.OpOverload)
    if node.target is operator.getitem:
        return describe(node.args[0])
    return str(node.target) if is_op else node.meta.get("opaque") or node.target.__name__


def _find_site(node: fx.Node) -> tuple[str, int] | None:
    frames = re.findall(r'File "(.*)", line (\d+)', node.meta.get("stack_trace") or "")
    return (frames[-1][0], int(frames[-1][1])) if frames else None


def _conform(value: Any, model: Any) -> Any:
    """Rounds the results of a rule to their types. One that is a function is made when used."""
    if model is None:
        return None
    if isinstance(model, tuple | list):
        pairs = zip(value, model, strict=True)
        return [functools.cache(functools.partial(_conform, *pair)) for pair in pairs]
    meta = Meta.of(model)
    if not meta.size:
        return current().full(meta.dtype, meta.shape, 0)
    result = to(value() if callable(value) else value, meta.dtype)
    if [n for n in result.shape if n != 1] != [n for n in meta.shape if n != 1]:
        raise NotImplementedError(f"its rule gives {result.shape}, not {meta.shape}")
    return reshaped(result, meta.shape)


def _trace_decomposition(op: Any, arguments: Any) -> fx.GraphModule:
    leaves, structure = tree_flatten(arguments, lambda leaf: isinstance(leaf, Meta))

    def run(tensors: list[Tensor]) -> Any:
        rest = iter(tensors)
        given = [next(rest) if isinstance(leaf, Meta) else leaf for leaf in leaves]
        args, kwargs = tree_unflatten(given, structure)
        # The lists of a graph refuse the changes that some decompositions make.
        lists = [list(x) if isinstance(x, list) else x for x in args]
        return find_decomposition(op)(*lists, **kwargs)

    with torch.inference_mode(False), torch.no_grad(), torch.autocast("cpu", enabled=False):
        with functional.make_fake_mode():
            fakes = [leaf.allocate() for leaf in leaves if isinstance(leaf, Meta)]
        try:
            module = functional.trace(run, fakes)
        except Exception as error:
            raise NotImplementedError("PyTorch cannot decompose it for these arguments") from error
    functional.prune(module.graph)
    return module


def _decompose(op: Any, arguments: Any, models: Any, results: list[Meta]) -> Any:
    if not find_decomposition(op) or op in _decomposing.get():
        raise NotImplementedError("")
    if any(isinstance(leaf, torch.SymFloat | torch.SymInt) for leaf in tree_leaves(models)):
        raise NotImplementedError("a number is known only when it runs")
    if _ROUNDED_OTHERWISE.match(op.__name__) and not is_float(results[0].dtype):
        raise NotImplementedError("its result holds integers, which it rounds in its own way")
    metas = tree_map_only(Tensor, Meta.of, models)
    module = _decompositions.get(repr((op, metas)), lambda: _trace_decomposition(op, metas))
    token = _decomposing.set((*_decomposing.get(), op))
    try:
        return translate_module(
            module, [x for x in tree_leaves(arguments) if isinstance(x, Tracer)]
        )
    except NotImplementedError as error:
        # The parts are no ops of the user's, so only their reason is worth telling.
        raise NotImplementedError(str(error.__cause__ or error)) from error
    finally:
        _decomposing.reset(token)


def _complete(op: Any, args: Any, kwargs: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """Gives every positional argument, by position, and leaves out the implied options."""
    if not isinstance(op, torch._ops.OpOverload):
        return list(args), kwargs
    formals = [formal for formal in op._schema.arguments if not formal.kwarg_only]
    rest = [kwargs.get(formal.name, formal.default_value) for formal in formals[len(args) :]]
    skipped = _IMPLIED | {formal.name for formal in formals}
    return [*args, *rest], {name: x for name, x in kwargs.items() if name not in skipped}


def _apply(node: fx.Node, args: Any, kwargs: dict[str, Any]) -> Any:
    op, model = node.target, node.meta.get("val")
    if op is operator.getitem:
        return args[0][args[1]]()
    if op is torch.ops.aten._local_scalar_dense.default and is_number(node):
        return with_weakness(to(args[0].reshape(()), F64 if is_float(args[0].dtype) else I64), True)
    if op in _ARITHMETIC and is_number(node):
        return op(*args)

    results = [Meta.of(leaf) for leaf in tree_leaves(model) if leaf is not None]
    if results and not any(result.size for result in results):
        # PyTorch only guesses at the types of such results.
        if torch.Tag.dynamic_output_shape in getattr(op, "tags", ()) and not find_rule(op):
            raise NotImplementedError("a shape depends on the data")
        return _conform(model, model)
    models = fx.map_arg((node.args, node.kwargs), lambda operand: operand.meta["val"])
    if (rule := find_rule(op)) is None:
        return _conform(_decompose(op, (args, kwargs), models, results), model)
    positional, options = _complete(op, args, kwargs)
    return _conform(
        rule(Call(node, results[0] if results else None), *positional, **options), model
    )


@contextlib.contextmanager
def _refusals() -> Iterator[None]:
    """Topos's own functions say what they do not take in other errors."""
    try:
        with np.errstate(over="ignore"):
            yield
    except (TypeError, ValueError, IndexError, OverflowError) as error:
        raise NotImplementedError(str(error)) from error


def translate_node(node: fx.Node, values: Values) -> Any:
    if any(operand not in values for operand in node.all_input_nodes):
        for operand in node.all_input_nodes:
            Meta.of(operand.meta.get("val"))
    with located(_find_site(node)), _refusals():
        return _apply(node, *fx.map_arg((node.args, node.kwargs), values.__getitem__))


def translate_nodes(nodes: Iterable[fx.Node], values: Values) -> None:
    """Adds the value of each of `nodes` to those of their operands."""
    for node in nodes:
        try:
            values[node] = translate_node(node, values)
        except NotImplementedError as error:
            reason = f", where {error}" if str(error) else ""
            raise NotImplementedError(f"Topos lacks {describe(node)}{reason}") from error


def translate_module(module: fx.GraphModule, inputs: list[Tracer]) -> Any:
    """The result of a whole graph, whose constants are embedded."""
    graph = module.graph
    values: Values = dict(zip(graph.find_nodes(op="placeholder"), inputs, strict=True))
    for node in graph.find_nodes(op="get_attr"):
        constant = getattr(module, node.target)
        Meta.of(constant)
        values[node] = lift_fixed(to_host(constant.detach()).copy())
    translate_nodes((node for node in graph.nodes if node.op == "call_function"), values)
    return fx.map_arg(graph.output_node().args[0], values.__getitem__)


def find_lacking(graph: fx.Graph) -> dict[fx.Node, str | None]:
    """Tries each node, and returns those that PyTorch has to run.

    Each has the reason, or None if it is meant to run there, or only follows another.
    """
    lacking: dict[fx.Node, str | None] = {}
    values: Values = {}

    def try_node(node: fx.Node) -> None:
        producer = node.args[0] if node.target is operator.getitem else None
        if "eager" in node.meta or producer in lacking:
            lacking[node] = None
        elif node.op == "call_function":
            try:
                values[node] = translate_node(node, values)
                return
            except NotImplementedError as error:
                # All results of an op are made on one side.
                lacking.update(dict.fromkeys(producer.users if producer else ()))
                lacking[producer or node] = str(error)
        with contextlib.suppress(NotImplementedError):
            values[node] = Meta.of(node.meta.get("val")).declare()

    with Trace(_core.Graph("trial"), Readings()).activated():
        for node in graph.nodes:
            try_node(node)
    return lacking
