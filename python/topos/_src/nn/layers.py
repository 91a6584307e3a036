"""Modules for the usual layers. `key`, which seeds the initial values, may also be an integer.

By default a weight and its bias are uniform within 1 / sqrt(inputs), as in PyTorch. With
`init="xavier"` the weight is uniform within sqrt(6 / (inputs + outputs)), with `init="kaiming"` it
is normal with the variance 2 / inputs, and the bias is then 0.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import DTypeLike

from topos import _core
from topos._src.core.axes import ShapeLike, to_shape
from topos._src.core.eager import operation
from topos._src.core.host import Shape, is_float, widened
from topos._src.core.tracer import Array, ArrayLike
from topos._src.core.tracing import lift
from topos._src.nn.convolutions import conv1d, conv2d, conv_transpose1d, conv_transpose2d
from topos._src.nn.functions import (
    check_rate,
    dropout,
    group_norm,
    layer_norm,
    relu,
    rms_norm,
    to_affine,
    unify,
)
from topos._src.nn.windows import Padding, to_padding, to_pair, to_single
from topos._src.numpy import random
from topos._src.numpy.native import to_number
from topos._src.numpy.ops import Selection, gather
from topos._src.numpy.promotion import to_float, to_indices
from topos._src.numpy.shapes import ones, zeros
from topos._src.transforms.module import Module

__all__ = [
    "BatchNorm",
    "Conv1d",
    "Conv2d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "Dropout",
    "Embedding",
    "GroupNorm",
    "LayerNorm",
    "Linear",
    "Mlp",
    "RmsNorm",
    "Sequential",
]

Seed: TypeAlias = int | Array
Init: TypeAlias = Literal["default", "xavier", "kaiming"]


def to_key(seed: Seed) -> Array:
    return random.key(seed) if np.ndim(seed) == 0 else seed  # type: ignore[return-value]


@operation
def _weight_and_bias(
    seed: Seed, shape: Sequence[int], biases: int | None, dtype: DTypeLike, init: Init
) -> tuple[Array, Array | None]:
    if init not in get_args(Init):
        raise ValueError(f"init must be one of {get_args(Init)}, not {init!r}")
    weight = (random.lift_key(to_key(seed)), to_shape(shape), random.check_float(dtype))
    scheme = _core.Init[init.upper()]
    return (
        _core.initial_weight(*weight, scheme),
        _core.initial_bias(*weight, biases, scheme) if biases else None,
    )


class Linear(Module):
    """`x @ weight + bias`, with a `weight` of [inputs, outputs]."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        key: Seed,
        *,
        bias: bool = True,
        dtype: DTypeLike = np.float32,
        init: Init = "default",
    ) -> None:
        self.weight, self.bias = _weight_and_bias(
            key, (inputs, outputs), outputs if bias else None, dtype, init
        )

    @operation
    def __call__(self, x: ArrayLike) -> Array:
        if not any(is_float(lift(operand).dtype) for operand in (x, self.weight)):
            product = lift(x) @ self.weight
            return product if self.bias is None else product + self.bias
        x, weight, *bias = unify("matmul", x, self.weight, self.bias)
        return _core.linear(x, weight, bias[0] if bias else None)


class Embedding(Module):
    """Looks indices up in a `weight` of [vocab, width], which starts as normal with `std`."""

    def __init__(
        self, vocab: int, width: int, key: Seed, *, std: float = 1.0, dtype: DTypeLike = np.float32
    ) -> None:
        self.weight = operation(lambda: random.normal(to_key(key), (vocab, width), dtype) * std)()

    @operation
    def __call__(self, indices: ArrayLike) -> Array:
        given: Any = indices
        if isinstance(given, Selection):
            return gather(self.weight, given)
        return _core.embedding(lift(self.weight), to_indices(indices))


class _Convolution(Module):
    """What convolutions of either rank and direction hold."""

    _rank: ClassVar[int]
    _is_transposed: ClassVar[bool] = False

    def __init__(
        self,
        inputs: int,
        outputs: int,
        size: ShapeLike,
        key: Seed,
        *,
        stride: ShapeLike = 1,
        padding: Padding = 0,
        dilation: ShapeLike = 1,
        groups: int = 1,
        bias: bool = True,
        dtype: DTypeLike = np.float32,
        init: Init = "default",
    ) -> None:
        if groups < 1 or inputs % groups or outputs % groups:
            raise ValueError(f"{inputs} inputs and {outputs} outputs do not make {groups} groups")
        filters, shared = (inputs, outputs) if self._is_transposed else (outputs, inputs)
        shape = (filters, shared // groups, *self._per_axis("size", size))
        biases = outputs if bias else None
        self.weight, self.bias = _weight_and_bias(key, shape, biases, dtype, init)
        self.stride = self._per_axis("stride", stride)
        self.padding: Any
        if not isinstance(padding, str) or self._is_transposed:
            self.padding = self._per_axis("padding", padding, least=0)
        else:
            self.padding = "same" if to_padding(padding) is None else (0,) * self._rank
        self.dilation = self._per_axis("dilation", dilation)
        self.groups = groups

    def _per_axis(self, name: str, value: Any, least: int = 1) -> Shape:
        return to_pair(name, value, least) if self._rank == 2 else (to_single(name, value, least),)


class Conv1d(_Convolution):
    """`conv1d` with a `weight` of [outputs, inputs / groups, size], and a `bias`."""

    _rank = 1

    def __call__(self, x: ArrayLike) -> Array:
        return conv1d(
            x, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups
        )


class Conv2d(_Convolution):
    """`conv2d` with a `weight` of [outputs, inputs / groups, height, width], and a `bias`."""

    _rank = 2

    def __call__(self, x: ArrayLike) -> Array:
        return conv2d(
            x, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups
        )


class _TransposedConvolution(_Convolution):
    _is_transposed = True

    def __init__(
        self,
        inputs: int,
        outputs: int,
        size: ShapeLike,
        key: Seed,
        *,
        output_padding: ShapeLike = 0,
        **options: Any,
    ) -> None:
        super().__init__(inputs, outputs, size, key, **options)
        self.output_padding = self._per_axis("output_padding", output_padding, least=0)

    def __call__(self, x: ArrayLike) -> Array:
        convolve = conv_transpose2d if self._rank == 2 else conv_transpose1d
        options = (self.stride, self.padding, self.output_padding, self.dilation, self.groups)
        return convolve(x, self.weight, self.bias, *options)


class ConvTranspose1d(_TransposedConvolution):
    """`conv_transpose1d` with a `weight` and a `bias`. The other options are those of `Conv1d`."""

    _rank = 1


class ConvTranspose2d(_TransposedConvolution):
    """`conv_transpose2d` with a `weight` and a `bias`. The other options are those of `Conv2d`."""

    _rank = 2


class LayerNorm(Module):
    """`layer_norm` with a `scale` and a `shift`."""

    def __init__(
        self, shape: ShapeLike, *, eps: float = 1e-5, dtype: DTypeLike = np.float32
    ) -> None:
        self.scale, self.shift, self.eps = ones(shape, dtype), zeros(shape, dtype), eps

    def __call__(self, x: ArrayLike) -> Array:
        return layer_norm(x, self.scale, self.shift, self.eps)


class RmsNorm(Module):
    """`rms_norm` with a `scale`."""

    def __init__(
        self, shape: ShapeLike, *, eps: float = 1e-5, dtype: DTypeLike = np.float32
    ) -> None:
        self.scale, self.eps = ones(shape, dtype), eps

    def __call__(self, x: ArrayLike) -> Array:
        return rms_norm(x, self.scale, self.eps)


class GroupNorm(Module):
    """`group_norm` with a `scale` and a `shift`."""

    def __init__(
        self, groups: int, channels: int, *, eps: float = 1e-5, dtype: DTypeLike = np.float32
    ) -> None:
        if groups < 1 or channels % groups:
            raise ValueError(f"{channels} channels do not make {groups} groups")
        self.scale, self.shift = ones(channels, dtype), zeros(channels, dtype)
        self.groups, self.eps = groups, eps

    def __call__(self, x: ArrayLike) -> Array:
        return group_norm(x, self.groups, self.scale, self.shift, self.eps)


class BatchNorm(Module):
    """Normalizes each channel of [batch, channels, ...], then applies its `scale` and `shift`.

    Training uses the batch's statistics, and moves `running_mean` and `running_var` towards them
    by the share `momentum`. Inference uses those buffers.
    """

    buffers = ("running_mean", "running_var")

    def __init__(
        self,
        channels: int,
        *,
        momentum: float = 0.1,
        eps: float = 1e-5,
        dtype: DTypeLike = np.float32,
    ) -> None:
        self.scale, self.shift = ones(channels, dtype), zeros(channels, dtype)
        self.running_mean = zeros(channels, widened(np.dtype(dtype)))
        self.running_var = ones(channels, widened(np.dtype(dtype)))
        self.momentum, self.eps = momentum, eps

    @operation
    def __call__(self, x: ArrayLike) -> Array:
        x = to_float(x)
        y, mean, variance = _core.batch_norm(
            x,
            lift(self.running_mean),
            lift(self.running_var),
            to_number(self.momentum) if self.training else None,
            to_affine(self.scale, x),
            to_affine(self.shift, x),
            to_number(self.eps),
        )
        if self.training:
            self.update_buffers(running_mean=mean, running_var=variance)
        return y


class Dropout(Module):
    """`dropout` while training, and nothing otherwise."""

    def __init__(self, rate: float = 0.5) -> None:
        check_rate(rate)
        self.rate = rate

    def __call__(self, x: Array) -> Array:
        return dropout(x, self.rate, self.next_key()) if self.rate and self.training else x


class Sequential(Module):
    """Calls its `layers`, which are modules or plain functions, one after another."""

    def __init__(self, *layers: Callable[[Any], Any] | Sequence[Callable[[Any], Any]]) -> None:
        self.layers: list[Callable[[Any], Any]] = []
        for entry in layers:
            self.layers += [entry] if callable(entry) else entry

    def __call__(self, x: Any) -> Any:
        for layer in self.layers:
            x = layer(x)
        return x

    def __getitem__(self, position: int) -> Any:
        return self.layers[position]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.layers)

    def __len__(self) -> int:
        return len(self.layers)


class Mlp(Module):
    """`Linear` layers between the widths `sizes`, with `activation` after all but the last."""

    def __init__(
        self,
        sizes: Sequence[int],
        key: Seed,
        *,
        activation: Callable[[Array], Array] = relu,
        dtype: DTypeLike = np.float32,
        init: Init = "default",
    ) -> None:
        if len(sizes) < 2:
            raise ValueError(f"an Mlp needs the widths of its input and its output, not {sizes}")
        keys = random.split(to_key(key), len(sizes) - 1)
        self.layers = [
            Linear(inputs, outputs, own, dtype=dtype, init=init)
            for (inputs, outputs), own in zip(itertools.pairwise(sizes), keys, strict=True)
        ]
        self.activation = activation

    def __call__(self, x: ArrayLike) -> Array:
        for layer in self.layers[:-1]:
            x = self.activation(layer(x))
        return self.layers[-1](x)
