"""Convolutions, on images of [batch, channels, height, width] and on sequences."""

import math

from topos import _core
from topos._src.core.axes import ShapeLike
from topos._src.core.eager import operation
from topos._src.core.extents import is_less, may_equal, may_match
from topos._src.core.tracer import Array, ArrayLike, Tracer
from topos._src.core.tracing import fit, lift
from topos._src.nn.functions import unify
from topos._src.nn.windows import (
    Padding,
    to_padding,
    to_pair,
    to_single,
)
from topos._src.numpy.ops import fold, narrow
from topos._src.numpy.promotion import cast, common_dtype, to_float, widen
from topos._src.numpy.shapes import pad

__all__ = ["conv1d", "conv2d", "conv_transpose1d", "conv_transpose2d"]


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
    x, w, *bias = unify("conv2d", to_float(x), to_float(w), b)
    steps, gaps = to_pair("stride", stride), to_pair("dilation", dilation)
    return _core.conv2d(x, w, bias[0] if bias else None, steps, to_padding(padding), gaps, groups)


@operation
def conv_transpose2d(
    x: ArrayLike,
    w: ArrayLike,
    b: ArrayLike | None = None,
    stride: ShapeLike = 1,
    padding: ShapeLike = 0,
    output_padding: ShapeLike = 0,
    dilation: ShapeLike = 1,
    groups: int = 1,
) -> Array:
    """The transpose of `conv2d`, for `w` of [channels, outputs / groups, height, width], plus `b`.

    `padding` is cut from both ends of each axis, and `output_padding` then lengthens it.
    """
    x, w = to_float(x), to_float(w)
    if (
        x.ndim not in (3, 4)
        or w.ndim != 4
        or not may_equal(x.shape[-3], len(w))
        or groups < 1
        or len(w) % groups
    ):
        raise ValueError(
            f"conv_transpose2d: weights of {w.shape} in {groups} groups do not fit {x.shape}"
        )
    outputs = groups * w.shape[1]
    if b is not None and not may_match(lift(b).shape, (outputs,)):
        raise ValueError(
            f"conv_transpose2d: a bias of {lift(b).shape} does not fit {outputs} outputs"
        )
    if x.ndim == 3:
        return conv_transpose2d(x[None], w, b, stride, padding, output_padding, dilation, groups)[0]
    steps, gaps = to_pair("stride", stride), to_pair("dilation", dilation)
    cuts, extras = to_pair("padding", padding, 0), to_pair("output_padding", output_padding, 0)
    spans = [(x.shape[i] - 1) * steps[i] + (w.shape[i] - 1) * gaps[i] + 1 for i in (-2, -1)]
    sizes = [spans[i] - 2 * cuts[i] + extras[i] for i in (0, 1)]
    if any(is_less(n, 1) for n in (*sizes, *x.shape[2:], *w.shape[2:])):
        raise ValueError(f"conv_transpose2d: a padding of {cuts} leaves nothing of {x.shape}")

    dtype = common_dtype("conv_transpose2d", [x, w] if b is None else [x, w, lift(b)])
    x = fit(x, (x.shape[0], len(w), *x.shape[2:]))
    (batch, channels, rows, columns), (height, width) = x.shape, w.shape[2:]
    depth = channels // groups
    pixels = widen(cast(x, dtype)).reshape(batch, groups, depth, rows * columns)
    filters = widen(cast(w, dtype)).reshape(groups, depth, math.prod(w.shape[1:]))
    patches = (filters.mT @ pixels).reshape(batch, outputs, height, width, rows, columns)
    y = fold(patches.transpose(0, 1, 4, 2, 5, 3), -1, width, steps[1], gaps[1], spans[1])
    y = fold(y, -2, height, steps[0], gaps[0], spans[0])
    y = pad(y, [(0, 0), (0, 0), *[(0, max(extras[i] - cuts[i], 0)) for i in (0, 1)]])
    y = lift(narrow(narrow(y, -2, cuts[0], sizes[0]), -1, cuts[1], sizes[1]))
    return cast(y if b is None else y + cast(lift(b), y.dtype)[:, None, None], dtype)


def _as_images(
    name: str, x: ArrayLike, w: ArrayLike, axis: int, groups: int
) -> tuple[Tracer, Tracer]:
    """A sequence is an image of one row. Its channels are `groups` times that `axis` of `w`."""
    x, w = lift(x), lift(w)
    if x.ndim not in (2, 3) or w.ndim != 3 or not may_equal(x.shape[-2], groups * w.shape[axis]):
        raise ValueError(f"{name}: weights of {w.shape} do not fit {x.shape}")
    return x[..., None, :], w[..., None, :]


@operation
def conv1d(
    x: ArrayLike,
    w: ArrayLike,
    b: ArrayLike | None = None,
    stride: ShapeLike = 1,
    padding: Padding = 0,
    dilation: ShapeLike = 1,
    groups: int = 1,
) -> Array:
    """`conv2d` on [batch, channels, length], with a `w` of [outputs, channels / groups, size]."""
    steps, gaps = (1, to_single("stride", stride)), (1, to_single("dilation", dilation))
    margins = padding if isinstance(padding, str) else (0, to_single("padding", padding, 0))
    images = _as_images("conv1d", x, w, 1, groups)
    return conv2d(*images, b, steps, margins, gaps, groups).squeeze(-2)


@operation
def conv_transpose1d(
    x: ArrayLike,
    w: ArrayLike,
    b: ArrayLike | None = None,
    stride: ShapeLike = 1,
    padding: ShapeLike = 0,
    output_padding: ShapeLike = 0,
    dilation: ShapeLike = 1,
    groups: int = 1,
) -> Array:
    """`conv_transpose2d` on [batch, channels, length]."""
    steps, gaps = (1, to_single("stride", stride)), (1, to_single("dilation", dilation))
    cuts = (0, to_single("padding", padding, 0))
    extras = (0, to_single("output_padding", output_padding, 0))
    images = _as_images("conv_transpose1d", x, w, 0, 1)
    return conv_transpose2d(*images, b, steps, cuts, extras, gaps, groups).squeeze(-2)
