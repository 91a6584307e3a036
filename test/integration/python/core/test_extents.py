"""The algebra of dynamic extents, against Python's integers."""

import itertools
import operator

import pytest
from hypothesis import given, settings, strategies as st

from topos._src.core import extents

A, B = extents.named("a", 0), extents.named("b", 0)
POINTS = list(itertools.product([0, 1, 2, 3, 7, 12], repeat=2))
STEPS = [
    (operator.add, operator.add),
    (operator.sub, operator.sub),
    (operator.mul, operator.mul),
    (extents.smaller, min),
    (extents.larger, max),
]


def combine(steps, left, right):
    """Each operand is a size, and its values at all points."""
    return steps[0](left[0], right[0]), list(map(steps[1], left[1], right[1]))


def constant(number):
    return number, [number] * len(POINTS)


def extend(operands):
    division = st.sampled_from([(operator.floordiv,) * 2, (operator.mod,) * 2])
    divisors = st.sampled_from([2, 3, 4, 6, -2]).map(constant) | st.just(
        (B + 1, [b + 1 for _, b in POINTS])
    )
    return st.builds(combine, st.sampled_from(STEPS), operands, operands) | st.builds(
        combine, division, operands, divisors
    )


NAMES = st.sampled_from([(A, [a for a, _ in POINTS]), (B, [b for _, b in POINTS])])
SIZES = st.recursive(NAMES | st.integers(-3, 5).map(constant), extend, max_leaves=7)


@settings(max_examples=400)
@given(SIZES, SIZES)
def test_what_is_computed_and_known_holds_for_all_sizes(first, second):
    (x, xs), (y, ys) = first, second
    # The text has the steps that the compiled code takes.
    assert [eval(repr(x), {"a": a, "b": b}) for a, b in POINTS] == xs
    assert not extents.same(x, y) or xs == ys
    assert not extents.is_at_most(x, y) or all(map(operator.le, xs, ys))
    assert extents.may_equal(x, y) or not any(map(operator.eq, xs, ys))


@pytest.mark.parametrize(
    ("size", "text"),
    [
        (A * B - A, "a * (b - 1)"),
        ((A - 2) * (B - 2) * 8 // (B - 2) // 4, "(a - 2) * 2"),
        ((A + 1) * (A + 1), "(a + 1) * (a + 1)"),
        (A - extents.smaller(A, 1), "max(a - 1, 0)"),
        (extents.larger(extents.larger(A - 1, 0) - 1, 0), "max(a - 2, 0)"),
        (extents.smaller(512, A), "min(a, 512)"),
        (((A - 2) // 2 + 1) // 2, "a // 4"),
        ((A + B) - B - A + 3, "3"),
        (A * 6 % 3, "0"),
    ],
)
def test_forms(size, text):
    assert repr(size) == text


def test_what_all_sizes_answer_alike_is_a_bool():
    truths = [A >= 0, A + 1 > A, A != -1, A * B == B * A, A % 4 < 4, A // 2 <= A, bool(A + 1)]
    assert all(truth is True for truth in truths)
    assert all(lie is False for lie in [A < 0, A == A + 1, A != A, extents.smaller(A, 3) > 3])
