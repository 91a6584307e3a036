"""GradBench's evals, a module each. None holds a derivative that was worked out by hand."""

import importlib
from collections.abc import Callable
from typing import Protocol, cast

from gradbench.engines import Engine
from gradbench.task import Json, Task

NAMES = (
    *("hello", "llsq", "lse", "gmm", "lstm", "ode", "det"),
    *("kmeans", "ba", "ht", "particle", "saddle"),
)


class Eval(Protocol):
    FUNCTIONS: tuple[str, ...]
    # Takes a NumPy generator and the eval's sizes by name, and returns an input.
    draw: Callable[..., Json]

    def prepare(self, e: Engine, function: str, given: Json) -> Task: ...


def find(name: str) -> Eval:
    if name not in NAMES:
        raise ValueError(f"there is no module {name!r}")
    return cast(Eval, importlib.import_module(f"{__name__}.{name}"))
