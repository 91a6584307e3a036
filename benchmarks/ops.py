"""What the models need from an engine, so that each model is written once."""

from collections.abc import Callable
from typing import Any, Protocol

Array = Any
Parameters = dict[str, Array]


class Ops(Protocol):
    """Arrays also have NumPy's operators, slicing, `reshape`, `sum` and `mean`."""

    def tanh(self, x: Array) -> Array: ...
    def exp(self, x: Array) -> Array: ...
    def relu(self, x: Array) -> Array: ...
    def gelu(self, x: Array) -> Array: ...
    def silu(self, x: Array) -> Array: ...
    def logsumexp(self, x: Array, axis: int) -> Array: ...
    def transpose(self, x: Array, axes: tuple[int, ...]) -> Array: ...
    def embed(self, table: Array, indices: Array) -> Array: ...
    def dense(self, x: Array, w: Array, b: Array) -> Array: ...
    def layer_norm(self, x: Array, scale: Array, shift: Array) -> Array: ...
    def rms_norm(self, x: Array, scale: Array) -> Array: ...
    def concatenate(self, parts: list[Array], axis: int) -> Array: ...
    def cross_entropy(self, logits: Array, labels: Array) -> Array: ...

    def conv2d(
        self, x: Array, w: Array, b: Array | None, stride: int = 1, padding: int | None = None
    ) -> Array:
        """In PyTorch's axis order, with as many groups as `w` implies.

        The padding is half the window by default.
        """

    def max_pool(self, x: Array, size: int = 2, padding: int = 0) -> Array:
        """At a stride of 2."""

    def batch_norm(self, x: Array, scale: Array, shift: Array) -> Array:
        """By the statistics of this batch of images."""

    def attention(
        self, q: Array, k: Array, v: Array, mask: Array | None = None, causal: bool = False
    ) -> Array:
        """On [batch, head, time, depth]. Several heads of `q` may share one of `k` and `v`."""

    def segment_sum(self, x: Array, segments: Array, count: int) -> Array: ...

    def lstm(self, xs: Array, wx: Array, wh: Array, b: Array) -> Array:
        """The last hidden state for `xs` of [time, batch, width], with gates i, f, g, o."""

    def gradient_of_sum(self, f: Callable[[Array], Array], x: Array) -> Array:
        """The gradient of `f(x).sum()`, which may be differentiated again."""


def padding_of(w: Array, padding: int | None) -> int:
    return int(w.shape[-1] // 2) if padding is None else padding


def scanned_lstm(
    scan: Callable[..., Any],
    sigmoid: Callable[[Array], Array],
    tanh: Callable[[Array], Array],
    zeros: Array,
    xs: Array,
    wx: Array,
    wh: Array,
    b: Array,
) -> Array:
    """`Ops.lstm`, for an engine that has `scan` rather than a layer of its own."""
    n = wh.shape[0]

    def cell(state: tuple[Array, Array], x: Array) -> tuple[tuple[Array, Array], None]:
        h, c = state
        z = x @ wx + h @ wh + b
        i, f, g, o = (z[:, k * n : (k + 1) * n] for k in range(4))
        c = sigmoid(f) * c + sigmoid(i) * tanh(g)
        return (sigmoid(o) * tanh(c), c), None

    (h, _), _ = scan(cell, (zeros, zeros), xs)
    return h
