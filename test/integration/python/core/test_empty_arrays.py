"""Arrays with no element act as NumPy's do."""

import numpy as np
import pytest

import topos
from support.package import assert_same, normal
from topos import nn, optim

FUNCTIONS = [
    lambda m, e, x: m.exp(e * x[0]) % 2 > 1,
    lambda m, e, x: m.where(e > 0, e, 1).astype("i4") ** e.astype("i4"),
    lambda m, e, x: (e.sum(), e.sum(0), e.max(1), (e > 0).all(0), (e > 0).any(), e.var(1)),
    lambda m, e, x: (e.T @ e, e @ x.T, m.einsum("ab,ac,db->cd", e, e, x)),
    lambda m, e, x: (e.reshape(-1, 1, 3), e[:, ::-1], e[:, [2, 0]], e[None].swapaxes(0, 2)),
    lambda m, e, x: (
        x[1:1],
        x[[]],
        x[:, 5:].sum(1),
        x[np.zeros(2, bool)],
        m.take(x, e.astype(int)),
    ),
    lambda m, e, x: (m.concatenate([e, x, e]), m.stack([e, e]), m.pad(e, 1), m.split(x, [0, 2])),
    lambda m, e, x: (m.zeros((2, 0), "f8"), m.arange(0, dtype="i4"), m.broadcast_to(x[0], (0, 3))),
]


@pytest.mark.parametrize("f", FUNCTIONS)
def test_values(f):
    e, x = np.zeros((0, 3)), normal(2, 3)
    for engine in (topos.interpret, topos.checkpoint):
        assert_same(
            engine(lambda e, x: f(topos, topos.asarray(e), topos.asarray(x)))(e, x), f(np, e, x)
        )


def test_a_step_on_an_empty_batch():
    model, optimizer = nn.Mlp([3, 4, 2], 0), optim.Sgd(0.1)

    @topos.jit(donate=1)
    def step(model, x, labels):
        def loss(model, x):
            return nn.cross_entropy(nn.layer_norm(model(x)), labels, reduction="sum")

        value, (grads, by_input) = topos.value_and_grad(loss, (0, 1))(model, x)
        return value, optimizer.update(model, grads, optimizer.init(model))[0], by_input

    x = np.zeros((0, 3), np.float32)
    assert_same(step(model, x, np.zeros(0, int)), (np.float32(0), model, x))


def test_transforms():
    def f(x, rows):
        return topos.scan(lambda c, row: (c * row.sum(), c), x, rows)

    x, none = normal(2), np.zeros((0, 2))
    assert_same(f(x, none), (x, none))
    assert_same(f(x, np.zeros((1, 0))), (0 * x, x[None]))
    assert_same(topos.jvp(f, (x, none), (2 * x, none))[1], (2 * x, none))
    assert_same(topos.vjp(f, x, none)[1]((2 * x, none)), (2 * x, none))
    assert_same((topos.Tape().input(none) + 1).value, none)


def test_layers():
    images = np.zeros((0, 2, 4, 4), np.float32)
    assert nn.max_pool(nn.Conv2d(2, 4, 3, 0, groups=2)(images), 2).shape == (0, 4, 1, 1)
    assert_same(nn.attention(normal(2, 3), np.zeros((0, 3)), np.zeros((0, 4))), np.zeros((2, 4)))
    assert topos.logsumexp(np.zeros(0)) == -np.inf and np.isnan(topos.mean(np.zeros(0)))


@pytest.mark.parametrize(
    ("mistake", "kind", "text"),
    [
        (lambda e: e.max(), ValueError, "no maximum"),
        (lambda e: e[topos.asarray([0])], IndexError, "cannot be indexed"),
        (lambda e: e.reshape(0, -1), ValueError, "cannot reshape"),
        (lambda e: nn.BatchNorm(3).apply(e, train=True), ValueError, "cannot train"),
        (lambda e: topos.jit(topos.exp).lower(np.zeros(0)), ValueError, "cannot be lowered"),
    ],
)
def test_mistakes(mistake, kind, text):
    with pytest.raises(kind, match=text):
        topos.interpret(mistake)(np.zeros((0, 3), np.float32))
