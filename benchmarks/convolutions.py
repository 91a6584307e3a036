"""Prints what a linalg convolution and both of its gradients cost over the convolution alone."""

import argparse
import statistics
import subprocess
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass

from cases import BINARIES
from run import Row, milliseconds, print_table
from single import read_figures

# The axes of each op's input, weights and result. Those of the image are h and w, its taps are i
# and j, and the result's are y and x.
LAYOUTS = {
    "conv_2d_nhwc_hwcf": ("nhwc", "ijcf", "nyxf"),
    "conv_2d_nchw_fchw": ("nchw", "fcij", "nfyx"),
    "conv_2d_nhwgc_gfhwc": ("nhwgc", "gfijc", "nyxgf"),
    "conv_2d_ngchw_gfchw": ("ngchw", "gfcij", "ngfyx"),
    "depthwise_conv_2d_nhwc_hwc": ("nhwc", "ijc", "nyxc"),
    "depthwise_conv_2d_nchw_chw": ("nchw", "cij", "ncyx"),
}
NHWC, NCHW, GROUPS_LAST, GROUPS_FIRST, DEPTHWISE_LAST, DEPTHWISE_FIRST = LAYOUTS


def spell(shape: Iterable[int]) -> str:
    return "".join(f"{extent}x" for extent in shape) + "f32"


@dataclass(frozen=True)
class Convolution:
    op: str
    batch: int
    # The height and the width of the result.
    side: int
    # These two are those of one group.
    channels: int
    filters: int = 1
    groups: int = 1
    taps: int = 3
    stride: int = 1
    dilation: int = 1

    def get_shapes(self, border: int) -> list[str]:
        """The three operands, with `border` taken off each end of the image."""
        image = (self.side - 1) * self.stride + (self.taps - 1) * self.dilation + 1 - 2 * border
        extents = {"n": self.batch, "g": self.groups, "c": self.channels, "f": self.filters}
        for axes, extent in (("hw", image), ("ij", self.taps), ("yx", self.side)):
            extents |= dict.fromkeys(axes, extent)
        return [spell(extents[axis] for axis in axes) for axes in LAYOUTS[self.op]]

    def write(self, border: int) -> str:
        image = f"tensor<{self.get_shapes(border)[0]}>"
        x, w, y = (f"tensor<{shape}>" for shape in self.get_shapes(0))
        axes = LAYOUTS[self.op][0]
        borders = [border * (axis in "hw") for axis in axes]
        pad = f"""%zero = arith.constant 0.0 : f32
          %x = tensor.pad %image low{borders} high{borders} {{
          ^bb0({", ".join(f"%{axis}0: index" for axis in axes)}):
            tensor.yield %zero : f32
          }} : {image} to {x}"""
        return f"""func.func @f({"%image" if border else "%x"}: {image}, %w: {w}) -> {y} {{
          {pad if border else ""}
          %zeros = arith.constant dense<0.0> : {y}
          %y = linalg.{self.op} {{strides = dense<{self.stride}> : tensor<2xi64>,
                                  dilations = dense<{self.dilation}> : tensor<2xi64>}}
              ins(%x, %w : {x}, {w}) outs(%zeros : {y}) -> {y}
          return %y : {y}
        }}"""

    def measure(self, border: int, rounds: int) -> tuple[float, float]:
        """The seconds of the convolution, and how many times as long it takes with gradients."""
        command = [str(BINARIES / "topos-opt"), "--topos-autodiff=func=f mode=vjp"]
        module = subprocess.check_output(command, input=self.write(border), text=True)
        inputs = [f"--input={shape}=1" for shape in self.get_shapes(border)]

        def time(*flags: str) -> float:
            with tempfile.TemporaryDirectory() as folder:
                flags += ("--bench", f"--output={folder}/{{}}.npy")
                figures = read_figures(BINARIES / "topos-run", "-", *flags, text=module)
            return figures["median_ms"] / 1e3

        times = [
            (time("--entry=f", *inputs[:2]), time("--entry=f_vjp", *inputs)) for _ in range(rounds)
        ]
        return (
            statistics.median(alone for alone, _ in times),
            statistics.median(together / alone for alone, together in times),
        )


CASES = {
    "NHWC": Convolution(NHWC, 32, 16, 32, 64),
    "NHWC, stride 2": Convolution(NHWC, 32, 16, 32, 64, stride=2),
    "NHWC, dilation 2": Convolution(NHWC, 16, 32, 32, 32, dilation=2),
    "NHWC, 8 groups": Convolution(GROUPS_LAST, 32, 16, 4, 8, groups=8),
    "NHWC, one channel": Convolution(NHWC, 64, 28, 1, 32),
    "NHWC, depthwise": Convolution(DEPTHWISE_LAST, 32, 16, 64),
    "NHWC, depthwise, 4 images": Convolution(DEPTHWISE_LAST, 4, 32, 96),
    "NHWC, depthwise, 16 images": Convolution(DEPTHWISE_LAST, 16, 32, 96),
    "NHWC, depthwise, 64 images": Convolution(DEPTHWISE_LAST, 64, 32, 96),
    "NHWC, depthwise, dilation 2": Convolution(DEPTHWISE_LAST, 32, 32, 32, dilation=2),
    "NHWC, depthwise, 7×7": Convolution(DEPTHWISE_LAST, 8, 14, 96, taps=7),
    "NCHW": Convolution(NCHW, 32, 16, 32, 64),
    "NCHW, 7×7, stride 2": Convolution(NCHW, 4, 56, 3, 64, taps=7, stride=2),
    "NCHW, 32 groups": Convolution(GROUPS_FIRST, 16, 14, 4, 4, groups=32),
    "NCHW, depthwise": Convolution(DEPTHWISE_FIRST, 16, 32, 96),
    "NCHW, depthwise, stride 2": Convolution(DEPTHWISE_FIRST, 16, 28, 96, stride=2),
}


def make_row(name: str, rounds: int) -> Row:
    case = CASES[name]
    seconds, ratio = case.measure(0, rounds)
    _, padded = case.measure(case.taps // 2 * case.dilation, rounds)
    return {
        "convolution": name,
        "Result": case.get_shapes(0)[2].removesuffix("xf32").replace("x", "×"),
        "Forward ms": milliseconds(seconds),
        "With gradients": f"{ratio:.1f}×",
        "After a pad": f"{padded:.1f}×",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help=f"cases to run: {'; '.join(CASES)}")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.only) - set(CASES):
        parser.error(f"no case is called {', '.join(sorted(unknown))}")
    print_table([make_row(name, options.rounds) for name in options.only or CASES])


if __name__ == "__main__":
    main()
