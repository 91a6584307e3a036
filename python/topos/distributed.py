"""Data-parallel training over MPI. It needs the extra `mpi`, and runs under `mpirun`.

Every rank must make the same calls, outside `jit`, with trees of one structure.
"""

import zlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from topos import _trees
from topos._host import HostArray, Scalar, describe, is_float, to_host, widened
from topos._trees import Tree

try:
    from mpi4py import MPI
except ImportError as error:
    raise ImportError(
        "topos.distributed needs mpi4py and an MPI library: install the extra `topos-mlir[mpi]`"
    ) from error

__all__ = ["average", "broadcast", "rank", "shard", "size"]

_BUCKET_BYTES = 16 * 2**20


def rank() -> int:
    """The number of this process, from 0."""
    return MPI.COMM_WORLD.Get_rank()


def size() -> int:
    """How many processes there are; 1 without `mpirun`."""
    return MPI.COMM_WORLD.Get_size()


def shard(batch: Tree) -> Tree:
    """This rank's equal share of the rows of each array."""

    def share(leaf: Any) -> HostArray:
        array = to_host(leaf)
        if array.ndim == 0 or len(array) % size():
            raise ValueError(f"cannot share the rows of {array.shape} among {size()} ranks")
        return np.split(array, size())[rank()]

    return _trees.map(share, batch)


def _check_agreement(arrays: list[HostArray]) -> None:
    """Unequal messages would hang or abort the job."""
    digest = zlib.crc32(";".join(describe(array) for array in arrays).encode())
    extremes = np.array([digest, -digest], np.int64)
    MPI.COMM_WORLD.Allreduce(MPI.IN_PLACE, extremes, MPI.MAX)
    if extremes[0] != -extremes[1]:
        raise ValueError("the ranks' arrays differ in number, shape or type")


def _buckets(arrays: dict[int, HostArray], bucket_bytes: int) -> Iterator[list[int]]:
    for dtype in dict.fromkeys(array.dtype for array in arrays.values()):
        bucket: list[int] = []
        filled = 0
        for position, array in arrays.items():
            if array.dtype != dtype:
                continue
            if bucket and filled + array.nbytes > bucket_bytes:
                yield bucket
                bucket, filled = [], 0
            bucket.append(position)
            filled += array.nbytes
        yield bucket


def _exchange(
    tree: Tree,
    is_sent: Callable[[HostArray], bool],
    send: Callable[[HostArray], HostArray],
    bucket_bytes: int,
) -> Tree:
    """Joins arrays of one type into buckets, so that many small ones cost one message."""
    leaves, structure = _trees.flatten(tree)
    arrays = [to_host(leaf) for leaf in leaves]
    _check_agreement(arrays)
    sent = {position: array for position, array in enumerate(arrays) if is_sent(array)}
    for bucket in _buckets(sent, bucket_bytes):
        fused = send(np.concatenate([arrays[position].ravel() for position in bucket]))
        ends = np.cumsum([arrays[position].size for position in bucket])
        for position, part in zip(bucket, np.split(fused, ends[:-1]), strict=True):
            array = part.reshape(arrays[position].shape)
            leaves[position] = array[()] if isinstance(leaves[position], Scalar) else array
    return structure.unflatten(leaves)


def broadcast(tree: Tree, root: int = 0, *, bucket_bytes: int = _BUCKET_BYTES) -> Tree:
    """A copy of the `tree` of rank `root`, such as its initial model and optimizer state."""
    if not 0 <= root < size():
        raise ValueError(f"there is no rank {root} among {size()}")

    def send(fused: HostArray) -> HostArray:
        MPI.COMM_WORLD.Bcast(fused.view(np.uint8), root)
        return fused

    return _exchange(tree, lambda array: True, send, bucket_bytes)


def average(tree: Tree, *, bucket_bytes: int = _BUCKET_BYTES) -> Tree:
    """The mean over all ranks of each float in `tree`, such as gradients. Integers stay."""

    def send(fused: HostArray) -> HostArray:
        total = fused.astype(widened(fused.dtype), copy=False)
        MPI.COMM_WORLD.Allreduce(MPI.IN_PLACE, total, MPI.SUM)
        total /= size()
        return total.astype(fused.dtype, copy=False)

    return _exchange(tree, lambda array: is_float(array.dtype), send, bucket_bytes)
