"""Write a model like NumPy; Topos differentiates it and compiles it to fast CPU code."""

from types import ModuleType as _ModuleType

from topos import _core, linalg as linalg, nn as nn, optim as optim, random as random, tree as tree
from topos._src.core.extents import Extent as Extent
from topos._src.core.host import bfloat16 as bfloat16
from topos._src.core.names import publish as _publish
from topos._src.core.tracer import Array as Array, ArrayLike as ArrayLike, Tracer as Tracer
from topos._src.interop.checkpoints import restore as restore, save as save
from topos._src.interop.load import Loaded as Loaded, load as load
from topos._src.interop.pickles import open_old_pickles as _open_old_pickles
from topos._src.numpy.arrangements import *
from topos._src.numpy.bits import *
from topos._src.numpy.contractions import *
from topos._src.numpy.elementwise import *
from topos._src.numpy.indexing import *
from topos._src.numpy.ops import *
from topos._src.numpy.order import *
from topos._src.numpy.reductions import *
from topos._src.numpy.shapes import *
from topos._src.numpy.updates import *
from topos._src.transforms.batching import (
    hessian as hessian,
    jacfwd as jacfwd,
    jacrev as jacrev,
    vmap as vmap,
)
from topos._src.transforms.branches import cond as cond, switch as switch
from topos._src.transforms.control import (
    checkpoint as checkpoint,
    fori_loop as fori_loop,
    scan as scan,
    while_loop as while_loop,
)
from topos._src.transforms.custom import custom_jvp as custom_jvp, custom_vjp as custom_vjp
from topos._src.transforms.debugging import debug_print as debug_print
from topos._src.transforms.derivatives import (
    grad as grad,
    jvp as jvp,
    value_and_grad as value_and_grad,
    vjp as vjp,
)
from topos._src.transforms.jit import Jitted as Jitted, interpret as interpret, jit as jit
from topos._src.transforms.lowered import Lowered as Lowered, export as export
from topos._src.transforms.precision import mixed_precision as mixed_precision
from topos._src.transforms.tape import Tape as Tape

__version__ = _core.version

# The names that the ops have in the dialect.
sub = subtract
mul = multiply
div = divide
neg = negative
detach = stop_gradient
permute = transpose
concat = concatenate
leaf = asarray
sum_along = sum
max_along = max
argmax_along = argmax


def __getattr__(name: str) -> _ModuleType:
    # Importing one of these starts MPI or a framework, so that waits until it is used.
    match name:
        case "distributed":
            import topos.distributed as distributed

            return distributed
        case "jax":
            import topos.jax as jax

            return jax
        case "torch":
            import topos.torch as torch

            return torch
    raise AttributeError(f"module 'topos' has no attribute {name!r}")


_publish(globals())
_open_old_pickles(globals(), vars(nn), vars(tree))
