"""Writes a linalg function whose extents are symbols, and keeps a twin of it in NumPy."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from upstream.values import join

# A product of numbers and of symbols' names.
Axis = tuple[int | str, ...]
STATIC_EXTENTS = (1, 2, 3, 4, 10, 16, 24, 33, 64, 130)
EXTENTS = (1, 1, 2, 3, 7, 15, 16, 17, 37, 48, 64, 65, 101, 257, 300, 530, 1030, 4200, 9000)
MOST_POINTS = 6_000_000
MOST_STATIC_POINTS = 20_000


@dataclass(frozen=True)
class Tensor:
    name: str
    axes: tuple[Axis, ...]
    element: str

    @property
    def type(self):
        extents = ("?" if is_dynamic(axis) else math.prod(axis) for axis in self.axes)
        return f"tensor<{''.join(f'{n}x' for n in extents)}{self.element}>"


def is_dynamic(axis):
    return any(isinstance(factor, str) for factor in axis)


def measure(axes, values):
    return [math.prod(values.get(factor, factor) for factor in axis) for axis in axes]


def squash(x):
    return ((x.astype(np.int32) & 7) - 3).astype(x.dtype)


class Program:
    def __init__(self, seed):
        self.seed, self.random = seed, random.Random(seed)
        self.element = self.random.choice(["f32", "f32", "f64"])
        self.arguments, self.lines, self.symbols, self.drawn = [], [], [], set()
        # The limit of each argument that holds indices, and the loops of each op.
        self.limits, self.spaces = {}, []
        self.steps: list[tuple[str, Callable]] = []
        self.derived: list[tuple[str, Callable]] = []
        self.sizes = {}
        self.tensors, self.results = [], []

    @property
    def text(self):
        parameters = join(f"{x.name}: {x.type}" for x in self.arguments)
        types = join(y.type for y in self.results)
        lines = [*self.lines, f"return {join(y.name for y in self.results)} : {types}"]
        body = "".join(f"  {line}\n" for line in lines)
        return f"func.func @main({parameters}) -> ({types}) {{\n{body}}}\n"

    def draw_extents(self, generator, most_points=MOST_POINTS, has_zero=False):
        """A value for each symbol, at which no op is too large."""
        values = {name: generator.choice(EXTENTS) for name in self.symbols}
        if has_zero:
            values[generator.choice(self.symbols)] = 0
        while True:
            for name, derive in self.derived:
                values[name] = derive(values)
            sizes = (math.prod(max(n, 1) for n in measure(axes, values)) for axes in self.spaces)
            large = [name for name in self.symbols if values[name] > 1]
            if max(sizes) <= most_points or not large:
                return values
            values[generator.choice(large)] //= 2

    def draw_inputs(self, extents, generator):
        dtype = np.float32 if self.element == "f32" else np.float64
        return [
            generator.integers(self.limits[x.name], size=measure(x.axes, extents), dtype=np.int32)
            if x.name in self.limits
            else generator.integers(-3, 5, measure(x.axes, extents)).astype(dtype)
            for x in self.arguments
        ]

    def evaluate(self, extents, inputs):
        values = extents | {x.name: array for x, array in zip(self.arguments, inputs, strict=True)}
        for name, compute in self.steps:
            values[name] = np.asarray(compute(values), inputs[0].dtype)
        return [values[y.name] for y in self.results]

    def pick(self, *options):
        return self.random.choice(options)

    def shuffled(self, items):
        return self.random.sample(list(items), len(items))

    def symbol(self):
        self.symbols.append(f"s{len(self.symbols)}")
        return self.symbols[-1]

    def axis(self, beside=()):
        """A new symbol, one that is known already, or a number."""
        kind = self.pick("new", "known", "number", "number")
        if kind == "new" and len(self.symbols) < 4:
            return (self.symbol(),)
        if kind == "known":
            return (self.random.choice(self.symbols),)
        taken = math.prod(n for axis in beside for n in axis if isinstance(n, int))
        return (
            self.pick(*(n for n in STATIC_EXTENTS if n == 1 or n * taken < MOST_STATIC_POINTS)),
        )

    def emit(self, text):
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {text}")
        return name

    def index(self, number):
        return self.emit(f"arith.constant {number} : index")

    def argument(self, axes, element=None):
        x = Tensor(f"%a{len(self.arguments)}", tuple(axes), element or self.element)
        self.arguments.append(x)
        self.spaces.append(x.axes)
        for position, axis in enumerate(x.axes):
            if is_dynamic(axis) and axis not in self.sizes:
                self.sizes[axis] = self.dim(x, position)
        return x

    def indices(self, axis, limit):
        x = self.argument([axis], "i32")
        self.limits[x.name] = limit
        return x

    def dim(self, x, position):
        return self.emit(f"tensor.dim {x.name}, {self.index(position)} : {x.type}")

    def size(self, axis):
        """As a front end would compute it, or ask an earlier tensor."""
        if not is_dynamic(axis):
            return math.prod(axis)
        holders = [x for x in self.tensors if axis in x.axes]
        if holders and self.pick(True, False):
            x = self.random.choice(holders)
            return self.dim(x, x.axes.index(axis))
        if axis in self.sizes:
            return self.sizes[axis]
        parts = [self.size(part) for part in (axis[:1], axis[1:])]
        a, b = (self.index(part) if isinstance(part, int) else part for part in parts)
        return self.emit(f"arith.muli {a}, {b} : index")

    def derive(self, axis, change):
        """An axis that is longer by `change`, and at least empty."""
        name = f"d{len(self.derived)}"
        self.derived.append((name, lambda v: max(measure([axis], v)[0] + change, 0)))
        longer = self.emit(f"arith.addi {self.size(axis)}, {self.index(change)} : index")
        self.sizes[name,] = self.emit(f"arith.maxsi {longer}, {self.index(0)} : index")
        return (name,)

    def define(self, axes, write, compute=None):
        """`write` gives the text of an op, from the type of its result."""
        self.spaces.append(tuple(axes))
        y = Tensor(
            self.emit(write(Tensor("", tuple(axes), self.element).type)), tuple(axes), self.element
        )
        if compute:
            self.steps.append((y.name, compute))
        return y

    def empty(self, axes):
        sizes = join(self.size(axis) for axis in axes if is_dynamic(axis))
        return self.define(axes, lambda type_: f"tensor.empty({sizes}) : {type_}")

    def fill(self, axes, number):
        value, empty = self.emit(f"arith.constant {number:.1f} : {self.element}"), self.empty(axes)
        operands = f"ins({value} : {self.element}) outs({empty.name} : {empty.type})"
        return self.define(axes, lambda type_: f"linalg.fill {operands} -> {type_}")

    def generic(self, loops, operands, body, compute=None):
        """Each operand has its indices, as text or as numbers of loops. The output is last."""
        self.spaces.append(tuple(loops))
        *inputs, (output, _) = operands
        dims = join(f"d{at}" for at in range(len(loops)))
        texts = [join(f"d{i}" if isinstance(i, int) else i for i in at) for _, at in operands]
        maps = join(f"affine_map<({dims}) -> ({text})>" for text in texts)
        kinds = join(
            '"parallel"' if f"d{at}" in texts[-1] else '"reduction"' for at in range(len(loops))
        )
        names = [*(f"%{name}" for name in "xy"[: len(inputs)]), "%z"]
        scalars = join(f"{name}: {x.element}" for name, (x, _) in zip(names, operands, strict=True))
        ins = f"ins({join(x.name for x, _ in inputs)} : {join(x.type for x, _ in inputs)})"
        lines = [f"^bb0({scalars}):", *body, "linalg.yield %r : T"]
        region = "".join(f"\n    {line}" for line in lines).replace("T", self.element)
        head = f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}"
        tail = f"{ins} outs({output.name} : {output.type}) {{{region}\n  }}"
        return self.define(output.axes, lambda type_: f"{head} {tail} -> {type_}", compute)

    def squash(self, x):
        """Hashes `x` back to small integers, unless it is to be a result as it is."""
        self.tensors.append(x)
        body = [
            "%i = arith.fptosi %x : T to i32",
            "%mask = arith.constant 7 : i32",
            "%low = arith.andi %i, %mask : i32",
            "%f = arith.sitofp %low : i32 to T",
            "%middle = arith.constant 3.0 : T",
            "%r = arith.subf %f, %middle : T",
        ]
        loops = range(len(x.axes))
        operands = [(x, loops), (self.empty(x.axes), loops)]
        return self.generic(x.axes, operands, body, lambda v: squash(v[x.name]))
