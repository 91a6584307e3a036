"""How each primitive of JAX that Topos claims is recorded."""

from topos._src.jax.rules import (  # noqa: F401
    calls,
    elementwise,
    indexing,
    matrices,
    random,
    reductions,
    shapes,
    windows,
)
