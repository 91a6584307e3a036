"""Layers beside plain NumPy and JAX. `make check-pytorch` compares them with PyTorch's too."""

import jax
import numpy as np
import pytest
import scipy.special

import topos
from support import bfloat16
from support.package import assert_close, assert_same, check, normal
from topos import nn

KEY = topos.random.key(0)


def test_attention_adds_its_bias_and_shares_heads_in_groups():
    mask = normal(2, 1, 3, 5) > -1

    def reference(q, k, v, bias):
        k, v = k.repeat(3, 1), v.repeat(3, 1)
        scores = np.where(mask, q @ k.mT / 2 + bias, -np.inf)
        return scipy.special.softmax(scores, -1) @ v

    check(
        lambda q, k, v, bias: nn.attention(q, k, v, mask, bias=bias, grouped=True),
        reference,
        *(normal(2, 6, 3, 4), normal(2, 2, 5, 4), normal(2, 2, 5, 3), normal(6, 3, 5)),
    )


def test_a_bias_that_hides_every_key_gives_zeros():
    x, bias = normal(2, 3), np.array([[0, -np.inf], [-np.inf, -np.inf]])
    assert_close(nn.attention(x, x, x, bias=bias), np.stack([x[0], np.zeros(3)]))
    assert np.isfinite(topos.grad(lambda x: nn.attention(x, x, x, bias=bias).sum())(x)).all()


def test_attention_drops_weights_after_its_softmax():
    q, k = normal(60, 4), normal(50, 4)
    kept = nn.attention(q, k, np.eye(50), dropout=0.25, key=KEY)
    assert_close(kept, np.where(kept != 0, scipy.special.softmax(q @ k.T / 2, -1) / 0.75, 0))
    assert (kept == 0).mean() == pytest.approx(0.25, abs=0.03)


def test_multi_head_attention_drops_only_while_training():
    layer = nn.MultiHeadAttention(8, 4, 0, kv_heads=2, dropout=0.5, dtype=np.float64)
    x = normal(2, 5, 8)
    q, k, v = (own(x).reshape(2, 5, -1, 2) for own in (layer.query, layer.key, layer.value))
    expected = jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape)
    assert_close(layer(x, causal=True), layer.output(np.asarray(expected)), 1e-6)
    assert not np.allclose(layer.apply(x, train=True, key=KEY)[0], layer(x))


@pytest.mark.parametrize("interleaved", [False, True])
def test_rotary_multiplies_pairs_as_complex_numbers(interleaved):
    positions = np.array([[0, 1, 100_000], [7, 8, 9]])
    real, imaginary = (np.s_[..., ::2], np.s_[..., 1::2])
    if not interleaved:
        real, imaginary = (np.s_[..., :3], np.s_[..., 3:])

    def reference(x):
        angles = positions[..., None] / 500.0 ** (np.arange(3) / 3)
        turned, y = (x[real] + 1j * x[imaginary]) * np.exp(1j * angles), np.empty_like(x)
        y[real], y[imaginary] = turned.real, turned.imag
        return y

    def function(x):
        return nn.rotary(x, positions, base=500.0, interleaved=interleaved)

    x = normal(2, 3, 6)
    check(function, reference, x)
    assert_close(function(x.astype(np.float32)), reference(x), 1e-6)


def test_cross_entropy_with_weights_smoothing_and_probabilities():
    weight, labels = np.array([0.5, 2, 1]), np.array([2, 0, 7, 1])
    counted = labels != 7

    def reference(logits, targets):
        def losses(targets):
            return -((0.7 * targets + 0.1) * weight * scipy.special.log_softmax(logits, -1)).sum(1)

        hard = losses(np.eye(8)[labels, :3])[counted].sum() / weight[labels[counted]].sum()
        return hard, losses(targets).mean()

    options = {"weight": weight, "label_smoothing": 0.3}
    check(
        lambda x, y: (nn.cross_entropy(x, labels, 7, **options), nn.cross_entropy(x, y, **options)),
        reference,
        *(normal(4, 3), scipy.special.softmax(normal(4, 3, seed=1), -1)),
    )


def test_a_class_that_is_ruled_out_costs_nothing_without_a_share():
    logits, loss = np.array([-np.inf, 0, 0]), topos.value_and_grad(nn.cross_entropy)
    assert_close(loss(logits, np.array([0, 0.25, 0.75])), (np.log(2), np.array([0, 0.25, -0.25])))
    assert_close(loss(logits, 1, weight=np.ones(3)), (np.log(2), np.array([0, -0.5, 0.5])))


def test_binary_cross_entropy():
    def reference(x, y):
        return -(3 * y * scipy.special.log_expit(x) + (1 - y) * scipy.special.log_expit(-x)).mean()

    def function(x, y):
        return nn.binary_cross_entropy_with_logits(x, y, pos_weight=3)

    check(function, reference, 300 * normal(6), scipy.special.expit(normal(6, seed=1)))
    assert function(np.array([np.inf, -np.inf]), np.array([1, 0])) == 0


def test_conv1d_is_a_correlation():
    layer, x = nn.Conv1d(2, 3, 4, 0, stride=2, padding=1, dtype=np.float64), normal(2, 9)
    padded = np.pad(x, [(0, 0), (1, 1)])
    rows = [sum(map(np.correlate, padded, filters))[::2] for filters in layer.weight]
    assert_close(layer(x), np.stack(rows) + layer.bias[:, None])


@pytest.mark.parametrize("rank", [1, 2])
def test_a_transposed_convolution_is_the_adjoint(rank):
    options = {"stride": 3, "padding": 1, "dilation": 2, "groups": 2}
    kind = (nn.ConvTranspose1d, nn.ConvTranspose2d)[rank - 1]
    layer = kind(4, 6, 3, 0, output_padding=2, dtype=np.float64, **options)
    x = normal(2, 4, *(5, 4)[:rank])
    y = layer(x) - layer.bias.reshape(-1, *[1] * rank)
    assert y.shape == (2, 6, *(17, 14)[:rank])
    seed = normal(*y.shape)
    back = jax.lax.conv_general_dilated(
        seed, layer.weight, [3] * rank, [(1, 1)] * rank, None, [2] * rank, feature_group_count=2
    )
    assert_close((y * seed).sum(), (x * back).sum())


def test_group_norm():
    def reference(x, scale, shift):
        groups = x.reshape(2, 3, -1)
        y = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 1e-5)
        return y.reshape(x.shape) * scale[:, None] + shift[:, None]

    x = normal(2, 6, 5)
    check(lambda x, a, b: nn.group_norm(x, 3, a, b), reference, x, normal(6), normal(6, seed=1))
    assert_close(nn.GroupNorm(3, 6, dtype=np.float64)(x), reference(x, np.ones(6), np.zeros(6)))


def step_lstm(x, h, c):
    i, f, g, o = np.split(x + h, 4)
    c = scipy.special.expit(f) * c + scipy.special.expit(i) * np.tanh(g)
    return scipy.special.expit(o) * np.tanh(c), c


def step_gru(x, h, old):
    r, z = np.split(scipy.special.expit(x + h), 3)[:2]
    new = (1 - z) * np.tanh(x[-len(old) :] + r * h[-len(old) :]) + z * old
    return new, new


@pytest.mark.parametrize(("kind", "step"), [(nn.Lstm, step_lstm), (nn.Gru, step_gru)])
def test_recurrent_layers_skip_masked_steps(kind, step):
    layer, mask = kind(3, 2, 0, dtype=np.float64), np.array([True, False, True, True])

    def reference(xs):
        h, c, outputs = np.zeros(2), np.zeros(2), np.zeros((4, 2))
        for t in np.flatnonzero(mask):
            sums = xs[t] @ layer.weight_ih + layer.bias_ih, h @ layer.weight_hh + layer.bias_hh
            outputs[t], c = h, _ = step(*sums, c)
        return outputs, (h, c) if kind is nn.Lstm else h

    x = normal(4, 3)
    check(lambda x: layer(x, mask=mask), reference, x)
    assert_close(layer(x[2:], layer(x[:1])[1])[1], reference(x)[1])
    x[1] = np.nan
    grads = topos.grad(lambda layer: layer(x, mask=mask)[0].sum())(layer)
    assert all(np.isfinite(gradient).all() for gradient in grads.parameters())


def test_resizing():
    def reference(x):
        return np.asarray(jax.image.resize(x, (2, 9, 3), "linear", antialias=False))

    check(lambda x: nn.resize(x, (9, 3)), reference, normal(2, 4, 5))
    steps = np.arange(4)
    assert_same(nn.resize(steps, 8, "nearest"), steps.repeat(2))
    spread = nn.resize(np.array([1, np.inf, 2]), 5, align_corners=True)
    assert spread.tolist() == [1, np.inf, np.inf, np.inf, 2]
    # Halfway between two entries, the cubic's weights are -3, 19, 19 and -3 over 32.
    halves = nn.resize(np.eye(5)[2], 9, "cubic", align_corners=True)
    assert_close(halves, np.array([0, -3, 0, 19, 32, 19, 0, -3, 0]) / 32)


@pytest.mark.parametrize(
    "make",
    [
        lambda dtype: nn.MultiHeadAttention(6, 2, 0, dtype=dtype),
        lambda dtype: nn.Lstm(6, 3, 0, dtype=dtype),
        lambda dtype: nn.ConvTranspose1d(4, 2, 3, 0, dtype=dtype),
        lambda dtype: nn.GroupNorm(2, 4, dtype=dtype),
    ],
)
def test_16_bit_layers_keep_their_type(make):
    narrow, x = make(bfloat16), normal(2, 4, 6).astype(bfloat16)
    wide = topos.tree.map(lambda array: array.astype(np.float32), narrow)
    assert {y.dtype for y in topos.tree.leaves(narrow(x))} == {bfloat16}
    assert_close(narrow(x), wide(x.astype(np.float32)), 2e-2)


X = np.ones((2, 4, 6))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.attention(X, X, X, dropout=0.1), "needs a random `key`"),
        (lambda: nn.attention(X, X, X, bias=X > 0), "bias must hold floats"),
        (lambda: nn.attention(X[:1], X, X, grouped=True), "make no groups"),
        (lambda: nn.MultiHeadAttention(6, 4, 0), "does not make 4 heads"),
        (lambda: nn.rotary(X[..., :5]), "even depth"),
        (lambda: nn.rotary(X, np.zeros((3, 2, 4))), "positions of"),
        (lambda: nn.cross_entropy(X, X, 0), "ignore_index needs integer labels"),
        (lambda: nn.cross_entropy(X, X, weight=np.ones(4)), r"weights of \(4,\)"),
        (lambda: nn.cross_entropy(X, X, label_smoothing=2), "between 0 and 1"),
        (lambda: nn.binary_cross_entropy_with_logits(X, X[0]), "targets of"),
        (lambda: nn.conv1d(X, X, stride=(1, 2)), "stride must be one integer"),
        (lambda: nn.conv_transpose1d(X, np.ones((4, 1, 2)), padding=4), "leaves nothing"),
        (lambda: nn.ConvTranspose2d(1, 1, 3, 0, padding="same"), "padding must be"),
        (lambda: nn.group_norm(X, 3), "4 channels do not make 3 groups"),
        (lambda: nn.Gru(5, 2, 0)(X), r"expected \[..., time, 5\]"),
        (lambda: nn.Lstm(6, 2, 0, dtype=X.dtype)(X, np.ones((2, 2))), "the state must have"),
        (lambda: nn.resize(X, (0, 2)), "cannot resize"),
        (lambda: nn.resize(X, 3, "area"), "method must be"),
    ],
)
def test_misuse_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@pytest.mark.parametrize(("init", "variance"), [("xavier", 2 / 300), ("kaiming", 2 / 200)])
def test_initializers_have_their_spread(init, variance):
    dense, filters = nn.Mlp([200, 100], 0, init=init), nn.Conv2d(50, 25, 2, 0, init=init)
    for layer in (dense.layers[0], filters):
        assert layer.weight.var() == pytest.approx(variance, rel=0.06)
        assert not layer.bias.any()
    with pytest.raises(ValueError, match="init must be one of"):
        nn.Linear(2, 2, 0, init="he")
