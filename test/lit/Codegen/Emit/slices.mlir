// Kernels that differ only in where their slices start are emitted once.

// RUN: topos-opt %s --topos-group --topos-assign-buffers --topos-emit-kernels | FileCheck %s

// CHECK-LABEL: func.func @rows(
// CHECK: topos_kernel.call @kernel.0 tasks 1(%arg0, %arg1)
// CHECK: %[[IN:.+]] = memref.reinterpret_cast %arg0 to offset: [16]
// CHECK: %[[OUT:.+]] = memref.reinterpret_cast %arg1 to offset: [8]
// CHECK: topos_kernel.call @kernel.0 tasks 1(%[[IN]], %[[OUT]])
// CHECK: func.func private @kernel.0
// CHECK-NOT: func.func
func.func @rows(%in: tensor<3x8xf32>, %out: tensor<3x8xf32>)
    -> (tensor<3x8xf32> {topos.in_place = 1 : i64}) {
  %0 = topos_kernel.nest [8] tile<> tasks<> {
    %x = topos_kernel.load %in[-1] + 7 : tensor<3x8xf32>
    %stored = topos_kernel.store %x, %out[1] : tensor<3x8xf32>
    topos_kernel.yield %stored : tensor<3x8xf32>
  } : tensor<3x8xf32>
  %1 = topos_kernel.nest [8] tile<> tasks<> {
    %x = topos_kernel.load %in[-1] + 23 : tensor<3x8xf32>
    %stored = topos_kernel.store %x, %0[1] + 8 : tensor<3x8xf32>
    topos_kernel.yield %stored : tensor<3x8xf32>
  } : tensor<3x8xf32>
  return %1 : tensor<3x8xf32>
}
