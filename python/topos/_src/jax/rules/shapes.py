"""Primitives that make arrays, view them or put them together."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from topos._src.core.host import BOOL, I32, I64
from topos._src.core.tracer import Array, Tracer
from topos._src.core.tracing import lift, lift_fixed
from topos._src.jax.translate import Zero, rule
from topos._src.numpy import arrangements, shapes
from topos._src.numpy.elementwise import where
from topos._src.numpy.ops import narrow
from topos._src.numpy.promotion import cast, reshaped
from topos._src.translation.windows import spread_out, surround

rule("empty", "empty2", "zeros_like")(lambda aval, *model, **hints: 0)
rule("squeeze")(lambda aval, x, *, dimensions: reshaped(x, aval.shape))
rule("transpose")(lambda aval, x, *, permutation: x.transpose(permutation))
rule("rev")(lambda aval, x, *, dimensions: arrangements.flip(x, dimensions))
rule("tile")(lambda aval, x, *, reps: arrangements.tile(x, reps))
rule("concatenate")(lambda aval, *parts, dimension: shapes.concatenate(parts, dimension))
rule("stack")(lambda aval, *parts, axis: shapes.stack(parts, axis))
rule("unstack")(lambda avals, x, *, axis: list(shapes.moveaxis(x, axis, 0)))


@rule("broadcast_in_dim")
def _broadcast(aval: Any, x: Tracer, *, broadcast_dimensions: Sequence[int]) -> Tracer:
    extents = dict(zip(broadcast_dimensions, x.shape, strict=True))
    return reshaped(x, [extents.get(axis, 1) for axis in range(aval.ndim)])


@rule("reshape")
def _reshape(aval: Any, x: Tracer, *, dimensions: Sequence[int] | None) -> Tracer:
    return reshaped(x if dimensions is None else x.transpose(dimensions), aval.shape)


@rule("iota")
def _iota(aval: Any, *, dimension: int) -> Tracer:
    count = aval.shape[dimension]
    steps = lift(shapes.arange(count, dtype=I32 if count < 2**31 else I64))
    return cast(steps, aval.dtype).reshape(count, *[1] * (aval.ndim - dimension - 1))


@rule("slice")
def _slice(aval: Any, x: Tracer, *, start_indices: Any, limit_indices: Any, strides: Any) -> Tracer:
    return x[tuple(map(slice, start_indices, limit_indices, strides or [1] * x.ndim))]


@rule("split")
def _split(avals: Any, x: Tracer, *, sizes: Sequence[int], axis: int) -> list[Array]:
    starts = itertools.accumulate(sizes, initial=0)
    return [narrow(x, axis, *part) for part in zip(starts, sizes, strict=False)]


def pad(x: Tracer, fill: Tracer | int, layout: Sequence[tuple[int, int, int]]) -> Tracer:
    """For each axis, `layout` counts the entries to put before, after and between."""
    for axis, (_, _, gap) in enumerate(layout):
        x = spread_out(cast(x, I32) if x.dtype == BOOL and gap else x, axis, gap + 1)
        if gap and isinstance(fill, Tracer):
            is_own = (np.arange(x.shape[axis]) % (gap + 1) == 0).reshape(
                -1, *[1] * (x.ndim - axis - 1)
            )
            x = lift(where(lift_fixed(is_own), x, cast(fill, x.dtype)))
    return surround(x, [(low, high) for low, high, _ in layout], fill)


@rule("pad")
def _pad(aval: Any, x: Tracer, fill: Tracer, *, padding_config: Any) -> Tracer:
    return pad(x, 0 if isinstance(fill, Zero) else fill, padding_config)
