"""A recorded function, to read or to export."""

import operator
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from topos import _core
from topos._src.core import tables
from topos._src.core.host import HostArray
from topos._src.core.readings import Reading
from topos._src.transforms.weights import Weights


class _Export(NamedTuple):
    """One function of a library, as `_core.export` takes it."""

    program: _core.Program
    name: str
    exact: bool
    # The arrays that it closes over, and the order of axes that makes each what the program reads.
    captured: list[HostArray]
    orders: list[list[int]]
    # What `NAME_init` writes to each of the first arguments, or None.
    initial: list[Any]


def _find_memory_order(view: HostArray) -> list[int]:
    """The order of axes that undoes a transpose."""
    axes = list(range(view.ndim))
    order = sorted(axes, key=lambda axis: -view.strides[axis])
    is_transpose = not view.flags.c_contiguous and view.transpose(order).flags.c_contiguous
    return order if is_transpose else axes


class Lowered:
    """A function as it was recorded for one signature."""

    def __init__(
        self,
        name: str,
        program: _core.Program,
        readings: list[Reading],
        weights: Weights,
        exact: bool,
    ) -> None:
        self._name, self._program, self._weights, self._exact = name, program, weights, exact
        self._captured = [reading.contents() for reading in readings]
        self._memory_orders = [_find_memory_order(reading.view) for reading in readings]

    @property
    def mlir(self) -> str:
        """The module as text. Large arrays that the function closes over are its last arguments."""
        return self.as_text()

    def as_text(self, *, debug_info: bool = False) -> str:
        """`mlir`; with `debug_info`, each op names the line of Python that recorded it."""
        return self._program.mlir(debug_info)

    def as_stablehlo(self) -> str:
        """The function as the text of StableHLO, which XLA and IREE compile. It is called `main`.

        Arrays that it closes over are embedded. It has no run-time checks.
        """
        return self._program.stablehlo(self._captured)

    def explain(self, *, cpu: str = "native", cores: int | None = None) -> str:
        """How each kernel runs: its line of Python, tile, tasks and layout, and why it is slow.

        This is the text of `topos-run --explain`. It is for this machine, unless you name another.
        """
        if cores is not None and not 0 < operator.index(cores) < 2**31:
            raise ValueError(f"cores must be a positive count, not {cores}")
        return self._program.explain(self._exact, cpu, cores or 0)

    def _repr_html_(self) -> str:
        target, _, plans = self.explain().partition("\n")
        kernels = [
            (heading, "; ".join(map(str.strip, details.splitlines())))
            for heading, details in re.findall(r"^(\S.*)\n((?: .*\n)*)", plans, re.MULTILINE)
        ]
        sizes = {
            "Workspace": self._program.compile(self._exact, 0, "native", []).workspace_bytes,
            "Arrays that it closes over": sum(array.nbytes for array in self._captured),
        }
        memory = [(part, f"{size:,}") for part, size in sizes.items()]
        parameters = {name: self._weights.values[i] for i, name in self._weights.parameters.items()}
        return tables.join(
            self._name,
            tables.of_arrays("Parameters", parameters),
            tables.of_rows(f"Kernels {target}", ("Kernel", "Plan"), kernels),
            tables.of_rows("Memory", ("Part", "Bytes"), memory),
        )

    def export(
        self,
        path: str | os.PathLike[str],
        *,
        header: str | os.PathLike[str] | None = None,
        name: str | None = None,
        cpu: str = "native",
        target: str | None = None,
        embed_weights: bool = True,
    ) -> None:
        """`topos.export` for this function alone. In C it is called `name`, or as in Python."""
        advice = 'pass another name, as in name="model_step"'
        _write(path, {name or self._name: self}, header, cpu, target, embed_weights, advice)

    def _describe(self, name: str, embed_weights: bool) -> _Export:
        orders = self._memory_orders
        return _Export(
            self._program,
            name,
            self._exact,
            [array.transpose(order) for array, order in zip(self._captured, orders, strict=True)],
            [np.argsort(order).tolist() for order in orders],
            self._weights.values if embed_weights else [],
        )


def _check_loadable(functions: Mapping[str, Lowered]) -> None:
    loaders = [
        f"{name}_load"
        for name, function in functions.items()
        if function._weights.parameters or function._weights.buffers
    ]
    if not loaders:
        raise ValueError(
            "no function takes a module, so there are no weights to leave out: an array that a "
            "function closes over has no name to be loaded by. Pass the model as an argument"
        )
    if taken := next((name for name in loaders if name in functions), None):
        raise ValueError(f"the name {taken!r} is needed for the function that loads the weights")


def _write(
    path: str | os.PathLike[str],
    functions: Mapping[str, Lowered],
    header: str | os.PathLike[str] | None,
    cpu: str,
    target: str | None,
    embed_weights: bool,
    renaming_advice: str,
) -> None:
    if not embed_weights:
        _check_loadable(functions)
    _core.export(
        [function._describe(name, embed_weights) for name, function in functions.items()],
        os.fspath(path),
        os.fspath(Path(path).with_suffix(".h") if header is None else header),
        cpu,
        target or "",
        renaming_advice,
    )


def export(
    path: str | os.PathLike[str],
    functions: Mapping[str, Lowered],
    *,
    header: str | os.PathLike[str] | None = None,
    cpu: str = "native",
    target: str | None = None,
    embed_weights: bool = True,
) -> None:
    """Writes lowered functions, by their C names, as one `.o`, `.a` or `.so` and its C header.

    The library needs only the C library, and the header goes beside it by default. `NAME_init`
    writes the values that the arrays of a function's module arguments have now, and `NAME_load`
    reads them from a file that `save` wrote. Without `embed_weights`, they are left out, and so is
    `NAME_init`. Arrays that a function closes over are always embedded. Equal arrays are stored
    once. `target` is the triple of another machine, such as "aarch64-linux-gnu".

    A function of `jit(f, dynamic=...)` serves all sizes. In C it takes the named extents first, and
    `NAME_shape` gives the shapes of its results.
    """
    if not isinstance(functions, Mapping):
        raise TypeError(
            'export takes the path, then a dict such as {"predict": lowered}, '
            f"not a {type(functions).__name__}"
        )
    if not functions:
        raise ValueError("there is no function to export")
    for name, function in functions.items():
        if not isinstance(name, str) or not name:
            raise TypeError(f"a function's name must be a non-empty string, not {name!r}")
        if not isinstance(function, Lowered):
            raise TypeError(
                f"{name!r} is of type {type(function).__name__}; "
                "pass what `topos.jit(f).lower(*arguments)` returns"
            )
    _write(path, functions, header, cpu, target, embed_weights, "give it another key in the dict")
