"""Recording by hand, with a value and a gradient slot for each step."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from topos import _core
from topos._src.core import empty
from topos._src.core.host import HostArray, Scalar, to_host
from topos._src.core.readings import Reading, Readings
from topos._src.core.tracer import ArrayLike, Tracer
from topos._src.core.tracing import Trace, call_site


class _TapeValue(Tracer):
    __slots__ = ()
    trace: _TapeTrace

    def __init__(self, *description: Any) -> None:
        super().__init__(*description)
        self.trace.graph.retain(self.node)

    def __del__(self) -> None:
        self.trace.graph.release(self.node)

    def __copy__(self) -> Tracer:
        return self

    @property
    def value(self) -> HostArray:
        return empty.restore(self.trace.graph.value(self.node), self)

    @value.setter
    def value(self, array: ArrayLike) -> None:
        self.trace.graph.assign(self.node, _like(array, self))

    @property
    def grad(self) -> HostArray | None:
        slot = self.trace.graph.grad(self.node)
        return None if slot is None else empty.restore(slot, self)

    def _refuse_conversion(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError(f"{self!r} is on a tape; its `.value` is the array that it holds")

    __array__ = __bool__ = __float__ = __index__ = __int__ = item = tolist = _refuse_conversion


class _TapeTrace(Trace):
    graph: _core.TapeGraph
    tracer_type = _TapeValue

    def __init__(self) -> None:
        super().__init__(_core.TapeGraph(), Readings())
        self.order, self.widens_long_sums = 1, True

    def lift(self, value: ArrayLike) -> Tracer:
        # A tape outlives the expression, so it keeps what an array holds now, and not the array.
        self.readings = Readings(keeps_copies=False, largest_constant=0)
        self._imported.clear()
        return super().lift(value)

    def _admit(self, reading: Reading) -> Tracer:
        return self.source("", reading.array, varied=False)

    def source(self, name: str, value: ArrayLike, varied: bool = True) -> Tracer:
        array = to_host(value)
        node = self.graph.source(name, empty.stand_in(array), call_site())
        return self.wrap(node, isinstance(value, Scalar), array.shape, varied)

    def misuse_error(self) -> Exception:
        return ValueError(
            "UnknownNode: the value belongs to another tape. Outside its own tape, use its `.value`"
        )


def _like(value: ArrayLike, model: Tracer) -> HostArray:
    if isinstance(value, Scalar):
        return np.asarray(value, model.dtype)
    array = to_host(value)
    return empty.stand_in(array) if array.shape == model.shape else array


class Tape:
    """Records what is computed from its values. Each has a `.value` and a `.grad`."""

    def __init__(self) -> None:
        self._trace = _TapeTrace()
        self._parameter_count = 0

    def parameter(self, initial: ArrayLike, name: str | None = None) -> Tracer:
        """A value to train. Setting its `.value` changes all that was computed from it."""
        if not isinstance(name, str | None):
            raise TypeError("parameter takes the initial value first, and then a name as a str")
        value = self._trace.source(name or f"parameter_{self._parameter_count}", initial)
        self._parameter_count += 1
        return value

    def input(self, initial: ArrayLike) -> Tracer:
        """Like a parameter, but unnamed."""
        return self._trace.source("", initial)

    def leaf(self, constant: ArrayLike) -> Tracer:
        """A constant."""
        return self._trace.constant(to_host(constant), weak=isinstance(constant, Scalar))

    def backward(self, output: Tracer, seed: ArrayLike | None = None) -> None:
        """Adds to the `.grad` of each value that `output`, which is one number, depends on.

        With a `seed`, the output may have any shape.
        """
        if not isinstance(output, Tracer):
            raise TypeError(f"backward takes a value of this tape, not {type(output).__name__}")
        node = self._trace.lift(output).node
        if seed is None:
            self._trace.graph.backward(node)
        else:
            self._trace.graph.backward(node, _like(seed, output))

    def zero_grad(self) -> None:
        """Sets every `.grad` back to None."""
        self._trace.graph.zero_grad()
