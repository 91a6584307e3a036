// Every trip would transpose `%w` into panels. A nest ahead of the loop does that once.

// RUN: topos-opt %s --topos-hoist-packing='target=x86_64 cpu=x86-64-v3' | FileCheck %s

!matrix = tensor<64x64xf32>
func.func @example(%first: !matrix, %w: !matrix, %n: index) -> !matrix {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %last = scf.for %i = %c0 to %n step %c1 iter_args(%h = %first) -> !matrix {
    %empty = tensor.empty() : !matrix
    %0 = topos_kernel.nest [64, 64, 64] ordered 1 {
      %x = topos_kernel.load %h[64, 0, 1] : !matrix
      %y = topos_kernel.load %w[0, 64, 1] : !matrix
      %total = topos_kernel.carry %zero : f32
      %product = arith.mulf %x, %y : f32
      %next = arith.addf %total, %product : f32
      %sum = topos_kernel.reduce %total, %next : f32
      %stored = topos_kernel.store %sum, %empty[64, 1, 0] : !matrix
      topos_kernel.yield %stored : !matrix
    } : !matrix
    scf.yield %0 : !matrix
  }
  return %last : !matrix
}

// CHECK: %1 = topos_kernel.nest [4, 64, 16]
// CHECK:   topos_kernel.load %arg1[1024, 1, 64]
// CHECK: scf.for
// CHECK:   topos_kernel.nest [64, 4, 16, 64] ordered 1 tile<loop = 2, width = 8, vectors = 2, {{.*}}>
// CHECK:     topos_kernel.load %1[0, 1024, 1, 16]
