// RUN: topos-opt %s -split-input-file --topos-autodiff | FileCheck %s --implicit-check-not='topos.{{grad|vjp|jvp}}'

// Equal requests share a derivative, and the original is left as it is.
// CHECK-LABEL: func.func @square(
// CHECK-NEXT:    topos.mul %arg0, %arg0
// CHECK-NEXT:    return
// CHECK:       func.func private @square_grad(%arg0: tensor<f32>) -> (tensor<f32>, tensor<f32>)
// CHECK:         topos.leaf dense<1.0
// CHECK-NOT:   func.func private
// CHECK:       func.func @twice(
// CHECK-COUNT-2: call @square_grad(
func.func @square(%x: tensor<f32>) -> tensor<f32> {
  %y = topos.mul %x, %x : tensor<f32>
  return %y : tensor<f32>
}

func.func @twice(%x: tensor<f32>) -> tensor<f32> {
  %y, %a = topos.grad @square(%x) wrt [0] : (tensor<f32>) -> (tensor<f32>, tensor<f32>)
  %z, %b = topos.grad @square(%a) wrt [0] : (tensor<f32>) -> (tensor<f32>, tensor<f32>)
  return %b : tensor<f32>
}

// -----

// A request may come before, and be made of, a function that holds one.
// CHECK-LABEL: func.func @curvature(
// CHECK:         call @slope_jvp(
// CHECK:       func.func private @slope_jvp(
// CHECK-NOT:     call
// CHECK:         math.sin
// CHECK:         return
func.func @curvature(%x: f16) -> f16 {
  %y, %t = topos.jvp @slope(%x) wrt [0] tangents(%x) : (f16, f16) -> (f16, f16)
  return %t : f16
}

func.func @slope(%x: f16) -> f16 {
  %y, %g = topos.grad @sine(%x) wrt [0] : (f16) -> (f16, f16)
  return %g : f16
}

func.func @sine(%x: f16) -> f16 {
  %y = math.sin %x : f16
  return %y : f16
}

// -----

// The seed enters at the first result. What only the second depends on gets
// nothing, nor does what is detached.
// CHECK-LABEL: func.func private @partly_grad(
// CHECK-SAME:    -> (tensor<f32>, tensor<f32>, tensor<f32> {topos.unreached}, tensor<f32>, tensor<f32> {topos.unreached})
// CHECK:         topos.map exp
// CHECK-NOT:     topos.add
// CHECK-COUNT-2: topos.leaf dense<0.0
func.func @partly(%a: tensor<f32>, %b: tensor<f32>, %c: tensor<f32>)
    -> (tensor<f32>, tensor<f32>) {
  %still = topos.detach %c : tensor<f32>
  %y = topos.mul %a, %still : tensor<f32>
  %z = topos.map exp %b : tensor<f32>
  return %y, %z : tensor<f32>, tensor<f32>
}

func.func @main(%x: tensor<f32>) {
  %r:5 = topos.grad @partly(%x, %x, %x) wrt [1, 0, 2]
      : (tensor<f32>, tensor<f32>, tensor<f32>)
      -> (tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>)
  return
}

// -----

// Contributions add newest first, held total first, and nothing is folded.
// CHECK-LABEL: func.func private @order_vjp(%arg0: f32, %arg1: f32)
// CHECK:         arith.mulf %arg1, %arg0
// CHECK:         %[[FIRST:.*]] = arith.select
// CHECK:         arith.mulf %arg1, %1
// CHECK:         %[[SECOND:.*]] = arith.select
// CHECK:         %[[ONCE:.*]] = arith.negf %[[FIRST]]
// CHECK:         %[[TWICE:.*]] = arith.negf %[[ONCE]]
// CHECK:         arith.addf %[[SECOND]], %[[TWICE]]
func.func private @negate(%x: f32) -> f32 {
  %y = arith.negf %x : f32
  return %y : f32
}

func.func @order(%x: f32) -> f32 {
  %once = call @negate(%x) : (f32) -> f32
  %twice = call @negate(%once) : (f32) -> f32
  %y = arith.mulf %twice, %x : f32
  return %y : f32
}

func.func @main(%x: f32) {
  %r:2 = topos.vjp @order(%x) wrt [0] seeds(%x) : (f32, f32) -> (f32, f32)
  return
}

// -----

// A request may know more about shapes than its callee.
// CHECK-LABEL: func.func @specific(
// CHECK:         tensor.cast %arg0 : tensor<3xf32> to tensor<?xf32>
// CHECK:         call @generic_vjp(
// CHECK:         tensor.cast {{.*}} : tensor<?xf32> to tensor<3xf32>
func.func @generic(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = math.exp %x : tensor<?xf32>
  return %y : tensor<?xf32>
}

func.func @specific(%x: tensor<3xf32>) {
  %r:2 = topos.vjp @generic(%x) wrt [0] seeds(%x)
      : (tensor<3xf32>, tensor<3xf32>) -> (tensor<3xf32>, tensor<3xf32>)
  return
}

// -----

// A declaration may have a custom rule, and the rule may hold a request.
// CHECK-LABEL: func.func private @external_grad(
// CHECK:         call @external(
// CHECK:         call @rule(
// CHECK:       func.func private @rule(
// CHECK:         call @surrogate_vjp(
func.func private @external(f32) -> f32 attributes {topos.custom_vjp = @rule}

func.func private @rule(%x: f32, %y: f32, %g: f32) -> f32 {
  %r:2 = topos.vjp @surrogate(%x) wrt [0] seeds(%g) : (f32, f32) -> (f32, f32)
  return %r#1 : f32
}

func.func private @surrogate(%x: f32) -> f32 {
  %y = math.tanh %x : f32
  return %y : f32
}

func.func @main(%x: f32) {
  %r:2 = topos.grad @external(%x) wrt [0] : (f32) -> (f32, f32)
  %s:2 = topos.jvp @external(%x) wrt [0] tangents(%x) : (f32, f32) -> (f32, f32)
  return
}
