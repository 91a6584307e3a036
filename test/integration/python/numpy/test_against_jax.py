"""Each function has JAX's values and first and second derivatives, alone and under vmap.

A case takes a namespace, which is Topos's or JAX's under Topos's names, and one array.
"""

import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import topos

LAX = (
    "cond",
    "switch",
    "scan",
    "fori_loop",
    "while_loop",
    "top_k",
    "stop_gradient",
    "dynamic_slice",
    "dynamic_update_slice",
)
TRANSFORMS = (
    "vmap",
    "grad",
    "jvp",
    "jacfwd",
    "jacrev",
    "hessian",
    "custom_jvp",
    "custom_vjp",
    "checkpoint",
    "jit",
)
JAX = types.SimpleNamespace(
    **vars(jnp)
    | {name: getattr(jax.lax, name) for name in LAX}
    | {name: getattr(jax, name) for name in TRANSFORMS}
    | {
        "linalg": types.SimpleNamespace(
            **vars(jnp.linalg), solve_triangular=jax.scipy.linalg.solve_triangular
        )
    }
)

ROWS, MASK = np.array([2, 0, 2, 3, 2]), np.array([True, False, True, True])


def definite(x):
    return x @ x.T + np.eye(len(x)) + 0.1 * x


def picks(t, x):
    """Indices that differ among the entries of a batch, and repeat."""
    return t.argmax(x, 1)


def with_unit_signs(t, vectors):
    return vectors * t.sign(vectors[:1])


def halve_until_small(t, x):
    def goes_on(held):
        return (held[1] * held[1]).sum() > 0.3

    def step(held):
        return held[0] + 1, t.sin(held[1]) * 0.7 * t.cos(x)

    if t is topos:
        return t.while_loop(goes_on, step, (0, x))[1]
    # JAX has no reverse mode of that.
    return t.fori_loop(
        0, 30, lambda _, held: t.cond(goes_on(held), step, lambda y: y, held), (0, x)
    )[1]


def count_by_data(t, x):
    def step(i, y):
        return t.tanh(y + x[i])

    trips = t.argmax(x[0])
    if t is topos:
        return t.fori_loop(0, trips, step, x[0])
    return t.fori_loop(0, 4, lambda i, y: t.where(i < trips, step(i, y), y), x[0])


def with_jvp_rule(t, x):
    @t.custom_jvp
    def f(a, b):
        return t.sin(a) * b

    @f.defjvp
    def rule(primals, tangents):
        (a, b), (da, db) = primals, tangents
        return f(a, b), 3 * f(a, b) * da + a * db

    return f(x, x.T), f(x, np.full((4, 4), 2.0))


CASES = {
    "sort": lambda t, x: (t.sort(x), t.sort(x, 0, descending=True), t.sort(x, None)),
    "argsort": lambda t, x: (x * t.argsort(x), x * t.argsort(t.floor(x), 0, descending=True)),
    "top_k": lambda t, x: t.top_k(x, 2)[0] * t.top_k(x, 2)[1],
    "searchsorted": lambda t, x: [
        x * t.searchsorted(t.sort(x[0]), x, side) for side in ("left", "right")
    ],
    "cumsum": lambda t, x: (t.cumsum(x), t.cumsum(x, 0), t.cumsum(x, -1)),
    "cumprod": lambda t, x: (t.cumprod(x, 0), t.cumprod(t.floor(x) * x, 1)),
    "prod": lambda t, x: (t.prod(x), t.prod(x, 0, keepdims=True)),
    "prod at zeros": lambda t, x: t.prod(x - t.stop_gradient(t.where(x > 0.3, x, 0)), 1),
    "set": lambda t, x: (
        x.at[1].set(x[0] ** 2),
        x.at[::-2, 1:3].set(x[0, 0]),
        x.at[MASK, None].set(2.0),
    ),
    "set at traced": lambda t, x: (
        x.at[np.arange(4), picks(t, x)].set(x[0]),
        x.at[:, picks(t, x)[0]].set(x[1]),
    ),
    "add": lambda t, x: (
        x.at[ROWS].add(x[ROWS] ** 2),
        x.at[..., picks(t, x)].add(x),
        x.at[1:, -1].add(x[0, 1:]),
    ),
    "mul": lambda t, x: x.at[np.array([3, 1])].multiply(
        x[:2], **({} if t is topos else {"unique_indices": True})
    ),
    "min and max": lambda t, x: (
        x.at[ROWS].min(x.T[ROWS[::-1]] * 2),
        x.at[picks(t, x), 1].max(x[2] + 0.1),
    ),
    "flip and roll": lambda t, x: (
        t.flip(x),
        t.roll(x, 5),
        t.roll(x, (1, -1), (0, 1)),
        t.roll(x, picks(t, x)[0], 1),
    ),
    "tile and repeat": lambda t, x: (
        t.tile(x, (2, 1, 2)),
        t.repeat(x, 2),
        t.repeat(x, ROWS[:4], 1),
    ),
    "triangles": lambda t, x: (t.tril(x, -1), t.triu(x[:3], 1), x[:3] * t.eye(3, 4, 1, dtype="f8")),
    "diagonals": lambda t, x: (
        t.diag(x, 1),
        t.diag(x[0], -2),
        t.trace(x[:3], -1),
        t.diagonal(x[:, None], 1, 2, 0),
    ),
    "products": lambda t, x: (
        t.outer(x, x[0]),
        t.dot(x, x[0]),
        t.dot(x, x.reshape(2, 4, 2)),
        t.dot(2.0, x),
    ),
    "linspace": lambda t, x: (t.linspace(x[0], x[1], 5), t.linspace(1, x[0, 0], 3, endpoint=False)),
    "elementwise": lambda t, x: (
        t.std(x, 0),
        t.sign(x) * x,
        t.tan(x / 4),
        t.logaddexp(x, x.T),
        t.diff(x, 2, 0),
    ),
    "bits": lambda t, x: x * (((picks(t, x) << 3) | 5) ^ (~picks(t, x) >> 1) & 12),
    "solve": lambda t, x: (t.linalg.solve(x, x.T[:, :3] ** 2), t.linalg.solve(definite(x), x[0])),
    "solve by one matrix": lambda t, x: t.linalg.solve(np.vander([1.0, 2, 3, 4]), x),
    "solve_triangular": lambda t, x: [
        t.linalg.solve_triangular(
            definite(x), x[:, :2], trans=trans, lower=lower, unit_diagonal=unit
        )
        for trans, lower, unit in [
            (0, False, False),
            (1, False, True),
            (0, True, False),
            (1, True, False),
        ]
    ],
    "cholesky": lambda t, x: t.linalg.cholesky(definite(x)),
    "inv": lambda t, x: t.linalg.inv(x),
    "det": lambda t, x: (t.linalg.det(x), *t.linalg.slogdet(x), t.linalg.det(x.reshape(4, 2, 2))),
    "eigh": lambda t, x: (t.linalg.eigh(x[1:, 1:])[0], with_unit_signs(t, t.linalg.eigh(x)[1])),
    "qr": lambda t, x: (*t.linalg.qr(x), *t.linalg.qr(x[:, :2])),
    "norm": lambda t, x: [t.linalg.norm(x, order, 1) for order in (None, 1, 3, np.inf, -np.inf, 0)],
    "matrix norm": lambda t, x: [
        t.linalg.norm(x[:3], order) for order in (None, 1, -np.inf, 2, "nuc")
    ],
    "cond": lambda t, x: t.cond(x[0, 0] > 0, lambda y: t.sin(y) @ x, lambda y: y * y, x.T),
    "switch": lambda t, x: t.switch(picks(t, x)[0] - 1, [t.sin, t.exp, lambda y: y @ y], x),
    "fori_loop": lambda t, x: t.fori_loop(1, 4, lambda i, y: t.tanh(x @ y + x[i]), np.ones(4)),
    "fori_loop to a traced bound": count_by_data,
    "while_loop": halve_until_small,
    "scan": lambda t, x: t.scan(lambda y, row: (t.sin(y * row), y @ y), np.ones(4), x),
    "windows": lambda t, x: t.dynamic_update_slice(
        x,
        t.dynamic_slice(x, (picks(t, x)[0] // 2, picks(t, x)[1] // 2), (2, 3)) ** 2,
        picks(t, x)[2:] // 2,
    ),
    "checkpoint": lambda t, x: t.checkpoint(lambda y: t.sin(y @ x))(x),
    "vmap": lambda t, x: t.vmap(t.vmap(lambda a, b: t.sin(a @ b), (None, 1)), (0, None), 1)(x, x),
    "jacobians": lambda t, x: [
        f(lambda a, b: t.sin(a @ b), (0, 1))(x[:2], x[3]) for f in (t.jacfwd, t.jacrev)
    ],
    "hessian": lambda t, x: t.hessian(lambda y: t.tanh(x @ y).sum())(x[0]),
    "custom_jvp": with_jvp_rule,
}


def to_second_order(t, case):
    """The values, and along a direction, both modes, and both modes of the gradient."""

    def total(x):
        leaves = topos.tree.leaves(case(t, x))
        return sum(t.sin(y + np.arange(y.size).reshape(y.shape) / 7).sum() for y in leaves)

    def derive(x, direction):
        along = t.grad(lambda y: (t.grad(total)(y) * direction).sum())(x)
        return (
            t.jvp(lambda y: case(t, y), (x,), (direction,)),
            t.jvp(t.grad(total), (x,), (direction,)),
            along,
        )

    return derive


def assert_close(actual, expected):
    pairs = zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True)
    for found, wanted in pairs:
        assert found.shape == wanted.shape
        assert np.isfinite(wanted).all()
        np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-10 * max(1, abs(wanted).max()))


@pytest.mark.parametrize("name", CASES)
def test_values_and_derivatives(name):
    x, direction = np.random.default_rng(3).normal(size=(2, 3, 4, 4))
    expected = jax.tree.map(
        np.asarray, jax.jit(jax.vmap(to_second_order(JAX, CASES[name])))(x, direction)
    )
    derive = to_second_order(topos, CASES[name])
    assert_close(
        topos.interpret(derive)(x[0], direction[0]), jax.tree.map(lambda y: y[0], expected)
    )
    assert_close(topos.jit(topos.vmap(derive))(x, direction), expected)

    # The other way round, it is the batched ops that are differentiated.
    outside = to_second_order(topos, lambda t, y: t.vmap(lambda z: CASES[name](t, z))(y))
    inside = to_second_order(
        topos, lambda t, y: topos.tree.map(lambda *z: t.stack(z), *(CASES[name](t, z) for z in y))
    )
    assert_close(topos.interpret(outside)(x, direction), topos.interpret(inside)(x, direction))
