"""Derivatives, loops and custom rules, against JAX running the same code."""

import functools
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import topos
from support.package import assert_close, assert_same, normal

JAX = types.SimpleNamespace(
    **{name: getattr(jnp, name) for name in ("sin", "tanh", "exp", "clip")},
    **{name: getattr(jax, name) for name in ("jit", "grad", "value_and_grad", "vjp", "jvp")},
    scan=jax.lax.scan,
    checkpoint=jax.checkpoint,
    custom_vjp=jax.custom_vjp,
)


def check_like_jax(program, *args):
    """`program` takes the library to use. Topos runs it by itself, and compiled."""
    expected = jax.jit(functools.partial(program, JAX))(*args)
    assert_close(program(topos, *args), expected)
    assert_close(topos.jit(functools.partial(program, topos))(*args), expected)


def test_gradients_have_the_structure_of_their_arguments():
    def program(m, tree, x):
        def loss(tree, x, *, power):
            y = m.tanh(x @ tree["w"]) + tree["rest"][0]
            return (y**power).sum(), {"y": y, "count": (y > 0).sum()}

        return (
            m.value_and_grad(loss, (1, 0), has_aux=True)(tree, x, power=2),
            m.grad(loss, has_aux=True)(tree, x, power=3),
        )

    tree = {"w": normal(3, 2), "rest": (normal(2), None, [normal(4)])}
    check_like_jax(program, tree, normal(5, 3))
    (_, (_, gradient)), _ = program(topos, tree, normal(5, 3))
    assert gradient["rest"][1] is None and isinstance(gradient["rest"][2], list)


def test_an_auxiliary_result_may_hold_anything():
    gradient, aux = topos.grad(lambda x: (x * x, ("name", 3, x + 1)), has_aux=True)(2.0)
    assert (gradient, aux) == (4, ("name", 3, 3))


def test_vjp_and_jvp_on_trees():
    def program(m, x, y):
        def f(x, y):
            return {"a": m.sin(x) * y, "b": x.sum()}, m.exp(1000 * y).sum() > 0

        value, pullback, aux = m.vjp(f, x, y, has_aux=True)
        twice = pullback(value), pullback({"a": x, "b": y[0]})
        return value, aux, twice, m.jvp(f, (x, y), (y, x), has_aux=True)

    check_like_jax(program, normal(3), normal(3, seed=1))


def test_a_pullback_keeps_the_values_that_it_was_made_at():
    x = np.ones(2)
    _, pullback = topos.vjp(lambda x: x * x, x)
    x += 5
    assert_same(pullback(np.ones(2)), [np.full(2, 2.0)])


def test_an_infinite_auxiliary_slope_does_not_spoil_the_cotangent():
    _, pullback, _ = topos.vjp(lambda x: (2 * x, topos.sqrt(x)), 0.0, has_aux=True)
    assert pullback(1.0) == (2,)


def test_transforms_nest_in_any_order():
    def program(m, x, v):
        def f(x):
            return (m.sin(x) * x[::-1] ** 2).sum()

        def slope(x):
            return m.jvp(m.jit(f), (x,), (v,))[1]

        return (
            m.jvp(m.grad(f), (x,), (v,)),
            m.grad(m.jit(slope))(x),
            m.vjp(m.grad(slope), x)[1](v),
            m.jvp(slope, (x,), (v,)),
            m.grad(m.grad(m.grad(m.tanh)))(x[0]),
        )

    check_like_jax(program, normal(3), normal(3, seed=1))


def test_inner_functions_may_close_over_outer_values():
    # Confusing the two perturbations would give 2.
    assert topos.grad(lambda x: x * topos.grad(lambda y: x + y)(1.0))(1.0) == 1

    def program(m, x):
        return m.grad(lambda a: m.grad(lambda b: m.grad(lambda c: m.sin(a * b * c))(a))(x))(x)

    check_like_jax(program, np.array(0.7))


def test_unreached_and_constant_results_have_zero_gradients():
    assert_same(topos.grad(lambda x: 1.0)(np.ones(2)), np.zeros(2))
    assert_same(topos.jvp(lambda x: (x > 0, 1.0), (1.0,), (1.0,))[1], (False, 0.0))
    assert topos.value_and_grad(lambda nothing: 2.0)({}) == (2, {})
    assert topos.jvp(lambda n: 0.5 * n, (3,), (0,)) == (1.5, 0)
    assert topos.vjp(lambda x: (x, 2 * x), 1.0)[1]((None, 1.0)) == (2,)


@pytest.mark.parametrize("reverse", [False, True])
def test_scan(reverse):
    def program(m, w, h, xs):
        def loss(w, h, xs):
            def step(carry, x):
                h = m.tanh(carry["h"] @ w + x[0]) * x[1]
                return {"h": h, "n": carry["n"] + 1}, (h.sum(), None, carry["n"])

            last, ys = m.scan(step, {"h": h, "n": 0}, xs, reverse=reverse)
            return (last["h"] ** 2).sum() + (ys[0] * ys[2]).sum(), (last, ys)

        gradient = m.grad(lambda w: loss(w, h, xs)[0])
        return m.grad(loss, (0, 1, 2), has_aux=True)(w, h, xs), m.jvp(gradient, (w,), (w.T,))

    check_like_jax(program, normal(3, 3), normal(2, 3), (normal(5, 2, 3), normal(5)))


def test_nested_scans_with_a_length():
    def program(m, x):
        def outer(total, _):
            inner, _ = m.scan(lambda c, _: (m.sin(c) * x, None), total, None, length=3)
            return inner + 1, inner

        return m.value_and_grad(lambda c: m.scan(outer, c, None, length=4)[1].sum())(x)

    check_like_jax(program, normal(2))


def test_a_scalar_carry_takes_the_type_that_it_meets():
    last, ys = topos.scan(lambda total, x: (total + x, total), 0, np.float32([0.5, 2]))
    assert_same((last, ys), (np.float32(2.5), np.float32([0, 0.5])))
    assert topos.scan(lambda c, _: (c + 0.5, None), 0, length=3)[0] == 1.5


def test_a_scan_stays_a_loop():
    def text(length, **options):
        def f(x):
            return topos.scan(lambda c, _: (topos.sin(c), None), x, length=length, **options)[0]

        return topos.jit(f).lower(1.0).mlir

    assert text(10).count("topos.map sin") == text(10).count("scf.for") == 1
    assert text(10).count("\n") == text(10000).count("\n")
    assert "topos.checkpoint" in text(10, checkpoint=True)


def test_checkpoints_keep_the_bits():
    def loss(w, wrap, **options):
        block = wrap(lambda h, scale: {"h": topos.tanh(h @ w) * scale})
        step = lambda h, _: (block(h, scale=1.5)["h"], None)  # noqa: E731
        return topos.scan(step, w, length=7, **options)[0].sum()

    w = normal(3, 3)
    expected = topos.grad(loss)(w, lambda f: f)
    recomputing = topos.jit(
        lambda w: topos.grad(loss)(w, topos.checkpoint, checkpoint=True), numerics="exact"
    )
    assert_close(recomputing(w), expected, 1e-14)
    assert recomputing.lower(w).mlir.count("topos.checkpoint") == 2


def test_checkpoint():
    def program(m, w, x):
        return m.grad(lambda w, x: m.checkpoint(lambda h: m.sin(h @ w))(x * x).sum(), (0, 1))(w, x)

    check_like_jax(program, normal(3, 3), normal(2, 3))


def test_custom_vjp():
    def program(m, x, y):
        @functools.partial(m.custom_vjp, nondiff_argnums=(0,))
        def f(limit, pair, z):
            return {"out": pair[0] * m.sin(pair[1]) + z}

        def backward(limit, residuals, cotangent):
            g = m.clip(cotangent["out"], -limit, limit)
            return (g * residuals["out"], 3 * g), None

        f.defvjp(lambda *args: (f(*args), f(*args)), backward)
        first = m.grad(lambda x, y: (f(0.5, (x, y), x * y)["out"] ** 2).sum(), (0, 1))
        return f(0.5, (x, y), x), first(x, y), m.grad(lambda x: first(x, y)[0].sum())(x)

    check_like_jax(program, normal(4), normal(4, seed=1))


def test_a_rule_may_call_its_function_on_the_cotangent():
    @topos.custom_vjp
    def flip(x):
        return topos.stop_gradient(x)[::-1]

    flip.defvjp(lambda x: (flip(x), None), lambda _, g: (flip(g),))
    x = np.array([1.0, 2.0])
    first = topos.grad(lambda x: flip(x)[0] ** 3)
    assert_close((first(x), topos.grad(lambda x: first(x)[1])(x)), (np.array([0, 12]),) * 2)


def test_what_a_custom_function_closes_over_still_gets_its_gradient():
    def loss(x, scale, boost):
        f = topos.custom_vjp(lambda x: scale * x * x)
        f.defvjp(lambda x: (f(x), None), lambda _, g: (boost * g,))
        return f(x)

    assert topos.jit(topos.grad(loss, (0, 1, 2)))(3.0, 2.0, 10.0) == (10, 9, 0)


SQUARES = """
func.func private @square(%x: tensor<*xf64>) -> tensor<*xf64> {
  %y = topos.mul %x, %x : tensor<*xf64>
  return %y : tensor<*xf64>
}
func.func @main(%x: tensor<*xf64>) -> tensor<*xf64> {
  %y = func.call @square(%x) : (tensor<*xf64>) -> tensor<*xf64>
  return %y : tensor<*xf64>
}
"""


def test_loaded_mlir_is_specialized_and_can_be_transformed():
    square = topos.load(SQUARES)
    assert_close(
        [square(normal(3)), square(normal(2, 2).T), square(3)],
        [normal(3) ** 2, normal(2, 2).T ** 2, 9],
    )

    def main(x):
        return square(square(x).sum())

    assert_close(topos.jit(topos.grad(main))(np.array([1.0, 2.0])), np.array([20, 40]))


def test_load_takes_scalars_dynamic_results_and_in_place_results():
    text = """
    func.func @count(%n: index, %x: f32) -> tensor<?xf32> {
      %y = tensor.splat %x[%n] : tensor<?xf32>
      return %y : tensor<?xf32>
    }
    func.func @double(%x: tensor<2xf32>) -> (tensor<2xf32> {topos.in_place = 0}, tensor<f32>) {
      %y = topos.add %x, %x : tensor<2xf32>
      %s = topos.sum %x : tensor<2xf32> -> tensor<f32>
      return %y, %s : tensor<2xf32>, tensor<f32>
    }"""
    assert_same(topos.load(text, entry="count")(3, 0.5), np.full(3, 0.5, np.float32))
    x = np.float32([1, 2])
    doubled, total = topos.load(text, entry="double")(x)
    assert doubled is x and (x.tolist(), total) == ([2, 4], 3)


def test_lowered_mlir_loads_again():
    f = topos.jit(topos.value_and_grad(lambda x, y: topos.tanh(x @ y).sum()))
    args = normal(2, 3), normal(3, 2)
    assert_same(topos.load(f.lower(*args).mlir)(*args), f(*args))


def test_tape_slots_accumulate_and_stay_empty_until_reached():
    tape = topos.Tape()
    w, x, c = tape.parameter([1.0, 2.0]), tape.input([3.0, 4.0]), tape.leaf(2.0)
    unused = tape.parameter(1.0, "unused")
    product = w * x
    loss = (product * c).sum()
    assert loss.value == 22 and w.grad is None
    for calls in (1, 2):
        tape.backward(loss)
        expected = [np.array([6, 8]), np.array([2, 4]), 11, np.array([2, 2]), 1]
        assert_close([v.grad / calls for v in (w, x, c, product, loss)], expected)
    assert unused.grad is None
    tape.zero_grad()
    assert w.grad is None
    w.value = np.zeros(2)
    assert loss.value == 0
    tape.backward(product, np.array([1.0, 10.0]))
    assert_close(w.grad, np.array([3, 40]))


def test_a_tape_takes_layers_and_transforms():
    def loss(w, xs):
        total, _ = topos.scan(lambda c, x: (topos.nn.gelu(c @ w + x), None), xs[0], xs)
        slope = topos.grad(lambda v: topos.sin(v * w).sum())(total)
        return topos.jit(topos.checkpoint(topos.nn.cross_entropy))(slope * total, np.array(1))

    tape = topos.Tape()
    w, xs = tape.parameter(normal(3, 3)), normal(4, 3)
    output = loss(w, tape.input(xs))
    tape.backward(output)
    assert_close((output.value, w.grad), topos.value_and_grad(loss)(normal(3, 3), xs))


def test_a_value_of_another_tape_is_refused():
    tape, foreign = topos.Tape(), topos.Tape().input(1.0)
    own = tape.input(2.0)
    for misuse in (lambda: own + foreign, lambda: tape.backward(foreign)):
        with pytest.raises(ValueError, match="UnknownNode"):
            misuse()
    assert own.grad is None and foreign.grad is None
