// Each nest squares 4 of the 8 columns. Joined, they are one loop over all elements.

// RUN: topos-opt %s --topos-join-slices | FileCheck %s

func.func @example(%x: tensor<6x8xf32>) -> tensor<6x8xf32> {
  %empty = tensor.empty() : tensor<6x8xf32>
  %left = topos_kernel.nest [6, 4] {
    %a = topos_kernel.load %x[8, 1] : tensor<6x8xf32>
    %square = arith.mulf %a, %a : f32
    %stored = topos_kernel.store %square, %empty[8, 1] : tensor<6x8xf32>
    topos_kernel.yield %stored : tensor<6x8xf32>
  } : tensor<6x8xf32>
  %both = topos_kernel.nest [6, 4] {
    %a = topos_kernel.load %x[8, 1] + 4 : tensor<6x8xf32>
    %square = arith.mulf %a, %a : f32
    %stored = topos_kernel.store %square, %left[8, 1] + 4 : tensor<6x8xf32>
    topos_kernel.yield %stored : tensor<6x8xf32>
  } : tensor<6x8xf32>
  return %both : tensor<6x8xf32>
}

// CHECK:     topos_kernel.nest [48]
// CHECK-NOT: topos_kernel.nest
