"""Loops that stay loops, and recomputation."""

import functools
import operator
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from topos import _core
from topos._src.core import trees
from topos._src.core.eager import operation
from topos._src.core.extents import (
    choose,
    estimate,
    is_dynamic,
    is_less,
    is_size,
    larger,
    same,
    to_size,
)
from topos._src.core.host import is_float
from topos._src.core.tracer import ArrayLike, Tracer
from topos._src.core.tracing import (
    Closure,
    call_site,
    close,
    current,
    fit,
    lift,
    nodes_of,
    require,
    symbol_name,
    trace_closure,
)
from topos._src.core.trees import Tree
from topos._src.numpy.promotion import adopt, align, common_dtype, conform, strengthen
from topos._src.transforms.branches import to_condition, to_integer
from topos._src.transforms.module import module_mask
from topos._src.transforms.training import LoopState, hold_updates, read_buffers, write_buffers

P = ParamSpec("P")
R = TypeVar("R")
# From the carries and a row of each sequence, to the next carries and the trip's results.
_Step = Callable[[list[Tracer], list[Tracer]], tuple[list[Any], Tree]]


class _Restart(Exception):
    """The body has shown that the loop must start with other carries."""

    def __init__(self, carries: list[Tracer], state: LoopState) -> None:
        self.carries, self.state = carries, state


def _scan_length(sequences: list[Tracer], length: int | None) -> int:
    if any(sequence.ndim == 0 for sequence in sequences):
        raise ValueError("scan needs a leading axis in each of `xs`, but one has rank 0")
    lengths = [sequence.shape[0] for sequence in sequences]
    lengths += [] if length is None else [to_size(length)]
    count = choose(lengths) if lengths else None
    if count is None or is_less(count, 0):
        shapes = ", ".join(str(sequence.shape) for sequence in sequences)
        raise ValueError(f"scan needs one length, but `length` is {length} and `xs` has [{shapes}]")
    for other in lengths[len(sequences) :]:
        mismatch = f"the length {length} of a scan must be that of `xs`, and not negative"
        for least, most in [(0, other), (other, count), (count, other)]:
            require(least, most, mismatch)
    return count


def _retyped(carry: Tracer, new: Tracer) -> Tracer:
    """A scalar carry that meets an array in the body starts with the type that it gets there."""
    if not carry.weak or (new.adaptation and is_float(carry.dtype)):
        return carry
    typed = adopt(carry, common_dtype("scan", [carry, new]))
    return typed if new.weak else strengthen(typed)


def _record_body(
    name: str,
    step: _Step,
    carries: list[Tracer],
    in_modules: list[bool],
    state: LoopState,
    sequences: list[Tracer],
) -> Closure:
    """The function returns the next carries and state, and then the trip's results."""
    outer = current()
    trace = outer.nest(name)

    # After some trips, a carry may depend on what is differentiated.
    held = [
        trace.argument_like(x, outer.order > 0 and not in_module)
        for x, in_module in zip(carries, in_modules, strict=True)
    ]
    held_state = trees.map(lambda x: trace.argument_like(outer.lift(x)), state)
    row = [trace.argument(x.dtype, x.shape[1:], varied=x.varied) for x in sequences]

    def body() -> Tree:
        (new, y), new_state = held_state.run(lambda: step(held, row))
        pairs = [(x, lift(z) if x.weak else x) for x, z in zip(carries, new, strict=True)]
        with outer.activated():
            retyped = [_retyped(*pair) for pair in pairs]
        if new_state.buffers.keys() != state.buffers.keys():
            initial = read_buffers()
            buffers = {place: initial[place] for place in new_state.buffers}
            raise _Restart(retyped, state._replace(buffers=buffers))
        if any(map(operator.is_not, retyped, carries)):
            raise _Restart(retyped, state)
        conformed = functools.partial(conform, what="a carry")
        return trees.map(conformed, (new, new_state), (held, held_state)), y

    return close(trace, body)


def _settle_body(
    name: str, step: _Step, init: Tree, sequences: list[Tracer]
) -> tuple[Closure, list[Tracer]]:
    """Records the body until its carries keep their types. Returns it, and the first carries."""
    carries = [lift(leaf) for leaf in trees.leaves(init)]
    state, in_modules = LoopState.start(), [flag is not None for flag in module_mask(init)]
    while True:
        try:
            body = _record_body(name, step, carries, in_modules, state, sequences)
            return body, [lift(leaf) for leaf in trees.leaves((carries, state))]
        except _Restart as restart:
            carries, state = restart.carries, restart.state


def _leave(body: Closure, results: list[Tracer]) -> tuple[list[Tracer], Tree]:
    """Updates the buffers after a loop. Returns the last carries, and the trips' results."""
    outputs: Any = body.structure.unflatten(results)
    (last, state), ys = outputs
    write_buffers(state.buffers)
    return last, ys


def _record_loop(
    body: Closure,
    carries: list[Tracer],
    sequences: list[Tracer],
    count: int,
    reverse: bool,
    checkpoint: bool,
) -> list[Tracer]:
    trace, rows = current(), body.results[len(carries) :]
    if same(count, 0):
        return carries + [trace.full(y.dtype, (0, *y.shape), 0) for y in rows]
    trace.work += estimate(count) * (body.work + 1000)
    own, inputs, invariants = map(nodes_of, (carries, sequences, body.captured))
    shapes = [(count,), *(x.shape[1:] for x in sequences), *(y.shape for y in rows)]
    sizes = trace.nodes_of_extents([extent for shape in shapes for extent in shape])
    length = _core.dynamic if is_dynamic(count) else count
    nodes = trace.graph.scan(
        body.function, own, inputs, invariants, length, sizes, reverse, checkpoint, call_site()
    )
    varied = any(x.varied for x in (*carries, *sequences, *body.captured))
    forms = [(x.weak, x.shape) for x in carries] + [(False, (count, *y.shape)) for y in rows]
    return [trace.wrap(node, *form, varied) for node, form in zip(nodes, forms, strict=True)]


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

    `f` is compiled once, whatever the length. With `checkpoint`, the gradient keeps about
    sqrt(length) carries, and recomputes the rest.
    """
    _, carry_structure = trees.flatten(init)
    rows, row_structure = trees.flatten(xs)
    sequences = [lift(leaf) for leaf in rows]
    count = _scan_length(sequences, length)
    sequences = [fit(x, (count, *x.shape[1:])) for x in sequences]

    def step(held: list[Tracer], row: list[Tracer]) -> tuple[list[Any], Tree]:
        result = f(carry_structure.unflatten(held), row_structure.unflatten(row))
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise TypeError("the function of a scan must return a pair (carry, y); y may be None")
        return trees.flatten_like(carry_structure, result[0], "the next carry"), result[1]

    body, carried = _settle_body(symbol_name(f), step, init, sequences)
    last, ys = _leave(body, _record_loop(body, carried, sequences, count, reverse, checkpoint))
    return carry_structure.unflatten(last), ys


@operation
def while_loop(
    cond_fun: Callable[[Any], Any], body_fun: Callable[[Any], Any], init_val: Tree
) -> Any:
    """Runs `val = body_fun(val)` for as long as `cond_fun(val)` holds, and returns the last `val`.

    It has derivatives of both modes. Under `vmap`, each entry stops at its own trip.
    """
    _, structure = trees.flatten(init_val)

    def step(held: list[Tracer], _: list[Tracer]) -> tuple[list[Any], Tree]:
        return trees.flatten_like(
            structure, body_fun(structure.unflatten(held)), "the next value"
        ), None

    def goes_on(held: list[Tracer]) -> Tracer:
        found, updates = hold_updates(
            lambda: cond_fun(structure.unflatten(held[: structure.num_leaves]))
        )
        if updates:
            raise TypeError("the condition of a while_loop cannot update buffers")
        return to_condition(found, "the condition of a while_loop")

    trace = current()
    body, carried = _settle_body(symbol_name(body_fun), step, init_val, [])
    test = trace_closure(symbol_name(cond_fun), carried, goes_on)
    # Nothing bounds the trips.
    trace.work += _core.worth_compiling
    nodes = trace.graph.loop(
        nodes_of(carried),
        test.function,
        nodes_of(test.captured),
        body.function,
        nodes_of(body.captured),
        call_site(),
    )
    return structure.unflatten(
        _leave(body, trace.wrap_results(nodes, carried, carried + body.captured))[0]
    )


@operation
def fori_loop(
    lower: ArrayLike, upper: ArrayLike, body_fun: Callable[[Any, Any], Any], init_val: Tree
) -> Any:
    """Runs `val = body_fun(i, val)` for `i` in `range(lower, upper)`. The bounds may be traced."""
    for bound in (lower, upper):
        to_integer(bound, "a bound of fori_loop")

    def step(held: tuple[Any, Tree]) -> tuple[Any, Tree]:
        return held[0] + 1, body_fun(*held)

    if is_size(lower) and is_size(upper):
        start, trips = to_size(lower), larger(to_size(upper) - to_size(lower), 0)
        return scan(lambda held, _: (step(held), None), (start, init_val), length=trips)[0][1]
    first, end = align("fori_loop", lower, upper)
    return while_loop(lambda held: held[0] < end, step, (first, init_val))[1]


def checkpoint(f: Callable[P, R]) -> Callable[P, R]:
    """Makes the gradient recompute what is inside `f`, instead of keeping it."""

    @operation
    @functools.wraps(f, updated=())
    def recomputed(*args: P.args, **kwargs: P.kwargs) -> R:
        call = functools.partial(f, *args, **kwargs)
        closure = trace_closure(symbol_name(f), [], lambda _: hold_updates(call))
        outputs: Any = closure.structure.unflatten(closure.call([], checkpoint=True))
        result, updates = outputs
        write_buffers(updates)
        return result  # type: ignore[no-any-return]

    return recomputed
