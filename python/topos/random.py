"""Random numbers as pure functions of a key, which is an array of two uint32.

Use each key once, and derive new ones with `split` or `fold_in`. The generator is Philox.
"""

from topos._src.core.names import publish as _publish
from topos._src.numpy.random import *

_publish(globals())
