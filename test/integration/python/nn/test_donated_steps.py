"""A step of gradient descent changes donated weights where they are, and keeps no gradient."""

import re

import numpy as np
import pytest

import topos
from support import opt
from support.package import assert_close, normal

WIDTH, LAYERS, RATE = 1024, 4, 0.125


def descend(weights, x):
    def loss(weights):
        state = x
        for matrix in weights:
            state = topos.tanh(state @ matrix)
        return state.sum()

    gradients = topos.grad(loss)(weights)
    return [matrix - RATE * gradient for matrix, gradient in zip(weights, gradients, strict=True)]


def draw(batch):
    weights = [normal(WIDTH, WIDTH, seed=n, dtype=np.float32) / 32 for n in range(LAYERS)]
    return weights, normal(batch, WIDTH, dtype=np.float32)


@pytest.mark.parametrize("batch", [4, 130])
def test_the_reverse_sweep_reads_each_weight_as_it_was(batch):
    weights, x = draw(batch)
    states, expected, slope = [x.astype(np.float64)], [], 1
    for matrix in weights:
        states.append(np.tanh(states[-1] @ matrix))
    for matrix in reversed(weights):
        slope = slope * (1 - states.pop() ** 2)
        expected.insert(0, matrix - RATE * states[-1].T @ slope)
        slope = slope @ matrix.T
    assert_close(topos.jit(descend, donate=0)(weights, x), expected, 2e-5)


@pytest.mark.parametrize("batch", [4, 64, 130])
def test_no_weight_is_copied(batch):
    weights, x = draw(batch)
    module = topos.jit(descend, donate=0).lower(weights, x).mlir
    text = opt(module, "--topos-to-affine=target=x86_64 cpu=x86-64-v3")
    assert "memref.copy" not in text
    workspace = int(re.search(r"memref<(\d+)xi8> {topos_kernel.workspace", text)[1])
    assert workspace < weights[0].nbytes + 2 * LAYERS * x.nbytes
