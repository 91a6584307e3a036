"""Pools too large to have an op for each entry of the window."""

import functools

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import topos
from topos import nn

# Global, apart, overlapping, overlapping along one axis, and a single row or column.
POOLS = [
    ((9, 11), (1, 1), 0),
    ((4, 5), (4, 6), 1),
    ((5, 4), (1, 2), 2),
    ((4, 4), (4, 1), 0),
    ((1, 7), (2, 2), 0),
    ((6, 1), (6, 1), 0),
]


def windows_of(x, size, stride, padding, fill):
    x = np.pad(x, [(0, 0), (padding, padding), (padding, padding)], constant_values=fill)
    return sliding_window_view(x, size, (1, 2))[:, :: stride[0], :: stride[1]]


def chosen_entries(x, *pool):
    """Where in `x` chains of `maximum` end, along the rows of each window and then down."""

    def larger(a, b):
        wins = a[0] >= b[0]
        return np.maximum(a[0], b[0]), np.where(wins, a[1], b[1])

    places = np.arange(x.size).reshape(x.shape)
    pair = windows_of(x, *pool, -np.inf), windows_of(places, *pool, x.size)
    for _ in range(2):
        pair = functools.reduce(larger, zip(*(np.moveaxis(a, -1, 0) for a in pair), strict=True))
    return pair


@pytest.mark.parametrize("pool", POOLS, ids=str)
def test_max_pool_with_ties_and_nan(pool):
    rng = np.random.default_rng(0)
    x = rng.integers(-20, 3, (4, 9, 11)).astype(np.float32)
    x[1], x[2, 3, 2], x[3, 8, 4] = -np.inf, np.nan, np.nan
    largest, places = chosen_entries(x, *pool)
    seed = rng.integers(1, 9, largest.shape).astype(np.float32)
    tangent = np.arange(x.size, dtype=np.float32).reshape(x.shape) + 1

    def f(x):
        return nn.max_pool(x, *pool)

    @topos.jit
    def sweeps(x, seed, tangent):
        return f(x), topos.vjp(f, x)[1](seed)[0], topos.jvp(f, (x,), (tangent,))[1]

    value, cotangent, pushed = sweeps(x, seed, tangent)
    assert_array_equal(value, largest)
    totals = np.bincount(places.ravel(), seed.ravel(), x.size + 1)
    assert_array_equal(cotangent.ravel(), totals[:-1])
    assert_array_equal(pushed, np.append(tangent, 0)[places])


def test_a_third_derivative_of_max_pool():
    def slope(f):
        return topos.grad(lambda x: f(x).sum())

    x = np.arange(16, dtype=np.float32).reshape(4, 4) % 5
    third = slope(slope(slope(lambda x: nn.max_pool(x, 4) ** 4)))(x)
    assert_array_equal(third.ravel(), 24 * 4 * (np.arange(16) == 4))


@pytest.mark.parametrize("dtype", [np.bool_, np.uint8, np.int64, np.float16])
def test_other_types(dtype):
    x = (np.arange(99).reshape(1, 9, 11) ** 2 % 37).astype(dtype)
    windows = windows_of(x, (5, 5), (2, 2), 1, 0)
    largest, mean = topos.jit(lambda x: (nn.max_pool(x, 5, 2, 1), nn.avg_pool(x, 5, 2, 1)))(x)
    assert_array_equal(largest, windows.max((3, 4)), strict=True)
    assert_array_equal(mean, windows.mean((3, 4), np.float64).astype(mean.dtype))


@pytest.mark.parametrize("pool", POOLS, ids=str)
def test_avg_pool(pool):
    x = np.random.default_rng(0).normal(size=(2, 9, 11))
    places = windows_of(np.arange(x.size).reshape(x.shape), *pool, x.size)

    def f(x):
        return nn.avg_pool(x, *pool)

    value, gradient = topos.jit(lambda x: (f(x), topos.grad(lambda x: f(x).sum())(x)))(x)
    assert_allclose(value, windows_of(x, *pool, 0).mean((3, 4)), atol=1e-14)
    uses = np.bincount(places.ravel(), minlength=x.size + 1)[:-1]
    assert_allclose(gradient.ravel(), uses / np.prod(pool[0]))


def test_the_program_does_not_grow_with_the_window():
    def count_lines(size):
        gradient = topos.grad(lambda x: nn.max_pool(x, size).sum())
        return topos.jit(gradient).lower(np.zeros((size, size), np.float32)).as_text().count("\n")

    assert count_lines(56) == count_lines(7)
