// A loop becomes a test of its counter, and a branch back to that.

// RUN: topos-opt %s --topos-lower-loops | FileCheck %s

func.func @example(%x: f32, %n: index, %out: memref<?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    memref.store %x, %out[%i] : memref<?xf32>
  }
  return
}

// CHECK: ^bb1(%0: index):
// CHECK:   %1 = arith.cmpi slt, %0, %arg1 : index
// CHECK:   cf.cond_br %1, ^bb2, ^bb3
// CHECK: ^bb2:
// CHECK:   memref.store %arg0, %arg2[%0]
// CHECK:   cf.br ^bb1
