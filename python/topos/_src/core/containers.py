"""Teaches optree each dataclass and mapping when it is first met, since it goes by exact types."""

import dataclasses
import functools
import threading
from collections.abc import Iterable, Mapping
from typing import Any

import optree

from topos import _core
from topos._src.core.identity import distinguish

NAMESPACE = "topos"

_lock = threading.Lock()


def is_container(kind: type) -> bool:
    is_array = hasattr(kind, "__dlpack__")
    return (issubclass(kind, Mapping) or dataclasses.is_dataclass(kind)) and not is_array


def _describe(keys: tuple[Any, ...], children: list[Any]) -> Any:
    """Equal keys may differ in type, and the dicts within in order."""
    return distinguish((keys, _core.list_keys(tuple(children))))


def _flatten_mapping(mapping: Mapping[Any, Any]) -> tuple[list[Any], Any, tuple[Any, ...]]:
    keys, children = tuple(mapping), list(mapping.values())
    return children, (keys, _describe(keys, children)), keys


def _unflatten_mapping(kind: Any, form: Any, children: Iterable[Any]) -> Any:
    entries = dict(zip(form[0], children, strict=True))
    try:
        return kind(entries)
    except TypeError as error:
        raise TypeError(
            f"a {kind.__name__} is rebuilt as {kind.__name__}(entries), which failed: {error}"
        ) from None


def _flatten_dataclass(instance: Any) -> tuple[list[Any], Any, tuple[str, ...]]:
    kind, fields = type(instance), dataclasses.fields(instance)
    values = {f.name: getattr(instance, f.name) for f in fields if hasattr(instance, f.name)}
    # What `__post_init__` has set comes along too, since that does not run again.
    for name, value in getattr(instance, "__dict__", {}).items():
        if not isinstance(getattr(kind, name, None), functools.cached_property):
            values.setdefault(name, value)
    static = [field.name for field in fields if field.metadata.get("static")]
    constants = tuple((name, values.pop(name)) for name in static if name in values)
    names, children = tuple(values), list(values.values())
    return children, (names, constants, _describe(constants, children)), names


def _unflatten_dataclass(kind: type, form: Any, children: Iterable[Any]) -> Any:
    names, constants, _ = form
    instance: Any = object.__new__(kind)
    for name, value in (*zip(names, children, strict=True), *constants):
        object.__setattr__(instance, name, value)
    return instance


def register(kind: Any) -> None:
    functions: Any = (_flatten_dataclass, functools.partial(_unflatten_dataclass, kind))
    if issubclass(kind, Mapping):
        functions = (_flatten_mapping, functools.partial(_unflatten_mapping, kind))
    with _lock:
        if not optree.register_pytree_node.get(kind, namespace=NAMESPACE):
            entry = optree.FlattenedEntry
            optree.register_pytree_node(
                kind, *functions, path_entry_type=entry, namespace=NAMESPACE
            )
