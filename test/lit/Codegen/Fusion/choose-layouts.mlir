// RUN: topos-opt %s --topos-choose-layouts | FileCheck %s

// The temporary stays in the order of %x, so only the last nest transposes.
// CHECK-LABEL: @keeps_the_order_that_is_read
// CHECK: %[[T:.+]] = topos_kernel.nest [1024] {
// CHECK: topos_kernel.load %arg0[1]
// CHECK: topos_kernel.load %[[T]][512, 1, 16]
func.func @keeps_the_order_that_is_read(%arg0: tensor<2x32x16xf32>) -> tensor<2x16x32xf32> {
  %0 = tensor.empty() : tensor<2x16x32xf32>
  %1 = topos_kernel.nest [2, 16, 32] {
    %4 = topos_kernel.load %arg0[512, 1, 16] : tensor<2x32x16xf32>
    %5 = math.exp %4 : f32
    %6 = topos_kernel.store %5, %0[512, 32, 1] : tensor<2x16x32xf32>
    topos_kernel.yield %6 : tensor<2x16x32xf32>
  } : tensor<2x16x32xf32>
  %2 = tensor.empty() : tensor<2x16x32xf32>
  %3 = topos_kernel.nest [1024] {
    %4 = topos_kernel.load %1[1] : tensor<2x16x32xf32>
    %5 = arith.negf %4 : f32
    %6 = topos_kernel.store %5, %2[1] : tensor<2x16x32xf32>
    topos_kernel.yield %6 : tensor<2x16x32xf32>
  } : tensor<2x16x32xf32>
  return %3 : tensor<2x16x32xf32>
}

// A padded image stays channels-last: a pixel is 16 apart, and a channel 1.
// CHECK-LABEL: @padding
// CHECK: topos_kernel.nest [128] {
// CHECK: topos_kernel.store %{{.+}}[1] + 16
func.func @padding(%arg0: tensor<8x16xf32>) -> tensor<16x10xf32> {
  %0 = tensor.empty() : tensor<16x10xf32>
  %1 = topos_kernel.nest [160] {
    %cst = arith.constant 0.000000e+00 : f32
    %5 = topos_kernel.store %cst, %0[1] : tensor<16x10xf32>
    topos_kernel.yield %5 : tensor<16x10xf32>
  } : tensor<16x10xf32>
  %2 = topos_kernel.nest [16, 8] {
    %5 = topos_kernel.load %arg0[1, 16] : tensor<8x16xf32>
    %6 = topos_kernel.store %5, %1[10, 1] + 1 : tensor<16x10xf32>
    topos_kernel.yield %6 : tensor<16x10xf32>
  } : tensor<16x10xf32>
  %3 = tensor.empty() : tensor<16x10xf32>
  %4 = topos_kernel.nest [160] {
    %5 = topos_kernel.load %2[1] : tensor<16x10xf32>
    %6 = arith.negf %5 : f32
    %7 = topos_kernel.store %6, %3[1] : tensor<16x10xf32>
    topos_kernel.yield %7 : tensor<16x10xf32>
  } : tensor<16x10xf32>
  return %4 : tensor<16x10xf32>
}

// Only the sums of rows 2 to 6 are read, by two nests.
// CHECK-LABEL: @crops
// CHECK: %[[SUMS:.+]] = topos_kernel.nest [5, 16] ordered 1
// CHECK: topos_kernel.load %arg0[16, 1] + 32
// CHECK: topos_kernel.load %[[SUMS]][1] : tensor<5xf32>
// CHECK: topos_kernel.load %[[SUMS]][1] + 1 : tensor<5xf32>
func.func @crops(%arg0: tensor<10x16xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %0 = tensor.empty() : tensor<10xf32>
  %1 = topos_kernel.nest [10, 16] ordered 1 {
    %x = topos_kernel.load %arg0[16, 1] : tensor<10x16xf32>
    %zero = arith.constant 0.0 : f32
    %total = topos_kernel.carry %zero : f32
    %next = arith.addf %total, %x : f32
    %sum = topos_kernel.reduce %total, %next : f32
    %stored = topos_kernel.store %sum, %0[1, 0] : tensor<10xf32>
    topos_kernel.yield %stored : tensor<10xf32>
  } : tensor<10xf32>
  %2 = tensor.empty() : tensor<4xf32>
  %3 = topos_kernel.nest [4] {
    %x = topos_kernel.load %1[1] + 2 : tensor<10xf32>
    %stored = topos_kernel.store %x, %2[1] : tensor<4xf32>
    topos_kernel.yield %stored : tensor<4xf32>
  } : tensor<4xf32>
  %4 = topos_kernel.nest [4] {
    %x = topos_kernel.load %1[1] + 3 : tensor<10xf32>
    %stored = topos_kernel.store %x, %2[1] : tensor<4xf32>
    topos_kernel.yield %stored : tensor<4xf32>
  } : tensor<4xf32>
  return %3, %4 : tensor<4xf32>, tensor<4xf32>
}
