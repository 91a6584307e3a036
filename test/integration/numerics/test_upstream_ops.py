"""The interpreter's arith and math ops against NumPy."""

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose

from support import run, tensor_type

F = np.array([0.5, -0.25, 2.5, -3.5, 1.5, np.nan], np.float32)
G = np.array([2, 3, -1, np.nan, 0.75, 1], np.float32)
M = np.array([7, -7, 7, -7, 100], np.int8)
N = np.array([2, 2, -2, -2, 3], np.int8)
SHIFT = np.array([0, 1, 2, 3, 7], np.int8)
U, V = M.view(np.uint8), N.view(np.uint8)

SAME_NAME = "cbrt ceil cos cosh exp exp2 expm1 floor log log10 log1p log2 sin sinh sqrt tan tanh"


def list_float_ops():
    arcs = ("cos", "cosh", "sin", "sinh", "tan", "tanh")
    return [
        *((f"math.{name}", [F], getattr(np, name)(F)) for name in SAME_NAME.split()),
        *((f"math.a{name}", [F], getattr(np, f"arc{name}")(F)) for name in arcs),
        ("math.absf", [F], abs(F)),
        ("math.atan2", [F, G], np.arctan2(F, G)),
        ("math.copysign", [F, G], np.copysign(F, G)),
        ("math.erf", [F], scipy.special.erf(F)),
        ("math.erfc", [F], scipy.special.erfc(F)),
        ("math.fma", [F, G, F], F * G + F),
        ("math.powf", [F, G], F**G),
        ("math.round", [F], np.trunc(F + np.copysign(0.5, F))),
        ("math.roundeven", [F], np.rint(F)),
        ("math.rsqrt", [F], F**-0.5),
        ("math.trunc", [F], np.trunc(F)),
        ("arith.addf", [F, G], F + G),
        ("arith.subf", [F, G], F - G),
        ("arith.mulf", [F, G], F * G),
        ("arith.divf", [F, G], F / G),
        ("arith.negf", [F], -F),
        ("arith.remf", [F, G], np.fmod(F, G)),
        ("arith.maximumf", [F, G], np.maximum(F, G)),
        ("arith.minimumf", [F, G], np.minimum(F, G)),
        ("arith.maxnumf", [F, G], np.fmax(F, G)),
        ("arith.minnumf", [F, G], np.fmin(F, G)),
        ("arith.cmpf ult,", [F, G], ~(F >= G)),
    ]


def list_integer_ops():
    values = {
        "addi": M + N,
        "subi": M - N,
        "muli": M * N,
        "divsi": np.trunc(M / N),
        "divui": U // V,
        "remsi": np.fmod(M, N),
        "remui": U % V,
        "ceildivsi": np.ceil(M / N),
        "ceildivui": np.ceil(U / V).astype(np.uint8),
        "floordivsi": M // N,
        "andi": M & N,
        "ori": M | N,
        "xori": M ^ N,
        "maxsi": np.maximum(M, N),
        "maxui": np.maximum(U, V),
        "minsi": np.minimum(M, N),
        "minui": np.minimum(U, V),
    }
    shifts = {"shli": M << SHIFT, "shrsi": M >> SHIFT, "shrui": U >> SHIFT}
    return [
        *((f"arith.{name}", [M, N], y.astype(np.int8)) for name, y in values.items()),
        *((f"arith.{name}", [M, SHIFT], y.astype(np.int8)) for name, y in shifts.items()),
        ("arith.cmpi ult,", [M, N], U < V),
    ]


def list_casts():
    return [
        ("arith.extsi", [M], M.astype(np.int32)),
        ("arith.extui", [M], U.astype(np.int32)),
        ("arith.trunci", [M + np.int32(512)], M),
        ("arith.sitofp", [M], M.astype(np.float16)),
        ("arith.uitofp", [M], U.astype(np.float64)),
        ("arith.fptosi", [F[:5]], F[:5].astype(np.int8)),
        ("arith.fptoui", [U + np.float32(0.5)], M),
        ("arith.extf", [F], F.astype(np.float64)),
        ("arith.truncf", [F / 3], (F / 3).astype(np.float16)),
        ("arith.bitcast", [F], F.view(np.int32)),
    ]


@pytest.mark.parametrize("list_ops", [list_float_ops, list_integer_ops, list_casts])
def test_values(list_ops):
    with np.errstate(invalid="ignore"):
        cases = list_ops()
    arguments, lines = [], []
    for number, (op, operands, expected) in enumerate(cases):
        names = [f"%x{number}_{position}" for position in range(len(operands))]
        arguments += [f"{name}: {tensor_type(operands[0])}" for name in names]
        cast = f" to {tensor_type(expected)}" if list_ops is list_casts else ""
        lines.append(f"%{number} = {op} {', '.join(names)} : {tensor_type(operands[0])}{cast}\n")
    types = ", ".join(tensor_type(expected) for *_, expected in cases)
    module = f"""func.func @main({", ".join(arguments)}) -> ({types}) {{
      {"".join(lines)}
      return {", ".join(f"%{number}" for number in range(len(cases)))} : {types}
    }}"""
    results = run(module, *(x for _, operands, _ in cases for x in operands), engine="interpreter")
    for (op, _, expected), actual in zip(cases, results, strict=True):
        assert_allclose(actual, expected, rtol=5e-7, err_msg=op)
