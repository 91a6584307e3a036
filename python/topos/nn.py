"""Neural network layers, as functions and as modules."""

from topos._src.core.names import publish as _publish
from topos._src.nn.attention import *
from topos._src.nn.convolutions import *
from topos._src.nn.functions import *
from topos._src.nn.layers import *
from topos._src.nn.losses import *
from topos._src.nn.pools import *
from topos._src.nn.recurrent import *
from topos._src.nn.resizing import *
from topos._src.numpy.reductions import log_softmax as log_softmax, softmax as softmax
from topos._src.transforms.module import Module as Module

_publish(globals())
