"""What `jit` records for all sizes, as a library."""

import re
from pathlib import Path

import numpy as np
import pytest

import topos
from embedding.host import CallError, Function, pointers
from topos import nn, optim


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def export(compiled, *arguments):
    compiled.lower(*arguments).export("f.o", name="f")
    return Function("f.o", "f")


def test_regression_with_donated_weights_follows_the_formula():
    def step(w, x, y):
        loss, slope = topos.value_and_grad(lambda w: ((x @ w - y) ** 2).mean())(w)
        return w - 0.1 * slope, loss

    generator, w = np.random.default_rng(0), np.zeros(5, np.float32)
    compiled = topos.jit(step, donate=0, dynamic={"x": ("b",), "y": ("b",)})
    function = export(compiled, w, np.zeros((2, 5), np.float32), np.zeros(2, np.float32))
    assert "int f(\n    int64_t b,\n    float *w," in Path("f.h").read_text()
    for b in (37, 1, 300):
        x, y = (generator.standard_normal(shape, np.float32) for shape in ((b, 5), b))
        error = x @ w - y
        wanted = w - 0.2 * error @ x / b
        w, loss = function([b], w, x, y)
        np.testing.assert_allclose(w, wanted, atol=1e-5)
        assert loss == pytest.approx((error**2).mean(), 1e-5)
        assert function.allocations == 0


def double_until_large(x):
    return topos.while_loop(lambda y: y.sum() < 100, lambda y: y + y, x + 1)


# Each with its twin in NumPy, and the shape that the header gives.
FUNCTIONS = {
    "flat": (lambda x: x.reshape(-1), np.ravel, "b * t"),
    "steps": (lambda x: x[:, 1:] - x[:, :-1], np.diff, "b, ?"),
    "twice": (lambda x: topos.concatenate([x, x]), lambda x: np.concatenate([x, x]), "b * 2, t"),
    "gram": (lambda x: x.T @ x, lambda x: x.T @ x, "t, t"),
    "sorted": (lambda x: topos.sort(-x), lambda x: np.sort(-x), "b, t"),
    "cumsum": (lambda x: topos.cumsum(x, 1), lambda x: np.cumsum(x, 1), "b, t"),
    "scan": (
        lambda x: topos.scan(lambda total, row: (total + row,) * 2, topos.zeros_like(x[0]), x)[1],
        lambda x: np.cumsum(x, 0),
        "b, t",
    ),
    "cond": (
        lambda x: topos.cond(x.sum() > 9, lambda: -x, lambda: x * x) + 1,
        lambda x: (-x if x.sum() > 9 else x * x) + 1,
        "b, t",
    ),
    "flat cond": (
        lambda x: topos.cond(x.sum() > 9, lambda: x.T.reshape(-1), lambda: -x.reshape(-1)),
        lambda x: x.T.ravel() if x.sum() > 9 else -x.ravel(),
        "b * t",
    ),
    "while": (
        double_until_large,
        lambda x: (x + 1) * 2 ** max(0, int(np.ceil(np.log2(100 / (x + 1).sum())))),
        "b, t",
    ),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_results_have_numpys_shapes_and_allocate_nothing(name):
    ours, numpys, shape = FUNCTIONS[name]
    function = export(topos.jit(ours, dynamic={"x": ("b", "t")}), np.ones((2, 3), np.float32))
    assert re.search(r"result0, /\* f32\[(.*)\]", Path("f.h").read_text())[1] == shape
    for b, t in [(1, 1), (2, 3), (37, 101)]:
        x = np.arange(b * t, dtype=np.float32).reshape(b, t) % 7
        (found,) = function([b, t], x)
        np.testing.assert_array_equal(found, numpys(x), strict=True)
        assert function.allocations == 0


def test_a_step_along_a_few_rows_allocates_nothing():
    def step(table, rows):
        return table - topos.grad(lambda table: table[rows].sum())(table)

    table = np.zeros((2000, 4), np.float32)
    function = export(topos.jit(step, dynamic={"rows": ("n",)}), table, np.zeros(2, np.int32))
    for n in (3, 600, 9000):
        rows = np.arange(n, dtype=np.int32) % len(table)
        (found,) = function([n], table, rows)
        np.testing.assert_array_equal(found, table - np.bincount(rows, minlength=2000)[:, None])
        assert function.allocations == 0


@pytest.mark.parametrize("length", [None, "t"])
def test_the_gradient_of_a_checkpointed_scan_allocates_nothing(length):
    def total(x):
        def step(state, row):
            return state * row, None

        return topos.scan(step, topos.ones_like(x[0]), x, checkpoint=True)[0].sum()

    compiled = topos.jit(topos.grad(total), dynamic={"x": (length, "b")})
    function = export(compiled, np.ones((11, 2), np.float32))
    for t, b in [(11, 3), (11, 37), *([(1, 1), (30, 5)] if length else [])]:
        x = np.random.default_rng(0).choice(np.float32([-1, 0.5, 2]), (t, b))
        (found,) = function([t, b] if length else [b], x)
        np.testing.assert_array_equal(found, x.prod(0) / x, strict=True)
        assert function.allocations == 0


def test_a_size_that_does_not_fit_is_known_before_the_call():
    compiled = topos.jit(lambda x: x.reshape(-1, 4), dynamic={"x": ("n",)})
    function = export(compiled, np.ones(8, np.float32))
    assert function.shape([12], 1) == ((3, 4), 48)
    with pytest.raises(CallError, match=r"^1: "):
        function.shape([13], 1)


def test_a_temporary_that_overflows_is_known_before_the_call():
    compiled = topos.jit(lambda x: topos.cumsum(x[:, None] * x, 1)[:, -1], dynamic={"x": ("n",)})
    function = export(compiled, np.ones(8, np.float32))
    with pytest.raises(CallError, match=r"^3: a size overflows"):
        function.shape([2**29], 1)


class Attention(nn.Module):
    def __init__(self):
        self.attention, self.norm = nn.MultiHeadAttention(16, 2, 2), nn.LayerNorm(16)

    def __call__(self, x):
        return x + self.attention(self.norm(x), causal=True)


class Recurrence(nn.Module):
    def __init__(self):
        self.lstm = nn.Lstm(16, 16, 2)

    def __call__(self, x):
        return self.lstm(x)[0]


class Convolution(nn.Module):
    def __init__(self):
        self.convolution = nn.Conv1d(16, 16, 3, 2, padding=1)

    def __call__(self, x):
        return self.convolution(x.transpose(0, 2, 1)).transpose(0, 2, 1)


@pytest.mark.parametrize("layer", [Attention, Recurrence, Convolution])
def test_a_training_step_gives_the_interpreters_weights(layer):
    def step(model, state, tokens):
        def loss(model):
            return nn.cross_entropy(model(tokens[:, :-1]), tokens[:, 1:])

        value, slopes = topos.value_and_grad(loss)(model)
        return *optimizer.update(model, slopes, state), value

    model = nn.Sequential(nn.Embedding(7, 16, 0), layer(), nn.Linear(16, 7, 1))
    optimizer, generator = optim.Sgd(0.1, momentum=0.9), np.random.default_rng(0)
    state = optimizer.init(model)
    compiled = topos.jit(step, donate=(0, 1), dynamic={"tokens": ("b", "t")})
    function = export(compiled, model, state, np.zeros((2, 3), np.int32))
    weights = [np.zeros_like(x) for x in topos.tree.leaves((model, state))]
    assert function.library.f_init(pointers(weights)) == 0

    for shape in [(3, 5), (1, 2), (5, 19)]:
        tokens = generator.integers(7, size=shape, dtype=np.int32)
        *weights, loss = function(shape, *weights, tokens)
        assert function.allocations == 0
        model, state, wanted = topos.interpret(step)(model, state, tokens)
        assert loss == pytest.approx(wanted, 1e-5)
    for found, wanted in zip(weights, topos.tree.leaves((model, state)), strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-5)
