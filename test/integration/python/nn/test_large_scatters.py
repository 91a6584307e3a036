"""Scatters that threads share, with their producers inside, against `np.add.at`."""

import re

import numpy as np
import pytest

import topos
from support.package import assert_close, assert_same, normal

NODES = 700


def pass_messages(x, scales, sources, targets):
    """A layer of a graph network: each edge sends a scaled row."""
    return topos.scatter(x[sources] * scales[:, None], targets, NODES)


def with_gradients(x, scales, sources, targets, seed):
    y, pullback = topos.vjp(lambda *both: pass_messages(*both, sources, targets), x, scales)
    return y, *pullback(seed)


def reference(x, scales, sources, targets, seed):
    x, scales, seed = (array.astype(np.float64) for array in (x, scales, seed))
    y, dx = np.zeros_like(x), np.zeros_like(x)
    np.add.at(y, targets, x[sources] * scales[:, None])
    np.add.at(dx, sources, seed[targets] * scales[:, None])
    return y, dx, (x[sources] * seed[targets]).sum(1)


def draw(edges, width, dtype):
    """A few targets get most of the edges, and many get none."""
    rng = np.random.default_rng(width)
    sources, targets = rng.integers(0, NODES, edges), rng.zipf(1.3, edges) * 37 % NODES
    x, seed = (normal(NODES, width, seed=seed, dtype=dtype) for seed in range(2))
    return x, normal(edges, dtype=dtype), sources, targets, seed


def count_owners(function, arguments):
    plan = function.lower(*arguments).explain()
    return [int(n) for n in re.findall(r"tasks: (\d+), each with rows of its own", plan)]


# Owners pick their rows from 4,096 at a time, and more than 8,192 rows add up in f64.
SIZES = [(1, 37), (9, 16), (5000, 1), (4096, 3), (4097, 67), (8200, 33), (12288, 24), (300, 1100)]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("edges", "width"), SIZES)
def test_values_and_gradients(edges, width, dtype):
    arguments = draw(edges, width, dtype)
    one, five = (topos.jit(with_gradients, threads=n)(*arguments) for n in (1, 5))
    assert_same(one, five)
    assert_close(five, reference(*arguments), 2000 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(("edges", "width"), [(4097, 67), (8200, 33), (300, 1100)])
def test_exact_has_the_bits_of_the_interpreter(edges, width, dtype):
    arguments = draw(edges, width, dtype)
    expected = topos.interpret(with_gradients)(*arguments)
    for threads in (1, 2, 5):
        function = topos.jit(with_gradients, numerics="exact", threads=threads)
        assert_same(function(*arguments), expected)


def test_threads_share_a_scatter_that_stores_no_message():
    arguments, function = draw(8000, 130, np.float32)[:4], topos.jit(pass_messages)
    (owners,) = count_owners(function, arguments)
    assert owners > 1
    assert "map 8000x130" not in function.lower(*arguments).explain()


@pytest.mark.parametrize("numerics", ["fast", "exact"])
def test_a_donated_table_sends_the_rows_that_it_had(numerics):
    x, scales, sources, targets, seed = draw(100, 67, np.float64)
    step = topos.jit(lambda x, *rest: x + pass_messages(x, *rest), donate=0, numerics=numerics)
    expected = x + reference(x, scales, sources, targets, seed)[0]
    assert_close(step(x, scales, sources, targets), expected)


def test_an_infinite_message_reaches_only_its_target():
    arguments = draw(5000, 67, np.float32)
    arguments[1][[7, 4500]] = np.inf, np.nan
    with np.errstate(invalid="ignore"):
        assert_close(topos.jit(with_gradients)(*arguments), reference(*arguments), 2e-4)
