// The shape of the argument reaches a copy of the generic callee, and through it the result.

// RUN: topos-opt %s --topos-infer-shapes | FileCheck %s

func.func private @flip(%x: tensor<*xf32>) -> tensor<*xf32> {
  %y = topos.permute %x order [1, 0] : tensor<*xf32> -> tensor<*xf32>
  return %y : tensor<*xf32>
}

func.func @example(%x: tensor<2x3xf32>) -> tensor<*xf32> {
  %any = tensor.cast %x : tensor<2x3xf32> to tensor<*xf32>
  %y = call @flip(%any) : (tensor<*xf32>) -> tensor<*xf32>
  return %y : tensor<*xf32>
}

// CHECK:      func.func private @flip_0(%arg0: tensor<2x3xf32>) -> tensor<3x2xf32> {
// CHECK-NEXT:   %0 = topos.permute %arg0 order [1, 0] : tensor<2x3xf32> -> tensor<3x2xf32>
// CHECK-NEXT:   return %0 : tensor<3x2xf32>
// CHECK-NEXT: }
// CHECK-NEXT: func.func @example(%arg0: tensor<2x3xf32>) -> tensor<3x2xf32> {
// CHECK-NEXT:   %0 = call @flip_0(%arg0) : (tensor<2x3xf32>) -> tensor<3x2xf32>
// CHECK-NEXT:   return %0 : tensor<3x2xf32>
// CHECK-NEXT: }
