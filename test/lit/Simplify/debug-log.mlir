// REQUIRES: asserts
// DEFINE: %{opt} = topos-opt %s --topos-simplify --topos-merge-equal-ops -o %t
// RUN: %{opt} --debug-only=topos-simplify 2>&1 | FileCheck %s --implicit-check-not=equals
// RUN: %{opt} --debug-only=topos-merge-equal-ops 2>&1 \
// RUN:   | FileCheck %s --check-prefix=MERGE --implicit-check-not=rewritten
// RUN: %{opt} --debug-only=topos-simplify,topos-merge-equal-ops 2>&1 \
// RUN:   | FileCheck %s --check-prefixes=CHECK,MERGE
// RUN: %{opt} --debug 2>&1 | FileCheck %s --check-prefixes=CHECK,MERGE
// RUN: %{opt} 2>&1 | count 0

func.func @f(%x: f32, %unknown: i1) -> f32 {
  %true = arith.constant true
  %one = arith.constant 1.0 : f32
  // CHECK: [topos-simplify {{.*}}.mlir:[[#@LINE+1]]:3: 'cf.assert' is rewritten by {{.*}}erasePassedCheck
  cf.assert %true, "holds"
  // CHECK: 'cf.assert' is left by {{.*}}erasePassedCheck{{.*}}: it may fail
  cf.assert %unknown, "may hold"
  %a = arith.mulf %x, %one : f32
  %b = math.exp %a : f32
  // MERGE: [topos-merge-equal-ops {{.*}}.mlir:[[#@LINE+1]]:8: 'math.exp' equals an earlier op
  %c = math.exp %x : f32
  %y = arith.addf %b, %c : f32
  return %y : f32
}
