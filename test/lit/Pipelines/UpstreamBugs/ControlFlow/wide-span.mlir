// The trip count of a loop is computed in its own signed type, so a wide span makes the
// canonicalizer delete it.

// RUN: topos-run %s --input=i32=0 --numerics=exact --check | FileCheck %s
// CHECK: i32=4{{$}}

func.func @main(%start: i32) -> i32 {
  %from = arith.constant -100 : i8
  %to = arith.constant 100 : i8
  %by = arith.constant 50 : i8
  %one = arith.constant 1 : i32
  %0 = scf.for %i = %from to %to step %by iter_args(%trips = %start) -> i32 : i8 {
    %next = arith.addi %trips, %one : i32
    scf.yield %next : i32
  }
  return %0 : i32
}
