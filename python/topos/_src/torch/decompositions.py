"""ATen ops in terms of others: PyTorch's own table, and a few that it has no entry for."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch._decomp import decomposition_table

aten = torch.ops.aten

_RESIZES = "nearest1d nearest2d nearest3d linear1d bilinear2d bicubic2d trilinear3d"


def _pull_back(forward: Callable[..., Tensor], seed: Tensor, *operands: Tensor) -> Any:
    """PyTorch's gradient of a decomposition, for an op that has a kernel for its own."""
    with torch.enable_grad():
        leaves = [operand.detach().requires_grad_() for operand in operands]
        return torch.autograd.grad(forward(*leaves), leaves, seed)


def _transpose_resize(op: Any, seed: Tensor, size: Any, shape: Any, *options: Any) -> Any:
    return _pull_back(
        lambda x: decomposition_table[op](x, size, *options), seed, seed.new_zeros(shape)
    )[0]


def _transpose_pad(op: Any, seed: Tensor, x: Tensor, margins: Any) -> Any:
    return _pull_back(lambda x: decomposition_table[op](x, margins), seed, torch.zeros_like(x))[0]


def _attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    width: int,
    heads: int,
    weight: Tensor,
    bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor]:
    """What `nn.MultiheadAttention` calls in inference. A mask of type 1 hides padding."""
    projected = map(F.linear, (q, k, v), weight.chunk(3), bias.chunk(3))
    q, k, v = (x.unflatten(-1, (heads, -1)).transpose(1, 2) for x in projected)
    scores = q @ k.mT * (width // heads) ** -0.5
    if mask is not None:
        is_hidden = (mask[:, None, None] if mask_type == 1 else mask) != 0
        scores = scores.masked_fill(is_hidden, -math.inf)
    weights = scores.softmax(-1)
    y = F.linear((weights @ v).transpose(1, 2).flatten(2), out_weight, out_bias)
    if not need_weights:
        return y, y.new_empty(0)
    return y, weights.mean(1) if average_weights else weights


def _encode(x: Tensor, *given: Any) -> Tensor:
    """What `nn.TransformerEncoderLayer` calls in inference."""
    attention, (uses_gelu, norms_first, eps), weights = given[:6], given[6:9], given[9:17]
    mask, mask_type = (*given[17:], None, None)[:2]
    attention = (*attention, mask, False, False, mask_type)
    activate = F.gelu if uses_gelu else F.relu
    blocks: list[Callable[[Tensor], Tensor]] = [
        lambda x: _attend(x, x, x, *attention)[0],
        lambda x: F.linear(activate(F.linear(x, *weights[4:6])), *weights[6:]),
    ]
    for block, affine in zip(blocks, (weights[:2], weights[2:4]), strict=True):
        normalize = functools.partial(
            F.layer_norm, normalized_shape=x.shape[-1:], weight=affine[0], bias=affine[1], eps=eps
        )
        x = x + block(normalize(x)) if norms_first else normalize(x + block(x))
    return x


_OWN: dict[Any, Callable[..., Any]] = {
    aten._native_multi_head_attention.default: _attend,
    aten._transformer_encoder_layer_fwd.default: _encode,
}
for _name in _RESIZES.split():
    _OWN[getattr(aten, f"upsample_{_name}_backward").default] = functools.partial(
        _transpose_resize, getattr(aten, f"upsample_{_name}").default
    )
for _name in ("pad1d", "pad2d", "pad3d"):
    _OWN[getattr(aten, f"replication_{_name}_backward").default] = functools.partial(
        _transpose_pad, getattr(aten, f"replication_{_name}").default
    )


def find_decomposition(op: Any) -> Any:
    """None if there is none."""
    return _OWN.get(op) or decomposition_table.get(op)
