"""The windows of convolutions and pools.

A size, stride, padding or dilation is one integer, or a pair for the height and the width. Padding
may also be "valid", which is none, or "same", which gives ceil(extent / stride) windows and puts an
odd zero last.
"""

from typing import Literal, TypeAlias

from topos._src.core.axes import ShapeLike, to_shape
from topos._src.core.host import Shape

Padding: TypeAlias = ShapeLike | Literal["same", "valid"]


def to_single(name: str, value: ShapeLike, least: int = 1) -> int:
    numbers = () if isinstance(value, str) else to_shape(value)
    if len(numbers) != 1 or numbers[0] < least:
        raise ValueError(f"{name} must be one integer of at least {least}, not {value!r}")
    return numbers[0]


def to_pair(name: str, value: ShapeLike, least: int = 1) -> Shape:
    numbers = () if isinstance(value, str) else to_shape(value)
    if len(numbers) not in (1, 2) or min(numbers) < least:
        raise ValueError(f"{name} must be one or two integers of at least {least}, not {value!r}")
    return (numbers[0], numbers[-1])


def to_padding(padding: Padding) -> Shape | None:
    """None is "same"."""
    if not isinstance(padding, str):
        return to_pair("padding", padding, least=0)
    if padding.lower() not in ("same", "valid"):
        raise ValueError(f'padding must be "same", "valid" or integers, not {padding!r}')
    return None if padding.lower() == "same" else (0, 0)
