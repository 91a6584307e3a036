"""Primitives that combine or order the entries along axes, and products."""

import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any

from topos._src.core.host import BOOL, F64, I64, is_float, widened
from topos._src.core.tracer import Array, Tracer
from topos._src.core.tracing import lift
from topos._src.jax.translate import rule
from topos._src.numpy import elementwise as ew, order, reductions
from topos._src.numpy.arrangements import flip
from topos._src.numpy.indexing import take_along_axis
from topos._src.numpy.ops import narrow
from topos._src.numpy.promotion import cast, merge_axes, permuted, reshaped, reversed_order, widen
from topos._src.numpy.shapes import concatenate
from topos._src.translation.windows import find_least

Combine = Callable[[Array, Array], Array]


def _widen(x: Tracer) -> Tracer:
    return widen(x) if is_float(x.dtype) else x


def _define(names: str, function: Callable[..., Array]) -> None:
    """Under `vmap`, a collective over its axis is a plain reduction."""

    def reduce(aval: Any, x: Tracer, *, axes: Sequence[Any]) -> Array:
        if not all(isinstance(axis, numbers.Integral) for axis in axes):
            raise NotImplementedError("an axis of devices")
        return function(_widen(x), axes) if axes else x

    rule(*names.split())(reduce)


def _find_maximum(x: Tracer, axes: Sequence[int]) -> Array:
    return x.max(axes) if x.size else cast(find_least(x.dtype), x.dtype)


_define("reduce_sum psum", reductions.sum)
_define("reduce_prod", order.prod)
_define("reduce_max pmax", _find_maximum)
_define(
    "reduce_min pmin", lambda x, axes: reversed_order(lift(_find_maximum(reversed_order(x), axes)))
)
rule("argmax")(lambda aval, x, *, axes: x.argmax(*axes))
rule("argmin")(lambda aval, x, *, axes: x.argmin(*axes))


def _accumulate(combine: Combine, x: Tracer, axis: int) -> Tracer:
    """In steps that double."""
    count = x.shape[axis]
    for step in (2**level for level in range((count - 1).bit_length())):
        later = combine(narrow(x, axis, 0, count - step), narrow(x, axis, step, count - step))
        x = lift(concatenate([narrow(x, axis, 0, step), later], axis))
    return x


def _define_bitwise(name: str, combine: Combine, on_booleans: Callable[..., Array]) -> None:
    def reduce(aval: Any, x: Tracer, *, axes: Sequence[int]) -> Array:
        if x.dtype == BOOL:
            return on_booleans(x, axes)
        if not x.size:
            return ~cast(0, x.dtype) if name == "reduce_and" else cast(0, x.dtype)
        lines, axis = merge_axes(x, list(axes))
        return narrow(_accumulate(combine, lines, axis), axis, lines.shape[axis] - 1, 1).squeeze(
            axis
        )

    rule(name)(reduce)


_define_bitwise("reduce_and", lambda a, b: a & b, reductions.all)
_define_bitwise("reduce_or", lambda a, b: a | b, reductions.any)
_define_bitwise("reduce_xor", lambda a, b: a ^ b, lambda x, axes: x.sum(axes) % 2)


def _define_running(name: str, function: Callable[[Tracer, int], Array]) -> None:
    def run(aval: Any, x: Tracer, *, axis: int, reverse: bool) -> Array:
        x = _widen(x)
        return flip(function(lift(flip(x, axis)), axis), axis) if reverse else function(x, axis)

    rule(name)(run)


# XLA adds in a tree, which drifts far less than one float32 after another would.
_define_running(
    "cumsum", lambda x, axis: order.cumsum(cast(x, F64) if is_float(x.dtype) else x, axis)
)
_define_running("cumprod", order.cumprod)
_define_running("cummax", lambda x, axis: _accumulate(ew.maximum, x, axis))
_define_running("cummin", lambda x, axis: _accumulate(ew.minimum, x, axis))
_define_running("cumlogsumexp", lambda x, axis: _accumulate(ew.logaddexp, x, axis))


@rule("sort")
def _sort(avals: Any, *operands: Tracer, dimension: int, num_keys: int) -> list[Any]:
    if len(operands) == 1:
        return [order.sort(operands[0], dimension)]
    # Each sort is stable, so the last one decides first.
    places = order.argsort(operands[num_keys - 1], dimension)
    for key in reversed(operands[: num_keys - 1]):
        again = order.argsort(take_along_axis(key, places, dimension), dimension)
        places = take_along_axis(places, again, dimension)
    return [lambda x=x: take_along_axis(x, places, dimension) for x in operands]


@rule("top_k")
def _top(avals: Any, x: Tracer, *, k: int, axis: int = -1) -> Sequence[Array]:
    return order.top_k(x, k, axis=axis)


@rule("dot_general")
def _contract(aval: Any, a: Tracer, b: Tracer, *, dimension_numbers: Any) -> Tracer:
    summed, batches = dimension_numbers
    dtype = widened(aval.dtype) if is_float(aval.dtype) else I64

    def to_matrices(x: Tracer, side: int) -> Tracer:
        own = [axis for axis in range(x.ndim) if axis not in (*summed[side], *batches[side])]
        groups = [*([axis] for axis in batches[side]), *((own, summed[0]), (summed[1], own))[side]]
        moved = permuted(cast(x, dtype), [axis for group in groups for axis in group])
        return reshaped(moved, [math.prod(x.shape[axis] for axis in group) for group in groups])

    left, right = to_matrices(a, 0), to_matrices(b, 1)
    return reshaped(left @ right if summed[0] else left * right, aval.shape)
