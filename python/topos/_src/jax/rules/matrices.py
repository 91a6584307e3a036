"""Factorizations, and the solves that use them."""

from typing import Any

import jax
import jax.numpy as jnp

from topos._src.core.host import I32
from topos._src.core.tracer import Array, Tracer
from topos._src.core.tracing import current, lift, record
from topos._src.jax.translate import rule, translate_function
from topos._src.numpy import linalg
from topos._src.numpy.promotion import widen

rule("cholesky")(lambda aval, a: linalg.cholesky(a, symmetrize_input=False))


@rule("triangular_solve")
def _substitute(
    aval: Any,
    a: Tracer,
    b: Tracer,
    *,
    left_side: bool,
    lower: bool,
    transpose_a: bool,
    conjugate_a: bool,
    unit_diagonal: bool,
) -> Array:
    if left_side:
        return linalg.solve_triangular(a, b, int(transpose_a), lower, unit_diagonal)
    return linalg.solve_triangular(a, b.mT, int(not transpose_a), lower, unit_diagonal).mT


def _find_swaps(order: Any) -> Any:
    """LAPACK's pivots: the row that each step exchanges its own with, to arrive at `order`."""

    def swap(rows: Any, step: Any) -> tuple[Any, Any]:
        other = jax.lax.argmax(rows == order[step], 0, I32)
        return rows.at[other].set(rows[step]).at[step].set(order[step]), other

    steps = jnp.arange(len(order), dtype=I32)
    return jax.lax.scan(swap, steps, steps)[1]


@rule("lu")
def _lu(avals: Any, a: Tracer) -> list[Any]:
    if a.shape[-1] != a.shape[-2]:
        raise NotImplementedError("a matrix that is not square")
    factors = record("lu", widen(a))
    order = current().sibling(factors, 1)
    return [
        factors,
        lambda: translate_function(jnp.vectorize(_find_swaps, signature="(n)->(n)"), order)[0],
        order,
    ]


@rule("lu_pivots_to_permutation")
def _apply_swaps(aval: Any, pivots: Tracer, *, permutation_size: int) -> Tracer:
    def permute(pivots: Any) -> Any:
        def swap(step: Any, rows: Any) -> Any:
            return rows.at[step].set(rows[pivots[step]]).at[pivots[step]].set(rows[step])

        return jax.lax.fori_loop(0, len(pivots), swap, jnp.arange(permutation_size, dtype=I32))

    return translate_function(jnp.vectorize(permute, signature="(k)->(n)"), pivots)[0]


@rule("eigh")
def _eigh(avals: Any, a: Tracer, *, lower: bool, sort_eigenvalues: bool) -> Any:
    return linalg.eigh(a, "L" if lower else "U", symmetrize_input=False)[::-1]


@rule("qr")
def _qr(avals: Any, a: Tracer, *, full_matrices: bool, pivoting: bool) -> Any:
    if pivoting:
        raise NotImplementedError("pivoting")
    return list(map(lift, linalg.qr(a, "complete" if full_matrices else "reduced")))
