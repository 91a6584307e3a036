"""Every topos op with extents that only the run knows, among them 0 and 1: its value, both of its
derivatives and its batched form, against formulas in NumPy."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest
import scipy.linalg
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import logsumexp

from dynamic.hiding import EMPTY, Hiding
from numerics import reference
from numerics.batch import ENGINES, Case, join_cases
from numerics.ir import is_float, list_op_names
from support import run, tensor_type

STEP = 2.0**-20


@dataclass
class Formula:
    """`head` is the op's text with `{}` for its operands. If `compute` gives a tuple of results,
    one is `chosen`."""

    head: str
    operands: list
    compute: Callable
    vocab: int | None = None
    chosen: int | None = None

    @property
    def floats(self):
        return [at for at, x in enumerate(self.operands) if is_float(x.dtype)]

    def evaluate(self, operands):
        with np.errstate(all="ignore"):
            result = self.compute(*operands)
        return np.asarray(result if self.chosen is None else result[self.chosen])

    def differentiate(self, directions):
        """By central differences."""

        def evaluate_at(step):
            moves = dict(zip(self.floats, directions, strict=True))
            moved = (
                x + step * moves[at] if at in moves else x for at, x in enumerate(self.operands)
            )
            return self.evaluate(moved)

        return (evaluate_at(STEP) - evaluate_at(-STEP)) / (2 * STEP)

    def define(self, name):
        result = tensor_type(self.evaluate(self.operands))
        if self.chosen is None:
            return join_cases([Case(self.head, self.operands, result, self.vocab)], name)
        given = tensor_type(*self.operands)
        made = ", ".join(map(tensor_type, self.compute(*self.operands)))
        return f"""func.func {name}(%a: {given}) -> {result} {{
          %r:2 = topos.{self.head.format("%a")} : {given} -> {made}
          return %r#{self.chosen} : {result}\n}}\n"""


def update_rows(combine):
    def compute(table, rows, indices):
        table = table.copy()
        for row, index in zip(rows, indices, strict=True):
            table[index] = combine(table[index], row)
        return table

    return compute


def recur(factors, terms):
    y = terms.copy()
    for i in range(1, len(y)):
        y[i] += factors[i] * y[i - 1]
    return y


def fold(windows):
    padded = [np.pad(windows[:, j], [(j, 1 - j), (0, 0)]) for j in range(2)]
    return padded[0] + padded[1]


def lu(a):
    order, lower, upper = scipy.linalg.lu(a, p_indices=True)
    return np.tril(lower, -1) + upper, np.argsort(order).astype(np.int32)


def eigh(a):
    values, vectors = np.linalg.eigh((a + a.T) / 2)
    return values, vectors * np.sign([v[np.argmax(abs(v))] for v in vectors.T])


def list_formulas(n, m):
    rng = np.random.default_rng([n, m])
    x, y = rng.uniform(0.5, 2, (2, n, m))
    tall, square = rng.normal(size=(n + 2, m)), rng.normal(size=(n, n))
    positive = square @ square.T + np.diag(np.arange(1.0, n + 1))
    key, one = np.array([3, 4], np.int32), np.array(1, np.int64)
    picks, own = rng.integers(n + 2, size=n), rng.permutation(n)
    shape = f"shape [{n}, {m}]"
    add_rows = update_rows(np.add)
    return [
        Formula(f"iota extent {n}", [], lambda: np.arange(n)),
        Formula(f"random {{}} {shape}", [key], lambda k: reference.random(k, x.shape, x.dtype)),
        Formula("add {}", [x, y], np.add),
        Formula("sub {}", [x, y], np.subtract),
        Formula("mul {}", [x, y], np.multiply),
        Formula("div {}", [x, y], np.divide),
        Formula("neg {}", [x], np.negative),
        Formula("powf {}", [x, y], np.power),
        Formula("maximum {}", [x, y], np.maximum),
        Formula("step {}", [x, y], lambda a, b: 1.0 * (a >= b)),
        Formula("map tanh {}", [x], np.tanh),
        Formula("compare lt {}", [x, y], np.less),
        Formula("where {}", [x < y, x, y], np.where),
        Formula("convert {}", [x], lambda a: a.astype(np.int32)),
        Formula("detach {}", [picks], lambda a: a),
        Formula("matmul {}", [square, x], np.matmul),
        Formula("matmul {}", [x, y.T], np.matmul),
        Formula("sum {}", [x], np.sum),
        Formula("sum_along {} axis 0", [x], lambda a: a.sum(0)),
        Formula("sum_along {} axis 1", [x], lambda a: a.sum(1)),
        Formula("max_along {} axis 0", [tall], lambda a: a.max(0)),
        Formula("argmax_along {} axis 0", [tall], lambda a: a.argmax(0)),
        Formula("log_softmax {} axis 1", [x], lambda a: a - np.log(np.exp(a).sum(1)[:, None])),
        Formula("logsumexp {} axis 0", [tall], lambda a: logsumexp(a, 0)),
        Formula(f"broadcast {{}} {shape}", [np.ones(1)], lambda a: np.broadcast_to(a, x.shape)),
        Formula(
            f"broadcast_along {{}} axis 1 extent {m}", [x], lambda a: np.repeat(a[:, None], m, 1)
        ),
        Formula(f"reshape {{}} shape [{m}, {n}]", [x], lambda a: a.reshape(m, n)),
        Formula(f"reshape {{}} shape [{m * n}]", [x], np.ravel),
        Formula(f"expect {{}} {shape}", [x], lambda a: a),
        Formula("permute {} order [1, 0]", [x], np.transpose),
        Formula("reverse {} axis 0", [x], lambda a: a[::-1]),
        Formula("concat {} axis 0", [x, tall, y], lambda *parts: np.concatenate(parts)),
        Formula(f"narrow {{}} axis 0 start 2 len {n}", [tall], lambda a: a[2:]),
        Formula(
            f"pad {{}} axis 0 start 1 full_extent {n + 3}",
            [x],
            lambda a: np.pad(a, [(1, 2), (0, 0)]),
        ),
        Formula(f"narrow_at {{}} axis 0 len {n}", [tall, one], lambda a, _: a[1:-1]),
        Formula(
            "update_at {} axis 0",
            [tall, x, one],
            lambda a, b, _: np.concatenate([a[:1], b, a[-1:]]),
        ),
        Formula(
            "unfold {} axis 0 size 2 step 1 dilation 1",
            [tall],
            lambda a: sliding_window_view(a, 2, 0).swapaxes(1, 2),
        ),
        Formula(
            f"fold {{}} axis 0 size 2 step 1 dilation 1 extent {n + 3}",
            [np.stack([tall, -2 * tall], 1)],
            fold,
        ),
        Formula("one_hot {}", [own], lambda i: np.eye(n)[i], n),
        Formula("gather {}", [x, own], lambda a, i: a[i], n),
        Formula("gather {}", [tall, picks], lambda a, i: a[i], n + 2),
        Formula("scatter {}", [x, picks], lambda a, i: add_rows(0 * tall, a, i), n + 2),
        Formula("put {}", [tall, x, picks], update_rows(lambda _, row: row), n + 2),
        Formula("scatter_max {}", [tall, x, picks], update_rows(np.maximum), n + 2),
        Formula(f"argsort {{}} axis 1 count {m}", [x], lambda a: np.argsort(a).astype(np.int32)),
        Formula("cumsum {} axis 1", [x], lambda a: a.cumsum(1)),
        Formula("recurrence {} axis 0", [x / 2, y], recur),
        Formula("cholesky {}", [positive], np.linalg.cholesky),
        Formula("solve {}", [positive, x], np.linalg.solve),
        Formula("solve_lower {}", [positive, x], lambda a, b: np.linalg.solve(np.tril(a), b)),
        *(
            Formula(f"{name} {{}}", [a], compute, chosen=chosen)
            for name, a, compute in [
                ("lu", square, lu),
                ("qr", rng.normal(size=(n + m, n)), np.linalg.qr),
                ("eigh", positive, eigh),
            ]
            for chosen in range(2)
        ),
    ]


class Requests:
    """A function that asks for something of each formula, and what it must return."""

    def __init__(self):
        self.callees, self.lines, self.inputs, self.outputs = [], [], [], []

    def take(self, arrays):
        self.inputs += arrays
        return ", ".join(f"%in{len(self.inputs) - len(arrays) + i}" for i in range(len(arrays)))

    def add(self, formula, op, operands, extra, results):
        """`op` has a `{}` for the callee, one for `operands` and maybe one for `extra`."""
        number = len(self.callees)
        self.callees.append(formula.define(f"private @f{number}"))
        head = op.format(f"@f{number}", self.take(operands), self.take(extra))
        given, made = (", ".join(map(tensor_type, xs)) for xs in ([*operands, *extra], results))
        self.lines.append(f"%r{number}:{len(results)} = {head} : ({given}) -> ({made})")
        self.outputs += [(f"%r{number}#{i}", x) for i, x in enumerate(results)]

    def run(self, engine):
        arguments = ", ".join(f"%in{i}: {tensor_type(x)}" for i, x in enumerate(self.inputs))
        names = ", ".join(name for name, _ in self.outputs)
        types = ", ".join(tensor_type(x) for _, x in self.outputs)
        header = f"func.func @main({arguments}) -> ({types}) {{"
        main = "\n".join([header, *self.lines, f"return {names} : {types}", "}"])
        text = Hiding().apply("".join([*self.callees, main]))
        return iter(run(text, *self.inputs, EMPTY, dynamic=True, **ENGINES[engine]))


def assert_close(actual, expected, formula, tolerance=1e-12):
    scale = max(1, np.max(np.abs(expected.astype(float)), initial=0))
    np.testing.assert_allclose(
        actual, expected, 0, tolerance * scale, True, formula.head, strict=True
    )


def at_all_extents(test):
    cases = [(0, 0), (0, 3), (3, 0), (1, 1), (1, 19), (5, 1), (6, 19)]
    # The two modes of the compiler take turns.
    runs = [
        (*case, e) for i, case in enumerate(cases) for e in ("interpreter", [*ENGINES][1 + i % 2])
    ]
    return pytest.mark.parametrize(("n", "m", "engine"), runs)(test)


@at_all_extents
def test_values(n, m, engine):
    formulas, requests = list_formulas(n, m), Requests()
    for formula in formulas:
        value = formula.evaluate(formula.operands)
        requests.add(formula, "func.call {}({})", formula.operands, [], [value])
    for formula, actual in zip(formulas, requests.run(engine), strict=True):
        assert_close(actual, formula.evaluate(formula.operands), formula)


@at_all_extents
def test_derivatives(n, m, engine):
    rng, requests, probes = np.random.default_rng(0), Requests(), []
    for formula in list_formulas(n, m):
        value, wrt = formula.evaluate(formula.operands), formula.floats
        if wrt and is_float(value.dtype):
            directions = [rng.normal(size=formula.operands[at].shape) for at in wrt]
            seed = rng.normal(size=value.shape)
            jvp = f"topos.jvp {{}}({{}}) wrt {wrt} tangents({{}})"
            vjp = f"topos.vjp {{}}({{}}) wrt {wrt} seeds({{}})"
            requests.add(formula, jvp, formula.operands, directions, [value, value])
            requests.add(formula, vjp, formula.operands, [seed], [value, *directions])
            probes.append((formula, directions, seed))
    results = requests.run(engine)
    for formula, directions, seed in probes:
        _, tangent, _, *gradients = (next(results) for _ in range(3 + len(directions)))
        assert_close(tangent, formula.differentiate(directions), formula, 1e-7)
        assert [g.shape for g in gradients] == [v.shape for v in directions], formula.head
        along = sum(np.sum(g * v) for g, v in zip(gradients, directions, strict=True))
        assert_close(along, np.sum(tangent * seed), formula)


@pytest.mark.parametrize("engine", ["interpreter", "fast"])
@pytest.mark.parametrize(
    ("size", "n", "m"), [(0, 2, 3), (1, 1, 1), (3, 0, 2), (3, 2, 0), (2, 5, 4)]
)
def test_batches(size, n, m, engine):
    requests, checks = Requests(), []
    for formula in list_formulas(n, m):
        count = len(formula.operands)
        for over in {tuple(range(count)), (0,), (count - 1,)} if count else ():
            entries = [
                [x * (1 + i) if at in over and is_float(x.dtype) else x
                 for at, x in enumerate(formula.operands)]
                for i in range(size + 1)
            ]  # fmt: skip
            stacks = [np.stack(xs)[:size] for xs in zip(*entries, strict=True)]
            operands = [stacks[at] if at in over else x for at, x in enumerate(formula.operands)]
            expected = np.stack([formula.evaluate(entry) for entry in entries])[:size]
            requests.add(
                formula, f"topos.vmap {{}}({{}}) over {list(over)}", operands, [], [expected]
            )
            checks.append((formula, expected))
    for (formula, expected), actual in zip(checks, requests.run(engine), strict=True):
        assert_close(actual, expected, formula)


def test_every_op_has_a_formula():
    names = {f"topos.{formula.head.split()[0]}" for formula in list_formulas(1, 1)}
    assert list_op_names() - names == {
        # These are around the others.
        *(f"topos.{name}" for name in ("grad", "jvp", "vjp", "vmap", "selection")),
        # It is static.
        "topos.leaf",
    }
