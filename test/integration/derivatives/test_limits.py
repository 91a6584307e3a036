"""Programs that are long, deep or explosive."""

import numpy as np
import pytest

import support


def function(name, body, result):
    return f"func.func {name}(%v0: f32) -> f32 {{\n{body}\nreturn {result} : f32\n}}\n"


def call(result, callee, operand):
    return f"{result} = func.call @{callee}({operand}) : (f32) -> f32\n"


def gradient(module):
    expanded = support.opt(module, "--topos-autodiff=func=f", "--symbol-dce")
    return support.run(expanded, np.float32(1), entry="f_grad", engine="interpreter")[1]


def test_chain_of_100000_ops():
    body = "\n".join(f"%v{at + 1} = arith.addf %v{at}, %v0 : f32" for at in range(100_000))
    assert gradient(function("@f", body, "%v100000")) == 100_001


def test_calls_10000_deep():
    module = function("@f", call("%y", "g10000", "%v0"), "%y") + function("private @g0", "", "%v0")
    for depth in range(10_000):
        body = call("%a", f"g{depth}", "%v0") + "%y = arith.addf %a, %v0 : f32"
        module += function(f"private @g{depth + 1}", body, "%y")
    expanded = support.opt(module, "--topos-autodiff=func=f")
    derivative = expanded[expanded.index("@f_grad") : expanded.index("private @g0")]
    assert "call" not in derivative
    assert derivative.count("arith.addf") == 2 * 10_000


@pytest.mark.parametrize("flag", ["--topos-autodiff=func=f", "--topos-inline-calls"])
def test_call_graph_that_doubles_60_times_is_refused(flag):
    module = function("@f", call("%y", "g60", "%v0"), "%y") + function("private @g0", "", "%v0")
    for depth in range(60):
        body = call("%a", f"g{depth}", "%v0") + call("%y", f"g{depth}", "%a")
        module += function(f"private @g{depth + 1}", body, "%y")
    with pytest.raises(support.ToolError, match="past the limit of 5000000 ops"):
        support.opt(module, flag)
