// The launch takes as operands what its nest reads and writes.

// RUN: topos-opt %s --topos-group | FileCheck %s

func.func @example(%in: tensor<8xf32>, %out: tensor<8xf32>) -> tensor<8xf32> {
  %0 = topos_kernel.nest [8] {
    %x = topos_kernel.load %in[1] : tensor<8xf32>
    %y = math.exp %x : f32
    %stored = topos_kernel.store %y, %out[1] : tensor<8xf32>
    topos_kernel.yield %stored : tensor<8xf32>
  } : tensor<8xf32>
  return %0 : tensor<8xf32>
}

// CHECK:      func.func @example(%arg0: tensor<8xf32>, %arg1: tensor<8xf32>) -> tensor<8xf32> {
// CHECK-NEXT:   %0 = topos_kernel.launch ins(%arg0 : tensor<8xf32>) outs(%arg1 : tensor<8xf32>) {
// CHECK-NEXT:   ^bb0(%arg2: index, %arg3: tensor<8xf32>, %arg4: tensor<8xf32>):
// CHECK-NEXT:     %1 = topos_kernel.nest [8] {
// CHECK-NEXT:       %2 = topos_kernel.load %arg3[1] : tensor<8xf32>
// CHECK-NEXT:       %3 = math.exp %2 : f32
// CHECK-NEXT:       %4 = topos_kernel.store %3, %arg4[1] : tensor<8xf32>
// CHECK-NEXT:       topos_kernel.yield %4 : tensor<8xf32>
// CHECK-NEXT:     } : tensor<8xf32>
// CHECK-NEXT:     topos_kernel.yield %1 : tensor<8xf32>
// CHECK-NEXT:   } -> tensor<8xf32>
// CHECK-NEXT:   return %0 : tensor<8xf32>
// CHECK-NEXT: }
