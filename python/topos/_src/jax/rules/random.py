"""JAX's own random bits.

Threefry is from Salmon, Moraes, Dror and Shaw, "Parallel Random Numbers: As Easy as 1, 2, 3"
(2011). How keys are seeded, split and counted through is left to JAX's code.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.extend.random import threefry_prng_impl as generator

from topos._src.core.host import I32, I64, Shape
from topos._src.core.tracer import Tracer
from topos._src.core.tracing import lift, record
from topos._src.jax.translate import KEY, rule, translate_function
from topos._src.numpy.promotion import align, cast, expand
from topos._src.numpy.shapes import arange, stack

_WORD = np.dtype(np.uint32)
_PARITY = 0x1BD11BDA
_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))


def to_words(keys: Tracer) -> Tracer:
    return lift(stack([cast(keys >> 32, _WORD), cast(keys, _WORD)], -1))


def to_keys(words: Tracer) -> Tracer:
    return cast(words[..., 0], KEY) << 32 | cast(words[..., 1], KEY)


def _rotate(x: Tracer, count: int) -> Tracer:
    left, right = (
        record(op, *align(op, x, n))
        for op, n in (("arith.shli", count), ("arith.shrui", 32 - count))
    )
    return left | right


@rule("threefry2x32")
def _threefry(avals: Any, *words: Tracer) -> list[Tracer]:
    *keys, a, b = (cast(x, I32) for x in words)
    keys.append(keys[0] ^ keys[1] ^ _PARITY)
    a, b = a + keys[0], b + keys[1]
    for injection in range(1, 6):
        for count in _ROTATIONS[(injection - 1) % 2]:
            a = a + b
            b = _rotate(b, count) ^ a
        a, b = a + keys[injection % 3], b + (keys[(injection + 1) % 3] + injection)
    return [a, b]


@rule("iota_2x32_shape")
def _count(avals: Any) -> list[Any]:
    size = math.prod(shape := avals[0].shape)
    if size < 2**31:
        return [0, lift(arange(size, dtype=I32)).reshape(shape)]
    positions = lift(arange(size, dtype=I64)).reshape(shape)
    return [positions >> 32, positions]


def _for_each(rank: int, function: Callable[..., Any], *operands: Tracer) -> Tracer:
    for _ in range(rank):
        function = jax.vmap(function)
    return translate_function(function, *operands)[0]


rule("random_wrap")(lambda aval, words, *, impl: to_keys(words))
rule("random_unwrap")(lambda aval, keys: to_words(keys))
rule("random_clone")(lambda aval, keys: keys)
rule("random_seed")(
    lambda aval, seeds, *, impl: to_keys(_for_each(seeds.ndim, generator.seed, seeds))
)


@rule("random_split")
def _split(aval: Any, keys: Tracer, *, shape: Shape) -> Tracer:
    return to_keys(_for_each(keys.ndim, lambda key: generator.split(key, shape), to_words(keys)))


@rule("random_fold_in")
def _fold_in(aval: Any, keys: Tracer, data: Tracer) -> Tracer:
    keys, data = (expand(x, aval.shape) for x in (keys, data))
    return to_keys(_for_each(aval.ndim, generator.fold_in, to_words(keys), data))


@rule("random_bits")
def _draw(aval: Any, keys: Tracer, *, bit_width: int, shape: Shape) -> Tracer:
    return _for_each(
        keys.ndim, lambda key: generator.random_bits(key, bit_width, shape), to_words(keys)
    )
