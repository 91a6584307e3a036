"""A recorded function, to read or to export."""

import operator
import os
import re
from pathlib import Path
from typing import Any

from topos import _core
from topos._src.core import tables
from topos._src.core.host import HostArray


class Lowered:
    """A function as it was recorded for one signature."""

    def __init__(
        self,
        name: str,
        program: _core.Program,
        captured: list[HostArray],
        parameters: dict[str, Any],
        exact: bool,
    ) -> None:
        self._name, self._program, self._captured = name, program, captured
        self._parameters, self._exact = parameters, exact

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
        return tables.join(
            self._name,
            tables.of_arrays("Parameters", self._parameters),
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
    ) -> None:
        """Writes a `.o`, `.a` or `.so` that needs only the C library, and its C header.

        The header goes beside the library by default. The C function is called `name`, or what
        the Python one is. Arrays that it closes over are embedded, and `NAME_init` writes the
        values that the parameters of its module arguments have now. `target` is the triple of
        another machine, such as "aarch64-linux-gnu".
        """
        self._program.export(
            os.fspath(path),
            os.fspath(Path(path).with_suffix(".h") if header is None else header),
            name or "",
            cpu,
            target or "",
            self._exact,
            self._captured,
            self._parameters,
        )
