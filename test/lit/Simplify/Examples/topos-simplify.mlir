// The branch is known and the product with 1 changes nothing, so both go. So does the fast-math
// flag, which would allow other bits.

// RUN: topos-opt %s --topos-simplify | FileCheck %s

func.func @example(%x: f32) -> f32 {
  %true = arith.constant true
  %one = arith.constant 1.0 : f32
  %y = scf.if %true -> f32 {
    %same = arith.mulf %x, %one : f32
    %square = arith.mulf %same, %x fastmath<fast> : f32
    scf.yield %square : f32
  } else {
    scf.yield %one : f32
  }
  return %y : f32
}

// CHECK:      func.func @example(%arg0: f32) -> f32 {
// CHECK-NEXT:   %0 = arith.mulf %arg0, %arg0 : f32
// CHECK-NEXT:   return %0 : f32
// CHECK-NEXT: }
