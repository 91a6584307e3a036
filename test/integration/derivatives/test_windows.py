"""The gradient of what a window reads is a convolution, with the values of a scatter-add."""

import itertools
import random
import re
from dataclasses import dataclass

import numpy as np
import pytest

import support

from .differences import Probe, check_probes, check_to_second_order
from .programs import Function, run_with_stock_tools, run_with_topos


@dataclass
class Convolution:
    """Each index is an expression in the loops, which `loops` gives extents."""

    indices: tuple[str, str, str]
    loops: dict[str, int]
    # The named op, if it is not written as a generic.
    named: str = ""
    # Entries at the end of each window's axis that nothing reads.
    slack: int = 0
    # Zeros that the function puts at both ends of each such axis, if its extents are static.
    padding: int = 0

    def __post_init__(self):
        points = np.indices(self.loops.values(), sparse=True)
        at = dict(zip(self.loops, points, strict=True))
        self.axes = [[axis.strip() for axis in operand.split(",")] for operand in self.indices]
        self.places = [tuple(eval(axis, at.copy()) for axis in axes) for axes in self.axes]
        self.shapes = [[int(place.max()) + 1 for place in places] for places in self.places]
        for axis, index in enumerate(self.axes[0]):
            self.shapes[0][axis] += self.slack * (index not in self.loops)
        self.borders = [self.padding * (index not in self.loops) for index in self.axes[0]]
        self.inside = tuple(
            slice(border, n - border)
            for border, n in zip(self.borders, self.shapes[0], strict=True)
        )

    def function(self, name, is_dynamic, element="f64"):
        image, x, w, y = (
            f"tensor<{''.join('?x' if is_dynamic else f'{n}x' for n in shape)}f64>"
            for shape in [[part.stop - part.start for part in self.inside], *self.shapes]
        )
        maps = ", ".join(f"affine_map<({', '.join(self.loops)}) -> ({i})>" for i in self.indices)
        kinds = ", ".join('"parallel"' if n in self.axes[2] else '"reduction"' for n in self.loops)
        operands = f"ins(%x, %w : {x}, {w}) outs(%y : {y})"
        generic = f"""generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}} {operands} {{
            ^bb0(%a: f64, %b: f64, %sum: f64):
              %product = arith.mulf %a, %b : f64
              %next = arith.addf %sum, %product : f64
              linalg.yield %next : f64
            }}"""
        pad = f"""%zero = arith.constant 0.0 : f64
              %x = tensor.pad %image low{self.borders} high{self.borders} {{
              ^bb0({", ".join(f"%i{axis}: index" for axis in range(len(self.borders)))}):
                tensor.yield %zero : f64
              }} : {image} to {x}"""
        first, start = ("%image", pad) if self.padding else ("%x", "")
        text = f"""func.func @f({first}: {image}, %w: {w}, %y: {y}) -> {y} {{
              {start}
              %z = linalg.{f"{self.named} {operands}" if self.named else generic} -> {y}
              return %z : {y}
            }}"""
        return Function.parse(name, text.replace("f64", element))

    def draw_point(self):
        """Small integers, whose sums are exact in any order."""
        rng = np.random.default_rng(0)
        return [rng.integers(-9, 10, shape).astype(float) for shape in self.shapes]

    def scatter(self, first, second, into=0):
        """Adds the products of the two other operands to zeros like operand `into`."""
        i, j = (operand for operand in range(3) if operand != into)
        terms = first[self.places[i]] * second[self.places[j]]
        flat = np.ravel_multi_index(self.places[into], self.shapes[into])
        flat, terms = (array.ravel() for array in np.broadcast_arrays(flat, terms))
        return np.bincount(flat, terms, np.prod(self.shapes[into])).reshape(self.shapes[into])


def named(op, strides, dilations):
    vector = f"tensor<{len(strides)}xi64>"
    return (
        f"{op} {{strides = dense<{strides}> : {vector}, dilations = dense<{dilations}> : {vector}}}"
    )


LINES = [
    Convolution((f"o * {s} + k * {d}, c", "k, c", "o"), {"o": o, "k": k, "c": 2}, slack=s % 3)
    for s, d, (o, k) in itertools.product((1, 2, 3, 4), (1, 2, 3), ((1, 1), (4, 3), (2, 5)))
]
OTHERS = [
    Convolution(
        ("n, h * 2 + i, w * 3 + j * 2, c", "i, j, c, f", "n, h, w, f"),
        {"n": 2, "h": 3, "w": 2, "f": 3, "i": 3, "j": 2, "c": 2},
        named("conv_2d_nhwc_hwcf", [2, 3], [1, 2]),
        slack=1,
    ),
    Convolution(
        ("n, g, c, h + i * 2, w * 2 + j", "g, f, c, i, j", "n, g, f, h, w"),
        {"n": 1, "g": 2, "f": 2, "h": 3, "w": 3, "c": 2, "i": 2, "j": 3},
        named("conv_2d_ngchw_gfchw", [1, 2], [2, 1]),
    ),
    Convolution(
        ("n, h * 2 + i, w * 2 + j, c", "i, j, c, m", "n, h, w, c, m"),
        {"n": 1, "h": 2, "w": 3, "c": 3, "m": 2, "i": 2, "j": 2},
        named("depthwise_conv_2d_nhwc_hwcm", [2, 2], [1, 1]),
    ),
    Convolution(
        ("n, c, d * 2 + i, h + j, w * 2 + k", "f, c, i, j, k", "n, f, d, h, w"),
        {"n": 1, "f": 2, "d": 2, "h": 2, "w": 3, "c": 1, "i": 3, "j": 2, "k": 1},
        named("conv_3d_ncdhw_fcdhw", [2, 1, 2], [1, 1, 1]),
    ),
    # Groups within one axis of channels.
    Convolution(("g * 3 + c, o + k", "g, c, k", "g, o"), {"g": 2, "o": 4, "c": 3, "k": 2}),
    # The taps run backward, over the input or over the weights.
    Convolution(("o * 2 - k + 3", "k", "o"), {"o": 4, "k": 3}, slack=2),
    Convolution(("o * 2 + 1", "k", "o, k"), {"o": 3, "k": 2}),
    # Weights that are not shared.
    Convolution(("o + k", "o, k", "o"), {"o": 4, "k": 3}),
]
BACKWARD = OTHERS[5]
# The taps of these are taken one by one, along one axis or both.
WIDE = [
    Convolution(
        ("n, h + i, w + j, c", "i, j, c, f", "n, h, w, f"),
        {"n": 3, "h": 7, "w": 9, "f": 17, "i": 5, "j": 5, "c": 14},
    ),
    Convolution(
        ("n, c, h * 2 + i * 6, w * 2 + j", "f, c, i, j", "n, f, h, w"),
        {"n": 4, "f": 18, "h": 5, "w": 11, "c": 23, "i": 3, "j": 4},
        slack=1,
    ),
    Convolution(
        ("h * 3 - i * 5 + 21, w + j * 7, c", "i, j, c, f", "h, w, f"),
        {"h": 9, "w": 10, "f": 33, "i": 5, "j": 2, "c": 37},
    ),
    # Padding would be less if the positions were taken for the taps.
    Convolution(
        ("n, o + k * 12, c", "k, c, f", "n, o, f"), {"n": 8, "o": 32, "f": 40, "k": 3, "c": 35}
    ),
]
LARGE = [
    # Few channels, with rows and depths that fill no whole tile or vector.
    Convolution(
        ("n, h * 2 + i, w * 2 + j, c", "i, j, c, f", "n, h, w, f"),
        {"n": 2, "h": 13, "w": 17, "f": 27, "i": 4, "j": 3, "c": 3},
    ),
    Convolution(
        ("n, h + i, w + j, g, c", "g, f, i, j, c", "n, h, w, g, f"),
        {"n": 4, "h": 17, "w": 19, "g": 3, "f": 8, "i": 3, "j": 3, "c": 4},
    ),
    Convolution(
        ("n, h + i, w + j", "i, j, f", "n, h, w, f"),
        {"n": 2, "h": 19, "w": 23, "f": 19, "i": 3, "j": 4},
    ),
    # Depthwise. The first is large enough for a chain, in which its pad is a border.
    Convolution(
        ("n, h + i, w + j, c", "i, j, c", "n, h, w, c"),
        {"n": 16, "h": 21, "w": 19, "c": 43, "i": 3, "j": 3},
    ),
    Convolution(
        ("n, c, h + i * 2, w * 2 + j", "c, i, j", "n, c, h, w"),
        {"n": 3, "c": 5, "h": 18, "w": 21, "i": 5, "j": 11},
    ),
    # The rows of the padded cotangent share their borders, and a block has some of the channels.
    Convolution(
        ("n, c, h + i, w + j", "c, i, j", "n, c, h, w"),
        {"n": 4, "c": 48, "h": 37, "w": 35, "i": 2, "j": 3},
    ),
    # The border of the gradient is cropped, in one convolution and in each of four phases.
    Convolution(
        ("n, h + i, w + j, c", "i, j, c", "n, h, w, c"),
        {"n": 2, "h": 9, "w": 10, "c": 12, "i": 5, "j": 5},
        padding=2,
    ),
    Convolution(
        ("n, c, h * 2 + i, w * 2 + j", "f, c, i, j", "n, f, h, w"),
        {"n": 2, "f": 3, "h": 6, "w": 21, "c": 2, "i": 3, "j": 3},
        padding=1,
    ),
]
each_kind_of_extent = pytest.mark.parametrize("is_dynamic", [False, True])


def input_gradients(cases, is_dynamic):
    return [
        case.function(f"c{n}", is_dynamic).derivative("vjp", [0]) for n, case in enumerate(cases)
    ]


@each_kind_of_extent
@pytest.mark.parametrize("run", [run_with_topos, run_with_stock_tools])
def test_the_values_are_those_of_a_scatter(run, is_dynamic):
    cases = LINES + OTHERS
    points = [[*case.draw_point(), case.draw_point()[2]] for case in cases]
    results = run(list(zip(input_gradients(cases, is_dynamic), points, strict=True)))
    for case, (_, w, _, g), (found,) in zip(cases, points, results, strict=True):
        np.testing.assert_array_equal(found, case.scatter(w, g), str(case), strict=True)


def check_both_gradients(cases, element, numerics):
    points = [[*case.draw_point(), case.draw_point()[2]] for case in cases]
    for case, point in zip(cases, points, strict=True):
        point[0] = point[0][case.inside]
    functions = [
        case.function(f"c{n}", False, element).derivative("vjp", [0, 1])
        for n, case in enumerate(cases)
    ]
    results = run_with_topos(
        list(zip(functions, points, strict=True)), numerics=numerics, threads=3
    )
    for case, (x, w, _, g), (dx, dw) in zip(cases, points, results, strict=True):
        padded = np.pad(x, [(border, border) for border in case.borders])
        np.testing.assert_array_equal(dx, case.scatter(w, g)[case.inside], str(case))
        np.testing.assert_array_equal(dw, case.scatter(padded, g, into=1), str(case))


@pytest.mark.parametrize(
    ("element", "numerics"), [("f32", "fast"), ("f64", "fast"), ("f32", "exact")]
)
def test_large_ones_and_both_gradients(element, numerics):
    check_both_gradients(WIDE + LARGE, element, numerics)


def draw_convolution(rng):
    """Channels first or last, in groups that may have one channel each."""
    rows, columns = (
        f"{o} * {rng.choice([1, 1, 1, 2, 2, 3])} + {k} * {rng.choice([1, 1, 1, 2])}"
        for o, k in ("hi", "wj")
    )
    indices = rng.choice(
        [
            (f"n, g, c, {rows}, {columns}", "g, f, c, i, j", "n, g, f, h, w"),
            (f"n, {rows}, {columns}, g, c", "i, j, g, c, f", "n, h, w, g, f"),
        ]
    )
    g, c, f = rng.choice([(1, 1, 16), (1, 3, 9), (4, 2, 3), (12, 1, 1), (96, 1, 1), (48, 1, 2)])
    loops = {"n": rng.choice([1, 4, 6]), "g": g, "f": f, "c": c}
    loops |= {"h": rng.randint(5, 36), "w": rng.randint(5, 36)}
    loops |= {"i": rng.randint(1, 3), "j": rng.randint(1, 5)}
    return Convolution(indices, loops, slack=rng.randint(0, 1), padding=rng.choice([0, 0, 1, 2]))


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        option = metafunc.config.getoption
        first, count = option("--first-seed"), 100 if option("--soak") else 3
        metafunc.parametrize("seed", range(first, first + count))


@pytest.mark.soak
def test_random_convolutions(seed):
    rng = random.Random(seed)
    cases = [draw_convolution(rng) for _ in range(3)]
    check_both_gradients(cases, rng.choice(["f32", "f64"]), rng.choice(["fast", "fast", "exact"]))


@pytest.mark.parametrize(("case", "slices"), list(zip(WIDE, [5, 3, 10, 3], strict=True)))
def test_wide_windows_add_to_slices(case, slices):
    text = support.opt(case.function("f", False).text, "--topos-autodiff=func=f mode=vjp")
    assert text.count("tensor.insert_slice") == slices


@each_kind_of_extent
def test_no_output_has_a_window(is_dynamic):
    # A window of unknown extent cannot be counted from its end.
    cases = [case for case in LINES + OTHERS + WIDE[:2] if not (is_dynamic and case is BACKWARD)]
    module = "\n".join(case.function(f"c{n}", is_dynamic).text for n, case in enumerate(cases))
    names = ",".join(f"c{n}" for n in range(len(cases)))
    text = support.opt(
        module, f"--topos-autodiff=func={names} mode=vjp", "--mlir-print-local-scope"
    )
    outputs = re.findall(r"-> \(([^>]*)\)>\], iterator_types", text)
    assert len(outputs) > 3 * len(cases)
    assert [output for output in outputs if not re.fullmatch(r"(d\d+(, )?)*", output)] == []


@each_kind_of_extent
def test_second_derivatives(is_dynamic):
    cases = [LINES[13], LINES[17], OTHERS[0], BACKWARD]
    probes = [Probe(c.function(f"c{n}", is_dynamic), c.draw_point()) for n, c in enumerate(cases)]
    check_to_second_order(probes, lambda calls: run_with_topos(calls, engine="interpreter"))


@each_kind_of_extent
@pytest.mark.parametrize("term", ["arith.divf %b, %a", "arith.divf %a, %b", "math.atan2 %a, %b"])
def test_padding_adds_nothing_to_other_terms(term, is_dynamic):
    """A quotient of padding would be infinite or NaN."""
    probes = []
    for number, case in enumerate([LINES[10], LINES[11], LINES[25], OTHERS[-1]]):
        function = case.function(f"c{number}", is_dynamic)
        function.text = function.text.replace("arith.mulf %a, %b", term)
        probes.append(Probe(function, [abs(value) + 1 for value in case.draw_point()]))
    check_probes(probes, run_with_topos)


@pytest.mark.parametrize("engine", ["interpreter", "jit"])
@pytest.mark.parametrize(("outputs", "taps"), [(0, 3), (2, 0)])
def test_an_empty_window_gives_zeros(engine, outputs, taps):
    (gradient,) = input_gradients([LINES[10]], is_dynamic=True)
    point = [np.ones((9, 2)), np.ones((taps, 2)), np.ones(outputs), np.ones(outputs)]
    ((found,),) = run_with_topos([(gradient, point)], engine=engine)
    np.testing.assert_array_equal(found, np.zeros((9, 2)), strict=True)
