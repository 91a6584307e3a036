"""Functions that combine along axes. `axis` is one axis, several, or None for all."""

import math
from typing import Any

from topos import _core
from topos._src.core.axes import Axes, to_axes, to_axis
from topos._src.core.eager import operation
from topos._src.core.extents import is_dynamic, is_less, larger, smaller
from topos._src.core.host import BOOL, F64, I32, I64, DType, is_float
from topos._src.core.names import export_array_functions
from topos._src.core.tracer import Array, ArrayLike, Tracer
from topos._src.core.tracing import lift, record, require
from topos._src.numpy.elementwise import maximum, sqrt, stop_gradient
from topos._src.numpy.ops import narrow
from topos._src.numpy.promotion import (
    cast,
    common_dtype,
    from_signed,
    keep_axes,
    merge_axes,
    reversed_order,
    to_float,
    to_signed,
    total_dtype,
    widen,
)


@operation
def sum(x: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The sum. That of booleans or integers is int64, but uint64 keeps its type."""
    x = lift(x)
    axes = to_axes(axis, x.ndim)
    total = x if is_float(x.dtype) else cast(x, I64)
    if is_float(x.dtype) and 1 < len(axes) < x.ndim:
        # Several steps would round a 16-bit float several times.
        total = widen(x)
    if len(axes) == x.ndim:
        total = record("sum", total)
    else:
        for position in sorted(axes, reverse=True):
            total = record("sum_along", total, axis=position)
    return keep_axes(cast(total, total_dtype(x.dtype)), x, axes, keepdims)


def _count(x: Tracer, axis: Axes) -> int:
    return math.prod(x.shape[position] for position in to_axes(axis, x.ndim))


def _count_freedom(x: Tracer, axis: Axes, ddof: float) -> Any:
    count = _count(x, axis) - ddof
    return maximum(count, 0) if isinstance(count, Tracer) else larger(count, 0)


def _check_entries(x: Tracer, axis: int) -> None:
    if is_dynamic(extent := x.shape[axis]):
        require(1, extent, f"an axis with no entries has no maximum or minimum, and {extent} is 0")


def _for_statistics(x: ArrayLike) -> tuple[Tracer, DType]:
    """`x` in a type that holds it and its sums, and the type of its mean."""
    x = lift(x)
    return widen(x) if is_float(x.dtype) else cast(x, F64), common_dtype("", [x], floating=True)


@operation
def mean(x: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The mean. That of booleans or integers is float32."""
    x, dtype = _for_statistics(x)
    return cast(x.sum(axis, keepdims=keepdims) / _count(x, axis), dtype)


@operation
def var(x: ArrayLike, axis: Axes = None, *, ddof: int = 0, keepdims: bool = False) -> Array:
    """The variance, in two passes, so a large mean costs no accuracy."""
    x, dtype = _for_statistics(x)
    # The mean of equal numbers need not round back to them, but that of their differences does.
    first = x
    for position in to_axes(axis, x.ndim):
        first = lift(narrow(first, position, 0, smaller(x.shape[position], 1)))
        if is_dynamic(x.shape[position]):
            first = first.sum(position, keepdims=True)
    shifted = x - stop_gradient(first)
    centred = shifted - shifted.mean(axis, keepdims=True)
    total = (centred * centred).sum(axis, keepdims=keepdims)
    return cast(total / _count_freedom(x, axis, ddof), dtype)


@operation
def std(x: ArrayLike, axis: Axes = None, *, ddof: int = 0, keepdims: bool = False) -> Array:
    """The square root of `var`."""
    return sqrt(var(x, axis, ddof=ddof, keepdims=keepdims))


@operation
def max(x: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The maximum. NaN propagates, and ties share the gradient equally."""
    x = lift(x)
    axes = to_axes(axis, x.ndim)
    merged, position = merge_axes(to_signed(x), axes)
    _check_entries(merged, position)
    largest = from_signed(record("max_along", merged, axis=position), x.dtype)
    return keep_axes(largest, x, axes, keepdims)


@operation
def min(x: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The minimum. NaN propagates, and ties share the gradient equally."""
    return reversed_order(reversed_order(lift(x)).max(axis, keepdims=keepdims))


@operation
def argmax(x: ArrayLike, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """The index of the earliest maximum, as int32 where that can hold it."""
    x = lift(x)
    axes = to_axes(None, x.ndim) if axis is None else [to_axis(axis, x.ndim)]
    merged, position = merge_axes(to_signed(x), axes)
    _check_entries(merged, position)
    dtype = I64 if is_less(2**31 - 1, merged.shape[position]) else I32
    indices = record("argmax_along", merged, axis=position, element_type=dtype)
    return keep_axes(indices, x, axes, keepdims)


@operation
def argmin(x: ArrayLike, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """The index of the earliest minimum."""
    return argmax(reversed_order(lift(x)), axis, keepdims=keepdims)


@operation
def any(x: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """Whether some element is true."""
    return cast(cast(lift(x), BOOL), I64).sum(axis, keepdims=keepdims) > 0


@operation
def all(x: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """Whether every element is true."""
    return ~(~cast(lift(x), BOOL)).any(axis, keepdims=keepdims)


@operation
def logsumexp(x: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """`log(sum(exp(x)))`, without overflow."""
    x = to_float(x)
    axes = to_axes(axis, x.ndim)
    merged, position = merge_axes(x, axes)
    total = record("logsumexp", widen(merged), axis=position)
    return keep_axes(cast(total, x.dtype), x, axes, keepdims)


@operation
def log_softmax(x: ArrayLike, axis: int = -1) -> Array:
    """`x - logsumexp(x, axis)`."""
    x = to_float(x)
    return cast(record("log_softmax", widen(x), axis=to_axis(axis, x.ndim)), x.dtype)


@operation
def softmax(x: ArrayLike, axis: Axes = -1) -> Array:
    """`exp(x)`, scaled to add up to 1 along `axis`."""
    x = to_float(x)
    return _core.softmax(x, to_axes(axis, x.ndim))


export_array_functions(globals())
