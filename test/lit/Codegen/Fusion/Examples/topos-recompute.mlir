// The 1 MiB of `%scores` come from 4 KiB. The last nest needs all of `%mixed` first, so it gets scores
// of its own, and neither copy has to be whole in memory.

// RUN: topos-opt %s --topos-recompute | FileCheck %s

!thin = tensor<512x2xf32>
!wide = tensor<512x512xf32>
func.func @example(%x: !thin) -> !thin {
  %zero = arith.constant 0.0 : f32
  %thin = tensor.empty() : !thin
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
  %mixed = topos_kernel.nest [512, 2, 512] ordered 1 {
    %a = topos_kernel.load %scores[512, 0, 1] : !wide
    %b = topos_kernel.load %x[0, 1, 2] : !thin
    %total = topos_kernel.carry %zero : f32
    %product = arith.mulf %a, %b : f32
    %next = arith.addf %total, %product : f32
    %sum = topos_kernel.reduce %total, %next : f32
    %stored = topos_kernel.store %sum, %thin[2, 1, 0] : !thin
    topos_kernel.yield %stored : !thin
  } : !thin
  %again = topos_kernel.nest [512, 2, 512] ordered 1 {
    %a = topos_kernel.load %scores[512, 0, 1] : !wide
    %b = topos_kernel.load %mixed[0, 1, 2] : !thin
    %total = topos_kernel.carry %zero : f32
    %product = arith.mulf %a, %b : f32
    %next = arith.addf %total, %product : f32
    %sum = topos_kernel.reduce %total, %next : f32
    %stored = topos_kernel.store %sum, %thin[2, 1, 0] : !thin
    topos_kernel.yield %stored : !thin
  } : !thin
  return %again : !thin
}

// CHECK: %[[FIRST:.*]] = topos_kernel.nest [512, 512, 2]
// CHECK:   topos_kernel.load %[[FIRST]][512, 0, 1]
// CHECK: %[[SECOND:.*]] = topos_kernel.nest [512, 512, 2]
// CHECK:   topos_kernel.load %[[SECOND]][512, 0, 1]
