"""Topos for JAX."""

from topos._src.core.names import publish as _publish
from topos._src.jax.jit import jit as jit

_publish(globals())
