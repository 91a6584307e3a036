"""Convolutions and pools, and the forms that JAX gives their derivatives."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from topos._src.core.host import F64, is_float, widened
from topos._src.core.tracer import Array, Tracer
from topos._src.core.tracing import lift
from topos._src.jax.rules.shapes import pad
from topos._src.jax.translate import rule
from topos._src.numpy.arrangements import flip
from topos._src.numpy.indexing import take_along_axis
from topos._src.numpy.promotion import cast, permuted, reversed_order, widen
from topos._src.translation import windows
from topos._src.translation.windows import Margins, pull_back_once

Numbers = Sequence[int]


def _swap_groups(w: Tracer, groups: int) -> Tracer:
    """From [outputs, channels / groups, ...] to [channels, outputs / groups, ...]."""
    outputs, channels, *taps = w.shape
    swapped = w.reshape(groups, outputs // groups, channels, *taps).swapaxes(1, 2)
    return swapped.reshape(groups * channels, outputs // groups, *taps)


@rule("conv_general_dilated")
def _convolve(
    aval: Any,
    x: Tracer,
    w: Tracer,
    *,
    window_strides: Numbers,
    padding: Margins,
    lhs_dilation: Numbers,
    rhs_dilation: Numbers,
    dimension_numbers: Any,
    feature_group_count: int,
    batch_group_count: int,
) -> Array | int:
    dtype = widened(aval.dtype) if is_float(aval.dtype) else F64
    x, w = (
        permuted(cast(a, dtype), order) for a, order in zip((x, w), dimension_numbers, strict=False)
    )
    shape, groups = (
        tuple(aval.shape[axis] for axis in dimension_numbers.out_spec),
        feature_group_count,
    )
    is_spread = max(lhs_dilation, default=1) > 1
    if not x.size or not w.size:
        return 0
    if batch_group_count > 1:
        groups = batch_group_count
        x = x.reshape(groups, -1, *x.shape[1:]).swapaxes(0, 1).reshape(shape[0], -1, *x.shape[2:])

    if is_spread and max(window_strides) == 1:
        # This is an input's gradient. As a transpose, it multiplies none of the zeros between.
        spans = [(size - 1) * gap for size, gap in zip(w.shape[2:], rhs_dilation, strict=True)]
        margins = [
            (span - low, span - high) for span, (low, high) in zip(spans, padding, strict=True)
        ]
        taps = _swap_groups(lift(flip(w, range(2, w.ndim))), groups)
        y = windows.convolve_transposed(x, taps, lhs_dilation, margins, rhs_dilation, groups)
    else:
        x = pad(x, 0, [(0, 0, 0)] * 2 + [(0, 0, step - 1) for step in lhs_dilation])
        y = windows.convolve(x, w, window_strides, padding, rhs_dilation, groups)
    return permuted(y, np.argsort(dimension_numbers.out_spec).tolist())


class _Pool:
    """Windows over some axes of an operand. Those go last, after a batch and channels."""

    def __init__(
        self, sizes: Numbers, strides: Numbers, margins: Margins, dilations: Numbers | None
    ) -> None:
        every = list(
            zip(sizes, strides, map(tuple, margins), dilations or [1] * len(sizes), strict=True)
        )
        axes = [axis for axis, window in enumerate(every) if window[:3] != (1, 1, (0, 0))] or [
            len(every) - 1
        ]
        self._order = [axis for axis in range(len(every)) if axis not in axes] + axes
        self.options = tuple(zip(*(every[axis] for axis in axes), strict=True))

    def enter(self, x: Tracer) -> Tracer:
        return permuted(x, self._order)

    def leave(self, y: Array) -> Tracer:
        return permuted(lift(y), np.argsort(self._order).tolist())

    def find_maxima(self, x: Tracer) -> Tracer:
        return self.leave(windows.pool_maxima(self.enter(x), *self.options))


def _define_pool(name: str) -> None:
    def apply(
        aval: Any,
        x: Tracer,
        *,
        window_dimensions: Numbers,
        window_strides: Numbers,
        padding: Margins,
        base_dilation: Numbers,
        window_dilation: Numbers,
    ) -> Tracer:
        pool = _Pool(window_dimensions, window_strides, padding, window_dilation)
        gaps = [(0, 0, step - 1) for step in base_dilation]
        if name == "sum":
            x = pad(widen(x) if is_float(x.dtype) else x, 0, gaps)
            return pool.leave(windows.pool_sums(pool.enter(x), *pool.options))
        x = reversed_order(x) if name == "min" else x
        y = pool.find_maxima(pad(x, cast(windows.find_least(x.dtype), x.dtype), gaps))
        return reversed_order(y) if name == "min" else y

    rule(f"reduce_window_{name}")(apply)


for _name in ("sum", "max", "min"):
    _define_pool(_name)


def _orient(x: Tracer, select_prim: Any) -> Tracer:
    if select_prim.name not in ("ge", "le"):
        raise NotImplementedError(f"the choice {select_prim.name}")
    return x if select_prim.name == "ge" else -x


@rule("select_and_scatter_add")
def _pull_back_pool(
    aval: Any,
    seed: Tracer,
    x: Tracer,
    *,
    select_prim: Any,
    window_dimensions: Numbers,
    window_strides: Numbers,
    padding: Margins,
) -> Tracer:
    pool = _Pool(window_dimensions, window_strides, padding, None)
    return pull_back_once(pool.find_maxima, [_orient(x, select_prim)], seed)[0]


@rule("select_and_gather_add")
def _push_forward_pool(
    aval: Any,
    tangent: Tracer,
    x: Tracer,
    *,
    select_prim: Any,
    window_dimensions: Numbers,
    window_strides: Numbers,
    padding: Margins,
    base_dilation: Numbers,
    window_dilation: Numbers,
) -> Tracer:
    pool = _Pool(window_dimensions, window_strides, padding, window_dilation)
    sizes, strides, margins, dilations = pool.options

    def list_taps(x: Tracer, fill: float) -> Tracer:
        x = pad(x, cast(fill, x.dtype), [(0, 0, step - 1) for step in base_dilation])
        return windows.list_taps(
            windows.surround(pool.enter(x), margins, fill), sizes, strides, dilations
        )

    best = list_taps(_orient(x, select_prim), -np.inf).argmax(-1, keepdims=True)
    return pool.leave(take_along_axis(list_taps(tangent, 0), best).squeeze(-1))
