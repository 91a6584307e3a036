"""When two Python values that a program depends on are the same to it."""

import dataclasses
import functools
import sys
from collections.abc import Hashable
from typing import Any

import numpy as np

NUMBERS = (int, float, complex, np.generic)


def package_of(module: str | None) -> str:
    return (module or "").partition(".")[0]


def _public_state(value: Any) -> dict[str, object]:
    """What an object's own `==` may compare. What it fills in lazily is left out."""
    kind = type(value)
    if dataclasses.is_dataclass(kind):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(kind)}
    if package_of(kind.__module__) in sys.stdlib_module_names:
        return {}
    names = [*getattr(value, "__dict__", ()), *getattr(kind, "__slots__", ())]
    return {
        name: getattr(value, name, None)
        for name in names
        if name[0] != "_" and not isinstance(getattr(kind, name, None), functools.cached_property)
    }


def distinguish(value: Any, enclosing: tuple[int, ...] = ()) -> Hashable:
    """A key that tells apart what compares equal but computes differently, such as 1 and 1.0, 0.0
    and -0.0, or two orders of a dict, also inside containers and objects."""
    kind: Any = type(value)
    if isinstance(value, NUMBERS):
        return kind, value if isinstance(value, int) else repr(value)
    if id(value) in enclosing:
        return None
    part = functools.partial(distinguish, enclosing=(*enclosing, id(value)))
    if isinstance(value, tuple | list | dict):
        return kind, *map(part, value.items() if isinstance(value, dict) else value)
    if isinstance(value, set | frozenset):
        return kind, frozenset(map(part, value))
    compares_contents = kind.__eq__ is not object.__eq__ and not isinstance(value, type)
    if compares_contents and (state := _public_state(value)):
        return kind, part(state)
    return kind, value if isinstance(value, Hashable) else id(value)
