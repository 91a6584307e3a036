"""Attention, and rotary embeddings. They compute 16-bit floats in float32."""

import math

import numpy as np
from numpy.typing import DTypeLike

from topos._src.core.eager import operation
from topos._src.core.host import BOOL, F64, describe, is_float
from topos._src.core.tracer import Array, ArrayLike, Tracer
from topos._src.core.tracing import lift
from topos._src.nn import functions
from topos._src.nn.functions import check_rate, to_wide
from topos._src.nn.layers import Linear, Seed, to_key
from topos._src.numpy import random
from topos._src.numpy.contractions import matmul
from topos._src.numpy.elementwise import cos, exp, sin, stop_gradient, where
from topos._src.numpy.promotion import (
    broadcast_shapes,
    cast,
    common_dtype,
    to_float,
    to_operand,
    widen,
)
from topos._src.numpy.shapes import arange, concatenate, stack
from topos._src.transforms.module import Module

__all__ = ["MultiHeadAttention", "attention", "rotary"]


def _average(
    scores: Tracer, values: Tracer, may_be_empty: bool, rate: float | Array, key: ArrayLike | None
) -> Tracer:
    """`softmax(scores) @ values`, with zeros for a row of -inf if it `may_be_empty`.

    Dividing after the product takes one exponential for each score, and no other pass over them.
    """
    if not scores.shape[-1]:
        return lift(matmul(scores, values))
    top = lift(stop_gradient(scores.max(-1, keepdims=True)))
    is_empty = top == -math.inf
    weights = lift(exp(scores - (where(is_empty, 0, top) if may_be_empty else top)))
    total = weights.sum(-1, keepdims=True)
    if key is not None:
        weights = lift(functions.dropout(weights, rate, key))
    # A power of two changes no digit, and keeps the sum of huge values from overflowing.
    share = 0.5 ** (scores.shape[-1] - 1).bit_length()
    total = lift(where(is_empty, 1, total)) if may_be_empty else total
    return lift(matmul(weights, values * share)) / (total * share)


def _count_groups(q: Tracer, k: Tracer, v: Tracer) -> int:
    groups = k.shape[-3] if min(q.ndim, k.ndim, v.ndim) > 2 else 0
    if not groups or v.shape[-3] != groups or q.shape[-3] % groups:
        raise ValueError(
            f"attention: the heads of queries of {q.shape} make no groups for keys of {k.shape} "
            f"and values of {v.shape}"
        )
    return groups


def _split_heads(x: Tracer, heads: int, groups: int) -> Tracer:
    """[..., heads, rows, columns] becomes [..., groups, heads / groups, rows, columns]."""
    if x.ndim < 3:
        return x
    if x.shape[-3] not in (1, heads):
        raise ValueError(f"attention: a mask or bias of {x.shape} does not fit {heads} heads")
    parts = (groups, heads // groups) if x.shape[-3] == heads else (1, 1)
    return x.reshape(*x.shape[:-3], *parts, *x.shape[-2:])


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
    q, k, v = to_float(q), to_float(k), to_float(v)
    if min(q.ndim, k.ndim, v.ndim) < 2 or q.shape[-1] != k.shape[-1] or k.shape[-2] != v.shape[-2]:
        raise ValueError(
            f"attention: queries of {q.shape}, keys of {k.shape} and values of {v.shape} do not fit"
        )
    if isinstance(dropout, int | float) and dropout == 0:
        key = None
    elif key is None:
        raise ValueError("attention: dropout needs a random `key`")
    if grouped:
        heads, groups = q.shape[-3:][0], _count_groups(q, k, v)
        q = _split_heads(q, heads, groups)
        mask, bias = (
            x if x is None else _split_heads(lift(x), heads, groups) for x in (mask, bias)
        )
        k, v = k[..., None, :, :], v[..., None, :, :]
        y = attention(q, k, v, mask, causal, scale, bias=bias, dropout=dropout, key=key)
        return y.reshape(*y.shape[:-4], heads, *y.shape[-2:])

    dtype = common_dtype("attention", [q, k, v])
    q, k, v = (widen(cast(x, dtype)) for x in (q, k, v))
    factor = to_operand(max(q.shape[-1], 1) ** -0.5 if scale is None else scale)
    scores = (q @ k.mT) * cast(factor, q.dtype)
    if bias is not None:
        bias = lift(bias)
        if not is_float(bias.dtype):
            raise TypeError(f"attention: the bias must hold floats, not {describe(bias)}")
        broadcast_shapes("attention", bias.shape, scores.shape)
        scores += cast(bias, scores.dtype)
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
    may_be_empty = mask is not None or bias is not None or (causal and queries > keys)
    return cast(_average(scores, v, may_be_empty, dropout, key), dtype)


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
    if x.ndim < 2 or x.shape[-1] % 2:
        raise ValueError(f"rotary takes [..., time, depth] with an even depth, not {x.shape}")
    half = x.shape[-1] // 2
    places = lift(arange(x.shape[-2]) if positions is None else positions)
    if broadcast_shapes("rotary", places.shape, x.shape[:-1]) != x.shape[:-1]:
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

        def to_heads(y: Array) -> Array:
            if y.ndim < 2:
                raise ValueError(f"attention takes [..., time, width], not {y.shape}")
            return y.reshape(*y.shape[:-1], y.shape[-1] // self.depth, self.depth).swapaxes(-2, -3)

        source = x if context is None else context
        q, k, v = map(to_heads, (self.query(x), self.key(source), self.value(source)))
        rate, key = (self.dropout, self.next_key()) if self.dropout and self.training else (0, None)
        grouped = k.shape[-3] != q.shape[-3]
        y = attention(q, k, v, mask, causal, bias=bias, dropout=rate, key=key, grouped=grouped)
        return self.output(
            y.swapaxes(-2, -3).reshape(*y.shape[:-3], y.shape[-2], lift(x).shape[-1])
        )
