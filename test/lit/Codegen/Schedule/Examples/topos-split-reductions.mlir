// Each row of 65,536 terms is summed in 16 segments, and then those are summed.

// RUN: topos-opt %s --topos-split-reductions | FileCheck %s

func.func @example(%in: tensor<131072xf32>, %out: tensor<2xf32>) -> tensor<2xf32> {
  %zero = arith.constant 0.0 : f32
  %0 = topos_kernel.nest [2, 65536] ordered 1 {
    %x = topos_kernel.load %in[65536, 1] : tensor<131072xf32>
    %total = topos_kernel.carry %zero : f32
    %next = arith.addf %total, %x : f32
    %sum = topos_kernel.reduce %total, %next : f32
    %stored = topos_kernel.store %sum, %out[1, 0] : tensor<2xf32>
    topos_kernel.yield %stored : tensor<2xf32>
  } : tensor<2xf32>
  return %0 : tensor<2xf32>
}

// CHECK: topos_kernel.nest [16, 2, 4096] ordered 1
// CHECK: topos_kernel.nest [2, 16] ordered 1
