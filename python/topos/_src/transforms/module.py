"""Objects that hold parameters, and how transforms take them apart."""

from __future__ import annotations

import sys
import traceback
import weakref
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import optree

from topos._src.core import tables, trees
from topos._src.core.containers import is_container
from topos._src.core.eager import operation
from topos._src.core.extents import may_match
from topos._src.core.host import Scalar, describe, is_float, to_host
from topos._src.core.identity import distinguish
from topos._src.core.tracer import Array, ArrayLike, Tracer
from topos._src.core.tracing import active, current
from topos._src.core.trees import NAMESPACE, Structure, Tree
from topos._src.transforms.training import Mode, mode, training

_PACKED = "_packed"

# The parts of the models that are being differentiated by their own parameters.
_differentiated: weakref.WeakValueDictionary[int, Module] = weakref.WeakValueDictionary()


class Module:
    """A function with parameters. Set attributes in `__init__`, and define `__call__`.

    Its arrays, also those in nested modules, tuples, lists, mappings and dataclasses, are what
    transforms and optimizers see. Every other attribute is a constant of the compiled code. One
    array or module in two places is tied: it is trained, and saved, as one.
    """

    # The attributes that are saved, but never optimized.
    buffers: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        _register(cls)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Runs the module for inference. By default this calls `forward`."""
        return self.forward(*args, **kwargs)

    def named_parameters(self) -> list[tuple[str, Array]]:
        """What an optimizer updates, by names such as "layers.0.weight"."""
        return self._named(trainable=True)

    def named_buffers(self) -> list[tuple[str, Array]]:
        """The other arrays: those named in `buffers`, and those that are not floats."""
        return self._named(trainable=False)

    def parameters(self) -> list[Array]:
        """The arrays of `named_parameters`."""
        return [array for _, array in self.named_parameters()]

    def _named(self, trainable: bool) -> list[tuple[str, Array]]:
        entries = zip(trees.named_leaves(self).items(), trainable_mask(self), strict=True)
        return [entry for entry, flag in entries if flag == trainable]

    @operation
    def apply(
        self, *args: Any, train: bool | None = None, key: ArrayLike | None = None, **kwargs: Any
    ) -> tuple[Any, Self]:
        """Runs a copy of the module, and returns its result and the copy, with new buffers.

        With `train=True`, dropout draws from `key`, and batch norm updates its statistics. To
        differentiate a model that has such layers by its parameters, `train` must be given.
        """
        arrays, layout, _ = _flatten(self)
        current().readings.expect_changes(arrays)
        copy = object.__new__(type(self))
        modules = layout.fill(copy, arrays, {})
        token = mode.set(None if train is None else Mode(train, key, modules))
        try:
            return copy(*args, **kwargs), copy
        finally:
            mode.reset(token)

    @property
    def training(self) -> bool:
        """Whether the module is running under `apply(..., train=True)`."""
        if mode.get() is None and _is_differentiated(self):
            raise ValueError(
                f"{type(self).__name__} acts differently in training, and its model is being "
                "differentiated by its parameters, but was called as for inference. Call "
                "`model.apply(x, train=True, key=key)`, which returns the result and the model "
                "with its new buffers; or keep such layers off with `model.apply(x, train=False)`"
            )
        return training() is not None

    def next_key(self) -> Array:
        """While training, a new random key at each call, derived from the one given to `apply`.

        Each trip of a `scan` gets keys of its own.
        """
        state = training()
        if state is None or state.key is None:
            raise ValueError(f"{type(self).__name__} needs apply(..., train=True, key=key)")
        return state.next_key()

    def update_buffers(self, **values: Array) -> None:
        """While training, gives buffers the values that `apply` returns them with."""
        state = training()
        if state is None or not any(module is self for module in state.modules):
            raise RuntimeError(
                f"the new buffers of this {type(self).__name__} would be lost: it is not part of "
                "the module whose `apply` is running. Call its own `apply`, and keep the result"
            )
        for name, value in values.items():
            if name not in self.buffers:
                raise AttributeError(f"{name!r} is not among the buffers {self.buffers}")
            setattr(self, name, value)

    # A module that a transform returns stays packed until an attribute is read, so a training
    # loop that only passes it on pays nothing for its size.

    def _unpack(self) -> dict[str, Any]:
        attributes = vars(self)
        if packed := attributes.get(_PACKED):
            arrays, layout, _ = packed
            layout.fill(self, arrays, {k: v for k, v in attributes.items() if k != _PACKED})
        return vars(self)

    def __getattr__(self, name: str) -> Any:
        attributes = self._unpack()
        if name not in attributes:
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return attributes[name]

    def __setattr__(self, name: str, value: Any) -> None:
        old: Any = self._unpack().get(name)
        is_parameter = isinstance(old, np.ndarray | Tracer) and is_float(old.dtype)
        if is_parameter and name not in self.buffers and _is_array(value):
            shape, given = old.shape, tuple(getattr(value, "shape", old.shape))
            # A module's own methods know what shapes it can work with.
            if not may_match(given, shape) and sys._getframe(1).f_locals.get("self") is not self:
                raise ValueError(
                    f"{type(self).__name__}.{name} has the shape {shape}, not {given}. To give it "
                    "another shape, `del` it first"
                )
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        self._unpack()
        super().__delattr__(name)

    def __dir__(self) -> Iterable[str]:
        self._unpack()
        return super().__dir__()

    def __getstate__(self) -> dict[str, Any]:
        return self._unpack()

    def __repr__(self) -> str:
        shown = {
            name: describe(value) if _is_array(value) else repr(value)
            for name, value in self._unpack().items()
        }
        return f"{type(self).__name__}({', '.join(f'{k}={v}' for k, v in shown.items())})"

    def _repr_html_(self) -> str:
        parameters, buffers = dict(self.named_parameters()), dict(self.named_buffers())
        return tables.join(
            type(self).__name__,
            tables.of_arrays("Parameters", parameters),
            tables.of_arrays("Buffers", buffers),
        )


def _is_module(value: object) -> bool:
    return isinstance(value, Module)


def _is_array(value: object) -> bool:
    return isinstance(value, np.ndarray | Tracer) or hasattr(value, "__dlpack__")


def _is_whole(value: object) -> bool:
    """A configuration that holds no array stays the one constant that it is."""
    if _is_module(value):
        return True
    if not is_container(type(value)) or type(value).__hash__ is None:
        return False
    return not any(_is_array(x) or _is_module(x) for x in trees.flatten(value, _is_module)[0])


class _Slot(NamedTuple):
    """One thing that an attribute holds: an array or a module by its number, or a constant."""

    kind: type
    content: Hashable
    distinction: Hashable = None


class _Attribute(NamedTuple):
    name: str
    structure: Structure
    slots: tuple[_Slot, ...]
    # Equal structures may differ in the order and the types of a dict's keys.
    distinction: Hashable


_Plan = tuple[tuple[type[Module], tuple[_Attribute, ...]], ...]


class _Layout:
    """All of a module but its arrays. Equal layouts are one object, so they compare quickly."""

    interned: ClassVar[weakref.WeakValueDictionary[_Plan, _Layout]] = weakref.WeakValueDictionary()

    def __init__(self, plan: _Plan, names: list[str], is_buffer: list[bool]) -> None:
        self.plan = plan
        self.names = tuple(names)
        self.is_buffer = is_buffer
        root, attributes = plan[0]
        # `__getattr__` is not asked for a name that the class has too.
        self.can_stay_packed = not any(hasattr(root, entry.name) for entry in attributes)

    def __repr__(self) -> str:
        return ", ".join(self.names)

    def fill(self, root: Module, leaves: Sequence[Any], changes: dict[str, Any]) -> list[Module]:
        """Gives `root` its attributes, and returns it and the modules in it."""
        # NumPy's arithmetic turns rank 0 into a scalar, which would pass for a constant.
        arrays = [np.asarray(leaf) if isinstance(leaf, Scalar) else leaf for leaf in leaves]
        modules = [root, *(object.__new__(kind) for kind, _ in self.plan[1:])]
        numbered: dict[type, Any] = {np.ndarray: arrays, Module: modules}

        def rebuild(attribute: _Attribute) -> Any:
            return attribute.structure.unflatten(
                numbered[kind][content] if kind in numbered else content
                for kind, content, _ in attribute.slots
            )

        for module, (_, attributes) in reversed(list(zip(modules, self.plan, strict=True))):
            values = {attribute.name: rebuild(attribute) for attribute in attributes}
            object.__setattr__(module, "__dict__", values | changes if module is root else values)
        if _is_varied(arrays):
            _differentiated.update((id(module), module) for module in modules)
        return modules


class _Survey:
    """Walks a module, and numbers its arrays and modules in the order in which they are met."""

    def __init__(self) -> None:
        self.arrays: list[Any] = []
        self.names: list[str] = []
        self.is_buffer: list[bool] = []
        self.plan: list[Any] = []
        self.numbers: dict[int, int] = {}

    def visit_module(self, module: Module, path: tuple[object, ...], is_buffer: bool) -> None:
        number = self.numbers[id(module)] = len(self.plan)
        self.plan.append(None)
        attributes = []
        for name, value in module._unpack().items():
            leaves, structure = trees.flatten(value, _is_whole)
            slots = tuple(
                self.visit(leaf, (*path, name, *inner), is_buffer or name in module.buffers)
                for inner, leaf in zip(structure.paths(), leaves, strict=True)
            )
            keys = (
                None if structure.is_leaf() else distinguish(structure.unflatten([0] * len(slots)))
            )
            attributes.append(_Attribute(name, structure, slots, keys))
        self.plan[number] = (type(module), tuple(attributes))

    def visit(self, value: Any, path: tuple[object, ...], is_buffer: bool) -> _Slot:
        if isinstance(value, Module):
            if id(value) not in self.numbers:
                self.visit_module(value, path, is_buffer)
            return _Slot(Module, self.numbers[id(value)])
        if _is_array(value):
            if id(value) not in self.numbers:
                self.numbers[id(value)] = len(self.arrays)
                self.arrays.append(value)
                self.names.append(trees.join_path(path))
                self.is_buffer.append(is_buffer)
            return _Slot(np.ndarray, self.numbers[id(value)])
        if not isinstance(value, Hashable):
            raise TypeError(
                f"the attribute {trees.join_path(path)!r} is a constant of the compiled code, "
                f"so it must be hashable, which {type(value).__name__} is not"
            )
        return _Slot(type(value), value, distinguish(value))


def _is_varied(arrays: Sequence[Any]) -> bool:
    return any(isinstance(array, Tracer) and array.varied for array in arrays)


def _is_differentiated(module: Module) -> bool:
    """Whether `module` is part of a model that is being differentiated by its parameters."""
    module._unpack()
    if id(module) in _differentiated:
        return True
    if (trace := active.get()) is None or not trace.order:
        return False
    # A model that was put together inside the loss is known only as a caller.
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if isinstance(caller := frame.f_locals.get("self"), Module):
            survey = _Survey()
            survey.visit_module(caller, (), is_buffer=False)
            if id(module) in survey.numbers and _is_varied(survey.arrays):
                return True
    return False


def _flatten(module: Module) -> tuple[Sequence[Any], _Layout, tuple[str, ...]]:
    attributes = module.__dict__
    if len(attributes) == 1 and (packed := attributes.get(_PACKED)):
        return packed  # type: ignore[no-any-return]
    survey = _Survey()
    survey.visit_module(module, (), is_buffer=False)
    plan = tuple(survey.plan)
    layout = _Layout.interned.setdefault(plan, _Layout(plan, survey.names, survey.is_buffer))
    return survey.arrays, layout, layout.names


def _unflatten(layout: _Layout, arrays: Sequence[Any]) -> Module:
    module = object.__new__(layout.plan[0][0])
    # A None, as for a frozen parameter, is a constant and so changes the layout.
    if layout.can_stay_packed and type(None) not in map(type, arrays):
        module.__dict__[_PACKED] = (arrays, layout, layout.names)
    else:
        layout.fill(module, arrays, {})
    return module


def _register(kind: Any) -> None:
    functions: Any = (_flatten, _unflatten)
    optree.register_pytree_node(kind, *functions, namespace=NAMESPACE)


_register(Module)


def module_constants(tree: Tree) -> list[object]:
    """The classes of the modules in `tree`, and all that they hold besides arrays and modules."""
    found: list[object] = []
    for part in filter(_is_module, trees.flatten(tree, _is_module)[0]):
        for kind, attributes in _flatten(part)[1].plan:
            slots = [slot for attribute in attributes for slot in attribute.slots]
            found += [kind, *(slot.content for slot in slots if slot.distinction is not None)]
    return found


def module_mask(tree: Tree) -> list[bool | None]:
    """For each leaf of `tree`: None outside modules, and otherwise whether it is a parameter."""
    mask: list[bool | None] = []
    for part in trees.flatten(tree, _is_module)[0]:
        if isinstance(part, Module):
            arrays, layout, _ = _flatten(part)
            flags = zip(arrays, layout.is_buffer, strict=True)
            mask += [_holds_floats(array) and not is_buffer for array, is_buffer in flags]
        else:
            mask.append(None)
    return mask


def list_places(
    tree: Tree, path: tuple[object, ...] = (), holders: tuple[int, ...] = ()
) -> Iterator[tuple[str, Any]]:
    """Like `named_leaves`, but with each None and constant, and a tied array under each name."""
    leaves, structure = trees.flatten(tree, lambda node: node is None or _is_module(node))
    paths = structure.paths() if holders else trees.list_paths(structure)
    for steps, leaf in zip(paths, leaves, strict=True):
        if not isinstance(leaf, Module):
            yield trees.join_path((*path, *steps)), leaf
        elif id(leaf) not in holders:
            yield from list_places(leaf._unpack(), (*path, *steps), (*holders, id(leaf)))


def list_names(tree: Tree) -> dict[str, list[str]]:
    """For each name in `named_leaves`, all the names of that array. A tied one has several."""
    places: defaultdict[int, list[str]] = defaultdict(list)
    for name, leaf in list_places(tree):
        if _is_array(leaf):
            places[id(leaf)].append(name)
    named = trees.named_leaves(tree)
    return {
        name: [name, *(other for other in places[id(leaf)] if other and other not in named)]
        for name, leaf in named.items()
    }


def trainable_mask(tree: Tree) -> list[bool]:
    """For each leaf of `tree`, whether it holds floats and is not a module's buffer."""
    flags = zip(trees.leaves(tree), module_mask(tree), strict=True)
    return [_holds_floats(leaf) if flag is None else flag for leaf, flag in flags]


def _holds_floats(leaf: Any) -> bool:
    return is_float((leaf if isinstance(leaf, Tracer) else to_host(leaf)).dtype)
