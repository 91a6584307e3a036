"""What the evals need from an engine, so that each is written once."""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from types import ModuleType
from typing import Any

Array = Any
# An array, or a tuple of trees.
Tree = Any
Function = Callable[..., Tree]

NAMES = ("topos", "jax", "torch")


class Engine(ABC):
    # The functions that all engines spell as NumPy does.
    xp: ModuleType
    # These have the meaning that they have in JAX.
    grad: Function
    vjp: Function
    jvp: Function
    scan: Function
    checkpoint: Function
    sigmoid: Function
    logsumexp: Function
    max: Function
    min: Function

    @abstractmethod
    def bind(self, f: Function, arguments: Tree) -> Callable[[], Tree]:
        """Takes in NumPy arrays, and returns a call of `f` on them that waits for its results."""

    @abstractmethod
    def map(self, f: Function, rows: Array) -> Array:
        """`f` of each row, stacked."""

    def scan_small_steps(self, f: Function, init: Tree, xs: Tree) -> Tree:
        """`scan`, where a step does so little that the loop's own cost counts."""
        return self.scan(f, init, xs)


class Peer(Engine):
    """An engine with open-ended control flow in Python. Topos has it in MLIR."""

    while_loop: Function
    cond: Function


def create(name: str) -> Engine:
    # No Python has to have all of them.
    engine: Engine = importlib.import_module(f"{__name__}.{name}").Implementation()
    return engine
