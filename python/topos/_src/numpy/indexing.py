"""Subscripts, and the functions that pick entries by index.

An index that is known only when the function runs is checked then. One outside its axis is an
error that names it. A negative one counts from the end.
"""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from topos._src.core.axes import to_axis, to_sizes
from topos._src.core.eager import operation
from topos._src.core.extents import is_dynamic, is_less, is_size, may_equal, same
from topos._src.core.host import I64, Shape
from topos._src.core.names import array_functions, export_array_functions
from topos._src.core.tracer import Array, ArrayLike, Tracer
from topos._src.core.tracing import current, lift, lift_fixed, record, require
from topos._src.numpy.ops import gather, narrow, narrow_at, pad_along, unfold, update_at
from topos._src.numpy.promotion import (
    broadcast_extents,
    broadcast_shapes,
    from_end,
    permuted,
    reshaped,
)
from topos._src.numpy.shapes import arange, moveaxis
from topos._src.numpy.subscripts import Masked, expand_subscript, to_span


@operation
def take(x: ArrayLike, indices: ArrayLike, axis: int | None = None) -> Array:
    """The entries of `axis`, or of the flattened `x`, that `indices` name."""
    x, indices = lift(x), lift(indices)
    if axis is None:
        return gather(x.ravel(), from_end(indices, x.size))
    axis = to_axis(axis, x.ndim)
    rows = gather(moveaxis(x, axis, 0), from_end(indices, x.shape[axis]))
    return moveaxis(rows, range(indices.ndim), range(axis, axis + indices.ndim))


def _gather_points(x: Tracer, coordinates: Sequence[Array]) -> Tracer:
    """Indexes the leading axes of `x` together. Coordinates on the host have been checked."""
    if len(coordinates) == 1:
        (only,) = coordinates
        return lift(gather(x, only if isinstance(only, Tracer) else lift_fixed(only)))
    broadcast_shapes("indexing", *(coordinate.shape for coordinate in coordinates))
    extents = x.shape[: len(coordinates)]
    flat: ArrayLike = 0
    for axis, coordinate in enumerate(coordinates):
        stride = math.prod(extents[axis + 1 :])
        if isinstance(coordinate, Tracer):
            # Looking the offset up checks the index against its own axis.
            offset = gather(arange(extents[axis], dtype=I64) * stride, coordinate)
        elif is_dynamic(stride):
            offset = lift_fixed(coordinate.astype(I64)) * stride
        else:
            offset = lift_fixed(coordinate.astype(I64) * stride)
        flat = offset + flat if axis else offset
    return lift(gather(reshaped(x, (math.prod(extents), *x.shape[len(extents) :])), flat))


@operation
def take_along_axis(x: ArrayLike, indices: ArrayLike, axis: int | None = -1) -> Array:
    """For each position on the other axes, the entries of `axis` that `indices` name."""
    x, indices = lift(x), lift(indices)
    if axis is None:
        x, axis = x.ravel(), 0
    axis = to_axis(axis, x.ndim)
    if indices.ndim != x.ndim or any(
        position != axis and broadcast_extents([extent, count]) is None
        for position, (extent, count) in enumerate(zip(x.shape, indices.shape, strict=True))
    ):
        raise ValueError(f"indices of {indices.shape} do not fit {x.shape} along axis {axis}")
    coordinates: list[Array] = [
        (arange(n) if is_dynamic(n) else np.arange(n)).reshape(
            [n if other == position else 1 for other in range(x.ndim)]
        )
        for position, n in enumerate(x.shape)
    ]
    coordinates[axis] = from_end(indices, x.shape[axis])
    return _gather_points(x, coordinates)


def _starts(x: Tracer, start_indices: Sequence[ArrayLike] | Array, sizes: Shape) -> list[Any]:
    """A start per axis, or None where the window is the whole axis."""
    starts = list(start_indices)
    if len(starts) != x.ndim or len(sizes) != x.ndim:
        raise ValueError(f"a window of {sizes} at {len(starts)} indices does not fit {x.shape}")

    def resolve(start: Any, size: int, extent: int) -> Any:
        if not isinstance(start, int):
            return from_end(start, extent)
        if start < 0 and not is_less(extent, -start):
            start += extent
        return None if same(start, 0) and same(size, extent) else start

    return list(map(resolve, starts, sizes, x.shape))


def _window(x: ArrayLike, axis: int, start: Any, size: int) -> Array:
    return (narrow if is_size(start) else narrow_at)(x, axis, start, size)


@operation
def dynamic_slice(
    x: ArrayLike, start_indices: Sequence[ArrayLike] | Array, slice_sizes: Sequence[int]
) -> Array:
    """A window at indices that may be traced. One out of bounds is an error, never clamped."""
    window: Array = lift(x)
    sizes = to_sizes(slice_sizes)
    for axis, start in enumerate(_starts(lift(x), start_indices, sizes)):
        if start is not None:
            window = _window(window, axis, start, sizes[axis])
    return window


@operation
def dynamic_update_slice(
    x: ArrayLike, update: ArrayLike, start_indices: Sequence[ArrayLike] | Array
) -> Array:
    """`x` with `update` in place of the window at those indices."""
    x, update = lift(x), lift(update)
    if update.dtype != x.dtype:
        raise TypeError(f"cannot update {x.dtype} {x.shape} with {update.dtype} {update.shape}")
    starts = _starts(x, start_indices, update.shape)
    axes = [axis for axis, start in enumerate(starts) if start is not None]
    # An op replaces a window of one axis, so narrow the others first and put each back.
    frames: list[Array] = [x]
    for axis in axes[:-1]:
        frames.append(_window(frames[-1], axis, starts[axis], update.shape[axis]))
    result: Array = update
    for axis in reversed(axes):
        result = update_at(frames.pop(), result, axis, starts[axis])
    return result


def _slice_dynamically(x: Tracer, axis: int, cut: slice) -> Tracer:
    bounds, step = [cut.start, cut.stop], 1 if cut.step is None else operator.index(cut.step)
    if step == 0:
        raise ValueError("slice step cannot be zero")
    if step < 0:
        x, step = record("reverse", x, axis=axis), -step
        bounds = [None if bound is None else -1 - bound for bound in bounds]
    start, length = to_span(bounds[0], bounds[1], x.shape[axis])
    if not (same(start, 0) and same(length, x.shape[axis])):
        x = lift(narrow(x, axis, start, length))
    if step == 1:
        return x
    # There may be no window to unfold, so these are the first entries of whole rows.
    count = (length + step - 1) // step
    rows = (*x.shape[:axis], count, step, *x.shape[axis + 1 :])
    padded = reshaped(lift(pad_along(x, axis, 0, count * step)), rows)
    return lift(narrow(padded, axis + 1, 0, 1)).squeeze(axis + 1)


def _slice(x: Tracer, axis: int, cut: slice) -> Tracer:
    if is_dynamic(x.shape[axis], cut.start, cut.stop):
        return _slice_dynamically(x, axis, cut)
    chosen = range(x.shape[axis])[cut]
    if not chosen:
        return lift(narrow(x, axis, 0, 0))
    if chosen == range(x.shape[axis]):
        return x
    if len(chosen) == 1 or chosen.step == 1:
        return lift(narrow(x, axis, chosen.start, len(chosen)))
    if chosen.step < 0:
        ascending = slice(chosen[-1], chosen.start + 1, -chosen.step)
        return record("reverse", _slice(x, axis, ascending), axis=axis)
    span = narrow(x, axis, chosen.start, chosen[-1] - chosen.start + 1)
    return lift(unfold(span, axis, 1, chosen.step)).squeeze(axis + 1)


def _resolve_indices(entry: Array | Masked, extent: int, is_callers: bool) -> Array:
    """Indices that are not negative. The caller's own array may change, so it is traced."""
    if isinstance(entry, Tracer):
        return from_end(entry, extent)
    if isinstance(entry, Masked):
        mismatch = f"a mask of {entry.extent} entries does not fit an axis of {extent}"
        if not may_equal(entry.extent, extent):
            raise IndexError(mismatch)
        require(entry.extent, extent, mismatch)
        require(extent, entry.extent, mismatch)
        current().readings.has_host_values = True
        return entry.indices
    if is_dynamic(extent):
        return from_end(entry if is_callers else lift_fixed(entry), extent)
    outside = entry[(entry < -extent) | (entry >= extent)]
    if outside.size:
        raise IndexError(f"index {outside[0]} is outside an axis of {extent}")
    return from_end(entry, extent) if is_callers else np.asarray(entry.astype(I64) % extent)


def _is_constant(entry: Any, given: tuple[Any, ...]) -> bool:
    """Whether `entry` is one index that was given as a number."""
    return isinstance(entry, np.ndarray) and not entry.ndim and all(entry is not e for e in given)


@operation
def _subscript(x: ArrayLike, index: Any) -> Array:
    """`x[index]`, by NumPy's rules."""
    x = lift(x)
    given = index if isinstance(index, tuple) else (index,)
    entries, adjacent = expand_subscript(given, x.shape)
    extents = iter(x.shape)
    x = reshaped(x, [1 if entry is None else next(extents) for entry in entries])

    coordinates: dict[int, Array] = {}
    picked: list[int] = []
    for axis, entry in enumerate(entries):
        if isinstance(entry, slice):
            x = _slice(x, axis, entry)
        elif entry is not None:
            picked.append(axis)
            if is_dynamic(extent := x.shape[axis]) and _is_constant(entry, given):
                x = lift(narrow(x, axis, int(entry) + (extent if entry < 0 else 0), 1))
                continue
            entry = _resolve_indices(entry, x.shape[axis], any(entry is e for e in given))
            if entry.ndim == 0:
                x = lift(_window(x, axis, entry if isinstance(entry, Tracer) else int(entry), 1))
            else:
                coordinates[axis] = entry

    rest = [axis for axis in range(x.ndim) if axis not in picked]
    if not coordinates:
        return reshaped(x, [x.shape[axis] for axis in rest])
    single = [axis for axis in picked if axis not in coordinates]
    kept = [x.shape[axis] for axis in [*coordinates, *rest]]
    x = reshaped(permuted(x, [*single, *coordinates, *rest]), kept)
    points = _gather_points(x, list(coordinates.values()))
    rank, first = points.ndim - len(rest), picked[0] if adjacent else 0
    return moveaxis(points, range(rank), range(first, first + rank))


array_functions["subscript"] = _subscript
export_array_functions(globals())
