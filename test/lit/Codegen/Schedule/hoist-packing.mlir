// RUN: topos-opt %s --topos-hoist-packing='target=x86_64 cpu=x86-64-v4' | FileCheck %s

// CHECK-LABEL: @invariant_weights
// CHECK: %[[PANELS:.+]] = topos_kernel.nest
// CHECK: topos_kernel.load %arg1[
// CHECK: scf.for
// CHECK: topos_kernel.load %[[PANELS]][
func.func @invariant_weights(%arg0: tensor<48x128xf32>, %arg1: tensor<128x128xf32>, %arg2: index) -> tensor<48x128xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %0 = scf.for %arg3 = %c0 to %arg2 step %c1 iter_args(%arg4 = %arg0) -> (tensor<48x128xf32>) {
    %1 = tensor.empty() : tensor<48x128xf32>
    %2 = topos_kernel.nest [48, 128, 128] ordered 1 {
      %3 = topos_kernel.load %arg4[128, 0, 1] : tensor<48x128xf32>
      %4 = topos_kernel.load %arg1[0, 128, 1] : tensor<128x128xf32>
      %cst = arith.constant -0.000000e+00 : f32
      %5 = topos_kernel.carry %cst : f32
      %6 = arith.mulf %3, %4 : f32
      %7 = arith.addf %5, %6 : f32
      %8 = topos_kernel.reduce %5, %7 : f32
      %9 = topos_kernel.store %8, %1[128, 1, 0] : tensor<48x128xf32>
      topos_kernel.yield %9 : tensor<48x128xf32>
    } : tensor<48x128xf32>
    scf.yield %2 : tensor<48x128xf32>
  }
  return %0 : tensor<48x128xf32>
}

// CHECK-LABEL: @carried_operand
// CHECK-NOT: topos_kernel.nest
// CHECK: scf.for
func.func @carried_operand(%arg0: tensor<128x128xf32>, %arg1: index) -> tensor<128x128xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %0 = scf.for %arg2 = %c0 to %arg1 step %c1 iter_args(%arg3 = %arg0) -> (tensor<128x128xf32>) {
    %1 = tensor.empty() : tensor<128x128xf32>
    %2 = topos_kernel.nest [128, 128, 128] ordered 1 {
      %3 = topos_kernel.load %arg3[128, 0, 1] : tensor<128x128xf32>
      %4 = topos_kernel.load %arg3[0, 1, 128] : tensor<128x128xf32>
      %cst = arith.constant -0.000000e+00 : f32
      %5 = topos_kernel.carry %cst : f32
      %6 = arith.mulf %3, %4 : f32
      %7 = arith.addf %5, %6 : f32
      %8 = topos_kernel.reduce %5, %7 : f32
      %9 = topos_kernel.store %8, %1[128, 1, 0] : tensor<128x128xf32>
      topos_kernel.yield %9 : tensor<128x128xf32>
    } : tensor<128x128xf32>
    scf.yield %2 : tensor<128x128xf32>
  }
  return %0 : tensor<128x128xf32>
}

// The state would be less to transpose, but the weights need it only once.
// CHECK-LABEL: @few_rows
// CHECK: %[[PANELS:.+]] = topos_kernel.nest
// CHECK: topos_kernel.load %arg1[
// CHECK: scf.for
// CHECK: topos_kernel.load %[[PANELS]][
func.func @few_rows(%arg0: tensor<32x512xf32>, %arg1: tensor<512x512xf32>, %arg2: index) -> tensor<32x512xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %0 = scf.for %arg3 = %c0 to %arg2 step %c1 iter_args(%arg4 = %arg0) -> (tensor<32x512xf32>) {
    %1 = tensor.empty() : tensor<32x512xf32>
    %2 = topos_kernel.nest [32, 512, 512] ordered 1 {
      %3 = topos_kernel.load %arg4[512, 0, 1] : tensor<32x512xf32>
      %4 = topos_kernel.load %arg1[0, 512, 1] : tensor<512x512xf32>
      %cst = arith.constant -0.000000e+00 : f32
      %5 = topos_kernel.carry %cst : f32
      %6 = arith.mulf %3, %4 : f32
      %7 = arith.addf %5, %6 : f32
      %8 = topos_kernel.reduce %5, %7 : f32
      %9 = topos_kernel.store %8, %1[512, 1, 0] : tensor<32x512xf32>
      topos_kernel.yield %9 : tensor<32x512xf32>
    } : tensor<32x512xf32>
    scf.yield %2 : tensor<32x512xf32>
  }
  return %0 : tensor<32x512xf32>
}
