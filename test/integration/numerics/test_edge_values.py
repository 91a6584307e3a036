"""Inputs on which other systems have gone wrong, on every engine."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from numerics.batch import ENGINES
from numerics.differential import compare_bits
from support import ToolError, bfloat16, run, tensor_type

INF, NAN = np.inf, np.nan


@pytest.fixture(params=ENGINES)
def engine(request):
    return ENGINES[request.param]


def f32(*values):
    return np.array(values, np.float32)


def define(name, body, inputs, result):
    """A function of %a, %b and so on that returns %y. `!t` is the type of %a."""
    arguments = ", ".join(f"%{n}: {tensor_type(x)}" for n, x in zip("abc", inputs, strict=False))
    function = f"func.func {name}({arguments}) -> {result} {{\n{body}\nreturn %y : {result}\n}}\n"
    return f"!t = {tensor_type(inputs[0])}\n{function}"


def value(engine, body, *inputs, result="!t"):
    return run(define("@main", body, inputs, result), *inputs, **engine)[0]


def value_and_gradients(engine, body, *inputs, result="!t"):
    """The gradients are those of the sum of %y, for each floating input."""
    wrt = [position for position, x in enumerate(inputs) if x.dtype.kind != "i"]
    names, types = [f"%{n}" for n in "abc"[: len(inputs)]], [tensor_type(x) for x in inputs]
    results = ", ".join([result, *(types[position] for position in wrt)])
    main = f"""func.func @main({", ".join(map("{}: {}".format, names, types))}) -> ({results}) {{
      %ones = topos.leaf dense<1.0> : {result}
      %y:{1 + len(wrt)} = topos.vjp @f({", ".join(names)}) wrt {wrt} seeds(%ones)
          : ({", ".join(types)}, {result}) -> ({results})
      return {", ".join(f"%y#{position}" for position in range(1 + len(wrt)))} : {results}
    }}"""
    return run(define("private @f", body, inputs, result) + main, *inputs, **engine)


def test_powf_at_zero_and_at_a_negative_base(engine):
    y, base, exponent = value_and_gradients(
        engine, "%y = topos.powf %a, %b : !t", f32(0, 0, -2), f32(0, 2, 3)
    )
    assert_array_equal(y, [1, 0, -8])
    assert_array_equal(base, [0, 0, 12])
    assert_array_equal(exponent[:2], [0, 0])


def test_powf_with_a_constant_exponent(engine):
    body = "%n = topos.leaf dense<3.0> : !t\n%y = topos.powf %a, %n : !t"
    assert_array_equal(value_and_gradients(engine, body, f32(-2)), [[-8], [12]])


def test_logsumexp_of_infinite_and_huge_values(engine):
    x = f32([-INF, -INF], [INF, 0], [1e8, 1e8], [-INF, 0])
    body = "%y = topos.logsumexp %a axis 1 : !t -> tensor<4xf32>"
    y, gradient = value_and_gradients(engine, body, x, result="tensor<4xf32>")
    assert_array_equal(y, [-INF, INF, 1e8, 0])
    assert_allclose(gradient[2], [0.5, 0.5], rtol=1e-6)
    assert_array_equal(gradient[3], [0, 1])


def test_cross_entropy_with_a_masked_logit(engine):
    body = """
      %log_p = topos.log_softmax %a axis 1 : !t
      %label = topos.selection %b vocab 3 : tensor<1xi32> -> !topos.selection<1x3>
      %hot = topos.one_hot %label : !topos.selection<1x3> -> !t
      %zero = topos.leaf dense<0.0> : !t
      %picked = topos.where %hot, %log_p, %zero : !t
      %total = topos.sum %picked : !t -> tensor<f32>
      %y = topos.neg %total : tensor<f32>"""
    inputs = f32([-INF, 0, 0]), np.array([1], np.int32)
    loss, gradient = value_and_gradients(engine, body, *inputs, result="tensor<f32>")
    assert_allclose(loss, np.log(2), rtol=1e-6)
    assert_allclose(gradient, [[0, -0.5, 0.5]], rtol=1e-6)


def test_maximum_propagates_nan(engine):
    assert np.isnan(value(engine, "%y = topos.maximum %a, %b : !t", f32(NAN, 0), f32(0, NAN))).all()


def test_maximum_selects_its_gradient(engine):
    body = """
      %zero = topos.leaf dense<0.0> : !t
      %positive = topos.maximum %a, %zero : !t
      %y = topos.map sqrt %positive : !t"""
    assert_array_equal(value_and_gradients(engine, body, f32(-1, 4))[1], [0, 0.25])


def test_windows_with_gaps_and_a_remainder(engine):
    body = "%y = topos.unfold %a axis 0 size 2 step 3 dilation 1 : !t -> tensor<2x2xf32>"
    _, gradient = value_and_gradients(engine, body, f32(*range(7)), result="tensor<2x2xf32>")
    assert_array_equal(gradient, [1, 1, 0, 1, 1, 0, 0])


@pytest.mark.parametrize(
    "index", [np.int32(-1), np.int32(3), np.int64(2**32), np.int64(-(2**63))], ids=str
)
def test_an_index_out_of_range_is_named(engine, index):
    indices = np.array([0, index, 7], index.dtype)
    body = f"""
      %s = topos.selection %b vocab 3 : {tensor_type(indices)} -> !topos.selection<3x3>
      %y = topos.gather %a, %s : !t, !topos.selection<3x3> -> !t"""
    with pytest.raises(ToolError, match=rf"index {index} is outside \[0, 3\)"):
        value(engine, body, f32(1, 2, 3), indices)


@pytest.mark.parametrize("start", [-1, 2])
@pytest.mark.parametrize(
    "op",
    [
        "narrow_at %a, %c axis 0 len 2 : !t, tensor<i32> -> tensor<2xf32>",
        "update_at %a, %b, %c axis 0 : !t, tensor<2xf32>, tensor<i32> -> !t",
    ],
    ids=lambda op: op.split()[0],
)
def test_an_unused_window_is_still_checked(engine, op, start):
    body = f"%unused = topos.{op}\n%y = topos.neg %a : !t"
    with pytest.raises(ToolError, match=rf"start {start} is outside \[0, 1\]"):
        value(engine, body, f32(1, 2, 3), f32(4, 5), np.array(start, np.int32))


@pytest.mark.parametrize(
    ("shape", "op", "result"),
    [
        ((10**6,), "sum %a", "tensor<f32>"),
        ((2, 10**6), "sum_along %a axis 1", "tensor<2xf32>"),
        ((10**6, 2), "sum_along %a axis 0", "tensor<2xf32>"),
    ],
)
def test_a_long_fast_sum_is_accurate(shape, op, result):
    x = np.full(shape, 0.1, np.float32)
    total = value(ENGINES["fast"], f"%y = topos.{op} : !t -> {result}", x, result=result)
    assert_allclose(total, 100_000, rtol=1e-5)


def test_bf16_gradients_add_up_in_f32(engine):
    body = """
      %s = topos.selection %b vocab 2 : tensor<4096xi32> -> !topos.selection<4096x2>
      %y = topos.gather %a, %s : !t, !topos.selection<4096x2> -> tensor<4096xbf16>"""
    inputs = np.ones(2, bfloat16), np.ones(4096, np.int32)
    _, gradient = value_and_gradients(engine, body, *inputs, result="tensor<4096xbf16>")
    assert gradient.tolist() == [0, 4096]


@pytest.mark.parametrize(("kind", "x", "y"), [("sin", 1e9, 0.5458434), ("ln", 1e-40, -92.1034)])
def test_huge_and_subnormal_arguments(engine, kind, x, y):
    assert_allclose(value(engine, f"%y = topos.map {kind} %a : !t", f32(*[x] * 17)), y, rtol=1e-6)


@pytest.mark.parametrize("kind", ["erf", "tanh"])
def test_saturating_functions_stay_in_range(engine, kind):
    x = np.append(np.linspace(-20, 20, 100_001), [-INF, -3e38, 3e38, INF]).astype(np.float32)
    y = value(engine, f"%y = topos.map {kind} %a : !t", x)
    assert (y.min(), y.max()) == (-1, 1)


def test_softmax_sees_one_value_of_a_recomputed_product(engine):
    body = """
      %scale = topos.leaf dense<0.3> : !t
      %scaled = topos.mul %a, %scale : !t
      %log_p = topos.log_softmax %scaled axis 0 : !t
      %y = topos.map exp %log_p : !t"""
    assert_array_equal(value(engine, body, f32(1e10, 3e10)), [0, 1])


def test_products_are_rounded(engine):
    body = "%p = topos.mul %a, %a : !t\n%q = topos.mul %b, %b : !t\n%y = topos.sub %p, %q : !t"
    assert_array_equal(value(engine, body, f32(0.1), f32(0.1)), [0])


def test_zero_times_nan_is_nan(engine):
    body = """
      %zero = topos.leaf dense<0.0> : !t
      %product = topos.mul %zero, %b : !t
      %y = topos.add %a, %product : !t"""
    assert_array_equal(value(engine, body, f32(1, 1, 1), f32(NAN, INF, 2)), [NAN, NAN, 1])


def test_a_sum_of_pads_adds_their_zeros(engine):
    body = """
      %left = topos.pad %a axis 0 start 0 full_extent 4 : !t -> tensor<4xf32>
      %right = topos.pad %b axis 0 start 2 full_extent 4 : !t -> tensor<4xf32>
      %y = topos.add %left, %right : tensor<4xf32>"""
    y = value(engine, body, f32(-0.0, 1), f32(2, -0.0), result="tensor<4xf32>")
    assert compare_bits([y], [f32(0, 1, 2, 0)]) is None


def test_results_that_are_arguments_or_repeat(engine):
    module = """
      !t = tensor<3xf32>
      func.func @main(%a: !t, %b: !t) -> (!t, !t, !t, !t {topos.in_place = 0}, !t) {
        %y = topos.sub %a, %b : !t
        %z = topos.add %y, %a : !t
        return %a, %y, %y, %z, %b : !t, !t, !t, !t, !t
      }"""
    a, b = f32(1, 2, 3), f32(4, 6, 8)
    assert_array_equal(run(module, a, b, **engine), [a, a - b, a - b, 2 * a - b, b])


@pytest.mark.parametrize("step", ["sub", "add"])
def test_a_sparse_update_has_the_dense_bits(engine, step):
    module = f"""
      !table = tensor<16x2xf32>
      func.func @main(%table: !table, %rows: tensor<3x2xf32>, %indices: tensor<3xi32>,
                      %rate: tensor<f32>) -> (!table {{topos.in_place = 0}}) {{
        %s = topos.selection %indices vocab 16 : tensor<3xi32> -> !topos.selection<3x16>
        %sums = topos.scatter %rows, %s : tensor<3x2xf32>, !topos.selection<3x16> -> !table
        %rates = topos.broadcast %rate shape [16, 2] : tensor<f32> -> !table
        %term = topos.mul %rates, %sums : !table
        %y = topos.{step} %table, %term : !table
        return %y : !table
      }}"""
    table = np.resize(f32(-0.0, 0, 1.5, INF, NAN), (16, 2))
    rows, indices = f32([1, 2], [3, -0.0], [5, 6]), np.array([1, 5, 1], np.int32)
    sums = np.zeros_like(table)
    np.add.at(sums, indices, rows)
    for rate in f32(0.1, -0.1, INF):
        with np.errstate(invalid="ignore"):
            expected = table - rate * sums if step == "sub" else table + rate * sums
        assert compare_bits(run(module, table, rows, indices, rate, **engine), [expected]) is None


@pytest.mark.parametrize(
    ("wide", "narrow"),
    [(np.int64, np.int32), (np.int32, np.int8), (np.float64, np.int16), (np.uint8, bfloat16)],
)
def test_a_narrowed_remainder_of_one_lane_spares_its_neighbours(engine, wide, narrow):
    """A transposition stores each row's last element after the first of the next row."""
    x = (np.arange(33 * 17) % 100 + 1).astype(wide).reshape(33, 17)
    expected = x.T.astype(narrow)
    module = f"""func.func @main(%x: {tensor_type(x)}) -> {tensor_type(expected)} {{
      %y = topos.convert %x : {tensor_type(x)} -> {tensor_type(expected.T)}
      %z = topos.permute %y order [1, 0] : {tensor_type(expected.T)} -> {tensor_type(expected)}
      return %z : {tensor_type(expected)}
    }}"""
    assert_array_equal(run(module, x, **engine), [expected])
