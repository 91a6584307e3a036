"""Norms and losses, which reach Topos's own layers whole."""

import math
from collections.abc import Sequence
from typing import Any

from topos import _core
from topos._src.core.host import BOOL, I64
from topos._src.core.tracer import Array, Tracer
from topos._src.core.tracing import checked, lift
from topos._src.nn import functions
from topos._src.numpy import elementwise as ew
from topos._src.numpy.ops import gather, one_hot
from topos._src.numpy.shapes import moveaxis
from topos._src.torch.rules.registry import Call, rule, to
from topos._src.translation.formulas import detach

_NONE, _MEAN = 0, 1


def _widen(call: Call, *values: Tracer | None) -> list[Any]:
    return [None if value is None else call.widen(value) for value in values]


def _list_statistics(x: Tracer, axes: Sequence[int], eps: float) -> list[Any]:
    """The mean and the inverse deviation, which only PyTorch's own gradient reads."""
    return [lambda: x.mean(axes), lambda: 1 / ew.sqrt(x.var(axes) + eps)]


def _merge_last(shape: Sequence[int], *values: Tracer | None) -> list[Any]:
    size, count = math.prod(shape), len(shape)
    return [None if x is None else x.reshape(*x.shape[: x.ndim - count], size) for x in values]


@rule("native_layer_norm")
def _layer_norm(
    call: Call, x: Tracer, shape: Sequence[int], scale: Any, shift: Any, eps: float
) -> list[Any]:
    rows, scale, shift = _merge_last(shape, *_widen(call, x, scale, shift))
    y = functions.layer_norm(rows, scale, shift, eps)
    return [y.reshape(x.shape), *_list_statistics(rows, [-1], eps)]


@rule("native_group_norm")
def _group_norm(call: Call, x: Tracer, scale: Any, shift: Any, *numbers: Any) -> list[Any]:
    batch, channels, pixels, groups, eps = numbers
    x, scale, shift = _widen(call, x, scale, shift)
    rows = x.reshape(batch, groups, channels // groups * pixels)
    return [functions.group_norm(x, groups, scale, shift, eps), *_list_statistics(rows, [-1], eps)]


@rule("_native_batch_norm_legit_functional")
def _batch_norm(call: Call, x: Tracer, *operands: Any) -> list[Any]:
    *tensors, is_training, momentum, eps = operands
    x, scale, shift, mean, variance = _widen(call, x, *tensors)
    if mean is None:
        mean = variance = to(0, x.dtype).reshape(1).repeat(x.shape[1])
    share = momentum if is_training else None
    y, *running = _core.batch_norm(x, detach(mean), detach(variance), share, scale, shift, eps)
    return [y, *_list_statistics(x, [0, *range(2, x.ndim)], eps), *running]


@rule("_native_batch_norm_legit.no_stats")
def _batch_norm_alone(call: Call, x: Tracer, scale: Any, shift: Any, *options: Any) -> list[Any]:
    return _batch_norm(call, x, scale, shift, None, None, *options)[:3]


@rule("_native_batch_norm_legit_no_training")
def _batch_norm_frozen(call: Call, *operands: Any) -> list[Any]:
    return _batch_norm(call, *operands[:5], False, *operands[5:])[:3]


def _pull_back_norm(
    seed: Tracer, x: Tracer, scale: Any, factor: Array, axes: Sequence[int], shared: Sequence[int]
) -> list[Array]:
    """The gradients of `x`, the scale and the shift. The last two are summed over `shared`.

    To autograd the saved statistics are constants, so these formulas take them from `x` again.
    """
    normalized, slope = (
        (x - x.mean(axes, keepdims=True)) * factor,
        seed if scale is None else seed * scale,
    )
    along = (slope * normalized).mean(axes, keepdims=True)
    of_input = (slope - slope.mean(axes, keepdims=True) - normalized * along) * factor
    return [of_input, (seed * normalized).sum(shared), seed.sum(shared)]


@rule("native_layer_norm_backward")
def _pull_back_layer_norm(
    call: Call, seed: Tracer, x: Tracer, shape: Any, *given: Any
) -> list[Array]:
    seed, x, factor, scale = _widen(call, seed, x, *given[1:3])
    first = x.ndim - len(shape)
    variance, factor = x.var(range(first, x.ndim), keepdims=True), detach(factor)
    # The op is not told its epsilon, which only the saved factor holds.
    factor = factor / ew.sqrt(1 + (variance - detach(variance)) * factor * factor)
    return _pull_back_norm(seed, x, scale, factor, range(first, x.ndim), range(first))


@rule("native_batch_norm_backward")
def _pull_back_batch_norm(call: Call, *given: Any) -> list[Array]:
    (seed, x, *channels), (is_training, eps) = _widen(call, *given[:5]), given[7:9]
    scale, mean, variance = (
        y if y is None else y.reshape(-1, *[1] * (x.ndim - 2)) for y in channels
    )
    axes = [0, *range(2, x.ndim)]
    factor = 1 / ew.sqrt((x.var(axes, keepdims=True) if is_training else variance) + eps)
    if is_training:
        return _pull_back_norm(seed, x, scale, factor, axes, axes)
    of_input = seed * (factor if scale is None else factor * scale)
    return [of_input, (seed * (x - mean) * factor).sum(axes), seed.sum(axes)]


def _reduce(losses: Array, reduction: int) -> Array:
    return losses if reduction == _NONE else losses.mean() if reduction == _MEAN else losses.sum()


@rule("nll_loss_forward", "nll_loss2d_forward")
def _pick_losses(
    call: Call, x: Tracer, labels: Tracer, weight: Any, reduction: int, ignored: int
) -> list[Any]:
    x = call.widen(x)
    scores = lift(moveaxis(x, min(1, x.ndim - 1), -1))
    labels = to(labels, I64).reshape(scores.shape[:-1])
    is_counted = labels != ignored
    labels = lift(ew.where(is_counted, labels, 0))
    # As in `cross_entropy`, a choice fuses with the softmax before it, where a gather would not.
    losses = -ew.where(one_hot(labels, scores.shape[-1], BOOL), scores, 0).sum(-1)
    shares = to(is_counted, x.dtype)
    if weight is not None:
        shares = lift(ew.where(is_counted, gather(detach(call.widen(weight)), labels), 0))
        losses = losses * shares
    losses, total = ew.where(is_counted, losses, 0), shares.sum()
    if reduction == _NONE:
        return [losses, total if x.ndim == 1 else 0]
    return [losses.sum() / total if reduction == _MEAN else losses.sum(), total]


@rule("binary_cross_entropy_with_logits")
def _binary_loss(call: Call, *operands: Any) -> Array:
    (x, target, weight, positive), reduction = _widen(call, *operands[:4]), operands[4]
    share = 1 if positive is None else (positive - 1) * target + 1
    losses = (1 - target) * x + share * functions.softplus(-x)
    return _reduce(losses if weight is None else losses * weight, reduction)


@rule("binary_cross_entropy")
def _binary_loss_of_chances(call: Call, *operands: Any) -> Array:
    (x, target, weight), reduction = _widen(call, *operands[:3]), operands[3]
    fixed = checked(
        detach(x), ((x >= 0) & (x <= 1)).all(), "all elements of input should be between 0 and 1"
    )
    # The logarithms stop at -100, and the slope at 1e12.
    is_at_end = fixed * (1 - fixed) < 1e-12
    varied = ew.where(is_at_end, fixed, x)
    losses = (target - 1) * ew.maximum(ew.log1p(-varied), -100) - target * ew.maximum(
        ew.log(varied), -100
    )
    losses = losses + ew.where(is_at_end, (x - fixed) * (fixed - detach(target)) * 1e12, 0)
    return _reduce(losses if weight is None else losses * weight, reduction)
