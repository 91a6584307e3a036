"""Compares the engines on a program, and shrinks one on which they disagree."""

import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from dynamic.hiding import EMPTY, Hiding
from numerics.bounds import enclose
from numerics.generator import Program, generate
from numerics.ir import NAME, Array, Function, Output, Statement, dtype_of, is_float, shape_of
from support import ToolError, cpu_features, load, opt, run, tool

THREADS = (1, 2, 5)
# Programs that share a function, so that starting a process costs little beside them.
BATCH_SIZE = 20
# So that one failure does not hold up a long run: the seconds after which a tool is taken to hang,
# and the most candidates that shrinking tries.
PATIENCE = 600
MAX_ATTEMPTS = 400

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
    passes = ("--topos-hoist-slices", "--topos-autodiff", "--topos-inline-calls")
    return Function.parse(opt(program.text, *passes, "--mlir-print-unique-ssa-ids"))


def compare_bounds(program: Program, actual: Sequence[Array]) -> str | None:
    for position, bounds in enumerate(enclose(expand(program), program.inputs)):
        x = actual[position]
        if problem := describe(bounds.contains(x), x, bounds.low, bounds.high):
            return f"result {position}: {problem}"
    return None


def write(program: Program, folder: Path) -> None:
    (folder / "program.mlir").write_text(program.text)
    for position, array in enumerate(program.inputs):
        np.save(folder / f"{position}.npy", array)


def list_files(program: Program, folder: Path) -> list[str]:
    """The arguments with which topos-run reads what `write` wrote."""
    inputs = (f"--input={folder}/{position}.npy" for position in range(len(program.inputs)))
    return [f"{folder}/program.mlir", *inputs, *program.flags]


def run_saved(folder: Path, program: Program, *flags: str) -> list[Array]:
    cache = {"TOPOS_CACHE_DIR": str(folder / "cache"), "TOPOS_CACHE_SIZE": "1g"}
    with tempfile.TemporaryDirectory() as name:
        arguments = [*list_files(program, folder), *flags, f"--output={name}/{{}}.npy"]
        tool("topos-run", *arguments, env=cache, timeout=PATIENCE)
        return [load(path) for path in sorted(Path(name).iterdir(), key=lambda p: int(p.stem))]


@dataclass(frozen=True)
class Check:
    """One promise of a numerics mode. Further thread counts must give the first one's bits."""

    numerics: str
    cpu: str
    threads: tuple[int, ...]
    hiding: Hiding | None = None

    def prepare(self, program: Program) -> Program:
        """What topos-run is given."""
        if self.hiding is None:
            return program
        return Program(self.hiding.apply(program.text), [*program.inputs, EMPTY], ("--dynamic",))

    def run(self, program: Program, folder: Path) -> list[list[Array]]:
        """The results on each thread count. The last of several has a plan for many cores too.

        A cache in `folder` saves compiling each time.
        """
        flags = [f"--numerics={self.numerics}", f"--cpu={self.cpu}"]
        runs = [[*flags, f"--threads={n}"] for n in self.threads]
        if len(runs) > 1:
            runs[-1].append("--cores=128")
        return [run_saved(folder, program, *run) for run in runs]

    def find_problem(self, program: Program) -> str | None:
        with tempfile.TemporaryDirectory() as name:
            write(self.prepare(program), Path(name))
            try:
                return self.compare(program, Path(name))
            except subprocess.TimeoutExpired:
                return "hangs"
            except (ToolError, AssertionError) as error:
                return f"fails: {error}"

    def compare(self, program: Program, folder: Path) -> str | None:
        given = self.prepare(program)
        first, *others = self.run(given, folder)
        for threads, results in zip(self.threads[1:], others, strict=True):
            if problem := compare_bits(results, first):
                return f"depends on threads ({threads}): {problem}"
        # The bounds come from the static program, so they also hold the interpreter to it.
        if (self.numerics == "fast" or self.hiding) and (problem := compare_bounds(program, first)):
            return f"is out of bounds: {problem}"
        if self.numerics == "fast":
            return None
        problem = compare_bits(first, run_saved(folder, given, "--engine=interpreter"))
        return problem and f"differs from the interpreter: {problem}"


def list_batches(first: int, count: int) -> list[range]:
    seeds = range(first, first + count)
    return [seeds[start : start + BATCH_SIZE] for start in range(0, count, BATCH_SIZE)]


def list_checks(seeds: Sequence[int], cpus: Sequence[str] = CPUS) -> list[Check]:
    """The batches take turns with the CPUs, and the two modes do not take the same."""
    turn = seeds[0] // BATCH_SIZE
    return [
        Check("exact", cpus[turn % len(cpus)], (THREADS[turn % len(THREADS)],)),
        Check("fast", cpus[(turn + 2) % len(cpus)], THREADS),
    ]


# Shrinking.

Values = dict[str, Array]


def prune_block(block: Sequence[Statement], needed: set[str | None]) -> list[Statement]:
    kept: list[Statement] = []
    for op in reversed(block):
        if not op.results or needed.intersection(op.results):
            body, otherwise = (prune_block(part, needed) for part in (op.body, op.otherwise))
            kept.insert(0, replace(op, body=body, otherwise=otherwise))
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
        for otherwise, values in cut(op.otherwise):
            yield [*before, replace(op, otherwise=otherwise), *after], values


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
    """A program with the same kind of problem, from which no single step can be removed, unless
    the attempts run out."""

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
            if len(rejected) > MAX_ATTEMPTS:
                return program
            if candidate.text() in rejected:
                continue
            rejected.add(candidate.text())
            if kind(to_program(candidate, values)) == wanted:
                function, program = candidate, to_program(candidate, values)
                break
        else:
            return program


def find_failure(
    seeds: Sequence[int], hiding: Hiding | None = None
) -> tuple[Program, Check, str] | None:
    """Checks the programs of `seeds` at once. If that fails, one of them alone likely will."""
    batch = generate(*seeds)
    for check in (replace(check, hiding=hiding) for check in list_checks(seeds)):
        problem = check.find_problem(batch)
        if problem == "hangs":
            return batch, check, problem
        if problem:
            culprit = next(filter(check.find_problem, map(generate, seeds)), batch)
            small = shrink(culprit, check)
            return small, check, check.find_problem(small) or problem
    return None


def save(program: Program, check: Check, folder: Path) -> str:
    """Writes the program and its inputs, and returns the command that runs them."""
    folder.mkdir(parents=True, exist_ok=True)
    write(program := check.prepare(program), folder)
    flags = f"--check --numerics={check.numerics} --cpu={check.cpu} --threads={check.threads[-1]}"
    return f"topos-run {' '.join(list_files(program, folder))} {flags}"
