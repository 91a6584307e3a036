"""The windows of convolutions and pools.

A size, stride, padding or dilation is one integer, or a pair for the height and the width. Padding
may also be "valid", which is none, or "same", which gives ceil(extent / stride) windows and puts an
odd zero last.
"""

from typing import Literal, TypeAlias

from topos._src.core.axes import ShapeLike, to_shape
from topos._src.core.host import Shape
from topos._src.core.tracer import Tracer
from topos._src.core.tracing import lift
from topos._src.numpy.ops import unfold
from topos._src.numpy.shapes import pad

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


def to_padding(padding: Padding) -> Shape | Literal["same"]:
    if not isinstance(padding, str):
        return to_pair("padding", padding, least=0)
    if padding.lower() not in ("same", "valid"):
        raise ValueError(f'padding must be "same", "valid" or integers, not {padding!r}')
    return "same" if padding.lower() == "same" else (0, 0)


def _margins(padding: Padding, axis: int, extent: int, span: int, step: int) -> tuple[int, int]:
    amounts = to_padding(padding)
    if amounts != "same":
        return amounts[axis], amounts[axis]
    total = max((extent - 1) // step * step + span - extent, 0)
    return total // 2, total - total // 2


def pad_for_windows(
    x: Tracer, size: Shape, steps: Shape, padding: Padding, gaps: Shape = (1, 1), fill: float = 0
) -> Tracer:
    extents, spans = (0, 0, *x.shape)[-2:], [gaps[i] * (size[i] - 1) + 1 for i in (0, 1)]
    margins = [_margins(padding, i, extents[i], spans[i], steps[i]) for i in (0, 1)]
    if x.ndim < 2 or any(spans[i] > extents[i] + sum(margins[i]) for i in (0, 1)):
        raise ValueError(
            f"a window of {size} with dilation {gaps} does not fit {x.shape} with padding {padding}"
        )
    return lift(pad(x, [(0, 0)] * (x.ndim - 2) + margins, constant_values=fill))


def to_windows(
    x: Tracer, size: Shape, stride: ShapeLike, padding: Padding = 0, dilation: ShapeLike = 1
) -> Tracer:
    """[..., height, width] becomes [..., rows, size[0], columns, size[1]]."""
    steps, gaps = to_pair("stride", stride), to_pair("dilation", dilation)
    rows = unfold(pad_for_windows(x, size, steps, padding, gaps), -2, size[0], steps[0], gaps[0])
    return lift(unfold(rows, -1, size[1], steps[1], gaps[1]))
