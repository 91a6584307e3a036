"""Derivatives where finite differences say nothing: ties, zeros, NaN and 16-bit floats."""

import numpy as np
import pytest

import support

from .programs import Function, run_with_topos

NAN, INF = np.nan, np.inf


def check_jacobians(function, inputs, *diagonals):
    """Checks both modes of a function in which each input entry moves one output entry."""
    inputs = [np.array(value, np.float32) for value in inputs]
    [[result]] = run_with_topos([(function, inputs)])
    calls = [(function.derivative("vjp"), [*inputs, np.ones_like(result)])]
    # Tangents of different sizes show whose derivative was taken.
    tangents = [2.0 ** np.arange(value.size).reshape(value.shape) for value in inputs]
    calls += [
        (function.derivative("jvp", [at]), [*inputs, tangent])
        for at, tangent in enumerate(tangents)
    ]
    gradients, *slopes = run_with_topos(calls)
    for gradient, [slope], tangent, expected in zip(
        gradients, slopes, tangents, diagonals, strict=True
    ):
        np.testing.assert_allclose(gradient, expected, rtol=1e-6)
        np.testing.assert_allclose(slope.sum(), np.sum(tangent * expected), rtol=1e-6)


@pytest.mark.parametrize(
    ("op", "a", "b", "to_a", "to_b"),
    [
        ("topos.maximum", [1, 2, NAN], [1, 3, 0], [1, 0, 0], [0, 1, 1]),
        ("arith.maximumf", [1, 2, 0.0], [1, 3, -0.0], [0.5, 0, 0.5], [0.5, 1, 0.5]),
        ("arith.minimumf", [1, 2, -INF], [1, 3, -INF], [0.5, 1, 0.5], [0.5, 0, 0.5]),
        ("arith.maxnumf", [1, NAN, 2], [1, 3, NAN], [0.5, 0, 1], [0.5, 1, 0]),
        ("arith.minnumf", [1, NAN, 2], [1, 3, NAN], [0.5, 0, 1], [0.5, 1, 0]),
        ("topos.powf", [0, 0, 1], [0, 2, 3], [0, 0, 3], [0, 0, 0]),
        ("math.powf", [0, 0, 1], [0, 2, 3], [0, 0, 3], [0, 0, 0]),
    ],
)
def test_binary_ops(op, a, b, to_a, to_b):
    text = f"""func.func @f(%a: tensor<3xf32>, %b: tensor<3xf32>) -> tensor<3xf32> {{
          %y = {op} %a, %b : tensor<3xf32>
          return %y : tensor<3xf32>
        }}"""
    check_jacobians(Function.parse("binary", text), [a, b], to_a, to_b)


def reduction(body, init):
    return Function.parse(
        "reduction",
        f"""func.func @f(%x: tensor<4xf32>) -> tensor<f32> {{
          %init = arith.constant dense<{init}> : tensor<f32>
          %y = linalg.reduce ins(%x : tensor<4xf32>) outs(%init : tensor<f32>) dimensions = [0]
            (%u: f32, %acc: f32) {{
              {body}
              linalg.yield %r : f32
            }}
          return %y : tensor<f32>
        }}""",
    )


MAXIMUM = "%r = arith.maximumf %u, %acc : f32"
SELECTED = "%c = arith.cmpf oge, %u, %acc : f32\n%r = arith.select %c, %u, %acc : f32"
PRODUCT = "%r = arith.mulf %u, %acc : f32"
LOWEST = "0xFF800000"


@pytest.mark.parametrize(
    ("body", "init", "x", "expected"),
    [
        (MAXIMUM, LOWEST, [3, 1, 3, 3], [1 / 3, 0, 1 / 3, 1 / 3]),
        (SELECTED, LOWEST, [3, 1, 3, 3], [1 / 3, 0, 1 / 3, 1 / 3]),
        (MAXIMUM, LOWEST, [-INF] * 4, [0.25] * 4),
        (MAXIMUM, "0.0", [-1, 0, -2, -3], [0, 0.5, 0, 0]),
        (MAXIMUM, "5.0", [1, 2, 3, 4], [0] * 4),
        (MAXIMUM, LOWEST, [1, NAN, 3, 2], [0, 1, 0, 0]),
        ("%r = arith.maxnumf %u, %acc : f32", "0x7FC00000", [1, NAN, 3, 2], [0, 0, 1, 0]),
        (PRODUCT, "1.0", [2, 0, 3, 4], [0, 24, 0, 0]),
        (PRODUCT, "1.0", [2, 0, 0, 4], [0] * 4),
    ],
)
def test_reductions(body, init, x, expected):
    check_jacobians(reduction(body, init), [x], expected)


def test_product_has_second_derivatives_at_zeros():
    gradient = reduction(PRODUCT, "1.0").derivative("vjp")
    [[column]] = run_with_topos(
        [(gradient.derivative("jvp", [0]), [[2, 0, 0, 4], 1, [0, 1, 0, 0]])]
    )
    np.testing.assert_array_equal(column, [0, 0, 8, 0])


def test_max_along_shares_ties():
    text = """func.func @f(%x: tensor<2x3xf32>) -> tensor<2xf32> {
          %y = topos.max_along %x axis 1 : tensor<2x3xf32> -> tensor<2xf32>
          return %y : tensor<2xf32>
        }"""
    x, expected = [[2, 1, 2], [1, NAN, 5]], [[0.5, 0, 0.5], [0, 1, 0]]
    check_jacobians(Function.parse("ties", text), [x], expected)


def test_overlapping_pooling_windows_share_ties():
    text = """func.func @f(%x: tensor<1x4x1xf32>) -> tensor<1x3x1xf32> {
          %init = arith.constant dense<0xFF800000> : tensor<1x3x1xf32>
          %window = tensor.empty() : tensor<2xf32>
          %y = linalg.pooling_nwc_max ins(%x, %window : tensor<1x4x1xf32>, tensor<2xf32>)
              outs(%init : tensor<1x3x1xf32>) -> tensor<1x3x1xf32>
          return %y : tensor<1x3x1xf32>
        }"""
    x, expected = np.reshape([[1, 7, 7, 2], [0, 1.5, 1.5, 0]], (2, 1, 4, 1))
    check_jacobians(Function.parse("pooling", text), [x], expected)


@pytest.mark.parametrize("element", ["f16", "bf16"])
def test_narrow_floats_count_many_ties(element):
    """Counting in the element type would stop at 256 or 2048."""
    text = f"""func.func @f(%x: tensor<4096x{element}>, %s: {element}) -> {element} {{
          %one = arith.constant dense<-1.0> : tensor<{element}>
          %y = linalg.reduce {{arith.maximumf}} ins(%x : tensor<4096x{element}>)
              outs(%one : tensor<{element}>) dimensions = [0]
          %largest = tensor.extract %y[] : tensor<{element}>
          %scaled = arith.mulf %largest, %s : {element}
          return %scaled : {element}
        }}"""
    function = Function.parse("narrow", text).derivative("vjp")
    [[to_x, to_s]] = run_with_topos([(function, [np.full(4096, 3), 2, 1])])
    assert to_x.dtype == support.DTYPES[element]
    np.testing.assert_array_equal(to_x.astype(np.float32), 2 / 4096)
    assert to_s == 3


@pytest.mark.parametrize("engine", ["interpreter", "jit"])
def test_custom_rule_replaces_the_true_derivative(engine):
    text = """func.func @f(%x: tensor<2xf32>) -> tensor<2xf32> {
          %y = call @threshold(%x) {topos.checkpoint} : (tensor<2xf32>) -> tensor<2xf32>
          return %y : tensor<2xf32>
        }
        func.func @threshold(%x: tensor<2xf32>) -> tensor<2xf32>
            attributes {topos.custom_vjp = @through} {
          %zero = topos.leaf dense<0.0> : tensor<2xf32>
          %y = topos.step %x, %zero : tensor<2xf32>
          return %y : tensor<2xf32>
        }
        func.func @through(%x: tensor<2xf32>, %y: tensor<2xf32>, %g: tensor<2xf32>)
            -> tensor<2xf32> {
          %dx = topos.mul %g, %x : tensor<2xf32>
          return %dx : tensor<2xf32>
        }"""
    function = Function.parse("custom", text)
    calls = [(function.derivative(mode), [[-2, 3], [5, 7]]) for mode in ("vjp", "jvp")]
    np.testing.assert_array_equal(run_with_topos(calls, engine=engine), [[[-10, 21]]] * 2)
