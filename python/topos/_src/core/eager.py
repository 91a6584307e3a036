"""Lets whatever can be recorded also run by itself, outside `jit`."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from topos import _core
from topos._src.core import empty, trees
from topos._src.core.adaptable import AdaptableArray
from topos._src.core.cache import Cache
from topos._src.core.host import F64, HostArray
from topos._src.core.readings import Readings
from topos._src.core.tracer import Tracer
from topos._src.core.tracing import Trace, active, close, symbol_name
from topos._src.core.trees import Tree

P = ParamSpec("P")
R = TypeVar("R")

_executables: Cache[tuple[str, bool], _core.Executable] = Cache(32)


def find_tape(tree: Tree) -> Trace | None:
    owners = (leaf.trace for leaf in trees.leaves(tree) if isinstance(leaf, Tracer))
    traces = (owner for owner in owners if isinstance(owner, Trace))
    return next((trace for trace in traces if isinstance(trace.graph, _core.TapeGraph)), None)


def operation(function: Callable[P, R]) -> Callable[P, R]:
    """Makes a function that records work anywhere: in a trace, on a tape, or on plain arrays."""

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        if active.get() is not None:
            return function(*args, **kwargs)
        if tape := find_tape((args, kwargs)):
            with tape.activated():
                return function(*args, **kwargs)
        result: R = _evaluate(symbol_name(function), lambda: function(*args, **kwargs))
        return result

    return wrapper


def _unrounded(value: Tracer) -> Tracer:
    adaptation = value.adaptation
    return adaptation.convert(F64) if adaptation and adaptation.is_rounded else value


def _deliver(array: HostArray, value: Tracer) -> Any:
    """What was made of Python's numbers alone still takes the type that it meets."""
    if value.weak:
        return array[()]
    return empty.restore(array.view(AdaptableArray) if value.adaptation else array, value)


def _evaluate(name: str, body: Callable[[], Any]) -> Any:
    # With no array in the program, a compiled one serves every call of equal shapes.
    trace = Trace(_core.Graph(name), Readings(keeps_copies=False, largest_constant=0))
    with trace.activated():
        leaves, structure = trees.flatten(body())
    traced = [position for position, leaf in enumerate(leaves) if isinstance(leaf, Tracer)]
    closure = close(trace, lambda: [_unrounded(leaves[position]) for position in traced])

    program = closure.function.program({}, {})
    arguments = [reading.contents() for reading in trace.read]
    if closure.work < _core.worth_compiling:
        arrays = program.interpret(arguments)
    else:
        key = (program.mlir(True), trace.is_exact)
        run = _executables.get(key, lambda: program.compile(trace.is_exact, 0, "native", []))
        arrays = run(arguments)
    for position, array in zip(traced, arrays, strict=True):
        leaves[position] = _deliver(array, leaves[position])
    return structure.unflatten(leaves)
