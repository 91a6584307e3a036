//===- ViewOps.td - Ops that rearrange elements ------------*- tablegen -*-===//

#ifndef TOPOS_DIALECT_VIEWOPS_TD
#define TOPOS_DIALECT_VIEWOPS_TD

include "topos/Dialect/OpBase.td"

// An op that gives its input a shape.
class Topos_ShapedOp<string mnemonic, list<Trait> effects = [Pure]>
    : Topos_Op<mnemonic, effects # [Topos_Sized, Topos_View]> {
  let arguments = !con((ins Topos_AnyTensor:$input, DenseI64ArrayAttr:$shape),
                       Topos_Sizes);
  let results = (outs Topos_AnyTensor:$result);
  let builders = Topos_StaticBuilders<(ins
      "::mlir::Value":$input, "::llvm::ArrayRef<int64_t>":$shape)>.all;
  let assemblyFormat = Topos_Format<
      "$input `shape` custom<Shape>($sizes, $shape)",
      "type($input)">.text;
  let hasFolder = 1;
}

def Topos_BroadcastOp : Topos_ShapedOp<"broadcast"> {
  let summary = "Repeats one element";
  let description = [{
    Fills `shape` with the one element of `input`, which may have any rank.

    ```mlir
    %y = topos.broadcast %x shape [2, 3] : tensor<f32> -> tensor<2x3xf32>
    ```
  }];
}

def Topos_BroadcastAlongOp : Topos_ViewOp<"broadcast_along", [Topos_Sized]> {
  let summary = "Repeats along a new axis";
  let description = [{
    Inserts an axis of `extent` at position `axis`, from 0 to the rank, and
    repeats `input` along it.

    ```mlir
    %y = topos.broadcast_along %x axis 0 extent 2 : tensor<3xf32> -> tensor<2x3xf32>
    ```
  }];
  let arguments = !con((ins Topos_AnyTensor:$input, Topos_IntAttr:$axis,
                            Topos_IntAttr:$extent), Topos_Sizes);
  let builders = Topos_StaticBuilders<(ins
      "::mlir::Value":$input, "int64_t":$axis, "int64_t":$extent)>.all;
  let assemblyFormat = Topos_Format<
      "$input `axis` $axis `extent` custom<Size>($sizes, $extent)",
      "type($input)">.text;
}

def Topos_ReshapeOp : Topos_ShapedOp<"reshape"> {
  let summary = "Changes the shape";
  let description = [{
    The same elements in row-major order under `shape`, which has the same
    volume.

    ```mlir
    %y = topos.reshape %x shape [3, 2] : tensor<2x3xf32> -> tensor<3x2xf32>
    ```
  }];
}

def Topos_ExpectOp : Topos_ShapedOp<"expect", [Topos_Checked]> {
  let summary = "Checks the extents";
  let description = [{
    `input`, unchanged. Any other extents than those of `shape` are a run-time
    error, even if the result is unused. From here on the compiler knows them to
    be equal, which spares later checks and lets loops keep their buffers.

    ```mlir
    %z = topos.expect %y shape [%n, 3] : tensor<?x3xf32> -> tensor<?x3xf32>
    ```
  }];
}

def Topos_PermuteOp : Topos_ViewOp<"permute"> {
  let summary = "Reorders the axes";
  let description = [{
    Axis i of the result is axis `order[i]` of `input`. `order` names each axis
    once.

    ```mlir
    %y = topos.permute %x order [1, 0] : tensor<2x3xf32> -> tensor<3x2xf32>
    ```
  }];
  let arguments = (ins Topos_AnyTensor:$input, DenseI64ArrayAttr:$order);
  let assemblyFormat = Topos_Format<"$input `order` $order">.text;
  let hasFolder = 1;
}

def Topos_ReverseOp : Topos_ViewOp<"reverse"> {
  let summary = "Reverses an axis";
  let description = [{
    Entry i of `axis` is entry n - 1 - i of that axis of `input`, where n is its
    extent.

    ```mlir
    %y = topos.reverse %x axis 1 : tensor<2x3xf32>
    ```
  }];
  let arguments = (ins Topos_AnyTensor:$input, Topos_IntAttr:$axis);
  let shapeRule = "rule.keepAxis(op.getAxis())";
  let assemblyFormat = Topos_SharedTypeFormat<"$input `axis` $axis">.text;
}

def Topos_ConcatOp : Topos_Op<"concat"> {
  let summary = "Joins tensors along an axis";
  let description = [{
    Its operands, one after another along `axis`. There is at least one, and
    they agree in element type, in rank and in every other extent.

    ```mlir
    %y = topos.concat %a, %b axis 0 : tensor<2xf32>, tensor<3xf32> -> tensor<5xf32>
    ```
  }];
  let arguments = (ins Variadic<Topos_AnyTensor>:$inputs, Topos_IntAttr:$axis);
  let results = (outs Topos_AnyTensor:$result);
  let assemblyFormat = Topos_Format<"$inputs `axis` $axis">.text;
  let hasFolder = 1;
}

#endif // TOPOS_DIALECT_VIEWOPS_TD
