"""Compares the engines on a program, and shrinks one on which they disagree."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from numerics.bounds import enclose
from numerics.generator import Program
from numerics.ir import NAME, Array, Function, Output, Statement, is_float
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
    flags = ("--topos-autodiff", "--topos-inline-calls")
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

    def find_problem(self, program: Program) -> str | None:
        try:
            first, *others = (
                run(program.text, *program.inputs, numerics=self.numerics, cpu=self.cpu, threads=n)
                for n in self.threads
            )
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


def draw_checks(seed: int, is_large: bool) -> list[Check]:
    """Small programs are never split, so they run on one thread count only."""
    draw = random.Random(seed)
    return [
        Check("exact", draw.choice(CPUS), (draw.choice(THREADS),)),
        Check("fast", draw.choice(CPUS), THREADS if is_large else (draw.choice(THREADS),)),
    ]


# Shrinking.

Values = dict[str, Array]


def prune(function: Function) -> Function:
    """Without the ops and arguments that no output needs."""
    needed = {name for output in function.outputs for name in (output.name, output.in_place)}
    body: list[Statement] = []
    for op in reversed(function.body):
        if needed.intersection(op.results):
            body.insert(0, op)
            needed.update(NAME.findall(" ".join(op.lines())))
    arguments = {name: type_ for name, type_ in function.arguments.items() if name in needed}
    return Function(arguments, body, function.outputs)


def list_tensors(function: Function) -> list[Output]:
    values = (pair for op in function.body for pair in zip(op.results, op.types, strict=False))
    return [Output(name, type_) for name, type_ in values if type_.startswith("tensor")]


def simplify(function: Function) -> Iterator[Function]:
    """Candidates that end earlier, or start later: an op's results become arguments."""
    outputs = function.outputs
    tensors = list_tensors(function)
    yield replace(function, outputs=[replace(output, in_place=None) for output in outputs])
    for output in [*outputs, *tensors]:
        yield replace(function, outputs=[output])
    for position in range(len(outputs) if len(outputs) > 2 else 0):
        yield replace(function, outputs=outputs[:position] + outputs[position + 1 :])
    for op in reversed(function.body):
        cut = {value.name: value.type for value in tensors if value.name in op.results}
        if cut and len(cut) == len(op.results):
            body = [other for other in function.body if other is not op]
            yield Function(function.arguments | cut, body, outputs)


def to_program(function: Function, values: Values) -> Program:
    text = function.text()
    # An argument that was one of several results cannot keep its name.
    for name in sorted(function.arguments, key=len, reverse=True):
        text = text.replace(name, name.replace("#", "_"))
    return Program(text, [values[name] for name in function.arguments])


def shrink(program: Program, check: Check) -> Program:
    """A program with the same kind of problem, from which no single step can be removed."""

    def kind(candidate: Program) -> str:
        return (check.find_problem(candidate) or "").partition(":")[0]

    wanted = kind(program)
    try:
        function = expand(program)
        tensors = list_tensors(function)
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
