"""Draws functions that are smooth and finite, though their parts are not, and long sums."""

from upstream.builder import Builder, draw
from upstream.casts import among
from upstream.control import count_to, loop
from upstream.generics import dims, generic, pointwise
from upstream.named import broadcast, softmax
from upstream.tensors import Window, extract, gather, insert, splat
from upstream.values import FLOATS, INDEX, Value

# Where exp overflows.
FAR = {"f16": 12, "bf16": 100, "f32": 100, "f64": 800}


def guarded(b: Builder, x: Value) -> Value:
    """A function that is selected only where it is finite."""
    if b.chance(0.35):
        y = b.apply(f"math.{b.pick('exp', 'expm1', 'cosh')}", x)
        y = b.apply(f"math.{b.pick('log1p', 'asinh')}", b.apply("math.absf", y))
        return b.select(b.compare("ogt", b.apply("math.absf", x), b.constant(x, 4)), x, y)
    op = b.pick("math.sqrt", "math.rsqrt", "math.log", "math.log2", "math.powf", "arith.divf")
    operands = {"math.powf": [x, b.constant(x, 0.5)], "arith.divf": [b.constant(x, 1), x]}
    y = b.apply(op, *operands.get(op, [x]))
    return b.select(b.compare("ogt", x, b.constant(x, 0.25)), y, b.pick(x, b.constant(x, 0)))


def saturating(b: Builder, x: Value) -> Value:
    """A function that has a limit where its inner part overflows."""
    y = b.apply(f"math.{b.pick('exp', 'exp', 'cosh')}", b.pick(x, b.apply("arith.negf", x)))
    if b.chance(0.3):
        return b.apply(f"math.{b.pick('tanh', 'atan', 'erf')}", y)
    one = b.constant(x, 1)
    return b.apply("arith.divf", b.pick(one, one, x), b.apply("arith.addf", one, y))


@draw(2, keeps_shape=True, has_regions=True)
def draw_extreme_points(b: Builder, x: Value) -> Value:
    x, b.may_differ = among(b, x, FLOATS), True
    far, function = FAR[x.element], b.pick(guarded, saturating)
    points = b.argument(x, b.random.choices([far, -far, 0, -1, 0.75, 2], k=x.volume))
    y = function(b, points) if b.chance(0.5) else pointwise(b, points, lambda p: function(b, p))
    return b.apply("arith.addf", x, b.apply("arith.mulf", y, b.constant(x, 1 / 16)))


def spread_by_loop(b: Builder, x: Value, like: Value) -> Value:
    """The loop uses a value from outside on every trip."""
    scalar = extract(b, x, [b.constant(INDEX, 0)])

    def compute(counter: Value, y: Value) -> list[Value]:
        term = scalar if b.chance(0.5) else extract(b, x, [b.constant(INDEX, 0)])
        return [insert(b, term, y, [counter])]

    return loop(b, count_to(b, like.volume), [b.constant(like, 0)], compute)[0]


def spread_by_generic(b: Builder, x: Value, like: Value) -> Value:
    def compute(y: Value, _: Value) -> list[Value]:
        return [y if b.chance(0.5) else extract(b, x, [b.constant(INDEX, 0)])]

    return generic(b, [True], [(x, ["0"])], [(b.empty(like), dims([0]))], compute)[0]


def draw_long_sum(b: Builder) -> Value:
    """An op with a sum that its text does not show: in its meaning, or in its gradient. The sum
    is longer than a 16-bit float can count."""
    element = b.element()
    count = b.random.randint(600, 900) * (6 if element == "f16" else 1)
    like, x = b.tensor(element, [count]), b.argument(Value(element, (1,)))
    return b.pick(
        lambda: softmax(b, b.input(like), 0),
        lambda: broadcast(b, x, b.pick(0, 1), count),
        lambda: splat(b, b.argument(x.scalar), like),
        lambda: b.fill(like, b.argument(x.scalar)),
        lambda: Window.of(b, x, [(0, count, 0)]).read(b, x),
        lambda: gather(b, x, [0], [[0]] * count),
        lambda: spread_by_loop(b, x, like),
        lambda: spread_by_generic(b, x, like),
    )()
