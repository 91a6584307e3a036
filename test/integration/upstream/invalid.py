"""Draws ops that verify, but are an error if they are reached."""

from dataclasses import replace

from upstream.builder import Builder, draw
from upstream.casts import convert
from upstream.control import branch, count_to, loop
from upstream.elementwise import DIVISIONS, combine
from upstream.generics import pointwise
from upstream.named import named
from upstream.tensors import Window, concat, extract, gather, insert, pad, position, with_rank
from upstream.values import INDEX, INTEGERS, Value, join, width
from upstream.vectors import Vector

# Follows the first line of the op that must fail.
MARK = "// invalid"


def marked(b: Builder, result: Value) -> Value:
    """Marks the op that was written last."""
    first, separator, rest = b.lines[-1].partition("\n")
    b.lines[-1] = f"{first} {MARK}{separator}{rest}"
    return result


def outside(b: Builder, extent: int) -> int:
    return b.pick(-1, extent, extent, extent + 3, 2**32, 2**40, -(2**62))


def position_outside(b: Builder, x: Value) -> list[Value]:
    at, axis = position(b, x), b.random.randrange(x.rank)
    at[axis] = b.index(outside(b, x.shape[axis]))
    return at


def forget_shape(b: Builder, x: Value) -> Value:
    """So that the verifier cannot tell."""
    return b.cast(x, x.shaped([(extent, True) for extent in x.shape]))


def window_outside(b: Builder, x: Value) -> Window:
    ranges, axis = [(0, extent, 1) for extent in x.shape], b.random.randrange(x.rank)
    n = x.shape[axis]
    ranges[axis] = b.pick((0, n + 1, 1), (1, n, 1), (n, 1, 1), (0, 2, n), (0, 2, -1), (0, 3, 2**62))
    return Window.of(b, x, ranges)


def longer(b: Builder, x: Value) -> Value:
    """Of the type of `x`, whose last axis is dynamic, but not of its shape."""
    return b.input(replace(x, shape=(*x.shape[:-1], x.shape[-1] + 1)))


def extract_outside(b: Builder, x: Value) -> Value:
    return marked(b, extract(b, x, position_outside(b, x)))


def insert_outside(b: Builder, x: Value) -> Value:
    return marked(b, insert(b, b.make(x.scalar), x, position_outside(b, x)))


def extract_outside_in_body(b: Builder, x: Value) -> Value:
    def compute(y: Value) -> Value:
        at = [b.emit(f"linalg.index {axis} : index", INDEX) for axis in range(x.rank)]
        at[-1] = b.apply("arith.addi", at[-1], b.index(b.pick(-1, 1, 2**32)))
        return combine(b, y, marked(b, extract(b, x, at)))

    return pointwise(b, x, compute)


def slice_outside(b: Builder, x: Value) -> Value:
    x = forget_shape(b, x)
    return marked(b, window_outside(b, x).read(b, x))


def insert_slice_outside(b: Builder, x: Value) -> Value:
    x = forget_shape(b, x)
    window = window_outside(b, x)
    return marked(b, window.write(b, b.make(window.part), x))


def gather_outside(b: Builder, x: Value) -> Value:
    return marked(b, gather(b, x, [0], [[0], [b.pick(-1, x.shape[0], 1000)]]))


def transfer_outside(b: Builder, x: Value) -> Value:
    """It claims to be in bounds. A mask, if there is one, holds the lane that is not."""
    x, lanes = forget_shape(b, x), Vector(x.element, (x.shape[-1],))
    at = [*position(b, x)[:-1], b.index(b.pick(-1, 1, 2**40))]
    mask = f", {b.constant(replace(lanes, element='i1'), 1)}" if b.chance(0.5) else ""
    text = f"vector.transfer_read {x}[{join(at)}], {b.make(x.scalar)}{mask} {{in_bounds = [true]}}"
    lanes = marked(b, b.emit(f"{text} : {x.type}, {lanes.type}", lanes))
    return b.emit(f"vector.extract {lanes}[0] : {x.element} from {lanes.type}", x.scalar)


def negative_pad(b: Builder, x: Value) -> Value:
    sides = ([0] * (x.rank - 1) + [amount] for amount in b.shuffled([-1, b.pick(1, 1, 2)]))
    return marked(b, pad(b, x, *sides))


def negative_size(b: Builder, x: Value) -> Value:
    result, scalar = x.shaped([(1, True)]), b.make(x.scalar)
    return marked(b, b.emit(f"tensor.splat {scalar}[{b.index(-2)}] : {result.type}", result))


def wrong_cast(b: Builder, x: Value) -> Value:
    return marked(b, b.cast(forget_shape(b, x), x.shaped([(n + 1, False) for n in x.shape])))


def unequal_extents(b: Builder, x: Value) -> Value:
    x = forget_shape(b, x)
    y = longer(b, x)
    if x.rank > 1 and b.chance(0.4):
        return marked(b, concat(b, [x, y], 0))
    return marked(b, combine(b, x, y) if b.chance(0.5) else named(b, "copy", [x], y))


def wrong_division(b: Builder, x: Value) -> Value:
    x, op = b.pick(x, x.scalar).of(b.pick(*INTEGERS)), b.pick(*DIVISIONS)
    dividend, divisor = 5, 0
    if op.endswith("divsi") and b.chance(0.4):
        dividend, divisor = -(2 ** (width(x.element) - 1)), -1
    operands = b.given(x, dividend), b.given(x, [3] * (x.volume - 1) + [divisor])
    return marked(b, b.apply(f"arith.{op}", *operands))


def wrong_step(b: Builder, x: Value) -> Value:
    bounds = [b.index(0), b.index(3), b.argument(INDEX, b.pick(0, -1))]
    return marked(b, loop(b, bounds, [x], lambda _, y: [combine(b, y, x)])[0])


INVALID_OPS = (
    extract_outside,
    insert_outside,
    extract_outside_in_body,
    slice_outside,
    insert_slice_outside,
    gather_outside,
    transfer_outside,
    negative_pad,
    negative_size,
    wrong_cast,
    unequal_extents,
    wrong_division,
    wrong_step,
)


def add_invalid_op(b: Builder, x: Value, add) -> Value:
    """Returns something of the type of `x`, which mostly depends on the op."""
    y = add(b, with_rank(b, x, 1))
    if b.chance(0.2):
        return x
    y = y if y.shape is None else extract(b, y, [b.constant(INDEX, 0)] * y.rank)
    return insert(b, convert(b, y, x.element), x, position(b, x))


@draw(2.5, keeps_shape=True, has_regions=True)
def draw_unreached(b: Builder, x: Value) -> Value:
    """An invalid op in a branch that is not taken, or in a loop with no trip."""

    def invalid(y: Value = x) -> Value:
        start = len(b.lines)
        y = add_invalid_op(b, y, b.pick(*INVALID_OPS, slice_outside, slice_outside))
        b.lines[start:] = [line.replace(f" {MARK}", "") for line in b.lines[start:]]
        return y

    if b.chance(0.25):
        return loop(b, count_to(b, 0), [x], lambda _, y: [invalid(y)])[0]
    if x.rank and b.chance(0.7):
        is_longer = b.compare("sgt", b.dim(x, 0), b.constant(INDEX, x.shape[0]))
        return branch(b, is_longer, x, invalid, lambda: x)
    return branch(b, b.given(Value("i1"), 1), x, lambda: x, invalid)
