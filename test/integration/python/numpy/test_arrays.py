"""Reductions, shapes, subscripts and products, with Hypothesis drawing shapes, axes and slices."""

import copy

import numpy as np
import pytest
import scipy.special
from hypothesis import assume, example, given, settings, strategies as st
from hypothesis.extra import numpy as drawn

import topos
from support.package import assert_close, assert_same, check, check_exactly, normal

pytestmark = pytest.mark.soak

SHAPES = drawn.array_shapes(min_dims=1, max_dims=4, max_side=5)
MORE = settings(max_examples=5 * settings().max_examples)


def axis_of(shape):
    return st.integers(-len(shape), len(shape) - 1)


def axes_of(shape):
    return st.none() | axis_of(shape) | drawn.valid_tuple_axes(len(shape))


def check_like_numpy(expression, *args):
    """`expression` takes the module to compute with, then the arrays."""
    check(lambda *x: expression(topos, *x), lambda *x: expression(np, *x), *args)


@pytest.mark.parametrize("name", ["sum", "mean", "var", "max", "min"])
@given(SHAPES, st.booleans(), st.data())
def test_reductions(name, shape, keepdims, data):
    axis = data.draw(axes_of(shape))
    check_like_numpy(
        lambda m, x: (getattr(x, name)(axis, keepdims=keepdims), getattr(m, name)(x)),
        normal(*shape),
    )


@pytest.mark.parametrize("name", ["sum", "max", "min", "argmax", "argmin", "any", "all"])
@given(SHAPES, st.sampled_from([np.int64, np.uint8, bool, np.float32]), st.booleans(), st.data())
def test_reductions_of_whole_numbers_with_ties(name, shape, dtype, keepdims, data):
    options = {"axis": data.draw(st.none() | axis_of(shape)), "keepdims": keepdims}
    x = np.abs(2 * normal(*shape)).astype(np.int64).astype(dtype)
    x = x + 2**55 * (x > 0) if dtype == np.int64 else x
    check_exactly(
        lambda x: getattr(topos, name)(x, **options), lambda x: getattr(np, name)(x, **options), x
    )


@given(SHAPES, st.data())
def test_softmax_and_its_kin(shape, data):
    axis, axes = data.draw(axis_of(shape)), data.draw(axes_of(shape))

    def family(m, x):
        return m.softmax(x, axis), m.log_softmax(x, axis), m.logsumexp(x, axes, keepdims=True)

    check(lambda x: family(topos, x), lambda x: family(scipy.special, x), 30 * normal(*shape))


def test_ties_of_max_share_the_gradient_over_several_axes():
    x = np.array([[1.0, 1.0], [1.0, 0.0]])
    assert_close(topos.grad(topos.max)(x), x / 3)


def test_sums_of_16_bit_floats_do_not_overflow_on_the_way():
    x = np.full((300, 300, 2), 100, np.float16)
    assert_same(topos.mean(x, (0, 1)), np.float16([100, 100]))


def test_the_dialects_names_of_reductions():
    x = normal(2, 3)
    found = topos.sum_along(x, 1), topos.max_along(x, -1), topos.argmax_along(x, 0)
    assert_close(found, (x.sum(1), x.max(-1), x.argmax(0)))


@given(SHAPES, st.data())
def test_rearranging_axes(shape, data):
    order = data.draw(st.permutations(range(-len(shape), 0)))
    first, second = data.draw(axis_of(shape)), data.draw(axis_of(shape))
    check_like_numpy(
        lambda m, x: (
            x.T,
            x.transpose(*order).reshape(-1, shape[0]),
            m.reshape(x, shape[::-1]).ravel(),
            x.swapaxes(first, second),
            m.moveaxis(x, first, second),
            m.expand_dims(x, (first, len(shape) + 1) if first >= 0 else first),
            x.squeeze(),
            x[None].squeeze(0),
        ),
        normal(*shape),
    )


@given(drawn.mutually_broadcastable_shapes(num_shapes=2, max_side=4))
def test_broadcast_to(shapes):
    check_like_numpy(
        lambda m, x: m.broadcast_to(x, shapes.result_shape), normal(*shapes.input_shapes[0])
    )


def test_broadcast_ops():
    check(
        lambda x: (topos.broadcast(x[0], (2, 2)), topos.broadcast_along(x, -1, 2)),
        lambda x: (np.full((2, 2), x[0]), np.stack([x, x], -1)),
        normal(3),
    )


@given(SHAPES, st.data())
def test_joining_and_splitting(shape, data):
    axis = data.draw(axis_of(shape))

    def expression(m, a, b):
        joined = m.concatenate([a, b, a], axis)
        return m.stack([a, b], axis), m.split(joined, 3, axis), m.split(joined, [1, -1], axis)

    check_like_numpy(expression, normal(*shape), normal(*shape, seed=1))


@given(SHAPES, st.sampled_from([0, -1.5]), st.data())
def test_pad(shape, fill, data):
    pair = st.tuples(st.integers(0, 2), st.integers(0, 2))
    widths = data.draw(st.integers(0, 2) | pair | st.tuples(*[pair] * len(shape)))
    check_like_numpy(lambda m, x: m.pad(x, widths, constant_values=fill), normal(*shape))


def test_narrow_and_its_transpose():
    check(
        lambda x: (topos.narrow(x, -1, 1, 2), topos.pad_along(x, 0, 1, 4)),
        lambda x: (x[:, 1:3], np.pad(x, ((1, 1), (0, 0)))),
        normal(2, 4),
    )


@given(st.integers(1, 3), st.integers(1, 3), st.integers(1, 3), st.integers(0, 5))
def test_unfold_and_fold(size, step, dilation, spare):
    extent = dilation * (size - 1) + 1 + spare
    taps = np.arange(0, spare + 1, step)[:, None] + dilation * np.arange(size)

    def fold(windows):
        total = np.zeros((2, extent))
        np.add.at(total, (slice(None), taps), windows)
        return total

    check(
        lambda x: topos.unfold(x, -1, size, step, dilation), lambda x: x[:, taps], normal(2, extent)
    )
    check(lambda w: topos.fold(w, -1, size, step, dilation, extent), fold, normal(2, *taps.shape))


@pytest.mark.parametrize(
    ("bounds", "dtype"),
    [
        ((1000,), "i4"),
        ((np.int32(5), -300, -7), "i4"),
        ((3, 3), "i4"),
        ((2**31 - 1, -(2**31) - 1, 1 - 2**32), "i4"),
        ((2**31 - 2, 2**31 + 1), "i8"),
        ((2**63 - 4, 2**63 - 1), "i8"),
        ((-(2**62), 2**62 + 2**61, 2**62), "i8"),
        ((-(2**63), 2 - 2**63), "i8"),
        ((0.5, 3), "f4"),
    ],
)
def test_arange(bounds, dtype):
    def ranges():
        return [topos.arange(*bounds, dtype=wanted) for wanted in (None, "f8", "u1")]

    expected = [np.arange(*bounds).astype(wanted) for wanted in (dtype, "f8", "u1")]
    assert_same(ranges(), expected)
    assert_same(topos.jit(ranges)(), expected)


def test_ranges_and_reversals_hold_no_table():
    def f(x):
        return x[::-1] * topos.arange(1000)

    text = topos.jit(f).lower(normal(1000)).mlir
    assert "topos.iota" in text and "topos.reverse" in text and "%arg1" not in text
    check(f, lambda x: x[::-1] * np.arange(1000), normal(1000))


def test_constructors():
    x = np.ones((2, 1), np.int8)
    assert_same(
        [topos.zeros(2), topos.ones((1, 2), bool), topos.full(2, 7), topos.full((), 0.5, "f8")],
        [np.float32([0, 0]), np.array([[True, True]]), np.int32([7, 7]), np.array(0.5)],
    )
    assert_same([topos.zeros_like(x), topos.ones_like(x)], [0 * x, x])
    assert_same(
        [topos.arange(1, 4), topos.arange(0, 1, 0.5)], [np.int32([1, 2, 3]), np.float32([0, 0.5])]
    )
    assert topos.asarray(normal(999)[1:]).ctypes.data % 64 == 0
    check_like_numpy(lambda m, x: m.asarray([[x[0], 1.0], [x[1], x[0]]]), normal(2))


@MORE
@given(SHAPES, st.data())
def test_basic_subscripts(shape, data):
    index = data.draw(drawn.basic_indices(shape, allow_newaxis=True))
    assume(np.empty(shape)[index].size > 0)
    check_like_numpy(lambda _, x: x[index], normal(*shape))


def test_a_backward_slice_is_no_gather_and_has_a_third_derivative():
    x = normal(2, 7)
    assert "gather" not in topos.jit(lambda x: x[::-1, 5::-2]).lower(x).mlir

    def f(t):
        return ((t * x)[::-1, 5::-2] ** 4 * x[:, :3]).sum()

    third = topos.jit(topos.grad(topos.grad(topos.grad(f))))
    assert_close(third(np.float64(0.5)), 12 * (x[::-1, 5::-2] ** 4 * x[:, :3]).sum())


@MORE
@given(drawn.array_shapes(min_dims=2, max_dims=4, min_side=2, max_side=4), st.data())
def test_subscripts_with_arrays(shape, data):
    points = drawn.broadcastable_shapes((2, 3), min_side=1, max_dims=2)
    index = []
    for extent in shape:
        positions = st.integers(0, extent - 1)
        arrays = drawn.arrays(
            st.sampled_from([np.int32, np.int64, np.uint8]), points, elements=positions
        )
        index += data.draw(st.sampled_from([[], [], [None]]))
        index.append(data.draw(arrays | st.integers(-extent, -1) | st.just(slice(None, None, -1))))

    def traced(x):
        return x[tuple(topos.asarray(e) if isinstance(e, np.ndarray) else e for e in index)]

    check(traced, lambda x: x[tuple(index)], normal(*shape))


@pytest.mark.parametrize(
    "index",
    [
        np.s_[[0, -1]],
        np.s_[:, [True, False, True]],
        np.s_[[1, 0], ..., [-1, 2]],
        np.s_[:, [1, 0], ..., [-1, 2]],
        np.s_[np.eye(2, 3, dtype=bool)],
        np.s_[..., 1::2],
    ],
)
def test_subscripts_on_the_host_follow_numpy(index):
    check_like_numpy(lambda _, x: (x[index], list(x)), normal(2, 3, 4))


@given(SHAPES, drawn.array_shapes(min_dims=0, max_dims=3, max_side=3), st.data())
def test_take_and_take_along_axis(shape, picks, data):
    axis = data.draw(axis_of(shape))
    positions = st.integers(0, shape[axis] - 1)
    indices = data.draw(drawn.arrays(np.int64, picks, elements=positions))
    along = [data.draw(st.sampled_from([1, extent])) for extent in shape]
    along[axis] = 3
    aligned = data.draw(drawn.arrays(np.int32, tuple(along), elements=positions))
    check_like_numpy(
        lambda m, x: (
            m.take(x, indices, axis),
            m.take(x, indices),
            m.take_along_axis(x, aligned, axis),
        ),
        normal(*shape),
    )


def test_gather_scatter_and_one_hot():
    indices = np.array([[2, 0], [2, 2]])
    hot = np.eye(4)[indices]
    chosen = topos.selection(indices, 4)
    check(
        lambda table, rows: (topos.gather(table, chosen), topos.scatter(rows, indices, 4)),
        lambda table, rows: (hot @ table, np.einsum("abv,abd->vd", hot, rows)),
        normal(4, 3),
        normal(2, 2, 3),
    )
    assert_same(
        [topos.one_hot(chosen), topos.one_hot(indices, 4, bool)], [np.float32(hot), hot > 0]
    )


@given(SHAPES, st.data())
def test_dynamic_slices(shape, data):
    sizes = [data.draw(st.integers(1, extent)) for extent in shape]
    starts = [data.draw(st.integers(0, n - size)) for n, size in zip(shape, sizes, strict=True)]
    window = tuple(slice(start, start + size) for start, size in zip(starts, sizes, strict=True))

    def ours(x, update):
        mixed = [start if i % 2 else topos.asarray(start) for i, start in enumerate(starts)]
        return topos.dynamic_slice(x, np.array(starts), sizes), topos.dynamic_update_slice(
            x, update, mixed
        )

    def reference(x, update):
        updated = x.copy()
        updated[window] = update
        return x[window], updated

    check(ours, reference, normal(*shape), normal(*sizes, seed=1))


def test_windows_at_a_traced_position():
    def moved(x, start):
        return topos.update_at(x, topos.narrow_at(x, -1, start, 2), -1, start - 2)

    assert_same(topos.jit(moved)(np.arange(5), 3), np.array([0, 3, 4, 3, 4]))


@MORE
@given(drawn.mutually_broadcastable_shapes(signature=np.matmul.signature, max_side=4, max_dims=2))
def test_matmul(shapes):
    a, b = (normal(*shape, seed=i) for i, shape in enumerate(shapes.input_shapes))
    check(topos.matmul, np.matmul, a, b)
    whole = (9 * a).astype(np.int32), (9 * b).astype(np.int32)
    assert_same(topos.matmul(*whole), np.matmul(*whole))


@MORE
@given(st.lists(st.text("abcd", max_size=3), min_size=1, max_size=3), st.randoms())
@example(["...ab", "...bc"], None)
@example(["a...a", "...", "cB"], None)
def test_einsum(terms, random):
    formula = ",".join(terms)
    if random:
        letters = sorted(set("".join(terms)))
        formula += "->" + "".join(random.sample(letters, random.randint(0, len(letters))))
    extents = {"a": [2], "b": [3], "c": [4], "d": [1], "B": [2]}
    arrays = [
        normal(
            *[n for c in term.replace("...", ".") for n in extents.get(c, [2, 1, 3][i:])], seed=i
        )
        for i, term in enumerate(terms)
    ]
    check_like_numpy(lambda m, *x: m.einsum(formula, *x), *arrays)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x.argmin(-1, keepdims=True),
        lambda x: x.clip(-0.5, 0.5),
        lambda x: x.clip(max=0),
        lambda x: x.copy(),
        lambda x: copy.deepcopy({"x": x})["x"],
    ],
)
def test_a_method_does_what_numpys_does(f):
    x = normal(2, 3)
    np.testing.assert_array_equal(topos.interpret(f)(x), f(x))


def test_concatenate_without_an_axis_flattens():
    parts = [normal(2, 3), normal(4), np.array(1.0)]
    assert_same(topos.concatenate(parts, axis=None), np.concatenate(parts, axis=None))


@pytest.mark.parametrize("engine", [topos.interpret, topos.jit])
def test_negative_indices_count_from_the_end(engine):
    def f(m, x, i):
        return x[i], x[i, i], x[:, i[0]], m.take(x, i, 1), m.take_along_axis(x, i[None], 1)

    x, i = normal(3, 4), np.array([-1, 2, -3], np.int8)
    assert_same(engine(lambda x, i: f(topos, x, i))(x, i), f(np, x, i))
    assert_same(engine(lambda x, i: topos.dynamic_slice(x, (i[2], -2), (2, 2)))(x, i), x[:2, 2:])
