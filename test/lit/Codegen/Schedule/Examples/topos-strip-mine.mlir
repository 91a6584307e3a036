// Only the greatest of each row of scores is wanted. Each of 8 blocks computes a strip of 64 rows.

// RUN: topos-opt %s --topos-strip-mine='target=x86_64 cpu=x86-64-v3' | FileCheck %s

!thin = tensor<512x2xf32>
!wide = tensor<512x512xf32>
func.func @example(%x: !thin) -> tensor<512xf32> {
  %zero = arith.constant 0.0 : f32
  %wide = tensor.empty() : !wide
  %scores = topos_kernel.nest [512, 512, 2] ordered 1 {
    %a = topos_kernel.load %x[2, 0, 1] : !thin
    %b = topos_kernel.load %x[0, 2, 1] : !thin
    %total = topos_kernel.carry %zero : f32
    %product = arith.mulf %a, %b : f32
    %next = arith.addf %total, %product : f32
    %sum = topos_kernel.reduce %total, %next : f32
    %stored = topos_kernel.store %sum, %wide[512, 1, 0] : !wide
    topos_kernel.yield %stored : !wide
  } : !wide
  %empty = tensor.empty() : tensor<512xf32>
  %greatest = topos_kernel.nest [512, 512] ordered 1 {
    %score = topos_kernel.load %scores[512, 1] : !wide
    %best = topos_kernel.carry %zero : f32
    %next = arith.maximumf %best, %score : f32
    %top = topos_kernel.reduce %best, %next : f32
    %stored = topos_kernel.store %top, %empty[1, 0] : tensor<512xf32>
    topos_kernel.yield %stored : tensor<512xf32>
  } : tensor<512xf32>
  return %greatest : tensor<512xf32>
}

// CHECK-NOT: tensor<512x512xf32>
// CHECK:     topos_kernel.launch blocks 8
// CHECK:       topos_kernel.nest [64, 512, 2] ordered 1
// CHECK:       topos_kernel.nest [64, 512] ordered 1
