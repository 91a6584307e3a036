"""Every op against NumPy, in every element type that it takes, on every engine."""

import numpy as np
import pytest

from numerics import reference
from numerics.batch import ENGINES, Case, count_ulps, run_cases
from numerics.bounds import Bounds, enclose_op
from numerics.builder import ELEMENTS, FLOATS, MAPS, NUMBERS
from numerics.differential import describe, has_same_bits
from numerics.ir import is_float, list_op_names, tensor
from numerics.style import special_values
from support import DTYPES

# How far libm may be from NumPy's f64 result, rounded. All other ops must have the same bits.
# The last two take a logarithm of a sum of exponentials.
LIBM_ULPS = {"map": 3, "powf": 1, "log_softmax": 8, "logsumexp": 8}


def draw(element, *shape, seed=0):
    """Floats of many magnitudes, or integers from the whole range."""
    rng, dtype = np.random.default_rng([seed, *shape]), DTYPES[element]
    if is_float(dtype):
        return np.asarray(rng.normal(size=shape) * 3 ** rng.normal(size=shape), dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    return np.asarray(rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype))


def draw_pairs(element):
    """Each special value with each other, and then ordinary values."""
    grids = np.meshgrid(*[special_values(DTYPES[element])] * 2)
    return [np.append(grid, draw(element, 37, seed=seed)) for seed, grid in enumerate(grids)]


def list_moving_cases(element):
    def case(head, operands, *shape, vocab=None):
        return Case(head, operands, tensor(shape, element), vocab)

    x, part = draw(element, 3, 19, 5), draw(element, 3, 4, 5)
    indices = np.array([2, 0, 2, 1, 2], np.int64)
    a, b = draw_pairs(element)
    return [
        case(f'leaf dense<"0x{part.tobytes().hex()}">', [], *part.shape)
        if element != "i1"
        else case("leaf dense<[true, false, true]>", [], 3),
        case("detach {}", [x], *x.shape),
        case("broadcast {} shape [2, 17]", [draw(element, 1, 1)], 2, 17),
        case("broadcast_along {} axis 1 extent 2", [x], 3, 2, 19, 5),
        case("reshape {} shape [5, 1, 57]", [x], 5, 1, 57),
        case("permute {} order [2, 0, 1]", [x], 5, 3, 19),
        case("concat {} axis 1", [part, x, part], 3, 27, 5),
        case("narrow {} axis 1 start 2 len 16", [x], 3, 16, 5),
        case("pad {} axis 2 start 1 full_extent 9", [x], 3, 19, 9),
        case("narrow_at {} axis 1 len 4", [x, np.array(15, np.int32)], *part.shape),
        case("update_at {} axis 1", [x, part, np.array(6, np.int64)], *x.shape),
        case("unfold {} axis 1 size 3 step 4 dilation 2", [x], 3, 4, 3, 5),
        case("one_hot {}", [indices], 5, 19, vocab=19),
        case("gather {}", [x, indices], 5, 19, 5, vocab=3),
        case("where {}", [a, b, a[::-1]], a.size),
        *(Case(f"compare {p} {{}}", [a, b], tensor(a.shape, "i1")) for p in reference.PREDICATES),
    ]


def list_conversions(element):
    x = np.append(special_values(DTYPES[element]), draw(element, 40))
    if element in FLOATS:
        # Around the limits of each integer type, and around ties of the 16-bit floats.
        limits = np.add.outer(2.0 ** np.array([7, 8, 15, 16, 31, 32, 63, 64]), [-1, -0.5, 0, 1])
        ties = np.add.outer([1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-11, 65520], [-(2**-30), 0, 2**-30])
        with np.errstate(over="ignore"):
            edges = np.append(limits, ties).astype(x.dtype)
        x = np.concatenate([x, edges, -edges])
    return [Case("convert {}", [x], tensor(x.shape, to)) for to in ELEMENTS]


def list_number_cases(element):
    def case(head, operands, *shape, vocab=None):
        return Case(head, operands, tensor(shape, element), vocab)

    x, (a, b) = draw(element, 7, 3, 37), draw_pairs(element)
    zeros = -np.zeros((2, 2), x.dtype)
    return [
        *(case(f"{name} {{}}", [a, b], a.size) for name in ("add", "sub", "mul")),
        case("neg {}", [a], a.size),
        case("sum {}", [x]),
        case("sum {}", [zeros]),
        case("sum_along {} axis 0", [x], 3, 37),
        case("sum_along {} axis 2", [x], 7, 3),
        case("sum_along {} axis 1", [np.stack([a, b], 1)], a.size),
        case("fold {} axis 0 size 3 step 1 dilation 2 extent 11", [x], 11, 37),
        case("fold {} axis 1 size 37 step 5 dilation 1 extent 50", [x], 7, 50),
        case("fold {} axis 0 size 2 step 1 dilation 1 extent 3", [zeros], 3),
        case("scatter {}", [x, np.array([4, 0, 4, 4, 1, 0, 4], np.int32)], 5, 3, 37, vocab=5),
        case("scatter {}", [zeros, np.array([1, 1], np.int32)], 2, 2, vocab=2),
    ]


def list_float_cases(element):
    def case(head, operands, *shape):
        return Case(head, operands, tensor(shape, element))

    x, (a, b) = draw(element, 7, 3, 37), draw_pairs(element)
    pairs = np.stack([a, b], 1)
    cases = [
        *(case(f"{name} {{}}", [a, b], a.size) for name in ("div", "powf", "maximum", "step")),
        *(case(f"map {kind} {{}}", [a], a.size) for kind in MAPS),
        case("matmul {}", [x, draw(element, 7, 37, 18)], 7, 3, 18),
        case("matmul {}", [a[:, None], b[None, :15]], a.size, 15),
    ]
    for operand, axis in ((x, 0), (x, 2), (pairs, 1)):
        rest = np.delete(operand.shape, axis)
        cases += [
            case(f"max_along {{}} axis {axis}", [operand], *rest),
            case(f"logsumexp {{}} axis {axis}", [operand], *rest),
            case(f"log_softmax {{}} axis {axis}", [operand], *operand.shape),
            Case(
                f"argmax_along {{}} axis {axis}", [operand], tensor(rest, "i64" if axis else "i32")
            ),
        ]
    return cases


def list_cases(element):
    cases = list_moving_cases(element) + list_conversions(element)
    if element in (*NUMBERS, "ui32", "ui64"):
        cases.append(Case("random {} shape [3, 23]", [draw("i32", 2)], tensor((3, 23), element)))
    if element in NUMBERS:
        cases += list_number_cases(element)
    if element in FLOATS:
        cases += list_float_cases(element)
    return cases


def find_problem(case, actual, engine):
    op = case.statements()[-1]
    expected = reference.evaluate(op, *case.operands)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    is_right = has_same_bits(actual, expected)
    name = case.head.split()[0]
    if name in LIBM_ULPS:
        is_right |= count_ulps(actual, expected) <= LIBM_ULPS[name]
    if engine == "fast" and name in (*LIBM_ULPS, "sum", "sum_along", "matmul", "fold", "scatter"):
        bounds = enclose_op(op, [Bounds.point(x) for x in case.operands])
        is_right |= bounds.contains(actual) & ~bounds.is_unknown | (actual == expected)
    problem = describe(is_right, actual, expected)
    return problem and f"{op.line}: {problem}"


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("element", ELEMENTS)
def test_values(element, engine):
    cases = list_cases(element)
    results = run_cases(cases, **ENGINES[engine])
    problems = [find_problem(*pair, engine) for pair in zip(cases, results, strict=True)]
    assert not any(problems), "\n".join(filter(None, problems))


def test_every_op_has_a_case():
    tested = {op.name for case in list_cases("f32") for op in case.statements()}
    assert tested == list_op_names() - {"topos.grad", "topos.vjp", "topos.jvp"}


# The known-answer vectors that Random123 publishes for Philox4x32-10.
@pytest.mark.parametrize(
    ("counter", "key", "block"),
    [
        ([0] * 4, [0] * 2, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
        ([2**32 - 1] * 4, [2**32 - 1] * 2, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
        (
            [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
            [0xA4093822, 0x299F31D0],
            [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
        ),
    ],
)
def test_the_reference_is_philox(counter, key, block):
    assert reference.philox(np.array([counter]), key).tolist() == [block]
