"""Derivatives of functions whose arguments and results are buffers, against formulas."""

import re

import numpy as np
import pytest

import support

from .programs import STOCK_PASSES, stock_tool

each_engine = pytest.mark.parametrize("engine", ["interpreter", "jit"])

RNG = np.random.default_rng(0)
A, X, Y = RNG.uniform(-1, 1, (3, 4)), RNG.uniform(-1, 1, 4), RNG.uniform(-1, 1, 3)
DA, DX, DY = (RNG.uniform(-1, 1, value.shape) for value in (A, X, Y))

# y = sin(y + A x), as a C compiler would write it.
UPDATE = """
func.func @f(%a: memref<?x?xf64>, %x: memref<?xf64>, %y: memref<?xf64>) {
  %c0 = arith.constant 0 : index
  %m = memref.dim %y, %c0 : memref<?xf64>
  %n = memref.dim %x, %c0 : memref<?xf64>
  affine.for %i = 0 to %m {
    affine.for %j = 0 to %n {
      %u = affine.load %a[%i, %j] : memref<?x?xf64>
      %v = affine.load %x[%j] : memref<?xf64>
      %old = affine.load %y[%i] : memref<?xf64>
      %p = arith.mulf %u, %v : f64
      %new = arith.addf %old, %p : f64
      affine.store %new, %y[%i] : memref<?xf64>
    }
    %z = affine.load %y[%i] : memref<?xf64>
    %s = math.sin %z : f64
    affine.store %s, %y[%i] : memref<?xf64>
  }
  return
}"""

# The sum of the cubes, which it leaves as squares.
CUBES = """
func.func @f(%x: memref<4xf64>, %scale: f64) -> f64 {
  %zero = arith.constant 0.0 : f64
  %total = affine.for %i = 0 to 4 iter_args(%sum = %zero) -> f64 {
    %v = affine.load %x[%i] : memref<4xf64>
    %square = arith.mulf %v, %v : f64
    affine.store %square, %x[%i] : memref<4xf64>
    %cube = arith.mulf %square, %v : f64
    %next = arith.addf %sum, %cube : f64
    affine.yield %next : f64
  }
  %y = arith.mulf %total, %scale : f64
  return %y : f64
}"""


def derive(module, options):
    return support.opt(module, f"--topos-autodiff={options}")


def assert_all_close(actual, expected):
    assert len(actual) == len(expected)
    for found, wanted in zip(actual, expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-13, atol=1e-15)


def expect_vjp():
    """The new y, and then the three gradient buffers."""
    g = DY * np.cos(Y + A @ X)
    return [np.sin(Y + A @ X), DA + np.outer(g, X), DX + g @ A, g]


@each_engine
def test_a_written_buffer_turns_its_seed_into_its_gradient(engine):
    module = derive(UPDATE, "func=f mode=vjp")
    results = support.run(module, A, X, Y, DA, DX, DY, entry="f_vjp", engine=engine)
    assert_all_close(results, expect_vjp())


@each_engine
def test_a_tangent_buffer_follows_its_buffer(engine):
    module = derive(UPDATE, "func=f mode=jvp")
    results = support.run(module, A, X, Y, DA, DX, DY, entry="f_jvp", engine=engine)
    z = Y + A @ X
    assert_all_close(results, [np.sin(z), np.cos(z) * (DY + DA @ X + A @ DX)])


@each_engine
def test_the_halves_of_a_split_make_the_vjp(engine):
    module = derive(UPDATE, "func=f mode=split")
    *residuals, y = support.run(module, A, X, Y, entry="f_forward", engine=engine)
    gradients = support.run(module, *residuals, DA, DX, DY, entry="f_backward", engine=engine)
    assert_all_close([y, *gradients], expect_vjp())


@each_engine
def test_a_gradient_is_added_even_if_its_buffer_is_overwritten(engine):
    results = support.run(derive(CUBES, "func=f"), X, 2.0, DX, entry="f_grad", engine=engine)
    assert_all_close(results, [2 * np.sum(X**3), np.sum(X**3), X**2, DX + 6 * X**2])


@each_engine
def test_a_derivative_on_buffers_is_differentiated_again(engine):
    module = derive(derive(CUBES, "func=f wrt=0"), "func=f_grad wrt=0,2 mode=jvp")
    zeros = np.zeros(4)
    results = support.run(module, X, 2.0, zeros, DX, zeros, entry="f_grad_jvp", engine=engine)
    expected = [2 * np.sum(X**3), 6 * X**2 @ DX, X**2, 6 * X**2, 2 * X * DX, 12 * X * DX]
    assert_all_close(results, expected)


@each_engine
def test_requests_on_buffers_nest(engine):
    """The inner derivative's check of its buffers meets buffers that have become tensors."""
    module = f"""{UPDATE.replace("func.func", "func.func private")}
    !a = memref<?x?xf64>
    !v = memref<?xf64>
    func.func private @pull(%a: !a, %x: !v, %y: !v, %seed: !v, %dx: !v) {{
      %state = bufferization.clone %y : !v to !v
      %dy = bufferization.clone %seed : !v to !v
      topos.vjp @f(%a, %x, %state) wrt [1, 2] seeds(%dx, %dy) : (!a, !v, !v, !v, !v) -> ()
      return
    }}
    func.func @main(%a: !a, %x: !v, %y: !v, %seed: !v, %dx: !v, %v: !v, %hv: !v) {{
      topos.jvp @pull(%a, %x, %y, %seed, %dx) wrt [1, 4] tangents(%v, %hv)
          : (!a, !v, !v, !v, !v, !v, !v) -> ()
      return
    }}"""
    zeros, z = np.zeros(4), Y + A @ X
    results = support.run(module, A, X, Y, DY, zeros, DX, zeros, engine=engine)
    assert_all_close(results[-2:], [DY * np.cos(z) @ A, -DY * np.sin(z) * (A @ DX) @ A])


@each_engine
def test_a_grad_request_takes_its_gradient_buffers_after_the_arguments(engine):
    module = f"""{CUBES.replace("func.func", "func.func private")}
    func.func @main(%x: memref<4xf64>, %scale: f64, %dx: memref<4xf64>) -> f64 {{
      %y, %dscale = topos.grad @f(%x, %scale, %dx) wrt [0, 1]
          : (memref<4xf64>, f64, memref<4xf64>) -> (f64, f64)
      return %dscale : f64
    }}"""
    results = support.run(module, X, 2.0, DX, engine=engine)
    assert_all_close(results, [np.sum(X**3), X**2, DX + 6 * X**2])


@each_engine
def test_a_returned_buffer_has_a_seed_and_a_tangent(engine):
    module = """
    func.func @f(%x: memref<4xf64, strided<[?], offset: ?>>) -> memref<4xf64> {
      %y = memref.alloc() : memref<4xf64>
      linalg.exp ins(%x : memref<4xf64, strided<[?], offset: ?>>) outs(%y : memref<4xf64>)
      return %y : memref<4xf64>
    }"""
    results = support.run(derive(module, "func=f mode=vjp"), X, DX, X, entry="f_vjp", engine=engine)
    assert_all_close(results, [np.exp(X), X + DX * np.exp(X)])
    results = support.run(derive(module, "func=f mode=jvp"), X, DX, entry="f_jvp", engine=engine)
    assert_all_close(results, [np.exp(X), DX * np.exp(X)])


@each_engine
def test_a_global_keeps_what_the_function_leaves_in_it(engine):
    module = """
    memref.global "private" constant @weights : memref<2xf64> = dense<[2.0, 3.0]>
    memref.global "private" @state : memref<f64> = dense<5.0>
    func.func private @f(%x: f64) -> f64 {
      %state = memref.get_global @state : memref<f64>
      affine.for %i = 0 to 2 {
        %weights = memref.get_global @weights : memref<2xf64>
        %again = memref.get_global @state : memref<f64>
        %w = affine.load %weights[%i] : memref<2xf64>
        %old = affine.load %again[] : memref<f64>
        %p = arith.mulf %old, %x : f64
        %new = arith.addf %p, %w : f64
        affine.store %new, %state[] : memref<f64>
      }
      %y = affine.load %state[] : memref<f64>
      return %y : f64
    }
    func.func @main(%x: f64) -> (f64, f64) {
      %y, %dx = topos.grad @f(%x) wrt [0] : (f64) -> (f64, f64)
      %state = memref.get_global @state : memref<f64>
      %left = memref.load %state[] : memref<f64>
      return %left, %dx : f64, f64
    }"""
    assert_all_close(support.run(module, 7.0, engine=engine), [5 * 49 + 2 * 7 + 3, 10 * 7 + 2])


def call_on_windows(first, second):
    """Gives UPDATE's derivative two windows of one buffer as x and y."""
    window = "memref<?xf64, strided<[1], offset: ?>>"
    module = f"""{UPDATE.replace("memref<?xf64>", window).replace("func.func", "func.func private")}
    !a = memref<?x?xf64>
    !w = {window}
    func.func @main(%a: !a, %all: memref<?xf64>, %i: index, %j: index, %dy: !w) {{
      %m = arith.constant 3 : index
      %n = arith.constant 4 : index
      %x = memref.subview %all[%i] [%n] [1] : memref<?xf64> to !w
      %y = memref.subview %all[%j] [%m] [1] : memref<?xf64> to !w
      topos.vjp @f(%a, %x, %y) wrt [2] seeds(%dy) : (!a, !w, !w, !w) -> ()
      return
    }}"""
    return module, A, np.concatenate([X, Y]), first, second, DY


@each_engine
def test_arguments_may_touch_but_not_overlap(engine):
    results = support.run(*call_on_windows(0, 4), engine=engine)
    assert_all_close(results[-1:], [DY * np.cos(Y + A @ X)])
    for places in (0, 3), (2, 0), (1, 1):
        with pytest.raises(support.ToolError, match="argument 1 and argument 2 overlap"):
            support.run(*call_on_windows(*places), engine=engine)


@each_engine
def test_one_buffer_that_is_only_read_may_be_passed_twice(engine):
    module = """
    !v = memref<f64>
    func.func private @f(%a: !v, %b: !v) -> f64 {
      %u = memref.load %a[] : !v
      %v = memref.load %b[] : !v
      %s = math.sin %v : f64
      %y = arith.mulf %u, %s : f64
      return %y : f64
    }
    func.func @main(%x: !v, %dx: !v) -> f64 {
      %y = topos.grad @f(%x, %x, %dx, %dx) wrt [0, 1] : (!v, !v, !v, !v) -> f64
      return %y : f64
    }"""
    results = support.run(module, 2.0, 0.0, engine=engine)
    assert_all_close(results[-1:], [np.sin(2) + 2 * np.cos(2)])


@each_engine
def test_a_detached_load_passes_no_derivative(engine):
    module = """
    func.func @f(%x: f64) -> f64 {
      %cell = memref.alloca() : memref<f64>
      affine.store %x, %cell[] : memref<f64>
      %a = affine.load %cell[] {topos.detached} : memref<f64>
      %b = affine.load %cell[] : memref<f64>
      %y = arith.mulf %a, %b : f64
      return %y : f64
    }"""
    assert support.run(derive(module, "func=f"), 3.0, entry="f_grad", engine=engine) == [9, 3]


BRANCH = """
func.func @f(%x: tensor<4xf64>, %c: i1) -> tensor<4xf64> {
  %y = scf.if %c -> tensor<4xf64> {
    %new = tensor.empty() : tensor<4xf64>
    %t = linalg.tanh ins(%x : tensor<4xf64>) outs(%new : tensor<4xf64>) -> tensor<4xf64>
    scf.yield %t : tensor<4xf64>
  } else {
    scf.yield %x : tensor<4xf64>
  }
  return %y : tensor<4xf64>
}"""


def bufferize(module):
    options = "bufferize-function-boundaries function-boundary-type-conversion=identity-layout-map"
    return stock_tool("mlir-opt", f"--one-shot-bufferize={options}", stdin=module)


@each_engine
@pytest.mark.parametrize("taken", [True, False])
def test_a_returned_buffer_may_be_an_argument(engine, taken):
    module = derive(bufferize(BRANCH), "func=f mode=vjp")
    y, *_, dx = support.run(module, X, taken, DX, np.zeros(4), entry="f_vjp", engine=engine)
    assert_all_close([y, dx], [np.tanh(X), DX / np.cosh(X) ** 2] if taken else [X, DX])


@each_engine
def test_a_constant_that_is_returned_is_not_written(engine):
    module = """
    memref.global "private" constant @default : memref<2xf64> = dense<[2.0, 3.0]>
    func.func @f(%x: f64, %c: i1) -> memref<2xf64> {
      %default = memref.get_global @default : memref<2xf64>
      %own = memref.alloc() : memref<2xf64>
      linalg.fill ins(%x : f64) outs(%own : memref<2xf64>)
      %y = arith.select %c, %default, %own : memref<2xf64>
      return %y : memref<2xf64>
    }"""
    module = derive(module, "func=f mode=vjp")
    results = support.run(module, 5.0, True, np.ones(2), entry="f_vjp", engine=engine)
    assert_all_close(results, [[2, 3], 0])


@each_engine
def test_a_loop_may_swap_two_arguments(engine):
    module = """
    !v = memref<4xf64>
    func.func @f(%a: !v, %b: !v) {
      %last:2 = affine.for %t = 0 to 3 iter_args(%old = %a, %new = %b) -> (!v, !v) {
        linalg.square ins(%old : !v) outs(%new : !v)
        affine.yield %new, %old : !v, !v
      }
      return
    }"""
    module = derive(module, "func=f mode=vjp")
    results = support.run(module, X, X, DX, np.ones(4), entry="f_vjp", engine=engine)
    assert_all_close(results, [X**4, X**8, 4 * X**3 * DX + 8 * X**7, np.zeros(4)])


POINTER = """
func.func @f(%x: memref<f64>) -> f64 {
  %pointer = memref.alloca() : memref<memref<f64>>
  memref.store %x, %pointer[] : memref<memref<f64>>
  %y = memref.alloca_scope -> f64 {
    %p = memref.load %pointer[] : memref<memref<f64>>
    %v = memref.load %p[] : memref<f64>
    %s = math.sin %v : f64
    memref.alloca_scope.return %s : f64
  }
  return %y : f64
}"""


@each_engine
def test_a_pointer_is_followed_through_its_variable(engine):
    results = support.run(derive(POINTER, "func=f"), 2.0, 0.0, entry="f_grad", engine=engine)
    assert_all_close(results, [np.sin(2), np.cos(2)])


def test_a_buffer_of_buffers_is_not_compiled():
    with pytest.raises(support.ToolError, match="it stores a buffer in another"):
        support.run(POINTER, 2.0, entry="f")


@each_engine
def test_a_checkpoint_may_write_indices_and_a_log(engine):
    module = """
    func.func @f(%x: memref<4xf64>, %next: memref<i64>, %log: memref<3xf64>) -> f64 {
      %one = arith.constant 1 : i64
      %start = arith.constant 1.0 : f64
      %y = affine.for %t = 0 to 3 iter_args(%product = %start) -> f64 {
        %count = affine.load %next[] : memref<i64>
        %i = arith.index_cast %count : i64 to index
        %v = memref.load %x[%i] : memref<4xf64>
        %more = arith.addi %count, %one : i64
        affine.store %more, %next[] : memref<i64>
        affine.store %v, %log[%t] : memref<3xf64>
        %p = arith.mulf %product, %v : f64
        affine.yield %p : f64
      } {topos.checkpoint}
      return %y : f64
    }"""
    module = derive(module, "func=f wrt=0")
    results = support.run(module, X, 1, Y, np.zeros(4), entry="f_grad", engine=engine)
    product = np.prod(X[1:])
    assert_all_close(results, [product, 4, X[1:], [0, *(product / X[1:])]])


@each_engine
def test_a_clone_of_a_promoted_buffer_may_stay_in_memory(engine):
    module = """
    func.func private @peek(%cell: memref<f64>) -> f64 {
      %v = memref.load %cell[] : memref<f64>
      return %v : f64
    }
    func.func @f(%x: f64, %scale: f64) -> f64 {
      %cell = memref.alloca() : memref<f64>
      memref.store %scale, %cell[] : memref<f64>
      %copy = bufferization.clone %cell : memref<f64> to memref<f64>
      %k = call @peek(%copy) {topos.detached} : (memref<f64>) -> f64
      memref.store %x, %cell[] : memref<f64>
      %v = memref.load %cell[] : memref<f64>
      %y = arith.mulf %v, %k : f64
      return %y : f64
    }"""
    module = derive(module, "func=f wrt=0")
    assert support.run(module, 2.0, 3.0, entry="f_grad", engine=engine) == [6, 3]


SCALED = """
!t = tensor<4xf64>
!v = memref<4xf64>
func.func private @f(%x: !t, %w: !v) -> !t {
  %given = bufferization.to_buffer %x : !t to !v
  %out = memref.alloc() : !v
  linalg.mul ins(%given, %w : !v, !v) outs(%out : !v)
  %y = bufferization.to_tensor %out restrict : !v to !t
  return %y : !t
}"""


@each_engine
def test_the_caller_may_write_a_buffer_before_it_uses_a_gradient(engine):
    module = f"""{SCALED}
    func.func @main(%x: !t, %w: !v) -> !t {{
      %y, %dx = topos.vjp @f(%x, %w) wrt [0] seeds(%x) : (!t, !v, !t) -> (!t, !t)
      %zero = arith.constant 0.0 : f64
      affine.store %zero, %w[0] : !v
      %sum = arith.addf %dx, %x : !t
      return %sum : !t
    }}"""
    assert_all_close(support.run(module, X, DX, engine=engine)[:1], [X * DX + X])


def test_a_residual_is_not_the_buffer_of_the_caller():
    module = bufferize(
        stock_tool(
            "mlir-opt",
            "--convert-elementwise-to-linalg",
            stdin=derive(SCALED, "func=f mode=split wrt=0"),
        )
    )
    returned = re.search(r"@f_forward.*?return (.*?) :", module, re.S)[1]
    assert returned.count("%") == 2
    assert "%arg1" not in returned


def test_stock_tools_lower_a_derivative_on_buffers():
    module = derive(UPDATE, "func=f mode=vjp")
    assert "llvm.func @f_vjp" in stock_tool("mlir-opt", *STOCK_PASSES, stdin=module)
