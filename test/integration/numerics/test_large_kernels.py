"""Sizes at which contractions are packed, cut in depth and shared among threads."""

import numpy as np
import pytest

from support import bfloat16, cpu_features, run

CPUS = ["native", *(["haswell"] if {"avx2", "fma"} <= cpu_features() else [])]


def product(a_shape, a_order, b_shape, b_order, m, k, n):
    """A matmul whose operands are transposed and then reshaped, as a convolution's are."""

    def tensor(shape):
        return f"tensor<{'x'.join(map(str, shape))}xf32>"

    def view(name, shape, order, matrix):
        moved = tensor([shape[axis] for axis in order])
        return f"""
          %{name}1 = topos.permute %{name} order {list(order)} : {tensor(shape)} -> {moved}
          %{name}2 = topos.reshape %{name}1 shape {list(matrix)} : {moved} -> {tensor(matrix)}"""

    result = tensor((m, n))
    return f"""
      func.func @main(%a: {tensor(a_shape)}, %b: {tensor(b_shape)}) -> {result} {{
        {view("a", a_shape, a_order, (m, k))} {view("b", b_shape, b_order, (k, n))}
        %c = topos.matmul %a2, %b2 : {tensor((m, k))}, {tensor((k, n))} -> {result}
        return %c : {result}
      }}"""


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize(
    ("a_shape", "a_order", "b_shape", "b_order", "m", "k", "n"),
    [
        ((5, 48, 600), (1, 0, 2), (3000, 128), (0, 1), 48, 3000, 128),
        ((3, 40, 1500), (1, 0, 2), (3, 70, 1500), (0, 2, 1), 40, 4500, 70),
        ((300, 1024), (1, 0), (300, 97), (0, 1), 1024, 300, 97),
        ((301, 1024), (1, 0), (301, 333), (0, 1), 1024, 301, 333),
        ((601, 1003), (0, 1), (1003, 205), (0, 1), 601, 1003, 205),
        ((601, 2203), (0, 1), (67, 2203), (1, 0), 601, 2203, 67),
        ((1, 700), (0, 1), (700, 1001), (0, 1), 1, 700, 1001),
        ((1, 700), (0, 1), (1001, 700), (1, 0), 1, 700, 1001),
    ],
)
def test_contraction(a_shape, a_order, b_shape, b_order, m, k, n, cpu):
    rng = np.random.default_rng(0)
    a, b = (rng.standard_normal(shape, np.float32) for shape in (a_shape, b_shape))
    left, right = a.transpose(a_order).reshape(m, k), b.transpose(b_order).reshape(k, n)
    in_order = left[:, :1] * right[0]
    for step in range(1, k):
        in_order += left[:, step, None] * right[step]

    module = product(a_shape, a_order, b_shape, b_order, m, k, n)
    (exact,) = run(module, a, b, numerics="exact", cpu=cpu, threads=3)
    np.testing.assert_array_equal(exact, in_order)

    (fast,) = run(module, a, b, cpu=cpu, threads=3)
    # Rounding errors of either sign, on partial sums of about the root of k.
    tolerance = 8 * k * np.finfo(np.float32).eps
    np.testing.assert_allclose(fast, left.astype(np.float64) @ right, rtol=0, atol=tolerance)


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize(("m", "k", "n"), [(131, 1003, 601), (601, 77, 150)])
def test_packed_left_operand(m, k, n, is_transposed, cpu):
    """bf16 is widened as it is packed. Small integers have exact sums in any order."""
    rng = np.random.default_rng(0)
    left, right = (rng.integers(-3, 4, shape).astype(np.float32) for shape in [(m, k), (k, n)])
    a, order = (left.T.copy(), (1, 0)) if is_transposed else (left, (0, 1))
    module = product(a.shape, order, (k, n), (0, 1), m, k, n).replace("f32", "bf16")
    (result,) = run(module, a.astype(bfloat16), right.astype(bfloat16), cpu=cpu, threads=3)
    np.testing.assert_array_equal(result, (left @ right).astype(bfloat16))


def test_a_layer_on_the_first_rows_of_another():
    """Each block of the second matmul needs rows from another block of the first."""
    module = """
      func.func @main(%x: tensor<4096x64xf32>, %w: tensor<64x128xf32>, %v: tensor<128x16xf32>)
          -> tensor<2048x16xf32> {
        %0 = topos.matmul %x, %w : tensor<4096x64xf32>, tensor<64x128xf32> -> tensor<4096x128xf32>
        %1 = topos.narrow %0 axis 0 start 0 len 2048 : tensor<4096x128xf32> -> tensor<2048x128xf32>
        %2 = topos.matmul %1, %v : tensor<2048x128xf32>, tensor<128x16xf32> -> tensor<2048x16xf32>
        return %2 : tensor<2048x16xf32>
      }"""
    rng = np.random.default_rng(0)
    shapes = [(4096, 64), (64, 128), (128, 16)]
    x, w, v = (rng.integers(-3, 4, shape).astype(np.float32) for shape in shapes)
    (result,) = run(module, x, w, v)
    np.testing.assert_array_equal(result, (x @ w)[:2048] @ v)


def test_sum_over_blocks_stored_into_padding():
    """The padded result's 131 elements have nothing to do with the blocks of rows."""
    module = """
      func.func @main(%x: tensor<4096x64xf32>, %w: tensor<64x128xf32>) -> tensor<131xf32> {
        %0 = topos.matmul %x, %w : tensor<4096x64xf32>, tensor<64x128xf32> -> tensor<4096x128xf32>
        %1 = topos.sum_along %0 axis 0 : tensor<4096x128xf32> -> tensor<128xf32>
        %ones = topos.leaf dense<1.0> : tensor<131xf32>
        %2 = tensor.insert_slice %1 into %ones[1] [128] [1] : tensor<128xf32> into tensor<131xf32>
        return %2 : tensor<131xf32>
      }"""
    rng = np.random.default_rng(0)
    x, w = (rng.integers(-3, 4, shape).astype(np.float32) for shape in [(4096, 64), (64, 128)])
    (result,) = run(module, x, w)
    np.testing.assert_array_equal(result, np.pad((x @ w).sum(0), (1, 2), constant_values=1))
