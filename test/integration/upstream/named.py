"""Draws linalg's named ops, whose operands may differ in their element types."""

from upstream.builder import Builder, draw
from upstream.casts import among, transform
from upstream.elementwise import anywhere, bounded, combine, condition_on, positive
from upstream.generics import affine_maps, start_of_reduction
from upstream.tensors import MAX_RANK, with_rank
from upstream.values import FLOATS, INTEGERS, Value, join, parameters, typed

# The types that the named ops cast between.
NUMBERS = (*FLOATS, *INTEGERS[:-1])

# The axes of both inputs and of the output.
CONTRACTIONS = {
    "dot": ("k", "k", ""),
    "matvec": ("mk", "k", "m"),
    "vecmat": ("k", "kn", "n"),
    "matmul": ("mk", "kn", "mn"),
    "batch_matvec": ("bmk", "bk", "bm"),
    "batch_matmul": ("bmk", "bkn", "bmn"),
    "batch_reduce_matmul": ("bmk", "bkn", "mn"),
    "mmt4d": ("MKmk", "NKnk", "MNmn"),
}
# The same, where `h` and `w` are the axes that a window slides along.
WINDOWS = {
    "conv_1d_nwc_wcf": ("nwc", "wcf", "nwf"),
    "conv_1d_ncw_fcw": ("ncw", "fcw", "nfw"),
    "conv_2d_nhwc_hwcf": ("nhwc", "hwcf", "nhwf"),
    "depthwise_conv_1d_nwc_wc": ("nwc", "wc", "nwc"),
    "pooling_nwc_sum": ("nwc", "w", "nwc"),
    "pooling_nwc_max": ("nwc", "w", "nwc"),
    "pooling_nhwc_min": ("nhwc", "hw", "nhwc"),
}
FLOAT_FUNCTIONS = {
    **dict.fromkeys(["add", "sub", "mul", "max", "min"], (anywhere, anywhere)),
    **dict.fromkeys(["abs", "negf", "square", "floor", "round", "tanh", "erf"], (anywhere,)),
    **dict.fromkeys(["log", "sqrt", "rsqrt", "reciprocal"], (positive,)),
    "exp": (bounded,),
    "div": (anywhere, positive),
    "powf": (positive, bounded),
}


def named(b: Builder, head: str, ins: list[Value], out: Value) -> Value:
    return b.emit(f"linalg.{head} ins({typed(*ins)}) outs({typed(out)}) -> {out.type}", out)


def cast_attribute(b: Builder) -> str:
    return b.pick("", *(f" {{cast = #linalg.type_fn<cast_{s}>}}" for s in ("signed", "unsigned")))


def castable(b: Builder, element: str) -> str:
    """A type that linalg can cast to or from this one."""
    others = [e for e in NUMBERS if {e, element} != {"f16", "bf16"}]
    return b.element(others) if b.chance(0.5) else element


def contract(b: Builder, head: str, x: Value, second: list[int], shape: list[int]) -> Value:
    out = start_of_reduction(b, b.tensor(castable(b, x.element), shape))
    return named(b, head, [x, b.make(b.tensor(castable(b, out.element), second))], out)


def bind(b: Builder, x: Value, axes: tuple[str, ...]) -> tuple[Value, dict[str, int]]:
    """Fits `x` to the first operand's axes, and gives every axis an extent."""
    x = with_rank(b, among(b, x, NUMBERS), len(axes[0]), len(axes[0]))
    extents = {axis: b.extent() for axis in "".join(axes)}
    return x, extents | dict(zip(axes[0], x.shape, strict=True))


@draw(3)
def draw_contraction(b: Builder, x: Value) -> Value:
    op, axes = b.pick(*CONTRACTIONS.items(), *[("matmul", CONTRACTIONS["matmul"])] * 2)
    if op.endswith("matmul"):
        if b.chance(0.4):
            axes = tuple("".join(b.shuffled(operand)) for operand in axes)
            loops = list(dict.fromkeys("".join(axes)))
            maps = [[f"d{loops.index(axis)}" for axis in operand] for operand in axes]
            op = f"contract indexing_maps = {affine_maps(len(loops), maps)}"
        op += cast_attribute(b)
    x, extents = bind(b, x, axes)
    return contract(b, op, x, *([extents[axis] for axis in operand] for operand in axes[1:]))


@draw(1.5)
def draw_window_op(b: Builder, x: Value) -> Value:
    op, axes = b.pick(*WINDOWS.items())
    x, extents = bind(b, x, axes)
    kernel, result, strides, dilations = dict(extents), dict(extents), [], []
    for axis in (axis for axis in "hw" if axis in extents):
        stride, dilation = b.pick(1, 1, 2), b.pick(1, 1, 2)
        kernel[axis] = b.random.randint(1, min(3, (extents[axis] - 1) // dilation + 1))
        result[axis] = (extents[axis] - 1 - (kernel[axis] - 1) * dilation) // stride + 1
        strides.append(stride)
        dilations.append(dilation)
    vector = f"tensor<{len(strides)}xi64>"
    head = f"{op} {{strides = dense<{strides}> : {vector}, "
    head += f"dilations = dense<{dilations}> : {vector}}}"
    return contract(b, head, x, [kernel[a] for a in axes[1]], [result[a] for a in axes[2]])


@draw(2, keeps_shape=True)
def draw_named_function(b: Builder, x: Value) -> Value:
    x, b.may_differ = among(b, x, NUMBERS), True
    if b.chance(0.1):
        return named(b, "select", [condition_on(b, x), x, b.make(x)], b.empty(x))
    op, domains = b.pick(*list(FLOAT_FUNCTIONS.items())[: None if x.is_float else 5])
    ins = [domain(b, y) for domain, y in zip(domains, [x, b.make(x)], strict=False)]
    if b.chance(0.4):
        op = f"elementwise kind=#linalg.elementwise_kind<{op}{'_signed' * (op in ('max', 'min'))}>"
    return named(b, op, ins, b.pick(x, b.empty(x)))


@draw(2, keeps_shape=True)
def draw_copy(b: Builder, x: Value) -> Value:
    x = among(b, x, NUMBERS)
    source = x if b.chance(0.6) else b.fill(x, b.make(x.scalar))
    out = b.pick(b.empty, b.make)(x.of(castable(b, x.element)))
    copy = named(b, f"copy{cast_attribute(b)}", [source], out)
    return copy if source is x else combine(b, copy, x)


@draw(1, keeps_shape=True, has_regions=True)
def draw_map(b: Builder, x: Value) -> Value:
    ins, out = [x, b.make(x)], b.empty(x)
    entries = [b.name(x.scalar) for _ in range(3)]
    with b.block() as body:
        b.end("linalg.yield", transform(b, combine(b, *entries[:2])))
    head = f"linalg.map ins({typed(*ins)}) outs({typed(out)})"
    return b.emit(f"{head} ({parameters(entries)}) {body}", out)


@draw(1.5)
def draw_transpose(b: Builder, x: Value) -> Value:
    x = with_rank(b, x, 2)
    order = b.shuffled(range(x.rank))
    out = b.empty(x.shaped([x.axes[axis] for axis in order]))
    return b.emit(f"linalg.transpose ins({typed(x)}) outs({typed(out)}) permutation = {order}", out)


def broadcast(b: Builder, x: Value, axis: int, extent: int) -> Value:
    out = b.empty(b.with_axis(x, axis, extent))
    return b.emit(f"linalg.broadcast ins({typed(x)}) outs({typed(out)}) dimensions = [{axis}]", out)


@draw(1.5)
def draw_broadcast(b: Builder, x: Value) -> Value:
    x = with_rank(b, x, 0, MAX_RANK - 1)
    return broadcast(b, x, b.random.randint(0, x.rank), b.pick(b.extent(), *x.shape))


def softmax(b: Builder, x: Value, axis: int) -> Value:
    b.may_differ = True
    return named(b, f"softmax dimension({axis})", [x], b.pick(x, b.empty(x)))


@draw(1.2)
def draw_softmax(b: Builder, x: Value) -> Value:
    x = with_rank(b, among(b, x, FLOATS), 1)
    return softmax(b, x, b.random.randrange(x.rank))


@draw(1.5)
def draw_pack(b: Builder, x: Value) -> Value:
    x = with_rank(b, x, 1, 2)
    tiled = b.random.sample(range(x.rank), b.random.randint(1, x.rank))
    tiles, order = {axis: b.pick(1, 2, 3) for axis in tiled}, b.shuffled(range(x.rank))
    outer = [(-(-n // tiles.get(at, 1)), is_open) for at, (n, is_open) in enumerate(x.axes)]
    packed = x.shaped([outer[axis] for axis in order] + [(n, False) for n in tiles.values()])
    layout = f"outer_dims_perm = {order} inner_dims_pos = {tiled} "
    layout += f"inner_tiles = [{join(tiles.values())}]"
    is_padded = any(x.shape[axis] % tile for axis, tile in tiles.items()) or b.chance(0.3)
    padding = f" padding_value({typed(b.make(x.scalar))})" if is_padded else ""
    text = f"linalg.pack {x}{padding} {layout} into {b.empty(packed)} : {x.type} -> {packed.type}"
    y = b.emit(text, packed)
    if b.chance(0.5):
        return y
    y = transform(b, y) if b.chance(0.5) else y
    return b.emit(f"linalg.unpack {y} {layout} into {b.empty(x)} : {y.type} -> {x.type}", x)
