// RUN: topos-opt %s --topos-insert-polls | FileCheck %s

// CHECK-LABEL: func @short_loop
// CHECK-NOT:     call
func.func @short_loop(%x: f32, %out: memref<f32> {topos_kernel.result = 0}) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c100 = arith.constant 100 : index
  scf.for %i = %c0 to %c100 step %c1 {
    memref.store %x, %out[] : memref<f32>
  }
  return
}

// The first loop writes only a result. The second writes an argument, through a
// view, so neither it nor the third may stop.

// CHECK-LABEL: func @until_an_argument_is_written
// CHECK:         scf.for
// CHECK-NEXT:      arith.constant
// CHECK-NEXT:      func.call @kernel.spend
// CHECK-NOT:     call
// CHECK:         return
func.func @until_an_argument_is_written(%x: f32, %n: index, %donated: memref<4xf32>,
                                        %out: memref<f32> {topos_kernel.result = 0}) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %view = memref.cast %donated : memref<4xf32> to memref<?xf32>
  scf.for %i = %c0 to %n step %c1 {
    %old = memref.load %view[%c0] : memref<?xf32>
    memref.store %old, %out[] : memref<f32>
  }
  scf.for %i = %c0 to %n step %c1 {
    memref.store %x, %view[%c0] : memref<?xf32>
  }
  scf.for %i = %c0 to %n step %c1 {
    memref.store %x, %out[] : memref<f32>
  }
  return
}
