"""Attention with its gradients, and their formulas in NumPy."""

import numpy as np

import topos
from support.package import normal
from topos import nn

DEPTH = 16


def reference(q, k, v, seed, allowed=True, bias=0.0):
    """The output, and the gradients of its product with `seed`, in float64."""
    q, k, v, seed = (x.astype(np.float64) for x in (q, k, v, seed))
    scale = q.shape[-1] ** -0.5
    scores = np.where(allowed, q @ k.mT * scale + bias, -np.inf)
    top = scores.max(-1, keepdims=True, initial=-np.inf)
    weights = np.exp(scores - np.where(top == -np.inf, 0, top))
    weights /= np.maximum(weights.sum(-1, keepdims=True), 1e-300)
    output = weights @ v
    dscores = weights * (seed @ v.mT - (seed * output).sum(-1, keepdims=True)) * scale

    def like(x, gradient):
        shared = tuple(axis for axis, n in enumerate(x.shape) if n != gradient.shape[axis])
        return gradient.sum(shared, keepdims=True)

    return output, (dscores @ k, like(k, dscores.mT @ q), like(v, weights.mT @ seed))


def with_gradients(attend):
    def both(q, k, v, seed, *rest):
        output, pullback = topos.vjp(lambda *qkv: attend(*qkv, *rest), q, k, v)
        return output, pullback(seed)

    return both


def draw(heads, queries, keys, shared=None):
    """The queries, the keys, the values and a seed."""
    shapes = [(*heads, queries), (*(shared or heads), keys), (*(shared or heads), keys)]
    return [
        normal(*shape, DEPTH, seed=seed, dtype=np.float32)
        for seed, shape in enumerate([*shapes, shapes[0]])
    ]


def causal(q, k, v):
    return nn.attention(q, k, v, causal=True)


def spelled_out(q, k, v, bias):
    return topos.softmax(q @ k.mT * DEPTH**-0.5 + bias) @ v
