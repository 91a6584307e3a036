// DEFINE: %{nests} = topos-opt %s --convert-topos-to-linalg --topos-decompose --topos-normalize
// RUN: %{nests} --topos-split-reductions | FileCheck %s --check-prefixes=CHECK,FAST
// RUN: %{nests} --topos-split-reductions=numerics=exact | FileCheck %s --check-prefixes=CHECK,EXACT

// CHECK-LABEL: @even_blocks
// FAST: kernel.nest [250, 4000] ordered 1
// FAST: kernel.nest [250] ordered 1
// EXACT: kernel.nest [1000000] ordered 1
func.func @even_blocks(%x: tensor<1000000xf32>) -> tensor<f32> {
  %0 = topos.sum %x : tensor<1000000xf32> -> tensor<f32>
  return %0 : tensor<f32>
}

// A maximum is the same in any order. 10007 is a prime.
// CHECK-LABEL: @remainder
// CHECK: kernel.nest [2, 4096] ordered 1
// CHECK: kernel.nest [1815] ordered 1
// CHECK: kernel.load %arg0[1] + 8192
// CHECK: kernel.nest [3] ordered 1
func.func @remainder(%x: tensor<10007xf32>) -> tensor<f32> {
  %0 = topos.max_along %x axis 0 : tensor<10007xf32> -> tensor<f32>
  return %0 : tensor<f32>
}

// Each column has only one accumulator, so its blocks are shorter.
// CHECK-LABEL: @columns
// FAST: kernel.nest [4, 32, 256] ordered 1
// EXACT: kernel.nest [32, 1024] ordered 1
func.func @columns(%x: tensor<1024x32xf32>) -> tensor<32xf32> {
  %0 = topos.sum_along %x axis 0 : tensor<1024x32xf32> -> tensor<32xf32>
  return %0 : tensor<32xf32>
}
