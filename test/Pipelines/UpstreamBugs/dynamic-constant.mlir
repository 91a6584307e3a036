// The folders of arith.subi and arith.xori make a constant of dynamic shape.

// RUN: topos-run %s --input=i32=7 --input=index=2 --numerics=exact --check | FileCheck %s
// CHECK: 2xi32=0,0{{$}}

func.func @main(%x: i32, %n: index) -> tensor<?xi32> {
  %0 = tensor.splat %x[%n] : tensor<?xi32>
  %1 = arith.subi %0, %0 : tensor<?xi32>
  return %1 : tensor<?xi32>
}
