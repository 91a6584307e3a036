"""Convolution and pooling, on images of [batch, channels, height, width].

A size, stride, padding or dilation is one integer, or a pair for the height and the width. Padding
may also be "valid", which is none, or "same", which gives ceil(extent / stride) windows and puts an
odd zero last.
"""

import functools
import math
from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from topos._src.core.axes import ShapeLike, to_shape
from topos._src.core.eager import operation
from topos._src.core.host import BOOL, Shape, is_float
from topos._src.core.tracer import Array, ArrayLike, Tracer
from topos._src.core.tracing import lift
from topos._src.numpy.elementwise import maximum, where
from topos._src.numpy.ops import fold, narrow, unfold
from topos._src.numpy.promotion import cast, to_float, widen
from topos._src.numpy.shapes import arange, moveaxis, pad
from topos._src.transforms.custom import custom_vjp

__all__ = ["avg_pool", "conv2d", "max_pool"]

Padding: TypeAlias = ShapeLike | Literal["same", "valid"]


def to_pair(name: str, value: ShapeLike, least: int = 1) -> Shape:
    numbers = () if isinstance(value, str) else to_shape(value)
    if len(numbers) not in (1, 2) or min(numbers) < least:
        raise ValueError(f"{name} must be one or two integers of at least {least}, not {value!r}")
    return (numbers[0], numbers[-1])


def to_padding(padding: Padding) -> Shape | Literal["same"]:
    if not isinstance(padding, str):
        return to_pair("padding", padding, least=0)
    if padding.lower() not in ("same", "valid"):
        raise ValueError(f'padding must be "same", "valid" or integers, not {padding!r}')
    return "same" if padding.lower() == "same" else (0, 0)


def _margins(padding: Padding, axis: int, extent: int, span: int, step: int) -> tuple[int, int]:
    amounts = to_padding(padding)
    if amounts != "same":
        return amounts[axis], amounts[axis]
    total = max((extent - 1) // step * step + span - extent, 0)
    return total // 2, total - total // 2


def _padded(
    x: Tracer, size: Shape, steps: Shape, padding: Padding, gaps: Shape = (1, 1), fill: float = 0
) -> Tracer:
    extents, spans = (0, 0, *x.shape)[-2:], [gaps[i] * (size[i] - 1) + 1 for i in (0, 1)]
    margins = [_margins(padding, i, extents[i], spans[i], steps[i]) for i in (0, 1)]
    if x.ndim < 2 or any(spans[i] > extents[i] + sum(margins[i]) for i in (0, 1)):
        raise ValueError(
            f"a window of {size} with dilation {gaps} does not fit {x.shape} with padding {padding}"
        )
    return lift(pad(x, [(0, 0)] * (x.ndim - 2) + margins, constant_values=fill))


def _windows(
    x: Tracer, size: Shape, stride: ShapeLike, padding: Padding = 0, dilation: ShapeLike = 1
) -> Tracer:
    """[..., height, width] becomes [..., rows, size[0], columns, size[1]]."""
    steps, gaps = to_pair("stride", stride), to_pair("dilation", dilation)
    rows = unfold(_padded(x, size, steps, padding, gaps), -2, size[0], steps[0], gaps[0])
    return lift(unfold(rows, -1, size[1], steps[1], gaps[1]))


@operation
def conv2d(
    x: ArrayLike,
    w: ArrayLike,
    b: ArrayLike | None = None,
    stride: ShapeLike = 1,
    padding: Padding = 0,
    dilation: ShapeLike = 1,
    groups: int = 1,
) -> Array:
    """Correlates `x` with `w` of [outputs, channels / groups, height, width], and adds `b`."""
    x, w = to_float(x), to_float(w)
    if (
        x.ndim not in (3, 4)
        or w.ndim != 4
        or x.shape[-3] != w.shape[1] * groups
        or w.shape[0] % groups
    ):
        raise ValueError(f"conv2d: weights of {w.shape} in {groups} groups do not fit {x.shape}")
    if b is not None and lift(b).shape != w.shape[:1]:
        raise ValueError(f"conv2d: a bias of {lift(b).shape} does not fit weights of {w.shape}")
    if x.ndim == 3:
        return conv2d(x[None], w, b, stride, padding, dilation, groups)[0]
    if x.dtype.itemsize == 2 and x.dtype == w.dtype and (b is None or lift(b).dtype == x.dtype):
        # The gradient then sums its windows in float32 too, and stores none of them.
        bias = None if b is None else widen(lift(b))
        wide = conv2d(widen(x), widen(w), bias, stride, padding, dilation, groups)
        return cast(lift(wide), x.dtype)

    windows = _windows(x, w.shape[2:], stride, padding, dilation)
    batch, _, rows, height, columns, width = windows.shape
    outputs, depth = len(w), math.prod(w.shape[1:])
    # Channels go last in each patch, where they are contiguous in an image that a product made.
    if groups == 1:
        patches = windows.transpose(0, 2, 4, 3, 5, 1).reshape(-1, depth)
        y = patches @ w.transpose(2, 3, 1, 0).reshape(depth, outputs)
    else:
        windows = windows.reshape(batch, groups, w.shape[1], rows, height, columns, width)
        patches = windows.transpose(1, 0, 3, 5, 4, 6, 2).reshape(groups, -1, depth)
        filters = w.reshape(groups, -1, *w.shape[1:]).transpose(0, 3, 4, 2, 1)
        y = (patches @ filters.reshape(groups, depth, -1)).swapaxes(0, 1).reshape(-1, outputs)
    if b is not None:
        y = y + b
    return moveaxis(y.reshape(batch, rows, columns, outputs), -1, 1)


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
        return _windows(x, self.size, self.steps)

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
    return pool, _padded(x, pool.size, pool.steps, padding, fill=fill)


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
