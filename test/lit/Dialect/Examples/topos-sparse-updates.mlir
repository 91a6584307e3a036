// Only 3 of the 100 rows are stepped. The first loop finds one row to stand for all that share an
// index, so the scatter has 3 rows too. The second loop stores the stepped rows in the table.

// RUN: topos-opt %s --topos-sparse-updates | FileCheck %s

!table = tensor<100x8xf32>
!selection = !topos.selection<3x100>

func.func @example(%table: !table, %rows: tensor<3x8xf32>, %s: !selection) -> !table {
  %gradient = topos.scatter %rows, %s : tensor<3x8xf32>, !selection -> !table
  %y = topos.sub %table, %gradient : !table
  return %y : !table
}

// CHECK:      func.func @example(%arg0: tensor<100x8xf32>, %arg1: tensor<3x8xf32>, %arg2: !topos.selection<3x100>) -> tensor<100x8xf32> {
// CHECK-NEXT:   %0 = builtin.unrealized_conversion_cast %arg2 : !topos.selection<3x100> to tensor<3xi32>
// CHECK-NEXT:   %1 = tensor.empty() : tensor<100xi32>
// CHECK-NEXT:   %c0 = arith.constant 0 : index
// CHECK-NEXT:   %c3 = arith.constant 3 : index
// CHECK-NEXT:   %c1 = arith.constant 1 : index
// CHECK-NEXT:   %2 = scf.for %arg3 = %c0 to %c3 step %c1 iter_args(%arg4 = %1) -> (tensor<100xi32>) {
// CHECK-NEXT:     %extracted = tensor.extract %0[%arg3] : tensor<3xi32>
// CHECK-NEXT:     %13 = arith.index_cast %extracted : i32 to index
// CHECK-NEXT:     %14 = arith.index_cast %arg3 : index to i32
// CHECK-NEXT:     %inserted = tensor.insert %14 into %arg4[%13] : tensor<100xi32>
// CHECK-NEXT:     scf.yield %inserted : tensor<100xi32>
// CHECK-NEXT:   }
// CHECK-NEXT:   %3 = builtin.unrealized_conversion_cast %0 : tensor<3xi32> to !topos.selection<3x100>
// CHECK-NEXT:   %4 = topos.gather %2, %3 : tensor<100xi32>, !topos.selection<3x100> -> tensor<3xi32>
// CHECK-NEXT:   %5 = builtin.unrealized_conversion_cast %4 : tensor<3xi32> to !topos.selection<3x3>
// CHECK-NEXT:   %6 = topos.scatter %arg1, %5 : tensor<3x8xf32>, !topos.selection<3x3> -> tensor<3x8xf32>
// CHECK-NEXT:   %7 = builtin.unrealized_conversion_cast %4 : tensor<3xi32> to !topos.selection<3x3>
// CHECK-NEXT:   %8 = topos.gather %6, %7 : tensor<3x8xf32>, !topos.selection<3x3> -> tensor<3x8xf32>
// CHECK-NEXT:   %9 = builtin.unrealized_conversion_cast %0 : tensor<3xi32> to !topos.selection<3x100>
// CHECK-NEXT:   %10 = topos.gather %arg0, %9 : tensor<100x8xf32>, !topos.selection<3x100> -> tensor<3x8xf32>
// CHECK-NEXT:   %11 = topos.sub %10, %8 : tensor<3x8xf32>
// CHECK-NEXT:   %c0_0 = arith.constant 0 : index
// CHECK-NEXT:   %c3_1 = arith.constant 3 : index
// CHECK-NEXT:   %c1_2 = arith.constant 1 : index
// CHECK-NEXT:   %12 = scf.for %arg3 = %c0_0 to %c3_1 step %c1_2 iter_args(%arg4 = %arg0) -> (tensor<100x8xf32>) {
// CHECK-NEXT:     %extracted = tensor.extract %0[%arg3] : tensor<3xi32>
// CHECK-NEXT:     %13 = arith.index_cast %extracted : i32 to index
// CHECK-NEXT:     %extracted_slice = tensor.extract_slice %11[%arg3, 0] [1, 8] [1, 1] : tensor<3x8xf32> to tensor<1x8xf32>
// CHECK-NEXT:     %inserted_slice = tensor.insert_slice %extracted_slice into %arg4[%13, 0] [1, 8] [1, 1] : tensor<1x8xf32> into tensor<100x8xf32>
// CHECK-NEXT:     scf.yield %inserted_slice : tensor<100x8xf32>
// CHECK-NEXT:   }
// CHECK-NEXT:   return %12 : tensor<100x8xf32>
// CHECK-NEXT: }
