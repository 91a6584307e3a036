// RUN: topos-opt %s --topos-split-reductions | FileCheck %s --check-prefixes=CHECK,FAST
// RUN: topos-opt %s --topos-split-reductions=numerics=exact | FileCheck %s --check-prefixes=CHECK,EXACT

// CHECK-LABEL: @even_segments
// FAST: topos_kernel.nest [250, 4000] ordered 1
// FAST: topos_kernel.nest [250] ordered 1
// EXACT: topos_kernel.nest [1000000] ordered 1
func.func @even_segments(%arg0: tensor<1000000xf32>) -> tensor<f32> {
  %0 = tensor.empty() : tensor<f32>
  %1 = topos_kernel.nest [1000000] ordered 1 {
    %2 = topos_kernel.load %arg0[1] : tensor<1000000xf32>
    %cst = arith.constant -0.000000e+00 : f32
    %3 = topos_kernel.carry %cst : f32
    %4 = arith.addf %3, %2 : f32
    %5 = topos_kernel.reduce %3, %4 : f32
    %6 = topos_kernel.store %5, %0[0] : tensor<f32>
    topos_kernel.yield %6 : tensor<f32>
  } : tensor<f32>
  return %1 : tensor<f32>
}

// A maximum is the same in any order. 10007 is a prime.
// CHECK-LABEL: @remainder
// CHECK: topos_kernel.nest [2, 4096] ordered 1
// CHECK: topos_kernel.nest [1815] ordered 1
// CHECK: topos_kernel.load %arg0[1] + 8192
// CHECK: topos_kernel.nest [3] ordered 1
func.func @remainder(%arg0: tensor<10007xf32>) -> tensor<f32> {
  %0 = tensor.empty() : tensor<f32>
  %1 = topos_kernel.nest [10007] ordered 1 {
    %2 = topos_kernel.load %arg0[1] : tensor<10007xf32>
    %cst = arith.constant 0xFF800000 : f32
    %3 = topos_kernel.carry %cst : f32
    %4 = arith.maximumf %3, %2 : f32
    %5 = topos_kernel.reduce %3, %4 : f32
    %6 = topos_kernel.store %5, %0[0] : tensor<f32>
    topos_kernel.yield %6 : tensor<f32>
  } : tensor<f32>
  return %1 : tensor<f32>
}

// Each column has only one accumulator, so its segments are shorter.
// CHECK-LABEL: @columns
// FAST: topos_kernel.nest [4, 32, 256] ordered 1
// EXACT: topos_kernel.nest [32, 1024] ordered 1
func.func @columns(%arg0: tensor<1024x32xf32>) -> tensor<32xf32> {
  %0 = tensor.empty() : tensor<32xf32>
  %1 = topos_kernel.nest [32, 1024] ordered 1 {
    %2 = topos_kernel.load %arg0[1, 32] : tensor<1024x32xf32>
    %cst = arith.constant -0.000000e+00 : f32
    %3 = topos_kernel.carry %cst : f32
    %4 = arith.addf %3, %2 : f32
    %5 = topos_kernel.reduce %3, %4 : f32
    %6 = topos_kernel.store %5, %0[1, 0] : tensor<32xf32>
    topos_kernel.yield %6 : tensor<32xf32>
  } : tensor<32xf32>
  return %1 : tensor<32xf32>
}
