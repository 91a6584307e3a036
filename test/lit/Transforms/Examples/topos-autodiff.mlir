// The request becomes a call of a new function, which computes x + sin x and then its slope,
// 1 + cos x. The sweep starts from a seed of 1, and runs the rule of each op, newest first.

// RUN: topos-opt %s --topos-autodiff | FileCheck %s

func.func private @f(%x: f32) -> f32 {
  %sine = math.sin %x : f32
  %y = arith.addf %x, %sine : f32
  return %y : f32
}

func.func @example(%x: f32) -> f32 {
  %y, %slope = topos.grad @f(%x) wrt [0] : (f32) -> (f32, f32)
  return %slope : f32
}

// CHECK:      func.func private @f_grad(%arg0: f32) -> (f32, f32) {
// CHECK-NEXT:   %0 = math.sin %arg0 : f32
// CHECK-NEXT:   %1 = arith.addf %arg0, %0 : f32
// CHECK-NEXT:   %cst = arith.constant 1.000000e+00 : f32
// CHECK-NEXT:   %2 = math.cos %arg0 : f32
// CHECK-NEXT:   %3 = arith.mulf %cst, %2 : f32
// CHECK-NEXT:   %4 = arith.addf %cst, %3 : f32
// CHECK-NEXT:   return %1, %4 : f32, f32
// CHECK-NEXT: }
// CHECK-NEXT: func.func @example(%arg0: f32) -> f32 {
// CHECK-NEXT:   %0:2 = call @f_grad(%arg0) : (f32) -> (f32, f32)
// CHECK-NEXT:   return %0#1 : f32
// CHECK-NEXT: }
