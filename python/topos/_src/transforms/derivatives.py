"""The transforms that differentiate. Each records a request, which the compiler expands."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from topos._core import Graph, Mode
from topos._src.core import trees
from topos._src.core.axes import to_shape
from topos._src.core.eager import find_tape, operation
from topos._src.core.extents import same
from topos._src.core.host import Scalar, describe, is_float, to_host
from topos._src.core.readings import Readings
from topos._src.core.tracer import Tracer
from topos._src.core.tracing import (
    Closure,
    Trace,
    active,
    close,
    current,
    floating,
    lift,
    nodes_of,
    symbol_name,
    trace_closure,
)
from topos._src.core.trees import Structure, Tree
from topos._src.numpy.elementwise import stop_gradient
from topos._src.numpy.promotion import conform
from topos._src.numpy.shapes import zeros, zeros_like
from topos._src.transforms.module import module_mask
from topos._src.transforms.training import hold_updates, write_buffers


def complete(given: Sequence[Tracer], values: Sequence[Tracer]) -> list[Any]:
    """`given` are the derivatives of the floating `values`. The others get zeros."""
    derivatives = iter(given)
    return [next(derivatives) if is_float(value.dtype) else zeros_like(value) for value in values]


def conform_floating(given: Sequence[Any], values: Sequence[Tracer], what: str) -> list[Tracer]:
    """Checks the derivative that is `given` for each floating value. None stands for zeros."""
    pairs = [(given[position], values[position]) for position in floating(values)]
    return [conform(zeros(x.shape, x.dtype) if d is None else d, x, what) for d, x in pairs]


class Differentiable:
    """`function`, recorded on `primals`. Its auxiliary result, if any, takes no part."""

    def __init__(
        self, name: str, function: Callable[..., Any], primals: Sequence[Tree], has_aux: bool
    ) -> None:
        leaves, self.structure = trees.flatten(tuple(primals))
        self.inputs = [lift(leaf) for leaf in leaves]
        self.wrt = floating(self.inputs)
        self._has_aux = has_aux
        self.closure: Closure = trace_closure(
            name, self.inputs, lambda inputs: self._run(function, inputs), differentiates=True
        )
        self.outputs = self.closure.results[: self.output_structure.num_leaves]

    def _run(self, function: Callable[..., Any], inputs: list[Tracer]) -> list[Any]:
        output, updates = hold_updates(lambda: function(*self.structure.unflatten(inputs)))
        aux = None
        if self._has_aux:
            if not isinstance(output, tuple | list) or len(output) != 2:
                raise TypeError("with has_aux, the function must return a pair (output, aux)")
            output, aux = output
        outputs, structure = trees.flatten(output)
        self.output_structure: Structure = structure
        self._aux, self._aux_structure = trees.flatten((aux, updates))
        return [*outputs, *stop_gradient([x for x in self._aux if isinstance(x, Tracer)])]

    def split(self, results: list[Tracer]) -> tuple[Tree, Tree]:
        """The output and the auxiliary result, in which what was not traced stays as it is.

        The buffers that the function updated get their new values.
        """
        traced = iter(results[len(self.outputs) :])
        aux = (next(traced) if isinstance(leaf, Tracer) else leaf for leaf in self._aux)
        output = self.output_structure.unflatten(results[: len(self.outputs)])
        parts: Any = self._aux_structure.unflatten(aux)
        write_buffers(parts[1])
        return output, parts[0]


def _check_differentiable(position: int, primal: Tree) -> None:
    leaves = trees.leaves(primal)
    for index, (leaf, in_module) in enumerate(zip(leaves, module_mask(primal), strict=True)):
        if in_module is None and not is_float(lift(leaf).dtype):
            name = trees.leaf_names(primal)[index]
            place = f"entry {name!r} of argument {position}" if name else f"argument {position}"
            remedy = "pass it in another argument" if name else "leave it out of `argnums`"
            raise TypeError(
                f"cannot differentiate with respect to {describe(lift(leaf))}, which is {place}; "
                f"make it a float, or {remedy}"
            )


def record_for(
    f: Callable[..., Any],
    argnums: int | Sequence[int],
    has_aux: bool,
    args: Sequence[Any],
    kwargs: dict[str, Any],
) -> Differentiable:
    """Records a call of `f` as a function of the arguments `argnums`."""
    numbers = to_shape(argnums, "argnums")
    if not all(-len(args) <= number < len(args) for number in numbers):
        raise TypeError(f"argnums is {argnums}, but there are {len(args)} positional arguments")
    positions = [number % len(args) for number in numbers]
    if len(set(positions)) != len(positions):
        raise ValueError(f"argnums {argnums} names an argument twice")
    primals = [args[position] for position in positions]
    current().readings.expect_changes(trees.leaves((args, kwargs)))
    for position in positions:
        _check_differentiable(position, args[position])

    def of_primals(*values: Tree) -> Any:
        chosen = dict(zip(positions, values, strict=True))
        return f(*(chosen.get(position, arg) for position, arg in enumerate(args)), **kwargs)

    return Differentiable(symbol_name(f), of_primals, primals, has_aux)


def value_and_grad(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """Like `grad`, but the new function returns `(f(...), gradient)`."""
    # A mistake is reported here, and not only at the first call.
    to_shape(argnums, "argnums")

    @operation
    @functools.wraps(f, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        recorded = record_for(f, argnums, has_aux, args, kwargs)
        _check_scalar(recorded)
        results, slopes = recorded.closure.request(Mode.GRAD, recorded.inputs, recorded.wrt)
        gradients: Any = recorded.structure.unflatten(complete(slopes, recorded.inputs))
        value, aux = recorded.split(results)
        return (value, aux) if has_aux else value, gradients if np.ndim(argnums) else gradients[0]

    return differentiated


def _check_scalar(recorded: Differentiable) -> None:
    if not recorded.output_structure.is_leaf():
        raise TypeError(
            f"grad needs a function that returns one number, not {recorded.output_structure}; "
            "to return more, pass has_aux=True"
        )
    (output,) = recorded.outputs
    if not same(output.size, 1) or not is_float(output.dtype):
        raise TypeError(
            f"grad needs a function that returns one float, not {describe(output)}; "
            "reduce it with .sum() or .mean(), or use vjp"
        )


def grad(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """The gradient of `f`, which returns one number, with respect to the arguments `argnums`.

    It has their structure. With `has_aux`, `f` returns `(number, aux)`, and the new function
    `(gradient, aux)`.
    """
    both = value_and_grad(f, argnums, has_aux)

    @functools.wraps(f, updated=())
    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, gradients = both(*args, **kwargs)
        return (gradients, value[1]) if has_aux else gradients

    return gradient


def _pull_back(recorded: Differentiable, cotangent: Tree) -> Tree:
    given: list[Any] = recorded.output_structure.flatten_up_to(cotangent)
    aux = recorded.closure.results[len(recorded.outputs) :]
    seeds = conform_floating(given + [None] * len(aux), recorded.closure.results, "a cotangent")
    _, slopes = recorded.closure.request(Mode.VJP, recorded.inputs, recorded.wrt, seeds)
    return recorded.structure.unflatten(complete(slopes, recorded.inputs))


def _record_apart(
    f: Callable[..., Any], primals: Sequence[Tree], has_aux: bool
) -> Callable[[], Differentiable]:
    """Records `f` where no trace is active, and keeps what each array that it uses holds now.

    The result brings that recording into the trace that is active when it is called.
    """
    leaves, structure = trees.flatten(primals)
    trace = Trace(Graph(symbol_name(f)), Readings(largest_constant=0))
    for leaf in leaves:
        if isinstance(leaf, Tracer):
            raise leaf.trace.misuse_error()
    kept = [leaf if isinstance(leaf, Scalar) else to_host(leaf).copy() for leaf in leaves]
    arguments: Any = structure.unflatten([trace.argument_for(leaf) for leaf in kept])
    with trace.activated():
        recorded = Differentiable(symbol_name(f), f, arguments, has_aux)
    whole = close(trace, lambda: recorded.closure.call(recorded.inputs))
    source = whole.function.program({}, {}).mlir(True).encode()
    used = [reading.contents() for reading in trace.read]

    def reopen() -> Differentiable:
        current().root().is_exact |= trace.is_exact
        opened = copy.copy(recorded)
        opened.inputs, captured = [lift(leaf) for leaf in kept], [lift(array) for array in used]
        function = current().graph.include(source, "", nodes_of(opened.inputs + captured))
        opened.closure = dataclasses.replace(whole, function=function, captured=captured)
        return opened

    return reopen


def vjp(f: Callable[..., Any], *primals: Tree, has_aux: bool = False) -> tuple[Any, ...]:
    """Returns `f(*primals)`, and a function from its cotangent to a tuple of theirs.

    With `has_aux`, `f` returns a pair, whose second entry comes third.
    """
    tape = find_tape(primals)
    if active.get() is None and tape is None:
        reopen = _record_apart(f, primals, has_aux)
    else:
        recorded = operation(lambda x: Differentiable(symbol_name(f), f, x, has_aux))(primals)

        def reopen() -> Differentiable:
            return recorded

    # By its values, an operation knows the tape to record on.
    anchor = primals if tape else None
    output, aux = operation(lambda _: _call(reopen()))(anchor)
    pullback = functools.partial(operation(lambda _, seed: _pull_back(reopen(), seed)), anchor)
    return (output, pullback, aux) if has_aux else (output, pullback)


def _call(recorded: Differentiable) -> tuple[Tree, Tree]:
    return recorded.split(recorded.closure.call(recorded.inputs))


@operation
def jvp(
    f: Callable[..., Any], primals: Sequence[Tree], tangents: Sequence[Tree], has_aux: bool = False
) -> tuple[Any, ...]:
    """Returns `f(*primals)` and its derivative along `tangents`, then any auxiliary result."""
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError("jvp takes its primals and its tangents as tuples: jvp(f, (x,), (dx,))")
    recorded = Differentiable(symbol_name(f), f, primals, has_aux)
    given = trees.flatten_like(recorded.structure, tuple(tangents), "the tangents")
    directions = conform_floating(given, recorded.inputs, "a tangent")
    results, found = recorded.closure.request(Mode.JVP, recorded.inputs, recorded.wrt, directions)
    output, aux = recorded.split(results)
    slopes = complete(found, results) if recorded.wrt else [zeros_like(y) for y in results]
    tangent = recorded.output_structure.unflatten(slopes[: len(recorded.outputs)])
    return (output, tangent, aux) if has_aux else (output, tangent)
