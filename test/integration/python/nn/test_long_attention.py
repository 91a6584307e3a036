"""Attention that is long enough to run in strips, against its formulas in NumPy."""

import re

import numpy as np
import pytest

import topos
from support.attention import DEPTH, causal, draw, reference, spelled_out, with_gradients
from support.package import assert_close, assert_same, normal
from topos import nn


def assert_runs_in_strips(function, arguments, skips):
    plan = function.lower(*arguments).explain()
    keys = arguments[1].shape[-2]
    for extents in re.findall(r"(?:contraction|map|reduction) ([\dx]+)", plan):
        sizes = [int(n) for n in extents.split("x")]
        assert sizes.count(keys) < 2, plan
    assert ("skips:" in plan) == skips, plan


@pytest.mark.parametrize(
    ("heads", "queries", "keys", "shared"),
    [
        ((2,), 512, 512, None),
        ((), 640, 640, None),
        ((3,), 517, 768, None),
        ((2,), 768, 512, None),
        ((2, 2), 512, 512, (2, 1)),
    ],
)
def test_causal(heads, queries, keys, shared):
    arguments = draw(heads, queries, keys, shared)
    function = topos.jit(with_gradients(causal))
    allowed = np.tri(queries, keys, keys - queries, dtype=bool)
    assert_close(function(*arguments), reference(*arguments, allowed), 2e-5)
    assert_runs_in_strips(function, arguments, skips=True)


def test_a_prime_length_runs_in_strips():
    arguments = draw((2,), 521, 521)
    function = topos.jit(with_gradients(causal))
    assert_close(function(*arguments), reference(*arguments, np.tri(521, dtype=bool)), 2e-5)
    assert_runs_in_strips(function, arguments, skips=False)


POSITIONS = np.arange(512)
MASKS = {
    "padding": np.array([300, 0])[:, None, None] > POSITIONS,
    "left padding": np.array([130, 511])[:, None, None] <= POSITIONS,
    "window": abs(POSITIONS - POSITIONS[:, None]) < 70,
    "documents": POSITIONS[:, None] // 200 == POSITIONS // 200,
    "scattered": normal(2, 512, 512) > 2.5,
}


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize("name", MASKS)
def test_masks(name, is_causal):
    arguments, mask = draw((2,), 512, 512), MASKS[name]
    function = topos.jit(with_gradients(lambda *x: nn.attention(*x, causal=is_causal)))
    allowed = mask & (np.tri(512, dtype=bool) | (not is_causal))
    assert_close(function(*arguments, mask), reference(*arguments, allowed), 2e-5)
    assert_runs_in_strips(function, [*arguments, mask], skips=True)


@pytest.mark.parametrize("low", [-np.inf, np.finfo(np.float32).min, -1e9, -5])
def test_a_softmax_with_a_bias(low):
    arguments = draw((2,), 512, 512)
    slopes = -abs(POSITIONS - POSITIONS[:, None]) / np.array([64, 256])[:, None, None]
    bias = np.where(np.tri(512, dtype=bool), slopes, low).astype(np.float32)
    function = topos.jit(with_gradients(spelled_out))
    assert_close(function(*arguments, bias), reference(*arguments, bias=bias), 2e-5)
    assert_runs_in_strips(function, [*arguments, bias], skips=True)


def test_a_row_that_a_finite_bias_masks_whole_attends_to_every_key():
    arguments = draw((2,), 512, 512)
    bias = np.where(POSITIONS[:, None] < 256, -1e30, np.zeros(512)).astype(np.float32)
    found = topos.jit(with_gradients(spelled_out))(*arguments, bias)
    assert_close(found, reference(*arguments, bias=bias), 2e-5)


@pytest.mark.parametrize("value", [np.nan, np.inf, 3e38])
@pytest.mark.parametrize(("operand", "position"), [(0, 3), (1, 500), (2, 500), (3, 3)])
def test_what_is_skipped_would_have_made_no_nan(operand, position, value):
    arguments = draw((2,), 512, 512)
    arguments[operand][0, position, :2] = value
    function = with_gradients(causal)
    found, whole = (topos.jit(function, numerics=mode)(*arguments) for mode in ("fast", "exact"))
    for actual, expected in zip(*map(topos.tree.leaves, (found, whole)), strict=True):
        # A sum of huge terms may overflow in one order and not in another.
        if not np.isfinite(value):
            np.testing.assert_array_equal(np.isnan(actual), np.isnan(expected))
        assert_close(np.asarray(actual)[1], np.asarray(expected)[1], 2e-5)


@pytest.mark.parametrize("queries", [512, 517])
def test_exact_has_the_bits_of_the_interpreter(queries):
    arguments, function = draw((2,), queries, 512), with_gradients(causal)
    compiled = topos.jit(function, numerics="exact")
    assert_same(compiled(*arguments), topos.interpret(function)(*arguments))
    assert_runs_in_strips(compiled, arguments, skips=False)


def test_the_average_of_huge_values_does_not_overflow():
    q, k = np.zeros((1, 4), np.float32), np.zeros((600, 4), np.float32)
    assert_close(
        topos.jit(nn.attention)(q, k, np.full((600, 1), 3e38, np.float32)),
        [np.full((1, 1), 3e38)],
        1e-5,
    )


def test_the_threads_change_no_bit():
    arguments = draw((3,), 512, 512)
    one, five = (topos.jit(with_gradients(causal), threads=n)(*arguments) for n in (1, 5))
    assert_same(one, five)


def test_the_weights_can_be_returned_too():
    q, k, v, _ = draw((2,), 512, 512)

    def attend(q, k, v):
        weights = topos.softmax(topos.where(np.tri(512, dtype=bool), q @ k.mT, -np.inf))
        return weights, weights @ v

    powers = np.exp(q.astype(np.float64) @ k.mT) * np.tri(512)
    weights = powers / powers.sum(-1, keepdims=True)
    assert_close(topos.jit(attend)(q, k, v), (weights, weights @ v), 2e-5)


def test_a_bias_that_the_batch_shares_gets_its_gradient():
    q, k, v, seed = draw((3, 2), 512, 512)
    bias = normal(2, 512, 512, dtype=np.float32)
    found = topos.jit(topos.grad(lambda bias: (spelled_out(q, k, v, bias) * seed).sum()))(bias)
    weights = np.exp(q.astype(np.float64) @ k.mT * DEPTH**-0.5 + bias)
    weights /= weights.sum(-1, keepdims=True)
    pulled = seed @ v.mT
    expected = weights * (pulled - (pulled * weights).sum(-1, keepdims=True))
    assert_close(found, expected.sum(0), 2e-5)


@pytest.mark.parametrize("tokens", [(1100,), (12, 96)])
def test_the_logits_of_a_large_vocabulary_are_never_whole(tokens):
    classes = 4099
    x, w = normal(*tokens, DEPTH, dtype=np.float32), normal(classes, DEPTH, dtype=np.float32)
    labels = np.random.default_rng(0).integers(0, classes, tokens)
    step = topos.jit(topos.value_and_grad(lambda x, w: nn.cross_entropy(x @ w.T, labels), (0, 1)))
    powers = np.exp(x.astype(np.float64) @ w.T)
    shares = powers / powers.sum(-1, keepdims=True)
    is_label = labels[..., None] == np.arange(classes)
    slopes = (shares - is_label) / labels.size
    gradients = slopes @ w, slopes.reshape(-1, classes).T @ x.reshape(-1, DEPTH)
    assert_close(step(x, w), (-np.log(shares[is_label]).mean(), gradients), 1e-5)
    for extents in re.findall(r"contraction ([\dx]+)", step.lower(x, w).explain()):
        assert np.prod([int(n) for n in extents.split("x")]) < labels.size * classes * DEPTH // 4
