"""The value that a traced function computes with."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, NoReturn, Protocol, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from topos._src.core.axes import Axes, to_axes
from topos._src.core.dispatch import call_for_numpy
from topos._src.core.extents import branch_error, is_dynamic
from topos._src.core.host import I64, DType, HostArray, Scalar, Shape, describe
from topos._src.core.names import array_functions


def _apply(name: str, *arguments: object, **options: object) -> Tracer:
    result: Tracer = array_functions[name](*arguments, **options)
    return result


def _operator(name: str) -> Callable[[Tracer, ArrayLike], Tracer]:
    return lambda self, other: _apply(name, self, other)


def _reflected(name: str) -> Callable[[Tracer, ArrayLike], Tracer]:
    return lambda self, other: _apply(name, other, self)


def _dimensions(arguments: tuple[Any, ...]) -> Any:
    """Takes `f(2, 3)` for `f((2, 3))`."""
    return arguments[0] if len(arguments) == 1 else arguments


class Adaptation(NamedTuple):
    """Of an array that is made of Python floats, and like those takes the type that it meets."""

    convert: Callable[[DType], Tracer]
    # Whether float32 may not hold its numbers.
    is_rounded: bool


class Owner(Protocol):
    """What a tracer knows of the trace that made it."""

    def misuse_error(self) -> Exception: ...


class Tracer:
    """Stands for an array while a function is recorded. It has a shape and a type, but no data."""

    __slots__ = ("adaptation", "dtype", "node", "question", "shape", "trace", "varied", "weak")

    def __init__(
        self, trace: Owner, node: int, dtype: DType, shape: Shape, weak: bool, varied: bool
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
        # If it is a comparison with a dynamic extent, the text of that.
        self.question: str | None = None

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
    def at(self) -> Any:
        """`x.at[index].set(values)` is a changed copy. See `topos.at`."""
        return _apply("at", self)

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
        return _apply("convert", self, dtype)

    def reshape(self, *shape: int | Sequence[int]) -> Tracer:
        return _apply("reshape", self, _dimensions(shape))

    def transpose(self, *axes: int | Sequence[int] | None) -> Tracer:
        return _apply("transpose", self, _dimensions(axes) if axes else None)

    def swapaxes(self, axis1: int, axis2: int) -> Tracer:
        return _apply("swapaxes", self, axis1, axis2)

    def squeeze(self, axis: Axes = None) -> Tracer:
        return _apply("squeeze", self, axis)

    def ravel(self) -> Tracer:
        return self.reshape(-1)

    flatten = ravel

    def sum(self, axis: Axes = None, *, keepdims: bool = False) -> Tracer:
        return _apply("sum", self, axis, keepdims=keepdims)

    def mean(self, axis: Axes = None, *, keepdims: bool = False) -> Tracer:
        return _apply("mean", self, axis, keepdims=keepdims)

    def var(self, axis: Axes = None, *, ddof: int = 0, keepdims: bool = False) -> Tracer:
        return _apply("var", self, axis, ddof=ddof, keepdims=keepdims)

    def std(self, axis: Axes = None, *, ddof: int = 0, keepdims: bool = False) -> Tracer:
        return _apply("std", self, axis, ddof=ddof, keepdims=keepdims)

    def prod(self, axis: Axes = None, *, keepdims: bool = False) -> Tracer:
        return _apply("prod", self, axis, keepdims=keepdims)

    def cumsum(self, axis: int | None = None) -> Tracer:
        return _apply("cumsum", self, axis)

    def cumprod(self, axis: int | None = None) -> Tracer:
        return _apply("cumprod", self, axis)

    def argsort(self, axis: int | None = -1) -> Tracer:
        return _apply("argsort", self, axis)

    def repeat(self, repeats: int | Sequence[int], axis: int | None = None) -> Tracer:
        return _apply("repeat", self, repeats, axis)

    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tracer:
        return _apply("diagonal", self, offset, axis1, axis2)

    def dot(self, other: ArrayLike) -> Tracer:
        return _apply("dot", self, other)

    def max(self, axis: Axes = None, *, keepdims: bool = False) -> Tracer:
        return _apply("max", self, axis, keepdims=keepdims)

    def min(self, axis: Axes = None, *, keepdims: bool = False) -> Tracer:
        return _apply("min", self, axis, keepdims=keepdims)

    def argmax(self, axis: int | None = None, *, keepdims: bool = False) -> Tracer:
        return _apply("argmax", self, axis, keepdims=keepdims)

    def argmin(self, axis: int | None = None, *, keepdims: bool = False) -> Tracer:
        return _apply("argmin", self, axis, keepdims=keepdims)

    def clip(self, min: ArrayLike | None = None, max: ArrayLike | None = None) -> Tracer:
        return _apply("clip", self, min, max)

    def copy(self) -> Tracer:
        """A traced value never changes, so it is its own copy."""
        return self

    def __deepcopy__(self, memo: object) -> Tracer:
        return self

    def any(self, axis: Axes = None, *, keepdims: bool = False) -> Tracer:
        return _apply("any", self, axis, keepdims=keepdims)

    def all(self, axis: Axes = None, *, keepdims: bool = False) -> Tracer:
        return _apply("all", self, axis, keepdims=keepdims)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a value of rank 0 has no length")
        if is_dynamic(self.shape[0]):
            raise TypeError(
                f"the length of {self!r} is the dynamic extent {self.shape[0]}, so it has no `len` "
                "and Python cannot iterate over it. Write `x.shape[0]`, and loop with topos.scan"
            )
        return self.shape[0]

    def __iter__(self) -> Iterator[Tracer]:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, index: Any) -> Tracer:
        return _apply("subscript", self, index)

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        raise TypeError("a traced value cannot be changed; write `x = x.at[index].set(values)`")

    def __neg__(self) -> Tracer:
        return _apply("negative", self)

    def __pos__(self) -> Tracer:
        return self

    def __abs__(self) -> Tracer:
        return _apply("abs", self)

    def __invert__(self) -> Tracer:
        return _apply("invert", self)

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
    __matmul__ = _operator("matmul")
    __rmatmul__ = _reflected("matmul")
    __and__ = __rand__ = _operator("bitwise_and")
    __or__ = __ror__ = _operator("bitwise_or")
    __xor__ = __rxor__ = _operator("bitwise_xor")
    __lshift__ = _operator("left_shift")
    __rlshift__ = _reflected("left_shift")
    __rshift__ = _operator("right_shift")
    __rrshift__ = _reflected("right_shift")
    __lt__ = _operator("less")
    __le__ = _operator("less_equal")
    __gt__ = _operator("greater")
    __ge__ = _operator("greater_equal")

    def __eq__(self, other: ArrayLike) -> Tracer:  # type: ignore[override]
        return NotImplemented if other is None else _apply("equal", self, other)

    def __ne__(self, other: ArrayLike) -> Tracer:  # type: ignore[override]
        return NotImplemented if other is None else _apply("not_equal", self, other)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """Serves `array + tracer`, and NumPy's functions that Topos has too."""
        if "out" in options:
            raise TypeError(
                "a traced value cannot be written into a NumPy array; "
                "write `a = a + b` instead of `a += b`"
            )
        if method != "__call__":
            return call_for_numpy(f"{ufunc.__name__}.{method}", inputs, {"axis": 0} | options)
        if ufunc.__name__.startswith(("less", "greater", "equal", "not_equal")):
            # A NumPy scalar on the left of a comparison arrives as an array of rank 0.
            inputs = tuple(x[()] if isinstance(x, np.ndarray) and not x.ndim else x for x in inputs)
        return call_for_numpy(ufunc.__name__, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function is np.size:
            axes = to_axes(args[1] if args[1:] else kwargs.get("axis"), self.ndim)
            return math.prod(self.shape[axis] for axis in axes)
        if function in (np.shape, np.ndim):
            return getattr(self, function.__name__)
        name = f"{function.__module__}.{function.__name__}".removeprefix("numpy.")
        return call_for_numpy(name, args, kwargs)

    def __bool__(self) -> NoReturn:
        if self.question:
            raise branch_error(self.question)
        raise TypeError(
            f"cannot branch on {self!r}, which has no value until the function runs. "
            "Choose with topos.where(condition, a, b) or topos.cond, "
            "loop with topos.scan or topos.while_loop, "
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


class Index(Tracer):
    """A size as an `index` of one function, which is how ops and nested functions take it."""

    __slots__ = ("extent",)

    def __init__(self, trace: Owner, node: int, extent: int) -> None:
        super().__init__(trace, node, I64, (), weak=True, varied=False)
        self.extent = extent


Array: TypeAlias = Tracer | HostArray
ArrayLike: TypeAlias = Array | Scalar | Sequence[Any]


def with_weakness(value: Tracer, weak: bool) -> Tracer:
    """The same node as a scalar, which takes the type that it meets, or as a plain array."""
    is_weak = weak and not value.shape
    return type(value)(value.trace, value.node, value.dtype, value.shape, is_weak, value.varied)
