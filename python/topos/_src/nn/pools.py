"""Pooling, on images of [batch, channels, height, width]."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from topos._src.core.axes import ShapeLike
from topos._src.core.eager import operation
from topos._src.core.host import BOOL, Shape, is_float
from topos._src.core.tracer import Array, ArrayLike, Tracer
from topos._src.core.tracing import lift
from topos._src.nn.windows import (
    Padding,
    pad_for_windows,
    to_padding,
    to_pair,
    to_windows,
)
from topos._src.numpy.elementwise import maximum, where
from topos._src.numpy.ops import fold, narrow, unfold
from topos._src.numpy.promotion import cast, widen
from topos._src.numpy.shapes import arange
from topos._src.transforms.custom import custom_vjp

__all__ = ["avg_pool", "max_pool"]

# A pool this small is fastest with an op for each entry, unless its windows overlap. Those of a
# larger one compile slowly.
_MOST_UNROLLED = 3


class _Pool(NamedTuple):
    size: Shape
    steps: Shape

    @property
    def is_small(self) -> bool:
        return all(size <= min(step, _MOST_UNROLLED) for size, step in zip(*self, strict=True))

    def windows(self, x: Tracer) -> Tracer:
        return to_windows(x, self.size, self.steps)

    def reduce(self, combine: Callable[..., Array], x: Tracer) -> Tracer:
        """Combines the entries of each window, in any order."""
        if x.shape[-2:] == self.size:
            return lift(combine(x.reshape(*x.shape[:-2], 1, 1, math.prod(self.size)), -1))
        # Whole rows are combined first, which vectorizes, and is shared by windows side by side.
        rows = combine(unfold(x, -2, self.size[0], self.steps[0]), -2)
        return lift(combine(unfold(rows, -1, self.size[1], self.steps[1]), -1))


def _prepare_pool(
    x: Tracer, size: ShapeLike, stride: ShapeLike | None, padding: Padding, fill: float
) -> tuple[_Pool, Tracer]:
    """Returns the pool, and `x` with its padding."""
    extents, amounts = to_pair("size", size), to_padding(padding)
    if amounts != "same" and any(2 * p > n for p, n in zip(amounts, extents, strict=True)):
        raise ValueError(f"padding {padding} is more than half of the pool size {size}")
    pool = _Pool(extents, extents if stride is None else to_pair("stride", stride))
    return pool, pad_for_windows(x, pool.size, pool.steps, padding, fill=fill)


def _earliest_max(x: Tracer, axis: int) -> Tracer:
    """Unlike `max`, a chain of `maximum` gives a tie's whole gradient to its first entry."""
    entries = [narrow(x, axis, offset, 1).squeeze(axis) for offset in range(x.shape[axis])]
    return lift(functools.reduce(maximum, entries))


def _send_to_earliest(pool: _Pool, x: Tracer, largest: Tracer, cotangent: Tracer) -> Tracer:
    """The cotangent of `x` that chains of `maximum` along each row, and then down, would give."""
    (height, width), last = pool.size, math.prod(pool.size) - 1
    windows, target = pool.windows(x), largest[..., None, :, None]
    positions = lift(arange(last + 1)).reshape(height, 1, width)
    wins: Array = windows == target
    if min(pool.size) > 1:
        # After a NaN a chain takes each new operand, so it ends in the last row.
        is_nan, of_last_row = target != target, windows[..., -1:, :, :].max(-1, keepdims=True)
        first = where(is_nan, last + 1 - width, 0)
        wins = (windows == where(is_nan, of_last_row, target)) & (positions >= first)
    earliest = where(wins, positions, last).min((-3, -1), keepdims=True)
    shares = where(positions == earliest, cotangent[..., None, :, None], 0)
    rows = fold(shares, -1, width, pool.steps[1], 1, x.shape[-1])
    return lift(fold(rows, -2, height, pool.steps[0], 1, x.shape[-2]))


def _largest(pool: _Pool, x: Tracer) -> Tracer:
    return pool.reduce(Tracer.max, x)


# With a rule of its own, only a derivative has to look for the place of each maximum.
_window_max = custom_vjp(_largest, nondiff_argnums=[0])


def _window_max_forward(pool: _Pool, x: Tracer) -> tuple[Tracer, tuple[Tracer, Tracer]]:
    largest = _window_max(pool, x)
    return largest, (x, largest)


def _window_max_backward(pool: _Pool, saved: tuple[Tracer, Tracer], g: Tracer) -> tuple[Tracer]:
    x, largest = saved
    if all(step >= size for size, step in zip(*pool, strict=True)) or largest.shape[-2:] == (1, 1):
        return (_send_to_earliest(pool, x, largest, g),)
    # Windows that overlap share the search of each row.
    across = _Pool((1, pool.size[1]), (1, pool.steps[1]))
    down = _Pool((pool.size[0], 1), (pool.steps[0], 1))
    of_rows = lift(across.windows(x).max((-3, -1)))
    return (_send_to_earliest(across, x, of_rows, _send_to_earliest(down, of_rows, largest, g)),)


_window_max.defvjp(_window_max_forward, _window_max_backward)


@operation
def max_pool(
    x: ArrayLike, size: ShapeLike, stride: ShapeLike | None = None, padding: Padding = 0
) -> Array:
    """The maximum of each window; `stride` is `size` by default. Ties go to the earliest entry."""
    x = lift(x)
    least = -math.inf if is_float(x.dtype) else 0 if x.dtype == BOOL else np.iinfo(x.dtype).min
    pool, padded = _prepare_pool(x, size, stride, padding, fill=least)
    if pool.is_small:
        return _earliest_max(_earliest_max(pool.windows(padded), -1), -2)
    return lift(_window_max(pool, padded)) if is_float(x.dtype) else _largest(pool, padded)


@operation
def avg_pool(
    x: ArrayLike, size: ShapeLike, stride: ShapeLike | None = None, padding: Padding = 0
) -> Array:
    """The mean of each window, in which padding counts as zeros."""
    pool, padded = _prepare_pool(lift(x), size, stride, padding, fill=0)
    if pool.is_small or not is_float(padded.dtype):
        return pool.windows(padded).mean((-3, -1))
    sums = pool.reduce(Tracer.sum, widen(padded))
    return cast(sums / math.prod(pool.size), padded.dtype)
