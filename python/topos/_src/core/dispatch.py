"""Answers a call of one of NumPy's own functions on traced values."""

import inspect
from collections.abc import Sequence
from typing import Any

from topos._src.core.names import array_functions

# What Topos knows under another name.
_FUNCTIONS = {
    "absolute": "abs",
    "fabs": "abs",
    "amax": "max",
    "amin": "min",
    "add.reduce": "sum",
    "add.accumulate": "cumsum",
    "multiply.reduce": "prod",
    "multiply.accumulate": "cumprod",
    "maximum.reduce": "max",
    "minimum.reduce": "min",
}
_KEYWORDS = {"a_min": "min", "a_max": "max"}
# Options that choose an algorithm, and no result.
_HINTS = ("kind", "optimize")
# The functions whose `dtype` is as if their operand had that type.
_TYPED = ("sum", "prod", "cumsum", "cumprod", "mean", "var", "std", "zeros_like", "ones_like")


def call_for_numpy(name: str, arguments: Sequence[Any], given: dict[str, Any]) -> Any:
    own = _FUNCTIONS.get(name, name)
    if (function := array_functions.get(own)) is None:
        raise TypeError(f"numpy.{name} cannot be traced; write it with the functions of topos")
    signature = inspect.signature(function)
    options = {_KEYWORDS.get(key, key): value for key, value in given.items() if key not in _HINTS}
    options = {key: x for key, x in options.items() if x is not None or key in signature.parameters}
    if own == "pad" and options.get("mode") == "constant":
        del options["mode"]
    dtype = options.pop("dtype", None) if own in _TYPED else None
    try:
        signature.bind(*arguments, **options)
    except TypeError as error:
        raise TypeError(f"numpy.{name} cannot be traced with these arguments: {error}") from None
    if dtype is None:
        return function(*arguments, **options)
    return function(arguments[0].astype(dtype), *arguments[1:], **options).astype(dtype)
