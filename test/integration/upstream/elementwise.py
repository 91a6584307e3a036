"""Draws the ops of arith and math, on scalars and on tensors."""

from upstream.builder import Builder, draw
from upstream.casts import among, convert, overflow_flags, without_nans
from upstream.values import FLOATS, INTEGERS, Value, width


def anywhere(b: Builder, x: Value) -> Value:
    return x


def bounded(b: Builder, x: Value) -> Value:
    """In a smooth program, within (-1, 1)."""
    if not b.is_smooth:
        return x
    return b.apply("arith.mulf", b.apply("math.sin", x), b.constant(x, 0.75))


def positive(b: Builder, x: Value) -> Value:
    """In a smooth program, above 1."""
    if not b.is_smooth:
        return x
    return b.apply("arith.addf", b.apply("arith.mulf", x, x), b.constant(x, 1.25))


def not_nan(b: Builder, x: Value) -> Value:
    return x if b.is_smooth else without_nans(b, x)


def table(dialect: str, names: str, *domains) -> dict:
    return {f"{dialect}.{name}": domains for name in names.split()}


# What each op's operands pass through. These have the same bits in `fast`.
ROUNDED_ONCE = {
    **table("arith", "addf subf mulf maximumf minimumf maxnumf minnumf", anywhere, anywhere),
    **table("arith", "divf remf", anywhere, positive),
    **table("arith", "negf", anywhere),
    **table("math", "absf ceil floor round roundeven trunc", anywhere),
    **table("math", "sqrt", positive),
    **table("math", "copysign", anywhere, not_nan),
    **table("math", "fma", anywhere, anywhere, anywhere),
}
APPROXIMATED = {
    **table("math", "sin cos tanh atan asinh erf erfc", anywhere),
    **table("math", "exp exp2 expm1 sinh cosh tan asin acos atanh", bounded),
    **table("math", "log log2 log10 log1p rsqrt cbrt acosh", positive),
    **table("math", "atan2", anywhere, positive),
    **table("math", "powf", positive, bounded),
}
FLOAT_PREDICATES = "oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true false"
INTEGER_PREDICATES = "eq ne slt sle sgt sge ult ule ugt uge"
CLASSIFICATIONS = ("isnan", "isinf", "isfinite", "isnormal")
DIVISIONS = ("divsi", "divui", "remsi", "remui", "ceildivsi", "ceildivui", "floordivsi")


def partner(b: Builder, x: Value) -> Value:
    return x if b.chance(0.15) else b.make(x)


def apply_from(b: Builder, ops: dict, x: Value) -> Value:
    x = among(b, x, FLOATS)
    op, domains = b.pick(*ops.items())
    operands = b.shuffled([x, *(partner(b, x) for _ in domains[1:])])
    return b.apply(op, *(domain(b, y) for domain, y in zip(domains, operands, strict=True)))


def combine(b: Builder, x: Value, y: Value) -> Value:
    """Something of the type of `x` that depends on both."""
    y = b.cast(convert(b, y, x.element), x)
    ops = ("addf", "subf", "mulf", "mulf") if x.is_float else ("addi", "subi", "muli", "xori")
    return b.apply(f"arith.{b.pick(*ops)}", x, y)


def condition_on(b: Builder, x: Value) -> Value:
    if x.is_float and b.chance(0.25):
        return b.emit(f"math.{b.pick(*CLASSIFICATIONS)} {x} : {x.type}", x.of("i1"))
    predicates = FLOAT_PREDICATES if x.is_float else INTEGER_PREDICATES
    return b.compare(b.pick(*predicates.split()), x, partner(b, x))


def integer_flags(b: Builder, op: str) -> str:
    if op in ("addi", "subi", "muli", "shli"):
        return overflow_flags(b)
    return b.pick("", " exact") if op in ("divsi", "divui", "shrsi", "shrui") else ""


@draw(4, takes_scalars=True)
def draw_float_arithmetic(b: Builder, x: Value) -> Value:
    return apply_from(b, ROUNDED_ONCE, x)


@draw(3, takes_scalars=True)
def draw_math(b: Builder, x: Value) -> Value:
    b.may_differ = True
    return apply_from(b, APPROXIMATED, x)


@draw(1.5, takes_scalars=True)
def draw_polynomial(b: Builder, x: Value) -> Value:
    """A chain that fast-math flags would allow to be regrouped."""
    terms = [x, b.make(x)]
    for _ in range(b.pick(2, 3, 4)):
        x = combine(b, x, b.pick(*terms))
    return x


@draw(0.3, takes_scalars=True)
def draw_sincos(b: Builder, x: Value) -> Value:
    x, b.may_differ = among(b, x, FLOATS), True
    return combine(b, *b.emit_all(f"math.sincos {x}{b.float_flags()} : {x.type}", [x, x]))


@draw(0.4, takes_scalars=True)
def draw_clamp(b: Builder, x: Value) -> Value:
    x = among(b, x, FLOATS)
    low, high = (b.given(x, sign * b.random.uniform(0.1, 1)) for sign in (-1, 1))
    return b.emit(f"math.clampf {x} to [{low}, {high}]{b.float_flags()} : {x.type}", x)


@draw(1, takes_scalars=True)
def draw_fpowi(b: Builder, x: Value) -> Value:
    x, b.may_differ = among(b, x, FLOATS), True
    power = x.of(b.pick(*INTEGERS))
    if b.is_smooth:
        power = b.given(power, n := b.random.randint(-2, 3))
        x = positive(b, x) if n < 0 else x
    else:
        power = b.make(power)
    return b.emit(f"math.fpowi {x}, {power}{b.float_flags()} : {x.type}, {power.type}", x)


@draw(2.5, takes_scalars=True)
def draw_select(b: Builder, x: Value) -> Value:
    condition = condition_on(b, x if b.chance(0.8) else b.make(x.scalar))
    if not b.is_smooth and condition.shape == x.shape and b.chance(0.3):
        return condition
    return b.select(condition, *b.shuffled([x, b.make(x)]))


@draw(3, is_smooth=False, takes_scalars=True)
def draw_integer_arithmetic(b: Builder, x: Value) -> Value:
    x = among(b, x, ("i1", *INTEGERS))
    ops = ("addi", "subi", "muli", "andi", "ori", "xori", "maxsi", "maxui", "minsi", "minui")
    for op in b.random.choices(ops, k=b.pick(1, 2)):
        x = b.apply(f"arith.{op}", *b.shuffled([x, partner(b, x)]), flags=integer_flags(b, op))
    return x


@draw(1, is_smooth=False, takes_scalars=True)
def draw_bit_op(b: Builder, x: Value) -> Value:
    x = among(b, x, INTEGERS)
    op = b.pick("absi", "ctlz", "cttz", "ctpop", "ipowi")
    powers = [b.given(x, b.random.randrange(70))] if op == "ipowi" else []
    return b.apply(f"math.{op}", x, *powers)


@draw(0.7, is_smooth=False, takes_scalars=True)
def draw_extended(b: Builder, x: Value) -> Value:
    x = among(b, x, INTEGERS)
    op = b.pick("addui", "mulsi", "mului")
    high, suffix = (x.of("i1"), f", {x.of('i1').type}") if op == "addui" else (x, "")
    text = f"arith.{op}_extended {x}, {partner(b, x)} : {x.type}{suffix}"
    return combine(b, *b.emit_all(text, [x, high]))


@draw(1.5, is_smooth=False, takes_scalars=True)
def draw_shift(b: Builder, x: Value) -> Value:
    x = among(b, x, INTEGERS)
    for op in b.random.choices(("shli", "shrsi", "shrui"), k=b.pick(1, 2)):
        bits = width(x.element)
        amount = b.given(x, b.pick(0, bits - 1, bits, -1, *b.random.sample(range(bits), 3)))
        amount = amount if b.chance(0.7) else b.make(x)
        x = b.apply(f"arith.{op}", x, amount, flags=integer_flags(b, op))
    return x


@draw(2, is_smooth=False, takes_scalars=True)
def draw_division(b: Builder, x: Value) -> Value:
    x, op = among(b, x, INTEGERS), b.pick(*DIVISIONS)
    least = -(2 ** (width(x.element) - 1))
    divisor = b.make(x)
    fails = b.compare("eq", divisor, b.constant(x, 0))
    if op.endswith("divsi"):
        ends = (b.compare("eq", y, b.constant(x, n)) for y, n in ((x, least), (divisor, -1)))
        fails = b.apply("arith.ori", fails, b.apply("arith.andi", *ends))
    if x.shape is None and b.chance(0.5):
        with b.block() as divide:
            b.end("scf.yield", b.apply(f"arith.{op}", x, divisor))
        return b.emit(f"scf.if {fails} -> {x.type} {{ scf.yield {x} : {x.type} }} else {divide}", x)
    if b.chance(0.4):
        divisor = b.constant(x, b.pick(1, 2, 3, 7, 8, -2, -5, least, -least - 1))
    else:
        divisor = b.select(fails, b.constant(x, 3), divisor)
    return b.apply(f"arith.{op}", x, divisor, flags=integer_flags(b, op))
