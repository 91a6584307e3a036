"""Activations, normalization and dropout.

Each computes 16-bit floats in float32, and rounds its result once.
"""

from typing import Literal

from topos import _core
from topos._src.core.eager import operation
from topos._src.core.host import DType, widened
from topos._src.core.tracer import Array, ArrayLike, Tracer
from topos._src.numpy import random
from topos._src.numpy.native import to_number
from topos._src.numpy.promotion import (
    align,
    cast,
    common_dtype,
    to_float,
    to_operand,
    widen,
)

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
    return _core.relu(align("relu", 0, x)[1])


@operation
def gelu(x: ArrayLike, approximate: bool | Literal["none", "tanh"] = False) -> Array:
    """`x` times the normal distribution function; with `approximate`, its tanh form."""
    if approximate not in (False, True, "none", "tanh"):
        raise ValueError(f'approximate must be a bool, "none" or "tanh", not {approximate!r}')
    return (_core.gelu_tanh if approximate in (True, "tanh") else _core.gelu)(to_float(x))


@operation
def sigmoid(x: ArrayLike) -> Array:
    """`1 / (1 + exp(-x))`, with finite values and gradients everywhere."""
    return _core.sigmoid(to_float(x))


@operation
def silu(x: ArrayLike) -> Array:
    """`x * sigmoid(x)`."""
    return _core.silu(to_float(x))


@operation
def softplus(x: ArrayLike) -> Array:
    """`log(1 + exp(x))`, with finite values and gradients everywhere."""
    return _core.softplus(to_float(x))


def unify(name: str, *values: ArrayLike | None) -> list[Tracer]:
    """Gives `values` one float type, and leaves out those that are None."""
    operands = [to_operand(value) for value in values if value is not None]
    dtype = common_dtype(name, operands, floating=True)
    return [cast(x, dtype) for x in operands]


def to_affine(value: ArrayLike | None, x: Tracer) -> Tracer | None:
    """A scale or a shift, which has the type of `x`, in the type that `x` is normalized in."""
    if value is None:
        return None
    operand = to_operand(value)
    common_dtype("a scale or shift", [x, operand])
    return cast(operand, widened(x.dtype))


@operation
def layer_norm(
    x: ArrayLike, scale: ArrayLike | None = None, shift: ArrayLike | None = None, eps: float = 1e-5
) -> Array:
    """Gives the last axes, as many as `scale` has, mean 0 and variance 1; scales and shifts."""
    x = to_float(x)
    return _core.layer_norm(x, to_affine(scale, x), to_affine(shift, x), to_number(eps))


@operation
def rms_norm(x: ArrayLike, scale: ArrayLike | None = None, eps: float = 1e-5) -> Array:
    """Divides the last axes by their root mean square; then scales."""
    x = to_float(x)
    return _core.rms_norm(x, to_affine(scale, x), to_number(eps))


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
    return _core.group_norm(x, groups, to_affine(scale, x), to_affine(shift, x), to_number(eps))


def check_rate(rate: object) -> None:
    if isinstance(rate, int | float) and not 0 <= rate <= 1:
        raise ValueError(f"the dropout rate must be between 0 and 1, not {rate}")


@operation
def dropout(x: ArrayLike, rate: float | Array, key: ArrayLike) -> Array:
    """Sets each entry to 0 with probability `rate`, and scales the rest to keep the mean."""
    check_rate(rate)
    return _core.dropout(to_float(x), to_float(rate), random.lift_key(key))
