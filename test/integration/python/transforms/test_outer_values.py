"""A compiled function sees the arrays and Python values around it as plain NumPy would."""

import dataclasses
import functools
import pickle
import sys
import sysconfig
import tracemalloc
import types

import numpy as np
import pytest

import topos
from support.package import assert_close, assert_same, normal
from topos import nn, optim

SIZES = [3, 300, 30_000]
SCALE = 1.0


def in_scan(f):
    return lambda x: topos.scan(lambda c, _: (c, f(c)), x, length=1)[1][0]


ENGINES = {
    "jit": topos.jit,
    "outside jit": topos.checkpoint,
    "in a scan": lambda f: topos.interpret(in_scan(f)),
    "vjp": lambda f: lambda x: topos.vjp(f, x)[0],
    "tape": lambda f: lambda x: f(topos.Tape().input(x)).value,
}


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("size", SIZES[:2])
def test_each_use_of_a_refilled_array_sees_its_own_contents(engine, size):
    def f(x):
        mask, total = np.zeros(size), 0
        for i in range(3):
            mask[:], mask[i] = 0, i + 1
            total = total + (x * mask).sum() + (x * mask[::-1]).sum()
        mask[:] = np.nan
        return total

    x = normal(size)
    assert_close(ENGINES[engine](f)(x), f(x))


def test_a_lowered_function_keeps_the_contents_of_each_use():
    def f(x):
        term = np.ones(2)
        first = x + term
        term[:] = 10
        return first + term

    assert_same(topos.load(topos.jit(f).lower(np.zeros(2)).mlir)(np.zeros(2)), np.full(2, 11.0))


@pytest.mark.parametrize("size", SIZES)
def test_an_array_that_is_closed_over_is_read_at_each_call(size):
    w, x, traces = normal(size), normal(size, seed=1), []
    f = topos.jit(lambda x: traces.append(0) or in_scan(lambda x: x * w)(x) + w[::-1])
    for _ in range(2):
        assert_close(f(x), x * w + w[::-1])
        w[size // 2] += 1
    assert len(traces) == 1


VIEWS = {
    "whole": lambda w: w,
    "transposed": lambda w: w.T,
    "columns": lambda w: w[:, 100:300],
    "every other row": lambda w: w[::2].T,
    "broadcast": lambda w: np.broadcast_to(w[1], w.shape),
}


@pytest.mark.parametrize("view", VIEWS)
def test_large_weights_are_not_copied_at_each_call(view):
    w = normal(500, 400)
    part = VIEWS[view](w)
    x = normal(len(part))
    f = topos.jit(lambda x: x @ VIEWS[view](w))
    f(x)
    w *= 2
    tracemalloc.start()
    y = f(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_close(y, x @ part)
    assert peak < part.nbytes / 10


def test_a_scratch_array_of_two_functions_keeps_what_each_wrote():
    scratch = np.zeros(2)

    def f(x):
        scratch[:] = x.ndim + 1
        return x * scratch

    g = topos.interpret(f)
    assert [g(x).max() for x in (np.ones(2), np.ones((1, 2)), np.ones(2))] == [2, 3, 2]


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("derive", [np.exp, np.sum, lambda w: w > 0, lambda w: float(w[1])])
def test_what_numpy_computes_from_an_array_follows_it(size, derive):
    w, x = normal(size), normal(size, seed=1)
    f = topos.interpret(lambda x: x * w + derive(w))
    for _ in range(2):
        assert_close(f(x), x * w + derive(w))
        w += 1


def test_one_changed_row_of_a_large_table_is_seen():
    table = np.zeros((1000, 32), np.float32)
    f = topos.interpret(lambda row: topos.gather(table.astype(np.float16), row).sum())
    assert f(5) == 0
    table[5] = 1
    assert f(5) == 32


def test_training_does_not_keep_an_evaluation_recording():
    model, sgd, traces = nn.Mlp([4, 4, 2], 0), optim.Sgd(0.1), []
    data, x = np.zeros((1000, 100)), np.ones((1, 4), np.float32)
    evaluate = topos.interpret(lambda: traces.append(0) or model(x) / np.sqrt(len(data)))
    step = topos.jit(
        lambda m: sgd.update(m, topos.grad(lambda m: m(x).sum())(m), sgd.init(m))[0], donate=0
    )
    for _ in range(5):
        assert_close(evaluate(), model(x) / 1000**0.5, 1e-6)
        model = step(model)
        data += 1
    # The second recording shows that NumPy's scalar does not come from the weights.
    assert len(traces) == 2


def test_index_arrays_and_masks_may_be_refilled():
    rows, mask = np.array([0, -1]), np.array([True, False, False])
    f, x = topos.interpret(lambda x: (x[rows], x[mask])), np.arange(3.0)
    for _ in range(2):
        assert_same(f(x), (x[rows], x[mask]))
        rows[0], mask[1] = -2, True


@pytest.mark.parametrize("width", [4, 200])
def test_a_compiled_model_follows_a_donated_step(width):
    class Gained(nn.Linear):
        def __call__(self, x):
            return x @ self.weight.T * (1 + self.bias)

    model, x, sgd = Gained(width, width, 0), np.ones((1, width), np.float32), optim.Sgd(0.1)
    predict = topos.interpret(model)
    before = predict(x)
    step = topos.jit(
        lambda m: sgd.update(m, topos.grad(lambda m: m(x).sum())(m), sgd.init(m))[0], donate=0
    )
    model = step(model)
    assert_close(predict(x), x @ model.weight.T * (1 + model.bias), 1e-4)
    assert not np.allclose(predict(x), before)


class Config:
    scale = 1.0


class SlottedConfig:
    __slots__ = ("scale",)


class Scaled(nn.Module):
    def __init__(self, config):
        self.config, self.weight = config, np.ones(1)

    def __call__(self, x):
        return x * self.weight * self.config.scale


@pytest.mark.parametrize("make", [Config, SlottedConfig])
def test_a_changed_attribute_object_is_seen(make):
    config, x = make(), np.ones(1)
    config.scale = 1.0
    model = Scaled(config)
    returned = topos.interpret(lambda m: m)(model)
    call, static = topos.interpret(lambda m: m(x)), topos.interpret(lambda c: c.scale, static=0)
    closed = topos.interpret(model)
    for config.scale in (1.0, 2.0):
        found = [call(model)[0], call(returned)[0], closed(x)[0], static(config)]
        assert found == [config.scale] * 4


def test_a_model_of_an_installed_package_is_watched(monkeypatch):
    package = types.ModuleType("installed")
    package.__file__ = f"{sysconfig.get_path('purelib')}/installed.py"
    monkeypatch.setitem(sys.modules, "installed", package)
    source = """if True:
        class Config: pass
        class Net(Module):
            def __call__(self): return getattr(self.config, "scale", 1.0)"""
    package.Module = nn.Module
    exec(source, vars(package))
    model, call = package.Net(), topos.interpret(lambda m: m())
    model.config = package.Config()
    assert call(model) == 1
    for model.config.scale in (2.0, 3.0):
        assert call(model) == model.config.scale


def test_constants_that_fill_caches_stay_the_same():
    @dataclasses.dataclass(frozen=True)
    class Cached:
        width: int

        @functools.cached_property
        def scale(self):
            return self.width**-0.5

    def step(model):
        sgd = optim.Sgd(1.0)
        return sgd.update(model, topos.grad(lambda m: m(1.0).sum())(model), sgd.init(model))[0]

    assert topos.interpret(step)(Scaled(Cached(4))).weight == 0.5


def test_a_function_that_walks_a_dict_sees_its_keys_as_they_are():
    f, x = topos.interpret(lambda d: [k * x for k, x in d.items()]), np.uint8([200])
    for d in ({1: x, 2: x}, {2: x, 1: x}, {2.0: x, 1: x}):
        assert [int(y[0]) for y in f(d)] == [int((k * x)[0]) for k in d]


def test_modules_keep_the_order_of_their_dicts():
    first, second = Scaled({"a": 1, "b": 2}), Scaled({"b": 2, "a": 1})
    head = topos.interpret(lambda m: next(iter(m.config.values())))
    assert [head(first), head(second)] == [1, 2]


def test_changed_variables_are_seen(monkeypatch):
    rate, table, options = 1.0, {"terms": [1.0]}, types.SimpleNamespace(shift=0.0)

    def helper(x):
        return x * SCALE

    def f(x):
        return helper(x) * rate + sum(table["terms"]) + options.shift

    compiled = topos.interpret(f)
    assert compiled(1.0) == 2
    rate = 2.0
    assert compiled(1.0) == 3
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    assert compiled(1.0) == 7
    table["terms"].append(1.0)
    assert compiled(1.0) == 8
    options.shift = 1.0
    assert compiled(1.0) == 9 and compiled.cache_size() == 1
    del options.shift
    assert compiled(1.0) == 9


def test_what_the_function_does_not_read_causes_no_recording():
    @dataclasses.dataclass(eq=False)
    class Trainer:
        history: list
        rate: float = 0.5
        steps_taken: int = 0
        traces: int = 0

        @topos.jit(static=0)
        def step(self, x):
            self.traces += 1
            return x * self.rate

        def __call__(self):
            for _ in range(3):
                self.history.append(self.step(1.0))
                self.steps_taken += 1
                self.rate = float("0.5")

    trainer = Trainer([])
    trainer()
    assert trainer.history == [0.5] * 3 and trainer.traces == 1


def test_a_value_that_keeps_changing_is_named():
    rate = 0
    f = topos.interpret(lambda x: x * rate)
    with pytest.warns(UserWarning, match="`rate` changes"):
        for rate in range(12):
            assert f(1) == rate


@dataclasses.dataclass(frozen=True)
class Frozen:
    value: object


@pytest.mark.parametrize(
    ("wrap", "unwrap"),
    [(Frozen, lambda c: c.value), (lambda v: frozenset([(v,)]), lambda c: next(iter(c))[0])],
)
def test_equal_constants_of_other_types_compile_apart(wrap, unwrap):
    x = np.array([200], np.uint8)
    static = topos.interpret(lambda x, c: x * unwrap(c), static=1)
    held = topos.interpret(lambda x, m: x * unwrap(m.config))
    for value, expected in ((2, 144), (2.0, 400), (0.0, 0.0), (-0.0, -0.0)):
        for found in (static(x, wrap(value))[0], held(x, Scaled(wrap(value)))[0]):
            assert found == expected and np.signbit(found) == np.signbit(expected)


@pytest.mark.parametrize("size", SIZES[:2])
def test_a_pullback_does_not_see_later_changes(size):
    w, k, x = np.ones(size), 2.0, np.ones(size)
    _, pullback = topos.vjp(lambda x: x * x * w * k, x)
    w[:], k, x[:] = 5, 7.0, 9
    for call in (pullback, topos.interpret(pullback)):
        assert_same(call(np.ones(size)), (np.full(size, 4.0),))

    tape = topos.Tape()
    _, pullback = topos.vjp(lambda x: x * k, tape.input(1.0))
    k = 0.0
    assert pullback(1.0)[0].value == 7


@topos.jit
def doubled(x):
    return 2 * x


@topos.custom_vjp
def unchanged(x):
    return x


slope = topos.jit(topos.grad(doubled))


def test_functions_pickle():
    assert all(pickle.loads(pickle.dumps(f)) is f for f in (doubled, unchanged, slope))
    assert pickle.loads(pickle.dumps(topos.interpret(topos.square)))(3) == 9


def test_a_key_need_not_be_unicode():
    assert topos.interpret(lambda d: d["\udc80"] * 2)({"\udc80": 1}) == 2


def test_equal_views_are_one_argument():
    table = normal(300, 2)
    f = topos.jit(lambda x: x * table[:, 0] + x * x * table[:, 0] - table[:, 1])
    x = normal(300)
    assert "%arg3" not in f.lower(x).mlir
    for _ in range(2):
        assert_close(f(x), (x + x * x) * table[:, 0] - table[:, 1])
        table += 1
