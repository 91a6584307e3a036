"""Loops and kernels skip their guards until one would act, and still give the interpreter's bits.

The inputs are full of zeros, infinities and NaN, so that guards act on only some of the steps.
"""

import numpy as np
import pytest

from support import opt, tool

from .programs import Function, definitions, run_with_topos

LENGTH = 37
OPS = ["arith.mulf"] * 4 + ["arith.addf", "arith.subf", "arith.divf", "math.sqrt", "arith.maximumf"]
ODD_VALUES = [0, 0, -0.0, np.inf, -np.inf, np.nan, 1e30, 1e-30]
# Of a derivative of each order, the modes from the inside out.
MODES = [["vjp"], ["jvp"], ["vjp", "jvp"], ["jvp", "vjp"], ["vjp", "vjp"]]


def draw_formula(rng, kind):
    """Ops from %a and %b to %y, each of which takes the one before."""
    values, text = ["%a", "%b"], ""
    for name in [f"%v{number}" for number in range(rng.integers(8, 14))] + ["%y"]:
        op = rng.choice(OPS)
        operands = values[-1:] if op == "math.sqrt" else [values[-1], rng.choice(values)]
        text += f"{name} = {op} {', '.join(rng.permutation(operands))} : {kind}\n"
        values.append(name)
    return text


def draw_function(rng, form, kind):
    tensor = f"tensor<{LENGTH}x{kind}>"
    formula = draw_formula(rng, kind)
    if form == "kernel":
        body = f"""%r = linalg.map ins(%x, %z : {tensor}, {tensor}) outs(%x : {tensor})
            (%a: {kind}, %b: {kind}, %unused: {kind}) {{ {formula} linalg.yield %y : {kind} }}"""
    else:
        # Each entry is read from the one that an earlier trip may have written.
        body = f"""%c0 = arith.constant 0 : index
            %c1 = arith.constant 1 : index
            %c7 = arith.constant 7 : index
            %n = tensor.dim %x, %c0 : {tensor}
            %r = scf.for %i = %c0 to %n step %c1 iter_args(%t = %x) -> {tensor} {{
              %scaled = arith.muli %i, %c7 : index
              %j = arith.remui %scaled, %n : index
              %a = tensor.extract %t[%j] : {tensor}
              %b = tensor.extract %z[%i] : {tensor}
              {formula}
              %next = tensor.insert %y into %t[%i] : {tensor}
              scf.yield %next : {tensor}
            }}"""
    text = f"func.func @f(%x: {tensor}, %z: {tensor}) -> {tensor} {{ {body} return %r : {tensor} }}"
    return text.replace(f"<{LENGTH}x", "<?x") if form == "run-time loop" else text


def draw_input(rng):
    odd = rng.choice(ODD_VALUES, LENGTH)
    return np.where(rng.random(LENGTH) < rng.choice([0.1, 0.4]), odd, rng.random(LENGTH) + 0.5)


def differentiate(function, modes):
    for mode in modes:
        function = function.derivative(mode, [0, 1])
    return function


FORMS = ["kernel", "loop", "run-time loop"]


@pytest.mark.soak
@pytest.mark.filterwarnings("ignore:overflow encountered in cast")
@pytest.mark.parametrize("form", FORMS)
def test_compiled_code_gives_the_bits_of_the_interpreter(form, request):
    for seed in range(20 if request.config.getoption("--soak") else 1):
        rng, calls = np.random.default_rng([seed, FORMS.index(form)]), []
        for number, modes in enumerate(MODES):
            text = draw_function(rng, form, rng.choice(["f32", "f32", "f64", "bf16", "f16"]))
            function = differentiate(Function.parse(f"f{number}", text), modes)
            calls.append((function, [draw_input(rng) for _ in function.arguments]))
        expected = run_with_topos(calls, engine="interpreter")
        found = run_with_topos(calls, numerics="exact")
        for (function, _), ours, theirs in zip(calls, found, expected, strict=True):
            ours, theirs = np.float64(ours), np.float64(theirs)
            where = f"{function.name} of seed {seed}"
            np.testing.assert_array_equal(ours, theirs, err_msg=where)
            assert np.array_equal(np.signbit(ours[ours == 0]), np.signbit(theirs[ours == 0])), where


@pytest.mark.parametrize("form", ["kernel", "loop"])
@pytest.mark.parametrize("target", ["x86_64-linux-gnu", "aarch64-linux-gnu"])
def test_the_guards_are_deferred_for_each_target(form, target, tmp_path):
    text = draw_function(np.random.default_rng(0), form, "f32")
    function = differentiate(Function.parse("f", text), ["vjp", "jvp"])
    module = definitions([function]).replace(f"private @{function.name}(", "@model(")
    assert ".fence" in opt(module, "--topos-to-llvm")
    tool("topos-compile", "-", f"--target={target}", "-o", tmp_path / "model.o", stdin=module)
