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
// VJP: tensor.empty({{.*}}) : tensor<?x2xf64>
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
// VJP: tensor.empty({{.*}}) : tensor<?x2xf64>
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
// slow to compile
// integers: [2]
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// The stacks of the inner loop lie end to end.
// VJP-NOT: x?x?xf64
// VJP: tensor.empty({{.*}}) : tensor<?x?xf64>
// VJP-NOT: x?x?xf64
// VJP: return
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

// case: growing_columns
// slow to compile
// extents: 2
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// The matrices lie end to end, with no padding.
// VJP: tensor.reshape {{.*}} -> tensor<?xf64>
// VJP: tensor.reshape {{.*}} -> tensor<2x?xf64>
// JVP-NOT: tensor.reshape
func.func @f(%x: tensor<2x?xf64>) -> tensor<2x?xf64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %y = scf.for %i = %c0 to %c3 step %c1 iter_args(%a = %x) -> tensor<2x?xf64> {
    %s = math.sin %a : tensor<2x?xf64>
    %next = tensor.concat dim(1) %s, %x : (tensor<2x?xf64>, tensor<2x?xf64>) -> tensor<2x?xf64>
    scf.yield %next : tensor<2x?xf64>
  }
  return %y : tensor<2x?xf64>
}

// -----

// case: growing_carry
// extents: 2
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: scf.for
// VJP: scf.if
// VJP: tensor.empty({{.*}}) : tensor<?xf64>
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

// case: open_while
// domain: 1.05 1.06
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: %[[LOOP:.*]]:3 = scf.while
// VJP-SAME: -> (f64, index, tensor<?xf64>)
// The trips that fit run in an inner loop, where the stack cannot grow.
// VJP-NEXT: scf.while
// VJP-NOT: scf.if
// VJP: tensor.insert
// VJP: scf.condition
// VJP: scf.if
// VJP: tensor.empty
// VJP: scf.while (%{{.*}} = %[[LOOP]]#1,
// VJP: tensor.extract
// VJP-NOT: arith.cmpf olt
// JVP: scf.while
// JVP-SAME: : (f64, f64) -> (f64, f64)
// JVP-NOT: tensor
func.func @f(%x: f64) -> f64 {
  %limit = arith.constant 10.0 : f64
  %y = scf.while (%a = %x) : (f64) -> f64 {
    %go = arith.cmpf olt, %a, %limit : f64
    scf.condition(%go) %a : f64
  } do {
  ^bb0(%a: f64):
    %b = arith.mulf %a, %x : f64
    scf.yield %b : f64
  }
  return %y : f64
}

// -----

// case: while_of_no_trip
// slow to compile
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP-COUNT-2: scf.while
// JVP: scf.while
func.func @f(%x: f64, %w: tensor<0xf64>) -> (f64, tensor<0xf64>) {
  %limit = arith.constant 10.0 : f64
  %y:2 = scf.while (%a = %x, %v = %w) : (f64, tensor<0xf64>) -> (f64, tensor<0xf64>) {
    %s = math.sin %a : f64
    %go = arith.cmpf ogt, %s, %limit : f64
    scf.condition(%go) %s, %v : f64, tensor<0xf64>
  } do {
  ^bb0(%s: f64, %v: tensor<0xf64>):
    %b = arith.mulf %s, %x : f64
    %u = math.sin %v : tensor<0xf64>
    scf.yield %b, %u : f64, tensor<0xf64>
  }
  return %y#0, %y#1 : f64, tensor<0xf64>
}

// -----

// case: while_of_unlike_blocks
// slow to compile
// domain: 0.5 0.9
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// The weights are handed on unchanged, so only the two tensors that change are saved.
// VJP-COUNT-2: tensor.empty({{.*}}) : tensor<?x?xf64>
// VJP-NOT: tensor.empty({{.*}}) : tensor<?x?xf64>
// VJP: scf.while
// JVP: scf.while
func.func @f(%x: tensor<?xf64>, %w: tensor<?xf64>) -> (f64, tensor<?xf64>) {
  %c0 = arith.constant 0 : index
  %limit = arith.constant 0.01 : f64
  %y:3 = scf.while (%k = %w, %h = %x) : (tensor<?xf64>, tensor<?xf64>) -> (f64, tensor<?xf64>, tensor<?xf64>) {
    %p = arith.mulf %h, %k : tensor<?xf64>
    %first = tensor.extract %p[%c0] : tensor<?xf64>
    %go = arith.cmpf ogt, %first, %limit : f64
    scf.condition(%go) %first, %p, %k : f64, tensor<?xf64>, tensor<?xf64>
  } do {
  ^bb0(%first: f64, %p: tensor<?xf64>, %k: tensor<?xf64>):
    %s = math.sin %p : tensor<?xf64>
    scf.yield %k, %s : tensor<?xf64>, tensor<?xf64>
  }
  return %y#0, %y#1 : f64, tensor<?xf64>
}

// -----

// case: growing_while
// slow to compile
// domain: 0.5 0.9
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// The values lie end to end in their stack.
// VJP: scf.while
// VJP-NOT: tensor<?x?xf64>
// VJP: return
// JVP: scf.while
func.func @f(%x: tensor<?xf64>, %r: f64) -> tensor<?xf64> {
  %one = arith.constant 1.0 : f64
  %limit = arith.constant 0.1 : f64
  %y:2 = scf.while (%a = %x, %t = %one) : (tensor<?xf64>, f64) -> (tensor<?xf64>, f64) {
    %go = arith.cmpf ogt, %t, %limit : f64
    scf.condition(%go) %a, %t : tensor<?xf64>, f64
  } do {
  ^bb0(%a: tensor<?xf64>, %t: f64):
    %s = math.sin %a : tensor<?xf64>
    %next = tensor.concat dim(0) %s, %x : (tensor<?xf64>, tensor<?xf64>) -> tensor<?xf64>
    %u = arith.mulf %t, %r : f64
    scf.yield %next, %u : tensor<?xf64>, f64
  }
  return %y#0 : tensor<?xf64>
}

// -----

// case: while_in_for_in_while
// slow to compile
// domain: 0.5 0.9
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// No loop runs a second time to find out how much there is to save.
// CHECK-COUNT-2: arith.cmpf ogt
// CHECK-NOT: arith.cmpf ogt
func.func @f(%x: f64, %r: f64) -> f64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %zero = arith.constant 0.0 : f64
  %limit = arith.constant 0.05 : f64
  %y:2 = scf.while (%a = %x, %sum = %zero) : (f64, f64) -> (f64, f64) {
    %total = scf.for %i = %c0 to %c3 step %c1 iter_args(%s = %sum) -> f64 {
      %start = arith.addf %s, %a : f64
      %small = scf.while (%b = %start) : (f64) -> f64 {
        %go = arith.cmpf ogt, %b, %limit : f64
        scf.condition(%go) %b : f64
      } do {
      ^bb0(%b: f64):
        %t = math.tanh %b : f64
        %next = arith.mulf %t, %r : f64
        scf.yield %next : f64
      }
      %more = arith.addf %s, %small : f64
      scf.yield %more : f64
    }
    %next = arith.mulf %a, %x : f64
    %go = arith.cmpf ogt, %next, %limit : f64
    scf.condition(%go) %next, %total : f64, f64
  } do {
  ^bb0(%a: f64, %sum: f64):
    scf.yield %a, %sum : f64, f64
  }
  return %y#1 : f64
}

// -----

// case: lifted_loop
// domain: 0.5 0.9
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// This is what --lift-cf-to-scf makes of a loop that is left at its head.
// VJP-COUNT-2: scf.while
// JVP: scf.while
func.func @f(%x: f64) -> f64 {
  %poison = ub.poison : f64
  %no = arith.constant 0 : i32
  %yes = arith.constant 1 : i32
  %limit = arith.constant 0.1 : f64
  %y:2 = scf.while (%a = %x) : (f64) -> (f64, f64) {
    %go = arith.cmpf ogt, %a, %limit : f64
    %r:2 = scf.if %go -> (f64, i32) {
      %b = arith.mulf %a, %x : f64
      scf.yield %b, %yes : f64, i32
    } else {
      scf.yield %poison, %no : f64, i32
    }
    %again = arith.trunci %r#1 : i32 to i1
    scf.condition(%again) %r#0, %a : f64, f64
  } do {
  ^bb0(%next: f64, %last: f64):
    scf.yield %next : f64
  }
  return %y#1 : f64
}

// -----

// case: index_switch
// integers: [[7, 2, 5, 2]]
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: scf.index_switch
// VJP: math.sin
// VJP: scf.index_switch
// VJP-NEXT: case 2
// VJP: math.cos
// VJP: case 7
// JVP: scf.index_switch
// JVP-SAME: -> tensor<2xf64>, tensor<2xf64>
func.func @f(%x: tensor<2xf64>, %w: tensor<2xf64>, %keys: tensor<4xi64>) -> tensor<2xf64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %y = scf.for %i = %c0 to %c4 step %c1 iter_args(%h = %x) -> tensor<2xf64> {
    %k = tensor.extract %keys[%i] : tensor<4xi64>
    %key = arith.index_cast %k : i64 to index
    %next = scf.index_switch %key -> tensor<2xf64>
    case 2 {
      %s = math.sin %h : tensor<2xf64>
      scf.yield %s : tensor<2xf64>
    }
    case 7 {
      %n = arith.negf %h : tensor<2xf64>
      scf.yield %n : tensor<2xf64>
    }
    default {
      %p = arith.mulf %h, %w : tensor<2xf64>
      scf.yield %p : tensor<2xf64>
    }
    scf.yield %next : tensor<2xf64>
  }
  return %y : tensor<2xf64>
}

// -----

// case: forall
// integers: [4]
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// CHECK-NOT: scf.forall
// CHECK-COUNT-2: scf.for
func.func @f(%x: tensor<4x4xf64>, %out: tensor<4x4xf64>, %n: index) -> (tensor<4x4xf64>, tensor<4x4xf64>) {
  %y:2 = scf.forall (%i, %j) = (1, 0) to (%n, 4) step (2, 2) shared_outs(%a = %out, %b = %x)
      -> (tensor<4x4xf64>, tensor<4x4xf64>) {
    %u = tensor.extract_slice %x[%i, %j] [1, 2] [1, 1] : tensor<4x4xf64> to tensor<2xf64>
    %v = tensor.extract_slice %a[%i, %j] [1, 2] [1, 1] : tensor<4x4xf64> to tensor<2xf64>
    %p = arith.mulf %u, %v : tensor<2xf64>
    %s = math.sin %p : tensor<2xf64>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %s into %b[%j, %i] [2, 1] [1, 1] : tensor<2xf64> into tensor<4x4xf64>
      tensor.parallel_insert_slice %p into %a[%i, %j] [1, 2] [1, 1] : tensor<2xf64> into tensor<4x4xf64>
    }
  }
  return %y#0, %y#1 : tensor<4x4xf64>, tensor<4x4xf64>
}

// -----

// case: parallel
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// CHECK-NOT: scf.parallel
// CHECK-COUNT-2: scf.for
func.func @f(%x: tensor<?x4xf64>, %start: f64) -> (f64, f64) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c4 = arith.constant 4 : index
  %n = tensor.dim %x, %c0 : tensor<?x4xf64>
  %y:2 = scf.parallel (%i, %j) = (%c0, %c1) to (%n, %c4) step (%c1, %c2) init (%start, %start) -> (f64, f64) {
    %entry = tensor.extract %x[%i, %j] : tensor<?x4xf64>
    %cosine = math.cos %entry : f64
    scf.reduce(%entry, %cosine : f64, f64) {
    ^bb0(%a: f64, %b: f64):
      %sum = arith.addf %a, %b : f64
      scf.reduce.return %sum : f64
    }, {
    ^bb0(%a: f64, %b: f64):
      %product = arith.mulf %a, %b : f64
      scf.reduce.return %product : f64
    }
  }
  return %y#0, %y#1 : f64, f64
}

// -----

// case: elimination_in_place
// domain: 0.5 0.9
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// The inner loop saves the entries that it reads, so that the outer one need not save the matrix.
// VJP-NOT: x3x3xf64
// VJP: return
// JVP: scf.for
func.func @f(%x: tensor<3x3xf64>) -> tensor<3x3xf64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %y = scf.for %i = %c0 to %c3 step %c1 iter_args(%a = %x) -> tensor<3x3xf64> {
    %diagonal = tensor.extract %a[%i, %i] : tensor<3x3xf64>
    %pivot = scf.for %j = %c0 to %i step %c1 iter_args(%s = %diagonal) -> f64 {
      %u = tensor.extract %a[%i, %j] : tensor<3x3xf64>
      %v = tensor.extract %a[%j, %j] : tensor<3x3xf64>
      %p = arith.mulf %u, %v : f64
      %less = arith.subf %s, %p : f64
      scf.yield %less : f64
    }
    %next = tensor.insert %pivot into %a[%i, %i] : tensor<3x3xf64>
    scf.yield %next : tensor<3x3xf64>
  }
  return %y : tensor<3x3xf64>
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

// case: logarithmic_scan
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// Four states are kept, and none of them holds the outputs.
// VJP: {topos.checkpoint = "log"}
// VJP-NOT: x11x2x
// VJP: tensor.empty() : tensor<4x2xf64>
// VJP-NOT: x11x2x
// VJP: math.cos
// JVP: {topos.checkpoint = "log"}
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
  } {topos.checkpoint = "log"}
  return %y#1 : tensor<11x2xf64>
}

// -----

// case: logarithmic_growing_loop
// slow to compile
// integers: [14]
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: math.ctlz
// VJP: math.ctpop
// JVP: {topos.checkpoint = "log"}
func.func @f(%x: tensor<?xf64>, %n: i32) -> tensor<?xf64> {
  %c1 = arith.constant 1 : i32
  %c2 = arith.constant 2 : i32
  %y = scf.for %i = %c1 to %n step %c2 iter_args(%a = %x) -> tensor<?xf64> : i32 {
    %s = math.sin %a : tensor<?xf64>
    %next = tensor.concat dim(0) %s, %x : (tensor<?xf64>, tensor<?xf64>) -> tensor<?xf64>
    scf.yield %next : tensor<?xf64>
  } {topos.checkpoint = "log"}
  return %y : tensor<?xf64>
}

// -----

// case: checkpointed_while
// slow to compile
// domain: 0.5 0.9
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// The condition is tested in one run only.
// VJP: scf.while
// VJP-SAME: -> (tensor<2xf64>, index)
// VJP: arith.cmpf ogt
// VJP: math.sqrt
// VJP-NOT: scf.while
// JVP: attributes {topos.checkpoint}
func.func @f(%x: tensor<2xf64>, %w: tensor<2xf64>) -> tensor<2xf64> {
  %c0 = arith.constant 0 : index
  %limit = arith.constant 0.001 : f64
  %y = scf.while (%h = %x) : (tensor<2xf64>) -> tensor<2xf64> {
    %p = arith.mulf %h, %w : tensor<2xf64>
    %first = tensor.extract %p[%c0] : tensor<2xf64>
    %go = arith.cmpf ogt, %first, %limit : f64
    scf.condition(%go) %p : tensor<2xf64>
  } do {
  ^bb0(%p: tensor<2xf64>):
    %s = math.sin %p : tensor<2xf64>
    scf.yield %s : tensor<2xf64>
  } attributes {topos.checkpoint}
  %z = arith.mulf %y, %w : tensor<2xf64>
  return %z : tensor<2xf64>
}

// -----

// case: logarithmic_while
// slow to compile
// domain: 0.5 0.9
// CHECK-LABEL: func.func @f(
// CHECK: func.func @f_
// VJP: scf.while
// VJP-SAME: -> (tensor<2xf64>, index)
// VJP: math.ctlz
// VJP-NOT: scf.while
// JVP: attributes {topos.checkpoint = "log"}
func.func @f(%x: tensor<2xf64>, %w: tensor<2xf64>) -> tensor<2xf64> {
  %c0 = arith.constant 0 : index
  %limit = arith.constant 0.001 : f64
  %y = scf.while (%h = %x) : (tensor<2xf64>) -> tensor<2xf64> {
    %p = arith.mulf %h, %w : tensor<2xf64>
    %first = tensor.extract %p[%c0] : tensor<2xf64>
    %go = arith.cmpf ogt, %first, %limit : f64
    scf.condition(%go) %p : tensor<2xf64>
  } do {
  ^bb0(%p: tensor<2xf64>):
    %s = math.sin %p : tensor<2xf64>
    scf.yield %s : tensor<2xf64>
  } attributes {topos.checkpoint = "log"}
  %z = arith.mulf %y, %w : tensor<2xf64>
  return %z : tensor<2xf64>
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
