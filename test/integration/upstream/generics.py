"""Draws linalg.generic and tensor.generate: their maps, their bodies and their reductions."""

import math
from collections.abc import Callable, Sequence

from upstream.builder import MAX_DEPTH, Builder, draw
from upstream.casts import convert, from_counter, transform
from upstream.elementwise import combine
from upstream.tensors import extract, with_rank, wrapped_position
from upstream.values import INDEX, Value, join, parameters, typed, types

FLOAT_COMBINERS = ("addf", "addf", "subf", "mulf", "maximumf", "minimumf", "maxnumf", "minnumf")
INTEGER_COMBINERS = ("addi", "muli", "andi", "ori", "xori", "maxsi", "maxui", "minsi", "minui")

# An operand, and the expression by which each of its axes is indexed.
Access = tuple[Value, Sequence[str]]


def dims(loops) -> list[str]:
    return [f"d{loop}" for loop in loops]


def affine_maps(loop_count: int, indexings: Sequence[Sequence[str]]) -> str:
    loops = join(dims(range(loop_count)))
    return f"[{join(f'affine_map<({loops}) -> ({join(at)})>' for at in indexings)}]"


def generic(
    b: Builder,
    is_parallel: Sequence[bool],
    ins: Sequence[Access],
    outs: Sequence[Access],
    compute: Callable[..., Sequence[Value]],
) -> list[Value]:
    """`compute` gets an element of each operand, and returns one for each of `outs`."""
    entries = [b.name(operand.scalar) for operand, _ in (*ins, *outs)]
    with b.block(f"^bb0({parameters(entries)}):") as body:
        b.end("linalg.yield", *compute(*entries))
    maps = affine_maps(len(is_parallel), [at for _, at in (*ins, *outs)])
    kinds = join('"parallel"' if flag else '"reduction"' for flag in is_parallel)
    sources, inits = ([operand for operand, _ in side] for side in (ins, outs))
    head = f"linalg.generic {{indexing_maps = {maps}, iterator_types = [{kinds}]}}"
    operands = f"ins({typed(*sources)}) outs({typed(*inits)})"
    return b.emit_all(f"{head}\n    {operands} {body} -> ({types(inits)})", inits)


def pointwise(b: Builder, x: Value, compute: Callable[[Value], Value]) -> Value:
    at = dims(range(x.rank))
    outs = [(b.empty(x), at)]
    return generic(b, [True] * x.rank, [(x, at)], outs, lambda y, _: [compute(y)])[0]


def loop_index(b: Builder, loop_count: int) -> Value:
    return b.emit(f"linalg.index {b.random.randrange(loop_count)} : index", INDEX)


def accumulate(b: Builder, held: Value, term: Value, is_long: bool = False) -> Value:
    term = convert(b, term, held.element)
    if b.chance(0.1):
        predicate = b.pick("ogt", "olt", "uge") if held.is_float else b.pick("sgt", "ult")
        return b.select(b.compare(predicate, term, held), term, held)
    op = b.pick(*(FLOAT_COMBINERS if held.is_float else INTEGER_COMBINERS))
    if op == "addf" and not is_long and b.chance(0.2):
        return b.apply("math.fma", term, b.make(term), held)
    if op == "mulf" and (is_long or b.is_smooth):
        # Factors near 1 keep a product within range.
        wobble = b.apply("arith.mulf", b.apply("math.sin", term), b.constant(term, 0.125))
        term = b.apply("arith.addf", wobble, b.constant(term, 1))
    return b.apply(f"arith.{op}", *([held, term] if op == "subf" else b.shuffled([held, term])))


def start_of_reduction(b: Builder, like: Value) -> Value:
    b.may_differ = True
    if like.is_float and not b.is_smooth and b.chance(0.2):
        return b.constant(like, b.pick(-math.inf, math.inf, -0.0))
    return b.make(like)


def draw_index(b: Builder, loops: Sequence[int]) -> tuple[str, int]:
    """An expression of the loops, and an extent that holds it."""
    i, j = (b.random.randrange(len(loops)) for _ in range(2))
    stride, offset, spare = b.pick(1, 2, 3), b.pick(0, 1), b.pick(0, 1)
    if b.chance(0.5):
        return f"d{i}", loops[i]
    return b.pick(
        (f"d{i} * {stride} + d{j}", (loops[i] - 1) * stride + loops[j] + spare),
        (f"d{i} * 2 + {offset}", loops[i] * 2 - 1 + offset + spare),
        (f"{loops[i] - 1} - d{i}", loops[i] + spare),
        (f"d{i} mod 2", 2),
        (f"d{i} floordiv 2", (loops[i] + 1) // 2),
        (f"{offset}", offset + 1 + spare),
    )


def draw_input(b: Builder, element: str, loops: Sequence[int]) -> Access:
    indices = [draw_index(b, loops) for _ in range(b.pick(0, 1, 1, 2, 2))]
    return b.make(b.tensor(element, [n for _, n in indices])), [at for at, _ in indices]


def draw_partial_cover(b: Builder, indices: list[tuple[str, int]]) -> list[tuple[str, int]]:
    """A map that leaves some elements of an output unwritten."""
    at = b.random.randrange(len(indices))
    index, extent = indices[at]
    choices = [[(index, extent)] * 2, [(f"{index} * 2", extent * 2)], [("1", 2), (index, extent)]]
    return indices[:at] + b.pick(*choices) + indices[at + 1 :]


def draw_nested_reduction(b: Builder, x: Value, counters: Sequence[Value]) -> Value:
    """A scalar from a linalg op on a row of `x`, for the body of another op."""
    x_row = x.shaped(x.axes[-1:])
    offsets = [*wrapped_position(b, x, counters)[:-1], 0]
    sizes = [1] * (x.rank - 1) + [b.dim(x, x.rank - 1) if x_row.dynamic else x.shape[-1]]
    window = f"[{join(offsets)}] [{join(sizes)}] [{join([1] * x.rank)}]"
    row = b.emit(f"tensor.extract_slice {x}{window} : {x.type} to {x_row.type}", x_row)

    def compute(term: Value, held: Value) -> list[Value]:
        term = combine(b, term, from_counter(b, loop_index(b, 1), term.element))
        return [accumulate(b, held, term)]

    start = start_of_reduction(b, x.shaped([]))
    return extract(b, generic(b, [False], [(row, ["d0"])], [(start, [])], compute)[0], [])


def draw_term(b: Builder, entries: Sequence[Value], x: Value, counter: Callable[[], Value]):
    """Scalar code that uses all of `entries`, and perhaps counters and other elements of `x`."""
    entries = list(entries)
    if b.chance(0.2):
        entries.append(from_counter(b, counter(), x.element))
    if b.chance(0.15) or not entries:
        entries.append(extract(b, x, wrapped_position(b, x, [counter(), counter()])))
    if x.rank and b.depth < MAX_DEPTH and b.chance(0.12):
        entries.append(draw_nested_reduction(b, x, [counter()]))
    term, *others = b.shuffled(entries)
    for other in others + b.random.choices(entries, k=b.pick(0, 0, 1, 2, 3)):
        term = combine(b, term, other)
    return b.step(term) if b.chance(0.6) else term


def draw_structured(b: Builder, x: Value, loops: list[int], kept: Sequence[int]) -> Value:
    """The first loops are the axes of `x`, in any order. Those not `kept` are reductions."""
    order = b.shuffled(range(len(loops)))
    extents = [loops[order.index(loop)] for loop in range(len(loops))]
    ins = [(x, dims(order[: x.rank]))]
    if len(loops) > x.rank:
        ins.append((b.make(b.tensor(x.element, loops[x.rank :])), dims(order[x.rank :])))
    ins += [draw_input(b, x.element, extents) for _ in range(b.pick(0, 0, 1, 2))]

    indices = [(f"d{order[loop]}", loops[loop]) for loop in b.shuffled(kept)]
    is_partial = 0 < len(indices) < 4 and b.chance(0.25)
    indices = draw_partial_cover(b, indices) if is_partial else indices
    reads_outs = len(kept) < len(loops) or b.chance(0.25)
    outs = []
    for _ in range(b.pick(1, 1, 1, 2)):
        like = b.tensor(x.element if b.chance(0.8) else b.element(), [n for _, n in indices])
        make = start_of_reduction if reads_outs else Builder.make if is_partial else Builder.empty
        outs.append((make(b, like), [at for at, _ in indices]))

    def compute(*entries: Value) -> list[Value]:
        results = []
        for held in entries[len(ins) :]:
            term = draw_term(b, entries[: len(ins)], x, lambda: loop_index(b, len(loops)))
            if reads_outs:
                term = accumulate(b, held, term, is_long=math.prod(loops) > 32)
            results.append(convert(b, term, held.element))
        return results

    is_parallel = [order.index(loop) in kept for loop in range(len(loops))]
    first, *others = generic(b, is_parallel, ins, outs, compute)
    return combine(b, first, others[0]) if others and b.chance(0.7) else first


@draw(7, has_regions=True)
def draw_generic(b: Builder, x: Value) -> Value:
    x = with_rank(b, x, 0, 3)
    loops = [*x.shape, *b.shape(b.pick(0, 0, 1) if x.rank else 1)]
    is_reduction = b.chance(0.5)
    kept = [loop for loop in range(len(loops)) if not is_reduction or b.chance(0.5)]
    return draw_structured(b, x, loops, kept)


@draw(2.5, has_regions=True)
def draw_long_generic(b: Builder, x: Value) -> Value:
    """A reduction that fills some vectors, and has a remainder."""
    x = with_rank(b, x, 0, 1)
    return draw_structured(b, x, [*x.shape, b.random.randint(16, 140)], range(x.rank))


@draw(2.5, has_regions=True)
def draw_reduce(b: Builder, x: Value) -> Value:
    x = with_rank(b, x, 1)
    reduced = sorted(b.random.sample(range(x.rank), b.random.randint(1, x.rank)))
    start = x.shaped([axis for at, axis in enumerate(x.axes) if at not in reduced])
    return reduce(b, x, start_of_reduction(b, start), reduced)


@draw(3, keeps_shape=True, has_regions=True)
def draw_long_reduce(b: Builder, x: Value) -> Value:
    """Of new terms, into `x`."""
    if x.volume > 12:
        return transform(b, x)
    axis, b.may_differ = b.pick(0, x.rank, x.rank), True
    return reduce(b, b.input(b.with_axis(x, axis, b.random.randint(32, 260))), x, [axis])


def reduce(b: Builder, x: Value, start: Value, axes: list[int]) -> Value:
    term, held = b.name(x.scalar), b.name(x.scalar)
    with b.block() as body:
        b.end("linalg.yield", accumulate(b, held, term, is_long=x.volume > 32))
    head = f"linalg.reduce ins({typed(x)}) outs({typed(start)}) dimensions = {axes}"
    return b.emit(f"{head} ({parameters([term, held])}) {body}", start)


@draw(2, keeps_shape=True, has_regions=True)
def draw_pointwise(b: Builder, x: Value) -> Value:
    return pointwise(b, x, lambda y: transform(b, y))


@draw(1.5, keeps_shape=True, has_regions=True)
def draw_partial_update(b: Builder, x: Value) -> Value:
    """One map for both operands, in which axes of one extent share a loop or have none."""
    loops, at = [], []
    for extent in x.shape:
        if extent in loops and b.chance(0.8):
            at.append(f"d{loops.index(extent)}")
        elif loops and b.chance(0.4):
            at.append(str(b.random.randrange(extent)))
        else:
            at.append(f"d{len(loops)}")
            loops.append(extent)
    source, target = ([(y, at)] for y in b.shuffled([x, b.make(x)]))
    is_copy = b.chance(0.5)
    return generic(
        b, [True] * len(loops), source, target, lambda y, _: [y if is_copy else transform(b, y)]
    )[0]


@draw(2, has_regions=True)
def draw_generate(b: Builder, x: Value) -> Value:
    result = b.tensor(x.element, b.shape(b.pick(1, 2)))
    counters, sizes = [b.name(INDEX) for _ in result.shape], b.sizes(result)
    with b.block(f"^bb0({parameters(counters)}):") as body:
        entries = [draw_nested_reduction(b, x, counters)] if x.rank and b.chance(0.3) else []
        term = draw_term(b, entries, x, lambda: b.pick(*counters))
        b.end("tensor.yield", convert(b, term, x.element))
    return b.emit(f"tensor.generate {sizes} {body} : {result.type}", result)
