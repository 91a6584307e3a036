"""Sorts, scans and factorizations of dynamic extents, whose trips threads share."""

import numpy as np
import pytest

import topos
from embedding.host import Function


def draw(*shape):
    return np.random.default_rng(0).integers(-99, 100, shape).astype(np.float32)


def draw_squares(count, n):
    """L · Lᵀ, for an L of small integers that the factorization finds exactly."""
    lower = np.tril(draw(count, n, n) % 3, -1) + np.eye(n, dtype=np.float32)
    return lower @ lower.transpose(0, 2, 1)


def argsort(axis):
    return lambda x: topos.argsort(x, axis), lambda x: np.argsort(x, axis, kind="stable")


LINES = [(0, 3), (3, 0), (1, 1), (37, 101), (3, 5000), (700, 5)]
CASES = {
    "rows": (*argsort(1), ("b", "t"), [draw(*shape) for shape in LINES]),
    "columns": (*argsort(0), ("b", "t"), [draw(*shape) for shape in LINES]),
    "static count": (*argsort(1), (None, "t"), [draw(3, t) for t in (0, 1, 5000)]),
    "static line": (*argsort(1), ("b",), [draw(b, 30) for b in (0, 1, 700)]),
    "scan": (
        lambda x: topos.cumsum(x, 1),
        lambda x: np.cumsum(x, 1),
        ("b", "t", "d"),
        [draw(*shape) for shape in [(2, 3, 0), (2, 0, 3), (1, 1, 1), (9, 300, 130), (9, 40, 128)]],
    ),
    "cholesky": (
        lambda x: topos.linalg.cholesky(x),
        np.linalg.cholesky,
        ("b",),
        [draw_squares(b, 6) for b in (0, 1, 700)],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_any_number_of_threads_gives_numpys_values_and_allocates_nothing(
    name, tmp_path, monkeypatch
):
    ours, numpys, axes, inputs = CASES[name]
    lowered = topos.jit(ours, dynamic={"x": axes}).lower(inputs[-1])
    assert "independent parts\n  tasks: as many as the extents need" in lowered.explain()

    monkeypatch.chdir(tmp_path)
    lowered.export("f.o", name="f")
    function = Function("f.o", "f")
    for x in inputs:
        extents = [extent for extent, axis in zip(x.shape, axes, strict=False) if axis]
        for threads in (1, 3):
            (found,) = function(extents, x, threads=threads)
            np.testing.assert_array_equal(found, numpys(x))
            assert function.allocations == 0
