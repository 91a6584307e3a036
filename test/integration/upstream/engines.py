"""Runs many functions in one process, and tells which of them made it fail."""

import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from derivatives.programs import Function, call, definitions, names, regroup, signature
from numerics.differential import list_files, write
from numerics.generator import Program as Module
from numerics.ir import Array
from support import BUILD, ToolError, load, tool
from upstream.values import join

# The seconds after which a tool is taken to hang.
PATIENCE = 60

Call = tuple[Function, Sequence[Array]]
Results = list[list[Array]]


class CrashError(Exception):
    """A tool ended by a signal, or did not end."""


def link(calls: Sequence[Call]) -> Module:
    """A `@main` that makes the calls. Those that share an array share an argument."""
    arguments, body, returned, types = {}, "", [], []
    for index, (function, inputs) in enumerate(calls):
        operands = []
        for name, type_, x in zip(
            names(f"x{index}.", len(inputs)), function.arguments, inputs, strict=True
        ):
            operands.append(arguments.setdefault((id(x), type_), (name, type_, x))[0])
        results, text = call(index, function, operands)
        body += f"  {text}"
        returned += results
        types += function.results
    parameters = [f"{name}: {type_}" for name, type_, _ in arguments.values()]
    main = f"func.func @main{signature(parameters, types)} {{\n{body}"
    main += f"  return {join(returned)} : {join(types)}\n}}\n"
    text = f"{definitions(function for function, _ in calls)}\n{main}"
    return Module(text, [x for *_, x in arguments.values()])


@dataclass(frozen=True)
class Engine:
    name: str
    flags: tuple[str, ...]
    tools: Path = BUILD / "bin"

    def save(self, calls: Sequence[Call], folder: Path) -> list[str]:
        """Writes the module and its inputs, and returns the command that runs them."""
        module = link(calls)
        write(module, folder)
        return [str(self.tools / "topos-run"), *list_files(module, folder), *self.flags]

    def run(self, calls: Sequence[Call]) -> Results:
        with tempfile.TemporaryDirectory() as name:
            command = self.save(calls, Path(name))
            try:
                tool(*command, f"--output={name}/result{{}}.npy", timeout=PATIENCE)
            except subprocess.TimeoutExpired:
                raise CrashError(f"it has not ended after {PATIENCE} seconds") from None
            except AssertionError as error:
                raise CrashError(str(error)) from None
            count = sum(len(function.results) for function, _ in calls)
            return regroup(calls, (load(Path(f"{name}/result{at}.npy")) for at in range(count)))

    def run_each(self, groups: Sequence[Sequence[Call]]) -> list[Results | Exception]:
        """What each group of calls gives. One process runs them all, unless it fails."""
        if not groups:
            return []
        try:
            results = iter(self.run([each for group in groups for each in group]))
        except (ToolError, CrashError) as error:
            if len(groups) == 1:
                return [error]
            half = len(groups) // 2
            parts = self.run_each(groups[:half]) + self.run_each(groups[half:])
            # Groups that fail only together must not pass.
            return parts if any(isinstance(p, Exception) for p in parts) else [error] * len(parts)
        return [[next(results) for _ in group] for group in groups]


INTERPRETER = Engine("the interpreter", ("--engine=interpreter",))
