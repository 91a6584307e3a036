"""Random numbers from a key of Topos, for fused dropout and for libraries."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, NoReturn

from topos._src.core.host import F32, F64, I64, widened
from topos._src.core.tracer import Array, ArrayLike, Tracer
from topos._src.numpy import elementwise as ew, random
from topos._src.numpy.order import argsort
from topos._src.torch.rules.registry import Call, rule, to

_keys: ContextVar[Callable[[], Array] | None] = ContextVar("topos.draws", default=None)


@contextlib.contextmanager
def drawing_from(key: Tracer | None) -> Iterator[Callable[[], Array]]:
    """Gives each draw a key of its own. So does the function that it yields."""
    numbers = itertools.count()

    def next_key() -> Array:
        assert key is not None
        return random.fold_in(key, next(numbers))

    token = _keys.set(next_key)
    try:
        yield next_key
    finally:
        _keys.reset(token)


def _take_key() -> Array:
    if (next_key := _keys.get()) is None:
        raise NotImplementedError("it draws random numbers")
    return next_key()


@rule("bernoulli.p", "bernoulli.default", "bernoulli.Tensor")
def _bernoulli(
    call: Call, x: Tracer, chance: ArrayLike | None = None, *, generator: Any = None
) -> Array:
    return random.draw(_take_key(), call.shape, F32) < to(x if chance is None else chance, F32)


def mask_from_key(key: object, chance: float) -> NoReturn:
    """Stands in a graph for a mask that is true with that chance. Only its rule can make it."""
    raise NotImplementedError


rule(mask_from_key)(lambda call, key, chance: random.draw(key, call.shape, F32) < chance)


@rule("native_dropout")
def _dropout(call: Call, x: Tracer, rate: float, is_training: bool | None) -> list[Array]:
    rate = 0 if is_training is False else rate
    kept = _bernoulli(call, x, 1 - rate)
    return [ew.where(kept, call.widen(x) * (1 / (1 - rate) if rate < 1 else 0), 0), kept]


@rule("uniform")
def _uniform(
    call: Call, x: object, low: float = 0, high: float = 1, *, generator: Any = None
) -> Array:
    return random.uniform(_take_key(), call.shape, call.dtype, low, high)


@rule("normal_functional")
def _normal(
    call: Call, x: object, mean: float = 0, deviation: float = 1, *, generator: Any = None
) -> Array:
    return random.normal(_take_key(), call.shape, widened(call.dtype)) * deviation + mean


rule("rand", "rand_like")(_uniform)
rule("randn", "randn_like")(_normal)


@rule("randint")
def _integers(call: Call, *given: Any, generator: Any = None) -> Array:
    low, high = (0, *given[:-1])[-2:]
    return to(random.draw(_take_key(), call.shape, F64) * (high - low), I64) + low


@rule("randperm")
def _permutation(call: Call, count: int, *, generator: Any = None) -> Array:
    return argsort(random.draw(_take_key(), call.shape, F64))
