"""Trees of arrays as safetensors files."""

import os
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import optree

from topos import _core
from topos._src.core import trees
from topos._src.core.host import HostArray, Scalar, describe, to_host
from topos._src.core.trees import NAMESPACE, Tree
from topos._src.nn import optim
from topos._src.transforms.module import Module


def _check_path(name: str, path: object) -> None:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"{name} takes the file's path first, not a {type(path).__name__}")


def _places(
    tree: Tree, path: tuple[object, ...] = (), holders: tuple[int, ...] = ()
) -> Iterator[tuple[str, Any]]:
    """Like `named_leaves`, but what a module holds in several places comes under each name."""
    accessors, leaves, _ = optree.tree_flatten_with_accessor(
        tree, lambda node: isinstance(node, Module), namespace=NAMESPACE
    )
    for accessor, leaf in zip(accessors, leaves, strict=True):
        steps = accessor.path if holders else (getattr(e, "field", e.entry) for e in accessor)
        place = (*path, *steps)
        if not isinstance(leaf, Module):
            yield trees.join_path(place), leaf
        elif id(leaf) not in holders:
            yield from _places(leaf._unpack(), place, (*holders, id(leaf)))


def _name_leaves(tree: Tree) -> tuple[dict[str, Any], dict[str, str]]:
    """The named leaves, and a map from each further name of an array to its first."""
    places = dict(_places(tree))
    leaves = trees.named_leaves(tree)
    first_names = {id(leaf): name for name, leaf in reversed(leaves.items())}
    ties = {
        name: first
        for name, leaf in (places | leaves).items()
        if name and not isinstance(leaf, Scalar)
        if (first := first_names.get(id(leaf), name)) != name
    }
    return leaves, ties


def save(path: str | os.PathLike[str], tree: Tree) -> None:
    """Writes the arrays of `tree`, such as `{"model": model, "state": state}`, by their names.

    An earlier file stays as it was unless the new one is complete. An array that is in the tree
    twice is written once, and can be read under either name.
    """
    _check_path("save", path)
    leaves, ties = _name_leaves(tree)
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


def _read(checkpoint: _core.Checkpoint, names: list[str]) -> dict[str, HostArray]:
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
    accessors = optree.tree_accessors(like, namespace=NAMESPACE)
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


def _find_faults(
    checkpoint: _core.Checkpoint, wanted: dict[str, Any], ties: dict[str, str], strict: bool
) -> Iterator[str]:
    names = dict.fromkeys(checkpoint.names())

    def is_tied_as_wanted(name: str) -> bool:
        first = ties.get(name)
        return first in names and checkpoint.stored_name(name) == checkpoint.stored_name(first)

    yield from (f"{name!r} is missing" for name in wanted if name not in names)
    for name in names:
        if name in wanted:
            dtype, shape = checkpoint.spec(name)
            expected = to_host(wanted[name])
            if (dtype, shape) != (expected.dtype, expected.shape):
                yield f"{name!r} is {dtype} {shape}, not {describe(expected)}"
        elif strict and not is_tied_as_wanted(name):
            yield f"{name!r} is extra"


def restore(path: str | os.PathLike[str], like: Tree = None, *, strict: bool = True) -> Tree:
    """Reads a checkpoint into a new tree with the structure, shapes and types of `like`.

    `path` is a safetensors file, the JSON index of several, or a folder that holds either. Each
    entry that is missing, extra or misshapen is named in the error; without `strict`, extra ones
    are not read, and may have any type. Without `like`, it returns all entries in a dict.
    """
    _check_path("restore", path)
    checkpoint = _core.Checkpoint(path)
    if like is None:
        return _read(checkpoint, checkpoint.names())
    leaves, ties = _name_leaves(like)
    arrays = {
        name: np.zeros_like(to_host(leaves[name]), order="C")
        for name in _absent_remainders(like, checkpoint.names())
    }
    wanted = {name: leaf for name, leaf in leaves.items() if name not in arrays}
    if faults := "; ".join(_find_faults(checkpoint, wanted, ties, strict)):
        raise ValueError(f"{os.fspath(path)} does not fit: {faults}")
    arrays |= _read(checkpoint, list(wanted))

    def as_leaf(name: str, model: Any) -> Any:
        return type(model)(arrays[name][()]) if isinstance(model, Scalar) else arrays[name]

    return trees.flatten(like)[1].unflatten(as_leaf(*entry) for entry in leaves.items())
