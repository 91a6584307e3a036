"""Losses. Each computes 16-bit floats in float32, and rounds its result once."""

import math
from typing import Literal

from topos._src.core.eager import operation
from topos._src.core.host import BOOL, is_float
from topos._src.core.tracer import Array, ArrayLike, Tracer
from topos._src.core.tracing import lift
from topos._src.nn.functions import softplus, to_wide
from topos._src.numpy.elementwise import maximum, where
from topos._src.numpy.ops import gather, one_hot
from topos._src.numpy.promotion import align, broadcast_shapes, cast, to_float, to_indices, widen
from topos._src.numpy.reductions import log_softmax

__all__ = ["binary_cross_entropy_with_logits", "cross_entropy", "mse"]

Reduction = Literal["mean", "sum", "none"]


def _reduce(losses: Tracer, reduction: Reduction, count: Array | None = None) -> Tracer:
    if reduction == "none":
        return losses
    if reduction == "sum":
        return losses.sum()
    if reduction != "mean":
        raise ValueError(f'reduction must be "mean", "sum" or "none", not {reduction!r}')
    return losses.mean() if count is None else losses.sum() / count


def _weigh(share: Tracer, losses: Array) -> Tracer:
    """A share of 0 makes even an infinite loss count for nothing."""
    return share * where((share == 0) & (losses == math.inf), 0, losses)


def _to_class_weights(weight: ArrayLike | None, logits: Tracer) -> Tracer | None:
    if weight is None:
        return None
    weights = cast(to_float(weight), logits.dtype)
    if weights.shape != logits.shape[-1:]:
        raise ValueError(
            f"cross_entropy: weights of {weights.shape} do not fit logits of {logits.shape}"
        )
    return weights


def _of_probabilities(
    logits: Tracer, targets: Tracer, weights: Tracer | None, smoothing: float
) -> Tracer:
    if smoothing:
        targets = (1 - smoothing) * targets + smoothing / logits.shape[-1]
    return _weigh(targets if weights is None else targets * weights, -log_softmax(logits)).sum(-1)


def _of_labels(logits: Tracer, labels: Tracer, weights: Tracer | None, smoothing: float) -> Tracer:
    is_label = lift(one_hot(labels, logits.shape[-1], BOOL))
    if smoothing or weights is not None:
        return _of_probabilities(logits, cast(is_label, logits.dtype), weights, smoothing)
    return -lift(where(is_label, log_softmax(logits), 0)).sum(-1)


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
    (logits, dtype), labels = to_wide(logits), lift(labels)
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"label_smoothing must be between 0 and 1, not {label_smoothing}")
    weights = _to_class_weights(weight, logits)
    if logits.ndim and labels.shape == logits.shape and is_float(labels.dtype):
        if ignore_index is not None:
            raise ValueError("cross_entropy: ignore_index needs integer labels, not probabilities")
        losses = _of_probabilities(logits, cast(labels, logits.dtype), weights, label_smoothing)
        return cast(_reduce(losses, reduction), dtype)

    labels = to_indices(labels)
    if logits.ndim == 0 or logits.shape[:-1] != labels.shape:
        raise ValueError(
            f"cross_entropy: labels of {labels.shape} do not fit logits of {logits.shape}"
        )
    counted = None if ignore_index is None else labels != ignore_index
    if counted is not None:
        # Whatever an ignored row holds, even NaN, must not reach the gradient.
        logits, labels = lift(where(counted[..., None], logits, 0)), lift(where(counted, labels, 0))
    losses, count = _of_labels(logits, labels, weights, label_smoothing), None
    if counted is not None:
        losses, count = lift(where(counted, losses, 0)), maximum(counted.sum(), 1)
    if weights is not None:
        total = where(True if counted is None else counted, gather(weights, labels), 0).sum()
        count = where(total == 0, 1, total)
    return cast(_reduce(losses, reduction, count), dtype)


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
    if targets.shape != logits.shape:
        raise ValueError(f"targets of {targets.shape} do not fit logits of {logits.shape}")
    if broadcast_shapes("pos_weight", factor.shape, logits.shape) != logits.shape:
        raise ValueError(f"a pos_weight of {factor.shape} does not fit logits of {logits.shape}")
    losses = _weigh(factor * targets, softplus(-logits)) + _weigh(1 - targets, softplus(logits))
    return cast(_reduce(losses, reduction), dtype)


@operation
def mse(predictions: ArrayLike, targets: ArrayLike, reduction: Reduction = "mean") -> Array:
    """The squared error. The shapes must be equal, unless the target is one number."""
    predictions, shape = to_float(predictions), lift(targets).shape
    if shape and shape != predictions.shape:
        raise ValueError(f"mse: targets of {shape} do not fit predictions of {predictions.shape}")
    predictions, targets = align("mse", predictions, targets)
    return cast(_reduce((widen(predictions) - widen(targets)) ** 2, reduction), predictions.dtype)
