"""Extents that are known only when the function runs, and what can be known of them before.

A *size* is an integer or such an extent. Comparing two with `==` is an error unless the answer is
the same for all sizes, so the package asks `same` or `may_equal`, whichever it means.
"""

from __future__ import annotations

import functools
import math
import operator
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NoReturn

import numpy as np

from topos._src.core import polynomials
from topos._src.core.dispatch import call_for_numpy
from topos._src.core.host import Shape, is_data
from topos._src.core.names import array_functions
from topos._src.core.polynomials import Atom, Polynomial

# What an estimate of work takes a dynamic extent to be.
_NOMINAL_SIZE = 64
# The sign and the precedence of each step of `last_step` that is written between its operands.
_INFIXES = {"add": ("+", 1), "sub": ("-", 1), "mul": ("*", 2), "floordiv": ("//", 2)}


def is_size(value: object) -> bool:
    return isinstance(value, int | np.integer | Extent)


def _to_polynomial(size: Any) -> Polynomial:
    return size.polynomial if isinstance(size, Extent) else polynomials.constant(int(size))


def _to_factors(size: Any) -> tuple[int, tuple[Polynomial, ...]]:
    return (size.coefficient, size.factors) if isinstance(size, Extent) else (int(size), ())


def _from_factors(coefficient: int, factors: Iterable[Polynomial]) -> Any:
    ordered = tuple(sorted(factors, key=lambda p: (len(p), p)))
    return Extent(coefficient, ordered) if coefficient and ordered else coefficient


def _from_polynomial(p: Polynomial) -> Any:
    return _from_factors(*polynomials.factor(p))


def _add(a: Any, b: Any, times: int = 1) -> Any:
    if same(b, 0):
        return a
    return _from_polynomial(polynomials.add(_to_polynomial(a), _to_polynomial(b), times))


def _multiply(a: Any, b: Any) -> Any:
    (m, left), (n, right) = _to_factors(a), _to_factors(b)
    return _from_factors(m * n, left + right)


def _floor_divide(a: Any, b: Any) -> Any:
    (m, above), (n, below) = _to_factors(a), _to_factors(b)
    if not n:
        raise ZeroDivisionError(f"the dynamic extent {a} was divided by 0")
    divisor = math.gcd(m, n) if n > 0 else -math.gcd(m, n)
    a = _from_factors(m // divisor, (Counter(above) - Counter(below)).elements())
    b = _from_factors(n // divisor, (Counter(below) - Counter(above)).elements())
    if same(a, 0) or same(b, 1):
        return a
    return _from_polynomial(polynomials.floor_divide(_to_polynomial(a), _to_polynomial(b)))


def _power(a: Any, b: Any) -> Any:
    if isinstance(b, Extent) or b < 0:
        return array_functions["power"](a, b)
    return math.prod([a] * b)


def _comparison(name: str, sign: str, decide: Callable[[Any, Any], bool | None]) -> Any:
    """A bool where all sizes give the same one, and else a traced one."""

    def compare(a: Any, b: Any) -> Any:
        if is_size(a) and is_size(b) and (answer := decide(a, b)) is not None:
            return answer
        result = array_functions[name](a, b)
        if not result.shape:
            result.question = f"{a} {sign} {b}"
        return result

    return compare


def _decide_order(a: Any, b: Any) -> bool | None:
    return True if is_at_most(a, b) else False if is_at_most(b + 1, a) else None


def _decide_equality(a: Any, b: Any, if_equal: bool) -> bool | None:
    return if_equal if same(a, b) else None if may_equal(a, b) else not if_equal


# By NumPy's names. These keep two sizes a size, and anything else makes a traced scalar of one.
_ON_SIZES: dict[str, Callable[[Any, Any], Any]] = {
    "add": _add,
    "subtract": functools.partial(_add, times=-1),
    "multiply": _multiply,
    "floor_divide": _floor_divide,
    "remainder": lambda a, b: a - _floor_divide(a, b) * b,
    "power": _power,
}
_COMPARISONS = {
    "less": _comparison("less", "<", lambda a, b: _decide_order(a + 1, b)),
    "less_equal": _comparison("less_equal", "<=", _decide_order),
    "greater": _comparison("greater", ">", lambda a, b: _decide_order(b + 1, a)),
    "greater_equal": _comparison("greater_equal", ">=", lambda a, b: _decide_order(b, a)),
    "equal": _comparison("equal", "==", lambda a, b: _decide_equality(a, b, True)),
    "not_equal": _comparison("not_equal", "!=", lambda a, b: _decide_equality(a, b, False)),
}


def _apply(name: str, a: Any, b: Any) -> Any:
    # A list must not be taken for an array, since `[x] * n` means another thing.
    if not all(isinstance(x, Extent) or is_data(x) or hasattr(x, "node") for x in (a, b)):
        return NotImplemented
    if name in _COMPARISONS:
        return _COMPARISONS[name](a, b)
    if name in _ON_SIZES and is_size(a) and is_size(b):
        return _ON_SIZES[name](to_size(a), to_size(b))
    return array_functions[name](a, b)


def _operator(name: str) -> Callable[[Extent, Any], Any]:
    return lambda self, other: _apply(name, self, other)


def _reflected(name: str) -> Callable[[Extent, Any], Any]:
    return lambda self, other: _apply(name, other, self)


def branch_error(question: str) -> TypeError:
    return TypeError(
        f"cannot branch on `{question}`, since a dynamic extent has no value until the function "
        "runs. Choose with topos.where, topos.cond, topos.minimum or topos.maximum, "
        "or leave that axis out of `dynamic` to compile once for each of its sizes"
    )


class Extent:
    """The size of an axis that `jit(f, dynamic=...)` leaves open, or arithmetic on such sizes.

    With integers and other extents, `+`, `-`, `*`, `//` and `%` give extents, which may stand in
    shapes and slices. Where one meets an array, a float or `/`, it is a traced integer.
    """

    __slots__ = ("coefficient", "factors", "polynomial")

    def __init__(self, coefficient: int, factors: tuple[Polynomial, ...]) -> None:
        # It stays a product, so that the compiler sees which axes a reshape merges.
        self.coefficient, self.factors = coefficient, factors
        self.polynomial: Polynomial = functools.reduce(
            polynomials.multiply, factors, polynomials.constant(coefficient)
        )

    def __repr__(self) -> str:
        return _spell(self)

    def __neg__(self) -> Any:
        return self * -1

    def __pos__(self) -> Any:
        return self

    def __abs__(self) -> Any:
        return larger(self, -self)

    __add__ = _operator("add")
    __radd__ = _reflected("add")
    __sub__ = _operator("subtract")
    __rsub__ = _reflected("subtract")
    __mul__ = _operator("multiply")
    __rmul__ = _reflected("multiply")
    __truediv__ = _operator("divide")
    __rtruediv__ = _reflected("divide")
    __floordiv__ = _operator("floor_divide")
    __rfloordiv__ = _reflected("floor_divide")
    __mod__ = _operator("remainder")
    __rmod__ = _reflected("remainder")
    __pow__ = _operator("power")
    __rpow__ = _reflected("power")
    __lt__ = _operator("less")
    __le__ = _operator("less_equal")
    __gt__ = _operator("greater")
    __ge__ = _operator("greater_equal")
    __eq__ = _operator("equal")
    __ne__ = _operator("not_equal")

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """Serves `array * n`, and such as `np.sqrt(n)`."""
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        if options or not (name in _ON_SIZES or name in _COMPARISONS):
            return call_for_numpy(name, inputs, options)
        # A NumPy scalar on the left of a comparison arrives as an array of rank 0.
        return _apply(
            name, *(x[()] if isinstance(x, np.ndarray) and not x.ndim else x for x in inputs)
        )

    def __bool__(self) -> bool:
        if may_equal(self, 0):
            raise branch_error(repr(self))
        return True

    def __hash__(self) -> NoReturn:
        # Otherwise `n in {1, 2}` would be false whatever the size.
        raise TypeError(f"the dynamic extent {self} cannot be looked up in a set or a dict")

    def _refuse_conversion(self, *args: object) -> NoReturn:
        raise TypeError(
            f"the dynamic extent {self} has no value until the function runs, so it cannot become "
            "a Python number. Use the functions of topos, such as zeros, arange, sqrt and "
            "fori_loop, for those of NumPy, math and range; or leave that axis out of `dynamic`"
        )

    def __format__(self, specification: str) -> str:
        return self._refuse_conversion() if specification else repr(self)

    __float__ = __index__ = __int__ = __round__ = _refuse_conversion


def last_step(extent: Extent) -> tuple[str, Any, Any]:
    """The last step that computes `extent`, and that step's two operands.

    The step is "add", "sub", "mul", "floordiv", "min" or "max", or else "name".
    """
    if extent.coefficient != 1:
        return "mul", Extent(1, extent.factors), extent.coefficient
    if len(extent.factors) > 1:
        return "mul", Extent(1, extent.factors[:-1]), Extent(1, extent.factors[-1:])
    p = extent.polynomial
    for atom, number, others in polynomials.find_linear(p, "ramp"):
        if abs(number) == 1:
            moved = _from_polynomial(polynomials.add(others, atom.operands[0], number))
            rest = _from_polynomial(others)
            return ("max", moved, rest) if number > 0 else ("min", rest, moved)
    if len(p) > 1:
        # What is subtracted comes last, and otherwise the constant.
        atoms, number = min(p, key=lambda term: (term[1] > 0, bool(term[0])))
        last = _from_polynomial(((atoms, abs(number)),))
        return ("add", extent - last, last) if number > 0 else ("sub", extent + last, last)
    kind, (first, second) = p[0][0][0]
    if kind == "name":
        return kind, first, second
    return "floordiv", _from_polynomial(first), _from_polynomial(second)


def _spell(size: Any, least: int = 0) -> str:
    """In parentheses if its precedence is below `least`."""
    if not isinstance(size, Extent):
        return str(size)
    step, a, b = last_step(size)
    if step not in _INFIXES:
        return str(a) if step == "name" else f"{step}({a}, {b})"
    sign, precedence = _INFIXES[step]
    text = f"{_spell(a, precedence)} {sign} {_spell(b, precedence + 1)}"
    return text if precedence >= least else f"({text})"


def named(name: str, recording: int) -> Any:
    """Equal names of two recordings have nothing to do with each other."""
    return _from_polynomial(polynomials.of_atom(Atom("name", (name, recording))))


def to_size(value: Any) -> int:
    """To a type checker an extent is an int, as it stands wherever one does."""
    return value if isinstance(value, Extent) else operator.index(value)  # type: ignore[return-value]


def is_dynamic(*sizes: object) -> bool:
    return Extent in map(type, sizes)


def identify(size: Any) -> Hashable:
    """A key that is equal for sizes which are known to be."""
    return size.polynomial if isinstance(size, Extent) else size


def same(a: Any, b: Any) -> bool:
    """Whether two sizes are known to be equal."""
    if isinstance(a, Extent) and isinstance(b, Extent):
        return a.polynomial == b.polynomial
    return not is_dynamic(a, b) and bool(a == b)


def same_shape(a: Sequence[int], b: Sequence[int]) -> bool:
    return len(a) == len(b) and all(map(same, a, b))


def is_at_most(a: Any, b: Any) -> bool:
    """Whether `a <= b` is known."""
    if not is_dynamic(a, b):
        return bool(a <= b)
    return polynomials.is_nonnegative(polynomials.add(_to_polynomial(b), _to_polynomial(a), -1))


def is_less(a: Any, b: Any) -> bool:
    """Whether `a < b` is known."""
    return is_at_most(a + 1, b)


def may_equal(a: Any, b: Any) -> bool:
    return same(a, b) or (is_dynamic(a, b) and not is_less(a, b) and not is_less(b, a))


def may_match(a: Sequence[int], b: Sequence[int]) -> bool:
    """Whether two shapes may turn out equal."""
    return len(a) == len(b) and all(map(may_equal, a, b))


def is_empty(shape: Iterable[Any]) -> bool:
    """Whether an extent is 0 for all sizes."""
    return 0 in map(identify, shape)


def larger(a: Any, b: Any) -> Any:
    if not is_dynamic(a, b):
        return max(a, b)
    return b + _from_polynomial(polynomials.ramp(_to_polynomial(a - b)))


def smaller(a: Any, b: Any) -> Any:
    return a + b - larger(a, b)


def choose(sizes: Sequence[int]) -> int | None:
    """The one to go on with of sizes that must be equal, or None if they cannot be."""
    chosen = min(sizes, key=is_dynamic)
    return chosen if all(may_equal(chosen, size) for size in sizes) else None


def choose_shape(shapes: Sequence[Shape]) -> Shape | None:
    if len(set(map(len, shapes))) != 1:
        return None
    chosen: Any = tuple(map(choose, zip(*shapes, strict=True)))
    return None if any(size is None for size in chosen) else tuple(chosen)


def estimate(*sizes: int) -> int:
    """Roughly their product."""
    return math.prod(_NOMINAL_SIZE if is_dynamic(size) else size for size in sizes)
