// RUN: topos-opt %s --convert-scf-to-cf --topos-defer-guards | FileCheck %s

// The first product flows into the second, and that into the sum. So the sum
// alone is tested, and the second run loads anew.
// CHECK-LABEL: @one_test_serves_a_chain
// CHECK: %[[FIRST:.+]] = arith.mulf
// CHECK: %[[SECOND:.+]] = arith.mulf %[[FIRST]]
// CHECK: %[[SUM:.+]] = arith.addf %[[SECOND]]
// CHECK-NEXT: %[[ZERO:.+]] = arith.subf %[[SUM]], %[[SUM]]
// CHECK-NEXT: %[[FAILS:.+]] = arith.cmpf uno, %[[ZERO]], %[[ZERO]]
// CHECK-NEXT: cf.cond_br %[[FAILS]] weights([1, 1048576]), ^[[AGAIN:bb[0-9]+]], ^[[REST:bb[0-9]+]](%[[SUM]] : f32)
// CHECK-NEXT: ^[[AGAIN]]:
// CHECK-NEXT: llvm.fence
// CHECK-NEXT: memref.load
// CHECK-COUNT-2: arith.select
// CHECK: ^[[REST]](%[[RESULT:.+]]: f32):
// CHECK-NEXT: memref.store %[[RESULT]]
func.func @one_test_serves_a_chain(%n: index, %x: f32, %g: memref<?xf32>, %stops: i1) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  scf.for %i = %c0 to %n step %c1 {
    %seed = memref.load %g[%i] : memref<?xf32>
    %first = arith.mulf %seed, %x : f32
    %nan = arith.cmpf uno, %first, %first : f32
    %acts = arith.andi %stops, %nan : i1
    %guarded = arith.select %acts, %zero, %first : f32
    %second = arith.mulf %guarded, %x : f32
    %nan2 = arith.cmpf uno, %second, %second : f32
    %acts2 = arith.andi %stops, %nan2 : i1
    %guarded2 = arith.select %acts2, %zero, %second : f32
    %sum = arith.addf %guarded2, %x : f32
    memref.store %sum, %g[%i] : memref<?xf32>
  }
  return
}

// A divisor may be infinite and leave no trace, so it is tested itself. The
// test comes before a value becomes an integer, and what has been overwritten
// since is not loaded again.
// CHECK-LABEL: @what_hides_a_nan_or_cannot_run_again
// CHECK: memref.load
// CHECK-NOT: memref.load
// CHECK: %[[PRODUCT:.+]] = arith.mulf
// CHECK: arith.divf
// CHECK-NEXT: arith.subf %[[PRODUCT]], %[[PRODUCT]]
// CHECK: cf.cond_br %{{.+}} weights([1, 1048576])
// CHECK-NOT: memref.load
// CHECK: arith.fptosi
func.func @what_hides_a_nan_or_cannot_run_again(%n: index, %x: f32, %g: memref<f32>,
                                                %out: memref<i32>, %stops: i1) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  scf.for %i = %c0 to %n step %c1 {
    %seed = memref.load %g[] : memref<f32>
    %product = arith.mulf %seed, %x : f32
    %nan = arith.cmpf uno, %product, %product : f32
    %acts = arith.andi %stops, %nan : i1
    %guarded = arith.select %acts, %zero, %product : f32
    memref.store %x, %g[] : memref<f32>
    %quotient = arith.divf %x, %guarded : f32
    %whole = arith.fptosi %quotient : f32 to i32
    memref.store %whole, %out[] : memref<i32>
  }
  return
}

// CHECK-LABEL: @a_guard_outside_a_loop_stays
// CHECK-NOT: cf.cond_br
// CHECK: arith.select
func.func @a_guard_outside_a_loop_stays(%x: f32, %stops: i1) -> f32 {
  %zero = arith.constant 0.0 : f32
  %nan = arith.cmpf uno, %x, %x : f32
  %acts = arith.andi %stops, %nan : i1
  %guarded = arith.select %acts, %zero, %x : f32
  return %guarded : f32
}
