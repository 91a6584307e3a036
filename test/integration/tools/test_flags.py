"""The command lines of the tools."""

import os
import re
import subprocess

import pytest

from support import BUILD, ToolError, cpu_features, tool

TOOLS = ["topos-opt", "topos-run", "topos-compile", "topos-lsp-server"]
MODULE = """
func.func @square(%x: tensor<*xf32>) -> tensor<*xf32> {
  %y = topos.mul %x, %x : tensor<*xf32>
  return %y : tensor<*xf32>
}
func.func @total(%x: tensor<?xf32>) -> tensor<f32> {
  %y = topos.sum %x : tensor<?xf32> -> tensor<f32>
  return %y : tensor<f32>
}
func.func @product(%x: tensor<64x64xf32>) -> (tensor<64x64xf32> {topos.in_place = 0}) {
  %y = topos.matmul %x, %x : tensor<64x64xf32>, tensor<64x64xf32> -> tensor<64x64xf32>
  return %y : tensor<64x64xf32>
}
func.func @scalars(%x: f64, %n: index, %b: i1) -> (i1, index, f64) {
  return %b, %n, %x : i1, index, f64
}
func.func @select(%i: tensor<1xi32>) -> tensor<1x3xf32> {
  %s = topos.selection %i vocab 3 : tensor<1xi32> -> !topos.selection<1x3>
  %y = topos.one_hot %s : !topos.selection<1x3> -> tensor<1x3xf32>
  return %y : tensor<1x3xf32>
}
func.func @vector(%x: vector<2xf32>) { return }
func.func private @declared()
func.func @dangling() { call @declared() : () -> () return }
"""
SQUARE = ["--entry=square", "--input=f32=3"]


def run(*flags, module=MODULE, **options):
    return tool("topos-run", "-", *flags, stdin=module, **options)


@pytest.mark.parametrize("name", TOOLS)
def test_help_version_and_unknown_flags(name):
    assert f"USAGE: {name}" in tool(name, "--help")
    assert re.fullmatch(rf"{name} \d+\.\d+\.\d+ \(MLIR 22\..*\)\n", tool(name, "--version"))
    with pytest.raises(ToolError, match="Unknown command line argument '--frobnicate'"):
        tool(name, "--frobnicate")


@pytest.mark.parametrize("command", [["topos-opt"], ["topos-run"], ["topos-compile", "-o", "m.o"]])
def test_wrong_source(command, tmp_path):
    with pytest.raises(ToolError, match=r"cannot read 'absent\.mlir': No such file"):
        tool(*command, "absent.mlir", cwd=tmp_path)
    with pytest.raises(ToolError, match="neither MLIR text nor MLIR bytecode"):
        tool(*command, "-", stdin=b"\x93NUMPY\1\0", cwd=tmp_path)
    with pytest.raises(ToolError, match=r"^<stdin>:2:3: error: .*'topos\.frob'"):
        tool(*command, "-", stdin="func.func @f() {\n  topos.frob\n}", cwd=tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("engine", ["--engine=jit", "--engine=interpreter"])
def test_engines(engine):
    assert run(engine, "--entry=square", "--input=1x2xf32=3,-4") == "1x2xf32=9,16\n"
    inputs = ["--input=f64=0.1", "--input=index=-5", "--input=i1=true"]
    assert run(engine, "--entry=scalars", *inputs) == "i1=1\ni64=-5\nf64=0.1\n"
    with pytest.raises(ToolError, match="41"):
        run(engine, "--entry=select", "--input=1xi32=41")


def test_default_entry():
    def constant(name, value):
        return f"func.func {name}() -> i8 {{ %0 = arith.constant {value} : i8 return %0 : i8 }}\n"

    assert run(module=constant("@other", 1) + constant("@main", 2)) == "i8=2\n"
    assert run(module=constant("private @other", 1) + constant("@only", 3)) == "i8=3\n"
    assert run("--entry=@exp", module=constant("private @exp", 4)) == "i8=4\n"


WRONG_FLAGS = {
    "no @main, so name the entry; the public functions are @square, @total": [],
    "no function @sqare; the public functions are @square": ["--entry=sqare"],
    "@declared has no body": ["--entry=declared"],
    "no library defines 'declared'": ["--entry=dangling"],
    "@square needs 1 --input, but got 0": ["--entry=square"],
    "@square needs 1 --input, but got 2": [*SQUARE, "--input=f32=1"],
    "@square needs 1 --output, one per result, but got 2": [*SQUARE, "--output=a", "--output=b"],
    "in --input=2xf32: 'x' is not a value of f32": ["--entry=square", "--input=2xf32=1,x"],
    "2xf32 needs 2 values or one": ["--entry=square", "--input=2xf32"],
    r"must be \?xf32, but got 2x2xf32": ["--entry=total", "--input=2x2xf32=1"],
    r"1xi32, but got 1xi64; .*astype\(numpy.int32\)": ["--entry=select", "--input=1xi64=0"],
    "is vector<2xf32>, but only floats and integers": ["--entry=vector", "--input=2xf32=0"],
    "cannot allocate 4000000000000000 bytes": ["--entry=total", f"--input={10**15}xf32=0"],
    "--threads=0: the thread count must be from 1 to 256": [*SQUARE, "--threads=0"],
    "--threads=9999": [*SQUARE, "--threads=9999"],
    "'many' value invalid": [*SQUARE, "--threads=many"],
    "--engine option: give jit or interpreter, not 'gpu'": [*SQUARE, "--engine=gpu"],
    "--numerics option: give fast or exact, not 'sloppy'": [*SQUARE, "--numerics=sloppy"],
    "needs a type, as in --input=f32=3": ["--entry=square", "--input=3"],
    "pentium9": [*SQUARE, "--cpu=pentium9"],
    "--profile needs --engine=jit": [*SQUARE, "--profile", "--engine=interpreter"],
    "cannot read 'absent'": [*SQUARE, "--parameters=absent"],
}


@pytest.mark.parametrize("message", WRONG_FLAGS)
def test_wrong_flags(message, tmp_path):
    with pytest.raises(ToolError, match=message):
        run(*WRONG_FLAGS[message], cwd=tmp_path)
    assert not list(tmp_path.iterdir())


def test_wrong_thread_count_in_the_environment():
    with pytest.raises(ToolError, match="TOPOS_NUM_THREADS=all"):
        run(*SQUARE, env={"TOPOS_NUM_THREADS": "all"})


@pytest.mark.skipif("sse2" not in cpu_features(), reason="names CPUs of x86-64")
def test_a_cpu_that_this_machine_is_not():
    # No CPU has both AMD's XOP and AVX-512.
    cpu = "skylake-avx512" if "xop" in cpu_features() else "bdver2"
    with pytest.raises(ToolError, match=f"cannot run code for the CPU '{cpu}': it lacks"):
        run(*SQUARE, f"--cpu={cpu}")


def test_check():
    flags = ["--entry=total", "--input=1000000xf32=0.1", "--check"]
    assert run(*flags, "--numerics=exact") == "f32=100958.34\nlargest_difference: 0\n"
    # The interpreter's running sum drifts, and the blocked one does not.
    report = re.search(
        r"largest_difference: (\S+) \(result 0, .*interpreter 100958.34", run(*flags)
    )
    assert float(report[1]) == pytest.approx(958.34, abs=1.5)


def test_check_passes_follows_a_donated_argument():
    flags = ["--entry=product", "--input=64x64xf32=1", "--numerics=exact", "--check-passes"]
    assert re.fullmatch(
        r"64x64xf32=\.\.\.\nchecked_passes: \d+ \(from symbol-dce to topos-group\)\n", run(*flags)
    )


def test_check_passes_starts_where_shapes_are_known():
    report = run("--entry=square", "--input=2xf32=2,3", "--check-passes")
    assert "2xf32=4,9\n" in report and "(from topos-infer-shapes to topos-group)" in report


def test_check_passes_lets_a_fast_sum_be_reordered():
    report = run("--entry=total", "--input=200000xf32=0.1", "--check-passes")
    assert "reordered_sums: topos-split-reductions (result 0, element 0: before" in report
    # No sum of ones rounds, so the same pass is held to the bits.
    report = run("--entry=total", "--input=200000xf32=1", "--check-passes")
    assert "reordered_sums" not in report and "to topos-group" in report


def test_check_passes_keeps_a_run_time_error():
    message = r"^topos-run: error: <stdin>:18:8: 'selection' op index 3 is outside \[0, 3\)"
    with pytest.raises(ToolError, match=message):
        run("--entry=select", "--input=1xi32=3", "--check-passes")


def test_check_passes_on_unsigned_integers():
    module = """func.func @main(%x: tensor<2xui8>) -> tensor<2xui8> {
      %y = topos.reshape %x shape [2] : tensor<2xui8> -> tensor<2xui8>
      return %y : tensor<2xui8>
    }"""
    report = tool("topos-run", "-", "--input=2xui8=1,255", "--check-passes", stdin=module)
    assert report.startswith("2xui8=1,255\nchecked_passes: ")


def test_bench_and_profile(tmp_path):
    (tmp_path / "m.mlir").write_text(MODULE)
    flags = ["--entry=product", "--input=64x64xf32=1", "--bench", "--profile"]
    report = tool("topos-run", "m.mlir", *flags, cwd=tmp_path)
    assert re.match(
        r"64x64xf32=\.\.\.\ncompile_ms: [\d.]+\nmedian_ms: [\d.]+\nworkspace_bytes: [1-9]\d*\n",
        report,
    )
    assert re.search(r"% +[\d.]+ +1  .*64x64x64.* m\.mlir:11:8", report)


def test_a_closed_pipe_is_an_error_and_not_a_signal():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        done = subprocess.run(
            [BUILD / "bin/topos-opt"], input=MODULE, stdout=pipe, stderr=subprocess.PIPE, text=True
        )
    assert (done.returncode, "Broken pipe" in done.stderr) == (1, True)


@pytest.mark.parametrize("engine", ["jit", "interpreter"])
def test_a_failed_check_shows_its_value(engine):
    module = """func.func @main(%n: i32, %least: i32) -> i32 {
      %holds = arith.cmpi sge, %n, %least : i32
      cf.assert %holds, "{} is not in {}"
      return %n : i32
    }"""
    flags = [f"--engine={engine}", "--input=i32=-7", "--input=i32=0"]
    with pytest.raises(ToolError, match=r"-7 is not in \{\}"):
        tool("topos-run", "-", *flags, stdin=module)
