"""Functions that bring their own reverse rule."""

import functools
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

from topos import _trees
from topos._core import Mode
from topos._derivatives import complete, conform_floating, floating
from topos._eager import operation
from topos._promotion import to_shape
from topos._shapes import zeros_like
from topos._tracer import Tracer
from topos._tracing import (
    Array,
    Closure,
    close,
    current,
    lift,
    nested_trace,
    symbol_name,
    trace_closure,
)
from topos._trees import Structure, Tree

# A rule that calls its function on new values needs the rule again, without end. Past this
# depth, which is the order of the derivative, the function's own body is differentiated.
_DEEPEST_RULE = 4


class _Rule(NamedTuple):
    """A rule that is being recorded."""

    owner: object
    arguments: list[Any]
    result: Tree


_rules: ContextVar[tuple[_Rule, ...]] = ContextVar("topos.rules", default=())


class custom_vjp:
    """Decorates a function whose reverse derivative `defvjp` will give.

    The arguments `nondiff_argnums` are not traced, and come first in the call of `bwd`.
    """

    def __init__(self, f: Callable[..., Any], nondiff_argnums: Sequence[int] = ()) -> None:
        functools.update_wrapper(self, f, updated=())
        self._function = f
        self._static = to_shape(nondiff_argnums)
        self._halves: tuple[Callable[..., Any], Callable[..., Any]] | None = None

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        """`fwd(*args)` returns `(output, residuals)`, and `bwd(residuals, cotangent)` a tuple
        with the cotangent of each argument, in which None stands for zeros."""
        self._halves = (fwd, bwd)

    @operation
    def __call__(self, *args: Any) -> Any:
        if self._halves is None:
            raise TypeError(f"call {symbol_name(self)}.defvjp(fwd, bwd) before the function")
        enclosing = [rule for rule in _rules.get() if rule.owner is self]
        if enclosing and _are_same(_trees.leaves(args), enclosing[-1].arguments):
            return enclosing[-1].result
        if len(enclosing) == _DEEPEST_RULE:
            return self._function(*args)

        traced = tuple(arg for position, arg in enumerate(args) if position not in self._static)
        leaves, structure = _trees.flatten(traced)
        inputs = [lift(leaf) for leaf in leaves]

        def with_inputs(values: list[Tracer]) -> list[Any]:
            rest = iter(structure.unflatten(values))
            return [arg if i in self._static else next(rest) for i, arg in enumerate(args)]

        name = symbol_name(self)
        body = trace_closure(name, inputs, lambda values: self._function(*with_inputs(values)))
        seeds = [body.results[position] for position in floating(body.results)]
        backward = trace_closure(
            name + "_bwd",
            [*inputs, *body.results, *seeds],
            lambda values: self._record_rule(values, with_inputs, structure, body),
        )
        return body.structure.unflatten(_attach(name, inputs, body, backward).call(inputs))

    def _record_rule(
        self,
        values: list[Tracer],
        with_inputs: Callable[[list[Tracer]], list[Any]],
        structure: Structure,
        body: Closure,
    ) -> list[Tracer]:
        assert self._halves is not None
        fwd, bwd = self._halves
        inputs, rest = values[: structure.num_leaves], values[structure.num_leaves :]
        results, seeds = rest[: len(body.results)], rest[len(body.results) :]
        cotangent = body.structure.unflatten(complete([seed.node for seed in seeds], results))
        args = with_inputs(inputs)
        rule = _Rule(self, _trees.leaves(args), body.structure.unflatten(results))
        token = _rules.set((*_rules.get(), rule))
        try:
            _, residuals = fwd(*args)
            given = bwd(*(args[position] for position in self._static), residuals, cotangent)
        finally:
            _rules.reset(token)

        parts = structure.children()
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
    outer: list[Array] = list({id(x): x for x in [*body.captured, *backward.captured]}.values())

    primal_trace = nested_trace(name + "_custom")
    arguments = [primal_trace.argument_like(value) for value in inputs]
    for value in outer:
        primal_trace.lift(value)
    primal = close(primal_trace, lambda: body.call(arguments))

    rule_trace = nested_trace(name + "_rule")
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
            _, nodes = body.request(Mode.VJP, primals, [len(primals) + i for i in wrt], seeds)
            cotangents += [current().wrap(node) for node in nodes]
        return cotangents + [zeros_like(captured[i]) for i in floating(captured)[len(wrt) :]]

    primal.function.set_custom_vjp(close(rule_trace, rule).function)
    return primal
