"""Values that narrow types, long sums and mixed engines would otherwise get wrong."""

import numpy as np
import pytest
import scipy.special

import topos
from support.package import assert_close, assert_same, normal
from topos import bfloat16, nn, optim, random

NARROW = [np.dtype(np.float16), bfloat16]


def wide(tree):
    return topos.tree.map(lambda x: np.asarray(x, np.float64), tree)


def test_exact_numerics_survive_nesting():
    x = np.full(100_000, 0.1, np.float32)
    expected = np.cumsum(x)[-1]
    assert topos.jit(lambda x: x.sum())(x) != expected
    loaded = topos.load(topos.jit(topos.sum).lower(x).mlir, numerics="exact")
    for exact in (topos.jit(topos.sum, numerics="exact"), topos.interpret(topos.sum), loaded):
        assert topos.jit(lambda x, f=exact: f(x))(x) == expected
    assert topos.value_and_grad(exact)(x)[0] == topos.vjp(exact, x)[0] == expected


LONG = np.full(300_000, 0.1, np.float32)
IDS = np.zeros(LONG.size, np.int32)
ONE = np.ones((1, 1), np.float32)


@pytest.mark.parametrize(
    ("f", "x", "value", "slope"),
    [
        (
            lambda w: (topos.matmul(LONG[None], w * np.ones((LONG.size, 1), "f"))).sum(),
            ONE,
            3e4,
            3e4,
        ),
        (lambda w: topos.matmul(LONG[:, None], w).sum(), ONE, 3e4, 3e4),
        (lambda w: (w[IDS, 0] * LONG).sum(), ONE, 3e4, 3e4),
        (
            lambda w: topos.logsumexp(w[0] * np.log(LONG) * (np.arange(LONG.size) > 0)),
            ONE,
            np.log(3e4 + 0.9),
            np.log(0.1),
        ),
    ],
)
def test_long_sums_are_accurate_everywhere(f, x, value, slope):
    tape = topos.Tape()
    w = tape.parameter(x)
    y = topos.checkpoint(f)(w)
    tape.backward(y)
    for found in (topos.value_and_grad(f)(x), (y.value, w.grad)):
        assert [found[0], found[1].item()] == pytest.approx([value, slope], rel=1e-4)


@pytest.mark.parametrize("dtype", NARROW)
@pytest.mark.parametrize("optimizer", [optim.Sgd(1e-4), optim.AdamW(1e-4, weight_decay=0)])
def test_small_updates_of_narrow_weights_add_up(dtype, optimizer):
    w, update = np.ones(40, dtype), topos.jit(optimizer.update)
    state, gradient = optimizer.init(w), w.copy()
    for _ in range(1000):
        w, state = update(w, gradient, state)
    assert_same(w, np.full(40, 0.9, dtype))


def attend(q, k, v):
    return scipy.special.softmax(q @ k.T / 8, -1) @ v


def cross_entropy(logits):
    return -scipy.special.log_softmax(logits, -1)[:, 0].mean()


def gelu(x):
    return x * scipy.special.ndtr(x)


@pytest.mark.parametrize("dtype", NARROW)
@pytest.mark.parametrize(
    ("layer", "reference", "arguments"),
    [
        (nn.attention, attend, [np.full((2, 64), 40), 40 + normal(3, 64) / 20, normal(3, 2)]),
        (nn.gelu, gelu, [np.array([-3.5, -3, 1, 300])]),
        (nn.silu, lambda x: x * scipy.special.expit(x), [np.array([-8, -1.25, 3])]),
        (lambda x: nn.cross_entropy(x, [0]), cross_entropy, [np.array([[6, 0, -1]])]),
        (lambda x: nn.mse(x, 0), lambda x: (x**2).mean(), [np.array([300, 1, 1, 1])]),
    ],
)
def test_layers_round_narrow_floats_once(dtype, layer, reference, arguments):
    first, *rest = [x.astype(dtype) for x in arguments]
    step = 2.0 ** (-10 if dtype == np.float16 else -7)
    y, pullback = topos.vjp(lambda x: layer(x, *rest), first)
    assert y.dtype == dtype
    np.testing.assert_allclose(wide(y), reference(*wide([first, *rest])), step, 1e-4)
    if not rest:
        x, slope = wide(first), np.empty(first.shape)
        for at in np.ndindex(x.shape):
            h = np.zeros(x.shape)
            h[at] = 1e-5
            slope[at] = np.sum(reference(x + h) - reference(x - h)) / 2e-5
        np.testing.assert_allclose(wide(pullback(np.ones_like(y))[0]), slope, step, 1e-5)


@pytest.mark.parametrize(
    ("dtype", "unit", "limit"),
    [("f2", 1e4, 1e-3), (bfloat16, 2.0**120, 1), ("f4", 8e37, 1e-6), ("f8", 1e200, 1)],
)
def test_huge_gradients_are_clipped(dtype, unit, limit):
    grads = [np.array([3 * unit], dtype), np.array([4 * unit], dtype)]
    clipped = np.concatenate(wide(optim.clip_by_global_norm(grads, limit)))
    np.testing.assert_allclose(
        clipped, [0.6 * limit, 0.8 * limit], 4e-3 if grads[0].itemsize == 2 else 1e-6
    )


def test_the_norm_of_tiny_gradients():
    assert optim.global_norm(np.float32([3e-30, 4e-30])) / 5e-30 == pytest.approx(1)


def test_norms_survive_constant_and_huge_rows():
    constant = np.repeat(np.float32([[14.1], [100000.1], [3e38]]), 768, 1)
    assert not topos.jit(nn.layer_norm)(constant).any() and not topos.var(constant, 1).any()
    assert not nn.BatchNorm(3).apply(constant.T, train=True)[0].any()
    x = normal(2, 768, dtype=np.float32)
    huge = x * np.float32(2.0**100)
    standardized = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)
    assert_close(topos.jit(nn.layer_norm)(huge), standardized, 1e-5)
    assert_close(nn.BatchNorm(2).apply(huge.T, train=True)[0].T, standardized, 1e-5)
    assert_close(nn.rms_norm(huge), x / np.sqrt((x * x).mean(1, keepdims=True)), 1e-5)


@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "i4", "u4", "u8"])
def test_integers_are_summed_in_64_bits(dtype):
    x = np.full(2, 1 if dtype == "?" else np.iinfo(dtype).max // (2 if dtype == "u8" else 1), dtype)
    total = topos.sum(x)
    assert total.itemsize == 8 and int(total) == 2 * int(x[0])


@pytest.mark.parametrize("engine", [topos.jit, topos.interpret])
def test_integers_do_not_pass_through_floats(engine):
    big = np.array([[2**40 + 1, 2**40 + 3], [-5, 2**40]])

    def f(a, b, big):
        pooled = nn.max_pool(-big, 2, padding=1), nn.max_pool(big, 2)
        return a**b, 3**b, *pooled, big > 2.0**40, topos.step(big, 2**40 + 1), big[0].var()

    a, b = np.array([11, -3, 0]), np.array([7, 31, 0])
    expected = a**b, 3**b, -big, big[:1, 1:], big > 2**40, np.float32(big > 2**40), np.float32(1)
    assert_same(engine(f)(a, b, big), expected)
    with pytest.raises(RuntimeError, match="negative power"):
        engine(topos.power)(a, -b)
    assert_same(topos.arange(2**31 - 1, 2**31 + 1), np.arange(2**31 - 1, 2**31 + 1))
    large = np.array([2**63, 2**63 + 1], np.uint64)
    assert_same(topos.arange(2**63, 2**63 + 2, dtype=np.uint64), large)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("engine", [topos.interpret, topos.checkpoint, lambda f: f])
def test_a_choice_of_numbers_takes_the_type_that_it_meets(dtype, engine):
    def f(x, m=topos):
        nested = m.where(x > 0, 0.1, m.where(x < -1, 0.2, 0.3))
        halved = m.subtract(1, m.divide(nested, 2))[None] * x
        return x * nested, m.multiply(m.where(x > 0, 1.0, 0), x), halved[0]

    x = np.array([1, -2, -1], dtype)
    chosen = np.array([0.1, 0.2, 0.3], dtype)
    expected = x * chosen, x * (x > 0), (1 - chosen / 2) * x
    assert_same(engine(f)(x), expected)


def test_astype_settles_the_type_of_a_choice():
    choice = topos.where(np.array([True]), 1e5, 0.2).astype(np.float32)
    assert_same(choice * np.ones(1, np.float16), np.float32([1e5]))


def test_a_bias_is_added_before_rounding():
    linear, x = nn.Linear(2, 1, 0, dtype=bfloat16), np.array([256, 1], bfloat16)
    linear.weight[:], linear.bias[:] = 1, -256
    assert linear(x) == 1
    assert nn.conv2d(x.reshape(2, 1, 1), linear.weight.reshape(1, 2, 1, 1), linear.bias) == 1


def test_a_tiny_probability_is_not_rounded_up():
    # One of this key's first float32 draws is 0, which is below any probability.
    key, count = random.key(283), 2**16
    unit = topos.jit(lambda: random.uniform(key, count))()
    assert unit.min() == 0
    draw = topos.jit(lambda p: random.bernoulli(key, p, count))
    assert not draw(1e-12).any()
    for p in (2.0**-24, 0.25):
        assert_same(draw(p), unit < p)
