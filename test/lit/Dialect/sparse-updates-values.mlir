// The interpreter runs what the pass leaves, and so can check it. Row 1 is selected twice, and a
// negative rate turns the -0 of the rows that are not selected into +0.
// DEFINE: %{run} = topos-run --input=8xbf16=-0,8,-0,1,2,3,4,5 --input=2xbf16=1,2 --input=2xi64=1,1
// RUN: topos-opt %s --topos-sparse-updates -o %t
// RUN: FileCheck %s --input-file=%t --check-prefix=SPARSE
// RUN: %{run} %t --input=bf16=0.5 --engine=interpreter | FileCheck %s --check-prefix=DOWN
// RUN: %{run} %t --input=bf16=-0.5 --engine=interpreter | FileCheck %s --check-prefix=UP
// RUN: %{run} %s --input=bf16=0.5 | FileCheck %s --check-prefix=DOWN
// RUN: %{run} %s --input=bf16=-0.5 | FileCheck %s --check-prefix=UP

// SPARSE: topos.scatter {{.*}} -> tensor<2xbf16>
// DOWN: 8xbf16=-0,6.5,-0,1,2,3,4,5
// UP: 8xbf16=0,9.5,0,1,2,3,4,5

!table = tensor<8xbf16>

func.func @main(%table: !table, %rows: tensor<2xbf16>, %indices: tensor<2xi64>, %rate: tensor<bf16>)
    -> !table {
  %s = topos.selection %indices vocab 8 : tensor<2xi64> -> !topos.selection<2x8>
  %sums = topos.scatter %rows, %s : tensor<2xbf16>, !topos.selection<2x8> -> !table
  %rates = topos.broadcast %rate shape [8] : tensor<bf16> -> !table
  %term = topos.mul %rates, %sums : !table
  %y = topos.sub %table, %term : !table
  return %y : !table
}
