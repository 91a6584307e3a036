"""Reads a subscript as NumPy does."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from topos._src.core.extents import (
    is_at_most,
    is_dynamic,
    is_less,
    larger,
    smaller,
    to_size,
)
from topos._src.core.host import BOOL, I64, HostArray, Shape, to_host
from topos._src.core.tracer import Tracer
from topos._src.core.tracing import lift, require


def _parse_entry(entry: Any) -> list[Any]:
    """Turns an entry of a subscript into None, `...`, a slice, or arrays of indices."""
    if entry is None or entry is ... or isinstance(entry, slice):
        return [entry]
    if is_dynamic(entry):
        return [lift(entry)]
    if isinstance(entry, Tracer):
        if entry.dtype == BOOL:
            raise TypeError(
                "a traced mask would select a number of entries that is not known; "
                "use topos.where(mask, x, 0)"
            )
        return [entry]
    array = to_host(entry)
    if isinstance(entry, list | tuple) and not array.size:
        array = array.astype(I64)
    if array.dtype == BOOL and array.ndim > 0:
        return [Masked(found, n) for found, n in zip(array.nonzero(), array.shape, strict=True)]
    if array.dtype.kind not in "iu":
        raise IndexError(f"an index must be an integer, a slice, None or `...`, not {entry!r}")
    return [array]


@dataclass
class Masked:
    """The true positions along one axis of a mask on the host."""

    indices: HostArray
    extent: int


def expand_subscript(given: tuple[Any, ...], shape: Shape) -> tuple[list[Any], bool]:
    """Returns an entry per axis and per None, and whether the index arrays stand together."""
    entries = [parsed for entry in given for parsed in _parse_entry(entry)]
    arrays = [i for i, e in enumerate(entries) if isinstance(e, Tracer | np.ndarray | Masked)]
    adjacent = not arrays or arrays[-1] - arrays[0] == len(arrays) - 1

    ellipses = [position for position, entry in enumerate(entries) if entry is ...]
    missing = len(shape) - sum(entry is not None and entry is not ... for entry in entries)
    if len(ellipses) > 1:
        raise IndexError("a subscript may hold only one `...`")
    if missing < 0:
        raise IndexError(f"{len(shape) - missing} indices are too many for {shape}")
    at = ellipses[0] if ellipses else len(entries)
    return [*entries[:at], *[slice(None)] * missing, *entries[at + 1 :]], adjacent


def _to_position(bound: Any, extent: int) -> int:
    """A constant bound stops at the ends of the axis. A dynamic one must lie within them."""
    if not is_dynamic(bound):
        bound = to_size(bound)
        return smaller(bound, extent) if bound >= 0 else larger(extent + bound, 0)  # type: ignore[no-any-return]
    least, most = (-extent, -1) if is_at_most(bound, 0) else (0, extent)
    message = f"the dynamic bound {bound} of a slice must be from {least} to {most}"
    if is_less(bound, least) or is_less(most, bound):
        raise IndexError(message)
    require(least, bound, message)
    require(bound, most, message)
    return to_size(extent + bound if is_at_most(bound, 0) else bound)


def to_span(start: Any, stop: Any, extent: int) -> tuple[int, int]:
    """Where `start:stop` begins on an axis of `extent`, and how many entries it has."""
    first = 0 if start is None else _to_position(start, extent)
    end = extent if stop is None else _to_position(stop, extent)
    # No position is past either end.
    return first, end - first if start is None or stop is None else larger(end - first, 0)
