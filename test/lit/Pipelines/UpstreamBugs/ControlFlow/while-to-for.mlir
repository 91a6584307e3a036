// Turning a counted scf.while into scf.for returns the counter's last value inside the loop, not
// its value on exit.

// RUN: topos-run %s --input=i64=7 --numerics=exact --check | FileCheck %s
// CHECK: i64=8{{$}}

func.func @counter(%limit: index) -> index {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %0 = scf.while (%i = %c0) : (index) -> index {
    %below = arith.cmpi slt, %i, %limit : index
    scf.condition(%below) %i : index
  } do {
  ^bb0(%i: index):
    %next = arith.addi %i, %c2 : index
    scf.yield %next : index
  }
  return %0 : index
}
