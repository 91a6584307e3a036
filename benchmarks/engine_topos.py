"""The workloads in Topos."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

from algorithms import TOP
from ops import Array, Parameters, padding_of, scanned_lstm
from workloads import ADAM_RATE, Workload

import topos
from topos import nn, optim


class ToposOps:
    tanh = staticmethod(topos.tanh)
    exp = staticmethod(topos.exp)
    relu = staticmethod(nn.relu)
    gelu = staticmethod(nn.gelu)
    silu = staticmethod(nn.silu)
    concatenate = staticmethod(topos.concatenate)
    segment_sum = staticmethod(topos.scatter)
    rms_norm = staticmethod(nn.rms_norm)
    logsumexp = staticmethod(topos.logsumexp)
    layer_norm = staticmethod(nn.layer_norm)
    cross_entropy = staticmethod(nn.cross_entropy)

    def transpose(self, x: Array, axes: tuple[int, ...]) -> Array:
        return x.transpose(axes)

    def embed(self, table: Array, indices: Array) -> Array:
        return table[indices]

    def dense(self, x: Array, w: Array, b: Array) -> Array:
        return x @ w + b

    def conv2d(
        self, x: Array, w: Array, b: Array | None, stride: int = 1, padding: int | None = None
    ) -> Array:
        return nn.conv2d(x, w, b, stride, padding_of(w, padding), groups=x.shape[1] // w.shape[1])

    def max_pool(self, x: Array, size: int = 2, padding: int = 0) -> Array:
        return nn.max_pool(x, size, 2, padding)

    def batch_norm(self, x: Array, scale: Array, shift: Array) -> Array:
        centered = x - x.mean((0, 2, 3), keepdims=True)
        variance = (centered * centered).mean((0, 2, 3), keepdims=True)
        return (
            centered * (scale[:, None, None] / topos.sqrt(variance + 1e-5)) + shift[:, None, None]
        )

    def attention(
        self, q: Array, k: Array, v: Array, mask: Array | None = None, causal: bool = False
    ) -> Array:
        if q.shape[1] == k.shape[1]:
            return nn.attention(q, k, v, mask, causal)
        grouped = q.reshape(*k.shape[:2], -1, *q.shape[2:])
        return nn.attention(grouped, k[:, :, None], v[:, :, None], mask, causal).reshape(q.shape)

    def lstm(self, xs: Array, wx: Array, wh: Array, b: Array) -> Array:
        zeros = topos.zeros((xs.shape[1], wh.shape[0]), xs.dtype)
        return scanned_lstm(topos.scan, nn.sigmoid, topos.tanh, zeros, xs, wx, wh, b)

    def gradient_of_sum(self, f: Callable[[Array], Array], x: Array) -> Array:
        return topos.grad(lambda x: f(x).sum())(x)


def compile_update(workload: Workload, bf16: bool = False, **options: Any) -> tuple[Any, Any]:
    """Returns the compiled step, and the optimizer's first state."""
    optimizer = optim.Adam(ADAM_RATE) if workload.optimizer == "adam" else optim.Sgd(workload.rate)
    # The step must not keep the initial values alive, beside their copies.
    model = functools.partial(workload.loss, ToposOps())
    forward = topos.mixed_precision(model) if bf16 else model

    def update(p: Parameters, state: Any, *batch: Array) -> tuple[Parameters, Any, Array]:
        loss, g = topos.value_and_grad(forward)(p, *batch)
        p, state = optimizer.update(p, g, state)
        return p, state, loss

    return topos.jit(update, donate=(0, 1), **options), optimizer.init(workload.parameters)


def make_step(workload: Workload, **options: Any) -> Callable[[], float]:
    compiled, state = compile_update(workload, **options)
    p, placed = topos.tree.map(topos.asarray, (workload.parameters, workload.batches))
    batches = itertools.cycle(placed)

    def step() -> float:
        nonlocal p, state
        p, state, loss = compiled(p, state, *next(batches))
        return float(loss)

    return step


def make_call(f: Callable[..., Array], arguments: tuple[Array, ...]) -> Callable[[], Array]:
    compiled, placed = topos.jit(f), [topos.asarray(x) for x in arguments]
    return lambda: compiled(*placed)


ALGORITHMS: dict[str, Callable[..., Array]] = {
    "sort": topos.sort,
    "top_k": lambda x: topos.top_k(x, TOP)[0],
    "cumsum": lambda x: topos.cumsum(x, 1),
    "cholesky": topos.linalg.cholesky,
    "solve": topos.linalg.solve,
}


def make_gradient(
    f: Callable[..., Array], operands: tuple[Array, ...], weights: Array
) -> Callable[[], Array]:
    def pull_back(seed: Array, *x: Array) -> Array:
        y, pullback = topos.vjp(f, *x)
        return y, pullback(seed)

    call = make_call(pull_back, (weights, *operands))
    return lambda: call()[1][0]


def make_per_example(workload: Workload) -> Callable[[], Parameters]:
    def loss(p: Parameters, *example: Array) -> Array:
        return workload.loss(ToposOps(), p, *(x[None] for x in example))

    compiled = topos.jit(topos.vmap(topos.grad(loss), (None, 0, 0)))
    p, batch = topos.tree.map(topos.asarray, (workload.parameters, workload.batch))
    return lambda: compiled(p, *batch)
