"""Random programs: `exact` has the interpreter's bits, `fast` stays within its bounds, and
neither depends on the thread count. A failure is shrunk and saved.

    pytest test/numerics/test_random_programs.py --first-seed=1000 --programs=500
"""

import numpy as np
import pytest

from numerics.batch import ENGINES
from numerics.bounds import enclose
from numerics.differential import Check, draw_checks, expand, save, shrink
from numerics.generator import Program, generate
from numerics.ir import list_op_names
from support import BUILD, run


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        option = metafunc.config.getoption
        count = option("--programs") or (20_000 if option("--soak") else 60)
        metafunc.parametrize("seed", range(option("--first-seed"), option("--first-seed") + count))


@pytest.mark.soak
def test_engines_agree(seed):
    program = generate(seed)
    for check in draw_checks(seed, program.is_large):
        if problem := check.find_problem(program):
            small = shrink(program, check)
            command = save(small, check, BUILD / "failures" / str(seed))
            problem = check.find_problem(small) or problem
            pytest.fail(f"{check.numerics} {problem}\n{small.text}{command}", pytrace=False)


def test_the_generator_draws_every_op():
    text = "".join(generate(seed).text for seed in range(60))
    wanted = [f"{name} " for name in list_op_names()] + ["topos.in_place", "scf.for"]
    assert [name for name in wanted if name not in text] == []


def test_the_bounds_hold_the_interpreter_and_little_else():
    """Bounds that said nothing would let any result of `fast` pass."""
    caught = []
    for program in map(generate, range(20)):
        results = run(program.text, *program.inputs, **ENGINES["interpreter"])
        for bounds, result in zip(enclose(expand(program), program.inputs), results, strict=True):
            assert bounds.contains(result).all()
            with np.errstate(all="ignore"):
                x = np.nan_to_num(result.astype(np.float64), posinf=0, neginf=0)
                caught.append((~bounds.contains(np.asarray(x * 1.01 + 0.01))).mean())
    assert np.mean(caught) > 0.8


def test_a_failure_shrinks_to_its_cause():
    class RefusesMatmul(Check):
        def find_problem(self, program: Program):
            return "fails: matmul" if "topos.matmul" in program.text else None

    programs = (p for p in map(generate, range(60)) if "scf.for" not in p.text)
    program = next(p for p in programs if "topos.matmul" in p.text and p.text.count("\n") > 20)
    small = shrink(program, RefusesMatmul("exact", "native", (1,)))
    (op,) = expand(small).body
    assert op.name == "topos.matmul"
    assert len(run(small.text, *small.inputs, **ENGINES["interpreter"])) == 1
