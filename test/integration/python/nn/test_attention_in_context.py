"""Long attention in other types, under other transforms and in upstream ops, against NumPy."""

import re

import numpy as np
import pytest

import topos
from support import bfloat16, opt, run, tensor_type, tool
from support.package import assert_close, normal
from topos import nn

HEADS, LENGTH, DEPTH = 2, 512, 8
SEEN = np.tri(LENGTH, dtype=bool)


def draw(count, dtype=np.float32, length=LENGTH):
    return [normal(HEADS, length, DEPTH, seed=seed, dtype=dtype) for seed in range(count)]


def widen(*arrays):
    return [np.asarray(array).astype(np.float64) for array in arrays]


def reference(q, k, v, seed, seen=SEEN, kept=1.0):
    """The output, and the gradients of its product with `seed`. Complex numbers pass through."""
    powers = np.exp(q @ k.mT * DEPTH**-0.5) * seen
    weights = powers / powers.sum(-1, keepdims=True)
    output = weights * kept @ v
    slopes = weights * (seed @ v.mT * kept - (seed * output).sum(-1, keepdims=True)) * DEPTH**-0.5
    return output, slopes @ k, slopes.mT @ q, (weights * kept).mT @ seed


def causal(q, k, v):
    return nn.attention(q, k, v, causal=True)


def with_gradients(attend):
    def all_four(q, k, v, seed):
        output, pullback = topos.vjp(attend, q, k, v)
        return output, *pullback(seed)

    return all_four


def check(function, arguments, expected, tolerance=2e-5):
    compiled = topos.jit(function)
    assert_close(compiled(*arguments), expected, tolerance)
    plan = compiled.lower(*arguments).explain()
    for extents in re.findall(r"(?:contraction|map|reduction) ([\dx]+)", plan):
        assert extents.split("x").count(str(LENGTH)) < 2, plan
    assert "skips:" in plan, plan


@pytest.mark.parametrize(("dtype", "tolerance"), [(bfloat16, 2**-8), (np.float64, 1e-11)])
def test_other_types(dtype, tolerance):
    arguments = draw(4, dtype)
    check(with_gradients(causal), arguments, reference(*widen(*arguments)), tolerance)


def test_dropout_is_the_same_in_both_sweeps():
    key, arguments = topos.random.key(0), draw(4)

    def attend(q, k, v):
        weights = topos.softmax(topos.where(SEEN, q @ k.mT * DEPTH**-0.5, -np.inf))
        return nn.dropout(weights, 0.25, key) @ v

    (kept,) = widen(nn.dropout(np.ones((HEADS, LENGTH, LENGTH), np.float32), 0.25, key))
    check(with_gradients(attend), arguments, reference(*widen(*arguments), kept=kept))


def test_one_array_as_queries_keys_and_values():
    x, seed = draw(2)
    _, *gradients = reference(*widen(x, x, x, seed))
    gradient = topos.grad(lambda x, seed: (causal(x, x, x) * seed).sum())
    check(gradient, (x, seed), sum(gradients))


def test_in_a_checkpoint():
    arguments = draw(4)
    check(with_gradients(topos.checkpoint(causal)), arguments, reference(*widen(*arguments)))


def test_layers_in_a_scan():
    def twice(attend):
        return with_gradients(
            lambda q, k, v: topos.scan(lambda x, _: (x + attend(x, k, v), None), q, length=2)[0]
        )

    q, k, v, seed = widen(*(arguments := draw(4)))
    middle = q + reference(q, k, v, seed)[0]
    output, pulled, dk, dv = reference(middle, k, v, seed)
    _, dq, first_dk, first_dv = reference(q, k, v, seed + pulled)
    expected = middle + output, seed + pulled + dq, dk + first_dk, dv + first_dv
    assert_close(topos.jit(twice(causal))(*arguments), expected, 2e-5)
    # Without a checkpoint, the loop stacks the weights of each trip for the reverse sweep.
    check(twice(topos.checkpoint(causal)), arguments, expected)


def test_a_gradient_that_a_loop_carries():
    def attend_twice(q, k, v):
        return topos.scan(lambda x, _: (topos.checkpoint(causal)(x, k, v), None), q, length=2)[0]

    q, k, v, seed = widen(*(arguments := draw(4)))
    pulled = reference(reference(q, k, v, seed)[0], k, v, seed)[1]
    gradient = topos.grad(lambda q, k, v, seed: (attend_twice(q, k, v) * seed).sum())
    check(gradient, arguments, reference(q, k, v, pulled)[1])


def test_a_sum_of_only_masked_powers_is_a_positive_zero():
    def invert(q, k, seen):
        return 1 / topos.exp(topos.where(seen, q @ k.mT, -np.inf)).sum(-1)

    q, k = widen(*(arguments := draw(2)))
    seen = np.tri(LENGTH, k=-200, dtype=bool)
    with np.errstate(divide="ignore"):
        check(invert, (*arguments, seen), 1 / (np.exp(q @ k.mT) * seen).sum(-1))


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_a_product_with_the_hessian(mode):
    def product(q, k, v, seed, tangent):
        gradient = topos.grad(lambda q: (causal(q, k, v) * seed).sum())
        if mode == "forward":
            return topos.jvp(gradient, (q,), (tangent,))[1]
        return topos.grad(lambda q: (gradient(q) * tangent).sum())(q)

    q, k, v, seed, tangent = widen(*(arguments := draw(5)))
    # A step along the imaginary axis gives a derivative without cancellation.
    check(product, arguments, reference(q + 1e-20j * tangent, k, v, seed)[1].imag * 1e20)


def write_upstream(length):
    rows, columns, scores = (
        tensor_type(np.broadcast_to(np.float32(0), (HEADS, *shape)))
        for shape in [(length, DEPTH), (DEPTH, length), (length, length)]
    )
    arguments = f"%q: {rows}, %k: {columns}, %v: {rows}, %seed: {rows}"
    results = f"tensor<f32>, {rows}, {columns}, {rows}"
    return f"""
      func.func private @loss({arguments}) -> tensor<f32> {{
        %wide = arith.constant dense<0.0> : {scores}
        %thin = arith.constant dense<0.0> : {rows}
        %scale = arith.constant dense<{DEPTH**-0.5}> : {scores}
        %products = linalg.batch_matmul ins(%q, %k : {rows}, {columns})
            outs(%wide : {scores}) -> {scores}
        %scores = arith.mulf %products, %scale : {scores}
        %weights = linalg.softmax dimension(2) ins(%scores : {scores})
            outs(%wide : {scores}) -> {scores}
        %output = linalg.batch_matmul ins(%weights, %v : {scores}, {rows})
            outs(%thin : {rows}) -> {rows}
        %terms = arith.mulf %output, %seed : {rows}
        %loss = topos.sum %terms : {rows} -> tensor<f32>
        return %loss : tensor<f32>
      }}
      func.func @main({arguments}) -> ({results}) {{
        %0:4 = topos.grad @loss(%q, %k, %v, %seed) wrt [0, 1, 2]
            : ({rows}, {columns}, {rows}, {rows}) -> ({results})
        return %0#0, %0#1, %0#2, %0#3 : {results}
      }}"""


@pytest.mark.parametrize("length", [512, 601])
def test_upstream_ops(length):
    q, k, v, seed = draw(4, length=length)
    output, dq, dk, dv = reference(*widen(q, k, v, seed), seen=True)
    found = run(write_upstream(length), q, k.mT.copy(), v, seed, threads=3)
    assert_close(found, [(output * seed).sum(), dq, dk.mT, dv], 2e-5)


def test_upstream_ops_take_memory_linear_in_the_length():
    def count_bytes(length):
        text = opt(write_upstream(length), "--topos-to-affine=target=x86_64 cpu=x86-64-v3")
        assert "memref.alloc(" not in text
        return int(re.search(r"memref<(\d+)xi8> {topos_kernel.workspace", text)[1])

    assert count_bytes(8192) < 4.5 * count_bytes(2048)


def test_every_pass_keeps_the_result_of_strips_that_skip(tmp_path):
    arguments = [normal(LENGTH, 2, seed=seed, dtype=np.float32) for seed in range(3)]
    lowered = topos.jit(causal).lower(*arguments)
    assert "skips:" in lowered.explain()
    for position, array in enumerate(arguments):
        np.save(tmp_path / f"{position}.npy", array)
    flags = [*(f"--input={position}.npy" for position in range(3)), "--output=out.npy"]
    tool("topos-run", "-", "--check-passes", *flags, stdin=lowered.mlir, cwd=tmp_path)
    q, k, v = widen(*arguments)
    assert_close(np.load(tmp_path / "out.npy"), reference(2 * q, k, v, v)[0], 2e-5)
