"""What the cases of both front ends have in common."""

import inspect
import zlib
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Function = Callable[..., Any]
Array = NDArray[Any]


class Case(NamedTuple):
    function: Function
    arguments: list[Array]
    # For each argument, the axis whose extent is left open, or None. All open extents are equal.
    open_axes: list[int | None] | None

    def given(self, keep: Function) -> Function:
        """The function, with `keep` for its parameter of that name if it has one."""
        if "keep" in inspect.signature(self.function).parameters:
            return partial(self.function, keep=keep)
        return self.function


class Cases(dict[str, Case]):
    def add(self, *inputs: Any, open_axes: list[int | None] | None = None) -> Function:
        """Decorates a function with one result. An input is an array, or a shape to draw one of."""

        def register(function: Function) -> Function:
            random = np.random.default_rng(zlib.crc32(function.__name__.encode()))
            arguments = [
                random.standard_normal(x, np.float32) if isinstance(x, tuple) else x for x in inputs
            ]
            self[function.__name__] = Case(function, arguments, open_axes)
            return function

        return register


# Where the pieces of an activation meet.
AROUND_ZERO = np.array([-2, -0.5, 0, 0.25, 3], np.float32)
