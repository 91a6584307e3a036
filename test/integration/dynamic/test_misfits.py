"""What a topos op asks of extents that its types do not show is checked when it runs."""

import numpy as np
import pytest

from support import ToolError, run

MATRIX, INDICES = "tensor<?x?xf32>", "tensor<?xi32>"
SELECTION = "!topos.selection<?x?>"

# Each op may use %a of 2x3, %b of 4x5, %none of 0x3, the 4 indices %i, and the sizes in `SIZES`.
SIZES = {"%two": 2, "%seven": 7, "%minus": -1, "%huge": 2**62}
ONE, TWO = f"{MATRIX} -> {MATRIX}", f"{MATRIX}, {MATRIX} -> {MATRIX}"
CHOOSE = f"selection %i vocab %seven : {INDICES} -> {SELECTION}\n%z = topos."


def fail(op, engine):
    sizes = "".join(
        f"%t{name[1:]} = tensor.extract %s{name[1:]}[] : tensor<i64>\n"
        f"{name} = arith.index_cast %t{name[1:]} : i64 to index\n"
        for name in SIZES
    )
    holders = ", ".join(f"%s{name[1:]}: tensor<i64>" for name in SIZES)
    result, type_ = "%z" if "%z" in op else "%y", op.split()[-1]
    text = f"""
      func.func @main(%a: {MATRIX}, %b: {MATRIX}, %none: {MATRIX}, %i: {INDICES}, {holders})
          -> {type_} {{
        {sizes} %y = topos.{op}
        return {result} : {type_}
      }}"""
    matrices = [np.ones(shape, np.float32) for shape in [(2, 3), (4, 5), (0, 3)]]
    inputs = [*matrices, np.arange(4, dtype=np.int32), *map(np.int64, SIZES.values())]
    with pytest.raises(ToolError) as raised:
        run(text, *inputs, engine=engine, dynamic=True)
    return str(raised.value)


@pytest.mark.parametrize("engine", ["jit", "interpreter"])
@pytest.mark.parametrize(
    ("op", "message"),
    [
        (
            f"add %a, %b : {MATRIX}",
            "'add' op extent 4 does not fit: it is that of axis 0 of argument 1, and",
        ),
        (f"matmul %a, %b : {TWO}", "axis 0 of argument 1, and axis 1 of argument 0 has 3"),
        (f"concat %a, %b axis 0 : {TWO}", "axis 1 of argument 1, and axis 1 of argument 0 has 3"),
        (f"solve %a, %a : {TWO}", "axis 1 of argument 0, and axis 0 of argument 0 has 2"),
        (
            f"expect %a shape [%seven, 3] : {MATRIX} -> tensor<?x3xf32>",
            "'expect' op extent 2 does not fit: it should be 7",
        ),
        (f"reshape %a shape [%two, %seven] : {ONE}", "cannot reshape 6 elements to 14"),
        (f"reshape %none shape [%huge, %huge] : {ONE}", "has a volume that overflows"),
        (f"broadcast %a shape [%two, %two] : {ONE}", "extent 2 does not fit: it should be 1"),
        (f"broadcast_along %a axis 0 extent %minus : {MATRIX} -> tensor<?x?x?xf32>", "size: -1"),
        (f"narrow %a axis 1 start %two len %two : {ONE}", "from its start, the entries left are 1"),
        (f"narrow %a axis 1 start %minus len %two : {ONE}", "has a negative size: -1"),
        (f"pad %b axis 0 start %two full_extent %two : {ONE}", "a window of 4 does not fit"),
        (
            f"unfold %a axis 0 size 3 step 1 dilation 1 : {MATRIX} -> tensor<?x3x?xf32>",
            "an extent of 2",
        ),
        (
            f"argsort %a axis 1 count %seven : {MATRIX} -> tensor<?x?xi32>",
            "count 7 is more than the extent, 3",
        ),
        (f"{CHOOSE}gather %b, %y : {MATRIX}, {SELECTION} -> {MATRIX}", "it should be 4"),
        (
            f"{CHOOSE}scatter %a, %y : {MATRIX}, {SELECTION} -> {MATRIX}",
            "axis 0 of argument 3, and",
        ),
    ],
)
def test_the_error_names_the_op_and_the_sizes(op, message, engine):
    assert message in fail(op, engine)
