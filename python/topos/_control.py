"""Loops that stay loops, and recomputation."""

import functools
import operator
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from topos import _trees
from topos._eager import operation
from topos._promotion import adopt, common_dtype, conform, strengthen
from topos._tracer import Tracer
from topos._tracing import (
    call_site,
    close,
    current,
    lift,
    nested_trace,
    symbol_name,
    trace_closure,
    wrap_like,
)
from topos._trees import Tree

P = ParamSpec("P")
R = TypeVar("R")


class _Retype(Exception):
    """Scalar carries have met arrays in the body, and must start with those types."""

    def __init__(self, arrays: dict[int, Tracer]) -> None:
        self.arrays = arrays


def _scan_length(sequences: list[Tracer], length: int | None) -> int:
    if any(sequence.ndim == 0 for sequence in sequences):
        raise ValueError("scan needs a leading axis in each of `xs`, but one has rank 0")
    lengths = {len(sequence) for sequence in sequences}
    if length is not None:
        lengths.add(operator.index(length))
    if len(lengths) != 1:
        shapes = ", ".join(str(sequence.shape) for sequence in sequences)
        raise ValueError(f"scan needs one length, but `length` is {length} and `xs` has [{shapes}]")
    return lengths.pop()


@operation
def scan(
    f: Callable[[Any, Any], tuple[Any, Any]],
    init: Tree,
    xs: Tree = None,
    length: int | None = None,
    reverse: bool = False,
    *,
    checkpoint: bool = False,
) -> tuple[Any, Any]:
    """Runs `carry, y = f(carry, x)` for each row `x` of `xs`. Returns the last carry and the `y`s.

    `f` is recorded and compiled once, whatever the length. With `checkpoint`, the gradient keeps
    about sqrt(length) carries, and recomputes the rest.
    """
    initial, carry_structure = _trees.flatten(init)
    rows, row_structure = _trees.flatten(xs)
    carries, sequences = [lift(leaf) for leaf in initial], [lift(leaf) for leaf in rows]
    count = _scan_length(sequences, length)

    def step(held: list[Tracer], row: list[Tracer]) -> tuple[list[Tracer], Tree]:
        result = f(carry_structure.unflatten(held), row_structure.unflatten(row))
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise TypeError("the function of a scan must return a pair (carry, y); y may be None")
        new = _trees.flatten_like(carry_structure, result[0], "the next carry")
        met = {i: lift(new[i]) for i, carry in enumerate(held) if carry.weak}
        if changed := {i: x for i, x in met.items() if not x.weak or _widens(held[i], x)}:
            raise _Retype(changed)
        return [conform(x, old, "a carry") for x, old in zip(new, held, strict=True)], result[1]

    while True:
        trace = nested_trace(symbol_name(f))
        held = [trace.argument_like(carry) for carry in carries]
        row = [trace.argument(sequence.dtype, sequence.shape[1:]) for sequence in sequences]
        try:
            body = close(trace, functools.partial(step, held, row))
            break
        except _Retype as retype:
            for i, met in retype.arrays.items():
                typed = adopt(carries[i], common_dtype("scan", [carries[i], met]))
                carries[i] = typed if met.weak else strengthen(typed)

    outer = current()
    outer.work += count * (body.work + 1000)
    operands = [outer.nodes(group) for group in (carries, sequences, body.captured)]
    nodes = outer.graph.scan(
        body.function,
        operands[0],
        operands[1],
        operands[2],
        count,
        reverse,
        checkpoint,
        call_site(),
    )
    results = wrap_like(nodes, [*carries, *body.results[len(carries) :]])
    last, ys = body.structure.unflatten(results)
    return carry_structure.unflatten(last), ys


def _widens(carry: Tracer, new: Tracer) -> bool:
    return common_dtype("scan", [carry, new]) != carry.dtype


def checkpoint(f: Callable[P, R]) -> Callable[P, R]:
    """Makes the gradient recompute what is inside `f`, instead of keeping it."""

    @operation
    @functools.wraps(f, updated=())
    def recomputed(*args: P.args, **kwargs: P.kwargs) -> R:
        closure = trace_closure(symbol_name(f), [], lambda _: f(*args, **kwargs))
        result: Any = closure.structure.unflatten(closure.call([], checkpoint=True))
        return result  # type: ignore[no-any-return]

    return recomputed
