"""A finite, smooth function has finite derivatives, even where it passes through an infinity."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from support import opt, run

from .programs import Function, run_with_topos

NAN, INF = np.nan, np.inf
LANES = 4
TENSOR = f"tensor<{LANES}xf32>"
MASK = f"tensor<{LANES}xi1>"


def spell(op, operands, topos, kind):
    """The text of one op. A number stands for a constant."""
    uses = ", ".join(operands)
    if op[0].isdigit():
        value = op if kind == "f32" else f"dense<{op}>"
        return f"{'topos.leaf' if topos else 'arith.constant'} {value} : {kind}"
    if op == "gt":
        if topos:
            return f"topos.compare gt {uses} : {kind}, {kind} -> {MASK}"
        return f"arith.cmpf ogt, {uses} : {kind}"
    if op == "where":
        if topos:
            return f"topos.where {uses} : ({MASK}, {kind}, {kind}) -> {kind}"
        return f"arith.select {uses} : {'i1' if kind == 'f32' else MASK}, {kind}"
    if op in ("add", "sub", "mul", "div", "neg"):
        return f"{f'topos.{op}' if topos else f'arith.{op}f'} {uses} : {kind}"
    if op == "powf":
        return f"{'topos' if topos else 'math'}.powf {uses} : {kind}"
    return f"{'topos.map ' + op if topos else 'math.' + op.replace('ln', 'log')} {uses} : {kind}"


def write(name, formula, form):
    """A function of %x, from a formula in postfix notation."""
    arity = {"where": 3, **dict.fromkeys(["add", "sub", "mul", "div", "powf", "gt"], 2)}
    in_body = form == "linalg"
    stack, body = [], ""
    for position, word in enumerate(formula.split()):
        if word == "x":
            stack.append("%entry" if in_body else "%x")
            continue
        first = len(stack) - (0 if word[0].isdigit() else arity.get(word, 1))
        op = spell(word, stack[first:], form == "topos", "f32" if in_body else TENSOR)
        body += f"%v{position} = {op}\n"
        stack[first:] = [f"%v{position}"]
    if in_body:
        body = f"""%y = linalg.map ins(%x : {TENSOR}) outs(%x : {TENSOR})
            (%entry: f32, %unused: f32) {{ {body} linalg.yield {stack[0]} : f32 }}\n"""
    result = "%y" if in_body else stack[0]
    text = f"func.func @f(%x: {TENSOR}) -> {TENSOR} {{\n{body}return {result} : {TENSOR}\n}}"
    return Function.parse(name, text)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def bell(x):
    return sigmoid(x) * sigmoid(-x)


# A formula, its first and second derivative in f64, and points at which f32 is not enough.
SMOOTH = {
    "sigmoid": (
        "1.0 x neg exp 1.0 add div",
        bell,
        lambda x: bell(x) * (1 - 2 * sigmoid(x)),
        [-100, -200, 100, 1],
    ),
    "softplus": ("x 20.0 gt x x exp log1p where", sigmoid, bell, [100, 200, -100, 1]),
    "root": (
        "x 0.0 gt x sqrt 0.0 where",
        lambda x: (x > 0) * 0.5 * np.where(x > 0, x, 1) ** -0.5,
        lambda x: (x > 0) * -0.25 * np.where(x > 0, x, 1) ** -1.5,
        [0, -1, 4, 1],
    ),
    "entropy": (
        "x 0.0 gt x x ln mul 0.0 where",
        lambda x: (x > 0) * (np.log(np.where(x > 0, x, 1)) + 1),
        lambda x: (x > 0) / np.where(x > 0, x, 1),
        [0, -1, 4, 1],
    ),
    "sinc": (
        "x x mul 0.0 gt x sin x div 1.0 where",
        lambda x: (x != 0) * np.cos(x) / np.where(x, x, 1),
        None,
        [0, np.pi, -np.pi, 2 * np.pi],
    ),
    "gompertz": (
        "x exp neg exp",
        lambda x: -np.exp(x - np.exp(x)),
        lambda x: np.exp(x - np.exp(x)) * (np.exp(x) - 1),
        [100, 200, -100, 1],
    ),
    "saturated": (
        "x exp erf",
        lambda x: 2 / np.sqrt(np.pi) * np.exp(x - np.exp(2 * x)),
        lambda x: 2 / np.sqrt(np.pi) * np.exp(x - np.exp(2 * x)) * (1 - 2 * np.exp(2 * x)),
        [100, 200, -100, 0.5],
    ),
    "power": (
        "x exp 1.0 add x neg powf",
        lambda x: -np.exp(-x * np.logaddexp(0, x)) * (np.logaddexp(0, x) + x * sigmoid(x)),
        None,
        [100, 200, 0, 1],
    ),
}

each_form = pytest.mark.parametrize("form", ["topos", "arith", "linalg"])
MODES = ("vjp", "jvp")
ONES = np.ones(LANES)


@each_form
def test_smooth_functions(form):
    calls, expected = [], []
    for name, (formula, slope, curvature, points) in SMOOTH.items():
        x = np.array(points, np.float64)
        for inner in MODES:
            first = write(name, formula, form).derivative(inner)
            calls.append((first, [x, ONES]))
            expected.append(slope(x))
            for outer in MODES if curvature else ():
                calls.append((first.derivative(outer, [0]), [x, ONES, ONES]))
                expected.append(curvature(x))
    for (function, _), [found], value in zip(calls, run_with_topos(calls), expected, strict=True):
        assert_allclose(found, value, rtol=1e-5, atol=1e-6, err_msg=function.name)


@each_form
def test_true_infinities_and_signed_zeros_pass(form):
    root, square = write("root", "x sqrt", form), write("square", "x x mul", form)
    calls = [(root.derivative(mode), [[0, -1, 4, 4], [1, 1, NAN, -INF]]) for mode in MODES]
    calls += [(square.derivative(mode), [[3, -3, 3, -3], [0, 0, -0.0, -0.0]]) for mode in MODES]
    found = np.squeeze(run_with_topos(calls))
    assert_array_equal(found[:2], [[INF, NAN, NAN, -INF]] * 2)
    assert_array_equal(np.signbit(found[2:]), [[False, True, True, False]] * 2)


@each_form
def test_second_derivative_at_a_stationary_point(form):
    """The cotangent of exp(x) - 1 is 0 there, but its own derivative is not."""
    function = write("valley", "x expm1 x expm1 mul", form)
    seconds = [function.derivative(a).derivative(b, [0]) for a in MODES for b in MODES]
    found = run_with_topos([(second, [0 * ONES, ONES, ONES]) for second in seconds])
    assert_array_equal(found, 2)


def test_transposed_custom_rule_keeps_an_infinite_slope():
    text = """func.func @f(%x: f32) -> f32 {
          %y = call @custom(%x) : (f32) -> f32
          return %y : f32
        }
        func.func @custom(%x: f32) -> f32 attributes {topos.custom_vjp = @rule} {
          %y = call @root(%x) : (f32) -> f32
          return %y : f32
        }
        func.func @root(%x: f32) -> f32 {
          %y = math.sqrt %x : f32
          return %y : f32
        }
        func.func @rule(%x: f32, %y: f32, %g: f32) -> f32 {
          %again, %dx = topos.vjp @root(%x) wrt [0] seeds(%g) : (f32, f32) -> (f32, f32)
          return %dx : f32
        }"""
    slope = Function.parse("custom", text).derivative("jvp")
    calls = [(slope, inputs) for inputs in ([0, 1], [0, 0], [4, 2])]
    assert_array_equal(run_with_topos(calls), [[INF], [0], [0.5]])


@pytest.mark.parametrize(
    "op",
    [
        "topos.log_softmax %x axis 1 : !t",
        "linalg.softmax dimension(1) ins(%x : !t) outs(%x : !t) -> !t",
    ],
    ids=lambda op: op.split()[0],
)
def test_a_dropped_row_of_nans_gets_zeros(op):
    text = f"func.func @f(%x: !t) -> !t {{\n%y = {op}\nreturn %y : !t\n}}"
    function = Function.parse("rows", text.replace("!t", "tensor<2x2xf32>"))
    inputs = [[-INF, -INF], [0, 0]], [[0, 0], [1, -1]]
    slope = 1 if "log" in op else 0.5
    for [found] in run_with_topos([(function.derivative(mode), inputs) for mode in MODES]):
        assert_allclose(found, [[0, 0], [slope, -slope]], rtol=1e-6)


def test_atan2_far_from_one():
    text = f"""func.func @f(%a: {TENSOR}, %b: {TENSOR}) -> {TENSOR} {{
          %y = math.atan2 %a, %b : {TENSOR}
          return %y : {TENSOR}
        }}"""
    gradient = Function.parse("angle", text).derivative("vjp")
    [found] = run_with_topos([(gradient, [[0, 3e30, INF, 3], [1e-30, 4e30, 1, 4], ONES])])
    assert_allclose(found, [[1e30, 1.6e-31, 0, 0.16], [0, -1.2e-31, 0, -0.12]], rtol=1e-6)


def dense_layer(features, tail):
    """The masked sum of `tail`, of `%y = tanh(features @ w + b)`, and its gradient for x."""
    m = "tensor<2x2xf32>"
    return f"""
      func.func private @f(%x: {m}, %w: {m}, %b: tensor<2xf32>, %t: {m}, %mask: {m})
          -> tensor<f32> {{
        %features = {features} : {m}
        %product = topos.matmul %features, %w : {m}, {m} -> {m}
        %bias = topos.broadcast_along %b axis 0 extent 2 : tensor<2xf32> -> {m}
        %sum = topos.add %product, %bias : {m}
        %y = topos.map tanh %sum : {m}
        {tail} : {m}
        %zeros = topos.leaf dense<0.0> : {m}
        %kept = topos.where %mask, %z, %zeros : {m}
        %loss = topos.sum %kept : {m} -> tensor<f32>
        return %loss : tensor<f32>
      }}
      func.func @main(%x: {m}, %w: {m}, %b: tensor<2xf32>, %t: {m}, %mask: {m}) -> {m} {{
        %loss, %dx = topos.grad @f(%x, %w, %b, %t, %mask) wrt [0]
            : ({m}, {m}, tensor<2xf32>, {m}, {m}) -> (tensor<f32>, {m})
        return %dx : {m}
      }}"""


def test_a_dense_layer_keeps_the_guards_that_it_needs():
    """The second row is dropped. Its NaN comes from a logarithm, or from a missing target."""
    x, w = np.float32([[1, 1], [-1, 2]]), np.eye(2, dtype=np.float32)
    b, mask = np.float32([0.5, -0.25]), np.float32([[1, 1], [0, 0]])
    t = np.float32([[0, 0], [np.nan, np.nan]])
    square = "%z = topos.mul %y, %y"
    error = "%e = topos.sub %y, %t : tensor<2x2xf32>\n%z = topos.mul %e, %e"
    for features, tail, y, sign in [
        ("topos.map ln %x", square, np.tanh(b), 1),
        ("topos.neg %x", error, np.tanh(b - 1), -1),
    ]:
        module = dense_layer(features, tail)
        (dx,) = run(module, x, w, b, t, mask)
        np.testing.assert_allclose(dx, [sign * 2 * y * (1 - y * y), [0, 0]], rtol=1e-5)


def test_a_dense_layer_of_arguments_has_no_guard():
    module = dense_layer("topos.detach %t", "%z = topos.mul %y, %y").replace("wrt [0]", "wrt [1]")
    # The mask stands in the function, in its copy, and in the gradient.
    assert opt(module, "--topos-autodiff").count("topos.where") == 3


@pytest.mark.parametrize("numerics", ["fast", "exact"])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_sum_of_guarded_products_is_redone_where_a_guard_acts(numerics, axis):
    m, v = "tensor<40x40xf32>", "tensor<40xf32>"
    module = f"""
      func.func private @f(%w: {v}, %x: {m}) -> {m} {{
        %all = topos.broadcast_along %w axis {axis} extent 40 : {v} -> {m}
        %y = topos.mul %all, %x : {m}
        return %y : {m}
      }}
      func.func @main(%w: {v}, %x: {m}, %g: {m}) -> {v} {{
        %y, %dw = topos.vjp @f(%w, %x) wrt [0] seeds(%g) : ({v}, {m}, {m}) -> ({m}, {v})
        return %dw : {v}
      }}"""
    x = (np.arange(1600, dtype=np.float32) % 7).reshape(40, 40)
    g = np.ones_like(x)
    x[3, 5], g[3, 5] = np.inf, 0
    x[38, 39], g[38, 39] = np.nan, 0
    x[20, 21] = np.nan
    (dw,) = run(module, np.ones(40, np.float32), x, g, numerics=numerics)
    np.testing.assert_array_equal(dw, np.where(g == 0, 0, x).sum(axis))
    assert "scf.if" in opt(module, f"--topos-to-affine=numerics={numerics}")


@pytest.mark.parametrize("numerics", ["fast", "exact"])
def test_a_guard_acts_on_some_trips_of_a_scalar_loop(numerics):
    module = """
      func.func private @f(%w: f32, %x: tensor<4xf32>) -> f32 {
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %c4 = arith.constant 4 : index
        %one = arith.constant 1.0 : f32
        %sum = scf.for %i = %c0 to %c4 step %c1 iter_args(%total = %one) -> f32 {
          %entry = tensor.extract %x[%i] : tensor<4xf32>
          %z = arith.addf %w, %entry : f32
          %e = math.exp %z : f32
          %more = arith.addf %one, %e : f32
          %y = arith.divf %one, %more : f32
          %next = arith.addf %total, %y : f32
          scf.yield %next : f32
        }
        return %sum : f32
      }
      func.func @main(%w: f32, %x: tensor<4xf32>) -> (f32, f32) {
        %one = arith.constant 1.0 : f32
        %y, %dw = topos.grad @f(%w, %x) wrt [0] : (f32, tensor<4xf32>) -> (f32, f32)
        %z, %dz = topos.jvp @f(%w, %x) wrt [0] tangents(%one)
            : (f32, tensor<4xf32>, f32) -> (f32, f32)
        return %dw, %dz : f32, f32
      }"""
    # The slope of a term is -1/4 at 0, and 0 where its exponential overflows.
    slopes = run(module, np.float32(0), np.float32([0, 200, 0, 300]), numerics=numerics)
    assert_array_equal(slopes, [-0.5, -0.5])
