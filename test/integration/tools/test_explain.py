"""What `topos-run --explain` and `Lowered.explain` say about kernels."""

import inspect
import platform

import numpy as np
import pytest

import topos
from support import ToolError, tool


def explain(module, *flags):
    return tool("topos-run", "-", "--explain", *flags, stdin=module)


def layer(x, w):
    return topos.tanh(x @ w)


LOWERED = topos.jit(layer).lower(np.zeros((256, 128), np.float32), np.zeros((128, 64), np.float32))


def test_python_and_the_tool_say_the_same():
    module = LOWERED.as_text(debug_info=True)
    assert LOWERED.explain() == explain(module)
    assert LOWERED.explain(cores=64) == explain(module, "--cores=64") != LOWERED.explain(cores=1)


def test_a_kernel_has_its_line_tile_tasks_and_layout():
    _, kernel, *details = LOWERED.explain().splitlines()
    line = inspect.getsourcelines(layer)[1] + 1
    assert f"test_explain.py:{line}:" in kernel and kernel.endswith("contraction 256x64x128")
    assert [detail.split(":")[0].strip() for detail in details] == ["tile", "tasks", "layout"]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86 CPU")
def test_a_named_cpu_brings_its_registers_and_its_cache():
    assert LOWERED.explain(cpu="sapphirerapids", cores=48).startswith(
        "for sapphirerapids: 32 vector registers of 64 bytes, 2048 KiB of L2, 48 cores\n"
    )


def test_the_plan_is_for_the_threads_of_the_process():
    env = {"TOPOS_NUM_THREADS": "5"}
    assert ", 5 cores\n" in tool("topos-run", "-", "--explain", stdin=LOWERED.mlir, env=env)


def function(types, body, result=None):
    arguments = ", ".join(f"%{name}: {type}" for name, type in zip("xy", types, strict=False))
    result = result or types[0]
    return f"func.func @main({arguments}) -> {result} {{\n{body}\nreturn %r : {result}\n}}"


EXP = function(["tensor<?xf32>"], "%r = math.exp %x : tensor<?xf32>")


@pytest.mark.parametrize(
    ("module", "flags", "reason"),
    [
        (
            function(["tensor<0xf32>"], "%r = math.exp %x : tensor<0xf32>"),
            [],
            "tensor<0xf32> has an empty extent",
        ),
        (
            function(["tensor<64xi32>"] * 2, "%r = arith.divsi %x, %y : tensor<64xi32>"),
            [],
            "an integer division could trap in the unused lanes of a vector",
        ),
        (
            function(
                ["tensor<64xi32>"],
                "%t = arith.trunci %x : tensor<64xi32> to tensor<64xi24>\n"
                "%r = arith.extsi %t : tensor<64xi24> to tensor<64xi32>",
            ),
            [],
            "no vector holds elements of i24",
        ),
        (
            function(
                ["tensor<512xf32>"],
                "%r = topos.sum %x : tensor<512xf32> -> tensor<f32>",
                "tensor<f32>",
            ),
            ["--numerics=exact"],
            "exact numerics keep the order of the sum",
        ),
        (
            function(
                ["tensor<64x64xi32>"],
                "%r = linalg.matmul ins(%x, %x : tensor<64x64xi32>, tensor<64x64xi32>)"
                " outs(%x : tensor<64x64xi32>) -> tensor<64x64xi32>",
            ),
            [],
            "only products that are summed in f32 or f64 get register tiles",
        ),
    ],
)
def test_what_is_off_the_tuned_path_has_a_reason(module, flags, reason):
    assert f"  slow: {reason}\n" in explain(module, *flags)


def test_inputs_give_their_shapes_and_are_run():
    text = explain(EXP, "--input=16xf32=0")
    assert "<stdin>:2:6: map 16\n" in text and "slow" not in text
    assert text.endswith("16xf32=" + ",".join(["1"] * 16) + "\n")


@pytest.mark.parametrize(
    ("f", "array", "reason"),
    [
        (lambda a: a @ a, np.ones((64, 64), np.int32), "only products that are summed in f32"),
        (lambda a: a % 3, np.ones(64, np.float32), "a remainder of floats is computed lane by"),
    ],
)
def test_python_functions_have_reasons_too(f, array, reason):
    assert f"  slow: {reason}" in topos.jit(f).lower(array).explain()


def test_a_loop_shows_its_trips_and_its_kernels():
    def total(xs):
        return topos.scan(lambda sum, x: (sum + x, None), xs[0], xs)[0]

    def explain_rows(length):
        text = topos.jit(total).lower(np.ones((9, length), np.float32)).explain()
        return text.partition("loop of 9 trips, one trip after another\n")[2]

    short, long = explain_rows(16), explain_rows(1 << 18)
    assert short.startswith("  slow: no kernel in it has several tasks") and "slow" not in long
    assert short.index("map 16") < short.index("end of the loop")


@pytest.mark.parametrize("f", [lambda a: a[:, ::-1].T + 1, lambda a: a @ a[:, ::-1].T])
def test_a_reversed_axis_is_transposed_like_any_other(f):
    a = np.random.default_rng(0).integers(-9, 9, (203, 203)).astype(np.float32)
    text = topos.jit(f).lower(a).explain()
    assert "transposed" in text and "slow" not in text
    np.testing.assert_array_equal(topos.jit(f)(a), f(a))


def test_refusals():
    with pytest.raises(ToolError, match="needs 1 --input"):
        explain(EXP, "--bench")
    with pytest.raises(ToolError, match="--explain needs --engine=jit"):
        explain(EXP, "--engine=interpreter")
    with pytest.raises(ValueError, match="unknown CPU 'z80'"):
        LOWERED.explain(cpu="z80")
    with pytest.raises(ValueError, match="cores must be a positive count"):
        LOWERED.explain(cores=0)
