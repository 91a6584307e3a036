"""The values of a random program: their types, their contents, and ways to make one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from numerics.ir import Array, Function, Output, Shape, Statement, tensor
from numerics.reference import FUNCTIONS
from numerics.style import BATCHED, BATCHES, WIDE, Style
from support import DTYPES, element_type

FLOATS = ("f32", "f64", "bf16", "f16")
NUMBERS = (*FLOATS, "i32", "i64")
ELEMENTS = tuple(DTYPES)
MAPS = (*FUNCTIONS, "erf_derivative")


@dataclass(frozen=True)
class Value:
    name: str
    shape: Shape
    element: str

    @property
    def volume(self) -> int:
        return math.prod(self.shape)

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


class Builder:
    """Builds one function."""

    def __init__(self, style: Style, depth: int = 0) -> None:
        self.style, self.random, self.depth = style, style.random, depth
        self.scale = style.scale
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

    def define_all(
        self, line: str, like: Sequence[Value], operands: Sequence[Value]
    ) -> list[Value]:
        """Adds the op `line`, whose results have the types of `like`."""
        name = self.new((), "").name
        self.block.append(Statement.parse(f"{name}:{len(like)} = {line}"))
        results = (Value(f"{name}#{i}", x.shape, x.element) for i, x in enumerate(like))
        return [self.define(result, operands) for result in results]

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

    def extent(self, other_extents: Sequence[int] = (), most: int | None = None) -> int:
        """An extent that fits beside the others. In a batch, it mostly fills the room."""
        room = self.scale.max_volume // math.prod(other_extents)
        limit = max(1, min(room, most or room))
        extents = [extent for extent in self.scale.extents if extent <= limit] or [limit]
        if self.scale == BATCHED and self.chance(0.7):
            return self.random.randint(limit * 2 // 3 + 1, limit) if limit < 300 else max(extents)
        return self.random.choice(extents)

    def axis(self, rank: int) -> int:
        """In a batch, seldom the outermost."""
        return self.random.randrange(rank > 1 and self.spares_batch(), rank)

    def spares_batch(self) -> bool:
        return self.scale == BATCHED and self.chance(0.9)

    def factor(self, volume: int) -> list[int]:
        factor = self.random.choice([n for n in range(1, 130) if volume % n == 0])
        return self.random.sample([factor, volume // factor], 2)

    def shape(self) -> Shape:
        if self.scale == BATCHED:
            # More than 512 KiB.
            volume = self.random.randint(135_000, 180_000) // (
                2 if self.style.element == "f64" else 1
            )
            batch, inner = self.random.choice(BATCHES), self.random.randint(1, 3)
            side = (volume / batch) ** (1 / inner)
            sides = [round(side * self.random.uniform(0.6, 1.6)) for _ in range(inner - 1)]
            return (batch, *sides, -(-volume // (batch * math.prod(sides))))
        extents: list[int] = []
        for _ in range(self.random.choice([0, 1, 1, 2, 2, 2, 2, 3, 3, 4])):
            extents.append(self.extent(extents))
        if self.scale == WIDE:
            extents.append(max(1, self.random.randint(50_000, 150_000) // math.prod(extents)))
        return tuple(self.random.sample(extents, len(extents)))

    def element(self, allowed: Sequence[str]) -> str:
        is_other = self.chance(0.15 if self.style.is_large else 0.4)
        return self.random.choice(allowed) if is_other else self.style.element

    def pick(self) -> Value:
        """Mostly a recent value, which makes chains, and sometimes any, which makes reuse."""
        if not self.visible or self.chance(0.08):
            return self.make(self.shape(), self.element(ELEMENTS))
        values = self.visible
        if self.scale in (WIDE, BATCHED) and self.chance(0.8):
            values = [x for x in values if 4 * x.volume > self.scale.max_volume] or values
        return self.random.choice(values[-2:] if self.chance(0.7) else values)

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
        kinds = {"permute": 4, "broadcast": 1, "narrow": 2, "merge": len(shape) < 4, "fit": 1}
        match self.random.choices(list(kinds), list(kinds.values()))[0]:
            case "permute":
                return self.make_permuted(shape, element)
            case "broadcast":
                return self.repeat(self.make(replace(shape, axis), element), axis, shape[axis])
            case "narrow":
                power_of_two = 1 << (shape[axis] - 1).bit_length()
                extent = self.random.choice([shape[axis] + self.random.randint(0, 2), power_of_two])
                if math.prod(replace(shape, axis, extent)) > 2 * self.scale.max_volume:
                    extent = shape[axis]
                x = self.make(replace(shape, axis, extent), element)
                return self.resize(x, axis, shape[axis])
            case "merge":
                parts = replace(shape, axis, *self.factor(shape[axis]))
                return self.reshape(self.make_permuted(parts, element), shape)
        return self.fit(self.pick(), shape, element)

    def make_permuted(self, shape: Shape, element: str) -> Value:
        order = self.order(len(shape))
        x = self.make(tuple(shape[order.index(i)] for i in range(len(shape))), element)
        return self.permute(x, order)

    def order(self, rank: int) -> list[int]:
        """A permutation of axes, which is seldom the identity."""
        kept = int(rank > 2 and self.spares_batch())
        order = [*range(kept), *self.random.sample(range(kept, rank), rank - kept)]
        is_dull = order == sorted(order) and self.chance(0.8)
        return [*order[:-2], *order[:-3:-1]] if is_dull else order

    def convert(self, x: Value, element: str) -> Value:
        return self.op("convert {}", [x], x.shape, element)

    def among(self, x: Value, allowed: Sequence[str]) -> Value:
        return x if x.element in allowed else self.convert(x, self.element(allowed))

    def with_axis(self, x: Value) -> tuple[Value, int]:
        x = x if x.shape else self.repeat(x, 0, self.extent())
        return x, self.axis(len(x.shape))

    def reshape(self, x: Value, shape: Sequence[int]) -> Value:
        return self.op(f"reshape {{}} shape {list(shape)}", [x], shape)

    def resize(self, x: Value, axis: int, extent: int, start: int | None = None) -> Value:
        if start is None:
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
        rows = shape[:1] if x.shape[:1] == shape[:1] else ()
        flat = self.reshape(x, [*rows, x.volume // math.prod(rows)])
        return self.reshape(self.resize(flat, len(rows), math.prod(shape[len(rows) :])), shape)

    def repeat(self, x: Value, axis: int, extent: int) -> Value:
        shape = replace(x.shape, axis, extent, count=0)
        return self.op(f"broadcast_along {{}} axis {axis} extent {extent}", [x], shape)

    def permute(self, x: Value, order: Sequence[int]) -> Value:
        return self.op(f"permute {{}} order {list(order)}", [x], [x.shape[i] for i in order])

    def transpose(self, x: Value) -> Value:
        *batch, rows, columns = range(len(x.shape))
        return self.permute(x, [*batch, columns, rows])

    def matmul(self, a: Value, b: Value) -> Value:
        return self.op("matmul {}", [a, b], (*a.shape[:-1], b.shape[-1]))

    def function(self, outputs: list[Output]) -> Function:
        return Function({value.name: value.type for value in self.inputs}, self.block, outputs)
