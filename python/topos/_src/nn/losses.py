"""Losses. Each computes 16-bit floats in float32, and rounds its result once."""

import math
from typing import Literal, get_args

from topos import _core
from topos._src.core.eager import operation
from topos._src.core.extents import may_match
from topos._src.core.host import is_float
from topos._src.core.tracer import Array, ArrayLike, Tracer
from topos._src.core.tracing import fit, lift
from topos._src.nn.functions import softplus, to_wide, unify
from topos._src.numpy.elementwise import where
from topos._src.numpy.promotion import cast, may_broadcast, to_float, to_indices

__all__ = ["binary_cross_entropy_with_logits", "cross_entropy", "mse"]

Reduction = Literal["mean", "sum", "none"]


def _to_reduction(reduction: Reduction) -> _core.Reduction:
    if reduction not in get_args(Reduction):
        raise ValueError(f'reduction must be "mean", "sum" or "none", not {reduction!r}')
    return _core.Reduction[reduction.upper()]


def _weigh(share: Tracer, losses: Array) -> Tracer:
    """A share of 0 makes even an infinite loss count for nothing."""
    return share * where((share == 0) & (losses == math.inf), 0, losses)


@operation
def cross_entropy(
    logits: ArrayLike,
    labels: ArrayLike,
    ignore_index: int | None = None,
    reduction: Reduction = "mean",
    *,
    weight: ArrayLike | None = None,
    label_smoothing: float = 0.0,
) -> Array:
    """`-log_softmax(logits)[label]`, for logits of [..., classes] and integer labels of [...].

    Labels equal to `ignore_index` count for nothing; the mean of none is 0. Floats of the logits'
    shape are the probabilities of each class instead. `label_smoothing` is the share of the target
    that is spread over all classes. `weight` scales each class, and as in PyTorch, the mean for
    integer labels is then over their weights.
    """
    logits, labels = to_float(logits), lift(labels)
    if not (logits.ndim and may_match(labels.shape, logits.shape) and is_float(labels.dtype)):
        labels = to_indices(labels)
    if isinstance(ignore_index, float) and not ignore_index.is_integer():
        raise ValueError(f"ignore_index must be an integer, not {ignore_index}")
    return _core.cross_entropy(
        logits,
        labels,
        _to_reduction(reduction),
        None if ignore_index is None else lift(ignore_index),
        None if weight is None else to_float(weight),
        label_smoothing,
    )


@operation
def binary_cross_entropy_with_logits(
    logits: ArrayLike,
    targets: ArrayLike,
    reduction: Reduction = "mean",
    *,
    pos_weight: ArrayLike = 1.0,
) -> Array:
    """`-targets * log(p) - (1 - targets) * log(1 - p)`, where p is `sigmoid(logits)`.

    The shapes must be equal. `pos_weight` scales the first term, and broadcasts.
    """
    logits, dtype = to_wide(logits)
    targets, factor = (cast(lift(x), logits.dtype) for x in (targets, pos_weight))
    if not may_match(targets.shape, logits.shape):
        raise ValueError(f"targets of {targets.shape} do not fit logits of {logits.shape}")
    if not may_broadcast("pos_weight", factor.shape, logits.shape):
        raise ValueError(f"a pos_weight of {factor.shape} does not fit logits of {logits.shape}")
    targets = fit(targets, logits.shape)
    losses = _weigh(factor * targets, softplus(-logits)) + _weigh(1 - targets, softplus(logits))
    if _to_reduction(reduction) != _core.Reduction.NONE:
        losses = losses.sum() if reduction == "sum" else losses.mean()
    return cast(losses, dtype)


@operation
def mse(predictions: ArrayLike, targets: ArrayLike, reduction: Reduction = "mean") -> Array:
    """The squared error. The shapes must be equal, unless the target is one number."""
    predictions, targets = unify("mse", to_float(predictions), targets)
    return _core.squared_error(predictions, targets, _to_reduction(reduction))
