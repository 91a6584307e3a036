// The folder of arith.xori makes a constant of dynamic shape.

// RUN: topos-run %s --input=i32=7 --input=index=2 --numerics=exact --check | FileCheck %s
// CHECK: 4xi32=0,0,7,7{{$}}

func.func @main(%x: i32, %n: index) -> tensor<?xi32> {
  %0 = tensor.splat %x[%n] : tensor<?xi32>
  %zeros = arith.xori %0, %0 : tensor<?xi32>
  %1 = tensor.concat dim(0) %zeros, %0 : (tensor<?xi32>, tensor<?xi32>) -> tensor<?xi32>
  return %1 : tensor<?xi32>
}
