import functools
import operator

import ml_dtypes
import numpy as np
import pytest
import scipy.special
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import topos
from support.package import assert_close, assert_same, check, check_exactly, normal

pytestmark = pytest.mark.soak


def shapes(count):
    drawn = mutually_broadcastable_shapes(num_shapes=count, max_dims=3, max_side=5)
    return drawn.map(lambda result: result.input_shapes)


def operands(shapes):
    return [normal(*shape, seed=i) for i, shape in enumerate(shapes)]


UNARY = {
    **{name: getattr(np, name) for name in ("exp", "tanh", "sin", "cos", "expm1", "abs")},
    **{name: getattr(np, name) for name in ("negative", "square", "floor")},
    "erf": scipy.special.erf,
    "erf_derivative": lambda x: 2 / np.sqrt(np.pi) * np.exp(-x * x),
}


@pytest.mark.parametrize("name", UNARY)
def test_functions_of_any_number(name):
    check(getattr(topos, name), UNARY[name], 2 * normal(3, 7))


@pytest.mark.parametrize("name", ["log", "sqrt", "log1p"])
def test_functions_of_positive_numbers(name):
    check(getattr(topos, name), getattr(np, name), np.exp(normal(3, 7)))


@pytest.mark.parametrize("name", ["add", "subtract", "multiply", "maximum", "minimum"])
@given(shapes(2))
def test_binary_functions_broadcast(name, shapes):
    check(getattr(topos, name), getattr(np, name), *operands(shapes))


@given(shapes(2))
def test_operators_take_a_traced_value_on_either_side(shapes):
    constant = np.exp(normal(*shapes[1], seed=7))

    def everything(a, b):
        applied = [operator.add, operator.sub, operator.truediv, operator.pow, operator.mod]
        pairs = [(a, b), (constant, a), (1.5, a), (a, np.float64(2.5))]
        return [[apply(*pair) for pair in pairs] for apply in applied], -a * abs(+b) // 0.25

    check(everything, everything, *(np.exp(x / 2) for x in operands(shapes)))


@given(shapes(3))
def test_where_clip_and_step(shapes):
    check(
        lambda m, a, b: (topos.where(m > 0, a, b), topos.clip(m, a, b), topos.step(a, b)),
        lambda m, a, b: (np.where(m > 0, a, b), np.clip(m, a, b), 1.0 * (a >= b)),
        *operands(shapes),
    )


@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 7, 9, -2, 2.0])
def test_whole_powers_of_negative_numbers(exponent):
    check(lambda x: x**exponent, lambda x: x**exponent, np.array([-2.0, -0.5, 1.5]))


def test_powf_and_the_dialects_names():
    def ours(a, b):
        return topos.neg(topos.div(topos.mul(topos.sub(a, b), topos.powf(a, b)), topos.leaf(2.0)))

    check(ours, lambda a, b: -(a - b) * a**b / 2, np.exp(normal(4)), normal(4, seed=1))


COMPARISONS = ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]
EDGES = np.array([-np.inf, -2.5, -1.0, -0.0, 0.0, 0.5, 1.0, 2.0**60, np.inf, np.nan])


@pytest.mark.parametrize(
    "name", [*COMPARISONS, "maximum", "minimum", "logical_and", "logical_or", "logical_xor"]
)
def test_pairs_of_edge_values(name):
    check_exactly(getattr(topos, name), getattr(np, name), EDGES[:, None], EDGES)


@pytest.mark.parametrize("name", ["isnan", "isfinite", "logical_not", "floor", "abs"])
def test_edge_values(name):
    found, expected = getattr(topos, name)(EDGES), getattr(np, name)(EDGES)
    assert_same(found, expected)
    assert_same(np.signbit(found[:-1]), np.signbit(expected[:-1]))


def test_comparison_and_boolean_operators():
    def masks(a, b):
        return ((a < b) & (a >= -1) | ~(a != b)) ^ (b <= 0) ^ (np.True_ & (a == 1)) ^ (a > b)

    check_exactly(masks, masks, EDGES[:, None], EDGES)
    assert_same(topos.compare("le", EDGES, 0), EDGES <= 0)
    narrow = EDGES.astype(np.float32)
    assert_same(topos.jit(lambda x: np.float64(0) < x)(narrow), narrow > 0)
    assert_same(topos.not_equal(np.uint8([0, 156]), -100), np.array([True, True]))


INTEGERS = ["i1", "u1", "i2", "i4", "u4", "i8", "u8"]
ENGINES = {"eager": lambda f: f, "jit": topos.jit, "interpret": topos.interpret}
DIVISIONS = (topos.floor_divide, topos.remainder)


def integer_edges(dtype):
    """Both ends of the type, the divisors that trap, and numbers that an f64 cannot tell apart."""
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    sizes = [0, 1, 2, 3, 7, 2**53, 2**53 + 1, high // 3, high // 2 + 1, high - 1, high, high + 1]
    return np.array([n for size in sizes for n in (size, -size) if low <= n <= high], dtype)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_division_and_powers_at_the_edges(dtype, engine):
    def everything(module, a, b, exponents):
        return module.floor_divide(a, b), module.remainder(a, b), module.power(a, exponents)

    b = integer_edges(dtype)
    arguments = b[:, None], b, b[b >= 0]
    with np.errstate(all="ignore"):
        expected = everything(np, *arguments)
    assert_same(ENGINES[engine](functools.partial(everything, topos))(*arguments), expected)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("dtype", [*INTEGERS, bool])
def test_extremes_of_integers(dtype, engine):
    def extremes(module, x):
        positions = module.argmax(x, 1), module.argmin(x, 1)
        return module.max(x, 1), module.min(x), *(p.astype(int) for p in positions)

    edges = np.array([False, True]) if dtype is bool else integer_edges(dtype)
    pairs = np.stack(np.meshgrid(edges, edges), -1).reshape(-1, 2)
    assert_same(ENGINES[engine](functools.partial(extremes, topos))(pairs), extremes(np, pairs))


@pytest.mark.parametrize("division", DIVISIONS)
def test_booleans_are_not_divided(division):
    with pytest.raises(TypeError, match="booleans cannot be divided"):
        division(np.ones(2, bool), True)


def test_integer_division_by_constants():
    def f(a):
        return [(a // b, a % b) for b in (0, 1, -1, 2, -7, 2**32, -(2**63))]

    with np.errstate(all="ignore"):
        assert_same(topos.jit(f)(integer_edges("i8")), f(integer_edges("i8")))


def test_integer_division_inside_a_gradient():
    def f(x, n):
        return (x[n % 3] * (n // -2) * (n % 4) ** (n % 2)).sum()

    n = np.arange(-6, 7)
    expected = np.bincount(n % 3, (n // -2) * (n % 4) ** (n % 2))
    for engine in ENGINES.values():
        assert_same(engine(topos.grad(f))(normal(3), n), expected)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("dtype", ["f2", topos.bfloat16, "f4", "f8"])
def test_floor_keeps_what_is_whole_and_has_no_slope(dtype, engine):
    limits = ml_dtypes.finfo(dtype)
    sizes = [0, limits.smallest_subnormal, 0.5, 1, 2.5, 1 / limits.eps - 0.5, limits.max, np.inf]
    x = np.array([*sizes, *np.negative(sizes), np.nan], dtype)
    found = ENGINES[engine](topos.floor)(x)
    assert found[:-1].tobytes() == np.floor(x[:-1]).tobytes()
    assert np.isnan(found[-1])
    slope = topos.grad(lambda x: (x + topos.floor(x)).sum())
    assert_same(ENGINES[engine](slope)(x), np.ones_like(x))


@pytest.mark.parametrize("dtype", INTEGERS)
@given(data=st.data())
def test_integer_arithmetic_is_exact_and_wraps(dtype, data):
    limits = np.iinfo(dtype)
    drawn = data.draw(st.lists(st.integers(limits.min, limits.max), min_size=5, max_size=5))
    values = np.array([*drawn, limits.min, limits.max, 0, 1, 3], dtype)

    def everything(module, a, b):
        parts = [a + b, a - b, a * b, a // b, a % b, -a * b**3, module.maximum(abs(a), b)]
        return module.stack([*parts, module.minimum(a, b)])

    with np.errstate(all="ignore"):
        expected = everything(np, values[:, None], values)
    assert_same(
        topos.interpret(lambda a, b: everything(topos, a, b))(values[:, None], values), expected
    )


@pytest.mark.parametrize(
    ("left", "right", "result"),
    [
        (np.ones(2, np.float32), 0.1, np.float32),
        (np.ones(2, np.float32), np.float64(0.1), np.float32),
        (np.ones(2, np.float64), np.float32(0.1), np.float64),
        (np.ones(2, topos.bfloat16), 3, topos.bfloat16),
        (np.ones(2, np.int32), np.int64(3), np.int32),
        (np.ones(2, np.int32), 0.5, np.float32),
        (np.ones(2, np.int32), np.ones(2, np.int64), np.int64),
        (np.ones(2, np.int64), np.ones(2, np.float16), np.float16),
        (np.ones(2, bool), np.ones(2, np.float32), np.float32),
        (np.ones(2, bool), 2, np.int32),
        (np.float32(2), 0.5, np.float32),
        (2, 0.5, np.float64),
    ],
)
def test_mixed_types(left, right, result):
    expected = np.asarray(left).astype(result) * np.asarray(right).astype(result)
    assert_same(topos.multiply(left, right), expected)
    assert_same(topos.interpret(operator.mul)(right, left), expected)


def test_a_scalar_is_rounded_once_and_stays_a_scalar():
    assert topos.add(np.zeros(1), 0.1)[0] == 0.1
    halved = topos.jit(lambda rate: rate / 2)(0.2)
    assert isinstance(halved, np.float64)
    assert_same(topos.multiply(np.ones(1, np.float32), halved), np.float32([0.1]))
    assert topos.where(np.array([True]), 1.0, 0).dtype == np.float32


def test_convert():
    values = np.array([-1e10, -1.7, 0.0, 2.9, 1e10])
    assert_same(topos.convert(values, np.int32), np.int32([-(2**31), -1, 0, 2, 2**31 - 1]))
    assert_same(topos.convert(values, bool), values != 0)
    assert_same(topos.convert(values, topos.bfloat16), values.astype(topos.bfloat16))
    assert_same(topos.grad(lambda x: (x.astype("float32") * 3).sum())(values), np.full(5, 3.0))


def test_stop_gradient_takes_trees():
    def f(x):
        return (x * topos.stop_gradient({"a": x})["a"] + topos.detach(x)).sum()

    assert_close(topos.grad(f)(normal(3)), normal(3))


def test_ties_send_the_gradient_to_the_first_operand():
    for function in (topos.maximum, topos.minimum):
        assert topos.grad(function, (0, 1))(1.0, 1.0) == (1, 0)


def test_numpys_functions_take_traced_values():
    def f(x):
        return np.sum(np.tanh(x) * np.maximum(x, 0), axis=0) + np.concatenate([x, x])[3] * np.ndim(
            x
        )

    check(f, f, normal(2, 3))


@pytest.mark.parametrize("dtype", [np.uint8, np.int32])
@pytest.mark.parametrize("number", [-1, 1, 256, 2**32])
def test_an_integer_argument_is_compared_without_wrapping(dtype, number):
    def f(x, n):
        return x < n, n == x, n <= x

    x = np.arange(3, dtype=dtype)
    for found, wanted in zip(topos.interpret(f)(x, number), f(x, number), strict=True):
        assert_same(found, wanted)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_float_division_with_a_remainder_has_numpy_s_bits(dtype, engine):
    sizes = np.array([0, 1e-3, 0.1, 1, 3, 6, 7.5, 6e4, np.finfo(dtype).max, np.inf], dtype)
    values = np.array([*sizes, *-sizes, np.nan], dtype)
    results = [ENGINES[engine](f)(values[:, None], values) for f in DIVISIONS]
    with np.errstate(all="ignore"):
        expected = np.divmod(values[:, None], values)
    for result, wanted in zip(results, expected, strict=True):
        assert_same(result, wanted)
        assert_same(np.signbit(result[wanted == 0]), np.signbit(wanted[wanted == 0]))


@pytest.mark.parametrize("engine", ENGINES)
def test_slopes_of_a_remainder(engine):
    a, b = np.array([7.5, -7.5, 6, 6, 1]), np.array([2, 2, 3, -3, np.inf])
    slopes = ENGINES[engine](topos.grad(lambda a, b: (a % b + a // b).sum(), (0, 1)))(a, b)
    assert_same(slopes[0], np.ones(5))
    assert_same(slopes[1], -(a // b))


MEETINGS = {
    "add": lambda a, n: a + n,
    "computed": lambda a, n: a + (2 * n - n),
    "where": lambda a, n: topos.where(a > 0, a, n),
    "stack": lambda a, n: topos.stack([a[0], n]),
    "full": lambda a, n: topos.full(2, n, a.dtype),
    "in a loop": lambda a, n: topos.scan(lambda c, _: (a + n, None), a, np.zeros(2))[0],
    "in a gradient": lambda a, n: topos.grad(lambda x: (x * (a + n)).sum())(np.ones(2)),
}


@pytest.mark.parametrize("engine", [topos.jit, topos.interpret])
@pytest.mark.parametrize("meeting", MEETINGS)
def test_a_traced_integer_must_fit_the_type_that_it_meets(meeting, engine):
    f, zeros = engine(MEETINGS[meeting]), np.zeros(2, np.int32)
    for n in (2**31 - 1, -(2**31)):
        assert f(zeros, n)[-1] == n
    for n in (2**31, -(2**31) - 1, 2**40):
        with pytest.raises(RuntimeError, match="out of bounds for int32"):
            f(zeros, n)


@pytest.mark.parametrize(
    ("dtype", "n"), [("u1", -1), ("u1", 256), ("u8", -1), ("i8", np.uint64(2**63))]
)
def test_a_traced_integer_keeps_its_sign_unless_it_is_converted(dtype, n):
    zeros = np.zeros(2, dtype)
    with pytest.raises(RuntimeError, match="out of bounds"):
        topos.interpret(operator.add)(zeros, n)
    converted = topos.interpret(lambda a, n: a + n.astype(dtype))(zeros, n)
    assert_same(converted, zeros + np.array(n).astype(dtype))
