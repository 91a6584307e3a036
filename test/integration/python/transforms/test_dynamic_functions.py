"""One recording with dynamic extents gives what a recording for each shape gives."""

import numpy as np
import pytest

import topos
from support.package import normal
from topos import linalg, nn, random

KEY = random.key(5)
SIZES = [(3, 5), (1, 1), (0, 2), (2, 0), (0, 0), (5, 9)]
W = normal(4, 4, seed=1)
TABLE = normal(12, 4, seed=2)
FILTERS = normal(4, 2, 3, 3, seed=3)


def labels(x, classes=4):
    return (abs(x[..., 0]) * 100).astype(np.int32) % classes


def squares(x):
    return x @ x.mT + topos.eye(x.shape[1], dtype=x.dtype)


def images(x):
    """Of [b, 2, t + 3, t + 3]."""
    return topos.pad(topos.stack([squares(x), squares(x * x)], 1), [(0, 0), (0, 0), (1, 2), (2, 1)])


def cell(h, row):
    h = topos.tanh(h @ W + row)
    return h, h * 2


def with_rule(x):
    outer = x * 3

    @topos.custom_vjp
    def f(y):
        return y * y + y.shape[1]

    f.defvjp(lambda y: (f(y), y), lambda y, g: (g * y * outer / (y.shape[0] + 1),))
    return f(x)


def with_forward_rule(x):
    f = topos.custom_jvp(lambda y: y.sum(1))
    f.defjvp(lambda y, dy: (f(*y), dy[0].sum(1) * dy[0].shape[1]))
    return f(x)


def train_batch_norm(x):
    y, layer = nn.BatchNorm(4, dtype=x.dtype).apply(x.mT, train=True, key=KEY)
    return y, layer.running_mean, layer.running_var


LSTM, GRU = nn.Lstm(4, 3, 0, dtype="d"), nn.Gru(4, 3, 0, reverse=True, dtype="d")
HEADS = nn.MultiHeadAttention(4, 2, 0, kv_heads=1, dtype="d")

# Each takes an array of [b, t, 4].
ANY_SIZE = {
    "arithmetic": lambda x: (topos.tanh(x) * W[0] + x[..., :1], x // 0.3, x % 0.3, labels(x) << 1),
    "numbers": lambda x: (
        x * x.shape[0] / (x.shape[1] + 1),
        x * (x.size + 1) ** -0.5,
        x * np.sqrt(x.shape[1]),
        np.float32(2) * x.shape[1] * x,
        W * x.shape[0],
        topos.where(topos.arange(7) < x.shape[1], 1, 0),
    ),
    "sizes": lambda x: [
        n + 0 * topos.zeros((), np.int64)
        for b, t in [x.shape[:2]]
        for n in (b * t, (t - 3) // 2, (t - 3) % 2, t // -2, 7 // (b + 1), (b - t) ** 2, abs(b - t))
    ],
    "reshape": lambda x: (x.reshape(-1, 4), x.ravel(), x.reshape(*x.shape[:2], 2, 2).mT),
    "arange": lambda x: [
        topos.arange(*bounds)
        for t in [x.shape[1]]
        for bounds in [(t,), (2, t), (1, 2 * t, 3), (t, 0, -2)]
    ],
    "filled": lambda x: (
        topos.zeros(x.shape[:2]),
        topos.full((x.shape[1], 2), x.sum()),
        topos.broadcast_to(W[0], x.shape),
        topos.asarray([x.shape[0], 2]),
        topos.linspace(0, x.sum(), x.shape[1]),
    ),
    "random": lambda x: (
        random.uniform(KEY, x.shape),
        random.normal(KEY, x.shape[:2]),
        random.bernoulli(KEY, 0.3, x.shape),
        random.categorical(KEY, x),
        random.split(KEY, x.shape[0]),
        random.fold_in(KEY, x.shape[1]),
        nn.dropout(x, 0.5, KEY),
    ),
    "shifted": lambda x: (x[:, 1:] * x[:, :-1], topos.diff(x, 2, 1), x - x[:, :1] * x[-1:]),
    "limited": lambda x: (
        x[:, : topos.minimum(x.shape[1], 3)],
        topos.zeros(topos.maximum(x.shape[0], x.shape[1])),
        x[:, : x.shape[1] // 2 * 2].reshape(x.shape[0], x.shape[1] // 2, 8),
    ),
    "steps": lambda x: (x[:, ::2], x[::-1, 1::3], x[:, -2:0:-2]),
    "table": lambda x: x + topos.asarray(TABLE)[: x.shape[1]],
    "sums": lambda x: (x.sum(), x.sum(1), x.sum((0, 2)), labels(x).sum(0), (x > 0).any(1)),
    "means": lambda x: (x.mean(), x.mean(1), x.var((0, 1)), x.std(-1), x.var(1, ddof=1)),
    "softmax": lambda x: (topos.softmax(x, 1), topos.log_softmax(x, 0), topos.logsumexp(x, 1)),
    "join": lambda x: (
        topos.concatenate([x, x * 2], 1).reshape(-1, 2),
        topos.concatenate([topos.ones((x.shape[0], 1, 4), x.dtype), x], 1),
        topos.stack([x, -x], 2),
    ),
    "split": lambda x: (topos.split(x, [1, 3], 1), topos.split(topos.tile(x, (2, 1, 1)), 2)),
    "pad": lambda x: (
        topos.pad(x, [(1, 0), (2, x.shape[0]), (0, 0)]),
        topos.pad(x, [(0, 0), (0, -x.shape[1] % 4), (1, 1)], constant_values=2.0),
    ),
    "repeat": lambda x: (x.repeat(2, 1), topos.tile(W[0], x.shape[1]), topos.repeat(W, x.shape[0])),
    "roll": lambda x: (topos.roll(x, 2, 1), topos.flip(x, (0, 1)), topos.roll(W, x.shape[1], 0)),
    "triangles": lambda x: (topos.tril(x), topos.triu(squares(x), 1), topos.eye(*x.shape[:2], 1)),
    "diagonals": lambda x: (x.diagonal(1), topos.trace(x, -1, 1, 2), topos.diag(x.sum((0, 2)), 1)),
    "take": lambda x: (
        topos.asarray(TABLE)[labels(x) - 2],
        topos.take(x, topos.arange(x.shape[1]) // 2, 1),
        topos.take_along_axis(x, labels(x)[..., None], 2),
        topos.one_hot(labels(x), 4),
        topos.one_hot(topos.arange(x.shape[1]), x.shape[1]),
        topos.scatter(x, labels(x), 4),
    ),
    "at": lambda x: (
        x.at[:, 1:].set(x[:, :-1]),
        x.at[..., 0].mul(2),
        x.at[topos.arange(x.shape[0]) // 2].add(x),
        x.at[:, ::2].max(0),
        topos.at(W)[labels(x)].set(x),
        topos.at(W)[labels(x)].mul(x),
    ),
    "products": lambda x: (x @ W, x @ x.mT, x.mT @ x, labels(x) @ labels(x).T, topos.outer(x, W)),
    "einsum": lambda x: (
        topos.einsum("bti,ij,bsj->ts", x, W, x),
        topos.einsum("btt->b", squares(x)),
    ),
    "order": lambda x: (topos.sort(x, 1), x.argsort(0), topos.top_k(x, 2), x.cumsum(1)),
    "running products": lambda x: (x.cumprod(1), x.prod(1), x.prod((0, 2))),
    "search": lambda x: topos.searchsorted(topos.sort(x.sum((0, 2))), x),
    "windows": lambda x: (
        topos.dynamic_slice(TABLE, (x.shape[0] // 2, 0), (x.shape[1], 4)),
        topos.dynamic_update_slice(TABLE, x.sum(0), (labels(x).sum() % 2, 0)),
    ),
    "solve": lambda x: (linalg.solve(squares(x), x), linalg.cholesky(squares(x))),
    "determinants": lambda x: (linalg.inv(squares(x)), linalg.det(squares(x))),
    "norm": lambda x: linalg.norm(x, axis=-1),
    "scan": lambda x: topos.scan(cell, topos.zeros((x.shape[0], 4), "d"), x.swapaxes(0, 1)),
    "reverse scan": lambda x: topos.scan(cell, x.sum(0), x, reverse=True, checkpoint=True),
    "loops": lambda x: (
        topos.scan(lambda c, _: (c * 0.5, c), x, length=x.shape[1]),
        topos.fori_loop(1, x.shape[1], lambda i, c: c * topos.asarray(TABLE)[i], x),
        topos.while_loop(lambda c: c[0] < x.shape[0], lambda c: (c[0] + 1, c[1] * x), (0, x))[1],
    ),
    "branches": lambda x: (
        topos.cond(x.shape[1] > 2, lambda: x * 2, lambda: x + topos.ones_like(x)),
        topos.switch(x.shape[0], [topos.sin, topos.cos, topos.zeros_like], x),
    ),
    "checkpoint": lambda x: topos.checkpoint(lambda y: topos.sin(y).reshape(-1, 2))(x),
    "vmap": lambda x: (
        topos.vmap(lambda row: row.reshape(-1, 2).cumsum(0) * x.shape[0])(x),
        topos.vmap(topos.grad(lambda w, row: topos.tanh(row @ w).sum()), (None, 1))(W, x),
    ),
    "jacobians": lambda x: [
        of(lambda y: topos.sin(y).cumsum())(x.sum((0, 2))) for of in (topos.jacfwd, topos.jacrev)
    ],
    "jvp": lambda x: topos.jvp(lambda y: (y * y).reshape(-1, 4) @ W, (x,), (x + 1,)),
    "custom rules": lambda x: (with_rule(x), with_forward_rule(x)),
    "norms": lambda x: (
        nn.layer_norm(x, W[0], W[1]),
        nn.layer_norm(x.mT),
        nn.rms_norm(x.mT),
        nn.group_norm(x.mT, 2, W[0]),
    ),
    "attention": lambda x: (
        nn.attention(x, x, x, causal=True),
        nn.attention(x, x, x, mask=(x[..., 0] > 0)[:, None], dropout=0.25, key=KEY),
        nn.attention(W, x, x),
        nn.attention(x, x[:, 2:], x[:, 2:], causal=True),
    ),
    "heads": lambda x: HEADS(nn.rotary(x), causal=True),
    "losses": lambda x: (
        nn.cross_entropy(x, labels(x), reduction="sum"),
        nn.cross_entropy(x, labels(x), ignore_index=1, weight=abs(W[0]), label_smoothing=0.1),
        nn.mse(x, x * x, "sum"),
        nn.binary_cross_entropy_with_logits(x, nn.sigmoid(x * x), "none"),
    ),
    "recurrent": lambda x: (LSTM(x), GRU(x, mask=x[..., 0] > 0)),
    "convolution": lambda x: (
        nn.conv2d(images(x), FILTERS, W[0], padding=1),
        nn.conv2d(images(x), FILTERS[:, :1], stride=2, padding="same", groups=2),
    ),
    "pools": lambda x: (
        nn.max_pool(images(x), 2),
        nn.max_pool(images(x), 3, 2, "same"),
        nn.avg_pool(images(x), 3, 1),
    ),
    "transposed convolution": lambda x: nn.conv_transpose2d(
        images(x), FILTERS[:2], stride=2, padding=1, output_padding=1
    ),
    "resize": lambda x: (
        nn.resize(images(x), (4, 2 * x.shape[1] + 1)),
        nn.resize(images(x), 5, "nearest"),
        nn.resize(images(x), 5, "cubic", align_corners=True),
    ),
    "clipping": lambda x: topos.optim.clip_by_global_norm([x, x[:, 1:]], 1.0),
}

NOT_EMPTY = {
    "extremes": lambda x: (x.max(1), x.min(), x.argmax(1), x.argmin()),
    "entries": lambda x: (x[0], x[:, -1], x[x.shape[0] - 1], x[[0, -1]], x[[0], [-1]]),
    "mean losses": lambda x: (
        nn.cross_entropy(x, labels(x)),
        nn.cross_entropy(x.mT, labels(x.mT, x.shape[1]), label_smoothing=0.2),
        nn.mse(x, 1.0),
    ),
    "adaptable": lambda x: topos.concatenate([topos.where(x > 0, 0.1, 0.2)] * 2, 1) * W[0],
    "flatten": lambda x: x.reshape(x.shape[0], -1),
    "factors": lambda x: (
        linalg.eigh(squares(x) + topos.diag(topos.arange(x.shape[1]))),
        linalg.qr(topos.concatenate([x, topos.broadcast_to(W, (x.shape[0], 4, 4))], 1)),
    ),
    "batch norm": lambda x: train_batch_norm(topos.concatenate([x, x * x], 1)),
    "sequence convolution": lambda x: nn.conv1d(x.mT, FILTERS.reshape(2, 4, 9), padding="same"),
}


def with_gradient(f):
    def loss(x):
        results = topos.tree.leaves(f(x))
        floats = [y for y in map(topos.asarray, results) if y.dtype == np.float64]
        return sum((topos.sin(y).sum() for y in floats), x.sum()), results

    return topos.grad(loss, has_aux=True)


@pytest.mark.parametrize("name", [*ANY_SIZE, *NOT_EMPTY])
def test_results_and_gradients_are_the_static_ones(name):
    f = with_gradient((ANY_SIZE | NOT_EMPTY)[name])
    compiled = topos.jit(f, dynamic={"x": ("b", "t")}, numerics="exact")
    interpreted = topos.interpret(f, dynamic={"x": ("b", "t")})
    for sizes in SIZES if name in ANY_SIZE else filter(all, SIZES):
        x = normal(*sizes, 4)
        found = [topos.tree.leaves(g(x)) for g in (topos.interpret(f), interpreted, compiled)]
        for position, (static, dynamic, exact) in enumerate(zip(*found, strict=True)):
            place = f"leaf {position} at {sizes}"
            np.testing.assert_allclose(dynamic, static, 1e-11, 1e-12, err_msg=place, strict=True)
            np.testing.assert_array_equal(exact, dynamic, place, strict=True)
    assert compiled.cache_size() == 1
