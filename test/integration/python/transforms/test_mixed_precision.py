"""`mixed_precision`, and the products of pairs of bf16 that it leads to."""

import numpy as np
import pytest

import topos
from support import bfloat16, opt, run
from support.package import assert_close, assert_same, normal
from topos import nn, optim

# The passes up to the pairing, for a CPU that has dots. Any other can run the result.
PAIR = [
    *("--topos-infer-shapes", "--topos-autodiff", "--topos-inline-calls", "--symbol-dce"),
    *("--convert-topos-to-linalg", "--topos-decompose", "--topos-normalize", "--topos-fuse"),
    *("--topos-join-sums", "--topos-choose-layouts"),
    "--topos-pair-products=target=x86_64 cpu=znver4",
]


def test_the_gradient_is_that_of_the_rounded_arguments_in_float32():
    w, x = normal(8, 4, dtype=np.float32), normal(3, 8, dtype=np.float32)
    loss = topos.mixed_precision(lambda w, x, scale: (x @ w).sum() * scale)
    value, gradient = topos.jit(topos.value_and_grad(loss))(w, x, 2)
    sums = x.astype(bfloat16).astype(np.float64).sum(0).astype(bfloat16).astype(np.float32)
    assert value.dtype == np.float32
    assert_same(gradient, np.repeat(2 * sums[:, None], 4, 1))


def test_a_model_keeps_its_float32_parameters_and_buffers():
    model = nn.Sequential(nn.Linear(6, 4, 0), nn.BatchNorm(4))
    x, optimizer = normal(16, 6, dtype=np.float32), optim.Sgd(0.0)

    @topos.mixed_precision
    def loss(model, x):
        y, model = model.apply(x, train=True)
        assert y.dtype == bfloat16
        return nn.mse(y, 1.0), model

    @topos.jit
    def step(model, x):
        grads, model = topos.grad(loss, has_aux=True)(model, x)
        return optimizer.update(model, grads, optimizer.init(model))[0]

    trained = step(model, x)
    assert_same(trained.parameters(), model.parameters())
    assert trained[1].running_mean.dtype == np.float32
    assert_close(trained[1].running_mean, 0.1 * (x @ model[0].weight + model[0].bias).mean(0), 2e-3)


def test_only_16_bit_floats_are_taken():
    with pytest.raises(ValueError, match="bfloat16 or float16, not in float64"):
        topos.mixed_precision(topos.sum, np.float64)


def whole_numbers(*shape):
    """Their sums are exact in any order."""
    return np.random.default_rng(shape).integers(-2, 3, shape).astype(np.float32)


@pytest.mark.parametrize(
    ("function", "x", "w", "dots"),
    [
        (lambda x, w: x @ w, (66, 34), (34, 70), 3),
        (lambda x, w: x.T @ w.T, (34, 66), (70, 34), 3),
        (lambda x, w: x @ w, (65, 34), (34, 70), 2),
        (lambda x, w: x @ w, (2, 40, 36), (2, 36, 38), 3),
        (lambda x, w: nn.conv2d(x, w, padding=1), (2, 32, 7, 7), (34, 32, 3, 3), 3),
        (lambda x, w: nn.conv2d(x, w, stride=2, padding=2), (4, 32, 9, 8), (40, 32, 3, 3), 3),
    ],
)
def test_pairs_give_the_products(function, x, w, dots):
    def everything(x, w, seed):
        y, pullback = topos.vjp(function, x, w)
        return y, *pullback(seed)

    x, w = whole_numbers(*x), whole_numbers(*w)
    seed = whole_numbers(*np.shape(function(x, w)))
    expected = topos.interpret(everything)(x, w, seed)
    arguments = [array.astype(bfloat16) for array in (x, w, seed)]
    module = opt(topos.jit(everything).lower(*arguments).mlir, *PAIR)
    assert module.count("topos_kernel.dot") == dots
    for engine in ("jit", "interpreter"):
        found = run(module, *arguments, engine=engine)
        assert_same(found, [np.asarray(array).astype(bfloat16) for array in expected])


@pytest.mark.parametrize(
    ("function", "x", "w"),
    [
        (lambda x, w: x @ w, (67, 36), (36, 70)),
        (lambda x, w: x @ w.T, (33, 6004), (37, 6004)),
        (lambda x, w: x @ w, (2, 40, 36), (2, 36, 38)),
        (
            lambda x, w: nn.conv2d(x.transpose(0, 3, 1, 2), w.transpose(3, 2, 0, 1)),
            (2, 9, 9, 32),
            (3, 3, 32, 34),
        ),
    ],
)
def test_squares_give_the_products(function, x, w):
    """The schedules are those of a CPU with BFMMLA. Any other spells the instruction out."""
    x, w = whole_numbers(*x), whole_numbers(*w)
    expected = np.asarray(topos.interpret(function)(x, w)).astype(bfloat16)
    arguments = [array.astype(bfloat16) for array in (x, w)]
    arm = "target=aarch64 cpu=neoverse-v1"
    passes = [*PAIR[:-1], f"--topos-pair-products={arm}", f"--topos-schedule={arm}"]
    module = opt(topos.jit(function).lower(*arguments).mlir, *passes)
    assert "squares = true" in module
    assert_same(run(module, *arguments), [expected])
