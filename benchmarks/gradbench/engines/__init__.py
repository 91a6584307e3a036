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
    """The transforms have the meaning that they have in JAX."""

    # The functions that all engines spell as NumPy does.
    xp: ModuleType

    @abstractmethod
    def bind(self, f: Function, arguments: Tree) -> Callable[[], Tree]:
        """Takes in NumPy arrays, and returns a call of `f` on them that waits for its results."""

    @abstractmethod
    def grad(self, f: Function) -> Function: ...

    @abstractmethod
    def vjp(self, f: Function, *primals: Array) -> tuple[Tree, Function]: ...

    @abstractmethod
    def jvp(self, f: Function, primals: Tree, tangents: Tree) -> tuple[Tree, Tree]: ...

    @abstractmethod
    def map(self, f: Function, rows: Array) -> Array:
        """`f` of each row, stacked."""

    @abstractmethod
    def scan(self, f: Function, init: Tree, xs: Tree = None, length: int | None = None) -> Tree: ...

    def scan_small_steps(self, f: Function, init: Tree, xs: Tree) -> Tree:
        """`scan`, where a step does so little that the loop's own cost counts."""
        return self.scan(f, init, xs)

    @abstractmethod
    def checkpoint(self, f: Function) -> Function: ...

    @abstractmethod
    def sigmoid(self, x: Array) -> Array: ...

    def max(self, x: Array, axis: int) -> Array:
        return x.max(axis)

    def min(self, x: Array, axis: int) -> Array:
        return x.min(axis)

    def logsumexp(self, x: Array, axis: int) -> Array:
        return self.xp.logsumexp(x, axis)


class Peer(Engine):
    """An engine with open-ended control flow in Python. Topos has it in MLIR."""

    @abstractmethod
    def while_loop(self, goes_on: Function, step: Function, state: Tree) -> Tree: ...

    @abstractmethod
    def cond(self, condition: Array, then: Function, otherwise: Function) -> Tree: ...


def create(name: str) -> Engine:
    # No Python has to have all of them.
    engine: Engine = importlib.import_module(f"{__name__}.{name}").Implementation()
    return engine
