//===- SourceOps.td - Constants and random numbers ---------*- tablegen -*-===//

#ifndef TOPOS_DIALECT_SOURCEOPS_TD
#define TOPOS_DIALECT_SOURCEOPS_TD

include "topos/Dialect/OpBase.td"

def Topos_LeafOp : Topos_Op<"leaf", [Pure, ConstantLike,
    PredOpTrait<"value and result have the same type",
                CPred<"getValue().getType() == getType()">>]> {
  let summary = "A constant";
  let description = [{
    The tensor that `value` holds, which is a `dense` or `dense_resource`
    attribute. No gradient flows into it.

    ```mlir
    %y = topos.leaf dense<[1.0, 2.0]> : tensor<2xf32>
    ```
  }];
  let arguments = (ins ElementsAttr:$value);
  let results = (outs Topos_AnyTensor:$result);
  let hasFolder = 1;
  let assemblyFormat = "attr-dict $value";
}

def Topos_IotaOp : Topos_Op<"iota", [Pure, Topos_Sized]> {
  let summary = "Counts from 0";
  let description = [{
    The integers from 0 to `extent` - 1, all of which the element type must be
    able to hold.

    ```mlir
    %y = topos.iota extent 5 : tensor<5xi32>
    ```
  }];
  let arguments = !con((ins Topos_IntAttr:$extent, TypeAttr:$element_type),
                       Topos_Sizes);
  let builders = Topos_StaticBuilders<(ins
      "int64_t":$extent, "::mlir::Type":$element)>.all;
  let results = (outs Topos_IndexTensor:$result);
  let assemblyFormat = [{
    `extent` custom<Size>($sizes, $extent) attr-dict `:`
    custom<TypedResult>(type($result), $element_type)
  }];
}

def Topos_RandomOp : Topos_Op<"random", [Pure, Topos_Sized]> {
  let summary = "Uniform random numbers from a key";
  let description = [{
    Floats uniform in [0, 1), or integers of 32 or 64 random bits. The key is
    two 32-bit integers. The element at row-major position i depends on the key
    and i alone.

    The bits come from the Philox4x32-10 stream: word j is word j mod 4 of the
    block whose counter is j / 4. A 64-bit element takes words 2i and 2i + 1,
    low word first, and any other takes word i. A float with a precision of p
    bits is the top p of those bits times 2^-p.

    ```mlir
    %y = topos.random %key shape [2, 3] : tensor<2xi32> -> tensor<2x3xf32>
    ```
  }];
  let arguments = !con((ins Topos_AnyTensor:$key, DenseI64ArrayAttr:$shape,
                            TypeAttr:$element_type), Topos_Sizes);
  let builders = Topos_StaticBuilders<(ins
      "::mlir::Value":$key, "::llvm::ArrayRef<int64_t>":$shape, "::mlir::Type":$element)>.all;
  let results = (outs Topos_AnyTensor:$result);
  let assemblyFormat = Topos_TypedResultFormat<
      "$key `shape` custom<Shape>($sizes, $shape)",
      "type($key)">.text;
}

#endif // TOPOS_DIALECT_SOURCEOPS_TD
