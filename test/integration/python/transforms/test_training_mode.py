"""Dropout and batch statistics act inside transforms as they do in plain Python."""

import numpy as np
import pytest

import topos
from support.package import assert_close, assert_same, normal
from topos import nn, random

KEY = random.key(0)


class Wrapped(nn.Module):
    def __init__(self, inner, run):
        self.inner, self.run = inner, run

    def __call__(self, x):
        return self.run(self.inner, x)


def scanned(f, xs, **options):
    return topos.scan(lambda carry, x: (carry, f(x)), None, xs, **options)[1]


def looped(f, xs):
    return topos.stack([f(x) for x in xs])


@pytest.mark.parametrize("checkpoint", [False, True])
def test_each_trip_of_nested_scans_draws_its_own_mask(checkpoint):
    def run(drop, xs):
        return scanned(lambda row: scanned(drop, row), xs, checkpoint=checkpoint)

    def total(x):
        y = Wrapped(nn.Dropout(0.5), run).apply(x, train=True, key=KEY)[0]
        return y.sum(), y

    slope, y = topos.jit(topos.grad(total, has_aux=True))(np.ones((3, 3, 64), np.float32))
    assert len({row.tobytes() for row in y.reshape(9, 64)}) == 9
    assert 0.4 < (y == 0).mean() < 0.6
    assert_same(slope, y)


def slope_by_input(f, xs):
    return looped(topos.grad(lambda x: (f(x) ** 3).sum()), xs)


@pytest.mark.parametrize(
    "run",
    [
        scanned,
        lambda f, xs: scanned(topos.checkpoint(f), xs, checkpoint=True),
        lambda f, xs: looped(topos.checkpoint(f), xs),
        lambda f, xs: scanned(lambda row: scanned(f, row), xs.reshape(2, 2, 5, 3)),
        lambda f, xs: looped(lambda x: topos.jit(lambda f, x: f(x))(f, x), xs),
        slope_by_input,
    ],
)
def test_batch_statistics_move_once_for_each_call(run):
    xs = normal(4, 5, 3)

    def loss(model):
        y, model = model.apply(xs, train=True)
        return (y**3).sum(), model

    model = Wrapped(nn.BatchNorm(3, dtype=np.float64), run)
    new = topos.interpret(topos.grad(loss, has_aux=True))(model)[1].inner
    mean, variance = np.zeros(3), np.ones(3)
    for x in xs:
        mean, variance = 0.9 * mean + 0.1 * x.mean(0), 0.9 * variance + 0.1 * x.var(0, ddof=1)
    assert_close((new.running_mean, new.running_var), (mean, variance))


def make_model(layer):
    return nn.Sequential(nn.Linear(3, 3, 0), layer)


X = normal(4, 3, dtype=np.float32)


@pytest.mark.parametrize("layer", [nn.Dropout(0.5), nn.BatchNorm(3)])
@pytest.mark.parametrize(
    "call",
    [
        lambda m: m(X),
        lambda m: m.apply(X)[0],
        lambda m: topos.jit(lambda m: m(X))(m),
        lambda m: topos.tree.map(lambda p: p * 1, m)(X),
        lambda m: scanned(m, X[None]),
        lambda m: nn.Sequential(m[0], nn.Dropout(0.5))(X),
    ],
)
def test_training_must_say_so(layer, call):
    with pytest.raises(ValueError, match=r"model\.apply\(x, train=True, key=key\)"):
        topos.grad(lambda m: call(m).sum())(make_model(layer))


def test_inference_may_be_differentiated():
    model, plain = make_model(nn.Dropout(0.5)), make_model(nn.Dropout(0))
    expected = topos.grad(lambda m: m(X).sum())(plain)
    assert_same(topos.grad(lambda m: m.apply(X, train=False)[0].sum())(model), expected)
    by_input = topos.interpret(topos.grad(lambda x, m: m(x).sum()))(X, model)
    assert_close(by_input, np.tile(model[0].weight.sum(1), (4, 1)), 1e-6)

    def carried(x):
        return topos.scan(lambda m, row: (m, m(row)), model, x)[1].sum()

    assert_close(topos.grad(carried)(X), by_input, 1e-6)

    def distill(student):
        return (student(X) + model(X) + topos.jit(lambda m: m(X))(model)).sum()

    assert_same(topos.grad(distill)(plain), expected)


def test_a_custom_rule_sees_the_mask_of_its_value():
    def run(drop, x):
        f = topos.custom_vjp(drop)
        f.defvjp(lambda x: (y := drop(x), y / x), lambda mask, g: (g * mask,))
        return f(x)

    def total(x):
        y = Wrapped(nn.Dropout(0.5), run).apply(x, train=True, key=KEY)[0]
        return y.sum(), y

    assert_same(*topos.grad(total, has_aux=True)(np.ones(64, np.float32)))


def test_a_custom_function_cannot_update_buffers():
    def run(norm, x):
        f = topos.custom_vjp(norm)
        f.defvjp(lambda x: (norm(x), None), lambda _, g: (g,))
        return f(x)

    with pytest.raises(TypeError, match="cannot update buffers"):
        Wrapped(nn.BatchNorm(3), run).apply(X, train=True)
