"""Resizing, as weighted sums of a few entries along one axis after another."""

from typing import Any, Literal

import numpy as np

from topos._src.core.axes import ShapeLike, to_sizes
from topos._src.core.eager import operation
from topos._src.core.extents import is_dynamic, is_less, same
from topos._src.core.host import F64, I64, DType
from topos._src.core.tracer import Array, ArrayLike, Tracer
from topos._src.core.tracing import lift
from topos._src.nn.functions import to_wide
from topos._src.numpy.arrangements import linspace
from topos._src.numpy.elementwise import where
from topos._src.numpy.indexing import take
from topos._src.numpy.promotion import cast
from topos._src.numpy.shapes import arange

__all__ = ["resize"]

# The slope at distance 1 of the cubic that PyTorch and OpenCV use.
_CUBIC_SLOPE = -0.75


def _count_to(size: int, extent: int, dtype: DType) -> Any:
    """NumPy finds the places and the weights, unless they depend on a dynamic extent."""
    return (arange if is_dynamic(size, extent) else np.arange)(size, dtype=dtype)


def _weigh_cubically(distance: Any) -> Any:
    near = ((_CUBIC_SLOPE + 2) * distance - (_CUBIC_SLOPE + 3)) * distance**2 + 1
    far = _CUBIC_SLOPE * (((distance - 5) * distance + 8) * distance - 4)
    return np.where(distance <= 1, near, far)


def _interpolate(x: Tracer, axis: int, size: int, is_cubic: bool, align_corners: bool) -> Tracer:
    extent = x.shape[axis]
    places = (_count_to(size, extent, F64) + 0.5) * (extent / size) - 0.5
    if align_corners:
        spread: Any = linspace if is_dynamic(size, extent) else np.linspace
        places = spread(0, extent - 1, size, dtype=F64)
    terms: list[Tracer] = []
    for offset in range(-1, 3) if is_cubic else range(2):
        taps = np.floor(places) + offset
        distance = abs(taps - places)
        weights = _weigh_cubically(distance) if is_cubic else 1 - distance
        entries = take(x, taps.clip(0, extent - 1).astype(np.int32), axis)
        weights = weights.astype(x.dtype).reshape(-1, *[1] * (-1 - axis))
        # An infinite neighbour that has no weight must not make a NaN.
        is_safe = isinstance(weights, np.ndarray) and weights.all()
        terms.append(lift(entries if is_safe else where(weights == 0, 0, entries)) * weights)
    return sum(terms[1:], terms[0])


@operation
def resize(
    x: ArrayLike,
    size: ShapeLike,
    method: Literal["nearest", "linear", "cubic"] = "linear",
    *,
    align_corners: bool = False,
) -> Array:
    """Gives the last axes of `x` the extents `size`, as PyTorch's `interpolate` does.

    It does not smooth what it shrinks. With `align_corners`, the first and the last entry keep
    their places, and otherwise the outer edges do.
    """
    if method not in ("nearest", "linear", "cubic"):
        raise ValueError(f'method must be "nearest", "linear" or "cubic", not {method!r}')
    if align_corners and method == "nearest":
        raise ValueError('the method "nearest" cannot align corners')
    x, sizes = lift(x), to_sizes(size)
    if not 0 < len(sizes) <= x.ndim or any(is_less(n, 1) for n in sizes + x.shape[-len(sizes) :]):
        raise ValueError(f"cannot resize the last axes of {x.shape} to {sizes}")
    changes = [(axis, n) for axis, n in enumerate(sizes, -len(sizes)) if not same(n, x.shape[axis])]
    if method == "nearest":
        for axis, extent in changes:
            x = lift(take(x, _count_to(extent, x.shape[axis], I64) * x.shape[axis] // extent, axis))
        return x
    x, dtype = to_wide(x)
    for axis, extent in changes:
        x = _interpolate(x, axis, extent, method == "cubic", align_corners)
    return cast(x, dtype)
