"""PyTorch functions, and what PyTorch itself makes of them."""

from collections.abc import Callable
from typing import Any

import from_torch
import numpy as np
import torch
import torch.nn.functional as F
from cases import AROUND_ZERO, Array, Case, Cases, Function
from torch import Tensor as X, nn

CASES = Cases()
case = CASES.add


def export(subject: Case) -> str:
    n = torch.export.Dim("n", min=2)
    shapes = subject.open_axes and [None if i is None else {i: n} for i in subject.open_axes]
    arguments = map(torch.tensor, subject.arguments)
    return from_torch.export(subject.given(from_torch.keep), *arguments, dynamic_shapes=shapes)


def differentiate(subject: Case) -> tuple[Array, Callable[[Array], list[Array]]]:
    """The result, and the function from its seed to the cotangents of the floats."""
    arguments = [torch.tensor(x, requires_grad=x.dtype.kind == "f") for x in subject.arguments]
    result = subject.given(lambda f: f)(*arguments)

    def pull_back(seed: Array) -> list[Array]:
        floats = [x for x in arguments if x.requires_grad]
        return [x.numpy() for x in torch.autograd.grad(result, floats, torch.tensor(seed))]

    return result.detach().numpy(), pull_back


# Models. Their weights become constants of the module.

torch.manual_seed(0)
ENCODER = nn.TransformerEncoderLayer(8, 2, 16, dropout=0, activation="gelu", batch_first=True)
RESIDUAL = nn.Sequential(
    nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(), nn.Conv2d(4, 3, 3, padding=1)
).eval()
GRU = nn.GRUCell(3, 4)


@case((6, 5), (8, 5), (8,), (3, 8), np.array([0, 2, 1, -100, 0, 2]))
def classifier(x: X, w1: X, b: X, w2: X, labels: X) -> X:
    return F.cross_entropy(F.linear(F.relu(F.linear(x, w1, b)), w2), labels)


@case((2, 5, 8))
def transformer_encoder(x: X) -> X:
    return ENCODER(x)


@case((2, 3, 6, 6))
def residual_block(x: X) -> X:
    return F.adaptive_avg_pool2d(F.relu(x + RESIDUAL(x)), 1)


@case((4, 2, 3))
def recurrent_network(inputs: X) -> X:
    hidden = torch.zeros(2, 4)
    for x in inputs:
        hidden = GRU(x, hidden)
    return hidden


@case((3, 6), (8, 6), (8, 6), (6, 8), (6,))
def gated_feed_forward(x: X, gate: X, up: X, down: X, scale: X) -> X:
    y = F.rms_norm(x, [6], scale, 1e-6)
    return x + F.linear(F.silu(F.linear(y, gate)) * F.linear(y, up), down)


# Norms


@case((3, 7), (7,), (7,))
def layer_norm(x: X, scale: X, bias: X) -> X:
    return F.layer_norm(x, [7], scale, bias)


@case((4, 3, 2, 2), (3,), (3,))
def batch_norm(x: X, scale: X, bias: X) -> X:
    return F.batch_norm(x, None, None, scale, bias, training=True)


@case((2, 4, 3, 3), (4,), (4,))
def group_norm(x: X, scale: X, bias: X) -> X:
    return F.group_norm(x, 2, scale, bias)


# Convolutions and pools


@case((2, 3, 7, 8), (4, 3, 3, 3), (4,))
def strided_convolution(x: X, w: X, b: X) -> X:
    return F.conv2d(x, w, b, stride=(2, 3), padding=1)


@case((2, 6, 7, 7), (4, 3, 2, 2), (4, 1, 3, 3))
def grouped_and_depthwise_convolution(x: X, grouped: X, depthwise: X) -> X:
    return F.conv2d(F.conv2d(x, grouped, dilation=2, groups=2), depthwise, stride=2, groups=4)


@case((1, 2, 3, 4), (2, 3, 3, 3))
def transposed_convolution(x: X, w: X) -> X:
    return F.conv_transpose2d(x, w, stride=2, padding=1, output_padding=1)


@case((1, 2, 4, 4, 4), (3, 2, 2, 2, 2), (2, 3, 4))
def convolutions_in_three_and_one_dimensions(x: X, w3: X, w1: X) -> X:
    return F.conv1d(F.conv3d(x, w3).flatten(2), w1, stride=3)


@case((2, 3, 7, 7))
def max_pool(x: X) -> X:
    return F.max_pool2d(x, 3, 2, padding=1)


@case((2, 3, 7, 7))
def average_pool(x: X) -> X:
    return F.avg_pool2d(x, 3, 2, padding=1, count_include_pad=False)


@case((1, 2, 3, 4))
def upsample(x: X) -> X:
    return F.interpolate(F.pad(x, (1, 1, 1, 1), "reflect"), scale_factor=2, mode="bilinear")


# Attention and losses


@case((1, 2, 5, 4), (1, 2, 5, 4), (1, 2, 5, 4))
def causal_attention(q: X, k: X, v: X) -> X:
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


@case((3, 4), (5, 4), np.array([True, False, False, True, False]))
def masked_attention(q: X, k: X, padding: X) -> X:
    return torch.einsum("qd,kd->qk", q, k).masked_fill(padding, -torch.inf).softmax(-1) @ k


@case((4, 5), (4, 5))
def regression_losses(x: X, y: X) -> X:
    return F.mse_loss(x, y) + F.l1_loss(x, y) + F.cosine_similarity(x, y).sum()


@case((4, 5), (4, 5))
def distribution_losses(x: X, y: X) -> X:
    divergence = F.kl_div(x.log_softmax(1), y.softmax(1), reduction="batchmean")
    return divergence + F.binary_cross_entropy_with_logits(x, y.sigmoid())


@case((9,))
def activations(x: X) -> X:
    return F.mish(x) + F.hardswish(x) + F.leaky_relu(x) + F.softplus(x) + F.selu(x)


@case((3, 5))
def product_and_extremes(x: X) -> X:
    return x.prod(1) + x.max(1).values * x.amin(1) + x.std(1) + x.logsumexp(1)


# Gathers, scatters, sorts and scans


@case((7, 4), np.array([[1, 6, 1], [0, 1, 3]]))
def embedding(table: X, tokens: X) -> X:
    return F.embedding(tokens, table).sin()


@case((3, 5), np.array([[4, 0], [1, 1], [2, 3]]))
def gather_and_index(x: X, indices: X) -> X:
    return x.gather(1, indices) * x[indices[:, 0] % 3, indices[:, 1]][:, None]


@case((3, 5), (3, 2), np.array([[4, 0], [1, 1], [2, 3]]))
def scatter_add(x: X, values: X, indices: X) -> X:
    return x.scatter_add(1, indices, values * values).tanh()


@case((5, 2), (3, 2), np.array([1, 4, 1]))
def index_put(x: X, rows: X, indices: X) -> X:
    return x.index_put((indices,), rows, accumulate=True) * x


@case((1, 2, 4, 4), (1, 3, 3, 2))
def grid_sample(x: X, grid: X) -> X:
    return F.grid_sample(x, grid.tanh(), align_corners=True)


@case((4, 6))
def assignment_to_slices(x: X) -> X:
    y = x.flip(0).clone()
    y[1:3, ::2] = x[:2, :3].exp()
    return torch.cat([y.roll(1, 1), y.tril()])


@case((3, 6))
def sort_and_top_k(x: X) -> X:
    return x.sort().values[:, :2] * x.topk(2).values


@case((3, 6))
def cumulative_sum_and_product(x: X) -> X:
    return x.cumsum(1) + x.cumprod(0)


@case((5,))
def while_newton(x: X) -> X:
    a = 2 + x * x

    def is_far(y: X, a: X) -> X:
        return (y * y - a).abs().max() > 1e-3

    def step(y: X, a: X) -> tuple[X, X]:
        return (y + a / y) / 2, a.clone()

    state = (a + 0, a)
    if torch.compiler.is_exporting():
        return torch.while_loop(is_far, step, state)[0]
    while is_far(*state):
        state = step(*state)
    return state[0]


# Dynamic shapes


@case((5, 4), (3, 4), np.array([0, 2, 1, 1, 0]), open_axes=[0, None, 0])
def any_batch(x: X, w: X, labels: X) -> X:
    return F.cross_entropy(F.linear(F.layer_norm(x, [4]), w), labels)


@case((2, 5, 4), open_axes=[1])
def any_length(x: X) -> X:
    return torch.cat([(x @ x.transpose(1, 2)).softmax(-1) @ x, x], 1).mean(1)


@case((3, 2, 6, 6), (3, 2, 3, 3), open_axes=[0, None])
def any_number_of_images(x: X, w: X) -> X:
    return F.max_pool2d(F.conv2d(x, w, padding=1), 2).flatten(1)


# Complex numbers


@case((5, 2), (5, 2))
def rotation(x: X, y: X) -> X:
    return torch.view_as_real(torch.view_as_complex(x) * torch.view_as_complex(y))


@case((2, 8))
def spectrum(x: X) -> X:
    return torch.view_as_real(torch.fft.rfft(x)).square().sum(-1)


# Derivatives that lowering would drop


@case((5,), open_axes=[0])
def detach(x: X, keep: Function) -> X:
    return x * keep(torch.detach)(x)


@case(AROUND_ZERO, (5,))
def activations_at_zero(x: X, y: X, keep: Function) -> X:
    loss = keep(F.binary_cross_entropy_with_logits)(x, y.sigmoid())
    return keep(F.elu)(x) + keep(F.logsigmoid)(x) + loss


class ReversedGradient(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: X) -> X:
        context.save_for_backward(x)
        return x.round()

    @staticmethod
    def backward(context: Any, g: X) -> X:
        return -g * context.saved_tensors[0].cos()


@case((6,))
def custom_function(x: X, keep: Function) -> X:
    return keep(ReversedGradient.apply)(3 * x) * x
