"""Lowering to linalg before or after differentiating gives one derivative, at kinks too."""

import re
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

import support
import topos
from numerics.batch import Case, join_cases
from numerics.builder import MAPS
from numerics.ir import is_float, list_op_names, tensor
from numerics.ops import OPS, Kind, Samples, evaluate

from .programs import Function, definitions, run_with_topos

NAN, INF = np.nan, np.inf
ORDERS = ["differentiate first", "lower first"]


def find_derivatives(order, problems, **options):
    """For each (function, inputs, seed, tangents), both derivatives for each float input."""
    functions = [function for function, *_ in problems]
    if order == "lower first":
        module = support.opt(definitions(functions), "--convert-topos-to-linalg")
        assert "= topos." not in module
        text = re.sub(r"^module \{$|^\}$", "", module, flags=re.MULTILINE)
        lowered = Function("lowered", text, [], [])
        functions = [replace(function, text="", parent=lowered) for function in functions]
    calls = []
    for function, (_, inputs, seed, tangents) in zip(functions, problems, strict=True):
        for at, tangent in zip(function.floats, tangents, strict=True):
            calls.append((function.derivative("vjp", [at]), [*inputs, seed]))
            calls.append((function.derivative("jvp", [at]), [*inputs, tangent]))
    found = (np.float64(result) for [result] in run_with_topos(calls, **options))
    return [[(next(found), next(found)) for _ in function.floats] for function in functions]


def to_function(number, case):
    return Function.parse(f"case{number}", join_cases([case], "@f"))


# Ops that are not linear, against their Jacobians.


def diagonals(*slopes):
    return [np.diag(np.ravel(slope)) for slope in np.broadcast_arrays(*slopes)]


def by_row(blocks):
    """The Jacobian of an op along the last axis of a matrix, from that of each row."""
    rows, outputs, inputs = blocks.shape
    whole = np.zeros((rows, outputs, rows, inputs))
    whole[range(rows), :, range(rows)] = blocks
    return [whole.reshape(rows * outputs, rows * inputs)]


def softmax(x):
    terms = np.exp(x - x.max(1, keepdims=True))
    return (terms / terms.sum(1, keepdims=True))[:, None]


def share_ties(x):
    ties = (x == x.max(1, keepdims=True)) | np.isnan(x)
    return by_row((ties / ties.sum(1, keepdims=True))[:, None])


def power(a, b):
    to_base = np.where(b == 0, 0, b * a ** (b - 1))
    return diagonals(to_base, np.where(a == 0, 0, a**b * np.log(a)))


def bell(x):
    return 2 / np.sqrt(np.pi) * np.exp(-x * x)


X = [0.0, -0.0, 0.5, -0.75, 2]
POSITIVE = [0.0, 0.5, 1, 4]
PAIRS = [[1, 0.0, -0.0, 0.0, 2, -3], [1, -0.0, 0.0, 2, 0.0, -3]]
EDGES = [[INF, -INF, NAN, 1, NAN], [INF, -INF, 1, NAN, NAN]]
KINKS = np.hstack([PAIRS, EDGES])
ROWS = [[1, 1, 1, 1], [2, -1, 2, 0], [0.0, -0.0, -1, -2], [0, -INF, 0, -INF], [3, 2, 1, -50]]

# Each op's text, with its operands and its Jacobian for each of them.
FORMULAS = {
    "add {}": (KINKS, lambda a, b: diagonals(1, np.ones_like(b))),
    "sub {}": (KINKS, lambda a, b: diagonals(1, -np.ones_like(b))),
    "neg {}": (KINKS[:1], lambda x: diagonals(-np.ones_like(x))),
    "mul {}": (PAIRS, lambda a, b: diagonals(b, a)),
    "div {}": ([[0.0, 2, 1, -3], [2, 2, 0.0, 4]], lambda a, b: diagonals(1 / b, -a / b**2)),
    "powf {}": ([[0, 0, 0, 1, 2, 4], [0, 1, 2, 3, 0, 0.5]], power),
    "maximum {}": (KINKS, lambda a, b: diagonals(a >= b, ~(a >= b))),
    "step {}": (KINKS, lambda a, b: diagonals(0, np.zeros_like(b))),
    "detach {}": (KINKS[:1], lambda x: diagonals(np.zeros_like(x))),
    "where {}": ([*KINKS, KINKS[0]], lambda mask, a, b: diagonals(0, mask != 0, mask == 0)),
    "map exp {}": ([X], lambda x: diagonals(np.exp(x))),
    "map expm1 {}": ([X], lambda x: diagonals(np.exp(x))),
    "map ln {}": ([POSITIVE], lambda x: diagonals(1 / x)),
    "map log1p {}": ([[*X, -1]], lambda x: diagonals(1 / (1 + x))),
    "map sqrt {}": ([POSITIVE], lambda x: diagonals(0.5 / np.sqrt(x))),
    "map tanh {}": ([[*X, INF]], lambda x: diagonals(1 / np.cosh(x) ** 2)),
    "map sin {}": ([X], lambda x: diagonals(np.cos(x))),
    "map cos {}": ([X], lambda x: diagonals(-np.sin(x))),
    "map erf {}": ([[*X, INF]], lambda x: diagonals(bell(x))),
    "map erf_derivative {}": ([[*X, INF]], lambda x: diagonals(-2 * bell(x) * np.clip(x, -9, 9))),
    "max_along {} axis 1": ([[*ROWS, [-INF] * 4, [NAN, 1, NAN, INF]]], share_ties),
    "logsumexp {} axis 1": ([ROWS], lambda x: by_row(softmax(x))),
    "log_softmax {} axis 1": ([ROWS], lambda x: by_row(np.eye(4) - softmax(x))),
}


def multiply(jacobian, vector):
    """A zero outlasts an infinite factor."""
    return np.where((jacobian == 0) | (vector == 0), 0, jacobian * vector).sum(1)


def weigh(like):
    """Unequal weights for the first half of the entries, and zeros for the second."""
    weights = np.resize([1, -0.5, 0.25, 0.75, -1], like).astype(float)
    weights[len(weights) // 2 :] = 0
    return weights


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("element", ["f64", "f32", "bf16"])
@pytest.mark.parametrize("engine", ["interpreter", "jit"])
@np.errstate(all="ignore")
def test_ties_zeros_and_kinks(order, element, engine):
    problems = []
    for number, (head, (operands, _)) in enumerate(FORMULAS.items()):
        inputs = [np.concatenate([x, x]).astype(support.DTYPES[element]) for x in operands]
        shape = inputs[0].shape[: 1 if head.startswith(("max_along", "logsumexp")) else None]
        function = to_function(number, Case(head, inputs, tensor(shape, element)))
        problems.append((function, inputs, weigh(shape), [weigh(x.shape) for x in inputs]))

    # The slopes are about 1, and each takes a few roundings.
    tolerance = 2 * float(ml_dtypes.finfo(support.DTYPES[element]).eps)
    results = find_derivatives(order, problems, engine=engine, numerics="exact")
    for head, (_, inputs, seed, tangents), found in zip(FORMULAS, problems, results, strict=True):
        jacobians = FORMULAS[head][1](*map(np.float64, inputs))
        for jacobian, tangent, pair in zip(jacobians, tangents, found, strict=True):
            expected = multiply(jacobian.T, seed.ravel()), multiply(jacobian, tangent.ravel())
            for actual, wanted in zip(pair, expected, strict=True):
                np.testing.assert_allclose(
                    actual.ravel(), wanted, tolerance, tolerance, err_msg=head
                )


# Ops that are linear in each operand, against NumPy's values of them.

NOT_LINEAR = {head.split()[0] for head in FORMULAS}
LINEAR = {name for name, op in OPS.items() if op.kind in (Kind.MOVES, Kind.SUMS)} - NOT_LINEAR
LINEAR.add("convert")
ALGORITHMS = {"recurrence", "scatter_max", *(n for n, op in OPS.items() if op.kind == Kind.MATRIX)}


def test_every_op_is_covered():
    give_integers = {"compare", "argmax_along", "argsort"}
    requests = {"grad", "vjp", "jvp", "vmap"}
    names = {name.removeprefix("topos.") for name in list_op_names()} - requests
    assert names == LINEAR | NOT_LINEAR | ALGORITHMS | give_integers
    assert {head.split()[1] for head in FORMULAS if head.startswith("map")} == set(MAPS)


def test_lowered_algorithms_have_the_slopes_of_their_values():
    def use_all(x):
        a = x @ x.T + np.eye(3)
        parts = [
            topos.cumprod(x, 1),
            topos.at(x)[[0, 0]].max(x[1:]),
            topos.linalg.cholesky(a),
            topos.linalg.solve_triangular(a, topos.linalg.solve(x, a)),
            topos.linalg.det(x),
            *topos.linalg.qr(x),
            *topos.linalg.eigh(a),
        ]
        return sum(topos.sin(part).sum() for part in parts)

    x, direction = np.random.default_rng(0).normal(size=(2, 3, 3))
    text = topos.jit(use_all).lower(x).mlir
    assert all(f"topos.{name} " in text for name in ALGORITHMS)
    lowered = topos.load(support.opt(text, "--convert-topos-to-linalg"))
    slope = (use_all(x + 1e-6 * direction) - use_all(x - 1e-6 * direction)) / 2e-6
    assert np.vdot(topos.jit(topos.grad(lowered))(x), direction) == pytest.approx(slope, rel=1e-6)


@pytest.mark.parametrize("order", ORDERS)
def test_linear_ops(order):
    """Small integers make every sum exact, and bring ties and zeros."""
    rng = np.random.default_rng(0)

    def draw(shape):
        return np.float64(rng.integers(-2, 3, shape))

    names = [name for name in sorted(LINEAR) if "f64" in OPS[name].elements]
    cases = [case for name in names for case in OPS[name].cases(Samples(name, "f64"))]
    statements, problems = [], []
    for number, case in enumerate(cases):
        function, statement = to_function(number, case), case.statements()[-1]
        if function.floats and is_float(statement.dtype):
            inputs = [draw(x.shape) if is_float(x.dtype) else x for x in case.operands]
            tangents = [draw(inputs[at].shape) for at in function.floats]
            statements.append(statement)
            problems.append((function, inputs, draw(statement.shape), tangents))

    def move(statement, inputs, at, step):
        moved = [x + step if position == at else x for position, x in enumerate(inputs)]
        return np.float64(evaluate(statement, *moved)) - evaluate(statement, *inputs)

    results = find_derivatives(order, problems, engine="interpreter")
    for op, (function, inputs, seed, steps), found in zip(
        statements, problems, results, strict=True
    ):
        for at, step, (cotangent, tangent) in zip(function.floats, steps, found, strict=True):
            np.testing.assert_array_equal(tangent, move(op, inputs, at, step), op.line)
            for _ in range(8):
                probe = draw(step.shape)
                expected = np.vdot(seed, move(op, inputs, at, probe))
                assert np.vdot(cotangent, probe) == expected, op.line


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("rate", [0.5, 0, -0.5])
def test_a_sparse_update(order, rate):
    text = """
      func.func @f(%table: tensor<12xf64>, %rows: tensor<3xf64>, %rate: tensor<f64>)
          -> tensor<12xf64> {
        %indices = topos.leaf dense<[1, 5, 1]> : tensor<3xi32>
        %s = topos.selection %indices vocab 12 : tensor<3xi32> -> !topos.selection<3x12>
        %sums = topos.scatter %rows, %s : tensor<3xf64>, !topos.selection<3x12> -> tensor<12xf64>
        %rates = topos.broadcast %rate shape [12] : tensor<f64> -> tensor<12xf64>
        %term = topos.mul %rates, %sums : tensor<12xf64>
        %y = topos.sub %table, %term : tensor<12xf64>
        return %y : tensor<12xf64>
      }"""
    table, rows, places = np.arange(12.0), np.array([1.0, 2, 4]), np.eye(12)[:, [1, 5, 1]]
    jacobians = [np.eye(12), -rate * places, -places @ rows]
    tangents = [table, rows, 3.0]
    problem = Function.parse("step", text), [table, rows, rate], table + 1, tangents
    [found] = find_derivatives(order, [problem], engine="interpreter")
    for jacobian, step, (cotangent, tangent) in zip(jacobians, tangents, found, strict=True):
        np.testing.assert_array_equal(cotangent, np.dot(table + 1, jacobian))
        np.testing.assert_array_equal(tangent, np.dot(jacobian, step))


# What Python builds from them.

POINTS = np.float32([-1, -0.0, 0, 0.5, 1, 1, 2, 2])
COMPOSITIONS = {
    "relu": (topos.nn.relu, [0, 0, 0, 1, 1, 1, 1, 1]),
    "abs": (abs, [-1, 1, 1, 1, 1, 1, 1, 1]),
    "clip": (lambda x: x.clip(0, 1), [0, 1, 1, 1, 1, 1, 0, 0]),
    "minimum": (lambda x: topos.minimum(1, x), [1, 1, 1, 1, 0, 0, 0, 0]),
    "min": (lambda x: x.reshape(4, 2).min(1), [1, 0, 1, 0, 0.5, 0.5, 0.5, 0.5]),
    "max_pool": (lambda x: topos.nn.max_pool(x.reshape(1, 1, 4, 2), 2), [0, 0, 0, 1, 0, 0, 1, 0]),
    "stop_gradient": (lambda x: x * topos.stop_gradient(x), POINTS),
}


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("name", COMPOSITIONS)
def test_compositions(order, name):
    compose, expected = COMPOSITIONS[name]

    def f(x):
        return compose(x).sum()

    module = topos.jit(f).lower(POINTS).mlir
    if order == "lower first":
        module = support.opt(module, "--convert-topos-to-linalg")
    module = support.opt(module, "--topos-autodiff=func=f")
    np.testing.assert_array_equal(support.run(module, POINTS, entry="f_grad")[1], expected)
