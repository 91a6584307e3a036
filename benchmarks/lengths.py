"""The workloads whose batches vary in size: which axes do, and an epoch of many lengths."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import models
import numpy as np
import workloads
from numpy.typing import NDArray
from workloads import Workload

# For each array of a batch, the names of its leading axes that vary.
Axes = tuple[tuple[str | None, ...], ...]

AXES: dict[str, Axes] = {
    "mlp": (("batch",), ("batch",)),
    "cnn": (("batch",), ("batch",)),
    "gpt": (("batch", "length"), ("batch", "length")),
    "lstm": (("length", "batch"), ("batch",)),
    "minilm": (("batch", "length"), ("batch", None, None, "length"), ("batch",)),
}
USUAL = {name: (workloads.SUITE | models.SUITE)[name] for name in AXES}
AWKWARD: dict[str, Callable[[], Workload]] = {
    "mlp": functools.partial(workloads.mlp, 37),
    "cnn": functools.partial(workloads.cnn, 37),
    "gpt": functools.partial(workloads.gpt, 37, 101),
    "lstm": functools.partial(workloads.lstm, 37, length=101),
    "minilm": functools.partial(models.minilm, 37, 101),
}

# Each has a length of 128, the last of `LENGTHS`.
SEQUENCES: dict[str, Callable[[], Workload]] = {
    "gpt": workloads.gpt,
    "lstm": functools.partial(workloads.lstm, length=128),
    "minilm": models.minilm,
}
LENGTHS = range(30, 130, 2)
BUCKETS = (32, 64, 96, 128)


def shorten(x: NDArray[Any], names: tuple[str | None, ...], length: int) -> NDArray[Any]:
    return x.take(range(length), names.index("length")) if "length" in names else x


def make_epoch(name: str, is_padded: bool) -> Workload:
    """A batch of each length, in a random order. Padding costs no mask here, as it really would."""
    workload = SEQUENCES[name]()
    lengths = np.random.default_rng(0).permutation(LENGTHS)
    if is_padded:
        lengths = np.take(BUCKETS, np.searchsorted(BUCKETS, lengths))
    first, *others = (
        tuple(shorten(*pair, length) for pair in zip(workload.batch, AXES[name], strict=True))
        for length in lengths
    )
    return dataclasses.replace(workload, batch=first, later_batches=others)
