//===- OrderOps.td - Sorting, and running totals -----------*- tablegen -*-===//

#ifndef TOPOS_DIALECT_ORDEROPS_TD
#define TOPOS_DIALECT_ORDEROPS_TD

include "topos/Dialect/OpBase.td"

def Topos_ArgsortOp : Topos_Op<"argsort", [Pure, Topos_Sized]> {
  let summary = "Positions of the least entries along an axis, in order";
  let description = [{
    The first `count` of the indices that sort each line along `axis`. Equal
    entries keep their order, also if it is `descending`. As in NumPy, a NaN is
    greater than any number, and -0 equals +0. Integers are signed. To sort the
    values, or to take the largest few, gather by these indices.

    ```mlir
    %y = topos.argsort %x axis 1 count 2 {descending = true}
        : tensor<2x3xf32> -> tensor<2x2xi32>
    ```
  }];
  let arguments = !con((ins Topos_NumberTensor:$input, Topos_IntAttr:$axis,
                            Topos_IntAttr:$count, Topos_Flag:$descending),
                       Topos_Sizes);
  let builders = Topos_StaticBuilders<(ins
      "::mlir::Value":$input, "int64_t":$axis, "int64_t":$count,
      CArg<"bool", "false">:$descending)>.all;
  let results = (outs TensorOf<[I32]>:$result);
  let assemblyFormat = Topos_Format<
      "$input `axis` $axis `count` custom<Size>($sizes, $count)",
      "type($input)">.text;
}

def Topos_CumsumOp : Topos_Op<"cumsum"> {
  let summary = "Running sum along an axis";
  let description = [{
    y[0] is x[0], and y[i] is `y[i - 1] + x[i]`. With `reverse`, it runs from the
    last entry to the first. The running sum of 16-bit floats is an f32.

    ```mlir
    %y = topos.cumsum %x axis 1 : tensor<2x3xf32>
    ```
  }];
  let arguments = (ins Topos_NumberTensor:$input, Topos_IntAttr:$axis,
                       Topos_Flag:$reverse);
  let results = (outs Topos_NumberTensor:$result);
  let shapeRule = "rule.keepAxis(op.getAxis())";
  let assemblyFormat = Topos_SharedTypeFormat<"$input `axis` $axis">.text;
}

def Topos_RecurrenceOp : Topos_Op<"recurrence"> {
  let summary = "Linear recurrence along an axis";
  let description = [{
    Like `topos.cumsum`, but y[i] is `factors[i] * y[i - 1] + terms[i]`, so the
    first factor is not used. A running product is one of these, and so is the
    derivative of each, with no division.

    ```mlir
    %y = topos.recurrence %factors, %terms axis 1 : tensor<2x3xf32>
    ```
  }];
  let arguments = (ins Topos_NumberTensor:$factors, Topos_NumberTensor:$terms,
                       Topos_IntAttr:$axis, Topos_Flag:$reverse);
  let results = (outs Topos_NumberTensor:$result);
  let assemblyFormat = Topos_SharedTypeFormat<"$factors `,` $terms `axis` $axis",
                                              ["factors", "terms"]>.text;
}

#endif // TOPOS_DIALECT_ORDEROPS_TD
