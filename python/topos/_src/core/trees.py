"""Nested tuples, lists, dicts, None and modules, whose leaves are arrays."""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import optree

Tree: TypeAlias = Any
Structure: TypeAlias = optree.PyTreeSpec

NAMESPACE = "topos"


def flatten(tree: Tree) -> tuple[list[Any], Structure]:
    return optree.tree_flatten(tree, namespace=NAMESPACE)


def leaves(tree: Tree) -> list[Any]:
    """The arrays of `tree`, in the order in which transforms see them."""
    return flatten(tree)[0]


def map(function: Callable[..., Any], tree: Tree, *others: Tree) -> Tree:
    """Applies `function` to each leaf of `tree`, and to those at its place in `others`."""
    return optree.tree_map(function, tree, *others, namespace=NAMESPACE)


def join_path(path: Iterable[object]) -> str:
    return ".".join(str(entry) for entry in path)


def leaf_names(tree: Tree) -> list[str]:
    """A name such as "model.layers.0.weight" for each leaf."""
    accessors = optree.tree_accessors(tree, namespace=NAMESPACE)
    return [
        join_path(getattr(entry, "field", entry.entry) for entry in accessor)
        for accessor in accessors
    ]


def named_leaves(tree: Tree) -> dict[str, Any]:
    """The leaves of `tree` by their dotted paths. A tree that is one array calls it "value"."""
    named: dict[str, Any] = {}
    for name, leaf in zip(leaf_names(tree), leaves(tree), strict=True):
        if name in named:
            raise ValueError(f"two entries have the name {name!r}")
        named[name or "value"] = leaf
    return named


def flatten_like(structure: Structure, tree: Tree, what: str) -> list[Any]:
    """The leaves of `tree`, which is the `what` of something that has `structure`."""
    found, own = flatten(tree)
    if own != structure:
        raise ValueError(f"{what} must have the structure {structure}, not {own}")
    return found
