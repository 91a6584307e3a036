"""Notices when a Python value that a recorded function may have read has changed.

Recording runs the function once, so what Python computed then is part of the program. What it may
have read is found from its code: the variables that it closes over, the globals that it loads, and
their entries and attributes, through the user's other functions and classes.
"""

import dataclasses
import dis
import functools
import operator
import sys
import sysconfig
import types
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np

from topos._host import HostArray, is_float
from topos._readings import Reading, find_owner

_LIBRARY_FOLDERS = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_NUMBERS = (int, float, complex, np.generic)
_COLLECTIONS = (list, set, dict)
# What is read of an object although no code need name it.
_IMPLIED_NAMES = {
    "__call__",
    "__getattr__",
    "__getitem__",
    "__iter__",
    "__wrapped__",
    "_halves",
    "forward",
}

# The comparisons at each call must cost little beside the call.
_MOST_COMPARED_BYTES = 2**16
_SAMPLES = 256
_MOST_COMPARED_ENTRIES = 1024


def distinguish(value: Any, enclosing: tuple[int, ...] = ()) -> Hashable:
    """A key that tells apart what compares equal but computes differently, such as 1 and 1.0, or
    0.0 and -0.0, also inside containers and objects."""
    kind: Any = type(value)
    if isinstance(value, _NUMBERS):
        return kind, value if isinstance(value, int) else repr(value)
    if id(value) in enclosing:
        return None
    part = functools.partial(distinguish, enclosing=(*enclosing, id(value)))
    if isinstance(value, tuple | list):
        return kind, *map(part, value)
    if isinstance(value, set | frozenset | dict):
        return kind, frozenset(map(part, value.items() if isinstance(value, dict) else value))
    compares_contents = kind.__eq__ is not object.__eq__ and not isinstance(value, type)
    if compares_contents and (state := object.__getstate__(value)):
        return kind, part(state)
    return kind, value if isinstance(value, Hashable) else id(value)


def _is_same(new: object, old: object) -> bool:
    is_plain = isinstance(new, (*_NUMBERS, str, bytes, tuple))
    return new is old or (is_plain and distinguish(new) == distinguish(old))


def _is_users(module: str | None) -> bool:
    if (module or "").partition(".")[0] in ("topos", *sys.stdlib_module_names):
        return False
    file = getattr(sys.modules.get(module or ""), "__file__", None) or ""
    return module == "__main__" or not file.startswith(_LIBRARY_FOLDERS)


@functools.lru_cache(maxsize=1024)
def _scan_code(code: types.CodeType) -> tuple[set[str], set[str]]:
    """The globals that `code` loads, and all that it may use as the name of an attribute."""
    loaded = {step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"}
    names = {*code.co_names, *(text for text in code.co_consts if isinstance(text, str))}
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            loaded |= _scan_code(inner)[0]
            names |= _scan_code(inner)[1]
    return loaded, names


def _list_entries(collection: Any) -> list[object]:
    return [*collection, *collection.values()] if isinstance(collection, dict) else [*collection]


def _has_entries(collection: Any, entries: list[object]) -> bool:
    now = _list_entries(collection)
    return len(now) == len(entries) and (
        all(map(operator.is_, now, entries)) or all(map(_is_same, now, entries))
    )


def _sample(array: HostArray) -> bytes:
    # A mask decides shapes, so each of its entries counts.
    if array.nbytes <= _MOST_COMPARED_BYTES or array.dtype == bool:
        return array.tobytes()
    return array.flat[:: array.size // _SAMPLES | 1].tobytes()


def _has_sample(array: HostArray, sample: bytes) -> bool:
    return _sample(array) == sample


def _read_cell(cell: types.CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return None


class _Probe(NamedTuple):
    name: str
    read: Callable[[], object]
    value: object
    # The array whose contents it reads, if any.
    array: HostArray | None = None

    def holds(self) -> bool:
        return _is_same(self.read(), self.value)


class _Survey:
    """Walks from some values to all that their code can reach, and makes a probe of each step."""

    def __init__(self, roots: Iterable[object], whole_types: tuple[type, ...]) -> None:
        self.probes: list[_Probe] = []
        self._whole_types = whole_types
        self._names = set(_IMPLIED_NAMES)
        self._pending = [("an argument", root) for root in roots]
        self._seen: dict[int, object] = {}
        # Each object, with those of its attributes that no code has named yet.
        self._unnamed: list[tuple[object, dict[str, object]]] = []
        while self._pending:
            while self._pending:
                self._visit(*self._pending.pop())
            for owner, attributes in self._unnamed:
                for name in self._names & attributes.keys():
                    self._visit_attribute(owner, name, attributes.pop(name))

    def _probe(self, name: str, read: Callable[..., Any], *arguments: object) -> None:
        value = read(*arguments)
        if not isinstance(value, types.ModuleType):
            self.probes.append(_Probe(name, functools.partial(read, *arguments), value))
        self._pending.append((name, value))

    def _follow(self, name: str, values: Iterable[object]) -> None:
        self._pending += [(name, value) for value in values if not isinstance(value, _NUMBERS)]

    def _visit(self, name: str, value: Any) -> None:
        if value is None or isinstance(value, _NUMBERS) or id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if isinstance(value, str):
            self._names.add(value)
        elif isinstance(value, np.ndarray):
            read = functools.partial(_has_sample, value, _sample(value))
            self.probes.append(_Probe(name, read, True, value))
        elif isinstance(value, (*_COLLECTIONS, tuple, frozenset)):
            self._visit_collection(name, value)
        elif isinstance(value, types.FunctionType):
            self._visit_function(value)
        elif isinstance(value, types.MethodType):
            self._follow(name, [value.__self__, value.__func__])
        elif isinstance(value, functools.partial):
            self._follow(name, [value.func, *value.args, *value.keywords.values()])
        elif not isinstance(value, types.ModuleType) or _is_users(value.__name__):
            self._visit_object(value)

    def _visit_collection(self, name: str, collection: Any) -> None:
        # One this long is a data set or a vocabulary, of which a model asks only the size.
        if len(collection) > _MOST_COMPARED_ENTRIES:
            self._probe(name, len, collection)
            return
        entries = _list_entries(collection)
        if isinstance(collection, _COLLECTIONS):
            read = functools.partial(_has_entries, collection, entries)
            self.probes.append(_Probe(name, read, True))
        self._follow(name, entries)

    def _visit_function(self, function: types.FunctionType) -> None:
        code = function.__code__
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            self._probe(name, _read_cell, cell)
        if not _is_users(function.__globals__.get("__name__")):
            return
        loaded, names = _scan_code(code)
        self._names |= names
        for name in loaded & function.__globals__.keys():
            self._probe(name, function.__globals__.get, name)
        defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        self._follow("a default argument", defaults)

    def _visit_object(self, value: object) -> None:
        attributes: dict[str, object] = {}
        for kind in reversed((value if isinstance(value, type) else type(value)).__mro__):
            if _is_users(kind.__module__):
                attributes |= vars(kind)
        if not isinstance(value, type):
            is_whole = isinstance(value, self._whole_types) or dataclasses.is_dataclass(value)
            if is_whole:
                # A module unpacks its attributes when it is asked for them.
                dir(value)
            own = getattr(value, "__dict__", {})
            attributes |= dict.fromkeys(own)
            for name in list(own) if is_whole else ():
                self._visit_attribute(value, name, attributes.pop(name))
        self._unnamed.append((value, attributes))

    def _visit_attribute(self, owner: object, name: str, declared: object) -> None:
        if isinstance(declared, property):
            self._follow(name, [declared.fget])
        elif isinstance(declared, classmethod | staticmethod):
            self._follow(name, [declared.__func__])
        elif hasattr(declared, "__get__") and not isinstance(declared, types.MemberDescriptorType):
            self._follow(name, [declared])
        else:
            self._probe(name, getattr, owner, name, None)


def _is_computed(reading: Reading, known: set[int]) -> bool:
    is_own = isinstance(reading.source, np.ndarray) and not reading.is_fixed
    return is_own and is_float(reading.view.dtype) and id(find_owner(reading.view)) not in known


class Watch:
    """Is made before a function is recorded from `roots`, and settled after it.

    Of an object it watches the attributes that some code names, or for `whole_types` all.
    """

    def __init__(self, roots: Iterable[object], whole_types: tuple[type, ...]) -> None:
        self._probes = _Survey(roots, whole_types).probes
        self._reads: list[Callable[[], object]] = []
        self._values: list[object] = []

    def settle(self, readings: list[Reading], has_numpy_scalar: bool) -> list[HostArray]:
        """Returns what the program is to be passed for each of `readings`.

        That is the array itself, unless the function wrote to it. What the function changes is its
        own business. What the program reads for itself needs no watching, unless NumPy has
        computed floats for the program too, which may have come from it.
        """
        pairs = [(probe, probe.holds()) for probe in self._probes]
        written = {id(find_owner(p.array)) for p, ok in pairs if not ok and p.array is not None}
        arguments, passed = [], set()
        for reading in readings:
            owner = id(find_owner(reading.view))
            if reading.is_refilled or owner in written or not reading.is_current():
                arguments.append(reading.contents())
            else:
                passed |= {owner, id(reading.view)}
                arguments.append(reading.array)
        known = {id(find_owner(probe.array)) for probe in self._probes if probe.array is not None}
        if has_numpy_scalar or any(_is_computed(reading, known) for reading in readings):
            passed = set()
        self._probes = [probe for probe, ok in pairs if ok and id(probe.array) not in passed]
        self._reads = [probe.read for probe in self._probes]
        self._values = [probe.value for probe in self._probes]
        return arguments

    def find_change(self) -> str | None:
        """The name of a value that has changed, if one has."""
        # This runs at each call, so the usual case stays out of the bytecode interpreter.
        if all(map(operator.is_, map(operator.call, self._reads), self._values)):
            return None
        return next((probe.name for probe in self._probes if not probe.holds()), None)
