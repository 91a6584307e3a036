"""Ops that read or write at indices. One that is out of range fails the call."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

from topos._src.core.host import BOOL, I64, Shape, is_float
from topos._src.core.tracer import Array, ArrayLike, Tracer
from topos._src.core.tracing import checked, lift
from topos._src.numpy import order
from topos._src.numpy.elementwise import where
from topos._src.numpy.ops import gather, scatter
from topos._src.numpy.promotion import expand, reshaped
from topos._src.numpy.shapes import arange, broadcast_to, moveaxis
from topos._src.numpy.updates import at
from topos._src.torch.rules.registry import Call, at_least_vector, rule, to, wrap_axis
from topos._src.transforms.custom import custom_vjp
from topos._src.translation.formulas import detach


@rule("embedding")
def _embed(
    call: Call, table: Tracer, indices: Tracer, padding: int, by_frequency: bool, sparse: bool
) -> Array:
    if by_frequency or sparse:
        raise NotImplementedError("its gradient is sparse, or is scaled by frequency")
    rows = lift(gather(table, indices))
    return rows if padding < 0 else where((indices == padding)[..., None], detach(rows), rows)


@rule("index_select")
def _select(call: Call, x: Tracer, axis: int, indices: Tracer) -> Array:
    return moveaxis(gather(moveaxis(at_least_vector(x), axis, 0), indices.ravel()), 0, axis)


@rule("index_add")
def _add_rows(
    call: Call, x: Tracer, axis: int, indices: Tracer, rows: Tracer, *, alpha: float = 1
) -> Array:
    table, rows = (lift(moveaxis(at_least_vector(call.widen(a)), axis, 0)) for a in (x, rows))
    rows = rows if alpha == 1 else rows * call.widen(alpha)
    sums = scatter(rows if is_float(rows.dtype) else to(rows, I64), indices.ravel(), len(table))
    return moveaxis(to(table, sums.dtype) + sums, 0, axis)


@rule("index_fill")
def _fill_rows(call: Call, x: Tracer, axis: int, indices: Tracer, value: ArrayLike) -> Array:
    x = at_least_vector(x)
    axis = wrap_axis(axis, x)
    is_filled = at(expand(to(False, BOOL), (x.shape[axis],)))[indices.ravel()].set(True)
    return where(is_filled.reshape(-1, *[1] * (x.ndim - axis - 1)), to(value, x.dtype), x)


def _subscript(indices: Sequence[Tracer | None]) -> tuple[Any, ...]:
    if any(index is not None and index.dtype.itemsize == 1 for index in indices):
        raise NotImplementedError("a mask picks a number of entries that depends on the data")
    return tuple(slice(None) if index is None else index for index in indices)


def _set(x: Tracer, subscript: Any, values: Tracer) -> Tracer:
    """Where an index repeats, PyTorch gives the gradient to each value, and not just the last."""
    values = lift(
        broadcast_to(reshaped(values, _drop_leading_ones(values.shape)), x[subscript].shape)
    )
    if not is_float(x.dtype):
        return lift(at(x)[subscript].set(values))
    put = custom_vjp(lambda x, values: at(x)[subscript].set(values))
    put.defvjp(
        lambda x, values: (put(x, values), None),
        lambda _, seed: (at(seed)[subscript].set(0), seed[subscript]),
    )
    return lift(put(x, values))


def _drop_leading_ones(shape: Shape) -> Shape:
    return tuple(itertools.dropwhile(lambda extent: extent == 1, shape))


rule("take")(lambda call, x, indices: x.ravel()[indices])
rule("index.Tensor", "_unsafe_index")(lambda call, x, indices: x[_subscript(indices)])


@rule("index_put", "_unsafe_index_put")
def _put(
    call: Call, x: Tracer, indices: Sequence[Tracer | None], values: Tracer, adds: bool
) -> Array:
    values, mask = to(values, x.dtype), indices[-1]
    if mask is not None and mask.dtype == BOOL and all(index is None for index in indices[:-1]):
        trailing = x.ndim - mask.ndim - len(indices) + 1
        # Otherwise each entry that the mask picks has a value of its own.
        if len(shape := _drop_leading_ones(values.shape)) <= trailing:
            values = reshaped(values, shape)
            return where(
                reshaped(mask, mask.shape + (1,) * trailing), x + values if adds else values, x
            )
    subscript = _subscript(indices)
    return at(x)[subscript].add(values) if adds else _set(x, subscript, values)


def _locate(shape: Shape, axis: int, indices: Tracer) -> Tracer:
    """Where in a flattened tensor of `shape` each of `indices` points."""
    places = to(0, I64)
    for position, count in enumerate(indices.shape):
        stride = math.prod(shape[position + 1 :])
        if position == axis:
            # Looking the offset up checks the index against its own axis.
            places = places + gather(arange(shape[axis], dtype=I64) * stride, indices)
        else:
            steps = lift(arange(count, dtype=I64)) * stride
            places = places + steps.reshape(count, *[1] * (indices.ndim - position - 1))
    return places


@rule("gather")
def _gather(
    call: Call, x: Tracer, axis: int, indices: Tracer, *, sparse_grad: bool = False
) -> Array:
    if sparse_grad:
        raise NotImplementedError("its gradient is sparse")
    x = at_least_vector(x)
    return gather(x.ravel(), _locate(x.shape, wrap_axis(axis, x), at_least_vector(indices)))


@rule("scatter_reduce.two")
def _scatter(
    call: Call,
    x: Tracer,
    axis: int,
    indices: Tracer,
    source: ArrayLike,
    reduce: str,
    *,
    include_self: bool = True,
) -> Array:
    if not indices.size:
        return x
    x, indices, values = (
        at_least_vector(call.widen(x)),
        at_least_vector(indices),
        call.widen(source),
    )
    if values.ndim:
        values = values[tuple(map(slice, indices.shape))]
    places = _locate(x.shape, wrap_axis(axis, x), indices).ravel()
    values, table = expand(values, indices.shape).ravel(), x.ravel()
    if reduce == "set":
        return _set(table, places, values).reshape(x.shape)
    if not include_self:
        extremes = (-math.inf, math.inf) if is_float(x.dtype) else (values.min(), values.max())
        start = {"prod": 1, "amax": extremes[0], "amin": extremes[1]}.get(reduce, 0)
        table = lift(at(table)[places].set(call.widen(start)))
    method = {"prod": "mul", "multiply": "mul", "amax": "max", "amin": "min"}
    table = getattr(at(table)[places], method.get(reduce, "add"))(values)
    if reduce == "mean":
        ones = expand(to(1, I64), places.shape)
        counts = to((scatter(ones, places, table.size) + int(include_self)).clip(1), table.dtype)
        table = table / counts if is_float(table.dtype) else table // counts
    return reshaped(table, x.shape)


rule("scatter")(functools.partial(_scatter, reduce="set"))
rule("scatter_add")(functools.partial(_scatter, reduce="sum"))


@rule("masked_scatter")
def _fill_from(call: Call, x: Tracer, mask: Tracer, source: Tracer) -> Array:
    flat = expand(mask, call.shape).ravel()
    taken = lift(order.cumsum(flat))
    taken = checked(taken, taken[-1] <= source.size, "masked_scatter: the source is too short")
    if not source.size:
        return expand(x, call.shape)
    return where(
        flat, gather(source.ravel(), (taken - 1).clip(0)), expand(x, call.shape).ravel()
    ).reshape(call.shape)


@rule("searchsorted.Tensor")
def _search(
    call: Call,
    ordered: Tracer,
    values: Tracer,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: Any = None,
) -> Array:
    if ordered.ndim != 1 or ordered.dtype != values.dtype:
        raise NotImplementedError("it searches several lines, or for another type")
    return order.searchsorted(ordered, values, side or ("right" if right else "left"))


rule("bucketize.Tensor")(
    lambda call, values, ordered, **options: _search(call, ordered, values, **options)
)


@rule("_embedding_bag", "_embedding_bag_forward_only")
def _embed_bags(
    call: Call, table: Tracer, indices: Tracer, offsets: Tracer, *options: Any
) -> list[Any]:
    by_frequency, mode, sparse, weights, ends_with_offset, padding = options
    rows, count = call.widen(_embed(call, table, indices, -1, by_frequency, sparse)), call.shape[0]
    positions = arange(len(indices), dtype=offsets.dtype)
    bags = order.searchsorted(offsets[:count], positions, "right") - 1
    is_counted = indices != padding
    if ends_with_offset:
        is_counted &= positions < offsets[-1]
    sizes = scatter(to(is_counted, I64), bags, count)[:, None]
    if mode == 2:
        least = expand(call.widen(-math.inf), call.shape)
        result = where(
            sizes == 0, 0, at(least)[bags].max(where(is_counted[:, None], rows, -math.inf))
        )
    else:
        rows = rows if weights is None else rows * call.widen(weights)[:, None]
        result = scatter(where(is_counted[:, None], rows, 0), bags, count)
        result = result / call.widen(sizes.clip(1)) if mode == 1 else result

    def refuse() -> None:
        raise NotImplementedError("its record for PyTorch's own gradient is used")

    return [result, refuse, refuse, refuse]
