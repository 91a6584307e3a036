"""Published architectures at the sizes that people train, with random weights."""

import functools
from collections.abc import Callable

import numpy as np
from ops import Array, Ops, Parameters
from workloads import Values, Workload, attend_by_head, dense, gpt


def layer_norm(ops: Ops, p: Parameters, name: str, x: Array) -> Array:
    return ops.layer_norm(x, p[f"{name}.scale"], p[f"{name}.shift"])


def add_encoder_block(v: Values, name: str, width: int) -> None:
    for part in ("q", "k", "v", "out"):
        v.add_dense(f"{name}.{part}", width, width)
    v.add_dense(f"{name}.up", width, 4 * width)
    v.add_dense(f"{name}.down", 4 * width, width)
    v.add_norm(f"{name}.norm1", width)
    v.add_norm(f"{name}.norm2", width)


def self_attention(
    ops: Ops, p: Parameters, name: str, x: Array, depth: int, mask: Array | None = None
) -> Array:
    q, k, v = (dense(ops, p, f"{name}.{part}", x) for part in "qkv")
    return dense(ops, p, f"{name}.out", attend_by_head(ops, q, k, v, depth, mask=mask))


def feed_forward(ops: Ops, p: Parameters, name: str, x: Array) -> Array:
    return dense(ops, p, f"{name}.down", ops.gelu(dense(ops, p, f"{name}.up", x)))


def minilm(batch: int = 16, length: int = 128) -> Workload:
    width, blocks, vocabulary = 384, 6, 30522
    v = Values()
    v.add("tokens", vocabulary, width, scale=0.02)
    v.add("positions", length, width, scale=0.02)
    v.add_norm("norm", width)
    for block in range(blocks):
        add_encoder_block(v, str(block), width)
    v.add_dense("head", width, 2)

    def loss(ops: Ops, p: Parameters, tokens: Array, mask: Array, labels: Array) -> Array:
        x = ops.embed(p["tokens"], tokens) + p["positions"][: tokens.shape[1]]
        x = layer_norm(ops, p, "norm", x)
        for b in map(str, range(blocks)):
            x = layer_norm(ops, p, f"{b}.norm1", x + self_attention(ops, p, b, x, 32, mask))
            x = layer_norm(ops, p, f"{b}.norm2", x + feed_forward(ops, p, b, x))
        return ops.cross_entropy(dense(ops, p, "head", x[:, 0]), labels)

    mask = np.arange(length) < v.random.integers(length // 2, length + 1, (batch, 1, 1, 1))
    inputs = (v.labels(vocabulary, batch, length), mask, v.labels(2, batch))
    return Workload(v.parameters, inputs, loss, "adam")


def add_unit(v: Values, name: str, inputs: int, outputs: int, size: int) -> None:
    v.add_filters(name, inputs, outputs, size)
    v.add_norm(name, outputs)


def unit(ops: Ops, p: Parameters, name: str, x: Array, stride: int = 1) -> Array:
    """A convolution and its batch norm."""
    return ops.batch_norm(
        ops.conv2d(x, p[name], None, stride), p[f"{name}.scale"], p[f"{name}.shift"]
    )


def classifier(v: Values, batch: int, side: int, features: Callable[..., Array]) -> Workload:
    """Averages the last images of `features`, and puts them in 1,000 classes."""

    def loss(ops: Ops, p: Parameters, x: Array, labels: Array) -> Array:
        return ops.cross_entropy(dense(ops, p, "head", features(ops, p, x).mean((2, 3))), labels)

    inputs = (v.normal(batch, 3, side, side), v.labels(1000, batch))
    return Workload(v.parameters, inputs, loss, "sgd", rate=1e-4)


def resnet(batch: int, side: int, depths: tuple[int, ...], cardinality: int = 0) -> Workload:
    """With a `cardinality`, the blocks are ResNeXt's bottlenecks of that many groups."""
    v = Values()
    add_unit(v, "stem", 3, 64, 7)
    blocks, inputs = [], 64
    for stage, depth in enumerate(depths):
        outputs = (256 if cardinality else 64) << stage
        for number in range(depth):
            name, stride = f"{stage}.{number}", 2 if stage and not number else 1
            if cardinality:
                add_unit(v, f"{name}.in", inputs, outputs // 2, 1)
                add_unit(v, f"{name}.a", outputs // 2 // cardinality, outputs // 2, 3)
                add_unit(v, f"{name}.b", outputs // 2, outputs, 1)
            else:
                add_unit(v, f"{name}.a", inputs, outputs, 3)
                add_unit(v, f"{name}.b", outputs, outputs, 3)
            if inputs != outputs:
                add_unit(v, f"{name}.skip", inputs, outputs, 1)
            blocks.append((name, stride))
            inputs = outputs
    v.add_dense("head", inputs, 1000)

    def features(ops: Ops, p: Parameters, x: Array) -> Array:
        x = ops.max_pool(ops.relu(unit(ops, p, "stem", x, 2)), 3, 1)
        for name, stride in blocks:
            y = ops.relu(unit(ops, p, f"{name}.in", x)) if cardinality else x
            y = unit(ops, p, f"{name}.b", ops.relu(unit(ops, p, f"{name}.a", y, stride)))
            x = ops.relu(
                y + (unit(ops, p, f"{name}.skip", x, stride) if f"{name}.skip" in p else x)
            )
        return x

    return classifier(v, batch, side, features)


def mobilenet() -> Workload:
    # The expansion, the outputs, the blocks and the first stride of each stage.
    stages = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1)]
    stages += [(6, 160, 3, 2), (6, 320, 1, 1)]
    v = Values()
    add_unit(v, "stem", 3, 32, 3)
    strides: list[int] = []
    inputs = 32
    for expansion, outputs, count, stride in stages:
        for number in range(count):
            block, hidden = len(strides), inputs * expansion
            if expansion > 1:
                add_unit(v, f"{block}.expand", inputs, hidden, 1)
            add_unit(v, f"{block}.depthwise", 1, hidden, 3)
            add_unit(v, f"{block}.project", hidden, outputs, 1)
            strides.append(1 if number else stride)
            inputs = outputs
    add_unit(v, "last", inputs, 1280, 1)
    v.add_dense("head", 1280, 1000)

    def features(ops: Ops, p: Parameters, x: Array) -> Array:
        x = ops.relu(unit(ops, p, "stem", x, 2))
        for b, stride in enumerate(strides):
            y = ops.relu(unit(ops, p, f"{b}.expand", x)) if f"{b}.expand" in p else x
            y = unit(ops, p, f"{b}.project", ops.relu(unit(ops, p, f"{b}.depthwise", y, stride)))
            x = x + y if x.shape == y.shape else y
        return ops.relu(unit(ops, p, "last", x))

    return classifier(v, 8, 160, features)


def gcn() -> Workload:
    nodes, edges, width, depth = 20_000, 200_000, 128, 3
    v = Values()
    v.add_layers([width] * (depth + 1) + [40])

    def loss(
        ops: Ops, p: Parameters, x: Array, source: Array, target: Array, labels: Array
    ) -> Array:
        for layer in range(depth):
            h = dense(ops, p, str(layer), x)
            x = ops.relu(h + 0.1 * ops.segment_sum(ops.embed(h, source), target, nodes))
        return ops.cross_entropy(dense(ops, p, str(depth), x), labels)

    ends = (v.labels(nodes, edges), v.labels(nodes, edges))
    return Workload(
        v.parameters, (v.normal(nodes, width), *ends, v.labels(40, nodes)), loss, "adam"
    )


def llama() -> Workload:
    """SmolLM-135M's block: rotary positions, 9 heads that share 3 of keys, and a gated silu."""
    length, width, depth, hidden, blocks, vocabulary = 1024, 576, 64, 1536, 4, 8192
    v = Values()
    v.add("tokens", vocabulary, width, scale=0.02)
    shapes = {"q": width, "k": 3 * depth, "v": 3 * depth, "out": width}
    for block in range(blocks):
        for part, outputs in (shapes | {"gate": hidden, "up": hidden}).items():
            v.add(f"{block}.{part}", width, outputs, scale=width**-0.5)
        v.add(f"{block}.down", hidden, width, scale=hidden**-0.5)
    for name in ("norm", *(f"{block}.norm{k}" for block in range(blocks) for k in (1, 2))):
        v.parameters[name] = np.ones(width, v.dtype)

    def loss(ops: Ops, p: Parameters, tokens: Array, turns: Array, labels: Array) -> Array:
        def rotate(x: Array) -> Array:
            heads, (cos, sin) = x.reshape(length, -1, depth), turns[:, :, None]
            a, b = heads[..., : depth // 2], heads[..., depth // 2 :]
            return ops.concatenate([a * cos - b * sin, b * cos + a * sin], -1).reshape(x.shape)

        x = ops.embed(p["tokens"], tokens)
        for b in range(blocks):
            h = ops.rms_norm(x, p[f"{b}.norm1"])
            q, k, values = (h @ p[f"{b}.{part}"] for part in "qkv")
            y = attend_by_head(ops, rotate(q), rotate(k), values, depth, causal=True)
            x = x + y @ p[f"{b}.out"]
            h = ops.rms_norm(x, p[f"{b}.norm2"])
            x = x + (ops.silu(h @ p[f"{b}.gate"]) * (h @ p[f"{b}.up"])) @ p[f"{b}.down"]
        return ops.cross_entropy(ops.rms_norm(x, p["norm"])[0] @ p["tokens"].T, labels)

    angles = np.outer(np.arange(length), 1e4 ** -np.linspace(0, 1, depth // 2, endpoint=False))
    turns = np.array([np.cos(angles), np.sin(angles)], np.float32)
    inputs = (v.labels(vocabulary, 1, length), turns, v.labels(vocabulary, length))
    return Workload(v.parameters, inputs, loss, "adam")


def vit() -> Workload:
    """ViT-Tiny on patches of 16 by 16, which averages its 196 tokens."""
    batch, width, blocks = 8, 192, 12
    v = Values()
    v.add_filters("patches", 3, width, 16)
    v.add("positions", 196, width, scale=0.02)
    for block in range(blocks):
        add_encoder_block(v, str(block), width)
    v.add_norm("norm", width)
    v.add_dense("head", width, 1000)

    def loss(ops: Ops, p: Parameters, images: Array, labels: Array) -> Array:
        x = ops.transpose(ops.conv2d(images, p["patches"], None, 16, 0), (0, 2, 3, 1))
        x = x.reshape(batch, -1, width) + p["positions"]
        for b in map(str, range(blocks)):
            x = x + self_attention(ops, p, b, layer_norm(ops, p, f"{b}.norm1", x), 64)
            x = x + feed_forward(ops, p, b, layer_norm(ops, p, f"{b}.norm2", x))
        return ops.cross_entropy(
            dense(ops, p, "head", layer_norm(ops, p, "norm", x).mean(1)), labels
        )

    inputs = (v.normal(batch, 3, 224, 224), v.labels(1000, batch))
    return Workload(v.parameters, inputs, loss, "adam")


def convnext() -> Workload:
    """ConvNeXt-Atto, whose blocks start with a depthwise convolution of 7 by 7."""
    widths, depths = (40, 80, 160, 320), (2, 2, 6, 2)
    v = Values()
    for stage, width in enumerate(widths):
        v.add_filters(f"{stage}.down", widths[stage - 1] if stage else 3, width, 2 if stage else 4)
        v.add_norm(f"{stage}.norm", width)
        for name in (f"{stage}.{number}" for number in range(depths[stage])):
            v.add_filters(name, 1, width, 7)
            v.add_norm(name, width)
            v.add_dense(f"{name}.up", width, 4 * width)
            v.add_dense(f"{name}.down", 4 * width, width)
    v.add_dense("head", widths[-1], 1000)

    def features(ops: Ops, p: Parameters, x: Array) -> Array:
        def normalize(name: str, x: Array) -> Array:
            return layer_norm(ops, p, name, ops.transpose(x, (0, 2, 3, 1)))

        for stage, depth in enumerate(depths):
            x = ops.conv2d(x, p[f"{stage}.down"], None, 2 if stage else 4, 0)
            x = ops.transpose(normalize(f"{stage}.norm", x), (0, 3, 1, 2))
            for name in (f"{stage}.{number}" for number in range(depth)):
                y = feed_forward(ops, p, name, normalize(name, ops.conv2d(x, p[name], None)))
                x = x + ops.transpose(y, (0, 3, 1, 2))
        return x

    return classifier(v, 8, 224, features)


SUITE: dict[str, Callable[[], Workload]] = {
    "gpt2": functools.partial(gpt, 2, 256, 768, 12, 12, 50257),
    "minilm": minilm,
    "long_context": functools.partial(gpt, 1, 4096, 256, 2, 4, 256),
    "resnet18": functools.partial(resnet, 8, 224, (2, 2, 2, 2)),
    "mobilenet": mobilenet,
    "gcn": gcn,
}

OTHERS: dict[str, Callable[[], Workload]] = {
    "llama": llama,
    "vit": vit,
    "convnext": convnext,
    "resnext": functools.partial(resnet, 8, 128, (2, 2, 2, 2), 32),
}
