"""Random linalg programs pass finite differences and <jvp(v), w> = <v, vjp(w)>."""

import numpy as np
import pytest

from .differences import Probe, check_probes, check_to_second_order, draw_point
from .programs import Function, run_with_stock_tools, run_with_topos

COMBINERS = ["addf", "addf", "addf", "subf", "maximumf", "minnumf", "mulf"]


class Generator:
    """Builds a chain of generics, each reading new arguments and earlier results."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.is_dynamic = self.rng.random() < 0.4
        self.arguments = {"%scale": None}
        self.shapes = {}
        self.lines = []

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def type_of(self, value):
        extents = "".join(f"{'?' if self.is_dynamic else n}x" for n in self.shapes[value])
        return f"tensor<{extents}f64>"

    def add_argument(self, shape):
        name = f"%x{len(self.arguments)}"
        self.arguments[name] = self.shapes[name] = list(shape)
        return name

    def draw_index(self, loops):
        """An index expression, and an extent that holds it."""
        i, j = self.rng.integers(len(loops), size=2)
        stride, spare = self.rng.integers(1, 3), self.rng.integers(2)
        return self.pick(
            [(f"d{i}", loops[i])] * 4
            + [
                (f"d{i} * {stride} + d{j}", (loops[i] - 1) * stride + loops[j] + spare),
                (f"{loops[i] - 1} - d{i}", loops[i]),
                (f"d{i} mod 2", 2),
                ("0", 1 + spare),
            ]
        )

    def draw_input(self, loops):
        indices = [self.draw_index(loops) for _ in range(self.rng.integers(4))]
        return self.add_argument(n for _, n in indices), [index for index, _ in indices]

    def draw_expression(self, values, body, loop_count):
        """Appends to `body` smooth, bounded code that uses all of `values`."""

        def emit(text):
            body.append(f"%t{len(body)} = {text}")
            return f"%t{len(body) - 1}"

        if self.rng.random() < 0.3:
            index = emit(f"linalg.index {self.rng.integers(loop_count)} : index")
            whole = emit(f"arith.index_cast {index} : index to i32")
            values = [*values, emit(f"arith.sitofp {whole} : i32 to f64")]
        if self.rng.random() < 0.2:
            table = self.add_argument([5])
            index = emit(f"linalg.index {self.rng.integers(loop_count)} : index")
            values = [*values, emit(f"tensor.extract {table}[{index}] : {self.type_of(table)}")]
        result, *others = values + ["%scale"] * (self.rng.random() < 0.3)
        for other in others:
            result = emit(f"arith.{self.pick(['addf', 'mulf', 'subf'])} {result}, {other} : f64")
            if self.rng.random() < 0.4:
                result = emit(f"math.{self.pick(['sin', 'tanh', 'atan'])} {result} : f64")
        return result

    def add_generic(self, source):
        """Returns the results of a generic whose first loops are those of `source`."""
        own = self.shapes[source]
        loops = own + list(self.rng.integers(1, 4, self.rng.integers(not own, 5 - len(own))))
        dims = [f"d{at}" for at in range(len(loops))]
        operands = [(source, dims[: len(own)]), (self.add_argument(loops[::-1]), dims[::-1])]
        operands += [self.draw_input(loops) for _ in range(self.rng.integers(3))]
        inputs = [f"%in{at}" for at in range(len(operands))]

        order = self.rng.permutation(len(loops))
        kept = order[: self.rng.integers(min(len(loops), 3) + 1)]
        body, yielded, results = [], [], []
        for at in range(self.rng.integers(1, 3)):
            init = self.add_argument(loops[loop] for loop in kept)
            operands.append((init, [dims[loop] for loop in kept]))
            term = self.draw_expression(list(self.rng.permutation(inputs)), body, len(loops))
            if len(kept) < len(loops) or self.rng.random() < 0.5:
                body.append(f"%next{at} = arith.{self.pick(COMBINERS)} %out{at}, {term} : f64")
                term = f"%next{at}"
            yielded.append(term)
            results.append(f"%y{len(self.shapes)}")
            self.shapes[results[-1]] = self.shapes[init]

        def listed(pairs):
            values = [value for value, _ in pairs]
            return f"{', '.join(values)} : {', '.join(map(self.type_of, values))}"

        maps = [f"affine_map<({', '.join(dims)}) -> ({', '.join(at)})>" for _, at in operands]
        kinds = ['"parallel"' if at in kept else '"reduction"' for at in range(len(loops))]
        entries = inputs + [f"%out{at}" for at in range(len(results))]
        self.lines += [
            f"{', '.join(results)} = linalg.generic {{indexing_maps = [{', '.join(maps)}],",
            f"iterator_types = [{', '.join(kinds)}]}}",
            f"ins({listed(operands[: len(inputs)])}) outs({listed(operands[len(inputs) :])}) {{",
            f"^bb0({', '.join(f'{entry}: f64' for entry in entries)}):",
            *body,
            f"linalg.yield {', '.join(yielded)} : {', '.join(['f64'] * len(yielded))}",
            f"}} -> ({', '.join(map(self.type_of, results))})",
        ]
        return results

    def make_probe(self, name):
        values = [self.add_argument(self.rng.integers(1, 5, self.rng.integers(3)))]
        for _ in range(self.rng.integers(1, 4)):
            values += self.add_generic(self.pick(values[-2:]))
        returned = list(dict.fromkeys([self.pick(values), values[-1]]))

        arguments = ", ".join(
            f"{value}: {'f64' if shape is None else self.type_of(value)}"
            for value, shape in self.arguments.items()
        )
        types = ", ".join(map(self.type_of, returned))
        body = "\n".join([*self.lines, f"return {', '.join(returned)} : {types}"])
        function = Function.parse(name, f"func.func @f({arguments}) -> ({types}) {{\n{body}\n}}")
        shapes = [shape or [] for shape in self.arguments.values()]
        return Probe(function, draw_point(function, self.rng, shapes))


def draw_probes(first, count):
    return [Generator(seed).make_probe(f"seed{seed}") for seed in range(first, first + count)]


@pytest.mark.soak
@pytest.mark.parametrize(
    ("check", "run", "count", "start"),
    [
        (check_probes, run_with_topos, 40, 0),
        (check_to_second_order, run_with_topos, 6, 10_000),
        (check_probes, run_with_stock_tools, 10, 20_000),
    ],
    ids=["compiled", "second_order", "stock"],
)
def test_random_programs(check, run, count, start, request):
    for batch in range(25 if request.config.getoption("--soak") else 1):
        check(draw_probes(start + batch * count, count), run)
