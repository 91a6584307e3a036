"""Any schedule that the verifier accepts computes the same, and so does any number of cores."""

import random
import re
from collections import Counter

import numpy as np
import pytest

import topos
from support import ToolError, opt, tool

LOOPS = "ijk"


def draw_nest(rng):
    """A map, a sum or a contraction on loops i, j and k, each operand in any order."""
    extents = {loop: rng.choice([3, 4, 8, 9, 16, 21]) for loop in LOOPS}
    kind, inputs, output = rng.choice(
        [
            ("map", ["ijk", "ijk"], "ijk"),
            ("sum", ["ijk", "ijk"], "ij"),
            ("contraction", ["ik", "jk"], "ij"),
            ("contraction", ["ijk", "jk"], "ij"),
            ("contraction", ["ijk", "ik"], "ij"),
        ]
    )
    return kind, extents, ["".join(rng.sample(axes, len(axes))) for axes in inputs], output


def draw_schedule(rng, kind, extents):
    """Mostly plausible, so that the verifier accepts a good part."""
    width = rng.choice([2, 4, 8])
    tiled = kind == "contraction" and rng.random() < 0.8
    loop, row_loop = rng.sample(range(2 if tiled else 3), 2)
    rows = rng.randint(1, 4) if tiled else width * rng.choice([1, 1, 2])
    tile = f"loop = {loop}, width = {width}, vectors = {rng.randint(1, 2)}"
    if tiled or rng.random() < 0.5:
        tile += f", row_loop = {row_loop}, rows = {rows}"
    has_inner_products = tiled and rng.random() < 0.3
    if has_inner_products:
        tile = f"loop = 2, width = {width}, vectors = {rng.randint(2, 5)}, column_loop = {loop}"
        tile += f", row_loop = {row_loop}, rows = {rows}"

    def draw_grid(loops):
        cut = rng.sample(loops, rng.randint(0, len(loops)))
        sizes = [min(rng.choice([1, 4, 8, 12, 16]), extents[LOOPS[n]]) for n in cut]
        return f"<loops = {cut}, sizes = {sizes}>" if cut else "<>"

    schedule = f"tile<{tile}> tasks{draw_grid([0, 1, 2] if kind == 'map' else [0, 1])}"
    if has_inner_products:
        return f"{schedule} products<depth_loops = [2], fma = {rng.choice(['true', 'false'])}>"
    if kind != "map" and rng.random() < 0.5:
        schedule += f" chunks{draw_grid([2])}"
    if not tiled:
        return schedule
    choices = [
        "fma = true",
        "looped_epilogue = true",
        "packs_b = true",
        f"panels = {rng.randint(1, 3)}",
        "transposed_loop = 2",
        f"packed_loop_of_a = {rng.choice([row_loop, 2])}",
    ]
    fields = ["depth_loops = [2]", f"band = {rows * rng.choice([1, 2, width])}"]
    fields += [choice for choice in choices if rng.random() < 0.5]
    return f"{schedule} products<{', '.join(fields)}>"


def write_module(kind, extents, inputs, output, schedule, transposed):
    def tensor(axes):
        return f"tensor<{''.join(f'{extents[axis]}x' for axis in axes)}f32>"

    def strides(axes):
        steps = np.zeros([extents[axis] for axis in axes], np.int8).strides
        return [dict(zip(axes, steps, strict=True)).get(loop, 0) for loop in LOOPS]

    a, b, c = map(tensor, [*inputs, output])
    summing = """
        %total = topos_kernel.carry %zero : f32
        %next = arith.addf %total, %product : f32
        %sum = topos_kernel.reduce %total, %next : f32"""
    return f"""
    func.func @main(%a: {a}, %b: {b}) -> {c} {{
      %zero = arith.constant 0.0 : f32
      %empty = tensor.empty() : {c}
      %c = topos_kernel.nest {list(extents.values())} ordered {int(kind != "map")} {schedule} {{
        %x = topos_kernel.load %a{strides(inputs[0])} {"transposed" * ("a" in transposed)} : {a}
        %y = topos_kernel.load %b{strides(inputs[1])} : {b}
        %product = arith.mulf %x, %y : f32 {summing * (kind != "map")}
        %stored = topos_kernel.store {"%product" if kind == "map" else "%sum"},
            %empty{strides(output)} {"transposed" * ("c" in transposed)} : {c}
        topos_kernel.yield %stored : {c}
      }} : {c}
      return %c : {c}
    }}"""


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(2))
def test_an_accepted_schedule_gives_the_right_result(seed, request):
    rng, values = random.Random(seed), np.random.default_rng(seed)
    accepted = Counter()
    for _ in range(3000 if request.config.getoption("--soak") else 300):
        kind, extents, inputs, output = nest = draw_nest(rng)
        schedule = draw_schedule(rng, kind, extents)
        transposed = rng.choice(["", "", "a", "c", "ac"]) if kind == "map" else ""
        module = write_module(*nest, schedule, transposed)
        try:
            function = topos.load(module, threads=3)
        except ValueError as error:
            assert "needs a tile that fits" in str(error)
            continue
        # Small integers add up to the same in any order.
        arrays = [
            values.integers(-9, 9, [extents[axis] for axis in axes]).astype(np.float32)
            for axes in inputs
        ]
        expected = np.einsum(f"{','.join(inputs)}->{output}", *arrays)
        np.testing.assert_array_equal(function(*arrays), expected, module)
        accepted["products" if "products" in schedule else kind] += 1
        accepted["chunked sum"] += "products" not in schedule and "chunks<l" in schedule
        accepted["inner products"] += "column_loop" in schedule
    kinds = ("map", "sum", "products", "chunked sum", "inner products")
    assert min(accepted[kind] for kind in kinds) >= 5


@pytest.mark.parametrize("owners", [1, 2, 64])
@pytest.mark.parametrize(("row", "width"), [(3, 4), (21, 8), (1100, 16)])
def test_any_owners_give_each_row_its_terms_in_order(row, width, owners):
    rng, trips = np.random.default_rng(0), 4100
    table, rows = (f"tensor<{count}x{row}xf32>" for count in (900, trips))
    module = f"""
    func.func @main(%table: {table}, %rows: {rows}, %offsets: tensor<{trips}xi64>) -> {table} {{
      %sums = topos_kernel.nest [{row}, {trips}] ordered 1 tile<loop = 0, width = {width}>
          tasks<> owners {owners} {{
        %number = topos_kernel.load %offsets[0, 1] : tensor<{trips}xi64>
        %offset = arith.index_cast %number : i64 to index
        %term = topos_kernel.load %rows[1, {row}] : {rows}
        %held = topos_kernel.reload 0 : f32
        %sum = arith.addf %held, %term : f32
        %stored = topos_kernel.store %sum, %table[1, 0] at %offset : {table}
        topos_kernel.yield %stored : {table}
      }} : {table}
      return %sums : {table}
    }}"""
    start, terms = (rng.standard_normal((count, row), np.float32) for count in (900, trips))
    picks, expected = rng.integers(0, 900, trips), start.copy()
    np.add.at(expected, picks, terms)
    np.testing.assert_array_equal(
        topos.load(module, threads=3)(start, terms, picks * row), expected
    )


@pytest.mark.parametrize(
    ("kind", "schedule"),
    [
        ("sum", "tile<loop = 2, width = 4> tasks<>"),
        (
            "contraction",
            "tile<loop = 1, width = 4, row_loop = 0> tasks<> "
            "products<depth_loops = [2], fma = true>",
        ),
        (
            "contraction",
            "tile<loop = 2, width = 4, vectors = 2, row_loop = 0, column_loop = 1> tasks<> "
            "products<depth_loops = [2]>",
        ),
    ],
)
def test_exact_numerics_refuse_a_schedule_that_changes_bits(kind, schedule):
    module = write_module(kind, dict.fromkeys(LOOPS, 8), ["ik", "jk"], "ij", schedule, "")
    assert "tile<" in opt(module, "--topos-to-schedule")
    with pytest.raises(ToolError, match="has a schedule that only numerics=fast allows"):
        opt(module, "--topos-to-schedule=numerics=exact")


def attention(q, k):
    return topos.nn.softmax(q @ k.transpose(0, 2, 1)) @ q


def dense_gradient(x, w):
    return topos.value_and_grad(lambda w: topos.tanh(x @ w).sum())(w)


@pytest.mark.parametrize(
    ("model", "shapes"),
    [
        (attention, [(4, 512, 128)] * 2),
        (dense_gradient, [(2048, 96), (96, 160)]),
        (lambda x: x.T @ x, [(1 << 19, 8)]),
    ],
)
def test_work_spreads_over_64_cores_with_the_same_bits(model, shapes, tmp_path):
    rng = np.random.default_rng(0)
    arrays = [rng.standard_normal(shape, np.float32) / 8 for shape in shapes]
    module, inputs, bits = topos.jit(model).lower(*arrays).mlir, [], set()
    for position, array in enumerate(arrays):
        np.save(tmp_path / f"{position}.npy", array)
        inputs.append(f"--input={position}.npy")
    for cores, threads in [(1, 1), (2, 3), (7, 2), (64, 1), (64, 5)]:
        flags = [f"--cores={cores}", f"--threads={threads}", "--output=out{}.npy"]
        tool("topos-run", "-", *inputs, *flags, stdin=module, cwd=tmp_path)
        bits.add(tuple(path.read_bytes() for path in sorted(tmp_path.glob("out*"))))
    assert len(bits) == 1 and all(bits)

    text = opt(module, "--topos-to-affine=target=x86_64 cpu=x86-64-v4 cores=64")
    calls = re.findall(r"tasks (\d+).*flops = (\d+)", text.partition("func private")[0])
    tasks, flops = np.array(calls, np.int64).T
    assert flops[tasks >= 32].sum() >= 0.95 * flops.sum() > 0
