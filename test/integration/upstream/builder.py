"""Writes the ops of one random program, and invents their operands."""

import enum
import itertools
import textwrap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from random import Random

from numerics.ir import Array, Shape
from upstream.values import FLOATS, INDEX, Value, draw_number, join, literal, to_array, typed

# How deep the regions of random ops may nest.
MAX_DEPTH = 2


class Extents(enum.Enum):
    STATIC = enum.auto()
    # Arguments have a `?`, which the tools replace by the input's extent.
    SPECIALIZED = enum.auto()
    # Tensors are windows whose sizes are arguments.
    RUN_TIME = enum.auto()


@dataclass(frozen=True)
class Draw:
    """`add` writes ops that use the value it is given, and returns their result."""

    add: Callable[["Builder", Value], Value]
    weight: float
    # Whether it has derivatives.
    is_smooth: bool
    # Whether its result has its operand's shape.
    keeps_shape: bool
    takes_scalars: bool
    has_regions: bool


# Filled by importing the modules that define draws.
DRAWS: dict[str, Draw] = {}


def draw(weight, *, is_smooth=True, keeps_shape=False, takes_scalars=False, has_regions=False):
    """Makes a function one of the steps that programs consist of."""

    def register(add):
        keeps = keeps_shape or takes_scalars
        DRAWS[add.__name__] = Draw(add, weight, is_smooth, keeps, takes_scalars, has_regions)
        return add

    return register


class Block(list[str]):
    """Lines of IR, which print as a region."""

    def __str__(self) -> str:
        return "{\n" + textwrap.indent("\n".join(self), "  ") + "\n}"


class Builder:
    """A smooth program has only floats of moderate size, and keeps to each function's domain."""

    def __init__(self, random: Random, elements: Sequence[str], is_smooth: bool):
        self.random = random
        self.elements = elements
        self.is_smooth = is_smooth
        self.extents = random.choices(list(Extents), [2, 1, 1])[0]
        self.fast_math = self.pick("", "", "fast", "fast", "nnan", "nnan,ninf", "reassoc,nsz,arcp")
        # Some programs consist of constants, and so are left to the folders.
        self.share_of_inputs = 0.1 if not is_smooth and self.chance(0.15) else 0.65
        self.inputs: dict[Value, Array] = {}
        self.lines = Block()
        self.depth = 0
        self.numbers = itertools.count()
        # The results of the earlier steps.
        self.results: list[Value] = []
        self.drawn: set[str] = set()
        self.previous = ""
        # Whether `fast` is allowed other bits than `exact`.
        self.may_differ = False

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def shuffled(self, items) -> list:
        items = list(items)
        return self.random.sample(items, len(items))

    def extent(self) -> int:
        return self.pick(1, 1, 2, 2, 3, 3, 4, 5)

    def shape(self, rank: int) -> Shape:
        return tuple(self.extent() for _ in range(rank))

    def element(self, among: Sequence[str] | None = None) -> str:
        return self.pick(*(e for e in self.elements if among is None or e in among))

    def float_flags(self) -> str:
        return f" fastmath<{self.fast_math}>" if self.fast_math and self.chance(0.9) else ""

    # Ops.

    def name(self, like: Value) -> Value:
        return replace(like, name=f"%v{next(self.numbers)}")

    def emit_all(self, text: str, likes: Sequence[Value]) -> list[Value]:
        results = [self.name(like) for like in likes]
        self.lines.append(f"{join(results)} = {text}")
        return results

    def emit(self, text: str, like: Value) -> Value:
        return self.emit_all(text, [like])[0]

    def apply(self, op: str, *operands: Value, flags: str | None = None) -> Value:
        """An op whose operands and result have one type."""
        x = operands[0]
        if flags is None:
            flags = self.float_flags() if x.is_float else ""
        return self.emit(f"{op} {join(operands)}{flags} : {x.type}", x)

    def compare(self, predicate: str, x: Value, y: Value) -> Value:
        op, flags = ("cmpf", self.float_flags()) if x.is_float else ("cmpi", "")
        return self.emit(f"arith.{op} {predicate}, {x}, {y}{flags} : {x.type}", x.of("i1"))

    def select(self, condition: Value, x: Value, y: Value) -> Value:
        return self.emit(f"arith.select {condition}, {x}, {y} : {condition.type}, {x.type}", x)

    def end(self, terminator: str, *values: Value) -> None:
        self.lines.append(f"{terminator} {typed(*values)}")

    @contextmanager
    def block(self, label: str = "") -> Iterator[Block]:
        outer, self.lines = self.lines, Block([label] if label else [])
        self.depth += 1
        yield self.lines
        self.depth -= 1
        self.lines = outer

    def step(self, x: Value, keeps_shape: bool = False) -> Value:
        """Any draw that suits `x` and this place."""
        names = [
            name
            for name, d in sorted(DRAWS.items())
            if (d.is_smooth or not self.is_smooth)
            and (d.keeps_shape or not keeps_shape)
            and (d.takes_scalars or x.shape is not None)
            and (self.depth < MAX_DEPTH or not d.has_regions)
        ]
        (name,) = self.random.choices(names, [DRAWS[name].weight for name in names])
        # Many rewrites merge two ops of one kind.
        if self.previous in names and self.chance(0.15):
            name = self.previous
        self.drawn.add(name)
        result, self.previous = DRAWS[name].add(self, x), name
        return result

    # Operands.

    def data(self, like: Value) -> list:
        is_wide = not self.is_smooth and self.chance(0.3 if like.element in FLOATS else 0.6)
        return [draw_number(self.random, like.element, is_wide) for _ in range(like.volume)]

    def argument(self, like: Value, numbers=None) -> Value:
        value = self.name(like)
        self.inputs[value] = to_array(self.data(like) if numbers is None else numbers, like)
        return value

    def constant(self, like: Value, numbers) -> Value:
        static = replace(like, dynamic=frozenset())
        text = literal(to_array(numbers, static if isinstance(numbers, list) else like.scalar))
        if like.shape is not None:
            text = f"dense<{text}>"
        suffix = "" if like.type == "i1" else f" : {static.type}"
        return self.cast(self.emit(f"arith.constant {text}{suffix}", static), like)

    def given(self, like: Value, numbers) -> Value:
        """These numbers, which the compiler may or may not see."""
        return (self.argument if self.chance(self.share_of_inputs) else self.constant)(
            like, numbers
        )

    def index(self, number: int) -> Value:
        return self.given(INDEX, number)

    def size(self, number: int) -> Value:
        """Only a program with run-time extents hides a size from the compiler."""
        is_hidden = self.extents is Extents.RUN_TIME and self.chance(0.7)
        return (self.argument if is_hidden else self.constant)(INDEX, number)

    def dim(self, x: Value, axis: int) -> Value:
        return self.emit(f"tensor.dim {x}, {self.constant(INDEX, axis)} : {x.type}", INDEX)

    def cast(self, x: Value, like: Value) -> Value:
        """To the same shape, with other dynamic axes."""
        if x.dynamic == like.dynamic:
            return x
        result = like.of(x.element)
        return self.emit(f"tensor.cast {x} : {x.type} to {result.type}", result)

    def sizes(self, like: Value) -> str:
        return join(self.size(like.shape[axis]) for axis in sorted(like.dynamic))

    def empty(self, like: Value) -> Value:
        return self.emit(f"tensor.empty({self.sizes(like)}) : {like.type}", like)

    def fill(self, like: Value, scalar: Value) -> Value:
        text = f"linalg.fill ins({typed(scalar)}) outs({typed(self.empty(like))}) -> {like.type}"
        return self.emit(text, like)

    def tensor(self, element: str, shape: Sequence[int]) -> Value:
        """A type with the program's kind of extents."""
        is_static = self.extents is Extents.STATIC
        return Value(element).shaped([(n, not is_static and self.chance(0.6)) for n in shape])

    def with_axis(self, x: Value, axis: int, extent: int) -> Value:
        """The type of `x` with one more axis."""
        return x.shaped([*x.axes[:axis], *self.tensor(x.element, [extent]).axes, *x.axes[axis:]])

    def input(self, like: Value) -> Value:
        if self.extents is not Extents.RUN_TIME or not like.dynamic:
            return self.argument(like)
        whole = self.argument(like.shaped([(n + is_open, False) for n, is_open in like.axes]))
        sizes = [self.argument(INDEX, n) if is_open else n for n, is_open in like.axes]
        window = f"[{join([0] * like.rank)}] [{join(sizes)}] [{join([1] * like.rank)}]"
        text = f"tensor.extract_slice {whole}{window} : {whole.type} to {like.type}"
        return self.emit(text, like)

    def make(self, like: Value) -> Value:
        """Any value of this type: an earlier one, an input or a constant."""
        earlier = [x for x in self.results if (x.element, x.shape) == (like.element, like.shape)]
        if earlier and self.chance(0.3):
            return self.cast(self.pick(*earlier), like)
        if self.chance(self.share_of_inputs):
            return self.input(like)
        if like.shape is not None and self.chance(0.3):
            return self.fill(like, self.make(like.scalar))
        if like.volume <= 24 and self.chance(0.5):
            return self.constant(like, self.data(like))
        # Folders look for these.
        return self.constant(like, self.pick(0, 1, -1, 2, *self.data(like.scalar)))
