"""Random nests of loops, branches and checkpoints, whose regions use any value in scope."""

import itertools
from functools import partial

import numpy as np
import pytest

from .differences import Probe, check_probes, check_to_second_order, draw_point
from .programs import Function, run_with_topos

SCALAR, INDEX = "f64", "index"
CONSTANTS = "\n".join(
    [*(f"%c{n} = arith.constant {n} : index" for n in range(4)), "%low = arith.constant -0.5 : f64"]
)
MARKS = ["{}", "{}", "{}", "{topos.checkpoint}", '{topos.checkpoint = "log"}']


class Generator:
    """A scope is a list of (value, type), to which each `add_` method appends its results."""

    def __init__(self, seed, with_linalg):
        self.rng = np.random.default_rng(seed)
        self.row = self.choose(["tensor<3xf64>", "tensor<?xf64>"])
        self.numbers = itertools.count()
        self.functions = []
        self.simple = [self.add_arithmetic] * 3 + [self.add_extract, self.add_insert]
        self.simple += [self.add_generic] * with_linalg

    def choose(self, choices):
        return choices[self.rng.integers(len(choices))]

    def pick(self, scope, kind):
        """Any value of type `kind`, but more often a recent one."""
        values = [value for value, own in scope if own == kind]
        return self.choose(values[-2:] if self.rng.random() < 0.6 else values)

    def define(self, scope, *kinds):
        values = [f"%v{next(self.numbers)}" for _ in kinds]
        scope += zip(values, kinds, strict=True)
        return values

    def draw_kinds(self):
        return [self.choose([SCALAR, self.row]) for _ in range(self.rng.integers(1, 4))]

    def add_arithmetic(self, scope):
        kind = self.choose([SCALAR, self.row])
        a, b = self.pick(scope, kind), self.pick(scope, kind)
        mixed, bounded = self.define(scope, kind, kind)
        scope.remove((mixed, kind))
        return f"""{mixed} = arith.{self.choose(["addf", "mulf", "subf"])} {a}, {b} : {kind}
            {bounded} = math.{self.choose(["sin", "tanh", "cos"])} {mixed} : {kind}"""

    def draw_position(self, scope):
        [position] = self.define([], INDEX)
        return position, f"{position} = arith.remui {self.pick(scope, INDEX)}, %c3 : index\n"

    def add_extract(self, scope):
        (at, text), row = self.draw_position(scope), self.pick(scope, self.row)
        return f"{text}{self.define(scope, SCALAR)[0]} = tensor.extract {row}[{at}] : {self.row}"

    def add_insert(self, scope):
        at, text = self.draw_position(scope)
        insert = f"tensor.insert {self.pick(scope, SCALAR)} into {self.pick(scope, self.row)}[{at}]"
        return f"{text}{self.define(scope, self.row)[0]} = {insert} : {self.row}"

    def add_generic(self, scope):
        row, inner = self.pick(scope, self.row), list(scope)
        unused, entry = self.define([], SCALAR)[0], self.define(inner, SCALAR)[0]
        body = "\n".join(add(inner) for add in (self.add_extract, self.add_arithmetic))
        return f"""{self.define(scope, self.row)[0]} = linalg.map ins({row} : {self.row})
            outs({row} : {self.row}) ({entry}: f64, {unused}: f64) {{
              {body}
              linalg.yield {self.pick(inner, SCALAR)} : f64
            }}"""

    def draw_ops(self, scope, depth):
        nested = [partial(add, depth=depth - 1) for add in self.draw_nested()] if depth else []
        count = self.rng.integers(1, 5)
        return "\n".join(self.choose(self.simple + nested)(scope) for _ in range(count))

    def draw_operands(self, scope, kinds, *leading):
        """`leading` are the types of the operands that the caller writes before these."""
        values = ", ".join(self.pick(scope, kind) for kind in kinds)
        return f"{values} : {', '.join([*leading, *kinds])}"

    def draw_body(self, scope, depth, kinds, terminator):
        scope = list(scope)
        return f"{self.draw_ops(scope, depth)}\n{terminator} {self.draw_operands(scope, kinds)}"

    def add_for(self, scope, depth):
        kinds, inner = self.draw_kinds(), list(scope)
        variable, *carried = self.define(inner, INDEX, *kinds)
        pairs = zip(carried, kinds, strict=True)
        inits = ", ".join(f"{value} = {self.pick(scope, kind)}" for value, kind in pairs)
        bounds = f"{self.choose(['%c0', '%c0', '%c1'])} to {self.pick(scope, INDEX)}"
        return f"""{", ".join(self.define(scope, *kinds))} = scf.for {variable} = {bounds}
            step {self.choose(["%c1", "%c1", "%c2"])} iter_args({inits}) -> ({", ".join(kinds)}) {{
              {self.draw_body(inner, depth, kinds, "scf.yield")}
            }} {self.choose(MARKS)}"""

    def add_while(self, scope, depth):
        """It ends after a few trips, or once a float that it computes is low."""
        taken, passed, first, second = (
            self.draw_kinds(),
            self.draw_kinds(),
            list(scope),
            list(scope),
        )
        count, *carried = self.define(first, INDEX, *taken)
        pairs = zip(carried, taken, strict=True)
        inits = ", ".join(f"{value} = {self.pick(scope, kind)}" for value, kind in pairs)
        entries = self.define(second, INDEX, *passed)
        pairs = zip(entries, [INDEX, *passed], strict=True)
        arguments = ", ".join(f"{value}: {kind}" for value, kind in pairs)
        early, high, both, following = self.define([], "i1", "i1", "i1", INDEX)
        before = f"""{self.draw_ops(first, depth)}
            {early} = arith.cmpi ult, {count}, {self.pick(scope, INDEX)} : index
            {high} = arith.cmpf ogt, {self.pick(first, SCALAR)}, %low : f64
            {both} = arith.andi {early}, {high} : i1
            scf.condition({both}) {count}, {self.draw_operands(first, passed, INDEX)}"""
        after = f"""{self.draw_ops(second, depth)}
            {following} = arith.addi {entries[0]}, %c1 : index
            scf.yield {following}, {self.draw_operands(second, taken, INDEX)}"""
        return f"""{", ".join(self.define(scope, INDEX, *passed))}
            = scf.while ({count} = %c0, {inits})
            : (index, {", ".join(taken)}) -> (index, {", ".join(passed)}) {{
              {before}
            }} do {{
            ^bb0({arguments}):
              {after}
            }} attributes {self.choose(MARKS)}"""

    def add_forall(self, scope, depth):
        inner, start = list(scope), self.pick(scope, self.row)
        [at], [shared, part] = self.define(inner, INDEX), self.define([], self.row, self.row)
        body = f"""{self.draw_ops(inner, depth)}
            {part} = tensor.from_elements {self.pick(inner, SCALAR)} : tensor<1xf64>"""
        return f"""{self.define(scope, self.row)[0]} = scf.forall ({at}) = (0) to (3)
            step ({self.choose([1, 2])}) shared_outs({shared} = {start}) -> {self.row} {{
              {body}
              scf.forall.in_parallel {{
                tensor.parallel_insert_slice {part} into {shared}[{at}] [1] [1]
                    : tensor<1xf64> into {self.row}
              }}
            }}"""

    def add_parallel(self, scope, depth):
        inner, start, end = list(scope), self.pick(scope, SCALAR), self.pick(scope, INDEX)
        [at], [a, b, c] = self.define(inner, INDEX), self.define([], *[SCALAR] * 3)
        body = self.draw_ops(inner, depth)
        return f"""{self.define(scope, SCALAR)[0]} = scf.parallel ({at}) = (%c0) to ({end})
            step (%c1) init ({start}) -> f64 {{
              {body}
              scf.reduce({self.pick(inner, SCALAR)} : f64) {{
              ^bb0({a}: f64, {b}: f64):
                {c} = arith.{self.choose(["addf", "mulf"])} {a}, {b} : f64
                scf.reduce.return {c} : f64
              }}
            }}"""

    def add_switch(self, scope, depth):
        kinds, key = self.draw_kinds(), self.pick(scope, INDEX)
        regions = "\n".join(
            f"{label} {{\n{self.draw_body(scope, depth, kinds, 'scf.yield')}\n}}"
            for label in ("case 2", "case 0", "default")
        )
        results = ", ".join(self.define(scope, *kinds))
        return f"{results} = scf.index_switch {key} -> {', '.join(kinds)}\n{regions}"

    def add_if(self, scope, depth):
        kinds, [condition] = self.draw_kinds(), self.define([], "i1")
        test = f"{condition} = arith.cmpi ult, {self.pick(scope, INDEX)}, %c2 : index"
        first, second = (self.draw_body(scope, depth, kinds, "scf.yield") for _ in range(2))
        return f"""{test}
            {", ".join(self.define(scope, *kinds))} = scf.if {condition} -> ({", ".join(kinds)}) {{
              {first}
            }} else {{
              {second}
            }}"""

    def add_call(self, scope, depth):
        name, kinds = f"g{next(self.numbers)}", self.draw_kinds()
        self.add_function(name, depth, kinds)
        arguments = ", ".join(self.pick(scope, kind) for kind in self.argument_kinds)
        return f"""{", ".join(self.define(scope, *kinds))} = func.call @{name}({arguments})
            {self.choose(["", "{topos.checkpoint}", "{topos.checkpoint}"])}
            : ({", ".join(self.argument_kinds)}) -> ({", ".join(kinds)})"""

    def add_function(self, name, depth, kinds):
        scope = [("%c2", INDEX), ("%c3", INDEX)]
        pairs = zip(self.define(scope, *self.argument_kinds), self.argument_kinds, strict=True)
        arguments = ", ".join(f"{value}: {kind}" for value, kind in pairs)
        self.functions.append(f"""func.func @{name}({arguments}) -> ({", ".join(kinds)}) {{
              {CONSTANTS}
              {self.draw_body(scope, depth, kinds, "return")}
            }}""")

    def draw_nested(self):
        rare = self.choose([self.add_forall, self.add_parallel, self.add_switch])
        return [self.add_for, self.add_for, self.add_while, self.add_if, self.add_call, rare]

    @property
    def argument_kinds(self):
        return [SCALAR, SCALAR, self.row, self.row, INDEX]

    def make_probe(self, name):
        self.add_function("f", 3, [SCALAR, self.row, SCALAR, self.row])
        function = Function.parse(name, "\n".join(self.functions))
        return Probe(function, draw_point(function, self.rng, [[], [], [3], [3]], [4]))


@pytest.mark.soak
@pytest.mark.parametrize(
    ("check", "engine", "count", "start"),
    [
        (check_probes, "interpreter", 60, 0),
        (check_to_second_order, "interpreter", 15, 10_000),
        (check_probes, "jit", 10, 20_000),
    ],
    ids=["first_order", "second_order", "compiled"],
)
def test_random_programs(check, engine, count, start, request):
    for batch in range(25 if request.config.getoption("--soak") else 1):
        seeds = range(start + batch * count, start + (batch + 1) * count)
        probes = [Generator(seed, engine == "jit").make_probe(f"seed{seed}") for seed in seeds]
        check(probes, partial(run_with_topos, engine=engine))
