"""Puts many single ops into one function, so that one process checks them all."""

from collections.abc import Sequence
from dataclasses import dataclass

import ml_dtypes
import numpy as np

from numerics.ir import Array, Function, Output, Statement, is_float
from support import run, tensor_type

# The arguments of `support.run` for each engine and mode.
ENGINES = {
    "interpreter": {"engine": "interpreter"},
    "exact": {"numerics": "exact"},
    "fast": {"numerics": "fast"},
}


@dataclass
class Case:
    """`head` is the op's text with `{}` for its operands. A last operand that has a `vocab` holds
    the indices of a selection."""

    head: str
    operands: Sequence[Array]
    result: str
    vocab: int | None = None

    def statements(self, prefix: str = "%x") -> list[Statement]:
        names = [f"{prefix}_{position}" for position in range(len(self.operands))]
        types = [tensor_type(operand) for operand in self.operands]
        lines = []
        if self.vocab is not None:
            selection = f"!topos.selection<{self.operands[-1].size}x{self.vocab}>"
            head = f"topos.selection {names[-1]} vocab {self.vocab}"
            lines.append(f"{prefix}_s = {head} : {types[-1]} -> {selection}")
            names[-1], types[-1] = f"{prefix}_s", selection
        return [
            *map(Statement.parse, lines),
            Statement.of(prefix, self.head, names, types, self.result),
        ]


def join_cases(cases: Sequence[Case], name: str = "@main") -> str:
    function = Function({}, [], [])
    for number, case in enumerate(cases):
        for position, operand in enumerate(case.operands):
            function.arguments[f"%x{number}_{position}"] = tensor_type(operand)
        function.body += case.statements(f"%x{number}")
        function.outputs.append(Output(f"%x{number}", case.result))
    return function.text(name)


def run_cases(cases: Sequence[Case], **options: str) -> list[Array]:
    return run(join_cases(cases), *(x for case in cases for x in case.operands), **options)


def count_ulps(actual: Array, expected: Array) -> Array:
    """The distance in units of the last place, for an `expected` of the same or a wider type."""
    assert is_float(actual.dtype)
    info = ml_dtypes.finfo(actual.dtype)
    with np.errstate(all="ignore"):
        rounded = expected.astype(actual.dtype)
        is_same = (actual == rounded) & np.isinf(rounded) | np.isnan(actual) & np.isnan(rounded)
        x, y = actual.astype(np.longdouble), expected.astype(np.longdouble)
        exponent = np.frexp(np.maximum(abs(y), np.longdouble(float(info.tiny))))[1]
        ulps = abs(x - y) / np.ldexp(np.longdouble(1), exponent - 1 - info.nmant)
    return np.where(is_same, 0, np.nan_to_num(ulps, nan=np.inf))
