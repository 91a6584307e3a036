// The result becomes an argument, and the kernel writes straight to it.

// RUN: topos-opt %s --topos-assign-buffers | FileCheck %s

func.func @example(%arg0: tensor<8xf32>) -> tensor<8xf32> {
  %0 = tensor.empty() : tensor<8xf32>
  %1 = topos_kernel.launch ins(%arg0 : tensor<8xf32>) outs(%0 : tensor<8xf32>) {
  ^bb0(%arg1: index, %arg2: tensor<8xf32>, %arg3: tensor<8xf32>):
    %2 = topos_kernel.nest [8] {
      %3 = topos_kernel.load %arg2[1] : tensor<8xf32>
      %4 = math.exp %3 : f32
      %5 = topos_kernel.store %4, %arg3[1] : tensor<8xf32>
      topos_kernel.yield %5 : tensor<8xf32>
    } : tensor<8xf32>
    topos_kernel.yield %2 : tensor<8xf32>
  } -> tensor<8xf32>
  return %1 : tensor<8xf32>
}

// CHECK: func.func @example(%arg0: memref<8xf32>, %arg1: memref<8xf32> {topos_kernel.result = 0 : i64})
// CHECK:   topos_kernel.launch ins(%arg0 : memref<8xf32>) outs(%arg1 : memref<8xf32>)
