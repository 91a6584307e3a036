"""Keeps the ranks of an MPI job in step, so that none waits for ever on another.

Each exchange begins with a roll call. A rank that has come to its end answers every roll call
until all have, and one that fails aborts the job.
"""

import atexit
import contextlib
import functools
import hashlib
import itertools
import os
import sys
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

try:
    import mpi4py.run
    from mpi4py import MPI
except ImportError as error:
    raise ImportError(
        "topos.distributed needs mpi4py and an MPI library: install the extra `topos-mlir[mpi]`"
    ) from error

__all__ = ["MPI", "world"]

# The fields of an answer to the roll call. The ranks learn the maximum of each.
_RUNNING, _ENDED_RANK, _DIGEST, _NEGATED_DIGEST = range(4)
_NOBODY = -1


class World:
    """All ranks, on a communicator that the program's own messages do not share."""

    def __init__(self) -> None:
        self.communicator = MPI.COMM_WORLD.Dup()
        self.rank, self.size = self.communicator.Get_rank(), self.communicator.Get_size()
        self._is_midway = False
        if self.size > 1:
            self._watch_for_the_end()

    @contextlib.contextmanager
    def exchange(self, description: Sequence[str]) -> Iterator[None]:
        """Surrounds the messages that `description` stands for."""
        self._is_midway = True
        try:
            self.agree(description)
        except (RuntimeError, ValueError):
            self._is_midway = False
            raise
        yield
        self._is_midway = False

    def agree(self, description: Sequence[str]) -> None:
        """Returns once all ranks have given the same `description`, and else raises on each."""
        digest = int.from_bytes(hashlib.sha256("\n".join(description).encode()).digest()[:7])
        answers = np.array([True, _NOBODY, digest, -digest], np.int64)
        self.communicator.Iallreduce(MPI.IN_PLACE, answers, MPI.MAX).Wait()
        if answers[_ENDED_RANK] != _NOBODY:
            raise RuntimeError(
                f"rank {answers[_ENDED_RANK]} has ended, but every rank must make the same calls"
            )
        if answers[_DIGEST] != -answers[_NEGATED_DIGEST]:
            descriptions = self.communicator.allgather(description)
            raise ValueError(f"the ranks' calls differ: {_first_difference(descriptions)}")

    def _watch_for_the_end(self) -> None:
        process, print_exception = os.getpid(), sys.excepthook
        set_abort_status = mpi4py.run.set_abort_status

        def on_exception(*details: Any) -> None:
            try:
                print_exception(*details)
            finally:
                if os.getpid() == process and not MPI.Is_finalized():
                    self._abort()

        def on_exit() -> None:
            if os.getpid() == process and not MPI.Is_finalized():
                MPI.COMM_SELF.Delete_attr(key)

        # `python -m mpi4py` learns the status of a `sys.exit`, and aborts after a failure. Waiting
        # for the other ranks would keep it from that.
        def on_status(status: Any) -> None:
            if getattr(status, "code", status) not in (None, 0):
                atexit.unregister(on_exit)
            set_abort_status(status)

        # MPI.Finalize deletes this attribute first. mpi4py's own call of it comes too late for
        # Python code, hence `on_exit`.
        key = MPI.Comm.Create_keyval(delete_fn=lambda *_: self._leave())
        MPI.COMM_SELF.Set_attr(key, None)
        atexit.register(on_exit)
        sys.excepthook = on_exception
        mpi4py.run.set_abort_status = on_status

    def _leave(self) -> None:
        _flush()
        if self._is_midway:
            print(f"rank {self.rank} has ended in the middle of an exchange", file=sys.stderr)
            self._abort()
        while True:
            answers = np.array([False, self.rank, 0, 0], np.int64)
            request = self.communicator.Iallreduce(MPI.IN_PLACE, answers, MPI.MAX)
            # MPI's own wait would spin, on a core that the others may need.
            while not request.Test():
                time.sleep(0.005)
            if not answers[_RUNNING]:
                return

    def _abort(self) -> None:
        _flush()
        MPI.COMM_WORLD.Abort(1)


def _flush() -> None:
    """An abort ends each rank without Python's own flush."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()


def _first_difference(descriptions: list[Sequence[str]]) -> str:
    return next(
        f"rank 0 has {lines[0]} where rank {rank} has {line}"
        for lines in itertools.zip_longest(*descriptions, fillvalue="nothing more")
        for rank, line in enumerate(lines)
        if line != lines[0]
    )


@functools.cache
def world() -> World:
    return World()


# A rank may fail before its first exchange. A program that starts MPI itself is watched from then.
if MPI.Is_initialized() and not MPI.Is_finalized():
    world()
