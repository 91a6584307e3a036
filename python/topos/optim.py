"""Optimizers, schedules and clipping, as functions that compile into the training step.

    state = optimizer.init(model)
    model, state = optimizer.update(model, grads, state)

A model is a module or any tree of arrays. Its buffers and integers are passed on unchanged.
"""

from topos._src.core.names import publish as _publish
from topos._src.nn.optim import *

_publish(globals())
