// RUN: topos-opt %s -split-input-file --topos-autodiff='func=f wrt=0 mode=split' | FileCheck %s

// The product's rule reads x but not w, and tanh's reads its result. Constants
// are made again.
// CHECK-LABEL: func.func @f_forward(
// CHECK:         %[[Y:.*]] = topos.map tanh
// CHECK:         %[[RESULT:.*]] = topos.mul
// CHECK-NEXT:    return %[[RESULT]], %arg1, %[[Y]] :
// CHECK:       func.func @f_backward(%arg0: tensor<4x2xf32>, %arg1: tensor<4x3xf32>, %arg2: tensor<4x3xf32>) -> tensor<2x3xf32>
// CHECK:         topos.leaf dense<2.0
func.func @f(%w: tensor<2x3xf32>, %x: tensor<4x2xf32>) -> tensor<4x3xf32> {
  %two = topos.leaf dense<2.0> : tensor<4x3xf32>
  %p = topos.matmul %x, %w : tensor<4x2xf32>, tensor<2x3xf32> -> tensor<4x3xf32>
  %t = topos.map tanh %p : tensor<4x3xf32>
  %y = topos.mul %t, %two : tensor<4x3xf32>
  return %y : tensor<4x3xf32>
}

// -----

// An extent is kept in place of a tensor whose contents no rule reads.
// CHECK-LABEL: func.func @f_forward(%arg0: tensor<?xf32>) -> (f32, index)
// CHECK:       func.func @f_backward(%arg0: index, %arg1: f32) -> tensor<?xf32>
func.func @f(%x: tensor<?xf32>) -> f32 {
  %c0 = arith.constant 0 : index
  %y = tensor.extract %x[%c0] : tensor<?xf32>
  return %y : f32
}

// -----

// A loop's residuals are its stacks.
// CHECK-LABEL: func.func @f_forward(%arg0: f32) -> (f32, tensor<8xf32>)
// CHECK:       func.func @f_backward(%arg0: tensor<8xf32>, %arg1: f32) -> f32
func.func @f(%x: f32) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %y = scf.for %i = %c0 to %c8 step %c1 iter_args(%h = %x) -> f32 {
    %e = math.exp %h : f32
    %next = arith.subf %h, %e : f32
    scf.yield %next : f32
  }
  return %y : f32
}

// -----

// A checkpoint's residuals are its arguments.
// CHECK-LABEL: func.func @f_forward(%arg0: f32) -> (f32, f32)
// CHECK:         return %0, %arg0 :
// CHECK:       func.func @f_backward(
// CHECK:         math.exp %arg0
func.func @f(%x: f32) -> f32 {
  %y = call @layer(%x) {topos.checkpoint} : (f32) -> f32
  return %y : f32
}

func.func private @layer(%x: f32) -> f32 {
  %e = math.exp %x : f32
  %y = math.tanh %e : f32
  return %y : f32
}

// -----

// CHECK-LABEL: func.func @f_forward(%arg0: f32, %arg1: f32) -> f32
// CHECK:       func.func @f_backward(%arg0: f32) -> (f32 {topos.unreached})
func.func @f(%unused: f32, %x: f32) -> f32 {
  return %x : f32
}
