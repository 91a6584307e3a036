import copy
import dataclasses
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import optree
import pytest
import scipy.signal
import scipy.special
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import array_shapes

import topos
from support.package import assert_close, assert_same, check, normal
from topos import nn, optim

KEY = topos.random.key(0)
SMALL = st.integers(1, 3)
PAIRS = st.tuples(SMALL, SMALL)

ACTIVATIONS = {
    "relu": (nn.relu, jax.nn.relu),
    "sigmoid": (nn.sigmoid, jax.nn.sigmoid),
    "silu": (nn.silu, jax.nn.silu),
    "softplus": (nn.softplus, jax.nn.softplus),
    "gelu": (nn.gelu, lambda x: jax.nn.gelu(x, approximate=False)),
    "gelu-tanh": (lambda x: nn.gelu(x, approximate=True), jax.nn.gelu),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_and_two_derivatives(name):
    def orders(module, f):
        def slope(x):
            return module.grad(lambda x: f(x).sum())(x)

        return module.jit(lambda x: (f(x), slope(x), module.grad(lambda x: slope(x).sum())(x)))

    x = np.append(4 * normal(20), 0)
    ours, theirs = ACTIVATIONS[name]
    assert_close(orders(topos, ours)(x), orders(jax, theirs)(x))


def standardized(x, axes, eps=1e-5):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + eps)


@pytest.mark.soak
@given(array_shapes(min_dims=2, min_side=2), st.integers(1, 2))
def test_norms(shape, rank):
    axes = tuple(range(-rank, 0))
    check(
        lambda x, a, b: (nn.layer_norm(x, a, b, 0.1), nn.rms_norm(x, a, 0.1), nn.layer_norm(x)),
        lambda x, a, b: (
            standardized(x, axes, 0.1) * a + b,
            x / np.sqrt((x * x).mean(axes, keepdims=True) + 0.1) * a,
            standardized(x, -1),
        ),
        normal(*shape),
        normal(*shape[-rank:], seed=1),
        normal(*shape[-rank:], seed=2),
    )


def convolve(x, w, b, stride=(1, 1), padding=(0, 0), dilation=(1, 1), groups=1):
    padded = np.pad(x, [(0, 0), (0, 0), *[(p, p) for p in padding]])
    spread = np.zeros((*w.shape[:2], *(np.subtract(w.shape[2:], 1) * dilation + 1)))
    spread[..., :: dilation[0], :: dilation[1]] = w
    parts = np.repeat(np.split(padded, groups, 1), len(w) // groups, 0)
    maps = [
        scipy.signal.correlate(p, f[None], "valid", "direct")
        for p, f in zip(parts, spread, strict=True)
    ]
    return np.concatenate(maps, 1)[..., :: stride[0], :: stride[1]] + b[:, None, None]


@pytest.mark.soak
@given(PAIRS, PAIRS, PAIRS, st.tuples(st.integers(0, 2), st.integers(0, 2)), PAIRS, SMALL)
def test_conv2d(channels, size, stride, padding, dilation, groups):
    options = (stride, padding, dilation, groups)
    check(
        lambda *arrays: nn.conv2d(*arrays, *options),
        lambda *arrays: convolve(*arrays, *options),
        normal(2, channels[0] * groups, 7, 9),
        normal(channels[1] * groups, channels[0], *size),
        normal(channels[1] * groups),
    )


@pytest.mark.soak
@given(PAIRS, st.none() | PAIRS, st.booleans())
def test_pooling(size, stride, padded):
    padding = [padded * (extent // 2) for extent in size]
    steps = stride or size

    def windows(x, fill):
        x = np.pad(x, [(0, 0), (0, 0), *[(p, p) for p in padding]], constant_values=fill)
        return np.lib.stride_tricks.sliding_window_view(x, size, (2, 3))[
            :, :, :: steps[0], :: steps[1]
        ]

    check(
        lambda x: (nn.max_pool(x, size, stride, padding), nn.avg_pool(x, size, stride, padding)),
        lambda x: (windows(x, -np.inf).max((4, 5)), windows(x, 0).mean((4, 5))),
        normal(2, 2, 5, 7) - 2,
    )


@pytest.mark.soak
@given(array_shapes(min_dims=0, max_dims=2, max_side=3), PAIRS, st.booleans(), st.booleans())
def test_attention(batch, lengths, causal, masked):
    queries, keys = lengths[0] + 1, lengths[1] + 1
    mask = normal(queries, keys) > -0.5 if masked else None
    scale = 0.3 if masked else None

    def reference(q, k, v):
        weights = np.exp(q @ k.mT * (scale or 0.5)) * (1 if mask is None else mask)
        weights = np.tril(weights, keys - queries) if causal else weights
        return weights / np.maximum(weights.sum(-1, keepdims=True), 1e-300) @ v

    arrays = normal(*batch, queries, 4), normal(*batch, keys, 4, seed=1), normal(*batch, keys, 3)
    check(lambda q, k, v: nn.attention(q, k, v, mask, causal, scale), reference, *arrays)


@pytest.mark.soak
@given(array_shapes(max_dims=2), st.sampled_from(["mean", "sum", "none"]), st.booleans())
def test_losses(shape, reduction, ignoring):
    labels = np.arange(np.prod(shape)).reshape(shape) % 3
    counted = labels != 1 if ignoring else np.ones(shape, bool)

    def reduce(losses, count):
        return {"none": losses, "sum": losses.sum(), "mean": losses.sum() / count}[reduction]

    def reference(logits, targets):
        picked = np.take_along_axis(scipy.special.log_softmax(logits, -1), labels[..., None], -1)
        errors = (logits - targets) ** 2
        return reduce(-picked[..., 0] * counted, counted.sum()), reduce(errors, errors.size)

    def ours(logits, targets):
        marked = np.where(counted, labels, -100)
        entropy = nn.cross_entropy(logits, marked, -100 if ignoring else None, reduction)
        return entropy, nn.mse(logits, targets, reduction)

    check(ours, reference, normal(*shape, 3), normal(*shape, 3, seed=1))


def test_dropout():
    x = np.ones(20000, np.float32)
    y, pullback = topos.vjp(lambda x: nn.dropout(x, 0.25, KEY), x)
    assert set(y) == {0, np.float32(4 / 3)}
    assert abs((y == 0).mean() - 0.25) < 0.01
    assert_same(pullback(x)[0], y)
    assert_same(topos.jit(nn.dropout)(x, 0.25, KEY), y)
    assert_same([nn.dropout(x, 0, KEY), nn.dropout(x, 1, KEY)], [x, 0 * x])


@pytest.fixture(params=["interpreter", "exact", "fast"])
def run(request):
    """Gives the value of a function of f32 arrays, and the gradients of its sum."""

    def run(function, *values):
        def both(*arrays):
            positions = range(len(arrays))
            return function(*arrays), *topos.grad(lambda *x: function(*x).sum(), positions)(*arrays)

        mode = request.param
        engine = topos.interpret(both) if mode == "interpreter" else topos.jit(both, numerics=mode)
        return engine(*(np.array(value, np.float32) for value in values))

    return run


def test_slopes_at_zero(run):
    assert_close(run(nn.relu, [0, np.nan])[0], [np.array([0, np.nan])])
    assert run(nn.relu, 0)[1] == 0
    assert run(nn.softplus, 0)[1] == 0.5


def test_sigmoid_and_softplus_stay_finite(run):
    assert_close(run(nn.sigmoid, [-1000, 1000]), [np.array([0, 1]), np.zeros(2)])
    assert_close(run(nn.softplus, [-1000, 1000]), [np.array([0, 1000]), np.array([0, 1])])
    assert run(nn.sigmoid, -50)[0] == pytest.approx(np.exp(-50), rel=1e-6, abs=0)


def test_max_pool_sends_a_tie_to_the_earliest_position(run):
    image = [[[[1, 1, 0, 5], [1, 1, 5, 5]]]]
    _, gradient = run(lambda x: nn.max_pool(x, 2), image)
    assert gradient.tolist() == [[[[1, 0, 0, 1], [0, 0, 0, 0]]]]


def test_layer_norm_of_a_large_mean(run):
    value, _ = run(nn.layer_norm, [40000, 40001, 40002, 40003])
    assert_close(value, np.array([-1.3416, -0.4472, 0.4472, 1.3416]), 1e-4)


def test_a_fully_masked_attention_row_gives_zeros(run):
    mask = np.array([[False, False], [True, True]])
    arrays = [normal(2, 3, seed=seed) for seed in range(3)]
    value, dq, dk, dv = run(lambda *qkv: nn.attention(*qkv, mask), *arrays)
    assert not value[0].any() and not dq[0].any()
    assert_close((value[1:], dq[1:], dk, dv), run(nn.attention, arrays[0][1:], *arrays[1:]), 1e-6)


def test_cross_entropy_with_impossible_classes_and_ignored_rows(run):
    value, gradient = run(lambda x: nn.cross_entropy(x, np.array(1)), [-np.inf, 0, 0])
    assert_close((value, gradient), (0.693147, np.array([0, -0.5, 0.5])), 1e-6)
    value, gradient = run(lambda x: nn.cross_entropy(x, np.array([7]), 7), [[np.nan, 0]])
    assert_close((value, gradient), (0, np.zeros((1, 2))))


def check_layer(layer, reference, x):
    """`reference` takes the input, then the parameters."""
    leaves, structure = optree.tree_flatten(layer, namespace="topos")
    moved = [leaf + 0.1 * normal(*leaf.shape) for leaf in leaves]
    check(lambda x, *parameters: structure.unflatten(parameters)(x), reference, x, *moved)


def test_layers():
    f64 = {"dtype": np.float64}
    x, image = normal(2, 5, 3), normal(2, 4, 5, 5)
    check_layer(nn.Linear(3, 4, KEY, **f64), lambda x, w, b: x @ w + b, x)
    check_layer(nn.Linear(3, 4, KEY, bias=False, **f64), lambda x, w: x @ w, x)
    check_layer(nn.LayerNorm(3, **f64), lambda x, a, b: standardized(x, -1) * a + b, x)
    check_layer(
        nn.RmsNorm(3, eps=0.5, **f64),
        lambda x, a: a * x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.5),
        x,
    )
    check_layer(
        nn.Conv2d(4, 6, 2, KEY, stride=2, padding=1, dilation=2, groups=2, **f64),
        lambda *arrays: convolve(*arrays, (2, 2), (1, 1), (2, 2), 2),
        image,
    )
    check_layer(
        nn.Sequential(
            nn.Mlp([3, 4, 2], KEY, activation=topos.tanh, **f64), nn.Dropout(0), topos.sin
        ),
        lambda x, w0, b0, w1, b1: np.sin(np.tanh(x @ w0 + b0) @ w1 + b1),
        x,
    )


@pytest.mark.parametrize("padding", ["same", "VALID"])
@pytest.mark.parametrize(("stride", "dilation"), [((1, 1), (2, 1)), ((2, 3), (1, 1))])
def test_padding_by_name(padding, stride, dilation):
    image, layer = (
        normal(1, 2, 5, 7),
        nn.Conv2d(
            2,
            3,
            (2, 4),
            KEY,
            stride=stride,
            padding=padding,
            dilation=dilation,
            bias=False,
            dtype=np.float64,
        ),
    )
    expected = jax.lax.conv_general_dilated(
        image, layer.weight, stride, padding.upper(), rhs_dilation=dilation
    )
    assert_close(layer(image), expected)
    pooled = jax.lax.reduce_window(
        image, -np.inf, jax.lax.max, (1, 1, 2, 4), (1, 1, *stride), padding.upper()
    )
    assert_close(nn.max_pool(image, (2, 4), stride, padding), pooled)


def test_embedding():
    table, indices = nn.Embedding(4, 3, KEY), np.array([[3, 3], [0, 3]])
    assert_same(table(indices), table.weight[indices])
    gradient = topos.grad(lambda table: table(indices).sum())(table)
    assert gradient.weight[:, 0].tolist() == [1, 0, 0, 3]


def test_initial_values_are_seeded_and_scaled():
    layer = nn.Linear(100, 200, 7)
    assert_same(layer, nn.Linear(100, 200, topos.random.key(7)))
    assert not np.array_equal(layer.weight, nn.Linear(100, 200, 8).weight)
    assert layer.weight.dtype == np.float32
    assert (layer.weight.min(), layer.weight.max()) == pytest.approx((-0.1, 0.1), abs=1e-3)
    assert nn.Conv2d(25, 80, 2, 0).weight.max() == pytest.approx(0.1, abs=1e-3)
    assert nn.Embedding(100, 100, 0, std=0.02).weight.std() == pytest.approx(0.02, rel=0.03)
    first, second, _ = nn.Mlp([4, 4, 4, 4], 0).layers
    assert not np.array_equal(first.weight, second.weight)


def test_batch_norm_trains_on_the_batch_and_infers_from_its_buffers():
    x = 3 + 2 * normal(6, 2, 4)
    layer = nn.BatchNorm(2, dtype=np.float64)
    check(lambda x: layer.apply(x, train=True)[0], lambda x: standardized(x, (0, 2)), x)

    _, trained = layer.apply(x, train=True)
    mean, variance = 0.1 * x.mean((0, 2)), 0.9 + 0.1 * x.var((0, 2), ddof=1)
    assert_close(dict(trained.named_buffers()), {"running_mean": mean, "running_var": variance})
    assert not layer.running_mean.any()
    check(trained, lambda x: (x - mean[:, None]) / np.sqrt(variance[:, None] + 1e-5), x)
    assert_same(trained.apply(x)[1], trained)


def test_buffers_are_updated_by_a_step_but_never_optimized():
    model = nn.Sequential(nn.Linear(3, 2, 0), nn.BatchNorm(2))
    assert [name for name, _ in model.named_parameters()] == [
        "layers.0.weight",
        "layers.0.bias",
        "layers.1.scale",
        "layers.1.shift",
    ]
    x, optimizer = normal(5, 3, dtype=np.float32), optim.AdamW(0.1, weight_decay=0.5)

    @topos.jit
    def step(model, state):
        def loss(model):
            y, updated = model.apply(x, train=True)
            return (y**3).mean() + model.apply(x, train=False)[0].sum(), updated

        grads, model = topos.grad(loss, has_aux=True)(model)
        return optimizer.update(model, grads, state)

    new, _ = step(model, optimizer.init(model))
    assert_close(new[1].running_mean, 0.1 * model[0](x).mean(0), 1e-6)
    assert not np.array_equal(new[1].scale, model[1].scale)


def test_dropout_layers_draw_apart_and_only_while_training():
    class Twice(nn.Module):
        def __init__(self):
            self.drop = nn.Dropout(0.5)

        def forward(self, x):
            return self.drop(x), self.drop(x)

    x = np.ones(100)
    (first, second), _ = Twice().apply(x, train=True, key=KEY)
    assert set(first) == set(second) == {0, 2} and not np.array_equal(first, second)
    assert_same(Twice().apply(x, train=True, key=KEY)[0], (first, second))
    assert_same([Twice()(x), Twice().apply(x)[0]], [x] * 4)
    with pytest.raises(ValueError, match="key=key"):
        Twice().apply(x, train=True)


def test_statistics_are_never_lost_silently():
    outside = nn.BatchNorm(2)
    with pytest.raises(RuntimeError, match="would be lost"):
        nn.Sequential(lambda x: outside(x)).apply(np.eye(2, dtype=np.float32), train=True)


class Tied(nn.Module):
    def __init__(self):
        self.first = nn.Linear(2, 2, 0, dtype=np.float64)
        self.parts = {"again": self.first, "weights": [self.first.weight, None]}
        self.steps = np.zeros((), np.int32)
        self.power = 2

    def __call__(self, x):
        return (self.parts["again"](self.first(x)) @ self.parts["weights"][0]) ** self.power


def test_tied_weights_train_as_one():
    model, x = Tied(), normal(3, 2)
    assert [name for name, _ in model.named_parameters()] == ["first.weight", "first.bias"]
    expected = jax.grad(lambda w, b: jnp.sum((((x @ w + b) @ w + b) @ w) ** 2), (0, 1))
    grads = topos.grad(lambda model: model(x).sum())(model)
    assert_close(grads.parameters(), expected(*model.parameters()))

    optimizer = optim.Sgd(0.1)
    new, _ = topos.jit(optimizer.update)(model, grads, optimizer.init(model))
    assert new.parts["again"] is new.first and new.parts["weights"][0] is new.first.weight


def test_a_returned_module_is_an_ordinary_object():
    identity = topos.jit(lambda model: model)
    x = normal(3, 2)
    for duplicate in (copy.copy, copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))):
        assert_close(identity(duplicate(identity(Tied())))(x), Tied()(x))
    assert identity.cache_size() == 1

    changed = identity(Tied())
    changed.power = 1
    assert_close(identity(changed)(x) ** 2, Tied()(x))
    changed.first.bias = np.ones(2)
    assert_same(identity(changed).parts["again"].bias, np.ones(2))
    assert identity.cache_size() == 2
    assert "power=2" in repr(identity(Tied())) and "power" in dir(identity(Tied()))
    with pytest.raises(AttributeError, match="Tied has no attribute 'absent'"):
        _ = identity(Tied()).absent


def test_a_dataclass_with_defaults_is_a_module():
    @dataclasses.dataclass(frozen=True)
    class Scale(nn.Module):
        factor: object = None

    gradient = topos.grad(lambda scale: scale.factor**2)(Scale(np.array(3.0)))
    assert gradient.factor == 6
    assert topos.tree.map(lambda p: p - 1, gradient).parameters() == [5]
