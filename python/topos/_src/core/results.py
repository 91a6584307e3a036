"""The shapes that ops take and give, which types do not tell for empty or dynamic extents."""

from collections.abc import Mapping, Sequence
from typing import Any

from topos._src.core.extents import choose_shape, is_less, same
from topos._src.core.host import Shape

# The attributes that hold extents, in the order in which an op takes the dynamic ones as operands.
EXTENT_ATTRIBUTES = ("shape", "extent", "vocab", "start", "len", "full_extent", "count")
# The callers of these ops give them operands that fit.
_UNALIGNED_OPS = {"gather", "scatter", "put", "scatter_max", "narrow_at", "solve", "solve_lower"}


def list_extents(attributes: Mapping[str, Any]) -> list[Any]:
    others = (attributes[name] for name in EXTENT_ATTRIBUTES[1:] if name in attributes)
    return [*attributes.get("shape", ()), *others]


def _agree(op: str, shapes: Sequence[Shape]) -> Shape:
    if (shape := choose_shape(shapes)) is None:
        raise ValueError(f"{op}: extents that must be equal differ")
    return shape


def operand_shapes(op: str, shapes: Sequence[Shape], given: Mapping[str, Any]) -> Sequence[Shape]:
    """`shapes`, with one size for all extents that the op needs to be equal."""
    if len(shapes) < 2 or op in _UNALIGNED_OPS:
        return shapes
    if op == "matmul":
        a, b = shapes
        *batch, depth = _agree(op, [a[:-2] + a[-1:], b[:-1]])
        return (*batch, a[-2], depth), (*batch, depth, b[-1])
    if op in ("concat", "update_at"):
        axis, parts = given["axis"], shapes[:2] if op == "update_at" else shapes
        rest = _agree(op, [shape[:axis] + shape[axis + 1 :] for shape in parts])
        return [*((*rest[:axis], x[axis], *rest[axis:]) for x in parts), *shapes[len(parts) :]]
    return [_agree(op, shapes)] * len(shapes)


def result_shape(op: str, shapes: Sequence[Shape], given: Mapping[str, Any]) -> Shape:
    x, axis = shapes[0] if shapes else (), given.get("axis", 0)

    def with_axis(*extents: int, replaced: int = 1) -> Shape:
        return (*x[:axis], *extents, *x[axis + replaced :])

    def check_fit(start: int, length: int, extent: int) -> None:
        if is_less(start, 0) or is_less(extent, start + length):
            raise ValueError(f"{op}: {length} entries from {start} do not fit an axis of {extent}")

    match op:
        case "broadcast" | "random" | "reshape":
            return tuple(given["shape"])
        case "permute":
            return tuple(x[position] for position in given["order"])
        case "broadcast_along" | "iota":
            return with_axis(given["extent"], replaced=0)
        case "narrow" | "narrow_at":
            check_fit(given.get("start", 0), given["len"], x[axis])
            return with_axis(given["len"])
        case "update_at":
            check_fit(0, shapes[1][axis], x[axis])
        case "pad":
            check_fit(given["start"], x[axis], given["full_extent"])
            return with_axis(given["full_extent"])
        case "concat":
            return with_axis(sum(shape[axis] for shape in shapes))
        case "unfold":
            span = given["dilation"] * (given["size"] - 1) + 1
            check_fit(0, span, x[axis])
            if given["step"] < 1:
                raise ValueError(f"unfold: the step must be positive, not {given['step']}")
            return with_axis((x[axis] - span) // given["step"] + 1, given["size"])
        case "fold":
            return with_axis(given["extent"], replaced=2)
        case "sum":
            return ()
        case "max_along" | "argmax_along" if same(x[axis], 0):
            raise ValueError("an axis with no entries has no maximum or minimum")
        case "sum_along" | "max_along" | "argmax_along" | "logsumexp":
            return with_axis()
        case "argsort":
            return with_axis(given["count"])
        case "matmul":
            return (*x[:-1], shapes[1][-1])
        case "selection":
            if same(given["vocab"], 0) and not same(x[0], 0):
                raise IndexError("an axis with no entries cannot be indexed")
            return (x[0], given["vocab"])
        case "gather":
            return with_axis(shapes[1][0])
        case "scatter":
            return with_axis(shapes[1][1])
        case "solve" | "solve_lower":
            return shapes[1]
        case "eigh":
            return x[:-1]
    return x


def second_shape(first: Shape, rank: int) -> Shape:
    """That of the order of rows of `lu`, the R of `qr` or the vectors of `eigh`."""
    return first[:-1] if rank < len(first) else (*first[: rank - 2], first[-1], first[-1])
