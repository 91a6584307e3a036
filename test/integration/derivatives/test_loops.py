"""Long loops: the size of their derivatives, their memory, and their values."""

import re
import sys

import numpy as np
import pytest

import support

WIDTH = 256
STATE = f"tensor<{WIDTH}xf64>"
RATE = 1e-3
STEP = f"""
    %sine = topos.map sin %h : {STATE}
    %slope = topos.mul %sine, %w : {STATE}
    %change = topos.mul %slope, %rate : {STATE}
    %next = topos.add %h, %change : {STATE}"""


def counted_loop(steps, mark):
    return f"""
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %steps = arith.constant {steps} : index
        %last = scf.for %i = %c0 to %steps step %c1 iter_args(%h = %x) -> {STATE} {{
          {STEP}
          scf.yield %next : {STATE}
        }} {{{mark}}}"""


def open_loop(steps, mark):
    """It counts in a float, so its trips are known only once it has run."""
    return f"""
        %one = arith.constant 1.0 : f64
        %end = arith.constant {steps}.5 : f64
        %last, %time = scf.while (%h = %x, %t = %one) : ({STATE}, f64) -> ({STATE}, f64) {{
          %go = arith.cmpf olt, %t, %end : f64
          scf.condition(%go) %h, %t : {STATE}, f64
        }} do {{
        ^bb0(%h: {STATE}, %t: f64):
          {STEP}
          %later = arith.addf %t, %one : f64
          scf.yield %next, %later : {STATE}, f64
        }} attributes {{{mark}}}"""


def euler(steps, mark="", loop=counted_loop):
    """The sum of h after `steps` steps of h <- h + RATE * sin(h) * w."""
    return f"""
        func.func @f(%x: {STATE}, %w: {STATE}) -> tensor<f64> {{
          %rate = topos.leaf dense<{RATE}> : {STATE}
          {loop(steps, mark)}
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


ROOT, LOGARITHM = "topos.checkpoint", 'topos.checkpoint = "log"'
each_mark = pytest.mark.parametrize("mark", ["", ROOT, LOGARITHM], ids=["plain", "root", "log"])
each_loop = pytest.mark.parametrize("loop", [counted_loop, open_loop], ids=["for", "while"])
X, W = np.random.default_rng(0).uniform(-1, 1, (2, WIDTH))


@each_loop
@each_mark
def test_size_does_not_depend_on_the_steps(loop, mark):
    short, long = (differentiate(euler(steps, mark, loop)) for steps in (10, 10_000))
    assert len(short.splitlines()) == len(long.splitlines())


@each_loop
@each_mark
@pytest.mark.parametrize(("steps", "engine"), [(10_000, "jit"), (23, "interpreter")])
def test_gradient(loop, mark, steps, engine):
    _, *found = support.run(
        differentiate(euler(steps, mark, loop)), X, W, entry="f_grad", engine=engine
    )
    np.testing.assert_allclose(found, euler_by_hand(steps, X, W), rtol=1e-9)


@each_loop
def test_checkpointing_keeps_the_bits(loop):
    plain, *marked = (
        support.run(differentiate(euler(50, mark, loop)), X, W, entry="f_grad", numerics="exact")
        for mark in ("", ROOT, LOGARITHM)
    )
    for results in marked:
        np.testing.assert_array_equal(plain[1:], results[1:])


@each_loop
@pytest.mark.parametrize("steps", [0, 1, 2, 7, 8, 9])
def test_logarithmic_checkpoints_around_powers_of_two(loop, steps):
    module = differentiate(euler(steps, LOGARITHM, loop))
    _, *found = support.run(module, X, W, entry="f_grad", engine="interpreter")
    np.testing.assert_allclose(found, euler_by_hand(steps, X, W), rtol=1e-12)


def test_checkpointing_needs_under_a_tenth_of_the_memory():
    def workspace(mark):
        flags = ["--entry=f_grad", "--bench", *[f"--input={WIDTH}xf64=0.5"] * 2]
        report = support.tool("topos-run", "-", *flags, stdin=differentiate(euler(10_000, mark)))
        return int(re.search(r"workspace_bytes: (\d+)", report)[1])

    plain = workspace("")
    # The rules read h and its sine on each step, and nothing else that changes.
    assert 2 <= plain / (10_000 * X.nbytes) < 2.01
    assert 0 < workspace(ROOT) < plain / 10
    # 10,000 has 14 bits, and a trip has a few temporaries.
    assert 14 <= workspace(LOGARITHM) / X.nbytes < 24


# A child's peak starts from its parent's size, so a small process has to start it.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def test_checkpoints_bound_the_memory_of_an_open_loop(tmp_path):
    """Its stacks lie outside the workspace, so this asks the system."""
    steps = 20_000

    def peak_bytes(mark):
        path = tmp_path / "gradient.mlir"
        path.write_text(differentiate(euler(steps, mark, open_loop)))
        flags = ["--entry=f_grad", *[f"--input={WIDTH}xf64=0.5"] * 2]
        command = [support.BUILD / "bin" / "topos-run", path, *flags]
        return int(support.command(sys.executable, "-S", "-c", MEASURE, *command)) * 1024

    plain, saved = peak_bytes(""), 2 * steps * X.nbytes
    for mark in (ROOT, LOGARITHM):
        assert 0.8 < (plain - peak_bytes(mark)) / saved < 2


@each_loop
@each_mark
def test_split_form_gives_the_gradient(loop, mark):
    module = differentiate(euler(23, mark, loop), "mode=split")
    _, *residuals = support.run(module, X, W, entry="f_forward")
    found = support.run(module, *residuals, np.float64(1), entry="f_backward")
    np.testing.assert_allclose(found, euler_by_hand(23, X, W), rtol=1e-12)


@each_loop
@each_mark
def test_hessian_vector_product(loop, mark):
    """The Hessian in x is diagonal, so differences of the gradient give all of it."""
    product = f"""
        func.func @product(%x: {STATE}, %w: {STATE}, %v: {STATE}) -> {STATE} {{
          %r:4 = topos.jvp @f_grad(%x, %w) wrt [0] tangents(%v)
              : ({STATE}, {STATE}, {STATE}) -> (tensor<f64>, {STATE}, tensor<f64>, {STATE})
          return %r#3 : {STATE}
        }}"""
    module = (
        differentiate(euler(500, mark, loop), "wrt=0").rstrip().removesuffix("}") + product + "}"
    )
    v = np.linspace(-1, 1, WIDTH)
    [found] = support.run(module, X, W, v, entry="product")
    up, down = (euler_by_hand(500, X + step, W)[0] for step in (1e-5, -1e-5))
    np.testing.assert_allclose(found, (up - down) / 2e-5 * v, atol=1e-8)
