"""What ops.py computes with: NumPy, written from the documentation and not from the interpreter."""

import functools
import json
import re
from collections.abc import Callable

import ml_dtypes
import numpy as np
import scipy.special

from numerics.ir import Array, Statement, is_float

# In f64, so that they are good to well under an ULP of the narrower types.
FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "exp": np.exp,
    "ln": np.log,
    "sqrt": np.sqrt,
    "tanh": np.tanh,
    "sin": np.sin,
    "cos": np.cos,
    "log1p": np.log1p,
    "expm1": np.expm1,
    "erf": scipy.special.erf,
}
PREDICATES = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}


def widen(x: Array) -> Array:
    x = np.asarray(x)
    return x.astype(np.float32) if is_float(x.dtype) and x.itemsize == 2 else x


def along(axis: int, entries: slice | int) -> tuple[slice | int, ...]:
    return (*[slice(None)] * axis, entries)


def maximum(a: Array, b: Array) -> Array:
    return np.where((a == 0) & (b == 0), a + b, np.maximum(a, b))


def max_along(x: Array, axis: int) -> Array:
    return functools.reduce(maximum, np.moveaxis(x, axis, 0))


def ordered_sum(x: Array, axis: int) -> Array:
    return np.add.accumulate(x, axis, dtype=x.dtype).take(-1, axis)


def ordered_matmul(a: Array, b: Array) -> Array:
    terms = (a[..., :, k, None] * b[..., None, k, :] for k in range(a.shape[-1]))
    return functools.reduce(np.add, terms)


def apply_map(kind: str, x: Array) -> Array:
    if kind == "erf_derivative":
        return x.dtype.type(2 / np.sqrt(np.pi)) * apply_map("exp", -(x * x))
    return np.asarray(FUNCTIONS[kind](x.astype(np.float64))).astype(x.dtype)


def log_sum_of_shifted(x: Array, shift: Array, axis: int) -> Array:
    terms = apply_map("exp", x - np.expand_dims(shift, axis))
    return apply_map("ln", ordered_sum(terms, axis))


def log_softmax(x: Array, axis: int) -> Array:
    shift = max_along(x, axis)
    log_sum = log_sum_of_shifted(x, shift, axis)
    return (x - np.expand_dims(shift, axis)) - np.expand_dims(log_sum, axis)


def logsumexp(x: Array, axis: int) -> Array:
    shift = np.nan_to_num(max_along(x, axis), nan=0, posinf=0, neginf=0)
    return np.asarray(shift + log_sum_of_shifted(x, shift, axis))


def convert(x: Array, dtype: np.dtype) -> Array:
    if is_float(dtype):
        return x.astype(np.float32).astype(dtype) if dtype.itemsize == 2 else x.astype(dtype)
    if dtype.kind == "b" or not is_float(x.dtype):
        return x.astype(dtype)
    limits = np.iinfo(dtype)
    x = np.trunc(np.nan_to_num(x.astype(np.float64)))
    inside = np.where((x > limits.min) & (x < limits.max + 1), x, 0).astype(dtype)
    low, high = dtype.type(limits.min), dtype.type(limits.max)
    return np.where(x <= limits.min, low, np.where(x >= limits.max + 1, high, inside))


def philox(counters: Array, key: Array) -> Array:
    """The Philox4x32-10 blocks of counters of shape [..., 4]."""
    words = list(np.moveaxis(counters.astype(np.uint64), -1, 0))
    for round_ in range(10):
        key0 = (int(key[0]) + round_ * 0x9E3779B9) % 2**32
        key1 = (int(key[1]) + round_ * 0xBB67AE85) % 2**32
        high0, low0 = divmod(words[0] * 0xD2511F53, 2**32)
        high2, low2 = divmod(words[2] * 0xCD9E8D57, 2**32)
        words = [high2 ^ words[1] ^ key0, low2, high0 ^ words[3] ^ key1, low0]
    return np.stack(words, -1).astype(np.uint32)


def random(key: Array, shape: tuple[int, ...], dtype: np.dtype) -> Array:
    count = int(np.prod(shape))
    counters = np.zeros((count, 4), np.uint32)
    counters[:, 0] = np.arange(count)
    stream = philox(counters, key).reshape(-1)
    bits = (stream.view("<u8") if dtype.itemsize == 8 else stream)[:count].reshape(shape)
    if not is_float(dtype):
        return bits.astype(dtype)
    precision = ml_dtypes.finfo(dtype).nmant + 1
    return np.asarray((bits >> (8 * bits.itemsize - precision)) / 2.0**precision)


def leaf(op: Statement) -> Array:
    shape, dtype = op.shape, op.dtype
    text = op.head.strip().removeprefix("dense<").removesuffix(">")
    if text.startswith('"0x'):
        return np.frombuffer(bytes.fromhex(text[3:-1]), dtype).reshape(shape)

    def read(word: str) -> Array:
        if word.startswith("0x"):
            return np.array(int(word, 16), f"u{dtype.itemsize}").view(dtype)
        return np.array(json.loads(word), dtype)

    values = np.array([read(word) for word in re.findall(r"[\w.+-]+", text)], dtype)
    return values.reshape(shape) if values.size > 1 else np.full(shape, values[0])


def offsets(op: Statement, count: int) -> list[tuple[slice | int, ...]]:
    """For each offset in a sliding window, the entries of the axis at that offset."""
    step, dilation = op.number("step"), op.number("dilation")
    starts = (j * dilation for j in range(op.number("size")))
    return [along(op.axis, slice(j, j + (count - 1) * step + 1, step)) for j in starts]


def unfold(op: Statement, x: Array) -> Array:
    return np.stack([x[at] for at in offsets(op, op.shape[op.axis])], op.axis + 1)


def fold(op: Statement, x: Array) -> Array:
    total = np.zeros(op.shape, x.dtype)
    for j, entries in enumerate(offsets(op, x.shape[op.axis])):
        total[entries] += x[along(op.axis + 1, j)]
    return total


def narrow(op: Statement, x: Array, start: Array | int) -> Array:
    return x.take(start + np.arange(op.shape[op.axis]), op.axis)


def update(op: Statement, x: Array, window: Array, start: Array | int) -> Array:
    x = x.copy()
    x[along(op.axis, slice(int(start), int(start) + window.shape[op.axis]))] = window
    return x


def scatter(op: Statement, rows: Array, indices: Array) -> Array:
    total = np.zeros(op.shape, rows.dtype)
    np.add.at(total, indices, rows)
    return total


def put(op: Statement, table: Array, rows: Array, indices: Array) -> Array:
    table = table.copy()
    for row, index in zip(rows, indices, strict=True):
        table[index] = row
    return table


def scatter_max(op: Statement, table: Array, rows: Array, indices: Array) -> Array:
    table = table.copy()
    for row, index in zip(rows, indices, strict=True):
        table[index] = maximum(table[index], row)
    return table


def argsort(op: Statement, x: Array) -> Array:
    if "descending" in op.head:
        backwards = np.flip(np.argsort(np.flip(x, op.axis), op.axis, stable=True), op.axis)
        order = x.shape[op.axis] - 1 - backwards
    else:
        order = np.argsort(x, op.axis, stable=True)
    return order.take(range(op.number("count")), op.axis)


def scan(op: Statement, *operands: Array) -> Array:
    """The operands are the factors, if there are any, and the terms."""
    step = -1 if "reverse" in op.head else 1
    *factors, y = (np.moveaxis(x, op.axis, 0)[::step].copy() for x in operands)
    if not factors:
        y = np.add.accumulate(y, dtype=y.dtype)
    for i in range(1, len(y) if factors else 0):
        y[i : i + 1] += factors[0][i : i + 1] * y[i - 1 : i]
    return np.moveaxis(y[::step], 0, op.axis)
