"""Records a function once per signature, and runs it compiled or interpreted."""

from __future__ import annotations

import contextlib
import functools
import inspect
import operator
import os
import sys
import types
import warnings
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Literal, NamedTuple, ParamSpec, TypeVar, overload

import optree

from topos import _core, _empty, _trees
from topos._cache import Cache
from topos._eager import operation
from topos._host import HostArray, Scalar, is_data, to_host
from topos._identity import distinguish
from topos._module import module_constants, module_mask
from topos._promotion import ShapeLike, to_shape
from topos._readings import Readings
from topos._tracer import Tracer
from topos._tracing import Closure, Trace, active, close, current, lift, symbol_name
from topos._training import training
from topos._trees import NAMESPACE, Structure
from topos._watch import Watch

P = ParamSpec("P")
R = TypeVar("R")
Numerics = Literal["fast", "exact"]
Runner = Callable[[list[Any]], list[HostArray]]

CACHE_SIZE = 64
# After this many recordings that changed Python values have caused, the user is told.
_QUIET_RECORDINGS = 10


class Engine(NamedTuple):
    exact: bool
    threads: int

    @staticmethod
    def of(numerics: Numerics, threads: int | None) -> Engine:
        if numerics not in ("fast", "exact"):
            raise ValueError(f'numerics must be "fast" or "exact", not {numerics!r}')
        if threads is not None and not 0 < operator.index(threads) < 2**31:
            raise ValueError(f"threads must be positive, not {threads}")
        return Engine(numerics == "exact", threads or 0)


class Lowered:
    """A function as it was recorded for one signature."""

    def __init__(
        self,
        program: _core.Program,
        captured: list[HostArray],
        parameters: dict[str, Any],
        exact: bool,
    ) -> None:
        self._program, self._captured = program, captured
        self._parameters, self._exact = parameters, exact

    @property
    def mlir(self) -> str:
        """The module as text. Large arrays that the function closes over are its last arguments."""
        return self.as_text()

    def as_text(self, *, debug_info: bool = False) -> str:
        """`mlir`; with `debug_info`, each op names the line of Python that recorded it."""
        return self._program.mlir(debug_info)

    def export(
        self,
        path: str | os.PathLike[str],
        *,
        header: str | os.PathLike[str] | None = None,
        name: str | None = None,
        cpu: str = "native",
    ) -> None:
        """Writes a `.o`, `.a` or `.so` that needs only the C library, and its C header.

        The header goes beside the library by default. The C function is called `name`, or what
        the Python one is. Arrays that it closes over are embedded, and `NAME_init` writes the
        values that the parameters of its module arguments have now.
        """
        self._program.export(
            os.fspath(path),
            os.fspath(Path(path).with_suffix(".h") if header is None else header),
            name or "",
            cpu,
            self._exact,
            self._captured,
            self._parameters,
        )


class _Recording(NamedTuple):
    trace: Trace
    closure: Closure
    program: _core.Program
    parameters: dict[str, Any]
    # Whether an argument or a result has no element.
    has_empty: bool


class _Specialization(NamedTuple):
    run: Runner
    captured: list[HostArray]
    structure: Structure
    # The results that were made of scalars alone, and go back as scalars.
    scalars: list[int]
    watch: Watch
    # The keys of the arguments' dicts, if the function may depend on their order and types.
    keys: list[object]


@dataclass(slots=True)
class _Slot:
    """The code for one signature, which is replaced when a value that it depends on changes."""

    code: _Specialization
    recordings: int = 1


class Jitted(Generic[P, R]):
    """What `jit` and `interpret` return."""

    def __init__(
        self, f: Callable[P, R], donate: ShapeLike, static: ShapeLike, engine: Engine | None
    ) -> None:
        if not callable(f):
            raise TypeError(f"expected a function, not {type(f).__name__}")
        functools.update_wrapper(self, f, updated=())
        self._function: Callable[..., R] = f
        self._donate = to_shape(donate, "donate, which gives arguments by position,")
        self._static = to_shape(static, "static, which gives arguments by position,")
        self._engine = engine
        self._cache: Cache[Hashable, _Slot] = Cache(CACHE_SIZE)
        self._only_structure: Structure | None = None
        self._signature = _signature_of(f)
        _check_positions(self._signature, self._donate, self._static)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        name, own = find_global_name(self), find_global_name(self._function)
        if name is None or own == getattr(self._function, "__qualname__", ""):
            return Jitted, (self._function, self._donate, self._static, self._engine)
        return name

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        # This runs once per training step, so it is kept short and flat.
        if kwargs or self._static:
            tree, constants = self._separate(args, kwargs)
        else:
            tree, constants = args, None
        # Checking a tree against the one structure seen so far is far cheaper than exploring it.
        structure, signature = self._only_structure, None
        if structure is not None:
            try:
                leaves: list[Any] = structure.flatten_up_to(tree)
                signature = _core.signature(leaves)
            except ValueError:
                pass
        if signature is None or active.get() is not None:
            leaves, structure = _trees.flatten(tree)
            if active.get() is not None or any(isinstance(leaf, Tracer) for leaf in leaves):
                return operation(self._inline)(tree, constants)
            signature = _core.signature(leaves)
            if signature is None:
                leaves = _to_host_leaves(leaves, lambda: self._describe(tree, constants)[0])
                signature = _core.signature(leaves)
            if structure != self._only_structure:
                self._only_structure = None if self._cache else structure

        key = (signature, structure, constants)
        if (slot := self._cache.find(key)) is None:
            slot = self._cache.get(key, lambda: _Slot(self._specialize(tree, constants)))
        elif slot.code.watch.reads and (changed := slot.code.watch.find_change()):
            self._renew(slot, f"`{changed}`", tree, constants)
        elif slot.code.keys and slot.code.keys != _core.list_keys(tree):
            self._renew(slot, "the order of a dict", tree, constants)
        run, captured, result_structure, scalars, _, _ = slot.code
        arrays: Any = run(leaves + captured if captured else leaves)
        for position in scalars:
            arrays[position] = arrays[position][()]
        return result_structure.unflatten(arrays)  # type: ignore[return-value]

    def lower(self, *args: P.args, **kwargs: P.kwargs) -> Lowered:
        """Records the function for these arguments, without compiling or running it."""
        recorded = self._record(*self._separate(args, kwargs), Readings())
        if recorded.has_empty:
            raise ValueError("a function with an empty argument or result cannot be lowered")
        captured = [reading.contents() for reading in recorded.trace.read]
        return Lowered(recorded.program, captured, recorded.parameters, recorded.trace.is_exact)

    def cache_size(self) -> int:
        """How many signatures are compiled. At most 64 are kept."""
        return len(self._cache)

    def clear_cache(self) -> None:
        """Drops the compiled code."""
        self._cache.clear()

    def _separate(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
        """Returns the arguments to trace, with None for the static ones and with the keyword
        arguments last, and what the compiled code depends on besides their types."""
        if kwargs and self._signature:
            bound = self._signature.bind(*args, **kwargs)
            args, kwargs = bound.args, bound.kwargs
        places: dict[int | str, Any] = {**dict(enumerate(args)), **kwargs}  # type: ignore[dict-item]
        constants = []
        for place in places:
            if self._position(place) in self._static:
                value = _hashable(place, places[place])
                constants.append((place, distinguish(value), value))
                places[place] = None
        return tuple(places.values()), (tuple(kwargs), tuple(constants))

    def _position(self, place: int | str) -> int | None:
        if isinstance(place, int):
            return place
        names = list(self._signature.parameters) if self._signature else []
        return names.index(place) if place in names else None

    @staticmethod
    def _places(tree: Sequence[Any], constants: Any) -> list[int | str]:
        keywords = constants[0] if constants else ()
        return [*range(len(tree) - len(keywords)), *keywords]

    def _call_function(self, tree: Sequence[Any], constants: Any) -> R:
        values = dict(zip(self._places(tree, constants), tree, strict=True))
        values |= {place: value for place, _, value in (constants[1] if constants else ())}
        args = [value for place, value in values.items() if isinstance(place, int)]
        return self._function(*args, **{k: v for k, v in values.items() if isinstance(k, str)})

    def _is_exact(self) -> bool:
        return self._engine is None or self._engine.exact

    def _inline(self, tree: Any, constants: Any) -> R:
        # A copy of a module that is training could not update the buffers of the original.
        originals = {id(module) for module in mode.modules} if (mode := training()) else set()
        traced: Any = optree.tree_map(
            lambda leaf: leaf if id(leaf) in originals else lift(leaf),
            tree,
            is_leaf=lambda node: id(node) in originals,
            namespace=NAMESPACE,
        )
        with current().exactly() if self._is_exact() else contextlib.nullcontext():
            return self._call_function(traced, constants)

    def _describe(self, tree: Sequence[Any], constants: Any) -> tuple[list[str], list[bool]]:
        """For each leaf, its name and whether it is donated."""
        names: list[str] = []
        donated: list[bool] = []
        for place, argument in zip(self._places(tree, constants), tree, strict=True):
            own = _trees.leaf_names({self._name(place): argument})
            names += [name.encode(errors="backslashreplace").decode() for name in own]
            donated += [self._position(place) in self._donate] * len(own)
        return names, donated

    def _record(self, tree: Sequence[Any], constants: Any, readings: Readings) -> _Recording:
        trace = Trace(_core.Graph(symbol_name(self._function)), readings)
        trace.is_exact = self._is_exact()
        names, donated = self._describe(tree, constants)
        leaves = _to_host_leaves(_trees.leaves(tree), lambda: names)
        inputs = [trace.argument_for(*pair) for pair in zip(leaves, names, strict=True)]
        traced: Any = _trees.flatten(tree)[1].unflatten(inputs)
        closure = close(trace, lambda: self._call_function(traced, constants))

        parameters = {i: names[i] for i, flag in enumerate(module_mask(tree)) if flag}
        in_place = _pair_donations(inputs, donated, closure.results)
        return _Recording(
            trace,
            closure,
            closure.function.program(parameters, in_place),
            {name: leaves[position] for position, name in parameters.items()},
            any(not value.size for value in (*inputs, *closure.results)),
        )

    def _name(self, place: int | str) -> str:
        if isinstance(place, str):
            return place
        parameters = list(self._signature.parameters.values()) if self._signature else []
        if place < len(parameters) and parameters[place].kind in _POSITIONAL:
            return parameters[place].name
        return f"arg{place}"

    def _specialize(
        self, tree: Sequence[Any], constants: Any, earlier: Watch | None = None
    ) -> _Specialization:
        static = [value for _, _, value in (constants[1] if constants else ())]
        roots = [self._function, *static, *module_constants(tree)]
        watch = Watch(roots)
        trace, closure, program, _, has_empty = self._record(
            tree, constants, Readings(is_live=True)
        )
        captured = watch.settle(
            trace.read, trace.readings.has_host_values, lambda: program.mlir(False), earlier
        )

        run: Runner = program.interpret
        if self._engine:
            run = program.compile(trace.is_exact, self._engine.threads, [])
        if has_empty:
            run = functools.partial(_run_with_stand_ins, run, closure.results)
        scalars = [position for position, result in enumerate(closure.results) if result.weak]
        keys = _core.list_keys(tuple(tree)) if watch.sees_keys else []
        return _Specialization(run, captured, closure.structure, scalars, watch, keys)

    def _renew(self, slot: _Slot, changed: str, tree: Sequence[Any], constants: Any) -> None:
        slot.code = self._specialize(tree, constants, slot.code.watch)
        slot.recordings += 1
        if slot.recordings == _QUIET_RECORDINGS:
            warnings.warn(
                f"{symbol_name(self)} is compiled again each time that {changed} changes, which "
                "is slow; pass values that change as arguments",
                stacklevel=3,
            )


def find_global_name(function: Any) -> str | None:
    """The name by which pickle finds `function` in its module, if it has one."""
    module = sys.modules.get(getattr(function, "__module__", ""))
    name: str = getattr(function, "__qualname__", "")
    if (
        functools.reduce(lambda x, part: getattr(x, part, None), name.split("."), module)
        is function
    ):
        return name
    return next((key for key, x in getattr(module, "__dict__", {}).items() if x is function), None)


def _run_with_stand_ins(run: Runner, results: list[Tracer], leaves: list[Any]) -> list[HostArray]:
    return list(map(_empty.restore, run(list(map(_empty.stand_in, leaves))), results))


_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def _signature_of(f: Callable[..., Any]) -> inspect.Signature | None:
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
        raise TypeError(
            f"the static argument {place!r} must be hashable, which {type(value).__name__} is not"
        ) from None
    return value  # type: ignore[no-any-return]


def _to_host_leaves(leaves: list[Any], get_names: Callable[[], list[str]]) -> list[Any]:
    for position, leaf in enumerate(leaves):
        if isinstance(leaf, Tracer):
            raise leaf.trace.misuse_error()
        if not is_data(leaf):
            raise TypeError(
                f"argument {get_names()[position]} is of type "
                f"{type(leaf).__name__}, not an array or a number; list its position in `static`"
            )
    return [leaf if isinstance(leaf, Scalar) else to_host(leaf) for leaf in leaves]


def _pair_donations(
    inputs: Sequence[Tracer], donated: Sequence[bool], results: Sequence[Tracer]
) -> dict[int, int]:
    """For each result that is written over an argument, the position of that argument."""
    free: defaultdict[Hashable, deque[int]] = defaultdict(deque)
    for position, value in enumerate(inputs):
        if donated[position] and value.size and not value.weak:
            free[value.dtype, value.shape].append(position)
    return {
        position: free[result.dtype, result.shape].popleft()
        for position, result in enumerate(results)
        if free[result.dtype, result.shape] and not result.weak
    }


@overload
def jit(
    f: Callable[P, R],
    *,
    donate: ShapeLike = (),
    static: ShapeLike = (),
    numerics: Numerics = "fast",
    threads: int | None = None,
) -> Jitted[P, R]: ...


@overload
def jit(
    *,
    donate: ShapeLike = (),
    static: ShapeLike = (),
    numerics: Numerics = "fast",
    threads: int | None = None,
) -> Callable[[Callable[P, R]], Jitted[P, R]]: ...


def jit(
    f: Callable[..., Any] | None = None,
    *,
    donate: ShapeLike = (),
    static: ShapeLike = (),
    numerics: Numerics = "fast",
    threads: int | None = None,
) -> Any:
    """Compiles `f` once for each combination of shapes, types and static values.

    `static` lists the positions of arguments that stay Python values. The arrays at the positions
    in `donate` are paired in order with results of the same shape and type, updated in place and
    returned. `numerics="exact"` gives the bits of `interpret`, and makes any function that calls
    this one exact too. Without `f`, it is a decorator.
    """
    decorate = functools.partial(
        Jitted, donate=donate, static=static, engine=Engine.of(numerics, threads)
    )
    return decorate if f is None else decorate(f)


def interpret(f: Callable[P, R], *, static: ShapeLike = ()) -> Jitted[P, R]:
    """Like `jit`, but runs `f` in the reference interpreter, which defines the right bits."""
    return Jitted(f, (), static, None)
