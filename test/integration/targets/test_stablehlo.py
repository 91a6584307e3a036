"""What XLA makes of our StableHLO: each op, what Python records, and whole training steps."""

import importlib
import itertools

import jax
import ml_dtypes
import numpy as np
import pytest

import topos
from numerics.batch import join_cases
from numerics.builder import ELEMENTS
from numerics.ir import is_float
from numerics.ops import evaluate, list_cases
from support import SOURCE, ToolError, opt, run
from support.package import normal

CONVERT = "--convert-topos-to-stablehlo"
# By the bytes of a float.
TOLERANCES = {2: 2e-2, 4: 2e-5, 8: 1e-12}


def run_in_xla(text, *arguments):
    with jax.enable_x64():
        (device,) = jax.devices("cpu")
        executable = device.client.compile_and_load(text, [device])
        results = executable.execute([jax.device_put(np.asarray(x), device) for x in arguments])
        return [np.asarray(result) for result in results]


def assert_agrees(found, expected, label="", tolerance=None):
    expected = np.asarray(expected)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype), label
    if not is_float(expected.dtype):
        return np.testing.assert_array_equal(found, expected, label)
    tolerance = tolerance or TOLERANCES[expected.itemsize]
    found, expected = found.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_allclose(found, expected, tolerance, tolerance, err_msg=label)


def check(function, *arguments, tolerance=None):
    text = topos.jit(function).lower(*arguments).as_stablehlo()
    found = run_in_xla(text, *topos.tree.leaves(arguments))
    expected = topos.tree.named_leaves(topos.jit(function)(*arguments))
    for result, (name, wanted) in zip(found, expected.items(), strict=True):
        assert_agrees(result, wanted, name, tolerance)


def flush(x):
    """XLA takes a subnormal for 0."""
    if not is_float(x.dtype):
        return x
    with np.errstate(invalid="ignore"):
        return np.where(abs(x) < ml_dtypes.finfo(x.dtype).tiny, x.dtype.type(0), x)


@pytest.mark.parametrize("element", ELEMENTS)
def test_every_op(element):
    cases = list_cases(element)
    operands = [list(map(flush, case.operands)) for case in cases]
    results = run_in_xla(opt(join_cases(cases), CONVERT), *itertools.chain(*operands))
    for case, own, result in zip(cases, operands, results, strict=True):
        op = case.statements()[-1]
        assert_agrees(result, evaluate(op, *own), op.line)


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.uint32, np.int64, np.uint64])
def test_integer_arithmetic(dtype):
    a, b = np.array([7, -7, 1, -1, 3, 100]).astype(dtype), np.array([2, 2, 70, 71, 9, 3], dtype)
    check(lambda a, b: (a // b, a % b, b // a, b % a, a**b, (a > 2) & (b < 9)), a, b)


def test_matrices_and_batches():
    def compute(x):
        a, linalg = x @ x.T + np.eye(5), topos.linalg
        factors = linalg.cholesky(a), linalg.qr(x[:, :3]), linalg.eigh(a), linalg.slogdet(x)
        halved = topos.while_loop(lambda y: abs(y).max() > 1, lambda y: topos.tan(y / 4), x)
        return factors, topos.grad(lambda x: linalg.solve(x, a).sum())(x), halved

    check(lambda x: topos.tree.leaves(topos.vmap(compute)(x)), normal(2, 5, 5))


def test_float_arithmetic():
    a, b = np.array([7.5, -7.5, 0.0, -0.3, 4.0]), np.array([2.0, 2.0, -3.0, -0.25, np.inf])
    check(lambda a, b: (a // b, a % b, topos.floor(a), abs(a), topos.isnan(a / a)), a, b)


def test_loops_checkpoints_and_closed_over_arrays():
    weights = normal(70, 70) / 9

    def step(state, row):
        return topos.tanh(state @ weights + row), state * row

    def loss(xs):
        forward = topos.scan(step, xs[0], xs)[1]
        backward = topos.scan(step, xs[1], xs, reverse=True, checkpoint=True)[1]
        return (topos.checkpoint(topos.sin)(forward) * backward).sum()

    xs = normal(7, 70)
    check(lambda xs, ts: topos.jvp(topos.value_and_grad(loss), (xs,), (ts,)), xs, xs[::-1].copy())


BRANCHING = """
func.func @halve(%x: f32, %n: index) -> (f32, i32, i1, i1, tensor<3xf32>) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %half = arith.constant 0.5 : f32
  %y, %trips = scf.while (%a = %x, %i = %c0) : (f32, i32) -> (f32, i32) {
    %next = arith.mulf %a, %half : f32
    %goes = arith.cmpf ogt, %next, %half : f32
    scf.condition(%goes) %next, %i : f32, i32
  } do {
  ^bb0(%a: f32, %i: i32):
    %j = arith.subi %i, %c1 : i32
    scf.yield %a, %j : f32, i32
  }
  %isHuge = arith.cmpi ugt, %trips, %c1 : i32
  %isOdd = arith.cmpf ule, %x, %half : f32
  %z = scf.if %isHuge -> f32 {
    %root = math.sqrt %y : f32
    scf.yield %root : f32
  } else {
    scf.yield %half : f32
  }
  %row = tensor.from_elements %x, %y, %z : tensor<3xf32>
  %picked = tensor.extract %row[%n] : tensor<3xf32>
  %changed = tensor.insert %half into %row[%n] : tensor<3xf32>
  return %picked, %trips, %isHuge, %isOdd, %changed : f32, i32, i1, i1, tensor<3xf32>
}
"""


@pytest.mark.parametrize("x", [11.0, 0.25, np.nan])
def test_scalars_and_branches(x):
    inputs = np.float32(x), np.int64(1)
    expected = run(BRANCHING, *inputs, engine="interpreter")
    for pair in zip(run_in_xla(opt(BRANCHING, CONVERT), *inputs), expected, strict=True):
        assert_agrees(*pair)


@pytest.mark.parametrize("name", ["mlp", "cnn", "gpt", "lstm"])
def test_the_benchmarks_steps(name, monkeypatch):
    monkeypatch.syspath_prepend(SOURCE / "benchmarks")
    workload = importlib.import_module("workloads").SUITE[name]()
    step, state = importlib.import_module("engine_topos").compile_update(workload)
    # With no variance yet, Adam would blow the rounding of a tiny gradient up to a whole step.
    state.moments["variance"] = topos.tree.map(np.ones_like, state.moments["variance"])
    arguments = (workload.parameters, state, *workload.batch)
    found = run_in_xla(step.lower(*arguments).as_stablehlo(), *topos.tree.leaves(arguments))
    for result, expected in zip(found, topos.tree.leaves(step(*arguments)), strict=True):
        scale = max(np.abs(expected).max(), 1e-4)
        assert_agrees(result / scale, expected / scale, tolerance=1e-3)


@pytest.mark.parametrize(
    ("module", "message"),
    [
        ("func.func @f(%x: tensor<?xf32>) { return }", "'tensor<?xf32>' is no scalar or tensor"),
        ("func.func @f(%x: memref<2xf32>) { return }", "'memref<2xf32>' is no scalar or tensor"),
        (
            "func.func @f(%x: f32) -> f32 {\n%y = math.cbrt %x : f32\nreturn %y : f32 }",
            ":2:6: error: 'math.cbrt' op has no StableHLO form",
        ),
        (
            """func.func @f(%x: tensor<8xf32>, %i: index) -> tensor<2xf32> {
              %y = topos.narrow %x axis 0 start %i len 2 : tensor<8xf32> -> tensor<2xf32>
              return %y : tensor<2xf32>
            }""",
            "'topos.narrow' op has no StableHLO form: a size of it is not a number",
        ),
        (
            "func.func private @g()\nfunc.func @f() { call @g() : () -> ()\nreturn }",
            "it is only declared",
        ),
    ],
)
def test_what_has_no_form_is_named(module, message):
    with pytest.raises(ToolError) as raised:
        opt(module, CONVERT)
    assert message in str(raised.value)
