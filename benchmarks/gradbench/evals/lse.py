"""The logarithm of a sum of exponentials, from its parts and not from a built-in function."""

import numpy as np

from gradbench.engines import Array, Engine
from gradbench.task import Json, Task, floats

FUNCTIONS = ("primal", "gradient")


def prepare(e: Engine, function: str, given: Json) -> Task:
    def primal(x: Array) -> Array:
        largest = e.max(x, 0)
        return largest + e.xp.log(e.xp.exp(x - largest).sum())

    return Task(primal if function == "primal" else e.grad(primal), (floats(given["x"]),))


def draw(rng: np.random.Generator, n: int) -> Json:
    return {"x": rng.random(n).tolist()}
