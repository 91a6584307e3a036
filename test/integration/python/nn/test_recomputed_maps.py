"""A large step computes cheap residuals again, and many slices cost only themselves."""

import re

import numpy as np
import pytest

import topos
from support import opt
from support.package import assert_close, assert_same, normal


def count_recomputed(function, *arguments):
    module = topos.jit(function).lower(*arguments).mlir
    passes = ["--topos-infer-shapes", "--topos-autodiff", "--topos-inline-calls", "--symbol-dce"]
    passes += ["--convert-topos-to-linalg", "--topos-decompose", "--topos-normalize"]
    before = opt(module, *passes, "--topos-fuse")
    after = opt(before, "--topos-recompute=target=x86_64 cpu=haswell")
    return after.count("topos_kernel.nest") - before.count("topos_kernel.nest")


def squares(weights, x):
    for w in weights:
        x = (x @ w) ** 2 + 0.25
    return x.sum()


@pytest.mark.parametrize(("rows", "recomputes"), [(2048, True), (64, False)])
def test_an_activation_is_computed_again_only_where_much_is_kept(rows, recomputes):
    weights = [normal(256, 256, seed=seed, dtype=np.float32) / 32 for seed in range(40)]
    x = normal(rows, 256, dtype=np.float32)
    assert (count_recomputed(topos.grad(squares), weights, x) > 0) == recomputes

    inputs, products = [x.astype(np.float64)], []
    for w in weights:
        products.append(inputs[-1] @ w)
        inputs.append(products[-1] ** 2 + 0.25)
    cotangent, found = 1.0, topos.jit(topos.grad(squares))(weights, x)
    for layer in reversed(range(len(weights))):
        cotangent = 2 * products[layer] * cotangent
        expected = inputs[layer].T @ cotangent
        scale = abs(expected).max()
        assert_close(found[layer] / scale, expected / scale, 1e-4)
        cotangent = cotangent @ weights[layer].T


@pytest.mark.parametrize("length", [1, 2, 3])
def test_the_gradient_of_overlapping_slices_touches_only_them(length):
    def neighbours(x):
        return sum((x[t : t + length] * x[t + 1 : t + 1 + length]).sum() for t in range(20))

    x = normal(24, 40, dtype=np.float32)
    x[5], x[6:9] = -0.0, -0.0
    gradient = topos.jit(topos.grad(neighbours), numerics="exact")
    found, expected = (
        np.asarray(gradient(x)),
        np.asarray(topos.interpret(topos.grad(neighbours))(x)),
    )
    assert_same(found.view(np.uint32), expected.view(np.uint32))
    whole = re.findall(rf"map ({x.size}|24x40)\n", gradient.lower(x).explain())
    assert len(whole) <= 1
