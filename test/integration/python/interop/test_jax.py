"""`topos.jax.jit` beside `jax.jit`: each primitive, and its derivatives as JAX takes them."""

import functools
import itertools

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import jax.scipy.special
import numpy as np
import pytest
from jax import lax

import topos.jax

SPECIAL = np.array([0.0, -0.0, 1, -1, 0.5, -2.5, 3.5, 1e-30, 1e30, np.inf, -np.inf, np.nan])


@pytest.fixture(autouse=True)
def in_float64():
    with jax.enable_x64(True):
        yield


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape)


def integers(low, high, *shape):
    return np.random.default_rng([high - low, *shape]).integers(low, high, shape)


def assert_same(found, wanted, tolerance=1e-11):
    assert jax.tree.structure(found) == jax.tree.structure(wanted)
    for at, (ours, theirs) in enumerate(zip(*map(jax.tree.leaves, (found, wanted)), strict=True)):
        assert type(ours) is type(theirs)
        assert jax.typeof(ours) == jax.typeof(theirs), at
        if jax.dtypes.issubdtype(theirs.dtype, jax.dtypes.prng_key):
            ours, theirs = jax.random.key_data(ours), jax.random.key_data(theirs)
        if jnp.issubdtype(theirs.dtype, jnp.floating):
            limit = max(tolerance, 16 * float(jnp.finfo(theirs.dtype).eps))
            ours, theirs = np.asarray(ours, float), np.asarray(theirs, float)
            np.testing.assert_allclose(ours, theirs, limit, limit, err_msg=f"result {at}")
        else:
            np.testing.assert_array_equal(ours, theirs, err_msg=f"result {at}")


def agree(f, *args, **options):
    assert_same(topos.jax.jit(f)(*args), jax.jit(f)(*args), **options)


def agree_with_derivatives(f, *args, **options):
    """The values, the derivatives of both modes, and all of that under `vmap`."""

    def every(*args):
        values, pull_back = jax.vjp(f, *args)
        slopes = pull_back(jax.tree.map(lambda y: jnp.cos(y + 1), values))
        return values, slopes, jax.jvp(f, args, jax.tree.map(jnp.sin, args))[1]

    batches = [np.stack([x, 0.9 * x]) for x in args]
    agree(lambda args, batches: (every(*args), jax.vmap(every)(*batches)), args, batches, **options)


UNARY = [
    "abs",
    "neg",
    "sign",
    "floor",
    "ceil",
    "round",
    "exp",
    "exp2",
    "expm1",
    "log",
    "log1p",
    "sqrt",
    "rsqrt",
    "cbrt",
    "square",
    "logistic",
    "sin",
    "cos",
    "tan",
    "asin",
    "acos",
    "atan",
    "sinh",
    "cosh",
    "tanh",
    "asinh",
    "acosh",
    "atanh",
    "erf",
    "erfc",
    "erf_inv",
    "lgamma",
    "digamma",
    "is_finite",
    "reciprocal",
]
BINARY = [
    "add",
    "sub",
    "mul",
    "div",
    "rem",
    "max",
    "min",
    "pow",
    "atan2",
    "eq",
    "ne",
    "lt",
    "le",
    "gt",
    "ge",
]


@pytest.mark.parametrize("dtype", ["float64", "float32", "bfloat16"])
def test_functions_of_floats(dtype):
    x = jnp.array([*SPECIAL, *normal(20), *normal(5) * 20, 0.999999], dtype)
    agree(lambda x: {name: getattr(lax, name)(x) for name in UNARY}, x, tolerance=1e-9)
    pairs = jnp.meshgrid(x[:16], x[:16])
    agree(lambda a, b: {name: getattr(lax, name)(a, b) for name in BINARY}, *pairs)
    agree(
        lambda x: (jnp.round(x), x**-3, x**5, x**0, jnp.clip(x, -1, x[::-1]), jnp.nextafter(x, 1)),
        x,
    )


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "uint32", "int64", "uint64"])
def test_functions_of_integers(dtype):
    limits = np.iinfo(dtype)
    x = np.array([0, 1, 2, 7, 33, limits.max, limits.min, limits.min + 1, limits.max - 4], dtype)
    names = [
        "add",
        "sub",
        "mul",
        "div",
        "rem",
        "max",
        "min",
        "lt",
        "ge",
        "bitwise_and",
        "bitwise_or",
        "bitwise_xor",
        "shift_left",
    ]
    names += ["shift_right_logical", "shift_right_arithmetic"]

    def f(a, b):
        unary = [lax.neg, lax.sign, lax.bitwise_not, lax.population_count, lax.clz, jnp.abs]
        folded = [op.reduce(a, 1) for op in (jnp.bitwise_and, jnp.bitwise_or, jnp.bitwise_xor)]
        others = [a**3, a @ b.T, a.sum(0), a.max(1), a.argmin(1), jnp.cumsum(a, 1), a.astype(float)]
        return (
            {name: getattr(lax, name)(a, b) for name in names},
            [op(a) for op in unary],
            folded,
            others,
        )

    agree(f, *np.meshgrid(np.concatenate([x, ~x]), x))


def test_conversions():
    def f(x):
        whole = [x.astype(dtype) for dtype in ("int8", "uint32", "int64", "bool", "float16")]
        words = lax.bitcast_convert_type(x, np.uint16)
        rounded = lax.reduce_precision(x.astype("float32"), 8, 7)
        return whole, words, lax.bitcast_convert_type(words, np.float64), rounded

    agree(f, SPECIAL)


def convolve(strides, padding, *dilations, layout=("NHWC", "HWIO", "NHWC"), **groups):
    return functools.partial(
        lax.conv_general_dilated,
        window_strides=strides,
        padding=padding,
        **dict(zip(("lhs_dilation", "rhs_dilation"), dilations, strict=False)),
        dimension_numbers=layout,
        **groups,
    )


def pool(start, op, *window):
    return lambda x: lax.reduce_window(x, start, op, *window)


ROWS, OUTSIDE = integers(-5, 5, 7), np.array([0, 4, -9, 2, 11])
SMOOTH = {
    "shapes": (
        lambda x: (
            x.T.reshape(2, -1)[::-1, 1::2],
            jnp.tile(x, (2, 1)),
            *jnp.unstack(x),
            *jnp.split(x, [1], 1),
        ),
        (3, 4),
    ),
    "joins": (
        lambda a, b: (jnp.concatenate([a, b[:0], b]), jnp.stack([a, b], 1), jnp.tril(a)),
        (2, 3),
        (2, 3),
    ),
    "pads": (
        lambda x, y: (
            lax.pad(x, y, [(1, -1, 2), (-1, 2, 0)]),
            jnp.pad(x, 2),
            jnp.pad(x, 1, "reflect"),
        ),
        (3, 4),
        (),
    ),
    "reductions": (
        lambda x: (x.sum(0), x.prod((0, 2)), x.max(1), x.min(), x.std(-1), jax.nn.logsumexp(x, 1)),
        (3, 4, 2),
    ),
    "running": (
        lambda x: (
            lax.cumsum(x, 1, True),
            jnp.cumprod(x, 0),
            lax.cummax(x, 1),
            lax.cummin(x),
            lax.cumlogsumexp(x),
        ),
        (3, 5),
    ),
    "sorts": (
        lambda x, y: (
            jnp.sort(x, 0),
            lax.top_k(x, 2)[0],
            lax.sort((x.round(), y), num_keys=2),
            jnp.median(y),
        ),
        (4, 5),
        (4, 5),
    ),
    "interp": (lambda x, y: jnp.interp(x, jnp.linspace(-1, 1, 6), y), (9,), (6,)),
    "products": (
        lambda a, b: (
            jnp.einsum("abc,cbd->dba", a, b),
            jnp.einsum("abc,cbd->ad", a, b),
            jnp.outer(a, b[0]),
        ),
        (2, 3, 4),
        (4, 3, 5),
    ),
    "activations": (
        lambda x: [
            getattr(jax.nn, name)(x)
            for name in ("relu", "gelu", "silu", "elu", "softplus", "softmax", "hard_tanh")
        ],
        (3, 4),
    ),
    "attention": (
        lambda q, k: jax.nn.dot_product_attention(q, k, k, is_causal=True),
        (2, 5, 4, 3),
        (2, 5, 2, 3),
    ),
    "gathers": (
        lambda x: (
            x[ROWS],
            x[:, ROWS[:, None], ROWS],
            x[ROWS, 1:3],
            x[OUTSIDE, :, -1],
            jnp.take(x, OUTSIDE, 1, fill_value=3),
        ),
        (5, 5, 5),
    ),
    "labels": (
        lambda x: [
            jnp.take_along_axis(x, np.expand_dims(OUTSIDE, axis), axis, fill_value=2)
            for axis in (0, 1)
        ],
        (5, 5),
    ),
    "windows": (
        lambda x: (
            lax.dynamic_slice(x, (x.argmax(), 1), (2, 2)),
            lax.dynamic_update_slice(x, x[:2, :2] * 2, (x.argmin(), 1)),
        ),
        (4, 5),
    ),
    "scatters": (
        lambda x, y: [
            getattr(x.at[OUTSIDE, 1:], name)(y) for name in ("set", "add", "subtract", "min", "max")
        ],
        (5, 3),
        (5, 2),
    ),
    "one scatter": (
        lambda x, y: (
            x.at[x.argmax()].set(y),
            x.at[:, 2].add(y),
            x.at[OUTSIDE[:3]].multiply(x, unique_indices=True),
        ),
        (3, 3),
        (3,),
    ),
    "segments": (
        lambda x: (jax.ops.segment_sum(x, ROWS, 4), x.at[OUTSIDE].add(1, mode="clip")),
        (7, 2),
    ),
    "convolution": (convolve((1, 1), "SAME"), (2, 6, 5, 3), (3, 3, 3, 4)),
    "strided": (convolve((2, 3), [(2, 1), (-1, 3)], (1, 1), (2, 1)), (2, 8, 9, 3), (3, 2, 3, 4)),
    "grouped": (convolve((2, 2), "SAME", feature_group_count=2), (2, 6, 5, 4), (3, 3, 2, 6)),
    "transposed": (convolve((1, 1), [(2, 3), (0, 1)], (2, 3)), (2, 3, 4, 2), (3, 2, 2, 3)),
    "spread and strided": (convolve((2,), [(1, 1)], (3,), layout=None), (2, 2, 5), (3, 2, 3)),
    "volumes": (convolve((1, 2, 1), "SAME", layout=None), (1, 2, 3, 4, 3), (2, 2, 2, 3, 2)),
    "max pool": (pool(-np.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME"), (2, 6, 7, 3)),
    "min pool": (pool(np.inf, lax.min, (2, 1, 2), (1, 1, 2), "VALID"), (3, 2, 6)),
    "sum pool": (pool(0.0, lax.add, (2, 3), (2, 1), [(1, 0), (2, 2)], (1, 2), (2, 1)), (6, 4)),
    "resize": (lambda x: jax.image.resize(x, (5, 7), "cubic"), (3, 4)),
    "solvers": (
        lambda a, b: (
            jnp.linalg.solve(a, b),
            jnp.linalg.inv(a),
            jnp.linalg.det(a),
            jax.scipy.linalg.solve_triangular(a, b, 1),
        ),
        (4, 4),
        (4, 2),
    ),
    "factors": (
        lambda a: (jnp.linalg.cholesky(a.T @ a), jnp.linalg.qr(a), jnp.linalg.eigvalsh(a.T @ a)),
        (5, 3),
    ),
    "scan": (
        lambda xs, w: lax.scan(
            lambda h, x: (jnp.tanh(h @ w + x), h.sum()), xs[0], xs, reverse=True
        ),
        (5, 3),
        (3, 3),
    ),
    "branches": (
        lambda x: (
            lax.cond(x[0] > 0, jnp.sin, jnp.cos, x),
            lax.switch(x.argmax(), [jnp.exp, jnp.tanh], x),
        ),
        (4,),
    ),
    "checkpoint": (jax.checkpoint(lambda x, w: jnp.sin(x @ w) @ w), (2, 3), (3, 3)),
    "stop_gradient": (lambda x: x * lax.stop_gradient(jnp.exp(x)), (3,)),
}


@pytest.mark.parametrize("name", SMOOTH)
def test_values_and_derivatives(name):
    f, *shapes = SMOOTH[name]
    arrays = [normal(*shape) * (1 + at) for at, shape in enumerate(shapes)]
    # JAX takes attention's softmax in float32.
    agree_with_derivatives(f, *arrays, tolerance=1e-5 if name == "attention" else 1e-9)


def test_a_loop_runs_until_each_entry_is_done():
    def f(x):
        return lax.while_loop(
            lambda state: state[0].sum() < 30, lambda state: (state[0] * 1.5, state[1] + 1), (x, 0)
        )

    agree(
        lambda x: (f(x[0]), jax.vmap(f)(x), lax.fori_loop(0, x.argmax(), lambda i, y: y + i, 0)),
        abs(normal(3, 2)),
    )


def test_reductions_over_nothing_and_over_a_named_axis():
    def f(none, x):
        whole = none.astype("uint8")
        empty = (
            none.max(0, initial=-1),
            jax.nn.logsumexp(none, 0),
            whole.min(0, initial=9),
            jnp.bitwise_and.reduce(whole),
        )
        jnp.fft.fft(x)
        return empty, jax.vmap(lambda y: (lax.pmean(y, "i"), lax.pmax(y, "i")), axis_name="i")(x)

    agree(f, np.zeros((0, 2)), normal(3, 2))


def test_a_long_running_sum_does_not_drift():
    agree(jnp.cumsum, np.full(100_000, 0.1, np.float32))


def test_jaxs_tools_for_debugging_work():
    f = topos.jax.jit(jnp.log)
    with jax.disable_jit():
        assert f(1.0) == 0
    with jax.debug_nans(), pytest.raises(FloatingPointError):
        f(-np.ones(2))
    assert f.lower(1.0).compile()(1.0) == 0


def test_custom_rules_are_kept():
    @jax.custom_vjp
    def clip(x):
        return x

    @jax.custom_jvp
    def round_through(x):
        return jnp.round(x)

    clip.defvjp(lambda x: (x, None), lambda _, slope: (jnp.clip(slope, -0.1, 0.1),))
    round_through.defjvps(lambda slope, *_: 3 * slope)
    f = jax.grad(lambda x: (clip(x) * 5 + round_through(x)).sum())
    np.testing.assert_allclose(topos.jax.jit(f)(normal(3)), [3.1] * 3)


@pytest.mark.parametrize(
    ("make_key", "is_partitionable"),
    list(itertools.product([jax.random.key, jax.random.PRNGKey], [True, False])),
)
def test_random_numbers_are_jaxs_own(make_key, is_partitionable):
    random, outer = jax.random, make_key(3)

    def f(key, seed):
        keys = random.split(random.fold_in(key, seed), (2, 3))
        bits = [random.bits(key, (3, 5), dtype) for dtype in ("uint8", "uint32", "uint64")]
        floats = [
            random.uniform(keys[0, 1], (7,), dtype) for dtype in ("bfloat16", "float32", "float64")
        ]
        whole = (
            random.randint(make_key(seed), (9,), -3, 100),
            random.permutation(outer, 9),
            random.categorical(key, normal(6, 4)),
        )
        bell = (
            jax.vmap(lambda own: random.normal(own, (50,)))(keys[1]),
            random.truncated_normal(key, -1, 2, (9,)),
        )
        return keys, bits, floats, whole, bell, random.bernoulli(key, 0.3, (20,))

    with jax.threefry_partitionable(is_partitionable):
        agree(f, make_key(7), 11)


def test_pytrees_static_arguments_and_weak_types():
    def f(tree, count, *, scale, mode):
        return {
            "sum": tree["a"][0] * scale + count,
            mode: None,
            "next": scale + 1,
            "empty": tree["b"] * 2,
        }

    given = ({"a": [jnp.ones(2, "float32")], "b": jnp.ones((0, 3))}, 2)
    options = {"static_argnums": 1, "static_argnames": "mode"}
    ours, theirs = topos.jax.jit(**options)(f), jax.jit(f, **options)
    for mode in ("one", "other"):
        assert_same(ours(*given, scale=0.5, mode=mode), theirs(*given, scale=0.5, mode=mode))


def test_a_donated_array_is_updated_where_it_lies():
    step = topos.jax.jit(lambda w, x: (x.sum(), w + x), donate_argnums=0)
    w, x = jnp.arange(1000.0) * 2, jnp.ones(1000)
    address = w.unsafe_buffer_pointer()
    _, new = step(w, x)
    assert (w.is_deleted(), x.is_deleted(), new.unsafe_buffer_pointer()) == (True, False, address)

    snapshot = np.asarray(new)
    np.testing.assert_array_equal(step(new, x)[1], np.arange(1000) * 2 + 2)
    np.testing.assert_array_equal(snapshot, np.arange(1000) * 2 + 1)


def test_large_constants_and_results_that_are_arguments():
    table = jnp.asarray(normal(40, 40))
    agree(lambda x, unused: (x, x, table @ x, 3), normal(40), normal(2))


def test_a_transform_around_it_sees_the_function():
    f = topos.jax.jit(lambda x: jnp.sin(x).sum())
    np.testing.assert_allclose(jax.vmap(jax.grad(f))(normal(2, 3)), np.cos(normal(2, 3)))
    np.testing.assert_allclose(topos.jax.jit(jax.grad(f))(normal(3)), np.cos(normal(3)))


def test_exact_numerics_add_in_order():
    x = normal(1000).astype(np.float32)
    assert topos.jax.jit(jnp.sum, numerics="exact")(x) == np.cumsum(x)[-1]


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (jax.scipy.special.i0e, "primitive bessel_i0e"),
        (lambda x: jnp.fft.fft(x).real, "primitive .* with the type complex128"),
        (lambda x: jax.pure_callback(np.sin, x, x), "primitive pure_callback"),
        (lambda x: jax.random.normal(jax.random.key(x.argmax(), impl="rbg")), "keys of key<rbg>"),
    ],
)
def test_a_primitive_that_topos_lacks_is_named(f, message):
    with pytest.raises(NotImplementedError, match=message):
        topos.jax.jit(f)(normal(4))
