"""The functions of `topos.linalg`."""

import functools
import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from topos import _core
from topos._src.core import trees
from topos._src.core.axes import Axes, to_axes
from topos._src.core.eager import operation
from topos._src.core.extents import choose, is_at_most, is_dynamic, is_empty, larger, may_equal
from topos._src.core.names import array_functions, export_array_functions
from topos._src.core.tracer import Array, ArrayLike, Tracer
from topos._src.core.tracing import current, fit, lift, lift_fixed, record, require
from topos._src.numpy import elementwise
from topos._src.numpy.arrangements import eye, flip, tril, triu
from topos._src.numpy.ops import pad_along
from topos._src.numpy.promotion import (
    broadcast_shapes,
    cast,
    common_dtype,
    expand,
    keep_axes,
    to_float,
    widen,
)
from topos._src.numpy.shapes import concatenate, moveaxis


class EighResult(NamedTuple):
    """What `eigh` returns."""

    eigenvalues: Array
    eigenvectors: Array


class QRResult(NamedTuple):
    """What `qr` returns."""

    Q: Array
    R: Array


class SlogdetResult(NamedTuple):
    """What `slogdet` returns."""

    sign: Array
    logabsdet: Array


def _matrices(name: str, a: ArrayLike, is_square: bool = True) -> Tracer:
    a = to_float(a)
    if a.ndim < 2 or (is_square and not may_equal(*a.shape[-2:])):
        kind = "square matrices" if is_square else "matrices"
        raise np.linalg.LinAlgError(f"{name} takes {kind} in the last two axes, not {a.shape}")
    side = min(a.shape[-2:], key=is_dynamic)
    return fit(a, (*a.shape[:-2], side, side)) if is_square else a


def _compute(name: str, a: Tracer, steps: Callable[[Tracer], Any], **options: Any) -> Any:
    """Runs `steps` in at least 32 bits. With no entries, the shape decides NumPy's answer."""
    if not is_empty(a.shape):
        results = trees.leaves(steps(widen(a)))
    elif is_dynamic(*a.shape):
        raise ValueError(f"{name} cannot take {a.shape}; make its empty axes dynamic too")
    else:
        found = getattr(np.linalg, name)(np.zeros(a.shape), **options)
        results = [lift_fixed(np.asarray(x)) for x in trees.leaves(found)]
    results = [cast(x, a.dtype) for x in results]
    return results if len(results) > 1 else results[0]


def _both(op: str, a: Tracer) -> tuple[Tracer, Tracer]:
    first = record(op, a)
    return first, current().sibling(first, 1)


def _solve(
    name: str, a: Tracer, b: Tracer, is_vector: bool, steps: Callable[[Tracer, Tracer], Array]
) -> Tracer:
    dtype = common_dtype(name, [a, b], floating=True)
    a, columns = _matrices(name, cast(a, dtype)), cast(b[..., None] if is_vector else b, dtype)
    if columns.ndim < 2 or (side := choose([a.shape[-1], columns.shape[-2]])) is None:
        raise ValueError(f"{name}: a right side of {b.shape} does not fit matrices of {a.shape}")
    a = fit(a, (*a.shape[:-2], side, side))
    columns = fit(columns, (*columns.shape[:-2], side, columns.shape[-1]))
    batch = broadcast_shapes(name, a.shape[:-2], columns.shape[:-2])
    a, x = (expand(widen(m), batch + m.shape[-2:]) for m in (a, columns))
    x = cast(x if is_empty(x.shape) else lift(steps(a, x)), dtype)
    return x[..., 0] if is_vector else x


@operation
def solve(a: ArrayLike, b: ArrayLike) -> Array:
    """The `x` with `a @ x == b`, by LU with partial pivoting. A `b` of one axis is a vector."""
    b = lift(b)
    return _solve("solve", lift(a), b, b.ndim == 1, functools.partial(record, "solve"))


@operation
def solve_triangular(
    a: ArrayLike,
    b: ArrayLike,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
) -> Array:
    """`solve` for one triangle of `a`, or with `trans=1` for its transpose, as in SciPy.

    `b` holds vectors if it has one axis, or one fewer than `a`.
    """
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError(f"trans must be 0, 1, 'N' or 'T', not {trans!r}")
    a, b, is_transposed = lift(a), lift(b), trans not in (0, "N")
    substitute = functools.partial(record, "solve_lower", unit_diagonal=bool(unit_diagonal))

    def steps(a: Tracer, b: Tracer) -> Array:
        a = a.mT if is_transposed else a
        if bool(lower) != is_transposed:
            return substitute(a, b)
        return flip(substitute(flip(a, (-2, -1)), flip(b, -2)), -2)

    return _solve("solve_triangular", a, b, b.ndim in (1, a.ndim - 1), steps)


@operation
def cholesky(a: ArrayLike, *, upper: bool = False, symmetrize_input: bool = True) -> Array:
    """The lower triangular `L` with `L @ L.T == a`. It is NaN unless `a` is positive definite.

    `a` stands for `(a + a.T) / 2`, or without `symmetrize_input`, for the triangle of the result.
    """

    def steps(a: Tracer) -> Tracer:
        a = a / 2 + a.mT / 2 if symmetrize_input else a.mT if upper else a
        factor = record("cholesky", a)
        return factor.mT if upper else factor

    factor: Array = _compute("cholesky", _matrices("cholesky", a), steps)
    return factor


@operation
def inv(a: ArrayLike) -> Array:
    """The inverse. To multiply by it, `solve` is quicker and more accurate."""
    inverse: Array = _compute("inv", _matrices("inv", a), _core.inv)
    return inverse


@operation
def det(a: ArrayLike) -> Array:
    """The determinant."""
    determinant: Array = _compute("det", _matrices("det", a), _core.det)
    return determinant


@operation
def slogdet(a: ArrayLike) -> SlogdetResult:
    """The determinant's sign and the logarithm of its magnitude: 0 and -inf if it is singular."""
    return SlogdetResult(*_compute("slogdet", _matrices("slogdet", a), _core.slogdet))


@operation
def eigh(a: ArrayLike, UPLO: Literal["L", "U"] = "L", symmetrize_input: bool = True) -> EighResult:
    """The ascending eigenvalues of a symmetric matrix, and its eigenvectors as columns.

    The first of the largest entries of each vector is positive. `a` stands for `(a + a.T) / 2`,
    or without `symmetrize_input`, for its triangle `UPLO`.
    """
    if UPLO not in ("L", "U"):
        raise ValueError(f"UPLO must be 'L' or 'U', not {UPLO!r}")
    a = _matrices("eigh", a)
    if not symmetrize_input:
        a = a.mT if UPLO == "U" else a
        a = lift(tril(a)) + triu(a.mT, 1)
    return EighResult(*_compute("eigh", a, functools.partial(_both, "eigh")))


def eigvalsh(a: ArrayLike, UPLO: Literal["L", "U"] = "L", symmetrize_input: bool = True) -> Array:
    """The eigenvalues of `eigh` alone. They have a gradient even where some are equal."""
    return eigh(a, UPLO, symmetrize_input).eigenvalues


def _complete_qr(a: Tracer) -> tuple[Array, Array]:
    rows, columns = a.shape[-2:]
    q, r = _both("qr", a)
    # A column of zeros needs no reflection, but has no derivative either.
    rest = record("qr", pad_along(record("detach", a), -1, 0, rows))[..., columns:]
    # The reflections that made `q` make the rest too, which is this plus a constant.
    moved = q - eye(rows, columns, dtype=a.dtype)
    change = moved @ solve(moved[..., :columns, :].mT, moved[..., columns:, :].mT)
    nothing = elementwise.where(elementwise.isfinite(change), change - record("detach", change), 0)
    return concatenate([q, rest + nothing], -1), pad_along(r, -2, 0, rows)


@operation
def qr(a: ArrayLike, mode: Literal["reduced", "complete", "r"] = "reduced") -> Any:
    """`Q` with orthonormal columns and an upper triangular `R` with `Q @ R == a`, or just `R`."""
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"the mode must be 'reduced', 'complete' or 'r', not {mode!r}")
    a = _matrices("qr", a, is_square=False)
    rows, columns = a.shape[-2:]

    def steps(a: Tracer) -> tuple[Array, Array]:
        if is_at_most(rows, columns) and not is_at_most(columns, rows):
            q, r = _both("qr", a[..., :rows])
            return q, concatenate([r, q.mT @ a[..., rows:]], -1)
        require(columns, rows, f"qr of a dynamic {a.shape} takes no more columns than rows")
        is_complete = mode == "complete" and not is_at_most(rows, columns)
        return _complete_qr(a) if is_complete else _both("qr", a)

    result = QRResult(*_compute("qr", a, steps, mode="reduced" if mode == "r" else mode))
    return result.R if mode == "r" else result


def _singular_values(x: Tracer) -> Array:
    """They are the largest eigenvalues of [[0, x], [x.T, 0]]. Those of `x.T @ x` lose digits."""
    rows, columns = x.shape[-2:]
    corner = pad_along(pad_along(x, -2, 0, rows + columns), -1, rows, rows + columns)
    return elementwise.abs(eigvalsh(2 * corner)[..., larger(rows, columns) :])


def _vector_norm(x: Tracer, order: Any, axes: list[int]) -> Array:
    size = lift(elementwise.abs(x))
    match order:
        case None | 2:
            return elementwise.sqrt((x * x).sum(axes))
        case math.inf:
            return size.max(axes)
        case 0:
            return (x != 0).sum(axes).astype(x.dtype)
        case 1:
            return size.sum(axes)
        case str():
            raise ValueError(f"a vector has no norm of order {order!r}")
    return size.min(axes) if order == -math.inf else (size**order).sum(axes) ** (1 / order)


def _matrix_norm(x: Tracer, order: Any) -> Array:
    if order in (None, "fro"):
        return _vector_norm(x, None, [-2, -1])
    if order == "nuc":
        return _singular_values(x).sum(-1)
    if order in (2, -2):
        sizes = lift(_singular_values(x))
    elif order in (1, -1, math.inf, -math.inf):
        sizes = lift(elementwise.abs(x)).sum(-2 if abs(order) == 1 else -1)
    else:
        raise ValueError(f"a matrix has no norm of order {order!r}")
    return sizes.max(-1) if order > 0 else sizes.min(-1)


@operation
def norm(
    x: ArrayLike, ord: float | str | None = None, axis: Axes = None, keepdims: bool = False
) -> Array:
    """The norm of vectors along one axis, or of matrices along two, with NumPy's orders."""
    x = to_float(x)
    axes = to_axes(axis, x.ndim)
    if len(axes) == 1 or (axis is None and ord is None):
        result = _vector_norm(widen(x), ord, axes)
    elif len(axes) == 2:
        result = _matrix_norm(lift(moveaxis(widen(x), axes, (-2, -1))), ord)
    else:
        raise ValueError(f"a norm takes one axis or two, not {len(axes)}")
    return keep_axes(cast(lift(result), x.dtype), x, axes, keepdims)


export_array_functions(globals(), prefix="linalg.")
# NumPy's own read one triangle.
for _function in (cholesky, eigh, eigvalsh):
    array_functions[f"linalg.{_function.__name__}"] = functools.partial(
        _function, symmetrize_input=False
    )
