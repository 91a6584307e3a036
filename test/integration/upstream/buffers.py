"""Draws ops on buffers: views that overlap, affine and parallel loops, and linalg in place."""

from dataclasses import dataclass

from upstream.builder import Builder, draw
from upstream.control import count_to
from upstream.elementwise import combine, condition_on
from upstream.tensors import with_rank
from upstream.values import INDEX, Value, join


@dataclass(frozen=True)
class View:
    """A memref with the extents of the tensor `like`. Its layout is dynamic, unless `is_dense`."""

    name: str
    like: Value
    is_dense: bool

    def __str__(self) -> str:
        return self.name

    @property
    def type(self) -> str:
        layout = f", strided<[{join('?' * self.like.rank)}], offset: ?>"
        return f"memref{self.like.type[len('tensor') : -1]}{'' if self.is_dense else layout}>"


def emit_view(b: Builder, text: str, like: Value, is_dense: bool, separator: str = "to") -> View:
    view = View("", like, is_dense)
    return View(b.emit(f"{text} {separator} {view.type}", like).name, like, is_dense)


def to_buffer(b: Builder, x: Value) -> View:
    sizes = join(b.dim(x, axis) for axis in sorted(x.dynamic))
    buffer = emit_view(b, f"memref.{b.pick('alloc', 'alloca')}({sizes})", x, True, ":")
    types = f"({x.type}, {buffer.type}) -> ()"
    b.lines.append(f"bufferization.materialize_in_destination {x} in writable {buffer} : {types}")
    return buffer


def to_tensor(b: Builder, buffer: View) -> Value:
    text = f"bufferization.to_tensor {buffer} restrict : {buffer.type} to {buffer.like.type}"
    return b.emit(text, buffer.like)


def window(b: Builder, source: View, shape: tuple[int, ...]) -> View:
    """Any part of `source` that has this shape."""
    offsets, strides = [], []
    for whole, size in zip(source.like.shape, shape, strict=True):
        stride = b.pick(*(s for s in (1, 2) if (size - 1) * s < whole))
        offsets.append(b.index(b.random.randrange(whole - (size - 1) * stride)))
        strides.append(b.index(stride))
    part = f"[{join(offsets)}] [{join(shape)}] [{join(strides)}]"
    like = Value(source.like.element, shape)
    return emit_view(b, f"memref.subview {source}{part} : {source.type}", like, False)


def draw_view(b: Builder, buffer: View) -> View:
    like = buffer.like
    match b.pick("whole", "window", "window", "flat", "transposed"):
        case "window":
            return window(b, buffer, tuple(b.random.randint(1, n) for n in like.shape))
        case "flat":
            flat = like.shaped([(like.volume, bool(like.dynamic))])
            text = f"memref.collapse_shape {buffer} [{list(range(like.rank))}] : {buffer.type}"
            return emit_view(b, text, flat, True, "into")
        case "transposed":
            whole, order = window(b, buffer, like.shape), b.shuffled(range(like.rank))
            axes = [join(f"d{axis}" for axis in axes) for axes in (range(like.rank), order)]
            text = f"memref.transpose {whole} ({axes[0]}) -> ({axes[1]}) : {whole.type}"
            return emit_view(b, text, whole.like.shaped([whole.like.axes[i] for i in order]), False)
    return buffer


def mix(b: Builder, x: Value, y: Value) -> Value:
    """A smooth program keeps it from growing."""
    x = combine(b, x, y)
    return b.apply("math.sin", x) if b.is_smooth else x


class Accesses:
    """Loads and stores at positions that follow a loop's counter, and wrap around."""

    def __init__(self, b: Builder, counter: Value, dialect: str):
        self.b, self.counter, self.dialect = b, counter, dialect

    def entry(self, view: View) -> str:
        b, indices = self.b, []
        for extent in view.like.shape:
            shift = b.random.randrange(extent)
            if self.dialect == "affine":
                indices.append(f"({self.counter} + {shift}) mod {extent}")
                continue
            moved = b.apply("arith.addi", self.counter, b.constant(INDEX, shift))
            indices.append(b.apply("arith.remui", moved, b.constant(INDEX, extent)))
        return f"{view}[{join(indices)}] : {view.type}"

    def load(self, view: View) -> Value:
        return self.b.emit(f"{self.dialect}.load {self.entry(view)}", view.like.scalar)

    def update(self, views: list[View]) -> None:
        b = self.b
        x = mix(b, self.load(b.pick(*views)), self.load(b.pick(*views)))
        with b.block() as body:
            b.lines.append(f"{self.dialect}.store {x}, {self.entry(b.pick(*views))}")
        if b.chance(0.7):
            b.lines.extend(body)
        elif self.dialect == "affine":
            b.lines.append(f"affine.if affine_set<(i) : (i mod 2 == 0)>({self.counter}) {body}")
        else:
            b.lines.append(f"scf.if {condition_on(b, x)} {body}")


def update_in_a_loop(b: Builder, views: list[View]) -> None:
    counter, dialect, trips = b.name(INDEX), b.pick("memref", "affine"), b.pick(0, 1, 3, 4)
    bounds = "{} to {} step {}".format(*count_to(b, trips))
    with b.block() as body:
        for _ in range(b.pick(1, 2)):
            Accesses(b, counter, dialect).update(views)
    head = f"affine.for {counter} = 0 to {trips}"
    b.lines.append(f"{head if dialect == 'affine' else f'scf.for {counter} = {bounds}'} {body}")


def update_in_parallel(b: Builder, views: list[View]) -> None:
    """Each trip has an entry to itself."""
    view, counter = b.pick(*views), b.name(INDEX)
    rest = [b.constant(INDEX, b.random.randrange(extent)) for extent in view.like.shape[1:]]
    entry, factor = f"{view}[{join([counter, *rest])}] : {view.type}", b.make(view.like.scalar)
    with b.block() as body:
        x = mix(b, b.emit(f"memref.load {entry}", view.like.scalar), factor)
        b.lines.append(f"memref.store {x}, {entry}")
    count = view.like.shape[0]
    bounds = "({}) to ({}) step ({})".format(*count_to(b, count))
    heads = [
        f"affine.parallel ({counter}) = (0) to ({count})",
        f"scf.forall ({counter}) in ({count})",
    ]
    b.lines.append(f"{b.pick(*heads, f'scf.parallel ({counter}) = {bounds}')} {body}")


def update_by_linalg(b: Builder, views: list[View]) -> None:
    """The input may be the output, overlap it, or lie in another buffer."""
    first = b.pick(*views)
    second = b.pick(*(view for view in views if view.like.rank == first.like.rank))
    shape = tuple(map(min, first.like.shape, second.like.shape))
    source = window(b, first, shape)
    target = b.pick(source, window(b, second, shape))
    x, y = b.name(first.like.scalar), b.name(first.like.scalar)
    with b.block(f"^bb0({x}: {x.type}, {y}: {y.type}):") as body:
        b.end("linalg.yield", mix(b, x, y))
    identity = "affine_map<({0}) -> ({0})>".format(join(f"d{i}" for i in range(len(shape))))
    kinds = join(['"parallel"'] * len(shape))
    traits = f"{{indexing_maps = [{identity}, {identity}], iterator_types = [{kinds}]}}"
    operands = f"ins({source} : {source.type}) outs({target} : {target.type})"
    b.lines.append(f"linalg.generic {traits} {operands} {body}")


def update_by_copy(b: Builder, views: list[View]) -> None:
    """By way of a buffer of its own, since a copy must not overlap its source."""
    view = b.pick(*views)
    shape = tuple(b.random.randint(1, extent) for extent in view.like.shape)
    spare = emit_view(b, "memref.alloc()", Value(view.like.element, shape), True, ":")
    for source, target in (window(b, view, shape), spare), (spare, window(b, view, shape)):
        b.lines.append(f"memref.copy {source}, {target} : {source.type} to {target.type}")
    b.lines.append(f"memref.dealloc {spare} : {spare.type}")


@draw(4, has_regions=True)
def draw_buffers(b: Builder, x: Value) -> Value:
    x = with_rank(b, x, 1)
    buffers = [to_buffer(b, x), to_buffer(b, b.make(x))]
    views = [buffers[0], *(draw_view(b, b.pick(*buffers)) for _ in range(2))]
    updates = [update_in_a_loop] * 3 + [update_in_parallel, update_by_linalg, update_by_copy]
    for _ in range(b.pick(1, 2, 3)):
        b.pick(*updates)(b, views)
    return to_tensor(b, buffers[0])


@draw(1.5, takes_scalars=True, has_regions=True)
def draw_branches(b: Builder, x: Value) -> Value:
    """Blocks that jump to any other. Each takes a step of the budget, so they end."""
    count, other = b.pick(1, 2, 3), b.make(x)
    zero, one = b.constant(INDEX, 0), b.constant(INDEX, 1)

    def jump(target: int | str, y: Value, budget: Value) -> str:
        return f"^b{target}({y}, {budget} : {y.type}, index)"

    def begin(label: int | str) -> tuple[Value, Value]:
        y, budget = b.name(x), b.name(INDEX)
        b.lines.append(f"^b{label}({y}: {y.type}, {budget}: index):")
        return y, budget

    with b.block() as body:
        b.lines.append(f"cf.br {jump(0, x, b.index(b.pick(0, 2, 3, 5)))}")
        for label in range(count):
            y, budget = begin(label)
            y, rest = mix(b, y, other), b.apply("arith.subi", budget, one)
            targets = [jump(b.random.randrange(count), y, rest) for _ in range(2)]
            leave = jump("end", b.pick(y, y, x), rest)
            if b.chance(0.5):
                b.lines.append(f"cf.cond_br {b.compare('eq', budget, zero)}, {leave}, {targets[0]}")
                continue
            key = b.emit(f"arith.index_cast {budget} : index to i32", Value("i32"))
            cases = f"default: {targets[0]}, 0: {leave}, 2: {targets[1]}"
            b.lines.append(f"cf.switch {key} : i32, [{cases}]")
        b.end("scf.yield", begin("end")[0])
    return b.emit(f"scf.execute_region -> {x.type} {body}", x)
