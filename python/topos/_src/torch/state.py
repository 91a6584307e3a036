"""The tensors of the modules and optimizers that a function uses without being passed them."""

import collections
import contextlib
import copy
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.nn.utils.stateless import _reparametrize_module
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

# All of their state starts as zeros. That of SGD does if it has no dampening.
_STARTING_AT_ZERO = [
    getattr(torch.optim, name)
    for name in ("Adadelta", "Adam", "Adamax", "AdamW", "RAdam", "RMSprop", "SGD")
]
# Topos fuses the plain loop over the parameters by itself.
_PLAIN = {"foreach": False, "fused": False}

_Moments = dict[Tensor, dict[str, Any]]


def _find_owners(function: Callable[..., Any]) -> dict[str, Any]:
    """The modules and optimizers that `function` is, holds or names, by those names."""
    owner = getattr(function, "__self__", function)
    named = dict(getattr(owner, "__dict__", {}))
    if inspect.isfunction(function):
        seen = inspect.getclosurevars(function)
        named = {**seen.globals, **seen.nonlocals}
    for name, value in named.items():
        if isinstance(value, LRScheduler):
            raise ValueError(
                f"a library has one learning rate, so leave {name} out of the function"
            )
    found = {name: x for name, x in named.items() if isinstance(x, Module | Optimizer)}
    return {"": owner} | found if isinstance(owner, Module) else found


def _list_tensors(module: Module, prefix: str = "") -> list[tuple[str, Tensor]]:
    return [*module.named_parameters(prefix), *module.named_buffers(prefix)]


def _list_parameters(optimizer: Optimizer) -> list[Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def _find_moments(optimizer: Optimizer) -> _Moments:
    """The state of each parameter. An optimizer makes that only at its first step."""
    known = {parameter: dict(state) for parameter, state in optimizer.state.items() if state}
    is_damped = any(group.get("dampening") for group in optimizer.param_groups)
    if type(optimizer) not in _STARTING_AT_ZERO or is_damped:
        return known
    twin = copy.deepcopy(optimizer)
    for parameter in _list_parameters(twin):
        parameter.grad = torch.zeros_like(parameter) if parameter.requires_grad else None
    twin.step()
    pairs = zip(_list_parameters(optimizer), _list_parameters(twin), strict=True)
    zeros = {
        own: {name: torch.zeros_like(x) for name, x in twin.state[other].items() if x is not None}
        for own, other in pairs
    }
    return zeros | known


@contextlib.contextmanager
def _keeping_attributes(module: Module) -> Iterator[None]:
    """What the function assigns has no data. A cache is dropped. Other state is an error."""
    before = vars(module).copy()
    try:
        yield
        for name, value in before.items():
            if isinstance(value, Tensor) and vars(module).get(name) is not value:
                raise ValueError(
                    f"the function assigns to the tensor {name!r}; register it as a buffer"
                )
    finally:
        vars(module).clear()
        vars(module).update(before)


@contextlib.contextmanager
def _replace_in_module(module: Module, traced: dict[Tensor, Tensor]) -> Iterator[None]:
    own = {name: traced[x] for name, x in _list_tensors(module) if x in traced}
    with _reparametrize_module(module, dict(own), tie_weights=True):
        yield
        # `self.count = self.count + 1` updates a buffer, as `+=` does.
        for name, tensor in module.named_buffers():
            if name in own and tensor is not own[name]:
                own[name].copy_(tensor.detach())


@contextlib.contextmanager
def _replace_in_optimizer(
    optimizer: Optimizer, moments: _Moments, traced: dict[Tensor, Tensor]
) -> Iterator[None]:
    before = vars(optimizer).copy()
    optimizer.state = collections.defaultdict(dict)
    for parameter, state in moments.items():
        optimizer.state[traced[parameter]] = {
            name: traced[x] if isinstance(x, Tensor) else x for name, x in state.items()
        }
    optimizer.param_groups = [
        {**group, **_PLAIN, "params": [traced[x] for x in group["params"]]}
        for group in optimizer.param_groups
    ]
    try:
        yield
        held = {id(tensor) for tensor in traced.values()}
        states = [x for state in optimizer.state.values() for x in state.values()]
        if any(isinstance(x, Tensor) and id(x) not in held for x in states):
            raise ValueError(
                f"the {type(optimizer).__name__} has no state yet; take one step first"
            )
    finally:
        vars(optimizer).update(before)


class State:
    """`names` has each tensor once. Those in `moments` are an optimizer's."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.names: dict[Tensor, str] = {}
        self.moments: set[Tensor] = set()
        self._modules: list[Module] = []
        self._optimizers: dict[Optimizer, _Moments] = {}
        owners = _find_owners(function)
        for prefix, module in owners.items():
            if isinstance(module, Module):
                self._modules.append(module)
                for name, tensor in _list_tensors(module, prefix):
                    self.names.setdefault(tensor, name)
        for prefix, optimizer in owners.items():
            if isinstance(optimizer, Optimizer):
                self._add_optimizer(prefix, optimizer)

    def _add_optimizer(self, prefix: str, optimizer: Optimizer) -> None:
        if not self.names.keys() >= set(_list_parameters(optimizer)):
            raise ValueError(f"{prefix} trains a tensor of no module that the function names")
        self._optimizers[optimizer] = moments = _find_moments(optimizer)
        for parameter, state in moments.items():
            for name, tensor in state.items():
                if isinstance(tensor, Tensor):
                    self.names[tensor] = f"{prefix}.{self.names[parameter]}.{name}"
                    self.moments.add(tensor)

    @contextlib.contextmanager
    def replaced(self, tensors: Sequence[Tensor]) -> Iterator[None]:
        """Has the modules and optimizers hold `tensors`, which are in the order of `names`."""
        traced = dict(zip(self.names, tensors, strict=True))
        with contextlib.ExitStack() as stack:
            for module in self._modules:
                for part in module.modules():
                    stack.enter_context(_keeping_attributes(part))
                stack.enter_context(_replace_in_module(module, traced))
            for optimizer, moments in self._optimizers.items():
                stack.enter_context(_replace_in_optimizer(optimizer, moments, traced))
            yield
