"""Ranks that disagree, fail or end early, under plain `mpirun`."""

import subprocess
import sys
import textwrap

import pytest

from support.package import mpirun

PRELUDE = """
import sys, numpy as np, topos
from mpi4py import MPI
from topos import distributed
from topos._src.interop import distributed as internals
rank, x = distributed.rank(), np.ones(2)
"""


def launch(script, *options):
    """mpirun ends a job that hangs, and says that it timed out."""
    program = [sys.executable, *options, "-c", PRELUDE + textwrap.dedent(script)]
    done = subprocess.run(
        [*mpirun(2), "--timeout", "120", *program], capture_output=True, text=True
    )
    assert "time limit" not in done.stdout + done.stderr
    return done


def test_calls_that_differ_raise_on_every_rank_and_large_arrays_go_in_pieces():
    done = launch("""
        import collections, pytest

        def refused(message, *calls):
            with pytest.raises(ValueError, match=message):
                calls[rank]()

        ordered = collections.OrderedDict
        for exchange in (distributed.average, distributed.broadcast):
            for message, *trees in [
                (r"0 has tree\\['a'\\].* 1 has tree\\['m'\\]", dict(a=x, m=x), dict(z=x, m=x)),
                ("differ", ordered(a=x, b=x), ordered(b=x, a=x)),
                ("differ", {"a.b": x}, {"a": {"b": x}}),
                ("differ", {1: x}, {"1": x}),
                ("as list where .* as tuple", [x], (x,)),
                ("nothing more", [x], [x, None]),
                ("float64 .* float32", x, x.astype("f")),
            ]:
                refused(message, *[lambda: exchange(trees[rank])] * 2)
            refused("bucket_bytes=8", lambda: exchange(x), lambda: exchange(x, bucket_bytes=8))
        for root in (rank, 5 * rank):
            refused("from rank 0 where", *[lambda: distributed.broadcast(x, root)] * 2)
        refused("no rank 2", *[lambda: distributed.broadcast(x, 2)] * 2)
        refused("an average", lambda: distributed.average(x), lambda: distributed.broadcast(x))
        with pytest.raises([ValueError, TypeError][rank], match="not str"):
            distributed.average([x, "text"][rank])

        # Neither the order of a dict's keys nor a module's constants matter.
        assert distributed.average([dict(a=1.0, b=3.0), dict(b=5.0, a=3.0)][rank]) == dict(a=2, b=4)
        layer = topos.nn.Linear(2, 2, rank)
        layer.hook = object()
        distributed.broadcast(layer)

        internals._MESSAGE_BYTES = 24
        ramp = np.arange(101)
        for dtype in (np.float64, topos.bfloat16):
            tree = [(2 * rank * ramp).astype(dtype), np.ones(0, np.float32)]
            assert distributed.average(tree)[0].tolist() == ramp.tolist()
            assert distributed.broadcast(tree, 1)[0].tolist() == (2 * ramp).tolist()

        # The ranks may end at different times, and in different ways.
        if rank == 1:
            MPI.Finalize()
    """)
    assert done.returncode == 0, done.stderr


def test_an_exception_ends_ranks_that_wait_for_anything():
    done = launch("""
        if rank == 1:
            print("last words", end="")
            raise KeyError("the cause")
        MPI.COMM_WORLD.Barrier()
    """)
    assert done.returncode != 0
    assert "KeyError: 'the cause'" in done.stderr and "last words" in done.stdout


@pytest.mark.parametrize("end", ["sys.exit(3)", "MPI.Finalize()"])
def test_an_early_end_raises_on_the_other_ranks(end):
    done = launch(f"""
        if rank == 1:
            {end}
        else:
            try:
                distributed.average(x)
            except RuntimeError:
                distributed.broadcast(x)
    """)
    assert done.returncode != 0
    assert done.stderr.count("RuntimeError: rank 1 has ended") == 2


def test_an_exit_in_the_middle_of_an_exchange_ends_the_job():
    done = launch("""
        if rank == 1:
            internals._messages = lambda fused: sys.exit()
        distributed.average(x)
    """)
    assert done.returncode != 0 and "rank 1 has ended in the middle" in done.stderr


def test_a_failing_exit_under_mpi4py_s_runner_ends_ranks_that_wait_for_anything():
    assert (
        launch("sys.exit(3) if rank else MPI.COMM_WORLD.Barrier()", "-m", "mpi4py").returncode == 3
    )
