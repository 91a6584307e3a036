"""The training workloads: initial values, a loss and an optimizer each."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from ops import Array, Ops, Parameters

ADAM_RATE = 1e-3


@dataclass
class Workload:
    parameters: dict[str, NDArray[Any]]
    batch: tuple[NDArray[Any], ...]
    loss: Callable[..., Array]
    optimizer: Literal["sgd", "adam"]
    # Of SGD. A deep network needs a small one, or rounding would decide its loss within five steps.
    rate: float = 0.05
    # The steps take `batch` and these in turn.
    later_batches: Sequence[tuple[NDArray[Any], ...]] = ()

    @property
    def batches(self) -> list[tuple[NDArray[Any], ...]]:
        return [self.batch, *self.later_batches]


class Values:
    """Draws the same initial values for every engine."""

    def __init__(self, dtype: type = np.float32) -> None:
        self.random = np.random.default_rng(0)
        self.dtype = dtype
        self.parameters: dict[str, NDArray[Any]] = {}

    def normal(self, *shape: int, scale: float = 1.0) -> NDArray[Any]:
        return (self.random.standard_normal(shape) * scale).astype(self.dtype)

    def labels(self, classes: int, *shape: int) -> NDArray[np.int32]:
        return self.random.integers(0, classes, shape, dtype=np.int32)

    def add(self, name: str, *shape: int, scale: float = 1.0) -> None:
        self.parameters[name] = self.normal(*shape, scale=scale)

    def add_dense(self, name: str, inputs: int, outputs: int) -> None:
        self.add(f"{name}.w", inputs, outputs, scale=inputs**-0.5)
        self.add(f"{name}.b", outputs, scale=0.01)

    def add_layers(self, widths: Sequence[int]) -> None:
        for layer, (inputs, outputs) in enumerate(itertools.pairwise(widths)):
            self.add_dense(str(layer), inputs, outputs)

    def add_filters(self, name: str, inputs: int, outputs: int, size: int = 3) -> None:
        self.add(name, outputs, inputs, size, size, scale=(size * size * inputs) ** -0.5)

    def add_norm(self, name: str, width: int) -> None:
        self.parameters[f"{name}.scale"] = np.ones(width, self.dtype)
        self.parameters[f"{name}.shift"] = np.zeros(width, self.dtype)


def dense(ops: Ops, p: Parameters, name: str, x: Array) -> Array:
    return ops.dense(x, p[f"{name}.w"], p[f"{name}.b"])


def layers(ops: Ops, p: Parameters, count: int, act: Callable[[Array], Array], x: Array) -> Array:
    for layer in range(count - 1):
        x = act(dense(ops, p, str(layer), x))
    return dense(ops, p, str(count - 1), x)


def attend_by_head(ops: Ops, q: Array, k: Array, v: Array, depth: int, **masking: Any) -> Array:
    """Attention on [batch, time, width], with heads of `depth`."""
    heads = (ops.transpose(x.reshape(*x.shape[:2], -1, depth), (0, 2, 1, 3)) for x in (q, k, v))
    return ops.transpose(ops.attention(*heads, **masking), (0, 2, 1, 3)).reshape(q.shape)


def makemore() -> Workload:
    v = Values()
    v.add("table", 27, 10)
    v.add_layers([30, 200, 27])

    def loss(ops: Ops, p: Parameters, context: Array, labels: Array) -> Array:
        x = ops.embed(p["table"], context).reshape(32, 30)
        return ops.cross_entropy(layers(ops, p, 2, ops.tanh, x), labels)

    return Workload(v.parameters, (v.labels(27, 32, 3), v.labels(27, 32)), loss, "sgd")


def mlp(batch: int = 128, widths: Sequence[int] = (784, 512, 256, 10)) -> Workload:
    v = Values()
    v.add_layers(widths)

    def loss(ops: Ops, p: Parameters, x: Array, labels: Array) -> Array:
        return ops.cross_entropy(layers(ops, p, len(widths) - 1, ops.relu, x), labels)

    return Workload(v.parameters, (v.normal(batch, widths[0]), v.labels(10, batch)), loss, "adam")


def cnn(batch: int = 64, channels: tuple[int, int] = (32, 64), strided: bool = False) -> Workload:
    v = Values()
    for layer, (inputs, outputs) in enumerate(itertools.pairwise((1, *channels))):
        v.add_filters(f"conv{layer}.w", inputs, outputs)
        v.add(f"conv{layer}.b", outputs, scale=0.01)
    v.add_layers([channels[1] * 7 * 7, 128, 10])

    def loss(ops: Ops, p: Parameters, x: Array, labels: Array) -> Array:
        for name in ("conv0", "conv1"):
            x = ops.relu(ops.conv2d(x, p[f"{name}.w"], p[f"{name}.b"], 2 if strided else 1))
            x = x if strided else ops.max_pool(x)
        return ops.cross_entropy(layers(ops, p, 2, ops.relu, x.reshape(x.shape[0], -1)), labels)

    return Workload(v.parameters, (v.normal(batch, 1, 28, 28), v.labels(10, batch)), loss, "adam")


def resnet(batch: int = 32, channels: int = 32, blocks: int = 2) -> Workload:
    v = Values()
    for layer in range(2 * blocks + 1):
        v.add_filters(f"conv{layer}", channels if layer else 3, channels)
        v.add_norm(f"norm{layer}", channels)
    v.add_dense("head", channels, 10)

    def loss(ops: Ops, p: Parameters, x: Array, labels: Array) -> Array:
        def convolve(layer: int, x: Array) -> Array:
            x = ops.conv2d(x, p[f"conv{layer}"], None, 1)
            return ops.batch_norm(x, p[f"norm{layer}.scale"], p[f"norm{layer}.shift"])

        x = ops.relu(convolve(0, x))
        for block in range(blocks):
            x = ops.relu(x + convolve(2 * block + 2, ops.relu(convolve(2 * block + 1, x))))
        return ops.cross_entropy(dense(ops, p, "head", x.mean((2, 3))), labels)

    return Workload(v.parameters, (v.normal(batch, 3, 24, 24), v.labels(10, batch)), loss, "adam")


def gpt(
    batch: int = 16,
    context: int = 128,
    width: int = 128,
    blocks: int = 4,
    heads: int = 4,
    vocabulary: int = 96,
) -> Workload:
    v = Values()
    v.add("tokens", vocabulary, width, scale=0.02)
    v.add("positions", context, width, scale=0.02)
    for block in range(blocks):
        v.add_norm(f"{block}.norm1", width)
        v.add_dense(f"{block}.qkv", width, 3 * width)
        v.add_dense(f"{block}.out", width, width)
        v.add_norm(f"{block}.norm2", width)
        v.add_dense(f"{block}.up", width, 4 * width)
        v.add_dense(f"{block}.down", 4 * width, width)
    v.add_norm("norm", width)

    def loss(ops: Ops, p: Parameters, tokens: Array, labels: Array) -> Array:
        def norm(name: str, x: Array) -> Array:
            return ops.layer_norm(x, p[f"{name}.scale"], p[f"{name}.shift"])

        def attend(qkv: Array) -> Array:
            q, k, v = (qkv[..., k * width : (k + 1) * width] for k in range(3))
            return attend_by_head(ops, q, k, v, width // heads, causal=True)

        x = ops.embed(p["tokens"], tokens) + p["positions"][: tokens.shape[1]]
        for b in range(blocks):
            x = x + dense(
                ops, p, f"{b}.out", attend(dense(ops, p, f"{b}.qkv", norm(f"{b}.norm1", x)))
            )
            x = x + dense(
                ops, p, f"{b}.down", ops.gelu(dense(ops, p, f"{b}.up", norm(f"{b}.norm2", x)))
            )
        logits = norm("norm", x).reshape(-1, width) @ p["tokens"].T
        return ops.cross_entropy(logits, labels.reshape(-1))

    batch_of = (v.labels(vocabulary, batch, context), v.labels(vocabulary, batch, context))
    return Workload(v.parameters, batch_of, loss, "adam")


def lstm(batch: int = 32, hidden: int = 128, length: int = 32) -> Workload:
    v = Values()
    v.add("table", 96, 64)
    v.add("wx", 64, 4 * hidden, scale=64**-0.5)
    v.add("wh", hidden, 4 * hidden, scale=hidden**-0.5)
    v.add("b", 4 * hidden, scale=0.01)
    v.add_dense("head", hidden, 96)

    def loss(ops: Ops, p: Parameters, tokens: Array, labels: Array) -> Array:
        h = ops.lstm(ops.embed(p["table"], tokens), p["wx"], p["wh"], p["b"])
        return ops.cross_entropy(dense(ops, p, "head", h), labels)

    return Workload(v.parameters, (v.labels(96, length, batch), v.labels(96, batch)), loss, "adam")


def pinn(batch: int = 1024, width: int = 64) -> Workload:
    v = Values()
    v.add_layers([2, width, width, width, 1])

    def loss(ops: Ops, p: Parameters, points: Array) -> Array:
        def u(points: Array) -> Array:
            return layers(ops, p, 4, ops.tanh, points)[:, 0]

        slope = ops.gradient_of_sum(u, points)
        u_xx = ops.gradient_of_sum(lambda z: ops.gradient_of_sum(u, z)[:, 1], points)[:, 1]
        residual = slope[:, 0] + u(points) * slope[:, 1] - 0.01 * u_xx
        return (residual * residual).mean()

    return Workload(v.parameters, (v.normal(batch, 2),), loss, "adam")


def gmm(points: int = 10000, clusters: int = 25, dimensions: int = 16) -> Workload:
    v = Values(np.float64)
    v.add("means", clusters, dimensions)
    v.add("log_scales", clusters, dimensions, scale=0.1)
    v.add("logits", clusters, scale=0.1)

    def loss(ops: Ops, p: Parameters, x: Array) -> Array:
        z = (x[:, None, :] - p["means"]) * ops.exp(-p["log_scales"])
        log_weights = p["logits"] - ops.logsumexp(p["logits"], 0)
        log_density = -0.5 * (z * z).sum(2) - p["log_scales"].sum(1) + log_weights
        return -ops.logsumexp(log_density, 1).mean()

    return Workload(v.parameters, (v.normal(points, dimensions),), loss, "sgd")


def embedding(rows: int) -> Workload:
    v = Values()
    v.add("table", rows, 128)

    def loss(ops: Ops, p: Parameters, indices: Array) -> Array:
        x = ops.embed(p["table"], indices)
        return (x * x).mean()

    return Workload(v.parameters, (v.labels(rows, 1024),), loss, "sgd")


SUITE: dict[str, Callable[[], Workload]] = {
    model.__name__: model for model in (makemore, mlp, cnn, gpt, lstm, pinn, gmm)
}

# Awkward extents and other architectures, to show that the speed is general.
VARIANTS: dict[str, Callable[[], Workload]] = {
    "mlp-250": lambda: mlp(100, (784, 250, 250, 250, 10)),
    "cnn-24-stride-2": lambda: cnn(100, (24, 48), strided=True),
    "gpt-context-200": lambda: gpt(5, 200, 120, 2),
    "lstm-100": lambda: lstm(25, 100),
    "resnet": resnet,
}
