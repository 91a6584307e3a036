// The lowering of cf.assert aborts the process, and the folder of arith.cmpi swaps the operand that
// the message shows.

// RUN: not topos-run %s --input=index=3 2>&1 | FileCheck %s
// CHECK: error: 5 is too large{{$}}

func.func @main(%limit: index) {
  %c5 = arith.constant 5 : index
  %fits = arith.cmpi ult, %c5, %limit : index
  cf.assert %fits, "{} is too large"
  return
}
