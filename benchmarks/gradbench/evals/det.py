"""A determinant by expansion into minors. As the eval intends, equal minors are not shared.

The recursion has four stages, by the order of the minors. The first two copy each minor, so that
the last two can work on many side by side.
"""

import itertools
import math

import numpy as np

from gradbench.engines import Array, Engine, Tree
from gradbench.task import Json, Task, floats

FUNCTIONS = ("primal", "gradient")
# Minors of this order take turns, since all that one leads to fits in cache.
IN_TURN = 8
# Below this order a minor is not copied, but named by its columns.
COPIED = 6
# Up to this order it is one formula. In a larger one, a compiler would merge the equal minors.
SPELLED_OUT = 3


def alternate(e: Engine, n: int) -> Array:
    return e.xp.asarray((-1.0) ** np.arange(n))[:, None]


def copy_minors(e: Engine, factors: Array, matrices: Array, order: int) -> Tree:
    """Rewrites a sum of factors times determinants as one with matrices of at most `order`.

    The matrices are [row, column, term].
    """
    while (n := len(matrices)) > order:
        factors = (alternate(e, n) * matrices[0] * factors).ravel()
        # Column i of the minor that lacks column j.
        i, j = np.ogrid[: n - 1, :n]
        matrices = matrices[1:, i + (i >= j)].reshape(n - 1, n - 1, -1)
    return factors, matrices


def spell_out(rows: list[list[Array]]) -> Array:
    (total, *others), *below = rows
    if not below:
        return total
    total = total * spell_out([row[1:] for row in below])
    for j, entry in enumerate(others, 1):
        term = entry * spell_out([row[:j] + row[j + 1 :] for row in below])
        total = total - term if j % 2 else total + term
    return total


def expand(e: Engine, matrices: Array) -> Array:
    """The determinants of [row, column, term]."""
    n, rows = len(matrices), list(matrices)
    # In this order, those that remove the same columns first lie together.
    permutations = np.array(list(itertools.permutations(range(n))))

    def look_up(row: int, column: int, order: int) -> Array:
        """An entry of each minor of `order`."""
        return rows[row][permutations[:: math.factorial(order), column]]

    smallest = min(n, SPELLED_OUT)
    last = range(n - smallest, n)
    minors = spell_out([[look_up(row, column, smallest) for column in last] for row in last])
    for order in range(smallest + 1, n + 1):
        terms = look_up(n - order, n - order, order - 1) * minors
        minors = (alternate(e, order) * terms.reshape(-1, order, terms.shape[1])).sum(1)
    return minors[0]


def prepare(e: Engine, function: str, given: Json) -> Task:
    xp, n = e.xp, given["ell"]

    @e.checkpoint
    def finish(factor: Array, matrix: Array) -> Array:
        factors, matrices = copy_minors(e, factor[None], matrix[:, :, None], COPIED)
        return (factors * expand(e, matrices)).sum()

    def primal(entries: Array) -> Array:
        one = xp.ones_like(entries[:1])
        factors, matrices = copy_minors(e, one, entries.reshape(n, n, 1), IN_TURN)
        terms = (factors, xp.moveaxis(matrices, 2, 0))
        return e.scan(lambda _, term: (None, finish(*term)), None, terms)[1].sum()

    return Task(primal if function == "primal" else e.grad(primal), (floats(given["A"]),))


def draw(rng: np.random.Generator, ell: int) -> Json:
    return {"A": rng.random(ell * ell).tolist(), "ell": ell}
