"""Ops that combine or order the entries along axes, and products."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from topos._src.core.host import F64, I64, is_float
from topos._src.core.tracer import Array, Tracer
from topos._src.core.tracing import lift
from topos._src.numpy import elementwise as ew, order, reductions
from topos._src.numpy.indexing import take_along_axis
from topos._src.numpy.promotion import widen
from topos._src.torch.rules.registry import Call, at_least_vector, rule, to

Axes = int | Sequence[int] | None


def _reduce(function: Callable[..., Array], x: Tracer, axes: Axes) -> Tracer:
    """To PyTorch, an empty list means all axes."""
    return lift(function(at_least_vector(x), None if axes in ([], ()) else axes))


def _define(names: str, function: Callable[..., Array], converts: bool = True) -> None:
    def apply(call: Call, x: Tracer, axes: Axes = None, keepdim: bool = False) -> Tracer:
        return _reduce(function, call.widen(to(x, call.dtype)) if converts else x, axes)

    rule(*names.split())(apply)


_define("sum prims::sum", reductions.sum)
_define("mean", reductions.mean)
_define("prod prims::prod", order.prod)
_define("amax max.default prims::amax", reductions.max)
_define("amin min.default prims::amin", reductions.min)
_define("logsumexp", reductions.logsumexp)
# PyTorch keeps a running sum in float64.
_define("cumsum", lambda x, axis: order.cumsum(to(x, F64) if is_float(x.dtype) else x, axis))
_define("cumprod", order.cumprod)
_define("argmax", reductions.argmax, converts=False)
_define("argmin", reductions.argmin, converts=False)


@rule("aminmax")
def _find_bounds(call: Call, x: Tracer, *, dim: Axes = None, keepdim: bool = False) -> list[Tracer]:
    return [_reduce(function, x, dim) for function in (reductions.min, reductions.max)]


@rule("any", "all")
def _test(call: Call, x: Tracer, axes: Axes = None, keepdim: bool = False) -> Array:
    function = getattr(reductions, call.node.target.overloadpacket.__name__)
    return lift(function(at_least_vector(x), axes))


@rule("max.dim", "min.dim")
def _find_extreme(call: Call, x: Tracer, axis: int, keepdim: bool) -> list[Any]:
    x = at_least_vector(x)
    place = (x.argmax if call.node.target.__name__ == "max.dim" else x.argmin)(axis, keepdims=True)
    return [lambda: take_along_axis(x, place, axis), place]


def _find_variance(x: Tracer, axes: Axes, correction: Any) -> Tracer:
    ddof = 1 if correction is None else correction
    return _reduce(lambda x, axes: reductions.var(x, axes, ddof=ddof), widen(x), axes)


def _find_root(square: Array, exponent: float = 2) -> Array:
    """Its slope at 0 is 0."""
    safe = ew.where(square == 0, 1, square)
    return ew.where(square == 0, 0, ew.sqrt(safe) if exponent == 2 else safe ** (1 / exponent))


@rule("var.correction", "std.correction", "var_mean.correction", "std_mean.correction")
def _spread(
    call: Call, x: Tracer, axes: Axes, *, correction: Any = None, keepdim: bool = False
) -> Any:
    name, variance = call.node.target.__name__, _find_variance(x, axes, correction)
    value = _find_root(variance) if name.startswith("std") else variance
    return [value, _reduce(reductions.mean, x, axes)] if "mean" in name else value


def _norm(x: Tracer, exponent: float, axes: Axes) -> Array:
    if exponent == 2:
        return _find_root(_reduce(reductions.sum, x * x, axes))
    if exponent == 0:
        return _reduce(reductions.sum, x != 0, axes)
    size = lift(ew.where(x == 0, 0, abs(x)))
    if math.isinf(exponent):
        return _reduce(reductions.max if exponent > 0 else reductions.min, size, axes)
    if exponent == 1:
        return _reduce(reductions.sum, size, axes)
    return _find_root(_reduce(reductions.sum, size**exponent, axes), exponent)


@rule("linalg_vector_norm", "norm")
def _vector_norm(
    call: Call, x: Tracer, exponent: Any, axes: Axes = None, keepdim: bool = False
) -> Array:
    return _norm(call.widen(x), 2 if exponent is None else exponent, axes)


@rule("_cdist_forward")
def _distances(call: Call, a: Tracer, b: Tracer, exponent: float, mode: int | None) -> Array:
    return _norm(call.widen(a)[..., None, :] - call.widen(b)[..., None, :, :], exponent, -1)


@rule("_pdist_forward")
def _distances_within(call: Call, x: Tracer, exponent: float) -> Array:
    pairs = [row * len(x) + column for row in range(len(x)) for column in range(row + 1, len(x))]
    return _distances(call, x, x, exponent, None).ravel()[pairs]


@rule("_softmax")
def _softmax(call: Call, x: Tracer, axis: int, half_to_float: bool) -> Array:
    return reductions.softmax(at_least_vector(call.widen(x)), axis)


@rule("_safe_softmax")
def _softmax_or_zeros(call: Call, x: Tracer, axis: int, dtype: object) -> Array:
    x = at_least_vector(call.widen(x))
    top = ew.stop_gradient(x).max(axis, keepdims=True)
    weights = ew.exp(x - ew.where(top == -math.inf, 0, top))
    return weights / ew.where(top == -math.inf, 1, weights.sum(axis, keepdims=True))


@rule("_log_softmax")
def _log_softmax(call: Call, x: Tracer, axis: int, half_to_float: bool) -> Array:
    return reductions.log_softmax(at_least_vector(call.widen(x)), axis)


@rule("sort")
def _sort(call: Call, x: Tracer, axis: int, descending: bool) -> list[Array]:
    x = at_least_vector(x)
    return [function(x, axis, descending=descending) for function in (order.sort, order.argsort)]


@rule("sort.stable")
def _sort_stably(
    call: Call, x: Tracer, *, stable: object, dim: int = -1, descending: bool = False
) -> list[Array]:
    return _sort(call, x, dim, descending)


@rule("topk")
def _top(
    call: Call, x: Tracer, count: int, axis: int, largest: bool, is_sorted: bool
) -> Sequence[Array]:
    x = at_least_vector(x)
    if largest:
        return order.top_k(x, count, axis=axis)
    first = (*[slice(None)] * (axis % x.ndim), slice(count))
    return [ordered[first] for ordered in _sort(call, x, axis, False)]


def _multiply(call: Call, a: Tracer, b: Tracer) -> Tracer:
    """Sums in at least float32, and does not round."""
    return call.widen(a) @ call.widen(b) if is_float(call.dtype) else to(a, I64) @ to(b, I64)


rule("mm.default", "bmm.default", "mv", "dot", "vdot")(_multiply)


@rule("addmm.default", "baddbmm.default", "addmv", "addbmm")
def _add_product(
    call: Call, x: Tracer, a: Tracer, b: Tracer, *, beta: float = 1, alpha: float = 1
) -> Tracer:
    product = _multiply(call, a, b)
    if call.node.target.overloadpacket.__name__ == "addbmm":
        product = product.sum(0)
    product = product if alpha == 1 else product * to(alpha, product.dtype)
    if beta == 0:
        return product
    x = to(x, product.dtype)
    return product + (x if beta == 1 else x * to(beta, x.dtype))
