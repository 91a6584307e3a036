"""Draws vector ops, between a transfer from a tensor and one back."""

import math
from dataclasses import dataclass, replace

from upstream.builder import Builder, draw
from upstream.casts import among
from upstream.tensors import with_rank
from upstream.values import FLOATS, INDEX, INTEGERS, Value, join, typed, types

FLOAT_KINDS = ("add", "add", "mul", "maximumf", "minimumf", "maxnumf", "minnumf")
INTEGER_KINDS = ("add", "mul", "minsi", "minui", "maxsi", "maxui", "and", "or", "xor")
MAX_LANES = 24


@dataclass(frozen=True)
class Vector(Value):
    @property
    def type(self) -> str:
        return super().type.replace("tensor", "vector")

    def like(self, shape) -> "Vector":
        return Vector(self.element, tuple(shape))

    def part(self, shape) -> Value:
        """What has no axis is a scalar."""
        return self.like(shape) if shape else self.scalar


def affine_map(rank: int, axes) -> str:
    results = join(0 if axis is None else f"d{axis}" for axis in axes)
    return f"affine_map<({join(f'd{axis}' for axis in range(rank))}) -> ({results})>"


def mask_of(b: Builder, shape) -> Value:
    like = Vector("i1", tuple(shape))
    if b.chance(0.5):
        return b.constant(like, [b.chance(0.7) for _ in range(like.volume)])
    ends = [b.index(b.random.randint(extent - 2, extent + 1)) for extent in shape]
    return b.emit(f"vector.create_mask {join(ends)} : {like.type}", like)


def masked(b: Builder, text: str, space, result: Value, chance: float = 0.3) -> Value:
    """The op of `text`, perhaps inside a `vector.mask`."""
    if space and b.chance(chance):
        mask = mask_of(b, space)
        text = f"vector.mask {mask} {{ {text} }} : {mask.type} -> {result.type}"
    return b.emit(text, result)


def transfer(b: Builder, x: Value, axes, lanes: Vector, head: str, padding: str = "") -> Value:
    """`axes` has the axis of `x` for each axis of the vector, or None for a broadcast."""
    starts = [b.pick(0, 0, b.random.randrange(extent)) for extent in x.shape]
    in_bounds = [
        axis is None or (starts[axis] + extent <= x.shape[axis] and b.chance(0.6))
        for axis, extent in zip(axes, lanes.shape, strict=True)
    ]
    space = [lanes.shape[axes.index(axis)] for axis in range(x.rank) if axis in axes]
    has_mask = space and b.chance(0.25)
    text = f"{head} {x}[{join(map(b.index, starts))}]{padding}"
    text += f", {mask_of(b, space)}" if has_mask else ""
    text += (
        f" {{in_bounds = {str(in_bounds).lower()}, permutation_map = {affine_map(x.rank, axes)}}}"
    )
    ends = (x, lanes) if padding else (lanes, x)
    text += f" : {types(ends)}"
    return masked(b, text, space, ends[1], 0 if has_mask else 0.25)


def read(b: Builder, x: Value, shape) -> Vector:
    axes = b.random.sample(
        [*range(x.rank), *[None] * max(len(shape) - x.rank, b.chance(0.2))], len(shape)
    )
    lanes = Vector(x.element, tuple(shape))
    return transfer(b, x, axes, lanes, "vector.transfer_read", f", {b.make(x.scalar)}")


def make(b: Builder, like: Value) -> Value:
    """Any vector or scalar of this type."""
    if like.shape is None:
        return b.make(like)
    source = b.make(b.tensor(like.element, like.shape))
    start = join([b.constant(INDEX, 0)] * like.rank)
    text = f"vector.transfer_read {source}[{start}], {b.make(like.scalar)}"
    return b.emit(f"{text} : {source.type}, {like.type}", like)


def write(b: Builder, lanes: Value) -> Value:
    if lanes.shape is None:
        lanes = broadcast_to(b, lanes, b.pick((), (2,)))
    rank = min(lanes.rank + b.chance(0.4), max(lanes.rank, 3))
    axes = b.random.sample(range(rank), lanes.rank)
    extents = dict(zip(axes, lanes.shape, strict=True))
    shape = [max(extents.get(axis, 1) + b.pick(-1, 0, 0, 1), 1) for axis in range(rank)]
    destination = b.make(b.tensor(lanes.element, shape))
    return transfer(b, destination, axes, lanes, f"vector.transfer_write {lanes},")


def read_any(b: Builder, x: Value) -> Vector:
    x = with_rank(b, among(b, x, (*FLOATS, *INTEGERS)), 1, 3)
    shape = b.shape(b.pick(1, 2, 2, 3))
    return read(b, x, shape if math.prod(shape) <= MAX_LANES else shape[1:])


def kind_of(b: Builder, x: Value) -> str:
    b.may_differ |= x.is_float
    return b.pick(*(FLOAT_KINDS if x.is_float else INTEGER_KINDS))


# Ops that move lanes.


def broadcast_to(b: Builder, x: Value, shape) -> Vector:
    y = Vector(x.element, tuple(shape))
    return b.emit(f"vector.broadcast {typed(x)} to {y.type}", y)


def broadcast(b: Builder, x: Vector) -> Vector:
    return broadcast_to(b, x, [*b.pick((), (2,)), *(2 if n == 1 else n for n in x.shape)])


def transpose(b: Builder, x: Vector) -> Vector:
    order = b.shuffled(range(x.rank))
    y = x.like(x.shape[axis] for axis in order)
    return b.emit(f"vector.transpose {x}, {order} : {x.type} to {y.type}", y)


def shape_cast(b: Builder, x: Vector) -> Vector:
    y = x.like(b.pick([x.volume], [1, x.volume], b.shuffled(x.shape)))
    return b.emit(f"vector.shape_cast {typed(x)} to {y.type}", y)


def move_part(b: Builder, x: Vector) -> Vector:
    depth = b.random.randint(1, x.rank)
    part = x.part(x.shape[depth:])

    def position() -> str:
        indices = (b.random.randrange(extent) for extent in x.shape[:depth])
        return join(b.index(index) if b.chance(0.5) else index for index in indices)

    part = b.emit(f"vector.extract {x}[{position()}] : {part.type} from {x.type}", part)
    y = make(b, x) if b.chance(0.5) else x
    return b.emit(f"vector.insert {part}, {y}[{position()}] : {part.type} into {x.type}", x)


def move_slice(b: Builder, x: Vector) -> Vector:
    sizes = [b.random.randint(1, extent) for extent in x.shape]

    def place() -> str:
        offsets = [b.random.randint(0, n - size) for n, size in zip(x.shape, sizes, strict=True)]
        return f"offsets = {offsets}, strides = {[1] * x.rank}"

    part = x.like(sizes)
    text = f"vector.extract_strided_slice {x} {{{place()}, sizes = {sizes}}}"
    part = b.emit(f"{text} : {x.type} to {part.type}", part)
    text = f"vector.insert_strided_slice {part}, {make(b, x)} {{{place()}}}"
    return b.emit(f"{text} : {part.type} into {x.type}", x)


def shuffle(b: Builder, x: Vector) -> Vector:
    other = make(b, x.like([b.pick(1, 2, x.shape[0]), *x.shape[1:]]))
    rows = b.random.choices(range(x.shape[0] + other.shape[0]), k=b.extent())
    return b.emit(
        f"vector.shuffle {x}, {other} {rows} : {x.type}, {other.type}",
        x.like([len(rows), *x.shape[1:]]),
    )


def interleave(b: Builder, x: Vector) -> Vector:
    y = x.like([*x.shape[:-1], 2 * x.shape[-1]])
    y = b.emit(f"vector.interleave {x}, {make(b, x)} : {x.type} -> {y.type}", y)
    return b.pick(y, *b.emit_all(f"vector.deinterleave {typed(y)} -> {x.type}", [x, x]))


def rebuild(b: Builder, x: Vector) -> Vector:
    lanes = b.emit_all(f"vector.to_elements {typed(x)}", [x.scalar] * x.volume)
    return b.emit(f"vector.from_elements {join(b.random.choices(lanes, k=x.volume))} : {x.type}", x)


def compute(b: Builder, x: Vector) -> Vector:
    if not x.is_float:
        return b.apply("arith.muli", x, make(b, x))
    b.may_differ = True
    if b.chance(0.5):
        return b.apply("math.sin", x)
    return b.apply("vector.fma", x, make(b, x), make(b, x), flags="")


MOVES = broadcast, transpose, shape_cast, move_part, move_slice, shuffle, interleave, rebuild


@draw(2.5)
def draw_vector_moves(b: Builder, x: Value) -> Value:
    lanes = read_any(b, x)
    for step in b.random.sample([*MOVES, compute], b.pick(0, 1, 2, 2)):
        lanes = step(b, lanes)
    return write(b, lanes)


# Ops that combine lanes.


def reduce(b: Builder, x: Vector) -> Value:
    if x.rank == 1 and b.chance(0.7):
        start = f", {b.make(x.scalar)}" if b.chance(0.5) else ""
        text = f"vector.reduction <{kind_of(b, x)}>, {x}{start} : {x.type} into {x.element}"
        # Without a start, a mask that holds no lane would give an infinity.
        return masked(b, text, x.shape if start or not b.is_smooth else (), x.scalar)
    dropped = sorted(b.random.sample(range(x.rank), b.random.randint(1, x.rank)))
    y = make(b, x.part([n for axis, n in enumerate(x.shape) if axis not in dropped]))
    text = f"vector.multi_reduction <{kind_of(b, x)}>, {x}, {y} {dropped} : {x.type} to {y.type}"
    return masked(b, text, x.shape, y)


def contract(b: Builder, x: Vector) -> Value:
    """The first loop is reduced. Each other axis of `x` is reduced, shared or its own."""
    space = [*b.shuffled(x.shape), *b.shape(b.pick(0, 1))]
    unused, own = list(range(x.rank)), []
    for extent in x.shape:
        own.append(next(loop for loop in unused if space[loop] == extent))
        unused.remove(own[-1])
    roles = ["reduced", *(b.pick("reduced", "shared", "own") for _ in own[1:]), "other"]
    right = b.shuffled(loop for loop in range(len(space)) if roles[loop] != "own")
    kept = b.shuffled(loop for loop in range(len(space)) if roles[loop] != "reduced")
    wide = {"f16": "f32", "bf16": "f32", "i8": "i32"}.get(x.element, x.element)
    y = make(b, replace(x, element=b.pick(x.element, wide)).part([space[loop] for loop in kept]))
    other = make(b, x.like(space[loop] for loop in right))
    maps = join(affine_map(len(space), loops) for loops in (own, right, kept))
    kinds = join('"parallel"' if loop in kept else '"reduction"' for loop in range(len(space)))
    kind = b.pick("add", kind_of(b, x))
    text = f"{{indexing_maps = [{maps}], iterator_types = [{kinds}], kind = #vector.kind<{kind}>}}"
    text = f"vector.contract {text} {x}, {other}, {y} : {x.type}, {other.type} into {y.type}"
    return masked(b, text, space, y)


def outer_product(b: Builder, x: Vector) -> Value:
    x = b.emit(f"vector.shape_cast {typed(x)} to {x.like([x.volume]).type}", x.like([x.volume]))
    other = make(b, x.part(b.pick((), (2,), (3,))))
    y = make(b, x.like([x.volume, *(other.shape or ())]))
    text = f"vector.outerproduct {x}, {other}, {y} {{kind = #vector.kind<{kind_of(b, x)}>}}"
    return masked(b, f"{text} : {x.type}, {other.type}", y.shape, y)


def scan(b: Builder, x: Vector) -> Value:
    axis = b.random.randrange(x.rank)
    start = make(b, x.like(x.shape[:axis] + x.shape[axis + 1 :]))
    text = f"{{inclusive = {b.pick('true', 'false')}, reduction_dim = {axis}}}"
    text = f"vector.scan <{kind_of(b, x)}>, {x}, {start} {text} : {x.type}, {start.type}"
    return b.pick(*b.emit_all(text, [x, start]))


@draw(2.5)
def draw_vector_sum(b: Builder, x: Value) -> Value:
    step = b.pick(reduce, reduce, contract, contract, outer_product, scan)
    return write(b, step(b, read_any(b, x)))


@draw(0.8, keeps_shape=True)
def draw_vector_gather(b: Builder, x: Value) -> Value:
    """Gathers lanes of `x` and scatters them back, to places that may repeat."""
    if not x.rank or x.element == "i1":
        return x
    lanes = Vector(x.element, b.pick((3,), (2, 2)))

    def operands(last: Value) -> str:
        places = replace(lanes, element="i32")
        places = b.constant(places, b.random.choices(range(x.volume), k=lanes.volume))
        start, mask = join([b.index(0)] * x.rank), mask_of(b, lanes.shape)
        return f"{x}[{start}][{places}], {mask}, {last} : {types([x, places, mask, last])}"

    lanes = b.emit(f"vector.gather {operands(make(b, lanes))} into {lanes.type}", lanes)
    return b.emit(f"vector.scatter {operands(lanes)} -> {x.type}", x)
