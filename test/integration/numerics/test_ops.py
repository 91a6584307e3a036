"""What every op of ops.py must do: have NumPy's values in each element type and on each engine,
have the derivatives of those values, take open shapes, become kernels, and survive being stored."""

from functools import partial

import numpy as np
import pytest

from derivatives.differences import Probe, check_to_second_order
from derivatives.programs import Function, run_with_topos
from numerics import reference
from numerics.batch import ENGINES, count_ulps, join_cases, run_cases
from numerics.bounds import Bounds, enclose_op
from numerics.builder import ELEMENTS
from numerics.differential import compare_bits, describe, has_same_bits
from numerics.ir import forget_shapes, is_float, list_op_names
from numerics.ops import OPS, Kind, evaluate, list_cases, look_up
from support import opt, run


def find_problem(case, actual, engine):
    op = case.statements()[-1]
    expected, entry = evaluate(op, *case.operands), look_up(op)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    is_right = has_same_bits(actual, expected)
    if entry.ulps:
        is_right |= count_ulps(actual, expected) <= entry.ulps
    if engine == "fast" and (entry.ulps or entry.kind == Kind.SUMS):
        bounds = enclose_op(op, [Bounds.point(x) for x in case.operands])
        is_right |= bounds.contains(actual) & ~bounds.is_unknown | (actual == expected)
    problem = describe(is_right, actual, expected)
    return problem and f"{op.line}: {problem}"


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("element", ELEMENTS)
def test_values(element, engine):
    cases = list_cases(element)
    results = run_cases(cases, **ENGINES[engine])
    problems = [find_problem(*pair, engine) for pair in zip(cases, results, strict=True)]
    assert not any(problems), "\n".join(filter(None, problems))


def make_probe(number, case, domain):
    rng = np.random.default_rng(number)
    point = [rng.uniform(*domain, x.shape) if is_float(x.dtype) else x for x in case.operands]
    function = Function.parse(f"case{number}", join_cases([case], "@f"))
    return Probe(function, point, one_at_a_time=True)


@pytest.mark.parametrize("engine", ["interpreter", "jit"])
def test_derivatives(engine):
    """Both modes, and both modes of each of those, against finite differences."""
    probes = []
    for number, case in enumerate(list_cases("f64")):
        op = case.statements()[-1]
        takes_floats = any(is_float(x.dtype) for x in case.operands)
        if takes_floats and op.dtype == np.float64 and (domain := look_up(op).domain):
            probes.append(make_probe(number, case, domain))
    check_to_second_order(probes, partial(run_with_topos, engine=engine))


CASES = list_cases("f32") + list_cases("i32")


def test_every_op_has_an_entry_and_a_case():
    plain = list_op_names() - {"topos.grad", "topos.vjp", "topos.jvp", "topos.vmap"}
    assert {f"topos.{name}" for name in OPS} == plain
    on_matrices = {f"topos.{name}" for name, op in OPS.items() if op.kind == Kind.MATRIX}
    assert {op.name for case in CASES for op in case.statements()} == plain - on_matrices


@pytest.mark.parametrize("is_ranked", [True, False])
def test_every_op_takes_open_shapes(is_ranked):
    text, inputs = (
        forget_shapes(join_cases(CASES), is_ranked),
        [x for c in CASES for x in c.operands],
    )
    expected = run_cases(CASES, **ENGINES["exact"])
    assert compare_bits(run(text, *inputs, **ENGINES["exact"]), expected) is None


def test_no_op_is_left_to_scalar_loops():
    lowered = opt(join_cases(CASES), "--convert-topos-to-linalg")
    assert "linalg.generic" in lowered
    assert "linalg.generic" not in opt(lowered, "--topos-normalize")


def test_every_op_survives_being_stored(tmp_path):
    text, stored = opt(join_cases(CASES)), tmp_path / "ops.mlirbc"
    assert opt(text) == text
    assert opt(opt(text, "--mlir-print-op-generic")) == text
    opt(text, "--emit-bytecode", "-o", stored)
    assert opt("", stored) == text


# The known-answer vectors that Random123 publishes for Philox4x32-10.
@pytest.mark.parametrize(
    ("counter", "key", "block"),
    [
        ([0] * 4, [0] * 2, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
        ([2**32 - 1] * 4, [2**32 - 1] * 2, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
        (
            [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
            [0xA4093822, 0x299F31D0],
            [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
        ),
    ],
)
def test_the_reference_is_philox(counter, key, block):
    assert reference.philox(np.array([counter]), key).tolist() == [block]
