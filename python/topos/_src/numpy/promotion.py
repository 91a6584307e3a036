"""NumPy's broadcasting and the rules for mixed types, recorded as explicit ops."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from topos._src.core.extents import (
    choose,
    is_at_most,
    is_dynamic,
    may_match,
    same,
    same_shape,
    smaller,
)
from topos._src.core.host import (
    BOOL,
    F32,
    F64,
    I32,
    I64,
    DType,
    Scalar,
    Shape,
    describe,
    is_float,
    is_integer,
    to_host,
    widened,
)
from topos._src.core.tracer import Adaptation, ArrayLike, Tracer, with_weakness
from topos._src.core.tracing import checked, current, fit, lift, record, require

# A scalar stays in Python until its type is known, so that it is rounded only once.
Operand: TypeAlias = Tracer | Scalar


def to_operand(value: ArrayLike) -> Operand:
    return value if isinstance(value, Scalar) else lift(value)


def _dtype(value: Operand) -> DType:
    return value.dtype if isinstance(value, Tracer) else to_host(value).dtype


def _kind(dtype: DType) -> int:
    """Booleans give way to integers, and integers to floats."""
    return 2 if is_float(dtype) else int(dtype != BOOL)


def _is_weak(value: Operand) -> bool:
    return not isinstance(value, Tracer) or value.weak


def is_untyped(value: Operand) -> bool:
    """Whether `value` takes the float type of an array that it meets."""
    return not isinstance(value, Tracer) or value.weak or value.adaptation is not None


def _shape(value: Operand) -> Shape:
    return value.shape if isinstance(value, Tracer) else ()


def common_dtype(name: str, values: Sequence[Operand], *, floating: bool = False) -> DType:
    """Arrays of the highest kind decide. Two float types are never mixed silently."""
    kind = 2 if floating else max(_kind(_dtype(value)) for value in values)
    highest = [value for value in values if _kind(_dtype(value)) == kind]
    arrays = [value for value in highest if not _is_weak(value)]
    if not arrays and not all(_is_weak(value) for value in values):
        return array_dtype(kind)
    if not arrays:
        # Python's own numbers, which are 64 bits wide, give way to NumPy's narrower ones.
        narrow = [_dtype(value) for value in highest if _dtype(value) not in (F64, I64)]
        return max(narrow, key=lambda dtype: dtype.itemsize, default=(BOOL, I64, F64)[kind])

    arrays = [value for value in arrays if not is_untyped(value)] or arrays[:1]
    dtype = _dtype(arrays[0])
    for other in arrays[1:]:
        if _dtype(other) == dtype:
            continue
        if kind == 2 or is_float(np.promote_types(dtype, _dtype(other))):
            raise TypeError(
                f"{name}: cannot mix {describe(arrays[0])} and {describe(other)}; "
                "convert one with .astype"
            )
        dtype = np.promote_types(dtype, _dtype(other))
    return dtype


def array_dtype(kind: int) -> DType:
    return (BOOL, I32, F32)[kind]


def default_dtype(value: Operand) -> DType:
    """The type of an array that is filled with `value`."""
    dtype = _dtype(value)
    return array_dtype(_kind(dtype)) if _is_weak(value) and dtype in (F64, I64) else dtype


def cast(value: Operand, dtype: DType) -> Tracer:
    if not isinstance(value, Tracer):
        return current().scalar(value, dtype)
    if value.dtype == dtype:
        return value
    if value.adaptation and is_float(dtype):
        return value.adaptation.convert(dtype)
    return record("convert", value, element_type=dtype)


def widen(value: Tracer) -> Tracer:
    """A float in the type that layers compute in, which has at least 32 bits."""
    return cast(value, widened(value.dtype))


def adopt(value: Operand, dtype: DType) -> Tracer:
    """Gives `value` the type of what it meets. An integer scalar must fit, traced or not."""
    if not (isinstance(value, Tracer) and value.weak and is_integer(value.dtype)):
        return cast(value, dtype)
    if not is_integer(dtype) or np.can_cast(value.dtype, dtype):
        return cast(value, dtype)
    # In int64, the upper half of uint64 is negative.
    wide, own, wanted = cast(value, I64), np.iinfo(value.dtype), np.iinfo(dtype)
    fits = (wide >= max(own.min, wanted.min)) & (wide <= min(wanted.max, 2**63 - 1))
    message = f"a traced integer is out of bounds for {dtype}; convert an operand with .astype"
    return cast(checked(wide, fits, message), dtype)


def strengthen(value: Tracer) -> Tracer:
    """The same value as an array, which keeps its type."""
    return with_weakness(value, False) if is_untyped(value) else value


def reshaped(value: Tracer, shape: Sequence[int]) -> Tracer:
    return value if same_shape(value.shape, shape) else record("reshape", value, shape=shape)


def permuted(value: Tracer, order: Sequence[int]) -> Tracer:
    if list(order) == list(range(value.ndim)):
        return value
    return record("permute", value, order=order)


def merge_axes(x: Tracer, axes: list[int]) -> tuple[Tracer, int]:
    """Turns `axes` into one, and returns where that is."""
    if len(axes) == 1:
        return x, axes[0]
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    shape = [*(x.shape[axis] for axis in kept), math.prod(x.shape[axis] for axis in axes)]
    return reshaped(permuted(x, kept + sorted(axes)), shape), len(kept)


def keep_axes(result: Tracer, x: Tracer, axes: list[int], keepdims: bool) -> Tracer:
    """With `keepdims`, gives a reduction of `x` an extent of 1 for each of its `axes`."""
    if not keepdims:
        return result
    return reshaped(result, [1 if axis in axes else n for axis, n in enumerate(x.shape)])


def _is_repeatable(extent: int) -> bool:
    """Whether it is 1, or is that unless it is 0, as that of `x[:1]` is."""
    return is_at_most(extent, 1) if is_dynamic(extent) else extent == 1


def broadcast_extents(extents: Sequence[int]) -> int | None:
    """None if they do not broadcast. Any other dynamic extent must turn out equal to the rest."""
    others = [extent for extent in extents if not same(extent, 1)]
    return choose([n for n in others if not _is_repeatable(n)] or others or [1])


def broadcast_shapes(name: str, *shapes: Shape) -> Shape:
    axes = itertools.zip_longest(*map(reversed, shapes), fillvalue=1)
    extents = [extent for extent in map(broadcast_extents, axes) if extent is not None]
    if len(extents) < max(map(len, shapes)):
        listed = " and ".join(str(shape) for shape in shapes)
        raise ValueError(f"{name}: the shapes {listed} do not broadcast")
    return tuple(reversed(extents))


def may_broadcast(name: str, shape: Shape, to: Shape) -> bool:
    """Whether `shape` may turn out to broadcast to the shape `to`."""
    both = broadcast_shapes(name, to, shape)
    return may_match(both, to) and all(
        same(a, 1) for a, b in zip(both, to, strict=True) if same(b, 1)
    )


def _settle_extents(value: Tracer, shape: Shape) -> Tracer:
    """Makes each extent of `value` 1, or that of its axis among the last ones of `shape`."""
    wanted = shape[len(shape) - value.ndim :]
    for axis, (own, extent) in enumerate(zip(value.shape, wanted, strict=True)):
        if is_dynamic(own) and _is_repeatable(own) and not same(own, extent):
            require(smaller(extent, 1), own, f"cannot broadcast {value.shape} to {shape}")
            value = record("pad", value, axis=axis, start=0, full_extent=1)
    pairs = zip(value.shape, wanted, strict=True)
    return fit(value, [1 if same(own, 1) else extent for own, extent in pairs])


def expand(value: Tracer, shape: Shape) -> Tracer:
    """Broadcasts to a `shape` that `broadcast_shapes` allows."""
    if is_dynamic(*value.shape, *shape):
        value = _settle_extents(value, shape)
    if same_shape(value.shape, shape):
        return value
    if same(value.size, 1):
        return record("broadcast", value, shape=shape)
    padded = (1,) * (len(shape) - value.ndim) + value.shape
    repeated = [axis for axis, extent in enumerate(shape) if not same(padded[axis], extent)]
    value = reshaped(value, [extent for axis, extent in enumerate(shape) if axis not in repeated])
    for axis in repeated:
        value = record("broadcast_along", value, axis=axis, extent=shape[axis])
    return value


def align(name: str, *values: ArrayLike, floating: bool = False) -> list[Tracer]:
    """Gives `values` one type and one shape."""
    operands = [to_operand(value) for value in values]
    shape = broadcast_shapes(name, *(_shape(operand) for operand in operands))
    dtype = common_dtype(name, operands, floating=floating)

    def to_aligned(operand: Operand, dtype: DType) -> Tracer:
        return expand(adopt(operand, dtype), shape)

    aligned = [to_aligned(operand, dtype) for operand in operands]
    if is_float(dtype) and all(map(is_untyped, operands)) and not all(map(_is_weak, operands)):
        for operand, value in zip(operands, aligned, strict=True):
            if _is_weak(operand) and value is not operand:
                value.adaptation = Adaptation(functools.partial(to_aligned, operand), False)
    return aligned


def conform(value: ArrayLike, model: Tracer, what: str) -> Tracer:
    """Checks that `value`, the `what` of `model`, is like it. A scalar takes its type."""
    operand = to_operand(value)
    if is_untyped(operand) and _kind(_dtype(operand)) <= _kind(model.dtype):
        operand = adopt(operand, model.dtype)
    found = lift(operand)
    if model.weak and _kind(found.dtype) == _kind(model.dtype):
        found = cast(found, model.dtype)
    if not may_match(found.shape, model.shape) or found.dtype != model.dtype:
        error = TypeError if may_match(found.shape, model.shape) else ValueError
        raise error(f"{what} must be {describe(model)}, not {describe(found)}")
    return fit(found, model.shape)


def to_float(value: ArrayLike) -> Tracer:
    return align("", value, floating=True)[0]


def to_indices(value: ArrayLike) -> Tracer:
    indices = lift(value)
    if not is_integer(indices.dtype):
        raise TypeError(f"indices must be integers, not {describe(indices)}")
    return cast(indices, I32 if np.can_cast(indices.dtype, I32) else I64)


def from_end(value: ArrayLike, extent: int) -> Tracer:
    """Indices in which -1 means the last of `extent`. One out of range stays, for the error."""
    given = lift(value)
    indices = to_indices(given)
    if given.dtype.kind == "u":
        return indices
    if not is_at_most(extent, np.iinfo(indices.dtype).max):
        indices = cast(indices, I64)
    return record("where", (indices < 0) & (indices >= -extent), indices + extent, indices)


def arithmetic_dtype(dtype: DType) -> DType:
    """A type that the dialect adds in, and whose low bits are those of an integer `dtype`."""
    if is_float(dtype):
        return dtype
    return I32 if dtype.itemsize <= 4 else I64


def total_dtype(dtype: DType) -> DType:
    """The type of a sum or a product."""
    return dtype if is_float(dtype) or dtype == np.uint64 else I64


def _recentre(x: Tracer, origin: DType) -> Tracer:
    """Maps uint64 onto int64 in order. It wraps, and so is its own inverse."""
    return x + np.iinfo(I64).min if origin == np.uint64 else x


def to_signed(x: Tracer) -> Tracer:
    """`x` in a type that the ops take, and in the same order."""
    if is_float(x.dtype):
        return x
    return _recentre(cast(x, I32 if np.can_cast(x.dtype, I32) else I64), x.dtype)


def from_signed(x: Tracer, origin: DType) -> Tracer:
    return cast(_recentre(x, origin), origin)


def reversed_order(x: Tracer) -> Tracer:
    """Its own inverse. Negating would not do for the least integer."""
    return -x if is_float(x.dtype) else ~x
