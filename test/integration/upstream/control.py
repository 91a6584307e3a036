"""Draws the ops of scf, whose regions hold further draws."""

from upstream.builder import Builder, draw
from upstream.casts import from_counter, transform
from upstream.elementwise import combine, condition_on
from upstream.tensors import concat, extract, insert, position, splat, with_rank
from upstream.values import INDEX, INTEGERS, Value, join, parameters, typed, types, width


def branch(b: Builder, condition: Value, x: Value, then, otherwise) -> Value:
    """Each of the two functions returns something of the type of `x`."""
    blocks = []
    for compute in (then, otherwise):
        with b.block() as body:
            b.end("scf.yield", compute())
        blocks.append(body)
    return b.emit(f"scf.if {condition} -> ({x.type}) {blocks[0]} else {blocks[1]}", x)


def loop(b: Builder, bounds: list[Value], starts: list[Value], compute, keyword="") -> list[Value]:
    """`compute` gets the counter and the carried values, and returns the next ones."""
    counter, carried = b.name(bounds[0]), [b.name(start) for start in starts]
    with b.block() as body:
        b.end("scf.yield", *compute(counter, *carried))
    head = "scf.for{} {} = {} to {} step {}".format(keyword, counter, *bounds)
    pairs = join(f"{value} = {start}" for value, start in zip(carried, starts, strict=True))
    text = f"{head} iter_args({pairs}) -> ({types(starts)}) : {counter.type} {body}"
    return b.emit_all(text, starts)


def count_to(b: Builder, trips: int) -> list[Value]:
    return [b.constant(INDEX, 0), b.index(trips), b.constant(INDEX, 1)]


def draw_bounds(b: Builder, is_unsigned: bool) -> list[Value]:
    """Of a few trips, which may span the counter's whole type."""
    counter = Value(b.pick("index", *INTEGERS))
    count = 2 ** width(counter.element)
    least = 0 if is_unsigned else -count // 2
    most, trips = least + count - 1, b.pick(0, 1, 2, 3, 3, 4)
    if b.chance(0.5):
        step = b.random.randint(count // 8, count // max(trips, 2) - 1)
        first = b.random.randint(least, most - 1 - step * max(trips - 1, 0))
    else:
        step = b.pick(1, 1, 2, 3)
        first = b.pick(0, 1, least, most - 1 - step * trips, (least + most) // 2 - 1)
    last = first + (trips - 1) * step
    end = max(least, min(most, last + b.pick(1, step, b.random.randint(1, step))))
    make = b.pick(b.constant, b.constant, b.argument, b.given)
    return [make(counter, number) for number in (first, end, step)]


def with_counter(b: Builder, x: Value, counter: Value) -> Value:
    number = from_counter(b, counter, x.element)
    return combine(b, x, number if x.shape is None else splat(b, number, x))


def advance(b: Builder, x: Value) -> Value:
    """The work of one trip, which a smooth program keeps from growing."""
    x = transform(b, x)
    return b.apply("math.sin", x) if b.is_smooth else x


@draw(4, takes_scalars=True, has_regions=True)
def draw_for(b: Builder, x: Value) -> Value:
    def compute(counter: Value, first: Value, *others: Value) -> list[Value]:
        y = with_counter(b, first, counter) if b.chance(0.5) else first
        y = advance(b, combine(b, y, others[0]) if others else y)
        return b.shuffled([y, b.pick(first, *others, x)]) if others else [y]

    is_unsigned = b.chance(0.3)
    starts = [x, b.make(x)] if b.chance(0.3) else [x]
    return loop(b, draw_bounds(b, is_unsigned), starts, compute, " unsigned" * is_unsigned)[0]


@draw(1, has_regions=True)
def draw_scan(b: Builder, x: Value) -> Value:
    """A loop that reads and writes at its counter."""
    x = with_rank(b, x, 1)

    def compute(counter: Value, y: Value, state: Value) -> list[Value]:
        at = [counter, *position(b, x)[1:]]
        state = advance(b, combine(b, state, extract(b, b.pick(x, y), at)))
        return [insert(b, state, y, at), state]

    bounds = [b.constant(INDEX, 0), b.dim(x, 0), b.index(b.pick(1, 1, 2))]
    return loop(b, bounds, [x, b.make(x.scalar)], compute)[0]


@draw(1, has_regions=True)
def draw_growing_loop(b: Builder, x: Value) -> Value:
    """The carried tensor changes its shape."""
    x, trips = with_rank(b, x, 1), b.pick(0, 1, 2)
    start = b.cast(x, x.shaped([(x.shape[0], True), *x.axes[1:]]))
    row = b.make(x.shaped([(1, False), *x.axes[1:]]))

    def compute(_: Value, y: Value) -> list[Value]:
        return [concat(b, b.shuffled([combine(b, y, y), row]), 0)]

    (y,) = loop(b, count_to(b, trips), [start], compute)
    return Value(y.element, (x.shape[0] + trips, *x.shape[1:]), y.dynamic, y.name)


@draw(2.5, takes_scalars=True, has_regions=True)
def draw_while(b: Builder, x: Value) -> Value:
    """Its first region may compute too, and forwards its values any number of times."""
    first, step = b.pick(0, 0, 1, -3), b.pick(1, 1, 2)
    counter, y = b.name(Value(b.pick("index", *INTEGERS))), b.name(x)
    start, end = b.given(counter, first), b.given(counter, first + b.pick(0, 1, 2, 3))
    with b.block() as before:
        goes_on = b.compare(b.pick("slt", "slt", "sle"), counter, end)
        computed = b.pick(
            lambda: y,
            lambda: advance(b, y),
            lambda: branch(b, goes_on, y, lambda: advance(b, y), lambda: y),
        )()
        forwarded = [computed, *b.random.choices([computed, computed, y], k=b.pick(0, 1, 1, 2))]
        b.lines.append(f"scf.condition({goes_on}) {typed(counter, *forwarded)}")
    entries = [b.name(value) for value in (counter, *forwarded)]
    with b.block(f"^bb0({parameters(entries)}):") as after:
        z = entries[1]
        for other in entries[2:]:
            z = combine(b, z, other)
        following = b.apply("arith.addi", entries[0], b.constant(counter, step))
        b.end("scf.yield", following, advance(b, z))
    head = f"scf.while ({counter} = {start}, {y} = {x}) : ({types([start, x])})"
    last, *results = b.emit_all(f"{head} -> ({types(entries)}) {before} do {after}", entries)
    return with_counter(b, b.pick(*results), last) if b.chance(0.3) else b.pick(*results)


@draw(1.5, takes_scalars=True, has_regions=True)
def draw_open_while(b: Builder, x: Value) -> Value:
    """The data may end it early, and its two regions take their values in any order."""
    zero, end = b.constant(INDEX, 0), b.index(b.pick(0, 1, 2, 3, 3))
    starts = [zero, x, b.make(x)]
    counter, y, other = taken = [b.name(start) for start in starts]
    with b.block() as before:
        computed = advance(b, y) if b.chance(0.5) else y
        tested = computed if x.shape is None else extract(b, computed, position(b, x))
        goes_on = b.apply("arith.andi", b.compare("slt", counter, end), condition_on(b, tested))
        passed = [counter, computed, other]
        order = b.shuffled(range(3))
        b.lines.append(f"scf.condition({goes_on}) {typed(*(passed[at] for at in order))}")
    entries = [b.name(passed[at]) for at in order]
    counter, y, other = (entries[order.index(at)] for at in range(3))
    with b.block(f"^bb0({parameters(entries)}):") as after:
        following = b.apply("arith.addi", counter, b.constant(INDEX, 1))
        z = advance(b, combine(b, y, other))
        b.end("scf.yield", following, *b.shuffled([z, b.pick(other, other, y, z, x)]))
    pairs = join(f"{value} = {start}" for value, start in zip(taken, starts, strict=True))
    head = f"scf.while ({pairs}) : ({types(starts)}) -> ({types(entries)})"
    mark = b.pick("", "", "topos.checkpoint", 'topos.checkpoint = "log"')
    results = b.emit_all(f"{head} {before} do {after} attributes {{{mark}}}", entries)
    return results[order.index(b.pick(1, 1, 2))]


@draw(1.5, has_regions=True)
def draw_forall(b: Builder, x: Value) -> Value:
    """Each point replaces one entry, and may read it first."""
    x = with_rank(b, x, 1)
    start, counter, shared = b.pick(x, b.make(x)), b.name(INDEX), b.name(x)
    bounds = b.pick(0, 1, b.index(0)), b.dim(x, 0), b.pick(1, 2, b.index(1))
    with b.block() as body:
        at = [counter, *position(b, x)[1:]]
        entry = advance(b, extract(b, b.pick(x, shared), at))
        part = x.shaped([(1, False)] * x.rank)
        part = b.emit(f"tensor.from_elements {entry} : {part.type}", part)
        ones = f"[{join([1] * x.rank)}]"
        insertion = f"{part} into {shared}[{join(at)}] {ones} {ones} : {part.type} into {x.type}"
        b.lines.append(f"scf.forall.in_parallel {{ tensor.parallel_insert_slice {insertion} }}")
    head = "scf.forall ({}) = ({}) to ({}) step ({})".format(counter, *bounds)
    return b.emit(f"{head} shared_outs({shared} = {start}) -> {x.type} {body}", x)


@draw(1, takes_scalars=True, has_regions=True)
def draw_parallel(b: Builder, x: Value) -> Value:
    start, counter = b.make(x), b.name(INDEX)
    head = "scf.parallel ({}) = ({}) to ({}) step ({})".format(
        counter, *count_to(b, b.pick(0, 1, 2, 3))
    )
    with b.block() as body:
        term, sides = advance(b, with_counter(b, x, counter)), [b.name(x), b.name(x)]
        with b.block(f"^bb0({parameters(sides)}):") as reduction:
            b.end("scf.reduce.return", combine(b, *sides))
        b.lines.append(f"scf.reduce({typed(term)}) {reduction}")
    return b.emit(f"{head} init ({start}) -> {x.type} {body}", x)


@draw(2.5, takes_scalars=True, has_regions=True)
def draw_if(b: Builder, x: Value) -> Value:
    condition = condition_on(b, x if x.shape is None else extract(b, x, position(b, x)))
    other = b.pick(lambda: x, lambda: b.make(x), lambda: transform(b, x))
    return branch(b, condition, x, *b.shuffled([lambda: transform(b, x), other]))


@draw(1.2, takes_scalars=True, has_regions=True)
def draw_index_switch(b: Builder, x: Value) -> Value:
    cases = b.random.sample([0, 1, 2, -1, 2**31, 2**32, 2**32 + 1, -(2**40)], b.pick(1, 2, 3))
    key = b.index(b.pick(*cases) + b.pick(0, 0, 1, 2**32, -(2**32)))
    regions = []
    for label in [*(f"case {case}" for case in cases), "default"]:
        with b.block() as body:
            b.end("scf.yield", x if b.chance(0.3) else combine(b, x, b.make(x)))
        regions.append(f"{label} {body}")
    return b.emit("\n".join([f"scf.index_switch {key} -> {x.type}", *regions]), x)


@draw(1, takes_scalars=True, has_regions=True)
def draw_execute_region(b: Builder, x: Value) -> Value:
    with b.block() as body:
        b.end("scf.yield", transform(b, x))
    return b.emit(f"scf.execute_region -> {x.type} {body}", x)
