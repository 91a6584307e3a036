"""Convolutions with enough channels to fill tiles, in all three directions against NumPy."""

import random
from typing import NamedTuple

import numpy as np
import pytest

import topos
from support import run, tensor_type, tool
from support.package import assert_close, assert_same, normal
from topos import nn


class Convolution(NamedTuple):
    stride: tuple[int, int] = (1, 1)
    padding: tuple[int, int] = (0, 0)
    dilation: tuple[int, int] = (1, 1)
    groups: int = 1

    def measure(self, x, w):
        """The shape of the output."""
        sides = zip(x.shape[2:], w.shape[2:], *self[:3], strict=True)
        return len(x), len(w), *((n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, s, p, d in sides)

    def reference(self, x, w, seed):
        """The output and both gradients in float64, one place of the window at a time."""
        x, w, seed = (array.astype(np.float64) for array in (x, w, seed))
        padded = np.pad(x, [(0, 0), (0, 0), *((p, p) for p in self.padding)])
        images, seeds = (a.reshape(len(x), self.groups, -1, *a.shape[2:]) for a in (padded, seed))
        filters = w.reshape(self.groups, -1, *w.shape[1:])
        y, dx, dw = map(np.zeros_like, (seeds, images, filters))
        for place in np.ndindex(w.shape[2:]):
            sides = zip(place, self.dilation, self.stride, seed.shape[2:], strict=True)
            window = (..., *(slice(i * d, i * d + n * s, s) for i, d, s, n in sides))
            with np.errstate(invalid="ignore"):
                y += np.einsum("ngchw,goc->ngohw", images[window], filters[..., *place])
                dx[window] += np.einsum("ngohw,goc->ngchw", seeds, filters[..., *place])
                dw[..., *place] = np.einsum("ngohw,ngchw->goc", seeds, images[window])
        inside = (slice(p, p + n) for p, n in zip(self.padding, x.shape[2:], strict=True))
        return y.reshape(seed.shape), dx.reshape(padded.shape)[..., *inside], dw.reshape(w.shape)

    def with_gradients(self):
        def all_three(x, w, seed):
            y, pullback = topos.vjp(lambda x, w: nn.conv2d(x, w, None, *self), x, w)
            return y, *pullback(seed)

        return all_three


def whole(*shape, dtype=np.float32):
    """Small whole numbers, whose sums are exact in any order."""
    return np.round(normal(*shape)).astype(dtype)


def draw(seed):
    """The seeds take turns with plain, grouped and depthwise convolutions, and with windows."""
    rng = random.Random(seed)
    groups, inputs, outputs = [
        (1, rng.choice([3, 16, 19, 33]), rng.choice([5, 16, 35])),
        (rng.choice([2, 3, 8]), rng.choice([2, 4, 9, 16]), rng.choice([1, 4, 7, 16])),
        (rng.choice([8, 19, 32, 45]), 1, rng.choice([1, 1, 2, 3])),
    ][seed % 3]
    window = seed % 7 + 1, rng.choice([seed % 7 + 1, rng.randint(1, 7)])
    stride, padding, dilation = (
        tuple(rng.choices(choices, k=2)) for choices in ([1, 1, 2, 3], [0, 1, 3], [1, 1, 2])
    )
    sides = [d * (k - 1) + rng.randint(1, 19) for k, d in zip(window, dilation, strict=True)]
    dtype = rng.choice([np.float32, np.float32, np.float64])
    convolution = Convolution(stride, padding, dilation, groups)
    x = whole(rng.randint(1, 4), groups * inputs, *sides, dtype=dtype)
    w = whole(groups * outputs, inputs, *window, dtype=dtype)
    return convolution, x, w, whole(*convolution.measure(x, w), dtype=dtype)


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(210 if metafunc.config.getoption("--soak") else 21))


@pytest.mark.soak
def test_conv2d(seed):
    convolution, *arrays = draw(seed)
    function = topos.jit(convolution.with_gradients(), threads=3)
    assert_close(function(*arrays), convolution.reference(*arrays), 0)

    # Padding the cotangent with zeros would spread NaNs over the edges of the input's gradient.
    arrays[1].flat[seed * 7 % arrays[1].size] = np.inf
    assert_close(function(*arrays), convolution.reference(*arrays), 0)


LARGE = {
    "plain": (Convolution(padding=(1, 1)), (8, 24, 28, 28), (40, 24, 3, 3)),
    "strided": (Convolution((2, 2), (2, 2)), (1, 19, 90, 91), (33, 19, 5, 5)),
    "grouped": (Convolution(padding=(1, 1), groups=8), (6, 32, 28, 28), (32, 4, 3, 3)),
    "depthwise": (Convolution(padding=(3, 3), groups=40), (4, 40, 30, 31), (40, 1, 7, 7)),
}


@pytest.mark.parametrize("name", LARGE)
def test_neither_threads_nor_cores_change_a_bit(name, tmp_path):
    convolution, *shapes = LARGE[name]
    arrays = [normal(*shape, dtype=np.float32) for shape in shapes]
    arrays.append(normal(*convolution.measure(*arrays), dtype=np.float32))
    module = topos.jit(convolution.with_gradients()).lower(*arrays).mlir
    for position, array in enumerate(arrays):
        np.save(tmp_path / f"{position}.npy", array)

    def run_on(cores, threads):
        flags = [f"--cores={cores}", f"--threads={threads}", "--output=out{}.npy"]
        inputs = (f"--input={position}.npy" for position in range(3))
        tool("topos-run", "-", *inputs, *flags, stdin=module, cwd=tmp_path)
        return [np.load(tmp_path / f"out{position}.npy") for position in range(3)]

    found = run_on(1, 1)
    assert_same(run_on(64, 5), found)
    for actual, expected in zip(found, convolution.reference(*arrays), strict=True):
        assert_close(actual / expected.std(), expected / expected.std(), 2e-5)


@pytest.mark.parametrize("number", range(3))
def test_exact_has_the_bits_of_the_interpreter(number):
    convolution, *arrays = draw(number + 2)
    arrays = [normal(*array.shape, dtype=array.dtype) for array in arrays]
    function = convolution.with_gradients()
    compiled = topos.jit(function, numerics="exact", threads=3)
    assert_same(compiled(*arrays), topos.interpret(function)(*arrays))


def channels_last(array):
    return array.transpose(0, 2, 3, 1)


# For each op: the groups of 19 channels, the weights' shape, and its views of images and weights.
UPSTREAM = {
    "conv_2d_nchw_fchw": (1, (21, 19), lambda x: x, lambda w: w),
    "conv_2d_nhwc_hwcf": (1, (21, 19), channels_last, lambda w: w.transpose(2, 3, 1, 0)),
    "conv_2d_nhwc_fhwc": (1, (21, 19), channels_last, channels_last),
    "depthwise_conv_2d_nchw_chw": (19, (19, 1), lambda x: x, lambda w: w[:, 0]),
    "depthwise_conv_2d_nhwc_hwc": (
        19,
        (19, 1),
        channels_last,
        lambda w: np.moveaxis(w[:, 0], 0, 2),
    ),
}


@pytest.mark.parametrize(("stride", "dilation"), [(1, 1), (2, 1), (1, 2)])
@pytest.mark.parametrize("name", UPSTREAM)
def test_the_gradients_of_an_upstream_convolution(name, stride, dilation):
    groups, channels, view_image, view_weights = UPSTREAM[name]
    convolution = Convolution((stride, stride), (0, 0), (dilation, dilation), groups)
    x, w = whole(2, 19, 13, 18), whole(*channels, 3, 4)
    seed = whole(*convolution.measure(x, w))
    y, dx, dw = convolution.reference(x, w, seed)
    arrays = view_image(x), view_weights(w), view_image(seed)
    image, weights, output = map(tensor_type, arrays)
    module = f"""
      func.func private @loss(%x: {image}, %w: {weights}, %seed: {output}) -> tensor<f32> {{
        %zeros = arith.constant dense<0.0> : {output}
        %y = linalg.{name} {{strides = dense<{stride}> : tensor<2xi64>,
                             dilations = dense<{dilation}> : tensor<2xi64>}}
            ins(%x, %w : {image}, {weights}) outs(%zeros : {output}) -> {output}
        %terms = arith.mulf %y, %seed : {output}
        %loss = topos.sum %terms : {output} -> tensor<f32>
        return %loss : tensor<f32>
      }}
      func.func @main(%x: {image}, %w: {weights}, %seed: {output})
          -> (tensor<f32>, {image}, {weights}) {{
        %0:3 = topos.grad @loss(%x, %w, %seed) wrt [0, 1]
            : ({image}, {weights}, {output}) -> (tensor<f32>, {image}, {weights})
        return %0#0, %0#1, %0#2 : tensor<f32>, {image}, {weights}
      }}"""
    found = run(module, *map(np.ascontiguousarray, arrays), threads=3)
    assert_close(found, [(y * seed).sum(), view_image(dx), view_weights(dw)], 0)
