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

// Only the guard of a scalar in the loop becomes a branch.
// CHECK-LABEL: @guards
// CHECK: %[[PRODUCT:.+]] = arith.mulf
// CHECK: %[[NAN:.+]] = arith.cmpf uno, %[[PRODUCT]]
// CHECK: cf.cond_br %[[NAN]] weights([1, 1048576]), ^[[RARE:bb[0-9]+]], ^[[AFTER:bb[0-9]+]](%[[PRODUCT]] : f32)
// CHECK-NEXT: ^[[RARE]]:
// CHECK-NEXT: %[[MENDED:.+]] = arith.select
// CHECK-NEXT: cf.br ^[[AFTER]](%[[MENDED]] : f32)
// CHECK-NOT: cf.cond_br
func.func @guards(%n: index, %x: f32, %v: vector<2xf32>, %stops: i1) -> (f32, vector<2xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %0:2 = scf.for %i = %c0 to %n step %c1 iter_args(%g = %x, %w = %v) -> (f32, vector<2xf32>) {
    %product = arith.mulf %g, %x : f32
    %nan = arith.cmpf uno, %product, %product : f32
    %acts = arith.andi %stops, %nan : i1
    %guarded = arith.select %acts, %zero, %product : f32
    %lanes = arith.cmpf uno, %w, %w : vector<2xf32>
    %mask = arith.andi %lanes, %lanes : vector<2xi1>
    %mended = arith.select %mask, %v, %w : vector<2xi1>, vector<2xf32>
    scf.yield %guarded, %mended : f32, vector<2xf32>
  }
  %nan = arith.cmpf uno, %0#0, %0#0 : f32
  %acts = arith.andi %stops, %nan : i1
  %once = arith.select %acts, %zero, %0#0 : f32
  return %once, %0#1 : f32, vector<2xf32>
}
