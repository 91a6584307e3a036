"""The workloads in PyTorch, with its native layers, channels-last and fused optimizers."""

import contextlib
import itertools
from collections.abc import Callable

import torch
import torch.nn.functional as F
from algorithms import TOP
from ops import Array, Parameters, padding_of
from workloads import ADAM_RATE, Workload


class TorchOps:
    tanh = staticmethod(torch.tanh)
    exp = staticmethod(torch.exp)
    relu = staticmethod(F.relu)
    gelu = staticmethod(F.gelu)
    silu = staticmethod(F.silu)
    concatenate = staticmethod(torch.cat)
    logsumexp = staticmethod(torch.logsumexp)
    transpose = staticmethod(torch.permute)
    cross_entropy = staticmethod(F.cross_entropy)

    def __init__(self, compiled: bool) -> None:
        self.compiled = compiled

    def embed(self, table: Array, indices: Array) -> Array:
        return F.embedding(indices, table)

    def dense(self, x: Array, w: Array, b: Array) -> Array:
        return F.linear(x, w.T, b)

    def layer_norm(self, x: Array, scale: Array, shift: Array) -> Array:
        return F.layer_norm(x, scale.shape, scale, shift)

    def rms_norm(self, x: Array, scale: Array) -> Array:
        return F.rms_norm(x, scale.shape, scale, 1e-5)

    def conv2d(
        self, x: Array, w: Array, b: Array | None, stride: int = 1, padding: int | None = None
    ) -> Array:
        return F.conv2d(x, w, b, stride, padding_of(w, padding), groups=x.shape[1] // w.shape[1])

    def max_pool(self, x: Array, size: int = 2, padding: int = 0) -> Array:
        return F.max_pool2d(x, size, 2, padding)

    def batch_norm(self, x: Array, scale: Array, shift: Array) -> Array:
        return F.batch_norm(x, None, None, scale, shift, training=True)

    def attention(
        self, q: Array, k: Array, v: Array, mask: Array | None = None, causal: bool = False
    ) -> Array:
        is_grouped = q.shape[1] != k.shape[1]
        return F.scaled_dot_product_attention(
            q, k, v, mask, is_causal=causal, enable_gqa=is_grouped
        )

    def segment_sum(self, x: Array, segments: Array, count: int) -> Array:
        return x.new_zeros(count, *x.shape[1:]).index_add(0, segments, x)

    def lstm(self, xs: Array, wx: Array, wh: Array, b: Array) -> Array:
        # The op behind torch.nn.LSTM, which torch.compile leaves to eager mode too.
        zeros = xs.new_zeros(1, xs.shape[1], wh.shape[0])
        weights = [wx.T.contiguous(), wh.T.contiguous(), b, torch.zeros_like(b)]
        native = torch.compiler.disable(torch.lstm) if self.compiled else torch.lstm
        return native(xs, (zeros, zeros), weights, True, 1, 0.0, True, False, False)[1][0]

    def gradient_of_sum(self, f: Callable[[Array], Array], x: Array) -> Array:
        # torch.compile cannot trace a nested autograd.grad, which is faster in eager mode.
        if self.compiled:
            return torch.func.grad(lambda x: f(x).sum())(x)
        x = x if x.requires_grad else x.detach().requires_grad_()
        return torch.autograd.grad(f(x).sum(), x, create_graph=True)[0]


def to_tensor(array: Array) -> Array:
    tensor = torch.from_numpy(array)
    if tensor.dtype == torch.bool:
        return tensor
    if tensor.dim() == 4:
        return tensor.to(memory_format=torch.channels_last)
    return tensor if tensor.is_floating_point() else tensor.long()


def make_step(
    workload: Workload, compiled: bool = False, bf16: bool = False, dynamic: bool | None = None
) -> Callable[[], float]:
    p = {name: to_tensor(value).requires_grad_() for name, value in workload.parameters.items()}
    batches = itertools.cycle([list(map(to_tensor, batch)) for batch in workload.batches])
    if workload.optimizer == "adam":
        optimizer = torch.optim.Adam(p.values(), ADAM_RATE, fused=True)
    else:
        optimizer = torch.optim.SGD(p.values(), workload.rate, fused=True)
    ops = TorchOps(compiled)
    forward = torch.compile(workload.loss, dynamic=dynamic) if compiled else workload.loss

    def step() -> float:
        optimizer.zero_grad()
        with torch.autocast("cpu") if bf16 else contextlib.nullcontext():
            loss = forward(ops, p, *next(batches))
        loss.backward()
        optimizer.step()
        return float(loss.item())

    return step


ALGORITHMS: dict[str, Callable[..., Array]] = {
    "sort": lambda x: torch.sort(x).values,
    "top_k": lambda x: torch.topk(x, TOP).values,
    "cumsum": lambda x: torch.cumsum(x, 1),
    "cholesky": torch.linalg.cholesky,
    "solve": torch.linalg.solve,
}


def make_call(f: Callable[..., Array], arguments: tuple[Array, ...]) -> Callable[[], Array]:
    placed = [torch.from_numpy(x) for x in arguments]
    return lambda: f(*placed)


def make_gradient(
    f: Callable[..., Array], operands: tuple[Array, ...], weights: Array
) -> Callable[[], Array]:
    placed, seed = (
        [torch.from_numpy(x).requires_grad_() for x in operands],
        torch.from_numpy(weights),
    )
    return lambda: torch.autograd.grad(f(*placed), placed, seed)[0]


def make_per_example(workload: Workload) -> Callable[[], Parameters]:
    def loss(p: Parameters, *example: Array) -> Array:
        return workload.loss(TorchOps(compiled=False), p, *(x[None] for x in example))

    p = {name: to_tensor(value) for name, value in workload.parameters.items()}
    batch = [to_tensor(array) for array in workload.batch]
    gradients = torch.func.vmap(torch.func.grad(loss), (None, 0, 0))
    return lambda: gradients(p, *batch)
