"""Code that is compiled once for extents that are unknown gives NumPy's results at all of them.

pytest test/integration/dynamic -m soak --first-seed=1000 --programs=500
"""

import random
import re

import numpy as np
import pytest

from dynamic.generator import DRAWS, generate
from numerics.differential import list_batches
from support import cpu_features, tool
from support.seeds import parametrize_seeds

QUICK_COUNT, SOAK_COUNT = 120, 2000
CPUS = ["native", *(["haswell", "x86-64-v2"] if "avx2" in cpu_features() else [])]
# The interpreter takes a microsecond for each.
MOST_INTERPRETED_POINTS = 20_000

# What the schedules of the quick run's programs must show.
FEATURES = {
    "tasks that follow the extents": r"tasks: as many",
    "chunks of a dynamic depth": r"contraction .*\n.*\n.*\n  chunks: as many",
    "a packed and transposed B": r"\?.*packs B transposed",
    "a transposing map": r"map .*\?.*\n.*\n.*\n.* transposed",
    "rows that are collapsed together": r"reduction \S*\?\n  tile: \d+ along",
    "a scatter with owners": r"update \S*\?.*\n.*\n.*rows of its own",
}


def pytest_generate_tests(metafunc):
    parametrize_seeds(metafunc, QUICK_COUNT, list_batches, SOAK_COUNT)


def run(program, inputs, folder, *flags):
    for position, value in enumerate(inputs):
        np.save(folder / f"in{position}.npy", value)
    flags += tuple(f"--input=in{position}.npy" for position in range(len(inputs)))
    flags += ("--dynamic", f"--cpu={CPUS[program.seed % len(CPUS)]}", "--output=out{}.npy")
    cache = {"TOPOS_CACHE_DIR": str(folder / "cache"), "TOPOS_CACHE_SIZE": "100m"}
    tool("topos-run", f"{program.seed}.mlir", *flags, cwd=folder, env=cache)
    return [np.load(folder / f"out{position}.npy") for position in range(len(program.results))]


def blur(inputs, generator):
    """Sums of these depend on their order."""
    return [x * generator.random(x.shape, x.dtype) if x.dtype.kind == "f" else x for x in inputs]


def check(program, folder):
    (folder / f"{program.seed}.mlir").write_text(program.text)
    chooser, generator = random.Random(program.seed), np.random.default_rng(program.seed)
    for has_zero in (True, False, False, False):
        extents = program.draw_extents(chooser, has_zero=has_zero)
        inputs = program.draw_inputs(extents, generator)
        wanted = program.evaluate(extents, inputs)
        for found, right in zip(run(program, inputs, folder), wanted, strict=True):
            np.testing.assert_array_equal(found, right, err_msg=str(extents), strict=True)

    inputs = blur(inputs, generator)
    alone, shared = (run(program, inputs, folder, f"--threads={count}") for count in (1, 3))
    assert [x.tobytes() for x in alone] == [x.tobytes() for x in shared], extents

    extents = program.draw_extents(chooser, MOST_INTERPRETED_POINTS)
    inputs = blur(program.draw_inputs(extents, generator), generator)
    run(program, inputs, folder, "--numerics=exact", "--check")


@pytest.mark.soak
def test_one_compilation_serves_all_extents(seeds, tmp_path):
    for seed in seeds:
        try:
            check(generate(seed), tmp_path)
        except Exception as error:
            pytest.fail(f"{tmp_path}/{seed}.mlir: {error}", pytrace=False)


def test_the_quick_run_reaches_every_schedule_and_leaves_no_plain_loop():
    programs = [generate(seed) for seed in range(QUICK_COUNT)]
    assert set().union(*(p.drawn for p in programs)) == {draw.__name__ for draw in DRAWS}
    plans = "".join(tool("topos-run", "-", "--explain", stdin=p.text) for p in programs)
    assert [name for name, pattern in FEATURES.items() if not re.search(pattern, plans)] == []
    assert set(re.findall(r"plain loops.*\n  slow: (.*)", plans)) <= {
        "it checks indices or divisors before they are used",
        "it copies to or from a slice of a buffer",
    }
