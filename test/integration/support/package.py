"""Checks functions of the Python package against plain NumPy ones."""

import os
import sys
import textwrap

import numpy as np
import optree

import topos
from support import command


def normal(*shape, seed=0, dtype=np.float64):
    return np.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape), dtype)


def assert_close(actual, expected, tolerance=1e-11):
    """Compares two trees, shapes included."""
    pairs = zip(topos.tree.leaves(actual), topos.tree.leaves(expected), strict=True)
    for found, wanted in pairs:
        assert np.shape(found) == np.shape(wanted)
        found, wanted = np.asarray(found, np.float64), np.asarray(wanted, np.float64)
        np.testing.assert_allclose(found, wanted, rtol=tolerance, atol=tolerance)


def assert_same(actual, expected):
    """Compares two trees exactly, types included."""
    for found, wanted in zip(topos.tree.leaves(actual), topos.tree.leaves(expected), strict=True):
        np.testing.assert_array_equal(np.asarray(found), np.asarray(wanted), strict=True)


def dot(lhs, rhs):
    return sum(np.sum(a * b) for a, b in zip(*map(optree.tree_leaves, (lhs, rhs)), strict=True))


def check(function, reference, *args):
    """Checks `function` of f64 arrays, interpreted and compiled.

    Its value must be that of `reference`, and both its derivatives must match the central
    difference of `reference` along a random direction.
    """
    expected = reference(*args)
    tangents = tuple(normal(*arg.shape, seed=100 + i) for i, arg in enumerate(args))
    seed = optree.tree_map(lambda y: normal(*np.shape(y), seed=99), expected)
    step = 1e-6
    ahead, behind = (
        reference(*(arg + h * t for arg, t in zip(args, tangents, strict=True)))
        for h in (step, -step)
    )
    slope = optree.tree_map(lambda a, b: (a - b) / (2 * step), ahead, behind)

    def everything(args, tangents, seed):
        value, pullback = topos.vjp(function, *args)
        return value, topos.jvp(function, args, tangents)[1], pullback(seed)

    for engine in (topos.interpret, topos.jit):
        value, forward, backward = engine(everything)(args, tangents, seed)
        assert_close(value, expected)
        assert_close(forward, slope, 1e-6)
        assert_close(dot(backward, tangents), dot(seed, forward), 1e-9)


def check_exactly(function, reference, *args):
    """For functions without a derivative: the values, on plain arrays and compiled."""
    expected = reference(*args)
    for found in (topos.interpret(function)(*args), topos.jit(function)(*args)):
        assert found.shape == np.shape(expected)
        np.testing.assert_array_equal(found, expected)


def run_python(source, *launcher, **options):
    """Runs a script in a process of its own, and returns what it printed."""
    return command(*launcher, sys.executable, "-c", textwrap.dedent(source), **options)


def mpirun(ranks):
    """The start of a command that runs ranks on this machine, over shared memory alone."""
    words = ["mpirun", "--oversubscribe", "--bind-to", "none", "--mca", "btl", "self,vader"]
    return [*words, *(["--allow-run-as-root"] if os.geteuid() == 0 else []), "-n", str(ranks)]
