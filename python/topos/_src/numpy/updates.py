"""`x.at[index].set(values)` and its kin, which give a changed copy."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from topos._src.core.eager import operation
from topos._src.core.extents import is_at_most, is_dynamic, is_empty, same
from topos._src.core.host import BOOL, I32, I64, describe, is_float
from topos._src.core.names import array_functions, export_array_functions
from topos._src.core.tracer import Array, ArrayLike, Tracer
from topos._src.core.tracing import lift, record
from topos._src.numpy.elementwise import where
from topos._src.numpy.indexing import dynamic_update_slice
from topos._src.numpy.ops import gather, scatter
from topos._src.numpy.order import argsort
from topos._src.numpy.promotion import (
    adopt,
    arithmetic_dtype,
    cast,
    common_dtype,
    from_signed,
    reshaped,
    reversed_order,
    strengthen,
    to_operand,
    to_signed,
)
from topos._src.numpy.shapes import arange, broadcast_to, concatenate
from topos._src.numpy.subscripts import expand_subscript, to_span

# Takes a table, rows, and the place of each row in the table.
_RowUpdate = Callable[[Tracer, Tracer, Tracer], Tracer]


def _record_rows(op: str, table: Tracer, rows: Tracer, places: Tracer) -> Tracer:
    return record(op, table, rows, record("selection", places, vocab=table.shape[0]))


def _put(table: Tracer, rows: Tracer, places: Tracer) -> Tracer:
    return _record_rows("put", table, rows, places)


def _add(table: Tracer, rows: Tracer, places: Tracer) -> Tracer:
    total = scatter(cast(rows, arithmetic_dtype(rows.dtype)), places, table.shape[0])
    return table + cast(lift(total), table.dtype)


def _multiply(table: Tracer, rows: Tracer, places: Tracer) -> Tracer:
    order = argsort(places)
    rows, places = lift(gather(rows, order)), lift(gather(places, order))
    # The last of the rows for each place gathers their product, in steps that double.
    most = np.iinfo(I32).max if is_dynamic(rows.shape[0]) else len(rows)
    for level in range((most - 1).bit_length()):
        step = 2**level
        is_same = (places[step:] == places[:-step]).reshape(-1, *[1] * (rows.ndim - 1))
        later = where(is_same, rows[step:] * rows[:-step], rows[step:])
        rows = lift(concatenate([rows[:step], later]))
    return _put(table, rows * gather(table, places), places)


def _raise(table: Tracer, rows: Tracer, places: Tracer) -> Tracer:
    raised = _record_rows("scatter_max", to_signed(table), to_signed(rows), places)
    return from_signed(raised, table.dtype)


def _lower(table: Tracer, rows: Tracer, places: Tracer) -> Tracer:
    return reversed_order(_raise(reversed_order(table), reversed_order(rows), places))


# For a window, in which no entry comes twice.
_ON_WINDOWS: dict[_RowUpdate, Callable[[Tracer, Tracer], Tracer]] = {
    _put: lambda old, new: new,
    _add: lambda old, new: old + new,
    _multiply: lambda old, new: old * new,
}


def _find_window(entries: list[Any], x: Tracer) -> tuple[list[Any], list[int]] | None:
    """The starts and sizes of the block of `x` that `entries` name, if they name one."""
    starts, sizes = [], []
    start: Tracer | int
    for entry, extent in zip((e for e in entries if e is not None), x.shape, strict=True):
        if isinstance(entry, slice) and entry.step in (None, 1):
            start, size = to_span(entry.start, entry.stop, extent)
        elif getattr(entry, "ndim", None) == 0:
            start, size = entry if isinstance(entry, Tracer) else int(entry), 1
        else:
            return None
        starts.append(start)
        sizes.append(size)
    return starts, sizes


def _is_whole(entry: Any) -> bool:
    return isinstance(entry, slice) and entry.start is entry.stop is entry.step is None


def _fit(values: ArrayLike, old: Tracer) -> Tracer:
    operand = to_operand(values)
    dtype = common_dtype("at", [old, operand])
    if dtype != old.dtype and (is_float(dtype) or old.dtype == BOOL):
        raise TypeError(
            f"cannot update {old.dtype} with {describe(lift(operand))}; convert one with .astype"
        )
    new = adopt(operand, old.dtype)
    while new.ndim > old.ndim and same(new.shape[0], 1):
        new = new[0]
    return lift(broadcast_to(new, old.shape))


@operation
def _update(x: ArrayLike, index: Any, values: ArrayLike, update: _RowUpdate) -> Array:
    x = strengthen(lift(x))
    old = x[index]
    new = _fit(values, old)
    if is_empty(new.shape):
        return x
    entries, _ = expand_subscript(index if isinstance(index, tuple) else (index,), x.shape)
    if update in _ON_WINDOWS and (window := _find_window(entries, x)):
        return dynamic_update_slice(
            x, reshaped(_ON_WINDOWS[update](old, new), window[1]), window[0]
        )

    # The last axes that are taken whole make a row. The subscript picks among the rows' numbers.
    whole = itertools.takewhile(_is_whole, entries[::-1])
    cut = x.ndim - len(list(whole))
    count, row = math.prod(x.shape[:cut]), x.shape[cut:]
    numbers = lift(arange(count, dtype=I32 if is_at_most(count, np.iinfo(I32).max) else I64))
    places = reshaped(numbers, x.shape[:cut] + (1,) * len(row))[index].ravel()
    table = update(reshaped(x, (count, *row)), reshaped(new, (places.size, *row)), places)
    return reshaped(table, x.shape)


class _Place:
    """Some entries of an array. Each method returns the whole array, with those changed."""

    def __init__(self, x: ArrayLike, index: Any) -> None:
        self._x, self._index = x, index

    def get(self) -> Array:
        return array_functions["subscript"](self._x, self._index)  # type: ignore[no-any-return]

    def set(self, values: ArrayLike) -> Array:
        return _update(self._x, self._index, values, _put)

    def add(self, values: ArrayLike) -> Array:
        return _update(self._x, self._index, values, _add)

    def mul(self, values: ArrayLike) -> Array:
        return _update(self._x, self._index, values, _multiply)

    multiply = mul

    def min(self, values: ArrayLike) -> Array:
        return _update(self._x, self._index, values, _lower)

    def max(self, values: ArrayLike) -> Array:
        return _update(self._x, self._index, values, _raise)


class at:
    """`at(x)[index]`, or `x.at[index]` for a traced `x`, takes any subscript that NumPy does.

    Its methods `set`, `add`, `mul`, `min` and `max` return a changed copy of `x`. Where an index
    repeats, `set` keeps the last value, and the others take in all.
    """

    def __init__(self, x: ArrayLike) -> None:
        self._x = x

    def __getitem__(self, index: Any) -> _Place:
        return _Place(self._x, index)


export_array_functions(globals())
