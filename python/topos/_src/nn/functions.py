"""Activations, normalization, attention and losses.

Each computes 16-bit floats in float32, and rounds its result once.
"""

import math
from typing import Literal

from topos._src.core.eager import operation
from topos._src.core.host import BOOL, F32, DType, describe, is_float
from topos._src.core.tracer import Array, ArrayLike, Tracer
from topos._src.core.tracing import lift
from topos._src.numpy import random
from topos._src.numpy.contractions import matmul
from topos._src.numpy.elementwise import (
    erf,
    exp,
    log1p,
    maximum,
    stop_gradient,
    tanh,
    where,
)
from topos._src.numpy.moments import normalize_rms, standardize
from topos._src.numpy.ops import one_hot
from topos._src.numpy.promotion import (
    align,
    broadcast_shapes,
    cast,
    common_dtype,
    to_float,
    to_indices,
    to_operand,
    widen,
)
from topos._src.numpy.reductions import log_softmax
from topos._src.numpy.shapes import arange, broadcast_to

__all__ = [
    "attention",
    "cross_entropy",
    "dropout",
    "gelu",
    "layer_norm",
    "mse",
    "relu",
    "rms_norm",
    "sigmoid",
    "silu",
    "softplus",
]

Reduction = Literal["mean", "sum", "none"]


def _widened(x: ArrayLike) -> tuple[Tracer, DType]:
    """`x` in the type to compute in, and the type of the result."""
    x = to_float(x)
    return widen(x), x.dtype


@operation
def relu(x: ArrayLike) -> Array:
    """`max(x, 0)`. Its slope at 0 is 0."""
    return maximum(0, x)


@operation
def gelu(x: ArrayLike, approximate: bool | Literal["none", "tanh"] = False) -> Array:
    """`x` times the normal distribution function; with `approximate`, its tanh form."""
    if approximate not in (False, True, "none", "tanh"):
        raise ValueError(f'approximate must be a bool, "none" or "tanh", not {approximate!r}')
    x, dtype = _widened(x)
    if approximate in (True, "tanh"):
        return cast(0.5 * x * (1 + tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))), dtype)
    return cast(0.5 * x * (1 + erf(x * math.sqrt(0.5))), dtype)


def _decay(x: Tracer) -> Array:
    """`exp(-|x|)`, which cannot overflow. At 0 it is the branch of `x >= 0`, to every order."""
    return exp(where(x >= 0, -x, x))


@operation
def sigmoid(x: ArrayLike) -> Array:
    """`1 / (1 + exp(-x))`, with finite values and gradients everywhere."""
    x, dtype = _widened(x)
    decay = _decay(x)
    return cast(lift(where(x >= 0, 1, decay)) / (1 + decay), dtype)


@operation
def silu(x: ArrayLike) -> Array:
    """`x * sigmoid(x)`."""
    x, dtype = _widened(x)
    return cast(x * sigmoid(x), dtype)


@operation
def softplus(x: ArrayLike) -> Array:
    """`log(1 + exp(x))`, with finite values and gradients everywhere."""
    x, dtype = _widened(x)
    return cast(lift(maximum(x, 0)) + log1p(_decay(x)), dtype)


def _feature_axes(x: Tracer, *parameters: ArrayLike | None) -> range:
    """As many of the last axes as the parameters have, and at least one."""
    shapes = [lift(parameter).shape for parameter in parameters if parameter is not None]
    for shape in shapes:
        if shape and shape != x.shape[-len(shape) :]:
            raise ValueError(f"a scale or shift of {shape} does not fit the last axes of {x.shape}")
    return range(-max([1, *map(len, shapes)]), 0)


def affine(x: Tracer, like: Tracer, scale: ArrayLike | None, shift: ArrayLike | None) -> Tracer:
    """Scales and shifts `x`, and rounds it to the type of `like`, which the parameters have."""

    def to_parameter(value: ArrayLike) -> Tracer:
        operand = to_operand(value)
        common_dtype("a scale or shift", [like, operand])
        return cast(operand, x.dtype)

    scaled = x if scale is None else x * to_parameter(scale)
    return cast(scaled if shift is None else scaled + to_parameter(shift), like.dtype)


def project(x: Tracer, weight: Tracer, bias: ArrayLike | None) -> Tracer:
    """`x @ weight + bias`."""
    dtype = common_dtype("matmul", [x, weight])
    if bias is None or dtype.itemsize != 2 or not is_float(dtype):
        return x @ weight if bias is None else x @ weight + bias
    return affine(
        widen(cast(x, dtype)) @ widen(cast(weight, dtype)), cast(weight, dtype), None, bias
    )


@operation
def layer_norm(
    x: ArrayLike, scale: ArrayLike | None = None, shift: ArrayLike | None = None, eps: float = 1e-5
) -> Array:
    """Gives the last axes, as many as `scale` has, mean 0 and variance 1; scales and shifts."""
    x = to_float(x)
    axes = _feature_axes(x, scale, shift)
    return affine(standardize(widen(x), axes, eps)[0], x, scale, shift)


@operation
def rms_norm(x: ArrayLike, scale: ArrayLike | None = None, eps: float = 1e-5) -> Array:
    """Divides the last axes by their root mean square; then scales."""
    x = to_float(x)
    axes = _feature_axes(x, scale)
    return affine(normalize_rms(widen(x), axes, eps), x, scale, None)


def _average(scores: Tracer, values: Tracer, may_be_empty: bool) -> Tracer:
    """`softmax(scores) @ values`, with zeros for a row of -inf if it `may_be_empty`.

    Dividing after the product takes one exponential for each score, and no other pass over them.
    """
    if not scores.shape[-1]:
        return lift(matmul(scores, values))
    top = lift(stop_gradient(scores.max(-1, keepdims=True)))
    is_empty = top == -math.inf
    weights = lift(exp(scores - (where(is_empty, 0, top) if may_be_empty else top)))
    total = weights.sum(-1, keepdims=True)
    # A power of two changes no digit, and keeps the sum of huge values from overflowing.
    share = 0.5 ** (scores.shape[-1] - 1).bit_length()
    total = lift(where(is_empty, 1, total)) if may_be_empty else total
    return lift(matmul(weights, values * share)) / (total * share)


@operation
def attention(
    q: ArrayLike,
    k: ArrayLike,
    v: ArrayLike,
    mask: ArrayLike | None = None,
    causal: bool = False,
    scale: ArrayLike | None = None,
) -> Array:
    """`softmax(scale * q @ k.mT) @ v` on [..., time, depth]. `scale` is `depth ** -0.5` by default.

    A query attends to a key where `mask` is true. `causal` aligns the last query with the last
    key. A query that attends to nothing gives zeros, and zero gradients.
    """
    q, k, v = to_float(q), to_float(k), to_float(v)
    if min(q.ndim, k.ndim, v.ndim) < 2 or q.shape[-1] != k.shape[-1] or k.shape[-2] != v.shape[-2]:
        raise ValueError(
            f"attention: queries of {q.shape}, keys of {k.shape} and values of {v.shape} do not fit"
        )
    dtype = common_dtype("attention", [q, k, v])
    q, k, v = (widen(cast(x, dtype)) for x in (q, k, v))
    factor = to_operand(max(q.shape[-1], 1) ** -0.5 if scale is None else scale)
    scores = (q @ k.mT) * cast(factor, q.dtype)
    queries, keys = scores.shape[-2:]
    if causal:
        latest = arange(keys - queries, keys)[:, None]
        scores = lift(where(arange(keys) <= latest, scores, -math.inf))
    if mask is not None:
        mask = lift(mask)
        if mask.dtype != BOOL:
            raise TypeError(f"attention: the mask must be boolean, not {describe(mask)}")
        broadcast_shapes("attention", mask.shape, scores.shape)
        scores = lift(where(mask, scores, -math.inf))
    may_be_empty = mask is not None or (causal and queries > keys)
    return cast(_average(scores, v, may_be_empty), dtype)


def _reduce(losses: Tracer, reduction: Reduction, count: Array | None = None) -> Tracer:
    if reduction == "none":
        return losses
    if reduction == "sum":
        return losses.sum()
    if reduction != "mean":
        raise ValueError(f'reduction must be "mean", "sum" or "none", not {reduction!r}')
    return losses.mean() if count is None else losses.sum() / count


@operation
def cross_entropy(
    logits: ArrayLike,
    labels: ArrayLike,
    ignore_index: int | None = None,
    reduction: Reduction = "mean",
) -> Array:
    """`-log_softmax(logits)[label]`, for logits of [..., classes] and integer labels of [...].

    Labels equal to `ignore_index` count for nothing; the mean of none is 0.
    """
    (logits, dtype), labels = _widened(logits), to_indices(labels)
    if logits.ndim == 0 or logits.shape[:-1] != labels.shape:
        raise ValueError(
            f"cross_entropy: labels of {labels.shape} do not fit logits of {logits.shape}"
        )
    counted = None if ignore_index is None else labels != ignore_index
    if counted is not None:
        # Whatever an ignored row holds, even NaN, must not reach the gradient.
        logits, labels = lift(where(counted[..., None], logits, 0)), lift(where(counted, labels, 0))
    is_label = one_hot(labels, logits.shape[-1], BOOL)
    losses = -lift(where(is_label, log_softmax(logits), 0)).sum(-1)
    if counted is None:
        return cast(_reduce(losses, reduction), dtype)
    losses = lift(where(counted, losses, 0))
    return cast(_reduce(losses, reduction, maximum(counted.sum(), 1)), dtype)


@operation
def mse(predictions: ArrayLike, targets: ArrayLike, reduction: Reduction = "mean") -> Array:
    """The squared error. The shapes must be equal, unless the target is one number."""
    predictions, shape = to_float(predictions), lift(targets).shape
    if shape and shape != predictions.shape:
        raise ValueError(f"mse: targets of {shape} do not fit predictions of {predictions.shape}")
    predictions, targets = align("mse", predictions, targets)
    return cast(_reduce((widen(predictions) - widen(targets)) ** 2, reduction), predictions.dtype)


def check_rate(rate: object) -> None:
    if isinstance(rate, int | float) and not 0 <= rate <= 1:
        raise ValueError(f"the dropout rate must be between 0 and 1, not {rate}")


@operation
def dropout(x: ArrayLike, rate: float | Array, key: ArrayLike) -> Array:
    """Sets each entry to 0 with probability `rate`, and scales the rest to keep the mean."""
    check_rate(rate)
    (x, dtype), given = _widened(x), to_float(rate)
    kept = 1 - widen(given)
    scale = cast(1 / lift(where(kept > 0, kept, 1)), x.dtype)
    # One draw of 24 bits is cheaper than `bernoulli`, and fine enough for any useful rate.
    is_kept = random.draw(key, x.shape, F32) < broadcast_to(cast(kept, F32), x.shape)
    return cast(lift(where(is_kept, x * broadcast_to(scale, x.shape), 0)), dtype)
