"""The one table of the dialect's ops: each in NumPy, its cases, and how `fast` may stray from it.

The tests of values, derivatives, syntax and random programs read it, and fail if it lacks an op.
"""

import enum
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from numerics import reference
from numerics.batch import Case
from numerics.builder import ELEMENTS, FLOATS, MAPS, NUMBERS, Builder, Value, replace, types
from numerics.ir import Array, Shape, Statement, is_float, tensor
from numerics.reference import PREDICATES, widen
from numerics.style import special_values
from support import DTYPES


def sample(element: str, *shape: int, seed: int = 0) -> Array:
    """Floats of many magnitudes, or integers from the whole range."""
    rng, dtype = np.random.default_rng([seed, *shape]), DTYPES[element]
    if is_float(dtype):
        return np.asarray(rng.normal(size=shape) * 3 ** rng.normal(size=shape), dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    return np.asarray(rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype))


class Samples:
    """Operands of one element type, from which to make the cases of one op."""

    def __init__(self, name: str, element: str) -> None:
        self.name, self.element = name, element
        self.x, self.part = sample(element, 3, 19, 5), sample(element, 3, 4, 5)
        self.wide = sample(element, 7, 3, 37)
        # Each special value with each other, and then ordinary values.
        grids = np.meshgrid(*[special_values(DTYPES[element])] * 2)
        self.a, self.b = (np.append(x, sample(element, 37, seed=i)) for i, x in enumerate(grids))
        self.pairs = np.stack([self.a, self.b], 1)
        self.minus_zeros = np.full((2, 2), -0.0, self.x.dtype)

    def case(
        self,
        head: str,
        operands: Sequence[Array],
        shape: Shape,
        element: str = "",
        vocab: int | None = None,
    ) -> Case:
        """`head` is the op's text after its name, with `{}` for its operands."""
        return Case(f"{self.name} {head}", operands, tensor(shape, element or self.element), vocab)

    def each(self, *operands: Array, head: str = "{}", element: str = "") -> Case:
        return self.case(head, operands, operands[0].shape, element)

    def lines(self) -> list[tuple[Array, int]]:
        """Operands, each with an axis to combine along."""
        return [(self.wide, 0), (self.wide, 2), (self.pairs, 1)]

    def reduced(self, x: Array, axis: int, element: str = "") -> Case:
        return self.case(f"{{}} axis {axis}", [x], tuple(np.delete(x.shape, axis)), element)


class Kind(enum.Enum):
    """What bounds.py may assume of an op."""

    MOVES = "It only moves or makes elements."
    MONOTONIC = "It is monotonic in each operand."
    SUMS = "It adds elements of its first operand, in any order."
    IN_ORDER = "It rounds as the interpreter does."
    MATRIX = "Nothing. python/numpy/test_linalg.py has its cases, which need matrices of some kind."
    OTHER = "It has a rule of its own there."


@dataclass(frozen=True)
class Op:
    kind: Kind
    elements: Sequence[str]
    # From the statement and its operands, with 16-bit floats widened, before any rounding to them.
    evaluate: Callable[..., Array] | None
    cases: Callable[[Samples], list[Case]]
    # How far libm may be from NumPy's f64 result, rounded. At 0, the bits must be the same.
    ulps: int = 0
    # Where finite differences check its derivatives. None if these are not those of its value.
    domain: tuple[float, float] | None = (-1, 1)
    # Adds the op to a random program, near a value. Not needed if generator.py draws it itself.
    draw: Callable[[Builder, Value], Value] | None = None


def list_binary_cases(s: Samples) -> list[Case]:
    return [s.each(s.a, s.b)]


def list_reductions(s: Samples) -> list[Case]:
    return [s.reduced(x, axis) for x, axis in s.lines()]


def list_leaves(s: Samples) -> list[Case]:
    if s.element == "i1":
        return [s.case("dense<[true, false, true]>", [], (3,))]
    return [s.case(f'dense<"0x{s.part.tobytes().hex()}">', [], s.part.shape)]


def list_conversions(s: Samples) -> list[Case]:
    x = np.append(special_values(s.x.dtype), sample(s.element, 40))
    if s.element in FLOATS:
        # Around the limits of each integer type, and around ties of the 16-bit floats.
        limits = np.add.outer(2.0 ** np.array([7, 8, 15, 16, 31, 32, 63, 64]), [-1, -0.5, 0, 1])
        ties = np.add.outer([1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-11, 65520], [-(2**-30), 0, 2**-30])
        with np.errstate(over="ignore"):
            edges = np.append(limits, ties).astype(x.dtype)
        x = np.concatenate([x, edges, -edges])
    return [s.each(x, element=to) for to in ELEMENTS]


def draw_iota(b: Builder, x: Value) -> Value:
    """Adds to each element its row-major position."""
    x = b.among(x, NUMBERS)
    counts = b.op(f"iota extent {x.volume}", [], [x.volume], b.random.choice(["i32", "i64"]))
    return b.op("add {}", [x, b.fit(counts, x.shape, x.element)], x.shape)


def draw_reverse(b: Builder, x: Value) -> Value:
    x, axis = b.with_axis(x)
    return b.op(f"reverse {{}} axis {axis}", [x], x.shape)


def draw_argsort(b: Builder, x: Value) -> Value:
    x, axis = b.with_axis(b.among(x, NUMBERS))
    count = b.random.choice([x.shape[axis], b.random.randint(1, x.shape[axis])])
    head = f"argsort {{}} axis {axis} count {count}{draw_flag(b, 'descending')}"
    return b.op(head, [x], replace(x.shape, axis, count), "i32")


def draw_flag(b: Builder, name: str) -> str:
    return flag(name, b.chance(0.5))


def flag(name: str, is_set: bool) -> str:
    return f" {{{{{name} = true}}}}" * is_set


def draw_scan(name: str, b: Builder, x: Value) -> Value:
    x, axis = b.with_axis(b.among(x, NUMBERS))
    operands = [b.make(x.shape, x.element), x] if name == "recurrence" else [x]
    return b.op(f"{name} {{}} axis {axis}{draw_flag(b, 'reverse')}", operands, x.shape)


def draw_row_update(name: str, b: Builder, x: Value) -> Value:
    x, _ = b.with_axis(b.among(x, NUMBERS))
    count, vocab = b.extent(x.shape[1:]), x.shape[0]
    indices = b.indices((count,), vocab)
    chosen = b.op(f"selection {{}} vocab {vocab}", [indices], (count, vocab), "selection")
    return b.op(f"{name} {{}}", [x, b.make((count, *x.shape[1:]), x.element), chosen], x.shape)


def draw_matrix_op(name: str, b: Builder, x: Value) -> Value:
    *batch, n = *b.random.choice([(), (), (2,), (1, 3)]), b.random.randint(1, 6)
    rows = n + b.random.randint(0, 2) * (name == "qr")
    a = b.fit(x, (*batch, rows, n), x.element if x.element == "f64" else "f32")
    if name.startswith("solve"):
        rhs = b.make((*batch, n, b.random.randint(1, 5)), a.element)
        option = draw_flag(b, "transposed" if name == "solve" else "unit_diagonal")
        return b.op(f"{name} {{}}{option}", [a, rhs], rhs.shape)
    if name == "cholesky":
        return b.op("cholesky {}", [b.matmul(a, b.transpose(a))], a.shape)
    forms = {
        "lu": [(a.shape, a.element), (a.shape[:-1], "i32")],
        "qr": [(a.shape, a.element), ((*batch, n, n), a.element)],
        "eigh": [(a.shape[:-1], a.element), (a.shape, a.element)],
    }[name]
    like = [Value("", *form) for form in forms]
    return b.random.choice(
        b.define_all(f"topos.{name} {a.name} : {a.type} -> {types(like)}", like, [a])
    )


def list_scans(s: Samples, count: int) -> list[Case]:
    return [
        s.each(
            x,
            *[sample(s.element, *x.shape, seed=1)] * (count - 1),
            head=f"{{}} axis {axis}{flag('reverse', axis == 2)}",
        )
        for x, axis in [*s.lines(), (s.x[:1], 0)]
    ]


def list_sorts(s: Samples) -> list[Case]:
    return [
        s.case(
            f"{{}} axis {axis} count {count}{flag('descending', is_descending)}",
            [x],
            replace(x.shape, axis, count),
            "i32",
        )
        for x, axis in [(s.wide, 0), (s.wide, 2), (np.append(s.b, s.a), 0)]
        for count, is_descending in [(x.shape[axis], False), (x.shape[axis] - 1, True), (3, True)]
    ]


def list_row_updates(s: Samples) -> list[Case]:
    rows = sample(s.element, 5, 19, 5)
    return [
        s.case("{}", [s.x, rows, INDICES % 2], s.x.shape, vocab=3),
        s.case("{}", [s.a, s.b, np.arange(s.a.size)], s.a.shape, vocab=s.a.size),
    ]


INDICES = np.array([2, 0, 2, 1, 2], np.int64)
POSITIVE = (0.2, 2)

OPS = {
    # Sources.
    "leaf": Op(Kind.MOVES, ELEMENTS, reference.leaf, list_leaves),
    "iota": Op(
        Kind.MOVES,
        ("i32", "i64"),
        lambda op: np.arange(op.shape[0]),
        lambda s: [s.case(f"extent {n}", [], (n,)) for n in (1, 37)],
        draw=draw_iota,
    ),
    "random": Op(
        Kind.MOVES,
        (*NUMBERS, "ui32", "ui64"),
        lambda op, key: reference.random(key, op.shape, op.dtype),
        lambda s: [s.case("{} shape [3, 23]", [sample("i32", 2)], (3, 23))],
    ),
    # Elementwise ops.
    "add": Op(Kind.MONOTONIC, NUMBERS, lambda op, a, b: a + b, list_binary_cases),
    "sub": Op(Kind.MONOTONIC, NUMBERS, lambda op, a, b: a - b, list_binary_cases),
    "mul": Op(Kind.MONOTONIC, NUMBERS, lambda op, a, b: a * b, list_binary_cases),
    "div": Op(Kind.OTHER, FLOATS, lambda op, a, b: a / b, list_binary_cases, domain=POSITIVE),
    "neg": Op(Kind.MONOTONIC, NUMBERS, lambda op, x: -x, lambda s: [s.each(s.a)]),
    "powf": Op(
        Kind.OTHER,
        FLOATS,
        lambda op, a, b: np.power(a, b, dtype=np.float64).astype(a.dtype),
        list_binary_cases,
        ulps=1,
        domain=POSITIVE,
    ),
    "maximum": Op(
        Kind.MONOTONIC, FLOATS, lambda op, a, b: reference.maximum(a, b), list_binary_cases
    ),
    "step": Op(Kind.MONOTONIC, FLOATS, lambda op, a, b: a >= b, list_binary_cases),
    "map": Op(
        Kind.OTHER,
        FLOATS,
        lambda op, x: reference.apply_map(op.head.split()[0], x),
        lambda s: [s.each(s.a, head=f"{kind} {{}}") for kind in MAPS],
        ulps=3,
        domain=POSITIVE,
    ),
    "compare": Op(
        Kind.MONOTONIC,
        ELEMENTS,
        lambda op, a, b: PREDICATES[op.head.split()[0]](a, b),
        lambda s: [s.each(s.a, s.b, head=f"{name} {{}}", element="i1") for name in PREDICATES],
    ),
    "where": Op(
        Kind.OTHER,
        ELEMENTS,
        lambda op, mask, a, b: np.where(mask != 0, a, b),
        lambda s: [s.each(mask, s.b, s.a[::-1]) for mask in (s.a, sample("i1", s.a.size))],
    ),
    "convert": Op(
        Kind.MONOTONIC, ELEMENTS, lambda op, x: reference.convert(x, op.dtype), list_conversions
    ),
    "detach": Op(Kind.MOVES, ELEMENTS, lambda op, x: x, lambda s: [s.each(s.x)], domain=None),
    # Reductions. The last two take a logarithm of a sum of exponentials.
    "matmul": Op(
        Kind.SUMS,
        FLOATS,
        lambda op, a, b: reference.ordered_matmul(a, b),
        lambda s: [
            s.case("{}", [s.wide, sample(s.element, 7, 37, 18)], (7, 3, 18)),
            s.case("{}", [s.a[:, None], s.b[None, :15]], (s.a.size, 15)),
        ],
    ),
    "sum": Op(
        Kind.SUMS,
        NUMBERS,
        lambda op, x: reference.ordered_sum(x.reshape(-1), 0),
        lambda s: [s.case("{}", [x], ()) for x in (s.wide, s.minus_zeros)],
    ),
    "sum_along": Op(
        Kind.SUMS, NUMBERS, lambda op, x: reference.ordered_sum(x, op.axis), list_reductions
    ),
    "max_along": Op(
        Kind.OTHER, NUMBERS, lambda op, x: reference.max_along(x, op.axis), list_reductions
    ),
    "argmax_along": Op(
        Kind.OTHER,
        NUMBERS,
        lambda op, x: np.argmax(x, op.axis),
        lambda s: [s.reduced(x, axis, "i64" if axis else "i32") for x, axis in s.lines()],
    ),
    "log_softmax": Op(
        Kind.OTHER,
        FLOATS,
        lambda op, x: reference.log_softmax(x, op.axis),
        lambda s: [s.each(x, head=f"{{}} axis {axis}") for x, axis in s.lines()],
        ulps=8,
    ),
    "logsumexp": Op(
        Kind.OTHER, FLOATS, lambda op, x: reference.logsumexp(x, op.axis), list_reductions, ulps=8
    ),
    # Views.
    "broadcast": Op(
        Kind.MOVES,
        ELEMENTS,
        lambda op, x: np.broadcast_to(x.reshape(()), op.shape),
        lambda s: [s.case("{} shape [2, 17]", [sample(s.element, 1, 1)], (2, 17))],
    ),
    "broadcast_along": Op(
        Kind.MOVES,
        ELEMENTS,
        lambda op, x: np.broadcast_to(np.expand_dims(x, op.axis), op.shape),
        lambda s: [s.case("{} axis 1 extent 2", [s.x], (3, 2, 19, 5))],
    ),
    "reshape": Op(
        Kind.MOVES,
        ELEMENTS,
        lambda op, x: x.reshape(op.shape),
        lambda s: [s.case("{} shape [5, 1, 57]", [s.x], (5, 1, 57))],
    ),
    "expect": Op(
        Kind.MOVES,
        ELEMENTS,
        lambda op, x: x,
        lambda s: [s.each(s.x, head="{} shape [3, 19, 5]")],
    ),
    "permute": Op(
        Kind.MOVES,
        ELEMENTS,
        lambda op, x: x.transpose(json.loads(op.head.split(" order ")[1])),
        lambda s: [s.case("{} order [2, 0, 1]", [s.x], (5, 3, 19))],
    ),
    "reverse": Op(
        Kind.MOVES,
        ELEMENTS,
        lambda op, x: np.flip(x, op.axis),
        lambda s: [s.each(x, head=f"{{}} axis {axis}") for x, axis in [*s.lines(), (s.x[:1], 0)]],
        draw=draw_reverse,
    ),
    "concat": Op(
        Kind.MOVES,
        ELEMENTS,
        lambda op, *parts: np.concatenate(parts, op.axis),
        lambda s: [s.case("{} axis 1", [s.part, s.x, s.part], (3, 27, 5))],
    ),
    # Windows.
    "narrow": Op(
        Kind.MOVES,
        ELEMENTS,
        lambda op, x: reference.narrow(op, x, op.number("start")),
        lambda s: [s.case("{} axis 1 start 2 len 16", [s.x], (3, 16, 5))],
    ),
    "pad": Op(
        Kind.MOVES,
        ELEMENTS,
        lambda op, x: reference.update(op, np.zeros(op.shape, x.dtype), x, op.number("start")),
        lambda s: [s.case("{} axis 2 start 1 full_extent 9", [s.x], (3, 19, 9))],
    ),
    "narrow_at": Op(
        Kind.MOVES,
        ELEMENTS,
        reference.narrow,
        lambda s: [s.case("{} axis 1 len 4", [s.x, np.array(15, np.int32)], s.part.shape)],
    ),
    "update_at": Op(
        Kind.MOVES,
        ELEMENTS,
        reference.update,
        lambda s: [s.each(s.x, s.part, np.array(6, np.int64), head="{} axis 1")],
    ),
    "unfold": Op(
        Kind.MOVES,
        ELEMENTS,
        reference.unfold,
        lambda s: [s.case("{} axis 1 size 3 step 4 dilation 2", [s.x], (3, 4, 3, 5))],
    ),
    "fold": Op(
        Kind.SUMS,
        NUMBERS,
        reference.fold,
        lambda s: [
            s.case("{} axis 0 size 3 step 1 dilation 2 extent 11", [s.wide], (11, 37)),
            s.case("{} axis 1 size 37 step 5 dilation 1 extent 50", [s.wide], (7, 50)),
            s.case("{} axis 0 size 2 step 1 dilation 1 extent 3", [s.minus_zeros], (3,)),
        ],
    ),
    # Rows. The cases of the others make a selection.
    "selection": Op(Kind.MOVES, (), lambda op, indices: indices, lambda s: []),
    "one_hot": Op(
        Kind.MOVES,
        ELEMENTS,
        lambda op, indices: indices[:, None] == np.arange(op.shape[1]),
        lambda s: [s.case("{}", [INDICES], (5, 19), vocab=19)],
    ),
    "gather": Op(
        Kind.MOVES,
        ELEMENTS,
        lambda op, table, indices: table[indices],
        lambda s: [s.case("{}", [s.x, INDICES], (5, 19, 5), vocab=3)],
    ),
    "scatter": Op(
        Kind.SUMS,
        NUMBERS,
        reference.scatter,
        lambda s: [
            s.case("{}", [s.wide, np.array([4, 0, 4, 4, 1, 0, 4], np.int32)], (5, 3, 37), vocab=5),
            s.case("{}", [s.minus_zeros, np.array([1, 1], np.int32)], (2, 2), vocab=2),
        ],
    ),
    "put": Op(
        Kind.MOVES, ELEMENTS, reference.put, list_row_updates, draw=partial(draw_row_update, "put")
    ),
    "scatter_max": Op(
        Kind.OTHER,
        NUMBERS,
        reference.scatter_max,
        list_row_updates,
        draw=partial(draw_row_update, "scatter_max"),
    ),
    # Order.
    "argsort": Op(Kind.IN_ORDER, NUMBERS, reference.argsort, list_sorts, draw=draw_argsort),
    "cumsum": Op(
        Kind.SUMS,
        NUMBERS,
        reference.scan,
        partial(list_scans, count=1),
        draw=partial(draw_scan, "cumsum"),
    ),
    "recurrence": Op(
        Kind.IN_ORDER,
        NUMBERS,
        reference.scan,
        partial(list_scans, count=2),
        draw=partial(draw_scan, "recurrence"),
    ),
    **{
        name: Op(Kind.MATRIX, (), None, lambda s: [], draw=partial(draw_matrix_op, name))
        for name in ("cholesky", "lu", "qr", "eigh", "solve_lower", "solve")
    },
}


def look_up(op: Statement) -> Op:
    return OPS[op.name.removeprefix("topos.")]


def list_cases(element: str) -> list[Case]:
    ops = {name: op for name, op in OPS.items() if element in op.elements}
    return [case for name, op in ops.items() for case in op.cases(Samples(name, element))]


def evaluate_wide(op: Statement, *operands: Array) -> Array:
    """The op's value before it is rounded to its type, which sums compute in that of `operands`."""
    with np.errstate(all="ignore"):
        return np.asarray(look_up(op).evaluate(op, *operands))


def evaluate(op: Statement, *operands: Array) -> Array:
    with np.errstate(all="ignore"):
        return evaluate_wide(op, *map(widen, operands)).astype(op.dtype)
