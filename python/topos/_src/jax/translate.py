"""Records a jaxpr into the current trace. JAX has taken every derivative by then.

A rule takes the avals of the results, then the operands, then by name the parameters. A result is
rounded to its type. Among several, one may be a function that makes it. A key of the default
generator is one uint64, so that the rules for shapes need not know of keys.
"""

import functools
import inspect
import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax.extend import core, source_info_util

from topos._src.core.host import DType, bfloat16
from topos._src.core.tracer import Tracer
from topos._src.core.tracing import current, lift, lift_fixed, located
from topos._src.numpy.promotion import cast, expand, strengthen

R = TypeVar("R", bound=Callable[..., Any])

KEY = np.dtype(np.uint64)
RULES: dict[str, Callable[..., Any]] = {}

# These follow from the results' avals, or are hints that change no value.
_IMPLIED = {
    *("shape", "dtype", "new_dtype", "new_sizes", "index_dtype", "weak_type", "out_dtype"),
    *("preferred_element_type", "precision", "accuracy", "indices_are_sorted", "unique_indices"),
    *("sharding", "out_sharding", "is_stable", "unroll", "linear", "algorithm", "use_magma"),
}


def rule(*names: str) -> Callable[[R], R]:
    def register(function: R) -> R:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


def is_key(dtype: Any) -> bool:
    return bool(jax.numpy.issubdtype(dtype, jax.dtypes.prng_key))


def to_dtype(dtype: Any) -> DType:
    if is_key(dtype):
        if str(dtype) != "key<fry>":
            raise NotImplementedError(f"keys of {dtype}; use JAX's default, threefry2x32")
        return KEY
    if dtype == jax.dtypes.float0:
        return np.dtype(bool)
    if not isinstance(dtype, np.dtype) or not (
        dtype.char in "?efd" or dtype.kind in "iu" or dtype == bfloat16
    ):
        raise NotImplementedError(f"the type {dtype}")
    return dtype


def _conform(value: Any, aval: Any) -> Tracer:
    dtype = to_dtype(aval.dtype)
    if not aval.size:
        return current().full(dtype, aval.shape, 0)
    made = strengthen(lift(value() if callable(value) else value))
    return expand(cast(made, dtype), aval.shape)


class Zero(Tracer):
    """The literal 0, with which a pad is cheaper."""

    __slots__ = ()


def lift_constant(value: Any, aval: Any) -> Tracer:
    if is_key(aval.dtype):
        words = np.asarray(jax.random.key_data(value), KEY)
        value = words[..., 0] << np.uint64(32) | words[..., 1]
    elif aval.dtype == jax.dtypes.float0:
        value = np.zeros(aval.shape)
    array = np.array(value, to_dtype(aval.dtype))
    x = lift_fixed(array)
    is_zero = not array.shape and not any(array.tobytes())
    return Zero(x.trace, x.node, x.dtype, (), weak=False, varied=False) if is_zero else x


@functools.cache
def _list_parameters(function: Callable[..., Any]) -> set[str] | None:
    """None if it takes all."""
    formals = inspect.signature(function).parameters.values()
    is_open = any(formal.kind == formal.VAR_KEYWORD for formal in formals)
    return None if is_open else {formal.name for formal in formals}


def _apply(equation: core.JaxprEqn, operands: list[Tracer]) -> list[Any]:
    if (function := RULES.get(equation.primitive.name)) is None:
        raise NotImplementedError("")
    taken, options = _list_parameters(function), {}
    for name, value in equation.params.items():
        if taken is None or name in taken:
            options[name] = value
        elif name not in _IMPLIED and value is not None:
            raise NotImplementedError(f"its parameter {name}")
    avals: list[Any] = [variable.aval for variable in equation.outvars]
    if not equation.primitive.multiple_results:
        return [functools.partial(function, avals[0], *operands, **options)]
    return list(function(avals, *operands, **options))


def _find_site(equation: core.JaxprEqn) -> tuple[str, int] | None:
    found = re.match(r"(.*):(\d+):\d+ ", source_info_util.summarize(equation.source_info))
    return (found[1], int(found[2])) if found else None


def _find_live(jaxpr: core.Jaxpr) -> tuple[list[core.JaxprEqn], set[core.Var]]:
    """The equations that count, and the variables that those or the results use."""
    equations, used = [], {x for x in jaxpr.outvars if isinstance(x, core.Var)}
    for equation in reversed(jaxpr.eqns):
        if equation.effects or not used.isdisjoint(equation.outvars):
            equations.append(equation)
            used.update(x for x in equation.invars if isinstance(x, core.Var))
    return equations[::-1], used


def translate(jaxpr: core.Jaxpr | core.ClosedJaxpr, operands: Sequence[Tracer]) -> list[Tracer]:
    """The results of `jaxpr`. If that is not closed, its constants are the first operands."""
    if isinstance(jaxpr, core.ClosedJaxpr):
        pairs = zip(jaxpr.consts, jaxpr.jaxpr.constvars, strict=True)
        operands, jaxpr = (
            [*(lift_constant(x, known.aval) for x, known in pairs), *operands],
            jaxpr.jaxpr,
        )
    values = dict(zip((*jaxpr.constvars, *jaxpr.invars), map(lift, operands), strict=True))
    equations, used = _find_live(jaxpr)

    def read(atom: Any) -> Tracer:
        return (
            lift_constant(atom.val, atom.aval) if isinstance(atom, core.Literal) else values[atom]
        )

    for equation in equations:
        site = _find_site(equation)
        try:
            with located(site):
                results = _apply(equation, list(map(read, equation.invars)))
                for variable, result in zip(equation.outvars, results, strict=True):
                    if variable in used:
                        values[variable] = _conform(result, variable.aval)
        except NotImplementedError as error:
            # An inner jaxpr has named its own primitive.
            if error.__cause__:
                raise
            place = f"{site[0]}:{site[1]}: " if site else ""
            what = f"{equation.primitive.name} with {error}".removesuffix(" with ")
            raise NotImplementedError(f"{place}Topos lacks JAX's primitive {what}") from error
    return list(map(read, jaxpr.outvars))


def translate_function(function: Callable[..., Any], *operands: Tracer) -> list[Tracer]:
    """Records what a function that is written in JAX does."""
    forms = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in operands]
    return translate(jax.make_jaxpr(function)(*forms), operands)
