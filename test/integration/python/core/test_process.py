"""Signals, exits, forks and limits, each in a process of its own."""

import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import topos

# An alarm ends a process that hangs. A timer of CPU time stands in for Ctrl-C, so that it comes
# in the midst of the work however busy the machine is.
PRELUDE = """
import os, resource, signal, sys, threading, time
import numpy as np, topos

signal.alarm(100)
signal.signal(signal.SIGVTALRM, signal.default_int_handler)

def interrupt(f, *args, after=0.1):
    signal.setitimer(signal.ITIMER_VIRTUAL, after)
    try:
        f(*args)
    except KeyboardInterrupt:
        return
    raise AssertionError("it ran to its end")

def repeat(step, x, length):
    return topos.scan(lambda h, _: (step(h), None), x, length=length)[0]

def deep(x, depth):
    for i in range(depth):
        x = topos.tanh(x @ topos.concatenate([x.T] * (i + 2), 1))[:, i : i + 8]
    return x

def limit_memory(spare):
    size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (size + (spare << 20), resource.RLIM_INFINITY))

def in_child(work):
    if (child := os.fork()) == 0:
        signal.alarm(100)
        os._exit(int(work()))
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

def keep_busy(work):
    began = threading.Event()

    def repeat_forever():
        while True:
            work()
            began.set()

    threading.Thread(target=repeat_forever, daemon=True).start()
    began.wait()

square = np.eye(8, dtype="f4")
"""


def run(code, **env):
    done = subprocess.run(
        [sys.executable, "-c", PRELUDE + textwrap.dedent(code)],
        capture_output=True,
        text=True,
        env=os.environ | env,
        check=False,
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stderr


def test_an_interrupt_stops_compiled_loops_and_spares_what_is_donated():
    run("""
        for step, x in [(lambda h: h + 1, np.zeros((), "f4")), (lambda h: h @ h + 1, square * 0)]:
            f = topos.jit(lambda x, y: (repeat(step, x, 10**15), y + 1), donate=(0, 1))
            y = np.zeros(3)
            for _ in range(2):
                interrupt(f, x, y, after=0.3)
                assert not x.any() and not y.any()

        count = topos.load('''func.func @main(%n: i64) -> i64 {
          %zero = arith.constant 0 : i64
          %one = arith.constant 1 : i64
          %last = scf.while (%i = %zero) : (i64) -> i64 {
            %differs = arith.cmpi ne, %i, %n : i64
            scf.condition(%differs) %i : i64
          } do {
          ^bb0(%i: i64):
            %next = arith.addi %i, %one : i64
            scf.yield %next : i64
          }
          return %last : i64
        }''')
        assert count(5) == 5
        interrupt(count, -1)
        assert count(10**7) == 10**7

        # A handler that does not raise lets the call go on, and may call the function itself.
        seen = []
        signal.signal(signal.SIGVTALRM, lambda *_: seen.append(count(7)))
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.01)
        assert count(10**9) == 10**9 and seen == [7]
    """)


def test_an_interrupt_stops_one_huge_kernel():
    run("""
        f = topos.jit(lambda x: topos.tanh(x[:, None] * x).sum(1))
        interrupt(f, np.ones(3_000_000, "f4"), after=0.3)
    """)


def test_a_long_loop_updates_what_is_donated():
    def step(x):
        return topos.scan(lambda h, _: (h + 1, None), x, length=400_000)[0]

    x = np.arange(4096, dtype=np.int32)
    assert topos.jit(step, donate=0)(x) is x
    np.testing.assert_array_equal(x, np.arange(4096) + 400_000)


def test_an_interrupt_stops_the_interpreter():
    run("""
        interrupt(topos.interpret(lambda x: repeat(lambda h: h + 1, x, 10**15)), square)
        batch = np.ones((4000, 4000), "f4")
        interrupt(topos.interpret(lambda x: x @ x @ x @ x @ x @ x @ x @ x), batch)
        taped = topos.Tape().parameter(batch)
        interrupt(lambda: (taped @ taped @ taped @ taped).value)
        assert topos.interpret(lambda x: x + 1)(square)[0, 0] == 2
    """)


@pytest.mark.parametrize("limit", ["", "limit_memory(2000)"])
def test_an_interrupt_stops_a_compile(limit):
    run(f"""
        {limit}
        program = topos.jit(lambda x: deep(x, 12)).lower(square)._program
        threading.Timer(0.02, signal.raise_signal, [signal.SIGVTALRM]).start()
        interrupt(program.compile, False, 1, "native", [], after=0)
        compiled = program.compile(False, 1, "native", [])
        np.testing.assert_allclose(compiled([square]), program.interpret([square]), atol=1e-5)
    """)


@pytest.mark.parametrize(
    "work",
    [
        "f(x), f(x.T)",
        "topos.interpret(lambda x: x @ x)(x)",
        "topos.jit(lambda x: deep(x, 3))(square)",
    ],
)
def test_forks_and_the_exit_beside_a_busy_thread(work):
    run(f"""
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        x = np.ones((300, 300), "f4")
        f = topos.jit(lambda x: x @ x)
        keep_busy(lambda: ({work}))
        for _ in range(2):
            assert in_child(lambda: f(x)[0, 0] == 300) == 1
    """)


@pytest.mark.parametrize(
    "work", ["f(x.T)", "f(x[:2, :2])", "topos.jit(lambda x: deep(x, 3)).lower(square)"]
)
def test_the_exit_beside_a_thread_that_keeps_taking_the_gil(work):
    run(f"""
        x = np.ones((600, 600), "f4")
        f = topos.jit(lambda x: x[0])
        keep_busy(lambda: ({work}))
        time.sleep(0.05)
    """)


def test_a_fork_while_the_same_function_is_interpreted():
    run("""
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        f = topos.jit(lambda x: repeat(lambda h: h + 1, x, 10**15)).lower(square)
        threading.Thread(target=f._program.interpret, args=([square],), daemon=True).start()
        time.sleep(0.1)
        assert in_child(lambda: "scf.for" in f.mlir) == 1
    """)


def test_a_compile_without_memory_raises_and_leaves_the_cache_sound(tmp_path):
    run(
        """
        f = topos.jit(lambda x: deep(x, 3))
        expected = topos.interpret(lambda x: deep(x, 3))(square)

        def attempt(spare):
            limit_memory(spare)
            try:
                return np.allclose(f(square), expected, atol=1e-5)
            except MemoryError:
                return 2

        outcomes = [in_child(lambda: attempt(spare)) for spare in (0, 1, 2, 5, 7, 10, 20, 200)]
        assert set(outcomes) == {1, 2} and outcomes[-1] == 1, outcomes
        np.testing.assert_allclose(f(square), expected, atol=1e-5)
        """,
        TOPOS_CACHE_DIR=str(tmp_path),
        TOPOS_CACHE_SIZE="",
    )


def test_storage_that_cannot_be_had_is_a_memory_error():
    run("""
        def temporary(x):
            y = topos.tanh(x[:, None] * x)
            return (y @ y).sum()

        sized_at_run_time = topos.load('''func.func @main(%n: index, %x: f32) -> tensor<?xf32> {
          %t = tensor.splat %x[%n] : tensor<?xf32>
          return %t : tensor<?xf32>
        }''')
        limit_memory(2000)
        x = np.ones(10**5, "f4")
        for engine in (topos.jit, topos.interpret):
            for f in (temporary, lambda x: x[:, None] * x):
                np.testing.assert_raises(MemoryError, engine(f), x)
        np.testing.assert_raises(MemoryError, sized_at_run_time, 10**10, 1.0)
    """)


@pytest.mark.parametrize(
    "pin",
    [
        "threading.Thread(target=threading.Event().wait, daemon=True).start();"
        "os.sched_setaffinity(0, {min(cpus)})",
        "os.environ['OMP_PROC_BIND'] = 'true'; import ctypes; ctypes.CDLL('libgomp.so.1')",
    ],
    ids=["user", "OpenMP"],
)
def test_the_pool_follows_the_process_and_not_a_pinned_thread(pin):
    run(
        f"""
        cpus = os.sched_getaffinity(0)
        {pin}
        assert len(os.sched_getaffinity(0)) == 1
        f = topos.jit(lambda x: x @ x, threads=3)
        f(np.ones((512, 512), "f4"))
        masks = [os.sched_getaffinity(int(id)) for id in os.listdir("/proc/self/task")[-2:]]
        assert masks == [cpus, cpus], masks
        """
    )


@pytest.mark.parametrize("view", [np.transpose, np.flip, lambda a: a[::2, ::2]])
def test_a_donated_array_that_another_argument_views_is_left_alone(view):
    a = np.zeros((3, 3))
    updated, _ = topos.jit(lambda x, y: (x + 1, y.sum()), donate=0)(a, view(a))
    assert updated.all() and not a.any()


@pytest.mark.parametrize("engine", [topos.jit, topos.interpret])
def test_any_byte_but_zero_is_true(engine):
    raw = np.uint8([0, 1, 2, 128, 255, 0])
    flags = raw.view(bool)
    results = engine(lambda b: (b.astype("f4"), topos.where(b, 1.0, 0.0), ~~b))(flags)
    for result in results:
        assert result.tolist() == [0, 1, 1, 1, 1, 0]
    assert raw.tolist() == [0, 1, 2, 128, 255, 0]
