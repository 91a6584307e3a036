"""Primitives that read or write at indices. One out of range is clamped, filled or dropped."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jax.lax import GatherScatterMode as Mode

from topos._src.core.host import I32, I64, Shape, is_float
from topos._src.core.tracer import Array, Tracer
from topos._src.core.tracing import current, lift, lift_fixed
from topos._src.jax.translate import rule, to_dtype
from topos._src.numpy import elementwise as ew, indexing
from topos._src.numpy.ops import gather
from topos._src.numpy.promotion import cast, expand, permuted, reshaped
from topos._src.numpy.shapes import arange, concatenate
from topos._src.numpy.updates import at

_COMBINE: dict[str, Callable[[Array, Array], Array]] = {
    "add": ew.add,
    "mul": ew.multiply,
    "min": ew.minimum,
    "max": ew.maximum,
    "set": lambda _, new: new,
}


def _clamp(index: Tracer, last: int) -> Tracer:
    wide = I32 if np.can_cast(index.dtype, I32) and last < 2**31 else I64
    return cast(index, wide).clip(0, last)


def _clamp_all(x: Tracer, starts: Sequence[Any], sizes: Shape) -> list[Any]:
    lasts = map(operator.sub, x.shape, sizes)
    return [
        _clamp(start, last) if last and start is not None else 0
        for start, last in zip(starts, lasts, strict=True)
    ]


@rule("dynamic_slice")
def _slice(aval: Any, x: Tracer, *starts: Tracer, slice_sizes: Shape) -> Array:
    return indexing.dynamic_slice(x, _clamp_all(x, starts, slice_sizes), slice_sizes)


@rule("dynamic_update_slice")
def _update_slice(aval: Any, x: Tracer, update: Tracer, *starts: Tracer) -> Array:
    return (
        indexing.dynamic_update_slice(x, update, _clamp_all(x, starts, update.shape))
        if update.size
        else x
    )


class _Windows(NamedTuple):
    """The windows of `sizes` in an operand of `shape`, one for each row of `indices`."""

    shape: Shape
    sizes: Shape
    indices: Tracer
    # The axis of the operand for each index in a row.
    indexed: Sequence[int]
    # Axes of the operand, with the axes of `indices` that they go along.
    batched: dict[int, int]

    @property
    def batch(self) -> Shape:
        return self.indices.shape[:-1]

    @property
    def picked(self) -> list[int]:
        """The axes that number the rows. A window has all of the others."""
        return [
            axis
            for axis, size in enumerate(self.sizes)
            if size != self.shape[axis] or axis in self.batched
        ]

    @property
    def order(self) -> list[int]:
        return self.picked + [axis for axis in range(len(self.shape)) if axis not in self.picked]

    @property
    def is_one_in_each_line(self) -> bool:
        """Whether all axes but one go along with the indices, as for a batch of labels."""
        is_aligned = list(self.batched.values()) == sorted(self.batched.values())
        others = [n for axis, n in enumerate(self.shape) if axis not in self.indexed]
        return (
            len(self.indexed) == 1
            and self.sizes[self.indexed[0]] == 1
            and is_aligned
            and math.prod(self.batch)
            == math.prod(others)
            == math.prod(self.shape[x] for x in self.batched)
            > 1
        )

    def list_starts(self) -> list[Tracer | None]:
        columns = {axis: self.indices[..., column] for column, axis in enumerate(self.indexed)}
        return [columns.get(axis) for axis in range(len(self.shape))]

    def find_valid(self) -> Tracer:
        starts = zip(self.list_starts(), self.shape, self.sizes, strict=True)
        tests = [(x >= 0) & (x <= extent - size) for x, extent, size in starts if x is not None]
        return expand(functools.reduce(operator.and_, tests, lift(True)), self.batch)

    def mark_entries(self, is_clamped: bool) -> Tracer:
        """For one entry in each line, a mask that has the operand's shape."""
        (axis,) = self.indexed
        index = (
            _clamp(self.indices, self.shape[axis] - 1) if is_clamped else cast(self.indices, I64)
        )
        steps = lift(arange(self.shape[axis], dtype=index.dtype))
        return self.to_lines(index) == steps.reshape(-1, *[1] * (len(self.shape) - axis - 1))

    def to_lines(self, x: Tracer) -> Tracer:
        return reshaped(x, [1 if axis in self.indexed else n for axis, n in enumerate(self.shape)])

    def to_table(self, x: Tracer) -> Tracer:
        moved, count = permuted(x, self.order), len(self.picked)
        return reshaped(moved, (math.prod(moved.shape[:count]), *moved.shape[count:]))

    def find_rows(self) -> Tracer:
        """The rows of that table, for each of the batch and each place within a window."""
        dtype, count = I32 if math.prod(self.shape) < 2**31 else I64, len(self.picked)
        rank, starts = len(self.batch) + count, self.list_starts()

        def count_along(position: int, extent: int) -> Tracer:
            return lift(arange(extent, dtype=dtype)).reshape(extent, *[1] * (rank - position - 1))

        rows = None
        for position, axis in enumerate(self.picked, len(self.batch)):
            terms = [] if rows is None else [rows * self.shape[axis]]
            if (start := starts[axis]) is not None:
                clamped = cast(_clamp(start, self.shape[axis] - self.sizes[axis]), dtype)
                terms.append(reshaped(clamped, self.batch + (1,) * count))
            if axis in self.batched:
                terms.append(count_along(self.batched[axis], self.shape[axis]))
            elif self.sizes[axis] > 1 or not terms:
                terms.append(count_along(position, self.sizes[axis]))
            rows = sum(terms[1:], terms[0])
        shape = (*self.batch, *(self.sizes[axis] for axis in self.picked))
        return current().full(dtype, shape, 0) if rows is None else expand(rows, shape)

    def find_layout(self, window_axes: Sequence[int], dropped: Sequence[int]) -> list[int]:
        """For the batch's axes and then the window's in `order`, where JAX has each."""
        kept = [axis for axis in range(len(self.shape)) if axis not in (*dropped, *self.batched)]
        places = dict(zip(kept, window_axes, strict=True))
        others = [axis for axis in range(len(self.batch) + len(kept)) if axis not in window_axes]
        return others + [places[axis] for axis in self.order if axis in places]


def _pad_shape(x: Tracer, rank: int) -> Tracer:
    return reshaped(x, x.shape + (1,) * (rank - x.ndim))


@rule("gather")
def _gather(
    aval: Any,
    x: Tracer,
    indices: Tracer,
    *,
    dimension_numbers: Any,
    slice_sizes: Shape,
    mode: Mode,
    fill_value: Any,
) -> Array:
    numbers = dimension_numbers
    batched = dict(
        sorted(zip(numbers.operand_batching_dims, numbers.start_indices_batching_dims, strict=True))
    )
    windows = _Windows(x.shape, tuple(slice_sizes), indices, numbers.start_index_map, batched)
    layout = windows.find_layout(numbers.offset_dims, numbers.collapsed_slice_dims)
    if windows.is_one_in_each_line and is_float(x.dtype):
        # A choice fuses with the softmax before it, where a gather would not.
        found = ew.where(windows.mark_entries(True), x, 0).sum(windows.indexed[0])
    elif math.prod(windows.batch) == 1:
        starts = [None if start is None else start.reshape(()) for start in windows.list_starts()]
        window = indexing.dynamic_slice(x, _clamp_all(x, starts, slice_sizes), slice_sizes)
        found = permuted(lift(window), windows.order)
    else:
        found = gather(windows.to_table(x), windows.find_rows())
    found = reshaped(lift(found), [aval.shape[axis] for axis in layout])
    if mode == Mode.FILL_OR_DROP:
        fill = lift_fixed(
            np.array(0 if fill_value is None else fill_value).astype(to_dtype(aval.dtype))
        )
        found = lift(ew.where(_pad_shape(windows.find_valid(), found.ndim), found, fill))
    return permuted(found, np.argsort(layout).tolist())


def _scatter(
    method: str, x: Tracer, indices: Tracer, updates: Tracer, numbers: Any, mode: Mode
) -> Array:
    if not updates.size:
        return x
    batched = dict(
        sorted(
            zip(numbers.operand_batching_dims, numbers.scatter_indices_batching_dims, strict=True)
        )
    )
    extents = iter(updates.shape[axis] for axis in numbers.update_window_dims)
    dropped = (*numbers.inserted_window_dims, *batched)
    sizes = tuple(1 if axis in dropped else next(extents) for axis in range(x.ndim))
    windows = _Windows(x.shape, sizes, indices, numbers.scatter_dims_to_operand_dims, batched)
    updates = permuted(
        updates, windows.find_layout(numbers.update_window_dims, numbers.inserted_window_dims)
    )
    is_valid = expand(lift(True), windows.batch) if mode == Mode.CLIP else windows.find_valid()

    if windows.is_one_in_each_line:
        mask = windows.mark_entries(mode == Mode.CLIP)
        return ew.where(mask, _COMBINE[method](x, windows.to_lines(updates)), x)
    if math.prod(windows.batch) == 1:
        starts = _clamp_all(
            x, [None if at is None else at.reshape(()) for at in windows.list_starts()], sizes
        )
        old = indexing.dynamic_slice(x, starts, sizes)
        new = permuted(
            reshaped(updates, [sizes[axis] for axis in windows.order]),
            np.argsort(windows.order).tolist(),
        )
        changed = ew.where(is_valid.reshape(()), _COMBINE[method](old, new), old)
        return indexing.dynamic_update_slice(x, changed, starts)

    table, rows = windows.to_table(x), windows.find_rows()
    updates, count = reshaped(updates, rows.shape + table.shape[1:]), len(table)
    if method == "add":
        updates = lift(ew.where(_pad_shape(is_valid, updates.ndim), updates, x.dtype.type(0)))
    else:
        # What is dropped goes to one more row.
        table, rows = (
            lift(concatenate([table, table[:1]])),
            lift(ew.where(_pad_shape(is_valid, rows.ndim), rows, count)),
        )
    changed = getattr(at(table)[rows], method)(updates)[:count]
    return permuted(
        reshaped(changed, [x.shape[axis] for axis in windows.order]),
        np.argsort(windows.order).tolist(),
    )


def _define_scatter(name: str, method: str) -> None:
    def apply(
        aval: Any,
        x: Tracer,
        indices: Tracer,
        updates: Tracer,
        *,
        dimension_numbers: Any,
        mode: Mode,
        **rest: Any,
    ) -> Array:
        if name == "scatter" and rest["update_jaxpr"] is not None:
            raise NotImplementedError("a function to apply")
        return _scatter(
            method,
            x,
            indices,
            -updates if name == "scatter-sub" else updates,
            dimension_numbers,
            mode,
        )

    rule(name)(apply)


_define_scatter("scatter", "set")
_define_scatter("scatter-sub", "add")
for _method in ("add", "mul", "min", "max"):
    _define_scatter(f"scatter-{_method}", _method)
