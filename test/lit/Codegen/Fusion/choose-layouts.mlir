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
