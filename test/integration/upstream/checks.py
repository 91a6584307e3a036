"""Holds the compiler and the differentiator to the interpreter, on many programs at once."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from numerics.differential import CPUS, compare_bits
from support import BUILD, ToolError
from upstream.differences import Differences
from upstream.engines import INTERPRETER, Call, Engine, Results, link
from upstream.generator import PURPOSES, Program, Purpose
from upstream.invalid import MARK

# Programs that share a module, so that starting a process costs little beside them.
BATCH_SIZE = 2 * len(PURPOSES)


@dataclass
class Failure:
    program: Program
    # What went wrong, in words that do not depend on the program.
    kind: str
    details: str
    engine: Engine
    calls: list[Call]


def compiler(numerics: str, seed: int, tools: Path) -> Engine:
    """The batches take turns with the CPUs, and every other one keeps each `?` of its arguments."""
    batch = seed // BATCH_SIZE
    flags = (f"--numerics={numerics}", f"--cpu={CPUS[batch % len(CPUS)]}")
    # The tools of an earlier release lack the flag.
    keeps = batch // len(CPUS) % 2 == 1 and tools == (BUILD / "bin").resolve()
    return Engine(numerics, (*flags, "--dynamic") if keeps else flags, tools)


def numerics_of_derivatives(program: Program) -> str:
    return ("exact", "fast")[program.seed % 2]


class Trial:
    """What to run for a valid program, and how to judge the results."""

    def __init__(self, program: Program):
        self.program = program
        self.value: Call = program.function, program.point
        has_derivatives = program.is_smooth and program.function.floats
        self.differences = Differences(program) if has_derivatives else None

    def reference_calls(self) -> list[Call]:
        return [self.value, *(self.differences.reference_calls() if self.differences else [])]

    def learn(self, reference: Results) -> None:
        self.expected, *steps = reference
        if self.differences and not self.differences.measure(self.expected, steps):
            self.differences = None

    def calls(self, numerics: str) -> list[Call]:
        if self.differences and numerics == numerics_of_derivatives(self.program):
            return [self.value, *self.differences.derivative_calls()]
        return [self.value] if numerics == "exact" or not self.program.may_differ else []

    def judge(self, numerics: str, results: Results) -> Iterator[tuple[str, str | None]]:
        values, *derivatives = results
        if numerics == "exact" or not self.program.may_differ:
            yield "differs from the interpreter", compare_bits(values, self.expected)
        else:
            yield "is far from the interpreter", self.differences.compare_values(values)
        if derivatives:
            yield "has a wrong jvp", self.differences.compare_jvp(derivatives[0])
            yield "has a wrong vjp", self.differences.compare_vjp(derivatives[1])


def fails(program: Program, error: Exception, engine: Engine, calls: list[Call]) -> Failure:
    kind = "is refused" if isinstance(error, ToolError) else "crashes"
    return Failure(program, kind, str(error), engine, calls)


def check_valid(programs: Sequence[Program], tools: Path) -> Iterator[Failure]:
    drawn, trials = list(map(Trial, programs)), []
    groups = [trial.reference_calls() for trial in drawn]
    for trial, calls, results in zip(drawn, groups, INTERPRETER.run_each(groups), strict=True):
        if isinstance(results, Exception):
            yield fails(trial.program, results, INTERPRETER, calls)
        else:
            trial.learn(results)
            trials.append(trial)

    for numerics in ("exact", "fast") if trials else ():
        engine = compiler(numerics, programs[0].seed, tools)
        jobs = [(trial, calls) for trial in trials if (calls := trial.calls(numerics))]
        outcomes = engine.run_each([calls for _, calls in jobs])
        for (trial, calls), results in zip(jobs, outcomes, strict=True):
            if isinstance(results, Exception):
                yield fails(trial.program, results, engine, calls)
                continue
            for kind, details in trial.judge(numerics, results):
                if details:
                    yield Failure(trial.program, kind, details, engine, calls)
                    break


def check_invalid(program: Program, tools: Path) -> Iterator[Failure]:
    """Both engines must give an error at the invalid op. So must the gradient, if there is one."""
    calls = [(program.function, program.point)]
    if program.is_smooth and program.function.floats:
        calls = Differences(program).derivative_calls()[1:]
    lines = link(calls).text.splitlines()
    ((number, line),) = ((at, line) for at, line in enumerate(lines, 1) if MARK in line)
    location = f"program.mlir:{number}:{line.index(' = ') + len(' = ') + 1}:"

    for engine in (INTERPRETER, compiler(numerics_of_derivatives(program), program.seed, tools)):
        (outcome,) = engine.run_each([calls])
        if not isinstance(outcome, Exception):
            yield Failure(program, "gives no error", f"expected one at {location}", engine, calls)
        elif not isinstance(outcome, ToolError):
            yield fails(program, outcome, engine, calls)
        elif re.findall(r"program\.mlir:\d+:\d+:", str(outcome))[:1] != [location]:
            details = f"expected {location} in {outcome}"
            yield Failure(program, "gives an error elsewhere", details, engine, calls)


def find_failures(programs: Sequence[Program], tools: Path) -> list[Failure]:
    """The first failure of each program that has one. The seeds must be of one batch."""
    failures = list(check_valid([p for p in programs if p.purpose is not Purpose.INVALID], tools))
    for program in programs:
        if program.purpose is Purpose.INVALID:
            failures += check_invalid(program, tools)
    first = {failure.program.seed: failure for failure in reversed(failures)}
    return [first[seed] for seed in sorted(first)]


def list_batches(first: int, count: int) -> list[range]:
    """Cut at multiples of the batch size, so that a seed always gets the same CPU."""
    end = first + count
    starts = range(first - first % BATCH_SIZE, end, BATCH_SIZE)
    return [range(max(start, first), min(start + BATCH_SIZE, end)) for start in starts]
