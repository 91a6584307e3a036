// REQUIRES: asserts
// RUN: topos-opt %s --topos-autodiff --debug-only=topos-autodiff -o %t 2>&1 \
// RUN:   | FileCheck %s --implicit-check-not=inlined
// RUN: topos-opt %s --topos-inline-calls --debug-only=topos-inline-calls -o %t 2>&1 \
// RUN:   | FileCheck %s --check-prefix=INLINE

func.func private @external(f32) -> f32

func.func private @f(%x: f32, %data: tensor<4xf32>) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  // CHECK-DAG: :[[#@LINE+1]]:{{.*}}: f32 is not active: it flows to no output
  %unused = math.cos %x : f32
  %y = scf.for %i = %c0 to %c4 step %c1 iter_args(%h = %x) -> f32 {
    // CHECK-DAG: :[[#@LINE+2]]:{{.*}}: f32 is not active: no wrt value flows to it
    // CHECK-DAG: :[[#@LINE+1]]:{{.*}}: 'tensor.extract' is recomputed: it is cheap
    %entry = tensor.extract %data[%i] : tensor<4xf32>
    %scaled = arith.mulf %h, %entry : f32
    // CHECK-DAG: :[[#@LINE+3]]:{{.*}}: f32 is active
    // CHECK-DAG: :[[#@LINE+2]]:{{.*}}: the reverse rule of 'math.exp' runs
    // CHECK-DAG: :[[#@LINE+1]]:{{.*}}: f32 is saved
    %next = math.exp %scaled : f32
    scf.yield %next : f32
  }
  return %y : f32
}

func.func @main(%x: f32, %data: tensor<4xf32>) -> f32 {
  // CHECK: :[[#@LINE+1]]:{{.*}}: 'topos.grad' calls @f_grad
  %y, %slope = topos.grad @f(%x, %data) wrt [0] : (f32, tensor<4xf32>) -> (f32, f32)
  // INLINE-DAG: :[[#@LINE+1]]:{{.*}}: the call of @f is inlined
  %a = call @f(%slope, %data) : (f32, tensor<4xf32>) -> f32
  // INLINE-DAG: :[[#@LINE+1]]:{{.*}}: the call of @external stays: its callee has no body that returns
  %b = call @external(%a) : (f32) -> f32
  return %b : f32
}
