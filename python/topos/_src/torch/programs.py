"""Compiles recordings, and runs them on PyTorch's memory and threads."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack

from topos import _core
from topos._src.core.cache import Cache
from topos._src.core.host import HostArray
from topos._src.core.readings import Readings
from topos._src.core.tracer import Tracer
from topos._src.core.tracing import Trace, close, current, floating, record, trace_closure
from topos._src.torch.tensors import Meta

Recording = Callable[[list[Tracer]], list[Tracer]]

_LINE_BYTES = 64
# The C library keeps smaller blocks at hand by itself.
_SMALLEST_STOCKED = 1 << 17
_TEAM = _core.OpenMp.of(torch._C.__file__)


def pull_back(
    function: Recording,
    inputs: list[Tracer],
    wanted: Sequence[int],
    seeded: Sequence[int],
    seeds: Sequence[Tracer],
) -> tuple[list[Tracer], list[Tracer]]:
    """The outputs, and the gradients of the `wanted` inputs for seeds of the `seeded` outputs."""

    def body(varied: list[Tracer]) -> list[Tracer]:
        chosen = dict(zip(wanted, varied, strict=True))
        outputs = function([chosen.get(at, current().lift(x)) for at, x in enumerate(inputs)])
        return [y if at in seeded else record("detach", y) for at, y in enumerate(outputs)]

    primals = [inputs[at] for at in wanted]
    closure = trace_closure("forward", primals, body, differentiates=True)
    given = dict(zip(seeded, seeds, strict=True))
    every = [
        given[at] if at in given else current().full(y.dtype, y.shape, 0)
        for at, y in enumerate(closure.results)
        if floating([y])
    ]
    return closure.request(_core.Mode.VJP, primals, list(range(len(primals))), every)


class _Stock:
    """Memory for residuals. Fresh memory would cost a page fault for each page, at each step."""

    _living: ClassVar[weakref.WeakSet[_Stock]] = weakref.WeakSet()

    def __init__(self) -> None:
        self._idle: dict[int, HostArray] = {}
        self._living.add(self)

    @staticmethod
    def share() -> _Stock:
        """One stock serves all compiled code, and goes with the last of that."""
        return next(iter(_Stock._living), None) or _Stock()

    def lend(self, size: int) -> Tensor:
        """Bytes that come back when nothing holds them any more."""
        if size < _SMALLEST_STOCKED:
            return torch.empty(size, dtype=torch.uint8, device="cpu")
        room = {key: len(block) - _LINE_BYTES for key, block in self._idle.copy().items()}
        fitting = sorted(
            (key for key in room if size <= room[key] <= 2 * size), key=room.__getitem__
        )
        block = self._idle.pop(fitting[0], None) if fitting else None
        if block is None:
            self._idle.clear()
            block = np.empty(size + _LINE_BYTES, np.uint8)
        start = -block.ctypes.data % _LINE_BYTES
        loan = block[start : start + size]
        weakref.finalize(loan, self._idle.__setitem__, id(block), block)
        return torch.from_numpy(loan)


def _lend(metas: Sequence[Meta], tensors: Sequence[Tensor]) -> list[Any]:
    return [to_dlpack(meta.conform(x)) for meta, x in zip(metas, tensors, strict=True) if meta.size]


def _run(
    code: _core.Borrower, arguments: list[Any], results: list[Meta], *packed: Any
) -> list[Tensor]:
    tensors = [meta.allocate() for meta in results]
    made = [to_dlpack(tensor) for meta, tensor in zip(results, tensors, strict=True) if meta.size]
    code([*arguments, *made, *packed], torch.get_num_threads(), _TEAM)
    return tensors


def _pack(residuals: Tensor) -> list[Any]:
    return [to_dlpack(residuals)] if residuals.numel() else []


def _count_filled(metas: Sequence[Meta]) -> int:
    """A tensor without elements is no argument or result of the code."""
    return sum(meta.size > 0 for meta in metas)


def _store(metas: Sequence[Meta], values: Sequence[Tracer]) -> list[Tracer]:
    return [meta.to_memory(value) for meta, value in zip(metas, values, strict=True) if meta.size]


@dataclass
class Halves:
    """A function and its derivative, which are fused as one and run apart."""

    inputs: list[Meta]
    outputs: list[Meta]
    # The inputs that get gradients, and the outputs that have seeds.
    wanted: tuple[int, ...]
    seeded: tuple[int, ...]
    # The inputs that the backward half reads.
    read: list[int]
    _forward: _core.Borrower
    _backward: _core.Borrower
    _stock: _Stock

    def __post_init__(self) -> None:
        self.unread = sorted(set(range(len(self.inputs))) - set(self.read))
        self._read_metas = [self.inputs[at] for at in self.read]
        self._seed_metas = [self.outputs[at] for at in self.seeded]
        self._gradients = [self.inputs[at].without_gaps() for at in self.wanted]

    def forward(self, tensors: Sequence[Tensor]) -> tuple[list[Tensor], Tensor]:
        """The outputs, and all residuals as one tensor of bytes."""
        residuals = self._stock.lend(self._forward.packed_bytes)
        arguments = _lend(self.inputs, tensors)
        return _run(self._forward, arguments, self.outputs, *_pack(residuals)), residuals

    def backward(
        self, read: Sequence[Tensor], seeds: Mapping[int, Tensor], residuals: Tensor
    ) -> list[Tensor]:
        """A seed that is missing counts as zeros."""
        every = [
            seeds[at] if at in seeds else self.outputs[at].allocate().zero_() for at in self.seeded
        ]
        arguments = _lend(self._read_metas, read) + _lend(self._seed_metas, every)
        return _run(self._backward, arguments + _pack(residuals), self._gradients)


class Compiler:
    """Equal recordings, as a model's layers give, are compiled once."""

    def __init__(self, is_exact: bool) -> None:
        self._is_exact = is_exact
        self._code: Cache[str, Any] = Cache(16)
        self._stock = _Stock.share()

    def _record(self, body: Callable[[], list[Tracer]]) -> _core.Program:
        trace = Trace(_core.Graph("graph"), Readings(largest_constant=sys.maxsize))
        return close(trace, body).function.program({}, {})

    def _compile(self, program: _core.Program) -> _core.Executable:
        return program.compile(self._is_exact, 0, "native", [])

    def compile(
        self, function: Recording, inputs: list[Meta], outputs: list[Meta]
    ) -> Callable[[Sequence[Tensor]], list[Tensor]]:
        program = self._record(lambda: _store(outputs, function([x.declare() for x in inputs])))
        code = self._code.get(
            program.mlir(True), lambda: _core.Borrower(self._compile(program), 0, 0)
        )
        return lambda tensors: _run(code, _lend(inputs, tensors), outputs)

    def compile_halves(
        self,
        function: Recording,
        inputs: list[Meta],
        outputs: list[Meta],
        wanted: tuple[int, ...],
        seeded: tuple[int, ...],
    ) -> Halves:
        seeds = [outputs[at] for at in seeded]

        def body() -> list[Tracer]:
            primals, given = ([meta.declare() for meta in metas] for metas in (inputs, seeds))
            values, gradients = pull_back(function, primals, wanted, seeded, given)
            return _store(
                outputs + [inputs[at].without_gaps() for at in wanted], values + gradients
            )

        def build() -> tuple[list[int], _core.Borrower, _core.Borrower]:
            forward, backward, read, count = program.halve(
                _count_filled(seeds), _count_filled(outputs), self._is_exact
            )
            with ThreadPoolExecutor(1) as helper:
                later = helper.submit(self._compile, forward)
                second, first = self._compile(backward), later.result()
            return (
                read,
                _core.Borrower(first, _count_filled(inputs + outputs), count),
                _core.Borrower(second, len(read) + _count_filled(seeds), count),
            )

        program = self._record(body)
        positions, forward, backward = self._code.get(program.mlir(True), build)
        filled = [at for at, meta in enumerate(inputs) if meta.size]
        read = [filled[at] for at in positions]
        return Halves(inputs, outputs, wanted, seeded, read, forward, backward, self._stock)
