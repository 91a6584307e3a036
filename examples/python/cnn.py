"""Trains a convolutional network on Fashion-MNIST. Under `mpirun`, the ranks share each batch."""

import argparse
import gzip
import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from progress import follow

import topos
from topos import Array, nn, optim

BATCH = 64


class Cnn(nn.Module):
    def __init__(self, seed: int) -> None:
        keys = topos.random.split(topos.random.key(seed), 3)
        self.convolutions = [
            nn.Conv2d(1, 32, 3, keys[0], padding=1),
            nn.Conv2d(32, 64, 3, keys[1], padding=1),
        ]
        self.head = nn.Mlp([64 * 7 * 7, 128, 10], keys[2])

    def __call__(self, images: Array) -> Array:
        x: Array = (images[:, None] / 255 - 0.29) / 0.35
        for convolution in self.convolutions:
            x = nn.max_pool(nn.relu(convolution(x)), 2)
        return self.head(x.reshape(len(x), -1))


def read(folder: Path, part: str) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    def elements(name: str, offset: int) -> NDArray[np.uint8]:
        data = gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(data, np.uint8, offset=offset)

    return elements("images-idx3", 16).reshape(-1, 28, 28), elements("labels-idx1", 8)


@topos.value_and_grad
def loss_and_gradient(model: Cnn, images: Array, labels: Array) -> Array:
    return nn.cross_entropy(model(images), labels)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--epochs", type=float, default=6)
    parser.add_argument("--plot", type=Path, default=Path("cnn-loss.png"))
    options = parser.parse_args()

    images, labels = read(options.data, "train")
    steps = int(options.epochs * len(images)) // BATCH
    rng = np.random.default_rng(0)
    order = np.concatenate([rng.permutation(len(images)) for _ in range(int(options.epochs) + 1)])
    optimizer = optim.Adam(optim.linear_schedule(2e-3, 0, steps))
    model = Cnn(seed=0)
    state = optimizer.init(model)

    @topos.jit(donate=(0, 1))
    def whole_step(model: Cnn, state: optim.State, batch: Any) -> tuple[Any, ...]:
        loss, grads = loss_and_gradient(model, *batch)
        return loss, *optimizer.update(model, grads, state)

    # With several ranks, the step is compiled in two halves, with the average between them.
    gradient, update = topos.jit(loss_and_gradient), topos.jit(optimizer.update, donate=(0, 2))

    def shared_step(model: Cnn, state: optim.State, batch: Any) -> tuple[Any, ...]:
        loss, grads = topos.distributed.average(gradient(model, *topos.distributed.shard(batch)))
        return loss, *update(model, grads, state)

    is_shared = "OMPI_COMM_WORLD_SIZE" in os.environ or "PMI_SIZE" in os.environ
    if is_shared:
        model, state = topos.distributed.broadcast((model, state))
    step = shared_step if is_shared else whole_step

    def train() -> Iterator[float]:
        nonlocal model, state
        for rows in order[: steps * BATCH].reshape(steps, BATCH):
            loss, model, state = step(model, state, (images[rows], labels[rows]))
            yield float(loss)

    if is_shared and topos.distributed.rank() > 0:
        deque(train(), maxlen=0)
        return
    follow(train(), steps, options.plot)

    images, labels = read(options.data, "t10k")
    classify = topos.jit(lambda model, images: model(images).argmax(-1))
    guesses = np.concatenate([classify(model, part) for part in np.array_split(images, 100)])
    print(f"test accuracy: {np.mean(guesses == labels):.2%}")


if __name__ == "__main__":
    main()
