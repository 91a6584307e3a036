"""Learns the field of a spiral, through a solver that adapts its step to each trajectory.

The gradient runs backwards through a `while_loop` under `vmap`. The solver, its gradient and the
trained network are each checked against the spiral's closed form.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

import topos
from topos import Array, nn, optim, random

DAMPING, TURNING = 0.3, 2.0
TOLERANCE, STEPS = 1e-5, 1500


def spiral(start: Array, time: Array) -> Array:
    """The exact solution."""
    cos, sin = topos.cos(TURNING * time), topos.sin(TURNING * time)
    turned = topos.stack([cos * start[0] - sin * start[1], sin * start[0] + cos * start[1]])
    return topos.exp(-DAMPING * time) * turned


def solve(field: Callable[[Array], Array], start: Array, end: Array) -> Any:
    """Follows `field` for the time `end`, with Bogacki and Shampine's pair of orders 3 and 2."""

    def attempt(state: tuple[Array, Array, Array]) -> Any:
        y, left, wanted = state
        h = topos.minimum(wanted, left)
        k1 = field(y)
        k2 = field(y + h / 2 * k1)
        k3 = field(y + 3 * h / 4 * k2)
        new = y + h * (2 * k1 + 3 * k2 + 4 * k3) / 9
        gap = h * (-5 * k1 / 72 + k2 / 12 + k3 / 9 - field(new) / 8)
        error = topos.stop_gradient(topos.linalg.norm(gap)) / TOLERANCE
        y, left = topos.cond(error > 1, lambda: (y, left), lambda: (new, left - h))
        return y, left, h * topos.clip(0.9 * error ** (-1 / 3), 0.2, 4)

    return topos.while_loop(lambda state: state[1] > 0, attempt, (start, end, end))[0]


def misfit(model: nn.Mlp, key: Array) -> Array:
    start_key, time_key = random.split(key)
    starts = random.uniform(start_key, (64, 2), minval=-1, maxval=1)
    ends = random.uniform(time_key, (64,), minval=0.1, maxval=1)
    found = topos.vmap(lambda start, end: solve(model, start, end))(starts, ends)
    return nn.mse(found, topos.vmap(spiral)(starts, ends))


def check(what: str, error: Any, limit: float) -> None:
    if not np.max(np.abs(error)) < limit:
        sys.exit(f"error: {what} is off by {error}")
    print(f"as expected, {what} is off by {np.max(np.abs(error)):.1e}, which is below {limit}")


def main() -> None:
    start, end = np.array([1.0, 0.5]), np.array(2.0)

    def follow(damping: Array) -> Any:
        return solve(lambda y: TURNING * topos.stack([-y[1], y[0]]) - damping * y, start, end)

    damping, exact = np.array(DAMPING), spiral(start, end)
    check("the solver", follow(damping) - exact, 1e-3)
    check("its derivative", topos.jacrev(follow)(damping) + end * exact, 1e-3)

    model = nn.Mlp([2, 32, 2], 0, activation=topos.tanh)
    optimizer = optim.Adam(optim.cosine_decay_schedule(2e-2, STEPS))

    @topos.jit(donate=(0, 1))
    def step(model: nn.Mlp, state: optim.State) -> Any:
        key = random.fold_in(random.key(1), state.count)
        return optimizer.update(model, topos.grad(misfit)(model, key), state)

    state = optimizer.init(model)
    for _ in range(STEPS):
        model, state = step(model, state)
    check("the network, on new trajectories,", np.sqrt(misfit(model, random.key(2))), 0.01)


if __name__ == "__main__":
    main()
