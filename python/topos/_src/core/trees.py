"""Nested tuples, lists, mappings, dataclasses, None and modules, whose leaves are arrays."""

import builtins
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import optree

from topos._src.core.containers import NAMESPACE as NAMESPACE, is_container, register

Tree: TypeAlias = Any
Structure: TypeAlias = optree.PyTreeSpec
IsLeaf: TypeAlias = Callable[[Any], bool] | None

_LONE_NAME = "value"


def _explore(tree: Tree, is_leaf: IsLeaf) -> tuple[list[Any], Structure]:
    while True:
        found, structure = optree.tree_flatten(tree, is_leaf, namespace=NAMESPACE)
        candidates = found if is_leaf is None else [x for x in found if not is_leaf(x)]
        unknown = list(filter(is_container, set(builtins.map(type, candidates))))
        if not unknown:
            return found, structure
        for kind in unknown:
            register(kind)


def _is_endless(node: object, is_leaf: IsLeaf) -> bool:
    try:
        if type(node) is not dict and is_container(type(node)):
            _explore(node, is_leaf)
    except RecursionError:
        return True
    return False


def flatten(tree: Tree, is_leaf: IsLeaf = None) -> tuple[list[Any], Structure]:
    try:
        return _explore(tree, is_leaf)
    except RecursionError:
        # A dataclass that holds itself, as a node with a parent does, is one leaf.
        return _explore(tree, lambda x: bool(is_leaf and is_leaf(x)) or _is_endless(x, is_leaf))


def leaves(tree: Tree) -> list[Any]:
    """The arrays of `tree`, in the order in which transforms see them."""
    return flatten(tree)[0]


def map(function: Callable[..., Any], tree: Tree, *others: Tree) -> Tree:
    """Applies `function` to each leaf of `tree`, and to those at its place in `others`."""
    found, structure = flatten(tree)
    return structure.unflatten(
        builtins.map(function, found, *(structure.flatten_up_to(other) for other in others))
    )


def map_with_path(function: Callable[..., Any], tree: Tree, *others: Tree) -> Tree:
    """Like `map`, but `function` first gets the leaf's name in `named_leaves`."""
    names = iter(leaf_names(tree))
    return map(lambda *leaves: function(next(names) or _LONE_NAME, *leaves), tree, *others)


def join_path(path: Iterable[object]) -> str:
    return ".".join(str(entry) for entry in path)


def list_paths(structure: Structure) -> list[tuple[object, ...]]:
    """The keys, positions and field names on the way to each leaf."""
    return [
        tuple(getattr(entry, "field", entry.entry) for entry in accessor)
        for accessor in structure.accessors()
    ]


def leaf_names(tree: Tree) -> list[str]:
    """A name such as "model.layers.0.weight" for each leaf."""
    return [join_path(path) for path in list_paths(flatten(tree)[1])]


def named_leaves(tree: Tree) -> dict[str, Any]:
    """The leaves of `tree` by their dotted paths. A tree that is one array calls it "value"."""
    named: dict[str, Any] = {}
    for name, leaf in zip(leaf_names(tree), leaves(tree), strict=True):
        if name in named:
            raise ValueError(f"two entries have the name {name!r}")
        named[name or _LONE_NAME] = leaf
    return named


def flatten_like(structure: Structure, tree: Tree, what: str) -> list[Any]:
    """The leaves of `tree`, which is the `what` of something that has `structure`."""
    found, own = flatten(tree)
    if own != structure:
        raise ValueError(f"{what} must have the structure {structure}, not {own}")
    return found
