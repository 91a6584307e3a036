// RUN: topos-opt %s --topos-join-slices | FileCheck %s

// The slices may come in any direction, and what they leave out keeps its value.
// CHECK-LABEL: @descending
// CHECK: topos_kernel.nest [2, 4] {
// CHECK:   topos_kernel.load %arg0[-4, 1] + 4
// CHECK:   topos_kernel.store %{{.*}}, %arg1[8, 1] + 1
// CHECK-NOT: topos_kernel.nest
func.func @descending(%x: tensor<16xf32>, %y: tensor<16xf32>) -> tensor<16xf32> {
  %0 = topos_kernel.nest [4] {
    %a = topos_kernel.load %x[1] : tensor<16xf32>
    %b = arith.mulf %a, %a : f32
    %stored = topos_kernel.store %b, %y[1] + 9 : tensor<16xf32>
    topos_kernel.yield %stored : tensor<16xf32>
  } : tensor<16xf32>
  %1 = topos_kernel.nest [4] {
    %a = topos_kernel.load %x[1] + 4 : tensor<16xf32>
    %b = arith.mulf %a, %a : f32
    %stored = topos_kernel.store %b, %0[1] + 1 : tensor<16xf32>
    topos_kernel.yield %stored : tensor<16xf32>
  } : tensor<16xf32>
  return %1 : tensor<16xf32>
}

// The third slice is not as far from the second as that is from the first.
// CHECK-LABEL: @uneven
// CHECK: topos_kernel.nest [8] {
// CHECK: topos_kernel.nest [4] {
func.func @uneven(%x: tensor<16xf32>, %y: tensor<16xf32>) -> tensor<16xf32> {
  %0 = topos_kernel.nest [4] {
    %a = topos_kernel.load %x[1] : tensor<16xf32>
    %b = arith.mulf %a, %a : f32
    %stored = topos_kernel.store %b, %y[1] : tensor<16xf32>
    topos_kernel.yield %stored : tensor<16xf32>
  } : tensor<16xf32>
  %1 = topos_kernel.nest [4] {
    %a = topos_kernel.load %x[1] + 4 : tensor<16xf32>
    %b = arith.mulf %a, %a : f32
    %stored = topos_kernel.store %b, %0[1] + 4 : tensor<16xf32>
    topos_kernel.yield %stored : tensor<16xf32>
  } : tensor<16xf32>
  %2 = topos_kernel.nest [4] {
    %a = topos_kernel.load %x[1] + 9 : tensor<16xf32>
    %b = arith.mulf %a, %a : f32
    %stored = topos_kernel.store %b, %1[1] + 8 : tensor<16xf32>
    topos_kernel.yield %stored : tensor<16xf32>
  } : tensor<16xf32>
  return %2 : tensor<16xf32>
}

// The later slice has to win.
// CHECK-LABEL: @overlapping
// CHECK-COUNT-2: topos_kernel.nest [4] {
func.func @overlapping(%x: tensor<16xf32>, %y: tensor<16xf32>) -> tensor<16xf32> {
  %0 = topos_kernel.nest [4] {
    %a = topos_kernel.load %x[1] : tensor<16xf32>
    %b = arith.mulf %a, %a : f32
    %stored = topos_kernel.store %b, %y[1] : tensor<16xf32>
    topos_kernel.yield %stored : tensor<16xf32>
  } : tensor<16xf32>
  %1 = topos_kernel.nest [4] {
    %a = topos_kernel.load %x[1] + 4 : tensor<16xf32>
    %b = arith.mulf %a, %a : f32
    %stored = topos_kernel.store %b, %0[1] + 3 : tensor<16xf32>
    topos_kernel.yield %stored : tensor<16xf32>
  } : tensor<16xf32>
  return %1 : tensor<16xf32>
}

// The bodies differ.
// CHECK-LABEL: @other_work
// CHECK-COUNT-2: topos_kernel.nest [4] {
func.func @other_work(%x: tensor<16xf32>, %y: tensor<16xf32>) -> tensor<16xf32> {
  %0 = topos_kernel.nest [4] {
    %a = topos_kernel.load %x[1] : tensor<16xf32>
    %b = arith.mulf %a, %a : f32
    %stored = topos_kernel.store %b, %y[1] : tensor<16xf32>
    topos_kernel.yield %stored : tensor<16xf32>
  } : tensor<16xf32>
  %1 = topos_kernel.nest [4] {
    %a = topos_kernel.load %x[1] + 4 : tensor<16xf32>
    %b = arith.addf %a, %a : f32
    %stored = topos_kernel.store %b, %0[1] + 4 : tensor<16xf32>
    topos_kernel.yield %stored : tensor<16xf32>
  } : tensor<16xf32>
  return %1 : tensor<16xf32>
}

// The first result is needed without the second slice.
// CHECK-LABEL: @seen_between
// CHECK-COUNT-2: topos_kernel.nest [4] {
func.func @seen_between(%x: tensor<16xf32>, %y: tensor<16xf32>) -> (tensor<16xf32>, tensor<16xf32>) {
  %0 = topos_kernel.nest [4] {
    %a = topos_kernel.load %x[1] : tensor<16xf32>
    %b = arith.mulf %a, %a : f32
    %stored = topos_kernel.store %b, %y[1] : tensor<16xf32>
    topos_kernel.yield %stored : tensor<16xf32>
  } : tensor<16xf32>
  %1 = topos_kernel.nest [4] {
    %a = topos_kernel.load %x[1] + 4 : tensor<16xf32>
    %b = arith.mulf %a, %a : f32
    %stored = topos_kernel.store %b, %0[1] + 4 : tensor<16xf32>
    topos_kernel.yield %stored : tensor<16xf32>
  } : tensor<16xf32>
  return %0, %1 : tensor<16xf32>, tensor<16xf32>
}
