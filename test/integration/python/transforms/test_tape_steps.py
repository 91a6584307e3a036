"""A tape on which each step of training is recorded anew."""

import copy
import gc
import sys

import numpy as np

import topos
from support import command
from support.package import assert_close, normal
from topos import nn

STEPS = """
import numpy as np, topos
from topos import nn

def resident():
    return int(open("/proc/self/statm").read().split()[1]) * 4096

tape, batch = topos.Tape(), np.ones((100, 20, 20), np.float32)
w = tape.parameter(np.ones((400, 4), np.float32))
for step in range(900):
    x = nn.max_pool(tape.leaf(batch * step), 3, 1, 1).reshape(100, -1)
    tape.backward((x @ w).sum() / (step + 1))
    w.value = w.value - 1e-3 * w.grad
    tape.zero_grad()
    if step == 400:
        settled = resident()
print(resident() - settled, w.value[0, 0])
"""


def test_it_does_not_grow():
    growth, weight = map(float, command(sys.executable, "-c", STEPS).split())
    # The last 500 batches alone would take 80 MB.
    assert growth < 10e6
    assert abs(weight - (1 - sum(0.1 * step / (step + 1) for step in range(900)))) < 1e-2


def test_a_large_step_has_the_gradient_of_its_formula():
    tape, x, initial = topos.Tape(), normal(300, 400), normal(400, 300) / 20
    w = tape.parameter(initial)
    for scale in (1.0, 3.0):
        tape.zero_grad()
        hidden = x @ w
        tape.backward((scale * topos.sin(hidden)).sum())
        assert_close(hidden.grad, scale * np.cos(x @ initial))
        assert_close(w.grad, scale * x.T @ np.cos(x @ initial))


def test_what_is_held_outlives_the_steps():
    tape = topos.Tape()
    w = tape.parameter(np.array([1.0, 2.0]))
    square = copy.copy(w * w)
    pooled = nn.max_pool(topos.broadcast_to(w, (4, 2)), (4, 2))
    _, pull_back = topos.vjp(lambda x: x * x * x, w)
    for _ in range(300):
        tape.backward(nn.max_pool(topos.broadcast_to(w, (4, 2)), (4, 2)).sum())
    gc.collect()
    w.value = np.array([5.0, 3.0])
    assert_close((square.value, pooled.value), (np.array([25.0, 9.0]), np.array([[5.0]])))
    assert_close(pull_back(tape.input(np.ones(2)))[0].value, np.array([75.0, 27.0]))
    assert_close(w.grad, np.array([0.0, 300.0]))
