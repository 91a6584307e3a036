"""Random numbers, made from the dialect's `random` op."""

import operator

import numpy as np
from numpy.typing import DTypeLike

from topos import _core
from topos._src.core.axes import ShapeLike, to_axis, to_sizes
from topos._src.core.eager import operation
from topos._src.core.extents import is_dynamic, same_shape
from topos._src.core.host import F32, F64, describe, is_float, is_integer, widened
from topos._src.core.tracer import Array, ArrayLike, Tracer
from topos._src.core.tracing import lift, lift_fixed, record
from topos._src.numpy.elementwise import log, maximum
from topos._src.numpy.promotion import cast, to_float
from topos._src.numpy.shapes import broadcast_to, moveaxis

__all__ = ["bernoulli", "bits", "categorical", "fold_in", "key", "normal", "split", "uniform"]

_U32 = np.dtype(np.uint32)
# Folded in for the second draw of `bernoulli`. No count of steps comes near it.
_FINE_DRAW = 2**63 + 1


def _words(number: ArrayLike) -> Array:
    """The low and the high 32 bits."""
    if is_dynamic(number):
        number = lift(number)
    if isinstance(number, Tracer):
        if number.ndim != 0 or not is_integer(number.dtype):
            raise TypeError(f"expected one integer, not {describe(number)}")
        return operation(_core.make_key)(number)
    whole = operator.index(number)  # type: ignore[arg-type]
    if not -(2**63) <= whole < 2**64:
        raise OverflowError(f"{whole} does not fit in 64 bits")
    return np.array([whole % 2**32, (whole >> 32) % 2**32], _U32)


def key(seed: ArrayLike) -> Array:
    """The key for an integer of up to 64 bits."""
    return _words(seed)


def lift_key(key: ArrayLike) -> Tracer:
    key = lift(key)
    if not same_shape(key.shape, (2,)) or not is_integer(key.dtype) or key.dtype.itemsize != 4:
        raise TypeError(f"a key is two uint32, as from topos.random.key(seed), not {describe(key)}")
    return key


def draw(key: ArrayLike, shape: ShapeLike, dtype: DTypeLike) -> Tracer:
    """Random bits, or floats in [0, 1)."""
    return record("random", lift_key(key), shape=to_sizes(shape), element_type=np.dtype(dtype))


def check_float(dtype: DTypeLike) -> np.dtype[np.generic]:
    if not is_float(np.dtype(dtype)):
        raise TypeError(f"expected a float type, not {np.dtype(dtype)}")
    return np.dtype(dtype)


@operation
def bits(key: ArrayLike, shape: ShapeLike = (), dtype: DTypeLike = np.uint32) -> Array:
    """Integers of 32 or 64 random bits."""
    if not is_integer(np.dtype(dtype)):
        raise TypeError(f"expected an integer type, not {np.dtype(dtype)}")
    return draw(key, shape, dtype)


def split(key: ArrayLike, num: ShapeLike = 2) -> Array:
    """`num` new keys, one per row, or an array of keys if `num` is a shape."""
    return bits(key, (*to_sizes(num, "num"), 2))


@operation
def fold_in(key: ArrayLike, data: ArrayLike) -> Array:
    """A new key for the integer `data`, such as a step's number."""
    words = _words(data)
    return _core.fold_in(lift_key(key), words if isinstance(words, Tracer) else lift_fixed(words))


@operation
def uniform(
    key: ArrayLike,
    shape: ShapeLike = (),
    dtype: DTypeLike = np.float32,
    minval: ArrayLike = 0.0,
    maxval: ArrayLike = 1.0,
) -> Array:
    """Floats that are uniform in [`minval`, `maxval`)."""
    dtype = check_float(dtype)
    low, high = (cast(lift(bound), dtype) for bound in (minval, maxval))
    return _core.uniform(lift_key(key), to_sizes(shape), dtype, low, high)


@operation
def normal(key: ArrayLike, shape: ShapeLike = (), dtype: DTypeLike = np.float32) -> Array:
    """Floats of mean 0 and variance 1."""
    return _core.normal(lift_key(key), to_sizes(shape), check_float(dtype))


@operation
def bernoulli(key: ArrayLike, p: ArrayLike = 0.5, shape: ShapeLike | None = None) -> Array:
    """Booleans that are true with probability `p`."""
    chance = cast(lift(p), F64)
    shape = chance.shape if shape is None else shape
    # A float32 draw has 24 bits. A second one gives the digits after those.
    rest = broadcast_to(chance, shape) - cast(draw(key, shape, F32), F64)
    return draw(fold_in(key, _FINE_DRAW), shape, F64) * 2.0**-24 < rest


@operation
def categorical(
    key: ArrayLike, logits: ArrayLike, axis: int = -1, shape: ShapeLike | None = None
) -> Array:
    """Indices along `axis`, drawn with the probabilities `softmax(logits, axis)`."""
    logits = to_float(logits)
    dtype = widened(logits.dtype)
    scores = cast(lift(moveaxis(logits, to_axis(axis, logits.ndim), -1)), dtype)
    if shape is not None:
        scores = lift(broadcast_to(scores, (*to_sizes(shape), scores.shape[-1])))
    # The largest score, once Gumbel noise is added, has just that distribution.
    unit = maximum(draw(key, scores.shape, dtype), np.finfo(dtype).tiny)
    return (scores - log(-log(unit))).argmax(-1)
