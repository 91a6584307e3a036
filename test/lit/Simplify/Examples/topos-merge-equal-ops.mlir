// The second exponential is the first one again.

// RUN: topos-opt %s --topos-merge-equal-ops | FileCheck %s

func.func @example(%x: f32) -> f32 {
  %a = math.exp %x : f32
  %b = math.exp %x : f32
  %y = arith.addf %a, %b : f32
  return %y : f32
}

// CHECK:      func.func @example(%arg0: f32) -> f32 {
// CHECK-NEXT:   %0 = math.exp %arg0 : f32
// CHECK-NEXT:   %1 = arith.addf %0, %0 : f32
// CHECK-NEXT:   return %1 : f32
// CHECK-NEXT: }
