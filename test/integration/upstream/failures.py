"""Shrinks a program that fails, and saves it."""

import itertools
import shlex
import shutil
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from upstream.checks import Failure
from upstream.engines import INTERPRETER
from upstream.generator import Program, Purpose


def list_parts(program: Program) -> Iterator[Program]:
    """Each run of consecutive steps, shortest first. The earlier steps' results become inputs."""
    steps = program.steps
    earlier = replace(program, steps=steps[:-1], results=[step.result for step in steps[:-1]])
    if not earlier.steps:
        return
    (values,) = INTERPRETER.run_each([[(earlier.function, earlier.point)]])
    if isinstance(values, Exception):
        return
    runs = itertools.combinations(range(len(steps) + 1), 2)
    for start, end in sorted(runs, key=lambda run: run[1] - run[0]):
        if program.purpose is Purpose.INVALID and end < len(steps):
            continue
        inputs = program.inputs | dict(zip(earlier.results[:start], values[0], strict=False))
        part = replace(program, inputs=inputs, steps=steps[start:end])
        yield replace(part, results=[steps[end - 1].result]).without_unused_inputs()


def shrink(failure: Failure, find_failures: Callable[[Program], list[Failure]]) -> Failure:
    """The same kind of failure, in as few of the program's steps as will do."""
    for part in list_parts(failure.program):
        for smaller in find_failures(part):
            if (smaller.engine, smaller.kind) == (failure.engine, failure.kind):
                return smaller
    return failure


def save(failure: Failure, folder: Path) -> str:
    """Writes the module and its inputs, and returns a report with the commands that run them."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    seed, command = failure.program.seed, failure.engine.save(failure.calls, folder)
    return (
        f"In {failure.engine.name}, seed {seed} {failure.kind}: {failure.details}\n"
        f"{failure.program.text}"
        f"{shlex.join(command)}\n"
        f"pytest test/integration/upstream -m soak --first-seed={seed} --programs=1\n"
    )
