// The schedule asks for 4 tasks of 128 elements, in vectors of 8.

// RUN: topos-opt %s --topos-emit-kernels | FileCheck %s

func.func @example(%in: memref<512xf32>, %out: memref<512xf32>) {
  topos_kernel.launch ins(%in : memref<512xf32>) outs(%out : memref<512xf32>) {
  ^bb0(%block: index, %x: tensor<512xf32>, %y: tensor<512xf32>):
    %0 = topos_kernel.nest [512] tile<loop = 0, width = 8> tasks<loops = [0], sizes = [128]> {
      %a = topos_kernel.load %x[1] : tensor<512xf32>
      %b = math.exp %a : f32
      %stored = topos_kernel.store %b, %y[1] : tensor<512xf32>
      topos_kernel.yield %stored : tensor<512xf32>
    } : tensor<512xf32>
    topos_kernel.yield %0 : tensor<512xf32>
  }
  return
}

// CHECK: topos_kernel.call @kernel.0 tasks 4(%arg0, %arg1)
// CHECK: func.func private @kernel.0(%arg0: index, {{.*}})
// CHECK:   affine.for %arg4 = 0 to 128 step 8
// CHECK:     vector.load
// CHECK:     math.exp {{.*}} : vector<8xf32>
// CHECK:     vector.store
