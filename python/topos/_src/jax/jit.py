"""A JAX function that Topos compiles.

`jax.jit` stays around it, as a program of one callback. That takes care of pytrees, static
arguments and donation as JAX defines them, and makes the results JAX's own arrays.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback
from jax.extend import core, source_info_util

from topos import _core
from topos._src.core.readings import LARGEST_CONSTANT, Readings
from topos._src.core.tracer import Tracer
from topos._src.core.tracing import Trace, close, symbol_name
from topos._src.jax.rules.random import to_keys, to_words
from topos._src.jax.translate import is_key, lift_constant, to_dtype, translate
from topos._src.transforms.arguments import pair_donations
from topos._src.transforms.jit import Engine, Numerics

source_info_util.register_exclusion(__file__)
with core.take_current_trace():
    _NO_TRACE = core.find_top_trace(())


def _is_passed(aval: Any) -> bool:
    """Whether a value has bytes."""
    return bool(aval.size) and aval.dtype != jax.dtypes.float0


def _to_plain(array: Any) -> Any:
    return jax.random.key_data(array) if is_key(array.dtype) else array


def _record_program(
    name: str, jaxpr: core.ClosedJaxpr, donated: Sequence[bool]
) -> tuple[_core.Program, list[Any], dict[int, int], list[Tracer]]:
    """The program, the large constants that are its first arguments, aliases, and results."""
    trace = Trace(_core.Graph(name), Readings(largest_constant=sys.maxsize))
    arguments: list[Tracer] = []

    def declare(aval: Any) -> Tracer:
        dtype = to_dtype(aval.dtype)
        if not _is_passed(aval):
            return trace.full(dtype, aval.shape, 0)
        if is_key(aval.dtype):
            arguments.append(trace.argument(np.dtype(np.uint32), (*aval.shape, 2)))
            return to_keys(arguments[-1])
        arguments.append(trace.argument(dtype, aval.shape))
        return arguments[-1]

    known = [
        (value, variable.aval)
        for value, variable in zip(jaxpr.consts, jaxpr.jaxpr.constvars, strict=True)
    ]
    large = [value for value, aval in known if aval.size > LARGEST_CONSTANT and _is_passed(aval)]

    def body() -> list[Tracer]:
        constants = [
            declare(x) if x.size > LARGEST_CONSTANT else lift_constant(value, x)
            for value, x in known
        ]
        results = translate(jaxpr.jaxpr, [*constants, *map(declare, jaxpr.in_avals)])
        pairs = zip(results, jaxpr.out_avals, strict=True)
        return [to_words(y) if is_key(aval.dtype) else y for y, aval in pairs if _is_passed(aval)]

    closure = close(trace, body)
    flags = [flag for flag, aval in zip(donated, jaxpr.in_avals, strict=True) if _is_passed(aval)]
    in_place = pair_donations(arguments, [False] * len(large) + flags, closure.results)
    return closure.function.program({}, in_place), large, in_place, closure.results


def _call_compiled(name: str, traced: Any, leaves: Sequence[Any], engine: Engine) -> list[Any]:
    """Within `jax.jit`, stands for the function that has been `traced` on `leaves`."""
    jaxpr, donated = traced.jaxpr, [info.donated for info in jax.tree.leaves(traced.args_info)]
    with jax.ensure_compile_time_eval():
        program, constants, in_place, results = _record_program(name, jaxpr, donated)
    code = _core.Borrower(program.compile(engine.exact, engine.threads, engine.cpu, []), 0, 0)

    is_new = [position not in in_place for position in range(len(results))]

    def run(context: Any, outputs: list[Any], *inputs: Any) -> None:
        buffers = (*inputs, *itertools.compress(outputs, is_new))
        code([buffer.__dlpack__() for buffer in buffers], engine.threads, None)

    forms = [jax.ShapeDtypeStruct(result.shape, result.dtype) for result in results]
    aliases = {argument: result for result, argument in in_place.items()}
    given = [x for x, aval in zip(leaves, jaxpr.in_avals, strict=True) if _is_passed(aval)]
    operands = map(_to_plain, map(jax.numpy.asarray, (*constants, *given)))
    arrays = iter(
        buffer_callback(run, forms, input_output_aliases=aliases)(*operands) if forms else ()
    )

    def restore(aval: Any) -> Any:
        if not _is_passed(aval):
            return jax.lax.empty(aval.shape, aval.dtype)
        if is_key(aval.dtype):
            return jax.random.wrap_key_data(next(arrays), impl="threefry2x32")
        form = {"new_dtype": aval.dtype, "weak_type": aval.weak_type, "sharding": None}
        return core.primitives.convert_element_type_p.bind(next(arrays), **form)

    return list(map(restore, jaxpr.out_avals))


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class _Split:
    """A module of Equinox, whose leaves that are no arrays are static, as in its `filter_jit`."""

    arrays: tuple[Any, ...]
    rest: tuple[Any, ...] = dataclasses.field(metadata={"static": True})
    structure: Any = dataclasses.field(metadata={"static": True})

    @staticmethod
    def hide(tree: Any) -> Any:
        if (equinox := sys.modules.get("equinox")) is None:
            return tree

        def split(node: Any) -> Any:
            if not isinstance(node, equinox.Module):
                return node
            leaves, structure = jax.tree.flatten(node)
            flags = list(map(equinox.is_array, leaves))
            arrays = tuple(x if flag else None for x, flag in zip(leaves, flags, strict=True))
            rest = tuple(
                None if flag else (type(x), x) for x, flag in zip(leaves, flags, strict=True)
            )
            return _Split(arrays, rest, structure)

        return jax.tree.map(split, tree, is_leaf=lambda node: isinstance(node, equinox.Module))

    @staticmethod
    def show(tree: Any) -> Any:
        if "equinox" not in sys.modules:
            return tree

        def join(node: Any) -> Any:
            if not isinstance(node, _Split):
                return node
            pairs = zip(node.arrays, node.rest, strict=True)
            return node.structure.unflatten(
                [x if other is None else other[1] for x, other in pairs]
            )

        return jax.tree.map(join, tree, is_leaf=lambda node: isinstance(node, _Split))


class _Jitted:
    def __init__(self, f: Callable[..., Any], engine: Engine, options: dict[str, Any]) -> None:
        functools.update_wrapper(self, f, updated=())

        @functools.wraps(f, updated=())
        def filtered(*args: Any, **kwargs: Any) -> Any:
            args, kwargs = _Split.show((args, kwargs))
            return _Split.hide(f(*args, **kwargs))

        @functools.wraps(f, updated=())
        def compiled(*args: Any, **kwargs: Any) -> Any:
            # JAX calls this on arrays under `disable_jit`, and to find the origin of a NaN.
            if core.find_top_trace(()) is _NO_TRACE:
                return filtered(*args, **kwargs)
            traced = plain.trace(*args, **kwargs)
            leaves = [x for x in jax.tree.leaves((args, kwargs)) if isinstance(x, jax.core.Tracer)]
            return traced.out_tree.unflatten(_call_compiled(symbol_name(f), traced, leaves, engine))

        self._plain = plain = jax.jit(filtered, **options)
        self._compiled = jax.jit(compiled, **options)
        self.lower, self.eval_shape = self._compiled.lower, plain.eval_shape

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # Under a transform, the function is part of what that makes, as with `jax.jit`.
        run = self._compiled if core.find_top_trace(()) is _NO_TRACE else self._plain
        args, kwargs = _Split.hide((args, kwargs))
        return _Split.show(run(*args, **kwargs))


def jit(
    f: Callable[..., Any] | None = None,
    *,
    static_argnums: int | Sequence[int] | None = None,
    static_argnames: str | Sequence[str] | None = None,
    donate_argnums: int | Sequence[int] | None = None,
    donate_argnames: str | Sequence[str] | None = None,
    numerics: Numerics = "fast",
    threads: int | None = None,
) -> Any:
    """`jax.jit`, with code that Topos makes of the jaxpr. A primitive that it lacks is an error.

    `numerics` and `threads` are those of `topos.jit`. Without `f`, it is a decorator.
    """
    options = {
        "static_argnums": static_argnums,
        "static_argnames": static_argnames,
        "donate_argnums": donate_argnums,
        "donate_argnames": donate_argnames,
    }
    decorate = functools.partial(
        _Jitted, engine=Engine.of(numerics, threads, "native"), options=options
    )
    return decorate if f is None else decorate(f)
