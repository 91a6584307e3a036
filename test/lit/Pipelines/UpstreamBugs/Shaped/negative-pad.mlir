// The folder of tensor.pad erases a pad that keeps the type, even if it shifts the elements.

// RUN: not topos-run %s --input=3xi32=1,2,3 2>&1 | FileCheck %s
// CHECK: 'tensor.pad' op pad -2 is negative{{$}}

func.func @main(%x: tensor<3xi32>) -> tensor<3xi32> {
  %zero = arith.constant 0 : i32
  %0 = tensor.pad %x low[2] high[-2] {
  ^bb0(%i: index):
    tensor.yield %zero : i32
  } : tensor<3xi32> to tensor<3xi32>
  return %0 : tensor<3xi32>
}
