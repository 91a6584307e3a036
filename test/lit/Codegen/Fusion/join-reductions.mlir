// RUN: topos-opt %s --convert-topos-to-linalg --topos-decompose --topos-normalize -o %t
// RUN: topos-opt %t --topos-join-sums | FileCheck %s
// RUN: topos-opt %t --topos-join-sums=numerics=exact | FileCheck %s --check-prefix=EXACT

// CHECK-LABEL: @channels
// CHECK:       topos_kernel.nest [3, 2, 20] ordered 2
// CHECK:         topos_kernel.load %arg0[20, 60, 1]
// CHECK-NOT:   topos_kernel.nest
// EXACT-LABEL: @channels
// EXACT-COUNT-3: topos_kernel.nest
// EXACT-LABEL: @of_maxima
func.func @channels(%x: tensor<2x3x4x5xf32>) -> tensor<3xf32> {
  %0 = topos.sum_along %x axis 3 : tensor<2x3x4x5xf32> -> tensor<2x3x4xf32>
  %1 = topos.sum_along %0 axis 2 : tensor<2x3x4xf32> -> tensor<2x3xf32>
  %2 = topos.sum_along %1 axis 0 : tensor<2x3xf32> -> tensor<3xf32>
  return %2 : tensor<3xf32>
}

// CHECK-LABEL: @of_maxima
// CHECK-COUNT-2: topos_kernel.nest
func.func @of_maxima(%x: tensor<3x4x5xf32>) -> tensor<3xf32> {
  %0 = topos.max_along %x axis 2 : tensor<3x4x5xf32> -> tensor<3x4xf32>
  %1 = topos.sum_along %0 axis 1 : tensor<3x4xf32> -> tensor<3xf32>
  return %1 : tensor<3xf32>
}
