// The lowering of scf.for lets the step past the last trip wrap around, and the loop go on.

// RUN: topos-run %s --input=i8=127 --input=i8=100 --numerics=exact --check | FileCheck %s
// CHECK: i8=100{{$}}
// CHECK: i8=100{{$}}

func.func @main(%to: i8, %by: i8) -> (i8, i8) {
  %zero = arith.constant 0 : i8
  %most = arith.constant -56 : i8
  %0 = scf.for %i = %zero to %to step %by iter_args(%last = %zero) -> i8 : i8 {
    scf.yield %i : i8
  }
  %1 = scf.for unsigned %i = %zero to %most step %by iter_args(%last = %zero) -> i8 : i8 {
    scf.yield %i : i8
  }
  return %0, %1 : i8, i8
}
