// RUN: topos-opt %s --topos-autodiff --topos-inline-calls --stats -o %t 2>&1 | FileCheck %s

// The rules are those of the loop, the product, the sine and the cosine. The loop saves its
// carry, the sine and the cosine.
// CHECK-DAG: 1 topos-autodiff - Requests expanded
// CHECK-DAG: 1 topos-autodiff - Ops replaced by simpler ones first
// CHECK-DAG: 4 topos-autodiff - Derivative rules applied
// CHECK-DAG: 3 topos-autodiff - Values saved for a backward block
// CHECK-DAG: 1 topos-inline-calls - Calls inlined
func.func private @f(%x: f32) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %y = scf.for %i = %c0 to %c4 step %c1 iter_args(%h = %x) -> f32 {
    %sine, %cosine = math.sincos %h : f32
    %next = arith.mulf %sine, %cosine : f32
    scf.yield %next : f32
  }
  return %y : f32
}

func.func @main(%x: f32) -> f32 {
  %y, %slope = topos.grad @f(%x) wrt [0] : (f32) -> (f32, f32)
  return %slope : f32
}
