"""Attention, and rotary embeddings. They compute 16-bit floats in float32."""

import operator

import numpy as np
from numpy.typing import DTypeLike

from topos import _core
from topos._src.core.eager import operation
from topos._src.core.host import BOOL, F64, describe, is_float
from topos._src.core.tracer import Array, ArrayLike, Tracer
from topos._src.core.tracing import lift
from topos._src.nn.functions import check_rate, to_wide, unify
from topos._src.nn.layers import Linear, Seed, to_key
from topos._src.numpy import random
from topos._src.numpy.elementwise import cos, sin
from topos._src.numpy.native import lift_optional, to_number
from topos._src.numpy.promotion import (
    cast,
    may_broadcast,
    to_float,
)
from topos._src.numpy.shapes import arange, concatenate, stack
from topos._src.transforms.module import Module

__all__ = ["MultiHeadAttention", "attention", "rotary"]


def _attend(
    q: ArrayLike,
    k: ArrayLike,
    v: ArrayLike,
    *,
    mask: ArrayLike | None,
    causal: bool,
    bias: ArrayLike | None,
    dropout: float | Array,
    key: ArrayLike | None,
    scale: ArrayLike | None = None,
    grouped: bool = False,
    depth: int | None = None,
) -> Tracer:
    """With a `depth`, the heads lie side by side in the last axis."""
    q, k, v = unify("attention", *map(to_float, (q, k, v)))
    if (mask := lift_optional(mask)) is not None and mask.dtype != BOOL:
        raise TypeError(f"attention: the mask must be boolean, not {describe(mask)}")
    if (bias := lift_optional(bias)) is not None and not is_float(bias.dtype):
        raise TypeError(f"attention: the bias must hold floats, not {describe(bias)}")
    check_rate(dropout)
    is_whole = isinstance(dropout, int | float) and dropout == 0
    rate = 0 if is_whole else to_float(dropout)
    draws = None if is_whole or key is None else random.lift_key(key)
    factor = None if scale is None else to_number(scale)
    return _core.attention(
        q, k, v, mask, bool(causal), factor, bias, rate, draws, bool(grouped), None, depth
    )


@operation
def attention(
    q: ArrayLike,
    k: ArrayLike,
    v: ArrayLike,
    mask: ArrayLike | None = None,
    causal: bool = False,
    scale: ArrayLike | None = None,
    *,
    bias: ArrayLike | None = None,
    dropout: float | Array = 0.0,
    key: ArrayLike | None = None,
    grouped: bool = False,
) -> Array:
    """`softmax(scale * q @ k.mT + bias) @ v` on [..., time, depth].

    `scale` is `depth ** -0.5` by default. A query attends to a key where `mask` is true. `causal`
    aligns the last query with the last key. A query that attends to nothing gives zeros, and zero
    gradients. `dropout` is the rate at which weights are dropped, with the random `key`. If
    `grouped`, the axis before time has the heads, and each of `k` and `v` serves several of `q`.
    """
    return _attend(
        q,
        k,
        v,
        mask=mask,
        causal=causal,
        bias=bias,
        dropout=dropout,
        key=key,
        scale=scale,
        grouped=grouped,
    )


@operation
def rotary(
    x: ArrayLike,
    positions: ArrayLike | None = None,
    *,
    base: float = 10000.0,
    interleaved: bool = False,
) -> Array:
    """Turns pair i of the features of [..., time, depth] by `position * base ** (-2 * i / depth)`.

    `positions` broadcasts to [..., time], and counts from 0 by default. A pair is a feature of each
    half, as in transformers' Llama, or else two neighbours.
    """
    x, dtype = to_wide(x)
    if x.ndim < 2 or operator.index(x.shape[-1]) % 2:
        raise ValueError(f"rotary takes [..., time, depth] with an even depth, not {x.shape}")
    half = x.shape[-1] // 2
    places = lift(arange(x.shape[-2]) if positions is None else positions)
    if not may_broadcast("rotary", places.shape, x.shape[:-1]):
        raise ValueError(f"rotary: positions of {places.shape} do not fit {x.shape}")
    # In float32, the angle at position 100,000 would be off by a hundredth.
    angles = cast(places, F64)[..., None] * base ** -np.linspace(0, 1, half, endpoint=False)
    c, s = (cast(lift(function(angles)), x.dtype) for function in (cos, sin))
    a, b = (x[..., 0::2], x[..., 1::2]) if interleaved else (x[..., :half], x[..., half:])
    turned = [a * c - b * s, a * s + b * c]
    joined = stack(turned, -1).reshape(x.shape) if interleaved else concatenate(turned, -1)
    return cast(lift(joined), dtype)


class MultiHeadAttention(Module):
    """`attention` between the `Linear` layers `query`, `key` and `value`, and `output`.

    With `kv_heads`, that many heads of keys and values each serve a group of queries. `dropout`
    acts on the weights while training.
    """

    def __init__(
        self,
        width: int,
        heads: int,
        key: Seed,
        *,
        kv_heads: int | None = None,
        dropout: float = 0.0,
        bias: bool = True,
        dtype: DTypeLike = np.float32,
    ) -> None:
        groups = heads if kv_heads is None else kv_heads
        if min(heads, groups) < 1 or width % heads or heads % groups:
            raise ValueError(f"a width of {width} does not make {heads} heads in {groups} groups")
        check_rate(dropout)
        self.depth, self.dropout = width // heads, dropout
        sizes = (width, groups * self.depth, groups * self.depth, width)
        self.query, self.key, self.value, self.output = (
            Linear(width, size, own, bias=bias, dtype=dtype)
            for size, own in zip(sizes, random.split(to_key(key), 4), strict=True)
        )

    @operation
    def __call__(
        self,
        x: ArrayLike,
        context: ArrayLike | None = None,
        *,
        mask: ArrayLike | None = None,
        causal: bool = False,
        bias: ArrayLike | None = None,
    ) -> Array:
        """Lets `x` of [..., time, width] attend to `context`, or else to itself.

        `mask` and `bias` broadcast to [..., heads, queries, keys].
        """
        source = x if context is None else context
        q, k, v = self.query(x), self.key(source), self.value(source)
        rate, key = (self.dropout, self.next_key()) if self.dropout and self.training else (0, None)
        return self.output(
            _attend(
                q,
                k,
                v,
                mask=mask,
                causal=causal,
                bias=bias,
                dropout=rate,
                key=key,
                depth=self.depth,
            )
        )
