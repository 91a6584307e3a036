// WhileMoveIfDown updates only one of two positions at which the condition forwards a value.

// RUN: topos-run %s --input=i32=2 --numerics=exact --check | FileCheck %s
// CHECK: i32=8{{$}}

func.func @main(%x: i32) -> i32 {
  %limit = arith.constant 5 : i32
  %0:2 = scf.while (%value = %x) : (i32) -> (i32, i32) {
    %small = arith.cmpi slt, %value, %limit : i32
    %next = scf.if %small -> i32 {
      %square = arith.muli %value, %value : i32
      scf.yield %square : i32
    } else {
      scf.yield %value : i32
    }
    scf.condition(%small) %next, %next : i32, i32
  } do {
  ^bb0(%a: i32, %b: i32):
    %sum = arith.addi %a, %b : i32
    scf.yield %sum : i32
  }
  return %0#0 : i32
}
