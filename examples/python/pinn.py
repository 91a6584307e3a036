"""Solves Burgers' equation, u_t + u u_x = nu u_xx, with a physics-informed network.

The network is shown only the initial and boundary values of a travelling wave. The loss holds
second derivatives of the network, so its gradient is a third derivative.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from progress import follow

import topos
from topos import Array, nn, optim, random

NU = 0.1
POINTS = 512


def wave(x: Array, t: Array) -> Array:
    """The exact solution, on x in [-1, 1] and t in [0, 1]."""
    return (1 - topos.tanh((x - t / 2) / (4 * NU))) / 2


def predict(model: nn.Mlp, x: Array, t: Array) -> Array:
    return model(topos.stack([x, t], axis=-1))[..., 0]


def residual(model: nn.Mlp, x: Array, t: Array) -> Any:
    # Each point's value depends on that point alone, so the gradient of a sum holds every slope.
    slopes = topos.grad(lambda x, t: predict(model, x, t).sum(), argnums=(0, 1))
    u_x, u_t = slopes(x, t)
    u_xx = topos.grad(lambda x: slopes(x, t)[0].sum())(x)
    return u_t + predict(model, x, t) * u_x - NU * u_xx


def loss(model: nn.Mlp, key: Array) -> Array:
    unit, t = random.uniform(key, (2, POINTS))
    x = 2 * unit - 1
    edge_x = topos.concatenate([x[:64], topos.where(x[:64] < 0, -1.0, 1.0)])
    edge_t = topos.concatenate([topos.zeros(64), t[:64]])
    misfit = nn.mse(predict(model, edge_x, edge_t), wave(edge_x, edge_t))
    return misfit + nn.mse(residual(model, x, t), 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=3000)
    parser.add_argument("--plot", type=Path, default=Path("pinn-loss.png"))
    options = parser.parse_args()

    model = nn.Mlp([2, 32, 32, 32, 1], 0, activation=topos.tanh)
    optimizer = optim.Adam(optim.cosine_decay_schedule(5e-3, options.steps))
    state = optimizer.init(model)

    @topos.jit(donate=(0, 1))
    def step(model: nn.Mlp, state: optim.State) -> tuple[Any, ...]:
        value, grads = topos.value_and_grad(loss)(model, random.fold_in(random.key(1), state.count))
        return value, *optimizer.update(model, grads, state)

    def train() -> Iterator[float]:
        nonlocal model, state
        for _ in range(options.steps):
            value, model, state = step(model, state)
            yield float(value)

    follow(train(), options.steps, options.plot)
    x, t = np.mgrid[-1:1:0.02, 0:1:0.02].astype(np.float32)
    print(f"largest error: {np.abs(predict(model, x, t) - wave(x, t)).max():.5f}")


if __name__ == "__main__":
    main()
