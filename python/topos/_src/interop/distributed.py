"""Sends trees of arrays between the ranks of an MPI job."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from topos._src.core import trees
from topos._src.core.host import HostArray, Scalar, describe, is_float, to_host, widened
from topos._src.core.trees import Structure, Tree
from topos._src.interop.ranks import MPI, world

__all__ = ["average", "broadcast", "rank", "shard", "size"]

_BUCKET_BYTES = 16 * 2**20
# Before version 4, MPI counts a message's elements in a 32-bit int.
_MESSAGE_BYTES = 2**28


def rank() -> int:
    """The number of this process, from 0."""
    return world().rank


def size() -> int:
    """How many processes there are; 1 without `mpirun`."""
    return world().size


def shard(batch: Tree) -> Tree:
    """This rank's equal share of the rows of each array."""

    def share(leaf: Any) -> HostArray:
        array = to_host(leaf)
        if array.ndim == 0 or len(array) % size():
            raise ValueError(f"cannot share the rows of {array.shape} among {size()} ranks")
        return np.split(array, size())[rank()]

    return trees.map(share, batch)


def _nodes(structure: Structure, path: str) -> Iterator[tuple[str, str | None]]:
    """The path of each node and its type, which is None for a leaf."""
    yield path, None if structure.type is None else structure.type.__qualname__
    for entry, child in zip(structure.entries(), structure.children(), strict=True):
        yield from _nodes(child, f"{path}[{entry!r}]")


@functools.lru_cache(maxsize=16)
def _outline(structure: Structure) -> tuple[tuple[str, str | None], ...]:
    return tuple(_nodes(structure, "tree"))


def _describe_tree(structure: Structure, arrays: list[HostArray]) -> list[str]:
    leaves = iter(arrays)
    return [f"{path} as {kind or describe(next(leaves))}" for path, kind in _outline(structure)]


def _messages(fused: HostArray) -> Iterator[HostArray]:
    length = _MESSAGE_BYTES // fused.itemsize
    return (fused[start : start + length] for start in range(0, fused.size, length))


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
    call: str,
    tree: Tree,
    is_sent: Callable[[HostArray], bool],
    send: Callable[[HostArray], HostArray],
    bucket_bytes: int,
) -> Tree:
    """Joins arrays of one type into buckets, so that many small ones cost one message."""
    try:
        leaves, structure = trees.flatten(tree)
        arrays = [to_host(leaf) for leaf in leaves]
    except Exception as error:
        # The other ranks are waiting to hear from this one.
        with contextlib.suppress(ValueError):
            world().agree([f"the error {error!r}"])
        raise
    sent = {position: array for position, array in enumerate(arrays) if is_sent(array)}
    description = [call, f"bucket_bytes={bucket_bytes}", *_describe_tree(structure, arrays)]
    with world().exchange(description):
        for bucket in _buckets(sent, bucket_bytes):
            fused = send(np.concatenate([arrays[position].ravel() for position in bucket]))
            ends = np.cumsum([arrays[position].size for position in bucket])
            for position, part in zip(bucket, np.split(fused, ends[:-1]), strict=True):
                array = part.reshape(arrays[position].shape)
                leaves[position] = array[()] if isinstance(leaves[position], Scalar) else array
    return structure.unflatten(leaves)


def broadcast(tree: Tree, root: int = 0, *, bucket_bytes: int = _BUCKET_BYTES) -> Tree:
    """A copy of the `tree` of rank `root`, such as its initial model and optimizer state."""
    call = f"a broadcast from rank {root}"
    if not 0 <= root < size():
        world().agree([call])
        raise ValueError(f"there is no rank {root} among {size()}")

    def send(fused: HostArray) -> HostArray:
        for message in _messages(fused.view(np.uint8)):
            world().communicator.Bcast(message, root)
        return fused

    return _exchange(call, tree, lambda array: True, send, bucket_bytes)


def average(tree: Tree, *, bucket_bytes: int = _BUCKET_BYTES) -> Tree:
    """The mean over all ranks of each float in `tree`, such as gradients. Integers stay."""

    def send(fused: HostArray) -> HostArray:
        total = fused.astype(widened(fused.dtype), copy=False)
        for message in _messages(total):
            world().communicator.Allreduce(MPI.IN_PLACE, message, MPI.SUM)
        total /= size()
        return total.astype(fused.dtype, copy=False)

    return _exchange("an average", tree, lambda array: is_float(array.dtype), send, bucket_bytes)
