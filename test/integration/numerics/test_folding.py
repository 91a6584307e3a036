"""Each folder that the simplifier lists gives the interpreter's bits on the edge values."""

import itertools
import re

import ml_dtypes
import numpy as np
import pytest

from support import DTYPES, SOURCE, opt, run

FLOATS = ["bf16", "f16", "f32", "f64"]
INTEGERS = ["i1", "i8", "i32", "i64", "index"]
DIVISIONS = ["ceildivsi", "ceildivui", "divsi", "divui", "floordivsi", "remsi", "remui"]
ON_INTEGERS = ["addi", "andi", "maxsi", "maxui", "minsi", "minui", "muli", "ori", "subi", "xori"]
SHIFTS = ["shli", "shrsi", "shrui"]
ON_FLOATS = ["addf", "divf", "maximumf", "minimumf", "mulf", "subf"]
CMPI = ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"]
CMPF = [order + name for order in "ou" for name in ("eq", "ne", "lt", "le", "gt", "ge")]
MODES = ["", "downward", "upward", "toward_zero", "to_nearest_away"]
MAPS = ["d0 floordiv 3", "d0 ceildiv 3", "d0 mod 3", "d0 * -2 + 1"]


def width(type_):
    return 64 if type_ == "index" else int(re.sub(r"\D", "", type_))


def list_edges(type_):
    """Literals of the type."""
    if type_ in INTEGERS:
        half = 2 ** (width(type_) - 1)
        edges = [0, -1, -half, half - 1, 1, 2, -7, 2**30 + 2**22 + 1]
        return sorted({n for n in edges if -half <= n < half})
    info = ml_dtypes.finfo(DTYPES[type_])
    edges = [0, -0.0, 1, -2.5, 1 + float(info.eps), info.smallest_subnormal, info.max, -np.inf]
    bits = np.array([*edges, np.nan], DTYPES[type_]).view(f"u{width(type_) // 8}")
    return [hex(n) for n in bits]


def is_defined(name, type_, a, b):
    overflows = name.endswith("divsi") and (a, b) == (-(2 ** (width(type_) - 1)), -1)
    return name not in DIVISIONS or (b != 0 and not overflows)


def list_casts():
    for source, target in itertools.permutations(FLOATS + INTEGERS, 2):
        kinds = (source in FLOATS, target in FLOATS)
        grows = np.sign(width(target) - width(source))
        if "index" in (source, target):
            names = [] if any(kinds) else ["index_cast {}", "index_castui {}"]
        elif kinds == (True, True):
            names = [["bitcast {}"], ["extf {}"], [f"truncf {{}} {mode}" for mode in MODES]][grows]
        elif kinds == (False, False):
            names = ["extsi {}", "extui {}"] if grows > 0 else ["trunci {}"]
        else:
            names = ["fptosi {}"] if kinds[0] else ["sitofp {}", "uitofp {}"]
            names += ["bitcast {}"] * (not grows)
        for name in names:
            yield f"arith.{name} : {source} to {target}", source, target


def list_cases(family):
    """The text of an op with `{}` for each operand, the operands' type and literals, and the
    result's type."""
    if family == "casts":
        for text, source, target in list_casts():
            yield from ((text, source, [x], target) for x in list_edges(source))
        return
    pairs = list(itertools.product(list_edges(family), repeat=2))
    names = ON_FLOATS if family in FLOATS else ON_INTEGERS + DIVISIONS + SHIFTS
    comparisons = [f"cmpf {p}," for p in CMPF] if family in FLOATS else [f"cmpi {p}," for p in CMPI]
    for name, pair in itertools.product(names + comparisons, pairs):
        if is_defined(name, family, *pair):
            result = "i1" if name in comparisons else family
            yield f"arith.{name} {{}}, {{}} : {family}", family, pair, result
    if family in FLOATS:
        yield from (
            (f"arith.negf {{}} : {family}", family, [x], family) for x in list_edges(family)
        )
    if family == "i1":
        for triple in itertools.product([0, -1], repeat=3):
            yield "arith.select {}, {}, {} : i1", "i1", triple, "i1"
    if family == "index":
        for op, result, x in itertools.product(["apply", "min", "max"], MAPS, range(-4, 5)):
            results = result if op == "apply" else f"{result}, 0"
            yield f"affine.{op} affine_map<(d0) -> ({results})>({{}})", "index", [x], "index"


def write_module(cases, hidden):
    """The operands whose positions are in `hidden` come from calls, and so are not constants."""
    lines, results = [], {}
    for number, (text, type_, literals, result) in enumerate(cases):
        names = [f"%x{number}_{position}" for position in range(len(literals))]
        for position, (name, literal) in enumerate(zip(names, literals, strict=True)):
            lines.append(f"{name}{'c' * (position in hidden)} = arith.constant {literal} : {type_}")
            if position in hidden:
                lines.append(f"{name} = call @{type_}({name}c) : ({type_}) -> {type_}")
        lines.append(f"%y{number} = {text.format(*names)}")
        results.setdefault(result, []).append(f"%y{number}")
    types = [f"tensor<{len(names)}x{type_}>" for type_, names in results.items()]
    for (type_, names), tensor in zip(results.items(), types, strict=True):
        lines.append(f"%all_{type_} = tensor.from_elements {', '.join(names)} : {tensor}")
    lines.append(f"return {', '.join(f'%all_{type_}' for type_ in results)} : {', '.join(types)}")
    body = "\n".join(lines)
    return f"func.func @main() -> ({', '.join(types)}) {{\n{body}\n}}\n" + "".join(
        f"func.func private @{t}(%x: {t}) -> {t} {{ return %x : {t} }}\n" for t in FLOATS + INTEGERS
    )


@pytest.mark.parametrize("hidden", [(), (0,), (1,)], ids=["constants", "right", "left"])
@pytest.mark.parametrize("family", [*FLOATS, *INTEGERS, "casts"])
def test_folding_keeps_every_bit(family, hidden):
    cases = list(list_cases(family))
    module = write_module(cases, hidden)
    folded = opt(module, "--topos-simplify")
    if not hidden:
        assert len(re.findall(r"= (arith\.(?!constant)|affine)", folded)) < len(cases) / 2
    expected, actual = (run(text, engine="interpreter") for text in (module, folded))
    for wanted, got in zip(expected, actual, strict=True):
        if wanted.dtype in (DTYPES[name] for name in FLOATS):
            wanted, got = wanted.astype(np.float64), got.astype(np.float64)
            is_number = ~np.isnan(wanted)
            np.testing.assert_array_equal(np.signbit(got)[is_number], np.signbit(wanted)[is_number])
        np.testing.assert_array_equal(got, wanted)


def test_every_listed_folder_is_tested():
    source = (SOURCE / "lib/Simplify/Folding.cpp").read_text()
    lists = source[source.index("bool foldsAlways") : source.index("// Constants")]
    listed = {name.lower() for name in re.findall(r"(?:Affine)?([A-Z]\w+?)Op\b", lists)}
    texts = {case[0] for family in [*FLOATS, *INTEGERS, "casts"] for case in list_cases(family)}
    assert listed == {text.split()[0].split(".")[1].replace("_", "") for text in texts}
