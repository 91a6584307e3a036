"""Keeps the pickles of version 0.1 opening. They name the private modules of that version."""

import sys
import types
from typing import Any

from topos._src.core.adaptable import AdaptableArray
from topos._src.transforms.jit import Engine

_FORMER_MODULES = """
    _adaptable _checkpoints _contractions _control _custom _derivatives _elementwise _indexing _jit
    _load _module _reductions _shapes _tape _tracer _trees nn._functions nn._layers nn._windows
"""


def open_old_pickles(*public: dict[str, Any]) -> None:
    """Lets pickle find each name of the `public` namespaces in any of those modules."""
    former = types.ModuleType(__name__)
    vars(former).update(AdaptableArray=AdaptableArray, Engine=Engine)
    vars(former).update((name, names[name]) for names in public for name in names["__all__"])
    sys.modules.update((f"topos.{name}", former) for name in _FORMER_MODULES.split())
