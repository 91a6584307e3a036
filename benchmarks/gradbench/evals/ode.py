"""s steps of Runge and Kutta's method for y₀' = x₀ and yᵢ' = xᵢ yᵢ₋₁, from time 0 to 2."""

import numpy as np

from gradbench.engines import Array, Engine, Peer
from gradbench.task import Json, Task, floats

FUNCTIONS = ("primal", "gradient")
DURATION = 2
# Topos gains by saving all stages while n × s is below this, since they then stay in cache. JAX
# gains by recomputing them at any size.
MOST_SAVED = 500_000


def prepare(e: Engine, function: str, given: Json) -> Task:
    xp, steps = e.xp, given["s"]
    h = DURATION / steps

    def primal(x: Array) -> Array:
        def rate(y: Array) -> Array:
            return x * xp.concatenate([xp.ones_like(y[:1]), y[:-1]])

        def step(y: Array, _: None) -> Array:
            k1 = rate(y)
            k2 = rate(y + h / 2 * k1)
            k3 = rate(y + h / 2 * k2)
            k4 = rate(y + h * k3)
            return y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4), None

        recomputes = isinstance(e, Peer) or len(x) * steps > MOST_SAVED
        return e.scan(e.checkpoint(step) if recomputes else step, xp.zeros_like(x), length=steps)[0]

    gradient = e.grad(lambda x: primal(x)[-1])
    return Task(primal if function == "primal" else gradient, (floats(given["x"]),))


def draw(rng: np.random.Generator, n: int, s: int) -> Json:
    return {"x": rng.random(n).tolist(), "s": s}
