"""Draws a program of upstream ops, and inputs for it, from a seed."""

import enum
import re
from dataclasses import dataclass, replace
from functools import cached_property
from random import Random

from derivatives.programs import Function
from numerics.ir import Array
from upstream import buffers, complex_numbers, vectors  # noqa: F401 (They register their draws.)
from upstream.builder import Block, Builder
from upstream.extremes import draw_extreme_points, draw_long_sum
from upstream.invalid import INVALID_OPS, add_invalid_op
from upstream.tensors import draw_slice
from upstream.values import ELEMENTS, Value, parameters, typed, types

# A larger tensor is sliced before the next step.
MAX_VOLUME = 100
# The types of a smooth program, and how often they are drawn.
SMOOTH_ELEMENTS = {("f64",): 15, ("f32", "f32", "f64"): 3, ("f16",): 1, ("bf16",): 1}


class Purpose(enum.Enum):
    # Any op on any number.
    BITS = enum.auto()
    # Has derivatives at its inputs.
    SMOOTH = enum.auto()
    # Reaches an invalid op.
    INVALID = enum.auto()


# The seeds take turns.
PURPOSES = [*[Purpose.BITS, Purpose.SMOOTH, Purpose.BITS] * 8, Purpose.INVALID]


@dataclass(frozen=True)
class Step:
    """Ops that use no value of other steps but their results."""

    lines: list[str]
    result: Value


@dataclass(frozen=True)
class Program:
    seed: int
    purpose: Purpose
    is_smooth: bool
    # Whether `fast` is allowed other bits than `exact`.
    may_differ: bool
    drawn: set[str]
    inputs: dict[Value, Array]
    steps: list[Step]
    results: list[Value]

    @cached_property
    def text(self) -> str:
        body = Block(line for step in self.steps for line in step.lines)
        body.append(f"return {typed(*self.results)}")
        return f"func.func @f({parameters(self.inputs)}) -> ({types(self.results)}) {body}\n"

    @cached_property
    def function(self) -> Function:
        return Function.parse(f"seed{self.seed}", self.text)

    @property
    def point(self) -> list[Array]:
        return list(self.inputs.values())

    @cached_property
    def narrowest_float(self) -> str:
        return next((e for e in ("bf16", "f16", "f32") if e in self.text), "f64")

    def without_unused_inputs(self) -> "Program":
        used = set(re.findall(r"%\w+", self.text.partition("\n")[2]))
        return replace(self, inputs={x: data for x, data in self.inputs.items() if x.name in used})


class Generator(Builder):
    """Chains steps, each of which uses the result of the one before."""

    def __init__(self, seed: int):
        random, self.seed, self.purpose = Random(seed), seed, PURPOSES[seed % len(PURPOSES)]
        is_smooth = self.purpose is Purpose.SMOOTH
        if self.purpose is Purpose.INVALID:
            is_smooth = random.random() < 0.4
        elements = (*ELEMENTS, "f32", "f64")
        if is_smooth:
            (elements,) = random.choices(list(SMOOTH_ELEMENTS), SMOOTH_ELEMENTS.values())
        super().__init__(random, elements, is_smooth)
        self.steps: list[Step] = []

    def close_step(self, result: Value) -> Value:
        self.steps.append(Step(list(self.lines), result))
        self.lines.clear()
        self.results.append(result)
        return result

    def start(self) -> Value:
        like = self.tensor(self.element(), self.shape(self.pick(0, 1, 1, 2, 2, 2, 3, 3)))
        is_input = self.is_smooth or self.chance(self.share_of_inputs)
        return self.close_step(self.input(like) if is_input else self.make(like))

    def chain(self, *lengths: int) -> Value:
        x = self.start()
        for _ in range(self.pick(*lengths)):
            if x.volume > MAX_VOLUME:
                x = self.close_step(draw_slice(self, x))
            x = self.close_step(self.step(x))
        return x

    def draw_steps(self) -> Value:
        if self.purpose is Purpose.INVALID:
            add = INVALID_OPS[self.seed // len(PURPOSES) % len(INVALID_OPS)]
            self.drawn.add(add.__name__)
            return self.close_step(add_invalid_op(self, self.chain(0, 1), add))
        if not (self.is_smooth and self.elements[0].endswith("16")):
            return self.chain(1, 2, 2, 3)
        # Rounding to 16 bits would drown the derivatives of a longer program.
        if self.chance(0.7):
            return self.close_step(draw_long_sum(self))
        return self.close_step(draw_extreme_points(self, self.start()))


def generate(seed: int) -> Program:
    b = Generator(seed)
    x = b.draw_steps()
    results = [x, b.pick(*b.results)] if b.chance(0.25) else [x]
    has_16_bits = any("f16" in line for step in b.steps for line in step.lines)
    may_differ = b.may_differ or b.is_smooth or has_16_bits
    program = Program(seed, b.purpose, b.is_smooth, may_differ, b.drawn, b.inputs, b.steps, results)
    return program.without_unused_inputs()
