"""Functions that mirror, repeat or mask entries, and the arrays of a regular pattern."""

import operator
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from topos._src.core.axes import Axes, ShapeLike, to_axes, to_axis, to_shape, to_sizes
from topos._src.core.eager import operation
from topos._src.core.extents import is_dynamic, is_less, larger, same, smaller
from topos._src.core.host import F64, I64, Shape, is_float
from topos._src.core.names import export_array_functions
from topos._src.core.tracer import Array, ArrayLike, Tracer
from topos._src.core.tracing import fit, lift, lift_fixed, record
from topos._src.numpy.elementwise import floor, where
from topos._src.numpy.indexing import take
from topos._src.numpy.ops import broadcast_along, narrow, pad_along
from topos._src.numpy.promotion import (
    align,
    cast,
    common_dtype,
    reshaped,
    strengthen,
    to_indices,
    to_operand,
)
from topos._src.numpy.shapes import arange, concatenate, moveaxis


def _counts(given: ShapeLike, what: str) -> Shape:
    counts = to_sizes(given, what)
    if any(is_less(count, 0) for count in counts):
        raise ValueError(f"{what} must not be negative, but is {given}")
    return counts


@operation
def flip(x: ArrayLike, axis: Axes = None) -> Array:
    """`x` in reverse order along the given axes, or along all."""
    x = lift(x)
    for position in to_axes(axis, x.ndim):
        x = record("reverse", x, axis=position)
    return x


@operation
def roll(x: ArrayLike, shift: ArrayLike, axis: Axes = None) -> Array:
    """Moves entries on by `shift`, which may be traced. Those past the end come in at the start."""
    x = lift(x)
    if axis is None:
        return lift(roll(x.ravel(), shift, 0)).reshape(x.shape)
    shifts = list(shift) if np.ndim(shift) else [shift]  # type: ignore[arg-type]
    for index, given in np.broadcast(range(len(shifts)), to_shape(axis)):
        amount, position = shifts[index], to_axis(given, x.ndim)
        extent = x.shape[position]
        if same(extent, 0):
            continue
        if isinstance(amount, Tracer) or is_dynamic(amount, extent):
            x = lift(take(x, (arange(extent) - to_indices(amount) % extent) % extent, position))
        elif cut := -operator.index(amount) % extent:
            parts = narrow(x, position, cut, extent - cut), narrow(x, position, 0, cut)
            x = lift(concatenate(parts, position))
    return x


def _repeat_axis(x: Tracer, axis: int, count: int, is_inner: bool) -> Tracer:
    shape = [extent * count if i == axis else extent for i, extent in enumerate(x.shape)]
    return reshaped(lift(broadcast_along(x, axis + is_inner, count)), shape)


@operation
def tile(x: ArrayLike, reps: ShapeLike) -> Array:
    """Copies of all of `x`, side by side along each axis."""
    x, counts = strengthen(lift(x)), _counts(reps, "reps")
    x = reshaped(x, (1,) * (len(counts) - x.ndim) + x.shape)
    for axis, count in enumerate(counts, x.ndim - len(counts)):
        x = _repeat_axis(x, axis, count, is_inner=False)
    return x


@operation
def repeat(x: ArrayLike, repeats: ShapeLike, axis: int | None = None) -> Array:
    """Repeats each entry of `axis`, or of the flattened `x`. The counts cannot be traced."""
    x, counts = strengthen(lift(x)), _counts(repeats, "repeats")
    x, axis = (x.ravel(), 0) if axis is None else (x, to_axis(axis, x.ndim))
    if len(counts) == 1:
        return _repeat_axis(x, axis, counts[0], is_inner=True)
    if is_dynamic(x.shape[axis]):
        x = fit(x, (*x.shape[:axis], len(counts), *x.shape[axis + 1 :]))
    return take(x, lift_fixed(np.repeat(np.arange(x.shape[axis]), to_shape(counts))), axis)


@operation
def diff(x: ArrayLike, n: int = 1, axis: int = -1) -> Array:
    """The differences of neighbours along `axis`, taken `n` times."""
    x = lift(x)
    before = (slice(None),) * to_axis(axis, x.ndim)
    for _ in range(*_counts(n, "n")):
        later, earlier = x[(*before, slice(1, None))], x[(*before, slice(-1))]
        x = later != earlier if x.dtype == np.bool_ else later - earlier
    return x


def _diagonal_numbers(shape: Sequence[int]) -> Tracer:
    """`column - row`."""
    if len(shape) < 2:
        raise ValueError(f"expected matrices, not an array of {tuple(shape)}")
    return lift(arange(shape[-1])) - lift(arange(shape[-2]))[:, None]


def _keep(mask: Tracer, x: Tracer) -> Array:
    return where(mask, x, x.dtype.type(0))


@operation
def tril(x: ArrayLike, k: int = 0) -> Array:
    """The matrices `x`, with zeros above diagonal `k`."""
    return _keep(_diagonal_numbers(lift(x).shape) <= k, lift(x))


@operation
def triu(x: ArrayLike, k: int = 0) -> Array:
    """The matrices `x`, with zeros below diagonal `k`."""
    return _keep(_diagonal_numbers(lift(x).shape) >= k, lift(x))


@operation
def eye(N: int, M: int | None = None, k: int = 0, dtype: DTypeLike = np.float32) -> Array:
    """`N` rows and `M` columns, with ones on diagonal `k`."""
    return (_diagonal_numbers(_counts((N, N if M is None else M), "the shape")) == k).astype(dtype)


@operation
def diagonal(x: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """The entries of a diagonal of two axes, along a new last axis."""
    x = lift(moveaxis(x, (axis1, axis2), (-2, -1)))
    *batch, rows, columns = x.shape
    count = larger(smaller(rows + min(offset, 0), columns - max(offset, 0)), 0)
    first = offset if offset >= 0 else -offset * columns
    flat = reshaped(x, (*batch, rows * columns))
    if is_dynamic(rows, columns):
        return take(flat, arange(count, dtype=I64) * (columns + 1) + first, -1)
    return flat[..., first :: columns + 1][..., :count]


@operation
def diag(x: ArrayLike, k: int = 0) -> Array:
    """Diagonal `k` of a matrix, or the square matrix that has a vector there."""
    x = lift(x)
    if x.ndim == 2:
        return diagonal(x, k)
    if x.ndim != 1:
        raise ValueError(f"diag takes a vector or a matrix, not an array of {x.shape}")
    size = x.shape[0] + abs(k)
    return _keep(_diagonal_numbers((size, size)) == k, lift(pad_along(x, 0, max(k, 0), size)))


@operation
def trace(x: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """The sum of a diagonal."""
    return lift(diagonal(x, offset, axis1, axis2)).sum(-1)


@operation
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    *,
    dtype: DTypeLike | None = None,
) -> Array:
    """`num` evenly spaced values along a new first axis. Python's numbers give float32."""
    ends = [to_operand(start), to_operand(stop)]
    is_typed = any(isinstance(end, Tracer) and not end.weak for end in ends)
    default = common_dtype("linspace", ends, floating=True) if is_typed else np.float32
    wanted = np.dtype(default if dtype is None else dtype)
    (num,) = _counts(num, "num")
    first, last = align("linspace", *(cast(end, F64) for end in ends))
    steps = lift(arange(num, dtype=F64)).reshape(num, *[1] * first.ndim)
    intervals = larger(num - endpoint, 1)
    values = lift(where(steps == intervals, last, steps * ((last - first) / intervals) + first))
    return cast(values if is_float(wanted) else lift(floor(values)), wanted)


export_array_functions(globals())
