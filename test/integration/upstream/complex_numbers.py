"""Draws complex arithmetic, on numbers that are made of two real tensors."""

from upstream.builder import Builder, draw
from upstream.casts import convert
from upstream.elementwise import bounded, positive
from upstream.generics import pointwise
from upstream.values import Value

# These round alike in both engines, whatever their operands.
EXACT = {"neg": 1, "conj": 1, "add": 2, "sub": 2, "mul": 2}
# These are smooth right of the imaginary axis, and near the real one.
FUNCTIONS = {
    **dict.fromkeys(["exp", "log", "log1p", "sqrt", "rsqrt", "sign"], 1),
    **dict.fromkeys(["sin", "cos", "tanh"], 1),
    **dict.fromkeys(["div", "pow"], 2),
}


def compute(b: Builder, x: Value) -> Value:
    number = Value(f"complex<{x.element}>")

    def join_parts(real: Value, imaginary: Value) -> Value:
        if b.is_smooth:
            real, imaginary = positive(b, bounded(b, real)), bounded(b, imaginary)
        return b.emit(f"complex.create {real}, {imaginary} : {number.type}", number)

    op, arity = b.pick(*EXACT.items(), *(FUNCTIONS.items() if b.is_smooth else ()))
    operands = [join_parts(*b.shuffled([x, b.make(x)])) for _ in range(arity)]
    z = b.apply(f"complex.{op}", *operands)
    parts = ["re", "im", *(["abs"] if b.is_smooth else [])]
    if b.is_smooth and op in ("add", "conj", "sqrt", "sign"):
        parts.append("angle")
    b.may_differ = True
    return b.emit(f"complex.{b.pick(*parts)} {z} : {z.type}", x)


@draw(2, takes_scalars=True, has_regions=True)
def draw_complex(b: Builder, x: Value) -> Value:
    x = x if x.element == "f32" else convert(b, x, "f64")
    return compute(b, x) if x.shape is None else pointwise(b, x, lambda y: compute(b, y))
