"""MLIR as a Python function."""

import functools
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from topos import _core
from topos._src.core.cache import Cache
from topos._src.core.eager import operation
from topos._src.core.extents import is_empty
from topos._src.core.host import DType, HostArray, Scalar, describe, is_float, to_host
from topos._src.core.tracer import ArrayLike, Tracer
from topos._src.core.tracing import active, call_site, current, lift, nodes_of
from topos._src.numpy.promotion import adopt
from topos._src.transforms.jit import CACHE_SIZE, Engine, Numerics


class Loaded:
    """What `load` returns."""

    def __init__(self, source: bytes, entry: str, engine: Engine, is_dynamic: bool = False) -> None:
        self._source, self._entry, self._engine = source, entry, engine
        self._is_dynamic = is_dynamic
        self._program = _core.Program.parse(source, entry)
        self._dtypes = self._program.argument_dtypes()
        self._cache: Cache[bytes | None, _core.Executable] = Cache(CACHE_SIZE)

    def __call__(self, *args: ArrayLike) -> Any:
        if len(args) != len(self._dtypes):
            raise TypeError(f"the function takes {len(self._dtypes)} arguments, not {len(args)}")
        results: Sequence[Any]
        if active.get() is not None or any(isinstance(arg, Tracer) for arg in args):
            results = self._record(*args)
        else:
            arrays = [_to_array(*pair) for pair in zip(args, self._dtypes, strict=True)]
            results = self._find_executable([] if self._is_dynamic else arrays)(arrays)
        return results[0] if len(results) == 1 else tuple(results)

    def _find_executable(self, examples: list[HostArray]) -> _core.Executable:
        return self._cache.get(
            _core.signature(examples), lambda: self._program.compile(*self._engine, examples)
        )

    @operation
    def _record(self, *args: ArrayLike) -> list[Tracer]:
        trace = current()
        values = [
            adopt(value, dtype) if value.weak and _may_become(value.dtype, dtype) else value
            for value, dtype in zip(map(lift, args), self._dtypes, strict=True)
            if dtype is not None
        ]
        if any(is_empty(value.shape) for value in values):
            raise ValueError("a loaded function can be traced only on arrays that have elements")
        arguments = nodes_of(values)
        callee = trace.graph.include(self._source, self._entry, arguments)
        # Its cost is unknown, so it is taken to be worth compiling.
        trace.work += _core.worth_compiling
        trace.root().is_exact |= self._engine.exact
        varied = any(value.varied for value in values)
        nodes = trace.graph.call(callee, arguments, False, call_site())
        results = [trace.wrap(node, varied=varied) for node in nodes]
        if any(_core.dynamic in result.shape for result in results):
            given = " and ".join(map(describe, values))
            raise ValueError(
                f"a loaded function can be traced only if its results are static, and for {given} "
                "they are not"
            )
        return results

    def __reduce__(self) -> tuple[Any, ...]:
        options = {**self._engine.to_options(), "dynamic": self._is_dynamic}
        return functools.partial(load, entry=self._entry, **options), (self._source,)


def _may_become(scalar: DType, wanted: DType) -> bool:
    return is_float(wanted) or not is_float(scalar)


def _to_array(value: ArrayLike, dtype: DType | None) -> HostArray:
    array = to_host(value)
    if isinstance(value, Scalar) and dtype is not None and _may_become(array.dtype, dtype):
        return np.asarray(array.item(), dtype)
    return array


def load(
    mlir_text: str | bytes,
    *,
    entry: str | None = None,
    numerics: Numerics = "fast",
    threads: int | None = None,
    cpu: str = "native",
    dynamic: bool = False,
) -> Loaded:
    """Makes a function of MLIR text or bytecode, which is compiled for the shapes that it gets.

    `entry` defaults to `main`, or the only public function. It takes an array per argument, and
    returns an array, or a tuple of them. Transforms can trace through it if its signature holds
    only tensors. With `dynamic`, it is compiled once, for any value of each `?` in its signature.
    """
    if isinstance(mlir_text, os.PathLike):
        raise TypeError("load takes MLIR itself, not a path; pass `path.read_bytes()`")
    source = mlir_text.encode() if isinstance(mlir_text, str) else bytes(memoryview(mlir_text))
    return Loaded(source, entry or "", Engine.of(numerics, threads, cpu), dynamic)
