"""Optimizers, schedules and clipping. Each is an operation, so it compiles into the step."""

import abc
import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple, TypeAlias

from topos import _core
from topos._src.core import trees
from topos._src.core.eager import operation
from topos._src.core.host import F32, F64, I64, is_data, widened
from topos._src.core.tracer import Array, ArrayLike, Tracer, with_weakness
from topos._src.core.tracing import lift
from topos._src.core.trees import Tree
from topos._src.numpy.elementwise import (
    clip,
    cos,
    power,
    where,
)
from topos._src.numpy.native import lift_optional, to_number
from topos._src.numpy.promotion import cast, conform, widen
from topos._src.numpy.shapes import zeros
from topos._src.transforms.module import Module, list_names, list_places, trainable_mask
from topos._src.transforms.weights import state_types

__all__ = [
    "Adam",
    "AdamW",
    "Optimizer",
    "Sgd",
    "State",
    "clip_by_global_norm",
    "clip_by_value",
    "cosine_decay_schedule",
    "exponential_decay",
    "global_norm",
    "linear_schedule",
    "warmup_cosine_decay_schedule",
]

Number: TypeAlias = float | Array
Schedule: TypeAlias = Callable[[ArrayLike], Array]

# The moment that holds what rounding has taken from a 16-bit parameter, so small steps add up.
_REMAINDER = "remainder"


class State(NamedTuple):
    """The number of updates so far, and each kind of moment by the name of its parameter."""

    count: Array  # type: ignore[assignment]
    moments: dict[str, dict[str, Array]]


# An exported library loads an optimizer's state along with the model.
state_types.add(State)


def _parameters(model: Tree) -> dict[str, Any]:
    named = trees.named_leaves(model).items()
    return dict(entry for entry, flag in zip(named, trainable_mask(model), strict=True) if flag)


def _match_gradients(model: Tree, grads: Tree) -> dict[str, Any]:
    """The gradients by name, but for those that have a None under any of their names."""
    structure = trees.flatten(model)[1]
    if trees.flatten(grads)[1] != structure:
        names, found = list_names(model), trees.named_leaves(grads)
        gaps = tuple(f"{name}." for name, value in list_places(grads) if value is None)
        trained = [
            name for name, own in names.items() if not any(f"{x}.".startswith(gaps) for x in own)
        ]
        is_known = found.keys() <= {name for own in names.values() for name in own}
        if is_known and len(trained) < len(names) and found.keys() >= set(trained):
            return {name: found[name] for name in trained}
    flat = trees.flatten_like(structure, grads, "the gradients")
    return dict(zip(trees.named_leaves(model), flat, strict=True))


def _is_narrow(parameter: Tracer) -> bool:
    return parameter.dtype.itemsize == 2


def _check_range(name: str, value: object, below: float | None = None) -> None:
    """Only a plain number is checked: a traced one has no value yet."""
    if not isinstance(value, int | float):
        return
    if not value >= 0 or (below is not None and value >= below):
        limit = "" if below is None else f" and below {below}"
        raise ValueError(f"{name} must be at least 0{limit}, not {value}")


@dataclass(frozen=True)
class Optimizer(abc.ABC):
    """What optimizers share. `learning_rate` is a number, which may be traced, or a schedule.

    With `clip_norm`, gradients go through `clip_by_global_norm` first. `rate_scale` gives the
    factor of each parameter's learning rate, from its name.
    """

    learning_rate: Number | Schedule
    _: KW_ONLY
    clip_norm: Number | None = None
    rate_scale: Callable[[str], Number] | None = None

    def __post_init__(self) -> None:
        _check_range("learning_rate", self.learning_rate)
        _check_range("clip_norm", self.clip_norm)
        if self.rate_scale is not None and not callable(self.rate_scale):
            raise TypeError("rate_scale must be a function from a parameter's name to a number")

    @abc.abstractmethod
    def _moment_names(self) -> tuple[str, ...]: ...

    @abc.abstractmethod
    def _rule(self) -> _core.Optimizer:
        """What moves one parameter and its moments."""

    def _decays(self, model: Tree) -> dict[str, Number]:
        """The weight decay of each parameter that has one."""
        return {}

    @operation
    def init(self, model: Tree) -> State:
        """The state before the first update.

        For a 16-bit parameter, it holds float32 moments and the digits that the parameter lacks.
        """
        parameters = {name: lift(leaf) for name, leaf in _parameters(model).items()}
        moments = {
            kind: {name: zeros(x.shape, widened(x.dtype)) for name, x in parameters.items()}
            for kind in self._moment_names()
        }
        if narrow := {name: zeros(x.shape) for name, x in parameters.items() if _is_narrow(x)}:
            moments[_REMAINDER] = narrow
        return State(zeros((), I64), moments)

    @operation
    def update(self, model: Tree, grads: Tree, state: State) -> tuple[Tree, State]:
        """Returns the model after one step along `grads`, and the next state.

        A parameter whose gradient is None stays as it is, and so do its moments.
        """
        structure = trees.flatten(model)[1]
        leaves, parameters = trees.named_leaves(model), _parameters(model)
        if self.clip_norm is not None:
            grads = clip_by_global_norm(grads, self.clip_norm)
        gradients = _match_gradients(model, grads)
        trained = {name: leaf for name, leaf in parameters.items() if name in gradients}
        self._check(state, parameters, trained)

        count = lift(state.count)
        given = self.learning_rate(count) if callable(self.learning_rate) else self.learning_rate
        shared_rate, number = cast(lift(given), F64), cast(count + 1, F64)
        rule, decays = self._rule(), self._decays(model)
        moments = {kind: dict(held) for kind, held in state.moments.items()}
        for name, leaf in trained.items():
            rate = self._scale_rate(shared_rate, name)
            old = lift(leaf)
            gradient = conform(gradients[name], old, f"the gradient of {name!r}")
            wide = widen(old)
            held = {
                kind: conform(values[name], wide, f"the {kind} of {name!r}")
                for kind, values in state.moments.items()
                if name in values and (kind != _REMAINDER or _is_narrow(old))
            }
            decay = lift_optional(decays.get(name))
            leaves[name], advanced = rule.update(old, held, gradient, rate, number, decay)
            for kind, moment in advanced.items():
                moments.setdefault(kind, {})[name] = moment
        return structure.unflatten(leaves.values()), State(count + 1, moments)

    def _scale_rate(self, rate: Tracer, name: str) -> Tracer:
        if self.rate_scale is None:
            return rate
        factor = self.rate_scale(name)
        if not isinstance(factor, Tracer) and not is_data(factor):
            raise TypeError(f"the rate_scale of {name!r} must be a number, not {factor!r}")
        _check_range(f"the rate_scale of {name!r}", factor)
        return rate * cast(lift(factor), F64)

    def _check(self, state: State, parameters: dict[str, Any], trained: dict[str, Any]) -> None:
        kinds = set(self._moment_names())
        if not isinstance(state, State) or state.moments.keys() - {_REMAINDER} != kinds:
            raise TypeError(f"the state must come from {type(self).__name__}.init(model)")
        for kind in kinds:
            held = state.moments[kind].keys()
            if strangers := sorted((held - parameters.keys()) | (trained.keys() - held)):
                raise ValueError(f"the state and the model differ in {', '.join(strangers)}")


def _is_zero(number: Number) -> bool:
    return isinstance(number, int | float) and number == 0


@dataclass(frozen=True)
class Sgd(Optimizer):
    """Gradient descent. With `momentum`, it follows `velocity = momentum * velocity + gradient`."""

    momentum: Number = 0.0
    nesterov: bool = False

    def _moment_names(self) -> tuple[str, ...]:
        return () if _is_zero(self.momentum) else ("velocity",)

    def _rule(self) -> _core.Optimizer:
        return _core.Sgd(to_number(self.momentum), bool(self.nesterov))


@dataclass(frozen=True)
class Adam(Optimizer):
    """Adam, with its bias correction."""

    learning_rate: Number | Schedule = 1e-3
    b1: Number = 0.9
    b2: Number = 0.999
    eps: Number = 1e-8

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_range("b1", self.b1, below=1)
        _check_range("b2", self.b2, below=1)
        _check_range("eps", self.eps)

    def _moment_names(self) -> tuple[str, ...]:
        return ("mean", "variance")

    def _rule(self) -> _core.Optimizer:
        return _core.Adam(to_number(self.b1), to_number(self.b2), to_number(self.eps))


@dataclass(frozen=True)
class AdamW(Adam):
    """Adam that also shrinks parameters by `learning_rate * weight_decay`.

    `mask` says which: it is a tree of booleans like the model, or a function from the model to
    one, such as `lambda model: topos.tree.map(lambda p: p.ndim > 1, model)`. By default all.
    """

    weight_decay: Number = 1e-2
    mask: Tree = None

    def _decays(self, model: Tree) -> dict[str, Number]:
        names = trees.named_leaves(model)
        if self.mask is None:
            return dict.fromkeys(names, self.weight_decay)
        is_function = callable(self.mask) and not isinstance(self.mask, Module)
        mask = self.mask(model) if is_function else self.mask
        flags = trees.flatten_like(trees.flatten(model)[1], mask, "the decay mask")
        return {name: self.weight_decay for name, flag in zip(names, flags, strict=True) if flag}


def _progress(count: ArrayLike, steps: int) -> Tracer:
    """Goes from 0 to 1 in `steps`, and stays there."""
    return lift(clip(cast(lift(count), F64) / steps, 0, 1))


def _schedule(function: Callable[[Tracer], Array], **steps: int) -> Schedule:
    for name, count in steps.items():
        if count < 1:
            raise ValueError(f"{name} must be positive, not {count}")

    @operation
    def schedule(count: ArrayLike) -> Array:
        # As a scalar, the rate takes the type of the array that it meets.
        return with_weakness(lift(function(cast(lift(count), F64))), True)

    return schedule


def linear_schedule(init_value: float, end_value: float, transition_steps: int) -> Schedule:
    """Goes in a straight line from `init_value` to `end_value`, and stays there."""
    return _schedule(
        lambda count: init_value + (end_value - init_value) * _progress(count, transition_steps),
        transition_steps=transition_steps,
    )


def exponential_decay(init_value: float, transition_steps: int, decay_rate: float) -> Schedule:
    """`init_value * decay_rate ** (count / transition_steps)`."""
    return _schedule(
        lambda count: init_value * power(decay_rate, count / transition_steps),
        transition_steps=transition_steps,
    )


def _half_cosine(start: float, end: float, progress: Tracer) -> Array:
    return end + (start - end) * (1 + cos(math.pi * progress)) / 2


def cosine_decay_schedule(init_value: float, decay_steps: int, alpha: float = 0.0) -> Schedule:
    """Follows half a cosine from `init_value` down to `alpha * init_value`."""
    return _schedule(
        lambda count: _half_cosine(init_value, alpha * init_value, _progress(count, decay_steps)),
        decay_steps=decay_steps,
    )


def warmup_cosine_decay_schedule(
    init_value: float,
    peak_value: float,
    warmup_steps: int,
    decay_steps: int,
    end_value: float = 0.0,
) -> Schedule:
    """Rises in a line to `peak_value`, then follows half a cosine until step `decay_steps`."""
    if not 0 <= warmup_steps < decay_steps:
        raise ValueError(
            f"the {decay_steps} decay steps must include the {warmup_steps} of warm-up"
        )
    warm_up = linear_schedule(init_value, peak_value, max(warmup_steps, 1))

    def rate(count: Tracer) -> Array:
        progress = _progress(count - warmup_steps, decay_steps - warmup_steps)
        decayed = _half_cosine(peak_value, end_value, progress)
        return where(count < warmup_steps, warm_up(count), decayed)

    return _schedule(rate)


@operation
def global_norm(grads: Tree) -> Array:
    """The Euclidean norm of all the parameters in a tree together."""
    arrays = [lift(leaf) for leaf in _parameters(grads).values()]
    norm = _core.global_norm(arrays) if arrays else lift(zeros(()))
    return cast(norm, F64 if any(x.dtype == F64 for x in arrays) else F32)


def _map_parameters(function: Callable[[Tracer], Array], tree: Tree) -> Tree:
    leaves, structure = trees.flatten(tree)
    flags = zip(leaves, trainable_mask(tree), strict=True)
    return structure.unflatten(function(lift(leaf)) if flag else leaf for leaf, flag in flags)


@operation
def clip_by_global_norm(grads: Tree, max_norm: Number) -> Tree:
    """Scales all gradients alike, so that their `global_norm` is at most `max_norm`."""
    _check_range("max_norm", max_norm)
    arrays = [lift(leaf) for leaf in _parameters(grads).values()]
    clipped = iter(_core.clip_by_global_norm(arrays, to_number(max_norm)))
    return _map_parameters(lambda _: next(clipped), grads)


@operation
def clip_by_value(grads: Tree, max_value: Number) -> Tree:
    """Keeps each entry between `-max_value` and `max_value`."""
    _check_range("max_value", max_value)
    return _map_parameters(lambda gradient: clip(gradient, -max_value, max_value), grads)
