import ctypes
import gc
import itertools
import threading
import tracemalloc
import weakref

import jax.numpy as jnp
import numpy as np
import pytest

import topos
from support import cpu_features, run
from support.package import assert_close, assert_same, normal, run_python
from topos import nn, optim


def counting(function, **options):
    """Returns `function` compiled, and a list that grows each time it is traced."""
    traces = []

    def traced(*args, **kwargs):
        traces.append(None)
        return function(*args, **kwargs)

    return topos.jit(traced, **options), traces


def test_one_compilation_per_signature():
    f, traces = counting(lambda tree, rate: topos.tree.map(lambda x: x * rate, tree))
    x = np.ones(3, np.float32)
    for rate in (0.1, 0.2, np.float64(0.3)):
        assert_same(f({"a": x, "b": None}, rate), {"a": x * np.float32(rate)})
    f({"b": None, "a": x[::-1]}, 0.5)
    assert len(traces) == 1
    for count, tree in enumerate([[x], (x,), [x[:2]], [x.astype("f8")], [x[None]]], start=2):
        f(tree, 0.5)
        assert len(traces) == f.cache_size() == count


def test_static_arguments_by_position_or_keyword():
    @topos.jit(static=(1, 3))
    def f(x, axis, shift=0.0, *, mode="sum"):
        return getattr(x, mode)(axis) + shift

    x = normal(2, 3)
    assert_close([f(x, 0), f(x, axis=0), f(axis=0, x=x)], [x.sum(0)] * 3)
    assert_close(f(x, 1, mode="max", shift=2.0), x.max(1) + 2)
    assert_close(f(x, 1, mode="min", shift=3.0), x.min(1) + 3)

    typed = topos.jit(lambda value: topos.full(1, value), static=0)
    assert [typed(value).dtype for value in (1, 1.0, True)] == [np.int32, np.float32, bool]


def test_methods_can_be_compiled():
    class Double(nn.Module):
        def __init__(self):
            self.factor = np.array(2.0)

        @topos.jit
        def __call__(self, x):
            return self.factor * x

    assert Double()(3.0) == 6 and topos.grad(lambda m: m(3.0))(Double()).factor == 3


def test_the_cache_is_bounded_and_keeps_what_is_in_use():
    traces = []
    f = topos.interpret(lambda x: traces.append(len(x)) or x)
    for size in range(2, 100):
        f(np.ones(size)), f(np.ones(1))
    assert f.cache_size() == 64 and traces.count(1) == 1
    f(np.ones(2))
    assert traces.count(2) == 2
    f.clear_cache()
    assert f.cache_size() == 0


def test_dropping_a_function_frees_what_it_closed_over():
    table = np.ones(1000)
    f = topos.jit(lambda x, table=table: x * table)
    f(1.0)
    watcher = weakref.ref(table)
    del f, table
    gc.collect()
    assert watcher() is None


def read_only(array):
    array.flags.writeable = False
    return array


LAYOUTS = {
    "read-only": lambda x: read_only(x.copy()),
    "broadcast": lambda x: np.broadcast_to(x[0], x.shape),
    "transposed": lambda x: x.T.copy().T,
    "reversed": lambda x: x.copy()[::-1, ::-1],
    "strided": lambda x: np.repeat(x, 2, 1)[:, ::2],
    "big-endian": lambda x: x.astype(">f8"),
    "misaligned": lambda x: np.frombuffer(bytearray(b"." + x.tobytes()), offset=1).reshape(x.shape),
    "jax": jnp.asarray,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_gives_right_results_and_survives_donation(layout):
    x = LAYOUTS[layout](normal(5, 19))
    before = np.array(x)
    assert_close(topos.tanh(x), np.tanh(before))
    for options in ({}, {"donate": 0}):
        assert_close(topos.jit(lambda x: 2 * x + x[0], **options)(x), 2 * before + before[0])
        assert_close(x, before, 0)
    assert_close(topos.jit(lambda: topos.add(x, 1))(), before + 1)


@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "u4", "q", "u8", "f2", topos.bfloat16])
def test_every_element_type_passes_through(dtype):
    x = np.arange(6).reshape(2, 3).astype(dtype)
    assert_same(topos.jit(lambda x: x.T[::-1])(x), x.T[::-1])
    assert_same(topos.jit(lambda: topos.transpose(x))(), x.T)


def test_bf16_from_dlpack():
    assert_same(
        topos.jit(lambda x: x + x)(jnp.ones(2, jnp.bfloat16)), np.full(2, 2, topos.bfloat16)
    )


def test_contiguous_inputs_are_not_copied():
    x, f = np.ones((1000, 1000)), topos.jit(lambda x: x.sum())

    def peak(argument):
        tracemalloc.start()
        f(argument)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    f(x)
    assert peak(read_only(x)) < x.nbytes / 100 and peak(x.T) >= x.nbytes


@pytest.mark.parametrize("numerics", ["fast", "exact", None])
def test_repeated_arguments_and_results_have_buffers_of_their_own(numerics):
    def function(a, b):
        y = a + b
        return a, y, y

    x = np.float32([1, 2, 3])
    engine = topos.jit(function, numerics=numerics) if numerics else topos.interpret(function)
    results = engine(x, x)
    assert_same(results, (x, 2 * x, 2 * x))
    assert not any(np.shares_memory(a, b) for a, b in itertools.combinations((x, *results), 2))
    assert all(result.flags.writeable for result in results)
    assert x.tolist() == [1, 2, 3]


def test_donated_arrays_are_updated_in_place_and_returned():
    def swap(pair, count, kept):
        return pair[0].sum(), count + 1, (pair[1] + kept, pair[0])

    a, b, count, kept = np.ones(2), np.zeros(2), np.array(0), np.full(2, 5.0)
    total, new_count, (first, second) = topos.jit(swap, donate=(0, 1))((a, b), count, kept=kept)
    assert first is a and second is b and new_count is count
    assert (total, count, a[0], b[0], kept[0]) == (2, 1, 5, 1, 5)


def test_a_donated_array_that_overlaps_another_is_left_alone():
    f = topos.jit(lambda a, b: (a + b[::-1], b * 2), donate=(0, 1))
    whole = np.arange(100.0)
    for a, b in [(whole[:60], whole[:60]), (whole[:60], whole[40:]), (whole[40:], whole[:60])]:
        assert_close(f(a, b), (a + b[::-1], b * 2))
        assert_same(whole, np.arange(100.0))
    front, back = whole[:50], whole[50:]
    assert f(front, back)[1] is back

    table = np.arange(1000.0)
    assert_close(topos.jit(lambda x: x[::-1] + table, donate=0)(table), np.full(1000, 999))
    assert_same(table, np.arange(1000.0))


def test_a_failed_call_leaves_donated_arrays_as_they_were():
    table = np.ones(4)
    with pytest.raises(RuntimeError, match="17"):
        topos.jit(lambda t, i: (t + 1, t[i]), donate=0)(table, np.array([17]))
    assert_same(table, np.ones(4))


def test_large_captured_arrays_stay_out_of_the_ir():
    table = normal(300, 300)
    f = topos.jit(
        topos.grad(lambda x: topos.scan(lambda c, _: (table @ c, None), x, length=2)[0].sum())
    )
    text = f.lower(normal(300)).mlir
    assert len(text) < 3000 and "%arg1: tensor<300x300xf64>" in text
    assert_close(f(normal(300)), (table @ table).sum(0))


def test_source_lines_reach_the_ir():
    def f(x):
        return nn.gelu(x)

    text = topos.jit(f).lower(np.ones(2)).as_text(debug_info=True)
    assert f'test_jit.py":{f.__code__.co_firstlineno + 1}:' in text
    assert "_functions.py" not in text


def test_exact_numerics_give_the_interpreters_bits():
    model, x = nn.Mlp([300, 400, 3], 0, activation=nn.gelu), normal(300, 300, dtype=np.float32)
    expected = topos.interpret(model)(x)
    assert_same(topos.jit(model, numerics="exact")(x), expected)
    fast = [topos.jit(model, threads=threads)(x) for threads in (1, 2, 5)]
    assert_same(fast[1:], [fast[0]] * 2)
    assert_close([fast[0], model(x)], [expected] * 2, 1e-4)


@pytest.mark.skipif("sse2" not in cpu_features(), reason="names a CPU of x86-64")
def test_a_named_cpu_gives_the_bits_that_the_tools_give_for_it():
    x, w = normal(20, 300, dtype=np.float32), normal(300, 40, dtype=np.float32)
    product = topos.jit(lambda x, w: x @ w, cpu="x86-64")
    module = product.lower(x, w).mlir
    (expected,) = run(module, x, w, cpu="x86-64")
    assert_same(product(x, w), expected)
    assert_same(topos.load(module, cpu="x86-64")(x, w), expected)


def test_an_unknown_cpu_is_named():
    with pytest.raises(ValueError, match="unknown CPU 'pentagon'"):
        topos.jit(topos.exp, cpu="pentagon")(1.0)


def test_a_long_sum_is_accurate_outside_jit_too():
    assert topos.mean(np.full(10**6, 0.1, np.float32)) == pytest.approx(0.1, rel=1e-5)


def test_threads_share_one_compilation():
    f, traces = counting(lambda x: (x @ x).sum())
    results = {}

    def work(value):
        results[value] = {float(f(np.full((64, 64), value))) for _ in range(50)}

    threads = [threading.Thread(target=work, args=(value,)) for value in (1.0, 2.0, 3.0)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {value: {value**2 * 64**3} for value in (1, 2, 3)} and len(traces) == 1


def test_the_gil_is_released_while_a_function_runs():
    # With no forced switches, the other thread can run only while the GIL is released.
    script = """
        import sys, threading, numpy as np, topos
        step = lambda carry, _: (topos.sin(carry), None)
        f = topos.jit(lambda x: topos.scan(step, x, length=20000)[0], threads=1)
        x = np.ones(64)
        f(x)
        sys.setswitchinterval(1e6)
        go, ran = threading.Lock(), []
        go.acquire()
        threading.Thread(target=lambda: go.acquire() and ran.append(True)).start()
        go.release()
        print(any(f(x) is not None and ran for _ in range(500)))
    """
    assert run_python(script) == "True\n"


def test_a_forked_child_can_call_and_ctrl_c_stops_a_loop():
    script = """
        import os, signal, threading, numpy as np, topos
        f, x = topos.jit(lambda x, rate: (x @ x * rate).sum(), threads=2), np.ones((128, 128))
        f(x, 1.0)
        if (child := os.fork()) == 0:
            os._exit(int(f(x, 1.0) != 128**3 or topos.jit(topos.exp)(0.0) != 1))
        assert os.waitpid(child, 0)[1] == 0

        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
            while True:
                f(x, 1.0)
        except KeyboardInterrupt:
            print(f(x, 1.0))
    """
    assert float(run_python(script)) == 128**3


@pytest.mark.soak
def test_memory_does_not_grow(pytestconfig):
    script = f"""
        import os, numpy as np, topos
        step, x = topos.jit(lambda x, rate: (x * rate, x.sum())), np.ones(200)

        def work(calls, factors):
            for _ in range(calls):
                step(x, 1.0)
            for factor in factors:
                topos.jit(lambda x: x * factor)(topos.exp(x))
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

        before = work(1, range(-50, 0))
        print(work(100_000, range({1000 if pytestconfig.getoption("--soak") else 200})) - before)
    """
    assert int(run_python(script)) < 2**21


@pytest.mark.parametrize("order", ["topos, jax", "jax, topos"])
def test_it_lives_beside_jax(order):
    script = f"import {order}; print(*(m.jit(m.grad(lambda x: x * x))(3.0) for m in ({order})))"
    assert run_python(script) == "6.0 6.0\n"


def test_an_exported_step_gives_the_jits_bits(tmp_path):
    model, optimizer = nn.Linear(3, 2, 0), optim.Sgd(0.1)
    inputs = normal(400, 3, dtype=np.float32)

    @topos.jit(donate=0)
    def step(model, target):
        loss, grads = topos.value_and_grad(lambda m: nn.mse(m(inputs), target[0]))(model)
        return optimizer.update(model, grads, optimizer.init(model))[0], loss

    target = np.float32([0.5])
    step.lower(model, target).export(tmp_path / "step.so", name="train")
    assert "model_weight" in (tmp_path / "step.h").read_text()

    library = ctypes.CDLL(str(tmp_path / "step.so"))
    weight, bias, loss = np.empty((3, 2), "f"), np.empty(2, "f"), np.empty((), "f")
    assert library.train_init((ctypes.c_void_p * 2)(weight.ctypes.data, bias.ctypes.data)) == 0
    assert library.train(weight.ctypes, bias.ctypes, target.ctypes, loss.ctypes, None) == 0
    assert_same((weight, bias, loss), step(model, target))


def test_equal_static_values_that_compute_differently_compile_apart():
    scale = topos.interpret(lambda x, factors: x * factors[0], static=1)
    x = np.ones(2, np.int32)
    assert scale(x, (1,)).dtype == np.int32
    assert scale(x, (1.0,)).dtype == np.float32
    assert not np.signbit(scale(x, (0.0,))).any()
    assert np.signbit(scale(x, (-0.0,))).all()
    scale(x, (1,))
    assert scale.cache_size() == 4


def test_an_interpreted_function_can_be_lowered():
    assert "topos.neg" in topos.interpret(topos.negative).lower(np.ones(2)).mlir
