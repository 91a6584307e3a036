"""The dialect's ops that NumPy has no function for, under the dialect's names.

An index in `gather`, `scatter` or `one_hot` is a token or a label, so a negative one is an error.
"""

import math
import operator
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
import optree
from numpy.typing import DTypeLike

from topos._src.core.axes import ShapeLike, to_axis, to_sizes
from topos._src.core.eager import operation
from topos._src.core.extents import is_dynamic, may_match, to_size
from topos._src.core.host import (
    F64,
    I64,
    Shape,
    is_float,
    is_integer,
)
from topos._src.core.names import export_array_functions
from topos._src.core.tracer import Array, ArrayLike, Tracer
from topos._src.core.tracing import fit, lift, record
from topos._src.core.trees import NAMESPACE
from topos._src.numpy.promotion import (
    align,
    cast,
    common_dtype,
    reshaped,
    strengthen,
    to_float,
    to_indices,
    to_operand,
)

_Predicate = Literal["eq", "ne", "lt", "le", "gt", "ge"]


@operation
def convert(x: ArrayLike, dtype: DTypeLike) -> Array:
    """`x` as `dtype`. From a float to an integer it truncates and saturates."""
    return strengthen(cast(lift(x), np.dtype(dtype)))


def _may_wrap(number: ArrayLike, other: ArrayLike) -> bool:
    """Whether `number` is a traced integer that the narrow integer type of `other` may not hold."""
    if not (isinstance(number, Tracer) and number.weak and is_integer(number.dtype)):
        return False
    dtype = getattr(other, "dtype", None)
    if not isinstance(dtype, np.dtype) or not is_integer(dtype):
        return False
    return dtype.itemsize < 8 and not np.can_cast(number.dtype, dtype)


@operation
def compare(predicate: _Predicate, a: ArrayLike, b: ArrayLike) -> Array:
    """Whether "eq", "ne", "lt", "le", "gt" or "ge" holds. Of NaN, only "ne" does."""
    if predicate not in get_args(_Predicate):
        raise ValueError(f"the predicate must be one of {get_args(_Predicate)}, not {predicate!r}")
    a, b = (lift(x) if is_dynamic(x) else x for x in (a, b))
    # As in NumPy, narrow integers may be compared with a number that they cannot hold.
    if _may_wrap(a, b) or _may_wrap(b, a):
        a, b = convert(a, I64), convert(b, I64)
    a, b = to_operand(a), to_operand(b)
    # A narrow float would round an integer array, and make unequal numbers equal.
    is_whole = [isinstance(x, Tracer) and not x.weak and is_integer(x.dtype) for x in (a, b)]
    if any(is_whole) and is_float(common_dtype("compare", [a, b])):
        a, b = cast(a, F64), cast(b, F64)
    try:
        operands = align("compare", a, b)
    except OverflowError:
        operands = align("compare", convert(a, I64), convert(b, I64))
    return record("compare", *operands, predicate=predicate)


@operation
def step(a: ArrayLike, b: ArrayLike = 0) -> Array:
    """1 where `a >= b`, and 0 elsewhere. No gradient flows through it."""
    operands = [to_operand(a), to_operand(b)]
    if any(isinstance(x, Tracer) and not x.weak and not is_float(x.dtype) for x in operands):
        return convert(compare("ge", *operands), common_dtype("step", operands, floating=True))
    return record("step", *align("step", *operands, floating=True))


@operation
def powf(a: ArrayLike, b: ArrayLike) -> Array:
    """`a` to the power `b`, as C's `pow`."""
    return record("powf", *align("powf", a, b, floating=True))


@operation
def erf_derivative(x: ArrayLike) -> Array:
    """`2 / sqrt(pi) * exp(-x * x)`."""
    return record("map", to_float(x), kind="erf_derivative")


@operation
def broadcast(x: ArrayLike, shape: ShapeLike) -> Array:
    """Fills `shape` with the one element of `x`."""
    return record("broadcast", x, shape=to_sizes(shape))


@operation
def broadcast_along(x: ArrayLike, axis: int, extent: int) -> Array:
    """Repeats `x` along a new `axis`."""
    x = lift(x)
    return record("broadcast_along", x, axis=to_axis(axis, x.ndim + 1), extent=to_size(extent))


def _along(op: str, x: ArrayLike, axis: int, *operands: ArrayLike, **sizes: int) -> Tracer:
    x = lift(x)
    attributes = {name: to_size(size) for name, size in sizes.items()}
    return record(op, x, *operands, axis=to_axis(axis, x.ndim), **attributes)


@operation
def narrow(x: ArrayLike, axis: int, start: int, len: int) -> Array:
    """`len` entries of `axis`, from `start`."""
    return _along("narrow", x, axis, start=start, len=len)


@operation
def narrow_at(x: ArrayLike, axis: int, start: ArrayLike, len: int) -> Array:
    """`narrow` from a `start` that may be traced. One out of bounds is an error."""
    return _along("narrow_at", x, axis, to_indices(start), len=len)


@operation
def update_at(x: ArrayLike, update: ArrayLike, axis: int, start: ArrayLike) -> Array:
    """`x` with `update` in place of the entries of `axis` from `start`."""
    return _along("update_at", x, axis, update, to_indices(start))


@operation
def pad_along(x: ArrayLike, axis: int, start: int, full_extent: int) -> Array:
    """Zeros whose `axis` has `full_extent` entries, with `x` placed at `start`."""
    return _along("pad", x, axis, start=start, full_extent=full_extent)


def _to_window(*given: int) -> dict[str, int]:
    """These are never dynamic."""
    return dict(zip(("size", "step", "dilation"), map(operator.index, given), strict=True))


@operation
def unfold(x: ArrayLike, axis: int, size: int, step: int = 1, dilation: int = 1) -> Array:
    """Windows: `axis` becomes (count, size), with `y[w, j] = x[w * step + j * dilation]`."""
    return _along("unfold", x, axis, **_to_window(size, step, dilation))


@operation
def fold(x: ArrayLike, axis: int, size: int, step: int, dilation: int, extent: int) -> Array:
    """The transpose of `unfold`: adds the windows at `axis` onto one axis of `extent`."""
    # A negative axis counts in the result, so that it means what it did in `unfold`.
    axis = to_axis(axis, lift(x).ndim - 1)
    return _along("fold", x, axis, **_to_window(size, step, dilation), extent=extent)


@dataclass(frozen=True)
class Selection:
    """A one-hot array that is stored as its indices."""

    indices: ArrayLike
    vocab: int


optree.register_pytree_node(
    Selection,  # type: ignore[arg-type]
    lambda chosen: ([chosen.indices], chosen.vocab),  # type: ignore[attr-defined]
    lambda vocab, children: Selection(*children, vocab),  # type: ignore[call-arg,arg-type,return-value]
    namespace=NAMESPACE,
)


def selection(indices: ArrayLike, vocab: int) -> Selection:
    """Pairs `indices` with their bound, for `gather`, `scatter` and `one_hot`."""
    return Selection(indices, to_size(vocab))


def _select(indices: ArrayLike | Selection, vocab: int | None) -> tuple[Tracer, Shape]:
    """Records a selection. Returns it, and the shape of its indices."""
    if isinstance(indices, Selection):
        return _select(indices.indices, indices.vocab)
    if vocab is None:
        raise TypeError("plain indices need a `vocab`")
    values = to_indices(indices)
    flat = reshaped(values, [values.size])
    return record("selection", flat, vocab=to_size(vocab)), values.shape


@operation
def gather(table: ArrayLike, indices: ArrayLike | Selection) -> Array:
    """The rows of `table` that `indices`, of any rank, name."""
    table = lift(table)
    if not table.shape:
        raise TypeError("a value of rank 0 has no rows")
    chosen, shape = _select(indices, table.shape[0])
    return reshaped(record("gather", table, chosen), shape + table.shape[1:])


@operation
def scatter(rows: ArrayLike, indices: ArrayLike | Selection, vocab: int | None = None) -> Array:
    """The transpose of `gather`: `vocab` rows of zeros, with each of `rows` added at its index."""
    rows = lift(rows)
    chosen, shape = _select(indices, vocab)
    if not may_match(rows.shape[: len(shape)], shape):
        raise ValueError(f"scatter: rows of {rows.shape} do not go with indices of {shape}")
    rows = fit(rows, shape + rows.shape[len(shape) :])
    flat = reshaped(rows, (math.prod(shape), *rows.shape[len(shape) :]))
    return record("scatter", flat, chosen)


@operation
def one_hot(
    indices: ArrayLike | Selection, vocab: int | None = None, dtype: DTypeLike = np.float32
) -> Array:
    """A new last axis of `vocab` entries, with 1 at each index and 0 elsewhere."""
    chosen, shape = _select(indices, vocab)
    rows = record("one_hot", chosen, element_type=np.dtype(dtype))
    return reshaped(rows, shape + rows.shape[1:])


export_array_functions(globals())
