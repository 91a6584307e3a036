"""Records the ops of the layers that are written in C++, and converts their arguments."""

import operator
from collections.abc import Callable
from typing import Any

from topos import _core
from topos._src.core.extents import larger, same, smaller
from topos._src.core.host import BOOL, DType, Scalar, is_float
from topos._src.core.tracer import ArrayLike, Tracer
from topos._src.core.tracing import current, fit, lift, lift_fixed, record, require
from topos._src.numpy.promotion import align, cast
from topos._src.numpy.shapes import broadcast_to


def lift_optional(value: ArrayLike | None) -> Tracer | None:
    return None if value is None else lift(value)


def to_number(value: ArrayLike) -> Tracer | float:
    """A Python number stays one, and so is rounded only when its type is known."""
    return value if isinstance(value, int | float) else lift(value)


def _typed(number: float, dtype: DType) -> Scalar:
    return number if is_float(dtype) else bool(number) if dtype == BOOL else int(number)


def _record(op: str, operands: list[Tracer | float], attributes: dict[str, Any]) -> Tracer:
    values = [operand for operand in operands if isinstance(operand, Tracer)]
    if op == "convert":
        return cast(values[0], attributes["element_type"])
    if op == "expect":
        return fit(values[0], attributes["shape"])
    if op == "numpy.broadcast_to":
        return lift(broadcast_to(values[0], attributes["shape"]))

    def to_value(operand: Tracer | float) -> Tracer:
        if isinstance(operand, Tracer):
            return operand
        return align(op, _typed(operand, values[-1].dtype), values[-1])[0]

    return record(op, *map(to_value, operands), **attributes)


def _number_extent(extent: int) -> int:
    """Extents that are known to be equal get one number."""
    known = current().known_extents
    for number, other in enumerate(known):
        if same(extent, other):
            return number
    known.append(extent)
    return len(known) - 1


_ON_EXTENTS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.floordiv,
    "min": smaller,
    "max": larger,
}

_core.set_hook("number of extent", _number_extent)
_core.set_hook("extent of number", lambda number: current().known_extents[number])
_core.set_hook("arithmetic", lambda step, a, b: _ON_EXTENTS[step](a, b))
_core.set_hook("require", require)
_core.set_hook("lift", lift)
_core.set_hook("op", _record)
_core.set_hook("scalar", lambda number, dtype: current().scalar(_typed(number, dtype), dtype))
_core.set_hook("result", lambda first, position: current().sibling(first, position))
_core.set_hook("constant", lift_fixed)
