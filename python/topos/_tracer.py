"""The value that a traced function computes with."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, cast

import numpy as np
from numpy.typing import DTypeLike

import topos
from topos._host import DType, HostArray, Shape, describe, to_host

if TYPE_CHECKING:
    from topos._reductions import Axes
    from topos._tracing import ArrayLike, Trace

# NumPy's ufuncs that Topos knows under another name.
_UFUNC_NAMES = {
    "absolute": "abs",
    "bitwise_and": "logical_and",
    "bitwise_or": "logical_or",
    "bitwise_xor": "logical_xor",
    "invert": "logical_not",
}


def _traced(value: object) -> Tracer:
    """An operation on a tracer gives a tracer."""
    return cast(Tracer, value)


def _dimensions(arguments: tuple[Any, ...]) -> Any:
    """Takes `f(2, 3)` for `f((2, 3))`."""
    return arguments[0] if len(arguments) == 1 else arguments


class Adaptation(NamedTuple):
    """Of an array that is made of Python floats, and like those takes the type that it meets."""

    convert: Callable[[DType], Tracer]
    # Whether float32 may not hold its numbers.
    is_rounded: bool


class Tracer:
    """Stands for an array while a function is recorded. It has a shape and a type, but no data."""

    __slots__ = ("adaptation", "dtype", "node", "shape", "trace", "varied", "weak")

    def __init__(
        self, trace: Trace, node: int, dtype: DType, shape: Shape, weak: bool, varied: bool
    ) -> None:
        self.trace = trace
        self.node = node
        self.dtype = dtype
        self.shape = shape
        # Whether it stands for a Python or NumPy scalar, which takes the type that it meets.
        self.weak = weak
        # Whether it depends on a value that is being differentiated by.
        self.varied = varied
        self.adaptation: Adaptation | None = None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def T(self) -> Tracer:
        return self.transpose()

    @property
    def mT(self) -> Tracer:
        return self.swapaxes(-1, -2)

    @property
    def value(self) -> HostArray:
        """On a `Tape`, the array that this stands for."""
        raise AttributeError("only a value on a topos.Tape has `.value`")

    @value.setter
    def value(self, array: ArrayLike) -> None:
        raise AttributeError("only a value on a topos.Tape has `.value`")

    @property
    def grad(self) -> HostArray | None:
        """On a `Tape`, the gradients that have reached this value, added up; None if none has."""
        raise AttributeError("only a value on a topos.Tape has `.grad`; use topos.grad")

    def __repr__(self) -> str:
        return f"<traced {describe(self)}>"

    def astype(self, dtype: DTypeLike) -> Tracer:
        return _traced(topos.convert(self, dtype))

    def reshape(self, *shape: int | Sequence[int]) -> Tracer:
        return _traced(topos.reshape(self, _dimensions(shape)))

    def transpose(self, *axes: int | Sequence[int] | None) -> Tracer:
        return _traced(topos.transpose(self, _dimensions(axes) if axes else None))

    def swapaxes(self, axis1: int, axis2: int) -> Tracer:
        return _traced(topos.swapaxes(self, axis1, axis2))

    def squeeze(self, axis: Axes = None) -> Tracer:
        return _traced(topos.squeeze(self, axis))

    def ravel(self) -> Tracer:
        return self.reshape(-1)

    flatten = ravel

    def sum(self, axis: Axes = None, *, keepdims: bool = False) -> Tracer:
        return _traced(topos.sum(self, axis, keepdims=keepdims))

    def mean(self, axis: Axes = None, *, keepdims: bool = False) -> Tracer:
        return _traced(topos.mean(self, axis, keepdims=keepdims))

    def var(self, axis: Axes = None, *, ddof: int = 0, keepdims: bool = False) -> Tracer:
        return _traced(topos.var(self, axis, ddof=ddof, keepdims=keepdims))

    def max(self, axis: Axes = None, *, keepdims: bool = False) -> Tracer:
        return _traced(topos.max(self, axis, keepdims=keepdims))

    def min(self, axis: Axes = None, *, keepdims: bool = False) -> Tracer:
        return _traced(topos.min(self, axis, keepdims=keepdims))

    def argmax(self, axis: int | None = None, *, keepdims: bool = False) -> Tracer:
        return _traced(topos.argmax(self, axis, keepdims=keepdims))

    def argmin(self, axis: int | None = None, *, keepdims: bool = False) -> Tracer:
        return _traced(topos.argmin(self, axis, keepdims=keepdims))

    def clip(self, min: ArrayLike | None = None, max: ArrayLike | None = None) -> Tracer:
        return _traced(topos.clip(self, min, max))

    def copy(self) -> Tracer:
        """A traced value never changes, so it is its own copy."""
        return self

    def __deepcopy__(self, memo: object) -> Tracer:
        return self

    def any(self, axis: Axes = None, *, keepdims: bool = False) -> Tracer:
        return _traced(topos.any(self, axis, keepdims=keepdims))

    def all(self, axis: Axes = None, *, keepdims: bool = False) -> Tracer:
        return _traced(topos.all(self, axis, keepdims=keepdims))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a value of rank 0 has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tracer]:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, index: Any) -> Tracer:
        return _traced(topos._indexing.subscript(self, index))

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        raise TypeError(
            "a traced value cannot be changed; "
            "make a new one with topos.dynamic_update_slice or topos.where"
        )

    def __neg__(self) -> Tracer:
        return _traced(topos.negative(self))

    def __pos__(self) -> Tracer:
        return self

    def __abs__(self) -> Tracer:
        return _traced(topos.abs(self))

    def __invert__(self) -> Tracer:
        return _traced(topos.logical_not(_boolean(self)))

    def __add__(self, other: ArrayLike) -> Tracer:
        return _traced(topos.add(self, other))

    def __radd__(self, other: ArrayLike) -> Tracer:
        return _traced(topos.add(other, self))

    def __sub__(self, other: ArrayLike) -> Tracer:
        return _traced(topos.subtract(self, other))

    def __rsub__(self, other: ArrayLike) -> Tracer:
        return _traced(topos.subtract(other, self))

    def __mul__(self, other: ArrayLike) -> Tracer:
        return _traced(topos.multiply(self, other))

    def __rmul__(self, other: ArrayLike) -> Tracer:
        return _traced(topos.multiply(other, self))

    def __truediv__(self, other: ArrayLike) -> Tracer:
        return _traced(topos.divide(self, other))

    def __rtruediv__(self, other: ArrayLike) -> Tracer:
        return _traced(topos.divide(other, self))

    def __floordiv__(self, other: ArrayLike) -> Tracer:
        return _traced(topos.floor_divide(self, other))

    def __rfloordiv__(self, other: ArrayLike) -> Tracer:
        return _traced(topos.floor_divide(other, self))

    def __mod__(self, other: ArrayLike) -> Tracer:
        return _traced(topos.remainder(self, other))

    def __rmod__(self, other: ArrayLike) -> Tracer:
        return _traced(topos.remainder(other, self))

    def __pow__(self, other: ArrayLike) -> Tracer:
        return _traced(topos.power(self, other))

    def __rpow__(self, other: ArrayLike) -> Tracer:
        return _traced(topos.power(other, self))

    def __matmul__(self, other: ArrayLike) -> Tracer:
        return _traced(topos.matmul(self, other))

    def __rmatmul__(self, other: ArrayLike) -> Tracer:
        return _traced(topos.matmul(other, self))

    def __and__(self, other: ArrayLike) -> Tracer:
        return _traced(topos.logical_and(_boolean(self), _boolean(other)))

    __rand__ = __and__

    def __or__(self, other: ArrayLike) -> Tracer:
        return _traced(topos.logical_or(_boolean(self), _boolean(other)))

    __ror__ = __or__

    def __xor__(self, other: ArrayLike) -> Tracer:
        return _traced(topos.logical_xor(_boolean(self), _boolean(other)))

    __rxor__ = __xor__

    def __lt__(self, other: ArrayLike) -> Tracer:
        return _traced(topos.less(self, other))

    def __le__(self, other: ArrayLike) -> Tracer:
        return _traced(topos.less_equal(self, other))

    def __gt__(self, other: ArrayLike) -> Tracer:
        return _traced(topos.greater(self, other))

    def __ge__(self, other: ArrayLike) -> Tracer:
        return _traced(topos.greater_equal(self, other))

    def __eq__(self, other: ArrayLike) -> Tracer:  # type: ignore[override]
        return NotImplemented if other is None else _traced(topos.equal(self, other))

    def __ne__(self, other: ArrayLike) -> Tracer:  # type: ignore[override]
        return NotImplemented if other is None else _traced(topos.not_equal(self, other))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """Serves `array + tracer`, and NumPy's functions that Topos has too."""
        function = getattr(topos, _UFUNC_NAMES.get(ufunc.__name__, ufunc.__name__), None)
        if "out" in options:
            raise TypeError(
                "a traced value cannot be written into a NumPy array; "
                "write `a = a + b` instead of `a += b`"
            )
        if function is None or method != "__call__" or options:
            raise TypeError(f"numpy.{ufunc.__name__} cannot be traced; use the functions of topos")
        if ufunc.__name__.startswith(("bitwise", "invert")):
            inputs = tuple(_boolean(operand) for operand in inputs)
        if ufunc.__name__.startswith(("less", "greater", "equal", "not_equal")):
            # A NumPy scalar on the left of a comparison arrives as an array of rank 0.
            inputs = tuple(x[()] if isinstance(x, np.ndarray) and not x.ndim else x for x in inputs)
        return function(*inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function in (np.shape, np.ndim, np.size):
            return function(np.broadcast_to(0, self.shape), *args[1:], **kwargs)
        if function.__module__ != "numpy" or function.__name__ not in topos.__all__:
            raise TypeError(
                f"numpy.{function.__name__} cannot be traced; use the functions of topos"
            )
        return getattr(topos, function.__name__)(*args, **kwargs)

    def __bool__(self) -> NoReturn:
        raise TypeError(
            f"cannot branch on {self!r}, which has no value until the function runs. "
            "Choose with topos.where(condition, a, b), loop with topos.scan, "
            "or name the argument in jit(f, static=...) to compile once for each of its values"
        )

    def _refuse_conversion(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError(
            f"{self!r} has no value until the function runs, so it cannot become a Python number "
            "or a NumPy array. Return it; for a size or an axis, use jit(f, static=...); "
            "to index a NumPy array with it, write topos.asarray(table)[indices]; "
            "to slice at it, use topos.dynamic_slice"
        )

    def __format__(self, specification: str) -> str:
        return self._refuse_conversion() if specification else repr(self)

    __array__ = __float__ = __index__ = __int__ = item = tolist = _refuse_conversion


def _boolean(value: ArrayLike) -> ArrayLike:
    dtype = value.dtype if isinstance(value, Tracer) else to_host(value).dtype
    if dtype != np.bool_:
        raise TypeError(
            f"`&`, `|`, `^` and `~` take booleans, not {dtype}, and are never bitwise; "
            "compare first, as in `(x > 0) & (y > 0)`"
        )
    return value
