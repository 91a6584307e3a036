"""Operands in another order, or in slices, give NumPy's values."""

import numpy as np
import pytest

import topos
from support import bfloat16, run
from support.package import assert_same


def whole_numbers(*shape, dtype=np.float32, seed=0):
    """Their sums and products are exact in any order."""
    return np.random.default_rng(seed).integers(-7, 8, shape).astype(dtype)


def compiled(function, *arrays):
    return run(topos.jit(function).lower(*arrays).mlir, *arrays, threads=3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, bfloat16, np.int32])
def test_a_map_reads_and_writes_in_two_orders(dtype):
    def both_ways(x, y):
        product = x * y.swapaxes(-1, -2)
        return [product, (product + x).swapaxes(-1, -2), (product > x).swapaxes(-1, -2)]

    def all_shapes(*arrays):
        return [z for x, y in zip(arrays[::2], arrays[1::2], strict=True) for z in both_ways(x, y)]

    shapes = [(141, 2), (3, 141), (2, 70, 5), (13, 9), (300, 261)]
    if dtype == np.float32:
        shapes += [(40_001, 3), (4, 135), (135, 6), (19, 7), (256, 384)]
    arrays = []
    for *batch, rows, columns in shapes:
        arrays.append(whole_numbers(*batch, rows, columns, dtype=dtype))
        arrays.append(whole_numbers(*batch, columns, rows, dtype=dtype, seed=1))
    assert_same(compiled(all_shapes, *arrays), all_shapes(*arrays))


@pytest.mark.parametrize(("batch", "depth"), [(3, 33), (8, 40), (17, 32)])
def test_products_whose_batch_is_last(batch, depth):
    def everything(a, b, seed):
        c, pullback = topos.vjp(lambda a, b: topos.einsum("ikb,kjb->ijb", a, b), a, b)
        return c, *pullback(seed)

    shapes = [(35, depth), (depth, 41), (35, 41)]
    a, b, seed = (whole_numbers(*shape, batch, seed=n) for n, shape in enumerate(shapes))
    expected = [
        np.einsum("ikb,kjb->ijb", a, b),
        np.einsum("ijb,kjb->ikb", seed, b),
        np.einsum("ikb,ijb->kjb", a, seed),
    ]
    assert_same(compiled(everything, a, b, seed), expected)


@pytest.mark.parametrize(
    "starts", [[0, 5, 10, 15], [15, 10, 5, 0], [0, 2, 4, 6], [0, 7, 14], [0, 5, 11, 15], [3, 3, 3]]
)
def test_the_same_work_on_each_slice(starts):
    def heads(x, y):
        return topos.concatenate([x[:, at : at + 5] * y[:, :5] for at in starts], 1)

    def everything(x, y, seed):
        z, pullback = topos.vjp(heads, x, y)
        return z, *pullback(seed)

    x, y = whole_numbers(9, 20), whole_numbers(9, 20, seed=1)
    seed = whole_numbers(9, 5 * len(starts), seed=2)
    z, dx, dy = [], np.zeros_like(x), np.zeros_like(y)
    for at, part in zip(starts, np.split(seed, len(starts), 1), strict=True):
        z.append(x[:, at : at + 5] * y[:, :5])
        dx[:, at : at + 5] += part * y[:, :5]
        dy[:, :5] += part * x[:, at : at + 5]
    assert_same(compiled(everything, x, y, seed), [np.concatenate(z, 1), dx, dy])
