"""Draws a valid program, and inputs for it, from a seed."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from numerics.builder import (
    ELEMENTS,
    FLOATS,
    MAPS,
    NUMBERS,
    Builder,
    Value,
    names,
    replace,
    types,
)
from numerics.ir import Array, Function, Output, Statement
from numerics.models import make_models
from numerics.ops import OPS, Kind
from numerics.reference import PREDICATES
from numerics.style import BATCHED, DEEP, DEPTHS, MODELS, SMALL, WIDE, Style

MAX_RANK = 6
# The multiplications of one matmul, which the interpreter has to follow.
MAX_PRODUCTS = 50_000_000


@dataclass
class Program:
    text: str
    inputs: list[Array]
    flags: tuple[str, ...] = ()


class Generator(Builder):
    """Each `draw_` method adds ops that use the value it is given, and returns their result."""

    def with_matrices(self, x: Value) -> Value:
        x = self.among(x, FLOATS)
        while len(x.shape) < 2:
            x = self.draw_broadcast(x)
        return x

    def free_extent(self, x: Value, *other_extents: int) -> int:
        """For the side of a matmul that `x` does not have."""
        return self.extent(other_extents, most=MAX_PRODUCTS // x.volume)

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
        x = self.with_matrices(x)
        *batch, rows, columns = x.shape
        free = self.free_extent(x, *batch, max(rows, columns))
        is_left = self.chance(0.5) or (not batch and self.spares_batch())
        if is_left:
            return self.matmul(x, self.make((*batch, columns, free), x.element))
        return self.matmul(self.make((*batch, free, rows), x.element), x)

    def make_contraction(self) -> Value:
        """One that is large in depth, rows or columns, of operands stored in any order."""
        ways = [self.make, self.make_permuted]
        make_left, make_right = self.random.choices(ways, k=2)
        match self.random.choice(["depth", "depth", "rows", "rows", "columns"]):
            case "depth":
                depth = self.random.choice(DEPTHS)
                rows = max(self.extent([depth]) for _ in range(4))
            case "rows":
                # Transposed, these are a stride that a cache takes badly.
                rows = self.random.choice([512, 1024, 1024, 2048])
                depth = self.random.randint(40, self.scale.max_volume // rows)
                make_left = self.make_permuted
            case _:
                rows, depth = self.random.randint(32, 100), self.random.randint(100, 700)
        batch = [2] * self.chance(0.15)
        most = MAX_PRODUCTS // math.prod([*batch, rows, depth])
        columns = max(self.extent([max(rows, depth)], most) for _ in range(4))
        if self.chance(0.1):
            rows, columns = columns, rows
        # A 16-bit operand is packed for the sake of widening it.
        element = self.random.choice(["bf16", "f16"]) if self.chance(0.2) else self.style.element
        left = make_left((*batch, rows, depth), element)
        return self.matmul(left, make_right((*batch, depth, columns), element))

    def draw_sum_over_rows(self, x: Value) -> Value:
        """As in the gradient of a bias, or of weights."""
        x = self.with_matrices(x)
        axis = self.random.choice([-1, -1, -2 if len(x.shape) > 2 else -1])
        rows = math.prod(x.shape[:axis])
        x = self.reshape(x, (rows, x.volume // rows))
        if self.chance(0.5):
            return self.op("sum_along {} axis 0", [x], x.shape[1:])
        other = self.make((rows, self.extent([rows], most=17)), x.element)
        left, right = self.random.sample([x, other], 2)
        return self.matmul(self.transpose(left), right)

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
        if x.volume == 1 and self.chance(0.5):
            shape = self.shape() or (1,)
            return self.op(f"broadcast {{}} shape {list(shape)}", [x], shape)
        return self.repeat(x, self.axis(len(x.shape) + 1), self.extent(x.shape))

    def draw_reshape(self, x: Value) -> Value:
        """Merges a run of axes, and splits it anew."""
        axis, count = self.axis(len(x.shape) + 1), self.random.randint(0, 3)
        volume = math.prod(x.shape[axis : axis + count])
        parts = self.random.choice([[volume], self.factor(volume)])
        shape = replace(x.shape, axis, *parts, count=count)
        name = "expect" if shape == x.shape else "reshape"
        return self.op(f"{name} {{}} shape {list(shape)}", [x], shape)

    def draw_permute(self, x: Value) -> Value:
        return self.permute(x, self.order(len(x.shape)))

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

    def spacing(self) -> int:
        """A step or a dilation."""
        return self.random.choice([1, 1, 1, 1, 2, 2, 3, self.random.randint(4, 9)])

    def unfold(self, x: Value, axis: int) -> Value:
        step, dilation = self.spacing(), self.spacing()
        most = min(
            self.random.choice([3, 4, 9]),
            (x.shape[axis] - 1) // dilation + 1,
            step * max(1, 4 * self.scale.max_volume // x.volume),
        )
        size = self.random.randint(1, most)
        return self.windows(x, axis, size, step, dilation)

    def windows(self, x: Value, axis: int, size: int, step: int, dilation: int) -> Value:
        count = (x.shape[axis] - dilation * (size - 1) - 1) // step + 1
        head = f"unfold {{}} axis {axis} size {size} step {step} dilation {dilation}"
        return self.op(head, [x], replace(x.shape, axis, count, size))

    def draw_unfold(self, x: Value) -> Value:
        return self.unfold(*self.with_axis(x))

    def fold(self, x: Value, axis: int, step: int, dilation: int) -> Value:
        count, size = x.shape[axis : axis + 2]
        extent = (count - 1) * step + (size - 1) * dilation + self.random.randint(1, step)
        head = f"fold {{}} axis {axis} size {size} step {step} dilation {dilation} extent {extent}"
        return self.op(head, [x], replace(x.shape, axis, extent, count=2))

    def draw_fold(self, x: Value) -> Value:
        x = self.among(x, NUMBERS)
        while len(x.shape) < 2:
            x = self.draw_broadcast(x)
        return self.fold(x, self.axis(len(x.shape) - 1), self.spacing(), self.spacing())

    def draw_overlaps(self, x: Value) -> Value:
        """A fold of short windows that overlap, as in the gradient of a convolution."""
        x, axis = self.with_axis(self.among(x, NUMBERS))
        size = self.random.randint(2, 3)
        return self.fold(self.repeat(x, axis + 1, size), axis, self.random.randint(1, size - 1), 1)

    # Layers, whose ops the code generator groups.

    def with_images(self, x: Value, channels: int) -> Value:
        if len(x.shape) == 4:
            return self.among(x, FLOATS)
        if self.style.is_large:
            count = x.shape[0] if x.shape and 4 <= x.shape[0] <= 100 else self.random.randint(4, 24)
            side = math.isqrt(12_000 // count)
            shape = (count, channels, *(side + self.random.randint(-2, 3) for _ in range(2)))
        else:
            shape = tuple(self.random.randint(1, 7) for _ in range(4))
        return self.among(self.fit(x, shape, x.element), FLOATS)

    def draw_convolution(self, x: Value) -> Value:
        """Windows over images, which a matmul combines."""
        x = self.with_images(x, self.random.randint(1, 5))
        for axis in (3, 2):
            if self.chance(0.5):
                x = self.resize(x, axis, x.shape[axis] + 2)
            if x.shape[axis] >= 3 and x.volume < self.scale.max_volume and self.chance(0.6):
                x = self.windows(x, axis, self.random.randint(2, 3), 1, 1)
            else:
                x = self.unfold(x, axis)
        images, channels, height, rows, width, columns = x.shape
        x = self.permute(x, [0, 2, 4, 1, 3, 5])
        y = self.draw_linear(self.reshape(x, (images, height, width, channels * rows * columns)))
        y = self.permute(y, [0, 3, 1, 2])
        y = self.draw_activation(y) if self.chance(0.6) else y
        return self.draw_pooling(y) if self.chance(0.5) else y

    def draw_pooling(self, x: Value) -> Value:
        x = self.with_images(x, self.random.randint(8, 17))
        size, name = self.random.randint(2, 3), self.random.choice(["max_along", "sum_along"])
        for axis in (3, 2):
            is_tiled = x.shape[axis] >= size and self.chance(0.7)
            x = self.windows(x, axis, size, size, 1) if is_tiled else self.unfold(x, axis)
        for axis in (5, 3):
            x = self.op(f"{name} {{}} axis {axis}", [x], replace(x.shape, axis))
        return x

    def draw_linear(self, x: Value) -> Value:
        """One matrix of weights for all rows."""
        *rows, depth = (x := self.with_matrices(x)).shape
        columns = self.free_extent(x, max(math.prod(rows), depth))
        weights = self.random.choice([self.make, self.make_permuted])((depth, columns), x.element)
        y = self.matmul(self.reshape(x, (math.prod(rows), depth)), weights)
        return self.reshape(y, (*rows, columns))

    def draw_activation(self, x: Value) -> Value:
        """A bias along one axis, and a relu."""
        x, axis = self.with_axis(self.among(x, FLOATS))
        bias = self.make((x.shape[axis],), x.element)
        for other, extent in enumerate(x.shape):
            bias = bias if other == axis else self.repeat(bias, other, extent)
        x = self.op("add {}", [x, bias], x.shape)
        zero = self.op("leaf dense<0.0>", [], x.shape, x.element)
        return self.op("maximum {}", [x, zero], x.shape)

    def draw_dense(self, x: Value) -> Value:
        return self.draw_activation(self.random.choice([self.draw_linear, self.draw_matmul])(x))

    def draw_other_batch(self, x: Value) -> Value:
        """Two layers, the second on more or fewer rows, so that their blocks do not line up."""
        layers = [self.draw_linear, self.draw_linear, self.draw_dense, self.draw_normalization]
        x = self.random.choice(layers)(self.with_matrices(x))
        count = x.shape[0]
        extent = max(1, self.random.choice([count // 2, count * 3 // 4, count * 3 // 2]))
        x = self.resize(x, 0, extent, self.random.choice([0, 0, abs(count - extent)]))
        return self.random.choice(layers)(x)

    def draw_softmax(self, x: Value) -> Value:
        y = self.op(f"log_softmax {{}} axis {len(x.shape) - 1}", [x], x.shape)
        return self.op("map exp {}", [y], y.shape)

    def draw_attention(self, x: Value) -> Value:
        """Two matmuls, through scores that may be far larger than their operands."""
        x = self.with_matrices(x)
        if self.scale == BATCHED:
            count = x.shape[0] if x.shape[0] <= 400 else 12
            heads = [self.random.randint(2, 3)] * self.chance(0.4)
            length = math.isqrt(150_000 // math.prod([count, *heads])) + self.random.randint(0, 5)
            x = self.fit(x, (count, length, *heads, self.random.randint(3, 33)), x.element)
            x = self.permute(x, [0, 2, 1, 3]) if heads else x
        if x.volume // x.shape[-1] * x.shape[-2] <= self.scale.max_volume:
            keys, values = (self.make(x.shape, x.element) for _ in range(2))
            scores = self.matmul(x, self.transpose(keys))
        else:
            scores = self.draw_matmul(x)
            values = self.make((*scores.shape[:-2], scores.shape[-1], min(x.shape[-2:])), x.element)
        weighers = [self.draw_activation, self.draw_normalization, self.draw_softmax]
        weigh = self.random.choices(weighers, [2, 2, 1 if self.style.values == "whole" else 8])[0]
        return self.matmul(weigh(scores), values)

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

    def draw_heads(self, x: Value) -> Value:
        """The same work on each slice, side by side."""
        count, width = self.random.randint(3, 5), self.random.randint(1, 9)
        x = self.fit(x, (self.random.randint(1, 9), count * width), self.element(FLOATS))
        heads = [self.resize(x, 1, width, head * width) for head in range(count)]
        return self.op(
            "concat {} axis 1", [self.op("mul {}", [y, y], y.shape) for y in heads], x.shape
        )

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

    def checkpoint(self) -> str:
        return " {topos.checkpoint}" if self.chance(0.3) else ""

    def region(
        self, arguments: Sequence[Value], draw: Callable[[], list[Value]]
    ) -> list[Statement]:
        """A block that yields what `draw` returns."""
        outer = self.block, self.visible, self.unused, self.depth
        self.block, self.visible, self.unused = [], [*self.visible, *arguments], {}
        self.depth += 1
        yields = draw()
        block = [*self.block, Statement.parse(f"scf.yield {names(yields)} : {types(yields)}")]
        self.block, self.visible, self.unused, self.depth = outer
        return block

    def follow(self, x: Value, like: Value) -> Value:
        """A value of the type of `like`, which mostly comes from `x`."""
        y = self.pick() if self.chance(0.2) else self.chain(x, self.random.randint(0, 3))
        return self.fit(y, like.shape, like.element)

    def draw_branch(self, x: Value) -> Value:
        flag, condition = self.input(np.array(self.chance(0.5))), self.new((), "i1")
        line = f"{condition.name} = tensor.extract {flag.name}[] : {flag.type}"
        self.block.append(Statement.parse(line))
        like = [x, *[self.pick()] * self.chance(0.4)]
        arms = [self.region([], lambda: [self.follow(y, y) for y in like]) for _ in range(2)]
        *_, result = self.define_all(f"scf.if {condition.name} -> ({types(like)}) {{", like, like)
        self.block[-1].body, self.block[-1].otherwise = arms
        return result

    def draw_loop(
        self, x: Value, begin: Callable[[Value], Value] = lambda x: x, is_plain: bool = False
    ) -> Value:
        """Each iteration applies `begin` to the carried `x` first. A plain loop has a few
        trips that the compiler sees, and is no checkpoint."""
        initial = [x, *(self.pick() for _ in range(self.random.randint(0, 2)))]
        low, trips, step = (self.random.randint(*ends) for ends in ((0, 1), (0, 4), (1, 2)))
        trips = max(trips, 2) if is_plain else trips
        bounds = [
            self.index(low),
            self.index(low + trips * step, not is_plain and self.chance(0.2)),
            self.index(step),
        ]
        counter = self.new((), "index")
        carries = [self.new(value.shape, value.element) for value in initial]

        def iterate() -> list[Value]:
            return list(map(self.follow, [begin(carries[0]), *carries[1:]], carries))

        outer, self.counter = self.counter, (counter, low + max(trips - 1, 0) * step)
        body = self.region(carries, iterate)
        self.counter = outer

        range_ = "{} = {} to {} step {}".format(*(value.name for value in (counter, *bounds)))
        pairs = ", ".join(f"{a.name} = {b.name}" for a, b in zip(carries, initial, strict=True))
        line = f"scf.for {range_} iter_args({pairs}) -> ({types(carries)}) {{"
        result, *others = self.define_all(line, carries, initial)
        self.block[-1].body = body
        self.block[-1].end += "" if is_plain else self.checkpoint()
        return result if is_plain else [result, *others][-1]

    def draw_recurrence(self, x: Value, is_plain: bool = False) -> Value:
        """A loop that multiplies by the same weights each time, which are packed once."""
        width = self.random.choice([96, 100, 128] if is_plain else [5, 16, 33, 48, 64, 96, 128])
        batch = [2] * self.chance(0.2)
        shape = (*batch, self.random.choice([1, 3, 8] if is_plain else [1, 3, 8, 33, 40]), width)
        x = self.fit(x, shape, self.element(FLOATS))
        make = self.random.choice([self.make, self.make_permuted])
        weights = make((*batch, width, width), x.element)
        return self.draw_loop(x, lambda state: self.matmul(state, weights), is_plain)

    def draw_recurrent_gradient(self, x: Value) -> Value:
        return self.draw_request(x, partial(Generator.draw_recurrence, is_plain=True))

    def draw_request(
        self, x: Value, model: Callable[["Generator", Value], Value] | None = None
    ) -> Value:
        """Of random ops, or else of a `model`, which gets all its gradients."""
        x = self.among(x, FLOATS)
        callee = type(self)(self.style, self.depth + 1)
        y = callee.input(self.style.array(x.shape, x.element))
        if model:
            y = model(callee, y)
        else:
            y = callee.chain(y, self.random.randint(1, 3 if self.style.is_large else 5))
        y = callee.among(y, FLOATS)
        others = [] if model else ["call", "jvp", "jvp", *["vmap"] * 3 * (self.scale == SMALL)]
        kind = self.random.choice(["grad", "grad", "vjp", "vjp", *others])
        if kind == "grad":
            y = callee.op("sum {}", [y], ())
        name = f"@s{self.style.seed}f{len(self.style.functions)}"
        self.style.functions.append(
            callee.function([Output(y.name, y.type)]).text(f"private {name}")
        )

        arguments = [x]
        for value, array in list(callee.inputs.items())[1:]:
            is_free = value.element in FLOATS and self.scale != MODELS
            arguments.append(
                self.make(value.shape, value.element) if is_free else self.input(array)
            )
        if kind == "vmap":
            return self.request_batch(name, arguments, y)
        floating = [i for i, value in enumerate(arguments) if value.element in FLOATS]
        positions = [i for i in floating if i == 0 or model or self.chance(0.6)][::-1]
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
        results = self.define_all(line, [y, *returned], arguments + extra)
        if returned == wrt and self.chance(0.4):
            # A step of gradient descent.
            results = [
                self.op("sub {}", pair, pair[0].shape)
                for pair in zip(wrt, results[1:], strict=True)
            ]
        return results[-1]

    def request_batch(self, callee: str, arguments: list[Value], y: Value) -> Value:
        """Only floats differ among the entries, since other inputs may be indices."""
        size = self.random.randint(1, 3)
        over = [i for i in range(len(arguments)) if i == 0 or self.chance(0.6)]
        for i in over:
            x = arguments[i]
            differs = x.element in FLOATS and self.chance(0.8)
            arguments[i] = (
                self.fit(x, (size, *x.shape), x.element) if differs else self.repeat(x, 0, size)
            )
        batch = Value("", (size, *y.shape), y.element)
        line = f"topos.vmap {callee}({names(arguments)}) over {over}"
        line += f" : ({types(arguments)}) -> {batch.type}"
        return self.define_all(line, [batch], arguments)[0]

    # Whole functions.

    def weigh_draws(self, x: Value) -> dict[Callable[[Value], Value], float]:
        layers = {SMALL: 0.7, WIDE: 1, BATCHED: 9, DEEP: 0, MODELS: 1}[self.scale]
        inexact = 0.3 if self.style.values == "whole" else 3
        nested = {0: 1.5, 1: 0.7}.get(self.depth, 0)
        grows = len(x.shape) < MAX_RANK and x.volume <= self.scale.max_volume
        return {
            self.draw_arithmetic: 6,
            self.draw_float_binary: 2,
            self.draw_map: inexact,
            self.draw_choice: 1.5,
            self.draw_conversion: 1.5,
            self.draw_random: 0.4,
            self.draw_matmul: (15 if self.scale == DEEP else 4) * grows,
            self.draw_sum: 3,
            self.draw_sum_over_rows: layers / 2,
            self.draw_float_reduction: 1 + inexact / 2,
            self.draw_broadcast: 1.5 * grows,
            self.draw_reshape: 2 * grows,
            self.draw_permute: 2,
            self.draw_resize: 2 * grows,
            self.draw_concat: 1 * grows,
            self.draw_run_time_window: 3 if self.counter else 1,
            self.draw_unfold: 1.5 * grows,
            self.draw_fold: 1 * grows,
            self.draw_overlaps: 10 * (self.scale == WIDE) * grows,
            self.draw_convolution: layers * grows,
            self.draw_pooling: layers / 2 * grows,
            self.draw_linear: layers * grows,
            self.draw_dense: (1 + layers / 2) * grows,
            self.draw_other_batch: layers * grows,
            self.draw_attention: layers * grows,
            self.draw_normalization: 1 + layers,
            self.draw_sum_of_pads: 0.7 * grows,
            self.draw_heads: 0.5,
            self.draw_rows: 2,
            self.draw_sparse_update: 1,
            self.draw_loop: nested,
            self.draw_branch: nested / 2,
            self.draw_recurrence: nested / 2,
            self.draw_recurrent_gradient: 0.8 * (self.depth == 0),
            self.draw_request: (1.3 + layers) * nested,
            **{
                partial(op.draw, self): 0.2 if op.kind == Kind.MATRIX else 1
                for op in OPS.values()
                if op.draw
            },
        }

    def draw(self, x: Value) -> Value:
        weights = self.weigh_draws(x)
        return self.random.choices(list(weights), list(weights.values()))[0](x)

    def draw_program(self) -> Function:
        if self.scale == MODELS:
            make_models(self)
            return self.function(self.outputs())
        draws = self.random.randint(2, self.scale.max_draws)
        if self.scale == DEEP:
            self.make_contraction()
            draws = self.random.randint(0, self.scale.max_draws)
        else:
            x = self.input(self.style.array(self.shape(), self.style.element))
            if self.scale == BATCHED and self.chance(0.5):
                self.draw_request(x)
                draws = self.random.randint(0, 1)
        for _ in range(draws):
            self.draw(self.pick())
        if self.scale == BATCHED and self.chance(0.6):
            self.draw_sum_over_rows(self.pick())
        return self.function(self.outputs())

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
        function = part.draw_program()
        main.arguments |= function.arguments
        main.body += function.body
        main.outputs += function.outputs
        functions += style.functions
        inputs += part.inputs.values()
    return Program("".join([*functions, main.text()]), inputs)
