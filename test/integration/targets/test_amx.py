"""Products of bf16 for a CPU with AMX, whose instructions Inputs/amx.c stands in for."""

import ctypes
import re
from pathlib import Path

import numpy as np
import pytest

import topos
from support import SOURCE, bfloat16, command, opt, setting
from topos import nn

STAND_IN = Path(__file__).parent / "Inputs" / "amx.c"
LOWER = "--topos-to-llvm=target=x86_64-linux-gnu cpu=sapphirerapids"


def run_with_stand_in(function, arguments, result, folder):
    module = opt(topos.jit(function).lower(*arguments).mlir, LOWER)
    code = command(f"{setting('llvm_tools')}/mlir-translate", "--mlir-to-llvmir", input=module)
    assert "llvm.x86.tdpbf16ps" in code
    # LLVM has to find registers for the real instructions too.
    command(f"{setting('llvm_tools')}/llc", "-mtriple=x86_64", "-mcpu=sapphirerapids", input=code)

    code = re.sub(r"llvm\.x86\.(\w+)\.internal", r"\1", code).replace("x86_amx", "ptr")
    code = re.sub(r"^(declare .* @t\w+\(.*\)) #\d+$", r"\1", code, flags=re.MULTILINE)
    (folder / "code.ll").write_text(re.sub(r'@"?[^\s@]+\.program"?', "@program", code))
    flags = ["-O1", "-shared", "-fPIC", f"-I{SOURCE}/include", "-o", folder / "code.so"]
    command(f"{setting('llvm_tools')}/clang", folder / "code.ll", STAND_IN, *flags)
    library = ctypes.CDLL(folder / "code.so")
    pointers = [array.ctypes.data for array in (*arguments, result)]
    library.run(library.program, (ctypes.c_void_p * len(pointers))(*pointers))


def convolve(x, w):
    return nn.conv2d(x.transpose(0, 3, 1, 2), w.transpose(3, 2, 0, 1)).transpose(0, 2, 3, 1)


@pytest.mark.parametrize(
    ("function", "x", "w"),
    [
        (lambda x, w: x @ w, (64, 64), (64, 64)),
        (lambda x, w: nn.relu(x @ w + w[0]), (83, 96), (96, 70)),
        (lambda x, w: x.T @ w, (64, 53), (64, 48)),
        (lambda x, w: x @ w.T, (37, 64), (33, 64)),
        (lambda x, w: x @ w, (2, 40, 32), (2, 32, 38)),
        (lambda x, w: x @ w, (300, 4096), (4096, 520)),
        (convolve, (2, 9, 16, 32), (3, 3, 32, 34)),
    ],
    ids=["whole", "edges", "transposed A", "transposed B", "batch", "chunks", "convolution"],
)
def test_matrices_give_the_products(function, x, w, tmp_path):
    # Sums of small whole numbers are exact in any order.
    rng = np.random.default_rng(0)
    x, w = (rng.integers(-1, 2, shape).astype(bfloat16) for shape in (x, w))
    expected = np.asarray(topos.interpret(function)(x, w))
    found = np.empty_like(expected)
    run_with_stand_in(function, (x, w), found, tmp_path)
    np.testing.assert_array_equal(found.astype(np.float32), expected.astype(np.float32))
