"""Exported random programs stay inside their buffers, and give the JIT's bits."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from numerics.differential import CPUS, compare_bits
from numerics.generator import generate
from support import command, run, tool

DRIVER = Path(__file__).parent / "Inputs/guarded.c"
BATCH_SIZE = 10


def pytest_generate_tests(metafunc):
    option = metafunc.config.getoption
    count = option("--programs") or (2000 if option("--soak") else 80)
    first = option("--first-seed")
    metafunc.parametrize("seed", range(first, first + count, BATCH_SIZE))


def in_buffer_order(text, results):
    """Results written in place come first, in the order of their arguments."""
    declared = re.search(r"@main\(.*?\) -> \((.*?)\) \{\n", text, re.DOTALL)[1].split(", ")
    targets = [re.search(r"in_place = (\d+)", result) for result in declared]
    keys = [(0, int(target[1])) if target else (1, i) for i, target in enumerate(targets)]
    return [result for _, result in sorted(zip(keys, results, strict=True))]


def split_like(data, arrays):
    parts = np.split(np.frombuffer(data, np.uint8), np.cumsum([a.nbytes for a in arrays[:-1]]))
    return [part.view(a.dtype).reshape(a.shape) for part, a in zip(parts, arrays, strict=True)]


@pytest.mark.soak
def test_random_programs(seed, tmp_path):
    program = generate(*range(seed, seed + BATCH_SIZE))
    turn, choice = divmod(seed // BATCH_SIZE, len(CPUS))
    settings = {"cpu": CPUS[choice], "numerics": "exact" if turn % 2 else "fast"}
    flags = [f"--{name}={value}" for name, value in settings.items()]
    flags += ["--prefix=model_", "-o", "model.o", "--header=model.h"]
    tool("topos-compile", "-", *flags, stdin=program.text, cwd=tmp_path)
    command("cc", "-I.", DRIVER, "model.o", "-lm", cwd=tmp_path)

    results = in_buffer_order(program.text, run(program.text, *program.inputs, **settings))
    arguments = b"".join(array.tobytes() for array in program.inputs)
    for placement in (["end", "1"], ["start", "1"], ["end", "3"]):
        written = subprocess.check_output([tmp_path / "a.out", *placement], input=arguments)
        assert compare_bits(split_like(written, results), results) is None, (settings, placement)
