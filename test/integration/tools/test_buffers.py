"""Entries that take and return memrefs."""

import numpy as np
import pytest

from support import ToolError, command, opt, run, tool

ENGINES = ["jit", "interpreter"]
X = np.arange(6, dtype=np.float32).reshape(2, 3)
Y = 10 * X[::-1] + 1


def accumulate(type):
    """Adds x to y, and returns the old y[1, 0]."""
    return f"""
    #same = affine_map<(i, j) -> (i, j)>
    func.func @step(%x: {type}, %y: {type}) -> f32 {{
      %0 = arith.constant 0 : index
      %1 = arith.constant 1 : index
      %old = memref.load %y[%1, %0] : {type}
      linalg.generic {{indexing_maps = [#same, #same], iterator_types = ["parallel", "parallel"]}}
          ins(%x : {type}) outs(%y : {type}) {{
      ^bb0(%a: f32, %b: f32):
        %sum = arith.addf %a, %b : f32
        linalg.yield %sum : f32
      }}
      return %old : f32
    }}"""


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    "type",
    [
        "2x3xf32",
        "?x?xf32",
        "?x3xf32, strided<[?, ?], offset: ?>",
        "2x3xf32, strided<[8, 2], offset: 5>",
        "?x?xf32, strided<[1, ?]>",
        "2x?xf32, strided<[?, -1], offset: ?>",
        "2x3xf32, affine_map<(i, j) -> (i + 2 * j)>",
    ],
)
def test_a_written_buffer_follows_the_results(type, engine):
    old, y = run(accumulate(f"memref<{type}>"), X, Y, engine=engine)
    assert old == Y[1, 0]
    np.testing.assert_array_equal(y, X + Y, strict=True)


@pytest.mark.parametrize("engine", ENGINES)
def test_rank_zero_no_rank_and_no_elements(engine):
    module = """
    !strided = memref<?x2xf32, strided<[4, 2]>>
    func.func @main(%cell: memref<i64>, %any: memref<*xf32>, %none: !strided) {
      %rank = memref.rank %any : memref<*xf32>
      %wide = arith.index_cast %rank : index to i64
      memref.store %wide, %cell[] : memref<i64>
      memref.copy %none, %none : !strided to !strided
      return
    }"""
    cell, none = run(module, np.int64(7), X, np.zeros((0, 2), np.float32), engine=engine)
    assert cell == 2 and none.shape == (0, 2)


@pytest.mark.parametrize("engine", ENGINES)
def test_results_may_be_views_or_new(engine):
    module = """
    !column = memref<2xf32, strided<[3], offset: 1>>
    func.func @main(%x: memref<2x3xf32>, %n: index) -> (!column, memref<?xf32>, memref<2x3xf32>) {
      %column = memref.subview %x[0, 1] [2, 1] [1, 1] : memref<2x3xf32> to !column
      %new = memref.alloc(%n) : memref<?xf32>
      %seven = arith.constant 7.0 : f32
      linalg.fill ins(%seven : f32) outs(%new : memref<?xf32>)
      return %column, %new, %x : !column, memref<?xf32>, memref<2x3xf32>
    }"""
    results = run(module, X, np.int64(3), engine=engine)
    assert [result.tolist() for result in results] == [[1, 4], [7, 7, 7], X.tolist()]


@pytest.mark.parametrize("engine", ENGINES)
def test_writes_are_found_through_views_branches_and_calls(engine):
    module = """
    !m = memref<2xf32>
    !cell = memref<f32, strided<[], offset: 1>>
    func.func private @move(%from: !m, %to: !m) {
      %a = memref.subview %from[1] [1] [1] : !m to !cell
      %b = memref.subview %to[1] [1] [1] : !m to !cell
      memref.copy %a, %b : !cell to !cell
      return
    }
    func.func @main(%a: !m, %read: !m, %b: !m, %unused: !m, %first: i1) {
      cf.cond_br %first, ^go(%a : !m), ^go(%b : !m)
    ^go(%to: !m):
      call @move(%read, %to) : (!m, !m) -> ()
      return
    }"""
    flags = [f"--input=2xf32={value}" for value in (1, 2, 3, 4)]
    output = tool("topos-run", "-", *flags, "--input=i1=0", f"--engine={engine}", stdin=module)
    assert output == "2xf32=1,1\n2xf32=3,2\n"


@pytest.mark.parametrize("engine", ENGINES)
def test_a_derivative_gives_only_the_buffers_that_it_writes(engine):
    module = opt(accumulate("memref<?x?xf32>"), "--topos-autodiff=func=step wrt=1")
    old, y, dy = run(module, X, Y, np.zeros_like(Y), entry="step_grad", engine=engine)
    assert old == Y[1, 0] and y.tolist() == (X + Y).tolist()
    assert dy.tolist() == [[0, 0, 0], [1, 0, 0]]


def test_reports_start_from_the_inputs_each_time():
    flags = ["--input=2x3xf32=1", "--input=2x3xf32=2", "--numerics=exact"]
    flags += ["--check", "--check-passes", "--bench"]
    output = tool("topos-run", "-", *flags, stdin=accumulate("memref<?x3xf32>"))
    assert output.startswith("f32=2\n2x3xf32=3,3,3,3,3,3\nchecked_passes: ")
    assert "largest_difference: 0\n" in output


@pytest.mark.parametrize(
    ("type", "message"),
    [
        ("3x3xf32", "argument 0 of @step must be 3x3xf32, but got 2x3xf32"),
        ("?x?xf32, strided<[2, 1]>", "its strides make elements overlap"),
        ("2x3xf32, strided<[-3, 1]>", "lead outside any buffer"),
        ("2x3xf32, affine_map<(i, j) -> (i, j floordiv 2, j mod 2)>", "needs a strided layout"),
        ("2x3xf32, 1", "the default memory space"),
    ],
)
def test_what_cannot_be_passed(type, message):
    with pytest.raises(ToolError, match=message):
        run(accumulate(f"memref<{type}>"), X, Y)


def test_an_argument_cannot_be_freed():
    module = "func.func @main(%x: memref<2x3xf32>) { memref.dealloc %x : memref<2x3xf32> return }"
    with pytest.raises(ToolError, match="frees argument 0, which belongs to the caller"):
        run(module, X)


def test_a_written_buffer_needs_an_output(tmp_path):
    flags = ["--input=2x3xf32=1", "--input=2x3xf32=2", "--output=y.npy"]
    with pytest.raises(ToolError, match="needs 2 --output, one per result and per memref"):
        tool("topos-run", "-", *flags, stdin=accumulate("memref<2x3xf32>"), cwd=tmp_path)


def test_an_exported_function_writes_the_callers_buffer(tmp_path):
    flags = ["--input=2x1xf32", "--input=2x1xf32", "-o", "step.a", "--header=step.h", "--prefix=a_"]
    tool("topos-compile", "-", *flags, stdin=accumulate("memref<?x?xf32>"), cwd=tmp_path)
    (tmp_path / "main.c").write_text("""
    #include "step.h"
    #include <stdio.h>
    int main(void) {
      const float x[2] = {1, 2};
      float y[2] = {10, 20}, old;
      int status = a_step(x, y, &old, NULL);
      printf("%d %g %g %g", status, y[0], y[1], old);
    }""")
    command("cc", "-Werror", "main.c", "step.a", "-lm", cwd=tmp_path)
    assert command(tmp_path / "a.out") == "0 11 22 20"


@pytest.mark.parametrize("engine", ENGINES)
def test_softmax_in_place_beside_an_undefined_value(engine):
    module = """
    func.func @main(%x: memref<?x3xf64>) {
      %cell = memref.alloca() : memref<f64>
      %unset = llvm.mlir.undef : f64
      memref.store %unset, %cell[] : memref<f64>
      linalg.softmax dimension(1) ins(%x : memref<?x3xf64>) outs(%x : memref<?x3xf64>)
      return
    }"""
    x = np.arange(6.0).reshape(2, 3) ** 2
    (y,) = run(module, x, engine=engine)
    np.testing.assert_allclose(y, np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-13)
