"""Draws a valid program, and inputs for it, from a seed."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from numerics.builder import (
    ELEMENTS,
    FLOATS,
    MAPS,
    NUMBERS,
    Builder,
    Style,
    Value,
    names,
    replace,
    types,
)
from numerics.ir import Array, Function, Output, Statement
from numerics.reference import PREDICATES

MAX_RANK = 6


@dataclass
class Program:
    text: str
    inputs: list[Array]


class Generator(Builder):
    """Each `draw_` method adds ops that use the value it is given, and returns their result."""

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
        return self.op(f"sum_along {{}} axis {axis}", [x], replace(x.shape, axis))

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
        return self.repeat(x, self.random.randint(0, len(x.shape)), self.extent(x.shape))

    def draw_reshape(self, x: Value) -> Value:
        """Merges a run of axes, and splits it anew."""
        axis, count = self.random.randint(0, len(x.shape)), self.random.randint(0, 3)
        volume = math.prod(x.shape[axis : axis + count])
        factor = self.random.choice([n for n in range(1, 130) if volume % n == 0])
        parts = self.random.choice([[volume], self.random.sample([factor, volume // factor], 2)])
        return self.reshape(x, replace(x.shape, axis, *parts, count=count))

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
        ranges = [(8, 24), (1, 17), (12, 24), (12, 24)] if self.style.is_large else [(1, 7)] * 4
        if len(x.shape) != 4:
            x = self.fit(x, tuple(self.random.randint(*ends) for ends in ranges), x.element)
        x = self.among(x, FLOATS)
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
        y = self.permute(self.reshape(y, (images, height, width, filters)), [0, 3, 1, 2])
        is_deep = math.prod(y.shape) < self.style.max_volume and self.chance(0.5)
        return self.draw_convolution(self.draw_float_binary(y)) if is_deep else y

    # Layers, whose ops the code generator groups.

    def draw_dense(self, x: Value) -> Value:
        y = self.draw_matmul(x)
        bias = self.make(y.shape[-1:], y.element)
        for extent in reversed(y.shape[:-1]):
            bias = self.repeat(bias, 0, extent)
        y = self.op("add {}", [y, bias], y.shape)
        return self.op(
            "maximum {}", [y, self.op("leaf dense<0.0>", [], y.shape, y.element)], y.shape
        )

    def draw_attention(self, x: Value) -> Value:
        scores = self.draw_matmul(x)
        y = self.op(f"log_softmax {{}} axis {len(scores.shape) - 1}", [scores], scores.shape)
        return self.draw_matmul(self.op("map exp {}", [y], y.shape))

    def draw_normalization(self, x: Value) -> Value:
        x, axis = self.with_axis(self.among(x, NUMBERS))
        for name in self.random.choices(["sub", "mul", "add"], k=self.random.randint(1, 2)):
            terms = self.op("mul {}", [x, x], x.shape) if self.chance(0.5) else x
            total = self.op(f"sum_along {{}} axis {axis}", [terms], replace(x.shape, axis))
            x = self.op(f"{name} {{}}", [x, self.repeat(total, axis, x.shape[axis])], x.shape)
        return x

    def draw_sum_of_pads(self, x: Value) -> Value:
        """The gradient of a split. The parts may also overlap, or leave a gap."""
        x, axis = self.with_axis(self.among(x, NUMBERS))
        other = self.make(replace(x.shape, axis, self.extent(replace(x.shape, axis))), x.element)
        start = x.shape[axis] + self.random.choice([0, 0, 0, -1, 1])
        shape = replace(x.shape, axis, start + other.shape[axis])
        pads = [
            self.op(f"pad {{}} axis {axis} start {at} full_extent {shape[axis]}", [part], shape)
            for part, at in ((x, 0), (other, start))
        ]
        return self.op("add {}", self.random.sample(pads, 2), shape)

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

    def draw_sparse_update(self, x: Value) -> Value:
        """A step of gradient descent on an embedding."""
        x, _ = self.with_axis(self.among(x, FLOATS))
        count = self.random.randint(1, max(1, x.shape[0] // 4))
        rows = self.make(replace(x.shape, 0, count), x.element)
        step = self.op("scatter {}", [rows, self.selection(count, x.shape[0])], x.shape)
        if self.chance(0.8):
            rate = self.make((), x.element)
            rate = self.op(f"broadcast {{}} shape {list(x.shape)}", [rate], x.shape)
            step = self.op("mul {}", self.random.sample([rate, step], 2), x.shape)
        operands = [x, step] if self.chance(0.7) else [step, x]
        return self.op(self.random.choice(["sub {}", "add {}"]), operands, x.shape)

    # Loops, calls and requests.

    def define_all(self, line: str, like: Sequence[Value], operands: Sequence[Value]) -> Value:
        """Adds the op `line`, whose results have the types of `like`."""
        name = self.new((), "").name
        self.block.append(Statement.parse(f"{name}:{len(like)} = {line}"))
        for position, value in enumerate(like):
            last = self.define(Value(f"{name}#{position}", value.shape, value.element), operands)
        return last

    def checkpoint(self) -> str:
        return " {topos.checkpoint}" if self.chance(0.3) else ""

    def draw_loop(self, x: Value, begin: Callable[[Value], Value] = lambda x: x) -> Value:
        """Each iteration applies `begin` to the carried `x` first."""
        initial = [x, *(self.pick() for _ in range(self.random.randint(0, 2)))]
        low, trips, step = (self.random.randint(*ends) for ends in ((0, 1), (0, 4), (1, 2)))
        bounds = [
            self.index(low),
            self.index(low + trips * step, self.chance(0.2)),
            self.index(step),
        ]
        counter = self.new((), "index")
        carries = [self.new(value.shape, value.element) for value in initial]

        outer = self.block, self.visible, self.unused, self.counter, self.depth
        self.block, self.visible, self.unused = [], [*self.visible, *carries], {}
        self.counter, self.depth = (counter, low + max(trips - 1, 0) * step), self.depth + 1
        yields = []
        for carry, start in zip(carries, [begin(carries[0]), *carries[1:]], strict=True):
            y = self.pick() if self.chance(0.2) else self.chain(start, self.random.randint(0, 3))
            yields.append(self.fit(y, carry.shape, carry.element))
        body = [*self.block, Statement.parse(f"scf.yield {names(yields)} : {types(yields)}")]
        self.block, self.visible, self.unused, self.counter, self.depth = outer

        range_ = "{} = {} to {} step {}".format(*(value.name for value in (counter, *bounds)))
        pairs = ", ".join(f"{a.name} = {b.name}" for a, b in zip(carries, initial, strict=True))
        line = f"scf.for {range_} iter_args({pairs}) -> ({types(carries)}) {{"
        result = self.define_all(line, carries, initial)
        self.block[-1].body = body
        self.block[-1].end += self.checkpoint()
        return result

    def draw_recurrence(self, x: Value) -> Value:
        """A loop that multiplies by the same weights each time, which are packed once."""
        width = self.random.choice([5, 16, 33, 48, 64, 96, 128])
        x = self.fit(x, (self.random.choice([1, 3, 8, 33]), width), self.element(FLOATS))
        weights = self.make((width, width), x.element)
        if self.chance(0.5):
            weights = self.permute(weights, [1, 0])
        return self.draw_loop(x, lambda state: self.op("matmul {}", [state, weights], x.shape))

    def draw_request(self, x: Value) -> Value:
        x = self.among(x, FLOATS)
        callee = Generator(self.style, self.depth + 1)
        y = callee.input(self.style.array(x.shape, x.element))
        y = callee.among(callee.chain(y, self.random.randint(1, 5)), FLOATS)
        kind = self.random.choice(["call", "grad", "grad", "vjp", "vjp", "jvp"])
        if kind == "grad":
            y = callee.op("sum {}", [y], ())
        name = f"@s{self.style.seed}f{len(self.style.functions)}"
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
        if kind == "call":
            line = f"func.call {line}{self.checkpoint()}"
        else:
            line = f"topos.{kind} {line} wrt {positions}"
        line += f" {keyword}({names(extra)})" if keyword else ""
        line += f" : ({types(arguments + extra)}) -> ({types([y, *returned])})"
        return self.define_all(line, [y, *returned], arguments + extra)

    # Whole functions.

    def draw(self, x: Value) -> Value:
        layers = 6 if self.style.is_large else 1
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
            self.draw_convolution: layers * grows,
            self.draw_dense: layers * grows,
            self.draw_attention: layers * inexact / 4 * grows,
            self.draw_normalization: layers * 1.5,
            self.draw_sum_of_pads: 0.7 * grows,
            self.draw_rows: 2,
            self.draw_sparse_update: 1,
            self.draw_loop: nested,
            self.draw_recurrence: nested / 2,
            self.draw_request: (1 + layers) * nested,
        }
        return self.random.choices(list(weights), list(weights.values()))[0](x)

    def chain(self, x: Value, length: int) -> Value:
        for _ in range(length):
            x = self.draw(x)
        return x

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


def generate(*seeds: int) -> Program:
    """One program per seed, side by side in one function, so that one process runs them all."""
    functions, inputs, main = [], [], Function({}, [], [])
    for seed in seeds:
        style = Style(seed)
        part = Generator(style)
        part.input(style.array(part.shape(), style.element))
        for _ in range(style.random.randint(2, 6 if style.is_large else 12)):
            part.draw(part.pick())
        main.outputs += part.outputs()
        main.arguments |= {value.name: value.type for value in part.inputs}
        main.body += part.block
        functions += style.functions
        inputs += part.inputs.values()
    return Program("".join([*functions, main.text()]), inputs)
