// An elementwise op on tensors becomes a generic.

// RUN: topos-opt %s --topos-decompose | FileCheck %s

func.func @example(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = math.exp %x : tensor<8xf32>
  return %y : tensor<8xf32>
}

// CHECK: linalg.generic {{.*}} ins(%arg0 : tensor<8xf32>)
// CHECK:   math.exp %in : f32
