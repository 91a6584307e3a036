"""Reads a subscript as NumPy does."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from topos._src.core.host import BOOL, I64, HostArray, Shape, to_host
from topos._src.core.tracer import Tracer


def _parse_entry(entry: Any) -> list[Any]:
    """Turns an entry of a subscript into None, `...`, a slice, or arrays of indices."""
    if entry is None or entry is ... or isinstance(entry, slice):
        return [entry]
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
