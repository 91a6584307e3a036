// RUN: topos-opt %s -split-input-file --topos-autodiff='func=f mode=vjp' | FileCheck %s --check-prefixes=CHECK,VJP
// RUN: topos-opt %s -split-input-file --topos-autodiff='func=f mode=jvp' | FileCheck %s --check-prefixes=CHECK,JVP

// test/integration/derivatives/test_rules.py also runs each case against finite differences.

// case: add
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: return %0, %arg2, %arg2
// JVP: topos.add %arg2, %arg3
func.func @f(%a: tensor<2x3xf64>, %b: tensor<2x3xf64>) -> tensor<2x3xf64> {
  %y = topos.add %a, %b : tensor<2x3xf64>
  return %y : tensor<2x3xf64>
}

// -----

// case: sub
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: %1 = topos.neg %arg2
// VJP: return %0, %arg2, %1
// JVP: topos.neg %arg3
// JVP: topos.add %arg2
func.func @f(%a: tensor<2x3xf64>, %b: tensor<2x3xf64>) -> tensor<2x3xf64> {
  %y = topos.sub %a, %b : tensor<2x3xf64>
  return %y : tensor<2x3xf64>
}

// -----

// case: mul
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: topos.mul %arg2, %arg1
// VJP: topos.mul %arg2, %arg0
// JVP: topos.mul %arg2, %arg1
// JVP: topos.mul %arg3, %arg0
// JVP: topos.add
func.func @f(%a: tensor<2x3xf64>, %b: tensor<2x3xf64>) -> tensor<2x3xf64> {
  %y = topos.mul %a, %b : tensor<2x3xf64>
  return %y : tensor<2x3xf64>
}

// -----

// case: div
// domain: 0.2 0.9
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: topos.div %arg2, %arg1
// VJP: topos.mul %arg2, %0
// VJP: topos.div {{.*}}, %arg1
// VJP: topos.neg
// JVP: topos.div %arg2, %arg1
// JVP: topos.mul %arg3, %0
// JVP: topos.add
func.func @f(%a: tensor<2x3xf64>, %b: tensor<2x3xf64>) -> tensor<2x3xf64> {
  %y = topos.div %a, %b : tensor<2x3xf64>
  return %y : tensor<2x3xf64>
}

// -----

// case: powf
// domain: 0.2 0.9
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: topos.where %arg1, %arg0
// VJP: topos.mul %arg2, %arg1
// VJP: topos.powf
// VJP: topos.mul %arg2, %0
// VJP: topos.map ln
// JVP: topos.mul %arg2, %arg1
// JVP: topos.mul %arg3, %0
func.func @f(%a: tensor<2x3xf64>, %b: tensor<2x3xf64>) -> tensor<2x3xf64> {
  %y = topos.powf %a, %b : tensor<2x3xf64>
  return %y : tensor<2x3xf64>
}

// -----

// case: maximum
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: topos.step %arg0, %arg1
// VJP: topos.where %{{[0-9]+}}, %arg2,
// VJP: topos.where {{.*}}, %arg2 :
// VJP-NOT: topos.mul
// JVP: topos.where {{.*}}%arg2
// JVP: topos.where {{.*}}%arg3
func.func @f(%a: tensor<2x3xf64>, %b: tensor<2x3xf64>) -> tensor<2x3xf64> {
  %y = topos.maximum %a, %b : tensor<2x3xf64>
  return %y : tensor<2x3xf64>
}

// -----

// case: step
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: topos.leaf dense<0.0
// VJP-NOT: %arg2
// JVP: topos.leaf dense<0.0
// JVP-NOT: %arg2
func.func @f(%a: tensor<2x3xf64>, %b: tensor<2x3xf64>) -> tensor<2x3xf64> {
  %y = topos.step %a, %b : tensor<2x3xf64>
  return %y : tensor<2x3xf64>
}

// -----

// case: neg
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: topos.neg %arg1
// JVP: topos.neg %arg1
func.func @f(%x: tensor<2x3xf64>) -> tensor<2x3xf64> {
  %y = topos.neg %x : tensor<2x3xf64>
  return %y : tensor<2x3xf64>
}

// -----

// case: exp
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: topos.mul %arg1, %0
// JVP: topos.mul %arg1, %0
func.func @f(%x: tensor<2x3xf64>) -> tensor<2x3xf64> {
  %y = topos.map exp %x : tensor<2x3xf64>
  return %y : tensor<2x3xf64>
}

// -----

// case: ln
// domain: 0.2 0.9
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: topos.div %arg1, %arg0
// JVP: topos.div %arg1, %arg0
func.func @f(%x: tensor<2x3xf64>) -> tensor<2x3xf64> {
  %y = topos.map ln %x : tensor<2x3xf64>
  return %y : tensor<2x3xf64>
}

// -----

// case: sqrt
// domain: 0.2 0.9
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: %1 = topos.add %0, %0
// VJP: topos.div %arg1, %1
// JVP: topos.div %arg1, %1
func.func @f(%x: tensor<2x3xf64>) -> tensor<2x3xf64> {
  %y = topos.map sqrt %x : tensor<2x3xf64>
  return %y : tensor<2x3xf64>
}

// -----

// case: tanh
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: topos.mul %0, %0
// VJP: topos.sub
// VJP: topos.mul %arg1,
// JVP: topos.mul %arg1,
func.func @f(%x: tensor<2x3xf64>) -> tensor<2x3xf64> {
  %y = topos.map tanh %x : tensor<2x3xf64>
  return %y : tensor<2x3xf64>
}

// -----

// case: sin
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: %1 = topos.map cos %arg0
// VJP: topos.mul %arg1, %1
// JVP: topos.mul %arg1, %1
func.func @f(%x: tensor<2x3xf64>) -> tensor<2x3xf64> {
  %y = topos.map sin %x : tensor<2x3xf64>
  return %y : tensor<2x3xf64>
}

// -----

// case: cos
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: %1 = topos.map sin %arg0
// VJP: topos.mul %arg1, %1
// VJP: topos.neg
// JVP: topos.neg
func.func @f(%x: tensor<2x3xf64>) -> tensor<2x3xf64> {
  %y = topos.map cos %x : tensor<2x3xf64>
  return %y : tensor<2x3xf64>
}

// -----

// case: log1p
// domain: 0.2 0.9
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: topos.add {{.*}}, %arg0
// VJP: topos.div %arg1,
// JVP: topos.div %arg1,
func.func @f(%x: tensor<2x3xf64>) -> tensor<2x3xf64> {
  %y = topos.map log1p %x : tensor<2x3xf64>
  return %y : tensor<2x3xf64>
}

// -----

// case: expm1
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: topos.add %0,
// VJP: topos.mul %arg1,
// JVP: topos.mul %arg1,
func.func @f(%x: tensor<2x3xf64>) -> tensor<2x3xf64> {
  %y = topos.map expm1 %x : tensor<2x3xf64>
  return %y : tensor<2x3xf64>
}

// -----

// case: erf
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: %1 = topos.map erf_derivative %arg0
// VJP: topos.mul %arg1, %1
// JVP: topos.mul %arg1, %1
func.func @f(%x: tensor<2x3xf64>) -> tensor<2x3xf64> {
  %y = topos.map erf %x : tensor<2x3xf64>
  return %y : tensor<2x3xf64>
}

// -----

// case: erf_derivative
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: %1 = topos.add %arg0, %arg0
// VJP: %2 = topos.where %0, %1, %0
// VJP: %3 = topos.mul %arg1, %2
// VJP: topos.mul %3, %0
// VJP: topos.neg
// JVP: topos.neg
func.func @f(%x: tensor<2x3xf64>) -> tensor<2x3xf64> {
  %y = topos.map erf_derivative %x : tensor<2x3xf64>
  return %y : tensor<2x3xf64>
}

// -----

// case: where
// integers: [[[1, 0, 2], [0, 0, 1]]]
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: topos.where %arg0, %arg3,
// VJP: topos.where %arg0, {{.*}}, %arg3 :
// JVP: topos.where %arg0, %arg3,
// JVP: topos.where %arg0, {{.*}}, %arg4 :
func.func @f(%m: tensor<2x3xi32>, %a: tensor<2x3xf64>, %b: tensor<2x3xf64>) -> tensor<2x3xf64> {
  %y = topos.where %m, %a, %b : (tensor<2x3xi32>, tensor<2x3xf64>, tensor<2x3xf64>) -> tensor<2x3xf64>
  return %y : tensor<2x3xf64>
}

// -----

// case: matmul
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: %1 = topos.permute %arg1 order [1, 0]
// VJP: topos.matmul %arg2, %1
// VJP: %3 = topos.permute %arg0 order [1, 0]
// VJP: topos.matmul %3, %arg2
// JVP: topos.matmul %arg2, %arg1
// JVP: topos.matmul %arg0, %arg3
func.func @f(%a: tensor<2x3xf64>, %b: tensor<3x4xf64>) -> tensor<2x4xf64> {
  %y = topos.matmul %a, %b : tensor<2x3xf64>, tensor<3x4xf64> -> tensor<2x4xf64>
  return %y : tensor<2x4xf64>
}

// -----

// case: batched_matmul
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: topos.permute %arg1 order [0, 1, 3, 2]
// JVP: topos.matmul %arg2, %arg1
func.func @f(%a: tensor<2x1x2x3xf64>, %b: tensor<2x1x3x4xf64>) -> tensor<2x1x2x4xf64> {
  %y = topos.matmul %a, %b : tensor<2x1x2x3xf64>, tensor<2x1x3x4xf64> -> tensor<2x1x2x4xf64>
  return %y : tensor<2x1x2x4xf64>
}

// -----

// case: sum
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: topos.broadcast %arg1 shape [2, 3]
// JVP: topos.sum %arg1
func.func @f(%x: tensor<2x3xf64>) -> tensor<f64> {
  %y = topos.sum %x : tensor<2x3xf64> -> tensor<f64>
  return %y : tensor<f64>
}

// -----

// case: sum_along
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: topos.broadcast_along %arg1 axis 1 extent 3
// JVP: topos.sum_along %arg1 axis 1
func.func @f(%x: tensor<2x3xf64>) -> tensor<2xf64> {
  %y = topos.sum_along %x axis 1 : tensor<2x3xf64> -> tensor<2xf64>
  return %y : tensor<2xf64>
}

// -----

// case: broadcast
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: topos.sum %arg1
// VJP: topos.reshape {{.*}} shape [1, 1]
// JVP: topos.broadcast %arg1 shape [2, 3]
func.func @f(%x: tensor<1x1xf64>) -> tensor<2x3xf64> {
  %y = topos.broadcast %x shape [2, 3] : tensor<1x1xf64> -> tensor<2x3xf64>
  return %y : tensor<2x3xf64>
}

// -----

// case: broadcast_along
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: topos.sum_along %arg1 axis 1
// JVP: topos.broadcast_along %arg1 axis 1 extent 4
func.func @f(%x: tensor<2x3xf64>) -> tensor<2x4x3xf64> {
  %y = topos.broadcast_along %x axis 1 extent 4 : tensor<2x3xf64> -> tensor<2x4x3xf64>
  return %y : tensor<2x4x3xf64>
}

// -----

// case: reshape
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: topos.reshape %arg1 shape [2, 3]
// JVP: topos.reshape %arg1 shape [3, 1, 2]
func.func @f(%x: tensor<2x3xf64>) -> tensor<3x1x2xf64> {
  %y = topos.reshape %x shape [3, 1, 2] : tensor<2x3xf64> -> tensor<3x1x2xf64>
  return %y : tensor<3x1x2xf64>
}

// -----

// case: permute
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: topos.permute %arg1 order [1, 2, 0]
// JVP: topos.permute %arg1 order [2, 0, 1]
func.func @f(%x: tensor<2x3x4xf64>) -> tensor<4x2x3xf64> {
  %y = topos.permute %x order [2, 0, 1] : tensor<2x3x4xf64> -> tensor<4x2x3xf64>
  return %y : tensor<4x2x3xf64>
}

// -----

// case: narrow
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: topos.pad %arg1 axis 1 start 1 full_extent 5
// JVP: topos.narrow %arg1 axis 1 start 1 len 2
func.func @f(%x: tensor<2x5xf64>) -> tensor<2x2xf64> {
  %y = topos.narrow %x axis 1 start 1 len 2 : tensor<2x5xf64> -> tensor<2x2xf64>
  return %y : tensor<2x2xf64>
}

// -----

// case: pad
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: topos.narrow %arg1 axis 1 start 2 len 3
// JVP: topos.pad %arg1 axis 1 start 2 full_extent 6
func.func @f(%x: tensor<2x3xf64>) -> tensor<2x6xf64> {
  %y = topos.pad %x axis 1 start 2 full_extent 6 : tensor<2x3xf64> -> tensor<2x6xf64>
  return %y : tensor<2x6xf64>
}

// -----

// case: unfold
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: topos.fold %arg1 axis 1 size 2 step 2 dilation 3 extent 9
// JVP: topos.unfold %arg1 axis 1 size 2 step 2 dilation 3
func.func @f(%x: tensor<2x9xf64>) -> tensor<2x3x2xf64> {
  %y = topos.unfold %x axis 1 size 2 step 2 dilation 3 : tensor<2x9xf64> -> tensor<2x3x2xf64>
  return %y : tensor<2x3x2xf64>
}

// -----

// case: fold
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: topos.unfold %arg1 axis 0 size 3 step 2 dilation 1
// JVP: topos.fold %arg1 axis 0 size 3 step 2 dilation 1 extent 8
func.func @f(%x: tensor<3x3x2xf64>) -> tensor<8x2xf64> {
  %y = topos.fold %x axis 0 size 3 step 2 dilation 1 extent 8 : tensor<3x3x2xf64> -> tensor<8x2xf64>
  return %y : tensor<8x2xf64>
}

// -----

// case: convert
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: topos.convert %arg1 : tensor<2x3xf32> -> tensor<2x3xf64>
// JVP: topos.convert %arg1
func.func @f(%x: tensor<2x3xf64>) -> tensor<2x3xf32> {
  %y = topos.convert %x : tensor<2x3xf64> -> tensor<2x3xf32>
  return %y : tensor<2x3xf32>
}

// -----

// case: log_softmax
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: topos.map exp %0
// VJP: topos.sum_along %arg1 axis 1
// VJP: topos.sub %arg1,
// JVP: topos.map exp %0
// JVP: topos.mul %arg1,
// JVP: topos.sub %arg1,
func.func @f(%x: tensor<2x3xf64>) -> tensor<2x3xf64> {
  %y = topos.log_softmax %x axis 1 : tensor<2x3xf64>
  return %y : tensor<2x3xf64>
}

// -----

// case: logsumexp
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: topos.log_softmax %arg0 axis 0
// VJP: topos.map exp
// VJP: topos.broadcast_along %arg1
// JVP: topos.log_softmax %arg0
// JVP: topos.mul %arg1,
// JVP: topos.sum_along
func.func @f(%x: tensor<2x3xf64>) -> tensor<3xf64> {
  %y = topos.logsumexp %x axis 0 : tensor<2x3xf64> -> tensor<3xf64>
  return %y : tensor<3xf64>
}

// -----

// case: max_along
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: topos.step %arg0,
// VJP: topos.sum_along
// VJP: topos.div %arg1,
// VJP: topos.where
// JVP: topos.where {{.*}}%arg1
// JVP: topos.div
func.func @f(%x: tensor<2x3xf64>) -> tensor<2xf64> {
  %y = topos.max_along %x axis 1 : tensor<2x3xf64> -> tensor<2xf64>
  return %y : tensor<2xf64>
}

// -----

// case: gather
// integers: [[2, 0, 2]]
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: topos.scatter %arg2, %0
// JVP: topos.gather %arg2, %0
func.func @f(%x: tensor<4x2xf64>, %i: tensor<3xi32>) -> tensor<3x2xf64> {
  %s = topos.selection %i vocab 4 : tensor<3xi32> -> !topos.selection<3x4>
  %y = topos.gather %x, %s : tensor<4x2xf64>, !topos.selection<3x4> -> tensor<3x2xf64>
  return %y : tensor<3x2xf64>
}

// -----

// case: scatter
// integers: [[2, 0, 2]]
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: topos.gather %arg2, %0
// JVP: topos.scatter %arg2, %0
func.func @f(%x: tensor<3x2xf64>, %i: tensor<3xi32>) -> tensor<4x2xf64> {
  %s = topos.selection %i vocab 4 : tensor<3xi32> -> !topos.selection<3x4>
  %y = topos.scatter %x, %s : tensor<3x2xf64>, !topos.selection<3x4> -> tensor<4x2xf64>
  return %y : tensor<4x2xf64>
}

// -----

// case: concat
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: topos.narrow %arg2 axis 1 start 0 len 1
// VJP: topos.narrow %arg2 axis 1 start 1 len 3
// VJP: topos.narrow %arg2 axis 1 start 4 len 1
// VJP: topos.add
// JVP: topos.concat %arg2, %arg3, %arg2
func.func @f(%a: tensor<2x1xf64>, %b: tensor<2x3xf64>) -> tensor<2x5xf64> {
  %y = topos.concat %a, %b, %a axis 1 : tensor<2x1xf64>, tensor<2x3xf64>, tensor<2x1xf64> -> tensor<2x5xf64>
  return %y : tensor<2x5xf64>
}

// -----

// case: narrow_at
// integers: [1, 2]
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: %3 = topos.update_at %2, %arg4, %arg2
// VJP: %4 = topos.narrow_at %3, %arg1
// VJP: %5 = topos.add %4, %arg3
// VJP: topos.update_at %3, %5, %arg1
// JVP: topos.narrow_at %arg3, %arg1
func.func @f(%x: tensor<5x2xf64>, %i: tensor<i32>, %j: index) -> (tensor<2x2xf64>, tensor<3x2xf64>) {
  %y = topos.narrow_at %x, %i axis 0 len 2 : tensor<5x2xf64>, tensor<i32> -> tensor<2x2xf64>
  %z = topos.narrow_at %x, %j axis 0 len 3 : tensor<5x2xf64>, index -> tensor<3x2xf64>
  return %y, %z : tensor<2x2xf64>, tensor<3x2xf64>
}

// -----

// case: update_at
// integers: [2]
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: topos.narrow_at %arg3, %arg2 axis 0 len 2
// VJP: topos.update_at %arg3,
// JVP: topos.update_at %arg3, %arg4, %arg2
func.func @f(%x: tensor<5x2xf64>, %u: tensor<2x2xf64>, %i: tensor<i32>) -> tensor<5x2xf64> {
  %y = topos.update_at %x, %u, %i axis 0 : tensor<5x2xf64>, tensor<2x2xf64>, tensor<i32> -> tensor<5x2xf64>
  return %y : tensor<5x2xf64>
}

// -----

// case: constant_factors
// integers: [[7, 9]]
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// CHECK: %[[PRODUCT:.*]] = topos.mul %arg2,
// CHECK: topos.where %arg2,
// CHECK-NEXT: %[[GUARDED:.*]] = topos.where {{.*}}, %[[PRODUCT]] :
// CHECK-NEXT: return {{.*}}, %[[GUARDED]] :
func.func @f(%x: tensor<2x3xf64>, %key: tensor<2xi32>) -> tensor<2x3xf64> {
  %c = topos.leaf dense<0.25> : tensor<2x3xf64>
  %r = topos.random %key shape [2, 3] : tensor<2xi32> -> tensor<2x3xf64>
  %less = topos.compare lt %x, %c : tensor<2x3xf64>, tensor<2x3xf64> -> tensor<2x3xi1>
  %flag = topos.convert %less : tensor<2x3xi1> -> tensor<2x3xf64>
  %best = topos.argmax_along %x axis 1 : tensor<2x3xf64> -> tensor<2xi32>
  %s = topos.selection %best vocab 3 : tensor<2xi32> -> !topos.selection<2x3>
  %hot = topos.one_hot %s : !topos.selection<2x3> -> tensor<2x3xf64>
  %still = topos.detach %r : tensor<2x3xf64>
  %0 = topos.add %flag, %hot : tensor<2x3xf64>
  %1 = topos.add %0, %still : tensor<2x3xf64>
  %y = topos.mul %x, %1 : tensor<2x3xf64>
  return %y : tensor<2x3xf64>
}
