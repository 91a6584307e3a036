"""Functions over nested tuples, lists, mappings, dataclasses, None and modules."""

from topos._src.core.names import publish as _publish
from topos._src.core.trees import (
    leaves as leaves,
    map as map,
    map_with_path as map_with_path,
    named_leaves as named_leaves,
)

_publish(globals())
