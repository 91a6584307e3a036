"""Layers and losses beside PyTorch's, in values and gradients: `make check-pytorch`."""

import itertools

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import topos
from topos import nn

F64 = np.float64


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape)


def compare(ours, theirs, *arrays, tolerance=1e-10):
    tensors = [torch.tensor(np.asarray(array), requires_grad=True) for array in arrays]
    expected = theirs(*tensors)
    seed = normal(*expected.shape, seed=9)
    slopes = torch.autograd.grad(expected, tensors, torch.tensor(seed))

    def both(*arrays):
        value, pullback = topos.vjp(ours, *arrays)
        return value, *pullback(seed)

    for found, wanted in zip(topos.jit(both)(*arrays), (expected, *slopes), strict=True):
        np.testing.assert_allclose(found, wanted.detach(), tolerance, tolerance, strict=True)


@pytest.mark.parametrize("grouped", [False, True])
def test_attention_with_a_bias(grouped):
    heads = 2 if grouped else 6
    compare(
        lambda q, k, v, bias: nn.attention(q, k, v, bias=bias, grouped=grouped),
        lambda *tensors: F.scaled_dot_product_attention(*tensors, enable_gqa=grouped),
        *(normal(2, 6, 5, 4), normal(2, heads, 7, 4), normal(2, heads, 7, 3), normal(6, 5, 7)),
    )


def test_multi_head_attention():
    layer = nn.MultiHeadAttention(12, 3, 0, dtype=F64)
    other = torch.nn.MultiheadAttention(12, 3, batch_first=True, dtype=torch.float64)
    inputs = (layer.query, layer.key, layer.value)
    weights = {
        "in_proj_weight": np.concatenate([each.weight.T for each in inputs]),
        "in_proj_bias": np.concatenate([each.bias for each in inputs]),
        "out_proj.weight": layer.output.weight.T,
        "out_proj.bias": layer.output.bias,
    }
    other.load_state_dict({name: torch.tensor(x) for name, x in weights.items()})
    is_token = np.arange(7) < np.array([[7], [4]])
    compare(
        lambda x, context: layer(x, context, mask=is_token[:, None, None]),
        lambda x, context: other(x, context, context, torch.tensor(~is_token))[0],
        *(normal(2, 5, 12), normal(2, 7, 12)),
    )


OPTIONS = list(itertools.product(["mean", "sum", "none"], [False, True], [0.0, 0.2]))


@pytest.mark.parametrize(("reduction", "weighted", "smoothing"), OPTIONS)
def test_cross_entropy(reduction, weighted, smoothing):
    weight, labels = np.array([0.5, 2, 0, 1]), np.array([0, 3, -100, 1, 2, 1])
    ours = {"reduction": reduction, "label_smoothing": smoothing}
    theirs = ours | {"weight": torch.tensor(weight) if weighted else None}
    ours["weight"] = weight if weighted else None
    compare(
        lambda x: nn.cross_entropy(x, labels, -100, **ours),
        lambda x: F.cross_entropy(x, torch.tensor(labels), **theirs),
        normal(6, 4),
    )
    compare(
        lambda x, targets: nn.cross_entropy(x, targets, **ours),
        lambda x, targets: F.cross_entropy(x, targets, **theirs),
        *(normal(6, 4), np.maximum(normal(6, 4, seed=1), 0)),
    )


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_binary_cross_entropy(reduction):
    factor = np.array([0.5, 1, 3])
    options = {"reduction": reduction, "pos_weight": torch.tensor(factor)}
    compare(
        lambda x, y: nn.binary_cross_entropy_with_logits(x, y, reduction, pos_weight=factor),
        lambda x, y: F.binary_cross_entropy_with_logits(x, y, **options),
        *(30 * normal(5, 3), normal(5, 3, seed=1).clip(0, 1)),
    )


@pytest.mark.parametrize(
    "options", [{}, {"stride": 2, "padding": 3}, {"dilation": 2, "groups": 2, "padding": "same"}]
)
def test_conv1d(options):
    arrays = normal(2, 4, 11), normal(6, 4 // options.get("groups", 1), 3), normal(6)
    compare(lambda *x: nn.conv1d(*x, **options), lambda *x: F.conv1d(*x, **options), *arrays)


@pytest.mark.parametrize("rank", [1, 2])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"stride": 2, "padding": 1, "output_padding": 1},
        {"stride": 5, "output_padding": 3, "padding": 1},
        {"stride": 3, "dilation": 2, "groups": 2, "padding": 2},
    ],
)
def test_transposed_convolutions(rank, options):
    ours, theirs = (getattr(module, f"conv_transpose{rank}d") for module in (nn, F))
    arrays = normal(2, 4, *(5, 6)[:rank]), normal(4, 3, *(3, 2)[:rank])
    bias = normal(3 * options.get("groups", 1))
    compare(lambda *x: ours(*x, **options), lambda *x: theirs(*x, **options), *arrays, bias)


@pytest.mark.parametrize("shape", [(3, 6), (2, 6, 5), (2, 6, 4, 3)])
def test_group_norm(shape):
    compare(
        lambda x, *affine: nn.group_norm(x, 2, *affine),
        lambda x, *affine: F.group_norm(x, 2, *affine),
        *(normal(*shape), normal(6), normal(6, seed=1)),
    )


@pytest.mark.parametrize("kind", [nn.Lstm, nn.Gru])
@pytest.mark.parametrize("reverse", [False, True])
def test_recurrent_layers_on_padded_sequences(kind, reverse):
    layer, lengths = kind(3, 4, 0, reverse=reverse, dtype=F64), [6, 2, 4]
    other = getattr(torch.nn, kind.__name__.upper())(3, 4, bidirectional=True, dtype=torch.float64)
    names = [f"{name}_l0{'_reverse' * reverse}" for name, _ in layer.named_parameters()]

    def ours(x, h, *parameters):
        own = topos.tree.map(lambda _, values=iter(parameters): next(values), layer)  # noqa: B008
        mask = np.arange(6) < np.array(lengths)[:, None]
        outputs, last = own(x, (h, 2 * h) if kind is nn.Lstm else h, mask=mask)
        return topos.concatenate([outputs, topos.stack(topos.tree.leaves(last), 1)], 1)

    def theirs(x, h, *parameters):
        rnn, h = torch.nn.utils.rnn, torch.stack([h, h])
        given = {name: p.t().contiguous() for name, p in zip(names, parameters, strict=True)}
        packed = rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        start = (h, 2 * h) if kind is nn.Lstm else h
        outputs, last = torch.func.functional_call(other, given, (packed, start))
        outputs = rnn.pad_packed_sequence(outputs, batch_first=True)[0].chunk(2, -1)[reverse]
        states = [state[int(reverse)] for state in (last if kind is nn.Lstm else [last])]
        return torch.cat([outputs, torch.stack(states, 1)], 1)

    compare(ours, theirs, normal(3, 6, 3), normal(3, 4), *layer.parameters())


@pytest.mark.parametrize("size", [(10, 14), (3, 11), (1, 4), (5, 7)])
@pytest.mark.parametrize(
    ("method", "aligned"),
    [("nearest", None), *itertools.product(["linear", "cubic"], [False, True])],
)
def test_resize(size, method, aligned):
    mode = method if method == "nearest" else f"bi{method}"
    compare(
        lambda x: nn.resize(x, size, method, align_corners=bool(aligned)),
        lambda x: F.interpolate(x, size, mode=mode, align_corners=aligned),
        normal(2, 3, 5, 7),
    )
