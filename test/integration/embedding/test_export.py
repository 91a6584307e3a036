"""Libraries from topos-compile, as C programs use them."""

import ctypes
import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from support import BUILD, SOURCE, ToolError, command, cpu_features, run, setting, tool

INPUTS = Path(__file__).parent / "Inputs"
MODEL = (INPUTS / "model.mlir").read_text()
CUBE = ["--entry=cube", "--input=256x256xf32"]
STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic"]
x86_only = pytest.mark.skipif("sse2" not in cpu_features(), reason="names CPUs of x86-64")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def export(*flags, module=MODEL, **options):
    tool("topos-compile", "-", *flags, stdin=module, **options)


def llvm(name, *arguments):
    return command(Path(setting("llvm_tools"), name), *arguments)


def call(function, *arrays):
    return function(*(ctypes.c_void_p(array.ctypes.data) for array in arrays), None)


def assert_needs_only_the_c_library(path):
    needed = re.findall(r"^\s*(\S+)", command("ldd", path), re.MULTILINE)
    assert "libc.so.6" in needed
    for name in needed:
        assert re.match(r"(linux-vdso|lib(c|m|mvec|pthread))\.so|/.*/ld-linux", name)


def test_two_models_in_one_c_program():
    table = np.arange(12, dtype=np.float32).reshape(4, 3)
    save_file({"total": np.full((2, 3), 100, np.float32), "embedding.table": table}, "p")
    first = ["--prefix=first_", "-o", "libfirst.a", "--header=first.h", "--parameters=p"]
    export(*CUBE, "--entry=lookup", *first)
    export(*CUBE, "--prefix=second_", "-o", "second.o", "--header=second.h", "--numerics=exact")
    command("cc", "-std=c11", *STRICT, "-I.", INPUTS / "host.c", "libfirst.a", "second.o", "-lm")
    command("./a.out")
    assert_needs_only_the_c_library("a.out")


def test_a_shared_library_exports_only_its_interface_and_unloads(tmp_path):
    export(*CUBE, "-o", "a model.so")
    assert_needs_only_the_c_library("./a model.so")
    symbols = llvm("llvm-nm", "-D", "--defined-only", "-j", "a model.so").split()
    assert symbols == ["cube", "cube_buffers", "cube_call", "cube_workspace_size"]

    # Its workers are still spinning in its code when it is closed.
    script = """if True:
        import _ctypes, ctypes, os, time
        x, y = (ctypes.create_string_buffer(4 * 256 * 256) for _ in range(2))
        for _ in range(20):
            library = ctypes.CDLL("./a model.so")
            assert library.cube(x, y, None) == 0 and len(os.listdir("/proc/self/task")) > 1
            _ctypes.dlclose(library._handle)
        while len(os.listdir("/proc/self/task")) > 1:
            time.sleep(0.01)"""
    command(sys.executable, "-c", script, env={"TOPOS_NUM_THREADS": "3"}, timeout=60)


def test_a_failed_check_gives_its_location_and_index():
    file = "folder/" * 400 + "{}.mlir"
    module = f"""func.func @pick(%x: tensor<2xf32>, %i: index) -> f32 {{
      %y = tensor.extract %x[%i] : tensor<2xf32> loc("{file}":3:8)
      return %y : f32
    }}"""
    export("-o", "m.o", "--header=m.h", module=module)
    Path("main.c").write_text("""
        #include "m.h"
        #include <stdio.h>
        int main(void) {
          char message[4096];
          topos_context context = {.message = message, .message_size = sizeof message};
          float x[2] = {0}, y;
          if (pick(x, &(int64_t){7}, &y, &context) != TOPOS_ERROR_CHECK)
            return 1;
          puts(message);
        }""")
    command("cc", "main.c", "m.o", "-lm")
    assert command("./a.out").startswith(f"{file}:3:8: 'tensor.extract' op index 7 is outside")


def test_training_example(tmp_path):
    # make cannot take the spaces that the clone's path may have.
    example = tmp_path / "example"
    example.symlink_to(SOURCE / "examples/train_in_c")
    compiler = f"TOPOS_COMPILE='{BUILD / 'bin/topos-compile'}'"
    printed = command("make", "-f", "example/Makefile", compiler, "CC=cc", "EPOCHS=1", "run")
    assert float(re.search(r"test accuracy ([\d.]+)%", printed)[1]) > 75
    assert_needs_only_the_c_library("train")
    assert os.path.getsize("libmodel.a") < 300_000

    command("cc", "-shared", "-umodel_step", "libmodel.a", "-lm", "-o", "model.so")
    step = ctypes.CDLL(tmp_path / "model.so").model_step
    rng = np.random.default_rng(0)
    shapes = [(784, 512), 512, (512, 256), 256, (256, 10), 10]
    parameters = [rng.standard_normal(shape, np.float32) / 20 for shape in shapes]
    batch = [rng.integers(0, 256, (100, 784), np.uint8), rng.integers(0, 10, 100, np.int32)]
    inputs = [*parameters, *batch, np.array(0.1, np.float32)]
    expected = run((example / "model.mlir").read_text(), *inputs, entry="step")
    assert not np.array_equal(expected[0], parameters[0])

    loss = np.zeros((), np.float32)
    assert call(step, *inputs, loss) == 0
    for ours, theirs in zip([*parameters, loss], expected, strict=True):
        assert ours.tobytes() == theirs.tobytes()


@x86_only
def test_a_cpu_that_the_machine_lacks_is_an_error_code(tmp_path):
    # No CPU has both AMD's XOP and AVX-512.
    export(*CUBE, "-o", "m.so", "--cpu=" + ("znver4" if "xop" in cpu_features() else "bdver2"))
    x, y = np.ones((2, 256, 256), np.float32)
    assert call(ctypes.CDLL(tmp_path / "m.so").cube, x, y) == 4
    assert (y == 1).all()


@x86_only
@pytest.mark.parametrize("source", ["f32", "f64"])
def test_sixteen_bit_floats_on_a_cpu_without_them(source, tmp_path):
    count = 3 << 16
    wide, half = f"tensor<{count}x{source}>", f"tensor<{count}xf16>"
    module = f"""func.func @convert(%x: {wide}, %h: {half}) -> ({half}, {wide}) {{
      %narrowed = arith.truncf %x : {wide} to {half}
      %widened = arith.extf %h : {half} to {wide}
      return %narrowed, %widened : {half}, {wide}
    }}"""
    # Each f16, the tie above it, and the number just above that tie.
    halves = np.tile(np.arange(1 << 16, dtype=np.uint16).view(np.float16), 3)
    with np.errstate(all="ignore"):
        x = halves.astype(source.replace("f", "float"))
        above = np.nextafter(halves, np.float16(np.inf)).astype(x.dtype)
        expected = [None, x.copy()]
        x[1 << 16 :] = ((x + above) / 2)[1 << 16 :]
        x[2 << 16 :] = np.nextafter(x[2 << 16 :], np.inf)
        expected[0] = x.astype(np.float16)

    export("-o", "m.so", "--cpu=x86-64", module=module)
    assert "__trunc" not in llvm("llvm-nm", "-D", "m.so")
    exported = [np.empty_like(array) for array in expected]
    assert call(ctypes.CDLL(tmp_path / "m.so").convert, x, halves, *exported) == 0
    for results in (exported, run(module, x, halves, cpu="x86-64")):
        for result, reference in zip(results, expected, strict=True):
            np.testing.assert_array_equal(result, reference)


def test_another_target_needs_no_toolchain():
    export(*CUBE, "--target=aarch64-linux-gnu", "-o", "m.a", env={"PATH": ""})
    assert re.search(r"fmla\tv\d+\.4s", llvm("llvm-objdump", "-d", "m.a"))
    assert "__" not in llvm("llvm-nm", "--undefined-only", "m.a")


def test_any_name_is_plain_text_in_the_header():
    names = ["int", "*/ #error", "a.b", "a-b", "0", "context", "é", "size_t", "result0"]
    arguments = (f'%{i}: f32 {{topos.parameter = "{name}"}}' for i, name in enumerate(names))
    module = f'func.func @"my.model; rm"({", ".join(arguments)}) -> f32 {{ return %0 : f32 }}'
    export("-o", "m.o", "--header=m.h", module=module)
    header = Path("m.h").read_text()
    assert "int my_model_rm(" in header
    expected = "arg_int error a_b a_b2 arg_0 context2 arg_ arg_size_t result0 result02"
    assert re.findall(r"float \*(\w+),", header) == expected.split()
    for language, standard in (("c", "c99"), ("c++", "c++11")):
        command(setting("cc"), "-x", language, f"-std={standard}", *STRICT, "-fsyntax-only", "m.h")


def named(*names):
    return "".join(f"func.func @{name}() {{ return }}\n" for name in names)


WRONG_EXPORTS = {
    "must end in .o, .a or .so": (MODEL, [*CUBE, "-o", "m.dll"]),
    "cannot write 'missing/m.h'": (MODEL, [*CUBE, "--header=missing/m.h"]),
    "1 of them generic, but got 2 input": (MODEL, [*CUBE, "--input=2x2xf32"]),
    "in --input=2,2xf32: .* not a type": (MODEL, ["--entry=cube", "--input=2,2xf32"]),
    r"must be \?x\?xf32, but got 2xf32": (MODEL, ["--entry=cube", "--input=2xf32"]),
    "'topos.matmul' op": (MODEL, ["--entry=cube", "--input=2x3xf32"]),
    "the prefix '-x'": (MODEL, [*CUBE, "--prefix=-x"]),
    "cannot export for x86_64-.*windows": (MODEL, [*CUBE, "--target=x86_64-pc-windows-msvc"]),
    "@main cannot be called 'main' in C.*--prefix": (named("main"), []),
    "@tanh cannot be called": (named("tanh"), []),
    "@double cannot be called": (named("double"), []),
    "the library itself calls 'sem_post'": (named("sem_post"), []),
    "both need the C name 'f_call'": (named("f", "f_call"), ["--entry=f,f_call"]),
}


@pytest.mark.parametrize("message", WRONG_EXPORTS)
def test_wrong_exports_leave_no_file(message):
    module, flags = WRONG_EXPORTS[message]
    with pytest.raises(ToolError, match=message):
        export(*flags, *([] if "-o" in flags else ["-o", "m.a"]), module=module)
    assert os.listdir() == []


@pytest.mark.parametrize(
    ("linker", "message"), [("absent-cc", "'absent-cc' was not found"), ("false", "false failed")]
)
def test_a_wrong_linker_leaves_no_file(linker, message):
    with pytest.raises(ToolError, match=message):
        export("-o", "m.so", "--header=m.h", module=named("f"), env={"CC": linker})
    assert os.listdir() == []
