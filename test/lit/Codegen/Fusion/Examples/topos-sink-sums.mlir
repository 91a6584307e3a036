// Each of 10 trips adds a thin product to a large sum. Now the loop only stacks its state, and one
// product after it sums over all trips.

// RUN: topos-opt %s --topos-sink-sums | FileCheck %s

!state = tensor<256xf32>
!sum = tensor<128x128xf32>
func.func @example(%xs: tensor<10x256xf32>, %first: !state) -> !sum {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c10 = arith.constant 10 : index
  %empty = tensor.empty() : !sum
  %zeros = topos_kernel.nest [16384] {
    %zero = arith.constant 0.0 : f32
    %stored = topos_kernel.store %zero, %empty[1] : !sum
    topos_kernel.yield %stored : !sum
  } : !sum
  %0:2 = scf.for %i = %c0 to %c10 step %c1 iter_args(%sum = %zeros, %h = %first) -> (!sum, !state) {
    %more = topos_kernel.nest [128, 128, 2] ordered 1 {
      %zero = arith.constant 0.0 : f32
      %c256 = arith.constant 256 : index
      %row = arith.muli %i, %c256 : index
      %x = topos_kernel.load %xs[1, 0, 128] at %row : tensor<10x256xf32>
      %y = topos_kernel.load %h[0, 1, 128] : !state
      %total = topos_kernel.carry %zero : f32
      %product = arith.mulf %x, %y : f32
      %next = arith.addf %total, %product : f32
      %term = topos_kernel.reduce %total, %next : f32
      %old = topos_kernel.load %sum[128, 1, 0] : !sum
      %new = arith.addf %old, %term : f32
      %stored = topos_kernel.store %new, %empty[128, 1, 0] : !sum
      topos_kernel.yield %stored : !sum
    } : !sum
    %later = math.tanh %h : !state
    scf.yield %more, %later : !sum, !state
  }
  return %0#0 : !sum
}

// CHECK: scf.for {{.*}} -> (tensor<256xf32>, tensor<10x256xf32>)
// CHECK:   scf.yield
// CHECK: topos_kernel.nest [128, 128, 20] ordered 1
