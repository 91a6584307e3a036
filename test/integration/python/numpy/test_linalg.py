"""The matrix ops at sizes that are cut into blocks, and on matrices that are not what they need."""

import jax.numpy as jnp
import numpy as np
import pytest

import topos
from topos import linalg


def normal(*shape, dtype=np.float64):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


def factorize(a, b, tall):
    return (
        linalg.cholesky(a @ a.mT + len(a.mT) * topos.eye(a.shape[-1], dtype=a.dtype)),
        linalg.solve(a, b),
        topos.grad(lambda b: (linalg.solve(a, b) ** 2).sum())(b),
        linalg.solve_triangular(a + 20 * topos.eye(a.shape[-1], dtype=a.dtype), b),
        linalg.slogdet(a),
        linalg.qr(tall),
        linalg.eigh(tall.mT @ tall),
    )


def factorize_in_numpy(a, b, tall):
    a, b, tall = (x.astype(np.float64) for x in (a, b, tall))
    identity, x = np.eye(a.shape[-1]), np.linalg.solve(a, b)
    values, vectors = np.linalg.eigh(tall.mT @ tall)
    largest = np.take_along_axis(vectors, abs(vectors).argmax(-2, keepdims=True), -2)
    return (
        np.linalg.cholesky(a @ a.mT + len(a.mT) * identity),
        x,
        np.linalg.solve(a.mT, 2 * x),
        np.linalg.solve(np.triu(a) + 20 * identity, b),
        np.linalg.slogdet(a),
        np.linalg.qr(tall),
        (values, vectors * np.sign(largest)),
    )


@pytest.mark.parametrize(
    ("dtype", "batch", "n", "columns"),
    [
        ("f8", (), 1, 1),
        ("f4", (2, 3), 2, 5),
        ("f8", (3,), 37, 70),
        ("f8", (), 101, 1),
        ("f4", (2,), 130, 64),
    ],
)
def test_every_engine_has_the_factors_of_lapack(dtype, batch, n, columns):
    # The rows of a heavy diagonal, in another order, make a matrix of a good condition.
    a = normal(*batch, n, n, dtype=dtype) + np.roll(np.eye(n, dtype=dtype), n // 3, 0) * (
        3 * n**0.5
    )
    operands = (
        a,
        normal(*batch, n, columns, dtype=dtype),
        normal(*batch, n + 3, min(n, 9), dtype=dtype),
    )
    interpreted = topos.tree.leaves(topos.interpret(factorize)(*operands))
    exact = topos.tree.leaves(topos.jit(factorize, numerics="exact")(*operands))
    fast = topos.tree.leaves(topos.jit(factorize)(*operands))
    expected = topos.tree.leaves(factorize_in_numpy(*operands))
    for position, (*found, wanted) in enumerate(
        zip(interpreted, exact, fast, expected, strict=True)
    ):
        for x in found:
            np.testing.assert_allclose(
                x, wanted, rtol=0, atol=500 * np.finfo(dtype).eps * abs(wanted).max()
            )
        assert found[0].tobytes() == found[1].tobytes(), position


@pytest.mark.parametrize("engine", [topos.interpret, topos.jit])
@pytest.mark.parametrize("n", [3, 70])
def test_a_bad_matrix_gives_no_plausible_number_and_spoils_no_other(engine, n):
    good = np.diag(np.arange(1.0, n + 1))
    singular, indefinite, infinite = (good.copy() for _ in range(3))
    singular[1, 1], indefinite[1, 1], infinite[0, 1] = 0, -1, np.inf
    lower = np.tri(n, dtype=bool)

    factors = engine(linalg.cholesky)(np.stack([good, singular, indefinite]))
    np.testing.assert_array_equal(factors[0], np.sqrt(good))
    np.testing.assert_array_equal(factors[1:], [np.where(lower, np.nan, 0)] * 2)
    np.testing.assert_array_equal(factors[2], jnp.linalg.cholesky(indefinite))

    both = np.stack([good, singular])
    solutions = engine(linalg.solve)(both, np.ones(n))
    np.testing.assert_allclose(solutions[0], 1 / np.diag(good))
    assert not np.isfinite(solutions[1]).all()
    assert not np.isfinite(engine(linalg.inv)(singular)).all()
    assert engine(linalg.det)(singular) == 0
    assert engine(linalg.slogdet)(singular) == (0, -np.inf)

    values, vectors = engine(linalg.eigh)(np.stack([good, infinite]))
    np.testing.assert_array_equal(values[0], np.diag(good))
    assert np.isnan(values[1]).all() and np.isnan(vectors[1]).all()


@pytest.mark.parametrize(
    "a", [[[1, 2], [2, 4]], [[0, 1, 2], [0, 3, 1], [0, 2, 5]], [[1, 2, 3], [2, 4, 6], [1, 0, 1]]]
)
def test_the_gradient_of_a_singular_determinant_is_its_cofactors_or_nan(a):
    a = np.array(a, np.float64)
    minors = [[np.delete(np.delete(a, i, 0), j, 1) for j in range(len(a))] for i in range(len(a))]
    cofactors = np.linalg.det(minors) * (-1.0) ** np.add.outer(range(len(a)), range(len(a)))
    gradient = topos.grad(linalg.det)(a)
    # Only a zero pivot before the last is divided by.
    if a[:, 0].any():
        np.testing.assert_allclose(gradient, cofactors, atol=1e-12)
    else:
        assert not np.isfinite(gradient).all()


def test_equal_eigenvalues_have_a_gradient():
    gradient = topos.grad(lambda a: (linalg.eigvalsh(a) ** 2).sum())(3 * np.eye(4))
    np.testing.assert_allclose(gradient, 6 * np.eye(4))


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_reflections_and_rotations_take_any_scale(scale):
    a = normal(4, 4)
    np.testing.assert_allclose(linalg.qr(a * scale).R / scale, np.linalg.qr(a).R)
    np.testing.assert_allclose(
        linalg.eigvalsh((a + a.T) * scale) / scale, np.linalg.eigvalsh(a + a.T)
    )


@pytest.mark.parametrize("shape", [(2, 5), (5, 2), (2, 0, 3), (3, 3)])
@pytest.mark.parametrize("mode", ["reduced", "complete", "r"])
def test_qr_of_any_shape(shape, mode):
    a = normal(*shape)
    for found, wanted in zip(
        *map(topos.tree.leaves, (linalg.qr(a, mode), np.linalg.qr(a, mode))), strict=True
    ):
        np.testing.assert_allclose(found, wanted, atol=1e-14, strict=True)


def test_other_types_and_empty_matrices():
    assert linalg.det([[1, 2], [3, 4]]) == pytest.approx(-2)
    half = np.array([[4, 1], [1, 3]], np.float16)
    np.testing.assert_array_equal(
        linalg.inv(half), np.linalg.inv(half.astype("f8")).astype("f2"), strict=True
    )
    assert linalg.det(np.zeros((2, 0, 0))).tolist() == [1, 1]
    assert linalg.solve(np.eye(2), np.zeros((0, 2, 3))).shape == (0, 2, 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: linalg.inv(np.ones((2, 3))),
            r"inv takes square matrices in the last two axes, not \(2, 3\)",
        ),
        (lambda: linalg.qr(np.ones(3)), "qr takes matrices"),
        (
            lambda: linalg.solve(np.eye(2), np.ones(3)),
            r"a right side of \(3,\) does not fit matrices of \(2, 2\)",
        ),
        (lambda: linalg.norm(np.ones(3), "fro"), "a vector has no norm of order 'fro'"),
        (lambda: linalg.norm(np.eye(3), 3), "a matrix has no norm of order 3"),
    ],
)
def test_errors_name_their_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(("dtype", "large"), [("f4", 1e20), ("f8", 1e200)])
def test_a_determinant_is_in_range_though_a_part_is_not(dtype, large):
    pivots = np.array([large, -large, 1 / large, 3 / large], dtype)
    for a in (np.diag(pivots), np.diag(pivots[::-1])):
        value, gradient = topos.jit(topos.value_and_grad(linalg.det))(a)
        assert value == pytest.approx(-3, rel=1e-4)
        np.testing.assert_allclose(np.diag(gradient), -3 / np.diag(a), rtol=1e-4)
    assert linalg.det(np.diag(np.array([large, large, 0], dtype))) == 0
    assert linalg.det(np.diag(np.array([2, 3, 7], dtype))) == 42


def test_the_complete_qr_has_the_slopes_of_numpys():
    a, direction = normal(2, 5, 2)
    _, slopes = topos.jvp(lambda a: linalg.qr(a, "complete"), (a,), (direction,))
    ahead, behind = (np.linalg.qr(a + h * direction, "complete") for h in (1e-6, -1e-6))
    for slope, high, low in zip(slopes, ahead, behind, strict=True):
        np.testing.assert_allclose(slope, (high - low) / 2e-6, atol=1e-8)
    triangle = np.triu(a)
    np.testing.assert_array_equal(linalg.qr(triangle, "complete").Q, np.eye(5))
