// The loop multiplies without the guard. Only a product that is not finite
// takes the branch that has it.

// RUN: topos-opt %s --topos-defer-guards | FileCheck %s

func.func @example(%first: f32, %factor: f32, %goes_on: i1) -> f32 {
  %zero = arith.constant 0.0 : f32
  cf.br ^loop(%first : f32)
^loop(%g: f32):
  %product = arith.mulf %g, %factor : f32
  %is_zero = arith.cmpf oeq, %g, %zero : f32
  %is_nan = arith.cmpf uno, %product, %product : f32
  %acts = arith.andi %is_zero, %is_nan : i1
  %guarded = arith.select %acts, %zero, %product : f32
  cf.cond_br %goes_on, ^loop(%guarded : f32), ^end
^end:
  return %guarded : f32
}

// CHECK: cf.cond_br %6 weights([1, 1048576]), ^bb2, ^bb3(%1 : f32)
