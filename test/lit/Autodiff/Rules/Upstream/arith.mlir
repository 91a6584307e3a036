// RUN: topos-opt %s -split-input-file --topos-autodiff='func=f mode=vjp' | FileCheck %s --check-prefixes=CHECK,VJP
// RUN: topos-opt %s -split-input-file --topos-autodiff='func=f mode=jvp' | FileCheck %s --check-prefixes=CHECK,JVP

// test/integration/derivatives/test_rules.py also runs each case against finite differences.

// case: addf
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: return %0, %arg2, %arg2
// JVP: arith.addf %arg2, %arg3
func.func @f(%a: tensor<5xf64>, %b: tensor<5xf64>) -> tensor<5xf64> {
  %y = arith.addf %a, %b : tensor<5xf64>
  return %y : tensor<5xf64>
}

// -----

// case: subf
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: %1 = arith.negf %arg2
// VJP: return %0, %arg2, %1
// JVP: arith.negf %arg3
func.func @f(%a: tensor<5xf64>, %b: tensor<5xf64>) -> tensor<5xf64> {
  %y = arith.subf %a, %b : tensor<5xf64>
  return %y : tensor<5xf64>
}

// -----

// case: negf
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: arith.negf %arg1
// JVP: arith.negf %arg1
func.func @f(%x: tensor<5xf64>) -> tensor<5xf64> {
  %y = arith.negf %x : tensor<5xf64>
  return %y : tensor<5xf64>
}

// -----

// case: mulf
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: arith.mulf %arg2, %arg1
// VJP: arith.mulf %arg2, %arg0
// JVP: arith.mulf %arg2, %arg1
// JVP: arith.mulf %arg3, %arg0
func.func @f(%a: tensor<5xf64>, %b: tensor<5xf64>) -> tensor<5xf64> {
  %y = arith.mulf %a, %b : tensor<5xf64>
  return %y : tensor<5xf64>
}

// -----

// case: scalar_mulf
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: arith.mulf %arg2, %arg1
// VJP: arith.mulf %arg2, %arg0
// JVP: arith.mulf %arg2, %arg1
// JVP: arith.mulf %arg3, %arg0
func.func @f(%a: f64, %b: f64) -> f64 {
  %y = arith.mulf %a, %b : f64
  return %y : f64
}

// -----

// case: divf
// domain: 0.2 0.9
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: arith.divf %arg2, %arg1
// VJP: arith.mulf %arg2, %0
// VJP: arith.negf
// JVP: arith.divf %arg2, %arg1
// JVP: arith.mulf %arg3, %0
func.func @f(%a: tensor<5xf64>, %b: tensor<5xf64>) -> tensor<5xf64> {
  %y = arith.divf %a, %b : tensor<5xf64>
  return %y : tensor<5xf64>
}

// -----

// case: remf
// domain: 0.2 0.9
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: arith.subf %0, %arg0
// VJP: arith.divf {{.*}}, %arg1
// VJP: arith.mulf %arg2,
// JVP: arith.mulf %arg3,
// JVP: arith.addf %arg2,
func.func @f(%a: tensor<5xf64>, %b: tensor<5xf64>) -> tensor<5xf64> {
  %y = arith.remf %a, %b : tensor<5xf64>
  return %y : tensor<5xf64>
}

// -----

// case: maximumf
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: arith.cmpf ugt, %arg0, %arg1
// VJP: arith.cmpf oeq
// VJP: dense<5.0{{.*}}e-01>
// VJP: arith.cmpf ugt, %arg1, %arg0
// JVP: arith.cmpf ugt, %arg0, %arg1
// JVP: arith.mulf %arg2,
// JVP: arith.mulf %arg3,
func.func @f(%a: tensor<5xf64>, %b: tensor<5xf64>) -> tensor<5xf64> {
  %y = arith.maximumf %a, %b : tensor<5xf64>
  return %y : tensor<5xf64>
}

// -----

// case: minimumf
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: arith.cmpf ult, %arg0, %arg1
// VJP: arith.cmpf oeq
// VJP: dense<5.0{{.*}}e-01>
// VJP: arith.cmpf ult, %arg1, %arg0
// JVP: arith.cmpf ult, %arg0, %arg1
// JVP: arith.mulf %arg2,
// JVP: arith.mulf %arg3,
func.func @f(%a: tensor<5xf64>, %b: tensor<5xf64>) -> tensor<5xf64> {
  %y = arith.minimumf %a, %b : tensor<5xf64>
  return %y : tensor<5xf64>
}

// -----

// case: maxnumf
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: arith.cmpf ogt, %arg0, %arg1
// VJP: arith.cmpf oeq
// VJP: dense<5.0{{.*}}e-01>
// VJP: arith.cmpf ogt, %arg1, %arg0
// JVP: arith.cmpf ogt, %arg0, %arg1
// JVP: arith.mulf %arg2,
// JVP: arith.mulf %arg3,
func.func @f(%a: tensor<5xf64>, %b: tensor<5xf64>) -> tensor<5xf64> {
  %y = arith.maxnumf %a, %b : tensor<5xf64>
  return %y : tensor<5xf64>
}

// -----

// case: minnumf
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: arith.cmpf olt, %arg0, %arg1
// VJP: arith.cmpf oeq
// VJP: dense<5.0{{.*}}e-01>
// VJP: arith.cmpf olt, %arg1, %arg0
// JVP: arith.cmpf olt, %arg0, %arg1
// JVP: arith.mulf %arg2,
// JVP: arith.mulf %arg3,
func.func @f(%a: tensor<5xf64>, %b: tensor<5xf64>) -> tensor<5xf64> {
  %y = arith.minnumf %a, %b : tensor<5xf64>
  return %y : tensor<5xf64>
}

// -----

// case: dynamic_maximumf
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: tensor.splat
// VJP: arith.select
// JVP: tensor.splat
// JVP: arith.select
func.func @f(%a: tensor<?x2xf64>, %b: tensor<?x2xf64>) -> tensor<?x2xf64> {
  %y = arith.maximumf %a, %b : tensor<?x2xf64>
  return %y : tensor<?x2xf64>
}

// -----

// case: select
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: arith.select %0, %arg2, %cst
// VJP: arith.select %0, %cst{{.*}}, %arg2
// JVP: arith.select %0, %arg2,
// JVP: arith.select %0, {{.*}}, %arg3
func.func @f(%a: tensor<5xf64>, %b: tensor<5xf64>) -> tensor<5xf64> {
  %c = arith.cmpf olt, %a, %b : tensor<5xf64>
  %y = arith.select %c, %a, %b : tensor<5xi1>, tensor<5xf64>
  return %y : tensor<5xf64>
}

// -----

// case: extf
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: arith.truncf %arg1
// JVP: arith.extf %arg1
func.func @f(%x: tensor<5xf32>) -> tensor<5xf64> {
  %y = arith.extf %x : tensor<5xf32> to tensor<5xf64>
  return %y : tensor<5xf64>
}

// -----

// case: truncf
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: arith.extf %arg1
// JVP: arith.truncf %arg1
func.func @f(%x: f64) -> f32 {
  %y = arith.truncf %x : f64 to f32
  return %y : f32
}

// -----

// case: integer_code
// domain: 0.2 0.9
// integers: [3]
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// CHECK: %[[PRODUCT:.*]] = arith.mulf %arg2,
// CHECK: %[[GUARDED:.*]] = arith.select {{.*}}, %[[PRODUCT]] :
// CHECK-NEXT: return {{.*}}, %[[GUARDED]] :
func.func @f(%x: f64, %n: i32) -> f64 {
  %c = arith.constant 7.3 : f64
  %big = arith.mulf %x, %c : f64
  %i = arith.fptosi %big : f64 to i32
  %u = arith.fptoui %big : f64 to i32
  %j = arith.muli %i, %n : i32
  %p = arith.sitofp %j : i32 to f64
  %q = arith.uitofp %u : i32 to f64
  %r = arith.addf %p, %q : f64
  %y = arith.mulf %x, %r : f64
  return %y : f64
}

// -----

// case: bitcast_for_a_sign
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: arith.select %1, %arg1,
// JVP: arith.negf %arg1
func.func @f(%x: f64) -> f64 {
  %zero = arith.constant 0 : i64
  %bits = arith.bitcast %x : f64 to i64
  %negative = arith.cmpi slt, %bits, %zero : i64
  %minus = arith.negf %x : f64
  %y = arith.select %negative, %minus, %x : f64
  return %y : f64
}
