"""The option `dynamic` of jit: its spelling, its errors, and how it goes with the others."""

import itertools
import math
import pickle
import re
import warnings

import numpy as np
import pytest

import topos
from support.package import assert_close, assert_same, normal
from topos import nn, optim

ROWS = {"x": ("n",)}


def add(x, y):
    return x + y


def test_one_compilation_serves_all_sizes_whichever_comes_first():
    for sizes in ([0, 1, 5], [1, 0, 5], [5, 1, 0]):
        f = topos.jit(lambda x: (x * 2, x.sum(0), x.shape[0] + 1), dynamic=ROWS)
        for n in sizes:
            x = normal(n, 3)
            assert_close(f(x), (x * 2, x.sum(0), n + 1))
        assert f.cache_size() == 1
    f(normal(2, 4)), f(normal(2, 4, dtype="f")), f(normal(2))
    assert f.cache_size() == 4


def test_keys_are_names_positions_and_parts_of_trees():
    def f(tree, *rest, last=None, **more):
        seen.append(repr(topos.tree.map(np.shape, (tree, rest, last, more))))
        return rest[0]

    seen = []
    dynamic = {"tree": ("a",), "tree.fixed": (), 2: (None, "b"), "last": ["c"], "extra": ("b",)}
    compiled = topos.jit(f, dynamic=dynamic)
    for a, b in [(2, 3), (4, 1)]:
        tree = {"fixed": 1.0, "rows": [normal(a), normal(a, 2)]}
        compiled(tree, normal(2), normal(2, b), last=normal(a + b), extra=normal(b))
    assert seen == [
        "({'fixed': (), 'rows': [(a,), (a, 2)]}, ((2,), (2, b)), (c,), {'extra': (b,)})"
    ]


def test_keywords_static_values_and_pickles():
    f = topos.jit(topos.sum, static=1, dynamic=ROWS)
    for g in (f, pickle.loads(pickle.dumps(f))):
        for n in (2, 3):
            assert_close(g(axis=0, x=normal(n, 2)), normal(n, 2).sum(0))
            assert_close(g(normal(n, 2), 0), normal(n, 2).sum(0))
        assert g.cache_size() == 1


@pytest.mark.parametrize(
    ("dynamic", "error", "message"),
    [
        (("b",), TypeError, "dynamic must be a dict"),
        ({"x": "b"}, TypeError, r"dynamic\['x'\] must be a tuple of names"),
        ({"x": (0,)}, TypeError, "must be a tuple of names"),
        ({"x": ("b t",)}, ValueError, "must be an identifier, not 'b t'"),
        ({"z": ("b",)}, ValueError, r"names 'z', but the function takes \(x, y\)"),
        ({2: ("b",)}, ValueError, "no argument at position 2"),
        ({1.0: ("b",)}, TypeError, "name or position"),
        ({0: ("b",), "x": ("b",)}, ValueError, "argument x twice"),
        ({"y": ("b",)}, ValueError, "both static and dynamic"),
        ({"x": ("b", "t")}, ValueError, r"gives x the axes \('b', 't'\), but it is of \(3,\)"),
        ({"x.part": ("b",)}, ValueError, "names x.part, but that argument holds x"),
    ],
)
def test_a_wrong_option_is_named(dynamic, error, message):
    with pytest.raises(error, match=message):
        topos.jit(add, static=1, dynamic=dynamic)(normal(3), 1)


def test_one_name_is_one_size():
    f = topos.jit(add, donate=0, dynamic={"x": (None, "t"), "y": ("t",)})
    message = "the dynamic extent t is 3 in axis 1 of x, but 1 in axis 0 of y"
    for call in (f, f.lower, topos.jit(lambda x, y: f(x, y)), f):
        with pytest.raises(ValueError, match=message):
            call(normal(2, 3), normal(1))
        assert_close(f(normal(2, 4), normal(4)), normal(2, 4) + normal(4))
    outer = topos.jit(lambda x, y: f(x, y), dynamic={"x": (None, "a"), "y": ("b",)})
    assert_close(outer(normal(2, 4), normal(4)), normal(2, 4) + normal(4))
    with pytest.raises(RuntimeError, match="t is a in axis 1 of x, but b in axis 0 of y"):
        outer(normal(2, 3), normal(1))


def test_an_inner_function_is_given_extents_as_they_are():
    traced, static = topos.jit(topos.zeros), topos.jit(topos.ones, static=0)
    f = topos.jit(lambda x: traced(x.shape[0]) + static(x.shape), dynamic=ROWS)
    assert f(normal(3)).tolist() == [1, 1, 1]


def test_a_donated_dynamic_array_is_updated_in_place():
    f = topos.jit(lambda x, y: (y * 2, x + 1), donate=0, dynamic={"x": ("a",), "y": ("b",)})
    for a, b in [(3, 3), (0, 2), (40, 1)]:
        x = normal(a)
        doubled, result = f(x, normal(b))
        assert result is x
        assert_same((doubled, x), (normal(b) * 2, normal(a) + 1))


def test_a_static_extent_of_zero_beside_a_dynamic_one():
    f = topos.jit(lambda x, y: (x @ x.T, x * 2, y[:, :0]), dynamic={"x": ("n",), "y": ("n",)})
    for n in (2, 0, 3):
        expected = np.zeros((n, n)), np.zeros((n, 0)), np.zeros((n, 0))
        assert_same(f(np.zeros((n, 0)), normal(n, 2)), expected)


def test_debugging(capsys):
    def f(x):
        topos.debug_print("{} rows: {} {}", x.shape[0], x, x.astype(int).T)
        return topos.log(x)

    compiled = topos.jit(f, dynamic=ROWS, check_nan=True)
    compiled(np.zeros((0, 2))), compiled(np.array([[1.0, 2.0]]))
    assert capsys.readouterr().out == "0 rows: [] []\n1 rows: [[1. 2.]] [[1]\n [2]]\n"
    with pytest.raises(FloatingPointError, match=r"'topos\.map ln' made the NaN"):
        compiled(-np.ones((3, 2)))


def test_a_loaded_function_is_traced_if_its_results_are_static():
    def load(f):
        return topos.load(topos.jit(f, dynamic=ROWS).lower(normal(2)).mlir)

    total, double = load(lambda x: x.sum()), load(lambda x: x * 2)
    assert_close(topos.jit(lambda x: total(x), dynamic=ROWS)(normal(5)), normal(5).sum())
    with pytest.raises(ValueError, match=r"results are static, and for float64 \(n,\) they"):
        topos.jit(lambda x: double(x), dynamic=ROWS)(normal(5))


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda x, n: x if n > 1 else -x, "cannot branch on `n > 1`"),
        (lambda x, n: x if n == 1 else -x, "cannot branch on `n == 1`"),
        (lambda x, n: x if np.int64(3) != n else -x, "cannot branch on `3 != n`"),
        (lambda x, n: x if n % 2 else -x, "cannot branch on `n - n // 2 * 2`"),
        (lambda x, n: x if x.shape == (3,) else -x, "cannot branch on `n == 3`"),
        (lambda x, n: x if n in {1, 3} else -x, "extent n cannot be looked up"),
        (lambda x, n: min(n, 2), "topos.minimum"),
        (lambda x, n: len(x), "the dynamic extent n, so it has no `len`"),
        (lambda x, n: list(x), "Write `x.shape[0]`"),
        (lambda x, n: range(n), "extent n has no value"),
        (lambda x, n: int(n + 1), "extent n + 1 has no value"),
        (lambda x, n: math.sqrt(n), "extent n has no value"),
        (lambda x, n: np.zeros((n, 2)), "extent n has no value"),
        (lambda x, n: [x] * n, "extent n has no value"),
        (lambda x, n: x.sum(n), "extent n has no value"),
        (lambda x, n: x[::n], "extent n has no value"),
        (lambda x, n: topos.unfold(x, 0, n), "extent n has no value"),
        (lambda x, n: topos.arange(0.5, n), "takes integers and a constant step, not (0.5, n)"),
        (lambda x, n: topos.grad(topos.sin)(x), "one float, not float64 (n,)"),
    ],
)
def test_python_cannot_have_the_value_of_an_extent(use, message):
    with pytest.raises(TypeError, match=re.escape(message)):
        topos.jit(lambda x: use(x, x.shape[0]), dynamic=ROWS)(normal(3))


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda x: x + topos.pad(x, 1), "the shapes (n,) and (n + 2,) do not broadcast"),
        (lambda x: x.reshape(x.shape[0] + 1), "cannot reshape (n,) to (n + 1,)"),
        (lambda x: x[None].squeeze(), "name the `axis`"),
        (lambda x: topos.broadcast_to(x, (1,)), "cannot broadcast (n,) to (1,)"),
        (lambda x: nn.mse(x, x[None]), "targets of (1, n) do not fit predictions of (n,)"),
        (lambda x: nn.conv2d(*[x[:, None, None, None]] * 2), "must be static, not (n, 1, 1, 1)"),
    ],
)
def test_what_fits_no_size_is_refused_when_recording(use, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        topos.jit(lambda x: use(x), dynamic=ROWS).lower(normal(3))


def test_an_extent_stays_in_its_function():
    kept = []
    topos.jit(lambda x: kept.append(x.shape[0]), dynamic=ROWS).lower(normal(3))
    with pytest.raises(RuntimeError, match="the dynamic extent n escaped"):
        topos.jit(lambda x: x * kept[0], dynamic=ROWS)(normal(2))


MEETINGS = {
    "add": add,
    "matmul": lambda x, y: x.T @ y,
    "batched matmul": lambda x, y: x[:, None] @ y[..., None],
    "einsum": lambda x, y: topos.einsum("ij,ij->j", x, y),
    "concatenate": lambda x, y: topos.concatenate([x, y], 1),
    "stack": lambda x, y: topos.stack([x, y]),
    "scan": lambda x, y: topos.scan(lambda c, rows: (c, add(*rows)), None, (x, y))[1],
    "carry": lambda x, y: topos.fori_loop(0, 2, lambda i, c: y * i, x),
    "branches": lambda x, y: topos.cond(x.sum() > 99, lambda: x, lambda: y),
    "vmap": topos.vmap(add),
    "mse": nn.mse,
    "cross entropy": lambda x, y: nn.cross_entropy(x, y.argmax(1)),
    "attention": lambda x, y: nn.attention(x, x, y),
}


@pytest.mark.parametrize("name", MEETINGS)
@pytest.mark.parametrize("dynamic", [{0: ("a",), 1: ("b",)}, {0: ("a",)}, {1: ("b",)}], ids=str)
def test_extents_that_may_be_equal_are_checked_when_the_function_runs(name, dynamic):
    f, x, y = topos.jit(MEETINGS[name], dynamic=dynamic), normal(3, 2), normal(3, 2, seed=1)
    assert_close(f(x, y), topos.interpret(MEETINGS[name])(x, y))
    with pytest.raises(RuntimeError):
        f(x[:1], y) if 0 in dynamic else f(x, y[:1])
    assert f.cache_size() == 1


def test_slices_with_constant_bounds_are_numpys():
    bounds = [None, -3, -1, 0, 1, 2]
    cuts = list(itertools.starmap(slice, itertools.product(bounds, bounds, [1, 2, -1, -3])))
    f = topos.interpret(lambda x: [x[cut] for cut in cuts], dynamic=ROWS)
    for n in range(6):
        assert_same(f(normal(n)), [normal(n)[cut] for cut in cuts])


@pytest.mark.parametrize(
    ("use", "good", "bad", "message"),
    [
        (lambda x, n: topos.arange(4)[:n], 4, 5, "bound n of a slice must be from 0 to 4"),
        (lambda x, n: topos.arange(4)[-n:], 3, 0, "must be from -4 to -1"),
        (lambda x, n: x[: n - 2], 2, 1, "bound n - 2 of a slice"),
        (lambda x, n: x.max(), 1, 0, "no maximum or minimum, and n is 0"),
        (lambda x, n: x.argmin(), 1, 0, "no maximum or minimum, and n is 0"),
        (lambda x, n: x[2] + x[-3], 3, 2, "window"),
        (lambda x, n: x[np.array([True, False])], 2, 3, "a mask of 2 entries"),
        (lambda x, n: x.reshape(-1, 2), 4, 5, r"cannot reshape \(n,\) to \(-1, 2\)"),
        (lambda x, n: topos.split(x, 3), 6, 7, "into 3 equal parts"),
        (lambda x, n: topos.top_k(x, 2), 2, 1, "cannot take 2 of the n entries"),
        (lambda x, n: x[:1] + np.ones(3), 2, 0, "cannot broadcast"),
        (lambda x, n: topos.zeros(n - 1), 1, 0, "-1"),
        (lambda x, n: topos.zeros(6 // n), 4, 0, "zero"),
        (lambda x, n: topos.scan(lambda c, _: (c, c), 1.0, length=n - 1), 1, 0, "not negative"),
    ],
)
def test_a_size_that_does_not_fit_fails_the_call(use, good, bad, message):
    def f(x):
        return use(x, x.shape[0])

    compiled = topos.jit(f, dynamic=ROWS)
    assert_same(compiled(normal(good)), topos.interpret(f)(normal(good)))
    with pytest.raises(RuntimeError, match=message):
        compiled(normal(bad))


def test_a_branch_that_is_not_taken_does_not_divide_by_zero():
    def f(x):
        return topos.cond(x.shape[0] > 0, lambda: 12 // x.shape[0], lambda: -1)

    assert [topos.jit(f, dynamic=ROWS)(normal(n)) for n in (0, 5)] == [-1, 2]


def test_each_extent_is_computed_once_and_products_stay_products():
    def f(x):
        def loss(y):
            return topos.pad(y, [(0, 0), (1, 0), (0, 0)]).reshape(-1, 4).sum()

        return topos.grad(loss)(x), loss(x)

    text = topos.jit(f, dynamic={"x": ("b", "t")}).lower(normal(2, 3, 4)).mlir
    assert re.findall(r"arith\.(?!constant)\w+", text) == ["arith.addi", "arith.muli"]
    assert 'topos.extents = ["b", "t", ""]' in text


def test_a_training_step_on_batches_of_any_size():
    class Model(nn.Module):
        def __init__(self):
            self.tokens, self.positions = nn.Embedding(7, 8, 0), nn.Embedding(9, 8, 1)
            self.attention, self.dropout = nn.MultiHeadAttention(8, 2, 2), nn.Dropout(0.1)
            self.head = nn.Sequential(nn.LayerNorm(8), nn.Linear(8, 7, 3))

        def __call__(self, tokens):
            x = self.tokens(tokens) + self.positions.weight[: tokens.shape[1]]
            return self.head(x + self.dropout(self.attention(x, causal=True)))

    def step(model, state, tokens):
        def loss(model):
            logits, _ = model.apply(tokens[:, :-1], train=True, key=topos.random.key(0))
            return nn.cross_entropy(logits, tokens[:, 1:])

        return optimizer.update(model, topos.grad(loss)(model), state)

    optimizer, rng = optim.Sgd(0.1, momentum=0.9), np.random.default_rng(0)
    compiled = topos.jit(step, donate=(0, 1), dynamic={"tokens": ("b", "t")})
    found, expected = ((model, optimizer.init(model)) for model in (Model(), Model()))
    for shape in [(3, 5), (1, 2), (4, 10)]:
        tokens = rng.integers(0, 7, shape)
        found, expected = compiled(*found, tokens), topos.interpret(step)(*expected, tokens)
    assert_close(found, expected, 1e-5)
    assert compiled.cache_size() == 1


def test_many_shapes_bring_one_notice_whose_option_works():
    def f(w, batch, y):
        return w.sum() + batch["x"].sum() + batch["mask"].sum() + y.sum()

    def call_all(compiled):
        with warnings.catch_warnings(record=True) as notices:
            warnings.simplefilter("always")
            for n in range(1, 11):
                compiled(normal(2), {"x": normal(n, 2, n + 1), "mask": normal(n)}, normal(n % 2))
        return notices

    (notice,) = call_all(topos.jit(f, dynamic={"y": ("n",)}))
    option = '{"batch.mask": ("n1",), "batch.x": ("n1", None, "n2"), "y": ("n",)}'
    assert "8 shapes of batch.mask" in str(notice.message)
    assert f"dynamic={option} " in str(notice.message)
    assert notice.filename == __file__
    compiled = topos.jit(f, dynamic=eval(option))
    assert not call_all(compiled)
    assert compiled.cache_size() == 1
