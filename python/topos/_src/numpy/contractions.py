"""Matrix products, and Einstein summation in terms of them."""

import math
import string
from collections import Counter

import numpy as np

from topos._src.core.eager import operation
from topos._src.core.extents import choose, estimate, is_dynamic, may_equal
from topos._src.core.host import is_float
from topos._src.core.names import export_array_functions
from topos._src.core.tracer import Array, ArrayLike, Tracer
from topos._src.core.tracing import fit, lift, record
from topos._src.numpy.arrangements import diagonal
from topos._src.numpy.elementwise import multiply
from topos._src.numpy.promotion import (
    broadcast_extents,
    broadcast_shapes,
    cast,
    common_dtype,
    expand,
    permuted,
    reshaped,
)
from topos._src.numpy.shapes import moveaxis


def _product(a: Tracer, b: Tracer) -> Tracer:
    if is_float(a.dtype):
        return record("matmul", a, b)
    return cast((a[..., None] * b[..., None, :, :]).sum(-2), a.dtype)


@operation
def matmul(a: ArrayLike, b: ArrayLike) -> Array:
    """`a @ b`, with NumPy's rules for vectors and batch axes."""
    a, b = lift(a), lift(b)
    mismatch = ValueError(f"matmul: cannot multiply {a.shape} by {b.shape}")
    inner = max(b.ndim - 2, 0)
    if not a.shape or not b.shape or (depth := choose([a.shape[-1], b.shape[inner]])) is None:
        raise mismatch
    a, b = fit(a, (*a.shape[:-1], depth)), fit(b, (*b.shape[:inner], depth, *b.shape[inner + 1 :]))
    dtype = common_dtype("matmul", [a, b])
    a, b = cast(a, dtype), cast(b, dtype)
    if b.ndim <= 2:
        # One tall product, so that the gradient of `b` is one product too.
        rows, columns = math.prod(a.shape[:-1]), math.prod(b.shape[1:])
        product = _product(a.reshape(rows, depth), b.reshape(depth, columns))
        return reshaped(product, a.shape[:-1] + b.shape[1:])

    try:
        batch = broadcast_shapes("matmul", a.shape[:-2], b.shape[:-2])
    except ValueError:
        raise mismatch from None
    left = a if a.ndim > 1 else a[None]
    product = _product(expand(left, batch + left.shape[-2:]), expand(b, batch + b.shape[-2:]))
    return product if a.ndim > 1 else product.squeeze(-2)


@operation
def dot(a: ArrayLike, b: ArrayLike) -> Array:
    """Sums over the last axis of `a`, and the only or else the last but one of `b`."""
    if not np.ndim(a) or not np.ndim(b):
        return multiply(a, b)
    a, b = lift(a), lift(b)
    if b.ndim <= 2:
        return matmul(a, b)
    b = lift(moveaxis(b, -2, 0))
    return lift(matmul(a, b.reshape(b.shape[0], math.prod(b.shape[1:])))).reshape(
        a.shape[:-1] + b.shape[1:]
    )


@operation
def outer(a: ArrayLike, b: ArrayLike) -> Array:
    """Each entry of the flattened `a` times each of the flattened `b`."""
    return lift(a).ravel()[:, None] * lift(b).ravel()


def _parse(subscripts: str, operands: list[Tracer]) -> tuple[list[str], str]:
    """Returns a letter per axis of each operand and of the result, with `...` spelled out."""
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = inputs.split(",")
    shapes = ", ".join(str(operand.shape) for operand in operands)
    misfit = ValueError(f"einsum: {subscripts!r} does not fit the shapes {shapes}")
    if len(terms) != len(operands):
        raise misfit
    spare = "".join(letter for letter in string.ascii_letters if letter not in subscripts)
    batch = ""
    for position, (term, operand) in enumerate(zip(terms, operands, strict=True)):
        hidden = max(operand.ndim - len(term) + 3, 0) if "..." in term else 0
        batch = max(batch, spare[:hidden][::-1], key=len)
        terms[position] = term = term.replace("...", spare[:hidden][::-1], 1)
        if len(term) != operand.ndim or not set(term) <= set(string.ascii_letters):
            raise misfit

    counts = Counter("".join(terms))
    if not arrow:
        once = [letter for letter in counts if counts[letter] == 1 and letter not in batch]
        return terms, batch + "".join(sorted(once))
    output = output.replace("...", batch, 1)
    if len(set(output)) != len(output) or not set(output) <= set(counts):
        raise ValueError(f"einsum: the result in {subscripts!r} needs distinct axes of the inputs")
    return terms, output


def _arrange(x: Tracer, term: str, order: str) -> Tracer:
    return permuted(x, [term.index(letter) for letter in order])


def _without(term: str, letters: str) -> str:
    return "".join(letter for letter in term if letter not in letters)


def _take_diagonals(x: Tracer, term: str) -> tuple[Tracer, str]:
    for letter in dict.fromkeys(term):
        while term.count(letter) > 1:
            first = term.index(letter)
            second = term.index(letter, first + 1)
            if not may_equal(x.shape[first], x.shape[second]):
                raise ValueError(f"einsum: {term!r} asks for a diagonal of {x.shape}")
            others = [axis for axis in range(x.ndim) if axis not in (first, second)]
            x = permuted(x, [*others, first, second])
            if is_dynamic(*x.shape[-2:]):
                x = lift(diagonal(fit(x, (*x.shape[:-1], x.shape[-2])), 0, -2, -1))
            else:
                x = x.reshape(*x.shape[:-2], x.shape[-1] ** 2)[..., :: x.shape[-1] + 1]
            term = "".join(term[axis] for axis in others) + letter
    return x, term


def _sum_unless(x: Tracer, term: str, needed: str) -> tuple[Tracer, str]:
    unneeded = _without(term, needed)
    if unneeded:
        x = cast(x.sum([term.index(letter) for letter in unneeded]), x.dtype)
    return x, _without(term, unneeded)


def _contract(
    left: tuple[Tracer, str], right: tuple[Tracer, str], needed: str, extents: dict[str, int]
) -> tuple[Tracer, str]:
    a, a_term = _sum_unless(*left, needed + right[1])
    b, b_term = _sum_unless(*right, needed + a_term)
    rows, columns = _without(a_term, b_term), _without(b_term, a_term)
    shared = _without(a_term, rows)
    summed = _without(shared, needed)
    batch = _without(shared, summed)

    def as_matrices(x: Tracer, term: str, *groups: str) -> Tracer:
        merged = [math.prod(extents[letter] for letter in group) for group in (*batch, *groups)]
        return reshaped(_arrange(x, term, batch + "".join(groups)), merged)

    a, b = as_matrices(a, a_term, rows, summed), as_matrices(b, b_term, summed, columns)
    term = batch + rows + columns
    return reshaped(_product(a, b) if summed else a * b, [extents[letter] for letter in term]), term


@operation
def einsum(subscripts: str, *operands: ArrayLike) -> Array:
    """As NumPy's. Operands are contracted two at a time, in the order that NumPy finds best."""
    values = [lift(operand) for operand in operands]
    terms, output = _parse(subscripts, values)
    dtype = common_dtype("einsum", values)
    pending = [_take_diagonals(cast(x, dtype), term) for x, term in zip(values, terms, strict=True)]

    extents: dict[str, int] = {}
    for x, term in pending:
        for letter, extent in zip(term, x.shape, strict=True):
            if (both := broadcast_extents([extents.get(letter, 1), extent])) is None:
                shapes = " and ".join(str(value.shape) for value in values)
                raise ValueError(f"einsum: {subscripts!r} gives one axis two extents in {shapes}")
            extents[letter] = both
    pending = [(expand(x, tuple(extents[letter] for letter in term)), term) for x, term in pending]

    stand_ins = [np.broadcast_to(0.0, tuple(map(estimate, x.shape))) for x, _ in pending]
    formula = ",".join(term for _, term in pending) + "->" + output
    path, _ = np.einsum_path(formula, *stand_ins, optimize="greedy")
    for positions in path[1:]:
        chosen = [pending.pop(position) for position in sorted(positions, reverse=True)]
        result = chosen.pop()
        while chosen:
            other = chosen.pop()
            needed = output + "".join(term for _, term in pending + chosen)
            result = _contract(result, other, needed, extents)
        pending.append(result)
    return _arrange(*_sum_unless(*pending[0], output), output)


export_array_functions(globals())
