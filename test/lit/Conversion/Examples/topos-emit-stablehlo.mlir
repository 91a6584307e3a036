// The sum of 16-bit floats is taken in f32, as in Topos.

// RUN: topos-opt %s --topos-emit-stablehlo | FileCheck %s

func.func @example(%x: tensor<2x3xbf16>) -> tensor<2xbf16> {
  %y = topos.sum_along %x axis 1 : tensor<2x3xbf16> -> tensor<2xbf16>
  return %y : tensor<2xbf16>
}

// CHECK:      func.func @main(%arg0: tensor<2x3xbf16>) -> tensor<2xbf16> {
// CHECK-NEXT:   %0 = "stablehlo.convert"(%arg0) : (tensor<2x3xbf16>) -> tensor<2x3xf32>
// CHECK-NEXT:   %1 = "stablehlo.constant"() {value = dense<0.000000e+00> : tensor<f32>} : () -> tensor<f32>
// CHECK-NEXT:   %2 = "stablehlo.reduce"(%0, %1) ({
// CHECK-NEXT:   ^bb0(%arg1: tensor<f32>, %arg2: tensor<f32>):
// CHECK-NEXT:     %4 = "stablehlo.add"(%arg1, %arg2) : (tensor<f32>, tensor<f32>) -> tensor<f32>
// CHECK-NEXT:     "stablehlo.return"(%4) : (tensor<f32>) -> ()
// CHECK-NEXT:   }) {dimensions = array<i64: 1>} : (tensor<2x3xf32>, tensor<f32>) -> tensor<2xf32>
// CHECK-NEXT:   %3 = "stablehlo.convert"(%2) : (tensor<2xf32>) -> tensor<2xbf16>
// CHECK-NEXT:   return %3 : tensor<2xbf16>
// CHECK-NEXT: }
