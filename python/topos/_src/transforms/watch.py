"""Notices when something that Python computed into a program is out of date."""

import functools
import hashlib
import operator
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from topos._core import Program
from topos._src.core.host import HostArray, is_float
from topos._src.core.readings import Reading, find_owner, has_same_bits
from topos._src.core.tracing import Trace
from topos._src.transforms.reach import Probe, Reach

# Code that has one of these names may turn an array into Python's own numbers.
_CONVERSIONS = {"float", "int", "item", "tolist"}
# Code that has none of these does not walk a dict, and so does not see the order of its keys.
_WALKS = {"enumerate", "items", "iter", "keys", "list", "tuple", "values", "zip"}

# A large array that the program is passed, or of which no use has been seen, is known by a sample:
# it must not cost its size at each call. Any step of training changes a sample.
_MOST_UNSAMPLED_BYTES = 2**16
_SAMPLES = 256


def _sample(array: HostArray) -> bytes:
    if array.nbytes <= _MOST_UNSAMPLED_BYTES:
        return array.tobytes()
    return array.flat[:: array.size // _SAMPLES | 1].tobytes()


@dataclass
class _Contents:
    name: str
    array: HostArray
    sample: bytes
    # Whether the program reads it for itself.
    is_passed: bool = False

    def holds(self) -> bool:
        return _sample(self.array) == self.sample

    def is_weight(self) -> bool:
        return self.is_passed and is_float(self.array.dtype)

    def to_probe(self, has_computed: bool) -> Probe:
        """What Python may have computed with, and a mask, are compared whole."""
        is_whole = has_computed and (not self.is_passed or self.array.dtype == bool)
        if is_whole and self.array.nbytes > _MOST_UNSAMPLED_BYTES:
            compare = functools.partial(has_same_bits, self.array, self.array.copy())
            return Probe(self.name, compare, True)
        return Probe(self.name, self.holds, True)


class Watch:
    """Is made before a function is recorded from `roots`, and settled after it."""

    def __init__(self, roots: list[object]) -> None:
        reach = Reach(roots)
        self._probes = reach.probes
        self._arrays = [_Contents(name, x, _sample(x)) for name, x in reach.arrays()]
        self.sees_keys = bool(reach.words & _WALKS)
        self._converts = bool(reach.words & _CONVERSIONS)
        self._digest: bytes | None = None
        self.reads: list[Callable[[], object]] = []
        self._values: list[object] = []

    def settle(self, trace: Trace, program: Program, earlier: Self | None) -> list[HostArray]:
        """Returns what the program is to be passed for each array that `trace` has read.

        That is the array itself, unless the function wrote to it. What the function changes is its
        own business. `earlier` watched the recording that this one replaces.
        """
        arguments, computed = self._choose_arguments(trace.read)
        has_computed = trace.readings.has_host_values or self._converts or bool(computed)
        self._arrays = [contents for contents in self._arrays if contents.holds()]
        if not has_computed:
            self._arrays = [x for x in self._arrays if not x.is_passed]
        elif any(x.is_passed for x in self._arrays):
            self._digest = _digest(program.mlir(False), computed)
            self._forget_moving_weights(earlier)
        self._arm(has_computed)
        return arguments

    def _choose_arguments(self, readings: list[Reading]) -> tuple[list[HostArray], list[HostArray]]:
        """Also returns those that Python has computed, and marks the arrays that are passed."""
        by_owner: defaultdict[int, list[_Contents]] = defaultdict(list)
        for contents in self._arrays:
            by_owner[id(find_owner(contents.array))].append(contents)
        arguments, computed = [], []
        for reading in readings:
            known = by_owner[id(find_owner(reading.view))]
            shared = [x for x in known if np.may_share_memory(x.array, reading.view)]
            is_live = not reading.is_refilled and reading.is_current()
            is_live = is_live and all(x.holds() for x in shared)
            arguments.append(reading.array if is_live else reading.contents())
            for contents in shared:
                contents.is_passed = is_live
            if not shared and not reading.is_fixed and isinstance(reading.source, np.ndarray):
                computed.append(arguments[-1])
        return arguments, computed

    def _forget_moving_weights(self, earlier: Self | None) -> None:
        """Weights that moved and left the recording as it was are no source of its constants."""
        if earlier and earlier._digest == self._digest:
            still = {id(x.array) for x in earlier._arrays if x.holds()}
            self._arrays = [x for x in self._arrays if id(x.array) in still or not x.is_weight()]

    def _arm(self, has_computed: bool) -> None:
        """Prepares what `find_change` compares."""
        self._probes = [probe for probe in self._probes if probe.holds()]
        self._probes += [x.to_probe(has_computed) for x in self._arrays]
        self.reads = [probe.read for probe in self._probes]
        self._values = [probe.value for probe in self._probes]

    def find_change(self) -> str | None:
        """The name of a value that has changed, if one has."""
        # This runs at each call, so the usual case stays out of the bytecode interpreter.
        try:
            if all(map(operator.is_, map(operator.call, self.reads), self._values)):
                return None
        except (AttributeError, KeyError, ValueError):
            pass
        return next((probe.name for probe in self._probes if not probe.holds()), None)


def _digest(text: str, arrays: list[HostArray]) -> bytes:
    digest = hashlib.blake2b(text.encode())
    for array in arrays:
        digest.update(array.tobytes())
    return digest.digest()
