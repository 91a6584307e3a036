"""The workloads in JAX, with `jit` and donation."""

import importlib
import itertools
from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
from algorithms import TOP
from ops import Array, Parameters, padding_of, scanned_lstm
from workloads import ADAM_RATE, Workload

TO_CHANNELS_LAST, TO_CHANNELS_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)
STRIDES = (1, 2, 2, 1)


class JaxOps:
    tanh = staticmethod(jnp.tanh)
    exp = staticmethod(jnp.exp)
    relu = staticmethod(jax.nn.relu)
    silu = staticmethod(jax.nn.silu)
    concatenate = staticmethod(jnp.concatenate)
    segment_sum = staticmethod(jax.ops.segment_sum)
    logsumexp = staticmethod(jax.nn.logsumexp)
    transpose = staticmethod(jnp.transpose)

    def gelu(self, x: Array) -> Array:
        return jax.nn.gelu(x, approximate=False)

    def embed(self, table: Array, indices: Array) -> Array:
        return table[indices]

    def dense(self, x: Array, w: Array, b: Array) -> Array:
        return x @ w + b

    def layer_norm(self, x: Array, scale: Array, shift: Array) -> Array:
        return jax.nn.standardize(x, -1, epsilon=1e-5) * scale + shift

    def rms_norm(self, x: Array, scale: Array) -> Array:
        return x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-5) * scale

    def cross_entropy(self, logits: Array, labels: Array) -> Array:
        return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], 1).mean()

    def conv2d(
        self, x: Array, w: Array, b: Array | None, stride: int = 1, padding: int | None = None
    ) -> Array:
        # XLA is fastest with channels last, and cancels the transposes between layers.
        y = jax.lax.conv_general_dilated(
            x.transpose(TO_CHANNELS_LAST),
            w,
            (stride, stride),
            [(padding_of(w, padding),) * 2] * 2,
            dimension_numbers=("NHWC", "OIHW", "NHWC"),
            feature_group_count=x.shape[1] // w.shape[1],
        )
        return (y if b is None else y + b).transpose(TO_CHANNELS_FIRST)

    def max_pool(self, x: Array, size: int = 2, padding: int = 0) -> Array:
        if (size, padding) != (2, 0):
            margins = ((0, 0), (padding, padding), (padding, padding), (0, 0))
            y = x.transpose(TO_CHANNELS_LAST)
            y = jax.lax.reduce_window(
                y, -jnp.inf, jax.lax.max, (1, size, size, 1), STRIDES, margins
            )
            return y.transpose(TO_CHANNELS_FIRST)
        # Faster than reduce_window, whose gradient is a serial scatter.
        n, c, h, w = x.shape
        windows = x.transpose(TO_CHANNELS_LAST).reshape(n, h // 2, 2, w // 2, 2, c)
        return windows.max((2, 4)).transpose(TO_CHANNELS_FIRST)

    def batch_norm(self, x: Array, scale: Array, shift: Array) -> Array:
        y = jax.nn.standardize(x.transpose(TO_CHANNELS_LAST), (0, 1, 2), epsilon=1e-5)
        return (y * scale + shift).transpose(TO_CHANNELS_FIRST)

    def attention(
        self, q: Array, k: Array, v: Array, mask: Array | None = None, causal: bool = False
    ) -> Array:
        k, v = (jnp.repeat(x, q.shape[1] // x.shape[1], 1) for x in (k, v))
        scores = q @ k.swapaxes(-1, -2) * q.shape[-1] ** -0.5
        if causal:
            scores = jnp.where(jnp.tri(q.shape[-2], dtype=bool), scores, -jnp.inf)
        return jax.nn.softmax(scores if mask is None else jnp.where(mask, scores, -jnp.inf)) @ v

    def lstm(self, xs: Array, wx: Array, wh: Array, b: Array) -> Array:
        zeros = jnp.zeros((xs.shape[1], wh.shape[0]), xs.dtype)
        return scanned_lstm(jax.lax.scan, jax.nn.sigmoid, jnp.tanh, zeros, xs, wx, wh, b)

    def gradient_of_sum(self, f: Callable[[Array], Array], x: Array) -> Array:
        return jax.grad(lambda x: f(x).sum())(x)


def adam(p: Parameters, g: Parameters, state: Any) -> tuple[Parameters, Any]:
    t, m, v = state
    t += 1
    m = {k: 0.9 * m[k] + 0.1 * g[k] for k in p}
    v = {k: 0.999 * v[k] + 0.001 * g[k] * g[k] for k in p}
    rate, scale = ADAM_RATE / (1 - 0.9**t), 1 / (1 - 0.999**t)
    return {k: p[k] - rate * m[k] / (jnp.sqrt(v[k] * scale) + 1e-8) for k in p}, (t, m, v)


def allow_f64_for(arrays: Iterable[Array]) -> None:
    is_f64 = any(array.dtype == jnp.float64 for array in arrays)
    jax.config.update("jax_enable_x64", is_f64)  # type: ignore[no-untyped-call]


def make_step(workload: Workload, through_topos: bool = False) -> Callable[[], float]:
    allow_f64_for(workload.parameters.values())
    # The step must not keep the initial values alive, beside their copies.
    model, is_adam, rate = workload.loss, workload.optimizer == "adam", workload.rate

    def update(p: Parameters, state: Any, *batch: Array) -> tuple[Parameters, Any, Array]:
        loss, g = jax.value_and_grad(lambda p: model(JaxOps(), p, *batch))(p)
        if is_adam:
            return *adam(p, g, state), loss
        return {k: p[k] - rate * g[k] for k in p}, state, loss

    jit = importlib.import_module("topos.jax").jit if through_topos else jax.jit
    compiled = jit(update, donate_argnums=(0, 1))
    p, placed = jax.device_put((workload.parameters, workload.batches))
    batches = itertools.cycle(placed)
    state: Any = ()
    if is_adam:
        state = (jnp.float32(0), *(jax.tree.map(jnp.zeros_like, p) for _ in range(2)))

    def step() -> float:
        nonlocal p, state
        p, state, loss = compiled(p, state, *next(batches))
        return float(loss)

    return step


def make_call(f: Callable[..., Array], arguments: tuple[Array, ...]) -> Callable[[], Array]:
    allow_f64_for(arguments)
    compiled, placed = jax.jit(f), jax.device_put(arguments)
    return lambda: compiled(*placed).block_until_ready()


ALGORITHMS: dict[str, Callable[..., Array]] = {
    "sort": jnp.sort,
    "top_k": lambda x: jax.lax.top_k(x, TOP)[0],
    "cumsum": lambda x: jnp.cumsum(x, 1),
    "cholesky": jnp.linalg.cholesky,
    "solve": jnp.linalg.solve,
}


def make_gradient(
    f: Callable[..., Array], operands: tuple[Array, ...], weights: Array
) -> Callable[[], Array]:
    def pull_back(seed: Array, *x: Array) -> Array:
        y, pullback = jax.vjp(f, *x)
        return y, pullback(seed)

    compiled, placed = jax.jit(pull_back), jax.device_put((weights, *operands))
    return lambda: compiled(*placed)[1][0].block_until_ready()


def make_per_example(workload: Workload) -> Callable[[], Parameters]:
    def loss(p: Parameters, *example: Array) -> Array:
        return workload.loss(JaxOps(), p, *(x[None] for x in example))

    compiled = jax.jit(jax.vmap(jax.grad(loss), (None, 0, 0)))
    p, batch = jax.device_put((workload.parameters, workload.batch))
    return lambda: {name: g.block_until_ready() for name, g in compiled(p, *batch).items()}
