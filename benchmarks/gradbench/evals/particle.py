"""Where to put a charge so that a particle flies through the origin, by nested derivatives."""

import numpy as np

from gradbench.engines import Array, Engine, Peer, Tree
from gradbench.evals import descent
from gradbench.task import Json, Task, floats

FUNCTIONS = descent.FUNCTIONS
TIME_STEP = 0.1


def solve(e: Peer, modes: str, start: Array) -> Array:
    xp, outer, inner = e.xp, modes[0], modes[1]

    def miss(w: Array) -> Array:
        charges = xp.asarray([[10.0, 10.0], [10.0, 0.0]]) - w * xp.asarray([[0, 1], [0, 0]])

        def potential(x: Array) -> Array:
            return (1 / xp.sqrt(((x - charges) ** 2).sum(1))).sum()

        def step(state: Tree) -> Tree:
            x, v = state
            return x + TIME_STEP * v, v - TIME_STEP * descent.gradient(e, inner, potential, x)

        first = (xp.asarray([0.0, 8.0]), xp.asarray([0.75, 0.0]))
        x, v = e.while_loop(lambda s: s[0][1] + TIME_STEP * s[1][1] > 0, step, first)
        return (x[0] - x[1] / v[1] * v[0]) ** 2

    return descent.argmin(e, outer, miss, start[None])[0]


def prepare(e: Engine, function: str, given: Json) -> Task:
    arguments = (floats(given["w"]),)
    if isinstance(e, Peer):
        return Task(lambda start: solve(e, function, start), arguments)
    module = descent.assemble("particle", function, ["potential", "miss"], {("miss", function[0])})
    return Task(e.xp.load(module), arguments)


def draw(rng: np.random.Generator) -> Json:
    return {"w": 0.0}
