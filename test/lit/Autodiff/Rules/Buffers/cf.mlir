// RUN: topos-opt %s -split-input-file --topos-autodiff='func=f mode=vjp' | FileCheck %s
// RUN: topos-opt %s -split-input-file --topos-autodiff='func=f mode=jvp' | FileCheck %s

// test/integration/derivatives/test_rules.py also runs each case against finite differences.

// case: branch
// integers: [false]
// CHECK-LABEL: func.func @f_
// CHECK-NOT: cf.br
// CHECK-NOT: cf.cond_br
// CHECK-NOT: cf.switch
// CHECK: return
func.func @f(%x: f64, %c: i1) -> f64 {
  %s = math.sin %x : f64
  cf.cond_br %c, ^end(%x : f64), ^end(%s : f64)
^end(%y: f64):
  return %y : f64
}

// -----

// case: early_returns_in_a_callee
// integers: [-1]
// CHECK-LABEL: func.func @f_
// CHECK-NOT: cf.br
// CHECK-NOT: cf.cond_br
// CHECK-NOT: cf.switch
// CHECK: return
func.func @f(%x: f64, %k: i32) -> f64 {
  %a = call @pick(%x, %k) : (f64, i32) -> f64
  %other = arith.constant 7 : i32
  %y = call @pick(%a, %other) : (f64, i32) -> f64
  return %y : f64
}

func.func private @pick(%x: f64, %k: i32) -> f64 {
  cf.switch %k : i32, [default: ^square, -1: ^sine, 2: ^same]
^square:
  %p = arith.mulf %x, %x : f64
  return %p : f64
^sine:
  %s = math.sin %x : f64
  return %s : f64
^same:
  return %x : f64
^never:
  return %x : f64
}

// -----

// case: loop_with_a_break
// integers: [50]
// CHECK-LABEL: func.func @f_
// CHECK-NOT: cf.br
// CHECK-NOT: cf.cond_br
// CHECK-NOT: cf.switch
// CHECK: return
func.func @f(%x: f64, %n: index) -> f64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %limit = arith.constant 4.0 : f64
  %step = math.exp %x : f64
  cf.br ^head(%c0, %x : index, f64)
^head(%i: index, %a: f64):
  %more = arith.cmpi ult, %i, %n : index
  cf.cond_br %more, ^body, ^end(%a : f64)
^body:
  %b = arith.addf %a, %step : f64
  %square = arith.mulf %b, %b : f64
  %next = arith.addi %i, %c1 : index
  %done = arith.cmpf ogt, %b, %limit : f64
  cf.cond_br %done, ^end(%square : f64), ^head(%next, %b : index, f64)
^end(%y: f64):
  return %y : f64
}

// -----

// case: loop_with_two_entries
// integers: [true]
// CHECK-LABEL: func.func @f_
// CHECK-NOT: cf.br
// CHECK-NOT: cf.cond_br
// CHECK-NOT: cf.switch
// CHECK: return
func.func @f(%x: f64, %c: i1) -> f64 {
  %limit = arith.constant 3.0 : f64
  %cell = memref.alloca() : memref<f64>
  memref.store %x, %cell[] : memref<f64>
  cf.cond_br %c, ^test, ^grow
^grow:
  %a = memref.load %cell[] : memref<f64>
  %e = math.exp %a : f64
  memref.store %e, %cell[] : memref<f64>
  cf.br ^test
^test:
  %b = memref.load %cell[] : memref<f64>
  %small = arith.cmpf olt, %b, %limit : f64
  cf.cond_br %small, ^grow, ^end
^end:
  return %b : f64
}

// -----

// case: buffer_as_a_block_argument
// CHECK-LABEL: func.func @f_
// CHECK-NOT: memref.
// CHECK: return
func.func @f(%x: tensor<3xf64>) -> tensor<3xf64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %a = memref.alloc() : memref<3xf64>
  bufferization.materialize_in_destination %x in writable %a : (tensor<3xf64>, memref<3xf64>) -> ()
  cf.br ^head(%c1, %a : index, memref<3xf64>)
^head(%i: index, %same: memref<3xf64>):
  %more = arith.cmpi ult, %i, %c3 : index
  cf.cond_br %more, ^body, ^end
^body:
  %u = memref.load %same[%i] : memref<3xf64>
  %v = memref.load %a[%c0] : memref<3xf64>
  %p = arith.mulf %u, %v : f64
  memref.store %p, %same[%c0] : memref<3xf64>
  %next = arith.addi %i, %c1 : index
  cf.br ^head(%next, %same : index, memref<3xf64>)
^end:
  %y = bufferization.to_tensor %same restrict : memref<3xf64> to tensor<3xf64>
  return %y : tensor<3xf64>
}
