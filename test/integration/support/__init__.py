"""Drives the built tools from tests, with NumPy arrays in and out."""

import json
import os
import resource
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

SOURCE = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("TOPOS_BUILD_DIR", SOURCE / "build"))

bfloat16 = np.dtype(ml_dtypes.bfloat16)

# NumPy's type for each of MLIR's element types.
DTYPES: dict[str, np.dtype[Any]] = {
    "bf16": bfloat16,
    "i1": np.dtype(bool),
    **{f"f{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    **{f"i{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
}


class ToolError(Exception):
    """A tool refused its input with exit status 1. The message is what it printed."""


def element_type(dtype: DTypeLike) -> str:
    """MLIR's name for a NumPy type, such as `f32`."""
    return next(name for name, known in DTYPES.items() if known == np.dtype(dtype))


def tensor_type(value: ArrayLike) -> str:
    """MLIR's type for an array, such as `tensor<2x3xf32>`."""
    array = np.asarray(value)
    return f"tensor<{''.join(f'{n}x' for n in array.shape)}{element_type(array.dtype)}>"


def tool(
    name: str,
    *arguments: str | Path,
    stdin: str | bytes = "",
    env: Mapping[str, str] | None = None,
    **options: Any,
) -> str:
    """Runs a tool and returns its output. A refusal is a ToolError, and a crash is not."""
    done = subprocess.run(
        [BUILD / "bin" / name, *arguments],
        input=stdin.encode() if isinstance(stdin, str) else stdin,
        capture_output=True,
        env={**os.environ, **(env or {})},
        check=False,
        **options,
    )
    errors = done.stderr.decode(errors="replace")
    if done.returncode not in (0, 1) or "internal error; please report" in errors:
        raise AssertionError(f"{name} crashed with status {done.returncode}:\n{errors}")
    if done.returncode:
        raise ToolError(errors)
    return str(done.stdout.decode())


def setting(name: str) -> str:
    """What the build was configured with: a key of settings.json.in."""
    return str(json.loads((BUILD / "test" / "settings.json").read_text())[name])


def command(*words: str | Path, env: Mapping[str, str] | None = None, **options: Any) -> str:
    """Runs any other program, which must succeed, and returns its output."""
    environment = {**os.environ, **(env or {})}
    done = subprocess.run(words, capture_output=True, text=True, env=environment, **options)
    assert done.returncode == 0, f"{words} gave {done.returncode}:\n{done.stdout}{done.stderr}"
    return str(done.stdout)


def opt(module: str, *flags: str) -> str:
    """The module after `topos-opt` with these flags."""
    return tool("topos-opt", *flags, stdin=module)


def bytecode(module: str, *flags: str) -> bytes:
    """The module as upstream's `mlir-opt` stores it, unverified and however deep it is."""

    def lift_stack_limit() -> None:
        _, most = resource.getrlimit(resource.RLIMIT_STACK)
        resource.setrlimit(resource.RLIMIT_STACK, (most, most))

    words = [f"{setting('llvm_tools')}/mlir-opt", "--emit-bytecode", "--mlir-disable-threading"]
    words += ["--mlir-very-unsafe-disable-verifier-on-parsing", "--verify-each=false", *flags]
    return subprocess.check_output(words, input=module.encode(), preexec_fn=lift_stack_limit)


def load(path: Path) -> NDArray[Any]:
    """Reads a .npy file, whose bfloat16 NumPy alone would take for raw bytes."""
    array: NDArray[Any] = np.load(path)
    return array.view(bfloat16) if array.dtype == np.dtype("V2") else array


def run(
    module: str,
    *inputs: ArrayLike,
    engine: str = "jit",
    numerics: str = "fast",
    threads: int | None = None,
    cpu: str | None = None,
    entry: str | None = None,
    dynamic: bool | None = None,
) -> list[NDArray[Any]]:
    """The results of one function under `topos-run`."""
    settings = {"engine": engine, "numerics": numerics, "threads": threads}
    settings |= {"cpu": cpu, "entry": entry, "dynamic": dynamic}
    flags = [f"--{name}={value}" for name, value in settings.items() if value is not None]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for position, value in enumerate(inputs):
            np.save(folder / f"in{position}.npy", value)
            flags.append(f"--input=in{position}.npy")
        tool("topos-run", "-", *flags, "--output=out{}.npy", stdin=module, cwd=folder)
        count = len(list(folder.glob("out*.npy")))
        return [load(folder / f"out{position}.npy") for position in range(count)]


def cpu_features() -> set[str]:
    """What this machine's CPU can do, in the words of /proc/cpuinfo, such as `avx2`."""
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        if line.startswith(("flags", "Features")):
            return set(line.partition(":")[2].split())
    return set()
