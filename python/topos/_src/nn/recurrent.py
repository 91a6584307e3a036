"""Recurrent layers on [..., time, inputs]. Their gates are in PyTorch's order."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from topos._src.core import trees
from topos._src.core.eager import operation
from topos._src.core.extents import may_equal, may_match
from topos._src.core.host import BOOL, describe
from topos._src.core.tracer import Array, ArrayLike, Tracer
from topos._src.core.tracing import fit, lift
from topos._src.core.trees import Tree
from topos._src.nn.functions import sigmoid
from topos._src.nn.layers import Seed, to_key
from topos._src.numpy import random
from topos._src.numpy.elementwise import tanh, where
from topos._src.numpy.promotion import cast, common_dtype, conform, to_float, widen
from topos._src.numpy.shapes import moveaxis, split, zeros
from topos._src.transforms.control import scan
from topos._src.transforms.module import Module

__all__ = ["Gru", "Lstm"]


class _Recurrent(Module):
    _gates: ClassVar[int]

    def __init__(
        self,
        inputs: int,
        hidden: int,
        key: Seed,
        *,
        reverse: bool = False,
        dtype: DTypeLike = np.float32,
    ) -> None:
        if min(inputs, hidden) < 1:
            raise ValueError(f"a layer's sizes must be positive, not {inputs} and {hidden}")
        size, bound = self._gates * hidden, hidden**-0.5
        shapes = [(inputs, size), (hidden, size), (size,), (size,)]
        self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh = (
            random.uniform(own, shape, dtype, -bound, bound)
            for own, shape in zip(random.split(to_key(key), 4), shapes, strict=True)
        )
        self.reverse = reverse

    def _start(self, nothing: Array) -> Tree:
        raise NotImplementedError

    def _step(self, state: Tree, of_input: Array, of_hidden: Array) -> Tree:
        """The next state, whose first array is the output."""
        raise NotImplementedError

    @operation
    def __call__(
        self, x: ArrayLike, state: Tree = None, *, mask: ArrayLike | None = None
    ) -> tuple[Array, Any]:
        """Returns the outputs of [..., time, hidden], and the last state, which starts as zeros.

        Where a `mask` of [..., time] is false, the state stays as it is and the output is 0.
        """
        x, weight_ih, weight_hh = to_float(x), lift(self.weight_ih), lift(self.weight_hh)
        if x.ndim < 2 or not may_equal(x.shape[-1], len(weight_ih)):
            raise ValueError(f"expected [..., time, {len(weight_ih)}], not {x.shape}")
        dtype = common_dtype(type(self).__name__, [x, weight_ih])
        start = self._start(zeros((*x.shape[:-2], len(weight_hh)), dtype))
        if state is not None:
            trees.flatten_like(trees.flatten(start)[1], state, "the state")
            start = trees.map(lambda like, own: conform(own, like, "the state"), start, state)
        counted = None if mask is None else _to_steps(lift(mask), x)
        # Whatever a masked step holds, even NaN, must not reach the gradient.
        steps = widen(cast(lift(moveaxis(x, -2, 0)), dtype))
        steps = steps if counted is None else lift(where(counted, steps, 0))

        def trip(old: Tree, step: tuple[Array, Array | None]) -> tuple[Tree, Array]:
            of_input, counts = step
            of_hidden = trees.leaves(old)[0] @ widen(weight_hh) + widen(lift(self.bias_hh))
            new = self._step(old, of_input, of_hidden)
            output = trees.leaves(new)[0]
            if counts is None:
                return new, output
            return trees.map(lambda a, b: where(counts, a, b), new, old), where(counts, output, 0)

        of_inputs = steps @ widen(weight_ih) + widen(lift(self.bias_ih))
        last, outputs = scan(
            trip, trees.map(widen, start), (of_inputs, counted), None, self.reverse
        )
        return moveaxis(cast(outputs, dtype), 0, -2), trees.map(lambda y: cast(y, dtype), last)


def _to_steps(mask: Tracer, x: Tracer) -> Array:
    if mask.dtype != BOOL or not may_match(mask.shape, x.shape[:-1]):
        raise ValueError(f"the mask must be bool {x.shape[:-1]}, not {describe(mask)}")
    return moveaxis(fit(mask, x.shape[:-1]), -1, 0)[..., None]


class Lstm(_Recurrent):
    """One layer of long short-term memory, whose state is the pair of its output and its cell.

    `weight_ih` and `weight_hh` are the transposes of PyTorch's. With `reverse` it runs backwards.
    """

    _gates = 4

    def _start(self, nothing: Array) -> Tree:
        return nothing, nothing

    def _step(self, state: Tree, of_input: Array, of_hidden: Array) -> Tree:
        admit, forget, candidate, show = split(of_input + of_hidden, 4, -1)
        cell = sigmoid(forget) * state[1] + sigmoid(admit) * tanh(candidate)
        return sigmoid(show) * tanh(cell), cell


class Gru(_Recurrent):
    """One layer of gated recurrent units, whose state is its output.

    `weight_ih` and `weight_hh` are the transposes of PyTorch's. With `reverse` it runs backwards.
    """

    _gates = 3

    def _start(self, nothing: Array) -> Tree:
        return nothing

    def _step(self, state: Tree, of_input: Array, of_hidden: Array) -> Tree:
        x, h = split(of_input, 3, -1), split(of_hidden, 3, -1)
        reset, keep = sigmoid(x[0] + h[0]), sigmoid(x[1] + h[1])
        return (1 - keep) * tanh(x[2] + reset * h[2]) + keep * state
