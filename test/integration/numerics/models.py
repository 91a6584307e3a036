"""Draws parts of models, at the sizes from which the code generator treats them specially."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from numerics.builder import Value
from numerics.ir import Shape
from support import DTYPES

if TYPE_CHECKING:
    from numerics.generator import Generator


def fresh(g: "Generator", shape: Shape, element: str) -> Value:
    """Unlike a broadcast or a constant, an input always makes a true product."""
    return g.input(g.style.array(shape, element))


def make_mask(g: "Generator", shape: Shape) -> Value:
    """A band along the diagonal, which may leave whole rows empty."""
    rows, columns = np.indices(shape[-2:])
    ahead = g.random.choice([0, 0, 70, -100])
    behind = g.random.choice([150, shape[-1]])
    mask = g.input((columns <= rows + ahead) & (columns >= rows - behind))
    return g.repeat(mask, 0, shape[0]) if len(shape) > 2 else mask


def draw_long_attention(g: "Generator", x: Value) -> Value:
    """Mostly a masked softmax over keys that make whole tiles, some of which are skipped."""
    *heads, _, depth = x.shape
    is_usual = g.style.turn % 5 != 4
    length = g.random.choice([512, 512, 520, 544] if is_usual else [512, 521])
    keys, values = (fresh(g, (*heads, length, depth), x.element) for _ in range(2))
    scores = g.matmul(x, g.transpose(keys))
    if is_usual or g.chance(0.5):
        lowest = np.array(g.random.choice([-np.inf, -np.inf, -1e9]))
        with np.errstate(over="ignore"):
            bits = lowest.astype(DTYPES[x.element]).tobytes().hex()
        low = g.op(f'leaf dense<"0x{bits}">', [], scores.shape, x.element)
        operands = [make_mask(g, scores.shape), scores, low]
        scores = g.op("where {}", operands, scores.shape, x.element)
    weigh = g.draw_softmax if is_usual or g.chance(0.5) else g.draw_activation
    y = g.matmul(weigh(scores), values)
    # The reverse sweep then needs the output first, as it does in a model.
    return g.op("mul {}", [y, y], y.shape)


def make_long_attention(g: "Generator") -> Value:
    """Its scores run in strips of 64 rows or so, of which the last may be shorter."""
    rows = [512, 521, 576, 523][g.style.turn % 4]
    shape = (*[2] * g.chance(0.1), rows, g.random.randint(3, 8))
    x = fresh(g, shape, g.style.element)
    if g.chance(0.2):
        return draw_long_attention(g, x)
    return g.draw_request(x, draw_long_attention)


def draw_grouped_convolution(g: "Generator", x: Value, groups: int) -> Value:
    """Of images whose channels are last."""
    for axis in (2, 1):
        x = g.resize(x, axis, x.shape[axis] + 2) if g.chance(0.5) else x
        x = g.windows(x, axis, *map(g.random.choice, ([2, 3, 3], [1, 1, 2], [1, 1, 2])))
    images, height, rows, width, columns, channels = x.shape
    x = g.reshape(x, (*x.shape[:-1], groups, channels // groups))
    x = g.permute(x, [5, 0, 1, 3, 2, 4, 6])
    depth = rows * columns * channels // groups
    x = g.reshape(x, (groups, images * height * width, depth))
    outputs = channels // groups * g.random.choice([1, 1, 2])
    y = g.permute(g.matmul(x, fresh(g, (groups, depth, outputs), x.element)), [1, 0, 2])
    y = g.reshape(y, (images, height, width, groups * outputs))
    return g.draw_activation(y) if g.chance(0.7) else y


def make_convolutions(g: "Generator") -> None:
    """A depthwise one, and one of a few groups."""
    for groups, channels in [
        (g.random.choice([8, 16, 19, 33]), 1),
        (g.random.randint(1, 4), g.random.choice([4, 8, 9])),
    ]:
        sides = (g.random.randint(6, 14) for _ in range(2))
        shape = (g.random.randint(1, 3), *sides, groups * channels)
        x = fresh(g, shape, g.style.element)
        g.draw_request(x, partial(draw_grouped_convolution, groups=groups))


def draw_messages(g: "Generator", x: Value) -> Value:
    """Rows go along the edges of a graph, each with a scale."""
    (nodes, width), edges = x.shape, g.random.randint(150_000, 250_000) // x.shape[1]
    rows = g.op("gather {}", [x, g.selection(edges, nodes)], (edges, width))
    scales = g.repeat(g.make((edges,), x.element), 1, width)
    rows = g.op("mul {}", [rows, scales], rows.shape)
    return g.op("scatter {}", [rows, g.selection(edges, nodes)], x.shape)


def make_messages(g: "Generator") -> Value:
    shape = g.random.randint(30, 300), g.random.choice([17, 32, 45, 64, 131])
    x = fresh(g, shape, g.style.element)
    return g.draw_request(x, draw_messages)


def make_weight_gradient(g: "Generator") -> Value:
    """Its left operand is transposed ahead. In f64, the fewest products lead to that."""
    batch, rows = (g.random.randint(257, 280) for _ in range(2))
    x, seed = (fresh(g, (batch, n), "f64") for n in (rows, g.random.randint(384, 400)))
    return g.matmul(g.transpose(x), seed)


def make_models(g: "Generator") -> None:
    """The seeds take turns."""
    for make in [
        [make_long_attention],
        [make_convolutions],
        [make_messages, make_weight_gradient],
    ][g.style.turn % 3]:
        make(g)
