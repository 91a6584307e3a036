"""What a tensor is apart from its elements, and how it crosses to Topos."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from topos._src.core.host import DType, Shape, bfloat16
from topos._src.core.tracer import Tracer
from topos._src.core.tracing import current
from topos._src.numpy.promotion import expand, permuted, reshaped

_NAMES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"
DTYPES: dict[torch.dtype, DType] = {getattr(torch, name): np.dtype(name) for name in _NAMES.split()}
DTYPES[torch.bfloat16] = bfloat16


class Meta(NamedTuple):
    """The type, the shape and the strides of a tensor that Topos can work on."""

    torch_dtype: torch.dtype
    shape: Shape
    strides: Shape

    @staticmethod
    def of(tensor: Any) -> Meta:
        """Raises NotImplementedError, with the reason, for any other value."""
        if not isinstance(tensor, Tensor):
            raise NotImplementedError("it has a value that is no tensor")
        if tensor.device.type != "cpu" or tensor.layout != torch.strided or tensor.is_nested:
            raise NotImplementedError("a tensor is sparse or nested, or is not on the CPU")
        if tensor.dtype not in DTYPES or tensor.is_neg():
            raise NotImplementedError(f"it has a tensor of {tensor.dtype}")
        if not all(type(number) is int for number in (*tensor.shape, *tensor.stride())):
            raise NotImplementedError("a shape depends on the data")
        return Meta(tensor.dtype, tuple(tensor.shape), tensor.stride())

    @property
    def dtype(self) -> DType:
        return DTYPES[self.torch_dtype]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def order(self) -> list[int]:
        """The axes, from the one that is outermost in memory."""
        axes = range(len(self.shape))
        # An axis that takes no room stays where it is.
        spread = [axis for axis in axes if self.shape[axis] > 1 and self.strides[axis]]
        by_stride = iter(sorted(spread, key=lambda axis: -self.strides[axis]))
        return [next(by_stride) if axis in spread else axis for axis in axes]

    def without_gaps(self, may_repeat: bool = False) -> Meta:
        """The same order of axes, in a stretch of memory that the elements fill."""
        strides, step = list(self.strides), 1
        for axis in reversed(self.order):
            if self.shape[axis] != 1 and (strides[axis] or not may_repeat):
                strides[axis], step = step, step * max(self.shape[axis], 1)
        return self._replace(strides=tuple(strides))

    def allocate(self) -> Tensor:
        return torch.empty_strided(self.shape, self.strides, dtype=self.torch_dtype, device="cpu")

    def conform(self, tensor: Tensor) -> Tensor:
        """`tensor` with these strides, which have no gaps. It is copied only if it must be."""
        found = tensor.stride()
        if found == self.strides or all(
            n == 1 or a == b for n, a, b in zip(self.shape, found, self.strides, strict=True)
        ):
            return tensor.resolve_neg()
        copy, stored = self.allocate(), tuple(slice(None if n else 1) for n in self.strides)
        copy[stored] = tensor[stored]
        return copy

    def declare(self) -> Tracer:
        """Gives the current trace an argument for the memory, and returns the tensor in that."""
        trace, order = current(), self.order
        if not self.size:
            return trace.full(self.dtype, self.shape, 0)
        stored = tuple(self.shape[axis] if self.strides[axis] else 1 for axis in order)
        memory = trace.argument(self.dtype, stored)
        return expand(permuted(memory, np.argsort(order).tolist()), self.shape)

    def to_memory(self, value: Tracer) -> Tracer:
        """The elements of `value`, in the order of a tensor that has these strides."""
        return permuted(reshaped(value, self.shape), self.order)
