"""Compares the engines on a program, and shrinks one on which they disagree."""

import os
import random
import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from unittest import mock

import numpy as np

from numerics.bounds import enclose
from numerics.generator import Program, generate
from numerics.ir import NAME, Array, Function, Output, Statement, dtype_of, is_float, shape_of
from support import ToolError, cpu_features, opt, run

THREADS = (1, 2, 5)

# For baseline x86-64, AVX2 and AVX-512.
CPU_NEEDS = {
    "x86-64": {"sse2"},
    "x86-64-v3": {"avx2", "fma", "bmi2", "f16c", "movbe"},
    "x86-64-v4": {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"},
}
CPUS = ["native", *(cpu for cpu, needs in CPU_NEEDS.items() if needs <= cpu_features())]


def has_same_bits(a: Array, b: Array) -> Array:
    """Per element. Any NaN stands for any other."""
    same = a.view(f"u{a.itemsize}") == b.view(f"u{b.itemsize}")
    with np.errstate(invalid="ignore"):
        return np.asarray(same | (np.isnan(a) & np.isnan(b)) if is_float(a.dtype) else same)


def describe(is_right: Array, actual: Array, *expected: Array) -> str | None:
    """The first wrong element, if there is one."""
    if is_right.all():
        return None
    at = tuple(int(i) for i in np.argwhere(~is_right)[0])
    wanted = " to ".join(str(x[at]) for x in expected)
    return f"{(~is_right).sum()} of {is_right.size} wrong; {list(at)} is {actual[at]}, not {wanted}"


def compare_bits(actual: Sequence[Array], expected: Sequence[Array]) -> str | None:
    for position, (a, b) in enumerate(zip(actual, expected, strict=True)):
        if (a.shape, a.dtype) != (b.shape, b.dtype):
            return f"result {position} is {a.dtype}{a.shape}, not {b.dtype}{b.shape}"
        if problem := describe(has_same_bits(a, b), a, b):
            return f"result {position}: {problem}"
    return None


def expand(program: Program) -> Function:
    flags = ("--topos-autodiff", "--topos-inline-calls", "--mlir-print-unique-ssa-ids")
    return Function.parse(opt(program.text, *flags))


def compare_bounds(program: Program, actual: Sequence[Array]) -> str | None:
    for position, bounds in enumerate(enclose(expand(program), program.inputs)):
        x = actual[position]
        if problem := describe(bounds.contains(x), x, bounds.low, bounds.high):
            return f"result {position}: {problem}"
    return None


@dataclass(frozen=True)
class Check:
    """One promise of a numerics mode. Further thread counts must give the first one's bits."""

    numerics: str
    cpu: str
    threads: tuple[int, ...]

    def run(self, program: Program) -> list[list[Array]]:
        """The results on each thread count. A cache of their own saves compiling each time."""
        with (
            tempfile.TemporaryDirectory() as cache,
            mock.patch.dict(os.environ, TOPOS_CACHE_DIR=cache, TOPOS_CACHE_SIZE="1g"),
        ):
            options = {"numerics": self.numerics, "cpu": self.cpu}
            return [run(program.text, *program.inputs, threads=n, **options) for n in self.threads]

    def find_problem(self, program: Program) -> str | None:
        try:
            first, *others = self.run(program)
        except (ToolError, AssertionError) as error:
            return f"fails: {error}"
        for threads, results in zip(self.threads[1:], others, strict=True):
            if problem := compare_bits(results, first):
                return f"depends on threads ({threads}): {problem}"
        if self.numerics == "fast":
            problem = compare_bounds(program, first)
            return problem and f"is out of bounds: {problem}"
        problem = compare_bits(first, run(program.text, *program.inputs, engine="interpreter"))
        return problem and f"differs from the interpreter: {problem}"


def draw_checks(seed: int) -> list[Check]:
    draw = random.Random(seed)
    return [
        Check("exact", draw.choice(CPUS), (draw.choice(THREADS),)),
        Check("fast", draw.choice(CPUS), THREADS),
    ]


# Shrinking.

Values = dict[str, Array]


def prune_block(block: Sequence[Statement], needed: set[str | None]) -> list[Statement]:
    kept: list[Statement] = []
    for op in reversed(block):
        if not op.results or needed.intersection(op.results):
            kept.insert(0, replace(op, body=prune_block(op.body, needed)))
            needed.update(op.operands)
    return kept


def prune(function: Function) -> Function:
    """Without the ops and arguments that no output needs."""
    needed = {name for output in function.outputs for name in (output.name, output.in_place)}
    body = prune_block(function.body, needed)
    arguments = {name: type_ for name, type_ in function.arguments.items() if name in needed}
    return Function(arguments, body, function.outputs)


def list_tensors(block: Sequence[Statement]) -> list[Output]:
    values = (pair for op in block for pair in zip(op.results, op.types, strict=False))
    return [Output(name, type_) for name, type_ in values if re.fullmatch(r"tensor<\w+>", type_)]


def cut(block: list[Statement]) -> Iterator[tuple[list[Statement], list[Output]]]:
    """The block without one op, at any depth, and the values that it then lacks."""
    for position, op in reversed(list(enumerate(block))):
        before, after = block[:position], block[position + 1 :]
        if op.results and len(values := list_tensors([op])) == len(op.results):
            yield before + after, values
        for body, values in cut(op.body):
            yield [*before, replace(op, body=body), *after], values


def simplify(function: Function) -> Iterator[Function]:
    """Candidates that end earlier, or start later: an op's results become arguments."""
    outputs = function.outputs
    yield replace(function, outputs=[replace(output, in_place=None) for output in outputs])
    for output in [*outputs, *list_tensors(function.body)]:
        yield replace(function, outputs=[output])
    for position in range(len(outputs) if len(outputs) > 2 else 0):
        yield replace(function, outputs=outputs[:position] + outputs[position + 1 :])
    for body, values in cut(function.body):
        yield Function(function.arguments | {v.name: v.type for v in values}, body, outputs)


def invent(type_: str) -> Array:
    """For a value from inside a loop, which had many. Zero is safe as an index."""
    shape, dtype = shape_of(type_), dtype_of(type_)
    end = 9 if is_float(dtype) or len(shape) > 1 else 1
    return np.asarray(np.random.default_rng(shape).integers(end, size=shape), dtype)


def to_program(function: Function, values: Values) -> Program:
    # An argument that was one of several results cannot keep its name.
    renamed = {name: f"%in{position}" for position, name in enumerate(function.arguments)}
    text = NAME.sub(lambda name: renamed.get(name[0], name[0]), function.text())
    inputs = function.arguments.items()
    return Program(text, [values[n] if n in values else invent(type_) for n, type_ in inputs])


def shrink(program: Program, check: Check) -> Program:
    """A program with the same kind of problem, from which no single step can be removed."""

    def kind(candidate: Program) -> str:
        problem = check.find_problem(candidate) or ""
        return problem.partition(":")[0] + " ".join(re.findall(r"error: ([a-z' .]+)", problem))

    wanted = kind(program)
    try:
        function = expand(program)
        tensors = list_tensors(function.body)
        probe = replace(function, outputs=tensors).text()
        arrays = run(probe, *program.inputs, engine="interpreter")
    except (ToolError, AssertionError):
        return program
    values = dict(zip(function.arguments, program.inputs, strict=True))
    values.update(zip((output.name for output in tensors), arrays, strict=True))

    rejected = {function.text()}
    while True:
        for candidate in map(prune, simplify(function)):
            if candidate.text() in rejected:
                continue
            rejected.add(candidate.text())
            if kind(to_program(candidate, values)) == wanted:
                function, program = candidate, to_program(candidate, values)
                break
        else:
            return program


def find_failure(seeds: Sequence[int]) -> tuple[Program, Check] | None:
    """Checks the programs of `seeds` at once. If that fails, one of them alone likely will."""
    batch = generate(*seeds)
    for check in draw_checks(seeds[0]):
        if check.find_problem(batch):
            culprit = next(filter(check.find_problem, map(generate, seeds)), batch)
            return shrink(culprit, check), check
    return None


def save(program: Program, check: Check, folder: Path) -> str:
    """Writes the program and its inputs, and returns the command that runs them."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "program.mlir").write_text(program.text)
    command = f"topos-run {folder / 'program.mlir'} --check --numerics={check.numerics}"
    command += f" --cpu={check.cpu} --threads={check.threads[-1]}"
    for position, array in enumerate(program.inputs):
        np.save(folder / f"{position}.npy", array)
        command += f" --input={folder / f'{position}.npy'}"
    return command
