//===- RowOps.td - Ops that select rows --------------------*- tablegen -*-===//

#ifndef TOPOS_DIALECT_ROWOPS_TD
#define TOPOS_DIALECT_ROWOPS_TD

include "topos/Dialect/OpBase.td"

def Topos_SelectionOp : Topos_Op<"selection", [Topos_Checked, Topos_Sized]> {
  let summary = "Checks indices";
  let description = [{
    Turns indices of rank 1 into a selection. An index outside [0, `vocab`) is a
    run-time error that names it, even if the result is unused. If `vocab` is
    dynamic, the selection must be used in the function that makes it.

    ```mlir
    %s = topos.selection %indices vocab 5 : tensor<4xi32> -> !topos.selection<4x5>
    ```
  }];
  let arguments = !con((ins Topos_IndexTensor:$indices, Topos_IntAttr:$vocab),
                       Topos_Sizes);
  let builders = Topos_StaticBuilders<(ins
      "::mlir::Value":$indices, "int64_t":$vocab)>.all;
  let results = (outs Topos_SelectionType:$result);
  let assemblyFormat = [{
    $indices `vocab` custom<Size>($sizes, $vocab) attr-dict `:` type($indices)
    `->` qualified(type($result))
  }];
}

def Topos_OneHotOp : Topos_Op<"one_hot"> {
  let summary = "A selection as a matrix";
  let description = [{
    The [count, vocab] tensor that holds 1 at each row's index, and 0 elsewhere.

    ```mlir
    %y = topos.one_hot %s : !topos.selection<4x5> -> tensor<4x5xf32>
    ```
  }];
  let arguments = (ins Topos_SelectionType:$selection, TypeAttr:$element_type);
  let results = (outs Topos_AnyTensor:$result);
  let assemblyFormat = Topos_TypedResultFormat<"operands">.text;
}

def Topos_GatherOp : Topos_Op<"gather"> {
  let summary = "Picks rows of a table";
  let description = [{
    Row i of the result is the row of `table` that index i names. A table
    [vocab, ...] gives [count, ...].

    ```mlir
    %y = topos.gather %table, %s
        : tensor<5x3xf32>, !topos.selection<4x5> -> tensor<4x3xf32>
    ```
  }];
  let arguments = (ins Topos_AnyTensor:$table, Topos_SelectionType:$selection);
  let results = (outs Topos_AnyTensor:$result);
  let assemblyFormat = Topos_Format<"operands">.text;
}

def Topos_ScatterOp : Topos_Op<"scatter"> {
  let summary = "Adds rows into a table";
  let description = [{
    The transpose of `topos.gather`: starting from +0, row i of `rows` is added
    to the row that index i names, in ascending i. Rows [count, ...] give
    [vocab, ...].

    ```mlir
    %y = topos.scatter %rows, %s
        : tensor<4x3xf32>, !topos.selection<4x5> -> tensor<5x3xf32>
    ```
  }];
  let arguments = (ins Topos_NumberTensor:$rows,
                       Topos_SelectionType:$selection);
  let results = (outs Topos_NumberTensor:$result);
  let assemblyFormat = Topos_Format<"operands">.text;
}

class Topos_RowUpdateOp<string mnemonic, Type type> : Topos_Op<mnemonic> {
  let arguments = (ins type:$table, type:$rows, Topos_SelectionType:$selection);
  let results = (outs type:$result);
  let assemblyFormat = Topos_Format<"operands">.text;
}

def Topos_PutOp : Topos_RowUpdateOp<"put", Topos_AnyTensor> {
  let summary = "Replaces rows of a table";
  let description = [{
    `table`, with row i of `rows` in place of the row that index i names. Of
    several rows for one index, the last stays, and only that has a gradient.

    ```mlir
    %y = topos.put %table, %rows, %s
        : tensor<5x3xf32>, tensor<4x3xf32>, !topos.selection<4x5> -> tensor<5x3xf32>
    ```
  }];
}

def Topos_ScatterMaxOp : Topos_RowUpdateOp<"scatter_max", Topos_NumberTensor> {
  let summary = "Raises rows of a table";
  let description = [{
    Like `topos.put`, but each entry becomes the maximum of itself and of all that
    come to it. NaN propagates. Ties share the gradient equally.

    ```mlir
    %y = topos.scatter_max %table, %rows, %s
        : tensor<5x3xf32>, tensor<4x3xf32>, !topos.selection<4x5> -> tensor<5x3xf32>
    ```
  }];
}

#endif // TOPOS_DIALECT_ROWOPS_TD
