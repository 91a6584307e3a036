//===- ReductionOps.td - Ops that combine along axes -------*- tablegen -*-===//

#ifndef TOPOS_DIALECT_REDUCTIONOPS_TD
#define TOPOS_DIALECT_REDUCTIONOPS_TD

include "topos/Dialect/OpBase.td"

class Topos_AlongOp<string mnemonic, Type type> : Topos_Op<mnemonic> {
  let arguments = (ins type:$input, Topos_IntAttr:$axis);
  let results = (outs type:$result);
  let shapeRule = "rule.removeAxis(op.getAxis())";
  let assemblyFormat = Topos_Format<"$input `axis` $axis">.text;
}

def Topos_MatmulOp : Topos_Op<"matmul"> {
  let summary = "Matrix product";
  let description = [{
    Multiplies [B..., m, k] by [B..., k, n] to give [B..., m, n]. The operands
    have one element type, one rank of at least 2, and equal batch axes B.
    Products are added in ascending k.

    ```mlir
    %y = topos.matmul %a, %b : tensor<2x4xf32>, tensor<4x3xf32> -> tensor<2x3xf32>
    ```
  }];
  let arguments = (ins Topos_FloatTensor:$lhs, Topos_FloatTensor:$rhs);
  let results = (outs Topos_FloatTensor:$result);
  let assemblyFormat = Topos_Format<"operands">.text;
}

def Topos_SumOp : Topos_Op<"sum"> {
  let summary = "Sum of all elements";
  let description = [{
    Adds all elements in row-major order, starting from the first. The result
    has rank 0.

    ```mlir
    %y = topos.sum %x : tensor<2x3xf32> -> tensor<f32>
    ```
  }];
  let arguments = (ins Topos_NumberTensor:$input);
  let results = (outs Topos_NumberTensor:$result);
  let assemblyFormat = Topos_Format<"$input">.text;
  let hasFolder = 1;
}

def Topos_SumAlongOp : Topos_AlongOp<"sum_along", Topos_NumberTensor> {
  let summary = "Sum along an axis";
  let description = [{
    Adds the elements along `axis` in ascending order, starting from the first,
    and removes that axis.

    ```mlir
    %y = topos.sum_along %x axis 1 : tensor<2x3xf32> -> tensor<2xf32>
    ```
  }];
}

def Topos_MaxAlongOp : Topos_AlongOp<"max_along", Topos_NumberTensor> {
  let summary = "Maximum along an axis";
  let description = [{
    The `topos.maximum` of the elements along `axis`, which is removed. NaN
    propagates. Ties share the gradient equally. Integers are signed. An empty
    axis gives the least value of the type.

    ```mlir
    %y = topos.max_along %x axis 1 : tensor<2x3xf32> -> tensor<2xf32>
    ```
  }];
}

def Topos_ArgmaxAlongOp : Topos_Op<"argmax_along"> {
  let summary = "Position of the maximum along an axis";
  let description = [{
    The index of the earliest maximum along `axis`, which is removed. As in
    NumPy, a NaN is greater than any number, and -0 equals +0. Integers are
    signed. The result's element type must be able to hold every index. An empty
    axis gives -1.

    ```mlir
    %y = topos.argmax_along %x axis 1 : tensor<2x3xf32> -> tensor<2xi32>
    ```
  }];
  let arguments = (ins Topos_NumberTensor:$input, Topos_IntAttr:$axis,
                       TypeAttr:$element_type);
  let results = (outs Topos_IndexTensor:$result);
  let assemblyFormat = Topos_TypedResultFormat<"$input `axis` $axis">.text;
}

def Topos_LogSoftmaxOp : Topos_AlongOp<"log_softmax", Topos_FloatTensor> {
  let summary = "Logarithm of the softmax along an axis";
  let description = [{
    `(x - m) - ln(sum(exp(x - m)))`, where the maximum m and the sum are taken
    along `axis`. The shape stays.

    ```mlir
    %y = topos.log_softmax %x axis 1 : tensor<2x3xf32>
    ```
  }];
  let shapeRule = "rule.keepAxis(op.getAxis())";
  let assemblyFormat = Topos_SharedTypeFormat<"$input `axis` $axis">.text;
}

def Topos_LogsumexpOp : Topos_AlongOp<"logsumexp", Topos_FloatTensor> {
  let summary = "Logarithm of a sum of exponentials along an axis";
  let description = [{
    `m + ln(sum(exp(x - m)))` along `axis`, which is removed. m is the maximum
    along the axis, or 0 where that is not finite.

    ```mlir
    %y = topos.logsumexp %x axis 1 : tensor<2x3xf32> -> tensor<2xf32>
    ```
  }];
}

#endif // TOPOS_DIALECT_REDUCTIONOPS_TD
