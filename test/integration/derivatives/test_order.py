"""The order in which cotangents add up is a promise, so gradients are compared bit for bit."""

import numpy as np
import pytest

import support

LANES = 3
TYPE = f"tensor<{LANES}xf32>"
INPUTS = 3


def draw_graph(rng):
    """Ops as (kind, operand positions), with heavy reuse, and the position of the output."""
    ops = []
    for count in range(INPUTS, INPUTS + rng.integers(10, 60)):
        kind = rng.choice(["add", "sub", "mul", "neg"], p=[0.35, 0.3, 0.25, 0.1])
        operands = [
            int(
                rng.integers(max(0, count - 4), count)
                if rng.random() < 0.6
                else rng.integers(count)
            )
            for _ in range(1 if kind == "neg" else 2)
        ]
        ops.append((str(kind), operands))
    return ops, INPUTS + len(ops) - 1 - int(rng.integers(4))


def sweep(ops, output, inputs):
    """The gradients by a plain f32 sweep: newest op first, and held total first."""
    values = list(inputs)
    functions = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "neg": np.negative}
    for kind, operands in ops:
        values.append(functions[kind](*(values[at] for at in operands)))

    totals = {output: np.ones(LANES, np.float32)}
    for position, (kind, operands) in reversed(list(enumerate(ops, INPUTS))):
        if (g := totals.get(position)) is None:
            continue
        a, b = values[operands[0]], values[operands[-1]]
        parts = {"add": [g, g], "sub": [g, -g], "mul": [g * b, g * a], "neg": [-g]}[kind]
        for at, part in zip(operands, parts, strict=True):
            totals[at] = totals[at] + part if at in totals else part
    return [totals.get(at, np.zeros(LANES, np.float32)) for at in range(INPUTS)]


def draw_finite_graph(rng, inputs):
    """An overflow would hide the order of a sum."""
    while True:
        graph = draw_graph(rng)
        with np.errstate(all="ignore"):
            if np.isfinite(sweep(*graph, inputs)).all():
                return graph


def write_function(name, ops, output, dialect):
    """Every fifth op goes through a call, which must make no difference."""
    lines = []
    for position, (kind, operands) in enumerate(ops, INPUTS):
        uses = ", ".join(f"%v{at}" for at in operands)
        types = ", ".join([TYPE] * len(operands))
        lines.append(
            f"%v{position} = func.call @{kind}({uses}) : ({types}) -> {TYPE}"
            if position % 5 == 0
            else f"%v{position} = {op_name(dialect, kind)} {uses} : {TYPE}"
        )
    arguments = ", ".join(f"%v{at}: {TYPE}" for at in range(INPUTS))
    body = "\n".join([*lines, f"return %v{output} : {TYPE}"])
    return f"func.func private @{name}({arguments}) -> {TYPE} {{\n{body}\n}}\n"


def op_name(dialect, kind):
    return f"topos.{kind}" if dialect == "topos" else f"arith.{kind}f"


def write_module(graphs, dialect):
    module = ""
    for kind in ("add", "sub", "mul", "neg"):
        operands = ["%a"] if kind == "neg" else ["%a", "%b"]
        module += f"""
            func.func private @{kind}({", ".join(f"{v}: {TYPE}" for v in operands)}) -> {TYPE} {{
              %y = {op_name(dialect, kind)} {", ".join(operands)} : {TYPE}
              return %y : {TYPE}
            }}"""
    four = ", ".join([TYPE] * 4)
    requests, returned = "", []
    for index, graph in enumerate(graphs):
        module += write_function(f"f{index}", *graph, dialect)
        requests += f"""%r{index}:4 = topos.vjp @f{index}(%a, %b, %c) wrt [0, 1, 2] seeds(%one)
            : ({four}) -> ({four})\n"""
        returned += [f"%r{index}#{at + 1}" for at in range(INPUTS)]
    types = ", ".join([TYPE] * len(returned))
    return f"""{module}
        func.func @main(%a: {TYPE}, %b: {TYPE}, %c: {TYPE}) -> ({types}) {{
          %one = topos.leaf dense<1.0> : {TYPE}
          {requests}
          return {", ".join(returned)} : {types}
        }}"""


@pytest.mark.soak
@pytest.mark.parametrize("dialect", ["topos", "arith"])
@pytest.mark.parametrize(
    ("engine", "numerics"), [("interpreter", "exact"), ("jit", "exact"), ("jit", "fast")]
)
def test_random_graphs_match_a_plain_sweep(dialect, engine, numerics, request):
    for seed in range(20 if request.config.getoption("--soak") else 1):
        rng = np.random.default_rng(seed)
        inputs = rng.uniform(-1, 1, (INPUTS, LANES)).astype(np.float32)
        graphs = [draw_finite_graph(rng, inputs) for _ in range(40)]
        module = write_module(graphs, dialect)
        found = np.array(support.run(module, *inputs, engine=engine, numerics=numerics))
        expected = np.array([gradient for graph in graphs for gradient in sweep(*graph, inputs)])
        np.testing.assert_array_equal(found.view(np.uint32), expected.view(np.uint32))
