"""Functions of each element. Their operands broadcast as NumPy's do."""

import math
from typing import Any

import numpy as np

from topos._src.core import trees
from topos._src.core.eager import operation
from topos._src.core.extents import is_dynamic, is_size, larger, smaller, to_size
from topos._src.core.host import BOOL, I32, DType, is_float
from topos._src.core.names import export_array_functions
from topos._src.core.tracer import Adaptation, Array, ArrayLike, Tracer
from topos._src.core.tracing import checked, lift, record
from topos._src.core.trees import Tree
from topos._src.numpy.ops import compare, powf
from topos._src.numpy.promotion import (
    Operand,
    adopt,
    align,
    arithmetic_dtype,
    broadcast_shapes,
    cast,
    common_dtype,
    default_dtype,
    expand,
    is_untyped,
    to_float,
    to_operand,
    widen,
)

# Up to this, a whole exponent is a few multiplications, which are faster and closer than powf.
_LARGEST_UNROLLED_EXPONENT = 8


def _arithmetic(op: str, *operands: Tracer) -> Tracer:
    dtype = operands[0].dtype
    if dtype == BOOL:
        raise TypeError(f"{op}: booleans cannot be negated or subtracted; use `~`, `^` or .astype")
    wide = arithmetic_dtype(dtype)
    return cast(record(op, *(cast(operand, wide) for operand in operands)), dtype)


@operation
def add(a: ArrayLike, b: ArrayLike) -> Array:
    """`a + b`."""
    a, b = align("add", a, b)
    return logical_or(a, b) if a.dtype == BOOL else _arithmetic("add", a, b)


@operation
def subtract(a: ArrayLike, b: ArrayLike) -> Array:
    """`a - b`."""
    return _arithmetic("sub", *align("subtract", a, b))


@operation
def multiply(a: ArrayLike, b: ArrayLike) -> Array:
    """`a * b`."""
    a, b = align("multiply", a, b)
    return logical_and(a, b) if a.dtype == BOOL else _arithmetic("mul", a, b)


@operation
def divide(a: ArrayLike, b: ArrayLike) -> Array:
    """`a / b`. Integers become float32."""
    return record("div", *align("divide", a, b, floating=True))


@operation
def negative(x: ArrayLike) -> Array:
    """`-x`."""
    return _arithmetic("neg", lift(x))


@operation
def square(x: ArrayLike) -> Array:
    """`x * x`."""
    return multiply(x, x)


def _power_of_operands(a: Operand, b: Operand) -> Array:
    if is_float(common_dtype("power", [a, b])):
        return powf(a, b)
    a, b = align("power", a, b)
    dtype = I32 if a.dtype == BOOL else a.dtype
    wide = arithmetic_dtype(dtype)
    exponent = cast(b, wide)
    if b.dtype.kind == "i":
        message = "an integer was raised to a negative power; make the base a float"
        exponent = checked(exponent, (b >= 0).all(), message)
    elif b.dtype.kind == "u":
        # The upper half is negative in `wide`. Powers that wrap repeat within a quarter of it.
        quarter = 2 ** (8 * wide.itemsize - 2)
        exponent = lift(where(exponent < 0, exponent % quarter + quarter, exponent))
    return cast(record("math.ipowi", cast(a, wide), exponent), dtype)


@operation
def power(a: ArrayLike, b: ArrayLike) -> Array:
    """`a ** b`. A small whole exponent that is a Python number is multiplied out.

    The power of two integers is an integer. A negative exponent makes it float32 if it is a Python
    number, and is otherwise an error.
    """
    if not isinstance(b, int | float | np.integer) or not math.isfinite(b) or b != int(b):
        return _power_of_operands(to_operand(a), to_operand(b))
    base, exponent = align("power", a, b)[0], int(b)
    if exponent < 0 or (is_float(base.dtype) and not 0 < exponent <= _LARGEST_UNROLLED_EXPONENT):
        return powf(a, b)
    # 16-bit floats would be rounded after each product.
    if exponent > 2 and is_float(base.dtype) and base.dtype.itemsize == 2:
        return powf(a, b)
    result = base if exponent else align("power", 1, base)[0]
    for bit in f"{exponent:b}"[1:]:
        result = result * result * base if bit == "1" else result * result
    return result


@operation
def floor(x: ArrayLike) -> Array:
    """The largest whole number that is not above `x`. Its gradient is 0."""
    x = record("detach", x)
    return record("math.floor", x) if is_float(x.dtype) else x


@operation
def ceil(x: ArrayLike) -> Array:
    """The least whole number that is not below `x`. Its gradient is 0."""
    x = record("detach", x)
    return record("math.ceil", x) if is_float(x.dtype) else x


def _division(name: str, a: ArrayLike, b: ArrayLike) -> Tracer:
    a, b = align(name, a, b)
    if a.dtype == BOOL:
        raise TypeError(f"{name}: booleans cannot be divided; convert one with .astype")
    return record(f"numpy.{name}", a, b)


@operation
def floor_divide(a: ArrayLike, b: ArrayLike) -> Array:
    """`a // b`, rounded down from the exact quotient. For integers, dividing by 0 gives 0."""
    return _division("floor_divide", a, b)


@operation
def remainder(a: ArrayLike, b: ArrayLike) -> Array:
    """`a % b`, which has the sign of `b`; 0 for an integer `b` of 0."""
    return _division("remainder", a, b)


def _are_sizes(a: ArrayLike, b: ArrayLike) -> bool:
    """Whether the larger and the smaller should be fit for a shape, be its axes dynamic or not."""
    return type(a) is type(b) is int or (is_dynamic(a, b) and is_size(a) and is_size(b))


def _as_result(size: Any) -> Any:
    return size if is_dynamic(size) else np.int64(size)


@operation
def maximum(a: ArrayLike, b: ArrayLike) -> Array:
    """The larger, or NaN if either is. At a tie, the gradient goes to `a`."""
    if _are_sizes(a, b):
        return _as_result(larger(to_size(a), to_size(b)))  # type: ignore[no-any-return]
    a, b = align("maximum", a, b)
    return record("maximum", a, b) if is_float(a.dtype) else where(a >= b, a, b)


@operation
def minimum(a: ArrayLike, b: ArrayLike) -> Array:
    """The smaller, or NaN if either is. At a tie, the gradient goes to `a`."""
    if _are_sizes(a, b):
        return _as_result(smaller(to_size(a), to_size(b)))  # type: ignore[no-any-return]
    a, b = align("minimum", a, b)
    return -record("maximum", -a, -b) if is_float(a.dtype) else where(a <= b, a, b)


@operation
def clip(x: ArrayLike, min: ArrayLike | None = None, max: ArrayLike | None = None) -> Array:
    """`x`, kept between `min` and `max`."""
    if min is not None:
        x = maximum(x, min)
    return lift(x) if max is None else minimum(x, max)


@operation
def abs(x: ArrayLike) -> Array:
    """The absolute value. Its slope at 0 is 1."""
    x = lift(x)
    # Adding 0 turns -0 into +0.
    return x if x.dtype == BOOL else where(x >= 0, x + 0, -x)


@operation
def sign(x: ArrayLike) -> Array:
    """-1, 0 or 1, and NaN for NaN. Its gradient is 0."""
    x = record("detach", x)
    if x.dtype.kind in "ub":
        return cast(x != 0, x.dtype)
    return where(x > 0, 1, where(x < 0, -1, x + 0))


@operation
def exp(x: ArrayLike) -> Array:
    """e to the power `x`."""
    return record("map", to_float(x), kind="exp")


@operation
def log(x: ArrayLike) -> Array:
    """The natural logarithm."""
    return record("map", to_float(x), kind="ln")


@operation
def sqrt(x: ArrayLike) -> Array:
    """The square root."""
    return record("map", to_float(x), kind="sqrt")


@operation
def tanh(x: ArrayLike) -> Array:
    """The hyperbolic tangent."""
    return record("map", to_float(x), kind="tanh")


@operation
def sin(x: ArrayLike) -> Array:
    """The sine."""
    return record("map", to_float(x), kind="sin")


@operation
def cos(x: ArrayLike) -> Array:
    """The cosine."""
    return record("map", to_float(x), kind="cos")


@operation
def tan(x: ArrayLike) -> Array:
    """The tangent."""
    return record("math.tan", to_float(x))


@operation
def log1p(x: ArrayLike) -> Array:
    """`log(1 + x)`, accurate near 0."""
    return record("map", to_float(x), kind="log1p")


@operation
def expm1(x: ArrayLike) -> Array:
    """`exp(x) - 1`, accurate near 0."""
    return record("map", to_float(x), kind="expm1")


@operation
def logaddexp(a: ArrayLike, b: ArrayLike) -> Array:
    """`log(exp(a) + exp(b))`, without overflow."""
    a, b = align("logaddexp", a, b, floating=True)
    high, low = (widen(lift(where(a >= b, *pair))) for pair in ((a, b), (b, a)))
    gap = where((a == b) & ~isfinite(a), 0, low - high)
    return cast(high + log1p(exp(gap)), a.dtype)


@operation
def erf(x: ArrayLike) -> Array:
    """The error function."""
    return record("map", to_float(x), kind="erf")


def equal(a: ArrayLike, b: ArrayLike) -> Array:
    """`a == b`."""
    return compare("eq", a, b)


def not_equal(a: ArrayLike, b: ArrayLike) -> Array:
    """`a != b`."""
    return compare("ne", a, b)


def less(a: ArrayLike, b: ArrayLike) -> Array:
    """`a < b`."""
    return compare("lt", a, b)


def less_equal(a: ArrayLike, b: ArrayLike) -> Array:
    """`a <= b`."""
    return compare("le", a, b)


def greater(a: ArrayLike, b: ArrayLike) -> Array:
    """`a > b`."""
    return compare("gt", a, b)


def greater_equal(a: ArrayLike, b: ArrayLike) -> Array:
    """`a >= b`."""
    return compare("ge", a, b)


def isnan(x: ArrayLike) -> Array:
    """Whether `x` is NaN."""
    return not_equal(x, x)


@operation
def isfinite(x: ArrayLike) -> Array:
    """Whether `x` is neither NaN nor infinite."""
    return abs(to_float(x)) < math.inf


def _truth(x: ArrayLike) -> Tracer:
    return cast(lift(x), BOOL)


@operation
def logical_and(a: ArrayLike, b: ArrayLike) -> Array:
    """Whether both are true."""
    return where(a, _truth(b), False)


@operation
def logical_or(a: ArrayLike, b: ArrayLike) -> Array:
    """Whether either is true."""
    return where(a, True, _truth(b))


@operation
def logical_xor(a: ArrayLike, b: ArrayLike) -> Array:
    """Whether just one is true."""
    return _truth(a) != _truth(b)


@operation
def logical_not(x: ArrayLike) -> Array:
    """Whether `x` is false."""
    return where(x, False, True)


def _is_rounded(choice: Operand) -> bool:
    """Whether float32 may not hold a choice of `where`."""
    if isinstance(choice, Tracer):
        return choice.adaptation.is_rounded if choice.adaptation else choice.dtype.itemsize == 8
    with np.errstate(over="ignore"):
        return not np.array_equal(np.float32(choice), np.float64(choice), equal_nan=True)


@operation
def where(condition: ArrayLike, a: ArrayLike, b: ArrayLike) -> Array:
    """`a` where `condition` is not 0, and `b` elsewhere. The gradient follows the choice.

    A choice between two floats that are not arrays takes the float type of the array that it meets.
    """
    mask = lift(condition)
    choices = [to_operand(a), to_operand(b)]

    def choose(dtype: DType) -> Tracer:
        on_true, on_false = (adopt(choice, dtype) for choice in choices)
        shape = broadcast_shapes("where", mask.shape, on_true.shape, on_false.shape)
        return record("where", *(expand(value, shape) for value in (mask, on_true, on_false)))

    dtype = common_dtype("where", choices)
    if mask.weak or not all(map(is_untyped, choices)):
        return choose(dtype)
    result = choose(default_dtype(dtype.type(0)))
    if is_float(dtype):
        result.adaptation = Adaptation(choose, any(map(_is_rounded, choices)))
    return result


@operation
def stop_gradient(x: Tree) -> Tree:
    """`x`, an array or a tree of them, with no gradient flowing through it."""
    return trees.map(lambda leaf: record("detach", leaf), x)


export_array_functions(globals())
