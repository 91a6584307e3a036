"""Libraries that serve all sizes."""

import ctypes
import os
import random
import re
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from dynamic.builder import is_dynamic
from dynamic.generator import generate
from embedding.host import SIZE_MAX, CallError, Function, pointers
from support import SOURCE, ToolError, command, setting, tool
from support.seeds import parametrize_seeds
from upstream.checks import list_batches

MODULE = (Path(__file__).parent / "Inputs/extents.mlir").read_text()
MATMUL = (SOURCE / "benchmarks/matmul_linalg.mlir").read_text()
MLP = (SOURCE / "benchmarks/mlp_linalg.mlir").read_text()
W = np.random.default_rng(0).standard_normal((3, 40), np.float32) / 4


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def export(entry, *flags, module=MODULE, output="m.o"):
    flags += (f"--entry={entry}", "--prefix=m_", "-o", output, "--header=m.h")
    tool("topos-compile", "-", *flags, stdin=module)


def load(entry, *flags, module=MODULE, output="m.o"):
    export(entry, *flags, module=module, output=output)
    return Function(output, f"m_{entry}")


def declaration(entry):
    """Each parameter of the function but the context, with its comment."""
    text = re.search(rf"int m_{entry}\(\n(.*?)\n +const topos_c", Path("m.h").read_text(), re.S)
    return [line.strip() for line in text[1].splitlines()]


def assert_equal(found, wanted):
    for one, other in zip(found, wanted, strict=True):
        np.testing.assert_array_equal(one, other, strict=True)


def test_a_product_of_any_sizes():
    multiply, generator = load("main", module=MATMUL), np.random.default_rng(0)
    for m, k, n in [(37, 101, 250), (1, 1, 1), (0, 3, 2), (2, 0, 3), (3, 2, 0), (530, 2100, 70)]:
        a, b = (generator.integers(-3, 4, shape).astype(np.float32) for shape in ((m, k), (k, n)))
        assert_equal(multiply([m, k, k, n], a, b, threads=3), [a @ b])
    # The product is computed in the caller's buffer, so it takes no workspace.
    assert multiply.workspace_size([9999] * 4, 1) == multiply.workspace_size([0] * 4, 1)

    with pytest.raises(CallError, match=r"^1: .* argument 1, and axis 1 of argument 0 has 4$"):
        multiply.shape([3, 4, 5, 2], 2)
    assert multiply.workspace_size([3, 4, 5, 2], 1) == SIZE_MAX


def test_an_input_leaves_some_extents_open():
    multiply = load("main", "--input=?x3xf32", "--input=3x2xf32", module=MATMUL)
    assert declaration("main") == [
        "int64_t arg0_dim0,",
        "const float *arg0, /* f32[arg0_dim0, 3] */",
        "const float *arg1, /* 3x2xf32 */",
        "float *result0, /* f32[arg0_dim0, 2] */",
    ]
    a, b = np.arange(15, dtype=np.float32).reshape(5, 3), W[:, :2].round()
    assert_equal(multiply([5], a, b), [a @ b])


@pytest.mark.parametrize("batch", [0, 1, 37, 5000])
def test_a_donated_argument_and_a_reshaped_result(batch):
    layer = load("layer")
    total, x = np.random.default_rng(batch).standard_normal((2, batch, 3), np.float32)
    hidden = np.tanh(x.astype(np.float64) @ W)
    updated, row = layer([batch], W, total, x)
    np.testing.assert_allclose(updated, total + hidden @ W.T, atol=1e-5)
    np.testing.assert_allclose(row, hidden.ravel(), atol=1e-6)
    assert layer.allocations == 0


def test_the_header_and_the_table_give_the_shapes():
    layer = load("layer", "--entry=tails")
    assert declaration("layer") == [
        "int64_t batch,",
        "const float *w, /* 3x40xf32 */",
        "float *total, /* f32[batch, 3], updated in place */",
        "const float *x, /* f32[batch, 3] */",
        "float *result1, /* f32[batch * 40] */",
    ]
    assert declaration("tails")[2:] == [
        "float *result0, /* f32[n - 1] */",
        "float *result1, /* f32[?] */",
    ]
    table = [(info.shape[: info.rank], info.bytes) for info in layer.buffers]
    assert table == [([3, 40], 480), ([-1, 3], 0), ([-1, 3], 0), ([-1], 0)]
    shapes = [layer.shape([7], buffer) for buffer in range(4)]
    assert shapes == [((3, 40), 480), ((7, 3), 84), ((7, 3), 84), ((280,), 1120)]


def test_results_that_are_views():
    tails, outer = load("tails"), load("outer", output="outer.o")
    for n in (1, 2, 9):
        x, y = np.arange(n, dtype=np.float32), np.float32([[2, 3, 5]])
        assert_equal(tails([n], x), [x[1:], x[2:]])
        assert_equal(outer([n, 3], x[:, None], y), [np.outer(x, y).ravel(), np.outer(x, y)])
        assert tails.allocations == outer.allocations == 0
    with pytest.raises(CallError, match=r"^1: .*'tensor.extract_slice' op"):
        tails.shape([0], 1)


def test_results_of_branches_and_loops():
    paths = load("paths")
    for n, count in [(5, 0), (0, 2), (70, 3)]:
        x = np.arange(n, dtype=np.float32)
        wanted = [-x if count else x, x * (count + 1), x * 2**count, x]
        assert_equal(paths([n], x, count), wanted)
        assert paths.allocations == 0


def test_a_loop_works_in_the_buffer_of_its_reshaped_result():
    multiples = load("multiples")
    for shape in [(0, 3), (1, 1), (37, 5)]:
        x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
        assert_equal(multiples(shape, x), [4 * x.ravel()])
        assert multiples.workspace_size(shape, 1) == multiples.allocations == 0


def test_a_loop_that_is_sure_to_run_gives_its_result_a_shape():
    module = """func.func @f(%x: tensor<?xf32>, %y: tensor<?xf32>, %n: index) -> tensor<?xf32> {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %last = scf.for %i = %c0 to END step %c1 iter_args(%z = %x) -> tensor<?xf32> {
        %next = arith.negf %y : tensor<?xf32>
        scf.yield %next : tensor<?xf32>
      }
      return %last : tensor<?xf32>
    }"""
    x, y = np.float32([1, 2]), np.float32([3, 4, 5])
    assert_equal(load("f", module=module.replace("END", "%c1"))([2, 3], x, y, 0), [-y])
    with pytest.raises(ToolError, match="depends on data"):
        export("f", module=module.replace("END", "%n"))


def test_the_jit_refuses_a_reshaped_result_whose_extent_overflows():
    module = """func.func @main(%m: index, %n: index) -> tensor<?xf32> {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %one = arith.constant 1.0 : f32
      %ones = tensor.splat %one[%m, %n] : tensor<?x?xf32>
      %sum = scf.for %i = %c0 to %m step %c1 iter_args(%y = %ones) -> tensor<?x?xf32> {
        %next = arith.addf %y, %y : tensor<?x?xf32>
        scf.yield %next : tensor<?x?xf32>
      }
      %row = tensor.collapse_shape %sum [[0, 1]] : tensor<?x?xf32> into tensor<?xf32>
      return %row : tensor<?xf32>
    }"""
    assert tool("topos-run", "-", *["--input=index=2"] * 2, stdin=module) == "4xf32=4,4,4,4\n"
    with pytest.raises(ToolError, match="overflows"):
        tool("topos-run", "-", *[f"--input=index={2**32}"] * 2, stdin=module)


def test_loops_keep_a_shape_that_a_check_gives_another_name():
    powers = load("powers")
    x, y = np.float32([1, 2, 3]), np.float32([5, 7, 11])
    assert_equal(powers([3], x, y, 4), [y * x**4] * 2)
    assert powers.allocations == 0


def test_a_step_allocates_only_without_a_workspace():
    step, generator = load("main", module=MLP), np.random.default_rng(0)
    shapes = [(784, 512), (512,), (512, 256), (256,), (256, 10), (10,)]
    parameters = [generator.standard_normal(shape, np.float32) / 20 for shape in shapes]
    for batch in (1, 37, 300):
        layer = x = generator.standard_normal((batch, 784), np.float32)
        labels = generator.integers(10, size=batch, dtype=np.int32)
        for w, b in zip(parameters[::2], parameters[1::2], strict=True):
            layer = np.maximum(logits := layer.astype(np.float64) @ w + b, 0)
        chances = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)

        results = step([batch, batch], *parameters, x, labels)
        assert step.allocations == 0
        assert results[0] == pytest.approx(-np.log(chances[range(batch), labels]).mean(), 1e-5)
        np.testing.assert_allclose(results[6], (chances - np.eye(10)[labels]).mean(0), atol=1e-6)
        assert_equal(step([batch, batch], *parameters, x, labels, threads=3), results)
    # By now the pool has its workers.
    step([batch, batch], *parameters, x, labels, threads=3)
    assert step.allocations == 0

    again = [np.empty_like(result) for result in results]
    arrays = pointers([*parameters, x, labels, *again])
    before = (counter := ctypes.c_int.in_dll(step.library, "allocations")).value
    step.invoke("_call", [batch, batch], arrays, threads=1)
    assert counter.value > before
    assert_equal(again, results)

    size = step.workspace_size([batch, batch], 1)
    assert size > step.workspace_size([37, 37], 1) + 4 * (batch - 37) * 512
    room = np.empty(size, np.uint8)
    fields = {"threads": 1, "workspace": room.ctypes.data, "workspace_size": size - 1}
    with pytest.raises(CallError, match=f"^3: workspace_size is below the {size} bytes"):
        step.invoke("_call", [batch, batch], arrays, **fields)


def test_wrong_extents_are_errors():
    outer = load("outer")
    for extents, message in [
        ([2, -1], "3: the extent 'arg1_dim1' is -1, which is negative"),
        ([2**62, 1], "3: the size of 'arg0' overflows"),
        ([2**31, 2**31], "3: the size of 'result0' overflows"),
        ([2**32, 2**32], "1: .* the extent of axis 0 overflows"),
    ]:
        assert outer.workspace_size(extents, 1) == SIZE_MAX
        with pytest.raises(CallError, match=message):
            outer.shape(extents, 0)
        with pytest.raises(CallError, match=message):
            outer.invoke("_call", extents, None)
    for buffer in (-1, 4):
        with pytest.raises(CallError, match=f"3: there is no buffer {buffer}"):
            outer.shape([1, 1], buffer)


def test_buffers_are_checked_at_the_size_of_the_call():
    layer, memory = load("layer"), np.zeros(1000, np.float32)
    arrays = [W, memory[:6], memory[6:], memory[100:]]
    layer.invoke("_call", [2], pointers(arrays))
    with pytest.raises(CallError, match="3: 'x' overlaps 'total'"):
        layer.invoke("_call", [3], pointers(arrays))
    with pytest.raises(CallError, match="3: 'result1' is null"):
        layer.invoke("_call", [1], pointers([*arrays[:3], memory[:0]]))
    with pytest.raises(CallError, match="3: 'result1' is not aligned"):
        layer.invoke("_call", [1], pointers([*arrays[:3], memory.view(np.uint8)[401:]]))


def test_weights_are_initialized_and_loaded_without_extents():
    save_file({"w": W}, "first")
    save_file({"w": -W}, "second")
    layer, w = load("layer", "--parameters=first"), np.zeros_like(W)
    arrays = pointers([w, *[w[:0]] * 3])
    assert layer.library.m_layer_init(arrays) == 0
    assert_equal([w], [W])
    layer.invoke("_load", [], arrays, b"second")
    assert_equal([w], [-W])


def test_any_name_of_an_extent_is_plain_text_in_the_header():
    names = ["int", "*/ #error", "threads", "shape", "context", "arg0", "é", "int"]
    quoted = ", ".join(f'"{name}"' for name in names)
    module = f"func.func @f(%x: tensor<{'?x' * 8}f32> {{topos.extents = [{quoted}]}}) {{ return }}"
    export("f", module=module)
    expected = ["arg_int", "error", "threads2", "shape2", "context2", "arg02", "arg_"]
    assert declaration("f")[:-1] == [f"int64_t {name}," for name in expected]
    for language, standard in (("c", "c99"), ("c++", "c++11")):
        flags = ["-x", language, f"-std={standard}", "-Wall", "-Werror", "-pedantic"]
        command(setting("cc"), *flags, "-fsyntax-only", "m.h")


@pytest.mark.parametrize("target", ["x86_64-linux-gnu", "aarch64-linux-gnu"])
def test_it_needs_only_the_c_library(target):
    export("main", f"--target={target}", module=MLP)
    needed = command(Path(setting("llvm_tools"), "llvm-nm"), "-u", "-j", "m.o").split()
    libc = ctypes.CDLL("libm.so.6")
    # That one is in the static part of glibc.
    assert [name for name in needed if not hasattr(libc, name)] == ["pthread_atfork"]


def test_the_jit_checks_that_extents_of_one_name_are_equal():
    module = """func.func @main(%x: tensor<?xf32> {topos.extents = ["n"]},
                                %y: tensor<2x?xf32> {topos.extents = ["", "n"]}) { return }"""
    tool("topos-run", "-", "--dynamic", "--input=3xf32=0", "--input=2x3xf32=0", stdin=module)
    with pytest.raises(ToolError, match=r"extent 4 .* argument 1, and axis 0 of argument 0 has 3"):
        tool("topos-run", "-", "--dynamic", "--input=3xf32=0", "--input=2x4xf32=0", stdin=module)
    with pytest.raises(ToolError, match=r"extent 4 differs .* which is 3"):
        tool("topos-run", "-", "--input=3xf32=0", "--input=2x4xf32=0", stdin=module)


WRONG_EXPORTS = {
    "the shape of result 0 of @head depends on data": (MODULE, "head"),
    r"argument 0 \('w'\) of @f is \?xf32, but a checkpoint fills it": (
        'func.func @f(%w: tensor<?xf32> {topos.parameter = "w"}) { return }',
        "f",
    ),
    "both need the C name 'm_f_shape'": (
        "func.func @f(%x: tensor<?xf32>) { return } func.func @f_shape() { return }",
        "f,f_shape",
    ),
    r"1 of them generic, but got 0 input .* --input=\?x784xf32": (
        "func.func @f(%x: tensor<*xf32>) { return }",
        "f",
    ),
}


@pytest.mark.parametrize("message", WRONG_EXPORTS)
def test_wrong_exports_leave_no_file(message):
    module, entry = WRONG_EXPORTS[message]
    with pytest.raises(ToolError, match=message):
        export(entry, module=module)
    assert os.listdir() == []


def pytest_generate_tests(metafunc):
    parametrize_seeds(metafunc, 40, list_batches, 1000)


@pytest.mark.soak
def test_random_programs(seeds):
    for seed in seeds:
        program, chooser = generate(seed), random.Random(seed)
        function = load("main", module=program.text, output=f"{seed}.o")
        for has_zero in (True, False, False):
            values = program.draw_extents(chooser, has_zero=has_zero)
            inputs = program.draw_inputs(values, np.random.default_rng(seed))
            extents = [
                size
                for x, array in zip(program.arguments, inputs, strict=True)
                for axis, size in zip(x.axes, array.shape, strict=True)
                if is_dynamic(axis)
            ]
            assert_equal(function(extents, *inputs), program.evaluate(values, inputs))
            # Nothing tells of some of these loops that they keep the shape of what they carry.
            assert function.allocations == 0 or "iter_args" in program.text, seed
