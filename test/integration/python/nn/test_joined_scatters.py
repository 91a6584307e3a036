"""Gradients of formulas that look up several small tables, whose scatters are one nest."""

import re

import numpy as np
import pytest

import topos
from support.package import assert_close, assert_same, normal


def multiply(tables, indices):
    a, b, c = (table[rows] for table, rows in zip(tables, indices, strict=True))
    return a * b * c


def pull_back(function):
    return lambda tables, indices, seed: topos.vjp(lambda t: function(t, indices), tables)[1](seed)


def draw(rng, rows, width, count=3, dtype=np.float64):
    heights = rng.integers(2, 7, count)
    tables = [normal(n, width, seed=seed, dtype=dtype) for seed, n in enumerate(heights)]
    return tables, [rng.integers(0, n, rows) for n in heights], normal(rows, width, dtype=dtype)


def count_scatters(function, *arguments):
    return len(re.findall(r": update ", function.lower(*arguments).explain()))


@pytest.mark.parametrize(("rows", "width"), [(120, 56), (9, 3), (3000, 67), (500, 1)])
def test_each_table_gets_its_terms(rows, width):
    tables, indices, seed = arguments = draw(np.random.default_rng(rows), rows, width)
    looked_up = [table[at] for table, at in zip(tables, indices, strict=True)]
    expected = [np.zeros_like(table) for table in tables]
    for own, (total, at) in enumerate(zip(expected, indices, strict=True)):
        np.add.at(total, at, seed * np.prod(looked_up[:own] + looked_up[own + 1 :], axis=0))
    one, five = (topos.jit(pull_back(multiply), threads=n) for n in (1, 5))
    assert_same(one(*arguments), five(*arguments))
    assert_close(one(*arguments), expected, 1e-10)
    assert count_scatters(one, *arguments) == 1
    assert re.search(r": update .*\n.*\n  tasks: 1\n", five.lower(*arguments).explain())


def test_large_tables_keep_scatters_that_threads_share():
    arguments = draw(np.random.default_rng(0), 300, 600)
    assert count_scatters(topos.jit(pull_back(multiply)), *arguments) == 3


def draw_formula(rng, count):
    """Of some lookups in each of `count` tables, and in a loop or not."""
    lookups = rng.integers(0, count, (rng.integers(2, 8), 2))
    ops = rng.choice([np.multiply, np.multiply, np.add, np.subtract], 12)
    picks, trips = rng.integers(0, 100, 12), rng.choice([0, 3])

    def once(tables, indices):
        values = [tables[table][indices[at] % len(tables[table])] for table, at in lookups]
        for op, pick in zip(ops, picks, strict=True):
            last, other = values[-1], values[pick % len(values)]
            values.append({np.multiply: last * other, np.add: last + other}.get(op, last - other))
        return values[-1]

    def repeated(tables, indices):
        shifts = np.arange(trips)
        return topos.scan(lambda _, k: (None, once(tables, [i + k for i in indices])), None, shifts)

    return (lambda *given: repeated(*given)[1].sum(0)) if trips else once


@pytest.mark.soak
def test_random_formulas_give_the_bits_of_the_interpreter(request):
    for seed in range(100 if request.config.getoption("--soak") else 8):
        rng = np.random.default_rng(seed)
        dtype = rng.choice(["float32", "float64", "bfloat16"])
        arguments = draw(rng, rng.choice([5, 64, 700]), rng.choice([1, 8, 37, 130]), 4, dtype)
        gradient = pull_back(draw_formula(rng, 4))
        if seed % 2:
            arguments[0][0].flat[0], arguments[2][::2] = np.inf, 0
        expected = topos.interpret(gradient)(*arguments)
        found = topos.jit(gradient, numerics="exact", threads=3)(*arguments)
        assert_same(*(topos.tree.map(np.float64, tree) for tree in (found, expected)))
        fast = [topos.jit(gradient, threads=n)(*arguments) for n in (1, 3)]
        assert_same(*(topos.tree.map(np.float64, tree) for tree in fast))
        if dtype == "float64":
            for ours, theirs in zip(fast[0][0], expected[0], strict=True):
                scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=1)
                assert_close(ours / scale, theirs / scale)


def test_scatters_join_if_they_read_the_same_rows_several_times():
    def weigh(tables, indices):
        return multiply(tables, indices).reshape(30, 4, 56).sum(1)

    tables, indices, _ = draw(np.random.default_rng(0), 120, 56)
    arguments = tables, indices, normal(30, 56)
    compiled = topos.jit(pull_back(weigh), numerics="exact")
    assert_same(compiled(*arguments), topos.interpret(pull_back(weigh))(*arguments))
    assert count_scatters(compiled, *arguments) == 1
