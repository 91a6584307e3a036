// RUN: topos-opt %s --topos-decompose --topos-normalize --topos-hoist-updates | FileCheck %s

!row = tensor<8xf32>

// The momentum is a step on the way, and moves too.
// CHECK-LABEL: @steps_on_the_way
// CHECK: arith.mulf
// CHECK: arith.subf
// CHECK: math.exp
func.func @steps_on_the_way(%w: !row, %m: !row, %x: !row) -> (!row {topos.in_place = 0}, !row) {
  %other = math.exp %x : !row
  %step = arith.mulf %m, %m : !row
  %next = arith.subf %w, %step : !row
  return %next, %other : !row, !row
}

// CHECK-LABEL: @behind_the_last_reader
// CHECK: math.sin
// CHECK: arith.subf
// CHECK: math.exp
func.func @behind_the_last_reader(%w: !row, %x: !row) -> (!row {topos.in_place = 0}, !row) {
  %read = math.sin %w : !row
  %other = math.exp %read : !row
  %next = arith.subf %w, %x : !row
  return %next, %other : !row, !row
}

// A call that fails must leave its arguments as they were.
// CHECK-LABEL: @behind_a_check
// CHECK: cf.assert
// CHECK: arith.subf
// CHECK: math.exp
func.func @behind_a_check(%w: !row, %x: !row, %fits: i1) -> (!row {topos.in_place = 0}, !row) {
  cf.assert %fits, "does not fit"
  %other = math.exp %x : !row
  %next = arith.subf %w, %x : !row
  return %next, %other : !row, !row
}

// CHECK-LABEL: @not_donated
// CHECK: math.exp
// CHECK: arith.subf
func.func @not_donated(%w: !row, %x: !row) -> (!row, !row) {
  %other = math.exp %x : !row
  %next = arith.subf %w, %x : !row
  return %next, %other : !row, !row
}
