// RUN: topos-opt %s -split-input-file --topos-autodiff='func=f mode=vjp' | FileCheck %s --check-prefixes=CHECK,VJP
// RUN: topos-opt %s -split-input-file --topos-autodiff='func=f mode=jvp' | FileCheck %s --check-prefixes=CHECK,JVP

// test/integration/derivatives/test_rules.py also runs each case against finite differences.

// case: product
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: complex.conj
// JVP-NOT: complex.conj
// JVP: return
func.func @f(%x: f64, %y: f64, %u: f64, %v: f64) -> (f64, f64) {
  %a = complex.create %x, %y : complex<f64>
  %b = complex.create %u, %v : complex<f64>
  %z = complex.mul %a, %b : complex<f64>
  %re = complex.re %z : complex<f64>
  %im = complex.im %z : complex<f64>
  return %re, %im : f64, f64
}

// -----

// case: linear
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// CHECK-NOT: arith.select
// CHECK: return
func.func @f(%x: f64, %y: f64, %u: f64, %v: f64) -> (f64, f64) {
  %a = complex.create %x, %y : complex<f64>
  %b = complex.create %u, %v : complex<f64>
  %0 = complex.conj %a : complex<f64>
  %1 = complex.neg %b : complex<f64>
  %2 = complex.add %0, %1 : complex<f64>
  %z = complex.sub %2, %a : complex<f64>
  %re = complex.re %z : complex<f64>
  %im = complex.im %z : complex<f64>
  return %re, %im : f64, f64
}

// -----

// case: quotient
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
func.func @f(%x: f64, %y: f64, %u: f64, %v: f64) -> (f64, f64) {
  %a = complex.create %x, %y : complex<f64>
  %b = complex.create %u, %v : complex<f64>
  %z = complex.div %a, %b : complex<f64>
  %re = complex.re %z : complex<f64>
  %im = complex.im %z : complex<f64>
  return %re, %im : f64, f64
}

// -----

// case: exponentials
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
func.func @f(%x: f64, %y: f64, %u: f64, %v: f64) -> (f64, f64) {
  %a = complex.create %x, %y : complex<f64>
  %b = complex.create %u, %v : complex<f64>
  %0 = complex.exp %a : complex<f64>
  %1 = complex.expm1 %b : complex<f64>
  %z = complex.add %0, %1 : complex<f64>
  %re = complex.re %z : complex<f64>
  %im = complex.im %z : complex<f64>
  return %re, %im : f64, f64
}

// -----

// case: logarithms
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
func.func @f(%x: f64, %y: f64, %u: f64, %v: f64) -> (f64, f64) {
  %a = complex.create %x, %y : complex<f64>
  %b = complex.create %u, %v : complex<f64>
  %0 = complex.log %a : complex<f64>
  %1 = complex.log1p %b : complex<f64>
  %z = complex.add %0, %1 : complex<f64>
  %re = complex.re %z : complex<f64>
  %im = complex.im %z : complex<f64>
  return %re, %im : f64, f64
}

// -----

// case: roots
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
func.func @f(%x: f64, %y: f64, %u: f64, %v: f64) -> (f64, f64) {
  %a = complex.create %x, %y : complex<f64>
  %b = complex.create %u, %v : complex<f64>
  %0 = complex.sqrt %a : complex<f64>
  %1 = complex.rsqrt %b : complex<f64>
  %z = complex.add %0, %1 : complex<f64>
  %re = complex.re %z : complex<f64>
  %im = complex.im %z : complex<f64>
  return %re, %im : f64, f64
}

// -----

// case: sine_and_cosine
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
func.func @f(%x: f64, %y: f64, %u: f64, %v: f64) -> (f64, f64) {
  %a = complex.create %x, %y : complex<f64>
  %b = complex.create %u, %v : complex<f64>
  %0 = complex.sin %a : complex<f64>
  %1 = complex.cos %b : complex<f64>
  %z = complex.add %0, %1 : complex<f64>
  %re = complex.re %z : complex<f64>
  %im = complex.im %z : complex<f64>
  return %re, %im : f64, f64
}

// -----

// case: tangents
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
func.func @f(%x: f64, %y: f64, %u: f64, %v: f64) -> (f64, f64) {
  %a = complex.create %x, %y : complex<f64>
  %b = complex.create %u, %v : complex<f64>
  %0 = complex.tan %a : complex<f64>
  %1 = complex.tanh %b : complex<f64>
  %z = complex.add %0, %1 : complex<f64>
  %re = complex.re %z : complex<f64>
  %im = complex.im %z : complex<f64>
  return %re, %im : f64, f64
}

// -----

// case: power
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
func.func @f(%x: f64, %y: f64, %u: f64, %v: f64) -> (f64, f64) {
  %a = complex.create %x, %y : complex<f64>
  %b = complex.create %u, %v : complex<f64>
  %z = complex.pow %a, %b : complex<f64>
  %re = complex.re %z : complex<f64>
  %im = complex.im %z : complex<f64>
  return %re, %im : f64, f64
}

// -----

// case: whole_powers
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
func.func @f(%x: f64, %y: f64, %u: f64, %v: f64) -> (f64, f64) {
  %a = complex.create %x, %y : complex<f64>
  %b = complex.create %u, %v : complex<f64>
  %n = arith.constant -3 : i32
  %none = arith.constant 0 : i32
  %0 = complex.powi %a, %n : complex<f64>, i32
  %1 = complex.powi %b, %none : complex<f64>, i32
  %z = complex.add %0, %1 : complex<f64>
  %re = complex.re %z : complex<f64>
  %im = complex.im %z : complex<f64>
  return %re, %im : f64, f64
}

// -----

// case: atan2
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
func.func @f(%x: f64, %y: f64, %u: f64, %v: f64) -> (f64, f64) {
  %a = complex.create %x, %y : complex<f64>
  %b = complex.create %u, %v : complex<f64>
  %z = complex.atan2 %a, %b : complex<f64>
  %re = complex.re %z : complex<f64>
  %im = complex.im %z : complex<f64>
  return %re, %im : f64, f64
}

// -----

// case: polar
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
func.func @f(%x: f64, %y: f64, %u: f64, %v: f64) -> (f64, f64) {
  %a = complex.create %x, %y : complex<f64>
  %b = complex.create %u, %v : complex<f64>
  %r = complex.abs %a : complex<f64>
  %phi = complex.angle %a : complex<f64>
  %0 = complex.create %r, %phi : complex<f64>
  %1 = complex.sign %b : complex<f64>
  %z = complex.add %0, %1 : complex<f64>
  %re = complex.re %z : complex<f64>
  %im = complex.im %z : complex<f64>
  return %re, %im : f64, f64
}

// -----

// case: choice
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
func.func @f(%x: f64, %y: f64, %u: f64, %v: f64) -> (f64, f64) {
  %a = complex.create %x, %y : complex<f64>
  %b = complex.create %u, %v : complex<f64>
  %i = complex.constant [0.0, 1.0] : complex<f64>
  %same = complex.eq %a, %b : complex<f64>
  %other = complex.neq %a, %i : complex<f64>
  %0 = arith.select %same, %i, %a : complex<f64>
  %1 = arith.select %other, %b, %i : complex<f64>
  %z = complex.mul %0, %1 : complex<f64>
  %re = complex.re %z : complex<f64>
  %im = complex.im %z : complex<f64>
  return %re, %im : f64, f64
}

// -----

// case: bits_of_data
// integers: [1069547520]
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
func.func @f(%x: f32, %n: i64) -> f32 {
  %z = complex.bitcast %n : i64 to complex<f32>
  %re = complex.re %z : complex<f32>
  %y = arith.mulf %x, %re : f32
  return %y : f32
}

// -----

// case: loop
// integers: [3]
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: tensor<?xcomplex<f64>>
func.func @f(%x: f64, %y: f64, %n: index) -> (f64, f64) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = complex.create %x, %y : complex<f64>
  %z = scf.for %i = %c0 to %n step %c1 iter_args(%h = %a) -> complex<f64> {
    %square = complex.mul %h, %h : complex<f64>
    %next = complex.add %square, %a : complex<f64>
    scf.yield %next : complex<f64>
  }
  %re = complex.re %z : complex<f64>
  %im = complex.im %z : complex<f64>
  return %re, %im : f64, f64
}

// -----

// case: matmul
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// CHECK-NOT: scf.for
// CHECK-NOT: arith.select
// CHECK: return
func.func @f(%x: tensor<2x2xf64>, %y: tensor<2x2xf64>) -> (f64, f64) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %empty = tensor.empty() : tensor<2x2xcomplex<f64>>
  %a = linalg.map ins(%x, %y : tensor<2x2xf64>, tensor<2x2xf64>)
      outs(%empty : tensor<2x2xcomplex<f64>>) (%u: f64, %v: f64, %unused: complex<f64>) {
    %entry = complex.create %u, %v : complex<f64>
    linalg.yield %entry : complex<f64>
  }
  %square = linalg.matmul ins(%a, %a : tensor<2x2xcomplex<f64>>, tensor<2x2xcomplex<f64>>)
      outs(%a : tensor<2x2xcomplex<f64>>) -> tensor<2x2xcomplex<f64>>
  %z = tensor.extract %square[%c0, %c1] : tensor<2x2xcomplex<f64>>
  %re = complex.re %z : complex<f64>
  %im = complex.im %z : complex<f64>
  return %re, %im : f64, f64
}

// -----

// case: captured_and_padded
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
func.func @f(%x: tensor<?xf64>, %s: f64) -> (f64, f64) {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<?xf64>
  %w = complex.create %s, %s : complex<f64>
  %ws = tensor.splat %w[%n] : tensor<?xcomplex<f64>>
  %a = linalg.map ins(%x, %ws : tensor<?xf64>, tensor<?xcomplex<f64>>)
      outs(%ws : tensor<?xcomplex<f64>>) (%u: f64, %v: complex<f64>, %unused: complex<f64>) {
    %entry = complex.create %u, %s : complex<f64>
    %turned = complex.mul %entry, %w : complex<f64>
    %scaled = complex.mul %turned, %v : complex<f64>
    linalg.yield %scaled : complex<f64>
  }
  %padded = tensor.pad %a low[1] high[0] {
  ^bb0(%i: index):
    tensor.yield %w : complex<f64>
  } : tensor<?xcomplex<f64>> to tensor<?xcomplex<f64>>
  %one = arith.constant dense<(1.0, 0.0)> : tensor<complex<f64>>
  %product = linalg.reduce {complex.mul} ins(%padded : tensor<?xcomplex<f64>>)
      outs(%one : tensor<complex<f64>>) dimensions = [0]
  %z = tensor.extract %product[] : tensor<complex<f64>>
  %re = complex.re %z : complex<f64>
  %im = complex.im %z : complex<f64>
  return %re, %im : f64, f64
}
