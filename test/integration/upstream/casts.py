"""Draws conversions between element types, and chains of them."""

from upstream.builder import Builder, draw
from upstream.values import FLOATS, INTEGERS, Value, width

ROUNDING_MODES = ("to_nearest_even", "downward", "upward", "toward_zero", "to_nearest_away")


def overflow_flags(b: Builder) -> str:
    return b.pick("", "", " overflow<nsw>", " overflow<nuw>", " overflow<nsw, nuw>")


def convert(b: Builder, x: Value, element: str) -> Value:
    """By any op that leads there, or by two if none does."""
    source, flags = x.element, ""
    if source == element:
        return x
    if {source, element} == {"f16", "bf16"}:
        return convert(b, convert(b, x, "f32"), element)
    is_wider = width(element) > width(source)
    if "index" in (source, element):
        if x.is_float or element in FLOATS:
            return convert(b, convert(b, x, b.pick("i32", "i64")), element)
        op = b.pick("index_cast", "index_castui")
    elif x.is_float and element in FLOATS:
        op, flags = "extf" if is_wider else "truncf", b.float_flags()
        if not is_wider and b.chance(0.5):
            flags = f" {b.pick(*ROUNDING_MODES)}{flags}"
    elif x.is_float:
        op = b.pick("fptosi", "fptoui")
    elif element in FLOATS:
        op = b.pick("sitofp", "uitofp")
    else:
        op, flags = (b.pick("extsi", "extui"), "") if is_wider else ("trunci", overflow_flags(b))
    result = x.of(element)
    return b.emit(f"arith.{op} {x}{flags} : {x.type} to {result.type}", result)


def among(b: Builder, x: Value, elements) -> Value:
    return x if x.element in elements else convert(b, x, b.element(elements))


def conform(b: Builder, x: Value, like: Value) -> Value:
    """Gives `x` the type of `like`, whose shape it has."""
    return b.cast(convert(b, x, like.element), like)


def transform(b: Builder, x: Value) -> Value:
    """Any step, whose result then has the type of `x`."""
    return conform(b, b.step(x, keeps_shape=True), x)


def without_nans(b: Builder, x: Value) -> Value:
    """The engines need not agree on the sign or the payload of a NaN."""
    return b.select(b.compare("uno", x, x), b.constant(x, 1), x)


def from_counter(b: Builder, counter: Value, element: str) -> Value:
    """A number that depends on a loop's counter, and is small if it has to be."""
    if b.is_smooth:
        counter = b.apply("arith.remui", counter, b.constant(counter, 3))
    return convert(b, counter, element)


@draw(5, takes_scalars=True)
def draw_casts(b: Builder, x: Value) -> Value:
    y = x
    for _ in range(b.pick(1, 1, 2, 3)):
        y = convert(b, y, b.element())
    return convert(b, y, x.element) if b.chance(0.4) else y


@draw(1.5, is_smooth=False, takes_scalars=True)
def draw_integer_round_trip(b: Builder, x: Value) -> Value:
    x = convert(b, x, b.pick("index", "index", "i64", "i32"))
    x = b.apply("arith.xori", x, b.make(x))
    return convert(b, convert(b, x, b.element(b.pick(INTEGERS, FLOATS))), x.element)


@draw(1, is_smooth=False, takes_scalars=True)
def draw_bitcast(b: Builder, x: Value) -> Value:
    x = among(b, x, (*FLOATS, "i16", "i32", "i64"))
    others = [e for e in (*FLOATS, "i16", "i32", "i64") if width(e) == width(x.element)]
    result = x.of(b.pick(*others))
    x = without_nans(b, x) if x.is_float else x
    y = b.emit(f"arith.bitcast {x} : {x.type} to {result.type}", result)
    return without_nans(b, y) if y.is_float else y
