"""Functions that bring their own derivative."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from topos._core import Mode
from topos._src.core import trees
from topos._src.core.axes import to_shape
from topos._src.core.eager import operation
from topos._src.core.extents import is_dynamic
from topos._src.core.names import find_global_name
from topos._src.core.tracer import Array, Tracer
from topos._src.core.tracing import (
    Closure,
    checked,
    close,
    current,
    floating,
    lift,
    symbol_name,
    trace_closure,
)
from topos._src.core.trees import Tree
from topos._src.numpy.elementwise import stop_gradient
from topos._src.numpy.promotion import conform
from topos._src.numpy.shapes import zeros_like
from topos._src.transforms.derivatives import complete, conform_floating, jvp
from topos._src.transforms.training import hold_updates, mark_keys

# A rule that calls its function on new values needs the rule again, without end. So it is recorded
# to the order that is being taken, and at least to this one, for who differentiates the MLIR later.
_LEAST_ORDER = 4


@dataclass
class _Frame:
    """A call of `fwd` that is being recorded."""

    owner: object
    arguments: list[Any]
    # How many more times the rule may be recorded inside this one. None while the value is.
    orders_left: int | None
    # What the function gives for `arguments`, if that is known.
    result: Tree = None


_frames: ContextVar[tuple[_Frame, ...]] = ContextVar("topos.frames", default=())


@contextlib.contextmanager
def _entered(frame: _Frame) -> Iterator[None]:
    token = _frames.set((*_frames.get(), frame))
    try:
        yield
    finally:
        _frames.reset(token)


class _Custom:
    """A function with the two halves of a reverse rule."""

    # How to give it one, for the error.
    _definition: str

    def __init__(self, f: Callable[..., Any], nondiff_argnums: Sequence[int] = ()) -> None:
        functools.update_wrapper(self, f, updated=())
        self._function = f
        self._static = to_shape(nondiff_argnums)
        self._halves: tuple[Callable[..., Any], Callable[..., Any]] | None = None

    def __reduce_ex__(self, protocol: Any) -> str | tuple[Any, ...]:
        return find_global_name(self) or super().__reduce_ex__(protocol)

    @operation
    def __call__(self, *args: Any) -> Any:
        if self._halves is None:
            raise TypeError(f"call {symbol_name(self)}.{self._definition} before the function")
        frame = next((frame for frame in reversed(_frames.get()) if frame.owner is self), None)
        if frame is None:
            return _Call(self, args).record(max(_LEAST_ORDER, current().order + 1), is_inner=False)
        is_same = _are_same(trees.leaves(args), frame.arguments)
        if is_same and frame.result is not None:
            return frame.result
        if frame.orders_left is not None:
            return _Call(self, args).record(frame.orders_left, is_inner=True)
        result = self._function(*args)
        if is_same:
            frame.result = result
        return result


class custom_vjp(_Custom):
    """Decorates a function whose reverse derivative `defvjp` will give.

    The arguments `nondiff_argnums` are not traced, and come first in the call of `bwd`. Forward
    mode transposes `bwd`, and is an error unless that is linear in the cotangent.
    """

    _definition = "defvjp(fwd, bwd)"

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        """Where an argument is differentiated, `fwd(*args)` runs instead of the function, and
        returns `(output, residuals)`. `bwd(residuals, cotangent)` returns a tuple with the
        cotangent of each argument, in which None stands for zeros."""
        self._halves = (fwd, bwd)


class custom_jvp(_Custom):
    """Decorates a function whose forward derivative `defjvp` will give.

    The arguments `nondiff_argnums` are not traced, and come first in the call of the rule. Reverse
    mode transposes the rule, and either mode is an error unless it is linear in its tangents.
    """

    _definition = "defjvp(rule)"

    def defjvp(self, rule: Callable[..., Any]) -> Callable[..., Any]:
        """`rule(primals, tangents)` returns the output and its tangent, which must be linear in
        `tangents`. This returns `rule`, and so serves as a decorator."""

        def fwd(*args: Any) -> tuple[Tree, Tree]:
            return self(*args), tuple(x for i, x in enumerate(args) if i not in self._static)

        def bwd(*args: Any) -> Any:
            *static, primals, cotangent = args

            def push_forward(_: None, tangents: Tree) -> Tree:
                pair = rule(*static, primals, tangents)
                if not isinstance(pair, tuple | list) or len(pair) != 2:
                    raise TypeError("the rule of a custom_jvp must return a pair (output, tangent)")
                return (
                    trees.map(functools.partial(conform, what="a tangent"), pair[1], cotangent),
                )

            # Forward mode transposes a reverse rule, once it has checked that it is linear.
            def transposed(_: Tree) -> Tree:
                return stop_gradient(primals)

            dual = custom_vjp(transposed)
            dual.defvjp(lambda y: (transposed(y), None), push_forward)
            return jvp(dual, (cotangent,), (cotangent,))[1]

        self._halves = (fwd, bwd)
        return rule


class _Call:
    """One call of such a function, whose traced arguments are `inputs`."""

    def __init__(self, owner: _Custom, args: tuple[Any, ...]) -> None:
        assert owner._halves is not None
        self._owner, self._args, self._name = owner, args, symbol_name(owner)
        self._fwd, self._bwd = owner._halves
        traced = tuple(arg for position, arg in enumerate(args) if position not in owner._static)
        leaves, self._structure = trees.flatten(traced)
        self._inputs = [lift(leaf) for leaf in leaves]
        self._gives_own_value = True

    def record(self, orders: int, is_inner: bool) -> Tree:
        # Both the value and the residuals must see one mask of dropout.
        same_keys = mark_keys()
        uses_fwd = not is_inner and any(value.varied for value in self._inputs)
        body = trace_closure(self._name, self._inputs, lambda x: self._record_value(x, uses_fwd))
        seeds = [body.results[position] for position in floating(body.results)]
        with same_keys():
            backward = trace_closure(
                self._name + "_bwd",
                [*self._inputs, *body.results, *seeds],
                lambda values: self._record_rule(values, body, orders),
            )
        primal = _attach(self._name, self._inputs, body, backward)
        return body.structure.unflatten(primal.call(self._inputs))

    def _with_inputs(self, values: list[Tracer]) -> list[Any]:
        rest, static = iter(self._structure.unflatten(values)), self._owner._static
        return [arg if i in static else next(rest) for i, arg in enumerate(self._args)]

    def _run(self, function: Callable[..., Any], args: list[Any]) -> Any:
        result, updates = hold_updates(lambda: function(*args))
        if updates:
            raise TypeError(f"{self._name} has a custom rule, so it cannot update buffers")
        return result

    def _run_fwd(self, args: list[Any]) -> Sequence[Any]:
        pair = self._run(self._fwd, args)
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError("fwd must return a pair (output, residuals); residuals may be None")
        return pair

    def _record_value(self, values: list[Tracer], uses_fwd: bool) -> Tree:
        args = self._with_inputs(values)
        if not uses_fwd:
            return self._run(self._owner._function, args)
        frame = _Frame(self._owner, trees.leaves(args), None)
        with _entered(frame):
            output, _ = self._run_fwd(args)
        self._gives_own_value = _are_same(trees.leaves(output), trees.leaves(frame.result))
        return output

    def _record_rule(self, values: list[Tracer], body: Closure, orders: int) -> list[Tracer]:
        inputs, rest = values[: len(self._inputs)], values[len(self._inputs) :]
        if not orders:
            message = f"the rule of {self._name} was not recorded to this order of derivative"
            checked(lift(0), lift(False), message)
            return conform_floating([None] * len(inputs), inputs, "a cotangent")

        results, seeds = rest[: len(body.results)], rest[len(body.results) :]
        cotangent = body.structure.unflatten(complete(seeds, results))
        args = self._with_inputs(inputs)
        known = body.structure.unflatten(results) if self._gives_own_value else None
        with _entered(_Frame(self._owner, trees.leaves(args), orders - 1, known)):
            _, residuals = self._run_fwd(args)
            static = [args[position] for position in self._owner._static]
            given = self._bwd(*static, residuals, cotangent)

        parts = self._structure.children()
        if not isinstance(given, tuple | list) or len(given) != len(parts):
            raise TypeError(f"bwd must return a tuple of {len(parts)}: a cotangent per argument")
        flat: list[Any] = []
        for part, tree in zip(parts, given, strict=True):
            flat += [None] * part.num_leaves if tree is None else part.flatten_up_to(tree)
        return conform_floating(flat, inputs, "a cotangent")


def _are_same(lhs: Sequence[object], rhs: Sequence[object]) -> bool:
    return len(lhs) == len(rhs) and all(a is b for a, b in zip(lhs, rhs, strict=True))


def _attach(name: str, inputs: list[Tracer], body: Closure, backward: Closure) -> Closure:
    """Wraps `body` and `backward` as a function and a rule that take the same outer values."""
    # The rule makes zeros like those, and cannot take further arguments for their extents.
    sizes = [current().index(n) for x in backward.captured for n in x.shape if is_dynamic(n)]
    outer = list({id(x): x for x in [*body.captured, *backward.captured, *sizes]}.values())

    primal_trace = current().nest(name + "_custom")
    arguments = [primal_trace.argument_like(value) for value in inputs]
    for value in outer:
        primal_trace.lift(value)
    primal = close(primal_trace, lambda: body.call(arguments))

    rule_trace = current().nest(name + "_rule")
    primals = [rule_trace.argument_like(value) for value in inputs]
    captured = [rule_trace.lift(value) for value in outer]
    results = [rule_trace.argument_like(value) for value in body.results]
    seeds = [rule_trace.argument_like(results[position]) for position in floating(results)]

    def rule() -> list[Array]:
        # `bwd` knows nothing of the values that the function closes over, so their cotangents
        # come from its body. They must not be zeros.
        wrt = floating(captured[: len(body.captured)])
        cotangents: list[Array] = [*backward.call([*primals, *results, *seeds])]
        if wrt:
            cotangents += body.request(Mode.VJP, primals, [len(primals) + i for i in wrt], seeds)[1]
        return cotangents + [zeros_like(captured[i]) for i in floating(captured)[len(wrt) :]]

    primal.function.set_custom_vjp(close(rule_trace, rule).function)
    return primal
