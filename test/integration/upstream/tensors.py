"""Draws the ops of the tensor dialect."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from upstream.builder import Builder, draw
from upstream.casts import convert, from_counter, transform
from upstream.elementwise import combine
from upstream.values import INDEX, INTEGERS, Value, join, parameters, types

MAX_RANK = 4


def entry(b: Builder, number: int, is_size: bool = False) -> Value | int:
    """In a list that mixes literals and operands."""
    if b.chance(0.65):
        return number
    return b.size(number) if is_size else b.index(number)


def position(b: Builder, x: Value) -> list[Value]:
    return [b.index(b.random.randrange(extent)) for extent in x.shape]


def wrapped_position(b: Builder, x: Value, counters: Sequence[Value]) -> list[Value]:
    """A position that follows some of the counters, and wraps around."""
    return [b.apply("arith.remui", b.pick(*counters), b.constant(INDEX, n)) for n in x.shape]


def extract(b: Builder, x: Value, at: Sequence[Value]) -> Value:
    return b.emit(f"tensor.extract {x}[{join(at)}] : {x.type}", x.scalar)


def insert(b: Builder, scalar: Value, x: Value, at: Sequence[Value]) -> Value:
    return b.emit(f"tensor.insert {scalar} into {x}[{join(at)}] : {x.type}", x)


def splat(b: Builder, scalar: Value, like: Value) -> Value:
    like = like.of(scalar.element)
    sizes = f"[{b.sizes(like)}]" if like.dynamic else ""
    return b.emit(f"tensor.splat {scalar}{sizes} : {like.type}", like)


def reshape(b: Builder, x: Value, shape: Sequence[int]) -> Value:
    result, extents = b.tensor(x.element, shape), Value(b.pick("index", "i32"), (len(shape),))
    extents = b.given(extents, list(shape)) if result.dynamic else b.constant(extents, list(shape))
    text = f"tensor.reshape {x}({extents}) : ({types([x, extents])}) -> {result.type}"
    return b.emit(text, result)


def collapse(b: Builder, x: Value) -> Value:
    """Merges two axes."""
    at = b.random.randrange(x.rank - 1)
    groups = [[axis] for axis in range(x.rank)]
    groups[at : at + 2] = [[at, at + 1]]
    axes = [(math.prod(x.shape[a] for a in g), not x.dynamic.isdisjoint(g)) for g in groups]
    result = x.shaped(axes)
    return b.emit(f"tensor.collapse_shape {x} {groups} : {x.type} into {result.type}", result)


def expand(b: Builder, x: Value) -> Value:
    """Adds an axis."""
    groups, axes = [], [(1, False)]
    if x.rank:
        at, axes = b.random.randrange(x.rank), x.axes
        extent, is_dynamic = axes[at]
        factor = b.pick(*(n for n in range(1, extent + 1) if extent % n == 0))
        axes[at : at + 1] = b.shuffled([(factor, False), (extent // factor, is_dynamic)])
        groups = [[axis + (axis > at)] for axis in range(x.rank)]
        groups[at].append(at + 1)
    result = x.shaped(axes)
    sizes = join(b.size(extent) if is_dynamic else extent for extent, is_dynamic in axes)
    text = f"tensor.expand_shape {x} {groups} output_shape [{sizes}] : {x.type} into {result.type}"
    return b.emit(text, result)


def with_rank(b: Builder, x: Value, least: int, most: int = MAX_RANK) -> Value:
    while not least <= x.rank <= most:
        x = expand(b, x) if x.rank < least else collapse(b, x)
    return x


@dataclass
class Window:
    """The offsets, sizes and strides of a slice, and the slice's type."""

    text: str
    part: Value

    @staticmethod
    def of(b: Builder, x: Value, ranges: Sequence[tuple[int, int, int]]) -> "Window":
        """From an offset, a size and a stride for each axis. Unit axes may be dropped."""
        offsets, sizes, strides, axes = [], [], [], []
        for axis, (offset, size, stride) in enumerate(ranges):
            is_whole = size == x.shape[axis] and axis in x.dynamic and b.chance(0.6)
            offsets.append(entry(b, offset))
            sizes.append(b.dim(x, axis) if is_whole else entry(b, size, is_size=True))
            strides.append(entry(b, stride))
            if sizes[-1] != 1 or b.chance(0.5):
                axes.append((max(size, 0), sizes[-1] != size))
        return Window(f"[{join(offsets)}] [{join(sizes)}] [{join(strides)}]", x.shaped(axes))

    def read(self, b: Builder, x: Value) -> Value:
        text = f"tensor.extract_slice {x}{self.text} : {x.type} to {self.part.type}"
        return b.emit(text, self.part)

    def write(self, b: Builder, part: Value, x: Value) -> Value:
        text = f"tensor.insert_slice {part} into {x}{self.text} : {part.type} into {x.type}"
        return b.emit(text, x)


def draw_range(b: Builder, extent: int, may_repeat: bool) -> tuple[int, int, int]:
    if extent <= 8 and b.chance(0.35):
        return 0, extent, 1
    stride = b.pick(1, 1, 1, 2, 3, -1, -2, 0)
    most = (extent - 1) // abs(stride) + 1 if stride else 4 if may_repeat else 1
    size = b.pick(1, min(most, 5), b.random.randint(1, min(most, 5)))
    span = (size - 1) * abs(stride)
    return b.random.randrange(extent - span) + (span if stride < 0 else 0), size, stride


def draw_window(b: Builder, x: Value, may_repeat: bool = False) -> Window:
    return Window.of(b, x, [draw_range(b, extent, may_repeat) for extent in x.shape])


def pad(b: Builder, x: Value, low: Sequence[int], high: Sequence[int]) -> Value:
    def amount(number: int) -> Value | int:
        # The differentiator refuses a negative literal, even where it is not reached.
        return b.size(number) if number < 0 and b.is_smooth else entry(b, number, is_size=True)

    lows, highs = ([amount(number) for number in side] for side in (low, high))
    axes = [
        (extent + low[at] + high[at], is_dynamic or (lows[at], highs[at]) != (low[at], high[at]))
        for at, (extent, is_dynamic) in enumerate(x.axes)
    ]
    result, filler = x.shaped(axes), b.make(x.scalar)
    counters = [b.name(INDEX) for _ in x.shape]
    with b.block(f"^bb0({parameters(counters)}):") as body:
        if b.chance(0.3):
            filler = combine(b, filler, from_counter(b, b.pick(*counters), x.element))
        b.end("tensor.yield", filler)
    head = f"tensor.pad {x}{b.pick('', '', ' nofold')} low[{join(lows)}] high[{join(highs)}]"
    return b.emit(f"{head} {body} : {x.type} to {result.type}", result)


def concat(b: Builder, parts: Sequence[Value], axis: int) -> Value:
    axes = [(n, all(at in y.dynamic for y in parts)) for at, n in enumerate(parts[0].shape)]
    axes[axis] = sum(y.shape[axis] for y in parts), any(axis in y.dynamic for y in parts)
    result = parts[0].shaped(axes)
    text = f"tensor.concat dim({axis}) {join(parts)} : ({types(parts)}) -> {result.type}"
    return b.emit(text, result)


def gather(b: Builder, x: Value, axes: Sequence[int], rows: Sequence[Sequence[int]]) -> Value:
    like = Value(b.pick(*INTEGERS[1:]), (len(rows), len(axes)))
    indices = b.given(like, [index for row in rows for index in row])
    kept = [(1, False) if at in axes else axis for at, axis in enumerate(x.axes)]
    if x.rank == MAX_RANK or b.chance(0.5):
        kept = [axis for at, axis in enumerate(kept) if at not in axes]
    result = x.shaped([(len(rows), False), *kept])
    head = f"tensor.gather {x}[{indices}] gather_dims({list(axes)})"
    return b.emit(f"{head} : ({types([x, indices])}) -> {result.type}", result)


@draw(6)
def draw_slice(b: Builder, x: Value) -> Value:
    x = with_rank(b, x, b.pick(1, 2, 3))
    return draw_window(b, x, may_repeat=True).read(b, x)


@draw(2)
def draw_insert_slice(b: Builder, x: Value) -> Value:
    """Into a larger tensor, which may have further axes."""
    axes = x.axes
    for _ in range(b.random.randint(not x.rank, min(2, MAX_RANK - x.rank))):
        axes.insert(b.random.randint(0, len(axes)), (1, False))
    shape, offsets, strides = [], [], []
    for extent, _ in axes:
        stride, before = b.pick(1, 1, 1, 2, -1), b.pick(0, 0, 1)
        span = (extent - 1) * abs(stride)
        shape.append(before + span + b.pick(1, 1, 2))
        offsets.append(entry(b, before + (span if stride < 0 else 0)))
        strides.append(entry(b, stride))
    sizes = [b.size(extent) if is_dynamic else extent for extent, is_dynamic in axes]
    window = Window(f"[{join(offsets)}] [{join(sizes)}] [{join(strides)}]", x)
    return window.write(b, x, b.make(b.tensor(x.element, shape)))


@draw(2.5, keeps_shape=True)
def draw_update(b: Builder, x: Value) -> Value:
    window = draw_window(b, x)
    part = transform(b, window.read(b, x)) if b.chance(0.6) else b.make(window.part)
    return window.write(b, part, x)


@draw(0.5)
def draw_empty_slice(b: Builder, x: Value) -> Value:
    x = with_rank(b, x, 1)
    axis = b.random.randrange(x.rank)
    # It reaches nothing, so its offset need not be inside.
    offsets = [b.index(b.pick(0, n, n + 3)) if at == axis else 0 for at, n in enumerate(x.shape)]
    sizes = [b.size(0) if at == axis else n for at, n in enumerate(x.shape)]
    part = x.shaped([(0, True) if at == axis else (n, False) for at, n in enumerate(x.shape)])
    window = Window(f"[{join(offsets)}] [{join(sizes)}] [{join([1] * x.rank)}]", part)
    part = window.read(b, x)
    return window.write(b, part, x) if b.chance(0.5) else concat(b, b.shuffled([x, part]), axis)


@draw(2, keeps_shape=True)
def draw_element_update(b: Builder, x: Value) -> Value:
    return insert(b, transform(b, extract(b, x, position(b, x))), x, position(b, x))


@draw(2)
def draw_from_scalars(b: Builder, x: Value) -> Value:
    """Scalar code, which no kernel holds."""
    scalars = [b.step(extract(b, x, position(b, x)))]
    for _ in range(b.pick(0, 1, 2)):
        scalars.append(b.step(scalars[-1]))
    scalars = [convert(b, y, scalars[-1].element) for y in scalars]
    if len(scalars) == 1:
        return splat(b, scalars[0], b.tensor(x.element, b.shape(b.pick(0, 1, 2))))
    result = Value(scalars[0].element, (len(scalars),))
    return b.emit(f"tensor.from_elements {join(scalars)} : {result.type}", result)


@draw(2)
def draw_pad(b: Builder, x: Value) -> Value:
    x = with_rank(b, x, 1)
    return pad(b, x, *([b.pick(0, 0, 1, 2) for _ in x.shape] for _ in range(2)))


@draw(1.5)
def draw_concat(b: Builder, x: Value) -> Value:
    x = with_rank(b, x, 1)
    axis, parts = b.random.randrange(x.rank), [x]
    for _ in range(b.pick(0, 1, 1, 2)):
        shape = [b.extent() if at == axis else n for at, n in enumerate(x.shape)]
        parts.append(x if b.chance(0.2) else b.make(b.tensor(x.element, shape)))
    return concat(b, b.shuffled(parts), axis)


@draw(2.5)
def draw_reshapes(b: Builder, x: Value) -> Value:
    for _ in range(b.pick(1, 2, 3)):
        if b.chance(0.25):
            x = reshape(b, x, b.shuffled(x.shape or [1]))
        elif x.rank == MAX_RANK or (x.rank > 1 and b.chance(0.5)):
            x = collapse(b, x)
        else:
            x = expand(b, x)
    return x


@draw(0.7, keeps_shape=True)
def draw_shape_cast(b: Builder, x: Value) -> Value:
    return b.cast(x, x.shaped([(extent, b.chance(0.5)) for extent in x.shape]))


@draw(1.2)
def draw_gather(b: Builder, x: Value) -> Value:
    x = with_rank(b, x, 1)
    axes = sorted(b.random.sample(range(x.rank), b.random.randint(1, x.rank)))
    rows = [[b.random.randrange(x.shape[axis]) for axis in axes] for _ in range(b.extent())]
    return gather(b, x, axes, rows)
