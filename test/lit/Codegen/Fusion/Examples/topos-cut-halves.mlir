// The sine is kept, since both halves read it. The cosine is computed when the seed has come.

// RUN: topos-opt %s --topos-cut-halves='seeds=1 outputs=1' | FileCheck %s

func.func @example(%x: f32, %seed: f32) -> (f32, f32) {
  %sine = math.sin %x : f32
  %cosine = math.cos %x : f32
  %square = arith.mulf %sine, %sine : f32
  %slope = arith.mulf %sine, %cosine : f32
  %gradient = arith.mulf %slope, %seed : f32
  return %square, %gradient : f32, f32
}

// CHECK-LABEL: func.func @example_forward(%arg0: f32) -> (f32, f32)
// CHECK-NOT: math.cos
// CHECK-LABEL: func.func @example_backward(%arg0: f32, %arg1: f32, %arg2: f32) -> f32
// CHECK-NOT: math.sin
// CHECK: math.cos
