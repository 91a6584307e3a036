//===- WindowOps.td - Ops on windows of an axis ------------*- tablegen -*-===//

#ifndef TOPOS_DIALECT_WINDOWOPS_TD
#define TOPOS_DIALECT_WINDOWOPS_TD

include "topos/Dialect/OpBase.td"

def Topos_Start : AnyTypeOf<[Topos_IndexTensor, Index],
                            "index, or rank-0 tensor of i32 or i64">;

def Topos_NarrowOp : Topos_ViewOp<"narrow", [Topos_Sized]> {
  let summary = "A window of an axis";
  let description = [{
    `len` entries of `axis`, from `start`. The window must lie within the axis.

    ```mlir
    %y = topos.narrow %x axis 0 start 1 len 3 : tensor<5xf32> -> tensor<3xf32>
    ```
  }];
  let arguments = !con((ins Topos_AnyTensor:$input, Topos_IntAttr:$axis,
                            Topos_IntAttr:$start, Topos_IntAttr:$len),
                       Topos_Sizes);
  let builders = Topos_StaticBuilders<(ins
      "::mlir::Value":$input, "int64_t":$axis, "int64_t":$start,
      "int64_t":$len)>.all;
  let assemblyFormat = Topos_Format<
      "$input `axis` $axis `start` "
      "custom<Window>($sizes, $start, \"\\\"len\\\"\", $len)",
      "type($input)">.text;
  let hasFolder = 1;
}

def Topos_PadOp : Topos_Op<"pad", [Pure, Topos_Sized]> {
  let summary = "Surrounds with zeros along an axis";
  let description = [{
    Zeros whose `axis` has `full_extent` entries, with `input` placed at
    `start`. It must fit.

    ```mlir
    %y = topos.pad %x axis 0 start 1 full_extent 5 : tensor<3xf32> -> tensor<5xf32>
    ```
  }];
  let arguments = !con((ins Topos_AnyTensor:$input, Topos_IntAttr:$axis,
                            Topos_IntAttr:$start, Topos_IntAttr:$full_extent),
                       Topos_Sizes);
  let results = (outs Topos_AnyTensor:$result);
  let builders = Topos_StaticBuilders<(ins
      "::mlir::Value":$input, "int64_t":$axis, "int64_t":$start,
      "int64_t":$fullExtent)>.all;
  let assemblyFormat = Topos_Format<
      "$input `axis` $axis `start` "
      "custom<Window>($sizes, $start, \"\\\"full_extent\\\"\", $full_extent)",
      "type($input)">.text;
  let hasFolder = 1;
}

def Topos_NarrowAtOp : Topos_Op<"narrow_at", [Topos_Checked, Topos_Sized]> {
  let summary = "A window at a run-time position";
  let description = [{
    `len` entries of `axis`, from `start`. A start outside [0, extent - `len`]
    is a run-time error, even if the result is unused.

    ```mlir
    %y = topos.narrow_at %x, %start axis 0 len 3
        : tensor<5xf32>, tensor<i32> -> tensor<3xf32>
    ```
  }];
  let arguments = !con((ins Topos_AnyTensor:$input, Topos_Start:$start,
                            Topos_IntAttr:$axis, Topos_IntAttr:$len),
                       Topos_Sizes);
  let results = (outs Topos_AnyTensor:$result);
  let builders = Topos_StaticBuilders<(ins
      "::mlir::Value":$input, "::mlir::Value":$start, "int64_t":$axis,
      "int64_t":$len)>.all;
  let assemblyFormat = Topos_Format<
      "$input `,` $start `axis` $axis `len` custom<Size>($sizes, $len)",
      "type($input) `,` type($start)">.text;
}

def Topos_UpdateAtOp : Topos_Op<"update_at", [Topos_Checked]> {
  let summary = "Replaces a window at a run-time position";
  let description = [{
    `input`, with `update` in place of the entries of `axis` from `start`. The
    two agree in element type, in rank and in every other extent. A start at
    which `update` does not fit is a run-time error, even if the result is
    unused.

    ```mlir
    %y = topos.update_at %x, %update, %start axis 0
        : tensor<5xf32>, tensor<3xf32>, tensor<i32> -> tensor<5xf32>
    ```
  }];
  let arguments = (ins Topos_AnyTensor:$input, Topos_AnyTensor:$update,
                       Topos_Start:$start, Topos_IntAttr:$axis);
  let results = (outs Topos_AnyTensor:$result);
  let assemblyFormat = Topos_Format<"operands `axis` $axis">.text;
}

def Topos_UnfoldOp : Topos_ViewOp<"unfold"> {
  let summary = "Sliding windows";
  let description = [{
    `axis` becomes the two axes (count, `size`), with `y[w, j] = x[w * step + j
    * dilation]` and `count = (extent - dilation * (size - 1) - 1) / step + 1`.
    `size`, `step` and `dilation` are positive, and one window must fit.

    ```mlir
    %y = topos.unfold %x axis 0 size 3 step 2 dilation 1
        : tensor<8xf32> -> tensor<3x3xf32>
    ```
  }];
  let arguments = (ins Topos_AnyTensor:$input, Topos_IntAttr:$axis,
                       Topos_IntAttr:$size, Topos_IntAttr:$step,
                       Topos_IntAttr:$dilation);
  let assemblyFormat = Topos_Format<
      "$input `axis` $axis `size` $size `step` $step `dilation` $dilation">.text;
}

def Topos_FoldOp : Topos_Op<"fold", [Pure, Topos_Sized]> {
  let summary = "Sums sliding windows";
  let description = [{
    The transpose of `topos.unfold`: the axes (count, `size`) at `axis` become
    one axis of `extent`, and `x[w, j]` is added to `y[w * step + j *
    dilation]`. Each sum starts from +0 and adds in ascending j. `input` must
    have the shape that unfolding the result gives.

    ```mlir
    %y = topos.fold %x axis 0 size 3 step 2 dilation 1 extent 8
        : tensor<3x3xf32> -> tensor<8xf32>
    ```
  }];
  let arguments = !con((ins Topos_NumberTensor:$input, Topos_IntAttr:$axis,
                            Topos_IntAttr:$size, Topos_IntAttr:$step,
                            Topos_IntAttr:$dilation, Topos_IntAttr:$extent),
                       Topos_Sizes);
  let builders = Topos_StaticBuilders<(ins
      "::mlir::Value":$input, "int64_t":$axis, "int64_t":$size,
      "int64_t":$step, "int64_t":$dilation, "int64_t":$extent)>.all;
  let results = (outs Topos_NumberTensor:$result);
  let assemblyFormat = Topos_Format<
      "$input `axis` $axis `size` $size `step` $step "
      "`dilation` $dilation `extent` custom<Size>($sizes, $extent)",
      "type($input)">.text;
}

#endif // TOPOS_DIALECT_WINDOWOPS_TD
