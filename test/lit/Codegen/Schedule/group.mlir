// RUN: topos-opt %s --topos-group=cores=2 | FileCheck %s --check-prefixes=CHECK,FEW
// RUN: topos-opt %s --topos-group=cores=64 | FileCheck %s --check-prefixes=CHECK,MANY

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

// Four long blocks keep two cores busy, but not 64.
// CHECK-LABEL: @few_blocks
// FEW: topos_kernel.launch blocks 4
// MANY: scf.for %[[BLOCK:.+]] = {{.*}} iter_args(%[[OUT:.+]] = %arg1)
// MANY: topos_kernel.launch ins(%[[BLOCK]], %arg0 : {{.*}} outs(%[[OUT]] :
!all = tensor<4194304xf32>
func.func @few_blocks(%x: !all, %y: !all) -> !all {
  %0 = topos_kernel.launch blocks 4 ins(%x : !all) outs(%y : !all) {
  ^bb0(%block: index, %in: !all, %out: !all):
    %1 = topos_kernel.nest [1048576] {
      %size = arith.constant 1048576 : index
      %start = arith.muli %block, %size : index
      %a = topos_kernel.load %in[1] at %start : !all
      %b = math.exp %a : f32
      %stored = topos_kernel.store %b, %out[1] at %start : !all
      topos_kernel.yield %stored : !all
    } : !all
    topos_kernel.yield %1 : !all
  } -> !all
  return %0 : !all
}
