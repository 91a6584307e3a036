"""What `Module.apply` sets up, and how its keys and buffers pass through transforms."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias, TypeVar

from topos._src.core.host import I64
from topos._src.core.tracer import Array, ArrayLike
from topos._src.core.trees import Tree
from topos._src.numpy import random
from topos._src.numpy.shapes import zeros

R = TypeVar("R")

# The values of buffers, by the number of their module and their name.
Buffers: TypeAlias = dict[tuple[int, str], Tree]


@dataclass
class Mode:
    is_training: bool
    key: ArrayLike | None
    # The modules whose buffers `apply` returns.
    modules: list[Any]
    keys_taken: int = 0
    # The number of the trip of each enclosing scan.
    trips: list[Array] = field(default_factory=list)

    def next_key(self) -> Array:
        assert self.key is not None
        self.keys_taken += 1
        key = random.fold_in(self.key, self.keys_taken)
        for trip in self.trips:
            key = random.fold_in(key, trip)
        return key


# None if the caller has not said whether this is training.
mode: ContextVar[Mode | None] = ContextVar("topos.mode", default=None)


def training() -> Mode | None:
    current = mode.get()
    return current if current and current.is_training else None


def read_buffers() -> Buffers:
    modules = enumerate(current.modules) if (current := training()) else ()
    return {(i, name): vars(module).get(name) for i, module in modules for name in module.buffers}


def write_buffers(values: Buffers) -> None:
    if current := training():
        for (number, name), value in values.items():
            setattr(current.modules[number], name, value)


def hold_updates(body: Callable[[], R]) -> tuple[R, Buffers]:
    """Runs `body`, but returns the buffers that it updates instead of leaving them so.

    The values of a nested function can leave it only as its results.
    """
    before = read_buffers()
    try:
        result = body()
    finally:
        updates = {place: x for place, x in read_buffers().items() if x is not before[place]}
        write_buffers({place: before[place] for place in updates})
    return result, updates


def mark_keys() -> Callable[[], contextlib.AbstractContextManager[None]]:
    """Returns a context in which the keys that are taken from now on are given once more."""
    current = training()
    if not current:
        return contextlib.nullcontext
    first = current.keys_taken

    @contextlib.contextmanager
    def replay() -> Iterator[None]:
        last, current.keys_taken = current.keys_taken, first
        try:
            yield
        finally:
            current.keys_taken = max(last, current.keys_taken)

    return replay


class LoopState(NamedTuple):
    """What a scan carries besides the user's values, to act as a Python loop would."""

    trip: Array | None
    buffers: Buffers

    @staticmethod
    def start() -> "LoopState":
        current = training()
        return LoopState(zeros((), I64) if current and current.key is not None else None, {})

    def run(self, body: Callable[[], R]) -> "tuple[R, LoopState]":
        """Runs one trip. The next state has each buffer that this one has or `body` updates."""
        current = training()
        trips = current.trips if current and self.trip is not None else []

        def trip() -> R:
            write_buffers(self.buffers)
            return body()

        trips.append(self.trip)  # type: ignore[arg-type]
        try:
            result, updates = hold_updates(trip)
        finally:
            trips.pop()
        return result, LoopState(None if self.trip is None else self.trip + 1, updates)
