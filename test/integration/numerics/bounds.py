"""Encloses every result that the `fast` mode may give, by interval arithmetic in NumPy.

The intervals widen only where that mode is allowed to differ: by the worst error of a sum in any
order, by 6 ULP for vector math, and by the rounding that a 16-bit float may skip. So a program's
tolerance follows from its own conditioning, and holds across comparisons and cancellation.
"""

import functools
import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from numerics import reference
from numerics.ir import Array, Function, Statement, dtype_of, is_float, shape_of
from numerics.ops import Kind, evaluate_wide, look_up
from numerics.reference import widen

# The mode's 6, and 2 for the error of NumPy's own f64 functions.
MATH_ULPS = 8

# What loops and their derivatives count with.
SCALAR_OPS: dict[str, Callable[..., Array]] = {
    "arith.addi": np.add,
    "arith.subi": np.subtract,
    "arith.muli": np.multiply,
    "arith.divui": np.floor_divide,
    "arith.maxsi": np.maximum,
    "arith.minsi": np.minimum,
    "arith.minui": np.minimum,
    "math.sqrt": np.sqrt,
    **dict.fromkeys(
        ["arith.index_cast", "arith.sitofp", "arith.fptosi", "tensor.extract"], np.copy
    ),
}


@dataclass
class Bounds:
    """Per element: a range, or NaN at both ends for a NaN, or all of the type for anything.

    Where nothing is in doubt, both ends are one array, which spares most of the work."""

    low: Array
    high: Array

    @staticmethod
    def point(x: Array) -> "Bounds":
        x = widen(x)
        return Bounds(x, x)

    @staticmethod
    def hull(candidates: Sequence[Array]) -> "Bounds":
        if len(candidates) == 1:
            return Bounds.point(candidates[0])
        low, high = (np.asarray(functools.reduce(f, candidates)) for f in (np.minimum, np.maximum))
        bounds = Bounds(low, high)
        if bounds.is_nan.any():
            return bounds.forget(bounds.is_nan & ~np.isnan(functools.reduce(np.fmin, candidates)))
        return Bounds.point(low) if np.array_equal(low, high) else bounds.forget(False)

    @property
    def ends(self) -> list[Array]:
        return [self.low] if self.low is self.high else [self.low, self.high]

    @functools.cached_property
    def is_nan(self) -> Array:
        return np.asarray(np.isnan(self.low))

    @functools.cached_property
    def is_point(self) -> Array:
        return np.asarray((self.low == self.high) | self.is_nan)

    @functools.cached_property
    def is_unknown(self) -> Array:
        if self.low is self.high:
            return np.zeros(self.low.shape, bool)
        return np.asarray(~self.is_point & (np.isinf(self.low) | np.isinf(self.high)))

    @property
    def may_be_zero(self) -> Array:
        return np.asarray((self.low <= 0) & (self.high >= 0))

    @property
    def magnitude(self) -> Array:
        return np.asarray(functools.reduce(np.maximum, map(abs, self.ends)))

    def forget(self, where: Array | bool) -> "Bounds":
        where = where | self.is_unknown
        if not where.any():
            return self
        dtype = self.low.dtype
        extremes = np.array([-np.inf, np.inf])
        low, high = reference.convert(extremes, dtype) if dtype.kind != "b" else (False, True)
        return Bounds(np.where(where, low, self.low), np.where(where, high, self.high))

    def loosen(self, error: Array) -> "Bounds":
        error = np.where(np.isfinite(self.low) & np.isfinite(self.high), error, 0)
        ends = (np.asarray(end, self.low.dtype) for end in (self.low - error, self.high + error))
        return Bounds(*ends).forget(False)

    def contains(self, x: Array) -> Array:
        x = widen(x)
        inside = (self.low <= x) & (x <= self.high)
        return np.asarray(inside | self.is_unknown | (self.is_nan & np.isnan(x)))


def corners(function: Callable[..., Array], *operands: Bounds) -> Bounds:
    """For a function that is monotonic in each operand. Rounding is, so it costs nothing."""
    ends = itertools.product(*(x.ends for x in operands))
    bounds = Bounds.hull([np.asarray(function(*corner)) for corner in ends])
    return bounds.forget(functools.reduce(np.logical_or, (x.is_unknown for x in operands)))


def approximate(bounds: Bounds) -> Bounds:
    """Allows for vector math, which may also flush to zero, and overflow an ULP early or late."""
    limits = np.finfo(bounds.low.dtype)
    return bounds.loosen(MATH_ULPS * limits.eps * bounds.magnitude + limits.tiny)


def apply_map(kind: str, x: Bounds) -> Bounds:
    if kind == "erf_derivative":
        exponent = corners(lambda a, b: -(a * b), x, x)
        scale = x.low.dtype.type(2 / np.sqrt(np.pi))
        return corners(lambda y: scale * y, apply_map("exp", exponent))
    bounds = corners(lambda a: reference.apply_map(kind, a), x)
    if kind in ("sin", "cos"):
        bounds = bounds.loosen(x.high - x.low)
    return approximate(bounds)


def may_be_paired(x: Bounds) -> bool:
    """Whether `x` could hold bf16, whose products may flush subnormals where a CPU has dots."""
    if x.low.dtype != np.float32:
        return False
    return not (np.ascontiguousarray(x.low).view(np.uint32) & 0xFFFF)[x.is_point].any()


def accumulate(function: Callable[..., Array], *operands: Bounds) -> Bounds:
    """For sums of the elements of one operand, or of products of the elements of two."""

    def finite(x: Array) -> Array:
        is_finite = np.isfinite(x)
        return (x if is_finite.all() else np.where(is_finite, x, 0)).astype(np.float64)

    def apply(part: Callable[[Bounds], Array]) -> Array:
        return np.asarray(function(*(finite(part(x)) for x in operands)))

    @functools.cache
    def count() -> Array:
        if function is np.matmul:
            return np.array(operands[0].low.shape[-1], np.float64)
        return apply(lambda x: np.ones(x.low.shape))

    def has_term(test: Callable[[Bounds], Array]) -> Array:
        found = [test(x) for x in operands]
        if not any(x.any() for x in found):
            return np.array(False)
        if function is np.matmul:
            return np.asarray(found[0].any(-1, keepdims=True) | found[1].any(-2, keepdims=True))
        return np.asarray(function(found[0].astype(np.float64)) > 0)

    def middle(x: Bounds) -> Array:
        if x.low is x.high:
            return x.low
        return np.where(x.is_point, x.low, x.low.astype(np.float64) / 2 + x.high / 2)

    limits = np.finfo(operands[0].low.dtype)
    magnitude = apply(lambda x: x.magnitude)
    total = np.where(has_term(lambda x: x.is_nan), np.nan, apply(middle)).astype(limits.dtype)
    bounds = Bounds.point(total)
    # Small whole numbers add up exactly in any order.
    is_whole = ~has_term(lambda x: ~x.is_point | (x.low != np.round(x.low)))
    is_exact = is_whole & (magnitude < 1 / limits.eps)
    if not is_exact.all():
        is_sure = all(x.low is x.high for x in operands)
        error = 0 if is_sure else magnitude - apply(lambda x: abs(middle(x)))
        # A sum of n terms is within n half-ULPs of their magnitude, and so is the one in f64 here.
        error += (count() + 4) * (2 * limits.eps * magnitude + limits.smallest_subnormal)
        if function is np.matmul and all(map(may_be_paired, operands)):
            a, b = (finite(x.magnitude) for x in operands)
            others = a.sum(-1, keepdims=True) + b.sum(-2, keepdims=True)
            error += (2 * count() + others) * limits.smallest_normal
        bounds = bounds.loosen(np.where(is_exact, 0, error))
    return bounds.forget(has_term(lambda x: np.isinf(x.low)) | ~(magnitude < limits.max / 2))


def reduce_max(x: Bounds, axis: int) -> Bounds:
    bounds = move(lambda y: y.max(axis, keepdims=True), x)
    return bounds.forget(x.is_unknown.any(axis, keepdims=True))


def subtract(a: Bounds, b: Bounds) -> Bounds:
    return corners(np.subtract, a, move(lambda y: np.broadcast_to(y, a.low.shape), b))


def log_sum_of_shifted(x: Bounds, shift: Bounds, axis: int) -> Bounds:
    terms = apply_map("exp", subtract(x, shift))
    return apply_map("ln", accumulate(lambda y: y.sum(axis, keepdims=True), terms))


def move(function: Callable[..., Array], *operands: Bounds) -> Bounds:
    low = function(*(x.low for x in operands))
    is_sure = all(x.low is x.high for x in operands)
    return Bounds(low, low if is_sure else function(*(x.high for x in operands)))


def anything(type_: str) -> Bounds:
    return Bounds.point(np.zeros(shape_of(type_), dtype_of(type_))).forget(True)


def enclose_wide(op: Statement, operands: Sequence[Bounds]) -> Bounds:
    name, entry = op.name.removeprefix("topos."), look_up(op)
    dtype = widen(np.zeros((), dtype_of(op.types[0]))).dtype

    def evaluate(*arrays: Array) -> Array:
        return evaluate_wide(op, *arrays).astype(dtype, copy=False)

    if not operands:
        return Bounds.point(evaluate())
    x, last = operands[0], operands[-1]

    def is_uncertain() -> Array:
        return ~x.is_point | ~last.is_point

    takes_indices = name in (
        "one_hot",
        "gather",
        "scatter",
        "narrow_at",
        "update_at",
        "random",
        "put",
        "scatter_max",
    )
    is_in_doubt = entry.kind == Kind.IN_ORDER and is_uncertain().any()
    if is_in_doubt or (takes_indices and not last.is_point.all()):
        return anything(op.types[0])

    match name:
        case "add" | "sub" | "mul" | "neg" | "convert" if not is_float(x.low.dtype):
            return corners(evaluate, *operands).forget(is_uncertain())
        case _ if entry.kind == Kind.SUMS and not is_float(dtype):
            return move(evaluate, *operands).forget(not x.is_point.all())
        case "convert" if dtype.kind == "b":
            return corners(evaluate, x).forget(is_uncertain() & x.may_be_zero)
        case "convert" if is_float(dtype):
            return corners(lambda y: y.astype(dtype), x)
        case "compare" if op.head.split()[0] in ("eq", "ne"):
            overlaps = (x.low <= last.high) & (last.low <= x.high)
            return corners(evaluate, *operands).forget(is_uncertain() & overlaps)
        case _ if entry.kind == Kind.MONOTONIC:
            bounds = corners(evaluate, *operands)
            return approximate(bounds) if entry.ulps else bounds
        case "div":
            # The sign of a zero is not tracked.
            return corners(evaluate, *operands).forget(last.may_be_zero)
        case "powf":
            is_singular = x.may_be_zero | ((x.low < 0) & ~last.is_point)
            # 1 to the power of NaN is 1, and so is NaN to the power of 0. Their neighbours are NaN.
            is_singular |= last.is_nan & ~x.is_point & (x.low <= 1) & (x.high >= 1)
            is_singular |= x.is_nan & ~last.is_point & last.may_be_zero
            return approximate(corners(evaluate, *operands)).forget(is_singular)
        case "map":
            return apply_map(op.head.split()[0], x)
        case "where":
            is_open = ~x.is_point & x.may_be_zero
            masks = [(x.low != 0) & ~is_open, (x.low != 0) | is_open][: 1 + is_open.any()]
            picks = [move(functools.partial(np.where, mask), *operands[1:]) for mask in masks]
            return Bounds.hull([end for pick in picks for end in pick.ends])
        case "matmul":
            return accumulate(np.matmul, *operands)
        case _ if entry.kind == Kind.SUMS:
            return accumulate(lambda y: evaluate_wide(op, y, *(i.low for i in operands[1:])), x)
        case "scatter_max":
            is_unknown = evaluate_wide(
                op, *(np.int32(y.is_unknown) for y in operands[:2]), last.low
            )
            return move(evaluate, *operands).forget(is_unknown > 0)
        case "max_along":
            return move(lambda y: y.squeeze(op.axis), reduce_max(x, op.axis))
        case "argmax_along":
            axis = op.axis
            is_candidate = ~(x.high < x.low.max(axis, keepdims=True))
            is_open = (is_candidate.sum(axis) > 1) & (is_candidate & ~x.is_point).any(axis)
            return Bounds.point(evaluate(x.low)).forget(is_open | x.is_unknown.any(axis))
        case "log_softmax":
            shift = reduce_max(x, op.axis)
            return subtract(subtract(x, shift), log_sum_of_shifted(x, shift, op.axis))
        case "logsumexp":
            axis = op.axis
            shift = reduce_max(x, axis)
            total = corners(np.add, shift, log_sum_of_shifted(x, shift, axis))
            return move(lambda y: y.squeeze(axis), total.forget(np.isinf(shift.low)))
    assert entry.kind in (Kind.MOVES, Kind.IN_ORDER), op.line
    return move(evaluate, *operands)


def enclose_op(op: Statement, operands: Sequence[Bounds]) -> Bounds:
    with np.errstate(all="ignore"):
        bounds = enclose_wide(op, operands)
        dtype = dtype_of(op.types[0])
        if dtype == bounds.low.dtype:
            return bounds
        ends = bounds.ends
        return Bounds.hull([*ends, *(widen(end.astype(dtype)) for end in ends)])


def enclose_upstream(op: Statement, values: dict[str, Bounds]) -> Bounds:
    """For the ops with which the derivative of a loop counts, adds up, and saves its values."""
    operands = [values[name] for name in op.operands]
    shape, dtype = shape_of(op.types[0]), dtype_of(op.types[0])
    if op.name == "arith.constant":
        return Bounds.point(reference.leaf(op))
    if op.name == "tensor.empty":
        return Bounds.point(np.zeros([int(x.low) for x in operands] + list(shape), dtype))
    if op.name == "arith.addf":
        return enclose_op(Statement.parse(op.line.replace(op.name, "topos.add")), operands)
    if op.name in SCALAR_OPS:
        return move(lambda *x: np.asarray(SCALAR_OPS[op.name](*x)).astype(dtype), *operands)

    starts, sizes, _ = (
        [int(values[word].low if word in values else word) for word in entries.split(", ")]
        for entries in re.findall(r"\[(.*?)\]", op.head)
    )
    window = tuple(slice(start, start + size) for start, size in zip(starts, sizes, strict=True))
    if op.name == "tensor.extract_slice":
        return move(lambda x: x[window].reshape(shape), operands[0])
    assert op.name == "tensor.insert_slice", op.line

    def insert(part: Array, whole: Array) -> Array:
        whole = whole.copy()
        whole[window] = part.reshape(sizes)
        return whole

    return move(insert, *operands[:2])


def enclose_block(block: Sequence[Statement], values: dict[str, Bounds]) -> None:
    for op in block:
        if op.name == "scf.for":
            counter, *range_ = op.operands[:4]
            carries = [values[name] for name in op.operands[5::2]]
            for i in range(*(int(values[name].low) for name in range_)):
                values[counter] = Bounds.point(np.array(i))
                values.update(zip(op.operands[4::2], carries, strict=True))
                enclose_block(op.body, values)
                carries = [values[name] for name in op.body[-1].operands] if carries else []
            values.update(zip(op.results, carries, strict=True))
        elif op.name in ("scf.if", "scf.execute_region"):
            taken = op.otherwise if op.operands and not values[op.operands[0]].low else op.body
            enclose_block(taken, values)
            yields = taken[-1].operands if op.results else []
            values.update(zip(op.results, map(values.get, yields), strict=True))
        elif op.name.startswith("topos.") and look_up(op).kind == Kind.MATRIX:
            values.update(zip(op.results, map(anything, op.types), strict=True))
        elif op.name.startswith("topos."):
            values[op.results[0]] = enclose_op(op, [values[name] for name in op.operands])
        elif op.name != "scf.yield":
            values[op.results[0]] = enclose_upstream(op, values)


def enclose(function: Function, inputs: Sequence[Array]) -> list[Bounds]:
    """The bounds of the results of a function that has no calls or requests."""
    values = dict(zip(function.arguments, map(Bounds.point, inputs), strict=True))
    enclose_block(function.body, values)
    return [values[output.name] for output in function.outputs]
