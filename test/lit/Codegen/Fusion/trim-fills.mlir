// RUN: topos-opt %s --topos-trim-fills | FileCheck %s

// CHECK-LABEL: @one_side_takes_no_more_kernels
// CHECK: topos_kernel.nest [] {
// CHECK: topos_kernel.store %{{.+}}[] + 99
// CHECK: topos_kernel.nest [99] {
func.func @one_side_takes_no_more_kernels(%x: tensor<99xf32>) -> tensor<100xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<100xf32>
  %zeros = topos_kernel.nest [100] {
    %0 = topos_kernel.store %zero, %empty[1] : tensor<100xf32>
    topos_kernel.yield %0 : tensor<100xf32>
  } : tensor<100xf32>
  %padded = topos_kernel.nest [99] {
    %0 = topos_kernel.load %x[1] : tensor<99xf32>
    %1 = topos_kernel.store %0, %zeros[1] : tensor<100xf32>
    topos_kernel.yield %1 : tensor<100xf32>
  } : tensor<100xf32>
  return %padded : tensor<100xf32>
}

// CHECK-LABEL: @two_sides_of_a_small_fill_stay_one_kernel
// CHECK: topos_kernel.nest [100] {
func.func @two_sides_of_a_small_fill_stay_one_kernel(%x: tensor<98xf32>) -> tensor<100xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<100xf32>
  %zeros = topos_kernel.nest [100] {
    %0 = topos_kernel.store %zero, %empty[1] : tensor<100xf32>
    topos_kernel.yield %0 : tensor<100xf32>
  } : tensor<100xf32>
  %padded = topos_kernel.nest [98] {
    %0 = topos_kernel.load %x[1] : tensor<98xf32>
    %1 = topos_kernel.store %0, %zeros[1] + 1 : tensor<100xf32>
    topos_kernel.yield %1 : tensor<100xf32>
  } : tensor<100xf32>
  return %padded : tensor<100xf32>
}
