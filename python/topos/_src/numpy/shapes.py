"""Functions that make arrays, or rearrange their elements. Axes may be negative."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from topos._src.core.axes import ShapeLike, to_axes, to_axis, to_shape, to_sizes
from topos._src.core.eager import operation
from topos._src.core.extents import (
    Extent,
    is_dynamic,
    is_empty,
    is_less,
    is_size,
    larger,
    may_equal,
    may_match,
    same,
    to_size,
)
from topos._src.core.host import I32, I64
from topos._src.core.names import export_array_functions
from topos._src.core.tracer import Array, ArrayLike, Tracer
from topos._src.core.tracing import fit, lift, lift_fixed, record, require
from topos._src.core.trees import leaves
from topos._src.numpy.ops import narrow, pad_along
from topos._src.numpy.promotion import (
    adopt,
    broadcast_shapes,
    cast,
    common_dtype,
    default_dtype,
    expand,
    may_broadcast,
    permuted,
    reshaped,
    strengthen,
    to_operand,
)
from topos._src.numpy.subscripts import to_span


@operation
def asarray(x: ArrayLike, dtype: DTypeLike | None = None) -> Array:
    """`x` as a traced value, or outside a trace as a copy that is aligned for vector code."""
    if isinstance(x, list | tuple) and any(isinstance(leaf, Tracer | Extent) for leaf in leaves(x)):
        x = stack([asarray(row) if isinstance(row, list | tuple) else row for row in x])
    value = lift(x)
    return strengthen(value if dtype is None else cast(value, np.dtype(dtype)))


@operation
def full(shape: ShapeLike, fill_value: ArrayLike, dtype: DTypeLike | None = None) -> Array:
    """An array of `fill_value`. A Python float gives float32, and an integer int32."""
    value = to_operand(fill_value)
    typed = adopt(value, default_dtype(value) if dtype is None else np.dtype(dtype))
    return broadcast_to(typed, shape)


def zeros(shape: ShapeLike, dtype: DTypeLike = np.float32) -> Array:
    """An array of 0."""
    return full(shape, 0, dtype)


def ones(shape: ShapeLike, dtype: DTypeLike = np.float32) -> Array:
    """An array of 1."""
    return full(shape, 1, dtype)


@operation
def zeros_like(x: ArrayLike) -> Array:
    """An array of 0 with the shape and type of `x`."""
    return zeros(lift(x).shape, lift(x).dtype)


@operation
def ones_like(x: ArrayLike) -> Array:
    """An array of 1 with the shape and type of `x`."""
    return ones(lift(x).shape, lift(x).dtype)


def _dynamic_range(bounds: Sequence[Any], dtype: DTypeLike | None) -> Tracer:
    if not all(map(is_size, bounds)) or is_dynamic(*bounds[2:]) or len(bounds) > 3:
        raise TypeError(
            f"arange with a dynamic extent takes integers and a constant step, not {bounds}"
        )
    given = [0, *bounds] if len(bounds) == 1 else bounds
    start, stop, step = (*map(to_size, given), 1)[:3]
    count = larger((stop - start + step + (-1 if step > 0 else 1)) // step, 0)
    x = record("iota", extent=count, element_type=I64)
    x = x if step == 1 else x * step
    x = x if same(start, 0) else x + start
    if dtype is None:
        for bound in (start, stop):
            message = f"the bound {bound} of arange does not fit int32; pass dtype=np.int64"
            require(-(2**31), bound, message)
            require(bound, 2**31 - 1, message)
    return cast(x, I32 if dtype is None else np.dtype(dtype))


@operation
def arange(*bounds: float, dtype: DTypeLike | None = None) -> Array:
    """As NumPy's, for bounds that are not traced, but of float32, or of int32 if that fits."""
    if is_dynamic(*bounds):
        return _dynamic_range(bounds, dtype)
    whole = [int(n) for n in bounds if isinstance(n, int | np.integer) and -(2**63) <= n < 2**63]
    if len(whole) == len(bounds) and (steps := range(*whole)):
        x = record("iota", extent=len(steps), element_type=I64)
        if steps != range(len(steps)):
            x = x * steps.step + steps.start
        fits = all(-(2**31) <= n < 2**31 for n in (steps[0], steps[-1]))
        return cast(x, (I32 if fits else I64) if dtype is None else np.dtype(dtype))
    # A table, so that the steps between floats are rounded as NumPy rounds them.
    is_whole = all(isinstance(n, int | np.integer) for n in bounds)
    values: Any = np.arange(*bounds, dtype=dtype if is_whole else None)
    default = default_dtype(values.dtype.type(0))
    return lift_fixed(values.astype(default if dtype is None else dtype))


@operation
def reshape(x: ArrayLike, shape: ShapeLike) -> Array:
    """The same elements in row-major order. One extent may be -1."""
    x, wanted = lift(x), to_sizes(shape)
    given = [extent for extent in wanted if not same(extent, -1)]
    mismatch = f"cannot reshape {x.shape} to {wanted}"
    if len(wanted) - len(given) > (0 if is_empty(given) else 1):
        raise ValueError(mismatch)
    extents = [x.size // math.prod(given) if same(n, -1) else n for n in wanted]
    if any(same(n, -1) for n in extents) or not may_equal(math.prod(extents), x.size):
        raise ValueError(mismatch)
    require(x.size, math.prod(extents), mismatch)
    require(math.prod(extents), x.size, mismatch)
    return reshaped(x, extents)


@operation
def ravel(x: ArrayLike) -> Array:
    """The elements as a vector, in row-major order."""
    return reshape(x, lift(x).size)


@operation
def transpose(x: ArrayLike, axes: ShapeLike | None = None) -> Array:
    """Axis i of the result is axis `axes[i]` of `x`. By default the axes are reversed."""
    x = lift(x)
    order = to_axes(axes, x.ndim)
    if len(order) != x.ndim:
        raise ValueError(f"the axes {axes} do not order those of {x.shape}")
    return permuted(x, order[::-1] if axes is None else order)


@operation
def swapaxes(x: ArrayLike, axis1: int, axis2: int) -> Array:
    """`x` with two axes exchanged."""
    x = lift(x)
    order = list(range(x.ndim))
    first, second = to_axis(axis1, x.ndim), to_axis(axis2, x.ndim)
    order[first], order[second] = second, first
    return permuted(x, order)


@operation
def moveaxis(x: ArrayLike, source: ShapeLike, destination: ShapeLike) -> Array:
    """`x` with the axes `source` at `destination`, and the others in their order."""
    x = lift(x)
    sources, destinations = to_axes(source, x.ndim), to_axes(destination, x.ndim)
    order = [axis for axis in range(x.ndim) if axis not in sources]
    for position, axis in sorted(zip(destinations, sources, strict=True)):
        order.insert(position, axis)
    return permuted(x, order)


@operation
def expand_dims(x: ArrayLike, axis: ShapeLike) -> Array:
    """`x` with new axes of extent 1."""
    x = lift(x)
    shape = list(x.shape)
    for position in sorted(to_axes(axis, x.ndim + len(to_shape(axis)))):
        shape.insert(position, 1)
    return reshaped(x, shape)


@operation
def squeeze(x: ArrayLike, axis: ShapeLike | None = None) -> Array:
    """`x` without the given axes of extent 1, or without all such axes."""
    x = lift(x)
    dropped = [position for position in to_axes(axis, x.ndim) if may_equal(x.shape[position], 1)]
    if axis is None and is_dynamic(*(x.shape[position] for position in dropped)):
        raise ValueError(f"which axes of {x.shape} have the extent 1 is not known; name the `axis`")
    if axis is not None and len(dropped) != len(to_shape(axis)):
        raise ValueError(f"cannot squeeze axis {axis} of {x.shape}, whose extent is not 1")
    x = fit(x, [1 if position in dropped else n for position, n in enumerate(x.shape)])
    return reshaped(x, [n for position, n in enumerate(x.shape) if position not in dropped])


@operation
def broadcast_to(x: ArrayLike, shape: ShapeLike) -> Array:
    """`x` broadcast to `shape`, by NumPy's rules."""
    x, shape = lift(x), to_sizes(shape)
    if not may_broadcast("broadcast_to", x.shape, shape):
        raise ValueError(f"cannot broadcast {x.shape} to {shape}")
    return strengthen(expand(x, shape))


def _unify(name: str, arrays: Sequence[ArrayLike] | Array) -> list[Tracer]:
    operands = [to_operand(array) for array in arrays]
    if not operands:
        raise ValueError(f"{name} needs at least one array")
    dtype = common_dtype(name, operands)
    return [adopt(operand, dtype) for operand in operands]


@operation
def concatenate(arrays: Sequence[ArrayLike] | Array, axis: int | None = 0) -> Array:
    """Joins `arrays` along an axis that they have. With `axis=None` they are flattened first."""
    parts = _unify("concatenate", arrays)
    if axis is None:
        parts, axis = [reshaped(part, [part.size]) for part in parts], 0
    axis = to_axis(axis, parts[0].ndim)
    others = [part.shape[:axis] + part.shape[axis + 1 :] for part in parts]
    for part, rest in zip(parts, others, strict=True):
        if part.ndim != parts[0].ndim or not may_match(rest, others[0]):
            raise ValueError(f"cannot join {parts[0].shape} and {part.shape} along axis {axis}")
    return record("concat", *parts, axis=axis)


@operation
def stack(arrays: Sequence[ArrayLike] | Array, axis: int = 0) -> Array:
    """Joins `arrays`, which have one shape, along a new axis."""
    parts = _unify("stack", arrays)
    for part in parts:
        if not may_match(part.shape, parts[0].shape):
            raise ValueError(f"cannot stack {parts[0].shape} and {part.shape}")
    return concatenate([expand_dims(part, axis) for part in parts], axis)


def _at_least(rank: int, arrays: Sequence[ArrayLike] | Array) -> list[Tracer]:
    return [reshaped(x, (1,) * (rank - x.ndim) + x.shape) for x in _unify("stack", arrays)]


@operation
def hstack(arrays: Sequence[ArrayLike] | Array) -> Array:
    """Joins vectors end to end, and other arrays along their second axis."""
    parts = _at_least(1, arrays)
    return concatenate(parts, 0 if parts[0].ndim == 1 else 1)


@operation
def vstack(arrays: Sequence[ArrayLike] | Array) -> Array:
    """Joins `arrays` along their first axis. A vector counts as a row."""
    return concatenate(_at_least(2, arrays))


@operation
def split(x: ArrayLike, indices_or_sections: ShapeLike, axis: int = 0) -> list[Array]:
    """Cuts `x` into that many equal parts, or before each of those indices."""
    x = lift(x)
    extent = x.shape[to_axis(axis, x.ndim)]
    if np.ndim(indices_or_sections) == 0:  # type: ignore[arg-type]
        (count,) = to_shape(indices_or_sections)
        mismatch = f"cannot split axis {axis} of {x.shape} into {count} equal parts"
        if count < 1 or not may_equal(extent % count, 0):
            raise ValueError(mismatch)
        require(extent % count, 0, mismatch)
        return [narrow(x, axis, part * (extent // count), extent // count) for part in range(count)]
    cuts = itertools.pairwise((None, *to_sizes(indices_or_sections), None))
    return [narrow(x, axis, *to_span(start, stop, extent)) for start, stop in cuts]


@operation
def pad(x: ArrayLike, pad_width: int | Sequence[Any], *, constant_values: ArrayLike = 0) -> Array:
    """Surrounds `x` with a constant: `pad_width` gives (before, after) for each axis."""
    x = lift(x)
    widths = np.asarray(pad_width)
    if not all(is_size(width) and not is_less(width, 0) for width in widths.flat):
        raise ValueError(f"pad widths must be whole and not negative, but they are {pad_width}")
    broadcast_shapes("pad", widths.shape, (x.ndim, 2))
    is_zero = isinstance(constant_values, int | float) and constant_values == 0
    for axis, (before, after) in enumerate(np.broadcast_to(widths, (x.ndim, 2)).tolist()):
        if same(before, 0) and same(after, 0):
            continue
        if is_zero:
            x = pad_along(x, axis, before, before + x.shape[axis] + after)
            continue
        head, tail = (
            [full((*x.shape[:axis], width, *x.shape[axis + 1 :]), constant_values, x.dtype)]
            if not same(width, 0)
            else []
            for width in (before, after)
        )
        x = concatenate([*head, x, *tail], axis)
    return x


export_array_functions(globals())
