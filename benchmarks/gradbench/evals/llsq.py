"""How badly a polynomial fits the sign function, at n points from -1 to 1."""

import numpy as np

from gradbench.engines import Array, Engine
from gradbench.task import Json, Task, floats

FUNCTIONS = ("primal", "gradient")


def prepare(e: Engine, function: str, given: Json) -> Task:
    xp, n = e.xp, given["n"]

    def primal(x: Array) -> Array:
        t = xp.arange(n, dtype=x.dtype) * 2 / (n - 1) - 1
        sign = xp.where(t > 0, 1, xp.where(t < 0, -1, xp.zeros_like(t)))
        # Horner's rule. PyTorch has no slice with a negative step.
        terms, zero = x[np.arange(len(x) - 1, -1, -1)], xp.zeros_like(t)
        fit, _ = e.scan_small_steps(lambda fit, term: (fit * t + term, None), zero, terms)
        return ((sign - fit) ** 2).sum() / 2

    return Task(primal if function == "primal" else e.grad(primal), (floats(given["x"]),))


def draw(rng: np.random.Generator, n: int, m: int) -> Json:
    return {"x": rng.random(m).tolist(), "n": n}
