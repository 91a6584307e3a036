// RUN: topos-opt %s -split-input-file --topos-autodiff='func=f mode=vjp' | FileCheck %s
// RUN: topos-opt %s -split-input-file --topos-autodiff='func=f mode=jvp' | FileCheck %s

// test/integration/derivatives/test_rules.py also runs each case against finite differences.

// case: arithmetic
// domain: 0.5 1.5
// CHECK-LABEL: func.func @f_
// CHECK-NOT: llvm.f{{[^c]}}
// CHECK: return
func.func @f(%x: f64, %y: f64) -> (f64, f64) {
  %sum = llvm.fadd %x, %y : f64
  %difference = llvm.fsub %x, %y : f64
  %product = llvm.fmul %sum, %x : f64
  %quotient = llvm.fdiv %difference, %sum : f64
  %rest = llvm.frem %product, %y : f64
  %minus = llvm.fneg %quotient : f64
  %less = llvm.fcmp "olt" %x, %y : f64
  %either = llvm.select %less, %minus, %product : i1, f64
  return %rest, %either : f64, f64
}

// -----

// case: conversions
// CHECK-LABEL: func.func @f_
// CHECK-NOT: llvm.fp
// CHECK: return
func.func @f(%x: f32) -> (f32, i32) {
  %wide = llvm.fpext %x : f32 to f64
  %twice = llvm.fadd %wide, %wide : f64
  %y = llvm.fptrunc %twice : f64 to f32
  %bits = llvm.bitcast %x : f32 to i32
  return %y, %bits : f32, i32
}

// -----

// case: intrinsics
// domain: 0.5 1.5
// CHECK-LABEL: func.func @f_
// CHECK-NOT: llvm.intr
// CHECK: return
func.func @f(%x: f64, %y: f64) -> (f64, f64, f64, f64, f64) {
  %root = llvm.intr.sqrt(%x) : (f64) -> f64
  %exp = llvm.intr.exp(%y) : (f64) -> f64
  %log = llvm.intr.log(%x) : (f64) -> f64
  %size = llvm.intr.fabs(%log) : (f64) -> f64
  %sin = llvm.intr.sin(%x) : (f64) -> f64
  %cos = llvm.intr.cos(%y) : (f64) -> f64
  %tanh = llvm.intr.tanh(%x) : (f64) -> f64
  %power = llvm.intr.pow(%root, %y) : (f64, f64) -> f64
  %fma = llvm.intr.fma(%power, %exp, %size) : (f64, f64, f64) -> f64
  %a = llvm.intr.maximum(%sin, %cos) : (f64, f64) -> f64
  %b = llvm.intr.minimum(%sin, %cos) : (f64, f64) -> f64
  %c = llvm.intr.maxnum(%tanh, %y) : (f64, f64) -> f64
  %d = llvm.intr.minnum(%tanh, %y) : (f64, f64) -> f64
  return %fma, %a, %b, %c, %d : f64, f64, f64, f64, f64
}

// -----

// case: more_intrinsics
// domain: 0.2 0.8
// CHECK-LABEL: func.func @f_
// CHECK-NOT: llvm.intr.{{[^f]|fmuladd}}
// CHECK: return
func.func @f(%x: f64, %y: f64) -> (f64, f64, f64, f64) {
  %exp2 = llvm.intr.exp2(%x) : (f64) -> f64
  %log2 = llvm.intr.log2(%y) : (f64) -> f64
  %log10 = llvm.intr.log10(%x) : (f64) -> f64
  %a = llvm.intr.fmuladd(%exp2, %log2, %log10) : (f64, f64, f64) -> f64
  %tan = llvm.intr.tan(%x) : (f64) -> f64
  %asin = llvm.intr.asin(%y) : (f64) -> f64
  %acos = llvm.intr.acos(%x) : (f64) -> f64
  %b = llvm.intr.fmuladd(%tan, %asin, %acos) : (f64, f64, f64) -> f64
  %atan = llvm.intr.atan(%x) : (f64) -> f64
  %sinh = llvm.intr.sinh(%y) : (f64) -> f64
  %cosh = llvm.intr.cosh(%x) : (f64) -> f64
  %c = llvm.intr.fmuladd(%atan, %sinh, %cosh) : (f64, f64, f64) -> f64
  %angle = llvm.intr.atan2(%x, %y) : (f64, f64) -> f64
  %floor = llvm.intr.floor(%log2) : (f64) -> f64
  %d = llvm.intr.copysign(%angle, %floor) : (f64, f64) -> f64
  return %a, %b, %c, %d : f64, f64, f64, f64
}

// -----

// case: roundings
// CHECK-LABEL: func.func @f_
// CHECK: return
func.func @f(%x: f64) -> (f64, f64, f64, f64, f64, f64, f64) {
  %up = llvm.intr.ceil(%x) : (f64) -> f64
  %nearby = llvm.intr.nearbyint(%x) : (f64) -> f64
  %whole = llvm.intr.rint(%x) : (f64) -> f64
  %away = llvm.intr.round(%x) : (f64) -> f64
  %even = llvm.intr.roundeven(%x) : (f64) -> f64
  %cut = llvm.intr.trunc(%x) : (f64) -> f64
  %rest = llvm.fsub %x, %up : f64
  return %rest, %up, %nearby, %whole, %away, %even, %cut : f64, f64, f64, f64, f64, f64, f64
}
