"""Functions of each element, with XLA's results where C has none."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from topos._src.core.host import BOOL, F32, DType, bfloat16, is_float
from topos._src.core.tracer import Array, ArrayLike, Tracer
from topos._src.core.tracing import lift, record
from topos._src.jax.translate import rule, to_dtype
from topos._src.nn.functions import sigmoid
from topos._src.numpy import bits, elementwise as ew
from topos._src.numpy.ops import compare, powf
from topos._src.numpy.promotion import cast, widen
from topos._src.numpy.shapes import stack
from topos._src.translation import formulas
from topos._src.translation.formulas import apply_math


def _define(names: str, function: Callable[..., ArrayLike]) -> None:
    """Floats of 16 bits are computed in float32."""

    def apply(aval: Any, *operands: Tracer) -> ArrayLike:
        return function(*(widen(x) if is_float(x.dtype) else x for x in operands))

    rule(*names.split())(apply)


def _integer(kind: str, size: int) -> DType:
    return np.dtype(f"{kind}{size}")


def view_bits(x: Tracer, dtype: DType) -> Tracer:
    """`x` as another type of its width."""
    signed = _integer("i", dtype.itemsize)
    x = record("arith.bitcast", x, element_type=signed) if is_float(x.dtype) else cast(x, signed)
    return record("arith.bitcast", x, element_type=dtype) if is_float(dtype) else cast(x, dtype)


def _unsigned(x: Tracer) -> Tracer:
    return view_bits(x, _integer("u", x.dtype.itemsize))


def _divide(a: Tracer, b: Tracer) -> Array:
    if is_float(a.dtype):
        return a / b
    return ew.where(b == 0, ~(a * 0), formulas.divide_towards_zero(a, b))


def _find_rest(a: Tracer, b: Tracer) -> Array:
    return (
        formulas.find_rest(a, b)
        if is_float(a.dtype)
        else ew.where(b == 0, a, formulas.find_rest(a, b))
    )


def _count_ones(x: Tracer) -> Array:
    x = _unsigned(x)
    return sum(((x >> place) & 1 for place in range(1, 8 * x.dtype.itemsize)), x & 1)


def _count_leading_zeros(x: Tracer) -> Array:
    x = _unsigned(x)
    return sum(
        (cast(x >> place == 0, x.dtype) for place in range(1, 8 * x.dtype.itemsize)),
        cast(x == 0, x.dtype),
    )


for _name in [
    "exp",
    "expm1",
    "log",
    "log1p",
    "sqrt",
    "sin",
    "cos",
    "tan",
    "tanh",
    "erf",
    "floor",
    "ceil",
    "square",
]:
    _define(_name, getattr(ew, _name))
for _name in (*formulas.MATH, "cbrt", "atan2"):
    _define(_name, functools.partial(apply_math, _name))
_predicate: Any
for _predicate in ("eq", "ne", "lt", "le", "gt", "ge"):
    _define(_predicate, functools.partial(compare, _predicate))
_define("add add_any", operator.add)
_define("sub", operator.sub)
_define("neg", operator.neg)
_define("div", _divide)
_define("rem", _find_rest)
_define("max", ew.maximum)
_define("min", ew.minimum)
_define("clamp", lambda low, x, high: ew.clip(x, low, high))
_define("abs", lambda x: apply_math("absf", x) if is_float(x.dtype) else abs(x))
_define("sign", lambda x: ew.where(x == 0, x, ew.sign(x)))
_define("pow", lambda a, b: powf(a, cast(b, a.dtype)))
_define("logistic", sigmoid)
_define("is_finite", ew.isfinite)
_define("erf_inv", formulas.invert_erf)
_define("lgamma", formulas.log_gamma)
_define("digamma", lambda x: ew.where(x == 0, math.nan, formulas.digamma(x)))
_define("and", bits.bitwise_and)
_define("or", bits.bitwise_or)
_define("xor", bits.bitwise_xor)
_define("not", bits.invert)
_define("shift_left", bits.left_shift)
_define("shift_right_logical", lambda x, count: _unsigned(x) >> _unsigned(count))
_define(
    "shift_right_arithmetic",
    lambda *xs: operator.rshift(*(cast(x, _integer("i", x.dtype.itemsize)) for x in xs)),
)
_define("population_count", _count_ones)
_define("clz", _count_leading_zeros)


@rule("mul")
def _multiply(aval: Any, *operands: Tracer) -> Array:
    return ew.multiply(*(cast(x, aval.dtype) for x in operands))


@rule("integer_pow")
def _power(aval: Any, x: Tracer, *, y: int) -> Array:
    return ew.power(x, y) if y >= 0 else 1 / ew.power(widen(x), -y)


@rule("round")
def _round(aval: Any, x: Tracer, *, rounding_method: Any) -> Array:
    return apply_math(
        "roundeven" if rounding_method.name == "TO_NEAREST_EVEN" else "round", widen(x)
    )


@rule("select_n")
def _select(aval: Any, which: Tracer, *cases: Tracer) -> Array:
    chosen: Array = cases[0]
    for position, case in enumerate(cases[1:], 1):
        chosen = ew.where(which if which.dtype == BOOL else which >= position, case, chosen)
    return chosen


@rule(
    "convert_element_type",
    "stop_gradient",
    "copy",
    "name",
    "sharding_constraint",
    "reshard",
    "pvary",
    "stage",
)
def _same(aval: Any, x: Tracer, **hints: Any) -> Tracer:
    return x


@rule("device_put", "optimization_barrier")
def _all_the_same(avals: Any, *operands: Tracer, **hints: Any) -> tuple[Tracer, ...]:
    return operands


@rule("bitcast_convert_type")
def _bitcast(aval: Any, x: Tracer) -> Tracer:
    """The parts of a wider element lie along a last axis, the lowest first."""
    dtype, words = to_dtype(aval.dtype), _unsigned(x)
    unsigned = _integer("u", dtype.itemsize)
    if dtype.itemsize < x.dtype.itemsize:
        shifts = range(0, 8 * x.dtype.itemsize, 8 * dtype.itemsize)
        words = lift(stack([cast(words >> shift, unsigned) for shift in shifts], -1))
    elif dtype.itemsize > x.dtype.itemsize:
        shifts = range(0, 8 * dtype.itemsize, 8 * x.dtype.itemsize)
        parts = (cast(words[..., at], unsigned) << shift for at, shift in enumerate(shifts))
        words = functools.reduce(operator.or_, parts)
    return view_bits(words, dtype)


@rule("nextafter")
def _step_towards(aval: Any, x: Tracer, target: Tracer) -> Array:
    words = view_bits(x, _integer("i", x.dtype.itemsize))
    moved = view_bits(lift(ew.where((x < target) == (x > 0), words + 1, words - 1)), x.dtype)
    least = float(ml_dtypes.finfo(x.dtype).smallest_subnormal)
    moved = lift(ew.where(x == 0, ew.sign(target) * least, moved))
    return ew.where(x == target, target, ew.where(ew.isnan(x) | ew.isnan(target), math.nan, moved))


@rule("reduce_precision")
def _round_to(aval: Any, x: Tracer, *, exponent_bits: int, mantissa_bits: int) -> Tracer:
    own = ml_dtypes.finfo(x.dtype)
    if exponent_bits >= own.nexp and mantissa_bits >= own.nmant:
        return x
    if x.dtype == F32 and (exponent_bits, mantissa_bits) == (8, 7):
        return cast(x, bfloat16)
    raise NotImplementedError("another precision than that of bfloat16")


def _rank(x: Tracer) -> Array:
    """Integers in the order of `sort`, in which zeros are equal, and NaN comes last."""
    if not is_float(x.dtype):
        return x
    words = view_bits(lift(abs(widen(x))), _integer("i", max(x.dtype.itemsize, 4)))
    return ew.where(x != x, np.iinfo(words.dtype).max, ew.where(x < 0, -words, words))


for _name in ("eq", "lt", "le"):
    rule(f"{_name}_to")(lambda aval, a, b, name=_name: compare(name, _rank(a), _rank(b)))
