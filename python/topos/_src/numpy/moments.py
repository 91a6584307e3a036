"""Means and variances that neither overflow nor lose digits, for `var` and the norm layers."""

import math

import numpy as np

from topos._src.core.axes import Axes, to_axes
from topos._src.core.tracer import ArrayLike, Tracer
from topos._src.core.tracing import lift
from topos._src.numpy.elementwise import abs, maximum, sqrt, stop_gradient
from topos._src.numpy.ops import narrow


def split_off_first(x: Tracer, axes: Axes) -> tuple[Tracer, Tracer]:
    """The first entry along `axes`, and each entry's difference from it.

    The mean of equal numbers need not round back to them, but that of these differences does.
    """
    first = x
    for axis in to_axes(axes, x.ndim):
        first = lift(narrow(first, axis, 0, min(x.shape[axis], 1)))
    first = stop_gradient(first)
    return first, x - first


def _tame(x: Tracer, axes: Axes) -> Tracer:
    """A factor for each row of `x`: 1, or less if the row's squares could overflow."""
    if not x.size:
        return lift(1.0)
    limit = math.pow(np.finfo(x.dtype).max, 0.25)
    largest = lift(abs(stop_gradient(x))).max(axes, keepdims=True)
    return limit / lift(maximum(largest, limit))


def _divide_by_rms(x: Tracer, factor: Tracer, axes: Axes, eps: ArrayLike) -> tuple[Tracer, Tracer]:
    """Also returns the mean square."""
    x = x * factor
    square = (x * x).mean(axes, keepdims=True)
    return x * (1 / lift(sqrt(square + eps * factor * factor))), square / factor / factor


def standardize(x: Tracer, axes: Axes, eps: ArrayLike) -> tuple[Tracer, Tracer, Tracer]:
    """`x` with mean 0 and variance 1 along `axes`, and the mean and the variance that it had."""
    first, shifted = split_off_first(x, axes)
    offset = shifted.mean(axes, keepdims=True)
    normalized, variance = _divide_by_rms(shifted - offset, _tame(shifted, axes), axes, eps)
    return normalized, first + offset, variance


def normalize_rms(x: Tracer, axes: Axes, eps: ArrayLike) -> Tracer:
    """`x` with a root mean square of 1 along `axes`."""
    return _divide_by_rms(x, _tame(x, axes), axes, eps)[0]
