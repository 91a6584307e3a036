"""Shapes and axes as users give them, checked and in one form."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any, SupportsIndex, TypeAlias

import numpy as np

from topos._src.core.extents import to_size
from topos._src.core.host import Shape

ShapeLike: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
Axes: TypeAlias = ShapeLike | None


def to_sizes(shape: ShapeLike, what: str = "a shape or an axis") -> Shape:
    """Integers, or dynamic extents."""
    is_sequence = isinstance(shape, Iterable) and np.ndim(shape) > 0  # type: ignore[arg-type]
    parts: Any = shape if is_sequence else [shape]
    if not all(hasattr(part, "__index__") for part in parts):
        raise TypeError(f"{what} must be an integer or a sequence of them, not {shape!r}")
    return tuple(map(to_size, parts))


def to_shape(shape: ShapeLike, what: str = "a shape or an axis") -> Shape:
    """Integers that are known now."""
    return tuple(map(operator.index, to_sizes(shape, what)))


def to_axis(axis: SupportsIndex, rank: int) -> int:
    if not hasattr(axis, "__index__"):
        raise TypeError(f"the axis must be one integer, not {axis!r}")
    position = operator.index(axis)
    if not -rank <= position < rank:
        raise np.exceptions.AxisError(position, rank)
    return position % rank


def to_axes(axes: ShapeLike | None, rank: int) -> list[int]:
    """None stands for all."""
    if axes is None:
        return list(range(rank))
    positions = [to_axis(axis, rank) for axis in to_shape(axes)]
    if len(set(positions)) != len(positions):
        raise ValueError(f"the axes {axes} name one twice")
    return positions
