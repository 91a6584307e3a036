"""Functions over nested tuples, lists, dicts, None and modules."""

from topos._trees import leaves, map, named_leaves

__all__ = ["leaves", "map", "named_leaves"]
