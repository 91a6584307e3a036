"""Random linalg programs whose extents are known only at run time, each beside its NumPy twin.

Values are small integers, and each sum is hashed back to those. So NumPy's result is exact in any
order of summation, and a single wrong term shows.
"""

import math
import random
import string
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

# A product of numbers and of symbols' names.
Axis = tuple[int | str, ...]
STATIC_EXTENTS = (1, 2, 3, 4, 10, 16, 24, 33, 64, 130)
EXTENTS = (1, 1, 2, 3, 7, 15, 16, 17, 37, 48, 64, 65, 101, 257, 300, 530, 1030, 4200, 9000)
MOST_POINTS = 6_000_000
MOST_STATIC_POINTS = 20_000


@dataclass(frozen=True)
class Tensor:
    name: str
    axes: tuple[Axis, ...]
    element: str

    @property
    def type(self):
        extents = ("?" if is_dynamic(axis) else math.prod(axis) for axis in self.axes)
        return f"tensor<{''.join(f'{n}x' for n in extents)}{self.element}>"


def is_dynamic(axis):
    return any(isinstance(factor, str) for factor in axis)


def measure(axes, values):
    return [math.prod(values.get(factor, factor) for factor in axis) for axis in axes]


def join(items):
    return ", ".join(map(str, items))


def squash(x):
    return ((x.astype(np.int32) & 7) - 3).astype(x.dtype)


class Program:
    def __init__(self, seed):
        self.seed, self.random = seed, random.Random(seed)
        self.element = self.random.choice(["f32", "f32", "f64"])
        self.arguments, self.lines, self.symbols, self.drawn = [], [], [], set()
        # The limit of each argument that holds indices, and the loops of each op.
        self.limits, self.spaces = {}, []
        self.steps: list[tuple[str, Callable]] = []
        self.derived: list[tuple[str, Callable]] = []
        self.sizes = {}
        x = self.argument([(self.symbol(),), *(self.axis() for _ in range(self.pick(0, 1, 1, 2)))])
        self.tensors = [x]
        for _ in range(self.random.randint(1, 6)):
            draw = self.random.choice(DRAWS)
            if y := draw(self, x):
                self.drawn.add(draw.__name__)
                self.tensors.append(x := y)
        self.results = [x, *self.random.sample(self.tensors, self.pick(0, 0, 1))]

    @property
    def text(self):
        parameters = join(f"{x.name}: {x.type}" for x in self.arguments)
        types = join(y.type for y in self.results)
        lines = [*self.lines, f"return {join(y.name for y in self.results)} : {types}"]
        body = "".join(f"  {line}\n" for line in lines)
        return f"func.func @main({parameters}) -> ({types}) {{\n{body}}}\n"

    def draw_extents(self, generator, most_points=MOST_POINTS, has_zero=False):
        """A value for each symbol, at which no op is too large."""
        values = {name: generator.choice(EXTENTS) for name in self.symbols}
        if has_zero:
            values[generator.choice(self.symbols)] = 0
        while True:
            for name, derive in self.derived:
                values[name] = derive(values)
            sizes = (math.prod(max(n, 1) for n in measure(axes, values)) for axes in self.spaces)
            large = [name for name in self.symbols if values[name] > 1]
            if max(sizes) <= most_points or not large:
                return values
            values[generator.choice(large)] //= 2

    def draw_inputs(self, extents, generator):
        dtype = np.float32 if self.element == "f32" else np.float64
        return [
            generator.integers(self.limits[x.name], size=measure(x.axes, extents), dtype=np.int32)
            if x.name in self.limits
            else generator.integers(-3, 5, measure(x.axes, extents)).astype(dtype)
            for x in self.arguments
        ]

    def evaluate(self, extents, inputs):
        values = extents | {x.name: array for x, array in zip(self.arguments, inputs, strict=True)}
        for name, compute in self.steps:
            values[name] = np.asarray(compute(values), inputs[0].dtype)
        return [values[y.name] for y in self.results]

    def pick(self, *options):
        return self.random.choice(options)

    def shuffled(self, items):
        return self.random.sample(list(items), len(items))

    def symbol(self):
        self.symbols.append(f"s{len(self.symbols)}")
        return self.symbols[-1]

    def axis(self, beside=()):
        """A new symbol, one that is known already, or a number."""
        kind = self.pick("new", "known", "number", "number")
        if kind == "new" and len(self.symbols) < 4:
            return (self.symbol(),)
        if kind == "known":
            return (self.random.choice(self.symbols),)
        taken = math.prod(n for axis in beside for n in axis if isinstance(n, int))
        return (
            self.pick(*(n for n in STATIC_EXTENTS if n == 1 or n * taken < MOST_STATIC_POINTS)),
        )

    def emit(self, text):
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {text}")
        return name

    def index(self, number):
        return self.emit(f"arith.constant {number} : index")

    def argument(self, axes, element=None):
        x = Tensor(f"%a{len(self.arguments)}", tuple(axes), element or self.element)
        self.arguments.append(x)
        self.spaces.append(x.axes)
        for position, axis in enumerate(x.axes):
            if is_dynamic(axis) and axis not in self.sizes:
                self.sizes[axis] = self.dim(x, position)
        return x

    def indices(self, axis, limit):
        x = self.argument([axis], "i32")
        self.limits[x.name] = limit
        return x

    def dim(self, x, position):
        return self.emit(f"tensor.dim {x.name}, {self.index(position)} : {x.type}")

    def size(self, axis):
        """As a front end would compute it, or ask an earlier tensor."""
        if not is_dynamic(axis):
            return math.prod(axis)
        holders = [x for x in self.tensors if axis in x.axes]
        if holders and self.pick(True, False):
            x = self.random.choice(holders)
            return self.dim(x, x.axes.index(axis))
        if axis in self.sizes:
            return self.sizes[axis]
        parts = [self.size(part) for part in (axis[:1], axis[1:])]
        a, b = (self.index(part) if isinstance(part, int) else part for part in parts)
        return self.emit(f"arith.muli {a}, {b} : index")

    def derive(self, axis, change):
        """An axis that is longer by `change`, and at least empty."""
        name = f"d{len(self.derived)}"
        self.derived.append((name, lambda v: max(measure([axis], v)[0] + change, 0)))
        longer = self.emit(f"arith.addi {self.size(axis)}, {self.index(change)} : index")
        self.sizes[name,] = self.emit(f"arith.maxsi {longer}, {self.index(0)} : index")
        return (name,)

    def define(self, axes, write, compute=None):
        """`write` gives the text of an op, from the type of its result."""
        self.spaces.append(tuple(axes))
        y = Tensor(
            self.emit(write(Tensor("", tuple(axes), self.element).type)), tuple(axes), self.element
        )
        if compute:
            self.steps.append((y.name, compute))
        return y

    def empty(self, axes):
        sizes = join(self.size(axis) for axis in axes if is_dynamic(axis))
        return self.define(axes, lambda type_: f"tensor.empty({sizes}) : {type_}")

    def fill(self, axes, number):
        value, empty = self.emit(f"arith.constant {number:.1f} : {self.element}"), self.empty(axes)
        operands = f"ins({value} : {self.element}) outs({empty.name} : {empty.type})"
        return self.define(axes, lambda type_: f"linalg.fill {operands} -> {type_}")

    def generic(self, loops, operands, body, compute=None):
        """Each operand has its indices, as text or as numbers of loops. The output is last."""
        self.spaces.append(tuple(loops))
        *inputs, (output, _) = operands
        dims = join(f"d{at}" for at in range(len(loops)))
        texts = [join(f"d{i}" if isinstance(i, int) else i for i in at) for _, at in operands]
        maps = join(f"affine_map<({dims}) -> ({text})>" for text in texts)
        kinds = join(
            '"parallel"' if f"d{at}" in texts[-1] else '"reduction"' for at in range(len(loops))
        )
        names = [*(f"%{name}" for name in "xy"[: len(inputs)]), "%z"]
        scalars = join(f"{name}: {x.element}" for name, (x, _) in zip(names, operands, strict=True))
        ins = f"ins({join(x.name for x, _ in inputs)} : {join(x.type for x, _ in inputs)})"
        lines = [f"^bb0({scalars}):", *body, "linalg.yield %r : T"]
        region = "".join(f"\n    {line}" for line in lines).replace("T", self.element)
        head = f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}"
        tail = f"{ins} outs({output.name} : {output.type}) {{{region}\n  }}"
        return self.define(output.axes, lambda type_: f"{head} {tail} -> {type_}", compute)

    def squash(self, x):
        """Hashes `x` back to small integers, unless it is to be a result as it is."""
        self.tensors.append(x)
        body = [
            "%i = arith.fptosi %x : T to i32",
            "%mask = arith.constant 7 : i32",
            "%low = arith.andi %i, %mask : i32",
            "%f = arith.sitofp %low : i32 to T",
            "%middle = arith.constant 3.0 : T",
            "%r = arith.subf %f, %middle : T",
        ]
        loops = range(len(x.axes))
        operands = [(x, loops), (self.empty(x.axes), loops)]
        return self.generic(x.axes, operands, body, lambda v: squash(v[x.name]))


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
    """Adds tensors that have `x` in different places among zeros, as the gradient of a split does."""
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
    """Along one axis, of three taps, that reads windows or adds to them. It may mix the last axis."""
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
    bounds = "{} to {} step {}".format(p.index(0), p.index(3), p.index(1))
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
