"""The table of rules, and what they share.

A rule takes a `Call`, and then the op's arguments in the order of its schema. A result is then
rounded to its type and given its axes of extent 1. Among several, one may be a function that makes
it. A rule raises NotImplementedError for arguments that it does not take.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import fx

from topos._src.core.host import BOOL, I64, DType, Shape, is_float, widened
from topos._src.core.tracer import ArrayLike, Tracer
from topos._src.core.tracing import lift
from topos._src.numpy.promotion import cast, strengthen

Rule = Callable[..., Any]
R = TypeVar("R", bound=Rule)

# By "op" for all overloads, or "op.overload", of ATen. Any other is under "namespace::op".
RULES: dict[Any, Rule] = {}


class Call(NamedTuple):
    node: fx.Node
    # The first result. None for a check.
    result: Any

    @property
    def shape(self) -> Shape:
        shape: Shape = self.result.shape
        return shape

    @property
    def dtype(self) -> DType:
        dtype: DType = self.result.dtype
        return dtype

    def get_model(self, position: int) -> Any:
        """PyTorch's stand-in for an argument."""
        return fx.map_arg(self.node.args[position], lambda operand: operand.meta["val"])

    def widen(self, x: ArrayLike) -> Tracer:
        """`x` in the type that the op computes in: that of its result, but at least float32."""
        return to(x, widened(self.dtype) if is_float(self.dtype) else self.dtype)


def rule(*names: Any) -> Callable[[R], R]:
    def register(function: R) -> R:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


def find_rule(op: Any) -> Rule | None:
    if not isinstance(op, torch._ops.OpOverload):
        return RULES.get(op)
    name = op.overloadpacket.__name__
    if op.namespace != "aten":
        return RULES.get(f"{op.namespace}::{name}")
    return RULES.get(op.__name__) or RULES.get(name)


def to(x: ArrayLike, dtype: DType) -> Tracer:
    """Converts as PyTorch does, in which an integer that does not fit wraps around."""
    if isinstance(x, complex):
        raise NotImplementedError("it has a complex number")
    if isinstance(x, int | float):
        x = cast(np.asarray(x).astype(dtype).flat[0], dtype)
    value = strengthen(lift(x))
    if is_float(value.dtype) and not is_float(dtype) and dtype != BOOL and dtype.itemsize < 4:
        value = cast(value, I64)
    return cast(value, dtype)


def wrap_axis(axis: int, x: Tracer) -> int:
    """A tensor of rank 0 takes the axes 0 and -1."""
    return axis % max(x.ndim, 1)


def at_least_vector(x: Tracer) -> Tracer:
    return x if x.ndim else x.reshape(1)
