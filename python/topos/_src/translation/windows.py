"""Convolutions and pools over any number of axes, which come after a batch and channels."""

import math
from collections.abc import Callable, Sequence

from topos import _core
from topos._src.core.host import DType, Shape
from topos._src.core.tracer import ArrayLike, Tracer
from topos._src.core.tracing import current, lift, trace_closure
from topos._src.nn.convolutions import conv2d
from topos._src.nn.pools import max_pool
from topos._src.numpy.indexing import take_along_axis
from topos._src.numpy.ops import fold, narrow, unfold
from topos._src.numpy.promotion import cast, permuted, reshaped, widen
from topos._src.numpy.shapes import pad

# What comes before and after the entries of each axis. A negative number cuts entries off.
Margins = Sequence[tuple[int, int]]


def pull_back_once(
    function: Callable[..., ArrayLike], at: Sequence[Tracer], seed: Tracer
) -> list[Tracer]:
    """The cotangent of each argument of `function`, which has one result."""
    closure = trace_closure("transposed", at, lambda xs: function(*xs), differentiates=True)
    return closure.request(_core.Mode.VJP, at, list(range(len(at))), [seed])[1]


def transpose_linear(function: Callable[[Tracer], ArrayLike], shape: Shape, seed: Tracer) -> Tracer:
    """Applies the transpose of a linear `function`, whose argument has `shape`."""
    return pull_back_once(function, [current().full(seed.dtype, shape, 0)], seed)[0]


def surround(x: Tracer, margins: Margins, fill: ArrayLike = 0) -> Tracer:
    """Pads or cuts the last axes of `x`."""
    every = [(0, 0)] * (x.ndim - len(margins)) + list(margins)
    if not x.ndim:
        return x
    x = lift(pad(x, [(max(low, 0), max(high, 0)) for low, high in every], constant_values=fill))
    for axis, (low, high) in enumerate(every):
        if min(low, high) < 0:
            x = lift(narrow(x, axis, max(-low, 0), x.shape[axis] + min(low, 0) + min(high, 0)))
    return x


def spread_out(x: Tracer, axis: int, step: int) -> Tracer:
    """Puts `step - 1` zeros between the entries of `axis`."""
    if step == 1 or x.shape[axis] < 2:
        return x
    windows = reshaped(x, (*x.shape[: axis + 1], 1, *x.shape[axis + 1 :]))
    return lift(fold(windows, axis, 1, step, 1, (x.shape[axis] - 1) * step + 1))


def gather_windows(
    x: Tracer, sizes: Sequence[int], strides: Sequence[int], dilations: Sequence[int]
) -> Tracer:
    """The last axes become the windows' places, and then the places within a window."""
    first = x.ndim - len(sizes)
    for position, window in enumerate(zip(sizes, strides, dilations, strict=True)):
        x = lift(unfold(x, first + 2 * position, *window))
    return permuted(x, [*range(first), *range(first, x.ndim, 2), *range(first + 1, x.ndim, 2)])


def convolve(
    x: Tracer,
    w: Tracer,
    strides: Sequence[int],
    margins: Margins,
    dilations: Sequence[int],
    groups: int,
    bias: Tracer | None = None,
) -> Tracer:
    """Correlates `x` with `w` of [outputs, channels / groups, ...]."""
    rank = len(strides)
    if rank < 2:
        x, w = (reshaped(a, (*a.shape[:2], 1, *a.shape[2:])) for a in (x, w))
        y = convolve(x, w, [1, *strides], [(0, 0), *margins], [1, *dilations], groups, bias)
        return y.squeeze(2)
    if rank == 2:
        if all(low == high >= 0 for low, high in margins):
            return lift(conv2d(x, w, bias, strides, [low for low, _ in margins], dilations, groups))
        return lift(conv2d(surround(x, margins), w, bias, strides, 0, dilations, groups))

    windows = gather_windows(surround(widen(x), margins), w.shape[2:], strides, dilations)
    batch, places, taps = len(x), windows.shape[2 : 2 + rank], math.prod(w.shape[2:])
    pixels, channels = math.prod(places), w.shape[1]
    patches = windows.reshape(batch, groups, channels, pixels, taps).transpose(1, 0, 3, 4, 2)
    filters = widen(w).reshape(groups, -1, channels, taps).transpose(0, 3, 2, 1)
    depth = taps * channels
    y = patches.reshape(groups, batch * pixels, depth) @ filters.reshape(groups, depth, -1)
    y = y.reshape(groups, batch, pixels, -1).transpose(1, 0, 3, 2).reshape(batch, len(w), *places)
    return cast(y if bias is None else y + widen(bias).reshape(-1, *[1] * rank), x.dtype)


def convolve_transposed(
    x: Tracer,
    w: Tracer,
    strides: Sequence[int],
    margins: Margins,
    dilations: Sequence[int],
    groups: int,
) -> Tracer:
    """The transpose of `convolve`, for `w` of [channels, outputs / groups, ...]."""
    axes = zip(x.shape[2:], w.shape[2:], strides, dilations, margins, strict=True)
    extents = [(n - 1) * step + (k - 1) * gap + 1 - sum(margin) for n, k, step, gap, margin in axes]
    shape = (len(x), w.shape[1] * groups, *extents)
    return transpose_linear(lambda y: convolve(y, w, strides, margins, dilations, groups), shape, x)


def find_least(dtype: DType) -> float:
    if dtype.kind in "iu":
        return -(2 ** (8 * dtype.itemsize - 1)) if dtype.kind == "i" else 0
    return False if dtype.kind == "b" else -math.inf


def list_taps(
    x: Tracer, sizes: Sequence[int], strides: Sequence[int], dilations: Sequence[int]
) -> Tracer:
    """As `gather_windows`, with the places within a window as one last axis."""
    windows = gather_windows(x, sizes, strides, dilations)
    return reshaped(windows, (*windows.shape[: x.ndim], math.prod(sizes)))


def pool_maxima(
    x: Tracer,
    sizes: Sequence[int],
    strides: Sequence[int],
    margins: Margins,
    dilations: Sequence[int],
) -> Tracer:
    """The maximum of each window of the last axes. A tie's gradient goes to its first entry."""
    is_plain = x.ndim == 4 and len(sizes) == 2 and max(dilations) == 1
    if is_plain and all(
        0 <= low == high <= n // 2 for (low, high), n in zip(margins, sizes, strict=True)
    ):
        return lift(max_pool(x, sizes, strides, [low for low, _ in margins]))
    x = surround(x, margins, find_least(x.dtype))
    if is_plain:
        return lift(max_pool(x, sizes, strides))
    taps = list_taps(x, sizes, strides, dilations)
    return lift(take_along_axis(taps, taps.argmax(-1, keepdims=True))).squeeze(-1)


def pool_sums(
    x: Tracer,
    sizes: Sequence[int],
    strides: Sequence[int],
    margins: Margins,
    dilations: Sequence[int],
) -> Tracer:
    """The sum of each window of the last axes."""
    x = surround(x, margins)
    for axis, window in enumerate(zip(sizes, strides, dilations, strict=True), x.ndim - len(sizes)):
        if window[:2] != (1, 1):
            x = lift(unfold(x, axis, *window)).sum(axis + 1)
    return x
