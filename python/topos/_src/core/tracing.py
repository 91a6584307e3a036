"""Records the functions that Python calls into the C++ library's graphs."""

from __future__ import annotations

import contextlib
import functools
import itertools
import re
import sys
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from types import FrameType
from typing import Any, ClassVar

import numpy as np

from topos import _core
from topos._src.core import empty, polynomials, trees
from topos._src.core.adaptable import AdaptableArray
from topos._src.core.extents import (
    Extent,
    estimate,
    identify,
    is_at_most,
    is_dynamic,
    is_empty,
    last_step,
    named,
    same_shape,
)
from topos._src.core.host import (
    BOOL,
    F64,
    DType,
    HostArray,
    Scalar,
    Shape,
    describe,
    is_data,
    is_float,
    to_host,
)
from topos._src.core.identity import package_of
from topos._src.core.readings import Reading, Readings
from topos._src.core.results import (
    EXTENT_ATTRIBUTES,
    list_extents,
    operand_shapes,
    result_shape,
    second_shape,
)
from topos._src.core.tracer import Adaptation, ArrayLike, Index, Tracer
from topos._src.core.trees import Structure, Tree

_LIBRARY_PACKAGES = {"topos", "optree"}
# Roughly the operations that an op on matrices takes for each entry and column.
_CUBIC_OPS = {"cholesky": 1, "lu": 1, "solve": 1, "solve_lower": 1, "qr": 4, "eigh": 50}
# The op of each step of `last_step`.
_INDEX_OPS = {
    "add": "arith.addi",
    "sub": "arith.subi",
    "mul": "arith.muli",
    "floordiv": "arith.floordivsi",
    "min": "arith.minsi",
    "max": "arith.maxsi",
}

_serials = itertools.count()

active: ContextVar[Trace | None] = ContextVar("topos.trace", default=None)
_site: ContextVar[tuple[str, int] | None] = ContextVar("topos.site", default=None)


@contextlib.contextmanager
def located(site: tuple[str, int] | None) -> Iterator[None]:
    """Says what is recorded to be from a file and a line that another framework has noted."""
    token = _site.set(site or _site.get())
    try:
        yield
    finally:
        _site.reset(token)


def call_site() -> tuple[str, int]:
    """The line of the user's that is running."""
    if site := _site.get():
        return site
    frame: FrameType = sys._getframe(1)
    while frame.f_back and package_of(frame.f_globals.get("__package__")) in _LIBRARY_PACKAGES:
        frame = frame.f_back
    return frame.f_code.co_filename.encode(errors="replace").decode(), frame.f_lineno or 0


def symbol_name(function: object) -> str:
    name = getattr(function, "__name__", type(function).__name__)
    return re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_") or "function"


def _has_long_sum(op: str, operands: Sequence[Tracer], attributes: Mapping[str, Any]) -> bool:
    """Whether an op, or the derivative that is being taken of it, adds up many floats."""
    if not operands:
        return False
    x, other = operands[0], operands[-1]
    match op:
        case "sum":
            terms = x.size
        case "sum_along" | "logsumexp" | "log_softmax":
            terms = x.shape[attributes["axis"]]
        case "matmul":
            terms = max(x.shape[-1], x.varied * other.shape[-1], other.varied * x.shape[-2])
        case "scatter" | "gather":
            terms = (op == "scatter" or x.varied) * other.shape[0]
        case "fold" | "unfold":
            terms = (op == "fold" or x.varied) * attributes["size"]
        case "broadcast" | "broadcast_along":
            terms = x.varied and np.prod(attributes.get("shape", attributes.get("extent")))
        case _:
            return False
    return terms > _core.most_plain_terms and is_float(x.dtype)


def _to_type(shape: Sequence[int]) -> Shape:
    """`shape` as a type or an attribute holds it."""
    return tuple(_core.dynamic if is_dynamic(extent) else extent for extent in shape)


class Trace:
    """A function under recording. What it uses from outside becomes its last arguments."""

    tracer_type: ClassVar[type[Tracer]] = Tracer

    def __init__(self, graph: _core.Graph, readings: Readings, parent: Trace | None = None) -> None:
        self.graph, self.readings, self.parent = graph, readings, parent
        # The last arguments: values of the parent, or without one, arrays of the host.
        self.captured: list[Tracer] = []
        self.read: list[Reading] = []
        # Roughly the arithmetic operations that the function takes.
        self.work = 0
        # How many derivatives are being taken of it.
        self.order: int = parent.order if parent else 0
        # Of a root: whether a function in it has asked for exact numerics.
        self.is_exact = False
        # For what is only ever interpreted, and so is accurate only in a wider type.
        self.widens_long_sums: bool = parent.widens_long_sums if parent else False
        # Holds each original too, so that its `id` is not reused.
        self._imported: dict[int, tuple[object, Tracer]] = {}
        # Whether it is transformed before it is inlined, and so must restate what its caller knows.
        self.restates_extents = False
        # Each size is one value of the function, so that the compiler sees which are equal.
        self._indices: dict[Hashable, Index] = {}
        self._requirements: set[Hashable] = set()
        # The dynamic extents that the layers of C++ have met, which know them by their positions.
        self.known_extents: list[int] = parent.known_extents if parent else []
        self._serial = next(_serials)

    @contextlib.contextmanager
    def activated(self) -> Iterator[None]:
        token = active.set(self)
        try:
            yield
        finally:
            active.reset(token)

    @contextlib.contextmanager
    def exactly(self) -> Iterator[None]:
        """Surrounds a function that has asked for exact numerics."""
        self.root().is_exact = True
        widens, self.widens_long_sums = self.widens_long_sums, False
        try:
            yield
        finally:
            self.widens_long_sums = widens

    def root(self) -> Trace:
        return self.parent.root() if self.parent else self

    def nest(self, name: str) -> Trace:
        self.readings.expect_changes()
        return Trace(self.graph.nest(name), self.readings, self)

    def wrap(
        self, node: int, weak: bool = False, shape: Shape | None = None, varied: bool = False
    ) -> Tracer:
        """An empty or dynamic value needs its `shape`, which is not that of its node."""
        dtype, own = self.graph.spec(node)
        shape = own if shape is None else shape
        varied = varied and is_float(dtype)
        return self.tracer_type(self, node, dtype, shape, weak and not shape, varied)

    def wrap_results(
        self, nodes: Sequence[int], models: Sequence[Tracer], operands: Sequence[Tracer]
    ) -> list[Tracer]:
        """The results, which are like `models`, of a function of `operands`."""
        varied = any(operand.varied for operand in operands)
        pairs = zip(nodes, models, strict=True)
        return [self.wrap(node, model.weak, model.shape, varied) for node, model in pairs]

    def argument(
        self, dtype: DType, shape: Shape, weak: bool = False, varied: bool = False, name: str = ""
    ) -> Tracer:
        node = self.graph.argument(dtype, _to_type(empty.stand_in_shape(shape)), name, call_site())
        return self.wrap(node, weak, shape, varied)

    def argument_like(self, value: Tracer, varied: bool = False) -> Tracer:
        return self.argument(value.dtype, value.shape, value.weak, varied or value.varied)

    def argument_for(self, leaf: object, name: str = "") -> Tracer:
        array = to_host(leaf)
        return self.argument(array.dtype, array.shape, isinstance(leaf, Scalar), name=name)

    def dynamic_argument(self, array: HostArray, axes: Sequence[str | None], name: str) -> Tracer:
        """An argument of the root whose leading `axes` have names. The first use defines each."""
        pairs = itertools.zip_longest(axes, array.shape)
        shape = tuple(named(own, self._serial) if own else extent for own, extent in pairs)
        argument = self.argument(array.dtype, shape, name=name)
        for axis, extent in enumerate(shape):
            if is_dynamic(extent) and identify(extent) not in self._indices:
                node = self.graph.extent(argument.node, axis, call_site())
                self._indices[identify(extent)] = Index(self, node, extent)
        return self.restate(argument)

    def index(self, size: Any) -> Index:
        if (found := self._indices.get(identify(size))) is None:
            found = self._indices[identify(size)] = Index(self, self._record_index(size), size)
        return found

    def _record_index(self, size: Any) -> int:
        if not isinstance(size, Extent):
            return self.graph.index(size, call_site())
        # The root computes all that cannot fail, even what only a branch needs.
        if self.parent and not polynomials.may_divide_by_zero(size.polynomial):
            self.captured.append(self.parent.index(size))
            return self.graph.index_argument(call_site())
        step, a, b = last_step(size)
        if step == "name":
            raise RuntimeError(f"the dynamic extent {a} escaped from the function that named it")
        operands = nodes_of([self.index(a), self.index(b)])
        return self.graph.record(_INDEX_OPS[step], operands, {}, call_site())

    def nodes_of_extents(self, sizes: Sequence[int]) -> list[int]:
        """The operands that stand for the dynamic ones of `sizes`."""
        return [self.index(size).node for size in sizes if is_dynamic(size)]

    def require(self, least: int, size: int, message: str) -> None:
        """Makes the call fail with `message` unless `least <= size`."""
        key = identify(least), identify(size)
        if not is_at_most(least, size) and key not in self._requirements:
            self._requirements.add(key)
            self.graph.require(self.index(least).node, self.index(size).node, message, call_site())

    def fit(self, value: Tracer, shape: Shape) -> Tracer:
        """`value` as one of `shape`, which may match its own. The call fails unless it does."""
        if same_shape(value.shape, shape):
            return value
        if not is_empty(value.shape + shape):
            return self._expect(value, shape)
        for a, b in zip(value.shape + shape, shape + value.shape, strict=True):
            self.require(a, b, f"the shapes {value.shape} and {shape} must be equal")
        return self.full(value.dtype, shape, 0)

    def restate(self, value: Tracer) -> Tracer:
        """Tells the compiler which index each dynamic extent of `value` is."""
        return self._expect(value, value.shape) if is_dynamic(*value.shape) else value

    def _expect(self, value: Tracer, shape: Shape) -> Tracer:
        stored, sizes = _to_type(empty.stand_in_shape(shape)), self.nodes_of_extents(shape)
        node = self.graph.expect(value.node, stored, sizes, call_site())
        result = self.wrap(node, shape=shape, varied=value.varied)
        if origin := value.adaptation:
            result.adaptation = origin._replace(
                convert=lambda dtype: self.fit(self.lift(origin.convert(dtype)), shape)
            )
        return result

    def constant(self, array: HostArray, weak: bool = False) -> Tracer:
        if not array.size:
            return self.full(array.dtype, array.shape, 0)
        return self.wrap(self.graph.leaf(array, call_site()), weak)

    def scalar(self, value: Scalar, dtype: DType) -> Tracer:
        self.readings.has_host_values |= isinstance(value, np.generic)
        # As a Python integer, a value that does not fit is refused instead of wrapped.
        number = value.item() if isinstance(value, np.integer) else value
        return self.constant(np.asarray(number, dtype), weak=True)

    def full(self, dtype: DType, shape: Shape, value: float) -> Tracer:
        element = self.constant(np.full((), value, dtype))
        extents: dict[str, object] = {"shape": _to_type(empty.stand_in_shape(shape))}
        operands = [element.node, *self.nodes_of_extents(shape)]
        node = self.graph.record("broadcast", operands, extents, call_site())
        return self.wrap(node, shape=shape)

    def lift(self, value: ArrayLike) -> Tracer:
        """`value` as a value of this function."""
        if isinstance(value, Tracer):
            return self._import(value)
        if isinstance(value, Scalar):
            return self.scalar(value, to_host(value).dtype)
        if isinstance(value, Extent):
            return self.wrap(self.graph.tensor_of(self.index(value).node, call_site()), weak=True)
        if isinstance(value, list | tuple):
            if is_dynamic(*value):
                raise TypeError(
                    f"{value} holds dynamic extents; make it an array with topos.asarray"
                )
            return self.lift_fixed(to_host(value))
        lifted = self._import(self.readings.take(value))
        if isinstance(value, AdaptableArray) and is_float(lifted.dtype):
            plain = self.wrap(lifted.node, shape=lifted.shape)
            lifted.adaptation = Adaptation(plain.astype, is_rounded=lifted.dtype.itemsize == 8)
        return lifted

    def lift_fixed(self, array: HostArray) -> Tracer:
        """`lift` for an array that nobody can change, and that may therefore be a constant."""
        return self._import(self.readings.take_fixed(array))

    def _import(self, outer: Tracer | Reading) -> Tracer:
        if isinstance(outer, Tracer) and outer.trace is self:
            return outer
        if isinstance(outer, Index):
            return self.index(outer.extent)
        if id(outer) not in self._imported:
            self._imported[id(outer)] = (outer, self._capture(outer))
        return self._imported[id(outer)][1]

    def _capture(self, outer: Tracer | Reading) -> Tracer:
        if isinstance(outer, Reading) and outer.is_constant:
            return self.constant(outer.view)
        if self.parent:
            value = self.parent._import(outer)
            self.captured.append(value)
            argument = self.argument_like(value)
            argument.adaptation = value.adaptation
            return self.restate(argument) if self.restates_extents else argument
        if isinstance(outer, Tracer):
            raise outer.trace.misuse_error()
        return self._admit(outer)

    def _admit(self, reading: Reading) -> Tracer:
        self.read.append(reading)
        x, view = self.argument_for(reading.array), reading.view
        if reading.array is view:
            return x
        # `x` is the memory that the view spans. Its axes are split off, widest stride first.
        order = sorted(range(view.ndim), key=lambda axis: -view.strides[axis])
        for position, axis in enumerate(order):
            extent, step = view.shape[axis], view.strides[axis] // view.itemsize
            if step:
                rest = x.shape[-1] - (extent - 1) * step
                x = self.record("unfold", x, axis=position, size=rest, step=step, dilation=1)
            else:
                x = self.record("broadcast_along", x, axis=position, extent=extent)
        x = self.record("reshape", x, shape=x.shape[:-1])
        return self.record("permute", x, order=[order.index(axis) for axis in range(view.ndim)])

    def misuse_error(self) -> Exception:
        """What to raise when another trace meets a value of this one."""
        return RuntimeError(
            "a traced value escaped from the function that made it; "
            "return it instead of keeping it in a global, an attribute or a container"
        )

    def record(self, op: str, *operands: ArrayLike, **attributes: object) -> Tracer:
        """A selection is given the type of the one-hot array that it stands for."""
        values = [self.lift(operand) for operand in operands]
        shapes = [value.shape for value in values]
        is_static = not is_dynamic(*itertools.chain(*shapes), *list_extents(attributes))
        record_op = self._record_op if is_static else self._record_dynamic
        try:
            if not is_static:
                values = list(map(self.fit, values, operand_shapes(op, shapes, attributes)))
            if empty.is_involved(values, attributes):
                return self._record_on_empty(op, values, attributes)
            result = record_op(op, values, attributes)
        except ValueError as error:
            given = " and ".join(describe(value) for value in values)
            raise ValueError(f"{error}; it was given {given}") from None

        def record_as(dtype: DType) -> Tracer:
            with self.activated():
                typed = [x.astype(dtype) if is_float(x.dtype) else x for x in values]
                return record_op(op, typed, attributes)

        if is_static and _has_long_sum(op, values, attributes):
            self.work += _core.worth_compiling
            if self.widens_long_sums:
                return record_as(F64).astype(result.dtype)
        origins = [x.adaptation for x in values if is_float(x.dtype)]
        if origins and all(origins) and op != "convert" and is_float(result.dtype):
            is_rounded = any(origin and origin.is_rounded for origin in origins)
            result.adaptation = Adaptation(functools.cache(record_as), is_rounded)
        return result

    def _record_op(self, op: str, values: list[Tracer], attributes: dict[str, object]) -> Tracer:
        node = self.graph.record(op, nodes_of(values), attributes, call_site())
        if op == "selection":
            shape: Any = (values[0].size, attributes["vocab"])
            return self.tracer_type(self, node, BOOL, shape, False, False)

        varied = op != "detach" and any(value.varied for value in values)
        result = self.wrap(node, all(value.weak for value in values), varied=varied)
        size = result.size if op in ("gather", "iota") else max(result.size, values[0].size)
        if op in _CUBIC_OPS:
            size *= values[0].shape[-1] * _CUBIC_OPS[op]
        self.work += result.size * values[0].shape[-1] if op == "matmul" else size
        return result

    def _record_dynamic(self, op: str, values: list[Tracer], given: dict[str, Any]) -> Tracer:
        """This counts no work, since what has dynamic extents is always compiled."""
        shape = result_shape(op, [value.shape for value in values], given)
        attributes = given | {
            name: _to_type(given[name]) if name == "shape" else _to_type([given[name]])[0]
            for name in EXTENT_ATTRIBUTES
            if name in given
        }
        operands = nodes_of(values) + self.nodes_of_extents(list_extents(given))
        node = self.graph.record(op, operands, attributes, call_site())
        if op == "selection":
            return self.tracer_type(self, node, BOOL, shape, False, False)
        varied = op != "detach" and any(value.varied for value in values)
        result = self.wrap(node, shape=shape, varied=varied)
        return self._expect(result, shape) if op in ("concat", "unfold") else result

    def sibling(self, first: Tracer, position: int) -> Tracer:
        """Another result of the op that gave `first`."""
        second = self.wrap(self.graph.result(first.node, position), varied=first.varied)
        second.shape = second_shape(first.shape, second.ndim)
        return second

    def _record_on_empty(self, op: str, values: list[Tracer], given: dict[str, object]) -> Tracer:
        dtype, shape, element = empty.describe_result(op, values, given)
        if op == "update_at":
            return values[0]
        if op == "concat" and not is_empty(shape):
            return self.record(op, *(x for x in values if not is_empty(x.shape)), **given)
        return self.full(dtype, shape, element)

    def finish(self, results: Sequence[Tracer]) -> _core.Function:
        # This reference cycle would keep the MLIR context until the next full collection.
        self._imported.clear()
        self._indices.clear()
        return self.graph.finish(nodes_of(results))


def nodes_of(values: Sequence[Tracer]) -> list[int]:
    return [value.node for value in values]


def current() -> Trace:
    trace = active.get()
    assert trace is not None, "only an operation may record"
    return trace


def lift(value: ArrayLike) -> Tracer:
    return current().lift(value)


def lift_fixed(array: HostArray) -> Tracer:
    return current().lift_fixed(array)


def record(op: str, *operands: ArrayLike, **attributes: object) -> Tracer:
    return current().record(op, *operands, **attributes)


def fit(value: Tracer, shape: Sequence[int]) -> Tracer:
    return current().fit(lift(value), tuple(shape))


def require(least: int, size: int, message: str) -> None:
    current().require(least, size, message)


def checked(value: Tracer, condition: Tracer, message: str) -> Tracer:
    """`value`, or a failure of the call with `message` if the boolean `condition` is false."""
    trace = current()
    node = trace.graph.check(lift(value).node, lift(condition).node, message, call_site())
    return trace.wrap(node, value.weak, value.shape, value.varied)


def floating(values: Sequence[Tracer]) -> list[int]:
    return [position for position, value in enumerate(values) if is_float(value.dtype)]


@dataclass(frozen=True)
class Closure:
    """A finished function, with the outer values that follow its own arguments."""

    function: _core.Function
    captured: list[Tracer]
    results: list[Tracer]
    structure: Structure
    work: int

    def call(self, arguments: Sequence[Tracer], checkpoint: bool = False) -> list[Tracer]:
        trace = current()
        trace.work += self.work
        operands = [lift(value) for value in (*arguments, *self.captured)]
        nodes = trace.graph.call(self.function, nodes_of(operands), checkpoint, call_site())
        return trace.wrap_results(nodes, self.results, operands)

    def request(
        self,
        mode: _core.Mode,
        arguments: Sequence[Tracer],
        wrt: list[int],
        directions: Sequence[Tracer] = (),
    ) -> tuple[list[Tracer], list[Tracer]]:
        """Returns the function's results, and the derivatives."""
        if not wrt:
            return self.call(arguments), []
        trace = current()
        trace.work += 3 * self.work
        operands = [lift(value) for value in (*arguments, *self.captured)]
        along = [lift(direction) for direction in directions]
        nodes = trace.graph.request(
            mode, self.function, nodes_of(operands), wrt, nodes_of(along), call_site()
        )
        if mode == _core.Mode.JVP:
            primals = [self.results[position] for position in floating(self.results)]
        else:
            primals = [operands[position] for position in wrt]
        values = trace.wrap_results(nodes, self.results + primals, operands + along)
        return values[: len(self.results)], values[len(self.results) :]


def close(trace: Trace, body: Callable[[], Tree]) -> Closure:
    """Records `body` into `trace`, and returns the leaves of its result from the function."""
    with trace.activated():
        result = body()
        leaves, structure = trees.flatten(result)
        for position, leaf in enumerate(leaves):
            if not isinstance(leaf, Tracer | Extent) and not is_data(leaf):
                name = trees.leaf_names(result)[position]
                raise TypeError(
                    f"{f'entry {name!r} of ' if name else ''}the function's result is of type "
                    f"{type(leaf).__name__}; return arrays and numbers, alone or in tuples, lists, "
                    "dicts and modules"
                )
        results = [trace.lift(leaf) for leaf in leaves]
    function = trace.finish(results)
    work = trace.work + sum(estimate(*result.shape) for result in results)
    return Closure(function, trace.captured, results, structure, work)


def trace_closure(
    name: str,
    like: Sequence[Tracer],
    body: Callable[[list[Tracer]], Tree],
    differentiates: bool = False,
) -> Closure:
    """Records `body`, on arguments that are like `like`, for the current trace to call."""
    trace = current().nest(name)
    trace.order += differentiates
    arguments = [trace.argument_like(value, differentiates) for value in like]
    if differentiates:
        trace.restates_extents, arguments = True, list(map(trace.restate, arguments))
    return close(trace, functools.partial(body, arguments))
