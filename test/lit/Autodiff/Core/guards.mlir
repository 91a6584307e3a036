// RUN: topos-opt %s -split-input-file --topos-autodiff='func=f mode=vjp' | FileCheck %s
// RUN: topos-opt %s -split-input-file --topos-autodiff='func=f mode=jvp' | FileCheck %s

// A constant factor needs no guard.
// CHECK-LABEL: func.func @f_
// CHECK-NOT:     topos.where
// CHECK:         return
func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  %half = topos.leaf dense<0.5> : tensor<f32>
  %halves = topos.broadcast %half shape [4] : tensor<f32> -> tensor<4xf32>
  %product = topos.mul %halves, %x : tensor<4xf32>
  %y = topos.div %product, %halves : tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

// The derivative of a contraction is a plain contraction, which adds in f32.
// CHECK-LABEL: func.func @f_
// CHECK:         linalg.matmul
// CHECK-NOT:     arith.select
// CHECK:         %[[FIRST:.*]] = arith.mulf %{{.*}}, %{{[^ ]*}} : f32
// CHECK-NEXT:    arith.addf %out, %[[FIRST]] : f32
// CHECK-NOT:     arith.select
// CHECK:         %[[SECOND:.*]] = arith.mulf %{{.*}}, %{{[^ ]*}} : f32
// CHECK-NEXT:    arith.addf %out, %[[SECOND]] : f32
// CHECK-NOT:     arith.select
// CHECK:         return
func.func @f(%a: tensor<2x3xbf16>, %b: tensor<3x4xbf16>) -> tensor<2x4xbf16> {
  %zeros = arith.constant dense<0.0> : tensor<2x4xbf16>
  %y = linalg.matmul ins(%a, %b : tensor<2x3xbf16>, tensor<3x4xbf16>)
      outs(%zeros : tensor<2x4xbf16>) -> tensor<2x4xbf16>
  return %y : tensor<2x4xbf16>
}

// -----

// The function keeps its flags, and its derivative has none.
// CHECK-LABEL: func.func @f(
// CHECK:         fastmath<fast>
// CHECK:       func.func @f_
// CHECK-NOT:     fastmath
func.func @f(%x: tensor<4xf32>) -> tensor<f32> {
  %low = arith.constant dense<0xFF800000> : tensor<f32>
  %e = math.exp %x fastmath<afn> : tensor<4xf32>
  %y = linalg.reduce ins(%e : tensor<4xf32>) outs(%low : tensor<f32>) dimensions = [0]
    (%entry: f32, %held: f32) {
      %square = arith.mulf %entry, %entry fastmath<fast> : f32
      %largest = arith.maximumf %held, %square fastmath<nnan> : f32
      linalg.yield %largest : f32
    }
  return %y : tensor<f32>
}
