"""Sorts the arguments of a call into traced, static and donated ones, and names them."""

import inspect
import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Generic, TypeVar

from topos._src.core import trees
from topos._src.core.axes import ShapeLike, to_shape
from topos._src.core.extents import identify, is_dynamic, is_empty
from topos._src.core.host import Scalar, is_data, to_host
from topos._src.core.identity import distinguish
from topos._src.core.tracer import Tracer

R = TypeVar("R")

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


class Binding(Generic[R]):
    """A function, with the positions of its donated and its static arguments."""

    def __init__(self, function: Callable[..., R], donate: ShapeLike, static: ShapeLike) -> None:
        self._function = function
        self.donate = to_shape(donate, "donate, which gives arguments by position,")
        self.static = to_shape(static, "static, which gives arguments by position,")
        self._signature = signature_of(function)
        _check_positions(self._signature, self.donate, self.static)

    def separate(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
        """Returns the arguments to trace, with None for the static ones and with the keyword
        arguments last, and what the compiled code depends on besides their types."""
        if kwargs and self._signature:
            bound = self._signature.bind(*args, **kwargs)
            args, kwargs = bound.args, bound.kwargs
        places: dict[int | str, Any] = {**dict(enumerate(args)), **kwargs}  # type: ignore[dict-item]
        constants = []
        for place in places:
            if self._position(place) in self.static:
                value = _hashable(place, places[place])
                constants.append((place, distinguish(value), value))
                places[place] = None
        return tuple(places.values()), (tuple(kwargs), tuple(constants))

    def call(self, tree: Sequence[Any], constants: Any) -> R:
        values = dict(zip(self._places(tree, constants), tree, strict=True))
        values |= {place: value for place, _, value in (constants[1] if constants else ())}
        args = [value for place, value in values.items() if isinstance(place, int)]
        return self._function(*args, **{k: v for k, v in values.items() if isinstance(k, str)})

    def describe(self, tree: Sequence[Any], constants: Any) -> tuple[list[str], list[bool]]:
        """For each leaf, its name and whether it is donated."""
        names: list[str] = []
        donated: list[bool] = []
        for place, argument in zip(self._places(tree, constants), tree, strict=True):
            own = trees.leaf_names({self.name(place): argument})
            names += [name.encode(errors="backslashreplace").decode() for name in own]
            donated += [self._position(place) in self.donate] * len(own)
        return names, donated

    def find_position(self, argument: int | str, option: str) -> int | None:
        """Fails unless the function may take `argument`, which `option` names."""
        if isinstance(argument, int):
            _check_positions(self._signature, [argument], [])
            return argument
        parameters = self._signature.parameters if self._signature else {}
        kinds = {name: parameter.kind for name, parameter in parameters.items()}
        is_open = inspect.Parameter.VAR_KEYWORD in kinds.values()
        is_extra = not kinds or inspect.Parameter.VAR_POSITIONAL in kinds.values()
        if kinds.get(argument) in _VARIADIC:
            raise ValueError(
                f"{option} cannot name *{argument}; give those arguments by position or by keyword"
            )
        if not (argument in kinds or is_open or (is_extra and re.fullmatch(r"arg\d+", argument))):
            raise ValueError(
                f"{option} names {argument!r}, but the function takes ({', '.join(kinds)})"
            )
        return self._position(argument)

    def _position(self, place: int | str) -> int | None:
        if isinstance(place, int):
            return place
        names = list(self._signature.parameters) if self._signature else []
        return names.index(place) if place in names else None

    @staticmethod
    def _places(tree: Sequence[Any], constants: Any) -> list[int | str]:
        keywords = constants[0] if constants else ()
        return [*range(len(tree) - len(keywords)), *keywords]

    def name(self, place: int | str) -> str:
        if isinstance(place, str):
            return place
        parameters = list(self._signature.parameters.values()) if self._signature else []
        if place < len(parameters) and parameters[place].kind in _POSITIONAL:
            return parameters[place].name
        return f"arg{place}"


def signature_of(f: Callable[..., Any]) -> inspect.Signature | None:
    try:
        return inspect.signature(f)
    except ValueError:
        return None


def _check_positions(
    signature: inspect.Signature | None, donate: Sequence[int], static: Sequence[int]
) -> None:
    if both := set(donate) & set(static):
        raise ValueError(f"argument {min(both)} cannot be both donated and static")
    kinds = [parameter.kind for parameter in signature.parameters.values()] if signature else []
    is_open = not signature or inspect.Parameter.VAR_POSITIONAL in kinds
    for position in (*donate, *static):
        if position < 0 or not (is_open or position < len(kinds)):
            raise ValueError(f"the function has no argument at position {position}")


def _hashable(place: int | str, value: Any) -> Hashable:
    try:
        hash(value)
    except TypeError:
        # A call that is given a dynamic extent is inlined, and never looked up.
        if is_dynamic(*trees.leaves(value)):
            return value  # type: ignore[no-any-return]
        raise TypeError(
            f"the static argument {place!r} must be hashable, which {type(value).__name__} is not"
        ) from None
    return value  # type: ignore[no-any-return]


def to_host_leaves(leaves: list[Any], get_names: Callable[[], list[str]]) -> list[Any]:
    for position, leaf in enumerate(leaves):
        if isinstance(leaf, Tracer):
            raise leaf.trace.misuse_error()
        if not is_data(leaf):
            raise TypeError(
                f"argument {get_names()[position]} is of type "
                f"{type(leaf).__name__}, not an array or a number; list its position in `static`"
                + (
                    ', or give its field metadata={"static": True}'
                    if "." in get_names()[position]
                    else ""
                )
            )
    return [leaf if isinstance(leaf, Scalar) else to_host(leaf) for leaf in leaves]


def _form(value: Tracer) -> Hashable:
    return value.dtype, *map(identify, value.shape)


def pair_donations(
    inputs: Sequence[Tracer], donated: Sequence[bool], results: Sequence[Tracer]
) -> dict[int, int]:
    """For each result that is written over an argument, the position of that argument."""
    free: defaultdict[Hashable, deque[int]] = defaultdict(deque)
    for position, value in enumerate(inputs):
        if donated[position] and not is_empty(value.shape) and not value.weak:
            free[_form(value)].append(position)
    return {
        position: free[_form(result)].popleft()
        for position, result in enumerate(results)
        if free[_form(result)] and not result.weak
    }
