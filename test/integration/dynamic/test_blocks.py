"""Chains whose blocks are chosen at run time, on the gradient of a layer that works on tokens."""

import re

import numpy as np
import pytest

import topos
from embedding.host import Function
from support.package import assert_same

WIDTH, HIDDEN = 24, 96
DYNAMIC = {"x": ("b", "t")}
# Nothing, one small block, one large one, few, and many of which the last is short.
SIZES = [(0, 5), (4, 0), (1, 1), (3, 50), (1, 3000), (3, 700), (37, 101), (1001, 3)]


def loss(w, bias, v, x):
    hidden = topos.tanh(x @ w + bias)
    # This ties the tokens of a sequence together, so that a block has whole ones.
    y = (hidden - hidden.sum(1, keepdims=True) / 4096) @ v
    return (y * y).sum()


def step(w, bias, v, x):
    return topos.grad(loss, (0, 1, 2, 3))(w, bias, v, x)


def by_hand(w, bias, v, x):
    hidden = np.tanh(x @ w + bias)
    centered = hidden - hidden.sum(1, keepdims=True) / 4096
    dy = 2 * centered @ v
    back = dy @ v.T
    dz = (back - back.sum(1, keepdims=True) / 4096) * (1 - hidden**2)
    outer = "bti,btj->ij"
    return np.einsum(outer, x, dz), dz.sum((0, 1)), np.einsum(outer, centered, dy), dz @ w.T


def draw(b, t):
    rng = np.random.default_rng([b, t])
    shapes = (WIDTH, HIDDEN), (HIDDEN,), (HIDDEN, WIDTH), (b, t, WIDTH)
    return [rng.normal(size=shape) / 4 for shape in shapes]


def assert_right(found, arguments):
    for actual, expected in zip(found, by_hand(*arguments), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-9, strict=True)


@pytest.mark.parametrize("numerics", ["fast", "exact"])
def test_the_plan_has_blocks(numerics):
    plan = topos.jit(step, dynamic=DYNAMIC, numerics=numerics).lower(*draw(2, 3)).explain()
    assert re.search(r"\? blocks of .* and \d+ more", plan)


def test_the_bits_depend_on_the_sizes_alone():
    alone, *shared = (topos.jit(step, dynamic=DYNAMIC, threads=n) for n in (1, 2, 5))
    for arguments in (draw(*sizes) for sizes in SIZES):
        assert_right(found := alone(*arguments), arguments)
        for compiled in shared:
            assert_same(compiled(*arguments), found)


def test_exact_has_the_bits_of_the_interpreter():
    compiled = topos.jit(step, dynamic=DYNAMIC, numerics="exact", threads=3)
    for arguments in (draw(*sizes) for sizes in [(0, 5), (1, 1), (1, 1500), (19, 101)]):
        assert_same(compiled(*arguments), topos.interpret(step, dynamic=DYNAMIC)(*arguments))


def test_an_exported_workspace_holds_the_blocks_of_all_threads(tmp_path):
    topos.jit(step, dynamic=DYNAMIC).lower(*draw(2, 3)).export(tmp_path / "m.o", name="step")
    exported = Function(tmp_path / "m.o", "step")
    for sizes in SIZES:
        for threads in (3, 1):
            arguments = draw(*sizes)
            assert_right(exported(sizes, *arguments, threads=threads), arguments)
        assert exported.allocations == 0
    # One sequence is one block, so further threads add only what a step needs.
    alone, many = (exported.workspace_size((1, 10**6), threads) for threads in (1, 64))
    assert many < 1.1 * alone
