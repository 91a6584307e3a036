"""Checks derivatives against central differences, and the two modes against each other."""

import zlib
from dataclasses import dataclass, field

import numpy as np

from .programs import Function, definitions, dtype_of, is_float


@dataclass
class Probe:
    """A function at a point, with a random direction, and what running it there gave."""

    function: Function
    point: list
    one_at_a_time: bool = False
    found: dict = field(default_factory=dict)

    def __post_init__(self):
        function = self.function
        self.rng = np.random.default_rng(zlib.crc32(function.name.encode()))
        self.direction = [self.like(self.point[at]) for at in function.floats]
        # Only linear and bilinear cases use f32, where a long step costs nothing.
        narrow = any("f32" in kind for kind in function.arguments + function.results)
        self.step, self.tolerance = (2**-4, 1e-4) if narrow else (2**-20, 1e-7)

    def like(self, value):
        return self.rng.uniform(-1, 1, np.shape(value)).astype(value.dtype)

    def moved(self, steps):
        point = list(self.point)
        for at, direction in zip(self.function.floats, self.direction, strict=True):
            point[at] = point[at] + steps * self.step * direction
        return point

    def floating(self, results):
        pairs = zip(results, self.function.results, strict=True)
        return [value for value, kind in pairs if is_float(kind)]

    def value_calls(self):
        return {"up": (self.function, self.moved(1)), "down": (self.function, self.moved(-1))}

    def derivative_calls(self):
        function = self.function
        self.seeds = [self.like(value) for value in self.floating(self.found["up"])]
        calls = {
            "jvp": (function.derivative("jvp"), self.point + self.direction),
            "vjp": (function.derivative("vjp"), self.point + self.seeds),
        }
        if self.one_at_a_time and len(function.floats) > 1:
            for at, direction in zip(function.floats, self.direction, strict=True):
                calls["vjp", at] = (function.derivative("vjp", [at]), self.point + self.seeds)
                calls["jvp", at] = (function.derivative("jvp", [at]), [*self.point, direction])
        return calls

    def derived(self, mode):
        """A probe of the derivative itself, which tests second derivatives."""
        extra = self.seeds if mode == "vjp" else self.direction
        return Probe(self.function.derivative(mode), self.point + extra)

    def assert_close(self, actual, expected):
        assert np.all(np.isfinite(expected))
        scale = max(1, np.max(np.abs(expected), initial=0))
        np.testing.assert_allclose(actual, expected, rtol=0, atol=self.tolerance * scale)

    def check(self):
        found = self.found
        ends = zip(self.floating(found["up"]), self.floating(found["down"]), strict=True)
        for tangent, (up, down) in zip(found["jvp"], ends, strict=True):
            assert tangent.shape == up.shape
            self.assert_close(tangent, (up - down) / (2 * self.step))
        self.assert_close(dot(self.direction, found["vjp"]), dot(found["jvp"], self.seeds))

        for at, v, whole in zip(self.function.floats, self.direction, found["vjp"], strict=True):
            if ("vjp", at) in found:
                self.assert_close(found["vjp", at][0], whole)
                self.assert_close(dot(found["jvp", at], self.seeds), dot([v], [whole]))


def dot(left, right):
    assert [np.shape(value) for value in left] == [np.shape(value) for value in right]
    return sum(np.sum(np.float64(a) * b) for a, b in zip(left, right, strict=True))


def check_probes(probes, run):
    """Checks each of `probes`, with two runs of `run` for all of them."""
    for stage in ("value_calls", "derivative_calls") if probes else ():
        wanted = [(probe, *item) for probe in probes for item in getattr(probe, stage)().items()]
        results = run([call for _, _, call in wanted])
        for (probe, key, _), values in zip(wanted, results, strict=True):
            probe.found[key] = values
    for probe in probes:
        try:
            probe.check()
        except AssertionError as error:
            error.add_note(definitions([probe.function]))
            raise


def check_to_second_order(probes, run):
    check_probes(probes, run)
    check_probes([probe.derived(mode) for probe in probes for mode in ("vjp", "jvp")], run)


def draw_point(function, rng, shapes, integers=(), domain=(-1, 1)):
    """An input per argument: floats of the given shapes at random, and the given integers."""
    shapes, integers = iter(shapes), iter(integers)
    return [
        np.asarray(
            rng.uniform(*domain, next(shapes)) if is_float(kind) else next(integers), dtype_of(kind)
        )
        for kind in function.arguments
    ]
