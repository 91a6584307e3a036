"""Convolutions and pools."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from topos._src.core.host import I64, HostArray, is_float
from topos._src.core.tracer import Array, Tracer
from topos._src.core.tracing import lift, lift_fixed
from topos._src.nn.pools import avg_pool
from topos._src.numpy.elementwise import where
from topos._src.numpy.indexing import take, take_along_axis
from topos._src.numpy.promotion import expand
from topos._src.numpy.shapes import arange
from topos._src.torch.rules.registry import Call, rule, to
from topos._src.translation import windows
from topos._src.translation.formulas import detach, divide_towards_zero
from topos._src.translation.windows import pull_back_once, transpose_linear

Numbers = Sequence[int]


def _per_axis(rank: int, *lists: Numbers) -> list[list[int]]:
    """One number stands for all axes."""
    return [list(x) * (rank // len(x)) if isinstance(x, Sequence) else [x] * rank for x in lists]


def _get_rank(call: Call) -> int:
    """The 2 of "max_pool2d"."""
    return int(next(filter(str.isdigit, call.node.target.__name__)))


@rule("convolution")
def _convolve(call: Call, x: Tracer, w: Tracer, bias: Tracer | None, *options: Any) -> Tracer:
    strides, padding, dilations, is_transposed, extra, groups = options
    strides, padding, dilations, extra = _per_axis(x.ndim - 2, strides, padding, dilations, extra)
    if not is_float(x.dtype) or not x.size or not w.size:
        raise NotImplementedError("it has integers, or an empty operand")
    x, w, bias = call.widen(x), call.widen(w), None if bias is None else call.widen(bias)
    if not is_transposed:
        return windows.convolve(x, w, strides, [(n, n) for n in padding], dilations, groups, bias)
    margins = [(n, n - more) for n, more in zip(padding, extra, strict=True)]
    y = windows.convolve_transposed(x, w, strides, margins, dilations, groups)
    return y if bias is None else y + bias.reshape(-1, *[1] * len(strides))


@rule("convolution_backward")
def _pull_back_convolution(
    call: Call, seed: Tracer, x: Tracer, w: Tracer, _: Any, *options: Any
) -> list[Any]:
    seed = call.widen(seed)
    return [
        lambda: transpose_linear(
            lambda x: _convolve(call, x, w, None, *options[:-1]), x.shape, seed
        ),
        lambda: transpose_linear(
            lambda w: _convolve(call, x, w, None, *options[:-1]), w.shape, seed
        ),
        lambda: seed.sum([0, *range(2, seed.ndim)]),
    ]


def _fit_margins(x: Tracer, shape: Numbers, *options: Numbers) -> list[tuple[int, int]]:
    """The margins that give a result of `shape`. Rounding the count up makes the last longer."""
    rank = len(options[0])
    return [
        (low, max(low, (count - 1) * step + (size - 1) * gap + 1 - extent - low))
        for extent, count, size, step, low, gap in zip(
            x.shape[-rank:], shape[-rank:], *options, strict=True
        )
    ]


def _find_maxima(x: Tracer, shape: Numbers, rank: int, *options: Numbers) -> list[Any]:
    sizes, strides, padding, dilations = _per_axis(
        rank, options[0], options[1] or options[0], *options[2:4]
    )
    margins = _fit_margins(x, shape, sizes, strides, padding, dilations)

    def find_places() -> Array:
        def list_taps(x: Tracer, fill: float) -> Tracer:
            return windows.list_taps(windows.surround(x, margins, fill), sizes, strides, dilations)

        extents = x.shape[-rank:]
        places = list_taps(lift(arange(math.prod(extents), dtype=I64)).reshape(extents), -1)
        taps = list_taps(detach(x), windows.find_least(x.dtype))
        # The first maximum wins, but a later NaN takes over, and padding never does.
        beyond = math.prod(extents)
        first = where((taps == taps.max(-1, keepdims=True)) & (places >= 0), places, beyond).min(-1)
        return where(first == beyond, where(taps != taps, places, 0).max(-1), first)

    images = x.reshape((1,) * (rank + 2 - x.ndim) + x.shape)
    return [lambda: windows.pool_maxima(images, sizes, strides, margins, dilations), find_places]


@rule("max_pool2d_with_indices", "max_pool3d_with_indices")
def _max_pool(call: Call, x: Tracer, *options: Any) -> list[Any]:
    return _find_maxima(x, call.shape, _get_rank(call), *options)


@rule("max_pool2d_with_indices_backward", "max_pool3d_with_indices_backward")
def _pull_back_max_pool(call: Call, seed: Tracer, x: Tracer, *options: Any) -> Tracer:
    def pool(x: Tracer) -> Array:
        return lift(_find_maxima(x, seed.shape, _get_rank(call), *options)[0]()).reshape(seed.shape)

    return pull_back_once(pool, [detach(x)], seed)[0]


def _average(call: Call, x: Tracer, shape: Numbers, *options: Any) -> Array:
    rank, (counts_padding, divisor) = _get_rank(call), options[4:]
    sizes, strides, padding = _per_axis(rank, options[0], options[1] or options[0], options[2])
    ones = [1] * rank
    margins = _fit_margins(x, shape, sizes, strides, padding, ones)
    counts = np.ones(())
    for extent, count, size, step, low in zip(
        x.shape[-rank:], shape[-rank:], sizes, strides, padding, strict=True
    ):
        starts, margin = np.arange(count) * step - low, low if counts_padding else 0
        counts = counts[..., None] * (
            np.minimum(starts + size, extent + margin) - np.maximum(starts, -margin)
        )
    is_even = divisor is None and (counts == math.prod(sizes)).all()
    if is_even and rank == 2 and x.ndim == 4 and is_float(x.dtype):
        return avg_pool(x, sizes, strides, padding)
    sums = windows.pool_sums(x, sizes, strides, margins, ones)
    shares = to(divisor or lift_fixed(counts), sums.dtype)
    return sums / shares if is_float(x.dtype) else divide_towards_zero(sums, shares)


rule("avg_pool2d", "avg_pool3d")(
    lambda call, x, *options: _average(call, call.widen(x), call.shape, *options)
)


@rule("avg_pool2d_backward", "avg_pool3d_backward")
def _pull_back_average(call: Call, seed: Tracer, x: Tracer, *options: Any) -> Tracer:
    return transpose_linear(
        lambda x: _average(call, x, seed.shape, *options), x.shape, call.widen(seed)
    )


def _list_bins(extent: int, count: int) -> tuple[HostArray, HostArray]:
    """The places in each bin of an adaptive pool, and which of them are not repeats of its last."""
    starts, ends = np.arange(count) * extent // count, -(np.arange(1, count + 1) * -extent // count)
    places = starts[:, None] + np.arange((ends - starts).max())
    return np.minimum(places, ends[:, None] - 1), places < ends[:, None]


def _adapt_average(x: Tracer, counts: Numbers) -> Tracer:
    for axis, count in enumerate(counts, x.ndim - len(counts)):
        extent, after = x.shape[axis], x.shape[axis + 1 :]
        if extent % count == 0:
            x = x.reshape(*x.shape[:axis], count, extent // count, *after).mean(axis + 1)
            continue
        places, is_own = _list_bins(extent, count)
        mask = lift_fixed(is_own.reshape(is_own.shape + (1,) * len(after)))
        sums = where(mask, take(x, lift_fixed(places), axis), 0).sum(axis + 1)
        x = lift(sums / to(mask.sum(1), x.dtype))
    return x


@rule("_adaptive_avg_pool2d", "_adaptive_avg_pool3d")
def _adaptive_average(call: Call, x: Tracer, counts: Numbers) -> Tracer:
    return _adapt_average(call.widen(x), call.shape[-_get_rank(call) :])


@rule("_adaptive_avg_pool2d_backward", "_adaptive_avg_pool3d_backward")
def _pull_back_adaptive(call: Call, seed: Tracer, x: Tracer) -> Tracer:
    counts = seed.shape[-_get_rank(call) :]
    return transpose_linear(lambda x: _adapt_average(x, counts), x.shape, call.widen(seed))


@rule("adaptive_max_pool2d", "adaptive_max_pool3d")
def _adaptive_maximum(call: Call, x: Tracer, counts: Numbers) -> list[Any]:
    rank = _get_rank(call)
    places = to(0, I64)
    for position, (extent, count) in enumerate(
        zip(x.shape[-rank:], call.shape[-rank:], strict=True)
    ):
        shape = [1] * 2 * rank
        bins = _list_bins(extent, count)[0]
        shape[position], shape[rank + position] = bins.shape
        places = places * extent + lift_fixed(bins.reshape(shape))
    places = places.reshape(*call.shape[-rank:], -1)
    taps = lift(take(x.reshape(*x.shape[:-rank], -1), places, -1))
    best = taps.argmax(-1, keepdims=True)
    return [
        lambda chosen=y: take_along_axis(chosen, best) for y in (taps, expand(places, taps.shape))
    ]
