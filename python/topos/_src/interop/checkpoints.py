"""Trees of arrays as safetensors files."""

import os
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from topos import _core
from topos._src.core import trees
from topos._src.core.host import DType, HostArray, Scalar, Shape, describe, is_data, to_host
from topos._src.core.readings import has_same_bits
from topos._src.core.trees import Tree
from topos._src.nn import optim
from topos._src.transforms.module import list_names

Convert: TypeAlias = Callable[[str, HostArray], tuple[str, Any] | None]


def _check_path(name: str, path: object) -> None:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"{name} takes the file's path first, not a {type(path).__name__}")


def _find_ties(leaves: dict[str, Any], names: dict[str, list[str]]) -> dict[str, str]:
    """A map from each further name of an array to its first."""
    first_names = {id(leaf): name for name, leaf in reversed(leaves.items())}
    return {
        other: first
        for name, leaf in leaves.items()
        if not isinstance(leaf, Scalar)
        for other in names[name]
        if (first := first_names[id(leaf)]) != other
    }


def save(path: str | os.PathLike[str], tree: Tree) -> None:
    """Writes the arrays of `tree`, such as `{"model": model, "state": state}`, by their names.

    An earlier file stays as it was unless the new one is complete. An array that is in the tree
    twice is written once, and can be read under either name.
    """
    _check_path("save", path)
    leaves = trees.named_leaves(tree)
    ties = _find_ties(leaves, list_names(tree))
    for name in (*leaves, *ties):
        if name == "__metadata__":
            raise ValueError("safetensors reserves the name '__metadata__'")
        if name.encode(errors="replace").decode() != name:
            raise ValueError(f"cannot save {name!r}: safetensors takes only names in UTF-8")
    arrays: dict[str, HostArray] = {}
    for name, leaf in leaves.items():
        try:
            if name not in ties:
                arrays[name] = to_host(leaf)
        except TypeError as error:
            raise TypeError(f"cannot save {name!r}: {error}") from None
    _core.save(path, arrays, ties)


def _is_readable(checkpoint: _core.Checkpoint, name: str) -> bool:
    try:
        checkpoint.spec(name)
    except ValueError:
        return False
    return True


class _Converted:
    """The entries of a checkpoint, as a function renames and changes them."""

    def __init__(self, checkpoint: _core.Checkpoint, convert: Convert, strict: bool) -> None:
        self._arrays: dict[str, HostArray] = {}
        self._sources: dict[str, str] = {}
        self._first_names: dict[str, str] = {}
        # The new names of each stored array. Those that still hold the same stay tied.
        copies: defaultdict[str, list[str]] = defaultdict(list)
        for source in checkpoint.names():
            if not strict and not _is_readable(checkpoint, source):
                continue
            match convert(source, checkpoint.read(source)):
                case None:
                    pass
                case (str() as name, array) if is_data(array):
                    self._add(name, source, array, copies[checkpoint.stored_name(source)])
                case other:
                    raise TypeError(
                        "convert must return a name and an array, or None, but for "
                        f"{source!r} it gave {other!r:.60}"
                    )

    def _add(self, name: str, source: str, array: Any, copies: list[str]) -> None:
        if self._sources.setdefault(name, source) != source:
            raise ValueError(f"both {self._sources[name]!r} and {source!r} became {name!r}")
        own = self._arrays[name] = np.require(to_host(array), requirements=("C", "W"))
        copies.append(name)
        self._first_names[name] = next(
            other for other in copies if other == name or _is_copy(own, self._arrays[other])
        )

    def names(self) -> list[str]:
        return list(self._arrays)

    def stored_name(self, name: str) -> str:
        return self._first_names[name]

    def spec(self, name: str) -> tuple[DType, Shape]:
        return self._arrays[name].dtype, self._arrays[name].shape

    def read(self, name: str) -> HostArray:
        return self._arrays[name]


_Entries: TypeAlias = _core.Checkpoint | _Converted


def _is_copy(a: HostArray, b: HostArray) -> bool:
    return (a.dtype, a.shape) == (b.dtype, b.shape) and has_same_bits(a, b)


def _read(checkpoint: _Entries, names: list[str]) -> dict[str, HostArray]:
    """Tied names get one array."""
    stored_names = {name: checkpoint.stored_name(name) for name in names}
    arrays: dict[str, HostArray] = {}
    for name, stored in stored_names.items():
        if stored not in arrays:
            arrays[stored] = checkpoint.read(name)
    return {name: arrays[stored] for name, stored in stored_names.items()}


def _absent_remainders(like: Tree, names: list[str]) -> list[str]:
    """The remainders of each optimizer state that was saved with none. They start at zero."""
    groups: defaultdict[str, list[str]] = defaultdict(list)
    accessors = trees.flatten(like)[1].accessors()
    for name, accessor in zip(trees.leaf_names(like), accessors, strict=True):
        match tuple(accessor):
            case (*_, state, kind, parameter) if (
                state.type is optim.State and kind.entry == "remainder"
            ):
                groups[name.removesuffix(str(parameter.entry))].append(name)
    return [
        name
        for prefix, group in groups.items()
        if not any(stored.startswith(prefix) for stored in names)
        for name in group
    ]


class _Fault(NamedTuple):
    name: str
    kind: Literal["missing", "extra", "shape", "type"]
    text: str


def _find_faults(
    checkpoint: _Entries, wanted: dict[str, Any], ties: dict[str, str]
) -> Iterator[_Fault]:
    names = dict.fromkeys(checkpoint.names())

    def is_tied_as_wanted(name: str) -> bool:
        first = ties.get(name)
        return first in names and checkpoint.stored_name(name) == checkpoint.stored_name(first)

    for name in wanted:
        if name not in names:
            yield _Fault(name, "missing", f"{name!r} is missing")
    for name in names:
        if name in wanted:
            dtype, shape = checkpoint.spec(name)
            expected = to_host(wanted[name])
            if (dtype, shape) != (expected.dtype, expected.shape):
                text = f"{name!r} is {dtype} {shape}, not {describe(expected)}"
                yield _Fault(name, "type" if shape == expected.shape else "shape", text)
        elif not is_tied_as_wanted(name):
            yield _Fault(name, "extra", f"{name!r} is extra")


def _list(faults: Iterable[_Fault]) -> str:
    return "; ".join(fault.text for fault in faults)


def restore(
    path: str | os.PathLike[str],
    like: Tree = None,
    *,
    strict: bool = True,
    partial: bool = False,
    convert: Convert | None = None,
) -> Tree:
    """Reads a checkpoint into a new tree with the structure, shapes and types of `like`.

    `path` is a safetensors file, the JSON index of several, or a folder that holds either. Each
    entry that is missing, extra or misshapen is named in the error; without `strict`, extra ones
    are not read, and may have any type. With `partial`, a warning names them instead, and what
    could not be read keeps its value from `like`. Without `like`, it returns all entries in a dict.

    `convert(name, array)` gives each entry's new name and array, or None to leave it out.
    """
    _check_path("restore", path)
    stored = _core.Checkpoint(path)
    checkpoint: _Entries = stored if convert is None else _Converted(stored, convert, strict)
    if like is None:
        return _read(checkpoint, checkpoint.names())
    leaves, names = trees.named_leaves(like), list_names(like)
    arrays = {
        name: np.zeros_like(to_host(leaves[name]), order="C")
        for name in _absent_remainders(like, checkpoint.names())
    }
    # A tied array may be stored under any of its names.
    present = set(checkpoint.names())
    sources = {
        name: next((other for other in own if other in present), name)
        for name, own in names.items()
    }
    wanted = {sources[name]: leaf for name, leaf in leaves.items() if name not in arrays}
    ties = {name: sources[first] for name, first in _find_ties(leaves, names).items()}
    faults = [f for f in _find_faults(checkpoint, wanted, ties) if strict or f.kind != "extra"]
    kept = {fault.name for fault in faults if fault.kind in ("missing", "shape")}
    if faults and (not partial or kept == wanted.keys()):
        raise ValueError(f"{os.fspath(path)} does not fit: {_list(faults)}")
    # Another type is no sign of a new layer, and skipping it would lose the weights.
    if mistyped := _list(fault for fault in faults if fault.kind == "type"):
        raise ValueError(f"{os.fspath(path)} does not fit: {mistyped}; cast in `convert`")
    if faults:
        warnings.warn(f"{os.fspath(path)} was read in part: {_list(faults)}", stacklevel=2)
    arrays |= {name: np.array(to_host(wanted[name]), order="C") for name in kept}
    arrays |= _read(checkpoint, [name for name in wanted if name not in kept])

    def as_leaf(name: str, model: Any) -> Any:
        array = arrays[sources[name]]
        return type(model)(array[()]) if isinstance(model, Scalar) else array

    return trees.flatten(like)[1].unflatten(as_leaf(*entry) for entry in leaves.items())
