"""Branches that are chosen when the function runs."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from topos._src.core import trees
from topos._src.core.eager import operation
from topos._src.core.extents import may_match
from topos._src.core.host import BOOL, describe, is_integer
from topos._src.core.tracer import ArrayLike, Tracer, with_weakness
from topos._src.core.tracing import (
    Closure,
    call_site,
    current,
    fit,
    lift,
    nodes_of,
    symbol_name,
    trace_closure,
)
from topos._src.core.trees import Tree
from topos._src.numpy.promotion import adopt, cast, common_dtype
from topos._src.transforms.training import hold_updates, read_buffers, write_buffers


def to_condition(value: ArrayLike, what: str) -> Tracer:
    condition = lift(value)
    if condition.shape:
        raise TypeError(
            f"{what} must be one truth value, not {describe(condition)}; "
            "reduce it with .any() or .all(), or choose entry by entry with topos.where"
        )
    return cast(condition, BOOL)


def to_integer(value: ArrayLike, what: str) -> Tracer:
    number = lift(value)
    if number.shape or not is_integer(number.dtype):
        raise TypeError(f"{what} must be one integer, not {describe(number)}")
    return number


def _unify(name: str, closures: Sequence[Closure]) -> list[Callable[[], Tree]]:
    """Functions that call the branches, and whose results and buffers have the same types."""
    results, updates = zip(*(c.structure.unflatten(c.results) for c in closures), strict=True)
    _, structure = trees.flatten(results[0])
    found = [
        trees.flatten_like(structure, x, f"the result of each branch of {name}") for x in results
    ]
    for first, *others in zip(*found, strict=True):
        for other in others:
            if not may_match(other.shape, first.shape):
                raise TypeError(
                    f"the branches of {name} return {describe(first)} and {describe(other)}"
                )
    forms = [
        (common_dtype(name, column), all(x.weak for x in column), column[0].shape)
        for column in zip(*found, strict=True)
    ]
    places = sorted({place for update in updates for place in update})

    def call(closure: Closure) -> Tree:
        outputs: Any = closure.structure.unflatten(closure.call([]))
        pairs = zip(trees.leaves(outputs[0]), forms, strict=True)
        typed = [
            with_weakness(fit(adopt(x, dtype), shape), weak) for x, (dtype, weak, shape) in pairs
        ]
        buffers = read_buffers() | outputs[1]
        return structure.unflatten(typed), {place: buffers[place] for place in places}

    return [functools.partial(call, closure) for closure in closures]


def _choose(condition: Tracer, on_true: Callable[[], Tree], on_false: Callable[[], Tree]) -> Tree:
    trace = current()
    first = trace_closure("then", [], lambda _: on_true())
    second = trace_closure("else", [], lambda _: on_false())
    trace.work += max(first.work, second.work)
    nodes = trace.graph.branch(
        lift(condition).node,
        first.function,
        nodes_of(first.captured),
        second.function,
        nodes_of(second.captured),
        call_site(),
    )
    return first.structure.unflatten(
        trace.wrap_results(nodes, first.results, first.captured + second.captured)
    )


def _trace_branches(
    name: str, branches: Sequence[Callable[..., Any]], operands: Tree
) -> list[Callable[[], Tree]]:
    def trace(branch: Callable[..., Any]) -> Closure:
        if not callable(branch):
            raise TypeError(f"a branch of {name} must be a function, not {branch!r}")
        return trace_closure(
            symbol_name(branch), [], lambda _: hold_updates(lambda: branch(*traced))
        )

    traced = trees.map(lift, operands)
    return _unify(name, [trace(branch) for branch in branches])


@operation
def cond(
    pred: ArrayLike, true_fun: Callable[..., Any], false_fun: Callable[..., Any], *operands: Tree
) -> Any:
    """`true_fun(*operands) if pred else false_fun(*operands)`. Only the chosen one runs.

    Under `vmap`, an entry fails no check and gets no NaN from the branch that it does not take.
    """
    condition = to_condition(pred, "the condition of cond")
    result, updates = _choose(condition, *_trace_branches("cond", (true_fun, false_fun), operands))
    write_buffers(updates)
    return result


@operation
def switch(index: ArrayLike, branches: Sequence[Callable[..., Any]], *operands: Tree) -> Any:
    """`branches[index](*operands)`. As in JAX, an index out of range takes the nearest branch."""
    number = to_integer(index, "the index of switch")
    if not branches:
        raise ValueError("switch needs at least one branch")
    calls = _trace_branches("switch", branches, operands)

    def choose(among: range) -> Tree:
        if len(among) == 1:
            return calls[among.start]()
        low, high = among[: len(among) // 2], among[len(among) // 2 :]
        return _choose(number < high.start, lambda: choose(low), lambda: choose(high))

    result, updates = choose(range(len(calls)))
    write_buffers(updates)
    return result
