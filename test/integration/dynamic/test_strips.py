"""Attention and logits of dynamic extents, which run in strips, against their formulas in NumPy."""

import re

import numpy as np
import pytest

import topos
from embedding.host import Function
from support.attention import DEPTH, causal, draw, reference, spelled_out, with_gradients
from support.package import assert_close, assert_same, normal
from topos import nn

# The batch, the queries and the keys: nothing, less than a strip, whole strips, and a last row.
SIZES = [
    (0, 70, 70),
    (2, 0, 70),
    (2, 70, 0),
    (1, 1, 1),
    (1, 1, 3001),
    (3, 37, 37),
    (2, 64, 64),
    (2, 65, 65),
    (5, 128, 300),
    (1, 300, 129),
    (1, 1025, 1025),
]
QUERIES, KEYS = ("b", None, "t"), ("b", None, "s")


def compile_dynamic(attend, *rest, queries=QUERIES, keys=KEYS, **options):
    dynamic = dict(enumerate([queries, keys, keys, queries, *rest]))
    return topos.jit(with_gradients(attend), dynamic=dynamic, **options)


def triangle(queries, keys):
    return np.tri(queries, keys, keys - queries, dtype=bool)


def assert_runs_in_strips(function, arguments, skips):
    plan = function.lower(*arguments).explain()
    products = [line for line in plan.splitlines() if re.search(r"contraction [\d?]", line)]
    assert products and all("block" in line for line in products), plan
    assert ("skips:" in plan) == skips, plan


@pytest.mark.parametrize("numerics", ["fast", "exact"])
@pytest.mark.parametrize("is_causal", [False, True])
def test_one_compilation_serves_all_sizes(is_causal, numerics):
    function = compile_dynamic(causal if is_causal else nn.attention, numerics=numerics)
    for batch, queries, keys in SIZES:
        arguments = draw((batch, 2), queries, keys)
        allowed = triangle(queries, keys) | (not is_causal)
        assert_close(function(*arguments), reference(*arguments, allowed), 2e-5)
    assert_runs_in_strips(function, arguments, skips=is_causal and numerics == "fast")


@pytest.mark.parametrize(
    ("queries", "keys", "sizes"),
    [
        (("b",), ("b",), [(0, 517, 512), (1, 517, 512), (3, 517, 512)]),
        (("b", None, "t"), ("b", None, "t"), [(0, 0, 0), (2, 1, 1), (3, 201, 201)]),
        ((None, None, "t"), (None, None, "s"), [(1, 0, 3), (1, 1, 200), (1, 201, 333)]),
    ],
)
def test_some_extents_are_static_or_equal(queries, keys, sizes):
    function = compile_dynamic(causal, queries=queries, keys=keys)
    for batch, *lengths in sizes:
        arguments = draw((batch, 2), *lengths)
        assert_close(function(*arguments), reference(*arguments, triangle(*lengths)), 2e-5)
    assert_runs_in_strips(function, arguments, skips=True)


@pytest.mark.parametrize(("heads", "shared"), [((), ()), ((2, 3), (2, 1)), ((2, 3), (1, 3))])
def test_one_head_and_shared_keys(heads, shared):
    static = (None,) * len(heads)
    function = compile_dynamic(causal, queries=(*static, "t"), keys=(*static, "s"))
    for lengths in [(0, 3), (3, 0), (1, 90), (64, 64), (201, 250)]:
        arguments = draw(heads, *lengths, shared)
        assert_close(function(*arguments), reference(*arguments, triangle(*lengths)), 2e-5)


@pytest.mark.parametrize("is_causal", [False, True])
def test_padding(is_causal):
    function = compile_dynamic(
        lambda *x: nn.attention(*x, causal=is_causal), ("b", None, None, "s")
    )
    for queries, keys in [(1, 200), (70, 5), (201, 201), (130, 333)]:
        # All keys, none, the first, the last, and some in the middle.
        spans = np.array([(0, keys), (0, 0), (0, keys // 3), (keys - 1, keys), (3, keys // 2)])
        first, end = spans.T[..., None, None, None]
        mask = (first <= np.arange(keys)) & (np.arange(keys) < end)
        arguments = draw((len(spans), 2), queries, keys)
        allowed = mask & (triangle(queries, keys) | (not is_causal))
        assert_close(function(*arguments, mask), reference(*arguments, allowed), 2e-5)
    assert_runs_in_strips(function, [*arguments, mask], skips=True)


@pytest.mark.parametrize(
    "allows",
    [
        lambda row, column: abs(row - column) < 21,
        lambda row, column: row // 90 == column // 90,
        lambda row, column: (row * 31 + column * 17) % 97 == 0,
        lambda row, column: (row > 127) & (column >= 0),
    ],
)
def test_masks(allows):
    function = compile_dynamic(nn.attention, ("t", "s"))
    for lengths in [(5, 9), (129, 129), (333, 201)]:
        arguments, mask = draw((2, 2), *lengths), allows(*np.indices(lengths))
        assert_close(function(*arguments, mask), reference(*arguments, mask), 2e-5)
    assert_runs_in_strips(function, [*arguments, mask], skips=True)


def test_a_softmax_with_a_bias():
    function = compile_dynamic(spelled_out, ("t", "s"))
    arguments = draw((2, 2), 201, 201)
    row, column = np.indices((201, 201))
    lows = -np.inf, np.finfo(np.float32).min, -1e9, -5
    biases = [np.where(row >= column, (column - row) / 64, low) for low in lows]
    # A row that a finite bias masks whole attends to every key.
    for bias in (x.astype(np.float32) for x in [*biases, np.where(row < 128, -1e30, 0)]):
        assert_close(function(*arguments, bias), reference(*arguments, bias=bias), 2e-5)
    assert_runs_in_strips(function, [*arguments, bias], skips=True)


@pytest.mark.parametrize("value", [np.nan, np.inf, 3e38])
def test_what_is_skipped_would_have_made_no_nan(value):
    fast, exact = (compile_dynamic(causal, numerics=mode) for mode in ("fast", "exact"))
    for operand, position in [(0, 3), (1, 200), (2, 200), (3, 3)]:
        arguments = draw((2, 1), 201, 201)
        arguments[operand][0, 0, position, :2] = value
        found, whole = (topos.tree.leaves(f(*arguments)) for f in (fast, exact))
        for actual, expected in zip(found, whole, strict=True):
            # A sum of huge terms may overflow in one order and not in another.
            if not np.isfinite(value):
                np.testing.assert_array_equal(np.isnan(actual), np.isnan(expected))
            assert_close(np.asarray(actual)[1], np.asarray(expected)[1], 2e-5)


def test_exact_has_the_bits_of_the_interpreter():
    compiled = compile_dynamic(causal, numerics="exact", threads=3)
    dynamic = dict(enumerate([QUERIES, KEYS, KEYS, QUERIES]))
    interpreted = topos.interpret(with_gradients(causal), dynamic=dynamic)
    for batch, *lengths in [(0, 3, 3), (1, 0, 3), (1, 3, 0), (1, 1, 150), (2, 131, 70)]:
        arguments = draw((batch, 2), *lengths)
        assert_same(compiled(*arguments), interpreted(*arguments))


def test_the_threads_change_no_bit():
    alone, *shared = (compile_dynamic(causal, threads=n) for n in (1, 2, 5))
    for batch, *lengths in SIZES:
        arguments = draw((batch, 3), *lengths)
        for compiled in shared:
            assert_same(compiled(*arguments), alone(*arguments))


def test_dropout_drops_what_it_does_at_static_sizes():
    def attend(q, k, v):
        return nn.attention(q, k, v, causal=True, dropout=0.25, key=topos.random.key(1))

    function = compile_dynamic(attend)
    for lengths in [(3, 5), (150, 170)]:
        arguments = draw((2, 2), *lengths)
        assert_close(
            function(*arguments), topos.interpret(with_gradients(attend))(*arguments), 2e-5
        )


@pytest.mark.parametrize("numerics", ["fast", "exact"])
def test_the_workspace_grows_linearly(numerics, tmp_path):
    # The reverse sweep comes too late to share the strips of the first layer.
    def step(q, k, v, seed):
        two_layers = with_gradients(lambda q, k, v: causal(causal(q, k, v), k, v))
        output, gradients = two_layers(q, k, v, seed)
        return output, *gradients

    function = topos.jit(step, dynamic=dict.fromkeys(range(4), QUERIES), numerics=numerics)
    function.lower(*draw((1, 2), 3, 3)).export(tmp_path / "m.o", name="step")
    exported = Function(tmp_path / "m.o", "step")
    short, long = (exported.workspace_size((1, length), 3) for length in (1 << 12, 1 << 20))
    assert short < (1 << 12) ** 2 * 4 // 2
    assert long <= short << 8
    for batch, length in [(0, 70), (2, 0), (1, 1), (3, 201)]:
        q, k, v, seed = draw((batch, 2), length, length)
        allowed = triangle(length, length)
        hidden, _ = reference(q, k, v, seed, allowed)
        output, (dhidden, dk, dv) = reference(hidden, k, v, seed, allowed)
        _, (dq, more_dk, more_dv) = reference(q, k, v, dhidden, allowed)
        found = exported((batch, length), q, k, v, seed, threads=3)
        assert_close(tuple(found), (output, dq, dk + more_dk, dv + more_dv), 2e-5)
        assert exported.allocations == 0


def test_the_logits_of_a_large_vocabulary_run_in_strips():
    classes = 1031
    step = topos.jit(
        topos.value_and_grad(lambda x, w, labels: nn.cross_entropy(x @ w.T, labels), (0, 1)),
        dynamic={0: ("b", "t"), 2: ("b", "t")},
    )
    w = normal(classes, DEPTH, dtype=np.float32)
    for tokens in [(1, 1), (40, 3), (3, 101)]:
        x = normal(*tokens, DEPTH, dtype=np.float32)
        labels = np.random.default_rng(0).integers(0, classes, tokens)
        powers = np.exp(x.astype(np.float64) @ w.T)
        shares = powers / powers.sum(-1, keepdims=True)
        is_label = labels[..., None] == np.arange(classes)
        slopes = (shares - is_label) / labels.size
        gradients = slopes @ w, slopes.reshape(-1, classes).T @ x.reshape(-1, DEPTH)
        assert_close(step(x, w, labels), (-np.log(shares[is_label]).mean(), gradients), 1e-5)
