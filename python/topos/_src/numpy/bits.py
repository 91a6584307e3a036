"""Functions of the bits of integers. On booleans they are the logical ones."""

import numpy as np

from topos._src.core.eager import operation
from topos._src.core.host import BOOL, describe, is_float
from topos._src.core.names import export_array_functions
from topos._src.core.tracer import Array, ArrayLike, Tracer
from topos._src.core.tracing import lift, record
from topos._src.numpy.elementwise import logical_not, where
from topos._src.numpy.promotion import align, arithmetic_dtype, cast


def _integers(name: str, *operands: ArrayLike) -> list[Tracer]:
    aligned = align(name, *operands)
    if is_float(aligned[0].dtype):
        raise TypeError(
            f"{name} takes integers or booleans, not {describe(aligned[0])}; "
            "compare first, as in `(x > 0) & (y > 0)`"
        )
    return aligned


def _combine(op: str, a: Tracer, b: Tracer) -> Tracer:
    wide = BOOL if a.dtype == BOOL else arithmetic_dtype(a.dtype)
    return cast(record(op, cast(a, wide), cast(b, wide)), a.dtype)


@operation
def bitwise_and(a: ArrayLike, b: ArrayLike) -> Array:
    """`a & b`."""
    return _combine("arith.andi", *_integers("bitwise_and", a, b))


@operation
def bitwise_or(a: ArrayLike, b: ArrayLike) -> Array:
    """`a | b`."""
    return _combine("arith.ori", *_integers("bitwise_or", a, b))


@operation
def bitwise_xor(a: ArrayLike, b: ArrayLike) -> Array:
    """`a ^ b`."""
    return _combine("arith.xori", *_integers("bitwise_xor", a, b))


@operation
def invert(x: ArrayLike) -> Array:
    """`~x`."""
    (x,) = _integers("invert", x)
    return logical_not(x) if x.dtype == BOOL else -x - 1


def _shift(name: str, a: ArrayLike, b: ArrayLike) -> tuple[Tracer, Tracer, Tracer]:
    """The operands, with a count that `arith` defines, and whether that is the given count."""
    a, b = _integers(name, a, b)
    if a.dtype == BOOL:
        a, b = a.astype(np.int8), b.astype(np.int8)
    last = 8 * a.dtype.itemsize - 1
    fits = (b >= 0) & (b <= last)
    return a, lift(where(fits, b, last)), fits


@operation
def left_shift(a: ArrayLike, b: ArrayLike) -> Array:
    """`a << b`. A count that is negative or past the width shifts out all bits."""
    a, count, fits = _shift("left_shift", a, b)
    return where(fits, _combine("arith.shli", a, count), 0)


@operation
def right_shift(a: ArrayLike, b: ArrayLike) -> Array:
    """`a >> b`, which keeps the sign."""
    a, count, fits = _shift("right_shift", a, b)
    if a.dtype.kind == "i":
        return _combine("arith.shrsi", a, count)
    return where(fits, _combine("arith.shrui", a, count), 0)


export_array_functions(globals())
