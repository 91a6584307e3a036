// The sum becomes a generic that adds into a tensor of -0, which leaves the first term as it is.

// RUN: topos-opt %s --convert-topos-to-linalg | FileCheck %s

func.func @example(%x: tensor<2x3xf32>) -> tensor<2xf32> {
  %y = topos.sum_along %x axis 1 : tensor<2x3xf32> -> tensor<2xf32>
  return %y : tensor<2xf32>
}

// CHECK:      #map = affine_map<(d0, d1) -> (d0, d1)>
// CHECK-NEXT: #map1 = affine_map<(d0, d1) -> (d0)>
// CHECK:      func.func @example(%arg0: tensor<2x3xf32>) -> tensor<2xf32> {
// CHECK-NEXT:   %cst = arith.constant -0.000000e+00 : f32
// CHECK-NEXT:   %0 = tensor.empty() : tensor<2xf32>
// CHECK-NEXT:   %1 = linalg.fill ins(%cst : f32) outs(%0 : tensor<2xf32>) -> tensor<2xf32>
// CHECK-NEXT:   %2 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "reduction"]} ins(%arg0 : tensor<2x3xf32>) outs(%1 : tensor<2xf32>) {
// CHECK-NEXT:   ^bb0(%in: f32, %out: f32):
// CHECK-NEXT:     %3 = arith.addf %out, %in : f32
// CHECK-NEXT:     linalg.yield %3 : f32
// CHECK-NEXT:   } -> tensor<2xf32>
// CHECK-NEXT:   return %2 : tensor<2xf32>
// CHECK-NEXT: }
