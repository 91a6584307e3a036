"""Random layers of which only slices are read, against the same programs lowered to linalg first,
where no slice moves.

    pytest test/integration/numerics/test_slices.py --first-seed=1000 --programs=500
"""

from functools import partial

import numpy as np
import pytest

from dynamic.hiding import EMPTY, Hiding
from numerics.builder import FLOATS, Value, names, types
from numerics.differential import compare_bits, describe, list_batches
from numerics.generator import Generator, Program
from numerics.ir import Array, Function, Output, Statement
from numerics.reach import count_hoisted_slices
from numerics.style import SMALL, Style
from support import opt, run
from support.seeds import parametrize_seeds

QUICK_COUNT = 200


class SliceGenerator(Generator):
    """Has no request inside, whose zeros might change their sign and pass that on."""

    def weigh_draws(self, x):
        nested = [self.draw_request, self.draw_recurrent_gradient]
        return super().weigh_draws(x) | dict.fromkeys(nested, 0) | {self.draw_slices: 4}

    def draw_slice(self, x: Value) -> Value:
        x, _ = self.with_axis(x)
        (axis,) = self.random.choices(range(len(x.shape)), x.shape)
        return self.resize(x, axis, self.random.randint(1, max(1, x.shape[axis] // 3)))

    def draw_slices(self, x: Value) -> Value:
        """Of one axis or of two, and sometimes for a second user too."""
        if self.chance(0.3):
            self.draw_slice(x)
        x = self.draw_slice(x)
        return self.draw_slice(x) if self.chance(0.3) else x


def generate(seeds: range) -> tuple[Program, int]:
    """A function that returns values and then cotangents, and how many are values."""
    functions, inputs, main, cotangents = [], [], Function({}, [], []), []
    for seed in seeds:
        style = Style(seed, SMALL)
        part = SliceGenerator(style)
        x = part.input(style.array(part.shape(), style.element))
        part.draw_slices(part.chain(x, style.random.randint(1, 5)))
        results = list(part.unused)
        body = part.function([Output(y.name, y.type) for y in results])
        functions.append(body.text(f"private @f{seed}"))

        arguments = list(part.inputs)
        positions = [i for i, value in enumerate(arguments) if value.element in FLOATS]
        floating = [y for y in results if y.element in FLOATS]
        directions = [part.input(style.array(y.shape, y.element)) for y in floating]
        returned = results + [arguments[i] for i in positions]
        line = (
            f"%r{seed}:{len(returned)} = topos.vjp @f{seed}({names(arguments)}) wrt {positions} "
            f"seeds({names(directions)}) : ({types(arguments + directions)}) -> ({types(returned)})"
        )
        main.body.append(Statement.parse(line))
        main.arguments |= {value.name: value.type for value in part.inputs}
        outputs = [Output(f"%r{seed}#{i}", value.type) for i, value in enumerate(returned)]
        main.outputs += outputs[: len(results)]
        cotangents += outputs[len(results) :]
        inputs += part.inputs.values()
    count = len(main.outputs)
    main.outputs += cotangents
    return Program("".join([*functions, main.text()]), inputs), count


def to_signless(x: Array) -> Array:
    """As the conversion to linalg types it."""
    return x.view(f"i{x.itemsize}") if x.dtype.kind == "u" else x


def pytest_generate_tests(metafunc):
    parametrize_seeds(metafunc, QUICK_COUNT, list_batches)


@pytest.mark.soak
@pytest.mark.parametrize("hides", [False, True])
def test_values_and_gradients_keep_their_bits(seeds, hides):
    program, count = generate(seeds)
    if hides:
        hiding = Hiding(seeds[0], 0.5, mixes=seeds[0] % 3 == 0, spared="topos.narrow")
        program = Program(hiding.apply(program.text), [*program.inputs, EMPTY])
    assert count_hoisted_slices(program.text) > len(seeds) / (4 if hides else 2)
    interpret = partial(run, engine="interpreter", dynamic=True)
    whole = opt(
        program.text, "--topos-infer-shapes", "--topos-autodiff", "--convert-topos-to-linalg"
    )
    expected = interpret(whole, *map(to_signless, program.inputs))
    actual = list(map(to_signless, interpret(program.text, *program.inputs)))
    assert compare_bits(actual[:count], expected[:count]) is None
    for a, b in zip(actual[count:], expected[count:], strict=True):
        assert describe(np.asarray((a == b) | np.isnan(b)), a, b) is None
