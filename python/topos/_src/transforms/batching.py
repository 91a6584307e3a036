"""`vmap`, and the Jacobians that are a batch of derivatives."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from topos._core import Mode
from topos._src.core import trees
from topos._src.core.eager import operation
from topos._src.core.extents import choose, estimate, is_dynamic, same, to_size
from topos._src.core.host import I64, describe, is_float
from topos._src.core.tracer import Array, Tracer
from topos._src.core.tracing import (
    Closure,
    call_site,
    checked,
    close,
    current,
    fit,
    floating,
    lift,
    nodes_of,
    symbol_name,
)
from topos._src.core.trees import Tree
from topos._src.numpy.arrangements import eye
from topos._src.numpy.shapes import arange, moveaxis, zeros
from topos._src.transforms.derivatives import Differentiable, record_for
from topos._src.transforms.training import LoopState


def _spread_axes(axes: Tree, tree: Tree, what: str) -> list[int | None]:
    """The axis of each leaf of `tree`, of which `axes` has the upper levels."""
    given, structure = trees.flatten(axes, lambda axis: axis is None)
    if not all(axis is None or hasattr(axis, "__index__") for axis in given):
        raise TypeError(f"{what} must hold integers and None, not {axes!r}")
    try:
        parts = structure.flatten_up_to(tree)
    except ValueError:
        raise ValueError(
            f"{what} is {axes!r}, which does not fit {trees.flatten(tree)[1]}"
        ) from None
    return [axis for axis, part in zip(given, parts, strict=True) for _ in trees.leaves(part)]


def _batch_size(batches: Sequence[Tracer], axis_size: int | None) -> int:
    sizes = [batch.shape[0] for batch in batches]
    sizes += [] if axis_size is None else [to_size(axis_size)]
    if not sizes:
        raise ValueError("vmap needs an array to map over, or an `axis_size`")
    if (size := choose(sizes)) is None:
        listed = sizes if is_dynamic(*sizes) else sorted(set(sizes))
        raise ValueError(f"vmap needs mapped axes of one size, but they have {listed}")
    return size


def _record_vmap(entry: Closure, batches: list[Tracer], size: int) -> list[Tracer]:
    trace = current()
    if same(size, 0):
        return [trace.full(y.dtype, (0, *y.shape), 0) for y in entry.results]
    trace.work += estimate(size) * entry.work
    operands, over = batches + entry.captured, list(range(len(batches)))
    nodes = trace.graph.vmap(entry.function, nodes_of(operands), over, call_site())
    varied = any(x.varied for x in operands)
    pairs = zip(nodes, entry.results, strict=True)
    return [trace.wrap(node, False, (size, *y.shape), varied) for node, y in pairs]


def _place(batch: Tracer, axis: int | None) -> Array:
    if axis is not None:
        return moveaxis(batch, 0, axis)
    if same(batch.shape[0], 0):
        raise ValueError("an empty batch has no entry to give a result whose `out_axes` is None")
    is_shared = ((batch == batch[0]) | ((batch != batch) & (batch[0] != batch[0]))).all()
    return checked(
        batch[0],
        is_shared,
        "a result differs among the entries of vmap, but its `out_axes` is None",
    )


def vmap(
    f: Callable[..., Any], in_axes: Tree = 0, out_axes: Tree = 0, *, axis_size: int | None = None
) -> Callable[..., Any]:
    """Maps `f` over an axis of its arguments, with ops that work on all entries at once.

    `in_axes` is an axis, None for what all entries share, or a tuple with one of these, or a tree
    of them, per argument. `out_axes` places the new axis. Keyword arguments are mapped over axis 0.
    """
    of_args = tuple(in_axes) if isinstance(in_axes, list) else in_axes

    @operation
    @functools.wraps(f, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = trees.flatten((args, kwargs))
        axes = _spread_axes(of_args, args, "in_axes") + [0] * len(trees.leaves(kwargs))
        pairs = list(zip(leaves, axes, strict=True))
        batches = [lift(moveaxis(x, axis, 0)) for x, axis in pairs if axis is not None]
        size = _batch_size(batches, axis_size)
        batches = [fit(x, (size, *x.shape[1:])) for x in batches]

        # By its number, each entry draws masks of dropout of its own.
        batches.append(lift(arange(size, dtype=I64)))
        trace = current().nest(symbol_name(f))
        *entries, number = (trace.argument(x.dtype, x.shape[1:], varied=x.varied) for x in batches)
        trace.restates_extents, entries = True, list(map(trace.restate, entries))

        def run_entry() -> Tree:
            rest = iter(entries)
            given: Any = structure.unflatten(x if axis is None else next(rest) for x, axis in pairs)
            result, state = LoopState(number, {}).run(lambda: f(*given[0], **given[1]))
            if state.buffers:
                raise TypeError("a function under vmap cannot update buffers, such as BatchNorm's")
            return result

        entry = close(trace, run_entry)
        results = _record_vmap(entry, batches, size)
        places = _spread_axes(out_axes, entry.structure.unflatten(results), "out_axes")
        return entry.structure.unflatten(map(_place, results, places))

    return mapped


def _basis(like: Tracer) -> Array:
    return lift(eye(like.size, dtype=like.dtype)).reshape(like.size, *like.shape)


# The derivative of each output with respect to each input.
_Blocks = list[list[Array]]


def _push_forward(recorded: Differentiable) -> _Blocks:
    def by_input(position: int) -> list[Any]:
        x = recorded.inputs[position]
        if not is_float(x.dtype):
            return [zeros(y.shape + x.shape, y.dtype) for y in recorded.outputs]

        def push(tangent: Tracer) -> list[Tracer]:
            found = recorded.closure.request(Mode.JVP, recorded.inputs, [position], [tangent])[1]
            return found[: len(recorded.outputs)]

        pairs = zip(vmap(push, out_axes=-1)(_basis(x)), recorded.outputs, strict=True)
        return [block.reshape(y.shape + x.shape) for block, y in pairs]

    columns = [by_input(position) for position in range(len(recorded.inputs))]
    return [[column[row] for column in columns] for row in range(len(recorded.outputs))]


def _pull_back(recorded: Differentiable) -> _Blocks:
    def of_output(position: int) -> list[Any]:
        y, results = recorded.outputs[position], recorded.closure.results

        def pull(seed: Tracer) -> list[Tracer]:
            seeds = [
                seed if i == position else lift(zeros(results[i].shape, results[i].dtype))
                for i in floating(results)
            ]
            return recorded.closure.request(Mode.VJP, recorded.inputs, recorded.wrt, seeds)[1]

        blocks = iter(vmap(pull)(_basis(y)))
        return [
            next(blocks).reshape(y.shape + x.shape)
            if is_float(x.dtype)
            else zeros(y.shape + x.shape, y.dtype)
            for x in recorded.inputs
        ]

    return [of_output(position) for position in range(len(recorded.outputs))]


def _jacobian(
    find_blocks: Callable[[Differentiable], _Blocks],
    f: Callable[..., Any],
    argnums: int | Sequence[int],
    has_aux: bool,
) -> Callable[..., Any]:
    @operation
    @functools.wraps(f, updated=())
    def jacobian(*args: Any, **kwargs: Any) -> Any:
        recorded = record_for(f, argnums, has_aux, args, kwargs)
        for y in recorded.outputs:
            if not is_float(y.dtype):
                raise TypeError(
                    f"a Jacobian needs a function that returns floats, not {describe(y)}; "
                    "to return more, pass has_aux=True"
                )
        rows: list[Any] = [recorded.structure.unflatten(row) for row in find_blocks(recorded)]
        blocks = recorded.output_structure.unflatten(
            row if np.ndim(argnums) else row[0] for row in rows
        )
        _, aux = recorded.split(recorded.closure.call(recorded.inputs))
        return (blocks, aux) if has_aux else blocks

    return jacobian


def jacfwd(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """The Jacobian of `f` by forward mode, which suits few inputs.

    For each array of the result, it has the structure of the arguments `argnums`. Each block has
    the axes of the result, and then those of the argument.
    """
    return _jacobian(_push_forward, f, argnums, has_aux)


def jacrev(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """The same Jacobian as `jacfwd`, by reverse mode, which suits few outputs."""
    return _jacobian(_pull_back, f, argnums, has_aux)


def hessian(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """The second derivatives of `f`: `jacfwd` of `jacrev`."""
    return jacfwd(jacrev(f, argnums, has_aux), argnums, has_aux)
