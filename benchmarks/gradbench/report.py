"""Prints what each eval's derivative costs over its function, in Topos, JAX and PyTorch."""

import argparse
import contextlib
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from measure import SETTLE_SECONDS, find_python, make_environment
from run import Row, milliseconds, print_table

from gradbench import engines, evals
from gradbench.task import Json

# A small and a large one of the sizes that each eval sends.
SIZES: dict[str, list[dict[str, int]]] = {
    "llsq": [{"n": 256, "m": 128}, {"n": 16392, "m": 128}],
    "lse": [{"n": 10000}, {"n": 1280000}],
    "gmm": [{"d": 10, "k": 25, "n": 1000}, {"d": 64, "k": 100, "n": 1000}],
    "lstm": [{"layers": 2, "characters": 1024}, {"layers": 4, "characters": 4096}],
    "ode": [{"n": 1000, "s": 100}, {"n": 100000, "s": 100}],
    "det": [{"ell": 7}, {"ell": 10}],
    "kmeans": [{"k": 10, "n": 1000, "d": 8}, {"k": 1000, "n": 10000, "d": 16}],
    "ba": [{"n": 49, "m": 7776, "p": 31843}, {"n": 93, "m": 61203, "p": 287451}],
    "ht": [{"points": 192, "vertices": 10000}, {"points": 12800, "vertices": 10000}],
    "particle": [{}],
    "saddle": [{}],
}
# These have no plain function to compare with.
NESTED = ("particle", "saddle")
# Each result agrees with that of Topos within this share of its largest entry.
TOLERANCE = 1e-8
# PyTorch takes many seconds for each nested function, so it runs only this one.
TORCH_MODES = "rr"


class Tool:
    """An engine in a process of its own."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self._process, self._messages = process, 0

    def evaluate(self, module: str, function: str, given: Json) -> Json:
        assert self._process.stdout
        self._messages += 1
        message = {"id": self._messages, "kind": "evaluate", "module": module}
        message |= {"function": function, "input": given}
        print(json.dumps(message), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline() or sys.exit("error: a tool has died"))


@contextlib.contextmanager
def start(engine: str) -> Iterator[Tool]:
    with subprocess.Popen(
        [find_python(engine), "-m", "gradbench.tool", "--engine", engine],
        cwd=Path(__file__).parent.parent,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=make_environment(),
        text=True,
    ) as process:
        yield Tool(process)


def flatten(output: Json) -> list[np.ndarray]:
    if isinstance(output, dict):
        return [array for key in sorted(output) for array in flatten(output[key])]
    return [np.array(output)]


def agree(ours: Json, theirs: Json) -> bool:
    return all(
        a.shape == b.shape and np.abs(a - b).max() <= TOLERANCE * np.abs(a).max()
        for a, b in zip(flatten(ours), flatten(theirs), strict=True)
    )


def measure(tools: dict[str, Tool], name: str, function: str, given: Json) -> dict[str, float]:
    """The median seconds of each engine that can compute the function."""
    seconds, outputs = {}, {}
    for engine, tool in tools.items():
        if engine == "torch" and name in NESTED and function != TORCH_MODES:
            continue
        response = tool.evaluate(name, function, given)
        if engine == "torch":
            time.sleep(SETTLE_SECONDS)
        if not response["success"]:
            complaint = f"{engine} fails on {name} {function}: {response['error']}"
            if engine == "topos" or name not in NESTED:
                sys.exit(f"error: {complaint}")
            print(complaint, file=sys.stderr)
            continue
        outputs[engine] = response["output"]
        if not agree(outputs["topos"], outputs[engine]):
            sys.exit(f"error: topos and {engine} disagree on {name} {function}")
        times = [t["nanoseconds"] for t in response["timings"] if t["name"] == "evaluate"]
        seconds[engine] = statistics.median(times) / 1e9
    return seconds


def describe(label: str, derivative: dict[str, float], function: dict[str, float]) -> Row:
    row = {"eval": label}
    for engine, seconds in derivative.items():
        row[f"{engine} ms"] = milliseconds(seconds)
        if engine in function:
            row[f"{engine} ms"] += f" ({seconds / function[engine]:.1f}×)"
    if "jax" in derivative:
        row["Speed-up over JAX"] = f"{derivative['jax'] / derivative['topos']:.1f}×"
    return row


def compare(tools: dict[str, Tool], name: str, seconds: float) -> Iterator[Row]:
    module = evals.find(name)
    for size in SIZES[name]:
        given = module.draw(np.random.default_rng(0), **size)
        if isinstance(given, dict):
            given |= {"min_runs": 1, "min_seconds": seconds}
        times = {function: measure(tools, name, function, given) for function in module.FUNCTIONS}
        if name in NESTED:
            yield from (describe(f"{name} {modes}", times[modes], {}) for modes in times)
        else:
            function, derivative = times.values()
            label = " ".join([name, *(f"{key}={value}" for key, value in size.items())])
            yield describe(label, derivative, function)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help=f"evals to run: {', '.join(SIZES)}")
    parser.add_argument(
        "--skip", action="append", default=[], choices=engines.NAMES[1:], help="a peer to leave out"
    )
    parser.add_argument("--seconds", type=float, default=0.3, help="for which to repeat each call")
    options = parser.parse_args()
    if unknown := set(options.only) - set(SIZES):
        parser.error(f"no eval is called {', '.join(sorted(unknown))}")

    rows = []
    with contextlib.ExitStack() as stack:
        tools = {e: stack.enter_context(start(e)) for e in engines.NAMES if e not in options.skip}
        for name in options.only or SIZES:
            for row in compare(tools, name, options.seconds):
                print(*row.values(), sep=" | ", file=sys.stderr, flush=True)
                rows.append(row)
    blank = dict.fromkeys(["eval", *(f"{engine} ms" for engine in tools)], "")
    print_table([blank | row for row in rows])


if __name__ == "__main__":
    main()
