"""Runs the engines of one case side by side, in interleaved rounds."""

import contextlib
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import peers
import single
from cases import GROUPS

# These spare the peers their page faults, which makes them up to four times as fast.
ALLOCATOR_SETTINGS = {
    "MALLOC_TRIM_THRESHOLD_": "4000000000",
    "MALLOC_MMAP_THRESHOLD_": "1073741824",
    "MALLOC_TOP_PAD_": "268435456",
}
# The idle threads of PyTorch spin for up to this long, and must not run into the next round.
SETTLE_SECONDS = 0.25
LOSS_TOLERANCE = 2e-3


@dataclass
class Measurement:
    first_call: float
    loss: float | None
    times: list[float] = field(default_factory=list)
    peak_bytes: int = 0

    @property
    def median(self) -> float:
        return statistics.median(self.times)


@dataclass
class Comparison:
    engines: dict[str, Measurement]
    # The FLOP/s of the machine during the same rounds.
    peak: float


def make_environment() -> dict[str, str]:
    environment = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
    # No first call may find its code in a cache.
    return environment | ALLOCATOR_SETTINGS | {"TOPOS_CACHE_SIZE": "0"}


def find_python(engine: str) -> Path:
    return Path(sys.executable) if engine.startswith("topos") else peers.find_or_install()


def start_worker(group: str, name: str, engine: str, cache: str) -> subprocess.Popen[str]:
    case = GROUPS[group][name]
    python = peers.find_or_install_libraries() if case.needs_libraries else find_python(engine)
    return subprocess.Popen(
        [python, Path(__file__).parent / "worker.py", group, name, engine],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=make_environment() | case.environment | {"TORCHINDUCTOR_CACHE_DIR": cache},
        text=True,
    )


def read_report(worker: subprocess.Popen[str], label: str) -> Any:
    assert worker.stdout
    line = worker.stdout.readline()
    if not line:
        sys.exit(f"error: {label} failed")
    time.sleep(SETTLE_SECONDS)
    return json.loads(line)


def measure(group: str, name: str, engines: list[str], rounds: int, seconds: float) -> Comparison:
    case = GROUPS[group][name]
    results: dict[str, Measurement] = {}
    peaks = []
    with contextlib.ExitStack() as stack:
        cache = stack.enter_context(tempfile.TemporaryDirectory())
        workers = {}
        for engine in engines:
            workers[engine] = stack.enter_context(start_worker(group, name, engine, cache))
            results[engine] = Measurement(**read_report(workers[engine], f"{engine} on {name}"))
        for _ in range(rounds):
            peaks.append(single.measure_peaks()[case.peak])
            for engine, worker in workers.items():
                print(seconds, file=worker.stdin, flush=True)
                report = read_report(worker, f"{engine} on {name}")
                results[engine].times += report["times"]
                results[engine].peak_bytes = report["peak_bytes"]

    ours = results["topos"].loss
    for engine, result in results.items():
        if engine in case.unlike_loss or ours is None or result.loss is None:
            continue
        if not math.isclose(ours, result.loss, rel_tol=LOSS_TOLERANCE):
            sys.exit(f"error: on {name}, the loss is {ours} in topos but {result.loss} in {engine}")
    return Comparison(results, statistics.median(peaks))
