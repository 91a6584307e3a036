// RUN: topos-opt %s --topos-decompose --topos-normalize | FileCheck %s

!table = tensor<10x16xf32>
!row = tensor<1x16xf32>
!picks = tensor<4xindex>

// The columns are parallel, the trips are ordered, and the scale moves in.
// CHECK-LABEL: @scatter
// CHECK-NOT: scf.for
// CHECK: topos_kernel.nest [16, 4] ordered 1
// CHECK-DAG: topos_kernel.load %arg1[1, 16]
// CHECK-DAG: topos_kernel.load %arg2[0, 1]
// CHECK-DAG: topos_kernel.reload
// CHECK-DAG: math.exp
// CHECK: topos_kernel.store %{{.*}}, %arg0[1, 0] at
func.func @scatter(%table: !table, %rows: tensor<4x16xf32>, %picks: !picks) -> !table {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %0 = scf.for %i = %c0 to %c4 step %c1 iter_args(%held = %table) -> !table {
    %j = tensor.extract %picks[%i] : !picks
    %old = tensor.extract_slice %held[%j, 0] [1, 16] [1, 1] : !table to !row
    %row = tensor.extract_slice %rows[%i, 0] [1, 16] [1, 1] : tensor<4x16xf32> to !row
    %term = math.exp %row : !row
    %new = arith.addf %old, %term : !row
    %next = tensor.insert_slice %new into %held[%j, 0] [1, 16] [1, 1] : !row into !table
    scf.yield %next : !table
  }
  return %0 : !table
}

// Slices that start at any column may overlap in part.
// CHECK-LABEL: @overlapping_slices
// CHECK: topos_kernel.nest [4, 8] ordered 2
func.func @overlapping_slices(%line: tensor<99xf32>, %picks: !picks) -> tensor<99xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %0 = scf.for %i = %c0 to %c4 step %c1 iter_args(%held = %line) -> tensor<99xf32> {
    %j = tensor.extract %picks[%i] : !picks
    %old = tensor.extract_slice %held[%j] [8] [1] : tensor<99xf32> to tensor<8xf32>
    %new = math.exp %old : tensor<8xf32>
    %next = tensor.insert_slice %new into %held[%j] [8] [1] : tensor<8xf32> into tensor<99xf32>
    scf.yield %next : tensor<99xf32>
  }
  return %0 : tensor<99xf32>
}

// CHECK-LABEL: @reads_another_row
// CHECK: scf.for
func.func @reads_another_row(%table: !table, %picks: !picks) -> !table {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %0 = scf.for %i = %c0 to %c4 step %c1 iter_args(%held = %table) -> !table {
    %j = tensor.extract %picks[%i] : !picks
    %old = tensor.extract_slice %held[%j, 0] [1, 16] [1, 1] : !table to !row
    %row = tensor.extract_slice %held[%i, 0] [1, 16] [1, 1] : !table to !row
    %new = arith.addf %old, %row : !row
    %next = tensor.insert_slice %new into %held[%j, 0] [1, 16] [1, 1] : !row into !table
    scf.yield %next : !table
  }
  return %0 : !table
}

// CHECK-LABEL: @reads_the_first_table
// CHECK: scf.for
func.func @reads_the_first_table(%table: !table, %picks: !picks) -> !table {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %0 = scf.for %i = %c0 to %c4 step %c1 iter_args(%held = %table) -> !table {
    %j = tensor.extract %picks[%i] : !picks
    %old = tensor.extract_slice %held[%j, 0] [1, 16] [1, 1] : !table to !row
    %row = tensor.extract_slice %table[%j, 0] [1, 16] [1, 1] : !table to !row
    %new = arith.addf %old, %row : !row
    %next = tensor.insert_slice %new into %held[%j, 0] [1, 16] [1, 1] : !row into !table
    scf.yield %next : !table
  }
  return %0 : !table
}

// CHECK-LABEL: @unknown_trips
// CHECK: scf.for
func.func @unknown_trips(%table: !table, %picks: !picks, %trips: index) -> !table {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %0 = scf.for %i = %c0 to %trips step %c1 iter_args(%held = %table) -> !table {
    %j = tensor.extract %picks[%i] : !picks
    %old = tensor.extract_slice %held[%j, 0] [1, 16] [1, 1] : !table to !row
    %new = math.exp %old : !row
    %next = tensor.insert_slice %new into %held[%j, 0] [1, 16] [1, 1] : !row into !table
    scf.yield %next : !table
  }
  return %0 : !table
}

// As a nest it would be a contraction, which fuses a product with its addition.
// CHECK-LABEL: @always_the_same_row
// CHECK: scf.for
func.func @always_the_same_row(%table: !table, %rows: tensor<4x16xf32>, %w: !row, %j: index)
    -> !table {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %0 = scf.for %i = %c0 to %c4 step %c1 iter_args(%held = %table) -> !table {
    %old = tensor.extract_slice %held[%j, 0] [1, 16] [1, 1] : !table to !row
    %row = tensor.extract_slice %rows[%i, 0] [1, 16] [1, 1] : tensor<4x16xf32> to !row
    %term = arith.mulf %row, %w : !row
    %new = arith.addf %old, %term : !row
    %next = tensor.insert_slice %new into %held[%j, 0] [1, 16] [1, 1] : !row into !table
    scf.yield %next : !table
  }
  return %0 : !table
}
