// A store of a small stride rewrites the gaps between its lanes, unless another task may write them.

// RUN: topos-opt %s --topos-group --topos-assign-buffers --topos-emit-kernels | FileCheck %s

// CHECK-LABEL: func.func private @kernel.0(
// CHECK-COUNT-3: vector.load
// CHECK-COUNT-2: vector.store
// CHECK-NOT: memref.store
func.func @own_gaps(%in: tensor<2x8xf32>, %out: tensor<32xf32>) -> tensor<32xf32> {
  %0 = topos_kernel.nest [2, 8] tile<loop = 1, width = 8> tasks<loops = [0], sizes = [1]> {
    %x = topos_kernel.load %in[8, 1] : tensor<2x8xf32>
    %stored = topos_kernel.store %x, %out[16, 2] : tensor<32xf32>
    topos_kernel.yield %stored : tensor<32xf32>
  } : tensor<32xf32>
  return %0 : tensor<32xf32>
}

// CHECK-LABEL: func.func private @kernel.1(
// CHECK-NOT: vector.store
// CHECK-COUNT-8: memref.store
func.func @shared_gaps(%in: tensor<2x8xf32>, %out: tensor<16xf32>) -> tensor<16xf32> {
  %0 = topos_kernel.nest [2, 8] tile<loop = 1, width = 8> tasks<loops = [0], sizes = [1]> {
    %x = topos_kernel.load %in[8, 1] : tensor<2x8xf32>
    %stored = topos_kernel.store %x, %out[1, 2] : tensor<16xf32>
    topos_kernel.yield %stored : tensor<16xf32>
  } : tensor<16xf32>
  return %0 : tensor<16xf32>
}
