"""Attributes and operands of upstream ops at the edges of what their definitions allow."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from support import ToolError

from .differences import Probe, check_to_second_order
from .programs import Function, run_with_topos

CHECKPOINT = "{topos.checkpoint}"


def check(text, *points):
    """Against finite differences, in both modes and to the second order."""
    function = Function.parse("case", text)
    check_to_second_order([Probe(function, list(point)) for point in points], run_with_topos)


def draw(*shape):
    return np.random.default_rng(0).uniform(-1, 1, shape)


def test_strides_as_operands():
    text = """func.func @f(%x: tensor<3x5x1xf64>, %at: index, %by: index) -> tensor<1x3xf64> {
          %part = tensor.extract_slice %x[1, %at, 0] [1, 3, 1] [%by, %by, 1]
              : tensor<3x5x1xf64> to tensor<1x3xf64>
          %y = math.sin %part : tensor<1x3xf64>
          return %y : tensor<1x3xf64>
        }"""
    check(text, *([draw(3, 5, 1), at, by] for at, by in [(2, 0), (4, -2), (0, 2)]))


@pytest.mark.parametrize(("stride", "expected"), [(0, [0, 0, 7]), (-1, [4, 2, 1])])
def test_literal_strides(stride, expected):
    text = f"""func.func @f(%x: tensor<3xf64>) -> tensor<3xf64> {{
          %y = tensor.extract_slice %x[2] [3] [{stride}] : tensor<3xf64> to tensor<3xf64>
          return %y : tensor<3xf64>
        }}"""
    gradient = Function.parse("slice", text).derivative("vjp")
    assert_array_equal(run_with_topos([(gradient, [draw(3), [1, 2, 4]])]), [[expected]])


def test_index_of_a_nested_linalg_op():
    text = """func.func @f(%a: tensor<2x3xf64>) -> tensor<2xf64> {
          %y = tensor.generate {
          ^bb0(%i: index):
            %row = tensor.extract_slice %a[%i, 0] [1, 3] [1, 1] : tensor<2x3xf64> to tensor<3xf64>
            %zero = arith.constant dense<0.0> : tensor<f64>
            %sum = linalg.reduce ins(%row : tensor<3xf64>) outs(%zero : tensor<f64>)
                dimensions = [0] (%x: f64, %held: f64) {
              %j = linalg.index 0 : index
              %n = arith.index_cast %j : index to i32
              %power = math.fpowi %x, %n : f64, i32
              %next = arith.addf %held, %power : f64
              linalg.yield %next : f64
            }
            %entry = tensor.extract %sum[] : tensor<f64>
            tensor.yield %entry : f64
          } : tensor<2xf64>
          return %y : tensor<2xf64>
        }"""
    a = draw(2, 3)
    gradient = Function.parse("nested", text).derivative("vjp")
    [[found]] = run_with_topos([(gradient, [a, [1, 1]])])
    assert_allclose(found, np.arange(3) * a ** (np.arange(3) - 1.0))
    check(text, [a])


def test_the_region_of_a_pad_runs_only_in_the_padding():
    """Within the source it would read before the start of %x."""
    text = """func.func @f(%x: tensor<3xf64>, %more: index) -> tensor<?xf64> {
          %c3 = arith.constant 3 : index
          %y = tensor.pad %x low[0] high[%more] {
          ^bb0(%i: index):
            %wrapped = arith.subi %i, %c3 : index
            %entry = tensor.extract %x[%wrapped] : tensor<3xf64>
            tensor.yield %entry : f64
          } : tensor<3xf64> to tensor<?xf64>
          return %y : tensor<?xf64>
        }"""
    gradient = Function.parse("wrap", text).derivative("vjp")
    [[found]] = run_with_topos([(gradient, [draw(3), 2, [1, 2, 4, 8, 16]])])
    assert_array_equal(found, [9, 18, 4])


@pytest.mark.parametrize("padding", ["%zero", "%s"], ids=["constant", "active"])
def test_a_negative_pad_that_is_never_reached(padding):
    text = f"""func.func @f(%x: tensor<2xf64>, %s: f64, %pads: i1) -> tensor<?xf64> {{
          %zero = arith.constant 0.0 : f64
          %low = arith.constant -1 : index
          %y = scf.if %pads -> tensor<?xf64> {{
            %padded = tensor.pad %x low[%low] high[1] {{
            ^bb0(%i: index):
              tensor.yield {padding} : f64
            }} : tensor<2xf64> to tensor<?xf64>
            scf.yield %padded : tensor<?xf64>
          }} else {{
            %same = tensor.cast %x : tensor<2xf64> to tensor<?xf64>
            scf.yield %same : tensor<?xf64>
          }}
          return %y : tensor<?xf64>
        }}"""
    function = Function.parse("skipped", text)
    inputs = [draw(2), 1, False, [3, 4]]
    calls = [(function.derivative("vjp"), inputs), (function.derivative("jvp"), [*inputs, 5])]
    for derivative, *_ in run_with_topos(calls, engine="interpreter"):
        assert_array_equal(derivative, [3, 4])


def counted_loop(counter, unsigned="", mark="", bounds=None):
    """Multiplies x by 2 + (i mod 7) for each i, with i taken as unsigned."""
    names = ("from", "to", "by")
    arguments = "" if bounds else "".join(f", %{name}: {counter}" for name in names)
    constants = zip(names, bounds, strict=True) if bounds else ()
    text = f"""func.func @f(%x: f64{arguments}) -> f64 {{
          {" ".join(f"%{name} = arith.constant {n} : {counter}" for name, n in constants)}
          %seven = arith.constant 7 : {counter}
          %two = arith.constant 2.0 : f64
          %y = scf.for {unsigned} %i = %from to %to step %by
              iter_args(%v = %x) -> f64 : {counter} {{
            %rest = arith.remui %i, %seven : {counter}
            %real = arith.uitofp %rest : {counter} to f64
            %factor = arith.addf %real, %two : f64
            %next = arith.mulf %v, %factor : f64
            scf.yield %next : f64
          }} {mark}
          return %y : f64
        }}"""
    name = f"{'checkpoint' if mark else 'loop'}.{'fixed' if bounds else 'given'}"
    return Function.parse(name, text)


@pytest.mark.parametrize(
    ("bits", "unsigned", "bounds"),
    [
        (8, "", (-100, 100, 50)),
        (8, "unsigned", (100, 250, 30)),
        (8, "unsigned", (0, 200, 200)),
        (64, "", (-(2**62) - 2**61, 2**62 + 2**61, 2**61)),
        (64, "", (2**62, -(2**63), 1)),
        (64, "unsigned", (2**62, 2**63 + 2**62, 2**61)),
        (64, "unsigned", (2**63, 5, 1)),
    ],
)
def test_trips_are_counted_without_overflow(bits, unsigned, bounds):
    expected = np.prod([2 + i % 2**bits % 7 for i in range(*bounds)])
    signed = [(n + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1) for n in bounds]
    calls = []
    for mark in ("", CHECKPOINT):
        for known, given in ((signed, []), (None, signed)):
            loop = counted_loop(f"i{bits}", unsigned, mark, known)
            calls.append((loop.derivative("vjp"), [3, *given, 1]))
    assert_array_equal(run_with_topos(calls), expected)


@pytest.mark.parametrize("mark", ["", CHECKPOINT], ids=["plain", "checkpoint"])
def test_a_step_of_zero_stays_an_error(mark):
    gradient = counted_loop("i32", mark=mark).derivative("vjp")
    with pytest.raises(ToolError, match="step"):
        run_with_topos([(gradient, [3, 0, 4, 0, 1])], engine="interpreter")


def test_a_while_loop_whose_counter_wraps_and_that_forwards_a_value_twice():
    text = """func.func @f(%x: f64, %n: i8) -> f64 {
          %c0 = arith.constant 0 : i8
          %by = arith.constant 100 : i8
          %y:3 = scf.while (%i = %c0, %v = %x) : (i8, f64) -> (i8, f64, f64) {
            %go = arith.cmpi slt, %i, %n : i8
            scf.condition(%go) %i, %v, %v : i8, f64, f64
          } do {
          ^bb0(%i: i8, %a: f64, %b: f64):
            %j = arith.addi %i, %by : i8
            %sum = arith.addf %a, %b : f64
            scf.yield %j, %sum : i8, f64
          }
          return %y#2 : f64
        }"""
    trips = next(n for n in range(256) if (100 * n + 128) % 256 - 128 >= 110)
    function = Function.parse("wraps", text)
    calls = [(function.derivative(mode), [3, 110, 1]) for mode in ("vjp", "jvp")]
    assert_array_equal(run_with_topos(calls), 2.0**trips)


@pytest.mark.parametrize(
    ("element", "integer", "x", "n"),
    [
        ("f64", "index", 1.5, 3),
        ("f64", "i8", 1.01, -128),
        ("f64", "i1", 2, -1),
        ("bf16", "i32", -1, 258),
        ("f16", "i32", 0.5, 100_000),
    ],
)
def test_integer_powers(element, integer, x, n):
    text = f"""func.func @f(%x: {element}, %n: {integer}) -> {element} {{
          %y = math.fpowi %x, %n : {element}, {integer}
          return %y : {element}
        }}"""
    function = Function.parse("power", text)
    found = run_with_topos([(function.derivative(mode), [x, n, 1]) for mode in ("vjp", "jvp")])
    assert_allclose(np.float64(found), n * float(x) ** (n - 1))


@pytest.mark.parametrize("dialect", ["topos", "math"])
def test_a_power_whose_predecessor_is_no_bf16(dialect):
    text = f"""func.func @f(%x: tensor<bf16>, %n: tensor<bf16>) -> tensor<bf16> {{
          %y = {dialect}.powf %x, %n : tensor<bf16>
          return %y : tensor<bf16>
        }}"""
    gradient = Function.parse("power", text).derivative("vjp", [0])
    [[found]] = run_with_topos([(gradient, [-1, 258, 1])])
    assert found == -258


def test_a_tangent_rounds_to_nearest_in_any_rounding_mode():
    text = """func.func @f(%x: f64) -> f32 {
          %y = arith.truncf %x downward : f64 to f32
          return %y : f32
        }"""
    [[found]] = run_with_topos([(Function.parse("down", text).derivative("jvp"), [1, 1 - 1e-12])])
    assert found == 1
