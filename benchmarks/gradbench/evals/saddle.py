"""The saddle point of |x|² - |y|², by a descent whose cost is the end of another descent."""

import numpy as np

from gradbench.engines import Array, Engine, Peer
from gradbench.evals import descent
from gradbench.task import Json, Task, floats

FUNCTIONS = descent.FUNCTIONS


def solve(e: Peer, modes: str, start: Array) -> Array:
    outer, inner = modes[0], modes[1]

    def payoff(x: Array, y: Array) -> Array:
        return (x * x).sum() - (y * y).sum()

    def answer(x: Array, mode: str) -> Array:
        return descent.argmin(e, mode, lambda y: -payoff(x, y), start)

    x = descent.argmin(e, outer, lambda x: payoff(x, answer(x, inner)), start)
    return e.xp.concatenate([x, answer(x, outer)])


def prepare(e: Engine, function: str, given: Json) -> Task:
    start = floats(given["start"])
    if isinstance(e, Peer):
        return Task(lambda start: solve(e, function, start), (start,))
    outer, inner = function[0], function[1]
    descents = {("worst", outer), ("loss", inner), ("loss", outer)}
    module = descent.assemble("saddle", function, ["worst", "loss"], descents)
    return Task(e.xp.load(module), tuple(start))


def draw(rng: np.random.Generator) -> Json:
    return {"start": [1.0, 1.0]}
