"""Random programs: `exact` has the interpreter's bits, `fast` stays within its bounds, and
neither depends on the thread count. A failure is shrunk and saved.

    pytest test/integration/numerics/test_random_programs.py --first-seed=1000 --programs=500
"""

from collections import Counter

import numpy as np
import pytest

from dynamic.hiding import Hiding
from numerics.batch import ENGINES
from numerics.bounds import enclose
from numerics.differential import (
    CPU_NEEDS,
    Check,
    compare_bits,
    expand,
    find_failure,
    list_batches,
    list_checks,
    save,
    shrink,
)
from numerics.generator import Program, generate
from numerics.ir import forget_shapes, list_op_names
from numerics.reach import count_transformations
from support import BUILD, run
from support.seeds import parametrize_seeds

QUICK_COUNT = 200

# What the quick run must reach in the code generator.
TRANSFORMATIONS = (
    "hoisted slices",
    "sparse updates",
    "fused producers",
    "joined slices",
    "joined sums",
    "changed layouts",
    "interleaved groups",
    "copied operands",
    "recomputed products",
    "strips of equal size",
    "strips with a remainder",
    "sums carried across strips",
    "strips that skip tiles",
    "hoisted updates",
    "merged nests",
    "merged epilogues",
    "sums sunk out of loops",
    "blocked groups",
    "blocked groups with scratch",
    "blocked chains of contractions",
    "blocked windows",
    "sums over blocks",
    "packing hoisted from loops",
    "packing hoisted from blocks",
    "transposed left operands",
    "split reductions",
    "split reductions with a remainder",
    "contractions with no factor along the depth",
    "contractions on a large power-of-two stride",
    "packed panels",
    "transposed packing",
    "packed left operands",
    "chunks of depth",
    "updating contractions",
    "depthwise contractions",
    "chunked maps",
    "scatters with several owners",
    "transposed maps",
    "transposed stores",
    "updates of several rows",
    "masked remainders",
    "maps in several tasks",
    "reductions in several tasks",
    "contractions in several tasks",
    "updates in several tasks",
)


def pytest_generate_tests(metafunc):
    parametrize_seeds(metafunc, QUICK_COUNT, list_batches)


def assert_engines_agree(seeds, name, hiding=None):
    if failure := find_failure(seeds, hiding):
        program, check, problem = failure
        command = save(program, check, BUILD / "failures" / name)
        text = check.prepare(program).text
        pytest.fail(f"{check.numerics} {problem}\n{text}{command}", pytrace=False)


@pytest.mark.soak
def test_engines_agree(seeds):
    assert_engines_agree(seeds, str(seeds[0]))


@pytest.mark.soak
def test_engines_agree_on_dynamic_extents(seeds):
    """These take longer to compile, so a quarter of the programs has them."""
    turn = seeds[0] // len(seeds)
    hiding = Hiding(turn, share=[0.25, 0.5, 1][turn % 3], mixes=turn % 2 == 1)
    assert_engines_agree(seeds[::4], f"{seeds[0]}-dynamic", hiding)


def test_the_quick_run_reaches_every_transformation():
    counts = Counter()
    for seeds in list_batches(0, QUICK_COUNT):
        text = generate(*seeds).text
        # As on a machine that has every vector width, so the counts are the same on any.
        for check in list_checks(seeds, ["x86-64-v4", *CPU_NEEDS]):
            counts += count_transformations(text, check.numerics, check.cpu)
    assert {name: counts[name] for name in TRANSFORMATIONS if counts[name] < 3} == {}


def test_a_plain_program_counts_no_transformation():
    text = """
      func.func @main(%a: tensor<4x8xf32>, %b: tensor<8x16xf32>) -> tensor<4x16xf32> {
        %c = topos.matmul %a, %b : tensor<4x8xf32>, tensor<8x16xf32> -> tensor<4x16xf32>
        return %c : tensor<4x16xf32>
      }"""
    assert +count_transformations(text, "fast", "x86-64-v4") == {}


@pytest.mark.parametrize("is_ranked", [True, False])
def test_shape_inference_restores_programs(is_ranked):
    program = generate(*range(30))
    texts = program.text, forget_shapes(program.text, is_ranked)
    expected, actual = (run(text, *program.inputs, **ENGINES["interpreter"]) for text in texts)
    assert compare_bits(actual, expected) is None


def test_the_generator_draws_every_op():
    text = generate(*range(QUICK_COUNT)).text
    wanted = [f"{name} " for name in list_op_names()] + ["topos.in_place", "scf.for", "scf.if"]
    assert [name for name in wanted if name not in text] == []


def test_the_bounds_hold_the_interpreter_and_little_else():
    """Bounds that said nothing would let any result of `fast` pass."""
    program, caught = generate(*range(30)), []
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

    programs = (p for p in map(generate, range(60)) if "scf." not in p.text)
    program = next(p for p in programs if "topos.matmul" in p.text and p.text.count("\n") > 20)
    small = shrink(program, RefusesMatmul("exact", "native", (1,)))
    (op,) = expand(small).body
    assert op.name == "topos.matmul"
    assert len(run(small.text, *small.inputs, **ENGINES["interpreter"])) == 1
