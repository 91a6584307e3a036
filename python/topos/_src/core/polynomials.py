"""The normal form of a dynamic extent: a polynomial with whole coefficients.

Two extents that have one form are equal for all sizes. Two that differ in form may be equal too.
"""

import functools
import math
import operator
from collections import Counter
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple, TypeAlias


class Atom(NamedTuple):
    """What a polynomial cannot take apart.

    A name has its text and the number of its recording, and is never negative. A quotient of two
    polynomials is rounded down. The ramp of one is its maximum with 0, which spells any minimum or
    maximum in just one way.
    """

    kind: Literal["name", "quotient", "ramp"]
    operands: tuple[Any, ...]


Monomial: TypeAlias = tuple[Atom, ...]
# Sorted terms, none of which is 0. So the constant one comes first.
Polynomial: TypeAlias = tuple[tuple[Monomial, int], ...]


def _collect(terms: Iterable[tuple[Iterable[Atom], int]]) -> Polynomial:
    sums: Counter[Monomial] = Counter()
    for atoms, coefficient in terms:
        sums[tuple(sorted(atoms))] += coefficient
    return tuple(sorted(term for term in sums.items() if term[1]))


def constant(number: int) -> Polynomial:
    return (((), number),) if number else ()


def of_atom(atom: Atom) -> Polynomial:
    return (((atom,), 1),)


def to_constant(p: Polynomial) -> int | None:
    return None if any(atoms for atoms, _ in p) else sum(number for _, number in p)


def add(p: Polynomial, q: Polynomial, times: int = 1) -> Polynomial:
    """`p + times * q`."""
    return _collect([*p, *((atoms, times * number) for atoms, number in q)])


def scale(p: Polynomial, times: int) -> Polynomial:
    return add((), p, times)


def multiply(p: Polynomial, q: Polynomial) -> Polynomial:
    return _collect((a + b, m * n) for a, m in p for b, n in q)


def factor(p: Polynomial) -> tuple[int, tuple[Polynomial, ...]]:
    """Takes out the number and the atoms that all terms share."""
    if len(p) <= 1:
        atoms, number = p[0] if p else ((), 0)
        return number, tuple(map(of_atom, atoms))
    divisor = math.gcd(*(number for _, number in p))
    shared = functools.reduce(operator.and_, (Counter(atoms) for atoms, _ in p))
    rest = _collect(((Counter(atoms) - shared).elements(), n // divisor) for atoms, n in p)
    return divisor, (*map(of_atom, shared.elements()), rest)


def find_linear(p: Polynomial, kind: str) -> list[tuple[Atom, int, Polynomial]]:
    """Each atom of that kind which is a term by itself, its coefficient, and the other terms."""
    return [
        (atoms[0], number, p[:position] + p[position + 1 :])
        for position, (atoms, number) in enumerate(p)
        if len(atoms) == 1 and atoms[0].kind == kind
    ]


def floor_divide(p: Polynomial, q: Polynomial) -> Polynomial:
    """`q` must not be a constant below 1."""
    divisor = to_constant(q)
    if divisor is None:
        return of_atom(Atom("quotient", (p, q)))
    whole = _collect((atoms, n // divisor) for atoms, n in p if not atoms or n % divisor == 0)
    rest = add(p, whole, -divisor)
    if to_constant(rest) is not None:
        return whole
    if (shared := math.gcd(divisor, *(n for atoms, n in rest if atoms))) > 1:
        reduced = _collect((atoms, n // shared) for atoms, n in rest)
        return add(whole, floor_divide(reduced, constant(divisor // shared)))
    for atom, number, others in find_linear(rest, "quotient"):
        if number == 1 and (inner := to_constant(atom.operands[1])):
            joined = add(atom.operands[0], others, inner)
            return add(whole, floor_divide(joined, constant(inner * divisor)))
    return add(whole, of_atom(Atom("quotient", (rest, q))))


def ramp(p: Polynomial) -> Polynomial:
    """`max(p, 0)`."""
    if is_nonnegative(p):
        return p
    if is_nonnegative(scale(p, -1)):
        return ()
    if p[-1][1] < 0:
        return add(p, ramp(scale(p, -1)))
    for atom, number, others in find_linear(p, "ramp"):
        if number > 0 and is_nonnegative(scale(others, -1)):
            return ramp(add(others, atom.operands[0], number))
    return of_atom(Atom("ramp", (p,)))


def _is_plainly_nonnegative(p: Polynomial) -> bool:
    quotients = (atom for atoms, _ in p for atom in atoms if atom.kind == "quotient")
    operands = (operand for atom in quotients for operand in atom.operands)
    return all(number > 0 for _, number in p) and all(map(is_nonnegative, operands))


@functools.lru_cache(4096)
def is_nonnegative(p: Polynomial) -> bool:
    """True only if that holds for all sizes. It may miss a proof."""
    if _is_plainly_nonnegative(p):
        return True
    number, factors = factor(p)
    if len(factors) > 1:
        return number > 0 and all(map(is_nonnegative, factors))
    linear = find_linear(p, "ramp") + find_linear(p, "quotient")
    if not linear:
        return False

    # The outermost atom gives way to its bounds, in which the others may cancel.
    atom, number, others = max(linear, key=lambda found: len(repr(found[0])))
    if atom.kind == "ramp":
        cases = others, add(others, atom.operands[0], number)
        return (any if number > 0 else all)(map(is_nonnegative, cases))
    if number > 0 and _is_plainly_nonnegative(of_atom(atom)) and is_nonnegative(others):
        return True
    dividend, divisor = atom.operands[0], to_constant(atom.operands[1])
    if divisor is None:
        return False
    bound = add(dividend, constant(1 - divisor)) if number > 0 else dividend
    # A whole number that is above -1 is not negative.
    return is_nonnegative(add(add(constant(divisor - 1), others, divisor), bound, number))


def may_divide_by_zero(p: Polynomial) -> bool:
    return any(
        (atom.kind == "quotient" and to_constant(atom.operands[1]) is None)
        or any(map(may_divide_by_zero, atom.operands))
        for atoms, _ in p
        for atom in atoms
        if atom.kind != "name"
    )
