"""Records the functions that Python calls into the C++ library's graphs."""

from __future__ import annotations

import contextlib
import math
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from types import FrameType
from typing import Any, TypeAlias

import numpy as np

from topos import _core, _trees
from topos._host import DType, HostArray, Scalar, Shape, describe, is_data, to_host
from topos._tracer import Tracer
from topos._trees import Structure, Tree

Array: TypeAlias = Tracer | HostArray
ArrayLike: TypeAlias = Array | Scalar | Sequence[Any]

_LIBRARY_PACKAGES = {"topos", "topos.nn", "optree"}

# From this much work on, interpreting takes longer than compiling.
WORTH_COMPILING = 30_000_000
_LONGEST_PLAIN_SUM = 2**14

active: ContextVar[Trace | None] = ContextVar("topos.trace", default=None)


def call_site() -> tuple[str, int]:
    """The line of the user's that is running."""
    frame: FrameType = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__package__") in _LIBRARY_PACKAGES:
        frame = frame.f_back
    return frame.f_code.co_filename.encode(errors="replace").decode(), frame.f_lineno or 0


def symbol_name(function: object) -> str:
    name = getattr(function, "__name__", type(function).__name__)
    return re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_") or "function"


class Trace:
    """A function under recording. What it uses from outside becomes its last arguments."""

    # Larger arrays are passed to the program when it runs, so they are never copied or printed.
    largest_constant = 256

    def __init__(self, graph: _core.Graph, parent: Trace | None = None) -> None:
        self.graph = graph
        self.parent = parent
        self.captured: list[Array] = []
        # Roughly the arithmetic operations that the function takes.
        self.work = 0
        # Holds each original too, so that its `id` is not reused.
        self._lifted: dict[int, tuple[object, Tracer]] = {}

    @contextlib.contextmanager
    def activated(self) -> Iterator[None]:
        token = active.set(self)
        try:
            yield
        finally:
            active.reset(token)

    def wrap(self, node: int, weak: bool = False) -> Tracer:
        dtype, shape = self.graph.spec(node)
        return Tracer(self, node, dtype, shape, weak and not shape)

    def argument(self, dtype: DType, shape: Shape, weak: bool = False, name: str = "") -> Tracer:
        return self.wrap(self.graph.argument(dtype, shape, name, call_site()), weak)

    def argument_like(self, value: Tracer) -> Tracer:
        return self.argument(value.dtype, value.shape, value.weak)

    def constant(self, array: HostArray, weak: bool = False) -> Tracer:
        return self.wrap(self.graph.leaf(array, call_site()), weak)

    def lift(self, value: ArrayLike) -> Tracer:
        """`value` as a value of this function."""
        if isinstance(value, Tracer) and value.trace is self:
            return value
        if isinstance(value, Scalar):
            return self.constant(to_host(value), weak=True)
        if isinstance(value, list | tuple):
            return self._capture(to_host(value))
        if id(value) not in self._lifted:
            self._lifted[id(value)] = (value, self._capture(value))
        return self._lifted[id(value)][1]

    def nodes(self, values: Sequence[ArrayLike]) -> list[int]:
        return [self.lift(value).node for value in values]

    def root(self) -> Trace:
        return self.parent.root() if self.parent else self

    def _capture(self, value: ArrayLike) -> Tracer:
        if not isinstance(value, Tracer) and (array := to_host(value)).size <= (
            self.root().largest_constant
        ):
            return self.constant(array)
        if self.parent:
            outer = self.parent.lift(value)
            self.captured.append(outer)
            return self.argument_like(outer)
        if isinstance(value, Tracer):
            raise value.trace.misuse_error()
        self.captured.append(np.require(array, requirements=["C", "A"]))
        return self.argument(array.dtype, array.shape)

    def misuse_error(self) -> Exception:
        """What to raise when another trace meets a value of this one."""
        return RuntimeError(
            "a traced value escaped from the function that made it; "
            "return it instead of keeping it in a global, an attribute or a container"
        )

    def record(self, op: str, *operands: ArrayLike, **attributes: object) -> Tracer:
        values = [self.lift(operand) for operand in operands]
        try:
            node = self.record_node(op, [value.node for value in values], **attributes)
        except ValueError as error:
            given = " and ".join(describe(value) for value in values)
            raise ValueError(f"{error}; it was given {given}") from None
        result = self.wrap(node, weak=all(value.weak for value in values))
        size = max(result.size, values[0].size)
        self.work += result.size * values[0].shape[-1] if op == "matmul" else size
        # The interpreter adds term by term, which loses digits in a long sum.
        if op in ("sum", "sum_along") and size > _LONGEST_PLAIN_SUM * result.size:
            self.work += WORTH_COMPILING
        return result

    def record_node(self, op: str, operands: list[int], **attributes: object) -> int:
        return self.graph.record(op, operands, attributes, call_site())

    def finish(self, results: Sequence[Tracer]) -> _core.Function:
        # This reference cycle would keep the MLIR context until the next full collection.
        self._lifted.clear()
        return self.graph.finish([result.node for result in results])


def current() -> Trace:
    trace = active.get()
    assert trace is not None, "only an operation may record"
    return trace


def lift(value: ArrayLike) -> Tracer:
    return current().lift(value)


def record(op: str, *operands: ArrayLike, **attributes: object) -> Tracer:
    return current().record(op, *operands, **attributes)


@dataclass(frozen=True)
class Closure:
    """A finished function, with the outer values that follow its own arguments."""

    function: _core.Function
    captured: list[Array]
    results: list[Tracer]
    structure: Structure
    work: int

    def call(self, arguments: Sequence[ArrayLike], checkpoint: bool = False) -> list[Tracer]:
        trace = current()
        trace.work += self.work
        operands = trace.nodes([*arguments, *self.captured])
        return wrap_like(
            trace.graph.call(self.function, operands, checkpoint, call_site()), self.results
        )

    def request(
        self,
        mode: _core.Mode,
        arguments: Sequence[Tracer],
        wrt: list[int],
        directions: Sequence[Tracer] = (),
    ) -> tuple[list[Tracer], list[int]]:
        """Returns the function's results, and the nodes of the derivatives."""
        if not wrt:
            return self.call(arguments), []
        trace = current()
        trace.work += 3 * self.work
        operands = trace.nodes([*arguments, *self.captured])
        nodes = trace.graph.request(
            mode, self.function, operands, wrt, trace.nodes(directions), call_site()
        )
        count = len(self.results)
        return wrap_like(nodes[:count], self.results), nodes[count:]


def wrap_like(nodes: Sequence[int], models: Sequence[Tracer]) -> list[Tracer]:
    trace = current()
    return [trace.wrap(node, model.weak) for node, model in zip(nodes, models, strict=True)]


def nested_trace(name: str) -> Trace:
    parent = current()
    return Trace(parent.graph.nest(name), parent)


def close(trace: Trace, body: Callable[[], Tree]) -> Closure:
    """Records `body` into `trace`, and returns the leaves of its result from the function."""
    with trace.activated():
        result = body()
        leaves, structure = _trees.flatten(result)
        for position, leaf in enumerate(leaves):
            if not isinstance(leaf, Tracer) and not is_data(leaf):
                name = _trees.leaf_names(result)[position]
                raise TypeError(
                    f"{f'entry {name!r} of ' if name else ''}the function's result is of type "
                    f"{type(leaf).__name__}; return arrays and numbers, alone or in tuples, lists, "
                    "dicts and modules"
                )
        results = [trace.lift(leaf) for leaf in leaves]
    function = trace.finish(results)
    work = trace.work + sum(math.prod(result.shape) for result in results)
    return Closure(function, trace.captured, results, structure, work)


def trace_closure(
    name: str, like: Sequence[Tracer], body: Callable[[list[Tracer]], Tree]
) -> Closure:
    """Records `body`, on arguments that are like `like`, for the current trace to call."""
    trace = nested_trace(name)
    arguments = [trace.argument_like(value) for value in like]
    return close(trace, lambda: body(arguments))
