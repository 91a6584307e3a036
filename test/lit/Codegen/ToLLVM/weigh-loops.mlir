// RUN: topos-opt %s --convert-scf-to-cf --topos-weigh-loops | FileCheck %s

// CHECK-LABEL: @loops
// CHECK: cf.cond_br %{{.+}} weights([34, 1])
// CHECK: cf.cond_br %{{[0-9]+}}, ^
func.func @loops(%n: index, %out: memref<index>) {
  %c0 = arith.constant 0 : index
  %c3 = arith.constant 3 : index
  %c100 = arith.constant 100 : index
  scf.for %i = %c0 to %c100 step %c3 {
    scf.for %j = %c0 to %n step %c3 {
      memref.store %j, %out[] : memref<index>
    }
  }
  return
}
