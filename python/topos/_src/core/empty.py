"""Arrays with no element, which the ops of the dialect do not take.

In the graph, each has a stand-in, with 1 for each extent of 0, whose elements nothing reads.
What an op makes of it follows from shapes alone.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from topos._src.core.host import BOOL, DType, HostArray, Shape
from topos._src.core.tracer import Tracer


def stand_in_shape(shape: Sequence[int]) -> Shape:
    return tuple(extent or 1 for extent in shape)


def stand_in(array: Any) -> Any:
    """An argument as a program takes it."""
    return array if np.size(array) else np.zeros(stand_in_shape(array.shape), array.dtype)


def restore(array: HostArray, result: Tracer) -> HostArray:
    """A program's `array` for `result`, as the caller gets it."""
    return array if result.size else np.empty(result.shape, result.dtype)


def is_involved(operands: Sequence[Tracer], attributes: Mapping[str, Any]) -> bool:
    """Whether an operand or the result of an op is empty."""
    extents = [attributes.get(name) for name in ("extent", "len", "vocab")]
    return 0 in (*extents, *attributes.get("shape", ())) or any(0 in x.shape for x in operands)


def _result_shape(op: str, shapes: Sequence[Shape], given: Mapping[str, Any]) -> Shape:
    x, axis = shapes[0], given.get("axis", 0)

    def with_axis(*extents: int, replaced: int = 1) -> Shape:
        return (*x[:axis], *extents, *x[axis + replaced :])

    def check_fit(start: int, length: int, extent: int) -> None:
        if not 0 <= start <= extent - length:
            raise ValueError(f"{op}: {length} entries from {start} do not fit an axis of {extent}")

    match op:
        case "broadcast" | "random" | "reshape":
            return tuple(given["shape"])
        case "permute":
            return tuple(x[position] for position in given["order"])
        case "broadcast_along":
            return with_axis(given["extent"], replaced=0)
        case "narrow" | "narrow_at":
            check_fit(given.get("start", 0), given["len"], x[axis])
            return with_axis(given["len"])
        case "update_at":
            check_fit(0, shapes[1][axis], x[axis])
        case "pad":
            check_fit(given["start"], x[axis], given["full_extent"])
            return with_axis(given["full_extent"])
        case "concat":
            return with_axis(sum(shape[axis] for shape in shapes))
        case "unfold":
            span = given["dilation"] * (given["size"] - 1) + 1
            check_fit(0, span, x[axis])
            return with_axis(len(range(0, x[axis] - span + 1, given["step"])), given["size"])
        case "fold":
            return with_axis(given["extent"], replaced=2)
        case "sum":
            return ()
        case "max_along" | "argmax_along" if not x[axis]:
            raise ValueError("an axis with no entries has no maximum or minimum")
        case "sum_along" | "max_along" | "argmax_along" | "logsumexp":
            return with_axis()
        case "matmul":
            return (*x[:-1], shapes[1][-1])
        case "selection":
            if x[0]:
                raise IndexError("an axis with no entries cannot be indexed")
            return (0, given["vocab"])
        case "gather":
            return with_axis(shapes[1][0])
        case "scatter":
            return with_axis(shapes[1][1])
    return x


def describe_result(
    op: str, operands: Sequence[Tracer], attributes: Mapping[str, Any]
) -> tuple[DType, Shape, float]:
    """The type, the shape and the value of each element of an op's result.

    Only the result of `concat` and `update_at` can hold elements of their operands instead.
    """
    shape = _result_shape(op, [operand.shape for operand in operands], attributes)
    if min(shape, default=0) < 0:
        raise ValueError(f"{op}: no extent may be negative, but the result would be {shape}")
    dtype = BOOL if op in ("compare", "selection") else operands[op == "where"].dtype
    return attributes.get("element_type", dtype), shape, -math.inf if op == "logsumexp" else 0
