"""The random programs of test/integration/numerics, whose engines share one differentiator and so
cannot tell whether it is right. Here central differences do."""

from functools import partial

import numpy as np
import pytest

from numerics.builder import FLOATS
from numerics.generator import Generator
from numerics.ir import Output
from numerics.style import SMALL, Style

from .differences import Probe, check_probes
from .programs import Function, run_with_topos

BATCH_SIZE = 100


class SmoothGenerator(Generator):
    """Stays in f64, inside the domain of each function, and clear of values so large that they
    overflow or swallow a step."""

    def element(self, allowed):
        return "f64"

    def weigh_draws(self, x):
        return super().weigh_draws(x) | {self.draw_conversion: 0, self.draw_random: 0}

    def op(self, head, operands, shape, element=None):
        if head.startswith(("map ln", "map log1p", "map sqrt", "powf")):
            operands = [self.make_positive(operands[0]), *operands[1:]]
        elif head.startswith("map exp"):
            operands = [self.make_small(operands[0])]
        elif head.startswith("div"):
            operands = [operands[0], self.make_positive(operands[1])]
        return super().op(head, operands, shape, element)

    def draw_normalization(self, x):
        return super().draw_normalization(self.make_small(x))

    def make_small(self, x):
        return self.op("map sin {}", [self.among(x, FLOATS)], x.shape)

    def make_positive(self, x):
        two = self.op("leaf dense<2.0>", [], x.shape, "f64")
        return self.op("add {}", [self.make_small(x), two], x.shape)

    def outputs(self):
        values = [x for x in [*self.unused, self.visible[-1]] if x.element == "f64"]
        return [Output(x.name, x.type) for x in values or list(self.inputs)[:1]]


class WaryProbe(Probe):
    """Has no verdict where two step sizes disagree: at a kink, or in an ill-conditioned program."""

    def __post_init__(self):
        super().__post_init__()
        self.tolerance = 1e-5

    def value_calls(self):
        far = {"far up": self.moved(3), "far down": self.moved(-3)}
        return super().value_calls() | {key: (self.function, at) for key, at in far.items()}

    @property
    def is_conclusive(self):
        def is_steady(up, down, far_up, far_down):
            near, far = (up - down) / (2 * self.step), (far_up - far_down) / (6 * self.step)
            allowed = self.tolerance / 1000 * max(1, np.abs(near).max())
            return np.all(abs(near - far) < allowed) and np.all(abs(up) < 1e6)

        keys = ("up", "down", "far up", "far down")
        with np.errstate(all="ignore"):
            return all(map(is_steady, *(self.found[key] for key in keys)))

    def check(self):
        if self.is_conclusive:
            super().check()


def make_probe(seed):
    style = Style(seed, SMALL)
    style.element, style.values = "f64", "normal"
    generator = SmoothGenerator(style)
    text = generator.draw_program().text("@f")
    function = Function.parse(f"seed{seed}", "".join([*style.functions, text]))
    return WaryProbe(function, list(generator.inputs.values()))


def pytest_generate_tests(metafunc):
    option = metafunc.config.getoption
    first, count = (
        option("--first-seed"),
        option("--programs") or (3000 if option("--soak") else 200),
    )
    metafunc.parametrize("first", range(first, first + count, BATCH_SIZE))


@pytest.mark.soak
def test_random_programs(first):
    probes = [make_probe(seed) for seed in range(first, first + BATCH_SIZE)]
    check_probes(probes, partial(run_with_topos, engine="interpreter"))
    assert np.mean([probe.is_conclusive for probe in probes]) > 0.7
