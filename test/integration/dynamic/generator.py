"""Random linalg programs whose extents are known only at run time, each beside its NumPy twin.

Values are small integers, and each sum is hashed back to those. So NumPy's result is exact in any
order of summation, and a single wrong term shows.
"""

import math
import string

import numpy as np

from dynamic.builder import Program, Tensor, is_dynamic, measure, squash
from upstream.values import join


def einsum(operands, output):
    letters = [
        "".join(string.ascii_lowercase[loop] for loop in loops)
        for loops in (*(loops for _, loops in operands), output)
    ]
    formula = f"{','.join(letters[:-1])}->{letters[-1]}"
    return lambda v: np.einsum(formula, *(v[x.name] for x, _ in operands), optimize=True)


def mostly_sorted(p, loops):
    return p.shuffled(loops) if p.pick(False, False, True) else sorted(loops)


def find_loops(axes, among):
    """A different one of the loops `among` for each of `axes`, or None."""
    free, loops = list(among), []
    for axis in axes:
        if axis not in free:
            return None
        loops.append(free.index(axis))
        free[loops[-1]] = None
    return loops


def draw_map(p, x):
    loops = range(len(x.axes))
    earlier = [(y, at) for y in p.arguments if (at := find_loops(y.axes, x.axes)) is not None]
    earlier = [(y, at) for y, at in earlier if y.name not in p.limits]
    if earlier and p.pick(True, False):
        other = p.random.choice(earlier)
    else:
        at = mostly_sorted(p, [loop for loop in loops if p.pick(True, True, False)])
        other = (p.argument([x.axes[loop] for loop in at]), at)
    order = mostly_sorted(p, loops)
    operands = [(x, loops), other]
    output = (p.empty([x.axes[loop] for loop in order]), order)
    y = p.generic(
        x.axes, [*operands, output], ["%r = arith.mulf %x, %y : T"], einsum(operands, order)
    )
    return p.squash(y)


def reduce(p, x, kept):
    loops, axes = range(len(x.axes)), [x.axes[loop] for loop in kept]
    if p.pick(True, True, False):
        operands = [(x, loops), (p.fill(axes, 0), kept)]
        return p.generic(
            x.axes, operands, ["%r = arith.addf %z, %x : T"], einsum(operands[:1], kept)
        )

    def compute(v):
        moved = np.moveaxis(v[x.name], kept, range(len(kept)))
        return moved.max(tuple(loops[len(kept) :]), initial=-9)

    operands = [(x, loops), (p.fill(axes, -9), kept)]
    return p.generic(x.axes, operands, ["%r = arith.maximumf %z, %x : T"], compute)


def draw_reduction(p, x):
    if not x.axes:
        return None
    return p.squash(
        reduce(p, x, mostly_sorted(p, p.shuffled(range(len(x.axes)))[p.pick(1, 1, 2) :]))
    )


def draw_normalization(p, x):
    """Has the form of a softmax."""
    if not x.axes:
        return None
    loops, kept = range(len(x.axes)), sorted(p.shuffled(range(len(x.axes)))[1:])
    operands = [(x, loops), (p.squash(reduce(p, x, kept)), kept)]
    output = (p.empty(x.axes), loops)
    y = p.generic(
        x.axes, [*operands, output], ["%r = arith.mulf %x, %y : T"], einsum(operands, loops)
    )
    return p.squash(y)


PRODUCT = ["%p = arith.mulf %x, %y : T", "%r = arith.addf %z, %p : T"]


def draw_contraction(p, x):
    if not x.axes:
        return None
    mine = range(len(x.axes))
    depth = [mine[-1]] if p.pick(True, False) else p.shuffled(mine)[: p.pick(1, 1, 2)]
    batch = [loop for loop in mine if loop not in depth and p.pick(False, False, False, True)]
    loops = [*x.axes, *(p.axis(x.axes) for _ in range(p.pick(0, 1, 1, 1, 1)))]
    new = list(range(len(x.axes), len(loops)))
    theirs = batch + p.pick(depth + new, depth + new, new + depth)
    operands = [(x, mine), (p.argument([loops[loop] for loop in theirs]), theirs)]
    order = mostly_sorted(p, [loop for loop in range(len(loops)) if loop not in depth])
    output = (p.fill([loops[loop] for loop in order], 0), order)
    return p.squash(p.generic(loops, [*operands, output], PRODUCT, einsum(operands, order)))


def group(rank, at):
    """The reassociation that joins axis `at` with the next, of `rank` axes after that."""
    return [[i] if i < at else [i, i + 1] if i == at else [i + 1] for i in range(rank)]


def draw_collapse(p, x):
    if len(x.axes) < 2:
        return None
    at = p.random.randrange(len(x.axes) - 1)
    axes = [*x.axes[:at], x.axes[at] + x.axes[at + 1], *x.axes[at + 2 :]]
    text = f"tensor.collapse_shape {x.name} {group(len(axes), at)} : {x.type} into "
    return p.define(axes, lambda type_: text + type_, lambda v: v[x.name].reshape(measure(axes, v)))


def draw_expansion(p, x):
    if not (joined := [at for at, axis in enumerate(x.axes) if len(axis) > 1]):
        return None
    at = p.random.choice(joined)
    factors = tuple(p.pick(x.axes[at], x.axes[at][::-1]))
    axes = [*x.axes[:at], factors[:1], factors[1:], *x.axes[at + 1 :]]
    shape = f"output_shape [{join(map(p.size, axes))}]"
    text = f"tensor.expand_shape {x.name} {group(len(x.axes), at)} {shape} : {x.type} into "
    return p.define(axes, lambda type_: text + type_, lambda v: v[x.name].reshape(measure(axes, v)))


def draw_heads(p, x):
    """Joins two axes for one op, and parts them again."""
    if not (joined := draw_collapse(p, x)):
        return None
    p.tensors.append(joined)
    return draw_expansion(p, p.pick(draw_map, draw_normalization)(p, joined))


def replaced(items, at, item):
    return [*items[:at], item, *items[at + 1 :]]


def draw_slice(p, x):
    if not x.axes:
        return None
    at, rank = p.random.randrange(len(x.axes)), len(x.axes)
    if is_dynamic(x.axes[at]):
        first, step, axis = p.pick(0, 1), 1, p.derive(x.axes[at], -1)
    else:
        first, step = p.random.randrange(math.prod(x.axes[at])), p.pick(1, 1, 2, 5)
        axis = (len(range(first, math.prod(x.axes[at]), step)),)
    axes = replaced(x.axes, at, axis)
    window = [replaced([0] * rank, at, first), map(p.size, axes), replaced([1] * rank, at, step)]
    text = f"tensor.extract_slice {x.name}{' '.join(f'[{join(part)}]' for part in window)}"

    def compute(v):
        return v[x.name].take(first + step * np.arange(*measure([axis], v)), at)

    return p.define(axes, lambda type_: f"{text} : {x.type} to {type_}", compute)


def lengthen(p, axis, change):
    return p.derive(axis, change) if is_dynamic(axis) else (math.prod(axis) + change,)


def pad(p, x, at):
    rank, axes = len(x.axes), replaced(x.axes, at, lengthen(p, x.axes[at], 2))
    zeros, sizes = p.fill(axes, 0), join(map(p.size, x.axes))
    window = f"{replaced([0] * rank, at, 1)} [{sizes}] {[1] * rank}"
    text = f"tensor.insert_slice {x.name} into {zeros.name}{window} : {x.type} into "
    margins = replaced([(0, 0)] * rank, at, (1, 1))
    return p.define(axes, lambda type_: text + type_, lambda v: np.pad(v[x.name], margins))


def draw_pad(p, x):
    return pad(p, x, p.random.randrange(len(x.axes))) if x.axes else None


def draw_joined_pads(p, x):
    """Adds tensors that have `x` in different places among zeros, like a split's gradient."""
    if not (fixed := [at for at, axis in enumerate(x.axes) if not is_dynamic(axis)]):
        return None
    at, rank = p.random.choice(fixed), len(x.axes)
    extent, places = math.prod(x.axes[at]), p.pick([0, 1], [2, 0], [1, 0, 1])
    axes, sizes = replaced(x.axes, at, ((max(places) + 1) * extent,)), [*map(p.size, x.axes)]
    empty = p.define(
        axes, lambda t: f"tensor.empty({join(n for n in sizes if isinstance(n, str))}) : {t}"
    )
    zero = p.emit(f"arith.constant 0.0 : {x.element}")
    zeros = p.emit(
        f"linalg.fill ins({zero} : {x.element}) outs({empty.name} : {empty.type}) -> {empty.type}"
    )
    total = None
    for place in places:
        window = f"{replaced([0] * rank, at, place * extent)} [{join(sizes)}] {[1] * rank}"
        part = p.emit(
            f"tensor.insert_slice {x.name} into {zeros}{window} : {x.type} into {empty.type}"
        )
        total = p.emit(f"arith.addf {total}, {part} : {empty.type}") if total else part
    counts = [places.count(place) for place in range(max(places) + 1)]
    p.steps.append((total, lambda v: np.concatenate([v[x.name] * n for n in counts], at)))
    return p.squash(Tensor(total, tuple(axes), x.element))


def draw_convolution(p, x):
    """Three taps along one axis, which read windows or add to them. It may mix the last axis."""
    if not x.axes:
        return None
    rank, at = len(x.axes), p.random.randrange(len(x.axes))
    mixes = at != rank - 1 and p.pick(True, False)
    loops = [*x.axes, (3,), *([p.axis((*x.axes, (3,)))] if mixes else [])]
    theirs = [rank, rank - 1, rank + 1] if mixes else [rank]
    w = p.argument([loops[loop] for loop in theirs])
    plain = list(range(rank))
    order = replaced(plain, rank - 1, rank + 1) if mixes else plain
    window, reads = f"d{at} + d{rank}", p.pick(True, False)
    axes = [loops[loop] for loop in order]
    if reads:
        operands = [
            (pad(p, x, at), replaced(plain, at, window)),
            (w, theirs),
            (p.fill(axes, 0), order),
        ]
    else:
        output = p.fill(replaced(axes, at, lengthen(p, axes[at], 2)), 0)
        operands = [(x, plain), (w, theirs), (output, replaced(order, at, window))]

    def compute(v):
        taps = einsum([(x, plain), (w, theirs)], [rank, *order])(v)
        shifts = (2, 1, 0) if reads else (0, 1, 2)
        margins = [replaced([(0, 0)] * rank, at, (k, 2 - k)) for k in shifts]
        full = sum(map(np.pad, taps, margins))
        return full.take(range(1, full.shape[at] - 1), at) if reads else full

    return p.squash(p.generic(loops, operands, PRODUCT, compute))


def draw_gather(p, x):
    if not (fixed := [at for at, axis in enumerate(x.axes) if not is_dynamic(axis)]):
        return None
    at, rank = p.random.choice(fixed), len(x.axes)
    rows = p.indices(p.axis(x.axes), math.prod(x.axes[at]))
    axes = replaced(x.axes, at, rows.axes[0])
    body = [f"%i{loop} = linalg.index {loop} : index" for loop in range(rank)]
    body[at] = f"%i{at} = arith.index_cast %x : i32 to index"
    body.append(f"%r = tensor.extract {x.name}[{join(f'%i{i}' for i in range(rank))}] : {x.type}")
    operands = [(rows, [at]), (p.empty(axes), range(rank))]
    return p.generic(axes, operands, body, lambda v: v[x.name].take(v[rows.name], at))


def draw_scatter(p, x):
    """Adds rows to a table, in a loop."""
    if len(x.axes) != 2:
        return None
    count = p.pick(4, 64, 1024)
    rows, table = p.indices(x.axes[0], count), p.fill([(count,), x.axes[1]], 0)
    # So would one that does not know how many there are.
    same = p.emit(f"tensor.empty({p.dim(x, 0) * is_dynamic(x.axes[0])}) : {rows.type}")
    listed = p.emit(
        f"linalg.copy ins({rows.name} : {rows.type}) outs({same} : {rows.type}) -> {rows.type}"
    )
    bounds, width = [p.index(0), p.dim(x, 0), p.index(1)], p.size(x.axes[1])
    row = Tensor("", ((1,), x.axes[1]), x.element).type
    window = f", 0] [1, {width}] [1, 1]"
    body = [
        f"%picked = tensor.extract {listed}[%trip] : {rows.type}",
        "%wide = arith.index_cast %picked : i32 to index",
        # A loop that has to check its rows would not become one kernel.
        f"%row = arith.andi %wide, {p.index(count - 1)} : index",
        f"%term = tensor.extract_slice {x.name}[%trip{window} : {x.type} to {row}",
        f"%old = tensor.extract_slice %table[%row{window} : {table.type} to {row}",
        f"%new = arith.addf %old, %term : {row}",
        f"%next = tensor.insert_slice %new into %table[%row{window} : {row} into {table.type}",
        f"scf.yield %next : {table.type}",
    ]
    head = "scf.for %trip = {} to {} step {}".format(*bounds) + f" iter_args(%table = {table.name})"
    region = "".join(f"\n    {line}" for line in body)

    def compute(v):
        sums = np.zeros(measure(table.axes, v))
        np.add.at(sums, v[rows.name], v[x.name])
        return sums

    return p.squash(
        p.define(table.axes, lambda type_: f"{head} -> {type_} {{{region}\n  }}", compute)
    )


def draw_recurrence(p, x):
    """Multiplies by one matrix on each of three trips."""
    if not x.axes:
        return None
    rank, w = len(x.axes), p.argument([x.axes[-1]] * 2)
    bounds = f"{p.index(0)} to {p.index(3)} step {p.index(1)}"
    before, known, sizes, steps = len(p.lines), list(p.tensors), dict(p.sizes), len(p.steps)
    carried = Tensor(f"%h{before}", x.axes, x.element)
    p.lines.append(
        f"%l{before} = scf.for %t{before} = {bounds} iter_args({carried.name} = {x.name})"
    )
    p.lines[-1] += f" -> {x.type} {{"
    p.tensors.append(carried)
    operands = [(carried, range(rank)), (w, p.pick([rank - 1, rank], [rank, rank - 1]))]
    order = [*range(rank - 1), rank]
    output = (p.fill(x.axes, 0), order)
    y = p.squash(p.generic([*x.axes, x.axes[-1]], [*operands, output], PRODUCT))
    p.lines += [f"scf.yield {y.name} : {y.type}", "}"]
    p.tensors, p.sizes, p.steps = known, sizes, p.steps[:steps]

    def compute(v):
        h = v[x.name]
        for _ in range(3):
            h = squash(einsum(operands, order)(v | {carried.name: h}))
        return h

    p.steps.append((f"%l{before}", compute))
    return Tensor(f"%l{before}", x.axes, x.element)


DRAWS = (
    draw_map,
    draw_map,
    draw_reduction,
    draw_normalization,
    draw_contraction,
    draw_contraction,
    draw_contraction,
    draw_collapse,
    draw_heads,
    draw_slice,
    draw_pad,
    draw_joined_pads,
    draw_convolution,
    draw_gather,
    draw_scatter,
    draw_recurrence,
)


def generate(seed):
    p = Program(seed)
    x = p.argument([(p.symbol(),), *(p.axis() for _ in range(p.pick(0, 1, 1, 2)))])
    p.tensors.append(x)
    for _ in range(p.random.randint(1, 6)):
        draw = p.random.choice(DRAWS)
        if y := draw(p, x):
            p.drawn.add(draw.__name__)
            p.tensors.append(x := y)
    p.results = [x, *p.random.sample(p.tensors, p.pick(0, 0, 1))]
    return p
