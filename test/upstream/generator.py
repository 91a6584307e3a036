"""Draws a program of upstream ops, and inputs for it, from a seed."""

import enum
import re
from dataclasses import dataclass, replace
from functools import cached_property
from random import Random

from derivatives.programs import Function
from numerics.ir import Array
from upstream.builder import Block, Builder
from upstream.extremes import draw_extreme_points, draw_long_sum
from upstream.invalid import INVALID_OPS, add_invalid_op
from upstream.tensors import draw_slice
from upstream.values import ELEMENTS, FLOATS, Value, parameters, typed, types

# A larger tensor is sliced before the next step.
MAX_VOLUME = 100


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


def generate(seed: int) -> Program:
    random, purpose = Random(seed), PURPOSES[seed % len(PURPOSES)]
    is_smooth = purpose is Purpose.SMOOTH or (purpose is Purpose.INVALID and random.random() < 0.4)
    elements = ELEMENTS + FLOATS[2:]
    if is_smooth:
        (elements,) = random.choices(
            [["f64"], ["f32", "f32", "f64"], ["f16"], ["bf16"]], [15, 3, 1, 1]
        )
    b, steps = Builder(random, elements, is_smooth), []

    def close(result: Value) -> Value:
        steps.append(Step(list(b.lines), result))
        b.lines.clear()
        b.results.append(result)
        return result

    # Rounding to 16 bits would drown the derivatives of a longer program.
    is_short = purpose is Purpose.SMOOTH and elements[0].endswith("16")
    if is_short and b.chance(0.7):
        x = close(draw_long_sum(b))
    else:
        like = b.tensor(b.element(), b.shape(b.pick(0, 1, 1, 2, 2, 2, 3, 3)))
        x = close(b.input(like) if is_smooth or b.chance(b.share_of_inputs) else b.make(like))
        if is_short:
            x = close(draw_extreme_points(b, x))
    count = 0 if is_short else b.pick(0, 1) if purpose is Purpose.INVALID else b.pick(1, 2, 2, 3)
    for _ in range(count):
        x = close(draw_slice(b, x)) if x.volume > MAX_VOLUME else x
        x = close(b.step(x))
    if purpose is Purpose.INVALID:
        add = INVALID_OPS[seed // len(PURPOSES) % len(INVALID_OPS)]
        b.drawn.add(add.__name__)
        x = close(add_invalid_op(b, x, add))

    results = [x, b.pick(*b.results)] if b.chance(0.25) else [x]
    may_differ = b.may_differ or any("f16" in line for step in steps for line in step.lines)
    program = Program(seed, purpose, is_smooth, may_differ, b.drawn, b.inputs, steps, results)
    return program.without_unused_inputs()
