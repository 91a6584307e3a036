// RUN: topos-opt %s --topos-group | FileCheck %s

// Captured tensors and scalars become operands, and a shared empty tensor does not stay shared.
// CHECK-LABEL: @isolates
// CHECK: %[[A:.+]] = tensor.empty
// CHECK: %[[FIRST:.+]] = topos_kernel.launch ins(%arg0, %arg1 : tensor<8xf32>, f32) outs(%[[A]] :
// CHECK: %[[B:.+]] = tensor.empty
// CHECK: topos_kernel.launch ins(%[[FIRST]] : tensor<8xf32>) outs(%[[B]] :
func.func @isolates(%x: tensor<8xf32>, %scale: f32) -> tensor<8xf32> {
  %empty = tensor.empty() : tensor<8xf32>
  %0 = topos_kernel.nest [8] {
    %a = topos_kernel.load %x[1] : tensor<8xf32>
    %b = arith.mulf %a, %scale : f32
    %stored = topos_kernel.store %b, %empty[1] : tensor<8xf32>
    topos_kernel.yield %stored : tensor<8xf32>
  } : tensor<8xf32>
  %1 = topos_kernel.nest [8] {
    %a = topos_kernel.load %0[-1] + 7 : tensor<8xf32>
    %stored = topos_kernel.store %a, %empty[1] : tensor<8xf32>
    topos_kernel.yield %stored : tensor<8xf32>
  } : tensor<8xf32>
  return %1 : tensor<8xf32>
}
