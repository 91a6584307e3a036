"""Functions of each element. At a kink, each has the slope that PyTorch gives it."""

import math
import operator
from collections.abc import Callable
from typing import Any

import torch

from topos._src.core.host import BOOL, F32, is_float
from topos._src.core.tracer import Array, ArrayLike, Tracer
from topos._src.core.tracing import checked
from topos._src.nn import functions
from topos._src.numpy import bits, elementwise as ew
from topos._src.numpy.ops import compare
from topos._src.torch.rules.registry import Call, rule, to
from topos._src.torch.tensors import DTYPES
from topos._src.translation import formulas
from topos._src.translation.formulas import apply_math, detach


def _define(names: str, function: Callable[..., ArrayLike]) -> None:
    """For ops whose operands all take the type that the result is computed in."""

    def apply(call: Call, *operands: ArrayLike) -> ArrayLike:
        return function(*map(call.widen, operands))

    rule(*names.split(), *(f"prims::{name}" for name in names.split()))(apply)


def _maximum(a: Tracer, b: Tracer) -> Array:
    return formulas.share_ties(ew.maximum(a, b), a, b)


def _minimum(a: Tracer, b: Tracer) -> Array:
    return formulas.share_ties(ew.minimum(a, b), a, b)


def _sign(x: Tracer) -> Array:
    return ew.where(x != x, 0, ew.sign(x)) if is_float(x.dtype) else ew.sign(x)


def _check_divisor(b: Tracer) -> Tracer:
    return b if is_float(b.dtype) else checked(b, (b != 0).all(), "ZeroDivisionError")


def _floor_divide(a: Tracer, b: Tracer) -> Array:
    return detach(a) // _check_divisor(detach(b))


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
    "logaddexp",
]:
    _define(_name, getattr(ew, _name))
for _name in (*formulas.MATH, "log2", "log10", "atan2"):
    _define(_name, lambda *operands, name=_name: apply_math(name, *operands))
for _name in ("and", "or", "xor"):
    _define(f"bitwise_{_name}", getattr(bits, f"bitwise_{_name}"))
_define("mul", operator.mul)
_define("fma", lambda a, b, c: apply_math("fma", a, b, c))
_define("neg", operator.neg)
_define("reciprocal", lambda x: 1 / x)
_define("abs", lambda x: ew.where(x == 0, 0, abs(x)) if is_float(x.dtype) else abs(x))
_define("sign sgn", _sign)
_define("trunc", formulas.truncate)
_define("round.default", lambda x: apply_math("roundeven", detach(x)) if is_float(x.dtype) else x)
_define("erfinv", formulas.invert_erf)
_define("lgamma", formulas.log_gamma)
_define("digamma", formulas.digamma)
_define(
    "copysign",
    lambda a, b: ew.where(
        a == 0, detach(apply_math("copysign", a, b)), apply_math("copysign", a, detach(b))
    ),
)
_define("maximum", _maximum)
_define("minimum", _minimum)
_define("fmax", lambda a, b: ew.where((a >= b) | (b != b), a, b))
_define("fmin", lambda a, b: ew.where((a <= b) | (b != b), a, b))
_define("fmod", lambda a, b: formulas.find_rest(a, _check_divisor(b)))
_define("remainder", lambda a, b: a % _check_divisor(b))
_define("floor_divide", _floor_divide)
_define("bitwise_not", bits.invert)
_define("bitwise_left_shift __lshift__", bits.left_shift)
_define("bitwise_right_shift __rshift__", bits.right_shift)
_define("logical_and", ew.logical_and)
_define("logical_or", ew.logical_or)
_define("logical_xor", ew.logical_xor)
_define("logical_not", ew.logical_not)
_define("relu", functions.relu)
_define("sigmoid", functions.sigmoid)
_define("silu", functions.silu)
_define("mish", lambda x: x * ew.tanh(functions.softplus(x)))
_define("leaky_relu", lambda x, slope: ew.where(x > 0, x, x * slope))
_define("hardtanh", lambda x, low, high: ew.where(x <= low, low, ew.where(x >= high, high, x)))
_define("threshold", lambda x, limit, value: ew.where(x <= limit, value, x))
_define("hardsigmoid", lambda x: ew.where(x <= -3, 0, ew.where(x >= 3, 1, (x + 3) / 6)))
_define("hardswish", lambda x: ew.where(x <= -3, 0, ew.where(x >= 3, x, x * (x + 3) / 6)))
_define(
    "softplus",
    lambda x, beta, top: ew.where(x * beta > top, x, functions.softplus(x * beta) / beta),
)
_define("lerp", lambda a, b, w: ew.where(abs(w) < 0.5, a + w * (b - a), b - (b - a) * (1 - w)))


@rule("log_sigmoid_forward")
def _log_sigmoid(call: Call, x: Tracer) -> list[Any]:
    x = call.widen(x)
    return [-functions.softplus(-x), lambda: ew.exp(-abs(x))]


@rule("elu")
def _elu(call: Call, x: Tracer, alpha: float, scale: float, input_scale: float) -> Array:
    x = call.widen(x)
    return ew.where(x > 0, x * scale, ew.expm1(x * input_scale) * (alpha * scale))


@rule("gelu")
def _gelu(call: Call, x: Tracer, *, approximate: Any = "none") -> Array:
    return functions.gelu(x, approximate)


def _scale(call: Call, x: ArrayLike, factor: ArrayLike) -> Tracer:
    is_one = isinstance(factor, int | float) and factor == 1
    return call.widen(x) if is_one else call.widen(x) * call.widen(factor)


@rule("add", "prims::add")
def _add(call: Call, a: ArrayLike, b: ArrayLike, alpha: ArrayLike = 1) -> Array:
    return call.widen(a) + _scale(call, b, alpha)


@rule("sub", "prims::sub")
def _subtract(call: Call, a: ArrayLike, b: ArrayLike, alpha: ArrayLike = 1) -> Array:
    return call.widen(a) - _scale(call, b, alpha)


@rule("rsub")
def _subtract_from(call: Call, a: ArrayLike, b: ArrayLike, alpha: ArrayLike = 1) -> Array:
    return _subtract(call, b, a, alpha)


@rule("addcmul")
def _add_product(call: Call, x: Tracer, a: Tracer, b: Tracer, *, value: ArrayLike = 1) -> Array:
    return call.widen(x) + _scale(call, a, value) * call.widen(b)


@rule("addcdiv")
def _add_quotient(call: Call, x: Tracer, a: Tracer, b: Tracer, *, value: ArrayLike = 1) -> Array:
    return call.widen(x) + _scale(call, a, value) / call.widen(b)


@rule("div", "prims::div")
def _divide(call: Call, a: ArrayLike, b: ArrayLike, *, rounding_mode: str | None = None) -> Array:
    a, b = call.widen(a), call.widen(b)
    if rounding_mode == "floor":
        return _floor_divide(a, b)
    if not is_float(a.dtype):
        return formulas.divide_towards_zero(a, _check_divisor(b))
    return formulas.truncate(to(a / b, call.dtype)) if rounding_mode else a / b


@rule("pow", "prims::pow")
def _power(call: Call, a: ArrayLike, b: ArrayLike) -> Array:
    a = call.widen(a)
    if isinstance(b, int | float) and is_float(a.dtype):
        if abs(b) == 0.5:
            return ew.sqrt(a) if b > 0 else apply_math("rsqrt", a)
        return 1 / ew.power(a, -b) if b in (-1, -2) else ew.power(a, b)
    b = call.widen(b)
    if is_float(a.dtype) or a.dtype.kind != "i":
        return ew.power(a, b)
    # The reciprocal of an integer is 0, unless that is 1 or -1.
    return ew.where((b < 0) & (abs(a) != 1), 0, ew.power(a, ew.where(b < 0, b % 2, b)))


@rule("clamp")
def _clamp(call: Call, x: Tracer, low: ArrayLike | None, high: ArrayLike | None) -> Array:
    x = call.widen(x)
    return ew.clip(x, *(None if bound is None else call.widen(bound) for bound in (low, high)))


rule("clamp_min")(lambda call, x, low: _clamp(call, x, low, None))
rule("clamp_max")(lambda call, x, high: _clamp(call, x, None, high))


@rule("where.self", "prims::where")
def _where(call: Call, condition: Tracer, a: ArrayLike, b: ArrayLike) -> Array:
    return ew.where(condition, to(a, call.dtype), to(b, call.dtype))


rule("masked_fill")(lambda call, x, mask, value: _where(call, mask, value, x))


def _compare(call: Call, a: ArrayLike, b: ArrayLike) -> Array:
    models = [call.get_model(0), call.get_model(1)]
    plain = [
        0.0 if isinstance(x, torch.SymFloat) else 0 if isinstance(x, torch.SymInt) else x
        for x in models
    ]
    dtype = DTYPES[torch.result_type(*plain)]
    return compare(call.node.target.overloadpacket.__name__, to(a, dtype), to(b, dtype))


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    rule(_name, f"prims::{_name}")(_compare)
rule("isnan")(lambda call, x: ew.isnan(x))
rule("isinf")(lambda call, x: abs(x if is_float(x.dtype) else to(x, F32)) == math.inf)


@rule("signbit", "prims::signbit")
def _signbit(call: Call, x: Tracer) -> Array:
    if not is_float(x.dtype):
        return x < 0
    return apply_math("copysign", to(1, x.dtype), detach(x)) < 0


@rule("_assert_async")
def _assert(
    call: Call, x: Tracer, message: str = "Expected Tensor with single nonzero value"
) -> None:
    checked(x, to(x, BOOL).reshape(()), message)


@rule("_assert_tensor_metadata")
def _assert_metadata(call: Call, *facts: object) -> None:
    """The capture has checked them."""
