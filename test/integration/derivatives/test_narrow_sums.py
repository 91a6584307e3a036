"""The sums that rules introduce add 16-bit floats in f32. In bf16 they would stall at 256."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import support

from .programs import Function, run_with_topos

N = 4096
ONE, MANY = "tensor<1xbf16>", f"tensor<{N}xbf16>"
COUNTERS = f"""%c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %n = arith.constant {N} : index
    %start = arith.constant dense<0.0> : {MANY}"""
PUT = f"%next = tensor.insert_slice %part into %held[%i] [1] [1] : {ONE} into {MANY}"


def loop(part, mark=""):
    return f"""%y = scf.for %i = %c0 to %n step %c1 iter_args(%held = %start) -> {MANY} {{
          {part}
          {PUT}
          scf.yield %next : {MANY}
        }} {mark}"""


SLICE = f"%part = tensor.extract_slice %x[%c0] [1] [1] : {ONE} to {ONE}"
ENTRY = f"%entry = tensor.extract %x[%c0] : {ONE}"


def open_loop(mark):
    """It hands `%x` on unchanged, and counts in a float."""
    kinds = f"index, f32, {MANY}, {ONE}"
    return f"""%first = arith.constant 0.0 : f32
        %one = arith.constant 1.0 : f32
        %end = arith.constant {N}.0 : f32
        %count, %time, %y, %same = scf.while (%i = %c0, %t = %first, %held = %start, %part = %x)
            : ({kinds}) -> ({kinds}) {{
          %go = arith.cmpf olt, %t, %end : f32
          scf.condition(%go) %i, %t, %held, %part : {kinds}
        }} do {{
        ^bb0(%i: index, %t: f32, %held: {MANY}, %part: {ONE}):
          {PUT}
          %j = arith.addi %i, %c1 : index
          %later = arith.addf %t, %one : f32
          scf.yield %j, %later, %next, %part : {kinds}
        }} attributes {{{mark}}}"""


# Each copies the one entry of %x to all of %y.
COPIES = {
    "splat": f"{ENTRY}\n%y = tensor.splat %entry : {MANY}",
    "fill": f"{ENTRY}\n%y = linalg.fill ins(%entry : bf16) outs(%start : {MANY}) -> {MANY}",
    "stride": f"%y = tensor.extract_slice %x[0] [{N}] [0] : {ONE} to {MANY}",
    "gather": f"""%indices = arith.constant dense<0> : tensor<{N}x1xi32>
        %y = tensor.gather %x[%indices] gather_dims([0]) : ({ONE}, tensor<{N}x1xi32>) -> {MANY}""",
    "whole": loop(f"%part = math.absf %x : {ONE}"),
    "slice": loop(SLICE),
    "checkpoint": loop(SLICE, "{topos.checkpoint}"),
    "window": loop(f"%part = topos.narrow_at %x, %c0 axis 0 len 1 : {ONE}, index -> {ONE}"),
    "carried": f"""%y, %same = scf.for %i = %c0 to %n step %c1 iter_args(%held = %start, %part = %x)
            -> ({MANY}, {ONE}) {{
          {PUT}
          scf.yield %next, %part : {MANY}, {ONE}
        }}""",
    "logarithmic": loop(SLICE, '{topos.checkpoint = "log"}'),
    "open_loop": open_loop(""),
    "open_checkpoint": open_loop("topos.checkpoint"),
}


def define(name, argument, result, body):
    text = f"func.func @f(%x: {argument}) -> {result} {{\n{body}\nreturn %y : {result}\n}}"
    return Function.parse(name, text)


@pytest.mark.parametrize("name", COPIES)
def test_cotangents_of_copies(name):
    function = define(name, ONE, MANY, f"{COUNTERS}\n{COPIES[name]}")
    calls = [(function, [[3]]), (function.derivative("vjp"), [[3], np.ones(N)])]
    [y], [gradient] = run_with_topos(calls, numerics="exact")
    assert_array_equal(y, 3)
    assert gradient.dtype == support.bfloat16
    assert gradient.tolist() == [N]


SUMS = {
    "sum": (
        "tensor<bf16>",
        f"""%zero = arith.constant dense<0.0> : tensor<bf16>
        %y = linalg.reduce {{arith.addf}} ins(%x : {MANY}) outs(%zero : tensor<bf16>)
            dimensions = [0]""",
        N,
    ),
    "ties": (
        "tensor<bf16>",
        f"""%low = arith.constant dense<0xFF80> : tensor<bf16>
        %y = linalg.reduce {{arith.maximumf}} ins(%x : {MANY}) outs(%low : tensor<bf16>)
            dimensions = [0]""",
        1,
    ),
    "softmax": (
        MANY,
        f"%y = linalg.softmax dimension(0) ins(%x : {MANY}) outs(%x : {MANY}) -> {MANY}",
        0,
    ),
}


@pytest.mark.parametrize("name", SUMS)
def test_tangents_of_sums(name):
    result, body, expected = SUMS[name]
    slope = define(name, MANY, result, body).derivative("jvp")
    [[found]] = run_with_topos([(slope, [np.zeros(N), np.ones(N)])], numerics="exact")
    assert_array_equal(found, expected)


def test_more_ties_than_f16_can_count():
    count = 2**17
    line = f"tensor<{count}xf16>"
    body = f"%y = topos.max_along %x axis 0 : {line} -> tensor<f16>"
    function = define("ties", line, "tensor<f16>", body)
    x = np.zeros(count)
    calls = [(function.derivative("vjp"), [x, 1024]), (function.derivative("jvp"), [x, x + 1])]
    [gradient], [slope] = run_with_topos(calls)
    assert_array_equal(gradient, 1024 / count)
    assert slope == 1
