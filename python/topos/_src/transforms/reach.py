"""Finds the Python values that a function may read, from its code.

Those are the variables that it closes over and the globals that it loads, and then their entries
and attributes, through the user's other functions and classes.
"""

import collections
import dataclasses
import dis
import functools
import itertools
import operator
import sys
import sysconfig
import traceback
import types
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from topos._src.core import trees
from topos._src.core.host import HostArray
from topos._src.core.identity import NUMBERS, distinguish, package_of
from topos._src.transforms.module import Module

_LIBRARY_FOLDERS = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_MAPPINGS = (dict, collections.UserDict)
_COLLECTIONS = (list, set, collections.deque, *_MAPPINGS)
# One that is longer is a data set or a vocabulary, of which a model asks only the size.
_MOST_COMPARED_ENTRIES = 1024

# The attributes that are read although no code need name them.
_IMPLIED_NAMES = {"__call__", "__getattr__", "__getitem__", "__iter__", "__wrapped__", "forward"}
# Code that has one of these names may read every attribute of an object.
_READS_ALL = {"vars", "__dict__", "asdict"}
_FORM_OF_ARRAY = {"shape", "ndim", "size", "dtype"}


def is_same(new: object, old: object) -> bool:
    """A donated step returns the same arrays in a new model."""
    if new is old:
        return True
    if isinstance(new, (*NUMBERS, str, bytes)):
        return distinguish(new) == distinguish(old)
    if type(new) is not type(old):
        return False
    (leaves, structure), (old_leaves, old_structure) = trees.flatten(new), trees.flatten(old)
    if structure != old_structure or structure.is_leaf():
        return False
    return all(map(is_same, leaves, old_leaves))


class Probe(NamedTuple):
    name: str
    read: Callable[[], object]
    value: object

    def holds(self) -> bool:
        """What has been deleted could not be recorded again, and so still holds."""
        try:
            return is_same(self.read(), self.value)
        except (AttributeError, KeyError, ValueError):
            return True


class _Names(NamedTuple):
    """What a function's code names."""

    globals: set[str]
    # Each word that may name an attribute.
    words: set[str]
    # The variables and attributes of which it asks more than an array's form.
    used: set[str]


@functools.lru_cache(maxsize=1024)
def _scan_code(code: types.CodeType) -> _Names:
    steps = list(dis.get_instructions(code))
    found = _Names(
        {step.argval for step in steps if step.opname == "LOAD_GLOBAL"},
        {*code.co_names, *(text for text in code.co_consts if isinstance(text, str))},
        set(),
    )
    if any(step.opname in ("GET_ITER", "UNPACK_SEQUENCE") for step in steps):
        found.words.add("iter")
    for before, step, after in zip([steps[0], *steps], steps, steps[1:], strict=False):
        is_measured = before.argval == "len" and "CALL" in after.opname
        is_load = step.opname.startswith("LOAD") and isinstance(step.argval, str)
        if is_load and not is_measured and str(after.argval) not in _FORM_OF_ARRAY:
            found.used.add(step.argval)
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            for names, more in zip(found, _scan_code(inner), strict=True):
                names |= more
    return found


def _list_entries(collection: Any) -> list[object]:
    return [*collection, *(collection.values() if isinstance(collection, _MAPPINGS) else ())]


def _has_entries(collection: Any, entries: list[object]) -> bool:
    now = _list_entries(collection)
    return len(now) == len(entries) and (
        all(map(operator.is_, now, entries)) or all(map(is_same, now, entries))
    )


def _is_frozen(value: object) -> bool:
    return bool(getattr(getattr(type(value), "__dataclass_params__", None), "frozen", False))


class Reach:
    """Walks from `roots` to all that their code can reach, and makes a probe of each step."""

    def __init__(self, roots: list[object]) -> None:
        self.probes: list[Probe] = []
        self.words = {*_IMPLIED_NAMES, "_halves"}
        self._used: set[str] = set()
        self._arrays: list[tuple[str, HostArray]] = []
        # An installed package counts as the user's if the function or its model is from it.
        self._packages = {package_of(getattr(root, "__module__", None)) for root in roots}
        # The function does not call what is calling it.
        self._callers = {frame.f_code for frame, _ in traceback.walk_stack(sys._getframe())}
        self._pending = [("an argument", root) for root in roots]
        self._seen: dict[int, object] = {}
        # Each object, with those of its attributes that no code has named yet.
        self._unnamed: list[tuple[object, dict[str, object]]] = []
        while self._pending:
            while self._pending:
                self._visit(*self._pending.pop())
            for owner, attributes in self._unnamed:
                own = getattr(owner, "__dict__", ()) if self.words & _READS_ALL else ()
                for name in attributes.keys() & itertools.chain(self.words, own):
                    self._visit_attribute(owner, name, attributes.pop(name))

    def arrays(self) -> list[tuple[str, HostArray]]:
        """The arrays whose elements may be read, by name."""
        found = {id(x): (name, x) for name, x in self._arrays if name in self._used}
        return list(found.values())

    def _is_users(self, module: str | None) -> bool:
        package = package_of(module)
        if package in ("topos", "numpy") or package in sys.stdlib_module_names:
            return False
        file = getattr(sys.modules.get(module or ""), "__file__", None) or ""
        return package in self._packages or not file.startswith(_LIBRARY_FOLDERS)

    def _probe(self, name: str, read: Callable[..., Any], *arguments: object) -> None:
        try:
            value = read(*arguments)
        except (AttributeError, ValueError):  # An empty slot or cell.
            return
        if not isinstance(value, types.ModuleType):
            self.probes.append(Probe(name, functools.partial(read, *arguments), value))
        self._pending.append((name, value))

    def _follow(self, name: str, values: Iterable[object]) -> None:
        self._used.add(name)
        self._pending += [(name, value) for value in values if not isinstance(value, NUMBERS)]

    def _visit(self, name: str, value: Any) -> None:
        if isinstance(value, np.ndarray):
            if value.itemsize in (1, 2, 4, 8) and not value.dtype.hasobject:
                self._arrays.append((name, value))
            return
        if value is None or isinstance(value, NUMBERS) or id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if isinstance(value, str):
            self.words.add(value)
            self._used.add(value)
        elif isinstance(value, (*_COLLECTIONS, tuple, frozenset)):
            self._visit_collection(name, value)
        elif isinstance(value, types.FunctionType):
            self._visit_function(value)
        elif isinstance(value, types.MethodType):
            self._follow(name, [value.__self__, value.__func__])
        elif isinstance(value, functools.partial):
            self._follow(name, [value.func, *value.args, *value.keywords.values()])
        elif not isinstance(value, types.ModuleType) or self._is_users(value.__name__):
            self._visit_object(value)

    def _visit_collection(self, name: str, collection: Any) -> None:
        if len(collection) > _MOST_COMPARED_ENTRIES:
            self._probe(name, len, collection)
            return
        entries = _list_entries(collection)
        if isinstance(collection, _COLLECTIONS):
            read = functools.partial(_has_entries, collection, entries)
            self.probes.append(Probe(name, read, True))
        self._follow(name, entries)

    def _visit_function(self, function: types.FunctionType) -> None:
        code = function.__code__
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            self._probe(name, getattr, cell, "cell_contents")
        if not self._is_users(function.__globals__.get("__name__")):
            return
        names = _scan_code(code)
        self.words |= names.words
        self._used |= names.used
        for name in names.globals & function.__globals__.keys():
            self._probe(name, operator.getitem, function.__globals__, name)
        defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        self._follow("a default argument", defaults)

    def _visit_object(self, value: object) -> None:
        kind = value if isinstance(value, type) else type(value)
        if issubclass(kind, Module):
            self._packages.add(package_of(kind.__module__))
        attributes: dict[str, object] = {}
        for base in reversed(kind.__mro__):
            if self._is_users(base.__module__):
                attributes |= vars(base)
        if value is not kind:
            own = value._unpack() if isinstance(value, Module) else getattr(value, "__dict__", {})
            attributes |= dict.fromkeys(own)
            is_users = self._is_users(kind.__module__)
            if is_users and not _is_frozen(value):
                self._probe(kind.__name__, len, own)
            # The code that reads a layer or an optimizer is ours, and is not walked.
            if isinstance(value, Module) or (dataclasses.is_dataclass(kind) and not is_users):
                for name in list(own):
                    self._used.add(name)
                    self._visit_attribute(value, name, attributes.pop(name))
        self._unnamed.append((value, attributes))

    def _visit_attribute(self, owner: object, name: str, declared: object) -> None:
        if isinstance(declared, property):
            self._follow(name, [declared.fget])
        elif isinstance(declared, classmethod | staticmethod):
            self._follow(name, [declared.__func__])
        elif declared is None and _is_frozen(owner):
            self._pending.append((name, getattr(owner, name, None)))
        elif not hasattr(declared, "__get__") or isinstance(declared, types.MemberDescriptorType):
            self._probe(name, getattr, owner, name)
        elif getattr(declared, "__code__", None) not in self._callers:
            self._follow(name, [declared])
