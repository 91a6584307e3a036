// RUN: topos-opt %s --topos-simplify | FileCheck %s

// CHECK-LABEL: @known_course
// CHECK-NEXT: %[[NEGATED:.+]] = arith.negf %arg0
// CHECK-NEXT: return %[[NEGATED]], %arg0
func.func @known_course(%x: f32) -> (f32, f32) {
  %false = arith.constant false
  %key = arith.constant 4294967296 : index
  %0 = scf.if %false -> f32 {
    scf.yield %x : f32
  } else {
    %inner = scf.execute_region -> f32 {
      %negated = arith.negf %x : f32
      scf.yield %negated : f32
    }
    scf.yield %inner : f32
  }
  %1 = scf.index_switch %key -> f32
  case 0 {
    scf.yield %0 : f32
  }
  default {
    scf.yield %x : f32
  }
  return %0, %1 : f32, f32
}

// CHECK-LABEL: @branch_results
// CHECK: %[[CHOSEN:.+]] = arith.select %arg0, %arg1, %arg2
// CHECK: %[[KEPT:.+]] = scf.if %arg0 -> (f32)
// CHECK: return %[[CHOSEN]], %arg1, %[[KEPT]]
func.func @branch_results(%flag: i1, %x: f32, %y: f32) -> (f32, f32, f32) {
  %0:4 = scf.if %flag -> (f32, f32, f32, f32) {
    %negated = arith.negf %x : f32
    scf.yield %x, %x, %negated, %negated : f32, f32, f32, f32
  } else {
    scf.yield %y, %x, %y, %y : f32, f32, f32, f32
  }
  return %0#0, %0#1, %0#3 : f32, f32, f32
}

// From -100 to 100, there is one trip by 200, none as unsigned numbers, and two by 127.
// CHECK-LABEL: @short_loops
// CHECK-DAG: %[[FROM:.+]] = arith.constant -100 : i16
// CHECK: %[[LAST:.+]] = scf.for
// CHECK: return %[[FROM]], %arg0, %[[LAST]]
func.func @short_loops(%x: i16) -> (i16, i16, i16) {
  %from = arith.constant -100 : i16
  %to = arith.constant 100 : i16
  %whole = arith.constant 200 : i16
  %part = arith.constant 127 : i16
  %0 = scf.for %i = %from to %to step %whole iter_args(%last = %x) -> i16 : i16 {
    scf.yield %i : i16
  }
  %1 = scf.for unsigned %i = %from to %to step %part iter_args(%last = %x) -> i16 : i16 {
    scf.yield %i : i16
  }
  %2 = scf.for %i = %from to %to step %part iter_args(%last = %x) -> i16 : i16 {
    scf.yield %i : i16
  }
  return %0, %1, %2 : i16, i16, i16
}

// CHECK-LABEL: @idle_carries
// CHECK: %[[SUM:.+]] = scf.for {{.*}} iter_args(%[[TOTAL:.+]] = %arg1) -> (f32)
// CHECK-NEXT: arith.addf %[[TOTAL]], %arg1
// CHECK: return %arg1, %[[SUM]]
func.func @idle_carries(%n: index, %x: f32) -> (f32, f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %0:3 = scf.for %i = %c0 to %n step %c1 iter_args(%same = %x, %unread = %x, %total = %x)
      -> (f32, f32, f32) {
    %sum = arith.addf %total, %same : f32
    scf.yield %same, %sum, %sum : f32, f32, f32
  }
  return %0#0, %0#2 : f32, f32
}

// Only the check of the count is left. The sum reaches nothing but itself,
// by way of a branch and an inner loop.
// CHECK-LABEL: @carry_that_feeds_itself
// CHECK-NOT: f32
// CHECK: scf.for {{.*}} iter_args(%[[COUNT:[a-z0-9]+]] = %arg0) -> (index)
// CHECK-NOT: f32
// CHECK: arith.cmpi ult, %[[COUNT]]
// CHECK-NOT: f32
// CHECK: cf.assert
// CHECK-NOT: f32
// CHECK: return
func.func @carry_that_feeds_itself(%n: index, %adds: i1) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %x = arith.constant 2.0 : f32
  %0:2 = scf.for %i = %c0 to %n step %c1 iter_args(%count = %n, %total = %x) -> (index, f32) {
    %fits = arith.cmpi ult, %count, %i : index
    %sum = scf.for %j = %c0 to %n step %c1 iter_args(%part = %total) -> f32 {
      cf.assert %fits, "too many"
      %next = scf.if %adds -> f32 {
        %more = arith.addf %part, %x : f32
        scf.yield %more : f32
      } else {
        scf.yield %part : f32
      }
      scf.yield %next : f32
    }
    %counted = arith.addi %count, %i : index
    scf.yield %counted, %sum : index, f32
  }
  return
}

// The results of both are unused, but one reaches the last carry a trip later,
// and the other decides how often an inner loop runs.
// CHECK-LABEL: @carries_that_matter
// CHECK: scf.for {{.*}} -> (f32, index, f32)
func.func @carries_that_matter(%n: index, %x: f32) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %0:3 = scf.for %i = %c0 to %n step %c1 iter_args(%early = %x, %trips = %n, %late = %x)
      -> (f32, index, f32) {
    %negated = arith.negf %early : f32
    %more = arith.addi %trips, %c1 : index
    %sum = scf.for %j = %c0 to %trips step %c1 iter_args(%part = %late) -> f32 {
      %next = arith.addf %part, %early : f32
      scf.yield %next : f32
    }
    scf.yield %negated, %more, %sum : f32, index, f32
  }
  return %0#2 : f32
}

// CHECK-LABEL: @checks
// CHECK-NOT: passes
// CHECK: cf.assert %false, "a{}.mlir:1:1: 'op' op 7 fails"
// CHECK-NEXT: %[[ANY:.+]] = tensor.empty
// CHECK-NEXT: return %[[ANY]]
func.func @checks(%x: tensor<2xf32>) -> tensor<2xf32> {
  %c2 = arith.constant 2 : index
  %c7 = arith.constant 7 : index
  %0 = arith.cmpi ult, %c2, %c7 : index
  cf.assert %0, "{} passes"
  %1 = arith.cmpi ult, %c7, %c2 : index
  cf.assert %1, "a{}.mlir:1:1: 'op' op {} fails"
  %2 = arith.negf %x : tensor<2xf32>
  return %2 : tensor<2xf32>
}
