// RUN: topos-opt %s --topos-lower-math='target=x86_64-linux-gnu cpu=haswell' \
// RUN:   | FileCheck %s --check-prefixes=CHECK,FAST
// RUN: topos-opt %s --topos-lower-math='target=x86_64-linux-gnu cpu=haswell numerics=exact' \
// RUN:   | FileCheck %s --check-prefixes=CHECK,EXACT

// CHECK-LABEL: @polynomial
// FAST: math.fma
// FAST-NOT: call
// EXACT-COUNT-8: call @expf
// CHECK: return
func.func @polynomial(%x: vector<8xf32>) -> vector<8xf32> {
  %0 = math.exp %x : vector<8xf32>
  return %0 : vector<8xf32>
}

// A scalar goes through the same function as a vector, to get the same bits.
// CHECK-LABEL: @library
// FAST-COUNT-2: call @_ZGVdN4v_sin
// EXACT-COUNT-5: call @sin
func.func @library(%x: vector<4xf64>, %y: f64) -> (vector<4xf64>, f64) {
  %0 = math.sin %x : vector<4xf64>
  %1 = math.sin %y : f64
  return %0, %1 : vector<4xf64>, f64
}

// Each op rounds once, with integer instructions.
// CHECK-LABEL: @narrow
// CHECK-NOT: arith.truncf
// CHECK: arith.mulf {{.*}} : f32
// CHECK: arith.trunci
// CHECK: arith.addf {{.*}} : f32
// CHECK: arith.trunci
func.func @narrow(%x: bf16) -> bf16 {
  %0 = arith.mulf %x, %x : bf16
  %1 = arith.addf %0, %x : bf16
  return %1 : bf16
}

// EXACT: func.func private @expf(f32) -> f32 attributes {{.*}}"nobuiltin"
