"""Lookups and scatters of a dynamic number of rows: their values, and their kernels."""

import re

import numpy as np
import pytest

import topos
from support.package import assert_same

ROWS, WIDTH = 4096, 8
# From none, to too many for a sparse step, to so many that they add up in f64.
COUNTS = [0, 1, 50, ROWS // 4, ROWS // 4 + 1, ROWS, 9000]
each_mode = pytest.mark.parametrize("numerics", ["exact", "fast"])


def draw(count, rows=ROWS):
    """A table of small integers, whose sums have no rounding, and indices that repeat."""
    generator = np.random.default_rng(count)
    table = generator.integers(-3, 4, (rows, WIDTH)).astype(np.float32)
    return table, generator.integers(rows, size=count, dtype=np.int32) // 2 * 2


def add_rows(rows, indices, count=ROWS):
    total = np.zeros((count, WIDTH), np.float32)
    np.add.at(total, indices, rows)
    return total


def slope_of_squares(table, *lookups):
    return topos.grad(lambda t: sum((t[i] ** 2).sum() for i in lookups) / 2)(table)


def passes_over_the_table(compiled, *arguments):
    """How many there are on every run, which leaves out those in a loop."""
    plan = compiled.lower(*arguments).explain()
    plan = re.sub(r": loop, one trip.*?end of the loop", "", plan, flags=re.S)
    return len(re.findall(rf"\b({ROWS * WIDTH}|{ROWS}x{WIDTH})\b", plan))


@each_mode
def test_a_step_visits_only_the_rows_that_are_looked_up(numerics):
    def step(table, i, j):
        return table - 0.5 * slope_of_squares(table, i, j, np.int32([7, 8]))

    compiled = topos.jit(step, donate=0, dynamic={"i": ("n",), "j": ("m",)}, numerics=numerics)
    for count in COUNTS:
        table, i = draw(count)
        every = np.concatenate([i, i[::3], [7, 8]])
        wanted = table - 0.5 * add_rows(table[every], every)
        assert_same(compiled(table.copy(), i, i[::3].copy()), wanted)
    assert passes_over_the_table(compiled, table, i, i) == 0


@each_mode
@pytest.mark.parametrize("rate", [0.5, -1.0, np.inf])
def test_a_rate_that_changes_the_other_rows(numerics, rate):
    def step(table, i, rate):
        return table - rate * slope_of_squares(table, i)

    compiled = topos.jit(step, dynamic={"i": ("n",)}, numerics=numerics)
    for count in COUNTS:
        table, i = draw(count)
        table[1] = -0.0
        with np.errstate(invalid="ignore"):
            wanted = table - np.float32(rate) * add_rows(table[i], i)
        found = np.asarray(compiled(table, i, np.float32(rate)))
        np.testing.assert_array_equal(found, wanted)
        assert rate == np.inf or (np.signbit(found[1]) == np.signbit(wanted[1])).all()


def test_a_reduction_has_other_rows_only_if_some_are_left_out():
    def reduce(table, i):
        inverse = 1 / slope_of_squares(table, i)
        return inverse.sum(), inverse.max()

    compiled, table = topos.jit(reduce, dynamic={"i": ("n",)}), np.ones((ROWS, WIDTH), np.float32)
    for count in [*COUNTS[:-1], 2 * ROWS]:
        i = np.arange(count, dtype=np.int32) % ROWS
        with np.errstate(divide="ignore"):
            inverse = 1 / add_rows(table[i], i)
        assert_same(compiled(table, i), (inverse.sum(), inverse.max()))
    assert passes_over_the_table(compiled, table, i) == 0


@each_mode
@pytest.mark.parametrize("nodes", [None, "n"])
def test_rows_go_from_a_lookup_straight_into_a_scatter(numerics, nodes):
    def send(x, source, target):
        return topos.zeros_like(x).at[target].add(x[source])

    dynamic = {"x": (nodes,), "source": ("e",), "target": ("e",)}
    compiled = topos.jit(send, dynamic=dynamic, numerics=numerics)
    for count in COUNTS:
        x, source = draw(count, rows=700)
        target = source[::-1] + 1
        assert_same(compiled(x, source, target), add_rows(x[source], target, len(x)))
    plan = compiled.lower(x, source, target).explain()
    assert f"update {WIDTH}x?" in plan
    assert f"map ?x{WIDTH}" not in plan
