"""Models written in TOSA and lowered by the stock mlir-opt have JAX's gradients."""

import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import support

from .programs import Function, extents_of, run_with_stock_tools, stock_tool

TO_LINALG = (
    "--pass-pipeline=builtin.module(func.func("
    "tosa-to-linalg-named,tosa-to-linalg,tosa-to-arith,tosa-to-tensor))"
)


def mlp(x, w1, b1, w2, targets):
    logits = jnp.maximum(x @ w1 + b1, 0) @ w2
    return -jnp.sum(targets * jax.nn.log_softmax(logits))


def convolutional(x, w1, b1, w2, b2):
    def convolve(image, weights, stride):
        layout = ("NHWC", "OHWI", "NHWC")
        return jax.lax.conv_general_dilated(
            image, weights, (stride, stride), [(1, 1)] * 2, dimension_numbers=layout
        )

    def windows(image):
        count, height, width, depth = image.shape
        return image.reshape(count, height // 2, 2, width // 2, 2, depth)

    hidden = windows(jnp.tanh(convolve(x, w1, 1) + b1)).max((2, 4))
    pooled = windows(jax.nn.sigmoid(convolve(hidden, w2, 2) + b2)).mean((2, 4))
    return jnp.sum(pooled * pooled)


def attention(x, wq, wk, wv):
    normal = x * jax.lax.rsqrt(jnp.sum(x * x, -1, keepdims=True))
    q, k, v = (normal @ weights for weights in (wq, wk, wv))
    scores = jnp.where(jnp.tri(4, dtype=bool), q @ k.transpose(0, 2, 1), -jnp.inf)
    return jnp.sum(jax.scipy.special.erf(jax.nn.softmax(scores) @ v + x))


@pytest.mark.parametrize("model", [mlp, convolutional, attention])
def test_gradients_match_jax(model):
    source = (Path(__file__).parent / "Inputs" / f"{model.__name__}.mlir").read_text()
    lowered = stock_tool("mlir-opt", TO_LINALG, "--mlir-print-local-scope", stdin=source)
    assert "tosa." not in re.sub(r".*tosa.const_shape.*", "", lowered)
    lowered = stock_tool("mlir-opt", "--cse", "--mlir-print-local-scope", stdin=lowered)
    function = Function.parse("model", lowered.strip().removeprefix("module {").removesuffix("}"))

    rng = np.random.default_rng(0)
    shapes = [list(map(int, extents_of(kind))) for kind in function.arguments]
    inputs = [rng.normal(0, 0.6, shape).astype(np.float32) for shape in shapes]
    loss, gradients = jax.jit(jax.value_and_grad(model, range(len(inputs))))(*inputs)

    expanded = support.opt(lowered, "--topos-autodiff=func=f")
    compiled_loss, *compiled = support.run(expanded, *inputs, entry="f_grad")
    seed = np.ones_like(compiled_loss)
    [stock] = run_with_stock_tools([(function.derivative("vjp"), [*inputs, seed])])

    np.testing.assert_allclose(compiled_loss.item(), loss, rtol=1e-5)
    for expected, *found in zip(gradients, compiled, stock, strict=True):
        for actual in found:
            np.testing.assert_allclose(actual, expected, atol=1e-5 * np.abs(expected).max())
