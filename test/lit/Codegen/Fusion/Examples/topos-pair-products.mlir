// Both factors are copied to words of two neighbours along the depth, whose 32 steps become 16.

// RUN: topos-opt %s --topos-pair-products='target=x86_64 cpu=znver4' | FileCheck %s

func.func @example(%x: tensor<64x32xbf16>, %w: tensor<32x64xbf16>) -> tensor<64x64xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<64x64xf32>
  %y = topos_kernel.nest [64, 64, 32] ordered 1 {
    %a = topos_kernel.load %x[32, 0, 1] : tensor<64x32xbf16>
    %b = topos_kernel.load %w[0, 1, 64] : tensor<32x64xbf16>
    %wide_a = arith.extf %a : bf16 to f32
    %wide_b = arith.extf %b : bf16 to f32
    %total = topos_kernel.carry %zero : f32
    %product = arith.mulf %wide_a, %wide_b : f32
    %next = arith.addf %total, %product : f32
    %sum = topos_kernel.reduce %total, %next : f32
    %stored = topos_kernel.store %sum, %empty[64, 1, 0] : tensor<64x64xf32>
    topos_kernel.yield %stored : tensor<64x64xf32>
  } : tensor<64x64xf32>
  return %y : tensor<64x64xf32>
}

// CHECK: topos_kernel.nest [64, 64, 16] ordered 1
// CHECK:   topos_kernel.load {{.*}}[16, 0, 1] : tensor<1024xi32>
// CHECK:   topos_kernel.load {{.*}}[0, 1, 64] : tensor<1024xi32>
// CHECK:   topos_kernel.dot
