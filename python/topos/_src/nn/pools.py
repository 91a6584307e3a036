"""Pooling, on images of [batch, channels, height, width]."""

from collections.abc import Callable

from topos import _core
from topos._src.core.axes import ShapeLike
from topos._src.core.eager import operation
from topos._src.core.host import F32, F64, is_float
from topos._src.core.tracer import Array, ArrayLike, Tracer
from topos._src.core.tracing import lift
from topos._src.nn.windows import Padding, to_padding, to_pair
from topos._src.numpy.promotion import cast
from topos._src.transforms.custom import custom_vjp

__all__ = ["avg_pool", "max_pool"]


def _call_with_rule(
    name: str,
    compute: Callable[[Tracer], Tracer],
    pull_back: Callable[[Tracer, Tracer, Tracer], Tracer],
    x: Tracer,
) -> Tracer:
    """Records a function of C++ that has a reverse rule of its own, as a large `max_pool` has."""

    def forward(x: Tracer) -> tuple[Tracer, tuple[Tracer, Tracer]]:
        result = ruled(x)
        return result, (x, result)

    ruled = custom_vjp(lambda x: compute(x))
    vars(ruled)["__name__"] = name
    ruled.defvjp(forward, lambda saved, seed: (pull_back(saved[0], saved[1], seed),))
    return lift(ruled(x))


_core.set_hook("custom", _call_with_rule)


def _pool(
    is_maximum: bool, x: Tracer, size: ShapeLike, stride: ShapeLike | None, padding: Padding
) -> Tracer:
    extents = to_pair("size", size)
    steps = extents if stride is None else to_pair("stride", stride)
    return _core.pool(is_maximum, x, extents, steps, to_padding(padding))


@operation
def max_pool(
    x: ArrayLike, size: ShapeLike, stride: ShapeLike | None = None, padding: Padding = 0
) -> Array:
    """The maximum of each window; `stride` is `size` by default. Ties go to the earliest entry."""
    return _pool(True, lift(x), size, stride, padding)


@operation
def avg_pool(
    x: ArrayLike, size: ShapeLike, stride: ShapeLike | None = None, padding: Padding = 0
) -> Array:
    """The mean of each window, in which padding counts as zeros."""
    x = lift(x)
    if is_float(x.dtype):
        return _pool(False, x, size, stride, padding)
    return cast(_pool(False, cast(x, F64), size, stride, padding), F32)
