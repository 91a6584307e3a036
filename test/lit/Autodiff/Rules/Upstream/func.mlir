// RUN: topos-opt %s -split-input-file --topos-autodiff='func=f mode=vjp' | FileCheck %s --check-prefixes=CHECK,VJP
// RUN: topos-opt %s -split-input-file --topos-autodiff='func=f mode=jvp' | FileCheck %s --check-prefixes=CHECK,JVP

// test/integration/derivatives/test_rules.py also runs each case against finite differences.

// case: inlined_call
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP-NOT: call
// VJP: return
// JVP-NOT: call
// JVP: return
func.func @f(%x: f64) -> f64 {
  %a = call @square(%x) : (f64) -> f64
  %y = call @square(%a) : (f64) -> f64
  return %y : f64
}

func.func private @square(%x: f64) -> f64 {
  %y = arith.mulf %x, %x : f64
  return %y : f64
}

// -----

// case: custom_vjp
// integers: [2]
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: %0 = call @scaled_exp(
// VJP: %1:2 = call @scaled_exp_vjp(%arg0, %arg2, %arg1, %0, %arg3)
// VJP: return %0, %1#0, %1#1
// JVP: call @scaled_exp(
// JVP-NOT: call @scaled_exp_vjp
// JVP: return
func.func @f(%x: f64, %s: f64, %n: i32) -> f64 {
  %y = call @scaled_exp(%x, %n, %s) : (f64, i32, f64) -> f64
  return %y : f64
}

func.func private @scaled_exp(%x: f64, %n: i32, %s: f64) -> f64
    attributes {topos.custom_vjp = @scaled_exp_vjp} {
  %w = arith.sitofp %n : i32 to f64
  %p = arith.mulf %x, %w : f64
  %e = math.exp %p : f64
  %y = arith.mulf %e, %s : f64
  return %y : f64
}

func.func private @scaled_exp_vjp(%x: f64, %n: i32, %s: f64, %y: f64, %g: f64) -> (f64, f64) {
  %one = arith.constant 1.0 : f64
  %w = arith.sitofp %n : i32 to f64
  %slope = arith.mulf %y, %w : f64
  %dx = arith.mulf %g, %slope : f64
  %e = call @scaled_exp(%x, %n, %one) : (f64, i32, f64) -> f64
  %ds = arith.mulf %g, %e : f64
  return %dx, %ds : f64, f64
}
