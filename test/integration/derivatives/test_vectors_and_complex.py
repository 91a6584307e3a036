"""What finite differences cannot show of vector and complex ops: ties, zeros and 16-bit sums."""

import numpy as np
import pytest

import support

from .programs import Function, run_with_topos

each_engine = pytest.mark.parametrize("engine", ["interpreter", "jit"])


def derive(text, mode, *inputs, engine):
    function = Function.parse("case", text).derivative(mode)
    return run_with_topos([(function, inputs)], engine=engine)[0]


def reduction(kind, start):
    return f"""func.func @f(%x: tensor<4xf32>, %s: f32) -> f32 {{
          %c0 = arith.constant 0 : index
          %lowest = arith.constant 0xFF800000 : f32
          %v = vector.transfer_read %x[%c0], %lowest : tensor<4xf32>, vector<4xf32>
          %y = vector.reduction <{kind}>, %v, {start} : vector<4xf32> into f32
          return %y : f32
        }}"""


@each_engine
@pytest.mark.parametrize(
    ("kind", "start", "x", "slopes"),
    [
        ("maximumf", "%s", [2, 1, 2, 2], [0.25, 0, 0.25, 0.25, 0.25]),
        ("maximumf", "%lowest", [-np.inf] * 4, [0.25, 0.25, 0.25, 0.25, 0]),
        ("maxnumf", "%s", [np.nan, 3, 3, 1], [0, 0.5, 0.5, 0, 0]),
        ("mul", "%s", [3, 0, 5, 1], [0, 30, 0, 0, 0]),
    ],
)
def test_ties_share_and_a_zero_factor_has_a_slope(engine, kind, start, x, slopes):
    text, direction = reduction(kind, start), [1, 2, 4, 8, 16]
    dx, ds = derive(text, "vjp", x, 2, 1, engine=engine)
    assert [*dx, ds] == slopes
    (tangent,) = derive(text, "jvp", x, 2, direction[:4], direction[4], engine=engine)
    assert tangent == np.dot(slopes, direction)


@each_engine
def test_a_broadcast_of_bf16_adds_up_in_f32(engine):
    """In bf16, a sum of ones stops at 256."""
    text = """func.func @f(%x: bf16) -> tensor<2x160xbf16> {
          %c0 = arith.constant 0 : index
          %v = vector.broadcast %x : bf16 to vector<2x160xbf16>
          %e = tensor.empty() : tensor<2x160xbf16>
          %y = vector.transfer_write %v, %e[%c0, %c0] : vector<2x160xbf16>, tensor<2x160xbf16>
          return %y : tensor<2x160xbf16>
        }"""
    assert derive(text, "vjp", 1, np.ones((2, 160)), engine=engine) == [320]


@each_engine
def test_a_loop_adds_up_transfers_of_bf16_in_f32(engine):
    text = """func.func @f(%x: tensor<2xbf16>, %n: index) -> f32 {
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %pad = arith.constant 1.0 : bf16
          %zero = arith.constant 0.0 : f32
          %y = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %zero) -> f32 {
            %v = vector.transfer_read %x[%c0], %pad : tensor<2xbf16>, vector<3xbf16>
            %next = vector.contract {
                indexing_maps = [affine_map<(k) -> (k)>, affine_map<(k) -> (k)>,
                                 affine_map<(k) -> ()>],
                iterator_types = ["reduction"]}
                %v, %v, %sum : vector<3xbf16>, vector<3xbf16> into f32
            scf.yield %next : f32
          }
          return %y : f32
        }"""
    (dx,) = derive(text, "vjp", [1, 2], 512, 1, engine=engine)
    assert list(dx) == [1024, 2048]


def through_complex(body, element="f64"):
    """A function of two reals, whose `body` makes the real `%r` of the complex `%z`."""
    return f"""func.func @f(%x: {element}, %y: {element}) -> {element} {{
          %z = complex.create %x, %y : !z
          {body}
          return %r : {element}
        }}""".replace("!z", f"complex<{element}>")


@each_engine
@pytest.mark.parametrize(
    "body",
    [
        "%r = complex.abs %z : !z",
        "%r = complex.angle %z : !z",
        "%w = complex.sign %z : !z\n%r = complex.im %w : !z",
        "%n = arith.constant 0 : i32\n%w = complex.powi %z, %n : !z, i32\n%r = complex.re %w : !z",
        # The logarithm has no slope there, but is not chosen.
        """%w = complex.log %z : !z
           %zero = complex.constant [0.0, 0.0] : !z
           %is_zero = complex.eq %z, %zero : !z
           %chosen = arith.select %is_zero, %zero, %w : !z
           %r = complex.re %chosen : !z""",
    ],
)
def test_slopes_at_the_origin_are_zero(engine, body):
    assert derive(through_complex(body), "vjp", 0, 0, 1, engine=engine) == [0, 0]
    assert derive(through_complex(body), "jvp", 0, 0, 1, 1, engine=engine) == [0]


@each_engine
def test_a_complex_sum_of_f16_adds_up_in_f32(engine):
    """In f16, a sum of ones stops at 2048."""
    body = """%many = tensor.splat %z : tensor<3000x!z>
        %zero = arith.constant dense<(0.0, 0.0)> : tensor<!z>
        %sum = linalg.reduce {complex.add} ins(%many : tensor<3000x!z>) outs(%zero : tensor<!z>)
            dimensions = [0]
        %w = tensor.extract %sum[] : tensor<!z>
        %r = complex.im %w : !z"""
    assert derive(through_complex(body, "f16"), "vjp", 0, 0, 1, engine=engine) == [0, 3000]


def test_a_scalable_vector_is_refused():
    text = """func.func @f(%x: vector<[4]xf32>) -> f32 {
          %y = vector.reduction <add>, %x : vector<[4]xf32> into f32
          return %y : f32
        }"""
    with pytest.raises(support.ToolError, match=r"'vector\.reduction': it has a scalable vector"):
        support.opt(text, "--topos-autodiff=func=f")


@each_engine
def test_a_gather_from_a_buffer_runs_on_from_row_to_row(engine):
    """Upstream's vectorizer gives such distances, and bufferization keeps them."""
    text = """func.func @f(%x: tensor<2x3xf32>, %at: tensor<2xi32>) -> f32 {
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %none = arith.constant 0 : i32
          %all = arith.constant dense<true> : vector<2xi1>
          %zeros = arith.constant dense<0.0> : vector<2xf32>
          %buffer = bufferization.to_buffer %x : tensor<2x3xf32> to memref<2x3xf32>
          %distances = vector.transfer_read %at[%c0], %none : tensor<2xi32>, vector<2xi32>
          %v = vector.gather %buffer[%c0, %c1] [%distances], %all, %zeros
              : memref<2x3xf32>, vector<2xi32>, vector<2xi1>, vector<2xf32> into vector<2xf32>
          %y = vector.reduction <mul>, %v : vector<2xf32> into f32
          return %y : f32
        }"""
    x = np.float32([[2, 3, 5], [7, 11, 13]])
    assert support.run(text, x, np.int32([-1, 4]), engine=engine) == [2 * 13]
    [slopes] = derive(text, "vjp", x, [-1, 4], 1, engine=engine)
    assert slopes.tolist() == [[13, 0, 0], [0, 0, 2]]
    for outside in (-2, 5):
        with pytest.raises(support.ToolError, match=r"'vector\.gather' op \w+ -?\d+ is outside"):
            support.run(text, x, np.int32([0, outside]), engine=engine)
