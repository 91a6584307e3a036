// RUN: topos-opt %s --topos-simplify --topos-merge-equal-ops --stats -o %t 2>&1 \
// RUN:   | FileCheck %s --implicit-check-not=disabled

// CHECK-DAG: 1 topos-merge-equal-ops - Ops merged with an equal one
// CHECK-DAG: 1 topos-simplify - Ops folded
// CHECK-DAG: 1 topos-simplify - Checks that are sure to pass
func.func @f(%x: f32, %unknown: i1) -> f32 {
  %true = arith.constant true
  %one = arith.constant 1.0 : f32
  cf.assert %true, "holds"
  cf.assert %unknown, "may hold"
  %a = arith.mulf %x, %one : f32
  %b = math.exp %a : f32
  %c = math.exp %x : f32
  %y = arith.addf %b, %c : f32
  return %y : f32
}
