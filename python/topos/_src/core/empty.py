"""Arrays with no element, which the ops of the dialect do not take.

In the graph, each has a stand-in, with 1 for each extent of 0, whose elements nothing reads.
What an op makes of it follows from shapes alone.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from topos._src.core.extents import is_dynamic, is_empty, is_less, same
from topos._src.core.host import BOOL, DType, HostArray, Shape
from topos._src.core.results import result_shape
from topos._src.core.tracer import Tracer


def stand_in_shape(shape: Sequence[int]) -> Shape:
    return tuple(1 if same(extent, 0) else extent for extent in shape)


def _fill_in(shape: Shape, array: HostArray) -> Shape:
    """`shape`, with the extents of `array` for its dynamic ones."""
    return tuple(own if is_dynamic(n) else n for n, own in zip(shape, array.shape, strict=True))


def stand_in(array: Any, shape: Shape | None = None) -> Any:
    """An argument as a program takes it. It was recorded for `shape`, or for its own."""
    shape = np.shape(array) if shape is None else shape
    if not is_empty(shape):
        return array
    return np.zeros(_fill_in(stand_in_shape(shape), array), array.dtype)


def restore(array: HostArray, result: Tracer) -> HostArray:
    """A program's `array` for `result`, as the caller gets it."""
    if not is_empty(result.shape):
        return array
    return np.empty(_fill_in(result.shape, array), result.dtype)


def is_involved(operands: Sequence[Tracer], attributes: Mapping[str, Any]) -> bool:
    """Whether an operand or the result of an op is empty."""
    extents = [attributes.get(name) for name in ("extent", "len", "vocab")]
    return is_empty([*extents, *attributes.get("shape", ())]) or any(
        is_empty(x.shape) for x in operands
    )


def describe_result(
    op: str, operands: Sequence[Tracer], attributes: Mapping[str, Any]
) -> tuple[DType, Shape, float]:
    """The type, the shape and the value of each element of an op's result.

    Only the result of `concat` and `update_at` can hold elements of their operands instead.
    """
    shape = result_shape(op, [operand.shape for operand in operands], attributes)
    if any(is_less(extent, 0) for extent in shape):
        raise ValueError(f"{op}: no extent may be negative, but the result would be {shape}")
    dtype = attributes.get("element_type")
    if dtype is None:
        dtype = BOOL if op in ("compare", "selection") else operands[op == "where"].dtype
    return dtype, shape, -math.inf if op == "logsumexp" else 0
