"""Convolution and pooling, on images of [batch, channels, height, width].

A size, stride, padding or dilation is one integer, or a pair for the height and the width. Padding
may also be "valid", which is none, or "same", which gives ceil(extent / stride) windows and puts an
odd zero last.
"""

import functools
import math
from typing import Literal, TypeAlias

import numpy as np

from topos._src.core.axes import ShapeLike, to_shape
from topos._src.core.eager import operation
from topos._src.core.host import BOOL, Shape, is_float
from topos._src.core.tracer import Array, ArrayLike, Tracer
from topos._src.core.tracing import lift
from topos._src.numpy.elementwise import maximum
from topos._src.numpy.ops import narrow, unfold
from topos._src.numpy.promotion import cast, to_float, widen
from topos._src.numpy.shapes import moveaxis, pad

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


def _windows(
    x: Tracer,
    size: Shape,
    stride: ShapeLike,
    padding: Padding,
    dilation: ShapeLike = 1,
    fill: float = 0,
) -> Tracer:
    """[..., height, width] becomes [..., rows, size[0], columns, size[1]]."""
    steps, gaps = to_pair("stride", stride), to_pair("dilation", dilation)
    extents, spans = (0, 0, *x.shape)[-2:], [gaps[i] * (size[i] - 1) + 1 for i in (0, 1)]
    margins = [_margins(padding, i, extents[i], spans[i], steps[i]) for i in (0, 1)]
    if x.ndim < 2 or any(spans[i] > extents[i] + sum(margins[i]) for i in (0, 1)):
        raise ValueError(
            f"a window of {size} with dilation {gaps} does not fit {x.shape} with padding {padding}"
        )
    widths = [(0, 0)] * (x.ndim - 2) + margins
    rows = unfold(pad(x, widths, constant_values=fill), -2, size[0], steps[0], gaps[0])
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
    if b is not None and x.dtype.itemsize == 2 and x.dtype == w.dtype == lift(b).dtype:
        wide = conv2d(widen(x), widen(w), widen(lift(b)), stride, padding, dilation, groups)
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


def _pool_windows(
    x: Tracer, size: ShapeLike, stride: ShapeLike | None, padding: Padding, fill: float
) -> Tracer:
    extents, amounts = to_pair("size", size), to_padding(padding)
    if amounts != "same" and any(2 * p > n for p, n in zip(amounts, extents, strict=True)):
        raise ValueError(f"padding {padding} is more than half of the pool size {size}")
    return _windows(x, extents, size if stride is None else stride, padding, fill=fill)


def _earliest_max(x: Tracer, axis: int) -> Tracer:
    """Unlike `max`, a chain of `maximum` gives a tie's whole gradient to its first entry."""
    entries = [narrow(x, axis, offset, 1).squeeze(axis) for offset in range(x.shape[axis])]
    return lift(functools.reduce(maximum, entries))


@operation
def max_pool(
    x: ArrayLike, size: ShapeLike, stride: ShapeLike | None = None, padding: Padding = 0
) -> Array:
    """The maximum of each window; `stride` is `size` by default. Ties go to the earliest entry."""
    x = lift(x)
    least = -math.inf if is_float(x.dtype) else 0 if x.dtype == BOOL else np.iinfo(x.dtype).min
    windows = _pool_windows(x, size, stride, padding, fill=least)
    return _earliest_max(_earliest_max(windows, -1), -2)


@operation
def avg_pool(
    x: ArrayLike, size: ShapeLike, stride: ShapeLike | None = None, padding: Padding = 0
) -> Array:
    """The mean of each window, in which padding counts as zeros."""
    return _pool_windows(lift(x), size, stride, padding, fill=0).mean((-3, -1))
