"""Random programs of upstream ops: compiled code has the interpreter's values and errors, and
both derivatives agree with central differences. A failure is shrunk and saved.

    pytest test/integration/upstream -m soak --first-seed=1000 --programs=500

With `--tools=FOLDER`, the topos-run of that folder compiles and differentiates, and this build's
interpreter still judges.
"""

import itertools
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from support import BUILD, command
from support.seeds import parametrize_seeds
from upstream.builder import DRAWS
from upstream.checks import Failure, Trial, find_failures, list_batches
from upstream.engines import INTERPRETER
from upstream.failures import save, shrink
from upstream.generator import PURPOSES, Purpose, generate
from upstream.invalid import INVALID_OPS

QUICK_COUNT = 600
# Of one batch's failures, so that a broken build does not take long to say so.
MAX_SHRUNK = 3

# What the text of the quick run's programs must show.
FEATURES = {
    "fast-math flags": r"fastmath<fast>",
    "an extremum that assumes no NaN": r"m..numf .* fastmath<nnan",
    "overflow flags": r"overflow<ns",
    "exact flags": r" exact :",
    "directed rounding": r"truncf \S+ (downward|upward|toward_zero)",
    "an integer rounded to 16 bits": r"itofp .*i(32|64)>? to \S*f16",
    "classification": r"math\.is(inf|normal)",
    "a diagonal": r"-> \((d\d), \1\)",
    "a strided map": r"d\d \* \d \+ d\d",
    "a constant in a map": r"-> \(\d[,)]",
    "a long reduction": r"linalg\.reduce ins\(\S+ : tensor<\S*\d\d+x",
    "a branch in a linalg body": r"\^bb0.*\n(    .*\n)*?    %\w+ = scf\.if(.*\n)*?    linalg.yield",
    "a nested linalg op": r"\n {6,}%\w+ = linalg\.index",
    "an unsigned cast": r"cast_unsigned",
    "a stride of zero": r"extract_slice .*\] \[([^\]]*, )?0(, [^\]]*)?\] :",
    "a negative stride": r"_slice .*\] \[[^\]]*-\d[^\]]*\] :",
    "a stride as an operand": r"_slice .*\] \[[^\]]*%[^\]]*\] :",
    "a dropped axis beside a unit axis": r"slice .*<(.x){3}\w\d+> to tensor<(1x.x|.x1x)\w\d+>",
    "a dynamic argument": r"func\.func @f\([^)]*\?",
    "a narrow counter": r"scf\.for .* : i8 \{",
    "an unsigned loop": r"scf\.for unsigned",
    "a value forwarded twice": r"scf\.condition.*(%\w+), \1\b",
    "a wide case": r"case -?\d{10}",
    "a long 16-bit softmax": r"softmax .*<\d{3,}xb?f16",
    "unpacking": r"linalg\.unpack",
    "a masked contraction": r"vector\.mask .*vector\.contract",
    "a transfer that broadcasts": r"transfer_read .*-> \([^)]*\b0",
}


def pytest_generate_tests(metafunc):
    parametrize_seeds(metafunc, QUICK_COUNT, list_batches)


@pytest.mark.soak
def test_engines_agree(seeds, request):
    tools = Path(request.config.getoption("--tools") or BUILD / "bin").resolve()
    reports = []
    for failure in find_failures([generate(seed) for seed in seeds], tools):
        if len(reports) < MAX_SHRUNK:
            failure = shrink(failure, lambda part: find_failures([part], tools))
        reports.append(save(failure, BUILD / "failures" / f"upstream-{failure.program.seed}"))
    if reports:
        pytest.fail("\n".join(reports), pytrace=False)


@pytest.fixture(scope="module")
def programs():
    return [generate(seed) for seed in range(QUICK_COUNT)]


def test_the_quick_run_makes_every_draw(programs):
    def drawn(wanted):
        return set().union(*(program.drawn for program in programs if program.purpose is wanted))

    assert drawn(Purpose.BITS) == set(DRAWS)
    assert drawn(Purpose.SMOOTH) >= {name for name, draw in DRAWS.items() if draw.is_smooth}
    assert drawn(Purpose.INVALID) >= {add.__name__ for add in INVALID_OPS}


def test_the_quick_run_shows_every_feature(programs):
    def is_shown(pattern):
        return any(re.search(pattern, program.text) for program in programs)

    assert [name for name, pattern in FEATURES.items() if not is_shown(pattern)] == []


@pytest.fixture(scope="module")
def trials(programs):
    """Of smooth programs, with the interpreter's results. A discarded one has no differences."""
    trials = [Trial(program) for program in programs[:300] if program.purpose is Purpose.SMOOTH]
    trials = [trial for trial in trials if trial.differences]
    references = INTERPRETER.run_each([trial.reference_calls() for trial in trials])
    for trial, reference in zip(trials, references, strict=True):
        trial.learn(reference)
    return trials


def test_few_points_are_too_near_a_kink(trials):
    assert np.mean([trial.differences is None for trial in trials]) < 0.05


def test_slightly_wrong_derivatives_fail(trials):
    """A tolerance that said nothing would let any derivative pass."""
    checks = [t.differences for t in trials if t.program.narrowest_float == "f64" and t.differences]
    checks = [check for check in checks if any(abs(slope).max() > 0.01 for slope in check.slopes)]
    results = INTERPRETER.run([call for check in checks for call in check.derivative_calls()])
    caught = []
    for check, tangents, gradients in zip(checks, results[::2], results[1::2], strict=True):
        assert (check.compare_jvp(tangents), check.compare_vjp(gradients)) == (None, None)
        assert check.compare_vjp([gradient * np.nan for gradient in gradients])
        caught.append(check.compare_jvp([tangent * 1.01 for tangent in tangents]) is not None)
        caught.append(check.compare_vjp([gradient * 1.01 for gradient in gradients]) is not None)
    assert len(checks) > 40
    assert np.mean(caught) > 0.95


def write_faulty_tools(folder, pattern, replacement):
    """A topos-run that changes its module first, as a wrong rewrite would."""
    script = folder / "topos-run"
    script.write_text(
        f"#!/bin/sh\nsed -i -E 's/{pattern}/{replacement}/' \"$1\"\n"
        f'exec "{BUILD}/bin/topos-run" "$@"\n'
    )
    script.chmod(0o755)
    return folder


@pytest.mark.parametrize(
    ("replacement", "kind"),
    [("arith.addf", "differs from the interpreter"), ("arith.unknown", "is refused")],
)
def test_a_fault_is_traced_to_its_program(programs, tmp_path, replacement, kind):
    valid = [program for program in programs[:50] if program.purpose is Purpose.BITS]
    innocent = [program for program in valid if "arith.subf" not in program.text][:3]
    guilty = next(p for p in programs if p.drawn == {"draw_polynomial"} and "subf" in p.text)
    tools = write_faulty_tools(tmp_path, "arith.subf", replacement)
    (failure,) = find_failures([*innocent[:2], guilty, innocent[2]], tools)
    assert (failure.program, failure.kind) == (guilty, kind)


def test_a_missing_check_fails(tmp_path):
    invalid = itertools.count(PURPOSES.index(Purpose.INVALID), len(PURPOSES))
    program = next(p for p in map(generate, invalid) if p.drawn == {"wrong_division"})
    tools = write_faulty_tools(tmp_path, r"arith\.\w+(.*invalid)", r"arith.addi\1")
    assert [failure.kind for failure in find_failures([program], tools)] == ["gives no error"]


def test_a_failure_shrinks_to_its_step_and_can_be_run_again(programs, tmp_path):
    def refuse_concat(program):
        calls = [(program.function, program.point)]
        failure = Failure(program, "is refused", "", INTERPRETER, calls)
        return [failure] if "tensor.concat" in program.text else []

    def has_concat_midway(program):
        steps = (replace(program, steps=[step]) for step in program.steps)
        return [bool(refuse_concat(step)) for step in steps] == [False, False, True, False]

    program = next(p for p in programs if p.purpose is Purpose.BITS and has_concat_midway(p))
    small = shrink(*refuse_concat(program), refuse_concat)
    assert small.program.steps == [program.steps[2]]
    line = save(small, tmp_path / "saved").splitlines()[-2]
    result = program.steps[2].result
    assert command("sh", "-c", line).startswith("".join(f"{n}x" for n in result.shape))
