// RUN: topos-opt %s -split-input-file --topos-autodiff='func=f mode=vjp' | FileCheck %s --check-prefixes=CHECK,VJP
// RUN: topos-opt %s -split-input-file --topos-autodiff='func=f mode=jvp' | FileCheck %s --check-prefixes=CHECK,JVP

// test/integration/derivatives/test_rules.py also runs each case against finite differences.

// case: for
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: %[[SAVED:.*]]:2 = scf.for
// VJP-SAME: -> (tensor<2xf64>, tensor<5x2xf64>)
// VJP: scf.for
// VJP-SAME: -> (tensor<2xf64>, tensor<2xf64>)
// VJP: tensor.extract_slice %[[SAVED]]#1
// VJP-NOT: math.tanh
// JVP: scf.for
// JVP-SAME: iter_args(%arg5 = %arg0, %arg6 = %arg2)
// JVP-NOT: scf.for
func.func @f(%x: tensor<2xf64>, %w: tensor<2xf64>) -> tensor<2xf64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %y = scf.for %i = %c0 to %c5 step %c1 iter_args(%h = %x) -> tensor<2xf64> {
    %t = math.tanh %h : tensor<2xf64>
    %next = arith.mulf %t, %w : tensor<2xf64>
    scf.yield %next : tensor<2xf64>
  }
  return %y : tensor<2xf64>
}

// -----

// case: linear_for_saves_nothing
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP-NOT: tensor
// VJP: return
// JVP: -> (f64, f64, f64, f64)
func.func @f(%a: f64, %b: f64) -> (f64, f64) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %y:2 = scf.for %i = %c0 to %c5 step %c1 iter_args(%p = %a, %q = %b) -> (f64, f64) {
    %sum = arith.addf %p, %q : f64
    scf.yield %q, %sum : f64, f64
  }
  return %y#0, %y#1 : f64, f64
}

// -----

// case: run_time_bounds
// integers: [-3, 6, 2]
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: tensor.empty({{.*}}) : tensor<?xf64>
// VJP: scf.for
// VJP: scf.for
// VJP: math.cos
// JVP: scf.for
// JVP: math.cos
func.func @f(%x: f64, %from: i32, %to: i32, %by: i32) -> f64 {
  %y = scf.for %i = %from to %to step %by iter_args(%h = %x) -> f64 : i32 {
    %w = arith.sitofp %i : i32 to f64
    %p = arith.mulf %h, %w : f64
    %next = math.sin %p : f64
    scf.yield %next : f64
  }
  return %y : f64
}

// -----

// case: no_trips
// integers: [4, 1, 1]
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: tensor.empty({{.*}}) : tensor<?xf64>
// VJP: scf.for
// VJP: scf.for
// VJP: math.cos
// JVP: scf.for
// JVP: math.cos
func.func @f(%x: f64, %from: i32, %to: i32, %by: i32) -> f64 {
  %y = scf.for %i = %from to %to step %by iter_args(%h = %x) -> f64 : i32 {
    %w = arith.sitofp %i : i32 to f64
    %p = arith.mulf %h, %w : f64
    %next = math.sin %p : f64
    scf.yield %next : f64
  }
  return %y : f64
}

// -----

// case: scan
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: scf.for
// VJP-SAME: -> (tensor<2xf64>, tensor<4x2xf64>, tensor<4x2xf64>) {
// VJP: scf.for
// VJP: tensor.extract_slice %arg0
// VJP-NOT: arith.addf {{.*}} : tensor<4x2xf64>
// VJP: return
// JVP: tensor.extract_slice %arg2
func.func @f(%xs: tensor<4x2xf64>, %h0: tensor<2xf64>) -> (tensor<2xf64>, tensor<4x2xf64>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %room = tensor.empty() : tensor<4x2xf64>
  %y:2 = scf.for %i = %c0 to %c4 step %c1 iter_args(%h = %h0, %ys = %room)
      -> (tensor<2xf64>, tensor<4x2xf64>) {
    %x = tensor.extract_slice %xs[%i, 0] [1, 2] [1, 1] : tensor<4x2xf64> to tensor<2xf64>
    %next = arith.mulf %h, %x : tensor<2xf64>
    %more = tensor.insert_slice %next into %ys[%i, 0] [1, 2] [1, 1] : tensor<2xf64> into tensor<4x2xf64>
    scf.yield %next, %more : tensor<2xf64>, tensor<4x2xf64>
  }
  return %y#0, %y#1 : tensor<2xf64>, tensor<4x2xf64>
}

// -----

// case: update_in_place
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: scf.for
// VJP-SAME: -> (tensor<5xf64>, tensor<4xf64>, tensor<4xf64>) {
// VJP-NOT: arith.addf {{.*}} : tensor<5xf64>
// VJP: return
// JVP: tensor.insert
// JVP: tensor.insert
func.func @f(%x: tensor<5xf64>) -> tensor<5xf64> {
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %y = scf.for %i = %c1 to %c5 step %c1 iter_args(%all = %x) -> tensor<5xf64> {
    %before = arith.subi %i, %c1 : index
    %p = tensor.extract %all[%before] : tensor<5xf64>
    %q = tensor.extract %all[%i] : tensor<5xf64>
    %r = arith.mulf %p, %q : f64
    %next = tensor.insert %r into %all[%i] : tensor<5xf64>
    scf.yield %next : tensor<5xf64>
  }
  return %y : tensor<5xf64>
}

// -----

// case: nested
// integers: [2]
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP-NOT: scf.for
// VJP: tensor.empty({{.*}}) : tensor<3x?x?xf64>
// JVP: scf.for
// JVP: scf.for
// JVP-NOT: scf.for
func.func @f(%x: tensor<?xf64>, %n: index) -> tensor<?xf64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %y = scf.for %i = %c0 to %c3 step %c1 iter_args(%a = %x) -> tensor<?xf64> {
    %z = scf.for %j = %c0 to %n step %c1 iter_args(%b = %a) -> tensor<?xf64> {
      %s = math.sin %b : tensor<?xf64>
      %next = arith.mulf %s, %x : tensor<?xf64>
      scf.yield %next : tensor<?xf64>
    }
    scf.yield %z : tensor<?xf64>
  }
  return %y : tensor<?xf64>
}

// -----

// case: triangular
// integers: [2]
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: scf.for
// VJP: arith.maxsi
// VJP: tensor.empty({{.*}}) : tensor<3x?x?xf64>
// JVP: scf.for
// JVP: scf.for
// JVP-NOT: scf.for
func.func @f(%x: tensor<?xf64>, %n: index) -> tensor<?xf64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %y = scf.for %i = %c0 to %c3 step %c1 iter_args(%a = %x) -> tensor<?xf64> {
    %z = scf.for %j = %c0 to %i step %c1 iter_args(%b = %a) -> tensor<?xf64> {
      %s = math.sin %b : tensor<?xf64>
      %next = arith.mulf %s, %x : tensor<?xf64>
      scf.yield %next : tensor<?xf64>
    }
    scf.yield %z : tensor<?xf64>
  }
  return %y : tensor<?xf64>
}

// -----

// case: growing_carry
// extents: 2
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: arith.maxsi
// VJP: tensor.empty({{.*}}) : tensor<3x?xf64>
// JVP: tensor.concat
// JVP: tensor.concat
func.func @f(%x: tensor<?xf64>) -> tensor<?xf64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %y = scf.for %i = %c0 to %c3 step %c1 iter_args(%a = %x) -> tensor<?xf64> {
    %s = math.sin %a : tensor<?xf64>
    %next = tensor.concat dim(0) %s, %x : (tensor<?xf64>, tensor<?xf64>) -> tensor<?xf64>
    scf.yield %next : tensor<?xf64>
  }
  return %y : tensor<?xf64>
}

// -----

// case: if_in_for
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: scf.if
// VJP-SAME: -> (tensor<2xf64>, tensor<2xf64>, tensor<2xf64>)
// VJP: scf.for
// VJP: arith.cmpi ult
// VJP: scf.if
// JVP: scf.if
// JVP-SAME: -> (tensor<2xf64>, tensor<2xf64>)
func.func @f(%x: tensor<2xf64>, %w: tensor<2xf64>) -> tensor<2xf64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c4 = arith.constant 4 : index
  %y = scf.for %i = %c0 to %c4 step %c1 iter_args(%h = %x) -> tensor<2xf64> {
    %early = arith.cmpi ult, %i, %c2 : index
    %next = scf.if %early -> tensor<2xf64> {
      %e = math.tanh %h : tensor<2xf64>
      %p = arith.mulf %e, %w : tensor<2xf64>
      scf.yield %p : tensor<2xf64>
    } else {
      %s = arith.addf %h, %w : tensor<2xf64>
      %c = math.cos %s : tensor<2xf64>
      scf.yield %c : tensor<2xf64>
    }
    scf.yield %next : tensor<2xf64>
  }
  return %y : tensor<2xf64>
}

// -----

// case: if_then
// integers: [true]
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: %[[SAVED:.*]]:2 = scf.if %arg0
// VJP: scf.if %arg0
// VJP: arith.mulf %arg3, %[[SAVED]]#1
// VJP-NOT: math.exp
// JVP: scf.if %arg0
// JVP: scf.yield %arg2, %arg4
func.func @f(%c: i1, %a: tensor<?xf64>, %b: tensor<?xf64>) -> tensor<?xf64> {
  %y = scf.if %c -> tensor<?xf64> {
    %e = math.exp %a : tensor<?xf64>
    %p = arith.mulf %e, %b : tensor<?xf64>
    scf.yield %p : tensor<?xf64>
  } else {
    scf.yield %b : tensor<?xf64>
  }
  return %y : tensor<?xf64>
}

// -----

// case: if_else
// integers: [false]
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: %[[SAVED:.*]]:2 = scf.if %arg0
// VJP: scf.if %arg0
// VJP: arith.mulf %arg3, %[[SAVED]]#1
// VJP-NOT: math.exp
// JVP: scf.if %arg0
// JVP: scf.yield %arg2, %arg4
func.func @f(%c: i1, %a: tensor<?xf64>, %b: tensor<?xf64>) -> tensor<?xf64> {
  %y = scf.if %c -> tensor<?xf64> {
    %e = math.exp %a : tensor<?xf64>
    %p = arith.mulf %e, %b : tensor<?xf64>
    scf.yield %p : tensor<?xf64>
  } else {
    scf.yield %b : tensor<?xf64>
  }
  return %y : tensor<?xf64>
}

// -----

// case: counted_while
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP-NOT: scf.while
// VJP: tensor.empty() : tensor<4xf64>
// JVP-NOT: scf.while
// JVP: scf.for
func.func @f(%x: f64) -> f64 {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %c7 = arith.constant 7 : index
  %y:2 = scf.while (%i = %c0, %h = %x) : (index, f64) -> (f64, index) {
    %go = arith.cmpi slt, %i, %c7 : index
    scf.condition(%go) %h, %i : f64, index
  } do {
  ^bb0(%h: f64, %i: index):
    %next = math.sin %h : f64
    %j = arith.addi %i, %c2 : index
    scf.yield %j, %next : index, f64
  }
  return %y#0 : f64
}

// -----

// case: halving_while
// integers: [11]
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: scf.while
// VJP-SAME: : (i32, index) -> (i32, index)
// VJP: scf.for
// VJP: scf.for
// JVP: scf.while
// JVP: scf.for
func.func @f(%x: f64, %n: i32) -> f64 {
  %one = arith.constant 1 : i32
  %y:2 = scf.while (%i = %n, %h = %x) : (i32, f64) -> (i32, f64) {
    %next = math.sin %h : f64
    %go = arith.cmpi ne, %i, %one : i32
    scf.condition(%go) %i, %next : i32, f64
  } do {
  ^bb0(%i: i32, %h: f64):
    %half = arith.shrui %i, %one : i32
    %p = arith.mulf %h, %x : f64
    scf.yield %half, %p : i32, f64
  }
  return %y#1 : f64
}

// -----

// case: execute_region
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP-NOT: scf.execute_region
// VJP: arith.mulf %arg1, %0
// JVP: arith.mulf %arg1, %0
func.func @f(%x: f64) -> f64 {
  %y = scf.execute_region -> f64 {
    %e = math.exp %x : f64
    scf.yield %e : f64
  }
  return %y : f64
}

// -----

// case: checkpointed_call
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: scf.execute_region -> tensor<2xf64> no_inline
// VJP: math.exp
// VJP: scf.yield
// VJP: arith.mulf %arg2,
// VJP: math.exp %arg0
// VJP-NOT: math.sin
// VJP: math.cos
// JVP: scf.execute_region -> (tensor<2xf64>, tensor<2xf64>)
// JVP: {topos.checkpoint}
func.func @f(%x: tensor<2xf64>, %w: tensor<2xf64>) -> tensor<2xf64> {
  %h = call @layer(%x, %w) {topos.checkpoint} : (tensor<2xf64>, tensor<2xf64>) -> tensor<2xf64>
  %y = arith.mulf %h, %x : tensor<2xf64>
  return %y : tensor<2xf64>
}

func.func private @layer(%x: tensor<2xf64>, %w: tensor<2xf64>) -> tensor<2xf64> {
  %e = math.exp %x : tensor<2xf64>
  %p = arith.mulf %e, %w : tensor<2xf64>
  %s = math.sin %p : tensor<2xf64>
  return %s : tensor<2xf64>
}

// -----

// case: checkpointed_scan
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP-NOT: x11x2x
// VJP: tensor.empty() : tensor<4x2xf64>
// VJP-NOT: x11x2x
// VJP: tensor.empty() : tensor<3x2xf64>
// VJP: math.cos
// JVP: scf.execute_region
// JVP: math.cos
func.func @f(%x: tensor<2xf64>) -> tensor<11x2xf64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c11 = arith.constant 11 : index
  %room = tensor.empty() : tensor<11x2xf64>
  %y:2 = scf.for %i = %c0 to %c11 step %c1 iter_args(%h = %x, %ys = %room)
      -> (tensor<2xf64>, tensor<11x2xf64>) {
    %next = math.sin %h : tensor<2xf64>
    %more = tensor.insert_slice %next into %ys[%i, 0] [1, 2] [1, 1] : tensor<2xf64> into tensor<11x2xf64>
    scf.yield %next, %more : tensor<2xf64>, tensor<11x2xf64>
  } {topos.checkpoint}
  return %y#1 : tensor<11x2xf64>
}

// -----

// case: checkpointed_run_time_loop
// integers: [15]
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: math.sqrt
// VJP: scf.for
// VJP: scf.execute_region
// JVP: math.sqrt
func.func @f(%x: f64, %n: index) -> f64 {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %y = scf.for %i = %c1 to %n step %c2 iter_args(%h = %x) -> f64 {
    %k = arith.index_cast %i : index to i64
    %w = arith.sitofp %k : i64 to f64
    %s = arith.addf %h, %w : f64
    %t = math.sin %s : f64
    %next = arith.addf %t, %x : f64
    scf.yield %next : f64
  } {topos.checkpoint}
  return %y : f64
}

// -----

// case: topos_ops_in_for
// integers: [[[0, 1], [3, 3], [1, 2]]]
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: scf.for
// VJP-SAME: -> (tensor<2x2xf64>, tensor<3x2x2xf64>, tensor<3x2x2xf64>) {
// VJP: scf.for
// VJP: topos.selection
// VJP: topos.permute %arg1
// VJP: topos.scatter
// JVP: topos.gather %arg3
func.func @f(%table: tensor<4x2xf64>, %w: tensor<2x2xf64>, %rows: tensor<3x2xi32>) -> tensor<2x2xf64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %y = scf.for %i = %c0 to %c3 step %c1 iter_args(%h = %w) -> tensor<2x2xf64> {
    %row = tensor.extract_slice %rows[%i, 0] [1, 2] [1, 1] : tensor<3x2xi32> to tensor<2xi32>
    %s = topos.selection %row vocab 4 : tensor<2xi32> -> !topos.selection<2x4>
    %x = topos.gather %table, %s : tensor<4x2xf64>, !topos.selection<2x4> -> tensor<2x2xf64>
    %t = topos.permute %w order [1, 0] : tensor<2x2xf64> -> tensor<2x2xf64>
    %p = topos.matmul %h, %t : tensor<2x2xf64>, tensor<2x2xf64> -> tensor<2x2xf64>
    %q = topos.add %p, %x : tensor<2x2xf64>
    %next = topos.map tanh %q : tensor<2x2xf64>
    scf.yield %next : tensor<2x2xf64>
  }
  return %y : tensor<2x2xf64>
}
