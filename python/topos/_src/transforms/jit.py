"""Records a function once per signature, and runs it compiled or interpreted."""

from __future__ import annotations

import contextlib
import functools
import itertools
import operator
import types
import warnings
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, NamedTuple, ParamSpec, TypeVar, overload

from topos import _core
from topos._src.core import empty, trees
from topos._src.core.axes import ShapeLike
from topos._src.core.cache import Cache
from topos._src.core.eager import operation
from topos._src.core.extents import Extent, is_empty
from topos._src.core.host import HostArray, Shape
from topos._src.core.names import find_global_name
from topos._src.core.readings import Readings
from topos._src.core.tracer import Tracer
from topos._src.core.tracing import Closure, Trace, active, close, current, lift, symbol_name
from topos._src.core.trees import Structure
from topos._src.transforms.arguments import Binding, pair_donations, to_host_leaves
from topos._src.transforms.debugging import Runner, check_for_nan
from topos._src.transforms.dynamic import Dynamic, DynamicAxes, ShapeHistory
from topos._src.transforms.lowered import Lowered
from topos._src.transforms.module import module_constants
from topos._src.transforms.training import training
from topos._src.transforms.watch import Watch
from topos._src.transforms.weights import Weights, find_weights

P = ParamSpec("P")
R = TypeVar("R")
Numerics = Literal["fast", "exact"]

CACHE_SIZE = 64
# After this many recordings that changed Python values have caused, the user is told.
_QUIET_RECORDINGS = 10


class Engine(NamedTuple):
    exact: bool
    threads: int
    cpu: str = "native"

    @staticmethod
    def of(numerics: Numerics, threads: int | None, cpu: str) -> Engine:
        if numerics not in ("fast", "exact"):
            raise ValueError(f'numerics must be "fast" or "exact", not {numerics!r}')
        if threads is not None and not 0 < operator.index(threads) < 2**31:
            raise ValueError(f"threads must be positive, not {threads}")
        if not isinstance(cpu, str):
            raise TypeError(f'cpu must be a name such as "x86-64-v3", not {cpu!r}')
        return Engine(numerics == "exact", threads or 0, cpu)

    def to_options(self) -> dict[str, Any]:
        """The arguments of `of`. A pickle holds these, so that it names nothing private."""
        numerics = "exact" if self.exact else "fast"
        return {"numerics": numerics, "threads": self.threads or None, "cpu": self.cpu}


class _Recording(NamedTuple):
    trace: Trace
    closure: Closure
    program: _core.Program
    weights: Weights
    # Those of the arguments.
    shapes: list[Shape]

    def has_empty(self) -> bool:
        """Whether an argument or a result has no element, whatever the dynamic extents."""
        return any(map(is_empty, [*self.shapes, *(y.shape for y in self.closure.results)]))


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
        self,
        f: Callable[P, R],
        donate: ShapeLike,
        static: ShapeLike,
        engine: Engine | None,
        check_nan: bool = False,
        dynamic: Dynamic | None = None,
    ) -> None:
        if not callable(f):
            raise TypeError(f"expected a function, not {type(f).__name__}")
        functools.update_wrapper(self, f, updated=())
        self._function: Callable[..., R] = f
        self._binding = Binding(f, donate, static)
        self._static = self._binding.static
        self._dynamic = None if dynamic is None else DynamicAxes(dynamic, self._binding)
        self._history = ShapeHistory()
        self._engine, self._checks_nan = engine, check_nan
        self._cache: Cache[Hashable, _Slot] = Cache(CACHE_SIZE)
        self._only_structure: frozenset[Structure] = frozenset()

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        name, own = find_global_name(self), find_global_name(self._function)
        if name is not None and own != getattr(self._function, "__qualname__", ""):
            return name
        options: dict[str, Any] = {"static": self._static}
        options["dynamic"] = self._dynamic.given if self._dynamic else None
        if self._engine is None:
            return functools.partial(interpret, **options), (self._function,)
        options |= self._engine.to_options()
        options |= {"donate": self._binding.donate, "check_nan": self._checks_nan}
        return functools.partial(jit, **options), (self._function,)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        # This runs once per training step, so it is kept short and flat.
        if kwargs or self._static:
            tree, constants = self._binding.separate(args, kwargs)
        else:
            tree, constants = args, None
        # Checking a tree against the one structure seen so far is far cheaper than exploring it.
        # It is held in a set, which remembers its hash.
        held, signature = self._only_structure, None
        for structure in held:
            try:
                leaves: list[Any] = structure.flatten_up_to(tree)
                signature = _core.signature(leaves)
            except ValueError:
                pass
        if signature is None or active.get() is not None:
            leaves, structure = trees.flatten(tree)
            if active.get() is not None or any(isinstance(leaf, Tracer) for leaf in leaves):
                return operation(self._inline)(tree, constants)
            signature = _core.signature(leaves)
            if signature is None:
                leaves = to_host_leaves(leaves, lambda: self._binding.describe(tree, constants)[0])
                signature = _core.signature(leaves)
            if (held := frozenset([structure])) != self._only_structure:
                self._only_structure = frozenset() if self._cache else held

        if self._dynamic:
            signature = self._dynamic.sign(leaves, (held, constants), tree, constants)
        key = (signature, held, constants)
        if (slot := self._cache.find(key)) is None:
            slot = self._cache.get(key, lambda: _Slot(self._specialize(tree, constants)))
            self._note_shapes(leaves, (held, constants), tree, constants)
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
        recorded = self._record(*self._binding.separate(args, kwargs), Readings())
        if recorded.has_empty():
            raise ValueError("a function with an empty argument or result cannot be lowered")
        trace, _, program, weights, _ = recorded
        program.mark_untrained(weights.buffers, weights.state)
        return Lowered(symbol_name(self._function), program, trace.read, weights, trace.is_exact)

    def cache_size(self) -> int:
        """How many signatures are compiled. At most 64 are kept."""
        return len(self._cache)

    def clear_cache(self) -> None:
        """Drops the compiled code."""
        self._cache.clear()
        self._history.clear()

    def _is_exact(self) -> bool:
        return self._engine is None or self._engine.exact

    def _inline(self, tree: Any, constants: Any) -> R:
        # A copy of a module that is training could not update the buffers of the original.
        originals = {id(module) for module in mode.modules} if (mode := training()) else set()
        leaves, structure = trees.flatten(tree, lambda node: id(node) in originals)
        traced: Any = structure.unflatten(
            x if id(x) in originals or isinstance(x, Extent) else lift(x) for x in leaves
        )
        if self._dynamic:
            self._dynamic.check_traced(traced, constants)
        with current().exactly() if self._is_exact() else contextlib.nullcontext():
            return self._binding.call(traced, constants)

    def _record(self, tree: Sequence[Any], constants: Any, readings: Readings) -> _Recording:
        trace = Trace(_core.Graph(symbol_name(self._function)), readings)
        trace.is_exact = self._is_exact()
        names, donated = self._binding.describe(tree, constants)
        leaves = to_host_leaves(trees.leaves(tree), lambda: names)
        axes = self._dynamic.find(leaves, tree, constants) if self._dynamic else {}
        inputs = [
            trace.dynamic_argument(leaf, axes[i], name)
            if i in axes
            else trace.argument_for(leaf, name)
            for i, (leaf, name) in enumerate(zip(leaves, names, strict=True))
        ]
        traced: Any = trees.flatten(tree)[1].unflatten(inputs)
        closure = close(trace, lambda: self._binding.call(traced, constants))

        weights = find_weights(tree, leaves, names)
        in_place = pair_donations(inputs, donated, closure.results)
        extents = {
            i: [name or "" for name in own] + [""] * (inputs[i].ndim - len(own))
            for i, own in axes.items()
        }
        program = closure.function.program(weights.parameters, in_place, extents)
        return _Recording(trace, closure, program, weights, [x.shape for x in inputs])

    def _specialize(
        self, tree: Sequence[Any], constants: Any, earlier: Watch | None = None
    ) -> _Specialization:
        static = [value for _, _, value in (constants[1] if constants else ())]
        roots = [self._function, *static, *module_constants(tree)]
        watch = Watch(roots)
        recorded = self._record(tree, constants, Readings(is_live=True))
        trace, closure, program, _, shapes = recorded
        captured = watch.settle(trace, program, earlier)

        run: Runner = program.interpret
        if self._engine:
            run = program.compile(trace.is_exact, self._engine.threads, self._engine.cpu, [])
        if recorded.has_empty():
            run = functools.partial(_run_with_stand_ins, run, shapes, closure.results)
        if self._checks_nan:

            def find_nan(leaves: list[Any]) -> Any:
                return program.find_nan(_to_stand_ins(leaves, shapes))

            run = check_for_nan(run, find_nan, *self._binding.describe(tree, constants))
        scalars = [position for position, result in enumerate(closure.results) if result.weak]
        keys = _core.list_keys(tuple(tree)) if watch.sees_keys else []
        return _Specialization(run, captured, closure.structure, scalars, watch, keys)

    def _note_shapes(self, leaves: list[Any], form: Hashable, tree: Any, constants: Any) -> None:
        if self._engine is None:
            return
        names = self._binding.describe(tree, constants)[0]
        axes = self._dynamic.find(leaves, tree, constants) if self._dynamic else {}
        if advice := self._history.add(form, leaves, axes, names):
            warnings.warn(f"{symbol_name(self)} {advice}", stacklevel=3)

    def _renew(self, slot: _Slot, changed: str, tree: Sequence[Any], constants: Any) -> None:
        slot.code = self._specialize(tree, constants, slot.code.watch)
        slot.recordings += 1
        if slot.recordings == _QUIET_RECORDINGS:
            warnings.warn(
                f"{symbol_name(self)} is compiled again each time that {changed} changes, which "
                "is slow; pass values that change as arguments",
                stacklevel=3,
            )


def _to_stand_ins(leaves: list[Any], shapes: list[Shape]) -> list[Any]:
    """`shapes` are those of the arguments. The arrays that the function closes over come last."""
    return list(itertools.starmap(empty.stand_in, itertools.zip_longest(leaves, shapes)))


def _run_with_stand_ins(
    run: Runner, shapes: list[Shape], results: list[Tracer], leaves: list[Any]
) -> list[HostArray]:
    return list(map(empty.restore, run(_to_stand_ins(leaves, shapes)), results))


@overload
def jit(
    f: Callable[P, R],
    *,
    donate: ShapeLike = (),
    static: ShapeLike = (),
    dynamic: Dynamic | None = None,
    numerics: Numerics = "fast",
    threads: int | None = None,
    cpu: str = "native",
    check_nan: bool = False,
) -> Jitted[P, R]: ...


@overload
def jit(
    *,
    donate: ShapeLike = (),
    static: ShapeLike = (),
    dynamic: Dynamic | None = None,
    numerics: Numerics = "fast",
    threads: int | None = None,
    cpu: str = "native",
    check_nan: bool = False,
) -> Callable[[Callable[P, R]], Jitted[P, R]]: ...


def jit(
    f: Callable[..., Any] | None = None,
    *,
    donate: ShapeLike = (),
    static: ShapeLike = (),
    dynamic: Dynamic | None = None,
    numerics: Numerics = "fast",
    threads: int | None = None,
    cpu: str = "native",
    check_nan: bool = False,
) -> Any:
    """Compiles `f` once for each combination of shapes, types and static values.

    `dynamic={"x": ("b", "t")}` names the leading axes of `x` whose sizes one compilation serves.
    None is an axis that stays static, and axes with one name must be equal.

    `static` lists the positions of arguments that stay Python values. The arrays at the positions
    in `donate` are paired in order with results of the same shape and type, updated in place and
    returned. `numerics="exact"` gives the bits of `interpret`, and makes any function that calls
    this one exact too. `cpu` names an older CPU to compile for, as LLVM does. With `check_nan`, a
    NaN in a result is an error that names the line which made it. Without `f`, it is a decorator.
    """
    decorate = functools.partial(
        Jitted,
        donate=donate,
        static=static,
        engine=Engine.of(numerics, threads, cpu),
        check_nan=check_nan,
        dynamic=dynamic,
    )
    return decorate if f is None else decorate(f)


def interpret(
    f: Callable[P, R], *, static: ShapeLike = (), dynamic: Dynamic | None = None
) -> Jitted[P, R]:
    """Like `jit`, but runs `f` in the reference interpreter, which defines the right bits."""
    return Jitted(f, (), static, None, dynamic=dynamic)
