// RUN: topos-opt %s -split-input-file --topos-autodiff='func=f mode=vjp' | FileCheck %s --check-prefixes=CHECK,VJP
// RUN: topos-opt %s -split-input-file --topos-autodiff='func=f mode=jvp' | FileCheck %s --check-prefixes=CHECK,JVP

// test/integration/derivatives/test_rules.py also runs each case against finite differences.

// case: exp
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: arith.mulf %arg1, %0
// JVP: arith.mulf %arg1, %0
func.func @f(%x: tensor<5xf64>) -> tensor<5xf64> {
  %y = math.exp %x : tensor<5xf64>
  return %y : tensor<5xf64>
}

// -----

// case: exp2
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: dense<0.693{{.*}}>
// VJP: arith.mulf %0,
// VJP: arith.mulf %arg1,
// JVP: dense<0.693{{.*}}>
// JVP: arith.mulf %0,
// JVP: arith.mulf %arg1,
func.func @f(%x: tensor<5xf64>) -> tensor<5xf64> {
  %y = math.exp2 %x : tensor<5xf64>
  return %y : tensor<5xf64>
}

// -----

// case: expm1
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: arith.addf %0,
// VJP: arith.mulf %arg1,
// JVP: arith.addf %0,
// JVP: arith.mulf %arg1,
func.func @f(%x: tensor<5xf64>) -> tensor<5xf64> {
  %y = math.expm1 %x : tensor<5xf64>
  return %y : tensor<5xf64>
}

// -----

// case: log
// domain: 0.2 0.9
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: arith.divf %arg1, %arg0
// JVP: arith.divf %arg1, %arg0
func.func @f(%x: tensor<5xf64>) -> tensor<5xf64> {
  %y = math.log %x : tensor<5xf64>
  return %y : tensor<5xf64>
}

// -----

// case: log2
// domain: 0.2 0.9
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: dense<0.693{{.*}}>
// VJP: arith.divf %arg1,
// JVP: dense<0.693{{.*}}>
// JVP: arith.divf %arg1,
func.func @f(%x: tensor<5xf64>) -> tensor<5xf64> {
  %y = math.log2 %x : tensor<5xf64>
  return %y : tensor<5xf64>
}

// -----

// case: log10
// domain: 0.2 0.9
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: dense<2.302{{.*}}>
// VJP: arith.divf %arg1,
// JVP: dense<2.302{{.*}}>
// JVP: arith.divf %arg1,
func.func @f(%x: tensor<5xf64>) -> tensor<5xf64> {
  %y = math.log10 %x : tensor<5xf64>
  return %y : tensor<5xf64>
}

// -----

// case: log1p
// domain: 0.2 0.9
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: arith.addf {{.*}}, %arg0
// VJP: arith.divf %arg1,
// JVP: arith.addf {{.*}}, %arg0
// JVP: arith.divf %arg1,
func.func @f(%x: tensor<5xf64>) -> tensor<5xf64> {
  %y = math.log1p %x : tensor<5xf64>
  return %y : tensor<5xf64>
}

// -----

// case: sqrt
// domain: 0.2 0.9
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: arith.addf %0, %0
// VJP: arith.divf %arg1,
// JVP: arith.addf %0, %0
// JVP: arith.divf %arg1,
func.func @f(%x: tensor<5xf64>) -> tensor<5xf64> {
  %y = math.sqrt %x : tensor<5xf64>
  return %y : tensor<5xf64>
}

// -----

// case: rsqrt
// domain: 0.2 0.9
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: dense<-5.0{{.*}}e-01>
// VJP: arith.mulf %arg1,
// JVP: dense<-5.0{{.*}}e-01>
// JVP: arith.mulf %arg1,
func.func @f(%x: tensor<5xf64>) -> tensor<5xf64> {
  %y = math.rsqrt %x : tensor<5xf64>
  return %y : tensor<5xf64>
}

// -----

// case: cbrt
// domain: 0.2 0.9
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: arith.mulf %0, %0
// VJP: arith.divf %arg1,
// JVP: arith.mulf %0, %0
// JVP: arith.divf %arg1,
func.func @f(%x: tensor<5xf64>) -> tensor<5xf64> {
  %y = math.cbrt %x : tensor<5xf64>
  return %y : tensor<5xf64>
}

// -----

// case: sin
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: math.cos %arg0
// VJP: arith.mulf %arg1,
// JVP: math.cos %arg0
// JVP: arith.mulf %arg1,
func.func @f(%x: tensor<5xf64>) -> tensor<5xf64> {
  %y = math.sin %x : tensor<5xf64>
  return %y : tensor<5xf64>
}

// -----

// case: cos
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: math.sin %arg0
// VJP: arith.mulf %arg1,
// VJP: arith.negf
// JVP: math.sin %arg0
// JVP: arith.mulf %arg1,
// JVP: arith.negf
func.func @f(%x: tensor<5xf64>) -> tensor<5xf64> {
  %y = math.cos %x : tensor<5xf64>
  return %y : tensor<5xf64>
}

// -----

// case: tan
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: arith.mulf %0, %0
// VJP: arith.addf
// VJP: arith.mulf %arg1,
// JVP: arith.mulf %0, %0
// JVP: arith.addf
// JVP: arith.mulf %arg1,
func.func @f(%x: tensor<5xf64>) -> tensor<5xf64> {
  %y = math.tan %x : tensor<5xf64>
  return %y : tensor<5xf64>
}

// -----

// case: asin
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: math.sqrt
// VJP: arith.divf %arg1,
// VJP-NOT: arith.negf
// JVP: math.sqrt
// JVP: arith.divf %arg1,
// JVP-NOT: arith.negf
func.func @f(%x: tensor<5xf64>) -> tensor<5xf64> {
  %y = math.asin %x : tensor<5xf64>
  return %y : tensor<5xf64>
}

// -----

// case: acos
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: math.sqrt
// VJP: arith.divf %arg1,
// VJP: arith.negf
// JVP: math.sqrt
// JVP: arith.divf %arg1,
// JVP: arith.negf
func.func @f(%x: tensor<5xf64>) -> tensor<5xf64> {
  %y = math.acos %x : tensor<5xf64>
  return %y : tensor<5xf64>
}

// -----

// case: atan
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: arith.mulf %arg0, %arg0
// VJP: arith.divf %arg1,
// JVP: arith.mulf %arg0, %arg0
// JVP: arith.divf %arg1,
func.func @f(%x: tensor<5xf64>) -> tensor<5xf64> {
  %y = math.atan %x : tensor<5xf64>
  return %y : tensor<5xf64>
}

// -----

// case: sinh
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: math.cosh %arg0
// VJP: arith.mulf %arg1,
// JVP: math.cosh %arg0
// JVP: arith.mulf %arg1,
func.func @f(%x: tensor<5xf64>) -> tensor<5xf64> {
  %y = math.sinh %x : tensor<5xf64>
  return %y : tensor<5xf64>
}

// -----

// case: cosh
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: math.sinh %arg0
// VJP: arith.mulf %arg1,
// JVP: math.sinh %arg0
// JVP: arith.mulf %arg1,
func.func @f(%x: tensor<5xf64>) -> tensor<5xf64> {
  %y = math.cosh %x : tensor<5xf64>
  return %y : tensor<5xf64>
}

// -----

// case: tanh
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: arith.mulf %0, %0
// VJP: arith.subf
// VJP: arith.mulf %arg1,
// JVP: arith.mulf %0, %0
// JVP: arith.subf
// JVP: arith.mulf %arg1,
func.func @f(%x: tensor<5xf64>) -> tensor<5xf64> {
  %y = math.tanh %x : tensor<5xf64>
  return %y : tensor<5xf64>
}

// -----

// case: asinh
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: math.cosh %0
// VJP: arith.divf %arg1,
// JVP: math.cosh %0
// JVP: arith.divf %arg1,
func.func @f(%x: tensor<5xf64>) -> tensor<5xf64> {
  %y = math.asinh %x : tensor<5xf64>
  return %y : tensor<5xf64>
}

// -----

// case: acosh
// domain: 1.2 3
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: math.sqrt
// VJP: math.sqrt
// VJP: arith.divf %arg1,
// JVP: math.sqrt
// JVP: math.sqrt
// JVP: arith.divf %arg1,
func.func @f(%x: tensor<5xf64>) -> tensor<5xf64> {
  %y = math.acosh %x : tensor<5xf64>
  return %y : tensor<5xf64>
}

// -----

// case: atanh
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: arith.mulf
// VJP: arith.divf %arg1,
// JVP: arith.mulf
// JVP: arith.divf %arg1,
func.func @f(%x: tensor<5xf64>) -> tensor<5xf64> {
  %y = math.atanh %x : tensor<5xf64>
  return %y : tensor<5xf64>
}

// -----

// case: erf
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: math.exp
// VJP: dense<1.128{{.*}}>
// VJP: arith.mulf %arg1,
// JVP: math.exp
// JVP: dense<1.128{{.*}}>
// JVP: arith.mulf %arg1,
func.func @f(%x: tensor<5xf64>) -> tensor<5xf64> {
  %y = math.erf %x : tensor<5xf64>
  return %y : tensor<5xf64>
}

// -----

// case: erfc
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: math.exp
// VJP: arith.mulf %arg1,
// VJP: arith.negf
// JVP: math.exp
// JVP: arith.mulf %arg1,
// JVP: arith.negf
func.func @f(%x: tensor<5xf64>) -> tensor<5xf64> {
  %y = math.erfc %x : tensor<5xf64>
  return %y : tensor<5xf64>
}

// -----

// case: absf
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: arith.cmpf oeq, %arg0
// VJP: math.copysign
// VJP: arith.select
// JVP: arith.cmpf oeq, %arg0
// JVP: math.copysign
// JVP: arith.select
func.func @f(%x: tensor<5xf64>) -> tensor<5xf64> {
  %y = math.absf %x : tensor<5xf64>
  return %y : tensor<5xf64>
}

// -----

// case: ceil
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: arith.constant dense<0.0
// VJP-NOT: %arg1
// JVP: arith.constant dense<0.0
// JVP-NOT: %arg1
func.func @f(%x: tensor<5xf64>) -> tensor<5xf64> {
  %y = math.ceil %x : tensor<5xf64>
  return %y : tensor<5xf64>
}

// -----

// case: floor
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: arith.constant dense<0.0
// VJP-NOT: %arg1
// JVP: arith.constant dense<0.0
// JVP-NOT: %arg1
func.func @f(%x: tensor<5xf64>) -> tensor<5xf64> {
  %y = math.floor %x : tensor<5xf64>
  return %y : tensor<5xf64>
}

// -----

// case: round
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: arith.constant dense<0.0
// VJP-NOT: %arg1
// JVP: arith.constant dense<0.0
// JVP-NOT: %arg1
func.func @f(%x: tensor<5xf64>) -> tensor<5xf64> {
  %y = math.round %x : tensor<5xf64>
  return %y : tensor<5xf64>
}

// -----

// case: roundeven
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: arith.constant dense<0.0
// VJP-NOT: %arg1
// JVP: arith.constant dense<0.0
// JVP-NOT: %arg1
func.func @f(%x: tensor<5xf64>) -> tensor<5xf64> {
  %y = math.roundeven %x : tensor<5xf64>
  return %y : tensor<5xf64>
}

// -----

// case: trunc
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: arith.constant dense<0.0
// VJP-NOT: %arg1
// JVP: arith.constant dense<0.0
// JVP-NOT: %arg1
func.func @f(%x: tensor<5xf64>) -> tensor<5xf64> {
  %y = math.trunc %x : tensor<5xf64>
  return %y : tensor<5xf64>
}

// -----

// case: dynamic_tanh
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: tensor.dim
// VJP: tensor.splat
// VJP: arith.mulf %arg1,
// JVP: tensor.dim
// JVP: tensor.splat
// JVP: arith.mulf %arg1,
func.func @f(%x: tensor<?x?xf64>) -> tensor<?x?xf64> {
  %y = math.tanh %x : tensor<?x?xf64>
  return %y : tensor<?x?xf64>
}

// -----

// case: copysign
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: math.copysign %cst{{.*}}, %arg0
// VJP: math.copysign %cst{{.*}}, %arg1
// VJP: arith.mulf %arg2,
// JVP: arith.mulf %arg2,
// JVP-NOT: %arg3
func.func @f(%a: tensor<5xf64>, %b: tensor<5xf64>) -> tensor<5xf64> {
  %y = math.copysign %a, %b : tensor<5xf64>
  return %y : tensor<5xf64>
}

// -----

// case: atan2
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: arith.divf %arg1,
// VJP: arith.divf %arg0,
// VJP: arith.negf
// JVP: arith.mulf %arg2,
// JVP: arith.mulf %arg3,
func.func @f(%a: tensor<5xf64>, %b: tensor<5xf64>) -> tensor<5xf64> {
  %y = math.atan2 %a, %b : tensor<5xf64>
  return %y : tensor<5xf64>
}

// -----

// case: powf
// domain: 0.2 0.9
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: arith.select
// VJP: arith.mulf %arg2, %arg1
// VJP: math.powf
// VJP: arith.mulf %arg2, %0
// VJP: math.log
// JVP: arith.mulf %arg2, %arg1
// JVP: arith.mulf %arg3, %0
func.func @f(%a: tensor<5xf64>, %b: tensor<5xf64>) -> tensor<5xf64> {
  %y = math.powf %a, %b : tensor<5xf64>
  return %y : tensor<5xf64>
}

// -----

// case: fma
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: %1 = arith.mulf %arg3, %arg1
// VJP: %[[A:.*]] = arith.select {{.*}}, %1 :
// VJP: %[[PRODUCT:.*]] = arith.mulf %arg3, %arg0
// VJP: %[[B:.*]] = arith.select {{.*}}, %[[PRODUCT]] :
// VJP: return %0, %[[A]], %[[B]], %arg3
// JVP: arith.mulf %arg3, %arg1
// JVP: arith.mulf %arg4, %arg0
// JVP: arith.addf {{.*}}, %arg5
func.func @f(%a: tensor<5xf64>, %b: tensor<5xf64>, %c: tensor<5xf64>) -> tensor<5xf64> {
  %y = math.fma %a, %b, %c : tensor<5xf64>
  return %y : tensor<5xf64>
}

// -----

// case: fpowi
// domain: 0.2 0.9
// integers: [[-2, 0, 1, 2, 5]]
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: arith.sitofp %arg1
// VJP: arith.subi %arg1,
// VJP: math.fpowi %arg0,
// JVP: arith.mulf %arg2,
// JVP: math.fpowi %arg0,
func.func @f(%x: tensor<5xf64>, %n: tensor<5xi32>) -> tensor<5xf64> {
  %y = math.fpowi %x, %n : tensor<5xf64>, tensor<5xi32>
  return %y : tensor<5xf64>
}

// -----

// case: clampf
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: arith.cmpf ueq, %arg0, %0
// VJP: arith.divf %arg3,
// VJP: arith.select
// JVP: arith.divf %arg3,
// JVP: arith.divf %arg4,
// JVP: arith.divf %arg5,
func.func @f(%x: tensor<12xf64>, %lo: tensor<12xf64>, %hi: tensor<12xf64>) -> tensor<12xf64> {
  %y = math.clampf %x to [%lo, %hi] : tensor<12xf64>
  return %y : tensor<12xf64>
}

// -----

// case: sincos
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: arith.mulf %arg2,
// VJP: arith.negf
// VJP: arith.mulf %arg1,
// VJP: arith.addf
// JVP: arith.mulf %arg1,
// JVP: arith.negf
func.func @f(%x: tensor<5xf64>) -> (tensor<5xf64>, tensor<5xf64>) {
  %s, %c = math.sincos %x : tensor<5xf64>
  return %s, %c : tensor<5xf64>, tensor<5xf64>
}
