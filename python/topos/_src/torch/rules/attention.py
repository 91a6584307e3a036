"""Attention, which reaches Topos's own layer whole."""

import math
from typing import Any

import torch
from torch import Tensor

from topos import _core
from topos._src.core.host import BOOL
from topos._src.core.tracer import Tracer
from topos._src.core.tracing import lift
from topos._src.numpy import reductions
from topos._src.numpy.arrangements import repeat
from topos._src.numpy.elementwise import where
from topos._src.numpy.shapes import arange
from topos._src.torch.rules.registry import Call, rule
from topos._src.translation.formulas import detach
from topos._src.translation.windows import pull_back_once


def _mask_future(q: Tracer, k: Tracer) -> Tracer:
    """PyTorch aligns the first query with the first key."""
    return lift(arange(k.shape[-2])) <= lift(arange(q.shape[-2]))[:, None]


def _attend(
    call: Call,
    operands: Any,
    mask: Tracer | None,
    is_causal: bool,
    scale: Any,
    kept: Tracer | None = None,
) -> Tracer:
    q, k, v = map(call.widen, operands)
    bias = None
    if mask is not None and mask.dtype != BOOL:
        bias, mask = call.widen(mask), None
    if is_causal and q.shape[-2] != k.shape[-2]:
        mask, is_causal = _mask_future(q, k) & (True if mask is None else mask), False
    is_grouped = k.shape[-3] == v.shape[-3] < q.shape[-3]
    return _core.attention(q, k, v, mask, is_causal, scale, bias, 0, None, is_grouped, kept, None)


@rule("_scaled_dot_product_flash_attention_for_cpu")
def _flash(
    call: Call,
    q: Tracer,
    k: Tracer,
    v: Tracer,
    rate: float,
    is_causal: bool,
    *,
    attn_mask: Any = None,
    scale: Any = None,
) -> list[Any]:
    def find_logsumexp() -> Tracer:
        keys = lift(repeat(call.widen(k), q.shape[-3] // k.shape[-3], -3))
        scores = call.widen(q) @ keys.mT * (q.shape[-1] ** -0.5 if scale is None else scale)
        scores = scores if attn_mask is None else scores + call.widen(attn_mask)
        visible = where(_mask_future(q, k), scores, -math.inf) if is_causal else scores
        return detach(lift(reductions.logsumexp(visible, -1)))

    return [_attend(call, (q, k, v), attn_mask, is_causal, scale), find_logsumexp]


@rule("_scaled_dot_product_flash_attention_for_cpu_backward")
def _pull_back_flash(
    call: Call, seed: Tracer, *given: Any, attn_mask: Any = None, scale: Any = None
) -> list[Tracer]:
    def attend(*operands: Tracer) -> Tracer:
        return _attend(call, operands, attn_mask, given[-1], scale)

    return pull_back_once(attend, given[:3], call.widen(seed))


def attend_with_dropout(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Any,
    kept: Tensor,
    rate: float,
    is_causal: bool,
    scale: Any,
    is_grouped: bool,
) -> Tensor:
    """Stands in a graph for `scaled_dot_product_attention`, whose draw has been made."""
    if mask is not None and mask.dtype == torch.bool:
        mask = torch.where(mask, 0, -math.inf).to(q.dtype)
    options = {"scale": scale, "enable_gqa": is_grouped}
    return torch._scaled_dot_product_attention_math(
        q, k, v, mask, rate, is_causal, kept, **options
    )[0]


@rule(attend_with_dropout)
def _attend_with_dropout(call: Call, *given: Any) -> Tracer:
    *operands, mask, kept, rate, is_causal, scale, _ = given
    return _attend(call, operands, mask, is_causal, scale, kept) * float(1 / (1 - rate))
