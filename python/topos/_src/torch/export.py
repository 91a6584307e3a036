"""A PyTorch model or training step as a function of Topos, which can become a library."""

import contextlib
import copy
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch.nn.utils.stateless import _reparametrize_module
from torch.utils._pytree import keystr, tree_flatten_with_path, tree_unflatten

from topos import _core
from topos._src.core.host import HostArray, to_host
from topos._src.core.readings import Readings
from topos._src.core.tracer import Tracer
from topos._src.core.tracing import Trace, close, lift_fixed, symbol_name
from topos._src.numpy import random
from topos._src.torch.capture import capture, tracing_lock
from topos._src.torch.functional import is_draw
from topos._src.torch.rules.draws import drawing_from
from topos._src.torch.tensors import Meta, Tensor
from topos._src.torch.translate import translate_module
from topos._src.transforms.jit import Engine, Numerics
from topos._src.transforms.lowered import Lowered
from topos._src.transforms.weights import Weights

Module, Optimizer = torch.nn.Module, torch.optim.Optimizer

_KEY_NAME = "random_key"
# All of their state starts as zeros. That of SGD does if it has no dampening.
_STARTING_AT_ZERO = ("Adadelta", "Adam", "Adamax", "AdamW", "RAdam", "RMSprop", "SGD")


def _find_owners(model: Callable[..., Any]) -> dict[str, Any]:
    """The modules and optimizers that `model` is, holds or names, by those names."""
    owner = getattr(model, "__self__", model)
    named = dict(getattr(owner, "__dict__", {}))
    if inspect.isfunction(model):
        seen = inspect.getclosurevars(model)
        named = {**seen.globals, **seen.nonlocals}
    found = {name: x for name, x in named.items() if isinstance(x, Module | Optimizer)}
    return {"": owner} | found if isinstance(owner, Module) else found


def _find_first_state(optimizer: Optimizer) -> dict[Tensor, dict[str, Any]]:
    """The state of each parameter. An optimizer makes that only at its first step."""
    trained = [p for group in optimizer.param_groups for p in group["params"] if p.requires_grad]
    if any(optimizer.state.get(parameter) for parameter in trained):
        return {parameter: dict(state) for parameter, state in optimizer.state.items()}
    is_damped = any(group.get("dampening") for group in optimizer.param_groups)
    if type(optimizer) not in [getattr(torch.optim, name) for name in _STARTING_AT_ZERO] or is_damped:
        raise ValueError(f"the {type(optimizer).__name__} has no state yet; take one step first")
    twin, twins = copy.deepcopy((optimizer, trained))
    for parameter in twins:
        parameter.grad = torch.zeros_like(parameter)
    twin.step()
    return {
        parameter: {name: torch.zeros_like(x) for name, x in twin.state[other].items() if x is not None}
        for parameter, other in zip(trained, twins, strict=True)
    }


class _State:
    """The tensors of the modules and optimizers of a function, each under its first name."""

    def __init__(self, model: Callable[..., Any]) -> None:
        owners = _find_owners(model)
        self._modules = [x for x in owners.values() if isinstance(x, Module)]
        self._optimizers = {x: _find_first_state(x) for x in owners.values() if isinstance(x, Optimizer)}
        self.names: dict[Tensor, str] = {}
        for prefix, module in owners.items():
            if isinstance(module, Module):
                for name, tensor in (*module.named_parameters(prefix), *module.named_buffers(prefix)):
                    self.names.setdefault(tensor, name)
        self.moments: set[Tensor] = set()
        for prefix, optimizer in owners.items():
            if isinstance(optimizer, Optimizer):
                self._add_optimizer(prefix, optimizer)

    def _add_optimizer(self, prefix: str, optimizer: Optimizer) -> None:
        for parameter in (p for group in optimizer.param_groups for p in group["params"]):
            if parameter not in self.names:
                raise ValueError(f"{prefix} trains a tensor of no module that the function names")
            for name, tensor in self._optimizers[optimizer].get(parameter, {}).items():
                if isinstance(tensor, Tensor):
                    self.names[tensor] = f"{prefix}.{self.names[parameter]}.{name}"
                    self.moments.add(tensor)

    @contextlib.contextmanager
    def replaced(self, tensors: Sequence[Tensor]) -> Iterator[None]:
        """Has the modules and optimizers hold `tensors`, which are in the order of `names`."""
        traced = dict(zip(self.names, tensors, strict=True))
        with contextlib.ExitStack() as stack:
            for module in self._modules:
                held = (*module.named_parameters(), *module.named_buffers())
                own = {name: traced[x] for name, x in held if x in traced}
                stack.enter_context(_reparametrize_module(module, own, tie_weights=True))
                stack.callback(self._keep_assigned, module, own)
            for optimizer, states in self._optimizers.items():
                stack.callback(vars(optimizer).update, vars(optimizer).copy())
                optimizer.state = type(optimizer.state)(dict)
                for parameter, state in states.items():
                    optimizer.state[traced[parameter]] = {
                        name: traced[x] if isinstance(x, Tensor) else x for name, x in state.items()
                    }
                # Topos fuses the plain loop over the parameters by itself.
                optimizer.param_groups = [
                    group | {"params": [traced[p] for p in group["params"]], "foreach": False, "fused": False}
                    for group in optimizer.param_groups
                ]
            yield

    @staticmethod
    def _keep_assigned(module: Module, own: dict[str, Tensor]) -> None:
        """`self.count = self.count + 1` updates a buffer, as `+=` does."""
        for name, tensor in module.named_buffers():
            if name in own and tensor is not own[name]:
                own[name].copy_(tensor.detach())


def _to_array(tensor: Tensor) -> HostArray:
    return np.array(to_host(tensor.detach()), order="C")


def _flatten_arguments(model: Callable[..., Any], args: Any, kwargs: Any) -> tuple[list[str], list[Any], Any]:
    pairs, structure = tree_flatten_with_path((args, kwargs))
    formals = list(inspect.signature(getattr(model, "forward", model)).parameters.values())
    named = [formal.name for formal in formals if formal.kind <= formal.POSITIONAL_OR_KEYWORD]

    def find_name(kind: Any, place: Any, *rest: Any) -> str:
        if kind.idx == 1:
            return f"{place.key}{keystr(rest)}"
        return (named[place.idx] if place.idx < len(named) else f"arg{place.idx}") + keystr(rest)

    return [find_name(*path) for path, _ in pairs], [leaf for _, leaf in pairs], structure


def export(
    model: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any] | None = None,
    *,
    numerics: Numerics = "fast",
) -> Lowered:
    """Records `model(*args, **kwargs)` for these shapes. An op that Topos lacks is an error.

    `model` is a module, or a function that names modules and optimizers, as a training step does.
    Their tensors are the first arguments, and the tensors of `args` follow. Whatever the call
    changes is updated in place. If it draws random numbers, a key is the last argument.
    """
    if not isinstance(args, tuple | list):
        raise TypeError(f"the arguments go in a tuple, as in export(model, (x,)), not a {type(args).__name__}")
    is_exact, state = Engine.of(numerics, None, "native").exact, _State(model)
    names, leaves, structure = _flatten_arguments(model, tuple(args), kwargs or {})
    positions = [at for at, leaf in enumerate(leaves) if isinstance(leaf, Tensor)]
    given = [*state.names, *(leaves[at] for at in positions)]
    names = [*state.names.values(), *(names[at] for at in positions)]

    def call(tensors: list[Tensor], _: object) -> Any:
        traced = dict(zip(positions, tensors[len(state.names) :], strict=True))
        args, kwargs = tree_unflatten([traced.get(at, x) for at, x in enumerate(leaves)], structure)
        with state.replaced(tensors[: len(state.names)]):
            return model(*args, **kwargs)

    with tracing_lock:
        captured = capture(call, [x.detach().contiguous().requires_grad_(x.requires_grad) for x in given], False)
    graph, trace = captured.module.graph, Trace(_core.Graph(symbol_name(model)), Readings())
    metas = [Meta.of(node.meta["val"]) for node in graph.find_nodes(op="placeholder")]
    if not all(meta.size for meta in metas):
        raise ValueError("a function with an empty argument or result cannot be lowered")
    inputs = [trace.argument(x.dtype, x.shape, name=name) for x, name in zip(metas, names, strict=True)]
    updated = list(captured.changed)
    values: list[Any] = [_to_array(tensor) for tensor in state.names] + [None] * len(positions)
    weights = Weights({}, {}, {}, values)
    for at, (tensor, name) in enumerate(state.names.items()):
        is_parameter = isinstance(tensor, torch.nn.Parameter)
        (weights.state if tensor in state.moments else weights.parameters if is_parameter else weights.buffers)[at] = name

    key = None
    if any(map(is_draw, graph.nodes)):
        updated.append(len(inputs))
        values.append(random.key(torch.initial_seed()))
        key = trace.argument_for(values[-1], _KEY_NAME)

    def record() -> list[Tracer]:
        with drawing_from(key) as next_key:
            results = translate_module(captured.module, inputs)
            found = [x if isinstance(x, Tracer) else lift_fixed(np.asarray(x)) for x in results if x is not None]
            return found if key is None else [*found, next_key()]

    closure = close(trace, record)
    in_place = dict(enumerate(updated, len(closure.results) - len(updated)))
    program = closure.function.program(weights.parameters, in_place)
    program.mark_untrained(weights.buffers, weights.state)
    return Lowered(symbol_name(model), program, trace.read, weights, is_exact)
