"""Neural network layers, as functions and as modules."""

from topos._module import Module
from topos._reductions import log_softmax, softmax
from topos.nn._functions import (
    attention,
    cross_entropy,
    dropout,
    gelu,
    layer_norm,
    mse,
    relu,
    rms_norm,
    sigmoid,
    silu,
    softplus,
)
from topos.nn._layers import (
    BatchNorm,
    Conv2d,
    Dropout,
    Embedding,
    LayerNorm,
    Linear,
    Mlp,
    RmsNorm,
    Sequential,
)
from topos.nn._windows import avg_pool, conv2d, max_pool

__all__ = [
    "BatchNorm",
    "Conv2d",
    "Dropout",
    "Embedding",
    "LayerNorm",
    "Linear",
    "Mlp",
    "Module",
    "RmsNorm",
    "Sequential",
    "attention",
    "avg_pool",
    "conv2d",
    "cross_entropy",
    "dropout",
    "gelu",
    "layer_norm",
    "log_softmax",
    "max_pool",
    "mse",
    "relu",
    "rms_norm",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
]
