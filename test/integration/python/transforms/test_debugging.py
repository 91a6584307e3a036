"""`debug_print`, and `check_nan`."""

import inspect
import pickle

import numpy as np
import pytest

import topos
from support import bfloat16
from support.package import assert_same

ENGINES = [topos.jit, topos.interpret, lambda f: f]


@pytest.mark.parametrize("engine", ENGINES)
def test_values_print_as_numpy_prints_them(engine, capsys):
    arrays = [np.float32([[0.1, -np.inf]]), np.array([2**64 - 1], np.uint64), np.array(True)]
    arrays += [np.array([1.5], bfloat16), np.zeros((0, 2)), np.array(-(2**62) - 1)]
    text = 'é "{}" {} {} {} {} {} {label} {{}}'
    engine(lambda *xs: topos.debug_print(text, *xs, label="%s\n"))(*arrays)
    assert capsys.readouterr().out == text.format(*arrays, label="%s\n") + "\n"


@pytest.mark.parametrize("engine", ENGINES)
def test_each_call_and_each_trip_prints_in_order_under_grad(engine, capsys):
    def trip(total, x):
        topos.debug_print("{:.0f}", total)
        return total * x, None

    def product(xs):
        total = topos.scan(trip, 1.0, xs)[0]
        topos.debug_print("end {:.0f}", total)
        return total

    slope = engine(topos.grad(product))
    for _ in range(2):
        assert_same(slope(np.array([2.0, 3.0, 4.0])), np.array([12.0, 8.0, 6.0]))
        assert capsys.readouterr().out.split("\n") == ["1", "2", "6", "end 24", ""]


def test_a_value_prints_before_its_donated_array_changes(capsys):
    def step(x):
        doubled = 2 * x
        topos.debug_print("{}", x)
        return doubled

    topos.jit(step, donate=0)(np.ones(2))
    assert capsys.readouterr().out == "[1. 1.]\n"


def test_misuse_of_printing_is_named(tmp_path):
    with pytest.raises(KeyError, match="loss"):
        topos.jit(lambda x: topos.debug_print("{loss}", x))(1.0)
    with pytest.raises(TypeError, match="one by one, not in a list"):
        topos.jit(lambda x: topos.debug_print("{}", [x]))(1.0)
    lowered = topos.jit(lambda x: topos.debug_print("{}", x) or x).lower(np.ones(2))
    for leave in (lowered.as_stablehlo, lambda: lowered.export(tmp_path / "f.so", name="f")):
        with pytest.raises(ValueError, match="debug_print runs only in Python"):
            leave()


def find_line(function, word):
    lines, first = inspect.getsourcelines(function)
    return first + next(i for i, line in enumerate(lines) if word in line)


def test_the_line_of_the_nan_that_matters_is_named():
    def trip(total, x):
        harmless = topos.where(x > 0, topos.sqrt(x), 0)
        return total + harmless + topos.log(x + 2), total

    run = topos.jit(lambda xs: topos.scan(trip, 0.0, xs), check_nan=True)
    assert run(np.array([-1.0, 4.0]))[0] == pytest.approx(2 + np.log(6))
    place = rf"test_debugging.py:{find_line(trip, 'log')}:.*'topos.map ln'"
    with pytest.raises(FloatingPointError, match=place):
        run(np.array([-1.0, 4.0, -3.0, 1.0]))


def test_missing_data_that_is_masked_is_not_blamed():
    total = topos.jit(lambda x: topos.where(x != x, 0, topos.log(x)).sum(), check_nan=True)
    assert total(np.array([np.nan, 1])) == 0
    with pytest.raises(FloatingPointError, match="map ln"):
        total(np.array([np.nan, -1]))


def test_a_nan_of_a_gradient_has_the_line_of_its_op():
    def loss(x):
        root = topos.sqrt(x)
        return (root - topos.sqrt(2 * x)).sum()

    with pytest.raises(FloatingPointError, match=r"test_debugging.py:\d+:.*'topos.add'"):
        topos.jit(topos.grad(loss), check_nan=True)(np.zeros(2))


def test_an_argument_is_named_and_a_donated_one_is_kept():
    step = topos.jit(lambda w, batch: w - batch["x"], donate=0, check_nan=True)
    w = np.ones(2)
    with pytest.raises(FloatingPointError, match=r"the argument batch\.x holds a NaN"):
        step(w, {"x": np.array([1.0, np.nan])})
    assert_same(w, np.ones(2))
    assert step(w, {"x": np.ones(2)}) is w


def test_the_check_survives_pickling():
    with pytest.raises(FloatingPointError, match="sqrt"):
        pickle.loads(pickle.dumps(topos.jit(topos.sqrt, check_nan=True)))(np.array([-1.0]))
