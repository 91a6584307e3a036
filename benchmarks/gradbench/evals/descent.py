"""The gradient descent that particle and saddle nest, for the peers and as MLIR for Topos.

Both evals name a function by two modes, "f" or "r": that of the outer gradient and of the inner.
"""

import string
from pathlib import Path

import numpy as np

from gradbench.engines import Array, Function, Peer, Tree

FUNCTIONS = ("rr", "rf", "fr", "ff")
# The first rate, and also the slope or the stride at which the descent ends.
SMALL = 1e-5
# The rate doubles after this many good steps in a row.
PATIENCE = 10


def read(name: str, **fields: str) -> str:
    template = (Path(__file__).parent / f"{name}.mlir").read_text()
    return string.Template(template).substitute(fields)


def assemble(name: str, modes: str, functions: list[str], descents: set[tuple[str, str]]) -> str:
    """An eval's module, with the gradients of `functions`, and `descents` of (function, mode)."""
    parts = [read(name, outer=modes[0], inner=modes[1]), read("length")]
    parts += [read("gradient", f=f) for f in functions]
    parts += [read("descent", f=f, mode=mode) for f, mode in sorted(descents)]
    return "\n".join(parts)


def gradient(e: Peer, mode: str, f: Function, x: Array) -> Array:
    if mode == "r":
        return e.grad(f)(x)
    return e.xp.stack([e.jvp(f, (x,), (axis,))[1] for axis in e.xp.asarray(np.eye(len(x)))])


def argmin(e: Peer, mode: str, f: Function, start: Array) -> Array:
    xp = e.xp

    def goes_on(state: Tree) -> Array:
        _, _, g, rate, _ = state
        slope = xp.sqrt((g * g).sum())
        return xp.minimum(slope, rate * slope) > SMALL

    def step(state: Tree) -> Tree:
        x, value, g, rate, streak = state
        trial = x - rate * g
        tried = f(trial)

        def accept() -> Tree:
            faster = xp.where(streak + 1 == PATIENCE, rate * 2, rate)
            return trial, tried, gradient(e, mode, f, trial), faster, (streak + 1) % PATIENCE

        return e.cond(tried < value, accept, lambda: (x, value, g, rate / 2, streak * 0))

    state = (start, f(start), gradient(e, mode, f, start), xp.asarray(SMALL), xp.asarray(0))
    return e.while_loop(goes_on, step, state)[0]
