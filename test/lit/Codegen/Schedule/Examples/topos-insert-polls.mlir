// The loop may run for any time, so each trip reports what it has spent.

// RUN: topos-opt %s --topos-insert-polls | FileCheck %s

func.func @example(%x: f32, %n: index, %out: memref<f32> {topos_kernel.result = 0}) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    memref.store %x, %out[] : memref<f32>
  }
  return
}

// CHECK: scf.for
// CHECK:   func.call @kernel.spend
// CHECK:   memref.store
