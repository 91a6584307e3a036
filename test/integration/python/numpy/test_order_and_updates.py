"""Sorting, scans, updates and bits against NumPy, in each type and at their corners."""

import hypothesis
import hypothesis.extra.numpy as arrays
import hypothesis.strategies as st
import numpy as np
import pytest

import topos

ENGINES = [topos.interpret, topos.jit]
INTEGERS = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"]


def sample(dtype, *shape):
    rng = np.random.default_rng(shape)
    if np.dtype(dtype).kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    x = rng.normal(size=shape).round(2)
    x.flat[::7] = np.resize([np.nan, -0.0, 0.0, np.inf, -np.inf, -np.nan], x.flat[::7].size)
    return x > 0 if dtype == "?" else x.astype(dtype)


def assert_same(found, wanted):
    for x, y in zip(topos.tree.leaves(found), topos.tree.leaves(wanted), strict=True):
        np.testing.assert_array_equal(x, y)


@pytest.mark.parametrize(
    ("dtype", "length"),
    [*((d, 70) for d in ["?", "f2", *INTEGERS]), ("f4", 1), ("f4", 64), ("f4", 5000), ("f8", 4100)],
)
def test_order(dtype, length):
    x = sample(dtype, 3, length)

    def compute(x):
        ascending = topos.sort(x)
        found = [topos.searchsorted(ascending[0], x, side) for side in ("left", "right")]
        return ascending, topos.argsort(x.T, 0).T, topos.top_k(x, min(length, 5))[1], found

    ascending = np.sort(x)
    largest = length - 1 - np.argsort(x[:, ::-1], stable=True)[:, :-6:-1]
    found = [np.searchsorted(ascending[0], x, side) for side in ("left", "right")]
    for engine in ENGINES:
        results = engine(compute)(x)
        assert results[0].dtype == x.dtype
        assert_same(results, (ascending, np.argsort(x, stable=True), largest, found))


@pytest.mark.parametrize("dtype", ["?", "i1", "i4", "u8", "f4"])
@pytest.mark.parametrize("shape", [(), (0, 3), (5, 70), (70, 1)])
def test_totals_have_the_values_and_types_of_numpy(dtype, shape):
    x = (
        sample(dtype, *shape)
        if dtype != "f4"
        else np.nan_to_num(sample("f4", *shape), posinf=1, neginf=-1)
    )
    for name in ("cumsum", "cumprod", "prod"):
        for axis in [None, *range(x.ndim)]:
            np.testing.assert_array_equal(
                getattr(topos, name)(x, axis), getattr(np, name)(x, axis), strict=True
            )


def test_products_have_their_gradients_at_zeros():
    gradient = topos.jit(topos.vmap(topos.grad(topos.prod)))
    assert gradient(np.array([[2.0, 0, 3], [0, 5, 0]])).tolist() == [[0, 6, 0], [0, 0, 0]]
    assert topos.grad(lambda x: topos.cumprod(x).sum())(np.array([2.0, 0, 3])).tolist() == [1, 8, 0]


@pytest.mark.parametrize("dtype", INTEGERS)
def test_bits(dtype):
    a, b = sample(dtype, 2, 40)
    counts = (np.arange(40) * 2 - 3).astype(dtype)

    def compute(a, b, counts):
        return a & b, a | 6, 5 ^ b, ~a, a << counts, a >> counts, 1 << counts, np.sign(a)

    for engine in ENGINES:
        for found, wanted in zip(engine(compute)(a, b, counts), compute(a, b, counts), strict=True):
            np.testing.assert_array_equal(found, wanted, strict=True)


@st.composite
def subscripts(draw, shape):
    basic = arrays.basic_indices(shape, allow_newaxis=True)
    rows = arrays.arrays(np.int64, 3, elements=st.integers(-2, 1))
    entries = st.sampled_from([slice(None), slice(None, None, -2), slice(1, 3), -1]) | rows
    masks = arrays.arrays(bool, shape[:2])
    return draw(
        basic | st.tuples(entries, entries, entries) | st.tuples(st.just(...), rows) | masks
    )


@pytest.mark.parametrize("dtype", ["f8", "u1"])
@hypothesis.settings(max_examples=60)
@hypothesis.given(index=subscripts((3, 4, 2)))
def test_updates_take_any_subscript(dtype, index):
    x = (np.arange(24).reshape(3, 4, 2) * 7 % 11).astype(dtype)
    values = (np.arange(x[index].size).reshape(x[index].shape) * 5 % 13).astype(dtype)
    ufuncs = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}
    expected = {name: x.copy() for name in ["set", *ufuncs]}
    expected["set"][index] = values
    for name, ufunc in ufuncs.items():
        ufunc.at(expected[name], index, values)
    found = topos.interpret(
        lambda x, v: {name: getattr(x.at[index], name)(v) for name in expected}
    )(x, values)
    assert_same(found, expected)


def test_the_gradients_of_updates_at_one_place():
    x, values, places = np.array([2.0, 3.0]), np.array([5.0, 0.0, 5.0]), np.array([1, 1, 1])

    def find(name):
        total = lambda x, v: getattr(x.at[places], name)(v).sum()  # noqa: E731
        return [g.tolist() for g in topos.jit(topos.grad(total, (0, 1)))(x, values)]

    assert find("set") == [[1, 0], [0, 0, 1]]
    assert find("mul") == [[1, 0], [0, 75, 0]]
    assert find("max") == [[1, 0], [0.5, 0, 0.5]]
    assert find("min") == [[1, 0], [0, 1, 0]]


@pytest.mark.parametrize("index", [np.array(3), np.array([0, -4])])
@pytest.mark.parametrize("name", ["set", "add", "max"])
def test_an_update_out_of_range_is_an_error(name, index):
    with pytest.raises(RuntimeError, match=str(index.flat[-1])):
        topos.jit(lambda x, i: getattr(x.at[i], name)(1.0))(np.zeros(3), index)


def test_an_update_never_truncates_floats():
    with pytest.raises(TypeError, match="cannot update int64 with float"):
        topos.at(np.arange(3))[0].set(0.5)


def test_logaddexp_at_the_ends():
    a = np.array([0, -np.inf, np.inf, np.inf, 1000, np.nan, 1])
    b = np.array([-50, -np.inf, np.inf, -np.inf, 1000, 1, np.nan])
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(topos.logaddexp(a, b), np.logaddexp(a, b), rtol=1e-15)


def test_code_that_was_written_for_numpy_differentiates():
    def written_for_numpy(x):
        points = np.vstack([np.sort(x), np.cumsum(np.exp(-x))])
        kernel = np.eye(4) + np.dot(points.T, points) + np.triu(np.outer(x, x), 1)
        factor = np.linalg.cholesky(kernel)
        fit = np.linalg.norm(np.linalg.solve(factor, np.roll(x, 1))) + np.linalg.eigvalsh(kernel)[0]
        return (
            fit + np.trace(factor) + np.std(np.diff(np.hstack([x, 1.0]))) + np.add.reduce(np.tan(x))
        )

    x, step = np.array([0.3, -0.2, 0.9, 0.5]), 1e-6 * np.eye(4)
    value, gradient = topos.jit(topos.value_and_grad(written_for_numpy))(x)
    assert value == pytest.approx(written_for_numpy(x), rel=1e-13)
    slopes = [(written_for_numpy(x + h) - written_for_numpy(x - h)) / 2e-6 for h in step]
    np.testing.assert_allclose(gradient, slopes, rtol=1e-7)


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (np.linalg.svd, "linalg.svd"),
        (np.fft.fft, "fft.fft"),
        (np.unique, "unique"),
        (np.subtract.reduce, "subtract.reduce"),
    ],
)
def test_a_missing_function_of_numpy_is_named(function, name):
    with pytest.raises(TypeError, match=f"numpy.{name} cannot be traced"):
        topos.jit(function)(np.eye(2))


def test_the_keywords_of_numpy():
    def compute(x):
        wide = np.sum(np.sort(x, kind="stable"), dtype="f8", out=None)
        return (
            wide,
            np.clip(x, a_min=0, a_max=None),
            np.pad(x, 1, mode="constant"),
            np.ones_like(x, dtype="i4"),
        )

    x = np.array([2, -1, 2**25], "f4")
    for found, wanted in zip(topos.jit(compute)(x), compute(x), strict=True):
        np.testing.assert_array_equal(found, wanted, strict=True)
    with pytest.raises(
        TypeError, match=r"numpy.pad cannot be traced with these arguments: .*'mode'"
    ):
        topos.jit(lambda x: np.pad(x, 1, mode="wrap"))(x)


def test_narrow_integers_meet_large_numbers():
    x = np.arange(300)
    assert_same(topos.jit(topos.roll)(x, np.array(-3, "i1")), np.roll(x, -3))
    assert [topos.searchsorted(x[:9].astype("u1"), v) for v in (-1, 300)] == [0, 9]


@pytest.mark.parametrize("k", [1, 7, 64, 65])
def test_top_k_of_lines_with_a_trend(k):
    ramp = np.arange(300) // 3
    x = np.stack([ramp, -ramp, ramp % 40, np.minimum(ramp, 50), 0 * ramp])
    assert_same(topos.jit(lambda x: topos.top_k(x, k)[1])(x), np.argsort(-x, stable=True)[:, :k])
