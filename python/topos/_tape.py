"""Recording by hand, with a value and a gradient slot for each step."""

from __future__ import annotations

from typing import NoReturn

import numpy as np

from topos import _core
from topos._host import HostArray, Scalar, to_host
from topos._tracer import Tracer
from topos._tracing import ArrayLike, Trace, call_site


class _TapeValue(Tracer):
    __slots__ = ()
    trace: _TapeTrace

    @property
    def value(self) -> HostArray:
        return self.trace.graph.value(self.node)

    @value.setter
    def value(self, array: ArrayLike) -> None:
        self.trace.graph.assign(self.node, _like(array, self))

    @property
    def grad(self) -> HostArray | None:
        return self.trace.graph.grad(self.node)

    def _refuse_conversion(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError(f"{self!r} is on a tape; its `.value` is the array that it holds")

    __array__ = __bool__ = __float__ = __index__ = __int__ = item = tolist = _refuse_conversion


class _TapeTrace(Trace):
    graph: _core.TapeGraph

    def wrap(self, node: int, weak: bool = False) -> Tracer:
        dtype, shape = self.graph.spec(node)
        return _TapeValue(self, node, dtype, shape, weak and not shape)

    def lift(self, value: ArrayLike) -> Tracer:
        if isinstance(value, Tracer | Scalar):
            return super().lift(value)
        # A tape outlives the expression, so it keeps what the array holds now.
        return self.source("", value)

    def source(self, name: str, value: ArrayLike) -> Tracer:
        node = self.graph.source(name, to_host(value), call_site())
        return self.wrap(node, weak=isinstance(value, Scalar))

    def misuse_error(self) -> Exception:
        return ValueError(
            "UnknownNode: the value belongs to another tape. Outside its own tape, use its `.value`"
        )


def _like(value: ArrayLike, model: Tracer) -> HostArray:
    return np.asarray(value, model.dtype) if isinstance(value, Scalar) else to_host(value)


class Tape:
    """Records what is computed from its values. Each has a `.value` and a `.grad`."""

    def __init__(self) -> None:
        self._trace = _TapeTrace(_core.TapeGraph())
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
