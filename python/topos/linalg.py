"""Solvers and factorizations of the matrices in the last two axes, after any batch axes.

A singular or indefinite matrix gives infinities or NaN, as in JAX, where NumPy would raise.
"""

from topos._src.core.names import publish as _publish
from topos._src.numpy.linalg import *

_publish(globals())
