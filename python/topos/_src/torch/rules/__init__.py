"""How each ATen op that Topos claims is recorded. PyTorch decomposes most others into these."""

from topos._src.torch.rules import (  # noqa: F401
    attention,
    draws,
    elementwise,
    indexing,
    layers,
    reductions,
    shapes,
    windows,
)
from topos._src.torch.rules.registry import find_rule as find_rule
