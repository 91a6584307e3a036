"""The host arrays that a function uses while it is recorded, and what they held at each use."""

import mmap
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import as_strided

from topos._src.core.host import HostArray, is_float, to_host

# Larger arrays are passed to the program when it runs, so they are never copied or printed.
LARGEST_CONSTANT = 256
# A view is read where it lies if it holds at least one in this many of the elements that it spans.
_SPARSEST_VIEW = 8


def find_owner(array: HostArray) -> HostArray:
    """The array of which `array` is a view, or itself."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def has_same_bits(a: HostArray, b: HostArray) -> bool:
    bits = f"u{a.itemsize}"
    return np.array_equal(a.view(bits), b.view(bits))


def _is_immutable(array: HostArray) -> bool:
    owner = find_owner(array)
    return not owner.flags.writeable and isinstance(owner.base, bytes | mmap.mmap | None)


def _find_span(view: HostArray) -> HostArray | None:
    """The memory from the first to the last element of a view that is not contiguous."""
    if view.flags.c_contiguous or view.size <= LARGEST_CONSTANT:
        return None
    if any(stride < 0 or stride % view.itemsize for stride in view.strides):
        return None
    last = sum((n - 1) * stride for n, stride in zip(view.shape, view.strides, strict=True))
    length = last // view.itemsize + 1
    if length > _SPARSEST_VIEW * view.size:
        return None
    bits = view.view(f"u{view.itemsize}")
    return as_strided(bits, (length,), (view.itemsize,)).view(view.dtype)


def _identify(source: object) -> Hashable:
    """Equal views, as `table[:, 0]` makes anew each time, are one array to the program."""
    if type(source) is not np.ndarray or source.base is None:
        return id(source)
    return source.ctypes.data, source.shape, source.strides, source.dtype


@dataclass(eq=False)
class Reading:
    """The uses of one array between two changes of its contents."""

    source: object
    view: HostArray
    # What the program is given: `view`, or the memory that it spans.
    array: HostArray
    # What `array` held. None if it cannot change before the program runs.
    copy: HostArray | None = None
    # Whether nobody else holds it, and whether the program holds it as a constant.
    is_fixed: bool = False
    is_constant: bool = False
    is_refilled: bool = False

    def is_current(self) -> bool:
        return self.copy is None or has_same_bits(self.array, self.copy)

    def contents(self) -> HostArray:
        """What the array held when it was used."""
        return self.array if self.copy is None else self.copy


class Readings:
    """With `is_live`, the program will read the arrays again at each call, so none is a constant.

    Without `keeps_copies`, nothing may change an array until the program has run.
    """

    def __init__(
        self,
        *,
        is_live: bool = False,
        keeps_copies: bool = True,
        largest_constant: int = LARGEST_CONSTANT,
    ) -> None:
        self.keeps_copies = keeps_copies
        # Whether the program holds what NumPy has computed: a scalar, or the positions of a mask.
        self.has_host_values = False
        self._is_live, self._largest_constant = is_live, largest_constant
        self._latest: dict[Hashable, Reading] = {}

    def take(self, source: object) -> Reading:
        place = _identify(source)
        earlier = self._latest.get(place)
        if earlier and earlier.is_current():
            return earlier
        view = to_host(source)
        span = _find_span(view) if self._is_live else None
        reading = self._latest[place] = Reading(source, view, view if span is None else span)
        reading.is_constant = view.size <= (0 if self._is_live else self._largest_constant)
        if self.keeps_copies and not _is_immutable(view):
            reading.copy = reading.array.copy()
        if earlier:
            earlier.is_refilled = reading.is_refilled = True
        return reading

    def expect_changes(self, arguments: Iterable[object] = ()) -> None:
        """The user's code is about to run, and may refill any array but its `arguments`."""
        if not self.keeps_copies:
            for argument in arguments:
                if isinstance(argument, np.ndarray) and is_float(argument.dtype):
                    self.take(argument)
        self.keeps_copies = True

    def take_fixed(self, array: HostArray) -> Reading:
        """For an array that nobody else holds."""
        is_small = array.size <= self._largest_constant
        return Reading(array, array, array, is_fixed=True, is_constant=is_small)
