// A nest takes only row-major buffers. One that read a row of a dynamic slice would copy the whole
// slice, on every trip of a loop over its rows.

// RUN: topos-opt %s --topos-normalize | FileCheck %s

// CHECK-LABEL: @first_rows
// CHECK: topos_kernel.load %arg0
func.func @first_rows(%x: tensor<?x8xf32>, %n: index, %i: index) -> tensor<8xf32> {
  %rows = tensor.extract_slice %x[0, 0] [%n, 8] [1, 1] : tensor<?x8xf32> to tensor<?x8xf32>
  %row = tensor.extract_slice %rows[%i, 0] [1, 8] [1, 1] : tensor<?x8xf32> to tensor<8xf32>
  return %row : tensor<8xf32>
}

// CHECK-LABEL: @carried_rows
// CHECK-NOT: topos_kernel.nest
// CHECK: return
func.func @carried_rows(%x: tensor<?x8xf32>, %n: index) -> tensor<?x8xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %rows = tensor.extract_slice %x[%n, 0] [%n, 8] [1, 1] : tensor<?x8xf32> to tensor<?x8xf32>
  %y = scf.for %i = %c1 to %n step %c1 iter_args(%held = %rows) -> tensor<?x8xf32> {
    %row = tensor.extract_slice %held[%c0, 0] [1, 8] [1, 1] : tensor<?x8xf32> to tensor<8xf32>
    %next = tensor.insert_slice %row into %held[%i, 0] [1, 8] [1, 1] : tensor<8xf32> into tensor<?x8xf32>
    scf.yield %next : tensor<?x8xf32>
  }
  return %y : tensor<?x8xf32>
}
