"""The values of a random program: their types, their contents, and ways to make one."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass

import ml_dtypes
import numpy as np

from numerics.ir import Array, Function, Output, Shape, Statement, is_float, tensor
from numerics.reference import FUNCTIONS
from support import DTYPES, element_type

FLOATS = ("f32", "f64", "bf16", "f16")
NUMBERS = (*FLOATS, "i32", "i64")
ELEMENTS = tuple(DTYPES)
MAPS = (*FUNCTIONS, "erf_derivative")

# 1, primes, and either side of each vector width.
EXTENTS = (1, 1, 2, 2, 3, 3, 4, 5, 5, 7, 8, 9, 13, 15, 16, 17, 31, 32, 33, 63, 64, 65)
LARGE_EXTENTS = (*EXTENTS, 97, 127, 128, 129, 250, 256, 257, 301, 512, 1031, 4099, 70001)


def special_values(dtype: np.dtype) -> Array:
    if not is_float(dtype):
        limits = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        return np.array([0, 1, *limits], dtype)
    info = ml_dtypes.finfo(dtype)
    values = np.array([0, 1, np.inf, info.max, info.tiny, info.smallest_subnormal], dtype)
    return np.concatenate([values, -values, np.array([np.nan], dtype)])


@dataclass(frozen=True)
class Value:
    name: str
    shape: Shape
    element: str

    @property
    def type(self) -> str:
        if self.element == "selection":
            return "!topos.selection<{}x{}>".format(*self.shape)
        return "index" if self.element == "index" else tensor(self.shape, self.element)


def replace(shape: Shape, axis: int, *extents: int, count: int = 1) -> Shape:
    return (*shape[:axis], *extents, *shape[axis + count :])


def names(values: Sequence[Value]) -> str:
    return ", ".join(value.name for value in values)


def types(values: Sequence[Value]) -> str:
    return ", ".join(value.type for value in values)


class Style:
    """The choices that hold throughout a program, and its source of all others."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.is_large = self.random.random() < 0.15
        self.extents = LARGE_EXTENTS if self.is_large else EXTENTS
        self.max_volume = 400_000 if self.is_large else 5_000
        self.element = self.random.choice([*["f32"] * 5, "f64", "f64", "bf16", "bf16", "f16"])
        # Whole numbers add up exactly, so that even `fast` has a single right answer.
        self.values = self.random.choice(["whole", "whole", "normal", "normal", "special"])
        self.functions: list[str] = []

    def array(self, shape: Shape, element: str) -> Array:
        dtype = DTYPES[element]
        if self.values == "whole" or not is_float(dtype):
            # Rounding gives zeros of both signs.
            array = np.round(self.numbers.uniform(-3.5, 3.5, shape))
            array = array.astype(dtype if is_float(dtype) else np.int64).astype(dtype)
        else:
            array = self.numbers.normal(0.5, 1.5, shape).astype(dtype)
        if self.values == "special":
            is_special = self.numbers.random(shape) < self.random.choice([0.002, 0.05, 0.5])
            array = np.where(is_special, self.numbers.choice(special_values(dtype), shape), array)
        return np.asarray(array, dtype)


class Builder:
    """Builds one function."""

    def __init__(self, style: Style, depth: int = 0) -> None:
        self.style, self.random, self.depth = style, style.random, depth
        self.inputs: dict[Value, Array] = {}
        self.block: list[Statement] = []
        self.visible: list[Value] = []
        self.unused: dict[Value, None] = {}
        self.counter: tuple[Value, int] | None = None
        self.count = 0

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def new(self, shape: Sequence[int], element: str) -> Value:
        self.count += 1
        return Value(f"%s{self.style.seed}v{self.count}", tuple(shape), element)

    def define(self, value: Value, operands: Sequence[Value] = ()) -> Value:
        for operand in operands:
            self.unused.pop(operand, None)
        if value.element in ELEMENTS:
            self.visible.append(value)
            self.unused[value] = None
        return value

    def input(self, array: Array) -> Value:
        value = self.new(array.shape, element_type(array.dtype))
        self.inputs[value] = array
        self.visible.insert(0, value)
        return value

    def indices(self, shape: Shape, end: int) -> Value:
        dtype = self.random.choice([np.int32, np.int64])
        return self.input(np.asarray(self.style.numbers.integers(0, end, shape), dtype))

    def index(self, number: int, is_hidden: bool = False) -> Value:
        """A constant, or an input if it is hidden from the compiler."""
        value = self.new((), "index")
        lines = [f"{value.name} = arith.constant {number} : index"]
        if is_hidden:
            source = self.input(np.array(number, np.int64))
            lines = [
                f"{value.name}_ = tensor.extract {source.name}[] : {source.type}",
                f"{value.name} = arith.index_cast {value.name}_ : i64 to index",
            ]
        self.block += map(Statement.parse, lines)
        return value

    def op(
        self, head: str, operands: Sequence[Value], shape: Sequence[int], element: str | None = None
    ) -> Value:
        """Adds the op whose text is `head`, with `{}` for its operands."""
        result = self.new(shape, element or operands[0].element)
        inputs = [value.name for value in operands], [value.type for value in operands]
        self.block.append(Statement.of(result.name, head, *inputs, result.type))
        return self.define(result, operands)

    def extent(self, other_extents: Sequence[int] = ()) -> int:
        room = max(1, self.style.max_volume // math.prod(other_extents))
        return self.random.choice([extent for extent in self.style.extents if extent <= room])

    def shape(self) -> Shape:
        extents: list[int] = []
        for _ in range(self.random.choice([0, 1, 1, 2, 2, 2, 2, 3, 3, 4])):
            extents.append(self.extent(extents))
        if self.style.is_large and extents and self.chance(0.7):
            # Enough to be run block by block, and on several threads.
            extents.insert(0, max(1, self.random.randint(70_000, 200_000) // math.prod(extents)))
            return tuple(extents)
        return tuple(self.random.sample(extents, len(extents)))

    def element(self, allowed: Sequence[str]) -> str:
        return self.random.choice(allowed) if self.chance(0.4) else self.style.element

    def pick(self) -> Value:
        """Mostly a recent value, which makes chains, and sometimes any, which makes reuse."""
        if not self.visible or self.chance(0.08):
            return self.make(self.shape(), self.element(ELEMENTS))
        return self.random.choice(self.visible[-2:] if self.chance(0.7) else self.visible)

    def make(self, shape: Shape, element: str) -> Value:
        """A value of this type: one that exists, a chain of views, a constant or an input."""
        known = [value for value in self.visible if value.type == tensor(shape, element)]
        if known and self.chance(0.5):
            return self.random.choice(known)
        if shape and self.chance(0.5):
            return self.make_view(shape, element)
        if self.chance(0.2):
            array = self.style.array(shape if math.prod(shape) < 50 else (), element)
            if element == "i1" or self.chance(0.5):
                array = array.reshape(-1)[:1]
            text = str(array[0]).lower() if element == "i1" else f'"0x{array.tobytes().hex()}"'
            return self.op(f"leaf dense<{text}>", [], shape, element)
        return self.input(self.style.array(shape, element))

    def make_view(self, shape: Shape, element: str) -> Value:
        axis = self.random.randrange(len(shape))
        match self.random.choice(["permute", "permute", "broadcast", "narrow", "fit"]):
            case "permute":
                order = self.random.sample(range(len(shape)), len(shape))
                x = self.make(tuple(shape[order.index(i)] for i in range(len(shape))), element)
                return self.op(f"permute {{}} order {order}", [x], shape)
            case "broadcast":
                return self.repeat(self.make(replace(shape, axis), element), axis, shape[axis])
            case "narrow":
                x = self.make(
                    replace(shape, axis, shape[axis] + self.random.randint(0, 2)), element
                )
                return self.resize(x, axis, shape[axis])
        return self.fit(self.pick(), shape, element)

    def convert(self, x: Value, element: str) -> Value:
        return self.op("convert {}", [x], x.shape, element)

    def among(self, x: Value, allowed: Sequence[str]) -> Value:
        return x if x.element in allowed else self.convert(x, self.element(allowed))

    def reshape(self, x: Value, shape: Sequence[int]) -> Value:
        return self.op(f"reshape {{}} shape {list(shape)}", [x], shape)

    def resize(self, x: Value, axis: int, extent: int) -> Value:
        start = self.random.randint(0, abs(x.shape[axis] - extent))
        name, keyword = ("narrow", "len") if extent <= x.shape[axis] else ("pad", "full_extent")
        head = f"{name} {{}} axis {axis} start {start} {keyword} {extent}"
        return self.op(head, [x], replace(x.shape, axis, extent))

    def fit(self, x: Value, shape: Shape, element: str) -> Value:
        """A value of this type that depends on `x`."""
        if x.element != element:
            x = self.convert(x, element)
        if x.shape == shape:
            return x
        flat = self.reshape(x, [math.prod(x.shape)])
        return self.reshape(self.resize(flat, 0, math.prod(shape)), shape)

    def repeat(self, x: Value, axis: int, extent: int) -> Value:
        shape = replace(x.shape, axis, extent, count=0)
        return self.op(f"broadcast_along {{}} axis {axis} extent {extent}", [x], shape)

    def permute(self, x: Value, order: Sequence[int]) -> Value:
        return self.op(f"permute {{}} order {list(order)}", [x], [x.shape[i] for i in order])

    def function(self, outputs: list[Output]) -> Function:
        return Function({value.name: value.type for value in self.inputs}, self.block, outputs)
