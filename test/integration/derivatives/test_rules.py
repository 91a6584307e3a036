"""Runs every case of the rules' lit tests against finite differences, to the second order.

Comments in a case may give its `extents` (one per `?`, 3 by default), its `integers` (one JSON
value per argument that is not floating) and the `domain` of its floats.
"""

import itertools
import json
import re
from functools import partial

import numpy as np
import pytest

from support import SOURCE

from .differences import Probe, check_probes, check_to_second_order, draw_point
from .programs import Function, extents_of, is_float, run_with_stock_tools, run_with_topos


def read_cases(dialect):
    (path,) = SOURCE.glob(f"test/lit/Autodiff/Rules/*/{dialect}.mlir")
    text = path.read_text()
    return {re.search(r"// case: (\w+)", case)[1]: case for case in text.split("// -----")}


def make_probe(name, case, one_at_a_time=False):
    notes = dict(re.findall(r"^// (extents|integers|domain): (.*)", case, re.M))
    function = Function.parse(f"case.{name}", re.sub(r"//.*", "", case))
    dynamic = itertools.chain(map(int, notes.get("extents", "").split()), itertools.repeat(3))
    shapes = [
        [next(dynamic) if extent == "?" else int(extent) for extent in extents_of(kind)]
        for kind in filter(is_float, function.arguments)
    ]
    integers = json.loads(notes.get("integers", "[]"))
    domain = map(float, notes.get("domain", "-0.9 0.9").split())
    point = draw_point(function, np.random.default_rng(1), shapes, integers, tuple(domain))
    return Probe(function, point, one_at_a_time)


ENGINES = {
    "interpreter": partial(run_with_topos, engine="interpreter"),
    "jit": run_with_topos,
    "stock": run_with_stock_tools,
}

each_dialect = pytest.mark.parametrize(
    "dialect",
    [
        *("memref", "shared", "affine", "cf", "llvm", "topos", "arith", "math", "complex"),
        *("tensor", "vector", "linalg", "packing", "scf", "func"),
    ],
)


def engine_for(case):
    """An engine that shares nothing with our code generator, if one can run the case."""
    if "= topos." in case:
        return "interpreter"
    is_ours = re.search(r"no stock lowering|= (complex|vector)\.|linalg\.pack", case)
    return "jit" if is_ours else "stock"


@each_dialect
def test_first_derivatives(dialect):
    """With respect to all arguments and to each alone, which changes what a rule emits."""
    for engine, run in ENGINES.items():
        cases = [item for item in read_cases(dialect).items() if engine_for(item[1]) == engine]
        check_probes([make_probe(*item, one_at_a_time=True) for item in cases], run)


@each_dialect
def test_second_derivatives(dialect):
    """Both modes over both modes. Those of the loops are Hessian-vector products."""
    for engine, is_slow in [("jit", False), ("interpreter", True)]:
        items = read_cases(dialect).items()
        cases = [make_probe(*item) for item in items if ("slow to compile" in item[1]) == is_slow]
        check_to_second_order(cases, ENGINES[engine])
