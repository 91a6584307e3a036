"""Makes a graph say where gradients flow, which PyTorch decides op by op as it runs.

Topos differentiates every use of a value. So each use that PyTorch would not record, under
`no_grad` or of a detached alias, gets a `detach`. No other `detach` is left in the graph.
"""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.fx.experimental import proxy_tensor
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from topos._src.torch.functional import unwrap

aten = torch.ops.aten


def _list_floats(tree: Any) -> list[Tensor]:
    tensors = [leaf for leaf in tree_leaves(tree) if isinstance(leaf, FunctionalTensor)]
    return [x for x in tensors if x.dtype.is_floating_point or x.dtype.is_complex]


def _identify(tensor: Tensor) -> StorageWeakRef:
    """Aliases are equal in this."""
    return StorageWeakRef(tensor.elem.untyped_storage())


def _admit_updates(op: Any, args: tuple[Any, ...]) -> tuple[Any, tuple[Any, ...]]:
    """Batch norm updates its statistics, though its schema does not say so."""
    if op is not aten.native_batch_norm.default:
        return op, args
    x, weight, bias, mean, variance, is_training, *numbers = args
    if mean is None:
        return aten._native_batch_norm_legit.no_stats, (x, weight, bias, is_training, *numbers)
    if not is_training:
        statistics = (x, weight, bias, mean, variance)
        return aten._native_batch_norm_legit_no_training.default, (*statistics, *numbers)
    return aten._native_batch_norm_legit.default, args


def _find_written(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Tensor]:
    given = dict(zip((formal.name for formal in op._schema.arguments), args, strict=False)) | kwargs
    formals = [x for x in op._schema.arguments if x.alias_info and x.alias_info.is_write]
    written = tree_leaves([given.get(formal.name) for formal in formals])
    return [x for x in written if isinstance(x, Tensor)]


class Flow(TorchDispatchMode):
    """Sees each op right below autograd. `sources` are the inputs that may get a gradient."""

    supports_higher_order_operators = True

    def __init__(self, sources: Iterable[Tensor]) -> None:
        super().__init__()
        self._sources = {id(tensor): tensor for tensor in sources}
        # The memory that Topos takes for differentiable, and the part of it that PyTorch does.
        self._derived = set(map(_identify, self._sources.values()))
        self._recorded = set(self._derived)
        self._is_paused = False
        self._hooks: list[Any] = []

    def is_recorded(self, tensor: Tensor) -> bool:
        """Whether a gradient that reaches `tensor` goes on."""
        if not self._sources or not tensor.requires_grad:
            return False
        if tensor.grad_fn is None:
            return id(tensor) in self._sources
        is_custom = isinstance(tensor.grad_fn, torch.autograd.function.BackwardCFunction)
        if is_custom or _identify(tensor) not in self._derived:
            raise NotImplementedError(f"the gradient of {tensor.grad_fn.name()} cannot be seen")
        return True

    def admit(self, tensor: Tensor, is_enabled: bool) -> Tensor:
        """`tensor` for one use, which is recorded only if gradients are enabled."""
        if not _list_floats(tensor) or (is_enabled and self.is_recorded(tensor)):
            return tensor
        if _identify(tensor) not in self._derived:
            return tensor
        with self._paused():
            return aten.detach.default(tensor)

    def _guard_real_tensors(self, args: Any) -> None:
        """A `backward` in the traced code would leave them gradients that have no data."""

        def refuse(_: Tensor) -> None:
            raise NotImplementedError(
                "a gradient reaches a tensor of no module that the function names"
            )

        for x in tree_leaves(args):
            if isinstance(x, Tensor) and x.requires_grad and not isinstance(x, FunctionalTensor):
                self._hooks.append(x.register_hook(refuse))

    def __exit__(self, *error: Any) -> None:
        for hook in self._hooks:
            hook.remove()
        super().__exit__(*error)

    @contextlib.contextmanager
    def _paused(self) -> Iterator[None]:
        was_paused, self._is_paused = self._is_paused, True
        try:
            yield
        finally:
            self._is_paused = was_paused

    def __torch_dispatch__(
        self, op: Any, types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if self._is_paused:
            op, args = _admit_updates(op, args)
            return op(*args, **kwargs)
        # The gradient of the form of rrelu that changes nothing reads the noise from before.
        if not isinstance(op, torch._ops.OpOverload) or "rrelu" in op.name():
            raise NotImplementedError(f"it holds {op.name()}")
        op, args = _admit_updates(aten.alias.default if op is aten.detach.default else op, args)
        if not all(isinstance(x, FunctionalTensor) for x in _find_written(op, args, kwargs)):
            raise NotImplementedError(
                "it changes a tensor that is no argument, parameter or buffer"
            )
        self._guard_real_tensors(args)
        floats = _list_floats((args, kwargs)) if self._sources else []
        if not floats or op.namespace == "prim":
            return op(*args, **kwargs)

        self._recorded.update(_identify(x) for x in floats if x.requires_grad)
        is_enabled = torch.is_grad_enabled()
        is_flowing = is_enabled and any([self.is_recorded(x) for x in floats])  # noqa: C419
        if op.is_view or torch.Tag.inplace_view in op.tags:
            return op(*args, **kwargs)

        written = {id(x): x for x in _list_floats(_find_written(op, args, kwargs))}
        unseen = [
            x
            for x in written.values()
            if _identify(x) in self._recorded and not (is_enabled and x.requires_grad)
        ]
        if unseen and is_flowing:
            raise NotImplementedError("a gradient flows into a detached alias, in place")
        before = [aten.clone.default(x) for x in unseen]
        for tensor in unseen:
            # The op may have no derivative at all.
            aten.copy_.default(tensor, aten.detach.default(tensor))
        args, kwargs = tree_map_only(
            Tensor, lambda x: x if id(x) in written else self.admit(x, is_enabled), (args, kwargs)
        )
        result = op(*args, **kwargs)
        for tensor, old in zip(unseen, before, strict=True):
            # PyTorch has not seen the change, so the gradient of the new value goes to the old.
            zero = aten.nan_to_num.default(aten.sub.Tensor(aten.detach.default(old), old))
            aten.copy_.default(tensor, aten.sub.Tensor(aten.detach.default(tensor), zero))
        if is_flowing:
            self._derived.update(map(_identify, _list_floats((result, list(written.values())))))
        return result

    def changes_operands(self, function: Callable[..., Any], args: Any) -> bool:
        """Tries `function` on copies, and records nothing."""
        with self._paused(), proxy_tensor.disable_proxy_modes_tracing():
            copies = tree_map_only(Tensor, torch.clone, args)
            function(*copies)
        tensors = [x for x in tree_leaves(copies) if isinstance(x, FunctionalTensor)]
        return any(torch._functionalize_has_data_mutation(x.elem) for x in tensors)

    def record_whole(
        self, function: Callable[..., Any], args: Any, model: Callable[[], Any]
    ) -> tuple[Any, torch.fx.Node]:
        """Records one node that calls `function` on `args`. Its results are like `model()`."""
        with self._paused():
            with proxy_tensor.disable_proxy_modes_tracing():
                results = tree_map_only(Tensor, torch.clone, model())
            is_enabled, tracer = torch.is_grad_enabled(), proxy_tensor.get_proxy_mode().tracer
            operands = tree_map_only(
                Tensor | torch.SymInt | torch.SymFloat,
                lambda x: tracer.unwrap_proxy(
                    unwrap(self.admit(x, is_enabled)) if isinstance(x, Tensor) else x
                ),
                tuple(args),
            )
            proxy = tracer.create_proxy("call_function", function, operands, {})
            values = tree_map_only(Tensor, unwrap, results)
            proxy_tensor.track_tensor_tree(values, proxy, constant=None, tracer=tracer)
        self._derived.update(_identify(x) for x in _list_floats(results) if x.requires_grad)
        return results, proxy.node
