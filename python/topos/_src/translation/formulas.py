"""Functions of each element that PyTorch and JAX have, and Topos's own NumPy does not."""

import functools
import math
import operator
from collections.abc import Sequence

from topos._src.core.host import F64, is_float
from topos._src.core.tracer import Array, Tracer
from topos._src.core.tracing import lift, record
from topos._src.numpy import elementwise as ew
from topos._src.numpy.promotion import align, cast

# Ops of the math dialect, which have these names in both frameworks.
MATH = ("acos", "acosh", "asin", "asinh", "atan", "atanh", "cosh", "sinh", "erfc", "exp2", "rsqrt")


def apply_math(name: str, *operands: Tracer) -> Tracer:
    return record(f"math.{name}", *align(name, *operands))


def detach(x: Tracer) -> Tracer:
    return record("detach", x)


def share_ties(chosen: Array, a: Tracer, b: Tracer) -> Array:
    """`chosen`, which is `a` or `b`. Where those are equal, each gets half of the gradient."""
    if not is_float(a.dtype):
        return chosen
    return ew.where(a - b == 0, a + 0.5 * (b - a), chosen)


def truncate(x: Tracer) -> Tracer:
    return apply_math("trunc", detach(x)) if is_float(x.dtype) else x


def find_rest(a: Tracer, b: Tracer) -> Array:
    """C's `fmod` or `%`, which has the sign of `a`. For integers, `b` is not 0."""
    if is_float(a.dtype):
        return record("arith.remf", *align("fmod", a, b))
    rest = a % b
    return ew.where((rest != 0) & ((a < 0) != (b < 0)), rest - b, rest)


def divide_towards_zero(a: Tracer, b: Tracer) -> Array:
    """Of integers."""
    quotient = a // b
    return ew.where((a % b != 0) & ((a < 0) != (b < 0)), quotient + 1, quotient)


def invert_erf(y: Tracer) -> Tracer:
    """Halley's method, from a closed form that has three digits. Each step triples them."""
    wide = cast(y, F64)
    size = lift(ew.where(wide >= 0, wide, -wide))
    logarithm = ew.log1p(-detach(size)) + ew.log1p(detach(size))
    middle = 2 / (math.pi * 0.147) + logarithm / 2
    x = lift(ew.sqrt(-logarithm / 0.147 / (ew.sqrt(middle * middle - logarithm / 0.147) + middle)))
    for _ in range(3 if y.dtype == F64 else 2):
        # Near 1, the error function has lost the digits that its complement keeps.
        miss = ew.where(size < 0.5, ew.erf(x) - size, (1 - size) - apply_math("erfc", x))
        x = x - miss / (2 / math.sqrt(math.pi) * ew.exp(-x * x) + x * miss)
    x = lift(ew.where(size == 1, math.inf, x))
    return cast(lift(ew.where(wide >= 0, x, -x)), y.dtype)


# Stirling's series has all the digits of a float64 from this argument on.
_STIRLING_FROM = 10
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)


def _sum_series(z: Array, divisors: Sequence[float]) -> Array:
    """The sum over k from 1 of B(2k) / (z ** (2k - 2) * divisors[k - 1])."""
    total: Array = lift(0.0)
    for number, divisor in reversed(list(zip(_BERNOULLI, divisors, strict=True))):
        total = total / (z * z) + number / divisor
    return total


def _reflect(x: Tracer) -> tuple[Tracer, Tracer]:
    """An argument of at least 0 that has the value or its mirror image, and the angle of `x`."""
    wide = cast(x, F64)
    angle = math.pi * (wide - apply_math("roundeven", detach(wide)))
    return lift(ew.where(wide < 0, 1 - wide, wide)), angle


def log_gamma(x: Tracer) -> Tracer:
    z, angle = _reflect(x)
    is_small = z < _STIRLING_FROM
    shifted = lift(ew.where(is_small, z + _STIRLING_FROM, z))
    product: Tracer = functools.reduce(operator.mul, (z + step for step in range(_STIRLING_FROM)))
    skipped = lift(ew.where(is_small, product, 1))
    tail = _sum_series(shifted, [2 * k * (2 * k - 1) for k in range(1, 9)]) / shifted
    value = (shifted - 0.5) * ew.log(shifted) - shifted + math.log(2 * math.pi) / 2 + tail
    value = value - ew.log(skipped)
    # Rounding would miss the two zeros.
    value = value - ew.where((z == 1) | (z == 2), detach(lift(value)), 0)
    reflected = math.log(math.pi) - ew.log(abs(lift(ew.sin(angle)))) - value
    finite = ew.where(x < 0, reflected, value)
    return cast(lift(ew.where(abs(x) == math.inf, math.inf, finite)), x.dtype)


def digamma(x: Tracer) -> Tracer:
    z, angle = _reflect(x)
    shifted = z + _STIRLING_FROM
    tail = _sum_series(shifted, range(2, 18, 2)) / (shifted * shifted)
    value = (
        ew.log(shifted)
        - 0.5 / shifted
        - tail
        - sum(1 / (z + step) for step in range(1, _STIRLING_FROM))
        - 1 / z
    )
    mirrored = ew.where(angle == 0, math.nan, value - math.pi / ew.tan(angle))
    return cast(lift(ew.where(x < 0, mirrored, value)), x.dtype)
