"""Functions over nested tuples, lists, dicts, None and modules."""

from topos._src.core.names import publish as _publish
from topos._src.core.trees import leaves as leaves, map as map, named_leaves as named_leaves

_publish(globals())
