"""Measurements that programs of their own make: for another CPU, and ahead of time."""

import statistics
import subprocess
import tempfile
from pathlib import Path

from cases import BINARIES

SIZE = 1024
MATMUL = """
func.func @main(%a: tensor<*xf32>, %b: tensor<*xf32>) -> tensor<*xf32> {
  %c = topos.matmul %a, %b : tensor<*xf32>, tensor<*xf32> -> tensor<*xf32>
  return %c : tensor<*xf32>
}
"""


def read_figures(*command: str | Path, text: str | None = None) -> dict[str, float]:
    """Runs a program that prints lines of `name: number`."""
    lines = subprocess.check_output(command, input=text, text=True).splitlines()
    return {name: float(rest.split()[0]) for name, rest in (line.split(": ") for line in lines)}


def measure_peaks() -> dict[str, float]:
    """The FLOP/s of fused multiply-adds on all cores, by element type, and with AVX2 alone."""
    return read_figures(BINARIES / "fma-peak")


def report_avx2(rounds: int) -> str:
    peaks, seconds = [], []
    with tempfile.TemporaryDirectory() as folder:
        inputs = [f"--input={SIZE}x{SIZE}xf32=0.5"] * 2
        flags = ["--cpu=haswell", "--bench", f"--output={folder}/product.npy"]
        for _ in range(rounds):
            peaks.append(measure_peaks()["AVX2"])
            figures = read_figures(BINARIES / "topos-run", "-", *inputs, *flags, text=MATMUL)
            seconds.append(figures["median_ms"] / 1e3)
    share = 2 * SIZE**3 / statistics.median(seconds) / statistics.median(peaks)
    return f"A {SIZE}³ matmul with --cpu=haswell reaches {share:.0%} of the AVX2 peak."


def report_exported() -> str:
    figures = read_figures(BINARIES / "ahead-of-time")
    return f"An exported step takes {figures['exported']} ms, and the JIT's {figures['jit']} ms."
