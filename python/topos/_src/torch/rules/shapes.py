"""Ops that make tensors, view them or put them together."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

from topos._src.core.host import F64, I64, is_float
from topos._src.core.tracer import Array, ArrayLike, Tracer
from topos._src.core.tracing import lift
from topos._src.numpy import arrangements, shapes
from topos._src.numpy.ops import gather, narrow, unfold
from topos._src.numpy.promotion import expand, permuted, reshaped
from topos._src.numpy.updates import at
from topos._src.torch.rules.registry import Call, at_least_vector, rule, to, wrap_axis
from topos._src.torch.tensors import Meta
from topos._src.translation.formulas import detach
from topos._src.translation.windows import surround


def _fill(call: Call, value: ArrayLike) -> Tracer:
    return expand(to(value, call.dtype), call.shape)


@rule("zeros", "zeros_like", "new_zeros", "zero", "_efficientzerotensor")
@rule("empty", "empty_strided", "empty_permuted", "empty_like", "new_empty", "new_empty_strided")
def _zeros(call: Call, *sizes: object) -> Tracer:
    return _fill(call, 0)


rule("ones", "ones_like", "new_ones")(lambda call, *sizes: _fill(call, 1))
rule("scalar_tensor", "full", "full_like", "new_full", "fill")(
    lambda call, *given: _fill(call, given[-1])
)
rule("copy")(lambda call, target, source, non_blocking: _fill(call, source))
rule("detach")(lambda call, x: detach(x))


@rule("alias", "clone", "_to_copy", "lift_fresh", "lift_fresh_copy", "prims::convert_element_type")
def _same(call: Call, x: Tracer, *dtype: object) -> Tracer:
    return x


@rule("view.default", "_unsafe_view", "squeeze", "unsqueeze", "prims::squeeze", "prims::split_dim")
def _reshape(call: Call, x: Tracer, *axes: object) -> Tracer:
    return reshaped(x, call.shape)


@rule("arange")
def _arange(call: Call, *bounds: float) -> Array:
    start, step = bounds[0] if len(bounds) > 1 else 0, bounds[2] if len(bounds) > 2 else 1
    dtype = F64 if is_float(call.dtype) else I64
    return to(lift(shapes.arange(call.shape[0], dtype=I64)), dtype) * to(step, dtype) + to(
        start, dtype
    )


@rule("prims::iota")
def _iota(call: Call, length: int, *, start: int, step: int, requires_grad: bool) -> Array:
    return _arange(call, start, length, step)


rule("permute", "prims::transpose")(lambda call, x, order: x.transpose(order))
rule("t")(lambda call, x: x.T)
rule("transpose")(lambda call, x, first, second: at_least_vector(x).swapaxes(first, second))
rule("expand")(lambda call, x, sizes, implicit=False: expand(x, call.shape))
rule("flip", "prims::rev")(lambda call, x, axes: arrangements.flip(at_least_vector(x), axes))
rule("repeat")(lambda call, x, counts: arrangements.tile(x, counts))
rule("diagonal")(lambda call, x, *place: arrangements.diagonal(x, *place))
rule("eye")(lambda call, *sizes: arrangements.eye(call.shape[0], call.shape[1], dtype=call.dtype))
rule("tril")(lambda call, x, offset: arrangements.tril(x, offset))
rule("triu")(lambda call, x, offset: arrangements.triu(x, offset))


@rule("prims::broadcast_in_dim")
def _broadcast(call: Call, x: Tracer, shape: Sequence[int], axes: Sequence[int]) -> Tracer:
    extents = dict(zip(axes, x.shape, strict=True))
    return expand(reshaped(x, [extents.get(axis, 1) for axis in range(len(shape))]), call.shape)


@rule("roll")
def _roll(call: Call, x: Tracer, shifts: Sequence[int], axes: Sequence[int]) -> Array:
    return (
        arrangements.roll(x, shifts, axes) if axes and x.ndim else arrangements.roll(x, shifts[0])
    )


def _along(x: Tracer, axis: int, entry: int | slice) -> tuple[int | slice, ...]:
    return (*[slice(None)] * wrap_axis(axis, x), entry)


rule("select")(lambda call, x, axis, index: x[_along(x, axis, index)])
rule("slice")(lambda call, x, axis, *bounds: x[_along(x, axis, slice(*bounds))])


@rule("select_scatter")
def _put_entry(call: Call, x: Tracer, values: Tracer, axis: int, index: int) -> Array:
    return at(x)[_along(x, axis, index)].set(to(values, x.dtype))


@rule("slice_scatter")
def _put_slice(call: Call, x: Tracer, values: Tracer, axis: int, *bounds: int | None) -> Array:
    return at(x)[_along(x, axis, slice(*bounds))].set(to(values, x.dtype))


@rule("diagonal_scatter")
def _put_diagonal(call: Call, x: Tracer, values: Tracer, offset: int, *axes: int) -> Array:
    count = values.shape[-1]
    rows, columns = (shapes.arange(count) + max(shift, 0) for shift in (-offset, offset))
    matrices = at(shapes.moveaxis(x, axes, (-2, -1)))[..., rows, columns].set(to(values, x.dtype))
    return shapes.moveaxis(matrices, (-2, -1), axes)


@rule("split", "split_with_sizes", "unsafe_split", "unsafe_split_with_sizes", "unbind")
def _split(call: Call, x: Tracer, *given: Any) -> list[Any]:
    axis, is_unbound = given[-1], len(given) == 1
    sizes = [1 if is_unbound else part.shape[axis] for part in call.node.meta["val"]]
    starts = itertools.accumulate(sizes, initial=0)
    return [functools.partial(narrow, x, axis, *part) for part in zip(starts, sizes, strict=False)]


@rule("cat", "prims::cat")
def _concatenate(call: Call, parts: Sequence[Tracer], axis: int) -> Array:
    # A vector without elements may stand among tensors of any rank.
    filled = [to(part, call.dtype) for part in parts if part.size]
    return filled[0] if len(filled) == 1 else shapes.concatenate(filled, axis)


@rule("stack")
def _stack(call: Call, parts: Sequence[Tracer], axis: int) -> Array:
    return shapes.stack([to(part, call.dtype) for part in parts], axis)


@rule("unfold")
def _unfold(call: Call, x: Tracer, axis: int, size: int, step: int) -> Array:
    return shapes.moveaxis(unfold(at_least_vector(x), axis, size, step), wrap_axis(axis, x) + 1, -1)


def _pair_margins(numbers: Sequence[int]) -> list[tuple[int, int]]:
    """PyTorch lists them from the last axis."""
    return list(zip(numbers[::2], numbers[1::2], strict=True))[::-1]


@rule("constant_pad_nd")
def _pad(call: Call, x: Tracer, margins: Sequence[int], value: float) -> Array:
    is_zero = isinstance(value, int | float) and value == 0 and math.copysign(1, value) > 0
    return surround(x, _pair_margins(margins), 0 if is_zero else to(value, x.dtype))


def _pad_from_within(call: Call, x: Tracer, margins: Sequence[int]) -> Tracer:
    is_mirrored = call.node.target.__name__.startswith("reflection")
    for axis, (low, _) in enumerate(pairs := _pair_margins(margins), x.ndim - len(pairs)):
        places, last = lift(shapes.arange(call.shape[axis])) - low, x.shape[axis] - 1
        places = last - abs(last - abs(places)) if is_mirrored else places.clip(0, last)
        x = lift(shapes.moveaxis(gather(shapes.moveaxis(x, axis, 0), places), 0, axis))
    return x


for _kind, _rank in itertools.product(("reflection", "replication"), (1, 2, 3)):
    rule(f"{_kind}_pad{_rank}d")(_pad_from_within)


def _locate(
    call: Call, x: Tracer, sizes: Any, strides: Any, offset: Any
) -> tuple[Tracer, Tracer, Meta]:
    """The memory of `x`, the places in it that a strided view reads, and how it is laid out."""
    model, root = call.get_model(0), call.node.args[0]
    while getattr(root.target, "is_view", False):
        root = root.args[0]
    meta = Meta.of(model)
    # The offset counts from the start of the storage, which for an input may lie anywhere.
    if meta != meta.without_gaps() or (offset is not None and root.op == "placeholder"):
        raise NotImplementedError("it may read memory outside of its operand")
    start = 0 if offset is None else offset - model.storage_offset()
    if (
        start < 0
        or start + sum((n - 1) * step for n, step in zip(sizes, strides, strict=True)) >= x.size
    ):
        raise NotImplementedError("it reads memory outside of its operand")
    places = to(start, I64)
    for size, step in zip(sizes, strides, strict=True):
        places = places[..., None] + shapes.arange(size, dtype=I64) * step
    return meta.to_memory(x), places, meta


@rule("as_strided")
def _view_strided(call: Call, x: Tracer, *layout: Any) -> Array:
    memory, places, _ = _locate(call, x, *layout)
    return gather(memory.ravel(), places)


@rule("as_strided_scatter")
def _put_strided(call: Call, x: Tracer, values: Tracer, *layout: Any) -> Array:
    memory, places, meta = _locate(call, x, *layout)
    changed = lift(at(memory.ravel())[places].set(to(values, x.dtype))).reshape(memory.shape)
    return permuted(changed, [meta.order.index(axis) for axis in range(x.ndim)])
