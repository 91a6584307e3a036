"""`topos.load(..., dynamic=True)`, which compiles a function once for all extents."""

import pickle

import numpy as np
import pytest

import topos
from support import SOURCE, tool

MATMUL = (SOURCE / "benchmarks" / "matmul_linalg.mlir").read_text()
MLP = (SOURCE / "benchmarks" / "mlp_linalg.mlir").read_text()
SUM = """
func.func @main(%x: tensor<?xf32>) -> tensor<f32> {
  %zero = arith.constant dense<0.0> : tensor<f32>
  %sum = linalg.reduce {arith.addf} ins(%x : tensor<?xf32>) outs(%zero : tensor<f32>)
      dimensions = [0]
  return %sum : tensor<f32>
}"""


def test_one_compilation_serves_every_shape():
    generator = np.random.default_rng(0)
    multiply = pickle.loads(pickle.dumps(topos.load(MATMUL, dynamic=True)))
    for m, k, n in [(37, 101, 250), (1, 1, 1), (0, 3, 2), (2, 0, 3), (3, 2, 0), (530, 2100, 70)]:
        a, b = (generator.integers(-3, 4, shape).astype(np.float32) for shape in ((m, k), (k, n)))
        np.testing.assert_array_equal(multiply(a, b), a @ b, strict=True)
    assert len(multiply._cache) == 1


def test_unequal_extents_name_both_arguments():
    multiply = topos.load(MATMUL, dynamic=True)
    message = "extent 5 .* axis 0 of argument 1, and axis 1 of argument 0 has 4$"
    with pytest.raises(RuntimeError, match=message):
        multiply(np.ones((3, 4), np.float32), np.ones((5, 2), np.float32))


@pytest.mark.parametrize("batch", [1, 37, 300])
def test_a_gradient_follows_the_formula(batch):
    generator = np.random.default_rng(batch)
    shapes = [(784, 512), (512,), (512, 256), (256,), (256, 10), (10,)]
    parameters = [generator.normal(size=shape) / shape[0] ** 0.5 for shape in shapes]
    layers, labels = [generator.normal(size=(batch, 784))], generator.integers(10, size=batch)
    arguments = [x.astype(np.float32) for x in (*parameters, layers[0])]
    _, *gradients = topos.load(MLP, dynamic=True)(*arguments, labels.astype(np.int32))

    for w, b in zip(parameters[::2], parameters[1::2], strict=True):
        layers.append(np.maximum(logits := layers[-1] @ w + b, 0))
    slope = (np.exp(logits) / np.exp(logits).sum(1, keepdims=True) - np.eye(10)[labels]) / batch
    for at in (2, 1, 0):
        np.testing.assert_allclose(gradients[2 * at], layers[at].T @ slope, atol=1e-5)
        np.testing.assert_allclose(gradients[2 * at + 1], slope.sum(0), atol=1e-5)
        slope = (slope @ parameters[2 * at].T) * (layers[at] > 0)


def test_a_long_sum_is_taken_in_segments():
    total = topos.load(SUM, dynamic=True)
    for count in (1_000_000, 30_000_001):
        assert float(total(np.full(count, 0.1, np.float32))) == pytest.approx(count / 10, rel=1e-5)


def test_a_long_sum_down_the_columns_is_too():
    text = """func.func @main(%x: tensor<?x?xf32>, %start: tensor<?xf32>) -> tensor<?xf32> {
      %sum = linalg.reduce {arith.addf} ins(%x : tensor<?x?xf32>) outs(%start : tensor<?xf32>)
          dimensions = [0]
      return %sum : tensor<?xf32>
    }"""
    x, start = np.full((1_000_000, 2), 0.1, np.float32), np.zeros(2, np.float32)
    np.testing.assert_allclose(topos.load(text, dynamic=True)(x, start), 1e5, rtol=1e-4)


@pytest.mark.parametrize("layout", ["nhwc_hwcf", "nchw_fchw"])
def test_a_convolution_may_have_no_static_extent(layout):
    any_ = "tensor<?x?x?x?xf32>"
    text = f"""func.func @main(%x: {any_}, %w: {any_}, %start: {any_}) -> {any_} {{
      %y = linalg.conv_2d_{layout} ins(%x, %w : {any_}, {any_}) outs(%start : {any_}) -> {any_}
      return %y : {any_}
    }}"""
    images, filters = layout.split("_")
    generator = np.random.default_rng(0)
    x, w = (generator.integers(-3, 4, shape) for shape in ((2, 3, 9, 21), (17, 3, 2, 3)))
    windows = np.lib.stride_tricks.sliding_window_view(x, w.shape[2:], (2, 3))
    y = np.einsum("nchwij,fcij->nfhw", windows, w)
    orders = [f"nchw->{images}", f"fchw->{filters}", f"nchw->{images}"]
    x, w, y = (np.einsum(*pair).astype(np.float32) for pair in zip(orders, (x, w, y), strict=True))
    np.testing.assert_array_equal(topos.load(text, dynamic=True)(x, w, np.zeros_like(y)), y)
    # Scratch must not grow with the guess at the product of four extents.
    inputs = [f"--input={'x'.join(map(str, a.shape))}xf32=1" for a in (x, w, y)]
    report = tool("topos-run", "-", "--dynamic", "--bench", "--threads=1", *inputs, stdin=text)
    assert int(report.split("workspace_bytes:")[1]) < 8 << 20


def test_an_empty_result_may_have_a_huge_extent():
    text = """func.func @main(%m: index, %n: index) -> tensor<?x?xf32> {
      %one = arith.constant 1.0 : f32
      %ones = tensor.splat %one[%m, %n] : tensor<?x?xf32>
      return %ones : tensor<?x?xf32>
    }"""
    flags = [f"--input=index={2**62}", "--input=index=0"]
    assert tool("topos-run", "-", *flags, stdin=text).startswith(f"{2**62}x0xf32")


def test_a_topos_op_takes_its_extents_from_the_run():
    text = """func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
      %y = topos.mul %x, %x : tensor<?xf32>
      return %y : tensor<?xf32>
    }"""
    output = tool("topos-run", "-", "--dynamic", "--input=3xf32=2", stdin=text)
    assert output == "3xf32=4,4,4\n"
