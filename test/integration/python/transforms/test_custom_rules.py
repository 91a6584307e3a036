"""What a custom rule means for the value, for high orders and for forward mode."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import topos
from support.package import assert_close


def with_rule(f, fwd, bwd, m=topos):
    custom = m.custom_vjp(f)
    custom.defvjp(fwd, bwd)
    return custom


def test_fwd_gives_the_value_of_what_is_differentiated():
    def results(m, exp):
        f = with_rule(exp, lambda x: (2 * f(x), f(x)), lambda y, g: (3 * y * g,), m)
        both = m.value_and_grad(lambda x, constant: f(x) ** 2 + f(constant))
        return f(np.array(0.5)), both(np.array(0.5), np.array(0.25)), m.vjp(f, np.array(1.0))[0]

    assert_close(results(topos, topos.exp), results(jax, jnp.exp))


def test_a_rule_holds_to_any_order():
    # The body has no slope, so an order that fell back on it would give 0.
    f = with_rule(
        lambda x: topos.stop_gradient(topos.exp(x)),
        lambda x: (f(x), x),
        lambda x, g: (g * f(x + 0),),
    )
    derivative = f
    for _ in range(6):
        derivative = topos.grad(derivative)
    assert_close(topos.interpret(derivative)(np.array(0.5)), np.exp(0.5))

    derivative = topos.load(topos.jit(f).lower(np.array(0.5)).mlir)
    for _ in range(5):
        derivative = topos.grad(derivative)
    with pytest.raises(RuntimeError, match="not recorded to this order"):
        topos.interpret(derivative)(np.array(0.5))


@pytest.mark.parametrize(
    "rule",
    [
        lambda g: g * g,
        lambda g: topos.clip(g, -5, 5),
        lambda g: topos.where(g > 0, 1.0, -1.0),
        lambda g: g / topos.stop_gradient(topos.sqrt((g * g).sum())),
        lambda g: topos.floor(g),
        topos.tanh,
        lambda g: 2 * g + 1,
        topos.ones_like,
    ],
)
def test_forward_mode_refuses_a_rule_that_is_not_linear(rule):
    f = with_rule(lambda x: x, lambda x: (x, None), lambda _, g: (rule(g),))
    x = np.ones(2)
    with pytest.raises(ValueError, match="linear in its cotangents"):
        topos.jvp(f, (x,), (x,))
    assert_close(topos.vjp(f, x)[1](2 * x), (rule(2 * x),))


def test_forward_mode_transposes_a_linear_rule():
    def bwd(x, g):
        (slope,) = topos.vjp(topos.log, x)[1](g)
        return (
            topos.where(x > 1, slope, 0) + topos.scan(lambda c, _: (c * x, None), g, length=2)[0],
        )

    x = np.array([0.5, 2.0])
    f = with_rule(lambda x: x, lambda x: (x, x), bwd)
    assert_close(topos.jvp(f, (x,), (np.full(2, 3.0),))[1], 3 * ((x > 1) / x + x * x))
