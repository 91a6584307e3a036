"""Activations, normalization and dropout.

Each computes 16-bit floats in float32, and rounds its result once.
"""

import math
from typing import Literal

from topos._src.core.eager import operation
from topos._src.core.host import F32, DType, is_float
from topos._src.core.tracer import Array, ArrayLike, Tracer
from topos._src.core.tracing import lift
from topos._src.numpy import random
from topos._src.numpy.elementwise import (
    erf,
    exp,
    log1p,
    maximum,
    tanh,
    where,
)
from topos._src.numpy.moments import normalize_rms, standardize
from topos._src.numpy.promotion import (
    cast,
    common_dtype,
    to_float,
    to_operand,
    widen,
)
from topos._src.numpy.shapes import broadcast_to

__all__ = [
    "dropout",
    "gelu",
    "group_norm",
    "layer_norm",
    "relu",
    "rms_norm",
    "sigmoid",
    "silu",
    "softplus",
]


def to_wide(x: ArrayLike) -> tuple[Tracer, DType]:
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
    x, dtype = to_wide(x)
    if approximate in (True, "tanh"):
        return cast(0.5 * x * (1 + tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))), dtype)
    return cast(0.5 * x * (1 + erf(x * math.sqrt(0.5))), dtype)


def _decay(x: Tracer) -> Array:
    """`exp(-|x|)`, which cannot overflow. At 0 it is the branch of `x >= 0`, to every order."""
    return exp(where(x >= 0, -x, x))


@operation
def sigmoid(x: ArrayLike) -> Array:
    """`1 / (1 + exp(-x))`, with finite values and gradients everywhere."""
    x, dtype = to_wide(x)
    decay = _decay(x)
    return cast(lift(where(x >= 0, 1, decay)) / (1 + decay), dtype)


@operation
def silu(x: ArrayLike) -> Array:
    """`x * sigmoid(x)`."""
    x, dtype = to_wide(x)
    return cast(x * sigmoid(x), dtype)


@operation
def softplus(x: ArrayLike) -> Array:
    """`log(1 + exp(x))`, with finite values and gradients everywhere."""
    x, dtype = to_wide(x)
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


def check_groups(channels: int, groups: int) -> None:
    if groups < 1 or channels % groups:
        raise ValueError(f"{channels} channels do not make {groups} groups")


@operation
def group_norm(
    x: ArrayLike,
    groups: int,
    scale: ArrayLike | None = None,
    shift: ArrayLike | None = None,
    eps: float = 1e-5,
) -> Array:
    """Gives each group of channels of [batch, channels, ...] mean 0 and variance 1.

    Then it applies the `scale` and the `shift` of each channel.
    """
    x = to_float(x)
    if x.ndim < 2:
        raise ValueError(f"group_norm takes [batch, channels, ...], not {x.shape}")
    batch, channels, *rest = x.shape
    check_groups(channels, groups)

    def per_channel(values: ArrayLike | None) -> Tracer | None:
        if values is None:
            return None
        if lift(values).shape != (channels,):
            raise ValueError(f"a scale or shift of {lift(values).shape} does not fit {x.shape}")
        return lift(values).reshape(channels, *[1] * len(rest))

    grouped = widen(x).reshape(batch, groups, channels // groups, *rest)
    normalized = standardize(grouped, range(2, grouped.ndim), eps)[0].reshape(x.shape)
    return affine(normalized, x, per_channel(scale), per_channel(shift))


def check_rate(rate: object) -> None:
    if isinstance(rate, int | float) and not 0 <= rate <= 1:
        raise ValueError(f"the dropout rate must be between 0 and 1, not {rate}")


@operation
def dropout(x: ArrayLike, rate: float | Array, key: ArrayLike) -> Array:
    """Sets each entry to 0 with probability `rate`, and scales the rest to keep the mean."""
    check_rate(rate)
    (x, dtype), given = to_wide(x), to_float(rate)
    kept = 1 - widen(given)
    scale = cast(1 / lift(where(kept > 0, kept, 1)), x.dtype)
    # One draw of 24 bits is cheaper than `bernoulli`, and fine enough for any useful rate.
    is_kept = random.draw(key, x.shape, F32) < broadcast_to(cast(kept, F32), x.shape)
    return cast(lift(where(is_kept, x * broadcast_to(scale, x.shape), 0)), dtype)
