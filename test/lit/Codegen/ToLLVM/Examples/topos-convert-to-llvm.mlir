// Each op becomes its like in the LLVM dialect.

// RUN: topos-opt %s --topos-convert-to-llvm | FileCheck %s

func.func @example(%x: f32) -> f32 {
  %y = arith.mulf %x, %x : f32
  return %y : f32
}

// CHECK:      llvm.func @example(%arg0: f32) -> f32 {
// CHECK-NEXT:   %0 = llvm.fmul %arg0, %arg0 : f32
// CHECK-NEXT:   llvm.return %0 : f32
// CHECK-NEXT: }
