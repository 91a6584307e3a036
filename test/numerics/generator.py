"""Draws a valid program, and inputs for it, from a seed."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import ml_dtypes
import numpy as np

from numerics.ir import TYPE, Array, Function, Output, Shape, Statement, is_float, shape_of, tensor
from numerics.reference import FUNCTIONS, PREDICATES
from support import DTYPES, element_type

FLOATS = ("f32", "f64", "bf16", "f16")
NUMBERS = (*FLOATS, "i32", "i64")
ELEMENTS = tuple(DTYPES)
MAPS = (*FUNCTIONS, "erf_derivative")

# 1, primes, and either side of each vector width.
EXTENTS = (1, 1, 2, 2, 3, 3, 4, 5, 5, 7, 8, 9, 13, 15, 16, 17, 31, 32, 33, 63, 64, 65)
LARGE_EXTENTS = (*EXTENTS, 97, 127, 128, 129, 250, 256, 257, 301, 512, 1031, 4099, 70001)
MAX_RANK = 6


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


@dataclass
class Program:
    text: str
    inputs: list[Array]

    @property
    def is_large(self) -> bool:
        """Whether it has a tensor that could be worth splitting across threads."""
        tensors = (type_ for type_ in TYPE.findall(self.text) if type_.startswith("tensor"))
        return any(math.prod(shape_of(type_)) > 8000 for type_ in tensors)


def replace(shape: Shape, axis: int, *extents: int, count: int = 1) -> Shape:
    return (*shape[:axis], *extents, *shape[axis + count :])


def names(values: Sequence[Value]) -> str:
    return ", ".join(value.name for value in values)


def types(values: Sequence[Value]) -> str:
    return ", ".join(value.type for value in values)


class Style:
    """The choices that hold throughout a program, and its source of all others."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        is_large = self.random.random() < 0.2
        self.extents = LARGE_EXTENTS if is_large else EXTENTS
        self.max_volume = 300_000 if is_large else 5_000
        self.element = self.random.choice([*["f32"] * 5, "f64", "f64", "bf16", "bf16", "f16"])
        # Whole numbers add up exactly, so that even `fast` has a single right answer.
        self.values = self.random.choice(["whole", "whole", "normal", "normal", "special"])
        self.functions: list[str] = []

    def array(self, shape: Shape, element: str) -> Array:
        dtype = DTYPES[element]
        if self.values == "whole" or not is_float(dtype):
            array = self.numbers.integers(-3, 4, shape).astype(dtype)
        else:
            array = self.numbers.normal(0.5, 1.5, shape).astype(dtype)
        if self.values == "special":
            is_special = self.numbers.random(shape) < self.random.choice([0.002, 0.05, 0.5])
            array = np.where(is_special, self.numbers.choice(special_values(dtype), shape), array)
        return np.asarray(array, dtype)


class Builder:
    """Builds one function. Each `draw_` method adds an op that uses the value it is given."""

    def __init__(self, style: Style, depth: int = 0) -> None:
        self.style, self.random, self.depth = style, style.random, depth
        self.inputs: dict[Value, Array] = {}
        self.block: list[Statement] = []
        self.visible: list[Value] = []
        self.unused: dict[Value, None] = {}
        self.counter: tuple[Value, int] | None = None
        self.count = 0

    # Values.

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def new(self, shape: Sequence[int], element: str) -> Value:
        self.count += 1
        return Value(f"%v{self.count}", tuple(shape), element)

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

    def index(self, number: int) -> Value:
        value = self.new((), "index")
        self.block.append(Statement.parse(f"{value.name} = arith.constant {number} : index"))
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
                x = self.make(replace(shape, axis), element)
                return self.op(f"broadcast_along {{}} axis {axis} extent {shape[axis]}", [x], shape)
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

    def with_axis(self, x: Value) -> tuple[Value, int]:
        x = x if x.shape else self.draw_broadcast(x)
        return x, self.random.randrange(len(x.shape))

    # Elementwise ops.

    def draw_arithmetic(self, x: Value) -> Value:
        x = self.among(x, NUMBERS)
        name = self.random.choice(["add", "add", "sub", "mul", "mul", "neg"])
        operands = [x] if name == "neg" else [x, self.make(x.shape, x.element)]
        return self.op(f"{name} {{}}", self.random.sample(operands, len(operands)), x.shape)

    def draw_float_binary(self, x: Value) -> Value:
        x = self.among(x, FLOATS)
        name = self.random.choice(["div", "powf", "maximum", "maximum", "step"])
        operands = self.random.sample([x, self.make(x.shape, x.element)], 2)
        return self.op(f"{name} {{}}", operands, x.shape)

    def draw_map(self, x: Value) -> Value:
        return self.op(f"map {self.random.choice(MAPS)} {{}}", [self.among(x, FLOATS)], x.shape)

    def draw_choice(self, x: Value) -> Value:
        other = self.make(x.shape, x.element)
        if self.chance(0.6):
            predicate = self.random.choice(list(PREDICATES))
            mask = self.op(f"compare {predicate} {{}}", [x, other], x.shape, "i1")
        else:
            mask = self.make(x.shape, self.element(ELEMENTS))
        return self.op("where {}", [mask, *self.random.sample([x, other], 2)], x.shape, x.element)

    def draw_conversion(self, x: Value) -> Value:
        if self.chance(0.25):
            return self.op("detach {}", [x], x.shape)
        return self.convert(x, self.random.choice(ELEMENTS + FLOATS))

    def draw_random(self, x: Value) -> Value:
        element = self.element((*NUMBERS, "ui32", "ui64"))
        key = self.indices((2,), 2**31) if self.chance(0.5) else self.make((2,), "ui32")
        key = key if key.element != "i64" else self.convert(key, "i32")
        return self.op(f"random {{}} shape {list(x.shape)}", [key], x.shape, element)

    # Reductions.

    def draw_matmul(self, x: Value) -> Value:
        x = self.among(x, FLOATS)
        while len(x.shape) < 2:
            x = self.draw_broadcast(x)
        *batch, rows, columns = x.shape
        free = self.extent([*batch, max(rows, columns)])
        if self.chance(0.5):
            other = self.make((*batch, columns, free), x.element)
            return self.op("matmul {}", [x, other], (*batch, rows, free))
        other = self.make((*batch, free, rows), x.element)
        return self.op("matmul {}", [other, x], (*batch, free, columns))

    def draw_sum(self, x: Value) -> Value:
        x = self.among(x, NUMBERS)
        if not x.shape or self.chance(0.2):
            return self.op("sum {}", [x], ())
        x, axis = self.with_axis(x)
        total = self.op(f"sum_along {{}} axis {axis}", [x], replace(x.shape, axis))
        if self.chance(0.7):
            return total
        head = f"broadcast_along {{}} axis {axis} extent {x.shape[axis]}"
        return self.op("sub {}", [x, self.op(head, [total], x.shape)], x.shape)

    def draw_float_reduction(self, x: Value) -> Value:
        x, axis = self.with_axis(self.among(x, FLOATS))
        name = self.random.choice(["max_along", "argmax_along", "log_softmax", "logsumexp"])
        shape = x.shape if name == "log_softmax" else replace(x.shape, axis)
        element = self.random.choice(["i32", "i64"]) if name == "argmax_along" else None
        return self.op(f"{name} {{}} axis {axis}", [x], shape, element)

    # Views and windows.

    def draw_broadcast(self, x: Value) -> Value:
        if math.prod(x.shape) == 1 and self.chance(0.5):
            shape = self.shape() or (1,)
            return self.op(f"broadcast {{}} shape {list(shape)}", [x], shape)
        axis, extent = self.random.randint(0, len(x.shape)), self.extent(x.shape)
        shape = replace(x.shape, axis, extent, count=0)
        return self.op(f"broadcast_along {{}} axis {axis} extent {extent}", [x], shape)

    def draw_reshape(self, x: Value) -> Value:
        """Merges a run of axes, and splits it anew."""
        axis, count = self.random.randint(0, len(x.shape)), self.random.randint(0, 3)
        volume = math.prod(x.shape[axis : axis + count])
        factor = self.random.choice([n for n in range(1, 130) if volume % n == 0])
        parts = self.random.choice([[volume], self.random.sample([factor, volume // factor], 2)])
        return self.reshape(x, replace(x.shape, axis, *parts, count=count))

    def permute(self, x: Value, order: Sequence[int]) -> Value:
        return self.op(f"permute {{}} order {list(order)}", [x], [x.shape[i] for i in order])

    def draw_permute(self, x: Value) -> Value:
        return self.permute(x, self.random.sample(range(len(x.shape)), len(x.shape)))

    def draw_resize(self, x: Value) -> Value:
        x, axis = self.with_axis(x)
        shorter, longer = self.random.randint(1, x.shape[axis]), self.random.randint(0, 4)
        return self.resize(x, axis, self.random.choice([shorter, x.shape[axis] + longer]))

    def draw_concat(self, x: Value) -> Value:
        x, axis = self.with_axis(x)
        extents = [self.extent(replace(x.shape, axis)) for _ in range(self.random.randint(0, 2))]
        parts = [x, *(self.make(replace(x.shape, axis, n), x.element) for n in extents)]
        shape = replace(x.shape, axis, x.shape[axis] + sum(extents))
        return self.op(f"concat {{}} axis {axis}", self.random.sample(parts, len(parts)), shape)

    def draw_run_time_window(self, x: Value) -> Value:
        x, axis = self.with_axis(x)
        if self.counter and self.counter[1] < x.shape[axis]:
            start, last = self.counter
        else:
            last = self.random.randrange(x.shape[axis])
            start = self.indices((), last + 1)
        length = self.random.randint(1, x.shape[axis] - last)
        window = replace(x.shape, axis, length)
        if self.chance(0.5):
            return self.op(f"narrow_at {{}} axis {axis} len {length}", [x, start], window)
        update = self.make(window, x.element)
        return self.op(f"update_at {{}} axis {axis}", [x, update, start], x.shape)

    def unfold(self, x: Value, axis: int) -> Value:
        step, dilation = self.random.choice([1, 1, 2, 3]), self.random.choice([1, 1, 2, 3])
        size = self.random.randint(1, min(4, (x.shape[axis] - 1) // dilation + 1))
        count = (x.shape[axis] - dilation * (size - 1) - 1) // step + 1
        head = f"unfold {{}} axis {axis} size {size} step {step} dilation {dilation}"
        return self.op(head, [x], replace(x.shape, axis, count, size))

    def draw_unfold(self, x: Value) -> Value:
        return self.unfold(*self.with_axis(x))

    def draw_fold(self, x: Value) -> Value:
        x = self.among(x, NUMBERS)
        while len(x.shape) < 2:
            x = self.draw_broadcast(x)
        axis = self.random.randrange(len(x.shape) - 1)
        count, size = x.shape[axis : axis + 2]
        step, dilation = self.random.randint(1, 3), self.random.randint(1, 3)
        extent = (count - 1) * step + (size - 1) * dilation + self.random.randint(1, step)
        head = f"fold {{}} axis {axis} size {size} step {step} dilation {dilation} extent {extent}"
        return self.op(head, [x], replace(x.shape, axis, extent, count=2))

    def draw_convolution(self, x: Value) -> Value:
        """Windows over images, which a matmul or a maximum then combines."""
        side = 28 if self.style.extents is LARGE_EXTENTS else 9
        shape = tuple(self.random.randint(1, limit) for limit in (4, side // 2, side, side))
        x = self.fit(x, x.shape if len(x.shape) == 4 else shape, self.element(FLOATS))
        for axis in (3, 2):
            if self.chance(0.5):
                x = self.resize(x, axis, x.shape[axis] + 2)
            x = self.unfold(x, axis)
        images, channels, height, rows, width, columns = x.shape
        if self.chance(0.3):
            x = self.op("max_along {} axis 5", [x], x.shape[:5])
            return self.op("max_along {} axis 3", [x], replace(x.shape, 3))
        patches = (images * height * width, channels * rows * columns)
        x = self.reshape(self.permute(x, [0, 2, 4, 1, 3, 5]), patches)
        filters = self.extent([max(patches)])
        weights = self.make((patches[1], filters), x.element)
        y = self.op("matmul {}", [x, weights], (patches[0], filters))
        return self.permute(self.reshape(y, (images, height, width, filters)), [0, 3, 1, 2])

    # Rows.

    def selection(self, count: int, vocab: int) -> Value:
        indices = self.indices((count,), vocab)
        return self.op(f"selection {{}} vocab {vocab}", [indices], (count, vocab), "selection")

    def draw_rows(self, x: Value) -> Value:
        x, _ = self.with_axis(x)
        rows = self.extent(x.shape[1:])
        shape = replace(x.shape, 0, rows)
        if self.chance(0.4):
            return self.op("gather {}", [x, self.selection(rows, x.shape[0])], shape)
        if len(x.shape) == 2 and self.chance(0.5):
            hot = self.op("one_hot {}", [self.selection(*x.shape)], x.shape, self.element(ELEMENTS))
            return self.op("where {}", [hot, x, self.make(x.shape, x.element)], x.shape, x.element)
        x = self.among(x, NUMBERS)
        return self.op("scatter {}", [x, self.selection(x.shape[0], rows)], shape)

    # Loops, calls and requests.

    def define_all(self, line: str, like: Sequence[Value], operands: Sequence[Value]) -> Value:
        """Adds the op `line`, whose results have the types of `like`."""
        name = self.new((), "").name
        self.block.append(Statement.parse(f"{name}:{len(like)} = {line}"))
        for position, value in enumerate(like):
            last = self.define(Value(f"{name}#{position}", value.shape, value.element), operands)
        return last

    def draw_loop(self, x: Value) -> Value:
        initial = [x, *(self.pick() for _ in range(self.random.randint(0, 2)))]
        low, trips, step = (self.random.randint(*ends) for ends in ((0, 1), (0, 4), (1, 2)))
        bounds = [self.index(number) for number in (low, low + trips * step, step)]
        counter = self.new((), "index")
        carries = [self.new(value.shape, value.element) for value in initial]

        outer = self.block, self.visible, self.unused, self.counter, self.depth
        self.block, self.visible, self.unused = [], [*self.visible, *carries], {}
        self.counter, self.depth = (counter, low + max(trips - 1, 0) * step), self.depth + 1
        yields = []
        for carry in carries:
            y = self.pick() if self.chance(0.2) else self.chain(carry, self.random.randint(0, 3))
            yields.append(self.fit(y, carry.shape, carry.element))
        body = [*self.block, Statement.parse(f"scf.yield {names(yields)} : {types(yields)}")]
        self.block, self.visible, self.unused, self.counter, self.depth = outer

        range_ = "{} = {} to {} step {}".format(*(value.name for value in (counter, *bounds)))
        pairs = ", ".join(f"{a.name} = {b.name}" for a, b in zip(carries, initial, strict=True))
        line = f"scf.for {range_} iter_args({pairs}) -> ({types(carries)}) {{"
        result = self.define_all(line, carries, initial)
        self.block[-1].body = body
        return result

    def draw_request(self, x: Value) -> Value:
        x = self.among(x, FLOATS)
        callee = Builder(self.style, self.depth + 1)
        y = callee.input(self.style.array(x.shape, x.element))
        y = callee.among(callee.chain(y, self.random.randint(1, 5)), FLOATS)
        kind = self.random.choice(["call", "grad", "grad", "vjp", "vjp", "jvp"])
        if kind == "grad":
            y = callee.op("sum {}", [y], ())
        name = f"@f{len(self.style.functions)}"
        self.style.functions.append(
            callee.function([Output(y.name, y.type)]).text(f"private {name}")
        )

        arguments = [x]
        for value, array in list(callee.inputs.items())[1:]:
            is_free = value.element in FLOATS
            arguments.append(
                self.make(value.shape, value.element) if is_free else self.input(array)
            )
        floating = [i for i, value in enumerate(arguments) if value.element in FLOATS]
        positions = [i for i in floating if i == 0 or self.chance(0.6)][::-1]
        wrt = [arguments[i] for i in positions]
        keyword, given, returned = {
            "call": ("", [], []),
            "grad": ("", [], wrt),
            "vjp": ("seeds", [y], wrt),
            "jvp": ("tangents", wrt, [y]),
        }[kind]
        extra = [self.make(value.shape, value.element) for value in given]
        line = f"{name}({names(arguments)})"
        line = f"func.call {line}" if kind == "call" else f"topos.{kind} {line} wrt {positions}"
        line += f" {keyword}({names(extra)})" if keyword else ""
        line += f" : ({types(arguments + extra)}) -> ({types([y, *returned])})"
        return self.define_all(line, [y, *returned], arguments + extra)

    # Whole functions.

    def draw(self, x: Value) -> Value:
        inexact = 0.3 if self.style.values == "whole" else 3
        nested = {0: 1.5, 1: 0.7}.get(self.depth, 0)
        grows = len(x.shape) < MAX_RANK and math.prod(x.shape) <= self.style.max_volume
        weights: dict[Callable[[Value], Value], float] = {
            self.draw_arithmetic: 6,
            self.draw_float_binary: 2,
            self.draw_map: inexact,
            self.draw_choice: 1.5,
            self.draw_conversion: 1.5,
            self.draw_random: 0.4,
            self.draw_matmul: 4 * grows,
            self.draw_sum: 3,
            self.draw_float_reduction: 1 + inexact / 2,
            self.draw_broadcast: 1.5 * grows,
            self.draw_reshape: 2 * grows,
            self.draw_permute: 2,
            self.draw_resize: 2 * grows,
            self.draw_concat: 1 * grows,
            self.draw_run_time_window: 3 if self.counter else 1,
            self.draw_unfold: 1.5 * grows,
            self.draw_fold: 1,
            self.draw_convolution: 1 * grows,
            self.draw_rows: 1.5,
            self.draw_loop: nested,
            self.draw_request: 2 * nested,
        }
        return self.random.choices(list(weights), list(weights.values()))[0](x)

    def chain(self, x: Value, length: int) -> Value:
        for _ in range(length):
            x = self.draw(x)
        return x

    def function(self, outputs: list[Output]) -> Function:
        return Function({value.name: value.type for value in self.inputs}, self.block, outputs)

    def outputs(self) -> list[Output]:
        """The unused values, and some others: these may repeat, or be arguments."""
        values = [*self.unused, *self.random.choices(self.visible, k=self.random.randint(0, 2))]
        free, outputs = list(self.inputs), []
        for value in values:
            targets = [argument for argument in free if argument.type == value.type]
            target = self.random.choice(targets) if targets and self.chance(0.5) else None
            outputs.append(Output(value.name, value.type, target.name if target else None))
            free = [argument for argument in free if argument != target]
        return outputs


def generate(seed: int) -> Program:
    style = Style(seed)
    main = Builder(style)
    main.input(style.array(main.shape(), style.element))
    for _ in range(style.random.randint(2, 12)):
        main.draw(main.pick())
    text = "".join([*style.functions, main.function(main.outputs()).text()])
    return Program(text, list(main.inputs.values()))
