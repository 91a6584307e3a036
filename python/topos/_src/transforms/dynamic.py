"""Which axes of a function's arguments are dynamic, and the advice to make some so."""

import itertools
import json
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from topos import _core
from topos._src.core import trees
from topos._src.core.cache import Cache
from topos._src.core.extents import may_equal
from topos._src.core.host import Shape
from topos._src.core.tracing import require
from topos._src.transforms.arguments import Binding

# The names of an array's leading axes. None is a static one.
Names: TypeAlias = tuple[str | None, ...]
Dynamic: TypeAlias = Mapping[Any, Sequence[str | None]]

_MOST_FORMS = 64
# When an argument has had this many shapes, the user is told.
_QUIET_SHAPES = 8


def _to_names(key: object, axes: object) -> Names:
    if not isinstance(axes, tuple | list) or not all(isinstance(x, str | None) for x in axes):
        raise TypeError(
            f'dynamic[{key!r}] must be a tuple of names and None, such as ("b", None), not {axes!r}'
        )
    for name in axes:
        if name is not None and not (name.isascii() and name.isidentifier()):
            raise ValueError(f"the name of a dynamic axis must be an identifier, not {name!r}")
    return tuple(axes)


def _is_within(name: str, part: str) -> bool:
    return name == part or name.startswith(part + ".")


class _Use(NamedTuple):
    """An axis that has a name."""

    leaf: int
    axis: int
    extent: int


class DynamicAxes:
    """The option `dynamic` of one function."""

    def __init__(self, given: Dynamic, binding: Binding[Any]) -> None:
        if not isinstance(given, Mapping):
            raise TypeError(f'dynamic must be a dict such as {{"x": ("b", "t")}}, not {given!r}')
        self._binding = binding
        self.given = {key: _to_names(key, axes) for key, axes in given.items()}
        # By the dotted name of an argument, or of a part of one.
        self._parts: dict[str, Names] = {}
        for key, names in self.given.items():
            if (part := self._resolve(key)) in self._parts:
                raise ValueError(f"dynamic names the argument {part} twice")
            self._parts[part] = names
        self._plans: Cache[Hashable, list[tuple[int, int, int]]] = Cache(_MOST_FORMS)

    def _resolve(self, key: object) -> str:
        if isinstance(key, bool) or not isinstance(key, str | int):
            raise TypeError(f"a key of dynamic must be an argument's name or position, not {key!r}")
        argument = key.partition(".")[0] if isinstance(key, str) else key
        position = self._binding.find_position(argument, "dynamic")
        if position in self._binding.static:
            raise ValueError(f"argument {key!r} cannot be both static and dynamic")
        return key if isinstance(key, str) else self._binding.name(key)

    def _select(self, names: list[str]) -> dict[int, Names]:
        """The axes of the leaves that have `names`, by their positions. The longest key counts."""
        for part in self._parts:
            inner = [name for name in names if _is_within(name, part.partition(".")[0])]
            if inner and not any(_is_within(name, part) for name in inner):
                raise ValueError(
                    f"dynamic names {part}, but that argument holds {', '.join(inner)}"
                )
        found = {}
        for position, name in enumerate(names):
            parts = [part for part in self._parts if _is_within(name, part)]
            if parts and any(axes := self._parts[max(parts, key=len)]):
                found[position] = axes
        return found

    def _pair_up(
        self, leaves: list[Any], names: list[str], axes: dict[int, Names]
    ) -> list[tuple[int, int, str]]:
        """For each named axis: the first extent of that name, its own, and the error to raise."""
        first: dict[str, _Use] = {}
        pairs = []
        for leaf, own in axes.items():
            shape = np.shape(leaves[leaf])
            if len(own) > len(shape):
                raise ValueError(
                    f"dynamic gives {names[leaf]} the axes {own}, but it is of {shape}"
                )
            for axis, name in enumerate(own):
                if name is None:
                    continue
                earlier = first.setdefault(name, _Use(leaf, axis, shape[axis]))
                mismatch = (
                    f"the dynamic extent {name} is {earlier.extent} in axis {earlier.axis} of "
                    f"{names[earlier.leaf]}, but {shape[axis]} in axis {axis} of {names[leaf]}"
                )
                if not may_equal(earlier.extent, shape[axis]):
                    raise ValueError(mismatch)
                pairs.append((earlier.extent, shape[axis], mismatch))
        return pairs

    def find(self, leaves: list[Any], tree: Sequence[Any], constants: Any) -> dict[int, Names]:
        """The axes of the `leaves` of `tree` that have names, which must fit them."""
        names = self._binding.describe(tree, constants)[0]
        axes = self._select(names)
        self._pair_up(leaves, names, axes)
        return axes

    def check_traced(self, tree: Sequence[Any], constants: Any) -> None:
        """Inside another trace, the shapes are that one's. Only what must be equal is left."""
        names = self._binding.describe(tree, constants)[0]
        for a, b, mismatch in self._pair_up(trees.leaves(tree), names, self._select(names)):
            require(a, b, mismatch)
            require(b, a, mismatch)

    def sign(self, leaves: list[Any], form: Hashable, tree: Any, constants: Any) -> bytes | None:
        """The signature without the dynamic extents. Trees of one `form` have the same leaves."""
        plan = self._plans.find(form)
        if plan is not None and (signature := _core.dynamic_signature(leaves, plan)):
            return signature
        axes, numbers = self.find(leaves, tree, constants), dict[str, int]()
        plan = [
            (leaf, axis, numbers.setdefault(name, len(numbers)))
            for leaf, own in axes.items()
            for axis, name in enumerate(own)
            if name
        ]
        return _core.dynamic_signature(leaves, self._plans.get(form, lambda: plan))


# For each leaf, its extents, with a name for each dynamic one.
_Call: TypeAlias = list[tuple[int | str, ...]]


class ShapeHistory:
    """The shapes that a function has been compiled for, until it has given its advice."""

    def __init__(self) -> None:
        self._calls: Cache[Hashable, list[_Call]] | None = Cache(_MOST_FORMS)

    def clear(self) -> None:
        if self._calls is not None:
            self._calls.clear()

    def add(
        self, form: Hashable, leaves: list[Any], axes: dict[int, Names], names: list[str]
    ) -> str | None:
        """Returns the advice, once."""
        if self._calls is None:
            return None
        shapes: list[Shape] = list(map(np.shape, leaves))
        calls = self._calls.get((form, *map(len, shapes)), list)
        call: _Call = [
            tuple(name or n for name, n in itertools.zip_longest(axes.get(leaf, ()), shape))
            for leaf, shape in enumerate(shapes)
        ]
        if call not in calls:
            calls.append(call)
        histories = list(zip(*calls, strict=True))
        varied = next(
            (i for i, own in enumerate(histories) if len(set(own)) >= _QUIET_SHAPES), None
        )
        if varied is None:
            return None
        self._calls = None
        return (
            f"has been compiled for {_QUIET_SHAPES} shapes of {names[varied]}, which is slow; to "
            f"compile it once for all, pass dynamic={_suggest(histories, names)} to jit"
        )


def _suggest(histories: Sequence[Sequence[tuple[int | str, ...]]], names: list[str]) -> str:
    """Axes that have always been equal get one name."""
    taken = {n for history in histories for n in history[0] if isinstance(n, str)}
    spare = (name for name in (f"n{i or ''}" for i in itertools.count()) if name not in taken)
    chosen: defaultdict[Hashable, str] = defaultdict(lambda: next(spare))

    def spell_axis(extents: tuple[int | str, ...]) -> str:
        if len(set(extents)) > 1:
            return f'"{chosen[extents]}"'
        return f'"{extents[0]}"' if isinstance(extents[0], str) else "None"

    def spell(history: Sequence[tuple[int | str, ...]]) -> str:
        axes = list(map(spell_axis, zip(*history, strict=True)))
        while axes and axes[-1] == "None":
            axes.pop()
        return f"({', '.join(axes)}{',' * (len(axes) == 1)})"

    entries: dict[str, str] = {}
    spelled = zip(names, map(spell, histories), strict=True)
    for argument, group in itertools.groupby(spelled, lambda pair: pair[0].partition(".")[0]):
        own = dict(group)
        entries |= {argument: min(own.values())} if len(set(own.values())) == 1 else own
    listed = (f"{json.dumps(key)}: {axes}" for key, axes in entries.items() if axes != "()")
    return f"{{{', '.join(listed)}}}"
