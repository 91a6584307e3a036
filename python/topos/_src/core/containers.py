"""Teaches optree each dataclass and mapping when it is first met, since it goes by exact types."""

import collections
import dataclasses
import functools
import threading
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import optree

from topos import _core
from topos._src.core.identity import distinguish, package_of

NAMESPACE = "topos"

_lock = threading.Lock()


def is_container(kind: type) -> bool:
    """An array is none, nor is an optimizer, whose numbers decide what it does."""
    if hasattr(kind, "__dlpack__") or package_of(kind.__module__) == "topos":
        return False
    return issubclass(kind, Mapping) or dataclasses.is_dataclass(kind)


@dataclasses.dataclass(frozen=True)
class _Form:
    """All of a container but its children."""

    keys: tuple[Any, ...]
    constants: dict[str, Any] = dataclasses.field(compare=False)
    # The attributes of a mapping that are the entries of the same names.
    mirrored: tuple[str, ...]
    # Equal keys and constants may differ in type, and the dicts within in order.
    distinction: Hashable = dataclasses.field(repr=False)


def _take_apart(
    entries: Mapping[Any, Any], constants: dict[str, Any], mirrored: tuple[str, ...] = ()
) -> tuple[list[Any], _Form, tuple[Any, ...]]:
    keys, children = tuple(entries), list(entries.values())
    distinction = distinguish((keys, constants, _core.list_keys(tuple(children))))
    return children, _Form(keys, constants, mirrored, distinction), keys


def _read_attributes(instance: Any) -> dict[str, Any]:
    """What `__init__` has set, which does not run again."""
    kind = type(instance)
    slots = [name for base in kind.__mro__ for name in vars(base).get("__slots__", ())]
    return {
        name: getattr(instance, name)
        for name in (*getattr(instance, "__dict__", ()), *slots)
        if isinstance(name, str) and name not in ("__dict__", "__weakref__")
        if hasattr(instance, name)
        if not isinstance(getattr(kind, name, None), functools.cached_property)
    }


def _set_attributes(instance: Any, values: Mapping[str, Any]) -> Any:
    for name, value in values.items():
        object.__setattr__(instance, name, value)
    return instance


def _has_entries(mapping: object, entries: Mapping[Any, Any]) -> bool:
    if not isinstance(mapping, Mapping) or len(mapping) != len(entries):
        return False
    return all(key in mapping and mapping[key] is value for key, value in entries.items())


def _flatten_mapping(mapping: Mapping[Any, Any]) -> tuple[list[Any], _Form, tuple[Any, ...]]:
    entries, state = dict(mapping.items()), _read_attributes(mapping)
    mirrored = tuple(name for name in state if name in entries and state[name] is entries[name])
    constants = {name: value for name, value in state.items() if name not in mirrored}
    if isinstance(mapping, collections.defaultdict):
        constants["default_factory"] = mapping.default_factory
    elif isinstance(mapping, collections.ChainMap):
        del constants["maps"]
    elif not isinstance(mapping, dict):
        # The class puts the entries there itself.
        constants = {name: x for name, x in constants.items() if not _has_entries(x, entries)}
    return _take_apart(entries, constants, mirrored)


def _unflatten_mapping(kind: Any, form: _Form, children: Iterable[Any]) -> Any:
    entries = dict(zip(form.keys, children, strict=True))
    state = form.constants | {name: entries[name] for name in form.mirrored}
    if issubclass(kind, dict):
        base: Any = collections.OrderedDict if issubclass(kind, collections.OrderedDict) else dict
        mapping = base.__new__(kind)
        for key, value in entries.items():
            base.__setitem__(mapping, key, value)
        return _set_attributes(mapping, state)
    try:
        mapping = _set_attributes(kind(entries), state)
    except TypeError:
        mapping = None
    if not _has_entries(mapping, entries):
        raise TypeError(
            f"a {kind.__name__} is rebuilt as {kind.__name__}(entries), which does not give those "
            "entries. Use a dict, or hold it in a plain class to make it one leaf"
        )
    return mapping


def _flatten_dataclass(instance: Any) -> tuple[list[Any], _Form, tuple[str, ...]]:
    fields = [field for field in dataclasses.fields(instance) if hasattr(instance, field.name)]
    values = {field.name: getattr(instance, field.name) for field in fields}
    values |= _read_attributes(instance)
    constants = {f.name: values.pop(f.name) for f in fields if f.metadata.get("static")}
    return _take_apart(values, constants)


def _unflatten_dataclass(kind: type, form: _Form, children: Iterable[Any]) -> Any:
    values = dict(zip(form.keys, children, strict=True))
    return _set_attributes(object.__new__(kind), values | form.constants)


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
