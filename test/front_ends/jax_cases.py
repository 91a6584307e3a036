"""JAX functions, and what JAX itself makes of them."""

from collections.abc import Callable
from typing import Any

import from_jax
import jax
import jax.numpy as jnp
import numpy as np
from cases import AROUND_ZERO, Array, Case, Cases, Function
from jax import lax, nn

CASES = Cases()
case = CASES.add
X = jax.Array


def export(subject: Case) -> str:
    arguments: list[Any] = list(subject.arguments)
    if subject.open_axes:
        (n,) = jax.export.symbolic_shape("n")
        for position, (x, axis) in enumerate(zip(arguments, subject.open_axes, strict=True)):
            shape = [n if i == axis else extent for i, extent in enumerate(x.shape)]
            arguments[position] = jax.ShapeDtypeStruct(shape, x.dtype)
        return jax.export.export(jax.jit(subject.function))(*arguments).mlir_module()
    return from_jax.export(subject.given(from_jax.keep), *arguments)


def differentiate(subject: Case) -> tuple[Array, Callable[[Array], list[Array]]]:
    """The result, and the function from its seed to the cotangents of the floats."""
    f = subject.given(lambda f: f)
    floats = [i for i, x in enumerate(subject.arguments) if x.dtype.kind == "f"]

    def pull_back(seed: Array) -> list[Array]:
        # JAX has only the forward mode for a while loop.
        if "while" in subject.function.__name__:
            jacobians = jax.jit(jax.jacfwd(f, floats))(*subject.arguments)
            return [np.tensordot(seed, jacobian, seed.ndim) for jacobian in jacobians]
        weighted = jax.grad(lambda *arguments: jnp.vdot(f(*arguments), seed), floats)
        return [np.asarray(x) for x in jax.jit(weighted)(*subject.arguments)]

    return np.asarray(jax.jit(f)(*subject.arguments)), pull_back


def normalize(x: X, axis: int | tuple[int, ...]) -> X:
    return (x - x.mean(axis, keepdims=True)) * lax.rsqrt(x.var(axis, keepdims=True) + 1e-5)


def convolve(x: X, w: X, strides: tuple[int, int], padding: Any, **options: Any) -> X:
    layout = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(x, w, strides, padding, dimension_numbers=layout, **options)


# Models


@case((6, 5), (5, 8), (8,), (8, 3), np.array([0, 2, 1, 1, 0, 2], np.int32))
def classifier(x: X, w1: X, b: X, w2: X, labels: X) -> X:
    logits = nn.gelu(x @ w1 + b) @ w2
    return -jnp.take_along_axis(nn.log_softmax(logits), labels[:, None], 1).mean()


@case((2, 6, 8), (8, 24), (8, 8))
def transformer_block(x: X, qkv: X, out: X) -> X:
    q, k, v = jnp.split((normalize(x, -1) @ qkv / 3).reshape(2, 6, 2, 12), 3, -1)
    return x + nn.silu(nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape) @ out)


@case((5, 4), (3, 4, 6), (4, 3))
def mixture_of_experts(x: X, experts: X, gate: X) -> X:
    weights, chosen = lax.top_k(nn.softmax(x @ gate), 2)
    return jnp.einsum("nk,nd,nkdo->no", weights, x, experts[chosen])


@case(
    (5, 3), (3, 4), np.array([0, 1, 2, 3, 4, 4], np.int32), np.array([1, 1, 0, 4, 1, 2], np.int32)
)
def graph_layer(nodes: X, w: X, senders: X, receivers: X) -> X:
    return jax.ops.segment_sum(jnp.tanh(nodes[senders] @ w), receivers, 5)


@case((4, 1), (1, 6), (6,))
def differential_equation(x: X, w1: X, w2: X) -> X:
    def u(point: X) -> X:
        return jnp.tanh(point @ w1) @ w2

    return ((jax.vmap(jax.hessian(u))(x).ravel() + jax.vmap(u)(x)) ** 2).mean()


@case((3, 4))
def dropout_and_noise(x: X) -> X:
    kept, noise = jax.random.split(jax.random.key(0))
    x *= jax.random.normal(noise, x.shape)
    return jnp.where(jax.random.bernoulli(kept, 0.7, x.shape), x * x, 0)


# Norms


@case((3, 7), (7,), (7,))
def layer_norm(x: X, scale: X, bias: X) -> X:
    return normalize(x, -1) * scale + bias


@case((2, 3, 3, 4), (4,))
def group_norm(x: X, scale: X) -> X:
    return normalize(x.reshape(2, 3, 3, 2, 2), (1, 2, 4)).reshape(x.shape) * scale


# Convolutions and pools


@case((2, 7, 8, 3), (3, 3, 3, 4))
def strided_convolution(x: X, w: X) -> X:
    return convolve(x, w, (2, 3), "SAME")


@case((1, 8, 8, 4), (3, 2, 1, 8))
def dilated_depthwise_convolution(x: X, w: X) -> X:
    return convolve(x, w, (1, 1), "VALID", rhs_dilation=(2, 3), feature_group_count=4)


@case((2, 5, 5, 6), (2, 2, 3, 4))
def grouped_convolution(x: X, w: X) -> X:
    return convolve(x, w, (1, 2), ((1, 0), (0, 1)), feature_group_count=2)


@case((1, 3, 4, 2), (3, 3, 2, 3))
def transposed_convolution(x: X, w: X) -> X:
    return lax.conv_transpose(x, w, (2, 2), "SAME")


@case((2, 7, 7, 3))
def max_pool(x: X) -> X:
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")


@case((2, 6, 6, 3))
def average_pool(x: X) -> X:
    return lax.reduce_window(x, 0.0, lax.add, (1, 3, 2, 1), (1, 2, 2, 1), "VALID") / 6


@case((4, 5))
def resize(x: X) -> X:
    return jax.image.resize(x, (7, 8), "linear")


# Attention and losses


@case((1, 5, 4, 4), (1, 7, 2, 4), (1, 7, 2, 4), (1, 4, 5, 7))
def grouped_query_attention(q: X, k: X, v: X, bias: X) -> X:
    return nn.dot_product_attention(q, k, v, bias)


@case((4, 6), (4, 6))
def contrastive_loss(a: X, b: X) -> X:
    a, b = (x / jnp.linalg.norm(x, axis=1, keepdims=True) for x in (a, b))
    return (nn.logsumexp(a @ b.T, 1) - jnp.diag(a @ b.T)).sum()


@case((9,), (9,))
def robust_losses(x: X, y: X) -> X:
    error = jnp.abs(x - y)
    return jnp.where(error < 1, error**2 / 2, error - 0.5) + nn.softplus(-x * y)


@case((8,), (8,))
def special_functions(x: X, y: X) -> X:
    return lax.erf(x) + jnp.arctan2(x, y) + jnp.hypot(x, y) ** y + lax.lgamma(1 + x * x)


@case((3, 5))
def product_and_extremes(x: X) -> X:
    return x.prod(1) + x.max(1) * jnp.clip(x, -1, 0.5).min(1)


# Gathers, scatters and sorts


@case((7, 4), np.array([[1, 6, 1], [0, 1, 3]], np.int32))
def embedding(table: X, tokens: X) -> X:
    return jnp.sin(table[tokens])


@case((6, 3), (2, 3), np.array([4, 1], np.int32))
def scatter(x: X, rows: X, indices: X) -> X:
    return x.at[indices].set(rows**2) * x


@case((8, 3), np.array(2, np.int32))
def slices_and_pads(x: X, start: X) -> X:
    window = lax.dynamic_slice_in_dim(x, start, 3)
    x = lax.dynamic_update_slice_in_dim(x, jnp.exp(window[::-1]), start + 1, 0)
    return jnp.pad(jnp.roll(x, 3, 0)[::2], 1, mode="reflect")


@case((7,), (6,))
def interpolation(x: X, knots: X) -> X:
    return jnp.interp(x, jnp.linspace(-2, 2, 6), knots)


@case((3, 6))
def sort(x: X) -> X:
    return jnp.sort(x) * x


# Scans, loops and conditions


@case((3, 6))
def cumulative_reductions(x: X) -> X:
    return jnp.cumsum(x, 1) * jnp.cumprod(x, 0) + lax.cummax(x, 1)


@case((7,), (7,))
def associative_scan(a: X, b: X) -> X:
    return lax.associative_scan(lambda p, q: (p[0] * q[0], q[0] * p[1] + q[1]), (a, b))[1]


@case((6, 2, 3), (7, 16))
def lstm(inputs: X, w: X) -> X:
    def step(state: tuple[X, X], x: X) -> tuple[tuple[X, X], X]:
        i, f, g, o = jnp.split(jnp.concatenate([x, state[0]], 1) @ w, 4, 1)
        cell = nn.sigmoid(f) * state[1] + nn.sigmoid(i) * jnp.tanh(g)
        hidden = nn.sigmoid(o) * jnp.tanh(cell)
        return (hidden, cell), hidden

    return lax.scan(step, (jnp.zeros((2, 4)),) * 2, inputs)[1]


@case((4,), (3, 4))
def nested_loops(x: X, rates: X) -> X:
    def stage(y: X, rate: X) -> tuple[X, None]:
        return lax.fori_loop(0, 4, lambda i, z: z + 0.1 * jnp.sin(z * rate + i), y), None

    return lax.scan(jax.checkpoint(stage), x, rates, reverse=True)[0]


@case((5,))
def while_newton(x: X) -> X:
    a = 2 + x * x
    return lax.while_loop(lambda y: jnp.abs(y * y - a).max() > 1e-3, lambda y: (y + a / y) / 2, a)


@case((4, 2))
def while_batched(x: X) -> X:
    def grow(y: X) -> X:
        return lax.while_loop(lambda z: z @ z < 20, lambda z: 1.5 * z + 0.1 * jnp.sin(y), y)

    return jax.vmap(grow)(x)


@case((6, 3))
def condition_in_a_scan(x: X) -> X:
    def step(total: X, row: X) -> tuple[X, None]:
        return lax.cond(row[0] > 0, lambda: total * row, lambda: jnp.cos(total) + row), None

    return lax.scan(step, jnp.ones(3), x)[0]


@case((4,), np.array(1, np.int32))
def switch(x: X, branch: X) -> X:
    branches = [jnp.sin, lambda y: y * y.sum(), jnp.exp]
    return lax.switch(branch, branches, x) + lax.switch(branch + 1, branches, x)


# Dynamic shapes


@case((5, 4), (4, 3), open_axes=[0, None])
def any_batch(x: X, w: X) -> X:
    return nn.softmax(jnp.tanh(x @ w))


@case((6, 3), (6, 3), open_axes=[0, 0])
def any_length(x: X, y: X) -> X:
    return ((x - y) ** 2).sum(0)


# Complex numbers


@case((6,), (6,))
def complex_arithmetic(x: X, y: X) -> X:
    z = lax.complex(x, y)
    return jnp.abs(jnp.exp(z) / (z * jnp.conj(z) + 1j)) + jnp.angle(z) + jnp.sqrt(z).imag


@case((3, 4), (3, 4))
def complex_product(x: X, y: X) -> X:
    z = lax.complex(x, y)
    return (z @ z.T).real


@case((2, 8))
def spectrum(x: X) -> X:
    return jnp.abs(jnp.fft.rfft(x))


# Derivatives that lowering would drop


@case((5,))
def stop_gradient(x: X, keep: Function) -> X:
    return x * keep(lax.stop_gradient)(x)


@case(AROUND_ZERO)
def activations_at_zero(x: X, keep: Function) -> X:
    return keep(nn.relu)(x) + keep(nn.log_sigmoid)(x) + keep(nn.elu)(x)


@case((3, 4))
def custom_rule_in_a_scan(x: X, keep: Function) -> X:
    clip_gradient = jax.custom_vjp(lambda y: y)
    clip_gradient.defvjp(lambda y: (y, None), lambda _, g: (jnp.clip(g, -0.3, 0.3),))
    return lax.scan(lambda h, row: (keep(clip_gradient)(jnp.sin(h) * row), None), x[0], x)[0]


@case((5,), np.array(4, np.int32))
def straight_through(x: X, levels: X, keep: Function) -> X:
    quantize = jax.custom_jvp(lambda y, n: jnp.round(y * n) / n)
    quantize.defjvp(lambda primals, tangents: (quantize(*primals), tangents[0]))
    return keep(quantize)(x, levels) ** 2
