"""Functions that read only a part of what they compute, against NumPy and central differences."""

import numpy as np
import pytest

import topos
from support.package import assert_close, check, normal
from topos import nn

BATCH, TIME, HEADS, WIDTH = 4, 6, 2, 8
MASK = np.arange(TIME) < np.array([6, 3, 5, 4]).reshape(BATCH, 1, 1, 1)
PARTS = {
    "first token": np.s_[:, 0],
    "last token": np.s_[:, -1],
    "tokens": np.s_[:, 2:5],
    "sequences": np.s_[1:3],
    "columns": np.s_[..., 4:7],
    "all axes": np.s_[2:, -1, :3],
}


def split(x):
    return x.reshape(BATCH, TIME, HEADS, -1).transpose(0, 2, 1, 3)


def join(x):
    return x.transpose(0, 2, 1, 3).reshape(BATCH, TIME, WIDTH)


def block(x, w):
    q, k, v = (split(x @ w[i]) for i in range(3))
    x = nn.layer_norm(x + join(nn.attention(q, k, v, MASK, causal=True)))
    return x + topos.tanh(x @ w[3])


def block_in_numpy(x, w):
    q, k, v = (split(x @ w[i]) for i in range(3))
    weights = np.exp(q @ k.swapaxes(-1, -2) / 2) * (MASK & np.tri(TIME, dtype=bool))
    x = x + join(weights / weights.sum(-1, keepdims=True) @ v)
    x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    return x + np.tanh(x @ w[3])


@pytest.mark.parametrize(
    ("part", "layer"),
    [*((part, block) for part in PARTS), ("last token", topos.checkpoint(block))],
)
def test_a_part_of_a_transformer_block(part, layer):
    check(
        lambda x, w: layer(x, w)[PARTS[part]],
        lambda x, w: block_in_numpy(x, w)[PARTS[part]],
        normal(BATCH, TIME, WIDTH),
        normal(4, WIDTH, WIDTH) / 3,
    )


@pytest.mark.parametrize("wrap", [lambda f: f, topos.checkpoint], ids=["plain", "checkpoint"])
def test_rows_that_are_never_read_reach_no_gradient(wrap):
    x, w = normal(4, 3), normal(3, 2)
    x[1:] = [np.nan, np.inf, 1]
    gradient = topos.grad(lambda w, x: wrap(lambda x: topos.tanh(x @ w))(x)[0].sum())
    expected = np.outer(x[0], 1 - np.tanh(x[0] @ w) ** 2)
    for engine in (topos.interpret, topos.jit):
        assert_close(engine(gradient)(w, x), expected)


def test_dropout_draws_the_same_mask_for_a_part():
    x, key = normal(8, 16), topos.random.key(0)
    whole = np.asarray(topos.jit(nn.dropout)(x, 0.5, key))
    assert_close(topos.jit(lambda x, rate: nn.dropout(x, rate, key)[5])(x, 0.5), whole[5])


def test_an_index_is_checked_in_a_part_that_is_never_read():
    first = topos.jit(lambda table, indices: topos.tanh(table[indices])[0])
    with pytest.raises(RuntimeError, match="index 9 is outside"):
        first(normal(5, 2), np.array([0, 1, 9, 2]))
