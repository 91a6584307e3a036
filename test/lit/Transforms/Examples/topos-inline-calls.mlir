// Both calls give way to the callee's body. The two negations stay, where `--inline` would
// cancel them.

// RUN: topos-opt %s --topos-inline-calls | FileCheck %s

func.func private @negate(%x: f32) -> f32 {
  %y = arith.negf %x : f32
  return %y : f32
}

func.func @example(%x: f32) -> f32 {
  %once = call @negate(%x) : (f32) -> f32
  %twice = call @negate(%once) : (f32) -> f32
  return %twice : f32
}

// CHECK:      func.func @example(%arg0: f32) -> f32 {
// CHECK-NEXT:   %0 = arith.negf %arg0 : f32
// CHECK-NEXT:   %1 = arith.negf %0 : f32
// CHECK-NEXT:   return %1 : f32
// CHECK-NEXT: }
