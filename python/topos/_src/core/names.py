"""The names by which users, NumPy and pickle know what is defined in `topos._src`."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

# The numpy layer's functions, by name. They compute with tracers, so a tracer cannot import them,
# and finds here what its operators and methods stand for.
array_functions: dict[str, Callable[..., Any]] = {}


def _is_definition(value: object) -> bool:
    return inspect.isfunction(value) or inspect.isclass(value)


def export_array_functions(namespace: dict[str, Any], prefix: str = "") -> None:
    """Ends a module of the numpy layer, and exports each definition that has no underscore.

    Type checkers take those for its exports too, as long as they see no `__all__`.
    """
    own = {
        name: value
        for name, value in namespace.items()
        if name[0] != "_" and _is_definition(value) and value.__module__ == namespace["__name__"]
    }
    namespace["__all__"] = list(own)
    array_functions.update({prefix + name: value for name, value in own.items()})


def publish(namespace: dict[str, Any]) -> None:
    """Ends a public module, so that reprs and pickles name it as the home of what it imports."""
    namespace["__all__"] = names = sorted(name for name in namespace if name[0] != "_")
    for definition in filter(_is_definition, map(namespace.__getitem__, names)):
        definition.__module__ = namespace["__name__"]


def find_global_name(function: Any) -> str | None:
    """The name by which pickle finds `function` in its module, if it has one."""
    module = sys.modules.get(getattr(function, "__module__", ""))
    name: str = getattr(function, "__qualname__", "")
    if (
        functools.reduce(lambda x, part: getattr(x, part, None), name.split("."), module)
        is function
    ):
        return name
    return next((key for key, x in getattr(module, "__dict__", {}).items() if x is function), None)
