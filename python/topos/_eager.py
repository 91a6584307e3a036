"""Lets whatever can be recorded also run by itself, outside `jit`."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from topos import _core, _trees
from topos._cache import Cache
from topos._tracer import Tracer
from topos._tracing import WORTH_COMPILING, Trace, active, close, symbol_name

P = ParamSpec("P")
R = TypeVar("R")

_executables: Cache[str, _core.Executable] = Cache(32)


class _EagerTrace(Trace):
    # With no array in the program, a compiled one serves every call of equal shapes.
    largest_constant = 0


def operation(function: Callable[P, R]) -> Callable[P, R]:
    """Makes a function that records work anywhere: in a trace, on a tape, or on plain arrays."""

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        if active.get() is not None:
            return function(*args, **kwargs)
        for leaf in _trees.leaves((args, kwargs)):
            if isinstance(leaf, Tracer) and isinstance(leaf.trace.graph, _core.TapeGraph):
                with leaf.trace.activated():
                    return function(*args, **kwargs)
        result: R = _evaluate(symbol_name(function), lambda: function(*args, **kwargs))
        return result

    return wrapper


def _evaluate(name: str, body: Callable[[], Any]) -> Any:
    trace = _EagerTrace(_core.Graph(name))
    with trace.activated():
        leaves, structure = _trees.flatten(body())
    traced = [position for position, leaf in enumerate(leaves) if isinstance(leaf, Tracer)]
    closure = close(trace, lambda: [leaves[position] for position in traced])

    program = closure.function.program({}, {})
    if closure.work < WORTH_COMPILING:
        arrays = program.interpret(closure.captured)
    else:
        executable = _executables.get(program.mlir(True), lambda: program.compile(False, 0, []))
        arrays = executable(closure.captured)
    for position, array in zip(traced, arrays, strict=True):
        # What was made of scalars alone comes back as one, and still takes the type it meets.
        leaves[position] = array[()] if leaves[position].weak else array
    return structure.unflatten(leaves)
