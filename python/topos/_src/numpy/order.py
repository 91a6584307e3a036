"""Sorting and searching, and running sums and products."""

from collections.abc import Callable
from typing import Literal

from topos import _core
from topos._src.core.axes import Axes, to_axes, to_axis
from topos._src.core.eager import operation
from topos._src.core.extents import is_empty, is_less, same, to_size
from topos._src.core.host import I32, I64, is_float, is_integer
from topos._src.core.names import export_array_functions
from topos._src.core.tracer import Array, ArrayLike, Tracer
from topos._src.core.tracing import current, lift, record, require
from topos._src.numpy.ops import narrow
from topos._src.numpy.promotion import (
    adopt,
    cast,
    common_dtype,
    from_signed,
    is_untyped,
    keep_axes,
    merge_axes,
    strengthen,
    to_operand,
    to_signed,
    total_dtype,
    widen,
)


def _lines(x: ArrayLike, axis: int | None) -> tuple[Tracer, int]:
    x = strengthen(lift(x))
    return (x.ravel(), 0) if axis is None else (x, to_axis(axis, x.ndim))


def _sorted(x: Tracer, axis: int, count: int, descending: bool) -> tuple[Tracer, Tracer]:
    if is_empty(x.shape) or same(count, 0):
        kept = lift(narrow(x, axis, 0, count))
        return kept, current().full(I32, kept.shape, 0)
    values, order = _core.sort(to_signed(x), axis, count, descending)
    return from_signed(values, x.dtype), order


@operation
def sort(
    x: ArrayLike, axis: int | None = -1, *, stable: bool = True, descending: bool = False
) -> Array:
    """`x` in order along `axis`. A NaN is the greatest. The sort is always stable."""
    x, axis = _lines(x, axis)
    return _sorted(x, axis, x.shape[axis], descending)[0]


@operation
def argsort(
    x: ArrayLike, axis: int | None = -1, *, stable: bool = True, descending: bool = False
) -> Array:
    """The int32 indices that sort `x`. Equal entries keep their order."""
    x, axis = _lines(x, axis)
    if is_empty(x.shape):
        return current().full(I32, x.shape, 0)
    return record(
        "argsort", to_signed(x), axis=axis, count=x.shape[axis], descending=bool(descending)
    )


@operation
def top_k(x: ArrayLike, k: int, *, axis: int = -1) -> tuple[Array, Array]:
    """The `k` largest entries along `axis`, from the largest down, and their indices."""
    x, axis = _lines(x, axis)
    k, mismatch = (
        to_size(k),
        f"top_k: cannot take {k} of the {x.shape[axis]} entries of axis {axis}",
    )
    if is_less(k, 0) or is_less(x.shape[axis], k):
        raise ValueError(mismatch)
    require(k, x.shape[axis], mismatch)
    return _sorted(x, axis, k, descending=True)


@operation
def searchsorted(a: ArrayLike, v: ArrayLike, side: Literal["left", "right"] = "left") -> Array:
    """Where in the ascending vector `a` each of `v` belongs: before or after its equals."""
    if side not in ("left", "right"):
        raise ValueError(f"the side must be 'left' or 'right', not {side!r}")
    operands = [to_operand(a), to_operand(v)]
    dtype = common_dtype("searchsorted", operands)
    if is_integer(dtype) and dtype.itemsize < 8 and is_untyped(operands[1]):
        # A number may lie beyond all that the array's type holds.
        dtype = I64
    a, v = (to_signed(adopt(x, dtype)) for x in operands)
    return strengthen(_core.searchsorted(a, v, side == "right"))


def _accumulate(x: Tracer, step: Callable[[Tracer], Tracer]) -> Tracer:
    return cast(step(widen(x) if is_float(x.dtype) else cast(x, I64)), total_dtype(x.dtype))


@operation
def cumsum(x: ArrayLike, axis: int | None = None) -> Array:
    """The running sum along `axis`, or of the flattened `x`, in the type of `sum`."""
    x, position = _lines(x, axis)
    return _accumulate(x, lambda wide: record("cumsum", wide, axis=position))


@operation
def cumprod(x: ArrayLike, axis: int | None = None) -> Array:
    """The running product. Its gradient is right at zeros too."""
    x, position = _lines(x, axis)
    return _accumulate(
        x, lambda wide: wide if is_empty(wide.shape) else _core.cumprod(wide, position)
    )


@operation
def prod(x: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The product, in the type of `sum`. Its gradient is right at zeros too."""
    x = lift(x)
    axes = to_axes(axis, x.ndim)
    merged, position = merge_axes(x, axes)
    return keep_axes(
        _accumulate(merged, lambda wide: _core.prod(wide, position)), x, axes, keepdims
    )


export_array_functions(globals())
