"""What an eval makes of a message."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradbench.engines import Array, Function, Tree

Json = Any


def to_lists(x: Array) -> Json:
    return np.asarray(x).tolist()


def floats(x: Json) -> Array:
    return np.array(x, np.float64)


@dataclass
class Task:
    """Only the call of `function` on `arguments` is timed. `encode` makes the response's output."""

    function: Function
    arguments: tuple[Tree, ...]
    encode: Callable[[Tree], Json] = to_lists
