"""Printing traced values when the function runs, and naming the source of a NaN."""

import json
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from topos import _core
from topos._src.core import trees
from topos._src.core.extents import Extent, estimate, is_dynamic
from topos._src.core.host import F64, I64, DType, HostArray, Scalar, is_data, is_float, to_host
from topos._src.core.tracer import Tracer
from topos._src.core.tracing import active, call_site, current, lift, nodes_of
from topos._src.numpy.elementwise import stop_gradient
from topos._src.numpy.promotion import cast
from topos._src.numpy.shapes import concatenate, zeros

Runner = Callable[[list[Any]], list[HostArray]]

# It passes a description in JSON, and the elements of all floats and of all other arrays. The
# dynamic extents of an array are integers that come before it.
_PRINT = b"""
func.func private @topos_print(tensor<?xi8>, tensor<?xf64>, tensor<?xi64>)
func.func @print(%text: tensor<?xi8>, %floats: tensor<?xf64>, %integers: tensor<?xi64>) {
  call @topos_print(%text, %floats, %integers) : (tensor<?xi8>, tensor<?xf64>, tensor<?xi64>) -> ()
  return
}
"""


def _carrier(dtype: DType) -> DType:
    return F64 if is_float(dtype) else I64


def _format(text: str, names: list[str], values: list[Any]) -> str:
    """The last `values` have `names`. Each is an array, or text."""
    shown = [x if isinstance(x, str) or x.ndim else x[()] for x in values]
    split = len(shown) - len(names)
    return text.format(*shown[:split], **dict(zip(names, shown[split:], strict=True)))


def _receive(description: bytes, floats: bytes, integers: bytes) -> None:
    text, names, forms = json.loads(description)
    rest = {F64: np.frombuffer(floats, F64), I64: np.frombuffer(integers, I64)}

    def take(name: str, extents: list[int | None]) -> HostArray:
        shape = [int(take("int64", [])) if extent is None else extent for extent in extents]
        carrier = _carrier(np.dtype(name))
        own, rest[carrier] = np.split(rest[carrier], [math.prod(shape)])
        return own.astype(name).reshape(shape)

    print(_format(text, names, [x if isinstance(x, str) else take(*x) for x in forms]), flush=True)


_core.set_printer(_receive)


def _to_printed(value: object) -> Any:
    if isinstance(value, Tracer):
        return value if active.get() else value.value
    if isinstance(value, Extent):
        return value
    if is_data(value):
        return to_host(value)
    if any(isinstance(leaf, Tracer | Extent) for leaf in trees.leaves(value)):
        raise TypeError(f"debug_print takes arrays one by one, not in a {type(value).__name__}")
    return str(value)


def _blank(x: Tracer) -> HostArray:
    return np.zeros(tuple(map(estimate, x.shape)), x.dtype)


def debug_print(text: str, /, *args: object, **kwargs: object) -> None:
    """Prints `text.format(*args, **kwargs)` each time that the function runs, with traced values.

    In a loop it prints on each trip, and again where a `checkpoint` or a pullback repeats the code.
    """
    names, values = list(kwargs), [_to_printed(x) for x in (*args, *kwargs.values())]
    if active.get() is None:
        print(_format(text, names, values), flush=True)
        return
    values = [x if isinstance(x, str) else stop_gradient(lift(x)) for x in values]
    # A wrong format is an error now, at the caller's line.
    _format(text, names, [x if isinstance(x, str) else _blank(x) for x in values])
    forms = [
        x if isinstance(x, str) else (x.dtype.name, [None if is_dynamic(n) else n for n in x.shape])
        for x in values
    ]
    parts: dict[DType, list[Tracer]] = {F64: [], I64: []}
    for x in values:
        if not isinstance(x, str):
            parts[I64] += [lift(extent).ravel() for extent in x.shape if is_dynamic(extent)]
            parts[_carrier(x.dtype)].append(cast(x, _carrier(x.dtype)).ravel())
    description = np.frombuffer(json.dumps([text, names, forms]).encode(), np.int8)
    # The last element is there because a tensor cannot be empty.
    rows = [concatenate([*own, zeros(1, dtype)]) for dtype, own in parts.items()]
    graph, operands = current().graph, nodes_of([lift(x) for x in (description, *rows)])
    graph.call(graph.include(_PRINT, "print", operands), operands, False, call_site())


def _has_nan(array: HostArray) -> bool:
    return is_float(array.dtype) and bool((array != array).any())


def _copy(leaves: list[Any]) -> list[Any]:
    return [x if isinstance(x, Scalar) else np.array(to_host(x)) for x in leaves]


def check_for_nan(
    run: Runner, find_nan: Callable[[list[Any]], object], names: list[str], donated: list[bool]
) -> Runner:
    """Makes `run` fail if it returns a NaN. `names` and `donated` describe its first leaves."""

    def checked(leaves: list[Any]) -> list[HostArray]:
        pairs = zip(leaves, donated, strict=False)
        at_risk = [to_host(x) for x, flag in pairs if flag and not isinstance(x, Scalar)]
        saved = [(array, array.copy()) for array in at_risk if array.flags.writeable]
        results = run(leaves)
        if not any(map(_has_nan, results)):
            return results
        for array, earlier in saved:
            np.copyto(array, earlier)
        match find_nan(_copy(leaves)):
            case int() as position if position < len(names):
                cause = f"the argument {names[position]} holds a NaN"
            case int():
                cause = "an array that the function closes over holds a NaN"
            case (place, op):
                cause = f"{place}'{op}' made the NaN that the function returns"
            case _:
                cause = 'the function returns a NaN, though not with numerics="exact"'
        raise FloatingPointError(cause)

    return checked
