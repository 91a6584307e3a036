// A slice of every other element, and a reshape of it, become the strides of one nest.

// RUN: topos-opt %s --topos-normalize | FileCheck %s

func.func @example(%x: tensor<16xf32>) -> tensor<2x4xf32> {
  %odd = tensor.extract_slice %x[1] [8] [2] : tensor<16xf32> to tensor<8xf32>
  %y = tensor.expand_shape %odd [[0, 1]] output_shape [2, 4] : tensor<8xf32> into tensor<2x4xf32>
  return %y : tensor<2x4xf32>
}

// CHECK:      func.func @example(%arg0: tensor<16xf32>) -> tensor<2x4xf32> {
// CHECK-NEXT:   %0 = tensor.empty() : tensor<2x4xf32>
// CHECK-NEXT:   %1 = topos_kernel.nest [8] {
// CHECK-NEXT:     %2 = topos_kernel.load %arg0[2] + 1 : tensor<16xf32>
// CHECK-NEXT:     %3 = topos_kernel.store %2, %0[1] : tensor<2x4xf32>
// CHECK-NEXT:     topos_kernel.yield %3 : tensor<2x4xf32>
// CHECK-NEXT:   } : tensor<2x4xf32>
// CHECK-NEXT:   return %1 : tensor<2x4xf32>
// CHECK-NEXT: }
