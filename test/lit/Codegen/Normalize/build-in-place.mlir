// RUN: topos-opt %s --convert-topos-to-linalg --topos-decompose --topos-normalize | FileCheck %s

// Padding two axes takes one fill and one copy.
// CHECK-LABEL: @two_axes
// CHECK:       topos_kernel.nest [42]
// CHECK:       topos_kernel.nest [4, 5]
// CHECK:         topos_kernel.store {{.*}}[7, 1] + 8 : tensor<6x7xf32>
// CHECK-NOT:   topos_kernel.nest
func.func @two_axes(%x: tensor<4x5xf32>) -> tensor<6x7xf32> {
  %0 = topos.pad %x axis 0 start 1 full_extent 6 : tensor<4x5xf32> -> tensor<6x5xf32>
  %1 = topos.pad %0 axis 1 start 1 full_extent 7 : tensor<6x5xf32> -> tensor<6x7xf32>
  return %1 : tensor<6x7xf32>
}

// A part that is needed by itself is copied.
// CHECK-LABEL: @shared
// CHECK:       topos_kernel.load {{.*}} : tensor<6x5xf32>
func.func @shared(%x: tensor<4x5xf32>) -> (tensor<6x5xf32>, tensor<6x7xf32>) {
  %0 = topos.pad %x axis 0 start 1 full_extent 6 : tensor<4x5xf32> -> tensor<6x5xf32>
  %1 = topos.pad %0 axis 1 start 1 full_extent 7 : tensor<6x5xf32> -> tensor<6x7xf32>
  return %0, %1 : tensor<6x5xf32>, tensor<6x7xf32>
}
