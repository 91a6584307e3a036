// The expansion of math.clampf swaps the bounds.

// RUN: topos-run %s --input=3xf32=-1,0.5,2 --numerics=exact --check | FileCheck %s
// CHECK: 3xf32=0,0.5,1{{$}}

func.func @clamp(%x: tensor<3xf32>) -> tensor<3xf32> {
  %low = arith.constant dense<0.0> : tensor<3xf32>
  %high = arith.constant dense<1.0> : tensor<3xf32>
  %0 = math.clampf %x to [%low, %high] : tensor<3xf32>
  return %0 : tensor<3xf32>
}
