"""What `vmap`, `cond` and the loops promise beyond JAX's values, which test_against_jax.py has."""

import numpy as np
import pytest

import topos
from topos import nn

ENGINES = pytest.mark.parametrize("engine", [topos.interpret, topos.jit])


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def test_axes_are_trees():
    def f(named, scale, *, shift):
        return {"sum": named["a"] * scale + named["b"] + shift, "scale": scale * np.ones(2)}

    a, b, shift = normal(3, 2), normal(2, 3), normal(3)
    mapped = topos.vmap(f, [{"a": 0, "b": -1}, None], {"sum": 1, "scale": None})
    result = mapped({"a": a, "b": b}, 2.0, shift=shift)
    np.testing.assert_array_equal(result["sum"], a.T * 2 + b + shift)
    assert result["scale"].tolist() == [2, 2]
    assert topos.vmap(lambda: 1.5, axis_size=2)().tolist() == [1.5, 1.5]
    assert topos.vmap(lambda x: x[:2])(np.zeros((0, 3))).shape == (0, 2)
    assert topos.vmap(lambda x: x.sum())(np.zeros((2, 0))).tolist() == [0, 0]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda: topos.vmap(topos.add)(np.ones(2), np.ones(3)),
            ValueError,
            r"one size, but they have \[2, 3\]",
        ),
        (
            lambda: topos.vmap(topos.add, (0,))(np.ones(2), 1),
            ValueError,
            r"in_axes is \(0,\), which does not fit",
        ),
        (lambda: topos.vmap(topos.exp, None)(np.ones(2)), ValueError, "needs an array to map over"),
        (
            lambda: topos.vmap(topos.exp, 0, None)(normal(2)),
            RuntimeError,
            "differs among the entries",
        ),
        (lambda: topos.cond(np.ones(2) > 0, int, int), TypeError, "must be one truth value"),
        (
            lambda: topos.cond(True, lambda: np.ones(2), lambda: 1.0),
            TypeError,
            "the branches of cond return",
        ),
        (
            lambda: topos.cond(True, lambda: (1, 2), lambda: 1),
            ValueError,
            "must have the structure",
        ),
        (lambda: topos.switch(0.5, [int]), TypeError, "must be one integer"),
        (lambda: topos.fori_loop(0, 2.0, max, 0), TypeError, "must be one integer"),
        (
            lambda: topos.while_loop(lambda x: x[0] > 0, lambda x: x[1:], np.ones(3)),
            ValueError,
            "a carry must be",
        ),
        (
            lambda: topos.jacrev(topos.argmax)(normal(2)),
            TypeError,
            "needs a function that returns floats",
        ),
    ],
)
def test_errors_name_their_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("in_axes", [(0, None), (None, 0), (0, 0)])
def test_a_batch_of_products_is_one_contraction(in_axes):
    operands = [normal(*[8] * (axis == 0), 32, 32) for axis in in_axes]
    mapped = topos.jit(topos.vmap(topos.matmul, in_axes))
    np.testing.assert_allclose(mapped(*operands), operands[0] @ operands[1], atol=1e-12)
    plan = mapped.lower(*operands).explain()
    assert plan.count(": contraction") == 1 and "one trip after another" not in plan


@ENGINES
def test_an_entry_meets_nothing_of_the_branch_that_it_does_not_take(engine):
    def f(w, x, i):
        return topos.cond(i < 3, lambda: (topos.log(x) @ w)[i], lambda: (x @ w).sum())

    w, x, i = normal(2, 3), np.array([[-1.0, 0], [2, 3]]), np.array([7, 1])
    total = lambda w, x, i: topos.vmap(f, (None, 0, 0))(w, x, i).sum()  # noqa: E731
    by_w, by_x = engine(topos.grad(total, (0, 1)))(w, x, i)
    np.testing.assert_allclose(by_w, np.outer(x[0], np.ones(3)) + np.outer(np.log(x[1]), [0, 1, 0]))
    np.testing.assert_allclose(by_x, [w.sum(1), w[:, 1] / x[1]])
    with pytest.raises(RuntimeError, match="-9"):
        engine(total)(w, x, np.array([7, -9]))


@ENGINES
def test_each_entry_leaves_a_loop_at_its_own_trip(engine):
    def power(x, n, table):
        # An entry that has left would be past the table's end, and would never be at `n` again.
        return topos.while_loop(
            lambda s: s[0] != n, lambda s: (s[0] + 1, s[1] * x * table[s[0]]), (0, 1.0)
        )[1]

    x, n = np.array([1.5, 2.0, 0.5]), np.array([0, 4, 2])
    mapped = topos.vmap(lambda x, n: power(x, n, topos.ones(4, "f8")))
    np.testing.assert_allclose(engine(mapped)(x, n), x**n)
    np.testing.assert_allclose(
        engine(topos.grad(lambda x: mapped(x, n).sum()))(x), n * x ** (n - 1.0)
    )
    np.testing.assert_allclose(
        engine(topos.hessian(lambda x: mapped(x, n).sum()))(x),
        np.diag(n * (n - 1) * x ** (n - 2.0)),
    )


@ENGINES
def test_a_reverse_rule_is_batched_with_its_function(engine):
    @topos.custom_vjp
    def scale(w, x):
        return w * x

    scale.defvjp(
        lambda w, x: (w * x, (w, x)),
        lambda saved, g: (topos.clip(g * saved[1], -1, 1), g * saved[0]),
    )
    x = np.array([0.25, 3.0, -0.5])
    total = lambda w: topos.vmap(scale, (None, 0))(w, x).sum()  # noqa: E731
    assert engine(topos.grad(total))(np.array(2.0)) == 0.75


def test_branches_agree_on_a_type():
    result = topos.jit(lambda x, c: topos.cond(c, lambda: 0, lambda: x.sum()))(
        np.ones(2, "f4"), True
    )
    assert (result, result.dtype) == (0, "f4")
    pick = topos.jit(lambda i: topos.switch(i, [lambda k=k: k for k in range(5)]))
    assert [pick(i) for i in range(-1, 7)] == [0, 0, 1, 2, 3, 4, 4, 4]


def test_on_a_tape():
    tape = topos.Tape()
    x = tape.parameter(np.array([[3.0, 1.0], [1.0, 2.0]]))
    rows = topos.vmap(lambda row: topos.cond(row[0] > 2, topos.prod, topos.sum, row))(x)
    tape.backward(rows.sum() + topos.linalg.eigh(x)[0].sum() + topos.linalg.det(x))
    np.testing.assert_allclose(x.grad, np.array([[1, 3], [1, 1]]) + np.eye(2) + [[2, -1], [-1, 3]])


class Noisy(nn.Module):
    def __init__(self):
        self.dropout, self.norm = nn.Dropout(0.5), nn.BatchNorm(2)

    def __call__(self, x, run):
        return run(self, x)


def test_layers_in_training():
    def train(run, x):
        return Noisy().apply(x, run, train=True, key=topos.random.key(0))

    masks, _ = train(lambda m, x: topos.vmap(m.dropout)(x), np.ones((2, 64), "f4"))
    assert (masks[0] != masks[1]).any()

    x = normal(4, 2).astype("f4")
    _, updated = train(lambda m, x: m.norm(x), x)
    for is_taken, expected in [(True, updated), (False, Noisy())]:
        _, model = train(lambda m, x, c=is_taken: topos.cond(c, m.norm, topos.sin, x), x)
        for found, wanted in zip(*map(topos.tree.leaves, (model, expected)), strict=True):
            np.testing.assert_array_equal(found, wanted)
    with pytest.raises(TypeError, match="under vmap cannot update buffers"):
        train(lambda m, x: topos.vmap(m.norm)(x[None]), x)


@ENGINES
def test_a_rule_adds_nothing_for_an_entry_that_does_not_reach_it(engine):
    unit = topos.custom_vjp(lambda x: x)
    unit.defvjp(lambda x: (x, None), lambda _, g: (g / abs(g),))

    def total(w, xs):
        return topos.vmap(lambda x: topos.cond(x > 0, lambda: unit(x * w), lambda: x))(xs).sum()

    assert engine(topos.grad(total))(np.array(2.0), np.array([1.0, -1, 3])) == 4


def test_a_counter_does_not_wrap():
    assert topos.fori_loop(np.int8(0), np.int32(200), lambda i, total: total + i, 0) == 19900


def test_a_forward_rule_must_be_linear():
    cube = topos.custom_jvp(lambda x: x**3)
    cube.defjvp(lambda primals, tangents: (cube(*primals), tangents[0] ** 2))
    with pytest.raises((RuntimeError, ValueError), match="linear"):
        topos.grad(cube)(2.0)


def test_a_forward_rule_with_static_integer_and_closed_over_arguments():
    def f(scale, x):
        g = topos.custom_jvp(lambda k, x, n: scale * x**k * n, nondiff_argnums=(0,))
        g.defjvp(lambda k, p, t: (g(k, *p), 10 * scale * p[0] * t[0]))
        return g(2, x, np.array(3))

    assert topos.grad(f, (0, 1))(np.float32(5), np.float32(2)) == (12, 100)
    assert topos.grad(topos.grad(f, 1), 1)(5.0, 2.0) == 50
