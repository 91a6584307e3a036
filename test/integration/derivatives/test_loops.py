"""Long loops: the size of their derivatives, their memory, and their values."""

import re

import numpy as np
import pytest

import support

WIDTH = 256
STATE = f"tensor<{WIDTH}xf64>"
RATE = 1e-3


def euler(steps, mark=""):
    """The sum of h after `steps` steps of h <- h + RATE * sin(h) * w."""
    return f"""
        func.func @f(%x: {STATE}, %w: {STATE}) -> tensor<f64> {{
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %steps = arith.constant {steps} : index
          %rate = topos.leaf dense<{RATE}> : {STATE}
          %last = scf.for %i = %c0 to %steps step %c1 iter_args(%h = %x) -> {STATE} {{
            %sine = topos.map sin %h : {STATE}
            %slope = topos.mul %sine, %w : {STATE}
            %change = topos.mul %slope, %rate : {STATE}
            %next = topos.add %h, %change : {STATE}
            scf.yield %next : {STATE}
          }} {mark}
          %y = topos.sum %last : {STATE} -> tensor<f64>
          return %y : tensor<f64>
        }}"""


def euler_by_hand(steps, x, w):
    """The gradients for x and w, by carrying their sensitivities along."""
    h, by_x, by_w = x, np.ones_like(x), np.zeros_like(x)
    for _ in range(steps):
        growth = 1 + RATE * np.cos(h) * w
        h, by_x, by_w = h + RATE * np.sin(h) * w, by_x * growth, by_w * growth + RATE * np.sin(h)
    return by_x, by_w


def differentiate(module, *options):
    return support.opt(module, " ".join(["--topos-autodiff=func=f", *options]))


CHECKPOINT = "{topos.checkpoint}"
each_mark = pytest.mark.parametrize("mark", ["", CHECKPOINT], ids=["plain", "checkpoint"])
X, W = np.random.default_rng(0).uniform(-1, 1, (2, WIDTH))


@each_mark
def test_size_does_not_depend_on_the_steps(mark):
    short, long = (differentiate(euler(steps, mark)) for steps in (10, 10_000))
    assert len(short.splitlines()) == len(long.splitlines())


@each_mark
@pytest.mark.parametrize(("steps", "engine"), [(10_000, "jit"), (23, "interpreter")])
def test_gradient(mark, steps, engine):
    _, *found = support.run(differentiate(euler(steps, mark)), X, W, entry="f_grad", engine=engine)
    np.testing.assert_allclose(found, euler_by_hand(steps, X, W), rtol=1e-9)


def test_checkpointing_keeps_the_bits():
    plain, marked = (
        support.run(differentiate(euler(50, mark)), X, W, entry="f_grad", numerics="exact")[1:]
        for mark in ("", CHECKPOINT)
    )
    np.testing.assert_array_equal(plain, marked)


def test_checkpointing_needs_under_a_tenth_of_the_memory():
    def workspace(mark):
        flags = ["--entry=f_grad", "--bench", *[f"--input={WIDTH}xf64=0.5"] * 2]
        report = support.tool("topos-run", "-", *flags, stdin=differentiate(euler(10_000, mark)))
        return int(re.search(r"workspace_bytes: (\d+)", report)[1])

    plain = workspace("")
    # The rules read h and its sine on each step, and nothing else that changes.
    assert 2 <= plain / (10_000 * X.nbytes) < 2.01
    assert 0 < workspace(CHECKPOINT) < plain / 10


@each_mark
def test_split_form_gives_the_gradient(mark):
    module = differentiate(euler(23, mark), "mode=split")
    _, *residuals = support.run(module, X, W, entry="f_forward")
    found = support.run(module, *residuals, np.float64(1), entry="f_backward")
    np.testing.assert_allclose(found, euler_by_hand(23, X, W), rtol=1e-12)


@each_mark
def test_hessian_vector_product(mark):
    """The Hessian in x is diagonal, so differences of the gradient give all of it."""
    product = f"""
        func.func @product(%x: {STATE}, %w: {STATE}, %v: {STATE}) -> {STATE} {{
          %r:4 = topos.jvp @f_grad(%x, %w) wrt [0] tangents(%v)
              : ({STATE}, {STATE}, {STATE}) -> (tensor<f64>, {STATE}, tensor<f64>, {STATE})
          return %r#3 : {STATE}
        }}"""
    module = differentiate(euler(500, mark), "wrt=0").rstrip().removesuffix("}") + product + "}"
    v = np.linspace(-1, 1, WIDTH)
    [found] = support.run(module, X, W, v, entry="product")
    up, down = (euler_by_hand(500, X + step, W)[0] for step in (1e-5, -1e-5))
    np.testing.assert_allclose(found, (up - down) / 2e-5 * v, atol=1e-8)
