"""The types of a random program's values, and the numbers that fill them."""

import math
from dataclasses import dataclass, replace
from random import Random

import ml_dtypes
import numpy as np

from derivatives.programs import dtype_of
from numerics.ir import Array, Shape

FLOATS = ("f16", "bf16", "f32", "f64")
INTEGERS = ("i8", "i16", "i32", "i64", "index")
ELEMENTS = (*FLOATS, "i1", *INTEGERS)
# The bits of each float type's significand.
PRECISIONS = (8, 11, 24, 53)


@dataclass(frozen=True)
class Value:
    """A scalar, or a tensor with the shape that it has at run time. Its type has a `?` for each
    of the `dynamic` axes. Without a name, it stands for that type."""

    element: str
    shape: Shape | None = None
    dynamic: frozenset[int] = frozenset()
    name: str = ""

    def __str__(self) -> str:
        return self.name

    @property
    def type(self) -> str:
        if self.shape is None:
            return self.element
        extents = ("?" if axis in self.dynamic else n for axis, n in enumerate(self.shape))
        return f"tensor<{''.join(f'{extent}x' for extent in extents)}{self.element}>"

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def volume(self) -> int:
        return math.prod(self.shape or ())

    @property
    def dtype(self) -> np.dtype:
        return dtype_of(self.element)

    @property
    def is_float(self) -> bool:
        return self.element in FLOATS

    @property
    def scalar(self) -> "Value":
        return Value(self.element)

    def of(self, element: str) -> "Value":
        return replace(self, element=element, name="")

    def shaped(self, axes: list[tuple[int, bool]]) -> "Value":
        """With an extent for each axis, and whether it is dynamic."""
        dynamic = frozenset(axis for axis, (_, is_dynamic) in enumerate(axes) if is_dynamic)
        return Value(self.element, tuple(extent for extent, _ in axes), dynamic)

    @property
    def axes(self) -> list[tuple[int, bool]]:
        return [(extent, axis in self.dynamic) for axis, extent in enumerate(self.shape)]


INDEX = Value("index")


def join(items) -> str:
    return ", ".join(map(str, items))


def types(values) -> str:
    return join(value.type for value in values)


def typed(*values: Value) -> str:
    return f"{join(values)} : {types(values)}"


def parameters(values) -> str:
    return join(f"{value}: {value.type}" for value in values)


def width(element: str) -> int:
    return 1 if element == "i1" else dtype_of(element).itemsize * 8


def to_array(numbers, like: Value) -> Array:
    """Integers wrap and floats round. One number stands for all."""
    if like.is_float:
        wide = np.array(numbers, np.float64)
    else:
        mask = 2 ** width(like.element) - 1
        wide = np.array([int(n) & mask for n in np.ravel(np.array(numbers, object))], np.uint64)
    with np.errstate(all="ignore"):
        return np.resize(wide.astype(like.dtype), like.shape or ())


def literal(array: Array) -> str:
    """A number, or nested lists of them, to the bit."""
    if array.ndim:
        return f"[{join(map(literal, array))}]"
    if array.dtype.kind in "bi":
        return str(array).lower()
    if math.isfinite(array):
        return f"{float(array):.17e}"
    return f"0x{int(array.view(f'u{array.itemsize}')):X}"


def draw_wide_integer(random: Random, bits: int) -> int:
    """Near a power of two, or near a tie of rounding to some float type."""
    top = random.choice([bits - 1, bits - 2, random.randrange(bits)])
    tie = 2 ** max(top, 0) >> random.choice(PRECISIONS)
    near = 2 ** max(top, 0) + random.choice([0, tie]) + random.randint(-1, 1)
    return random.choice([near, near, -near, random.getrandbits(bits), random.randint(-2, 2)])


def draw_wide_float(random: Random, element: str) -> float:
    info = ml_dtypes.finfo(dtype_of(element))
    limits = [info.max, info.tiny, info.smallest_subnormal]
    special = random.choice([0, 0, 1, 0.5, 2.5, math.inf, math.nan, *limits])
    near_tie = 1 + 2.0 ** -random.choice(PRECISIONS) + random.randint(-1, 1) * float(info.eps)
    scaled = random.uniform(1, 2) * 2.0 ** random.randrange(info.minexp, info.maxexp - 1)
    choices = [special, special, near_tie, scaled, draw_wide_integer(random, 64)]
    return random.choice([-1, 1]) * float(random.choice(choices))


def draw_number(random: Random, element: str, is_wide: bool) -> float:
    if element in FLOATS:
        return draw_wide_float(random, element) if is_wide else random.uniform(-1.5, 1.5)
    return draw_wide_integer(random, width(element)) if is_wide else random.randint(-4, 9)
