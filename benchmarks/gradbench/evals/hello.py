"""The square of a number, and its slope."""

import numpy as np

from gradbench.engines import Array, Engine
from gradbench.task import Json, Task, floats

FUNCTIONS = ("square", "double")


def square(x: Array) -> Array:
    return x * x


def prepare(e: Engine, function: str, given: Json) -> Task:
    return Task(square if function == "square" else e.grad(square), (floats(given),))


def draw(rng: np.random.Generator) -> Json:
    return rng.random()
