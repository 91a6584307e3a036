"""Differentially private SGD: clips the gradient of each example, and adds noise to their sum.

It fits a logistic regression to data from a known one, and checks that it finds that one.
"""

import math
import sys

import numpy as np

import topos
from topos import Array, nn, random

TRUE_WEIGHTS = np.array([1.5, -1.0, 0.5, 0.0], np.float32)
EXAMPLES, STEPS, RATE = 50_000, 100, 2.0
# No example moves the sum of the gradients by more than CLIP, and the noise is NOISE times that.
CLIP, NOISE, DELTA = 2.5, 50.0, 1e-5


def loss(weights: Array, x: Array, label: Array) -> Array:
    logit = x @ weights
    return topos.logaddexp(0, logit) - label * logit


def sum_clipped_gradients(weights: Array, xs: Array, labels: Array) -> Array:
    gradients = topos.vmap(topos.grad(loss), in_axes=(None, 0, 0))(weights, xs, labels)
    lengths = topos.linalg.norm(gradients, axis=1, keepdims=True)
    return topos.sum(gradients / topos.maximum(lengths / CLIP, 1), 0)


@topos.jit
def train(xs: Array, labels: Array, key: Array) -> Array:
    def step(number: Array, weights: Array) -> Array:
        noise = NOISE * CLIP * random.normal(random.fold_in(key, number), weights.shape)
        return weights - RATE * (sum_clipped_gradients(weights, xs, labels) + noise) / len(xs)

    weights: Array = topos.fori_loop(0, STEPS, step, topos.zeros(xs.shape[1]))
    return weights


def find_epsilon() -> float:
    """The concentrated privacy of the steps adds up (Bun and Steinke, 2016)."""
    rho = STEPS / (2 * NOISE**2)
    return rho + 2 * math.sqrt(rho * math.log(1 / DELTA))


def main() -> None:
    # A fixed key makes the run repeatable. For real privacy, nobody may know the key.
    data_key, label_key, noise_key = random.split(random.key(0), 3)
    xs = random.normal(data_key, (EXAMPLES, len(TRUE_WEIGHTS)))
    labels = random.bernoulli(label_key, nn.sigmoid(xs @ TRUE_WEIGHTS)).astype(np.float32)

    weights = train(xs, labels, noise_key)
    print(f"with epsilon {find_epsilon():.2f} and delta {DELTA}, the weights are {weights}")
    if np.abs(weights - TRUE_WEIGHTS).max() > 0.1:
        sys.exit(f"error: they should be near {TRUE_WEIGHTS}")
    print(f"as expected, they are within 0.1 of {TRUE_WEIGHTS}")


if __name__ == "__main__":
    main()
