"""Compiled code as one node of PyTorch's autograd graph, to any order."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from topos._src.core.tracer import Tracer
from topos._src.torch.programs import Compiler, Halves, Recording, pull_back
from topos._src.torch.tensors import Meta

Positions = tuple[int, ...]


@dataclass(eq=False)
class Computation:
    """A function from tensors to new tensors. Each way to run it is compiled when it is needed."""

    compiler: Compiler
    record: Recording
    # The same function in PyTorch's ops, for seeds that `vmap` has batched.
    evaluate: Callable[[Sequence[Tensor]], Sequence[Tensor]]
    inputs: list[Meta]
    outputs: list[Meta]
    # For each output, the inputs that its gradient can reach.
    reach: list[frozenset[int]]
    # The outputs that had gradients the last time, which the next call is prepared for.
    _seeded: Positions = ()
    _made: dict[Any, Any] = field(default_factory=dict)

    def run(self, *tensors: Tensor) -> Sequence[Tensor]:
        if torch.is_grad_enabled() and any(tensors[at].requires_grad for at in self._reachable):
            results: Sequence[Tensor] = _Node.apply(self, *tensors)
            return results
        return self._plain(tensors)

    @functools.cached_property
    def _reachable(self) -> frozenset[int]:
        return frozenset().union(*self.reach)

    @functools.cached_property
    def _plain(self) -> Callable[[Sequence[Tensor]], list[Tensor]]:
        return self.compiler.compile(self.record, self.inputs, self.outputs)

    def _remember(self, key: Any, make: Callable[[], Any]) -> Any:
        return self._made.get(key) or self._made.setdefault(key, make())

    def _find_wanted(self, needed: Sequence[bool], seeded: Positions) -> Positions:
        reached = frozenset().union(*(self.reach[output] for output in seeded))
        return tuple(at for at in sorted(reached) if needed[at])

    def _get_halves(self, needed: Sequence[bool], seeded: Positions) -> Halves:
        def make() -> Halves:
            wanted = self._find_wanted(needed, seeded)
            return self.compiler.compile_halves(
                self.record, self.inputs, self.outputs, wanted, seeded
            )

        halves: Halves = self._remember(("halves", needed, seeded), make)
        return halves

    def _get_derivative(self, wanted: Positions, seeded: Positions) -> Computation:
        """The function from the inputs and the seeds to the gradients."""
        count = len(self.inputs)

        def record(values: list[Tracer]) -> list[Tracer]:
            return pull_back(self.record, values[:count], wanted, seeded, values[count:])[1]

        def evaluate(tensors: Sequence[Tensor]) -> Sequence[Tensor]:
            is_nested = torch.is_grad_enabled()
            with torch.enable_grad():
                # One input may have been made from another, which is no path of this function's.
                inputs = [x.view_as(x) for x in tensors[:count]]
                outputs = self.evaluate(inputs)
                ends, starts = [outputs[at] for at in seeded], [inputs[at] for at in wanted]
            options = {"create_graph": is_nested, "materialize_grads": True}
            gradients: Sequence[Tensor] = torch.autograd.grad(
                ends, starts, tensors[count:], **options
            )
            return gradients

        def make() -> Computation:
            inputs = self.inputs + [self.outputs[output] for output in seeded]
            gradients = [self.inputs[at].without_gaps() for at in wanted]
            reach = self._reachable | frozenset(range(count, len(inputs)))
            return Computation(
                self.compiler, record, evaluate, inputs, gradients, [reach] * len(wanted)
            )

        derivative: Computation = self._remember(("derivative", wanted, seeded), make)
        return derivative


def _get_version(tensor: Tensor) -> int:
    return 0 if tensor.is_inference() else int(tensor._version)


def _is_batched(seed: Tensor) -> bool:
    functorch = torch._C._functorch
    return bool(functorch.is_legacy_batchedtensor(seed) or functorch.is_batchedtensor(seed))


def _to_stored(seed: Tensor) -> Tensor:
    """A sparse seed, or one that is known to be zero, has no memory for its elements."""
    if seed._is_zerotensor():
        return torch.zeros(seed.shape, dtype=seed.dtype)
    return seed if seed.layout == torch.strided else seed.to_dense()


class _Node(torch.autograd.Function):
    """Autograd saves only what the backward half reads, so that the caller may change the rest.

    The other inputs are held too, since other seeds and higher orders start from them again.
    """

    @staticmethod
    def forward(ctx: Any, computation: Computation, *tensors: Tensor) -> tuple[Tensor, ...]:
        needed = ctx.needs_input_grad[1:]
        varied = tuple(
            output
            for output, reach in enumerate(computation.reach)
            if any(needed[at] for at in reach)
        )
        # A checkpoint runs this again, and has to get residuals of the same size.
        is_hooked = torch._C._autograd._top_saved_tensors_default_hooks(True) is not None
        expected = () if is_hooked else computation._seeded
        seeded = tuple(output for output in expected if output in varied) or varied
        halves = computation._get_halves(needed, seeded)
        results, residuals = halves.forward(tensors)
        ctx.computation, ctx.halves = computation, halves
        ctx.save_for_backward(residuals, *(tensors[at] for at in halves.read))
        ctx.unread = {at: (tensors[at], _get_version(tensors[at])) for at in halves.unread}
        ctx.set_materialize_grads(False)
        ctx.mark_non_differentiable(*(y for at, y in enumerate(results) if at not in varied))
        return tuple(results)

    @staticmethod
    @torch.compiler.disable
    def backward(ctx: Any, *seeds: Tensor | None) -> tuple[Tensor | None, ...]:
        computation, halves = ctx.computation, ctx.halves
        residuals, *read = ctx.saved_tensors
        unread = ctx.unread
        if not torch._C._autograd._get_current_graph_task_keep_graph():
            ctx.unread = None
        needed = ctx.needs_input_grad[1:]
        given = {output: _to_stored(seed) for output, seed in enumerate(seeds) if seed is not None}
        seeded = tuple(given)
        wanted = computation._find_wanted(needed, seeded)
        is_intact = all(_get_version(x) == version for x, version in unread.values())

        def restore_inputs() -> list[Tensor]:
            if not is_intact:
                raise RuntimeError(
                    "an input of a function that Topos compiled has been modified by an inplace "
                    "operation, and this gradient needs it"
                )
            known = dict(zip(halves.read, read, strict=True)) | {
                at: x for at, (x, _) in unread.items()
            }
            return [known[at] for at in sorted(known)]

        gradients: Sequence[Tensor] = ()
        if wanted and any(map(_is_batched, given.values())):
            derivative = computation._get_derivative(wanted, seeded)
            gradients = derivative.evaluate([*restore_inputs(), *given.values()])
        elif wanted and torch.is_grad_enabled():
            derivative = computation._get_derivative(wanted, seeded)
            gradients = derivative.run(*restore_inputs(), *given.values())
        elif wanted:
            if seeded != halves.seeded and (is_intact or not set(seeded) <= set(halves.seeded)):
                inputs, computation._seeded = restore_inputs(), seeded
                halves = computation._get_halves(needed, seeded)
                residuals, read = halves.forward(inputs)[1], [inputs[at] for at in halves.read]
            by_input = dict(
                zip(halves.wanted, halves.backward(read, given, residuals), strict=True)
            )
            gradients = [by_input[at] for at in wanted]
        found = dict(zip(wanted, gradients, strict=True))
        return None, *map(found.get, range(len(needed)))
