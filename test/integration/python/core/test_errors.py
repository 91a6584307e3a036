"""Each mistake raises an exception that names its cause, and none ends the process."""

import re
import traceback
from pathlib import Path

import numpy as np
import pytest

import topos
from support import bytecode
from topos import nn, optim, random

X = np.ones((2, 3), np.float32)
ROW = np.ones(4, np.float32)
IMAGE = np.ones((1, 2, 4, 4), np.float32)


def assign(x):
    x[0] = 1


def accumulate(x):
    total = np.zeros(3)
    total += x[0]


def custom(backward):
    f = topos.custom_vjp(lambda x: x)
    f.defvjp(lambda x: (x, None), backward)
    return f


TRACED = [
    (lambda x: x + ROW, ValueError, "(2, 3) and (4,)"),
    (lambda x: x @ x, ValueError, "(2, 3) by (2, 3)"),
    (lambda x: x * np.ones(3), TypeError, "float32 (2, 3) and float64 (3,)"),
    (lambda x: x.astype("u1") + 300, OverflowError, "300"),
    (lambda x: x.reshape(4, -1), ValueError, "(2, 3) to (4, -1)"),
    (lambda x: x.reshape(-2, -3), ValueError, "-2"),
    (lambda x: x.reshape(2, 3, *[1] * 15), ValueError, "16"),
    (lambda x: x.sum(2), IndexError, "axis 2"),
    (lambda x: x.sum((0, -2)), ValueError, "twice"),
    (lambda x: x.transpose(0), ValueError, "(2, 3)"),
    (lambda x: x.squeeze(0), ValueError, "not 1"),
    (lambda x: x.astype(complex), TypeError, "complex128"),
    (lambda x: x[2], IndexError, "index 2"),
    (lambda x: x[0, 0, 0], IndexError, "too many"),
    (lambda x: x[0.5], IndexError, "0.5"),
    (lambda x: x[x > 0], TypeError, "topos.where"),
    (lambda x: x[x], TypeError, "integers"),
    (lambda x: x[[True]], IndexError, "mask"),
    (lambda x: x & x, TypeError, "booleans"),
    (lambda x: topos.jit(lambda n: n, static=("n",)), TypeError, "arguments by position"),
    (lambda x: topos.stack([x, x], None), TypeError, "not None"),
    (lambda x: x.reshape(2.0, 3), TypeError, "integer or a sequence of them, not (2.0, 3)"),
    (lambda x: topos.grad(lambda p: 1.0)({"w": x, "n": 3}), TypeError, "entry 'n' of argument 0"),
    (lambda x: x + "one", TypeError, "str"),
    (lambda x: topos.broadcast_to(x[0, 0], (2**32, 2**32)), ValueError, "too large"),
    (lambda x: 1 if x.sum() > 0 else 2, TypeError, "topos.where"),
    (lambda x: float(x.sum()), TypeError, "static"),
    (lambda x: f"{x.sum():.2f}", TypeError, "Return it"),
    (lambda x: ROW[x.argmax()], TypeError, "topos.asarray(table)"),
    (lambda x: x[: x.argmax()], TypeError, "dynamic_slice"),
    (lambda x: np.linalg.svd(x), TypeError, "numpy.linalg.svd"),
    (lambda x: np.arcsin(x), TypeError, "numpy.arcsin"),
    (lambda x: x.grad, AttributeError, "Tape"),
    (assign, TypeError, "x.at[index].set"),
    (accumulate, TypeError, "a = a + b"),
    (lambda x: topos.concatenate([x, x.T]), ValueError, "(2, 3) and (3, 2)"),
    (lambda x: topos.stack([x, x.T]), ValueError, "(2, 3) and (3, 2)"),
    (lambda x: topos.split(x, 2, 1), ValueError, "2 equal parts"),
    (lambda x: topos.broadcast_to(x, 3), ValueError, "(2, 3) to (3,)"),
    (lambda x: topos.broadcast(x[0, 0], (2**40, 2**40)), ValueError, "overflow"),
    (lambda x: topos.narrow(x, 1, 2, 2), ValueError, "float32 (2, 3)"),
    (lambda x: topos.narrow(x, 1, 2**70, 2), TypeError, "64 bits"),
    (lambda x: topos.unfold(x, 1, 2, 0), ValueError, "step"),
    (lambda x: topos.pad(x, -1), ValueError, "negative"),
    (lambda x: topos.compare("exp", x, x), ValueError, "'exp'"),
    (lambda x: topos.einsum("ab,bc", x, x), ValueError, "(2, 3) and (2, 3)"),
    (lambda x: topos.einsum("abc", x), ValueError, "(2, 3)"),
    (lambda x: topos.take_along_axis(x, np.zeros((3, 1), int)), ValueError, "(3, 1)"),
    (lambda x: topos.dynamic_update_slice(x, x.T, (0, 0)), ValueError, "3"),
    (lambda x: topos.grad(lambda y: y)(x), TypeError, "float32 (2, 3)"),
    (lambda x: topos.grad(lambda y: (y.sum(), y))(x), TypeError, "has_aux"),
    (lambda x: topos.grad(lambda y: y.sum(), has_aux=True)(x), TypeError, "pair"),
    (lambda x: topos.grad(lambda y: x.sum())(3), TypeError, "int64"),
    (lambda x: topos.grad(lambda y: y.sum(), 1)(x), TypeError, "argnums"),
    (lambda x: topos.vjp(topos.exp, x)[1](ROW), ValueError, "(2, 3), not float32 (4,)"),
    (lambda x: topos.jvp(topos.exp, x, x), TypeError, "tuples"),
    (lambda x: topos.jvp(topos.exp, (x,), ([x],)), ValueError, "structure"),
    (lambda x: topos.scan(lambda c, r: (r, None), ROW, x), ValueError, "(4,), not float32 (3,)"),
    (lambda x: topos.scan(lambda c, r: c, x, x), TypeError, "pair"),
    (lambda x: topos.scan(lambda c, r: (c, r), 0, (x, ROW)), ValueError, "(2, 3), (4,)"),
    (lambda x: topos.scan(lambda c, r: (c, r), x, length=-1), ValueError, "`length` is -1"),
    (lambda x: topos.custom_vjp(topos.exp)(x), TypeError, "defvjp"),
    (lambda x: custom(lambda _, g: g)(x), TypeError, "tuple of 1"),
    (lambda x: custom(lambda _, g: (g.T,))(x), ValueError, "(2, 3), not float32 (3, 2)"),
    (lambda x: nn.Linear(4, 2, 0)(x), ValueError, "(2, 3) by (4, 2)"),
    (lambda x: nn.Linear(0, 2, 0), ValueError, "positive"),
    (lambda x: nn.BatchNorm(4)(x), ValueError, "(2, 3)"),
    (lambda x: nn.layer_norm(x, ROW, ROW), ValueError, "(4,) does not fit the last axes of (2, 3)"),
    (lambda x: nn.conv2d(IMAGE, IMAGE[:, :1]), ValueError, "(1, 1, 4, 4) in 1 groups"),
    (lambda x: nn.conv2d(IMAGE, IMAGE, stride=0), ValueError, "stride"),
    (lambda x: nn.max_pool(IMAGE, 5), ValueError, "(1, 2, 4, 4)"),
    (lambda x: nn.attention(x, x.T, x), ValueError, "(3, 2)"),
    (lambda x: nn.attention(x, x, x, mask=x), TypeError, "boolean"),
    (
        lambda x: nn.cross_entropy(x, np.zeros(3, int)),
        ValueError,
        "(3,) do not fit logits of (2, 3)",
    ),
    (lambda x: nn.mse(x, x[0]), ValueError, "(3,) do not fit"),
    (lambda x: nn.mse(x, x, "average"), ValueError, "'average'"),
    (lambda x: nn.dropout(x, 1.5, random.key(0)), ValueError, "1.5"),
    (lambda x: random.normal(0, 3), TypeError, "topos.random.key"),
    (lambda x: optim.Sgd(1).update(x, ROW, optim.Sgd(1).init(x)), ValueError, "(2, 3), not"),
    (lambda x: optim.Adam().update(x, x, optim.Sgd(1).init(x)), TypeError, "Adam.init"),
]


@pytest.mark.parametrize(("mistake", "kind", "text"), TRACED)
def test_a_mistake_raises_at_its_own_line(mistake, kind, text):
    with pytest.raises(kind, match=re.escape(text)) as caught:
        topos.jit(mistake)(X)
    frames = [frame.f_code for frame, _ in traceback.walk_tb(caught.tb)]
    assert mistake.__code__ in frames
    # The failed trace has left nothing behind.
    assert topos.add(1, 2) == 3


def identity(x):
    return x


CALLS = [
    (lambda: topos.jit(3), TypeError, "int"),
    (lambda: topos.jit(identity, numerics="quick"), ValueError, "'quick'"),
    (lambda: topos.jit(identity, threads=0), ValueError, "positive"),
    (lambda: topos.jit(identity, donate=1), ValueError, "position 1"),
    (lambda: topos.jit(identity, donate=0, static=0), ValueError, "both"),
    (lambda: topos.jit(identity, static=0)([1]), TypeError, "hashable"),
    (lambda: topos.jit(identity)({"mode": "sum"}), TypeError, "x.mode is of type str"),
    (lambda: topos.jit(identity)(np.array(["a"])), TypeError, "<U1"),
    (lambda: topos.jit(identity)(1j), TypeError, "complex"),
    (lambda: topos.jit(identity)(2**70), OverflowError, ""),
    (lambda: topos.jit(identity)(np.ones([1] * 17)), ValueError, "16"),
    (lambda: topos.jit(identity)(np.ma.ones(2)), TypeError, "mask"),
    (lambda: topos.jit(lambda: "text")(), TypeError, "str"),
    (lambda: topos.jit(lambda x: topos.broadcast(x, 2**58))(1.0), MemoryError, str(2**61)),
    (lambda: topos.jit(identity).lower(X).export("f.exe"), ValueError, "f.exe"),
    (lambda: topos.load("func.func @f("), ValueError, "1:13: error"),
    (lambda: topos.load("[" * 100_000), ValueError, "256"),
    (lambda: topos.load("func.func @f() { return }", entry="g"), ValueError, "g"),
    (lambda: topos.load("func.func @f() { return }")(X), TypeError, "0 arguments, not 1"),
    (lambda: topos.load("func.func @f(%x: tensor<2xf32>) { return }")(X), ValueError, "2x3xf32"),
    (lambda: topos.Tape().backward(1.0), TypeError, "float"),
    (lambda: topos.Tape().parameter("w", X), TypeError, "initial value first"),
    (lambda: float(topos.Tape().input(1.0)), TypeError, "`.value`"),
    (lambda: bool(topos.Tape().input(1.0) > 0), TypeError, "`.value`"),
    (lambda: np.asarray(topos.Tape().input(X)), TypeError, "`.value`"),
    (lambda: topos.save({"x": X}, "x.safetensors"), TypeError, "path first"),
    (lambda: topos.restore({"x": X}, "x.safetensors"), TypeError, "path first"),
    (lambda: topos.load(Path("f.mlir")), TypeError, "read_bytes"),
    (lambda: nn.conv2d(IMAGE, IMAGE, padding="full"), ValueError, 'padding must be "same"'),
]


@pytest.mark.parametrize(("mistake", "kind", "text"), CALLS)
def test_a_wrong_call_is_refused(mistake, kind, text):
    with pytest.raises(kind, match=re.escape(text) or None):
        mistake()


@pytest.mark.parametrize("engine", [topos.interpret, topos.jit])
@pytest.mark.parametrize("index", [-4, 3, 2**40])
@pytest.mark.parametrize(
    "pick",
    [
        lambda x, i: x.T[i[None]],
        lambda x, i: x[0, i],
        lambda x, i: x[np.array([0]), i[None]],
        lambda x, i: topos.take_along_axis(x, i[None, None], 1),
        lambda x, i: topos.dynamic_update_slice(x, x[:, :1], (0, i)),
        lambda x, i: nn.cross_entropy(x[0], i),
    ],
)
def test_an_index_out_of_range_is_named(engine, index, pick):
    with pytest.raises(
        RuntimeError, match=f"test_errors.py:{pick.__code__.co_firstlineno}:.* {index} "
    ):
        engine(pick)(X, np.array(index))


@pytest.mark.parametrize("engine", [topos.interpret, topos.jit])
def test_a_constant_index_is_named_and_a_label_may_not_be_negative(engine):
    with pytest.raises(RuntimeError, match="index 7 "):
        engine(lambda x: topos.take(x, [7]))(X)
    with pytest.raises(RuntimeError, match="index -1 "):
        engine(nn.cross_entropy)(X, np.array([0, -1]))


def test_a_value_that_escaped_its_trace_is_refused():
    kept = []

    def leak(x):
        kept.append(x)
        return x.sum()

    def leak_inside(x):
        return topos.grad(leak)(x) + kept[-1]

    topos.jit(leak)(X)
    for misuse in (
        lambda: kept[0] + 1,
        lambda: topos.jit(identity)(kept[0]),
        lambda: topos.jit(lambda: kept[0])(),
        lambda: topos.jit(leak_inside)(X),
    ):
        with pytest.raises(RuntimeError, match="escaped"):
            misuse()


def test_tracing_goes_on_after_a_caught_error():
    def f(x):
        try:
            return topos.grad(lambda y: (y * x) @ y)(x)
        except ValueError:
            return x + 1

    assert topos.jit(f)(X).sum() == 12


def test_a_result_that_is_no_array_is_named():
    with pytest.raises(TypeError, match="entry 'note' of the function's result is of type str"):
        topos.jit(lambda x: {"y": x, "note": "done"})(X)
    with pytest.raises(TypeError, match=r"^the function's result is of type function"):
        topos.jit(lambda x: lambda: x)(X)


def test_load_has_the_nesting_limit():
    text = f"module attributes {{a.b = {'[' * 300}{']' * 300}}} {{}}"
    for source in (text, bytecode(text)):
        with pytest.raises(ValueError, match="limit of 256"):
            topos.load(source)


def picking(file):
    return f"""func.func @main(%x: tensor<4xf32>, %i: index) -> f32 {{
      %y = tensor.extract %x[%i] : tensor<4xf32> loc("{file}":3:8)
      return %y : f32
    }}"""


def test_a_failed_check_names_its_own_file(tmp_path, monkeypatch):
    # The modules differ only in their locations, so the cache must tell them apart by those.
    monkeypatch.setenv("TOPOS_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("TOPOS_CACHE_SIZE", "1m")
    for file in ("a.mlir", "folder/" * 400 + "b.mlir", "a.mlir"):
        with pytest.raises(RuntimeError) as raised:
            topos.load(picking(file))(ROW, 7)
        assert str(raised.value).startswith(f"{file}:3:8: 'tensor.extract' op index 7 is outside")
    assert len(list(tmp_path.glob("llvmcache-*"))) == 2


def test_damaged_bytecode_is_an_error():
    stored = bytecode(picking("a.mlir"))
    rng = np.random.default_rng(0)
    messages = []
    for position in rng.integers(4, len(stored), 40):
        damaged = stored[:position] + rng.bytes(2) + stored[position + 2 :]
        try:
            topos.load(damaged)
        except ValueError as error:
            messages.append(str(error))
    # The other copies are valid modules with other names or locations.
    assert len(messages) > 20
    assert all("the bytecode is damaged" in message for message in messages)
    assert topos.load(stored)(ROW, 3) == 1
