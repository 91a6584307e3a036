"""Unrolled programs, whose repeated parts are compiled once."""

import re

import numpy as np
import pytest

import topos
from support import command, tool

# Enough for the code generator to treat the function as huge.
STEPS = 600


def look_up(table, tokens):
    total = table[tokens[0]]
    for step in range(1, len(tokens)):
        total = total[::-1] + table[tokens[step]]
    return total


@pytest.fixture(scope="module")
def lookups():
    random = np.random.default_rng(0)
    table = random.integers(-9, 9, (50, 8)).astype(np.float32)
    return topos.jit(look_up), table, random.integers(0, 50, (STEPS, 5), dtype=np.int32)


def test_every_step_checks_its_own_indices(lookups):
    compiled, table, tokens = lookups
    np.testing.assert_array_equal(compiled(table, tokens), look_up(table, tokens))
    for step in (0, STEPS // 2, STEPS - 1):
        wrong = tokens.copy()
        wrong[step, 3] = 1000 + step
        with pytest.raises(RuntimeError, match=str(1000 + step)):
            compiled(table, wrong)


def test_equal_loops_share_a_function(lookups, tmp_path):
    compiled, table, tokens = lookups
    compiled.lower(table, tokens).export(tmp_path / "model.o")
    symbols = command("nm", tmp_path / "model.o")
    assert 0 < symbols.count(".extracted") < 10


def count_kernels(steps):
    def loss(weights, xs):
        h = xs[0]
        for step in range(1, steps):
            h = topos.tanh(xs[step] @ weights + h @ weights.T)
        return h.sum()

    arguments = np.ones((32, 32), np.float32), np.ones((steps, 16, 32), np.float32)
    lowered = topos.jit(topos.grad(loss)).lower(*arguments)
    code = tool("topos-opt", "--topos-to-llvm", stdin=lowered.mlir)
    return len(re.findall(r"llvm.func internal @kernel", code))


def test_a_longer_recurrence_has_no_more_kernels():
    assert 0 < count_kernels(80) <= count_kernels(20) + 4
