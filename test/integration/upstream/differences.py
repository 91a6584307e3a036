"""Compares a smooth program's derivatives with central differences of its copy in f64."""

import math
import re
from collections.abc import Sequence

import numpy as np

from derivatives.differences import dot
from derivatives.programs import Function
from numerics.ir import Array
from upstream.engines import Call, Results
from upstream.generator import Program

# By the narrowest float: the step, and the error allowed, relative to the size of the results. The
# step is longer than rounding can move a value, so that it spans any kink that rounding may cross.
PRECISIONS = {
    "f64": (2**-20, 1e-6),
    "f32": (2**-16, 1e-3),
    "f16": (2**-16, 2**-7),
    "bf16": (2**-16, 2**-4),
}
# A point is too near a kink if the slopes on its two sides differ by this much, relatively.
MAX_BEND = 1e-3


def in_f64(text: str) -> str:
    """The program with no rounding to a narrower float."""
    text = re.sub(r"(?<![a-wyz])b?f(16|32)\b", "f64", text)
    # A copy takes the place of each cast.
    return re.sub(r"arith\.(?:ext|trunc)f (%\w+).* to (\S+)", r"arith.maximumf \1, \1 : \2", text)


def magnitude(*arrays: Array) -> float:
    return max(1, *(np.max(np.abs(np.float64(x)), initial=0) for x in arrays))


def compare(what: str, actual: Array, expected: Array, allowed: Array) -> str | None:
    if np.shape(actual) != np.shape(expected):
        return f"{what} has the shape {np.shape(actual)}, not {np.shape(expected)}"
    is_wrong = ~(np.abs(np.float64(actual) - expected) <= allowed)
    if not is_wrong.any():
        return None
    at = tuple(int(i) for i in np.argwhere(is_wrong)[0])
    return f"{what}{list(at) or ''} is {np.asarray(actual)[at]}, not {np.asarray(expected)[at]}"


class Differences:
    """A program at its inputs, with a random direction and a random seed for each result."""

    def __init__(self, program: Program):
        self.program, self.function = program, program.function
        self.step, self.tolerance = PRECISIONS[program.narrowest_float]
        rng = np.random.default_rng(program.seed)

        def like(shape, dtype) -> Array:
            # The terms of a 16-bit sum have one sign, or a sum that stalls would not show.
            signs = 1 if program.narrowest_float.endswith("16") else rng.choice([-1, 1], shape)
            return np.asarray(signs * rng.uniform(0.25, 1, shape)).astype(dtype)

        varied = [program.point[at] for at in self.function.floats]
        self.direction = [like(x.shape, x.dtype) for x in varied]
        self.seeds = [like(y.shape, y.dtype) for y in program.results]

    def reference_calls(self) -> list[Call]:
        """For the interpreter: a step back, the point itself, and a step ahead."""
        wide = Function.parse(f"{self.function.name}.wide", in_f64(self.program.text))
        calls = []
        for steps in (-1, 0, 1):
            point = self.program.point
            for at, v in zip(self.function.floats, self.direction, strict=True):
                point[at] = np.asarray(point[at].astype("f8") + steps * self.step * v.astype("f8"))
            calls.append((wide, point))
        return calls

    def derivative_calls(self) -> list[Call]:
        point = self.program.point
        return [
            (self.function.derivative("jvp"), point + self.direction),
            (self.function.derivative("vjp"), point + self.seeds),
        ]

    def measure(self, rounded: Sequence[Array], reference: Results) -> bool:
        """Takes the interpreter's results for the program and for the reference calls. Returns
        whether they are far enough from any kink to judge by."""
        back, self.values, ahead = reference
        with np.errstate(all="ignore"):
            sides = list(zip(back, self.values, ahead, strict=True))
            self.slopes = [(up - down) / (2 * self.step) for down, _, up in sides]
            # A kink within the step moves the slope by at most half of this.
            self.bends = [abs(up - 2 * y + down) / self.step for down, y, up in sides]
            self.scale = magnitude(*self.values, *self.slopes)
            is_straight = all((bend <= MAX_BEND * self.scale).all() for bend in self.bends)
        # The interpreter's own rounding shows if the program is too ill-conditioned for its type.
        is_stable = not self.compare_values(rounded, self.tolerance / 4)
        return math.isfinite(self.scale) and is_straight and is_stable

    def compare_values(self, values: Sequence[Array], tolerance: float | None = None) -> str | None:
        allowed = (tolerance or self.tolerance) * self.scale
        pairs = enumerate(zip(values, self.values, strict=True))
        problems = (compare(f"result {at}", y, expected, allowed) for at, (y, expected) in pairs)
        return next(filter(None, problems), None)

    def compare_jvp(self, tangents: Sequence[Array]) -> str | None:
        problems = (
            compare(f"tangent {at}", tangent, slope, self.tolerance * self.scale + self.bends[at])
            for at, (tangent, slope) in enumerate(zip(tangents, self.slopes, strict=True))
        )
        return next(filter(None, problems), None)

    def compare_vjp(self, gradients: Sequence[Array]) -> str | None:
        """Along a random direction, a wrong element of any gradient shows."""
        if [g.shape for g in gradients] != [v.shape for v in self.direction]:
            return f"the gradients have the shapes {[g.shape for g in gradients]}"
        seeds = [seed.astype("f8") for seed in self.seeds]
        sizes = [abs(seed) for seed in seeds]
        total = self.scale + dot(sizes, [abs(slope) for slope in self.slopes])
        allowed = self.tolerance * total + dot(sizes, self.bends)
        actual = dot([g.astype("f8") for g in gradients], [v.astype("f8") for v in self.direction])
        return compare("the slope along the direction", actual, dot(seeds, self.slopes), allowed)
