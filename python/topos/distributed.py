"""Data-parallel training over MPI. It needs the extra `mpi`, and runs under `mpirun`.

Every rank must import it and make the same calls, outside `jit`, with trees of one structure.
Calls that differ are a ValueError on every rank, and a call after another rank's end is a
RuntimeError. An uncaught exception on one rank ends them all.
"""

from topos._src.core.names import publish as _publish
from topos._src.interop.distributed import *

_publish(globals())
