"""Unrolled programs, whose repeated parts are compiled once."""

import re

import numpy as np
import pytest

import topos
from support import command, run, tool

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


MASKED_STEP = """
  %all{n} = vector.shuffle %x{n}, %x{n} [0, 0, 0, 0] : vector<1xf32>, vector<1xf32>
  %below{n} = arith.cmpf olt, %all{n}, %limits : vector<4xf32>
  %first{n} = vector.shuffle %below{n}, %below{n} [1] : vector<4xi1>, vector<4xi1>
  %second{n} = vector.shuffle %below{n}, %below{n} [3] : vector<4xi1>, vector<4xi1>
  %x{next} = scf.for %i = %c0 to %trips step %c1 iter_args(%x = %x{n}) -> vector<1xf32> {{
    %more = arith.addf %x, %one : vector<1xf32>
    %y = arith.select %first{n}, %more, %x : vector<1xi1>, vector<1xf32>
    %most = arith.addf %y, %one : vector<1xf32>
    %z = arith.select %second{n}, %most, %y : vector<1xi1>, vector<1xf32>
    scf.yield %z : vector<1xf32>
  }}"""


def test_a_loop_that_gets_a_function_may_read_masks():
    """With AVX-512, LLVM failed on a call that passes a vector of one i1."""
    steps = "".join(MASKED_STEP.format(n=n, next=n + 1) for n in range(2 * STEPS))
    module = f"""func.func @main(%start: f32, %trips: index) -> f32 {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %one = arith.constant dense<1.0> : vector<1xf32>
      %limits = arith.constant dense<[100.0, 200.0, 300.0, 400.0]> : vector<4xf32>
      %x0 = vector.broadcast %start : f32 to vector<1xf32>
      {steps}
      %end = vector.extract %x{2 * STEPS}[0] : f32 from vector<1xf32>
      return %end : f32
    }}"""
    assert run(module, np.float32(0), np.int64(1)) == [400]
