// RUN: topos-opt %s --convert-topos-to-linalg --topos-decompose --topos-normalize \
// RUN:   --topos-hoist-packing='target=x86_64 cpu=x86-64-v4' | FileCheck %s

// CHECK-LABEL: @invariant_weights
// CHECK: %[[PANELS:.+]] = kernel.nest
// CHECK: kernel.load %arg1[
// CHECK: scf.for
// CHECK: kernel.load %[[PANELS]][
func.func @invariant_weights(%h: tensor<48x128xf32>, %w: tensor<128x128xf32>, %n: index)
    -> tensor<48x128xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %0 = scf.for %i = %c0 to %n step %c1 iter_args(%state = %h) -> tensor<48x128xf32> {
    %t = topos.permute %w order [1, 0] : tensor<128x128xf32> -> tensor<128x128xf32>
    %1 = topos.matmul %state, %t : tensor<48x128xf32>, tensor<128x128xf32> -> tensor<48x128xf32>
    scf.yield %1 : tensor<48x128xf32>
  }
  return %0 : tensor<48x128xf32>
}

// CHECK-LABEL: @carried_operand
// CHECK-NOT: kernel.nest
// CHECK: scf.for
func.func @carried_operand(%h: tensor<128x128xf32>, %n: index) -> tensor<128x128xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %0 = scf.for %i = %c0 to %n step %c1 iter_args(%state = %h) -> tensor<128x128xf32> {
    %1 = topos.matmul %state, %state
        : tensor<128x128xf32>, tensor<128x128xf32> -> tensor<128x128xf32>
    scf.yield %1 : tensor<128x128xf32>
  }
  return %0 : tensor<128x128xf32>
}

// The state would be less to transpose, but the weights need it only once.
// CHECK-LABEL: @few_rows
// CHECK: %[[PANELS:.+]] = kernel.nest
// CHECK: kernel.load %arg1[
// CHECK: scf.for
// CHECK: kernel.load %[[PANELS]][
func.func @few_rows(%h: tensor<32x512xf32>, %w: tensor<512x512xf32>, %n: index)
    -> tensor<32x512xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %0 = scf.for %i = %c0 to %n step %c1 iter_args(%state = %h) -> tensor<32x512xf32> {
    %t = topos.permute %w order [1, 0] : tensor<512x512xf32> -> tensor<512x512xf32>
    %1 = topos.matmul %state, %t : tensor<32x512xf32>, tensor<512x512xf32> -> tensor<32x512xf32>
    scf.yield %1 : tensor<32x512xf32>
  }
  return %0 : tensor<32x512xf32>
}
