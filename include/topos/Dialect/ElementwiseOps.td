//===- ElementwiseOps.td - Ops on each element apart -------*- tablegen -*-===//

#ifndef TOPOS_DIALECT_ELEMENTWISEOPS_TD
#define TOPOS_DIALECT_ELEMENTWISEOPS_TD

include "topos/Dialect/OpBase.td"

def Topos_MapKind : Topos_Enum<"MapKind", "function of one float", [
  I32EnumAttrCase<"Exp", 0, "exp">,
  I32EnumAttrCase<"Ln", 1, "ln">,
  I32EnumAttrCase<"Sqrt", 2, "sqrt">,
  I32EnumAttrCase<"Tanh", 3, "tanh">,
  I32EnumAttrCase<"Sin", 4, "sin">,
  I32EnumAttrCase<"Cos", 5, "cos">,
  I32EnumAttrCase<"Log1p", 6, "log1p">,
  I32EnumAttrCase<"Expm1", 7, "expm1">,
  I32EnumAttrCase<"Erf", 8, "erf">,
  I32EnumAttrCase<"ErfDerivative", 9, "erf_derivative">
]>;

def Topos_Predicate : Topos_Enum<"Predicate", "comparison", [
  I32EnumAttrCase<"Eq", 0, "eq">,
  I32EnumAttrCase<"Ne", 1, "ne">,
  I32EnumAttrCase<"Lt", 2, "lt">,
  I32EnumAttrCase<"Le", 3, "le">,
  I32EnumAttrCase<"Gt", 4, "gt">,
  I32EnumAttrCase<"Ge", 5, "ge">
]>;

class Topos_ElementwiseOp<string mnemonic, list<Trait> traits = []>
    : Topos_Op<mnemonic, traits # [Pure, Topos_Elementwise]>;

class Topos_UnaryOp<string mnemonic, Type type>
    : Topos_ElementwiseOp<mnemonic> {
  let arguments = (ins type:$input);
  let results = (outs type:$result);
  let shapeRule = "rule.getShape(0)";
  let assemblyFormat = Topos_SharedTypeFormat<"$input">.text;
}

class Topos_BinaryOp<string mnemonic, Type type, list<Trait> traits = []>
    : Topos_ElementwiseOp<mnemonic, traits> {
  let arguments = (ins type:$lhs, type:$rhs);
  let results = (outs type:$result);
  let shapeRule = "rule.getSharedShape(0, 1)";
  let assemblyFormat =
      Topos_SharedTypeFormat<"$lhs `,` $rhs", ["lhs", "rhs"]>.text;
}

def Topos_AddOp : Topos_BinaryOp<"add", Topos_NumberTensor, [Commutative]> {
  let summary = "Elementwise sum";
  let description = [{
    `lhs + rhs`. Integers wrap. The operands have one shape and one element
    type.

    ```mlir
    %y = topos.add %a, %b : tensor<2x3xf32>
    ```
  }];
  let hasFolder = 1;
}

def Topos_SubOp : Topos_BinaryOp<"sub", Topos_NumberTensor> {
  let summary = "Elementwise difference";
  let description = [{
    `lhs - rhs`. Integers wrap. The operands have one shape and one element
    type.

    ```mlir
    %y = topos.sub %a, %b : tensor<2x3xf32>
    ```
  }];
  let hasFolder = 1;
}

def Topos_MulOp : Topos_BinaryOp<"mul", Topos_NumberTensor, [Commutative]> {
  let summary = "Elementwise product";
  let description = [{
    `lhs * rhs`. Integers wrap. The product is rounded: it is never fused with
    an add that follows. The operands have one shape and one element type.

    ```mlir
    %y = topos.mul %a, %b : tensor<2x3xf32>
    ```
  }];
  let hasFolder = 1;
}

def Topos_DivOp : Topos_BinaryOp<"div", Topos_FloatTensor> {
  let summary = "Elementwise quotient";
  let description = [{
    `lhs / rhs`, correctly rounded. The operands have one shape and one element
    type.

    ```mlir
    %y = topos.div %a, %b : tensor<2x3xf32>
    ```
  }];
  let hasFolder = 1;
}

def Topos_PowfOp : Topos_BinaryOp<"powf", Topos_FloatTensor> {
  let summary = "Elementwise power";
  let description = [{
    `lhs` to the power `rhs`, as C's `pow`: a negative base needs a whole
    exponent, and anything to the power 0 is 1. The operands have one shape and
    one element type.

    ```mlir
    %y = topos.powf %a, %b : tensor<2x3xf32>
    ```
  }];
}

def Topos_MaximumOp : Topos_BinaryOp<"maximum", Topos_FloatTensor> {
  let summary = "Elementwise maximum";
  let description = [{
    The maximum of IEEE 754-2019: NaN if either operand is, and -0 is less than
    +0. The whole gradient goes to `lhs` where `lhs >= rhs`, and to `rhs`
    elsewhere, so the op is not commutative. The operands have one shape and one
    element type.

    ```mlir
    %y = topos.maximum %a, %b : tensor<2x3xf32>
    ```
  }];
}

def Topos_StepOp : Topos_BinaryOp<"step", Topos_FloatTensor> {
  let summary = "Elementwise threshold";
  let description = [{
    1 where `lhs >= rhs`, and 0 elsewhere, as where either is NaN. No gradient
    flows through it. The operands have one shape and one element type.

    ```mlir
    %y = topos.step %a, %b : tensor<2x3xf32>
    ```
  }];
}

def Topos_NegOp : Topos_UnaryOp<"neg", Topos_NumberTensor> {
  let summary = "Elementwise negation";
  let description = [{
    `-input`. A float's sign flips, even that of 0. Integers wrap.

    ```mlir
    %y = topos.neg %x : tensor<2x3xf32>
    ```
  }];
  let hasFolder = 1;
}

def Topos_MapOp : Topos_UnaryOp<"map", Topos_FloatTensor> {
  let summary = "A function of each element";
  let description = [{
    Applies the function that `kind` names.

    | Kind | Value |
    |---|---|
    | `exp`, `sqrt`, `tanh`, `sin`, `cos`, `erf` | as in C |
    | `ln` | the natural logarithm |
    | `log1p`, `expm1` | ln(1 + x) and exp(x) - 1, accurate near 0 |
    | `erf_derivative` | (2 / sqrt(pi)) * exp(-(x * x)) |

    ```mlir
    %y = topos.map exp %x : tensor<2x3xf32>
    ```
  }];
  let arguments = (ins Topos_MapKind:$kind, Topos_FloatTensor:$input);
  let assemblyFormat = Topos_SharedTypeFormat<"$kind $input">.text;
}

def Topos_CompareOp : Topos_ElementwiseOp<"compare"> {
  let summary = "Elementwise comparison";
  let description = [{
    Whether `predicate` holds between the operands, which have one shape and one
    element type. It is one of `eq`, `ne`, `lt`, `le`, `gt` and `ge`. Where
    either operand is NaN, only `ne` holds.

    ```mlir
    %y = topos.compare lt %a, %b : tensor<3xf32>, tensor<3xf32> -> tensor<3xi1>
    ```
  }];
  let arguments = (ins Topos_Predicate:$predicate, Topos_AnyTensor:$lhs,
                       Topos_AnyTensor:$rhs);
  let results = (outs Topos_BoolTensor:$result);
  let assemblyFormat = Topos_Format<"$predicate operands">.text;
}

def Topos_WhereOp : Topos_ElementwiseOp<"where"> {
  let summary = "Elementwise choice";
  let description = [{
    `on_true` where `mask` is not 0, and `on_false` elsewhere. All three have
    one shape. The mask has any element type; a NaN in it is not 0. What is not
    chosen, even a NaN, has no effect on the value or the gradient.

    ```mlir
    %y = topos.where %mask, %a, %b
        : (tensor<3xi1>, tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
    ```
  }];
  let arguments = (ins Topos_AnyTensor:$mask, Topos_AnyTensor:$on_true,
                       Topos_AnyTensor:$on_false);
  let results = (outs Topos_AnyTensor:$result);
  let assemblyFormat = Topos_SharedTypeFormat<
      "$mask `,` $on_true `,` $on_false", ["mask", "on_true", "on_false"]>.text;
  let hasFolder = 1;
}

def Topos_ConvertOp : Topos_ElementwiseOp<"convert"> {
  let summary = "Changes the element type";
  let description = [{
    Converts each element to the result's element type.

    | To | Rule |
    |---|---|
    | i1 | whether the element is not 0; a NaN is not 0 |
    | another integer, from a float | truncates and saturates; a NaN gives 0 |
    | another integer, from an integer | extends by the operand's signedness, or keeps the low bits |
    | f32, f64 | rounds to nearest even |
    | f16, bf16 | rounds to f32, and then again |

    ```mlir
    %y = topos.convert %x : tensor<2x3xf32> -> tensor<2x3xbf16>
    ```
  }];
  let arguments = (ins Topos_AnyTensor:$input, TypeAttr:$element_type);
  let results = (outs Topos_AnyTensor:$result);
  let assemblyFormat = Topos_TypedResultFormat<"$input">.text;
  let hasFolder = 1;
}

def Topos_DetachOp : Topos_UnaryOp<"detach", Topos_AnyTensor> {
  let summary = "Stops the gradient";
  let description = [{
    `input`, unchanged. No gradient flows through it.

    ```mlir
    %y = topos.detach %x : tensor<2x3xf32>
    ```
  }];
  let hasFolder = 1;
}

#endif // TOPOS_DIALECT_ELEMENTWISEOPS_TD
